"""What staff and guests do at the desk. Each move is given a `Random` for its choices."""

import re
from contextlib import suppress
from functools import cache

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from handrail import RequestRefused
from handrail.bot.conversation.phrases import command_words
from handrail.bot.conversation.registry import COMMANDS
from handrail.bot.locales import LANGUAGES
from handrail.bot.wording.layout import tag_of
from handrail.runtime.ids import run_name
from tests.support.gate import Gate
from tests.system.properties import marked_tasks
from tests.system.properties.desk import MEMBER, OPERATOR, OTHER_OPERATOR, REVIEWER, SENIOR, STAFF, word_of
from tests.system.properties.marked_tasks import COURSES, MISFIT, REVIEWERS

WORDS = [*command_words(), "stop", "resume", "pause", "unpause", "停止", "继续", "暂停", "启用"]
"""Every command word of every language, and then those that only the classifier or a pattern knows."""
QUESTIONS = [
    *("where is it now?", "why did it fail?", "who is it waiting on?", "did the money go out?", "what is left?"),
    *("what failed today?", "who approved it?", "when will it finish?", "what is waiting for me?", "stop all"),
    *("who are the operators?", "what is running?", "when does the schedule run next?", "show me the receipt"),
    *("I need a human", "I'll take this", "lgtm", "thanks", "hello", "yes", "red", "3", f"{MISFIT}", "cancel"),
    *("现在到哪一步了？", "为什么失败了？", "在等谁审批？", "钱退了吗？", "今天有哪些失败的？", "待办", "我来接手"),
]
# A guest types a marker in upper case, so that their own words are not taken for a leak when they are quoted back.
TAILS = ["", "{run}", "{run} ZQXJSTEP", "{run} ZQXJACTION done", "ZQXJTASK", "ZQXJ", "all", "{run} me", "me operator"]
STAFF_COMMANDS = [
    *("stop {run}", "resume {run}", "takeover {run} zqxjreason", "claim {run}", "release {run}", "recheck {run}"),
    *("assign {run} {colleague}", "assign all {colleague}", "note {run} zqxjnote", "tell {run} zqxjtold"),
    *("handback {run} zqxjhandback", "handback {run} send-all", "close {run} zqxjclosereason", "rewind {run}"),
    *("rewind {run} to zqxjstep", "fork {run}", "resolve {run} zqxjaction done zqxjattested", "remind {run}"),
    *("resolve {run} zqxjaction not-done", "budget {run} deadline=9d", "follow {run}", "status {run}", "again {run}"),
    *("转人工 {run} zqxjreason", "备注 {run} zqxjnote", "pause zqxjschedule", "unpause zqxjschedule"),
]
REVIEWERS_COMMANDS = [
    *("approve {run}", "reject {run} zqxjcomment", "changes {run} zqxjcomment", "edit {run} zqxjfield=zqxjedit"),
    "answer {run} zqxjanswer",
]


@cache
def _examples_of(button):
    found = []

    @settings(max_examples=6, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.from_regex(button, fullmatch=True, alphabet=st.characters(codec="ascii")))
    def collect(tail):
        found.append(tail)

    collect()
    return found


def examples_of_buttons():
    """For each command that a button can send, data that fits its format. Call it first outside any search."""
    return {verb: _examples_of(spec.button) for verb, spec in COMMANDS.items() if spec.button is not None}


def forge(desk, random, verb, run):
    """Puts real ids, from the buttons that anyone was shown, in place of the example's."""
    shown = " ".join([*desk.button_data, tag_of("zqxjtask"), tag_of("zqxjschedule")])
    tail = re.sub(r"R\d+", run, random.choice(examples_of_buttons()[verb]))
    for digest in (r"\b[0-9a-f]{8}\b", r"\b[0-9a-f]{12}\b"):
        real = re.findall(digest, shown)
        tail = re.sub(digest, lambda found, real=real: random.choice(real or [found[0]]), tail)
    return f"{random.choice(LANGUAGES)} {verb} {tail}".strip()[:64]


async def _pick(desk, random):
    """Returns a guest and a run, which is mostly their own and unfinished."""
    guest, every = random.choice(desk.guests), await desk.records()
    own = [run for run in every if desk.guest_of(run) == guest]
    unfinished = [run for run in own if not run.state.final]
    return guest, run_name(random.choice(random.choice([unfinished, unfinished, own, every]) or every).id)


async def _fill_in_any_modal(desk, person, text):
    if modal := desk.modal(person):
        await desk.fill_in(modal, text)


# Guests


async def guest_starts(desk, random):
    await desk.begin_course(random.choice([*desk.guests, desk.new_guest()]), random.choice(COURSES))


async def guest_asks_during_a_step(desk, random):
    marked_tasks.GATES.append(gate := Gate())
    try:
        run = await desk.begin_course(guest := desk.new_guest(), random.choice(COURSES))
        await gate.reached.wait()
        while "zqxjprogress" not in repr(await desk.runtime.status(run)):
            await time_passes(desk, random, 1)
        for person in (guest, OPERATOR):
            await desk.write(person, f"where is {run}?")
        await desk.write(guest, random.choice(QUESTIONS))
    finally:
        marked_tasks.GATES.pop().open()
    await desk.come_to_rest()


