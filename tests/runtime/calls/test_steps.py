import asyncio
import sys
import threading
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from urllib.error import URLError

import aiohttp
import httpx
import pytest
from pydantic import BaseModel, SecretStr

from handrail import Close, Evidence, RequestRefused, Retry, StepFailed
from handrail.runtime.replay import live_call
from handrail.storage.sqlite.connection import Connection
from tests.support.gate import Gate
from tests.support.runs import answered, kinds, time_flying


class Order(BaseModel):
    total: Decimal
    day: date


@dataclass
class Login:
    user: str
    password: SecretStr


def failing(*errors, then="fine"):
    """A step that raises each of these in turn."""

    async def step():
        step.calls += 1
        if step.calls <= len(errors):
            raise errors[step.calls - 1]
        return then

    step.calls = 0
    return step


async def test_plain_functions_run_in_a_thread_and_async_ones_on_the_loop(app, finish):
    async def on_loop():
        return threading.get_ident()

    @app.task("Threads")
    async def threads(run):
        steps = (threading.get_ident, on_loop, lambda: on_loop(), partial(on_loop))
        return [await run.step("where", step) == threading.get_ident() for step in steps]

    assert (await finish(threads)).result == [False, True, True, True]


async def test_a_replay_sees_the_same_values_as_the_first_execution(app, runtime, finish):
    seen = []

    def order() -> Order:
        return Order(total=Decimal("40.10"), day=date(2026, 3, 1))

    def raw() -> "bytes":
        return b"\xff\x00"

    @app.task("Values")
    async def values(run):
        basket = [1]
        await run.step("mutate", lambda items: items.append(2), basket)
        results = [await run.step("get", step) for step in (order, raw, lambda: (1, {2: Decimal("3")}))]
        seen.append([*results, basket, await run.now()])
        await run.ask("pause", "Go on?")

    await answered(runtime, (await finish(values)).id)
    now = datetime.fromtimestamp(1_800_000_000, UTC)
    assert seen == [[order(), b"\xff\x00", [1, {"2": "3"}], [1], now]] * 2


@pytest.mark.parametrize(
    "error",
    [
        TimeoutError(),
        ConnectionResetError(),
        Retry("busy"),
        httpx.ConnectError("refused"),
        httpx.ReadTimeout("slow"),
        aiohttp.ServerDisconnectedError(),
        URLError(ConnectionRefusedError()),
        KeyError("named in retry_on"),
    ],
    ids=lambda error: type(error).__name__,
)
async def test_a_temporary_error_is_retried(app, finish, clock, error):
    step = failing(error, error)

    @app.task("Flaky")
    async def flaky(run):
        return await run.step("read", step, retry_on=(KeyError,))

    async with time_flying(clock):
        status = await finish(flaky)
    assert (status.state, status.result, step.calls) == ("completed", "fine", 3)
    assert [event.since_fixed for event in status.events if event.kind == "attempt_failed"] == [True, True]


async def test_any_other_error_reaches_the_task_once_and_reads_the_same_on_replay(app, runtime, finish):
    step, caught = failing(PermissionError("no access")), []

    @app.task("Careful")
    async def careful(run):
        try:
            await run.step("read", step)
        except StepFailed as error:
            caught.append((error.name, error.type, error.message, error.__cause__, error.__context__))
        await run.ask("pause", "Go on?")

    status = await answered(runtime, (await finish(careful)).id)
    assert (status.state, step.calls) == ("completed", 1)
    assert caught == [("read", "PermissionError", "no access", None, None)] * 2


async def test_attempts_are_counted_across_restarts_and_the_run_blocks_when_they_are_spent(app, database, clock):
    step = failing(*[Retry("busy", after=3600)] * 4)

    @app.task("Patient")
    async def patient(run):
        return await run.step("read", step)

    async with app.open(database, clock=clock) as runtime:
        status = await runtime.wait(await runtime.start("patient"))
    assert [(wait.kind, wait.until) for wait in status.waiting_for] == [("retry", clock.now() + 3600)]
    for _ in range(3):
        clock.advance(3600)
        async with app.open(database, clock=clock) as runtime:
            status = await runtime.wait("R1")
    assert (status.state, status.reason.cause, step.calls) == ("blocked", "attempts_spent", 3)

    async with app.open(database, clock=clock) as runtime:
        await runtime.resume("R1")
        status = await runtime.wait("R1")
        assert (status.state, status.reason.detail["attempts"], step.calls) == ("blocked", 4, 4)
        await runtime.resume("R1")
        assert (await runtime.wait("R1")).result == "fine"


async def test_a_step_that_times_out_is_cancelled_and_retried(app, finish, clock):
    gate = Gate()

    @app.task("Slow")
    async def slow(run):
        await run.step("read", gate, timeout=30, attempts=2)

    async with time_flying(clock):
        status = await finish(slow)
    assert (status.state, gate.calls) == ("blocked", 2)
    assert status.reason.detail["message"] == "no result within 30 s"


