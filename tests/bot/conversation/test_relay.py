"""The conversation of a held run: what reaches whom, once and in order, and what the operators are told of it."""

import asyncio

import pytest

from handrail.adapters.errors import Refused
from handrail.bot.conversation import inbox
from handrail.bot.delivery import delivery_reports
from handrail.bot.delivery.rate_limit import RateLimiter
from handrail.runtime.errors import ControlRefused, NotAllowed
from handrail.runtime.runtime import Runtime
from handrail.storage.errors import StorageError
from tests.support.chats import COLLEAGUE, GUEST, MEMBER, OPERATOR, Chat, chat_fixture
from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram
from tests.support.gate import Gate

slack = chat_fixture("slack")
SECOND_OPERATOR = 5


@pytest.fixture
def desk(chat, app):
    @app.task("Deploy")
    async def deploy(run):
        await run.wait_for("go")

    @app.task("Anything", default=True)
    async def anything(run, text: str): ...

    chat.admit_guests()
    chat.settings["roles"]["operator"].append(chat.fake.person(SECOND_OPERATOR))
    chat.fake.join(chat.group, SECOND_OPERATOR)
    return chat


def posts_in(chat, place, containing=""):
    return [post for post in chat.fake.posts if post.chat == place and containing in post.text]


def files_in(chat, place):
    return [item for post in posts_in(chat, place) for item in post.files.items()]


async def open_case(chat, person=GUEST, text="I need a human, my mug arrived broken", **how):
    """Returns the case's post in the operators' channel."""
    await chat.say(text, person=person, **how)
    await chat.settle((await chat.runtime.runs())[0].id)
    return posts_in(chat, chat.group, "A request for a person")[-1]


async def outcomes(chat):
    history = [event async for event in chat.runtime.history("R1") if "delivered" in event.kind]
    return [event.detail.get("cause", event.kind) for event in history]


async def test_only_a_reply_reaches_a_guest_and_an_aside_is_pointed_out_once(desk):
    top, theirs = await open_case(desk, files={"mug.jpg": b"mug"}), desk.fake.dm(GUEST)
    in_thread = {"person": OPERATOR, "reply_to": top}
    assert top.text.count("my mug arrived broken") == 1
    assert "From the guest" in top.text and desk.fake.person(GUEST) in top.text
    assert (top.buttons, files_in(desk, desk.group)) == (["Claim", "Reply"], [("mug.jpg", b"mug")])

    assert "not sent to the guest" in await desk.ask("INTERNAL: a serial refunder", **in_thread)
    assert await desk.say("INTERNAL: the third time this year", **in_thread) == []
    assert "a word to a colleague" in await desk.ask("reply to her tomorrow, INTERNAL", **in_thread)
    assert "not sent" in await desk.ask("tell R1 INTERNAL", **in_thread)
    assert "the guest never can" in await desk.ask("note R1 INTERNAL", **in_thread)
    await desk.say("reply Did you get our parcel?", files={"label.pdf": b"label"}, **in_thread)
    assert (await desk.runtime.status("R1")).owner == desk.fake.person(OPERATOR)
    [report] = posts_in(desk, desk.group, "Delivered to the guest")
    assert "Sending to the guest" in report.versions[0] and "Did you get our parcel?" in report.text

    [offer] = await desk.say("We will send a new one", person=SECOND_OPERATOR, reply_to=top)
    [refusal] = await desk.press(offer, "Send it to the guest", person=OPERATOR)
    assert refusal.chat == desk.group
    await desk.press(offer, "Send it to the guest", person=SECOND_OPERATOR)
    await desk.press(offer, "Send it to the guest", person=SECOND_OPERATOR, stale=True)
    assert (await desk.runtime.status("R1")).owner == desk.fake.person(OPERATOR)

    asked = await desk.press(top, "Reply", person=OPERATOR)
    assert "not sent" in await desk.ask("INTERNAL: one more thing", **in_thread)
    if modal := desk.modal(OPERATOR):
        await desk.submit(modal, {"Your reply": "It left today"})
    else:
        await desk.say("It left today", person=OPERATOR, reply_to=asked[0])
    await desk.say("close R1 INTERNAL", **in_thread)
    assert "not sent" in await desk.ask("reply Goodbye", **in_thread)

    replies = [post.text.splitlines()[-1] for post in posts_in(desk, theirs, "A person from support writes")]
    assert replies == ["Did you get our parcel?", "We will send a new one", "It left today"]
    assert files_in(desk, theirs) == [("label.pdf", b"label")]
    seen = " ".join(version for post in posts_in(desk, theirs) for version in post.versions)
    assert "INTERNAL" not in seen and desk.fake.person(OPERATOR) not in seen


