import asyncio
import os
import signal
import socket
from contextlib import suppress

import pytest
from temporalio.client import Client
from temporalio.service import RPCError

from handrail.bot.access.people import People
from handrail.bot.settings.schema import Guests
from handrail.runtime.runtime import Runtime
from handrail.storage.database import database_at
from tests.support.processes import children_of, kill_9, logged, signal_with_worker, until

pytestmark = pytest.mark.cluster


@pytest.fixture
async def workers(machines):
    return [await machines.start("worker") for _ in range(2)]


async def test_after_kill_9_another_worker_goes_on_with_the_runs_files(machines, desk, workers):
    release = machines.hold("a")
    await desk.start("job")
    await kill_9(lost := await machines.maker("a"))
    assert await machines.maker("a", 2) is not lost
    release()
    assert (await desk.wait("R1")).result == "by a" and machines.made("first") == [lost]


async def test_an_event_reaches_each_run_that_waits_for_it_or_comes_to(desk, workers):
    for _ in range(3):
        assert (await desk.wait(await desk.start("release"))).state == "waiting"
    assert await desk.publish("ci", "abc", "passed") == 3
    await desk.start("release")
    assert [(await desk.wait(f"R{number}")).result for number in range(1, 5)] == ["passed"] * 4


async def test_a_thawed_worker_records_nothing_and_lets_go(machines, desk, workers):
    release = machines.hold("a")
    await desk.start("job")
    signal_with_worker(frozen := await machines.maker("a"), signal.SIGSTOP)
    await machines.maker("a", 2)
    signal_with_worker(frozen, signal.SIGCONT)
    assert await machines.maker("cancelled") is frozen
    release()
    assert (await desk.wait("R1")).state == "completed"
    assert [event.name async for event in desk.history("R1") if event.kind == "step_done"] == ["first", "work"]


async def test_a_stop_reaches_a_step_on_a_worker_and_a_resume_carries_on(machines, desk, workers):
    release = machines.hold("a")
    await desk.start("job")
    await machines.maker("a")
    await desk.stop("R1")
    assert (await desk.wait("R1")).state == "stopped" and machines.made("cancelled")
    release()
    await desk.resume("R1")
    assert (await desk.wait("R1")).state == "completed"


async def test_a_worker_that_is_drained_charges_its_runs_no_attempt(machines, desk, workers):
    release = machines.hold("a")
    await desk.start("job", {"attempts": 1})
    (leaving := await machines.maker("a")).terminate()
    assert await machines.maker("a", 2) is not leaving and await leaving.wait() == 0
    release()
    assert (await desk.wait("R1")).state == "completed"


async def test_a_command_on_a_lost_worker_is_never_taken_for_gone(machines, desk, workers):
    await desk.start("deploy")
    signal_with_worker(await machines.maker("deploy"), signal.SIGSTOP)
    status = await desk.wait("R1")
    assert (status.state, status.reason.detail["why"], len(machines.made("deploy"))) == ("blocked", "not_believed", 1)


async def test_a_resource_and_a_limit_hold_across_workers(machines, desk):
    machines.configure(limits={"runs_at_once": 1})
    for _ in range(2):
        await machines.start("worker")
    release_a, release_c = machines.hold("a"), machines.hold("c")
    await desk.start("stage", {"name": "a"})
    holder = await machines.maker("a")
    assert (await desk.wait(await desk.start("stage", {"name": "b"}))).waiting_for[0].who == "R1"
    await desk.start("job", {"name": "c"})
    assert await machines.maker("c") is not holder and not machines.made("b")
    release_a(), release_c()
    await machines.maker("b")


async def test_guests_get_only_their_share_of_the_workers(machines, desk):
    guests = {"platforms": ["slack"], "runs_at_once": 1}
    machines.configure(guests=guests, limits={"runs_at_once": 2})
    await machines.start("worker")
    for_guests = Runtime(desk._store, desk._clock, desk._tasks, People({}, guests=Guests(**guests)))
    release_a, _ = machines.hold("a"), machines.hold("b")
    for name in "ab":
        await for_guests.start("job", {"name": name}, actor="slack:U9")
    await machines.maker("a")
    assert (await desk.wait(await desk.start("job", {"name": "c"}))).result == "by c" and not machines.made("b")
    release_a()
    await machines.maker("b")


async def test_unique_quorum_and_claims_hold_between_processes(machines, desk, workers):
    machines.hold("a")
    started = await asyncio.gather(*(machines.run("start", "job") for _ in range(3)))
    assert {done.out for done in started} == {"R1\n"}
    review = (await desk.wait(run := await desk.start("pay", {"quorum": 2}))).waiting_for[0].review
    await desk.approve(run, review.id, actor="slack:U1")
    assert (await desk.wait(run)).state == "waiting"
    await desk.approve(run, review.id, actor="slack:U2")
    assert ((await desk.wait(run)).result, len(machines.made("paid"))) == ("Paid in full", 1)


