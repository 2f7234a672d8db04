"""How long from a question's arrival to the send of its reply?

The whole service runs on a real database file. The platform is an adapter with no network that paces only card edits,
so the time is Handrail's own: from when the question was due to the call of `send`.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path

from handrail import App, Run
from handrail.adapters.adapter import Accept, Rate
from handrail.adapters.messages import Card, Message, Place
from handrail.bot.service.process import exempt_start_up_from_collection
from handrail.bot.service.service import Service
from handrail.bot.service.settings import Limits, Settings
from handrail.runtime.app import tasks_of
from handrail.runtime.clock import SystemClock
from handrail.storage.store import Store
from handrail.storage.transaction import Tx

RUNS, STEPS_A_SECOND, CHATS = 200, 10, 20
EDITS_A_SECOND = 20
"""As many as the Telegram adapter allows over all chats."""
WARM_UP_SECONDS = 3
QUESTIONS = ("status R{run}", "where is R{run} now?", "R{run} 现在到哪了", "any news?", "how is job {run} doing?")
PERSON, APPROVER = "telegram:1", "telegram:2"

app = App()
steps_taken = count()


async def tick(due: float) -> float:
    await asyncio.sleep(due - time.monotonic())
    return due + 1 / STEPS_A_SECOND


def tick_in_thread(due: float) -> float:
    time.sleep(max(due - time.monotonic(), 0))
    return due + 1 / STEPS_A_SECOND


@app.task("Job {number}")
async def busy(run: Run, number: int, threaded: bool) -> None:
    due = time.monotonic() + random.random() / STEPS_A_SECOND
    for step in count():
        run.progress(step, 100_000)
        due = await run.step("tick", tick_in_thread if threaded else tick, due)
        next(steps_taken)


@app.task("Job of {steps} steps")
async def parked(run: Run, steps: int) -> None:
    run.plan(*(f"step {step}" for step in range(steps)), "go")
    for step in range(steps):
        await run.step(f"step {step}", asyncio.sleep, 0)
    await run.ask("go", "Go on?")


class Stopwatch:
    """An adapter that times replies."""

    platform = "telegram"

    def __init__(self) -> None:
        self.accept: asyncio.Future[Accept] = asyncio.get_running_loop().create_future()
        self._ids = count(1)
        self._replies: dict[str, asyncio.Future[float]] = {}

    async def ask(self, text: str, chat: int) -> float:
        ref = str(next(self._ids))
        self._replies[ref] = reply = asyncio.get_running_loop().create_future()
        await self.tell(text, chat, PERSON, ref)
        return await reply

    async def tell(self, text: str, chat: int, sender: str, ref: str = "") -> None:
        ref, place = ref or str(next(self._ids)), Place(f"telegram:-{chat}")
        message = Message(id=ref, place=place, sender=sender, private=False, ref=ref, text=text, addressed=True)
        await (await self.accept)(message)

    async def listen(self, accept: Accept) -> None:
        self.accept.set_result(accept)

    async def send(self, place: Place, part: Card, *, key: str, reply_to: str = "") -> str:
        if reply := self._replies.pop(reply_to, None):
            reply.set_result(time.perf_counter())
        return str(next(self._ids))

    async def edit(self, place: Place, ref: str, part: Card) -> None: ...

    async def find(self, place: Place, part: Card, *, key: str, reply_to: str = "", since: float) -> None: ...

    async def close(self) -> None: ...

    def problem(self) -> None: ...

    def rates(self, place: Place, *, editing: bool) -> Sequence[Rate]:
        return [Rate("edits", interval=1 / EDITS_A_SECOND, burst=10)] if editing else []

    def split(self, card: Card) -> list[Card]:
        return [card]


@asynccontextmanager
async def service(folder: str | None) -> AsyncIterator[tuple[Service, Store, Stopwatch]]:
    settings = Settings(roles={"member": [PERSON], "reviewer": [APPROVER]}, limits=Limits(messages_per_minute=10**6))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        async with Store.open(Path(scratch) / "bench.db") as store:
            stopwatch = Stopwatch()
            running = Service(store, SystemClock(), settings, tasks_of(app), [stopwatch])
            async with running.running():
                exempt_start_up_from_collection()
                yield running, store, stopwatch


def report(name: str, seconds: list[float], note: str = "") -> None:
    centiles = statistics.quantiles(seconds, n=100)
    print(f"{name:<46} p50 {centiles[49] * 1000:5.1f} ms   p99 {centiles[98] * 1000:5.1f} ms   {note}")


async def busy_runs(stopwatch: Stopwatch, runs: int, *, threaded: bool) -> None:
    for number in range(1, runs + 1):
        await stopwatch.ask(f"run busy number={number} threaded={threaded}", number % CHATS)
    await asyncio.sleep(WARM_UP_SECONDS)


async def under_load(folder: str | None, seconds: float, *, threaded: bool) -> None:
    async with service(folder) as (_, _, stopwatch):
        await busy_runs(stopwatch, RUNS, threaded=threaded)

        async def question(arrives: float) -> float:
            run = random.randint(1, RUNS)
            return await stopwatch.ask(random.choice(QUESTIONS).format(run=run), run % CHATS) - arrives

        # Each is timed from when it was due, so a busy event loop counts against us.
        began, steps_before = time.perf_counter(), next(steps_taken)
        arrives, asked = began, []
        while (arrives := arrives + random.expovariate(20)) < began + seconds:
            await asyncio.sleep(arrives - time.perf_counter())
            asked.append(asyncio.create_task(question(arrives)))
        latencies = await asyncio.gather(*asked)
        rate = (next(steps_taken) - steps_before) / (time.perf_counter() - began)
        name = f"{RUNS} runs of {'threaded' if threaded else 'async'} steps"
        report(name, latencies, f"({len(latencies)} questions, {rate:,.0f} steps/s)")


def add_old_runs(tx: Tx, runs: int) -> None:
    """Ended copies of the first run, in the same chat, with ten events each."""
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
    copied = "task, goal, requester, chat, origin, position, code_digest, created_at, state_since, active_at"
    tx.execute(
        f"{numbers} INSERT INTO runs (state, live, {copied}) SELECT 'completed', 0, {copied} FROM runs, n WHERE id = 1",
        runs,
    )
    tx.execute(
        f"{numbers} INSERT INTO events (run_id, at, kind, name, occurrence, actor, detail) "
        "SELECT id, created_at, 'step_done', 'old', i, '', '{\"attempt\": 1}' FROM runs, n WHERE id > 1",
        10,
    )


async def by_size(folder: str | None, steps: int, old_runs: int) -> None:
    async with service(folder) as (running, store, stopwatch):
        await stopwatch.ask(f"run parked steps={steps}", 1)
        await running.runtime.wait("R1")
        await store.write(lambda tx: add_old_runs(tx, old_runs))
        await running.catch_up()
        latencies = []
        for index in range(1000):
            arrives = time.perf_counter()
            latencies.append(await stopwatch.ask(QUESTIONS[index % len(QUESTIONS)].format(run=1), 1) - arrives)
        report(f"idle, run of {steps:,} steps, {old_runs:,} other runs", latencies)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="how long each test under load lasts")
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk")
    options = parser.parse_args()
    random.seed(1)
    for threaded in (False, True):
        await under_load(options.folder, options.seconds, threaded=threaded)
    for steps, old_runs in ((10, 100), (10_000, 100), (10, 100_000)):
        await by_size(options.folder, steps, old_runs)


if __name__ == "__main__":
    asyncio.run(main())