async def test_the_runtime_itself_lets_only_an_operators_reply_out(desk):
    await open_case(desk)
    person = desk.fake.person
    with pytest.raises(ControlRefused, match="only reply writes to a guest"):
        await desk.runtime.tell("R1", "Hello", actor=person(OPERATOR))
    for outsider in (GUEST, MEMBER):
        with pytest.raises(NotAllowed):
            await desk.runtime.reply("R1", "Hello", actor=person(outsider))
    for _ in range(2):
        await desk.runtime.reply("R1", "Hello", actor=person(OPERATOR), request_id="once")
    await open_case(desk, MEMBER)
    which = await desk.ask("reply Hello again", person=OPERATOR, chat=desk.group, mention=True)
    assert "R1" in which and "R2" in which
    assert [len(posts_in(desk, desk.fake.dm(each), "Hello")) for each in (GUEST, MEMBER)] == [1, 0]


async def test_a_reply_that_fails_says_so_and_calls_its_writer(desk, monkeypatch):
    top, fake, theirs = await open_case(desk), desk.fake, desk.fake.dm(GUEST)
    fake.remove_chat(theirs)
    await desk.say("reply Are you there?", person=OPERATOR, reply_to=top)
    report, alert = posts_in(desk, desk.group, "Not delivered to the guest")
    assert "blocked the bot" in report.text and alert.notified == [fake.person(OPERATOR)]
    fake.restore_chat(theirs)
    await desk.say("Here I am", person=GUEST)
    assert "after all" in report.text and len(posts_in(desk, theirs, "Are you there?")) == 1

    adapter = desk.service._outbox_worker._sender_for(theirs).adapter
    send = adapter.send

    async def refusing_files(place, part, **how):
        if part.files:
            raise Refused("not allowed")
        return await send(place, part, **how)

    monkeypatch.setattr(adapter, "send", refusing_files)
    await desk.say("reply Your label", person=OPERATOR, reply_to=top, files={"label.pdf": b"label"})
    report, alert = posts_in(desk, desk.group, "A file was not delivered")
    assert "label.pdf" in report.text and alert.notified == [fake.person(OPERATOR)]
    assert await outcomes(desk) == ["unreachable", "delivered", "refused"]
    assert "I could not send label.pdf" in await desk.ask("history R1", person=OPERATOR)


@pytest.mark.slow
async def test_an_outage_is_reported_after_a_minute_for_a_members_message_too(desk, clock):
    top, fake, theirs = await open_case(desk, MEMBER), desk.fake, desk.fake.dm(MEMBER)
    await desk.press(top, "Claim", person=OPERATOR)
    fake.fail(429, times=None, chat=theirs, retry_after=30)
    await desk.send("We have found it", person=OPERATOR, reply_to=top)
    await fake.post_with("Passed to", desk.group)
    clock.advance(delivery_reports.LATE_AFTER + 1)
    alert = await fake.post_with("I keep trying", desk.group)
    await desk.stop()
    fake.heal()
    await desk.start()
    await fake.post_with("after all", desk.group)
    assert alert.notified == [fake.person(OPERATOR)] and await outcomes(desk) == ["late", "delivered"]
    assert len(posts_in(desk, theirs, "We have found it")) == 1


