"""The record of refused attempts stays within its limits, and still counts every attempt."""

from dataclasses import replace

from handrail.bot.access.people import People
from handrail.bot.maintenance.retention import DAY, prune
from handrail.bot.settings.schema import Retention
from handrail.runtime.refusals import MOST_WAITING, RefusalLog
from handrail.storage.records.refusals import Grounds, RefusalRecord, Way
from handrail.storage.store import Store
from handrail.storage.tables import refusals
from tests.support.refusals import exported, refused

WRONG_TOKEN = RefusalRecord(Grounds.WRONG_TOKEN, "start", way=Way.API)


def lacking(person, task):
    return RefusalRecord(Grounds.NO_ROLE, "run", task=task, person=person)


async def test_a_flood_pushes_out_only_its_own_kind_and_is_still_counted(database, clock, monkeypatch):
    monkeypatch.setattr(refusals, "MOST_ROWS", {True: 5, False: 3})
    monkeypatch.setattr(refusals, "ROWS_A_DAY", 2)
    async with Store.open(database) as store:
        log = RefusalLog(store, clock, People({"member": ["ann", "bob"]}))
        await log.record(lacking("ann", "=deploy"))
        for number in range(10):
            await log.record(lacking("bob", f"task{number}"))
            await log.record(lacking(f"stranger{number}", "deploy"))
        assert await refused(store, "person task reason attempts") == [
            "ann '=deploy no_role 1",
            "bob task0 no_role 1",
            "bob task1 no_role 1",
            "bob overflow 8",
            "dropped 7",
            *(f"stranger{number} deploy no_role 1" for number in (7, 8, 9)),
        ]

        clock.advance(DAY)
        for request in ("a", "b", "a"):
            await log.record(lacking("bob", "task0"), request)
        [today] = await exported(store, since=clock.now() - 1)
        assert (today["task"], today["attempts"]) == ("task0", "2")

        await prune(store, clock.now() + 31 * DAY, Retention())
        assert set(await refused(store, "is_member")) == {"yes"}
        await prune(store, clock.now() + 31 * DAY, Retention(runs_days=31))
        assert await refused(store, "person attempts") == ["bob 2"]


async def test_a_burst_of_wrong_tokens_is_a_few_rows_in_one_commit(database, clock):
    async with Store.open(database) as store:
        log = RefusalLog(store, clock, People({}))
        for number in range(300):
            log.count(replace(WRONG_TOKEN, place=f"192.0.2.{number % 100}"))
    async with Store.open(database) as store:
        assert await refused(store, "reason attempts") == [
            *["wrong_token 3"] * MOST_WAITING,
            f"overflow {300 - 3 * MOST_WAITING}",
        ]
