"""Undo, stop, resume, rewind, fork, crash and time, in any order. The fleet judges each write as it arrives."""

import asyncio
import shutil
from contextlib import suppress
from itertools import count

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from handrail import App, NotApplied
from handrail.runtime.app import tasks_of
from handrail.runtime.errors import RequestRefused
from handrail.runtime.roles import Unrestricted
from handrail.runtime.state.takeovers import TakeoverPolicy
from handrail.runtime.status import status_of
from handrail.storage.tables import runs
from tests.system.properties.process import Clock, Died, Process
from tests.system.properties.test_any_order import search

REGIONS = ["db", "us", "eu", "ap"]
FAULTS = ["none", "none", "slow", "answer lost", "request lost", "refused", "crash before", "crash after"]
LONGEST_WAY_OUT = 40

numbers = count()


class Fleet:
    def __init__(self, clock, complain):
        self.process = None
        self.faults = []
        self.is_healthy = self.can_look_up = self.is_all_in_reach = True
        self.deployed = {}
        """The key of each region's deploy that stands."""
        self.landed = set()
        self._clock, self._complain = clock, complain

    async def deploy(self, action, region):
        def land():
            if region in self.deployed:
                self._complain(f"{region} was deployed twice")
            self.deployed[region] = action.key

        await self._write(action, land)
        return action.key

    async def revert(self, action, receipt, region):
        def land():
            if self.deployed.get(region) != receipt:
                return self._complain(f"{region} was reversed twice, or without having been deployed")
            if region == "db" and len(self.deployed) > 1 and self.is_all_in_reach:
                self._complain("db was reversed before what followed it")
            del self.deployed[region]

        await self._write(action, land)

    async def find(self, action, region):
        if not self.can_look_up:
            raise PermissionError("down")
        return action.key if action.key in self.landed else None

    async def smoke(self):
        return self.is_healthy

    async def _write(self, action, land):
        process, fault = self.process, self.faults.pop(0) if self.faults else "none"
        process.require_alive()
        if fault == "refused":
            raise NotApplied("frozen", retry=False)
        if fault == "slow":
            await self._clock.sleep(5)
        if fault not in ("request lost", "crash before"):
            land()
            self.landed.add(action.key)
        if fault.startswith("crash"):
            process.die()
        process.require_alive()
        if fault.endswith("lost"):
            raise ConnectionError("no answer")


def releases(fleet):
    app = App()

    async def to_region(run, region):
        await run.act("deploy", fleet.deploy, region, check=fleet.find, undo=fleet.revert, undo_check=fleet.find)

    @app.task("Release")
    async def release(run):
        async with run.resource("prod"):
            await run.act("migrate", fleet.deploy, "db", check=fleet.find, undo=fleet.revert, undo_check=fleet.find)
            await run.each("regions", REGIONS[1:], to_region, limit=2)
            await run.sleep("bake", 20)
            await run.verify("smoke", fleet.smoke, otherwise="undo")

    return tasks_of(app)


class AnyUndo(RuleBasedStateMachine):
    def __init__(self, empty_database):
        super().__init__()
        self.path = shutil.copy(empty_database, empty_database.with_name(f"{next(numbers)}.db"))
        self.complaints, self.clock = [], Clock()
        self.fleet = Fleet(self.clock, self.complaints.append)
        self.boot()

    def boot(self):
        given = releases(self.fleet), Unrestricted(), TakeoverPolicy(), self.complaints.append
        self.process = self.fleet.process = Process(self.path, self.clock, *given)

    def do(self, act, *, settles=True):
        with suppress(RequestRefused, Died):
            self.process.call(act(self.process.runtime))
        while True:
            with suppress(Died):
                self.process.settle() if settles else self.process.turn(6)
            if not self.process.dead:
                return
            self.process.bury()
            self.boot()

    @property
    def statuses(self):
        return self.process.peek(lambda tx: [status_of(tx, run) for run in runs.newest(tx, 100)])

    @property
    def newest(self):
        return self.statuses[0]

    @initialize(faults=st.lists(st.sampled_from(FAULTS), max_size=10), is_healthy=st.booleans())
    def start(self, faults, is_healthy):
        self.fleet.faults, self.fleet.is_healthy = faults, is_healthy
        self.do(lambda runtime: runtime.start("release"))

    @rule(control=st.sampled_from(["undo", "undo", "stop", "resume"]), age=st.integers(0, 1), settles=st.booleans())
    def steer(self, control, age, settles):
        run = self.statuses[: age + 1][-1].id
        self.do(lambda runtime: getattr(runtime, control)(run), settles=settles)

    @rule(control=st.sampled_from(["rewind", "fork"]))
    def go_back(self, control):
        """What a rewind leaves behind remains, and so older actions may be reversed under it."""
        self.fleet.is_all_in_reach = False
        self.do(lambda runtime: getattr(runtime, control)(self.newest.id))

    @rule(seconds=st.sampled_from([1, 6, 21, 80]))
    def time_passes(self, seconds):
        self.clock.advance(seconds)
        self.do(lambda _: asyncio.sleep(0))

    @rule()
    def crash(self):
        self.process.die()
        self.do(lambda _: asyncio.sleep(0))

    @rule(can_look_up=st.booleans(), faults=st.lists(st.sampled_from(FAULTS), max_size=3))
    def weather(self, can_look_up, faults):
        self.fleet.can_look_up, self.fleet.faults = can_look_up, faults

    @invariant()
    def no_write_is_wrong_and_none_is_falsely_shown_as_undone(self):
        assert not self.complaints
        for status in self.statuses:
            undone = status.undo.undone.items if status.undo else []
            assert not {item.key for item in undone} & set(self.fleet.deployed.values())
        if (status := self.newest).state == "closed" and status.undo and status.undo.is_whole:
            assert not self.fleet.deployed

    def teardown(self):
        """Once the faults end, an undo that has begun gets to its end, and says truly what remains."""
        try:
            self.weather(True, [])
            for _ in range(LONGEST_WAY_OUT):
                if not (status := self.newest).undo or status.state == "closed":
                    break
                self.steer("resume", 0, True)
                self.time_passes(80)
            else:
                raise AssertionError(f"the undo is stuck: {status.state} {status.reason}")
            assert not self.complaints
            if status.undo:
                assert {item.key for item in status.undo.remaining.items} == set(self.fleet.deployed.values())
        finally:
            self.process.bury()


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_nothing_is_reversed_twice_or_without_having_happened(empty_database, caplog):
    search(lambda: AnyUndo(empty_database), caplog, steps=25)
