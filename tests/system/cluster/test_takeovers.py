import asyncio

import pytest

from tests.support.processes import until

pytestmark = pytest.mark.cluster


async def test_a_worker_that_starts_with_the_setting_escalates_a_held_run_once(machines, desk):
    first = await machines.start("worker")
    await desk.start("pay")
    await desk.wait("R1")
    await desk.takeover("R1")
    assert (await desk.wait("R1")).state == "held"
    first.terminate()
    await first.wait()
    machines.configure(takeover={"escalate_after_minutes": 0.01, "escalate_to": "manager"})
    await asyncio.gather(machines.start("worker"), machines.start("worker"))

    async def has_escalated():
        return (await desk.status("R1")).escalated_to == "manager"

    await until(has_escalated)
    assert [event.kind async for event in desk.history("R1")].count("takeover_escalated") == 1
