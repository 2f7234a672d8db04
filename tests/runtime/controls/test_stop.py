"""Stopped means stopped."""

import asyncio
import threading
from functools import partial

import pytest

from handrail import RequestRefused
from handrail.runtime.calls.stop_inspection import TIME_LIMIT
from handrail.runtime.roles import Unrestricted
from handrail.runtime.runtime import Runtime
from handrail.runtime.state.runs import STOP_GRACE
from handrail.storage.store import Store
from tests.support.gate import Gate
from tests.support.shop import version
from tests.support.teams import kinds, texts


class Stuck:
    """A plain function, which lasts until it is let go."""

    def __init__(self):
        self.calls, self.reached, self.let_go = 0, asyncio.Event(), threading.Event()
        self._loop = asyncio.get_running_loop()

    def work(self, *_):
        self.calls += 1
        self._loop.call_soon_threadsafe(self.reached.set)
        self.let_go.wait(60)
        return "result"


@pytest.fixture
async def stuck():
    stuck = Stuck()
    yield stuck
    stuck.let_go.set()


async def until(runtime, state, run="R1"):
    while (status := await runtime.status(run)).state != state:
        await asyncio.sleep(0)
    return status


async def test_a_cancelled_attempt_does_not_count_and_nothing_follows_it(app, chat, shop):
    gate = Gate()

    @app.task("Work")
    async def work(run):
        try:
            await run.step("think", gate, attempts=1)
        finally:
            await run.act("mail", shop.pay, "mail")

    await chat.say("run work", wait=False)
    await gate.reached.wait()
    assert "Cancelled: think" in texts(await chat.say("stop"))
    assert shop.paid == []
    gate.open()
    await chat.press("Resume")
    assert ((await chat.status()).state, gate.calls, shop.paid) == ("completed", 2, ["mail"])


@pytest.mark.parametrize("how", ["plain", "to_thread", "timed out"])
async def test_it_is_not_stopped_while_a_thread_lives_and_then_says_so(app, runtime, clock, stuck, how):
    async def offloading():
        await asyncio.to_thread(stuck.work)

    @app.task("Work")
    async def work(run):
        await run.step(
            "copy", offloading if how == "to_thread" else stuck.work, attempts=1, timeout=how == "timed out" or None
        )

    await runtime.start("work")
    await stuck.reached.wait()
    if how == "timed out":
        clock.advance(1)
        await until(runtime, "blocked")
    await runtime.stop("R1")
    while not (await runtime.status("R1")).stopping.awaiting:
        await asyncio.sleep(0)
    clock.advance(STOP_GRACE)
    status = await until(runtime, "blocked")
    assert (status.reason.cause, status.reason.detail["going"]) == (
        "still_running",
        [{"name": "copy", "kind": "thread"}],
    )
    for control in (runtime.resume, runtime.close, runtime.rewind, runtime.fork):
        with pytest.raises(RequestRefused, match="middle of stopping"):
            await control("R1")
    stuck.let_go.set()
    await until(runtime, "stopped")
    if how == "plain":  # its result came in time to be kept
        await runtime.resume("R1")
        assert ((await runtime.wait("R1")).state, stuck.calls) == ("completed", 1)


async def test_code_that_swallows_the_cancellation_is_named(app, chat):
    gate, second = Gate(), Gate()

    async def stubborn():
        try:
            await gate()
        except asyncio.CancelledError:
            await second()

    @app.task("Work")
    async def work(run):
        await run.step("think", stubborn)

    await chat.say("run work", wait=False)
    await gate.reached.wait()
    await chat.say("stop", wait=False)
    await second.reached.wait()
    chat.clock.advance(STOP_GRACE)
    await until(chat.runtime, "blocked")
    told = texts(await chat.say("status"))
    assert "Not stopped yet" in told and "think (cancelled, not yet ended)" in told and "no worker process" in told
    second.open()
    await until(chat.runtime, "stopped")


async def test_a_write_left_to_a_thread_by_an_async_action_is_not_sent_again_while_it_lives(app, runtime, clock, stuck):
    async def pay(action):
        await asyncio.to_thread(stuck.work)

    @app.task("Pay")
    async def refund(run):
        await run.act("pay", pay, check=lambda action: None, timeout=5, settle=0)

    await runtime.start("refund")
    await stuck.reached.wait()
    while (status := await runtime.status("R1")).state != "blocked":
        clock.advance(5)
    assert (status.reason.detail["why"], stuck.calls) == ("alive", 1)


async def test_a_repeatable_command_is_killed_and_one_that_writes_is_awaited(app, runtime, tmp_path):
    fifo = tmp_path / "fifo"
    await (await asyncio.create_subprocess_exec("mkfifo", fifo, tmp_path / "go")).wait()

    @app.task("Deploy")
    async def deploy(run):
        build = run.shell("build", ["sh", "-c", 'exec 3>"$0"; echo up >&3; sleep 600', fifo], repeatable=True)
        await asyncio.gather(build, run.shell("push", ["sh", "-c", 'read word <"$0"; echo $word', tmp_path / "go"]))

    await runtime.start("deploy")
    with await asyncio.to_thread(open, fifo) as build, await asyncio.to_thread(open, tmp_path / "go", "w") as push:
        assert await asyncio.to_thread(build.readline) == "up\n"
        await runtime.stop("R1")
        assert await asyncio.to_thread(build.read) == ""
        assert (await runtime.status("R1")).state == "stopping"
        push.write("pushed\n")
    status = await runtime.wait("R1")
    assert (status.state, [(action.name, action.state) for action in status.actions]) == ("stopped", [("push", "done")])


