"""How long does staff wait for an answer, with 10,000 guests and 500 open cases, and in a flood?

The whole service runs on a real database file, with its worker process and the default limits. It needs Linux. The
platform is an adapter with no network. It has Telegram's rates, except that the operators' channel has Slack's, which
leave room for more questions there.
"""

import argparse
import asyncio
import os
import random
import sqlite3
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing
from itertools import count, cycle
from math import inf
from pathlib import Path

from answers import WARM_UP_SECONDS, Stopwatch, message_ids, report
from copies import copy_run
from processes import cpu_seconds

from handrail.adapters.adapter import Rate
from handrail.adapters.messages import Card, Message, Place
from handrail.bot.service.interpreter import exempt_start_up_from_collection
from handrail.bot.service.service import Service
from handrail.bot.settings.schema import Settings
from handrail.bot.settings.task_files import load_tasks
from handrail.runtime.base.clock import SystemClock
from handrail.runtime.task import CASE_TASK
from handrail.storage.store import Store

CHANNEL, STAFF, FIRST_GUEST = "telegram:-1", [f"telegram:{number}" for number in range(1, 21)], 1000
IN_PRIVATE_A_SECOND, IN_THE_CHANNEL_EVERY = 10, 1.5
GUESTS_A_SECOND, FLOOD_A_SECOND = 15, 500
CLAIMED = 20
FIRST_MESSAGE = "My mug arrived broken"
QUESTIONS = ("status R{run}", "runs", "runs waiting", "where is R{run} now?", "is anything stuck?")
GUESTS_WRITE = ("Any news on my order?", "It was a present for my sister", "我的订单到哪了", "status", "1001")


class Desk(Stopwatch):
    """An adapter that times replies in private chats too."""

    def __init__(self) -> None:
        super().__init__()
        self.is_paced = self.is_channel_paced = False
        self.posts = 0
        self._private: defaultdict[str, deque[asyncio.Future[float]]] = defaultdict(deque)

    async def write(self, sender: str, text: str) -> None:
        ref = str(next(message_ids))
        message = Message(id=ref, place=Place(sender), sender=sender, private=True, ref=ref, text=text, addressed=True)
        await (await self.accept)(message)

    async def ask_in_private(self, sender: str, text: str) -> float:
        self._private[sender].append(reply := asyncio.get_running_loop().create_future())
        await self.write(sender, text)
        return await reply

    async def send(self, place: Place, part: Card, *, key: str, reply_to: str = "") -> str:
        self.posts += 1
        if replies := self._private.get(place.chat):
            replies.popleft().set_result(time.perf_counter())
        return await super().send(place, part, key=key, reply_to=reply_to)

    async def is_member(self, person: str, chat: str) -> bool:
        """Staff are all in the channel, so their private chats get nothing but answers."""
        return person in STAFF

    def rates(self, place: Place, *, editing: bool) -> Sequence[Rate]:
        if not (self.is_paced or (place.chat == CHANNEL and self.is_channel_paced)):
            return []
        own = Rate.at_most(f"{place.chat} edits" if editing and place.chat == CHANNEL else place.chat, 60, 60, burst=5)
        return [own, Rate.at_most("all", 30, 1, burst=10)]


def guest(number: int) -> str:
    return f"telegram:{FIRST_GUEST + number}"


@asynccontextmanager
async def service_on(database: Path) -> AsyncIterator[tuple[Service, Desk]]:
    tasks = [str(Path(__file__).with_name("guest_workload.py"))]
    settings = Settings(
        database=database,
        tasks=tasks,
        roles={"operator": STAFF},
        channels={"operator": CHANNEL},
        guests={"platforms": ["telegram"]},
    )
    async with Store.open(database) as store:
        service = Service(store, SystemClock(), settings, load_tasks(settings), [desk := Desk()], supervised=True)
        async with service.running():
            yield service, desk


async def add_waiting_guests(database: Path, guests: int) -> None:
    """One guest writes, and is asked a question. The others get a copy of that run."""
    async with service_on(database) as (service, desk):
        await desk.write(guest(0), FIRST_MESSAGE)
        await service.catch_up()
        await service.runtime.wait("R1")
        await service.catch_up()
    own = f"'telegram:' || ({FIRST_GUEST} + i)"
    theirs = {"requester": own, "starter": own, "guest_origin": f"replace(guest_origin, '{guest(0)}', {own})"}
    copy_run(database, 1, guests - 1, changed=theirs | {"unindexed": "1"})
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("PRAGMA journal_mode = WAL")
        for table in ("links", "cards", "open_cards"):
            db.execute(f"UPDATE {table} SET chat = (SELECT requester FROM runs WHERE id = run_id)")
        db.execute("INSERT OR IGNORE INTO guest_chats SELECT requester, requester, created_at FROM runs")


