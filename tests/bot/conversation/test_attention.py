"""Who is mentioned when, and what becomes of a card once it is settled."""

import pytest

from handrail import Budget
from handrail.bot.access import tokens
from handrail.bot.delivery import settling
from handrail.bot.delivery.attention import LONG_RUN
from handrail.bot.delivery.new_holders import MOST_SHOWN
from handrail.bot.delivery.rate_limit import RateLimiter
from handrail.bot.delivery.recipients import MOST_CALLED
from handrail.bot.wording.mentions import MOST_MENTIONED
from handrail.testing import Chat
from tests.support import chats
from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, OPERATOR, STRANGER
from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram
from tests.support.runs import time_flying

ROLES = {"member": ["max"], "finance": ["ann", "fay", "finn"], "operator": ["olga", "otto"], "boss": ["bea", "fay"]}


@pytest.fixture(autouse=True)
def tasks(app):
    @app.task("Refund")
    async def refund(run, by: str = "finance", quorum: int = 1):
        await run.review("approve", {"amount": 40}, by=by, quorum=quorum, expires=7200, editable=["amount"])

    @app.task("Large refund")
    async def large(run):
        await run.review("approve", {"amount": 400}, by="finance", escalate_after=600, escalate_to="boss")

    @app.task("Paint")
    async def paint(run, by: str = "requester"):
        return await run.ask("blue", "Blue?", bool, by=by)

    @app.task("Nap")
    async def nap(run, seconds: float = 3600):
        await run.sleep("nap", seconds)

    @app.task("Sync")
    async def sync(run):
        raise RuntimeError("the token has expired")

    @app.task("Wire", budget=Budget(steps=5))
    async def wire(run):
        await run.act("wire", lambda action: 1 / 0)

    @app.task("Pay")
    async def pay(run):
        await run.sleep("grace", 60)
        await run.act("pay", lambda action: "paid")


@pytest.fixture
async def team(app):
    async with Chat(app, roles=ROLES) as chat:
        yield chat


def mentions(posts):
    return [name for post in posts for name in post.mentions]


async def test_a_review_mentions_those_who_may_decide_and_again_only_in_a_reminder(team):
    card, review = await team.say("run refund quorum=2", person="ann")
    assert (card.mentions, review.mentions) == ([], ["fay", "finn"])
    assert "test:fay, test:finn: test:ann needs your approval" in review.text
    await team.press("Approve", person="fay")
    for text in ("review R1", "status R1", "who is it waiting on?"):
        await team.say(text, person="max")
    assert mentions(team.posts) == []
    assert mentions(await team.say("remind R1", person="ann")) == ["finn"]
    assert mentions(await team.advance(7200))[-1] == "ann"
    assert [post for post in team.posts if "Approve" in post.buttons or post.buttons == ["Review"]] == []


async def test_an_edited_version_mentions_the_reviewers_again_but_not_its_editor(team):
    await team.say("run refund", person="ann")
    [version] = await team.say("edit R1 amount=30", person="fay")
    assert version.mentions == ["finn"]


async def test_nobody_is_mentioned_in_their_private_chat(team):
    posts = await team.say("run refund", person="max", private=True) + await team.say(
        "run paint", person="max", private=True
    )
    assert sorted(post.private_to for post in posts if "Approve" in post.buttons) == ["ann", "fay", "finn"]
    assert mentions(posts) == []


async def test_a_large_role_is_mentioned_in_turns_and_a_large_membership_not_at_all(app):
    people = [f"p{number}" for number in range(2 * MOST_CALLED)]
    async with Chat(app, roles={"finance": people, "member": ["max"]}) as chat:
        first, second, anyone = [
            mentions(await chat.say(f"run refund by={role}", person="max")) for role in ("finance", "finance", "member")
        ]
    assert (len(first), sorted(first + second), anyone) == (MOST_CALLED, sorted(people), [])


@pytest.mark.parametrize("private", [False, True])
async def test_a_reminder_to_a_large_role_goes_to_some_and_calls_none_of_the_rest_unreachable(app, private):
    people = [f"p{number}" for number in range(MOST_MENTIONED + 1)]
    async with Chat(app, roles={"finance": people, "member": ["max"]}) as chat:
        await chat.say("run refund", person="max", private=private)
        posts = await chat.say("remind R1", person="max", private=private)
    [reply] = [post for post in posts if not post.mentions]
    assert (len(mentions(posts)), len(reply.text.splitlines())) == (MOST_MENTIONED, 3), reply.text


