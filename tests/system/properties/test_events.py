"""Publish, repeat, stop, rewind, fork and crash, in any order. Each run gets each event of its key once, in order."""

import asyncio
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from handrail import App, Expired, RequestRefused
from handrail.runtime.app import tasks_of
from handrail.runtime.roles import Unrestricted
from handrail.runtime.state.takeovers import TakeoverPolicy
from tests.system.properties.process import Clock, Died, Process
from tests.system.properties.test_any_order import EXAMPLES, SEED, STEPS

KEYS, LAST = (1, 2), "last"

app = App()


@app.task("One after another")
async def in_a_loop(run, key: str):
    got = []
    while LAST not in got:
        with suppress(Expired):
            got.append(await run.wait_for("ci", key=key, expires=60))
    return [got]


@app.task("One a round")
async def in_rounds(run, key: str, got: tuple[str, ...] = ()):
    got = [*got, await run.wait_for("ci", key=key)]
    return [got] if LAST in got else await run.next_round(got=got)


@app.task("Each item gets them all")
async def in_a_batch(run, key: str):
    async def item(run, _):
        return await in_a_loop(run, key)

    return [each.result[0] for each in await run.each("items", ["a", "b"], item)]


@app.task("Against a timer")
async def in_a_race(run, key: str):
    got = []
    while LAST not in got:
        wait, timer = asyncio.ensure_future(run.wait_for("ci", key=key)), asyncio.ensure_future(run.sleep("tick", 60))
        done, pending = await asyncio.wait([wait, timer], return_when=asyncio.FIRST_COMPLETED)
        for loser in pending:
            loser.cancel()
        got += [wait.result()] if wait in done else []
    return [got]


keys, picks = st.sampled_from(KEYS), st.integers(0, 20)


class Events(RuleBasedStateMachine):
    def __init__(self, path):
        super().__init__()
        self.path, self.clock, self.complaints = path, Clock(), []
        self.runs, self.published = {}, []
        self.boot()

    def boot(self):
        tasks = tasks_of(app)
        self.process = Process(self.path, self.clock, tasks, Unrestricted(), TakeoverPolicy(), self.complaints.append)
        self.runtime, self.call = self.process.runtime, self.process.call

    def send(self, key, value):
        return self.runtime.publish("ci", key, value, request_id=f"{key} {value}")

    @rule(task=st.sampled_from(sorted(tasks_of(app))), key=keys)
    def start(self, task, key):
        self.runs[self.call(self.runtime.start(task, {"key": str(key)}))] = key

    @rule(key=keys, crash_after=st.none() | st.integers(0, 12))
    def publish(self, key, crash_after):
        """The sender of an event that was not acknowledged sends it again."""
        self.published.append(event := (key, f"e{len(self.published)}"))
        if crash_after is not None:

            async def send_and_die():
                sending = asyncio.ensure_future(self.send(*event))
                for _ in range(crash_after):
                    await asyncio.sleep(0)
                self.process.die()
                await sending

            with suppress(Died):
                self.call(send_and_die())
            self.crash()
        self.call(self.send(*event))

    @precondition(lambda self: self.published)
    @rule(pick=picks)
    def redeliver(self, pick):
        assert self.call(self.send(*self.published[pick % len(self.published)])) == 0

    @precondition(lambda self: self.runs)
    @rule(pick=picks, control=st.sampled_from(["stop", "resume", "rewind", "fork"]), to=st.sampled_from([None, "ci"]))
    def steer(self, pick, control, to):
        run = list(self.runs)[pick % len(self.runs)]
        with suppress(RequestRefused):
            if control == "fork":
                self.runs[self.call(self.runtime.fork(run, to, both_may_act=True))] = self.runs[run]
            else:
                self.call(getattr(self.runtime, control)(run, *[to] * (control == "rewind")))

    @rule(turns=st.integers(1, 40))
    def go_on(self, turns):
        self.process.turn(turns)

    @rule(seconds=st.sampled_from([0, 1, 61]))
    def time_passes(self, seconds):
        self.process.settle()
        self.clock.advance(seconds)

    @rule()
    def crash(self):
        self.process.bury()
        self.boot()

    def teardown(self):
        try:
            self.finish()
        finally:
            self.process.bury()

    def finish(self):
        """No time passes here, so a run whose wake-up was lost cannot be rescued by its own timer."""
        for key in KEYS:
            self.call(self.send(key, LAST))
        self.process.settle()
        for run, key in self.runs.items():
            status = self.call(self.runtime.status(run))
            if status.state == "stopped" or (status.reason and status.reason.cause == "crash_loop"):
                self.call(self.runtime.resume(run))
                self.process.settle()
                status = self.call(self.runtime.status(run))
            assert status.state == "completed", (run, status.reason, status.waiting_for)
            for got in status.result:
                assert got == [*(value for its_key, value in self.published if its_key == key), LAST], run
        assert not self.complaints


@pytest.mark.slow
@pytest.mark.sqlite
def test_every_run_gets_each_event_once_and_in_order(empty_database):
    numbers = count()

    def machine():
        return Events(Path(shutil.copy(empty_database, empty_database.with_name(f"{next(numbers)}.db"))))

    limits = {"max_examples": EXAMPLES, "stateful_step_count": STEPS, "suppress_health_check": list(HealthCheck)}
    limits["phases"] = [Phase.generate]  # shrinking would outlast the time limit
    run_state_machine_as_test(seed(SEED)(machine), settings=settings(deadline=None, database=None, **limits))


@pytest.mark.slow
@pytest.mark.sqlite
@pytest.mark.parametrize("turns", range(8, 16))
def test_a_crash_just_after_a_wait_has_lost_a_race_does_not_strand_its_event(empty_database, turns):
    steps = Events(empty_database)
    steps.start("in_a_race", key=1)
    steps.time_passes(61)
    steps.publish(1, crash_after=None)
    steps.publish(1, crash_after=turns)
    steps.teardown()
