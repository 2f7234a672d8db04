"""How soon does a webhook's event reach its run among 100,000 that wait? A real `handrail serve`, over loopback."""

import argparse
import asyncio
import hmac
import json
import os
import random
import runpy
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

import aiohttp
from aiohttp.test_utils import unused_port
from copies import copy_run

from handrail.runtime.state.published_events import topic_of

HANDRAIL = str(Path(sys.executable).with_name("handrail"))
WAITING, DELIVERED, A_SECOND = 100_000, 1000, 20
SECRET = "0123456789abcdef0123456789abcdef"
PADDING = "x" * 10_000

TASKS = """
import time
from handrail import App

app = App()

@app.task("Release")
async def release(run) -> None:
    await run.wait_for("ci", key=run.id if {own_keys} else "all")
    print(run.id, time.time(), flush=True)
"""
SETTINGS = f'[http]\nlisten = "{{listen}}"\n[webhooks.ci]\nkind = "github"\nsecret = "{SECRET}"\nkey = "sha"'


async def fill(folder: Path, own_keys: bool) -> None:
    """One run is real, and the rest are copies of its rows."""
    (folder / "tasks.py").write_text(TASKS.format(own_keys=own_keys))
    async with runpy.run_path(str(folder / "tasks.py"))["app"].open(folder / "handrail.db") as runtime:
        await runtime.wait(await runtime.start("release"))
    copy_run(folder / "handrail.db", 1, WAITING - 1)
    if own_keys:
        with closing(sqlite3.connect(folder / "handrail.db")) as db, db:
            db.create_function("topic_of", 2, topic_of)
            db.execute(
                "UPDATE calls SET digest = topic_of('ci', 'R' || run_id), detail = json_object('key', 'R' || run_id)"
            )


class Service:
    def __init__(self, session: aiohttp.ClientSession, url: str, output: asyncio.StreamReader) -> None:
        self._session, self._url, self._output = session, url, output

    async def deliver(self, key: str, waits: int) -> float:
        """Returns the seconds until it was acknowledged."""
        body, began = json.dumps({"sha": key, "padding": PADDING}).encode(), time.time()
        headers = {"X-Hub-Signature-256": "sha256=" + hmac.digest(SECRET.encode(), body, "sha256").hex()}
        async with self._session.post(self._url, data=body, headers=headers) as response:
            assert (answer := await response.json()).get("waits") == waits, answer
        return time.time() - began

    async def arrivals(self, count: int) -> dict[str, float]:
        """Returns when each run's `wait_for` returned."""
        lines = [(await self._output.readline()).decode().split() for _ in range(count)]
        return {run: float(at) for run, at in lines}


@asynccontextmanager
async def serving(parent: str | None, own_keys: bool) -> AsyncIterator[Service]:
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        folder, listen, pipe = Path(scratch), f"127.0.0.1:{unused_port()}", asyncio.subprocess.PIPE
        await fill(folder, own_keys)
        (folder / "handrail.toml").write_text(SETTINGS.format(listen=listen))
        with (log := folder / "serve.log").open("w") as errors:
            process = await asyncio.create_subprocess_exec(HANDRAIL, "serve", cwd=folder, stdout=pipe, stderr=errors)
        try:
            while "Serving" not in log.read_text():
                assert process.returncode is None and process.stdout, log.read_text()
                await asyncio.sleep(0.1)
            await asyncio.sleep(2)
            async with aiohttp.ClientSession() as session:
                yield Service(session, f"http://{listen}/hooks/ci", process.stdout)
        finally:
            process.terminate()
            await process.communicate()


def percentiles(seconds: list[float]) -> str:
    return f"{statistics.median(seconds) * 1000:.1f} / {statistics.quantiles(seconds, n=100)[-1] * 1000:.1f} ms"


async def each_with_its_own_key(parent: str | None) -> None:
    """Deliveries are sent on a schedule, so that a slow one does not hold back those that would have met the delay."""
    runs = [f"R{number}" for number in random.Random(1).sample(range(1, WAITING + 1), DELIVERED)]
    async with serving(parent, own_keys=True) as service:
        arriving, sent, deliveries = asyncio.create_task(service.arrivals(DELIVERED)), {}, []
        for run in runs:
            sent[run] = time.time()
            deliveries.append(asyncio.create_task(service.deliver(run, waits=1)))
            await asyncio.sleep(1 / A_SECOND)
        acknowledged, arrived = await asyncio.gather(*deliveries), await arriving
    reached = [arrived[run] - sent[run] for run in runs]
    print(f"{WAITING:,} wait, {A_SECOND} deliveries a second. Median / p99, with a target of 50 ms at p99 to the run")
    print(f"acknowledged {percentiles(acknowledged)}   reached its run {percentiles(reached)}", flush=True)


async def all_with_one_key(parent: str | None) -> None:
    async with serving(parent, own_keys=False) as service:
        began, seconds = time.time(), await service.deliver("all", waits=WAITING)
        last = max((await service.arrivals(DELIVERED * 10)).values())
    rate = DELIVERED * 10 / (last - began - seconds)
    print(f"one event for all {WAITING:,}: acknowledged in {seconds:.2f} s, then {rate:,.0f} runs go on each second")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk")
    folder = parser.parse_args().folder
    for name in [name for name in os.environ if name.upper().startswith("HANDRAIL_")]:
        del os.environ[name]  # a developer's own database or token would win over the settings
    await each_with_its_own_key(folder)
    await all_with_one_key(folder)


if __name__ == "__main__":
    asyncio.run(main())
