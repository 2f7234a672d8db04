"""PostgreSQL alone beside DBOS, and then real workers that Temporal dispatches to. All of it shares this machine."""

import asyncio
import json
import multiprocessing
import statistics
import sys
import tempfile
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

from peers import against_target, in_this_process

from handrail import Runtime
from handrail.bot.settings.load import load_settings
from handrail.bot.settings.task_files import load_tasks
from handrail.runtime.base.clock import SharedClock
from handrail.runtime.roles import Unrestricted
from handrail.storage.store import Store
from tests.support.servers import Postgres, Temporal

ROUNDS, SAMPLES = 3, 30
TIMES_DBOS = 8
TASKS = """
import asyncio, os, time
from handrail import App

app = App()

def tell(what):
    os.write(1, f"{what} {time.monotonic()} {os.getpid()}\\n".encode())

async def hold():
    tell("began")
    try:
        await asyncio.sleep(3600)
    finally:
        tell("cancelled")

@app.task("Hold")
async def holding(run):
    await run.step("hold", hold, attempts=100)

@app.task("Wake")
async def waking(run):
    await run.wait_for("go")
    tell("woke")

@app.task("Wait on I/O")
async def waiting(run):
    for _ in range(4):
        await run.step("wait", asyncio.sleep, 0.5)
"""


class Site:
    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self.folder, self.runtime = folder, runtime
        self.workers: dict[int, Process] = {}
        self._told: asyncio.Queue[list[str]] = asyncio.Queue()
        self._readers: list[asyncio.Task[None]] = []

    async def add_worker(self) -> None:
        command = Path(sys.executable).with_name("handrail")
        worker = await asyncio.create_subprocess_exec(command, "serve", cwd=self.folder, stdout=PIPE, stderr=PIPE)
        assert worker.stderr
        await worker.stderr.readuntil(b"Serving")
        self.workers[worker.pid] = worker
        self._readers += [asyncio.create_task(self._read(worker)), asyncio.create_task(worker.stderr.read())]
        await asyncio.sleep(1.5)  # until it polls

    async def told(self, wanted: str) -> tuple[float, int]:
        """When, and by which process."""
        while (words := await self._told.get())[0] != wanted:
            pass
        return float(words[1]), int(words[2])

    async def _read(self, worker: Process) -> None:
        assert worker.stdout
        async for line in worker.stdout:
            self._told.put_nowait(line.decode().split())


@asynccontextmanager
async def site(postgres: Postgres, temporal: Temporal | None, workers: int) -> AsyncIterator[Site]:
    with tempfile.TemporaryDirectory() as name:
        folder, url = Path(name), postgres.new_database()
        lines = [f"database = {json.dumps(url)}", "[limits]", "runs_at_once = 10"]
        if temporal:
            lines += ["[temporal]", f'address = "{temporal.address}"', f'task_queue = "{folder.name}"']
            lines += ["heartbeat_seconds = 3"]
        (folder / "handrail.toml").write_text("\n".join(lines))
        (folder / "tasks.py").write_text(TASKS)
        async with Store.open(url) as store:
            tasks = load_tasks(load_settings(folder / "handrail.toml"))
            made = Site(folder, Runtime(store, SharedClock(), tasks, Unrestricted()))
            try:
                for _ in range(workers):
                    await made.add_worker()
                yield made
            finally:
                for worker in made.workers.values():
                    worker.kill()
                    await worker.wait()


def report(name: str, seconds: list[float]) -> None:
    print(f"{name:<48} median {statistics.median(seconds) * 1000:,.0f} ms, slowest {max(seconds) * 1000:,.0f} ms")


def alone(postgres: Postgres) -> None:
    changed = "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables"
    for runs, steps in ((1, 500), (200, 20)):
        rates: dict[str, list[float]] = {"handrail": [], "dbos": []}
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
            for name in [*rates] * ROUNDS:
                url, [(began,)] = postgres.new_database(), postgres.run("SELECT pg_current_wal_lsn()")
                rates[name] += pool.submit(in_this_process, name, url, runs, steps, False).result()
                if name == "handrail":
                    [(commits,)], [(rows,)] = (
                        postgres.run(sql, url) for sql in ("SELECT commits FROM writers", changed)
                    )
                    [(log,)] = postgres.run(f"SELECT pg_current_wal_lsn() - '{began}'")
        ours, theirs = map(statistics.median, rates.values())
        both = f"handrail {ours:,.0f}, dbos {theirs:,.0f}"
        ratio = against_target(ours / theirs, "DBOS", TIMES_DBOS) if runs > 1 else f"{ours / theirs:.2f} times DBOS"
        print(f"Steps a second, {runs} runs of {steps}: {both}: {ratio}")
        commits, rows, log = (total / (runs * steps) for total in (commits, rows, log))
        print(f"  a step: {commits:.3f} commits, {rows:.1f} rows, {log:,.0f} bytes of log, the schema's included")


async def wake_ups(postgres: Postgres, temporal: Temporal | None) -> None:
    async with site(postgres, temporal, 2 if temporal else 1) as here:
        seconds = []
        for _ in range(SAMPLES):
            await here.runtime.wait(run := await here.runtime.start("waking"))
            await asyncio.sleep(0.3)  # for its workflow to end, as it has when a person answers
            began = time.monotonic()
            await here.runtime.signal(run, "go")
            seconds.append((await here.told("woke"))[0] - began)
        report(f"A wake-up, {'through' if temporal else 'without'} Temporal", seconds)


async def stops_and_kills(postgres: Postgres, temporal: Temporal) -> None:
    async with site(postgres, temporal, 2) as here:
        seconds = []
        for _ in range(SAMPLES):
            run = await here.runtime.start("holding")
            await here.told("began")
            began = time.monotonic()
            await here.runtime.stop(run)
            seconds.append((await here.told("cancelled"))[0] - began)
            await here.runtime.wait(run)
        report("A stop, until the step on a worker is cancelled", seconds)
        await here.runtime.start("holding")
        (_, holder), seconds = await here.told("began"), []
        for _ in range(5):
            (lost := here.workers.pop(holder)).kill()
            began = time.monotonic()
            await lost.wait()
            at, holder = await here.told("began")
            seconds.append(at - began)
            await here.add_worker()
        report("kill -9, until another worker is in the step", seconds)


async def scaling(postgres: Postgres, temporal: Temporal) -> None:
    took = []
    for workers in (1, 2):
        async with site(postgres, temporal, workers) as here:
            began = time.monotonic()
            for run in await asyncio.gather(*(here.runtime.start("waiting") for _ in range(200))):
                assert (await here.runtime.wait(run)).state == "completed"
            took.append(time.monotonic() - began)
    print(f"200 runs of 2 s, 10 a worker: {took[0]:.1f} s, with two {took[1]:.1f} s: {took[0] / took[1]:.2f} times")


async def dispatched(postgres: Postgres, temporal: Temporal) -> None:
    for dispatcher in (None, temporal):
        await wake_ups(postgres, dispatcher)
    await stops_and_kills(postgres, temporal)
    await scaling(postgres, temporal)


if __name__ == "__main__":
    with Postgres() as database_server:
        alone(database_server)
        with Temporal() as temporal_server:
            asyncio.run(dispatched(database_server, temporal_server))
