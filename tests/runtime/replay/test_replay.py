import asyncio
import random
import sqlite3
import threading
from contextlib import closing
from functools import cache

import pytest

from handrail import App
from handrail.runtime.replay import execution, log
from handrail.storage.errors import InUse
from handrail.storage.sqlite import connection
from tests.support.gate import Gate
from tests.support.runs import answered, kinds


async def test_results_are_replayed_in_their_order_of_completion(app, runtime):
    gates, paths = {name: Gate() for name in "abc"}, []

    @app.task("Race")
    async def race(run):
        order = []
        paths.append(order)

        async def branch(name):
            order.append(await run.step("wait", gates[name], name))
            await run.step("then", lambda _: None, name)
            if following := {"c": "a", "a": "b"}.get(name):
                gates[following].open()

        await asyncio.gather(*map(branch, "abc"))
        await run.ask("pause", "Go on?")

    gates["c"].open()
    await runtime.wait(await runtime.start("race"))
    assert (await answered(runtime, "R1")).state == "completed"
    assert paths == [list("cab")] * 2
    assert [gate.calls for gate in gates.values()] == [1, 1, 1]


@pytest.mark.parametrize("seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 12))])
async def test_any_tree_of_branches_that_share_names_takes_the_same_path_on_every_replay(app, runtime, clock, seed):
    traces, executed, jitter = [], [], random.Random(seed)

    async def work(path):
        executed.append(path)
        for _ in range(jitter.randrange(60)):
            await asyncio.sleep(0)
        return path

    @app.task("Tree")
    async def tree(run):
        trace = []
        traces.append(trace)

        async def branch(path):
            shape = random.Random(f"{seed}{path}")
            for index in range(2):
                here, how = f"{path}.{index}", shape.randrange(6 if len(path) < 9 else 3)
                if how == 0:
                    await run.sleep("same", shape.randrange(1, 4))
                elif how < 3:
                    trace.append(await run.step("same", work, here))
                elif how == 3:
                    await asyncio.gather(branch(here + "a"), branch(here + "b"), branch(here + "c"))
                elif how == 4:
                    async with asyncio.TaskGroup() as group:
                        group.create_task(branch(here + "a"))
                        await branch(here + "b")
                else:
                    beside = asyncio.create_task(branch(here + "a"))
                    trace.append(await run.step("same", work, here))
                    await beside

        for root in "xyz":
            await branch(root)
        await run.sleep("last", 1)

    await runtime.start("tree")
    while (status := await runtime.wait("R1")).state == "waiting":
        clock.advance(1)
    assert status.state == "completed", status.reason
    assert sorted(executed) == sorted(traces[-1])
    assert [trace for trace in traces if trace != traces[-1][: len(trace)]] == []


async def test_a_branch_that_is_busy_outside_any_call_keeps_its_turn(app, runtime, finish):
    orders, first_done = [], asyncio.Event()

    @app.task("Late")
    async def late(run):
        order = []
        orders.append(order)

        async def first():
            for _ in range(200):
                await asyncio.sleep(0)
            order.append(await run.step("first", str, "first"))
            first_done.set()

        async def second():
            await run.step("second", first_done.wait)
            order.append("second")

        await asyncio.gather(first(), second())
        await run.ask("pause", "Go on?")

    await answered(runtime, (await finish(late)).id)
    assert orders == [["first", "second"]] * 2


async def test_the_order_of_a_set_or_dict_is_no_divergence(app, runtime, finish):
    arguments = iter([({"a": 1, "b": 2}, {0, 8}), ({"b": 2, "a": 1}, {8, 0})])

    @app.task("Unordered")
    async def unordered(run):
        await run.step("use", lambda *_: None, *next(arguments))
        await run.ask("pause", "Go on?")

    assert (await answered(runtime, (await finish(unordered)).id)).state == "completed"


class TestDeploys:
    @pytest.fixture
    async def parked(self, database):
        """Gives the status after the answer, under new code."""
        old = App()

        @old.task("Job")
        async def job(run, size: int):
            await run.step("fetch", str, "old")
            await run.step("clean", int)
            return await run.ask("go", "Go on?")

        async with old.open(database) as runtime:
            await runtime.wait(await runtime.start("job", {"size": 1}))

        async def under(new):
            async with new.open(database) as runtime:
                if (await runtime.status("R1")).state == "blocked":
                    await runtime.resume("R1")
                else:
                    await runtime.answer("R1", "yes")
                return await runtime.wait("R1"), await kinds(runtime, "R1")

        under.old = old
        return under

    async def test_added_and_removed_steps_carry_on_and_note_the_change(self, app, parked):
        ran = []

        @app.task("Job")
        async def job(run, size: int, colour: str = "blue"):
            await run.step("new", lambda: ran.append(colour))
            await run.step("clean", lambda: ran.append("clean"))
            return await run.ask("go", "Go on?")

        status, history = await parked(app)
        assert (status.result, ran, history.count("code_changed")) == ("yes", ["blue"], 1)

    @pytest.mark.parametrize(
        ("call", "change"),
        [
            (lambda run: run.step("fetch", str, "new"), "arguments"),
            (lambda run: run.sleep("fetch", 1), "kind"),
            (lambda run: run.step("fetch", now_a_number, "old"), "result"),
        ],
    )
    async def test_a_mismatch_blocks_until_the_code_is_restored(self, app, parked, call, change):
        @app.task("Job")
        async def job(run, size: int):
            await call(run)

        status, _ = await parked(app)
        assert (status.state, status.reason.name, status.reason.detail["change"]) == ("blocked", "fetch", change)
        assert status.position.steps_done == 2
        assert (await parked(parked.old))[0].result == "yes"

    async def test_a_missing_task_or_changed_inputs_block(self, app, parked):
        assert (await parked(app))[0].reason.cause == "task_missing"

        @app.task("Job")
        async def job(run, count: int):
            pass

        assert "count, size" in (await parked(app))[0].reason.detail["message"]


def now_a_number(text) -> int:
    return 1


class TestInterruptions:
    async def test_a_clean_shutdown_costs_no_attempt(self, app, database):
        gate = Gate()

        @app.task("Long")
        async def long(run):
            await run.step("wait", gate, attempts=1)

        for restart in range(3):
            gate.reached.clear()
            async with app.open(database) as runtime:
                if not restart:
                    await runtime.start("long")
                await gate.reached.wait()
        gate.open()
        async with app.open(database) as runtime:
            status = await runtime.wait("R1")
        assert (status.state, status.events[-2].detail) == ("completed", {"attempt": 1})

    async def test_a_thread_that_ends_during_shutdown_is_recorded_and_nothing_follows_it(self, app, database):
        started, may_end, ran = threading.Event(), threading.Event(), []

        def slow():
            ran.append("slow")
            started.set()
            may_end.wait(30)

        @app.task("Thread")
        async def threaded(run):
            try:
                await run.step("slow", slow)
            finally:
                may_end.set()
            await run.step("next", lambda: ran.append("next"))

        async with app.open(database) as runtime:
            await runtime.start("threaded")
            await asyncio.to_thread(started.wait)
        assert ran == ["slow"]
        async with app.open(database) as runtime:
            assert ((await runtime.wait("R1")).state, ran) == ("completed", ["slow", "next"])

    async def test_a_step_that_swallows_its_cancellation_gives_no_result(self, app, database):
        gate = Gate()

        async def swallowing():
            try:
                return await gate("whole")
            except asyncio.CancelledError:
                return "half"

        @app.task("Swallow")
        async def swallow(run):
            return await run.step("work", swallowing)

        async with app.open(database) as runtime:
            await runtime.start("swallow")
            await gate.reached.wait()
        gate.open()
        async with app.open(database) as runtime:
            assert (await runtime.wait("R1")).result == "whole"

    async def test_code_that_will_not_end_does_not_hold_up_parking(self, app, finish, monkeypatch):
        monkeypatch.setattr(execution, "WIND_DOWN_SECONDS", 0)

        @app.task("Linger")
        async def linger(run):
            try:
                await run.ask("pause", "Go on?")
            finally:
                await asyncio.Event().wait()

        assert (await finish(linger)).state == "waiting"

    @pytest.mark.sqlite
    async def test_a_run_goes_on_after_the_database_refused_a_write(self, app, database, monkeypatch, caplog):
        monkeypatch.setattr(connection, "BUSY_SECONDS", 0)
        gate, cut_off = Gate(), asyncio.Event()

        @app.task("Locked")
        async def locked(run):
            try:
                return await run.step("work", gate, "fine")
            finally:
                cut_off.set()

        async with app.open(database) as runtime:
            await runtime.start("locked")
            await gate.reached.wait()
            with closing(sqlite3.connect(database, isolation_level=None)) as other:
                other.execute("BEGIN IMMEDIATE")
                gate.open()
                await cut_off.wait()
            assert ((await runtime.wait("R1")).result, gate.calls) == ("fine", 2)
            assert [event.detail["after"] async for event in runtime.history("R1") if event.kind == "restarted"] == [
                "storage"
            ]

    @pytest.mark.sqlite
    async def test_a_writer_whose_claim_has_passed_on_records_nothing(self, app, runtime, database):
        gate, ended = Gate(), asyncio.Event()

        @app.task("Fenced")
        async def fenced(run):
            try:
                await run.step("work", gate)
            finally:
                ended.set()

        await runtime.start("fenced")
        await gate.reached.wait()
        with closing(sqlite3.connect(database, isolation_level=None)) as other:
            other.execute("UPDATE runs SET claim = claim + 1")
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                other.execute("UPDATE events SET kind = 'completed'")
        gate.open()
        await ended.wait()
        assert await kinds(runtime, "R1") == ["accepted"]

    async def test_only_one_runtime_advances_a_file(self, app, runtime, database):
        with pytest.raises(InUse, match="already serving"):
            async with app.open(database):
                pass


async def test_the_log_points_to_next_round_once_for_a_long_replay(app, runtime, finish, clock, caplog, monkeypatch):
    monkeypatch.setattr("handrail.runtime.replay.log.LONG_LOG", 5)
    monkeypatch.setattr("handrail.runtime.replay.log._warn_once", cache(log._warn_once.__wrapped__))

    @app.task("Poll")
    async def poll(run):
        while True:
            await run.step("look", str)
            await run.sleep("pause", 60)

    await finish(poll)
    warnings = []
    for _ in range(5):
        clock.advance(60)
        await runtime.wait("R1")
        warnings.append(caplog.text.count("run.next_round"))
    assert warnings == [0, 0, 1, 1, 1]
    assert "R1 replays at least 5 calls" in caplog.text
