"""Code that would end the process or its event loop ends only its own run."""

import argparse
import asyncio
import subprocess
import sys

import pytest

from tests.support.gate import Gate


def leave():
    sys.exit(3)


def interrupt():
    raise KeyboardInterrupt


def parse():
    argparse.ArgumentParser().parse_args(["--unknown"])


async def soon(fn):
    await asyncio.sleep(0)
    fn()


async def in_a_group(fn):
    async with asyncio.TaskGroup() as group:
        group.create_task(soon(fn))


async def in_a_callback(fn):
    asyncio.get_running_loop().call_soon(fn)
    await asyncio.Event().wait()


async def in_a_done_callback(fn):
    asyncio.create_task(asyncio.sleep(0)).add_done_callback(lambda _: fn())
    await asyncio.Event().wait()


PLACES = {
    "directly": soon,
    "gather": lambda fn: asyncio.gather(soon(fn), asyncio.sleep(0)),
    "create_task": lambda fn: asyncio.create_task(soon(fn)),
    "Task": lambda fn: asyncio.Task(soon(fn)),
    "wait_for": lambda fn: asyncio.wait_for(soon(fn), 60),
    "TaskGroup": in_a_group,
    "callback": in_a_callback,
    "done callback": in_a_done_callback,
    "thread": asyncio.to_thread,
}


@pytest.fixture
def beside_another(app, runtime, finish):
    """Gives the status of the task's run, once a run that was in a step all the while has completed."""
    gate = Gate()

    @app.task("Bystander")
    async def bystander(run):
        await run.step("work", gate)

    async def beside_another(body):
        @app.task("Exit")
        async def task(run):
            await body(run)

        other = await runtime.start("bystander")
        await gate.reached.wait()
        status = await finish(task)
        gate.open()
        assert ((await runtime.wait(other)).state, gate.calls) == ("completed", 1)
        return status

    return beside_another


@pytest.mark.parametrize("fn", [leave, interrupt])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("in_a_step", [False, True])
async def test_an_exit_fails_only_its_run(beside_another, place, fn, in_a_step):
    async def work():
        await PLACES[place](fn)

    status = await beside_another(lambda run: run.step("work", work) if in_a_step else work())
    assert status.state == "failed"
    assert any(word in str(status.reason.detail) for word in ("SystemExit", "sys.exit(3)", "KeyboardInterrupt"))


async def test_so_does_a_parser(beside_another):
    assert (await beside_another(lambda run: asyncio.gather(soon(parse)))).state == "failed"


async def test_an_exit_that_nobody_awaits_does_not_pass_for_success(beside_another, shop):
    async def body(run):
        await asyncio.gather(soon(leave), return_exceptions=True)
        await run.act("pay", shop.pay, 40)

    status = await beside_another(body)
    assert (status.state, status.reason.detail, shop.paid) == ("failed", {"type": "SystemExit", "message": "3"}, [])


async def test_a_step_may_catch_the_exit_of_a_task_that_it_awaits(beside_another):
    async def work():
        with pytest.raises(SystemExit):
            await asyncio.create_task(soon(parse))

    assert (await beside_another(lambda run: run.step("work", work))).state == "completed"


@pytest.mark.parametrize("fn", [leave, interrupt])
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda run, fn: run.step("it", fn), "error"),
        (lambda run, fn: run.act("it", lambda a: fn()), "outcome_unknown"),
        (lambda run, fn: run.act("it", lambda a: in_a_group(fn)), "outcome_unknown"),
        (lambda run, fn: run.act("it", lambda a: 1 / 0, check=lambda a: fn(), settle=0), "outcome_unknown"),
        (lambda run, fn: run.act("it", lambda a: 1, needed=fn), "reality_unreadable"),
        (lambda run, fn: run.verify("it", fn), "evidence_missing"),
        (lambda run, fn: run.observe("it", dict, version_of=lambda seen: fn()), "error"),
        (lambda run, fn: run.each("it", [1], lambda run, item: soon(fn)), "error"),
    ],
)
async def test_an_exit_in_a_function_of_a_call_is_its_error(beside_another, call, expected, fn):
    status = await beside_another(lambda run: call(run, fn))
    assert status.reason.cause == expected
    assert "Sealed" not in str(status.reason)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["tool", "instructions"])
async def test_an_exit_in_an_agent_fails_only_its_run(beside_another, place):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    async def look() -> str:
        await asyncio.gather(soon(leave))

    agent = Agent(TestModel(), tools=[look]) if place == "tool" else Agent(TestModel(), instructions=look)
    status = await beside_another(lambda run: run.agent("helper", agent, "Look", reads=["look"] * (place == "tool")))
    assert status.state == "failed" or (place, status.state) == ("tool", "completed")


PROGRAM = """
import asyncio, signal, sys
from handrail import App

app = App()
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))

async def work():
    signal.raise_signal(getattr(signal, sys.argv[1]))

@app.task("Work")
async def task(run):
    await asyncio.gather(run.step("work", work))

async def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    async with app.open("handrail.db") as runtime:
        await runtime.wait(await runtime.start("task"))

asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize(("name", "code"), [("SIGINT", -2), ("SIGTERM", 7)])
def test_a_signal_that_lands_in_task_code_still_ends_the_process(tmp_path, name, code):
    command = [sys.executable, "-c", PROGRAM, name]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60).returncode == code