async def test_resuming_a_failed_run_reopens_only_the_call_that_raised(app, runtime, finish):
    first, handled, escaping = failing(), failing(ValueError("handled")), failing(ValueError("escapes"))

    @app.task("Three")
    async def three(run):
        await run.step("call", first)
        with pytest.raises(StepFailed):
            await run.step("call", handled)
        return await run.step("call", escaping)

    status = await finish(three)
    assert (status.state, status.reason.detail) == (
        "failed",
        {"type": "ValueError", "message": "escapes", "sort": "bad_input"},
    )
    await runtime.resume(status.id)
    status = await runtime.wait(status.id)
    assert (status.result, first.calls, handled.calls, escaping.calls) == ("fine", 1, 1, 2)
    assert status.events[-2].detail == {"attempt": 2}
    with pytest.raises(RequestRefused, match="R1 is completed"):
        await runtime.resume(status.id)


async def test_what_a_task_did_about_a_failure_does_not_stand_in_for_what_follows_a_resume(app, runtime, finish):
    deploy, told, checks = failing(ValueError("no")), [], []

    @app.task("Deploy")
    async def deploying(run):
        outcome = "failed"
        try:
            outcome = await run.step("deploy", deploy)
        except StepFailed as error:
            raise RuntimeError("giving up") from error
        finally:
            await run.say("Finished")
            await run.say(outcome)
            await run.step("tell", lambda text: told.append(text), outcome)
            await run.verify("up", lambda: not checks.append(outcome))

    await runtime.resume((await finish(deploying)).id)
    assert (await runtime.wait("R1")).state == "completed"
    said = [event.detail["text"] async for event in runtime.history("R1") if event.kind == "said"]
    assert (said, told, checks) == (["Finished", "failed", "fine"], ["failed", "fine"], ["failed", "fine"])


class Unprintable(Exception):
    def __str__(self):
        return 1


def wrong_type() -> int:
    return "many"


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (lambda: "x" * 1_000_000, "the limit is 1,000,000"),
        (object, "Use plain types"),
        (wrong_type, "valid integer"),
        (lambda: {"login": Login("me", SecretStr("hunter2"))}, "secrets are never stored"),
        (lambda: b"\xff", "-> bytes"),
        (lambda: 10**5000, "out of range"),
        (sys.exit, "sys.exit"),
        (lambda: next(iter([])), "StopIteration"),
    ],
)
async def test_a_step_that_gives_nothing_storable_fails_and_says_why(app, finish, step, complaint):
    @app.task("Bad")
    async def bad(run):
        await run.step("get", step)

    status = await finish(bad)
    assert (status.state, status.reason.name) == ("failed", "get")
    assert complaint in status.reason.detail["message"]


@pytest.mark.sqlite
async def test_a_secret_argument_reaches_the_step_and_no_record_or_log(app, finish, database, caplog):
    def sign_in(login):
        raise ValueError(f"bad password {login.password.get_secret_value()}")

    @app.task("Sign in")
    async def secretive(run):
        await run.step("sign in", sign_in, Login("me", SecretStr("hunter" + "2")))

    assert (await finish(secretive)).reason.detail["message"] == "bad password [secret]"
    stored = b"".join(path.read_bytes() for path in database.parent.iterdir())
    assert b"bad password" in stored
    assert b"hunter2" not in stored + caplog.text.encode()


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda run: run.step("a", asyncio.sleep(0)), "not its result"),
        (lambda run: run.step("a", print, object()), "through a closure"),
        (lambda run: run.step("a", list, iter([1])), "read only once"),
        (lambda run: run.step("a", print, attempts=0), "1 or more"),
        (lambda run: run.step(print, print), "must be a str"),
        (lambda run: run.step("a", print, retry_on=["KeyError"]), "exception classes"),
        (lambda run: run.step("outer", lambda: run.step("inner", print)), "inside the step 'outer'"),
        (lambda run: run.sleep("a", "5m"), "seconds or a timedelta"),
        (lambda run: run.ask("a", "Token?", SecretStr), "answers are stored"),
        (lambda run: run.ask("a", "Who?", by=["x"]), "a role's name"),
        (lambda run: asyncio.sleep(0, 10**5000), "result cannot be stored"),
        (lambda run: run.say(""), "1 to 100,000 characters"),
        (lambda run: sys.exit("bye"), "bye"),
    ],
)
async def test_misuse_fails_the_run_and_names_the_fix(app, finish, misuse, complaint):
    @app.task("Misuse")
    async def misusing(run):
        return await misuse(run)

    status = await finish(misusing)
    assert status.state == "failed"
    assert complaint in status.reason.detail["message"]


