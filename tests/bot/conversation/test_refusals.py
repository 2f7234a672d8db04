"""Whoever is refused in a chat for who they are is on record, once, and nothing else changes."""

from dataclasses import replace

import pytest

from handrail import Run, Schedule
from handrail.adapters.messages import Message, Place
from handrail.bot.conversation import inbox
from handrail.runtime.errors import ControlRefused, NotAllowed
from handrail.storage.errors import StorageError
from tests.support.chats import COLLEAGUE, FINANCE, GUEST, MEMBER, OPERATOR, STRANGER
from tests.support.refusals import exported, refused


@pytest.fixture(autouse=True)
def tasks(app):
    @app.task("Refund {amount}")
    async def refund(run: Run, amount: int = 40) -> None:
        await run.review("approve", {"amount": amount}, by="finance", editable=["amount"])

    @app.task("Deploy", started_by="operator")
    async def deploy(run: Run, note: str = "") -> None: ...

    @app.task("Nightly", schedule=Schedule("0 3 * * *"))
    async def nightly(run: Run) -> None: ...


async def review_in_the_group(chat):
    chat.settings["channels"] = {"finance": chat.group}
    posts = await chat.run("refund", chat=chat.group, mention=True)
    return [post for post in posts if "Approve" in post.buttons][-1]


async def test_a_members_attempts_are_recorded_and_leave_the_run_alone(chat):
    card, member, colleague = await review_in_the_group(chat), chat.fake.person(MEMBER), chat.fake.person(COLLEAGUE)
    before = [event async for event in chat.runtime.history("R1")]
    await chat.say("status R1", person=COLLEAGUE)  # They have not been in the group yet.
    for text in ("stop R1", "stop R1", "takeover R1", "budget R1 steps=9", "edit R1 amount=1", "reply R1 hunter2"):
        assert len(await chat.say(text, person=COLLEAGUE, chat=chat.group, mention=True)) == 1
    await chat.redeliver(await chat.send("run deploy note=hunter2", person=COLLEAGUE))
    for text in ("please deploy", f"grant {colleague} operator", "pause nightly", "status R77", "run x"):
        await chat.say(text, person=COLLEAGUE)
    await chat.press(card, "Approve", person=COLLEAGUE)
    await chat.press(card, "Reject", person=MEMBER)
    with pytest.raises(NotAllowed):
        await chat.runtime.close("R1", "hunter2", actor=colleague)
    with pytest.raises(ControlRefused):
        await chat.runtime.resume("R1", actor=member)  # Nobody can resume a run that waits.

    assert await refused(chat.store) == [
        f"{colleague} message status refund R1 hidden_run 1",
        f"{colleague} message stop refund R1 no_role operator 2",
        f"{colleague} message takeover refund R1 no_role operator 1",
        f"{colleague} message budget refund R1 no_role operator 1",
        f"{colleague} message edit refund R1 no_role finance 1",
        f"{colleague} message reply refund R1 no_role operator 1",
        f"{colleague} message run deploy no_role operator 2",
        f"{colleague} message grant no_role operator 1",
        f"{colleague} message pause nightly no_role operator 1",
        f"{colleague} button approve refund R1 no_role finance 1",
        f"{member} button reject refund R1 own_request 1",
        f"{colleague} program close refund R1 no_role operator 1",
    ]
    rows = await exported(chat.store)
    assert rows[1]["place"] == chat.group and "hunter2" not in str(rows)
    assert [event async for event in chat.runtime.history("R1")] == before
    assert "tried “close”, but lacked the role operator" in (history := await chat.ask("history R1"))
    assert "The latest refused attempts:" in history and colleague in history
    assert "尝试“关闭”，被拒绝" in await chat.ask("历史 R1")
    await chat.press(card, "Approve", person=FINANCE)
    assert (await chat.settle("R1")).state == "completed"


async def test_those_who_are_not_let_in_are_recorded_even_when_they_get_no_reply(telegram):
    chat, stranger = telegram, telegram.fake.person(STRANGER)
    chat.settings["limits"] = {"messages_per_minute": 4}
    card = await review_in_the_group(chat)
    await chat.press(card, "Approve", person=STRANGER)
    await chat.say("pair AAAA-BBBB", person=STRANGER)
    replies = [await chat.say("run deploy", person=STRANGER, chat=chat.group, mention=True) for _ in range(5)]
    said = Message(id="a", place=Place(chat.group), sender="", private=False, text="stop R1", addressed=True)
    for message in (said, replace(said, id="b", sender="telegram:77", outsider=True, name="=Eve\u202e")):
        await chat.posts_after(chat.service._inbox.accept(message))

    assert replies[-1] == []
    assert await refused(chat.store) == [
        f"{stranger} button approve refund R1 stranger 1",
        f"{stranger} message pair wrong_code 1",
        f"{stranger} message run deploy stranger 5",
        "message stop refund R1 anonymous 1",
        "telegram:77 message stop refund R1 outsider 1",
    ]
    assert (await refused(chat.store, "person_name is_member"))[-1] == "Eve no"
    assert "efused" not in await chat.ask("history R1")


@pytest.mark.slow
async def test_anothers_form_and_a_run_that_is_with_an_operator(app, slack):
    @app.task("Ship {order}")
    async def ship(run: Run, order: int) -> None: ...

    [form] = await slack.say("run ship", chat=slack.group, mention=True)
    await slack.press(form, "Cancel", person=COLLEAGUE)
    await slack.run("refund")
    await slack.say("takeover R1")
    await slack.settle("R1")
    await slack.runtime.claim("R1")
    for text in ("claim R1", "handback R1"):
        await slack.say(text, person=OPERATOR)
    await slack.say("resume R1")
    assert await refused(slack.store, "way tried task reason") == [
        "button form ship not_their_form",
        "message handback refund not_the_owner",
        "message resume refund no_role",
    ]


async def test_a_guest_is_recorded_for_what_is_for_staff_and_when_blocked(telegram):
    chat, guest = telegram, telegram.fake.person(GUEST)
    chat.admit_guests()
    await chat.run("refund")
    for text in ("run deploy", "run away", "approve R1", "status R1", "status R9", "hello"):
        await chat.say(text, person=GUEST)
    await chat.say(f"block {guest}", person=OPERATOR)
    said = await chat.send("let me in", person=GUEST)
    await chat.say("please", person=GUEST)
    await chat.redeliver(said)
    assert await refused(chat.store, "tried task run reason attempts") == [
        "run deploy guest 1",
        "approve refund R1 guest 1",
        "status refund R1 hidden_run 1",
        "message blocked 2",
    ]


@pytest.mark.slow
async def test_a_message_that_is_handled_again_after_a_failed_commit_counts_once(slack, monkeypatch):
    await review_in_the_group(slack)
    conclude, failures = inbox._conclude, [StorageError("the disk is full")]

    def fail_once(*arguments):
        if failures:
            raise failures.pop()
        conclude(*arguments)

    monkeypatch.setattr(inbox, "_conclude", fail_once)
    await slack.send("stop R1", person=COLLEAGUE, chat=slack.group, mention=True)
    await slack.fake.until(lambda: not failures)
    await slack.restart()
    await slack.service.catch_up()
    assert await refused(slack.store, "tried attempts") == ["stop 1"]
