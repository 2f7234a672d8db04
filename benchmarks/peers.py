"""Handrail beside LangGraph, DBOS and bare SQLite, all in WAL mode with synchronous=FULL.

The engines take turns, each in a new process with a new database, so that a noisy minute falls on all of them.
The garbage collector is left as a program has it by default.
"""

import argparse
import asyncio
import importlib
import multiprocessing
import random
import statistics
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from engines import Engine

PEERS = ("langgraph", "dbos")
READS_A_SECOND = 50
READ_FOR_SECONDS = 5
TIMES_THE_FASTER_PEER = 25
SHARE_OF_BARE_SQLITE = 0.85


def against_target(ratio: float, what: str, target: float) -> str:
    return f"{ratio:.2f} times {what} (target {target:g}: {'met' if ratio >= target else 'MISSED'})"


def comparison(rates: dict[str, float], runs: int, steps: int) -> str:
    ours, best = rates.get("handrail"), max(rates.get(peer, 0) for peer in PEERS)
    parts = []
    if ours and best and runs > 1:
        parts.append(against_target(ours / best, "the faster peer", TIMES_THE_FASTER_PEER))
    elif ours and best:
        parts.append(f"{ours / best:.2f} times the faster peer")
    if ours and "floor" in rates and (runs, steps) == (1, 500):
        parts.append(against_target(ours / rates["floor"], "bare SQLite", SHARE_OF_BARE_SQLITE))
    return ", ".join(parts)


async def load(engine: Engine, runs: int, steps: int, started: list[str]) -> float:
    """Steps a second, from the first start to the last result."""

    async def one() -> None:
        run, result = await engine.start(steps)
        started.append(run)
        assert await result == steps

    began = time.perf_counter()
    await asyncio.gather(*(one() for _ in range(runs)))
    return runs * steps / (time.perf_counter() - began)


async def reads_under_load(engine: Engine, runs: int, steps: int) -> list[float]:
    """Each is timed from when it was due, so a busy event loop counts. The load is repeated until there are enough."""
    started: list[str] = []
    reads = []

    async def read(run: str, due: float) -> float:
        await engine.status(run)
        return time.perf_counter() - due

    async def keep_reading(due: float) -> None:
        while due := due + random.expovariate(READS_A_SECOND):
            await asyncio.sleep(due - time.perf_counter())
            if started:
                reads.append(asyncio.create_task(read(random.choice(started[-runs:]), due)))

    reading = asyncio.create_task(keep_reading(began := time.perf_counter()))
    while time.perf_counter() < began + READ_FOR_SECONDS:
        await load(engine, runs, steps, started)
    reading.cancel()
    return await asyncio.gather(*reads)


async def measure(name: str, database: str, runs: int, steps: int, reading: bool) -> list[float]:
    async with importlib.import_module(f"engines.on_{name}").opened(database) as engine:
        await load(engine, 2, 5, [])  # imports and caches
        return await reads_under_load(engine, runs, steps) if reading else [await load(engine, runs, steps, [])]


def in_this_process(name: str, database: str, runs: int, steps: int, reading: bool) -> list[float]:
    return asyncio.run(measure(name, database, runs, steps, reading))


def take_turns(options: argparse.Namespace, names: list[str], *work: object) -> dict[str, list[float]]:
    found = defaultdict(list)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in names * options.rounds:
            with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
                found[name] += pool.submit(in_this_process, name, str(Path(scratch, "bench.db")), *work).result()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--engines", nargs="+", default=["handrail", *PEERS, "floor"])
    parser.add_argument("--folder", help="where the databases go; it should be on a real disk")
    options = parser.parse_args()
    quick = [name for name in options.engines if name not in PEERS]  # a peer would need minutes for ten times the size
    for runs, steps, names in (
        (1, 500, options.engines),
        (1, 5000, quick),
        (200, 20, options.engines),
        (2000, 20, quick),
    ):
        rates = {name: statistics.median(all) for name, all in take_turns(options, names, runs, steps, False).items()}
        line = "   ".join(f"{name} {rate:,.0f}" for name, rate in rates.items())
        print(f"Steps a second, {runs:,} runs of {steps:,}:   {line}   {comparison(rates, runs, steps)}", flush=True)
    for runs, names in ((200, options.engines), (2000, quick)):
        for name, reads in take_turns(options, names, runs, 20, True).items():
            p50, p99 = (statistics.quantiles(reads, n=100)[centile] * 1000 for centile in (49, 98))
            print(f"Status under {runs:,} runs of 20:   {name} p50 {p50:.1f} ms, p99 {p99:.1f} ms, of {len(reads)}")


if __name__ == "__main__":
    main()
