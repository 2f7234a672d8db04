"""Under `handrail serve`, an exit in a branch and a loop that catches everything cost no restart of the worker."""

import pytest

from tests.support.processes import children_of, logged

pytestmark = pytest.mark.slow

TASKS = """
import asyncio, sys
from handrail import App

app = App()

async def leave():
    sys.exit(3)

@app.task("Exit")
async def exits(run):
    await asyncio.gather(leave(), run.sleep("pause", 600))

@app.task("Poll")
async def polls(run):
    while True:
        try:
            await run.sleep("pause", 600)
        except:
            pass
"""


async def test_one_run_fails_the_other_parks_and_the_service_ends_when_asked(here):
    (here.folder / "tasks.py").write_text(TASKS)
    service = await here.serve()
    worker = children_of(service.pid)
    for task, line in (("exits", "R1 is failed"), ("polls", "R2 is waiting")):
        await here.run("start", task)
        await logged(service, line)
    assert children_of(service.pid) == worker
    service.terminate()
    assert (b"still running" in (await service.communicate())[1], service.returncode) == (False, 0)
