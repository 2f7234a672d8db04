"""What people see when a chat refuses some or all of the bot's posts."""

from functools import partial
from itertools import pairwise

import pytest

from handrail.adapters.slack.manifest import SCOPES
from handrail.bot.cli.doctor import delivery as doctor
from handrail.bot.delivery.editor import NEW_CARD_AFTER
from handrail.bot.delivery.failure_reports import ALERTS_AN_HOUR, DAY
from handrail.bot.delivery.order import FOLD_AFTER, Room
from handrail.bot.delivery.outbox_worker import OutboxWorker
from handrail.storage.tables import bulk_stops, failed_posts
from tests.support.chats import COLLEAGUE, FINANCE, GUEST, MEMBER, OPERATOR
from tests.support.gate import Gate

UNKNOWN = {"slack": "a_new_code", "telegram": "Bad Request: A_NEW_CODE"}
EDITS = ["chat.update", "editMessageText"]


@pytest.fixture(autouse=True)
def gate(app):
    gate = Gate()

    @app.task("Refund")
    async def refund(run):
        await run.review("refund", {"amount": 40}, by="finance")
        return "Refunded"

    @app.task("Report", guests=True)
    async def report(run):
        await run.say("Here it is", files=[await run.save("report.csv", "a,b")])

    @app.task("Sign")
    async def sign(run):
        await run.review("terms", [await run.save("terms.txt", "4000")], by="finance")

    @app.task("Work")
    async def work(run):
        await run.step("work", gate)
        return "Worked"

    return gate


def posts_in(chat, where, containing=""):
    where = chat.fake.dm(where) if isinstance(where, int) else where
    return [post for post in chat.fake.posts if post.chat == where and containing in post.text]


def in_group(chat, **how):
    return {"chat": chat.group, "mention": True, **how}


async def take_over(chat):
    chat.settings["channels"] = {"operator": chat.group}
    await chat.run("refund")
    await chat.say("takeover")
    await chat.settle("R1")


async def recorded(chat):
    rows = await chat.store.read(lambda tx: failed_posts.latest(tx, 0, 100))
    return {(row.chat, row.obstacle): row.count for row in rows}


@pytest.mark.parametrize("may_join", [True, pytest.param(False, marks=pytest.mark.slow)])
async def test_a_file_for_a_channel_that_the_bot_has_not_joined(slack, may_join):
    slack.fake.scopes = [scope for scope in SCOPES if may_join or scope != "channels:join"]
    slack.fake.stay_out_of(slack.group)
    await slack.say("/handrail run report", chat=slack.group)
    await slack.settle("R1")
    [file] = [post for post in slack.fake.posts if post.files]
    assert (file.chat, file.files) == (slack.group if may_join else slack.fake.dm(MEMBER), {"report.csv": b"a,b"})
    assert await slack.service.health() == ([], 0) and posts_in(slack, slack.group, "Completed")
    told = posts_in(slack, slack.group, "I could not send report.csv here") + posts_in(slack, OPERATOR)
    assert ["not_in_channel" in post.text for post in told] == ([] if may_join else [True, True])


async def test_a_closed_thread_gives_way_to_the_chat_and_what_follows_goes_there_too(chat):
    thread = chat.fake.new_thread(chat.group)
    chat.fake.close_thread(chat.group, thread)
    chat.fake.join(chat.group, FINANCE)
    card, review = await chat.run("refund", **in_group(chat, thread=thread))
    assert (card.chat, card.thread, review.reply_to) == (chat.group, "", card.ref)
    await chat.press(review, "Approve", person=FINANCE)
    await chat.settle("R1")
    assert "Completed" in card.text and not review.buttons
    assert posts_in(chat, chat.group, "Refunded")[-1].reply_to == card.ref and not posts_in(chat, OPERATOR)


@pytest.mark.slow
async def test_a_channel_without_threads_gets_a_whole_takeover(slack):
    slack.fake.forbid_threads(slack.group)
    await take_over(slack)
    assert [post.thread for post in posts_in(slack, slack.group, "Forbidden actions")] == [""]


@pytest.mark.parametrize("how", ["make_read_only", pytest.param("close_top_level", marks=pytest.mark.slow)])
async def test_a_review_that_its_channel_refuses_is_decided_in_private(chat, how):
    chat.settings["channels"] = {"finance": chat.group}
    chat.fake.join(chat.group, FINANCE)
    getattr(chat.fake, how)(chat.group)
    for _ in range(2):
        await chat.run("refund")
        review = posts_in(chat, FINANCE, "amount")[-1]
        await chat.press(review, "Approve", person=FINANCE)
        await chat.settle((await chat.runtime.runs())[0].id)
        assert "Approved by" in review.text and not review.buttons
    assert len(posts_in(chat, FINANCE, "amount")) == 2 and "finance channel" in posts_in(chat, FINANCE)[0].versions[0]
    [alert] = posts_in(chat, OPERATOR)
    assert chat.group in alert.text and "R1" in alert.text and "amount" not in alert.text
    assert not posts_in(chat, COLLEAGUE)