async def test_timers_and_rounds(desk, workers):
    await desk.start("rounds", {"left": 3})

    async def ended():
        return (await desk.wait("R1")).result

    assert await until(ended) == "over"


async def test_a_single_process_and_workers_never_serve_together(machines, desk):
    machines.configure(temporal=False)
    release, alone = machines.hold("a"), await machines.start()
    await desk.start("job")
    await machines.maker("a")
    assert "already serving postgresql://127.0.0.1" in (await machines.run("serve")).err
    assert "--role is for several machines" in (await machines.run("serve", "--role", "worker")).err
    machines.configure()
    assert "Stop that one first" in (await machines.run("serve")).err
    await kill_9(alone)
    await machines.start("worker")
    await machines.maker("a", 2)
    release()
    assert (await desk.wait("R1")).state == "completed"


async def test_a_wrong_namespace_is_named_by_the_doctor_and_in_the_log(machines):
    assert "has the namespace default" in (await machines.run("doctor")).out
    with open(machines.folder / "handrail.toml", "a") as settings:
        settings.write('\nnamespace = "nowhere"')
    doctor = await machines.run("doctor")
    assert doctor.code == 1 and "nowhere" in doctor.out and "not-for-the-log" not in doctor.out
    await logged(await machines.start("worker"), "Cannot use Temporal at")


async def test_the_doctor_does_not_fault_a_port_that_may_be_a_gateways(machines):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        machines.configure(http={"listen": f"127.0.0.1:{taken.getsockname()[1]}"})
        doctor = await machines.run("doctor")
    assert doctor.code == 0 and "a gateway of yours" in doctor.out


async def test_a_worker_that_thaws_after_its_intent_neither_sends_nor_undoes_a_later_attempt(machines, desk):
    frozen = await machines.start("worker", FREEZE_AFTER_INTENT="1")
    await desk.start("lossy")
    await machines.maker("intent")
    other = await machines.start("worker")
    await machines.maker("paid")
    before = (await desk.wait("R1")).unsettled
    signal_with_worker(frozen, signal.SIGCONT)
    await logged(frozen, "claimed by another worker")
    assert (await desk.status("R1")).unsettled == before != [] and machines.made("paid") == [other]


async def test_a_thread_on_a_lost_worker_is_not_taken_for_ended_nor_its_run_for_quiet(machines, desk, workers):
    await desk.start("slow")
    signal_with_worker(await machines.maker("sending"), signal.SIGSTOP)
    assert (await desk.wait("R1")).reason.detail["why"] == "not_believed"
    report = (await machines.run("stop", "R1")).out
    assert "pay, which may still be running there" in report and "Nothing is still running" not in report


async def test_a_stop_that_is_cut_short_by_a_drain_is_finished_elsewhere(machines, desk, workers):
    await desk.wait(await desk.start("watch"))
    release = machines.hold("look")
    await desk.stop("R1")
    (leaving := await machines.maker("look", 2)).terminate()
    await leaving.wait()
    release()
    assert (await desk.wait("R1")).state == "stopped"


async def test_a_healthy_worker_that_temporal_takes_for_lost_is_charged_no_attempt(machines, desk, temporal):
    """A restart of Temporal does that too, but only if the timeout fires before the next heartbeat arrives."""
    machines.configure(limits={"runs_at_once": 1})
    release, _ = machines.hold("a"), await machines.start("worker")
    await desk.start("job", {"attempts": 1})
    await machines.maker("a")
    await machines.start("worker")
    activity = (await Client.connect(temporal.address)).get_async_activity_handle(
        workflow_id=f"{machines.folder.name}/R1", run_id=None, activity_id="1"
    )
    while not machines.made("a")[1:]:  # the next attempt may go to the same worker, which just carries on
        with suppress(RPCError):
            await activity.fail(TimeoutError("no heartbeat"))
        with suppress(TimeoutError):
            await asyncio.wait_for(machines.maker("a", 2), 5)
    release()
    assert (await desk.wait("R1")).state == "completed"


async def test_without_temporal_a_frozen_process_is_not_taken_for_dead_either(machines, desk):
    machines.configure(temporal=False)
    frozen = await machines.start()
    await desk.start("deploy")
    signal_with_worker(await machines.maker("deploy"), signal.SIGSTOP)
    await until(lambda: not database_at(machines.url).is_held("serve"))
    await machines.start()
    assert (await desk.wait("R1")).state == "blocked" and machines.made("deploy") == [frozen]
    signal_with_worker(frozen, signal.SIGCONT)
    await logged(frozen, "Another process began to serve")


async def test_a_worker_process_that_dies_is_replaced_and_its_service_stays(machines, desk):
    release, service = machines.hold("a"), await machines.start("worker")
    await desk.start("job")
    await machines.maker("a")
    os.kill(children_of(service.pid)[0], signal.SIGKILL)
    assert await machines.maker("a", 2) is service
    release()
    assert (await desk.wait("R1")).state == "completed"
