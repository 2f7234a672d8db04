"""How far off are the estimates, and is "far slower than usual" said of the right runs?

Tasks of known length run through the real runtime on the test clock, so the figures do not depend on the machine. An
error is the distance from the work time that was really left, as a part of that time.

With --stored it measures something else: how long it takes to read an estimate among that many completed runs.
"""

import argparse
import asyncio
import heapq
import random
import sqlite3
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

from handrail import App, Run, Runtime, Status
from handrail.runtime.estimates.estimate import Estimate
from handrail.testing import ManualClock

POINTS = (0.1, 0.25, 0.5, 0.75, 0.9)
STEPS = {"fetch": 60, "build": 300, "test": 420, "package": 30, "deploy": 150}
SIDE_BY_SIDE = 5

app = App()


class World:
    """Holds the length of each piece of the current run's work, and lets the pieces end in order."""

    def __init__(self) -> None:
        self.clock = ManualClock()
        self.lengths: list[float] = []
        self.at_work: list[tuple[float, int, asyncio.Event]] = []

    async def work(self, piece: int) -> None:
        heapq.heappush(self.at_work, (self.clock.now() + self.lengths[piece], piece, ended := asyncio.Event()))
        await ended.wait()


world = World()


@app.task("One step that reports its progress")
async def counted(run: Run) -> None:
    async def count() -> None:
        for piece in range(total := len(world.lengths)):
            run.progress(piece, total)
            await world.work(piece)

    await run.step("import", count)


@app.task("A batch")
async def batch(run: Run) -> None:
    async def item(run: Run, piece: int) -> None:
        await run.step("send", world.work, piece)

    await run.each("items", range(len(world.lengths)), item, limit=SIDE_BY_SIDE)


