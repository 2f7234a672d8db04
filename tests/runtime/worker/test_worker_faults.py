"""Who is blocked, isolated or charged when a worker process ends. The test plays the workers."""

from functools import partial

import pytest

from handrail.runtime.roles import Unrestricted
from handrail.runtime.runtime import Runtime
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.worker_faults import Diagnosis, WorkerId, recover, sharing_its_worker
from handrail.storage.records.runs import Interruption
from handrail.storage.records.suspects import SHARED
from handrail.storage.store import Store
from handrail.storage.tables import runs, suspects

DIED, FROZE = Interruption.WORKER_DIED, Interruption.WORKER_FROZE
SITE = {"file": "tasks.py", "line": 7}
EXITED = Diagnosis(DIED, {"exit_code": 1})
KILLED = Diagnosis(DIED, {"signal": "SIGKILL"}, may_be_from_outside=True)


def segfault_in(run_id):
    return Diagnosis(DIED, {"signal": "SIGSEGV"}, {run_id: SITE})


class Workers:
    def __init__(self, store, clock, runtime):
        self.store, self.clock, self.runtime = store, clock, runtime

    async def start(self, count):
        for _ in range(count):
            await self.runtime.start("work")

    async def groups(self):
        found = {}
        for suspect in (await self.store.read(suspects.by_run)).values():
            found.setdefault(suspect.group_id, []).append(suspect.run_id)
        return {group: sorted(members) for group, members in found.items() if group != SHARED}

    async def group_of(self, run_id):
        return next((group for group, members in (await self.groups()).items() if run_id in members), SHARED)

    async def fail(self, diagnosis, group=SHARED, name=""):
        """Has the worker claim all that it may, and then end."""

        def claim(tx):
            for run_id in tx.column(f"SELECT id FROM runs WHERE state = 'queued' AND {suspects.in_group(group)}"):
                run_state.claim(tx, runs.get(tx, run_id), self.clock.now())
                runs.update(tx, run_id, worker=name or None)

        await self.store.write(claim)
        return await self.store.write(partial(recover, WorkerId(group, name), diagnosis, {}, self.clock.now()))

    async def records(self):
        return (await self.store.read(partial(runs.newest, limit=1000)))[::-1]

    async def blocked(self):
        return [run.id for run in await self.records() if run.state == "blocked"]


@pytest.fixture
async def workers(app, database, clock):
    @app.task("Work")
    async def work(run):
        pass

    async with Store.open(database) as store:
        yield Workers(store, clock, Runtime(store, clock, app._tasks, Unrestricted()))


async def test_the_run_that_a_dump_names_is_tried_alone_and_only_then_blocked(workers):
    await workers.start(6)
    await workers.fail(segfault_in(4))
    assert (await workers.groups(), await workers.blocked()) == ({1: [4]}, [])
    await workers.fail(segfault_in(4), group=1)
    assert (await workers.groups(), await workers.blocked()) == ({}, [4])
    assert (await workers.runtime.status("R4")).reason.detail == {"signal": "SIGSEGV"} | SITE
    assert {run.crashes for run in await workers.records()} == {0}


@pytest.mark.parametrize(("count", "most"), [(6, 4), pytest.param(500, 10, marks=pytest.mark.slow)])
async def test_with_no_dump_the_suspects_are_halved(workers, count, most):
    await workers.start(count)
    while not await workers.blocked():
        await workers.fail(EXITED, await workers.group_of(count))
        assert len(await workers.groups()) <= most
    assert await workers.blocked() == [count]


async def test_a_kill_blocks_a_run_only_if_it_comes_twice_while_the_run_is_alone_and_gets_no_further(workers):
    await workers.start(1)
    for _ in range(2):
        await workers.fail(KILLED, await workers.group_of(1))
    await workers.store.write(partial(runs.add_to, run_id=1, steps_used=1))
    await workers.fail(KILLED, await workers.group_of(1))
    assert await workers.blocked() == []
    await workers.fail(KILLED, await workers.group_of(1))
    assert await workers.blocked() == [1]


async def test_runs_that_are_cut_off_again_by_another_culprit_are_moved_out_of_the_way(workers):
    await workers.start(4)
    await workers.fail(segfault_in(1))
    await workers.start(2)
    await workers.fail(segfault_in(5))
    assert sorted((await workers.groups()).values()) == [[1], [2], [3, 4], [5]]


async def test_a_workers_end_leaves_the_runs_of_other_workers_alone(workers):
    await workers.start(4)
    await workers.fail(EXITED)
    await workers.store.write(lambda tx: [run_state.claim(tx, runs.get(tx, each), 0) for each in (1, 2)])
    await workers.fail(EXITED, await workers.group_of(3))
    assert [run.state for run in await workers.records()] == ["running", "running", "queued", "queued"]
    assert await workers.store.read(partial(sharing_its_worker, 1)) == 1


async def test_a_proven_freeze_blocks_at_once_and_the_resumed_run_is_kept_apart(workers):
    await workers.start(3)
    await workers.fail(Diagnosis(FROZE, {"seconds": 20}, {2: SITE}, is_proof=True))
    assert (await workers.groups(), await workers.blocked()) == ({}, [2])
    await workers.runtime.resume("R2")
    assert await workers.groups() == {1: [2]}


@pytest.mark.parametrize(("control", "state"), [("stop", "stopped"), ("takeover", "held")])
async def test_a_stop_of_the_run_that_froze_the_worker_ends_without_another_worker(workers, control, state):
    await workers.start(1)
    await workers.store.write(lambda tx: run_state.claim(tx, runs.get(tx, 1), 0))
    await getattr(workers.runtime, control)("R1")
    await workers.fail(Diagnosis(FROZE, {"seconds": 20}, {1: SITE}, is_proof=True))
    status = await workers.runtime.status("R1")
    assert (status.state, status.reason.cause) == (state, "froze_worker")


async def test_in_a_cluster_a_run_blocks_when_two_dumps_have_named_it(workers):
    await workers.start(3)
    await workers.fail(segfault_in(2), name="a")
    assert await workers.blocked() == []
    await workers.fail(segfault_in(2), name="b")
    assert (await workers.groups(), await workers.blocked()) == ({}, [2])
    assert {run.crashes for run in await workers.records()} == {0}


async def test_in_a_cluster_only_a_repeated_death_that_names_nobody_is_charged(workers):
    await workers.start(2)
    for crashes in (0, 1, 2):
        await workers.fail(KILLED, name="a")
        assert {run.crashes for run in await workers.records()} == {crashes}
