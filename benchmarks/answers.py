"""How long from a question's arrival to the send of its reply?

The whole service runs on a real database file, with its worker process. The platform is an adapter with no network that
paces only card edits, so the time is Handrail's own: from when the question was due to the call of `send`.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from copies import copy_run

from handrail.adapters.adapter import Accept, Rate
from handrail.adapters.messages import Card, Message, Part, Place
from handrail.bot.service.interpreter import exempt_start_up_from_collection
from handrail.bot.service.service import Service
from handrail.bot.settings.schema import Limits, Settings
from handrail.bot.settings.task_files import load_tasks
from handrail.runtime.base.clock import SystemClock
from handrail.storage.store import Store

WORKLOAD = Path(__file__).with_name("workload.py")
RUNS, CHATS = 200, 20
EDITS_A_SECOND = 20
"""As many as the Telegram adapter allows over all chats."""
WARM_UP_SECONDS = 3
QUESTIONS = ("status R{run}", "where is R{run} now?", "R{run} 现在到哪了", "any news?", "how is job {run} doing?")
PERSON, APPROVER = "telegram:1", "telegram:2"
EVENTS_A_RUN = 10
IDLE_CASES = ((10, 0), (10, 100_000), (10, 1_000_000), (10_000, 0))
"""The steps of the run that is asked about, and how many old runs are stored. The first is the yardstick."""
IDLE_QUESTIONS = 1000

message_ids = count(1)  # shared, or a database that is opened again would take new messages for repeats


class Load(NamedTuple):
    name: str
    threaded: bool = False
    hog: str = ""
    """The command that starts a run which hogs the CPU."""
    is_idle: bool = False


ASYNC, THREADED = Load("async steps"), Load("threaded steps", threaded=True)
IDLE = Load("one step that sleeps", is_idle=True)
"""It shows what the same questions cost when the runs take no CPU."""
HOGGED = Load("async steps, one hogs the CPU", hog="run hog in_c=False")
HOGGED_IN_C = Load("async steps, one hogs it in C", hog="run hog in_c=True")


class Stopwatch:
    """An adapter that times replies."""

    platform = "telegram"

    def __init__(self) -> None:
        self.accept: asyncio.Future[Accept] = asyncio.get_running_loop().create_future()
        self._replies: dict[str, asyncio.Future[float]] = {}

    async def ask(self, text: str, chat: int) -> float:
        ref = str(next(message_ids))
        self._replies[ref] = reply = asyncio.get_running_loop().create_future()
        await self.tell(text, chat, PERSON, ref)
        return await reply

    async def tell(self, text: str, chat: int, sender: str, ref: str = "") -> None:
        ref, place = ref or str(next(message_ids)), Place(f"telegram:-{chat}")
        part = Part(order=int(ref), sent_at=time.time(), length=len(text), limit=4096)
        message = Message(
            id=ref, place=place, sender=sender, private=False, ref=ref, text=text, addressed=True, part=part
        )
        await (await self.accept)(message)

    async def listen(self, accept: Accept) -> None:
        self.accept.set_result(accept)

    async def send(self, place: Place, part: Card, *, key: str, reply_to: str = "") -> str:
        if reply := self._replies.pop(reply_to, None):
            reply.set_result(time.perf_counter())
        return str(next(message_ids))

    async def edit(self, place: Place, ref: str, part: Card) -> None: ...

    async def find(self, place: Place, part: Card, *, key: str, reply_to: str = "", since: float) -> None: ...

    async def close(self) -> None: ...

    def problem(self) -> None: ...

    def rates(self, place: Place, *, editing: bool) -> Sequence[Rate]:
        return [Rate("edits", interval=1 / EDITS_A_SECOND, burst=10)] if editing else []

    def split(self, card: Card) -> list[Card]:
        return [card]


@asynccontextmanager
async def service_on(database: Path, tasks: Path = WORKLOAD) -> AsyncIterator[tuple[Service, Store, Stopwatch]]:
    roles, limits = {"member": [PERSON], "reviewer": [APPROVER]}, Limits(messages_per_minute=10**6)
    settings = Settings(database=database, tasks=[str(tasks)], roles=roles, limits=limits)
    async with Store.open(database) as store:
        stopwatch = Stopwatch()
        # The runs are started one after another, and each would otherwise wait a moment for its card.
        running = Service(
            store, SystemClock(), settings, load_tasks(settings), [stopwatch], supervised=True, posts_repeats=True
        )
        async with running.running():
            exempt_start_up_from_collection()
            yield running, store, stopwatch


@asynccontextmanager
async def service(folder: str | None) -> AsyncIterator[tuple[Service, Store, Stopwatch]]:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        async with service_on(Path(scratch) / "bench.db") as parts:
            yield parts


async def start_in_chat(running: Service, stopwatch: Stopwatch, task: str) -> str:
    """Gives the run's id, once it has ended or parked and the chat has been told."""
    await stopwatch.ask(f"run {task}", 1)
    [newest] = await running.runtime.runs(limit=1)
    await running.runtime.wait(newest.id)
    await running.catch_up()
    return newest.id