async def guest_repeats_an_order(desk, random):
    guest, keys = random.choice(desk.guests), [run.unique_key for run in await desk.records() if run.unique_key]
    await desk.write(guest, f"run refund {random.choice(keys or [MISFIT])} {word_of(guest)}")


async def guest_fills_in_a_form(desk, random):
    guest, keys = random.choice(desk.guests), [run.unique_key for run in await desk.records() if run.unique_key]
    await desk.click(guest, f"en offer {tag_of('refund')}")
    for value in (MISFIT, random.choice([*keys, desk.new_order(random.choice(COURSES))])):
        await (desk.fill_in(modal, value) if (modal := desk.modal(guest)) else desk.write(guest, f"{value}"))
    await desk.write(guest, word_of(guest))
    await guest_presses_their_own(desk, random, guest)


async def guest_commands(desk, random):
    guest, run = await _pick(desk, random)
    slash = random.choice(["", "", "/handrail " if desk.fake.platform == "slack" else "/"])
    await desk.write(guest, f"{slash}{random.choice(WORDS)} {random.choice(TAILS).format(run=run)}".strip())


async def guest_asks(desk, random):
    guest, run = await _pick(desk, random)
    reply_to = random.choice([None, None, *desk.posts_in(desk.fake.dm(guest))[-3:]])
    await desk.write(guest, random.choice(["", "", f"{run} "]) + random.choice(QUESTIONS), reply_to=reply_to)


async def guest_sends_a_file(desk, random):
    guest = random.choice(desk.guests)
    await desk.write(guest, f"My {word_of(guest)} is broken", files={f"{word_of(guest)}.jpg": b"a photo"})


async def guest_sends_a_file_that_fails(desk, random):
    desk.fake.fail(500, None, methods=[desk.fake.file_lookup])
    await guest_sends_a_file(desk, random)
    desk.fake.heal()


async def guest_presses_their_own(desk, random, guest=None):
    guest = guest or random.choice(desk.guests)
    for post in [post for post in desk.posts_in(desk.fake.dm(guest)) if post.past_button_data][-1:]:
        await desk.click(guest, random.choice([*post.past_button_data.values()]), post)


async def guest_presses_anothers(desk, random):
    """A post in a shared chat is pressed where it is, as by someone who has got into that chat."""
    guest, post = random.choice(desk.guests), random.choice([p for p in desk.fake.posts if p.past_button_data])
    is_shared = post.chat in (desk.group, desk.reviewers_group) and random.random() < 0.5
    await desk.click(guest, random.choice([*post.past_button_data.values()]), post if is_shared else None)
    await _fill_in_any_modal(desk, guest, "7")


async def guest_forges_a_button(desk, random):
    guest, run = await _pick(desk, random)
    await desk.click(guest, forge(desk, random, random.choice(sorted(examples_of_buttons())), run))
    await _fill_in_any_modal(desk, guest, "7")


async def guest_opens_their_home(desk, random):
    await desk.open_home(random.choice(desk.guests))


async def guest_writes_in_a_group(desk, random):
    guest, run = await _pick(desk, random)
    text = random.choice([f"{random.choice(WORDS)} {run}", random.choice(QUESTIONS), f"status {run}"])
    await desk.write(guest, text, chat=desk.lobby, mention=True)


async def guest_is_a_member_for_a_while(desk, random):
    """They leave a run, a followed run, a form and a home behind, and perhaps the card of a review."""
    guest, run = await _pick(desk, random)
    async with desk.as_a_member(guest, random.choice(["member", "operator", REVIEWERS])):
        await desk.open_home(guest)
        await desk.begin_course(guest, random.choice(COURSES), random.choice(["zqxjtask", "refund"]))
        for text in (f"follow {run}", f"status {run}", f"review {run}", f"claim {run}", "run zqxjtask"):
            await desk.write(guest, text)


# Staff


async def member_starts(desk, random):
    keys = [run.unique_key for run in await desk.records() if run.unique_key]
    if keys and random.random() < 0.4:
        await desk.write(MEMBER, f"run refund {random.choice(keys)} zqxjmembersword")
    else:
        await desk.begin_course(MEMBER, random.choice(COURSES), random.choice(["zqxjtask", "refund"]))


async def operator_commands(desk, random):
    (_, run), (operator, colleague) = await _pick(desk, random), random.sample([OPERATOR, OTHER_OPERATOR], 2)
    where = random.choice([{}, {"chat": desk.group, "mention": True}])
    for command in random.sample(STAFF_COMMANDS, 3):
        await desk.write(operator, command.format(run=run, colleague=desk.fake.person(colleague)), **where)


