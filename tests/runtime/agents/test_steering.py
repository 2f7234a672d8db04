import asyncio

import pytest

from handrail import RequestRefused, Run
from handrail.testing import Chat
from tests.support.agents import Script, approved, look, pay, task_of
from tests.support.gate import Gate


async def test_a_message_voids_the_pending_approval_and_reaches_the_next_turn(app, runtime, finish, till):
    script = Script(pay("US"), pay("EU"), "Done.")
    before = await finish(task_of(app, script.agent(till.pay)))
    await runtime.tell("R1", "use the EU list instead")
    after = await runtime.wait("R1")
    with pytest.raises(RequestRefused, match="overtaken"):
        await approved(runtime, before)
    assert ((await approved(runtime, after)).state, till.paid) == ("completed", [("EU", 40)])
    assert script.heard == ["Sort it out", "use the EU list instead"] and script.results[0].startswith("Not run")


@pytest.mark.parametrize("unreviewed", [(), "pay"])
async def test_a_message_during_a_turn_holds_back_that_turns_writes_but_not_its_reads(app, runtime, till, unreviewed):
    script = Script([pay("1"), look(), pay("2")], "Fine.")
    script.before_turn[1] = gate = Gate()
    await runtime.start(task_of(app, script.agent(till.look, till.pay), unreviewed=unreviewed).__name__)
    await gate.reached.wait()
    await runtime.tell("R1", "pay nothing")
    gate.open()
    status = await runtime.wait("R1")
    assert (status.state, status.reviews, till.paid, till.looked) == ("completed", [], [], ["1"])
    assert (script.heard[-1], status.actions_done, status.unread) == ("pay nothing", 0, 0)


async def test_a_message_after_the_approval_and_before_the_write_still_holds_it_back(app, till):
    script = Script(pay(), "Fine.")
    task_of(app, script.agent(till.pay))
    async with Chat(app, roles={"reviewer": ["ann"]}) as chat:
        await chat.say("run work")
        version = (await chat.status()).waiting_for[0].review.id
        await asyncio.gather(chat.runtime.approve("R1", version, actor="test:ann"), chat.runtime.tell("R1", "wait"))
        await chat.settle()
        assert "• pay (order=1, amount=40): not sent, since a message came first" in chat.posts[-1].text
    assert till.paid == []


async def test_a_message_during_the_last_turn_earns_another(app, runtime):
    script = Script("Done.", "That too.")
    script.before_turn[1] = gate = Gate()
    await runtime.start(task_of(app, script.agent()).__name__)
    await gate.reached.wait()
    await runtime.tell("R1", "one more thing")
    gate.open()
    assert (await runtime.wait("R1")).result == "That too."


async def test_a_message_to_a_stopped_run_voids_its_approval_and_waits(app, runtime, finish, till):
    script = Script(pay(), "Fine.")
    await finish(task_of(app, script.agent(till.pay)))
    await runtime.stop("R1")
    await runtime.wait("R1")
    await runtime.tell("R1", "pay nothing")
    status = await runtime.wait("R1")
    assert (status.state, status.unread, status.reviews[0].state) == ("stopped", 1, "overtaken")
    await runtime.resume("R1")
    assert ((await runtime.wait("R1")).result, till.paid) == ("Fine.", [])


async def test_a_plain_task_reads_each_message_once_across_replays_and_rounds(app, runtime, finish):
    @app.task("Listen")
    async def listen(run: Run, so_far: list[list[str]] = []):  # noqa: B006
        await run.wait_for("go")
        heard = [*so_far, await run.messages()]
        await run.review("send", "the list")
        return await run.next_round(so_far=heard) if len(heard) < 2 else heard

    await finish(listen)
    for text in ("one", "two"):
        await runtime.tell("R1", text, request_id=text)
    await runtime.tell("R1", "two", request_id="two")
    for told in ("three", "too late"):
        await runtime.signal("R1", "go")
        waiting = await runtime.wait("R1")
        await runtime.tell("R1", told)
        status = await approved(runtime, waiting)
    assert (status.result, status.unread) == ([["one", "two"], ["three"]], 1)
    with pytest.raises(RequestRefused, match="final"):
        await runtime.tell("R1", "more")
