"""A guest's run when something gets in its way: a cancellation, a stop, a fork or a change of settings."""

import asyncio
import threading

import pytest

from handrail.runtime.app import tasks_of
from handrail.runtime.controls.restore import hand_runs_to_operators
from handrail.runtime.errors import ControlRefused
from handrail.storage.records.runs import Cause, State
from tests.bot.conversation import test_guests
from tests.bot.conversation.test_guests import ask_for_a_refund, heard, reply_to, write
from tests.support.chats import FINANCE, GUEST, OPERATOR, chat_fixture

chat = chat_fixture("slack")
paid = test_guests.paid


@pytest.mark.parametrize(("then", "state"), [("cancel", State.CLOSED), ("No wait, I need a human", State.HELD)])
async def test_what_a_guest_writes_while_it_is_being_cancelled_is_not_lost(chat, app, then, state):
    begun, may_end = threading.Event(), threading.Event()

    @app.task("Look it up", default=True, guests=True)
    async def slow(run, text: str):
        await run.step("look", lambda: begun.set() or may_end.wait())
        await run.act("pay", lambda action: None)  # The stop's replay reaches it, and sends nothing.

    chat.admit_guests()
    await chat.say("My mug arrived broken", person=GUEST)
    await asyncio.to_thread(begun.wait)
    await chat.say("cancel", person=GUEST)
    answer = await chat.ask(then, person=GUEST)
    may_end.set()
    assert ((await chat.settle("R1")).state, "We are stopping it" in answer) == (state, True)
    assert any(then in post.text for post in chat.fake.posts if post.chat == chat.group) == (state is State.HELD)


async def test_stop_all_reports_a_guests_run_and_its_question_is_asked_again_when_it_goes_on(chat, paid):
    chat.admit_guests()
    await write(chat, "My mug arrived broken")
    [offer] = await chat.say("stop all", person=OPERATOR)
    posts = await heard(chat, chat.press(offer, "Stop them all", person=OPERATOR), OPERATOR)
    assert any("Nothing is still running" in post.text for post in posts)
    [again] = await heard(chat, chat.say("resume R1", person=OPERATOR))
    assert "Which order is it?" in again.text
    await write(chat, "I need a human")
    [again] = await heard(chat, chat.say("handback R1", person=OPERATOR))
    assert "Which order is it?" in again.text
    assert "Refund on order 7" in await reply_to(chat, "7")


async def test_a_fork_does_not_take_a_run_from_its_guest_and_a_case_has_none(chat, paid):
    await ask_for_a_refund(chat, 1)
    assert "would hear nothing" in await chat.ask("fork R1", person=OPERATOR)
    await chat.say("close R1", person=OPERATOR)
    await write(chat, "I need a human")
    await chat.say("close R2", person=OPERATOR)
    assert "no work to fork" in await chat.ask("fork R2", person=OPERATOR)
    with pytest.raises(ControlRefused, match="no work to fork"):
        await chat.runtime.fork("R2")
    assert await chat.runtime.fork("R1") == "R3"


@pytest.mark.parametrize("removed", ["guests=True", "[guests]"])
async def test_nothing_is_paid_once_the_task_is_closed_to_guests(chat, app, paid, removed):
    await ask_for_a_refund(chat, 1)
    review = await chat.fake.post_with("serial refunder")
    await chat.stop()
    if removed == "[guests]":
        del chat.settings["guests"]
    else:
        tasks_of(app)["support"].guests = False
    await chat.start()
    await chat.press(review, "Approve", person=FINANCE)
    await chat.settle("R1")
    assert paid == []
    await chat.fake.post_with("no longer open to its guest", chat.group)
    status = await chat.settle("R1")
    assert (status.state, status.reason.cause) == (State.HELD, Cause.GUEST_NOT_ADMITTED)


@pytest.mark.sqlite
async def test_a_block_does_not_close_a_restored_run_since_it_may_have_paid(chat, paid):
    await ask_for_a_refund(chat, 1)
    await chat.store.write(lambda tx: hand_runs_to_operators(tx, chat.clock.now()))
    await chat.settle("R1")
    await chat.say("block R1", person=OPERATOR)
    assert (await chat.settle("R1")).state is State.HELD