async def test_all_that_a_member_writes_reaches_the_thread_and_only_the_owner_is_passed_back(desk):
    theirs = desk.fake.dm(MEMBER)
    [guess] = await desk.say("I need a human to look at my payslip", files={"slip.pdf": b"slip"})
    assert await desk.runtime.runs() == []
    await desk.press(guess, "Get an operator")
    await desk.settle("R1")
    [top] = posts_in(desk, desk.group, "I need a human to look at my payslip")
    assert "nobody has claimed" in await desk.ask("Let me look", person=OPERATOR, reply_to=top)
    await desk.press(top, "Claim", person=OPERATOR)
    assert posts_in(desk, desk.group, "can read too")[0].buttons == ["Close", "Release my claim"]
    await desk.run("deploy")

    written = ["Did you get it?", "history shows I paid", "note that I moved"]
    answers = [post.text for text in written for post in await desk.say(text) if post.chat == theirs]
    await desk.say("status R2")
    assert "With the operators" in answers[0] and all("Passed to" in answer for answer in answers)
    assert [post.text.splitlines()[-1] for post in posts_in(desk, desk.group, "from its requester")][1:] == written

    assert "not passed on" in await desk.ask("An aside", person=SECOND_OPERATOR, reply_to=top)
    await desk.say("Here is the new one", person=OPERATOR, reply_to=top, files={"new.pdf": b"new"})
    assert len(posts_in(desk, theirs, "from the operator")) == 1
    assert (files_in(desk, desk.group), files_in(desk, theirs)) == ([("slip.pdf", b"slip")], [("new.pdf", b"new")])

    await desk.say("close R1 paid", person=OPERATOR, reply_to=top)
    await desk.say("stop R2")
    await desk.settle("R2")
    await desk.say("close R2 unneeded")
    assert "has ended for good" in await desk.ask("takeover R1")
    assert "R2 · Deploy · Closed" in (await open_case(desk, MEMBER, "I need a human")).text


@pytest.mark.slow
async def test_a_requester_who_names_a_colleague_or_whose_file_fails_is_still_heard(desk):
    shared = desk.fake.group(2)
    [card] = await desk.run("deploy", chat=shared, mention=True)
    await desk.say("takeover R1", reply_to=card)
    await desk.settle("R1")
    await desk.say(f"{desk.fake.handle(COLLEAGUE)} saw it too", reply_to=card)
    desk.fake.fail(500, times=None, methods=["download"])
    told = await desk.say("This is the screen", reply_to=card, files={"screen.png": b"png"})
    named, captioned = posts_in(desk, desk.group, "from its requester")
    assert "saw it too" in named.text and "This is the screen\n📎 Attached, but not received" in captioned.text
    assert any("could not fetch" in post.text for post in told if post.chat == shared)


@pytest.mark.slow
async def test_a_member_who_confirms_a_takeover_keeps_their_words_and_files(desk):
    await desk.run("deploy")
    [question] = await desk.say("I need a human, it looks wrong", files={"screen.png": b"png"})
    await desk.press(question, "Get an operator")
    await desk.settle("R1")
    assert len(posts_in(desk, desk.group, "it looks wrong")) == 1
    assert files_in(desk, desk.group) == [("screen.png", b"png")]


async def test_what_was_written_before_the_thread_existed_follows_its_post_in_order(desk, app):
    gate = Gate()

    @app.task("Pay", guests=True)
    async def pay(run):
        await run.act("pay", lambda action: gate())

    await desk.send("run pay", person=GUEST)
    await gate.reached.wait()
    await desk.say("It was a gift", person=GUEST, files={"gift.jpg": b"gift"})
    for text in ("I need a human", "First thing", "Second thing"):
        await desk.say(text, person=GUEST)
    assert posts_in(desk, desk.group) == []
    gate.open()
    await desk.settle("R1")
    await desk.say("Third thing", person=GUEST)
    top, _, *thread = posts_in(desk, desk.group)
    said = [post.text.splitlines()[1] if "from the guest" in post.text else list(post.files) for post in thread]
    assert said == ["It was a gift", ["gift.jpg"], "First thing", "Second thing", "Third thing"]
    assert {post.thread or post.reply_to for post in thread} == {top.ref}


