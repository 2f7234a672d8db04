"""How long does a console page take with 100,000 runs stored?

The console is served over loopback from a real database file, and each time is from the request to the last byte.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from copies import copy_run

from handrail import App, Run
from handrail.bot.access import tokens
from handrail.bot.access.people import People
from handrail.bot.service.interpreter import exempt_start_up_from_collection
from handrail.bot.settings.schema import Settings
from handrail.bot.web.console.application import console
from handrail.bot.web.console.sessions import SESSION_COOKIE
from handrail.runtime.base.clock import SystemClock
from handrail.storage.store import Store
from handrail.storage.tables import runs

RUNS, STEPS, REQUESTS = 100_000, 10_000, 30
OPERATOR, MEMBER, BUSY, REVIEWER = "telegram:1", "telegram:2", "telegram:3", "telegram:4"
ROLES = {"operator": [OPERATOR], "member": [MEMBER, BUSY], "reviewer": [REVIEWER]}
VISITORS = {"operator": OPERATOR, "member, 100 runs": MEMBER, "member, 50,000": BUSY, "reviewer, 50,000": REVIEWER}
PAGES = {
    "all runs": "/",
    "all runs, far back": "/?runs=5000",
    "waiting for me": "/?show=me",
    "waiting for a person": "/?show=person",
    "completed": "/?show=completed",
    "closed (there are none)": "/?show=closed",
    f"a run of {STEPS:,} steps": "/runs/R1",
}

app = App()


@app.task("Job of {steps} steps")
async def job(run: Run, steps: int) -> None:
    await asyncio.gather(*(run.step("step", asyncio.sleep, 0) for _ in range(steps)))
    await run.review("release", {"notes": "A line to be read.\n" * 200})


def add_copies(database: Path) -> None:
    """Of R2, with ten events each. One in fifty is still waiting for its review, and the rest are completed."""
    waits = "i % 100 < 2"
    requester = f"CASE WHEN i % 2 = 0 THEN '{BUSY}' WHEN i % 1000 = 1 THEN '{MEMBER}' ELSE 'slack:U' || (i % 500) END"
    changed = {"requester": requester, "starter": "''", "state": f"iif({waits}, 'waiting', 'completed')", "live": waits}
    only = {"calls": waits, "reviews": waits, "audiences": "i % 2 = 1"}
    copy_run(database, 2, RUNS - 2, events=10, changed=changed, only=only)


async def milliseconds(client: TestClient[web.Request, web.Application], path: str, session: str) -> float:
    began = time.perf_counter()
    async with client.get(f"/console{path}", cookies={SESSION_COOKIE: session}, raise_for_status=True) as response:
        await response.read()
    return (time.perf_counter() - began) * 1000


async def measure(database: Path) -> None:
    async with app.open(database) as runtime:
        for steps in (STEPS, 1):
            await runtime.wait(await runtime.start("job", {"steps": steps}))
    add_copies(database)
    async with Store.open(database) as store:
        await store.write(lambda tx: [runs.add_audience(tx, 1, person) for person in (MEMBER, BUSY)])
        sessions = await store.write(
            lambda tx: [tokens.issue(tx, tokens.Purpose.SESSION, person, time.time()) for person in VISITORS.values()]
        )
        site = web.Application()
        site.add_subapp("/console", console(store, SystemClock(), People(ROLES), Settings()))
        exempt_start_up_from_collection()  # as `handrail serve` does
        print(f"Median / slowest of {REQUESTS} requests, in ms, with {RUNS:,} runs stored")
        print(" " * 24, *(f"{name:>18}" for name in VISITORS))
        async with TestClient(TestServer(site)) as client:
            for name, path in PAGES.items():
                times = [[await milliseconds(client, path, session) for _ in range(REQUESTS)] for session in sessions]
                print(f"{name:<24}", *(f"{statistics.median(each):.0f} / {max(each):.0f}".rjust(18) for each in times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk")
    with tempfile.TemporaryDirectory(dir=parser.parse_args().folder) as scratch:
        asyncio.run(measure(Path(scratch) / "bench.db"))


if __name__ == "__main__":
    main()
