"""The limits on guests, and `block`. tests/bot/test_guest_floods.py has the order of delivery in a flood."""

import pytest

from handrail.bot.access.people import People
from handrail.bot.settings.schema import Settings
from handrail.runtime.errors import NotAllowed
from handrail.storage.records.runs import Cause, State
from tests.support.chats import GUEST, MEMBER, OPERATOR, OTHER_GUEST, chat_fixture

chat = chat_fixture("telegram")


@pytest.fixture
def paid(app):
    paid = []

    @app.task("Refund {order}", guests=True)
    async def refund(run, order: int):
        if order == 2:
            await run.act("voucher", lambda action: paid.append("voucher"))
        await run.sleep("cool off", 3600)
        await run.act("pay", lambda action: paid.append(order))

    return paid


async def writes(chat, text, person=GUEST, **how):
    """What the guest reads in return, once every run has come to rest."""
    before = len(chat.fake.posts)
    await chat.say(text, person=person, **how)
    for run in await chat.runtime.runs():
        await chat.settle(run.id)
    return [post.text for post in chat.fake.posts[before:] if post.chat != chat.group]


async def operator_says(chat, text, **how):
    posts = await chat.say(text, person=OPERATOR, chat=chat.group, **{"mention": "reply_to" not in how} | how)
    return "\n".join(post.text for post in posts)


def relayed(chat):
    return "\n".join(post.text for post in chat.fake.posts if post.chat == chat.group)


async def test_a_guest_past_a_limit_is_told_once_what_was_not_passed_on(chat, paid):
    chat.admit_guests(messages_per_minute=4, files_per_hour=1)
    await writes(chat, "I need a human")
    assert await writes(chat, "the box", files={"box.txt": b"1"}) == []
    [told] = await writes(chat, "the lid", files={"lid.txt": b"2"})
    assert "did not take or pass on “the lid”" in told and "no more files from you for 1 h" in told
    assert await writes(chat, "the cup", files={"cup.txt": b"3"}) == []
    assert await writes(chat, "one") == []
    taken = await chat.send("two", person=GUEST)
    await chat.settle("R1")
    assert await chat.redeliver(taken) == []
    [told] = await writes(chat, "第三句话")
    assert "“第三句话”没有收下" in told and "1 分钟" in told
    assert await writes(chat, "four") == []
    chat.clock.advance(60)
    assert await writes(chat, "five") == []
    passed_on = [
        text for text in ("the box", "the lid", "the cup", "two", "第三", "four", "five") if text in relayed(chat)
    ]
    assert passed_on == ["the box", "two", "five"]


async def test_a_flood_of_newcomers_silences_neither_staff_nor_a_guest_who_has_an_operator(chat, paid):
    chat.admit_guests(messages_per_minute_in_all=2)
    await writes(chat, "I need a human")
    await operator_says(chat, "claim R1")
    await writes(chat, "hello", 20)
    [told] = await writes(chat, "run refund 1", 21)
    assert "We are very busy" in told and await writes(chat, "hello?", 21) == []
    for line in range(3):
        assert await writes(chat, f"line {line}") == [] and f"line {line}" in relayed(chat)
    assert "R1" in await chat.ask("runs", person=OPERATOR) and len(await chat.runtime.runs()) == 1


async def test_at_the_limit_of_open_runs_a_guest_can_still_reach_a_person(chat, paid):
    chat.admit_guests(open_runs=1, open_runs_in_all=2)
    await writes(chat, "run refund 1")
    assert "as many open requests as I can take" in (await writes(chat, "run refund 3"))[0]
    await writes(chat, "run refund 4", OTHER_GUEST)
    [refusal] = await chat.say("run refund 5", person=20)
    assert "we are very busy" in refusal.text
    await chat.press(refusal, "Talk to a person", person=20)
    await writes(chat, "I need a human")
    assert [run.state for run in await chat.runtime.runs()] == [State.HELD, State.WAITING, State.HELD]
    await operator_says(chat, "close R1")
    await writes(chat, "run refund 6")
    assert (await chat.runtime.runs())[0].goal == "Refund 6"


async def test_a_blocked_guests_runs_pay_nothing_and_they_are_told_once(chat, paid):
    chat.admit_guests()
    guest = chat.fake.person(GUEST)
    await writes(chat, "run refund 1")
    await writes(chat, "run refund 2")
    before = len(chat.fake.posts)
    report = await operator_says(chat, "block R1")
    assert guest in report and "R1 is closed" in report and "R2 is stopping" in report
    assert (await chat.settle("R2")).state is State.HELD
    assert "blocked its guest, after it had begun an action" in relayed(chat)
    assert [post.text for post in chat.fake.posts[before:] if post.chat != chat.group] == []

    assert await writes(chat, "I need a human") == [
        "We no longer take messages from this account. This one was not passed on, and no later one will be."
    ]
    await chat.restart()
    assert await writes(chat, "run refund 7") == []
    assert await chat.say("help", person=GUEST, chat=chat.group, mention=True) == []
    with pytest.raises(NotAllowed):
        await chat.runtime.start("refund", {"order": 8}, actor=guest)
    elsewhere = await chat.store.read(People.of(Settings(**chat.settings)).load)
    assert elsewhere.is_blocked(guest) and elsewhere.is_guest(chat.fake.person(OTHER_GUEST))
    assert "Unblock them before" in await operator_says(chat, f"grant {guest} member")
    assert guest in (await operator_says(chat, "roles")).partition("Blocked guests:")[2].splitlines()[0]

    chat.clock.advance(3600)
    await chat.runtime.handback("R2", send_all=True, actor=chat.fake.person(OPERATOR))
    await chat.settle("R2")
    status = await chat.settle("R2")
    assert status.reason.cause is Cause.GUEST_BLOCKED and paid == ["voucher"]
    assert "An operator has blocked its guest" in await operator_says(chat, "status R2")
    assert "仍未结束：R2" in await operator_says(chat, f"取消拉黑 {guest}")
    assert "R2" in (await writes(chat, "status"))[0]


async def test_block_takes_only_an_operators_word_and_only_a_guest(chat, paid):
    chat.admit_guests()
    await writes(chat, "I need a human")
    package = next(post for post in chat.fake.posts if post.chat == chat.group)
    await chat.run("refund 1")
    assert "Only an operator" in await chat.ask("block R1")
    assert "has a role" in await operator_says(chat, f"block {chat.fake.person(MEMBER)}")
    assert "R2 is not a guest's run" in await operator_says(chat, "block R2")
    assert "not a blocked guest" in await operator_says(chat, "unblock R1")
    for unclear in ("block", "block R1?", "block R1 tomorrow", "block R9", "block R1 telegram:12"):
        await operator_says(chat, unclear)
    await operator_says(chat, "block?", reply_to=package)
    assert chat.service.people.blocked() == []
    assert "R1 已关闭" in await operator_says(chat, "拉黑", reply_to=package)
    assert "blocked already" in await operator_says(chat, "block R1")
    assert chat.service.people.blocked() == [chat.fake.person(GUEST)]