async def add_cases(service: Service, desk: Desk, guests: range) -> None:
    """The first few are claimed. Most of the others' packages are still queued for the channel while staff ask."""
    for number in guests:
        desk.is_channel_paced = number not in guests[:CLAIMED]
        case = await service.runtime.start(CASE_TASK, {"text": FIRST_MESSAGE}, actor=guest(number))
        await service.runtime.wait(case)
        if number in guests[:CLAIMED]:
            await service.runtime.claim(case, actor=STAFF[0])
            await service.catch_up()
    await asyncio.sleep(WARM_UP_SECONDS)
    desk.is_paced = True


async def at_times(gaps: Iterator[float], seconds: float, do: Callable[[float], Awaitable[None]]) -> int:
    """Each is given the time when it was due, so that a busy event loop counts against us. Returns how many."""
    due = began = time.perf_counter()
    async with asyncio.TaskGroup() as group:
        for done, gap in enumerate(gaps):
            if (due := due + gap) > began + seconds:
                return done
            if (early := due - time.perf_counter()) > 0:
                await asyncio.sleep(early)
            group.create_task(do(due))
    raise AssertionError("the gaps have no end")


def at_random(a_second: float) -> Iterator[float]:
    return (random.expovariate(a_second) if a_second else inf for _ in count())


async def measure(name: str, desk: Desk, seconds: float, guests: int, a_second: int, writer: Callable[[], str]) -> None:
    waits: defaultdict[str, list[float]] = defaultdict(list)
    staff, posts_before, cpu_before = cycle(STAFF[1:]), desk.posts, cpu_seconds(os.getpid())

    async def ask(where: str, send: Callable[[str], Awaitable[float]], due: float) -> None:
        question = random.choice(QUESTIONS)
        wait = await send(question.format(run=random.randint(1, guests))) - due
        for key in ("all", where, question.format(run=42)):
            waits[key].append(wait)

    written, *_ = await asyncio.gather(
        at_times(at_random(a_second), seconds, lambda _: desk.write(writer(), random.choice(GUESTS_WRITE))),
        at_times(
            (random.uniform(0.5, 1.5) / IN_PRIVATE_A_SECOND for _ in count()),
            seconds,
            lambda due: ask("in private", lambda text: desk.ask_in_private(next(staff), text), due),
        ),
        at_times(
            cycle([IN_THE_CHANNEL_EVERY]),
            seconds,
            lambda due: ask("in the channel", lambda text: desk.ask(text, 1), due),
        ),
    )
    load = f"{(cpu_seconds(os.getpid()) - cpu_before) / seconds:.0%} of a core"
    print(f"{name}: {written:,} messages from guests, {desk.posts - posts_before:,} posts, {load}")
    for key, each in sorted(waits.items(), key=lambda item: -len(item[1])):
        report(f"  {key}", each, f"({len(each)} questions)")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guests", type=int, default=10_000)
    parser.add_argument("--cases", type=int, default=500, help="how many of the guests have an open case")
    parser.add_argument("--seconds", type=float, default=40, help="how long each load lasts")
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk")
    options = parser.parse_args()
    guests, cases, seconds = options.guests, options.cases, options.seconds
    random.seed(1)
    with_a_case = range(guests - cases, guests)
    loud = cycle(with_a_case[CLAIMED : CLAIMED + 10])

    def known() -> str:
        """A third of the messages are from guests with a case."""
        return guest(random.choice(with_a_case if random.random() < 1 / 3 else range(guests)))

    def flooding() -> str:
        """Half are from newcomers, and most of the rest from ten guests who never stop."""
        chance = random.random()
        return guest(guests + next(message_ids)) if chance < 0.5 else guest(next(loud)) if chance < 0.97 else known()

    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        await add_waiting_guests(database := Path(scratch) / "bench.db", guests - cases)
        async with service_on(database) as (service, desk):
            exempt_start_up_from_collection()
            await add_cases(service, desk, with_a_case)
            print(f"Staff's question in to reply out, with {guests:,} guests and {cases:,} open cases")
            print("The target is under 50 ms at p99")
            await measure("While guests are silent", desk, seconds / 4, guests, 0, known)
            await measure("Within the limits", desk, seconds, guests, GUESTS_A_SECOND, known)
            await measure("In a flood", desk, seconds, guests, FLOOD_A_SECOND, flooding)
            print("Health:", "; ".join((await service.health())[0]) or "no problem")


if __name__ == "__main__":
    asyncio.run(main())