@pytest.mark.slow
async def test_messages_cross_platforms_once_and_in_order_despite_faults(app, database, clock, monkeypatch):
    monkeypatch.setattr(RateLimiter, "delay", lambda *_, **__: 0)
    async with FakeSlack(now=clock.now) as slack, FakeTelegram(now=clock.now) as telegram:
        staff = Chat(slack, app, database, clock)
        staff.admit_guests()
        staff.settings |= {"telegram": telegram.settings(), "guests": {"platforms": ["telegram"]}}
        await staff.start()
        await telegram.acknowledged(await telegram.say("I need a human", person=GUEST))
        top = await slack.post_with("A request for a person", staff.group)
        slack.fail("drop", containing="Question 1")
        telegram.fail(429, containing="Answer 0")
        for number in range(3):
            asked = await telegram.say(f"Question {number}", person=GUEST, files={f"{number}.txt": b"x"})
            await telegram.acknowledged(asked)
            answered = await staff.send(f"reply Answer {number}", person=OPERATOR, reply_to=top)
            for fake, said in ((telegram, asked), (slack, answered)):
                await fake.redeliver(said)
                await fake.acknowledged(said)
        await slack.until(lambda: any(call.outcome == "drop" for call in slack.calls))
        await staff.restart()
        await staff.settle("R1")
        await staff.stop()
    theirs = [post for post in slack.posts if post.files or "from the guest" in post.text]
    asked = [next(iter(post.files), None) or post.text.splitlines()[1] for post in theirs]
    assert asked == ["Question 0", "0.txt", "Question 1", "1.txt", "Question 2", "2.txt"]
    answered = [post.text.splitlines()[2] for post in telegram.posts if "support writes" in post.text]
    assert answered == ["Answer 0", "Answer 1", "Answer 2"]
    assert sum("Delivered to the guest" in post.text for post in slack.posts) == 3


@pytest.mark.slow
async def test_a_channel_that_was_unreachable_is_given_what_it_missed(desk):
    desk.fake.remove_chat(desk.group)
    await desk.say("I need a human, my mug arrived broken", person=GUEST)
    await desk.settle("R1")
    await desk.say("It was a gift", person=GUEST)
    desk.fake.restore_chat(desk.group)
    await desk.say("runs waiting", person=OPERATOR, chat=desk.group, mention=True)
    await desk.say("It was blue", person=GUEST)
    relayed = [post.text.splitlines()[1] for post in posts_in(desk, desk.group, "from the guest")]
    assert relayed == ["It was a gift", "It was blue"]


@pytest.mark.slow
async def test_with_no_channel_a_new_owner_is_given_only_the_messages_that_they_lack(desk):
    del desk.settings["channels"]
    await desk.say("I need a human", person=GUEST)
    await desk.settle("R1")
    await desk.say("First thing", person=GUEST)
    await desk.say("reply Hello", person=OPERATOR)
    await desk.say("Second thing", person=GUEST)
    await desk.say("assign R1 me", person=SECOND_OPERATOR)
    await desk.say("Third thing", person=GUEST)
    got = [
        [post.text.splitlines()[1] for post in posts_in(desk, desk.fake.dm(each), "from the guest")]
        for each in (OPERATOR, SECOND_OPERATOR)
    ]
    assert got == [["First thing", "Second thing"], ["First thing", "Second thing", "Third thing"]]


@pytest.mark.slow
@pytest.mark.parametrize("cut_at", [(Runtime, "_control"), (inbox, "_conclude"), (delivery_reports, "after_part")])
async def test_a_crash_after_the_download_the_event_or_the_post_repeats_nothing(slack, cut_at, monkeypatch):
    slack.admit_guests()
    top, reached = await open_case(slack), asyncio.Event()
    loop = asyncio.get_running_loop()

    def failing(*_, **__):
        loop.call_soon_threadsafe(reached.set)
        raise StorageError("the process is about to die")

    with monkeypatch.context() as patch:
        patch.setattr(*cut_at, failing)
        await slack.send("reply Your label", person=OPERATOR, reply_to=top, files={"label.pdf": b"label"})
        await reached.wait()
        await slack.stop()
    await slack.start()
    await slack.fake.post_with("Delivered to the guest", slack.group)
    theirs = slack.fake.dm(GUEST)
    assert (len(posts_in(slack, theirs, "Your label")), files_in(slack, theirs)) == (1, [("label.pdf", b"label")])
    assert await outcomes(slack) == ["delivered"]