@app.task("A loop that parks between its steps")
async def parking(run: Run) -> None:
    for turn in range(total := len(world.lengths) // 2):
        run.progress(turn, total)
        await run.step("fetch", world.work, 2 * turn)
        await run.sleep("pause", world.lengths[2 * turn + 1])


@app.task("Steps that report nothing")
async def stepped(run: Run) -> None:
    for piece, name in enumerate(STEPS):
        await run.step(name, world.work, piece)


@app.task("Steps with a sleep and a question between them")
async def waiting(run: Run) -> None:
    for piece, name in enumerate(STEPS):
        await (run.sleep(name, world.lengths[piece]) if name == "build" else run.step(name, world.work, piece))
        if name == "test":
            await run.ask("sure", "Deploy?")


def noisy(rng: random.Random, seconds: float, spread: float) -> float:
    return seconds * rng.lognormvariate(0, spread)


def steps(rng: random.Random) -> list[float]:
    """The whole run varies by about a tenth, and each step by a fifth more. One step in 50 takes five times as long."""
    speed = noisy(rng, 1, 0.1)
    return [noisy(rng, seconds * speed, 0.2) * (5 if rng.random() < 0.02 else 1) for seconds in STEPS.values()]


def sized(rng: random.Random) -> list[float]:
    return [noisy(rng, 10, 0.5) for _ in range(rng.choice((15, 30, 60, 150)))]


@dataclass(frozen=True)
class Kind:
    task: str
    lengths: Callable[[random.Random], list[float]]
    earlier: int = 0
    """How many runs come first, to make a history. With none, each run has a database to itself."""


KINDS = {
    "steady progress": Kind("counted", lambda rng: [noisy(rng, 10, 0.05) for _ in range(100)]),
    "noisy progress": Kind("counted", lambda rng: [noisy(rng, 10, 0.8) for _ in range(100)]),
    "speeding up to 3x": Kind("counted", lambda rng: [noisy(rng, 15 - at / 10, 0.1) for at in range(100)]),
    "slowing to a third": Kind("counted", lambda rng: [noisy(rng, 5 + at / 10, 0.1) for at in range(100)]),
    "noisy batch": Kind("batch", lambda rng: [noisy(rng, 30, 0.5) for _ in range(80)]),
    "loop with sleeps": Kind("parking", lambda rng: [each for _ in range(20) for each in (noisy(rng, 20, 0.5), 40)]),
    "sizes that vary 10x": Kind("counted", sized, earlier=5),
    "five steps, history": Kind("stepped", steps, earlier=10),
    "the same, with waits": Kind("waiting", steps, earlier=10),
}


@asynccontextmanager
async def fresh_runtime() -> AsyncIterator[tuple[Runtime, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        async with app.open(path := Path(folder) / "handrail.db", clock=world.clock) as runtime:
            yield runtime, path


async def stored(runtime: Runtime, run: str) -> Status:
    """Returns the status once the latest progress is on record, which otherwise takes a quarter of a real second."""
    for _ in range(3):
        await runtime._store.write(lambda tx: None)
    return await runtime.status(run)


def total_of(task: str, lengths: list[float]) -> float:
    lanes = [0.0] * (SIDE_BY_SIDE if task == "batch" else 1)
    for length in lengths:
        heapq.heapreplace(lanes, lanes[0] + length)
    return max(lanes)


async def one_run(runtime: Runtime, task: str, lengths: list[float], points: tuple[float, ...] = ()) -> list[Estimate]:
    """Runs the task to its end, and returns its estimate at each of these parts of its work time."""
    world.lengths, clock, found = lengths, world.clock, []
    run, worked, ahead = await runtime.start(task), 0.0, [point * total_of(task, lengths) for point in points]
    for left in range(len(lengths), 0, -1):
        until = await next_end(runtime, run, min(left, SIDE_BY_SIDE if task == "batch" else 1))
        while ahead and ahead[0] - worked < until - clock.now():
            clock.advance(passed := ahead.pop(0) - worked)
            worked += passed
            found.append((await stored(runtime, run)).estimate or Estimate())
        worked += until - clock.now()
        clock.advance(until - clock.now())
        if world.at_work:
            heapq.heappop(world.at_work)[2].set()
    assert (await runtime.wait(run)).state == "completed"
    return found


async def next_end(runtime: Runtime, run: str, pieces: int) -> float:
    """Waits until that many pieces are under way, or the run sleeps. Returns when the first of them ends."""
    while True:
        for _ in range(20):
            if len(world.at_work) == pieces:
                return world.at_work[0][0]
            await asyncio.sleep(0)
        status = await runtime.status(run)
        for wait in status.waiting_for if status.state == "waiting" else ():
            if wait.question:
                world.clock.advance(7200)
                await runtime.answer(run, "yes")
            elif wait.until and wait.until > world.clock.now():
                return wait.until


async def errors(kind: Kind, rng: random.Random, count: int) -> str:
    at_points: list[list[float]] = [[] for _ in POINTS]
    for runs in [count] if kind.earlier else [1] * count:
        async with fresh_runtime() as (runtime, _):
            for _ in range(kind.earlier):
                await one_run(runtime, kind.task, kind.lengths(rng))
            for _ in range(runs):
                total = total_of(kind.task, lengths := kind.lengths(rng))
                estimates = await one_run(runtime, kind.task, lengths, POINTS)
                for found, point, estimate in zip(at_points, POINTS, estimates, strict=True):
                    if estimate.seconds is not None:
                        found.append(abs(estimate.seconds / (total * (1 - point)) - 1))
    cells = [f"{median(found):.0%} / {percentile(found, 0.9):.0%}" if found else "none" for found in at_points]
    given = sum(map(len, at_points)) / (count * len(POINTS))
    return "".join(f"{cell:>13}" for cell in cells) + f"{given:>9.0%}"


def percentile(values: list[float], part: float) -> float:
    return sorted(values)[min(int(len(values) * part), len(values) - 1)]


async def slow_runs(kind: Kind, rng: random.Random, count: int, factor: float) -> str:
    """Slows one run in six by the factor, so that the history has slow runs in it too."""
    points, raised = tuple(part / 10 + 0.05 for part in range(10)), []
    usual = median(mean(kind.lengths(rng)) for _ in range(200))
    async with fresh_runtime() as (runtime, _):
        for number in range(count):
            for _ in range(kind.earlier if not number else 5 * (factor > 1)):
                await one_run(runtime, kind.task, kind.lengths(rng))
            lengths = [each * factor for each in kind.lengths(rng)]
            estimates = await one_run(runtime, kind.task, lengths, points)
            if slow_at := [point for point, each in zip(points, estimates, strict=True) if each.slow]:
                raised.append((slow_at[0], mean(lengths) / usual))
    if not raised:
        return f"0 of {count}"
    first, least = median(point for point, _ in raised), min(ratio for _, ratio in raised)
    return f"{len(raised)} of {count}, from a median {first:.0%} of the run; each took {least:.1f}x or more"


async def reading(count: int, rng: random.Random) -> str:
    async with fresh_runtime() as (runtime, path):
        await one_run(runtime, "stepped", steps(rng))
        with closing(sqlite3.connect(path)) as database, database:
            columns = ", ".join(row[1] for row in database.execute("PRAGMA table_info(runs)") if row[1] != "id")
            numbers = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)"
            database.execute(
                f"{numbers} INSERT INTO runs ({columns}) SELECT {columns} FROM numbers, runs WHERE id = 1", [count]
            )
        await next_end(runtime, run := await runtime.start("stepped"), 1)
        estimate, times = (await stored(runtime, run)).estimate, []
        assert estimate and estimate.seconds
        for _ in range(500):
            began = time.perf_counter()
            await runtime.status(run)
            times.append((time.perf_counter() - began) * 1000)
    return f"median {median(times):.1f} ms, p99 {percentile(times, 0.99):.1f} ms"


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30, help="how many runs of each kind are measured")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--stored", type=int, default=0, help="how many completed runs to read an estimate among")
    options = parser.parse_args()
    rng = random.Random(options.seed)
    if options.stored:
        return print(f"A status with its estimate, among {options.stored:,} runs: {await reading(options.stored, rng)}")
    print(f"{'median / p90 error, at':<22}" + "".join(f"{point:>13.0%}" for point in POINTS) + f"{'given':>9}")
    for name, kind in KINDS.items():
        print(f"{name:<22}{await errors(kind, rng, options.runs)}", flush=True)
    print('\nRuns that were called "far slower than usual"')
    for name in ("sizes that vary 10x", "five steps, history"):
        for factor in (1, 1.5, 4):
            print(f"{name}, at {factor}x the usual time: {await slow_runs(KINDS[name], rng, options.runs, factor)}")


if __name__ == "__main__":
    asyncio.run(main())