async def test_a_person_is_reached_once_on_whichever_platform_they_have(app, database, clock, monkeypatch):
    monkeypatch.setattr(RateLimiter, "delay", lambda *_, **__: 0)
    async with FakeSlack(now=clock.now) as slack, FakeTelegram(now=clock.now) as telegram:
        chat = chats.Chat(telegram, app, database, clock)
        chat.settings["slack"] = slack.settings()
        chat.settings["roles"]["finance"] += [slack.person(number) for number in (MEMBER, FINANCE, 7)]
        telegram.join(chat.group, FINANCE)
        try:
            for number in (MEMBER, FINANCE):
                await chat.say(f"link {slack.person(number)} {telegram.person(number)}", person=OPERATOR)
            _, review = await chat.run("refund", chat=chat.group, mention=True)
        finally:
            await chat.stop()
    assert review.notified == [telegram.person(FINANCE)]
    assert [(post.chat, "Approve" in post.buttons) for post in slack.posts] == [(slack.dm(7), True)]


@pytest.mark.parametrize("task", ["refund", "paint"])
async def test_an_empty_role_is_put_to_the_operators_and_its_first_holder_is_shown_what_waits(telegram, task):
    fake = telegram.fake
    fake.join(telegram.group, OPERATOR)
    _, asked, warning = await telegram.run(f"{task} by=legal", chat=telegram.group, mention=True)
    assert warning.notified == [fake.person(OPERATOR)] and "legal" in warning.text
    posts = await telegram.say(f"grant {fake.person(STRANGER)} legal", person=OPERATOR)
    *_, shown = [post for post in posts if post.chat == fake.dm(STRANGER)]
    assert "Nobody listed" not in asked.text
    await telegram.press(shown, shown.buttons[0], person=STRANGER)
    assert ((await telegram.settle("R1")).state, shown.buttons, asked.buttons) == ("completed", [], [])


async def test_a_new_holder_is_shown_only_the_oldest_few_and_not_their_own_request(telegram):
    for person in (MEMBER, *[COLLEAGUE] * (MOST_SHOWN + 1)):
        await telegram.run("refund", person=person)
    posts = await telegram.say(f"grant {telegram.fake.person(MEMBER)} finance", person=OPERATOR)
    _, opening, *shown = [post for post in posts if post.chat == telegram.fake.dm(MEMBER)]
    assert "More than 5" in opening.text
    assert [post.text.split()[1] for post in shown] == ["R2", "R3", "R4", "R5", "R6"]


async def test_the_requester_is_mentioned_when_a_run_needs_them_or_ends_long_after_they_last_acted(team):
    async def mentioned(*steps):
        before = len(team.posts)
        for step in steps:
            if isinstance(step, str):
                await team.say(step, person="max")
            else:
                await (team.say(step[1], person=step[0]) if isinstance(step, tuple) else team.advance(step))
        return mentions(team.posts[before:])

    assert await mentioned("run nap seconds=5", 5) == []
    assert await mentioned("run nap", 3600) == ["max"]
    assert await mentioned("run nap", LONG_RUN, "stop R3") == []
    assert await mentioned("run nap", LONG_RUN, ("olga", "stop R4")) == ["max"]
    assert await mentioned("run sync") == ["max"]
    assert await mentioned("run paint") == ["max"]
    assert await mentioned(LONG_RUN, "answer R6 yes") == []
    await team.say("run refund", person="max")
    assert await mentioned(LONG_RUN, ("fay", "reject R7 too much")) == ["max"]
    assert await mentioned("run nap", "follow R8", 3600) == ["max"]


async def test_an_escalation_asks_the_second_role_once_and_its_copies_are_settled_too(team):
    team.leave("bea")
    await team.say("run large", person="max")
    shared, private = sorted(await team.advance(600), key=lambda post: bool(post.private_to))
    assert (shared.mentions, private.private_to) == (["bea"], "bea")
    assert all("amount: 400" in post.text and "waited 10 min" in post.text for post in (shared, private))
    await team.press("Approve", private, person="bea", private=True)
    assert [post for post in team.posts if "Approve" in post.buttons] == []


async def test_an_escalation_keeps_its_mention_when_the_edit_of_the_first_copy_comes_late(telegram, clock):
    fake = telegram.fake
    telegram.settings["roles"]["boss"] = [fake.person(COLLEAGUE)]
    _, first, *_ = await telegram.run("large", chat=telegram.group, mention=True)
    fake.fail(503, None, methods=["editMessageText"])
    clock.advance(600)
    second = await fake.post_with("waited 10 min")
    fake.heal()
    async with time_flying(clock):
        await telegram.settle("R1")
    assert (len(first.versions), len(second.versions)) == (2, 1)