@pytest.mark.slow
async def test_a_run_begun_where_the_bot_may_not_write_goes_on_in_private(chat, gate):
    chat.fake.make_read_only(chat.group)
    await chat.say("run work", **in_group(chat))
    await gate.reached.wait()
    why, card = posts_in(chat, MEMBER)
    gate.open()
    await chat.settle("R1")
    await chat.say("status R1", **in_group(chat, person=COLLEAGUE))
    assert f"I cannot post in {chat.group}" in why.text and "Completed" in card.text
    assert [len(posts_in(chat, who, "Worked")) for who in (MEMBER, COLLEAGUE, OPERATOR)] == [1, 1, 0]
    assert len(posts_in(chat, OPERATOR)) == 1


@pytest.mark.slow
async def test_a_closed_general_topic_sends_the_package_to_each_operator(telegram):
    telegram.fake.close_top_level(telegram.group)
    await take_over(telegram)
    assert [len(posts_in(telegram, OPERATOR, text)) for text in ("Forbidden actions", "TOPIC_CLOSED")] == [1, 1]
    assert posts_in(telegram, OPERATOR)[-1].buttons[0] == "Claim"


@pytest.mark.slow
async def test_a_review_whose_file_is_refused_gets_its_buttons_only_where_it_is_whole(chat):
    chat.fake.forbid_files(chat.group)
    chat.fake.join(chat.group, FINANCE)
    await chat.run("sign", **in_group(chat))
    assert not any("Approve" in post.buttons for post in posts_in(chat, chat.group))
    *content, review = posts_in(chat, FINANCE)
    assert content[-1].files == {"terms.txt": b"4000"} and "Approve" in review.buttons


@pytest.mark.parametrize("language", ["en", pytest.param("zh", marks=pytest.mark.slow)])
async def test_refused_buttons_become_words_that_work(chat, language):
    chat.settings["language"] = language
    code = "invalid_blocks" if chat.fake.platform == "slack" else "Bad Request: BUTTON_DATA_INVALID"
    chat.fake.refuse(code, when=lambda call: call.arguments.get("blocks") or call.arguments.get("reply_markup"))
    await chat.run("refund")
    [review] = posts_in(chat, FINANCE)
    await chat.say(review.text.partition("→")[2].splitlines()[0], person=FINANCE)
    assert (await chat.settle("R1")).state == "completed"
    assert "🏁" in posts_in(chat, MEMBER)[0].text and "→" not in review.text and not posts_in(chat, OPERATOR)


@pytest.mark.slow
async def test_a_message_that_is_too_long_arrives_whole_in_plain_parts_that_ping_nobody(chat, app):
    text = "".join(f"行{number} @person2 <!here> /stop\n" for number in range(400))

    @app.task("Long")
    async def long(run):
        await run.say(text)

    code = "msg_too_long" if chat.fake.platform == "slack" else "Bad Request: message is too long"
    chat.fake.refuse(code, when=lambda call: "行0 " not in (sent := call.arguments["text"]) and len(sent) > 2500)
    _, *parts, _ = await chat.run("long")
    assert "".join(part.text for part in parts).replace("\u2060", "").replace("\n", "") == "R1" + text.replace("\n", "")
    assert not any(part.pings for part in parts) and {call.outcome for call in chat.fake.calls_to()} == {"ok", code}


async def test_an_unknown_refusal_of_an_edit_leaves_no_card_as_the_last_word(chat):
    chat.fake.refuse(UNKNOWN[chat.fake.platform], methods=EDITS)
    await chat.run("refund")
    [review] = posts_in(chat, FINANCE)
    await chat.press(review, "Approve", person=FINANCE)
    await chat.settle("R1")
    [correction] = posts_in(chat, FINANCE, "this one replaces it")
    assert "Approved by" in correction.text and not correction.buttons
    assert "Completed" in posts_in(chat, MEMBER, "this one replaces it")[-1].text
    assert ["could not edit" in post.text for post in posts_in(chat, OPERATOR)] == [True, True]