async def test_an_error_that_cannot_be_printed_still_fails_the_run(app, finish):
    @app.task("Odd")
    async def odd(run):
        raise Unprintable

    assert (await finish(odd)).reason.detail == {"type": "Unprintable", "message": ""}


async def test_close_ends_a_run_for_good(app, runtime, finish):
    @app.task("Give up")
    async def give_up(run):
        raise Close("already refunded")

    status = await finish(give_up)
    assert (status.state, status.reason.detail["message"]) == ("closed", "already refunded")
    with pytest.raises(RequestRefused, match="closed"):
        await runtime.resume(status.id)


@pytest.mark.sqlite
async def test_a_quick_step_costs_one_commit(app, finish, monkeypatch):
    commits, write = [], Connection.write
    monkeypatch.setattr(Connection, "write", lambda *arguments: commits.append(1) or write(*arguments))
    monkeypatch.setattr(live_call, "START_RECORDED_WITHIN", 3600)

    @app.task("Quick")
    async def quick(run):
        for _ in range(100):
            await run.step("step", asyncio.sleep, 0)

    assert (await finish(quick)).position.steps_done == 100
    assert len(commits) == 100 + len(["start", "complete"])


async def test_a_plan_never_counts_as_done(app, finish):
    @app.task("Boast")
    async def boast(run):
        run.plan("fetch", "row", "row", "upload")
        await run.step("fetch", int)
        await run.step("row", int)
        return "All done!"

    status = await finish(boast)
    assert (status.position.planned_done, status.position.planned_next) == (2, ["row", "upload"])
    assert (status.state, status.verified) == ("completed", False)


async def test_a_later_plan_replaces_what_was_left(app, runtime, finish):
    @app.task("Replan")
    async def replan(run):
        run.plan("list", "unknown")
        await run.step("list", int)
        run.plan("a", "b")
        await run.ask("a", "Go on?")
        await run.ask("b", "Go on?")

    status = await answered(runtime, (await finish(replan)).id)
    assert (status.position.planned, status.position.planned_done, status.position.planned_next) == (3, 2, ["b"])
    assert (await kinds(runtime, status.id)).count("planned") == 2


async def test_planning_the_same_names_again_starts_them_afresh(app, finish):
    @app.task("Rounds")
    async def rounds(run):
        run.plan("load")
        await run.step("load", int)
        run.plan("load")
        await run.step("load", lambda: 1 / 0)

    position = (await finish(rounds)).position
    assert (position.planned, position.planned_done, position.planned_next) == (2, 1, ["load"])


async def test_progress_from_a_thread_is_kept_when_the_step_fails_and_cleared_when_it_ends(app, finish):
    def rows(run, fail):
        for row in range(1, 20_001):
            run.progress(row, 50_000, f"row {row}")
        if fail:
            raise ValueError("bad row")

    @app.task("Rows")
    async def importing(run, fail: bool):
        await run.step("rows", rows, run, fail)

    assert dict((await finish(importing, fail=True)).position.progress) == {
        "done": 20_000,
        "total": 50_000,
        "note": "row 20000",
    }
    assert (await finish(importing, fail=False)).position.progress is None


class TestVerify:
    @pytest.mark.parametrize(("verdict", "value"), [(True, True), (Evidence({"rows": 3}), {"rows": 3})])
    async def test_true_or_evidence_holds(self, app, finish, verdict, value):
        @app.task("Check")
        async def check(run):
            return await run.verify("landed", lambda: verdict)

        status = await finish(check)
        assert (status.verified, status.result) == (True, value)
        assert [(record.name, record.holds, record.value) for record in status.evidence] == [("landed", True, value)]

    @pytest.mark.parametrize(
        "check", [lambda: False, lambda: None, lambda: "done", lambda: 1, Path("/no/file").read_text]
    )
    async def test_anything_else_blocks_and_cannot_be_caught(self, app, finish, check):
        after = Gate()

        @app.task("Check")
        async def checking(run):
            try:
                await run.verify("landed", check)
            except BaseException:
                return "done anyway"
            finally:
                await run.step("after", after)

        status = await finish(checking)
        assert (status.state, status.reason.cause, status.verified) == ("blocked", "evidence_missing", False)
        assert (status.result, after.calls) == (None, 0)

    async def test_it_polls_for_as_long_as_it_is_given_and_again_when_resumed(self, app, runtime, finish, clock):
        began = clock.now()

        @app.task("Check")
        async def check(run):
            await run.verify("landed", lambda: clock.now() >= began + 900, within=600)

        async def ended():
            while (status := await runtime.wait("R1")).state == "waiting":
                assert status.waiting_for[0].polling
            return status

        async with time_flying(clock):
            await finish(check)
            assert ((await ended()).state, round(clock.now() - began)) == ("blocked", 600)
            await runtime.resume("R1")
            status = await ended()
        assert [record.holds for record in status.evidence] == [False, True]