async def test_confirmations_and_next_steps_lose_their_buttons_once_the_run_has_moved_on(team):
    await team.say("run nap", person="max")
    [answer], [confirmation] = [await team.say(text, person="max") for text in ("status", "maybe we should stop this")]
    *_, report = await team.say("stop R1", person="max")
    assert (confirmation.buttons, "asked for a stop" in confirmation.text) == ([], True)
    assert "Resume" in report.buttons and "Stop" in answer.buttons
    await team.restart()
    await team.say("resume R1", person="olga")
    assert (report.buttons, report.text.splitlines()[-1]) == ([], "Update on R1: resumed by test:olga")


async def test_only_the_latest_of_a_runs_failures_has_buttons(team):
    *_, first = await team.say("run sync", person="max")
    *_, second = await team.press("Resume", first, person="max")
    assert (first.buttons, second.buttons[0]) == ([], "Resume")


async def test_raising_a_budget_leaves_the_buttons_of_a_run_that_is_blocked_by_something_else(team):
    *_, blocked = await team.say("run wire", person="max")
    [raised] = await team.say("budget R1 steps=9", person="max")
    assert "budget" in raised.text and "It happened" in blocked.buttons


async def test_only_a_runs_first_card_and_its_latest_few_in_each_chat_are_settled(team, monkeypatch):
    monkeypatch.setattr(settling, "MOST_OPEN", 2)
    *_, failure = await team.say("run sync", person="max")
    [in_private] = await team.say("status R1", person="max", private=True)
    answers = [(await team.say("status R1", person="max"))[0] for _ in range(3)]
    await team.say("close R1", person="olga")
    assert [bool(post.buttons) for post in (failure, in_private, *answers)] == [False, False, True, False, False]


async def test_a_confirmation_is_settled_by_its_press_and_an_answer_is_not(team):
    await team.say("run refund", person="max")
    [answer] = await team.say("who is it waiting on?", person="max")
    await team.press("Remind them", answer, person="max")
    await team.advance(900)
    [confirmation] = await team.say("remind?", person="max")
    await team.press("Remind them", confirmation, person="max")
    assert ("Remind them" in answer.buttons, confirmation.buttons) == (True, [])


async def test_the_card_of_a_run_that_began_in_no_chat_is_settled_too(team):
    await team.runtime.wait(await team.runtime.start("sync", {}))
    [answer] = await team.say("status R1", person="olga", private=True)
    assert "Resume" in answer.buttons
    await team.runtime.close("R1")
    await team.settle()
    assert answer.buttons == []


@pytest.mark.parametrize("is_typed", [False, True])
async def test_every_operators_copy_of_a_request_for_access_is_settled(slack, is_typed):
    slack.settings["roles"]["operator"].append(slack.fake.person(COLLEAGUE))
    [refusal] = await slack.say("hello", person=STRANGER)
    copies = [post for post in await slack.press(refusal, "Ask for access", person=STRANGER) if post.buttons]
    await slack.restart()
    if is_typed:
        await slack.say(f"grant {slack.fake.person(STRANGER)} member", person=OPERATOR)
    else:
        [theirs] = [post for post in copies if post.chat == slack.fake.dm(OPERATOR)]
        await slack.press(theirs, "Make member", person=OPERATOR)
    assert [post.buttons for post in (refusal, *copies)] == [[], [], []]
    assert all("asks to use" in post.text and "the role member" in post.text for post in copies)


async def test_a_reviewer_who_is_not_in_the_chat_is_asked_in_private(chat):
    fake = chat.fake
    chat.settings["roles"]["finance"].append(fake.person(COLLEAGUE))
    fake.join(chat.group, COLLEAGUE)
    posts = await chat.run("refund", chat=chat.group, mention=True)
    copies = {post.chat: post for post in posts if "Approve" in post.buttons}
    assert copies.keys() == {chat.group, fake.dm(FINANCE)}
    assert copies[chat.group].notified == [fake.person(COLLEAGUE), fake.person(FINANCE)]
    assert copies[fake.dm(FINANCE)].notified == []
    if fake.platform == "slack":
        assert copies[chat.group].wire["reply_broadcast"]
    else:
        assert posts[0].wire["disable_notification"] and not copies[chat.group].wire.get("disable_notification")


async def test_a_reviewer_is_asked_in_private_too_if_the_platform_cannot_say_where_they_are(chat):
    fake = chat.fake
    fake.join(chat.group, FINANCE)
    fake.fail(503, None, methods=["users.conversations", "getChatMember"])
    posts = await chat.run("refund", chat=chat.group, mention=True)
    copies = {post.chat: post for post in posts if "Approve" in post.buttons}
    assert copies[chat.group].notified == [fake.person(FINANCE)]
    assert "You may not be in the chat" in copies[fake.dm(FINANCE)].text