@pytest.mark.parametrize("next_call", ["step", "act"])
async def test_a_stop_from_another_process_lets_nothing_more_start(app, runtime, database, clock, shop, next_call):
    gate, later = Gate(), Gate()
    later.open()

    @app.task("Work")
    async def work(run):
        if next_call == "step":
            await run.step("first", gate)
            await run.step("second", later)
        else:
            await run.act("pay", shop.pay, needed=partial(gate, True))

    await runtime.start("work")
    await gate.reached.wait()
    async with Store.open(database) as other:
        await Runtime(other, clock, {}, Unrestricted()).stop("R1")
        gate.open()
    status = await runtime.wait("R1")
    assert (status.state, later.calls, shop.keys, status.unsettled) == ("stopped", 0, [], [])


async def test_a_run_that_is_stopped_while_queued_never_begins(app, database, clock):
    began = []

    @app.task("Work")
    async def work(run):
        began.append(1)

    async with Store.open(database) as store:
        unserved = Runtime(store, clock, app._tasks, Unrestricted())
        await unserved.stop(await unserved.start("work"))
    async with app.open(database, clock=clock) as runtime:
        assert ((await runtime.wait("R1")).state, began) == ("stopped", [])
        await runtime.resume("R1")
        assert ((await runtime.wait("R1")).state, began) == ("completed", [1])


async def test_timers_and_signals_do_not_move_a_stopped_run_and_are_not_lost(app, chat, shop):
    @app.task("Work")
    async def work(run):
        await asyncio.gather(run.sleep("nap", 60), run.wait_for("go"))
        await run.act("pay", shop.pay, 40)

    await chat.say("run work")
    assert "Was waiting on: " in texts(await chat.say("stop"))
    await chat.runtime.signal("R1", "go")
    await chat.advance(3600)
    await chat.crash()
    assert ((await chat.status()).state, shop.paid) == ("stopped", [])
    await chat.say("resume")
    assert shop.paid == [40]


async def test_it_resumes_through_the_reality_check(app, chat, shop):
    @app.task("Work")
    async def work(run):
        await run.observe("order", shop.get_order, version_of=version)
        await run.sleep("nap", 60)

    await chat.say("run work")
    await chat.say("stop")
    shop.order = {"version": 2}
    assert "(version 1 → 2) has changed" in texts(await chat.say("resume"))


@pytest.mark.parametrize(
    ("fault", "wait", "reported"),
    [
        ("lose the answer", 0, "done, found by looking it up"),
        ("lose the request", 0, "outcome unknown"),
        ("lose the request", 10, "No outside changes"),
    ],
)
async def test_an_unknown_action_is_looked_up_and_never_sent(app, chat, shop, fault, wait, reported):
    @app.task("Refund")
    async def refund(run):
        await run.act("pay", shop.pay, 40, check=shop.find)
        await run.act("mail", shop.pay, "mail")

    shop.faults, shop.look_up_is_down = [fault], True
    await chat.say("run refund")
    await chat.advance(wait)
    shop.look_up_is_down = False
    assert reported in texts(await chat.say("stop"))
    assert len(shop.keys) == 1
    await chat.say("resume")
    await chat.advance(10)
    assert shop.paid == [40, "mail"]


async def test_a_look_up_that_hangs_does_not_hold_up_the_stop(app, runtime, clock, shop):
    hanging, down = Gate(), [ConnectionError()]

    async def find(action):
        if down:
            raise down.pop()
        await hanging()

    @app.task("Refund")
    async def refund(run):
        await run.act("pay", shop.pay, check=find)

    shop.faults = ["lose the answer"]
    await runtime.wait(await runtime.start("refund"))
    await runtime.stop("R1")
    await hanging.reached.wait()
    clock.advance(TIME_LIMIT)
    status = await runtime.wait("R1")
    assert (status.state, status.unsettled[0].state) == ("stopped", "unknown")


async def test_a_shutdown_in_the_middle_carries_on_stopping(app, database, clock, monkeypatch, shop):
    monkeypatch.setattr("handrail.runtime.replay.execution.WIND_DOWN_SECONDS", 0)
    gate = Gate()

    @app.task("Refund")
    async def refund(run):
        await run.act("pay", gate)
        await run.act("mail", shop.pay, "mail")

    async with app.open(database, clock=clock) as runtime:
        await runtime.start("refund")
        await gate.reached.wait()
        await runtime.stop("R1")
    async with app.open(database, clock=clock) as runtime:
        status = await runtime.wait("R1")
    assert (status.state, [action.name for action in status.unsettled], shop.paid) == ("stopped", ["pay"], [])


async def test_resolving_does_not_restart_a_stopped_run(app, chat, shop):
    @app.task("Refund")
    async def refund(run):
        await run.act("pay", shop.pay, 40)
        await run.act("mail", shop.pay, "mail")

    shop.faults = ["lose the answer"]
    await chat.say("run refund")
    await chat.say("stop")
    assert [post.buttons for post in await chat.press("It happened")] == [["Resume"]]
    assert ((await chat.status()).state, shop.paid) == ("stopped", [40])


async def test_who_may_stop_and_what_a_second_stop_is_told(app, chat):
    @app.task("Wait")
    async def wait(run):
        await run.wait_for("go")

    await chat.say("run wait", person="ann")
    assert "Only the requester or an operator" in texts(await chat.say("stop", person="bob"))
    await chat.say("stop", person="olga")
    assert "R1 is stopped already" in texts(await chat.say("stop", person="ann"))
    assert (await kinds(chat)).count("stopped") == 1
