"""Task code that freezes or kills a worker's child process, and a stop that is forced from another process."""

import pytest

from tests.support.processes import is_alive, until
from tests.system.crashes.test_worker_faults import TASKS, line_of

pytestmark = pytest.mark.cluster


@pytest.fixture
def machines(machines):
    (machines.folder / "tasks.py").write_text(TASKS)
    (machines.folder / "calls.log").touch()
    machines._temporal["heartbeat_seconds"] = 10  # so that the freeze is seen before Temporal moves the runs
    machines.configure(limits={"frozen_after_seconds": 2})
    return machines


async def reaches(desk, run, state):
    async def has():
        return (status := await desk.status(run)).state == state and status

    return await until(has)


@pytest.mark.parametrize(("how", "cause"), [("sleep", "froze_worker"), ("segfault", "crashed_worker")])
async def test_only_the_run_at_fault_blocks(machines, desk, how, cause):
    await machines.start("worker")
    await desk.start("work", {"number": 1})
    await desk.start("work", {"number": 2, "how": how})
    await until(lambda: {"wait-1", "wait-2"} <= set(machines.calls()))
    (machines.folder / "fail").touch()
    reason = (await reaches(desk, "R2", "blocked")).reason
    assert (reason.cause, reason.detail["line"]) == (cause, line_of(how))
    (machines.folder / "finish").touch()
    await reaches(desk, "R1", "completed")
    assert [event.detail["attempt"] async for event in desk.history("R1") if event.kind == "step_done"] == [1]


async def test_a_forced_stop_ends_only_the_worker_that_has_the_run(machines, desk):
    await machines.start("worker")
    await desk.start("payment", {"is_stuck": True})
    _, worker = await until(machines.calls)
    other = await machines.start("worker")
    await desk.stop("R1", force=True)
    status = await reaches(desk, "R1", "stopped")
    assert not is_alive(int(worker)) and status.in_doubt == 1
    other.terminate()
    assert b"killed" not in (await other.communicate())[1]