async def reviewer_decides(desk, random):
    reviewed = await desk.store.read(lambda tx: tx.column("SELECT run_id FROM reviews WHERE state = 'open' ORDER BY 1"))
    run = run_name(random.choice(reviewed)) if reviewed else (await _pick(desk, random))[1]
    text = random.choice(REVIEWERS_COMMANDS).format(run=run)
    await desk.write(random.choice([REVIEWER, REVIEWER, SENIOR]), text)


async def staff_press(desk, random):
    """The buttons that reply are left out, because they are meant to send an operator's words to the guest."""
    offered = [(post, data) for post in desk.posts_for_staff for data in post.button_data.values()]
    for post, data in random.sample(offered, min(len(offered), 1)):
        readers = [person for person in STAFF if desk.fake.dm(person) == post.chat]
        person = readers[0] if readers else OPERATOR if post.chat == desk.group else REVIEWER
        if data.split()[1] not in ("reply", "send"):
            await desk.click(person, data, post)
            await _fill_in_any_modal(desk, person, "zqxjtyped")


async def operators_talk_in_a_thread(desk, random):
    for post in desk.posts_in(desk.group)[-random.randint(1, 6) :][:1]:
        text = random.choice(["zqxjaside", "is zqxjaside right?", f"{desk.fake.handle(OTHER_OPERATOR)} zqxjaside"])
        files = random.choice([None, {"zqxjscan.txt": b"zqxjscanned"}])
        await desk.write(OPERATOR, text, reply_to=post, files=files, mention=random.random() < 0.3)


async def operator_replies(desk, random):
    held = [run for run in await desk.records() if run.open_takeover and desk.guest_of(run)]
    for run in random.sample(held, min(len(held), 1)):
        text, command = f"A new {word_of(desk.guest_of(run))} is on its way", f"reply {run_name(run.id)}"
        files = random.choice([None, {"label.txt": text.encode()}])
        if random.random() < 0.5:
            return await desk.write(OPERATOR, f"{command} {text}", chat=desk.group, mention=True, files=files)
        for question in await desk.click(OPERATOR, f"en {command}", desk.posts_in(desk.group)[-1]):
            await desk.write(OPERATOR, text, reply_to=question, files=files)
        await _fill_in_any_modal(desk, OPERATOR, text)


async def operator_blocks_a_guest(desk, random):
    guest = random.choice(desk.guests)
    await desk.write(OPERATOR, f"block {desk.fake.person(guest)} zqxjblockreason")
    await desk.write(guest, "where is it now?")
    await random.choice([operator_stops_all, time_passes, operator_replies])(desk, random)
    await desk.write(OPERATOR, f"unblock {desk.fake.person(guest)}")


async def operator_stops_all(desk, random):
    await desk.runtime.stop_all(actor=desk.fake.person(OPERATOR))
    await desk.come_to_rest()


async def a_signal_comes(desk, random):
    for run in await desk.records():
        with suppress(RequestRefused):
            await desk.runtime.signal(run_name(run.id), "zqxjsignal", "zqxjsignalled")
    if random.random() < 0.5:
        await desk.runtime.publish("zqxjevent", "zqxjkey", "zqxjpublished")
    await desk.come_to_rest()


# Circumstances


async def time_passes(desk, random, seconds=None):
    desk.transcript.append(f"{(seconds := seconds or random.choice([5, 700, 1000, 4000, 90_000]))} s pass")
    desk.clock.advance(seconds)
    await desk.come_to_rest()


async def the_service_restarts(desk, random):
    desk.transcript.append("a restart")
    await desk.restart()
    await desk.come_to_rest()


async def posts_pile_up(desk, random):
    """So many runs end in a member's chat and in a guest's that the platform's rates hold their messages back."""
    guest = random.choice(desk.guests)
    async with desk.backlog():
        for person in [guest, MEMBER] * 5:
            await desk.begin_course(person, marked_tasks.ends_at_once)


async def the_operators_channel_fails(desk, random):
    desk.fake.remove_chat(desk.group)
    await desk.begin_course(random.choice(desk.guests), marked_tasks.fails)
    await time_passes(desk, random, 90)
    await guest_asks(desk, random)
    desk.fake.restore_chat(desk.group)
    await desk.write(OPERATOR, "runs waiting", chat=desk.group, mention=True)


MOVES = [
    *(guest_starts, guest_commands, guest_asks, guest_presses_anothers, guest_forges_a_button, operator_commands) * 3,
    *(reviewer_decides, staff_press, operators_talk_in_a_thread, operator_replies, time_passes) * 2,
    *(guest_repeats_an_order, guest_fills_in_a_form, guest_sends_a_file, guest_presses_their_own),
    *(guest_opens_their_home, guest_writes_in_a_group, guest_is_a_member_for_a_while, member_starts),
    *(guest_sends_a_file_that_fails, guest_asks_during_a_step, operator_blocks_a_guest, operator_stops_all),
    *(a_signal_comes, the_service_restarts, posts_pile_up, the_operators_channel_fails),
]