@pytest.mark.slow
async def test_operators_hear_once_a_day_and_a_refused_alert_ends(chat):
    fake, code = chat.fake, UNKNOWN[chat.fake.platform]
    chat.settings["channels"] = {"operator": chat.group}
    for refusing in (fake.dm(MEMBER), chat.group):
        fake.refuse(code, chat=refusing)
    for _ in range(3):
        await chat.say("whoami")
    of_member, of_channel = sorted(posts_in(chat, OPERATOR), key=lambda post: "private chat with" not in post.text)
    assert fake.person(MEMBER) in of_member.text and code.split()[-1] in of_channel.text
    assert await recorded(chat) == {(fake.dm(MEMBER), "message"): 3, (chat.group, "message"): 1}
    findings = await chat.store.read(partial(doctor.check, now=chat.clock.now()))
    assert sum(f"{fake.dm(MEMBER)} has refused 3 posts" in str(each) for each in findings) == 1
    chat.clock.advance(DAY)
    await chat.say("whoami")
    assert len(posts_in(chat, OPERATOR)) == 4 and not posts_in(chat, chat.group)
    chat.clock.advance(DAY)
    fake.refuse(code)
    assert await chat.say("whoami") == [] and len(await recorded(chat)) == 3
    assert (await chat.service.backlog()).messages == 0


@pytest.mark.slow
async def test_many_failing_chats_make_only_so_many_alerts(slack):
    for number in range(2, ALERTS_AN_HOUR + 5):
        slack.fake.remove_chat(slack.fake.group(number))
        await slack.say("/handrail whoami", chat=slack.fake.group(number))
    alerts = posts_in(slack, OPERATOR)
    assert len(alerts) == ALERTS_AN_HOUR and "many such failures" in alerts[-1].text
    assert len(posts_in(slack, MEMBER)) == len(await recorded(slack)) == ALERTS_AN_HOUR + 3


@pytest.mark.slow
async def test_a_guest_is_told_of_a_missing_file_in_a_guests_words_and_it_goes_nowhere_else(chat):
    chat.admit_guests()
    chat.fake.forbid_files(chat.fake.dm(GUEST))
    await chat.run("report", person=GUEST)
    [told] = posts_in(chat, GUEST, "could not send")
    assert told.text == "I could not send you report.csv. If you need it, ask for a person."
    [alert] = posts_in(chat, chat.group)
    assert "could not send a file" in alert.text and not any(post.files for post in chat.fake.posts)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["remove_chat", "close_top_level"])
async def test_a_reviewer_who_is_not_in_the_refusing_channel_gets_one_copy(chat, how):
    chat.settings["channels"] = {"finance": chat.group}
    getattr(chat.fake, how)(chat.group)
    for count in (1, 2):
        await chat.run("refund")
        await chat.restart()
        await chat.service.catch_up()
        assert len(posts_in(chat, FINANCE)) == count


@pytest.mark.slow
async def test_progress_that_cannot_be_edited_in_makes_a_card_a_minute(chat, app):
    steps = [Gate() for _ in range(3)]

    @app.task("Steps")
    async def many(run):
        for number, step in enumerate(steps):
            await run.step(f"part{number}", step)

    await chat.begin("many", steps[0])
    code = "edit_window_closed" if chat.fake.platform == "slack" else "Bad Request: message can't be edited"
    chat.fake.refuse(code, methods=EDITS)
    for step, following in pairwise(steps):
        step.open()
        await following.reached.wait()
        await chat.service.catch_up()
    assert len(chat.fake.posts) == 1
    chat.clock.advance(NEW_CARD_AFTER)
    await chat.service.catch_up()
    [_, card] = chat.fake.posts
    assert "part2" in card.text and "this one replaces it" in card.text
    steps[-1].open()


@pytest.mark.slow
async def test_posts_that_were_copied_are_not_copied_again_in_a_digest(app, chat, monkeypatch):
    @app.task("Echo")
    async def echo(run, text: str):
        return text

    monkeypatch.setattr(Room, "holds", lambda _, posts: posts <= 1)
    chat.fake.make_read_only(chat.group)
    people = [MEMBER, COLLEAGUE, FINANCE] * 2
    for number, person in enumerate(people):
        await chat.run(f"echo text=result{number}", **in_group(chat, person=person))
        chat.clock.advance(60)
    for number, person in enumerate(people):
        got = [post.chat for post in chat.fake.posts if f"result{number}" in f"{post.text}{post.files}"]
        assert got == [chat.fake.dm(person)]
    chat.fake.heal()
    await chat.say("whoami", **in_group(chat))
    shown = "".join(f"{post.text}{post.files}" for post in posts_in(chat, chat.group))
    assert all(f"result{number}" in shown for number in range(len(people)))


