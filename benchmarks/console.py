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

from handrail import App, Run
from handrail.bot.access import passes
from handrail.bot.access.people import People
from handrail.bot.console.application import console
from handrail.bot.console.sessions import SESSION_COOKIE
from handrail.bot.service.process import exempt_start_up_from_collection
from handrail.bot.service.settings import Settings
from handrail.runtime.clock import SystemClock
from handrail.storage.store import Store
from handrail.storage.transaction import Tx

RUNS, STEPS, REQUESTS = 100_000, 10_000, 30
OPERATOR, MEMBER, BUSY, REVIEWER = "telegram:1", "telegram:2", "telegram:3", "telegram:4"
ROLES = {"operator": [OPERATOR], "member": [MEMBER, BUSY], "reviewer": [REVIEWER]}
VISITORS = {"operator": OPERATOR, "member, 100 runs": MEMBER, "member, 50,000": BUSY, "reviewer, 50,000": REVIEWER}
PAGES = {
    "all runs": "/",
    "all runs, far back": "/?runs=5000",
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


def add_copies(tx: Tx) -> None:
    """Of R2, with ten events each. One in fifty is still waiting for its review, and the rest are completed."""
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
    copied = "task, goal, position, code_digest, turn_limit, created_at, state_since, active_at"
    requester = "CASE WHEN i % 2 = 0 THEN ? WHEN i % 1000 = 1 THEN ? ELSE 'slack:U' || (i % 500) END"
    tx.execute(
        f"{numbers} INSERT INTO runs (requester, starter, state, live, {copied}) "
        f"SELECT {requester}, '', iif(i % 100 < 2, 'waiting', 'completed'), i % 100 < 2, {copied} "
        "FROM runs, n WHERE id = 2",
        *(RUNS - 2, BUSY, MEMBER),
    )
    call = "name, occurrence, kind, digest, asked_after, started_at, attempts, provisional"
    tx.execute(
        f"INSERT INTO calls (run_id, state, {call}) SELECT id, 'waiting', {call} FROM runs, calls "
        "WHERE id > 2 AND live = 1 AND run_id = 2 AND kind = 'review'"
    )
    tx.execute(
        f"{numbers} INSERT INTO events (run_id, at, kind, name, occurrence, actor, detail) "
        "SELECT id, created_at, 'step_done', 'old', i, '', '{\"attempt\": 1}' FROM runs, n WHERE id > 2",
        10,
    )
    review = "name, occurrence, digest, role, quorum, barred, pins, for_tool, asked_at, state, approvers, refused_by"
    tx.execute(
        f"INSERT INTO reviews (id, run_id, question_id, comment, content, {review}) "
        "SELECT 'v' || copy, copy, (SELECT max(id) FROM events WHERE run_id = copy), comment, content, "
        f"{review} FROM reviews, (SELECT id AS copy FROM runs WHERE id > 2 AND live = 1) WHERE run_id = 2"
    )
    tx.execute("INSERT INTO audiences SELECT 'reviewer', id FROM runs WHERE id > 2 AND id % 2 = 1")
    tx.execute("INSERT INTO audiences VALUES (?, 1), (?, 1)", MEMBER, BUSY)


async def milliseconds(client: TestClient[web.Request, web.Application], path: str, session: str) -> float:
    began = time.perf_counter()
    async with client.get(f"/console{path}", cookies={SESSION_COOKIE: session}, raise_for_status=True) as response:
        await response.read()
    return (time.perf_counter() - began) * 1000


async def measure(database: Path) -> None:
    async with app.open(database) as runtime:
        for steps in (STEPS, 1):
            await runtime.wait(await runtime.start("job", {"steps": steps}))
    async with Store.open(database) as store:
        await store.write(add_copies)
        sessions = await store.write(
            lambda tx: [passes.issue(tx, passes.Purpose.SESSION, person, time.time()) for person in VISITORS.values()]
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
