"""How long does each kind of search take with a million runs stored?

Each time is for a page of runs or a count, from the call to the records, on the connection that answers use.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from stored_runs import BUSY_CHAT, BUSY_PERSON, DAY, NOW, QUIET_CHAT, QUIET_PERSON, REVIEWERS, filled

from handrail.bot.maintenance.copy import copy_into
from handrail.storage.database import Database, database_at
from handrail.storage.records.runs import State
from handrail.storage.sqlite.database import SqliteFile
from handrail.storage.store import Store
from handrail.storage.tables import runs, search, search_index, waits
from handrail.storage.tables.search import Filter, Scope
from handrail.storage.transaction import Operation

Timer = Callable[[], float]

PAGE, MOST_COUNTED, UNINDEXED = 10, 1000, 30
SCOPES = {
    "every run": None,
    "busy chat": Scope([BUSY_CHAT], BUSY_PERSON, [BUSY_PERSON, "member", REVIEWERS]),
    "quiet chat": Scope([QUIET_CHAT], QUIET_PERSON, [QUIET_PERSON, "member"]),
}


def filters(count: int) -> dict[str, Callable[[], Filter]]:
    """Each call makes a filter of its kind. They vary, so that a search does not only read what the last one cached."""
    chance = random.Random(1)
    pick, number = chance.choice, partial(chance.randrange, 1, count)

    def a_week(words: str = "") -> Filter:
        return Filter(words, since=(since := NOW - chance.uniform(7, 365) * DAY), until=since + 7 * DAY)

    return {
        "no filter": Filter,
        "an identifier": lambda: Filter(pick(["ORD-{}", "re_{}", "{}"]).format(number())),
        "an address or a version": lambda: Filter(pick([f"ann{number() % 9999}@example.com", f"v2.{number() % 50}.1"])),
        "a common word": lambda: Filter(pick(["refunds", "succeeded", "deployed", "order"])),
        "several common words": lambda: Filter(pick(["refund order broken", "deploy api to production"])),
        "Chinese": lambda: Filter(pick(["退款", "款", "张伟 退款", "客户退款", f"订单ORD-{number()}"])),
        "an unknown word": lambda: Filter(f"zebra{number()}"),
        "common words, never together": lambda: Filter(pick(["refund deploy", "succeeded erp", "退款 发票"])),
        "a state": lambda: Filter(states=[pick([State.FAILED, State.COMPLETED, State.HELD])]),
        "a task, a state and a word": lambda: Filter("production", [State.FAILED], ["deploy"]),
        "a task without that word": lambda: Filter("refund", tasks=["deploy"]),
        "a requester": lambda: Filter(requester=pick([BUSY_PERSON, QUIET_PERSON, "telegram:300"])),
        "failed today": lambda: Filter(states=[State.FAILED], since=NOW - chance.random() * DAY),
        "started this month": lambda: Filter(started_since=NOW - chance.uniform(1, 31) * DAY),
        "some week": a_week,
        "some week, and a word": lambda: a_week("refund"),
        "half a year, matching nothing": lambda: Filter("refund deploy", since=NOW - chance.uniform(150, 210) * DAY),
        "a time with no runs": lambda: pick([Filter(since=NOW + 1), Filter(until=NOW - 400 * DAY)]),
    }


async def timed(store: Store, make: Callable[[], Operation[object]], repeats: int, timer: Timer) -> str:
    times = []
    for _ in range(repeats):
        operation, began = make(), timer()
        await store.quick_read(operation)
        times.append((timer() - began) * 1000)
    return f"{statistics.median(times):.1f} / {statistics.quantiles(times, n=100, method='inclusive')[98]:.1f}".rjust(
        14
    )


async def measure(database: Database, count: int, repeats: int, timer: Timer) -> None:
    async def row(name: str, make: Callable[[Scope | None], Operation[object]]) -> None:
        cells = [await timed(store, partial(make, scope), repeats, timer) for scope in SCOPES.values()]
        print(f"  {name:<32}", *cells)

    queries = {
        f"Find {PAGE}": partial(search.find, limit=PAGE),
        f"Count up to {MOST_COUNTED:,}": partial(search.count, most=MOST_COUNTED),
        "Count by state": partial(search.count_by_state, most=MOST_COUNTED),
    }
    async with Store.open(database) as store:
        # In a running service, the latest changes are not in the index yet.
        await store.write(lambda tx: [search_index.mark_changed(tx, run.id) for run in runs.newest(tx, UNINDEXED)])
        print(f"p50 / p99 of {repeats} searches, in ms, with {count:,} runs stored")
        for title, query in queries.items():
            print(f"{title:<34}", *(f"{name:>14}" for name in SCOPES))
            for name, make in filters(count).items():
                await row(name, lambda scope, query=query, make=make: partial(query, scope=scope, wanted=make()))
        print(f"The longest waits, of {(await store.read(lambda tx: waits.longest(tx, None, 0))).total:,}")
        for name, person in {"for anyone": None, "for a reviewer": waits.Person("telegram:3", [REVIEWERS])}.items():
            await row(name, lambda scope, person=person: partial(waits.longest, scope=scope, limit=PAGE, person=person))


async def fill_and_measure(folder: Path, count: int, repeats: int, postgres: str | None, timer: Timer) -> None:
    database: Database = SqliteFile(await filled(folder, count))
    if postgres:
        source, database = database, database_at(postgres)
        async with Store.open(database) as store:
            is_empty = not await store.read(lambda tx: runs.newest(tx, 1))
        if is_empty:
            await copy_into(database, source)
    await measure(database, count, repeats, timer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a folder in which the filled database is kept for the next time")
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--postgres", metavar="URL", help="measure there; the runs are copied in if it has none")
    parser.add_argument("--cpu", action="store_true", help="give CPU time, for SQLite on a machine that is busy")
    options = parser.parse_args()
    timer = time.process_time if options.cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.cache or Path(scratch)
        asyncio.run(fill_and_measure(folder, options.runs, options.repeats, options.postgres, timer))


if __name__ == "__main__":
    main()