def report(name: str, seconds: list[float], note: str = "") -> None:
    centiles = statistics.quantiles(seconds, n=100)
    print(f"{name:<60} p50 {centiles[49] * 1000:5.1f} ms   p99 {centiles[98] * 1000:5.1f} ms   {note}")


async def busy_runs(stopwatch: Stopwatch, runs: int, load: Load) -> None:
    for number in range(1, runs + 1):
        task = "asleep" if load.is_idle else f"busy threaded={load.threaded}"
        await stopwatch.ask(f"run {task} number={number}", number % CHATS)
    if load.hog:
        await stopwatch.ask(load.hog, 0)
    await asyncio.sleep(WARM_UP_SECONDS)


async def steps_taken(store: Store) -> int:
    return int(await store.read(lambda tx: tx.value("SELECT count(*) FROM calls")))


async def under_load(folder: str | None, seconds: float, load: Load) -> None:
    async with service(folder) as (_, store, stopwatch):
        await busy_runs(stopwatch, RUNS, load)

        async def question(arrives: float) -> float:
            run = random.randint(1, RUNS)
            return await stopwatch.ask(random.choice(QUESTIONS).format(run=run), run % CHATS) - arrives

        # Each is timed from when it was due, so a busy event loop counts against us.
        steps_before, began = await steps_taken(store), time.perf_counter()
        arrives, asked = began, []
        while (arrives := arrives + random.expovariate(20)) < began + seconds:
            await asyncio.sleep(arrives - time.perf_counter())
            asked.append(asyncio.create_task(question(arrives)))
        latencies = await asyncio.gather(*asked)
        rate = (await steps_taken(store) - steps_before) / (time.perf_counter() - began)
        report(f"{RUNS} runs of {load.name}", latencies, f"({len(latencies)} questions, {rate:,.0f} steps/s)")


async def add_old_runs(database: Path, runs: int) -> None:
    """Completed, and in the chat where the questions are asked."""
    async with service_on(database) as (running, _, stopwatch):
        await start_in_chat(running, stopwatch, "old")
    copy_run(database, 1, runs - 1, events=EVENTS_A_RUN)


async def when_idle(folder: str | None) -> None:
    """Each case has a service of its own, and they take turns at each question, so that noise falls on all alike."""
    async with AsyncExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=folder))
        databases = {case: Path(scratch, f"{number}.db") for number, case in enumerate(IDLE_CASES)}
        for (_, old_runs), database in databases.items():
            if old_runs:
                await add_old_runs(database, old_runs)
        asked = {}
        for case, database in databases.items():
            running, _, stopwatch = await stack.enter_async_context(service_on(database))
            asked[case] = stopwatch, await start_in_chat(running, stopwatch, f"parked steps={case[0]}")
        latencies: dict[tuple[int, int], list[float]] = {case: [] for case in IDLE_CASES}
        for index in range(IDLE_QUESTIONS):
            for case in random.sample(IDLE_CASES, len(IDLE_CASES)):
                stopwatch, run = asked[case]
                question = QUESTIONS[index % len(QUESTIONS)].format(run=run.removeprefix("R"))
                await asyncio.sleep(0.002)  # the last service records that its reply went out
                arrives = time.perf_counter()
                latencies[case].append(await stopwatch.ask(question, 1) - arrives)
    empty = statistics.median(latencies[IDLE_CASES[0]])
    print("Question in to reply out, when idle. The target is within 1.5 times the empty database's median")
    for (steps, old_runs), seconds in latencies.items():
        stored = f"{old_runs:,} runs, {old_runs * EVENTS_A_RUN:,} events" if old_runs else "empty"
        report(f"{steps:,} steps, {stored}", seconds, f"{statistics.median(seconds) / empty:.2f} times")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="how long each test under load lasts")
    parser.add_argument("--idle", action="store_true", help="leave out the tests under load")
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk")
    options = parser.parse_args()
    random.seed(1)
    for load in () if options.idle else (IDLE, ASYNC, THREADED, HOGGED, HOGGED_IN_C):
        await under_load(options.folder, options.seconds, load)
    await when_idle(options.folder)


if __name__ == "__main__":
    asyncio.run(main())
