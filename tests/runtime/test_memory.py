"""What task code held when it raised is freed at once, since an idle service may never run the garbage collector."""

import asyncio
import gc
import weakref
from contextlib import suppress
from functools import partial

import pytest

from handrail import NotApplied, StepFailed
from tests.support.gate import Gate
from tests.support.runs import time_flying


class Big:
    """Stands for a large value."""


@pytest.fixture
def big():
    """Makes large values while the collector is off. `big.alive` has those that are still in memory."""

    def big():
        big.made += 1
        big.alive.add(value := Big())
        return value

    big.alive, big.made = weakref.WeakSet(), 0
    gc.disable()
    yield big
    gc.enable()


def plain(big, error, *_):
    held = big()  # noqa: F841
    raise error()


async def awaited(big, error, *_):
    plain(big, error)


async def chained(big, error, *_):
    try:
        plain(big, KeyError)
    except KeyError as cause:
        raise error() from cause


async def kept_in_a_variable(big, error, *_):
    held, last = big(), error()  # noqa: F841
    raise last


async def inside_the_error(big, error, *_):
    raise error().with_traceback(None) from ValueError(big())


async def in_a_thread(big, error, *_):
    await asyncio.to_thread(plain, big, error)


async def in_a_branch(big, error, *_):
    await asyncio.gather(awaited(big, error))


async def in_a_group(big, error, *_):
    async with asyncio.TaskGroup() as group:
        group.create_task(awaited(big, error))


async def exits(big, error, *_):
    plain(big, SystemExit)


FUNCTIONS = [plain, awaited, chained, kept_in_a_variable, inside_the_error, in_a_thread, in_a_branch, in_a_group, exits]
CALLS = {
    "step": lambda run, fn: run.step("it", fn(ValueError)),
    "step with a timeout": lambda run, fn: run.step("it", fn(ValueError), timeout=10**9),
    "retried step": lambda run, fn: run.step("it", fn(ConnectionError), attempts=2),
    "action": lambda run, fn: run.act("it", fn(ValueError), timeout=None),
    "refused action": lambda run, fn: run.act("it", fn(NotApplied), attempts=2, timeout=None),
    "look-up": lambda run, fn: run.act("it", lambda a: 1 / 0, check=fn(ValueError), timeout=None),
    "check": lambda run, fn: run.verify("it", fn(ValueError)),
    "observation": lambda run, fn: run.observe("it", fn(ValueError)),
    "batch of steps": lambda run, fn: run.each("it", [1, 2], lambda run, _: run.step("it", fn(ValueError))),
}


def given(fn, big):
    """Returns what makes, for an error, a function that is async if `fn` is."""

    def make(error):
        async def later(*_):
            await fn(big, error)

        return (lambda *_: fn(big, error)) if fn is plain else later

    return make


@pytest.mark.parametrize(
    ("call", "fn"),
    [*(("step", fn) for fn in FUNCTIONS[2:]), *(("action", fn) for fn in FUNCTIONS[2:])]
    + [(call, fn) for call in CALLS for fn in (plain, awaited)],
)
async def test_a_function_of_a_call_that_raises(app, finish, clock, big, call, fn):
    @app.task("Fail")
    async def task(run):
        await CALLS[call](run, given(fn, big))

    async with time_flying(clock) if call.startswith("re") else asyncio.timeout(None):
        assert (await finish(task)).state in ("failed", "blocked")
    assert (bool(big.made), len(big.alive)) == (True, 0)


@pytest.mark.parametrize("fn", [plain, awaited])
async def test_while_the_task_goes_on(app, runtime, big, fn):
    gate = Gate()

    @app.task("Go on")
    async def task(run):
        for _ in range(5):
            with suppress(StepFailed):
                await run.step("it", given(fn, big)(ValueError))
        await run.each("batch", range(5), lambda run, _: awaited(big, ValueError), max_failures=5)
        await run.step("work", gate)

    await runtime.start("task")
    await gate.reached.wait()
    assert (big.made, len(big.alive)) == (10, 0)


@pytest.mark.parametrize("fn", FUNCTIONS[1:])
async def test_task_code_that_raises(app, finish, big, fn):
    @app.task("Fail")
    async def task(run):
        held = big()  # noqa: F841
        await fn(big, ValueError)

    assert ((await finish(task)).state, big.made, len(big.alive)) == ("failed", 2, 0)


async def hold_and(big, awaitable):
    held = big()
    await awaitable
    return bool(held)


@pytest.mark.parametrize(
    "body",
    [
        lambda run, big: run.step("it", lambda: 1 / 0),
        lambda run, big: run.each("it", [1, 2], lambda run, _: hold_and(big, run.step("it", lambda: 1 / 0))),
        lambda run, big: asyncio.gather(hold_and(big, run.step("it", lambda: 1 / 0))),
        lambda run, big: run.ask("it", "Go on?"),
        lambda run, big: asyncio.gather(hold_and(big, run.ask("it", "Go on?")), hold_and(big, run.sleep("it too", 9))),
        lambda run, big: run.act("it", partial(lambda held, a: 1 / 0, big())),
        lambda run, big: run.act("it", partial(lambda held, a: 1, big())),
    ],
)
async def test_the_variables_of_a_task_that_has_failed_parked_or_ended(app, finish, big, body):
    @app.task("Hold")
    async def task(run):
        await hold_and(big, body(run, big))

    await finish(task)
    assert (bool(big.made), len(big.alive)) == (True, 0)


async def test_a_step_that_is_cut_off(app, runtime, big):
    gate = Gate()

    @app.task("Hold")
    async def task(run):
        await run.step("it", lambda: hold_and(big, gate()))

    await runtime.start("task")
    await gate.reached.wait()
    await runtime.stop("R1")
    assert ((await runtime.wait("R1")).state, big.made, len(big.alive)) == ("stopped", 1, 0)


@pytest.mark.parametrize("call", ["step", "action", "check"])
async def test_an_error_from_a_thread_that_carries_the_value(app, finish, big, call):
    def fail(*_):
        raise ValueError(big())

    @app.task("Fail")
    async def task(run):
        await CALLS[call](run, lambda error: fail)

    await finish(task)
    assert (big.made, len(big.alive)) == (1, 0)


async def test_a_coroutine_that_passed_the_error_on_and_is_still_running_is_left_alone(app, finish):
    answer, go_on = asyncio.Future(), asyncio.Event()

    async def client():
        try:
            raise ValueError
        except ValueError as error:
            answer.set_exception(error)
        return await go_on.wait()

    @app.task("Ask")
    async def task(run):
        await run.step("ask", lambda: answer)

    shared = asyncio.create_task(client())
    assert (await finish(task)).state == "failed"
    go_on.set()
    assert await shared