@pytest.mark.slow
async def test_a_post_that_went_in_private_is_not_reported_as_lost_when_it_is_refused_again(telegram):
    chat = telegram
    chat.fake.make_read_only(chat.group)
    await chat.say("whoami", **in_group(chat))
    chat.fake.heal()
    chat.fake.close_top_level(chat.group)
    await chat.say("tasks", **in_group(chat))
    [alert] = posts_in(chat, OPERATOR, "TOPIC_CLOSED")
    assert f"{chat.fake.person(MEMBER)} in private" in alert.text and len(posts_in(chat, MEMBER, "Your roles")) == 1


def all_in(chat, where):
    return "".join(f"{post.text}{post.files}" for post in posts_in(chat, where))


@pytest.mark.slow
@pytest.mark.parametrize(("how", "runs"), [("make_read_only", 4), ("close_top_level", 4), ("forbid_files", 24)])
async def test_each_requester_gets_only_their_own_part_of_a_refused_digest(app, chat, monkeypatch, how, runs):
    @app.task("Echo {text}")
    async def echo(run, text: str):
        await run.wait_for("go")
        return f"{text} done"

    people = [MEMBER, COLLEAGUE] * (runs // 2 - 1) + [COLLEAGUE, FINANCE]
    for number, person in enumerate(people, 1):
        await chat.run(f"echo text=order{number}x", **in_group(chat, person=person))
    with monkeypatch.context() as patch:
        patch.setattr(OutboxWorker, "_want", lambda *_: None)
        for number in range(1, runs + 1):
            await chat.runtime.signal(f"R{number}", "go")
            await chat.settle(f"R{number}")
        await chat.stop()
    chat.clock.advance(2 * FOLD_AFTER)
    monkeypatch.setattr(Room, "holds", lambda _, posts: posts <= 1)
    getattr(chat.fake, how)(chat.group)
    await chat.start()
    await chat.service.catch_up()
    for reader in set(people):
        got = all_in(chat, reader)
        assert [f"order{number}x done" in got for number in range(1, runs + 1)] == [each == reader for each in people]
        assert not any(f"order{number}x" in got for number, each in enumerate(people, 1) if each != reader)


@pytest.mark.slow
async def test_a_refused_report_of_a_bulk_stop_goes_whole_only_to_the_operator_who_asked(app, chat):
    @app.task("Nap {text}")
    async def nap(run, text: str):
        await run.sleep("nap", 7200)

    people = [MEMBER] + [COLLEAGUE] * bulk_stops.REPORTED_SINGLY
    for person in people:
        await chat.run(f"nap text=of{person}x", **in_group(chat, person=person))
    [offer] = await chat.say("stop all", **in_group(chat, person=OPERATOR))
    chat.fake.make_read_only(chat.group)
    await chat.press(offer, "Stop them all", person=OPERATOR)
    await chat.settle(*(f"R{number + 1}" for number in range(len(people))))
    seen = {who: {each for each in people if f"of{each}x" in all_in(chat, who)} for who in (*people, OPERATOR)}
    assert seen == {MEMBER: {MEMBER}, COLLEAGUE: {COLLEAGUE}, OPERATOR: {MEMBER, COLLEAGUE}}
    assert "Stopped" in all_in(chat, MEMBER)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["make_read_only", "close_top_level"])
async def test_a_refusing_chat_goes_by_its_name_and_operators_get_its_id_too(chat, how):
    chat.fake.chat_names[chat.group] = "billing\u202e"
    getattr(chat.fake, how)(chat.group)
    await chat.say("/handrail tasks" if chat.fake.platform == "slack" else "/tasks", chat=chat.group)
    [copy], [alert] = posts_in(chat, MEMBER), posts_in(chat, OPERATOR)
    name = "#billing" if chat.fake.platform == "slack" else "billing"
    assert f"in “{name}”, so" in copy.text and chat.group not in copy.text
    assert f"“{name}” ({chat.group})" in alert.text


@pytest.mark.slow
async def test_a_roles_channel_that_is_gone_goes_by_its_role(chat):
    chat.settings["channels"] = {"finance": chat.group}
    chat.fake.remove_chat(chat.group)
    await chat.run("refund")
    [alert] = posts_in(chat, OPERATOR)
    assert f"the finance channel ({chat.group})" in alert.text


@pytest.mark.slow
@pytest.mark.parametrize("how", ["remove_chat", "make_read_only"])
async def test_a_telegram_group_goes_by_the_title_that_came_with_a_message_or_else_is_looked_up(telegram, how):
    chat = telegram
    chat.settings["channels"] = {"finance": chat.group}
    chat.fake.chat_names[chat.group] = "Billing"
    if how == "remove_chat":
        await chat.say("/whoami", chat=chat.group)
    getattr(chat.fake, how)(chat.group)
    await chat.run("refund")
    assert f"“Billing” ({chat.group})" in all_in(chat, OPERATOR)