async def test_an_owner_who_has_lost_the_role_hears_no_more_of_the_run_and_the_operators_do(telegram, clock):
    fake, owner = telegram.fake, telegram.fake.person(STRANGER)
    await telegram.say(f"grant {owner} operator", person=OPERATOR)
    await telegram.run("pay")
    await telegram.say("takeover R1 it is stuck")
    await telegram.settle("R1")
    for text in ("claim R1", "handback R1"):
        await telegram.say(text, person=STRANGER)
    await telegram.settle("R1")
    await telegram.say(f"revoke {owner}", person=OPERATOR)
    clock.advance(60)
    posts = await telegram.posts_after(telegram.settle("R1"))
    assert {post.chat for post in posts} == {fake.dm(MEMBER), fake.dm(OPERATOR)}


@pytest.mark.parametrize("begun_there", [False, True])
@pytest.mark.slow
async def test_a_takeover_is_one_post_with_all_that_follows_in_its_thread(chat, clock, begun_there):
    fake, desk = chat.fake, chat.group
    chat.settings["roles"]["operator"].append(fake.person(COLLEAGUE))
    chat.settings["channels"] = {"operator": desk}
    operators = [fake.person(COLLEAGUE), fake.person(OPERATOR)]
    for person in (OPERATOR, COLLEAGUE):
        fake.join(desk, person)
    card, *_ = await chat.run("pay", **({"chat": desk, "mention": True} if begun_there else {}))

    async def after(doing):
        before = len(fake.posts)
        await doing
        await chat.settle("R1")
        return [post for post in fake.posts[before:] if post.chat == desk]

    posts = await after(chat.say("takeover R1 the customer called", reply_to=card))
    [top] = [post for post in posts if "Claim" in post.buttons]
    assert (top.thread, top.reply_to, top.notified) == ("", "", operators) and "the customer called" in top.text
    clock.advance(900)
    [reminder] = await after(chat.settle("R1"))
    assert reminder.notified == operators
    await after(chat.say("claim R1", person=OPERATOR))
    assert (top.buttons, reminder.buttons) == ([], [])
    await after(chat.say("note R1 called the bank", person=OPERATOR))
    released, *_ = await after(chat.say("release R1", person=OPERATOR))
    assert (released.notified, top.buttons) == (operators[:1], ["Claim"])
    assigned, *_ = await after(chat.say(f"assign R1 {operators[0]}", person=OPERATOR))
    assert assigned.notified == operators[:1]
    [blocked] = [post for post in await after(chat.say("handback R1", person=COLLEAGUE)) if post.notified]
    assert blocked.notified == operators[:1]
    await after(chat.press(blocked, "Done by hand", person=COLLEAGUE))
    in_thread = [post.text for post in fake.posts if top.ref in (post.thread, post.reply_to)]
    for part in ("Forbidden actions", "has waited", "is now with", "called the bank", "released R1", "handed back"):
        assert any(part in text for text in in_thread), part
    assert "It has since completed" in top.text and blocked.buttons == []
    if not begun_there:
        assert [post for post in fake.posts if post.chat == desk and not (post.thread or post.reply_to)] == [top]
        assert in_thread[-1] == "R1: completed."


@pytest.mark.slow
async def test_a_follower_in_the_operators_channel_gets_the_whole_outcome(telegram, clock):
    telegram.settings["channels"] = {"operator": telegram.group}
    await telegram.run("pay")
    await telegram.say("takeover R1 it is stuck")
    await telegram.settle("R1")
    for text in ("follow R1", "handback R1 send-all"):
        await telegram.say(text, person=OPERATOR, chat=telegram.group, mention=True)
    await telegram.settle("R1")
    clock.advance(60)
    posts = await telegram.posts_after(telegram.settle("R1"))
    assert [post.chat for post in posts if "paid" in post.text and post.notified] == [telegram.group]


async def test_someone_who_pairs_is_shown_the_takeover_that_waits(telegram):
    await telegram.run("nap")
    await telegram.say("takeover R1 it is stuck", person=MEMBER)
    await telegram.settle("R1")
    code = await telegram.store.write(lambda tx: tokens.issue(tx, tokens.Purpose.PAIR, "", telegram.clock.now()))
    *_, package, card = await telegram.say(f"pair {code}", person=STRANGER)
    assert "Forbidden actions" in package.text
    await telegram.press(card, "Claim", person=STRANGER)
    assert ((await telegram.runtime.status("R1")).owner, card.buttons) == (telegram.fake.person(STRANGER), [])
