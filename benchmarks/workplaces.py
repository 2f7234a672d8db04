"""Brings a described workplace to life: its tasks are real, and its runs get into their states on the test clock."""

import asyncio
import heapq
import inspect
import tomllib
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal

from handrail import App, Run, Schedule
from handrail.bot.testing.chat import PLACE, Chat
from handrail.bot.testing.clock import ManualClock
from handrail.storage.records.runs import Origin, State
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx

NOW = datetime(2027, 1, 13, 15, tzinfo=UTC).timestamp()
"""Every workplace is described as it is at 15:00 on a Wednesday."""
ASKER = "me"
PROGRESS_REPORTS = 10

_STATES = {"in_doubt": "blocked", "review": "waiting", "question": "waiting", "sleeping": "waiting"}
_TYPES = {"text": str, "number": Decimal}


class Workplace(Chat):
    def __init__(self, path: Path) -> None:
        self.described = described = tomllib.loads(path.read_text(encoding="utf-8"))
        app, roles = App(), dict(described["roles"])
        for task in described["task"]:
            schedule = Schedule(task["schedule"]) if "schedule" in task else None
            app.task(task["goal"], schedule=schedule)(self._function(task))
        operators = {ASKER, *(run["end"]["by"] for run in described["run"] if "by" in run["end"])}
        roles |= {"operator": operators, "member": {run["by"] for run in described["run"]}}
        super().__init__(app, roles=roles, language=described["language"])
        self.clock = ManualClock(NOW - 60 * described["run"][0]["started"] - 1)
        self._agenda: list[tuple[float, int, Callable[[], Awaitable[Any]]]] = []
        self._order = count()
        self._at_work: set[str] = set()

    async def __aenter__(self) -> "Workplace":
        await super().__aenter__()
        scheduled = [task["name"] for task in self.described["task"] if "schedule" in task]
        for name in scheduled:  # Only the runs that are described may exist.
            await self.runtime.pause(name)
        for number, run in enumerate(self.described["run"], start=1):
            self._plan(f"R{number}", run)
        while self.clock.now() < NOW:
            wake = await self._store.read(runs.next_wake)
            moment = min(NOW, wake or NOW, self._agenda[0][0] if self._agenda else NOW)
            self.clock.advance(max(moment - self.clock.now(), 0))
            await self._come_to_rest()
            while self._agenda and self._agenda[0][0] <= self.clock.now():
                await heapq.heappop(self._agenda)[2]()
                await self._come_to_rest()
        for name in scheduled:
            await self.runtime.unpause(name)
        await self._service.catch_up()
        for number, run in enumerate(self.described["run"], start=1):
            status, end = await self.runtime.status(f"R{number}"), run["end"]["state"]
            assert status.state == _STATES.get(end, end), f"R{number} should be {end}, and is {status.state}"
        return self

    async def states(self) -> list[tuple[State, int]]:
        return [(run.state, run.claim) for run in await self._store.read(lambda tx: runs.newest(tx, 100))]

    async def forget_the_conversation(self) -> None:
        def forget(tx: Tx) -> None:
            for table in ("conversations", "forms", "followers", "reminders", "links"):
                tx.execute(f"DELETE FROM {table}")

        await self._store.write(forget)

    def _at(self, moment: float, act: Callable[[], Awaitable[Any]]) -> None:
        heapq.heappush(self._agenda, (moment, next(self._order), act))

    def _plan(self, run_id: str, run: dict[str, Any]) -> None:
        """Put what people do to the run on the agenda."""
        moment, origin, end = NOW - 60 * run["started"], Origin(chat=PLACE.chat), run["end"]
        self._at(
            moment, lambda: self.runtime.start(run["task"], run.get("inputs"), actor=f"test:{run['by']}", origin=origin)
        )
        for step in run.get("steps", ()):
            moment += 60 * step.get("minutes", 0)
            if "approved_by" in step:
                self._at(moment + 0.01, partial(self._approve, run_id, step["approved_by"]))
        if end["state"] == "stopped":
            self._at(moment + 60 * end.get("minutes", 1), lambda: self.runtime.stop(run_id, actor=f"test:{end['by']}"))

    async def _approve(self, run_id: str, person: str) -> None:
        [wait] = (await self.runtime.status(run_id)).waiting_for
        assert wait.review
        await self.runtime.approve(run_id, wait.review.id, actor=f"test:{person}")

    async def _come_to_rest(self) -> None:
        def is_busy(tx: Tx) -> bool:
            going = [run for run in runs.under_way(tx) if run.stop or f"R{run.id}" not in self._at_work]
            return bool(going or runs.due(tx, self.clock.now(), 1))

        await asyncio.sleep(0)
        while await self._store.read(is_busy):
            await asyncio.sleep(0.001)

    async def _work(self, run_id: str, seconds: float) -> None:
        done = asyncio.Event()

        async def finish() -> None:
            self._at_work.discard(run_id)
            done.set()

        self._at(self.clock.now() + seconds, finish)
        self._at_work.add(run_id)
        await done.wait()

    def _function(self, task: dict[str, Any]) -> Any:
        async def function(run: Run, **_: Any) -> Any:
            described = self.described["run"][int(run.id[1:]) - 1 :]
            return await self._perform(run, described[0]) if described else None

        kinds = {
            name: Literal[tuple(kind)] if isinstance(kind, list) else _TYPES[kind]
            for name, kind in task.get("inputs", {}).items()
        }  # type: ignore[misc]
        parameters = [
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=kind)
            for name, kind in ({"run": Run} | kinds).items()
        ]
        function.__name__, function.__doc__, function.__annotations__ = task["name"], task.get("description"), kinds
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return function

    async def _perform(self, run: Run, described: dict[str, Any]) -> Any:
        async def work(seconds: float) -> None:
            await self._work(run.id, seconds)

        async def change(_: object) -> str:
            await work(seconds)
            return str(step["receipt"])

        async def fail(error: str) -> None:
            raise RuntimeError(error)

        async def time_out(_: object) -> None:
            raise TimeoutError

        async def make_progress(done: float, total: float) -> None:
            seconds = (NOW - 5 - self.clock.now()) / PROGRESS_REPORTS
            for report in range(PROGRESS_REPORTS + 1):
                run.progress(round(done * report / PROGRESS_REPORTS), total)
                await self._work(run.id, seconds if report < PROGRESS_REPORTS else NOW)

        for step in described.get("steps", ()):
            seconds = 60 * step.get("minutes", 0)
            if "approved_by" in step:
                await run.review(step["name"], described["task"], by=step["role"], allow_self=True)
            elif "receipt" in step:
                await run.act(step["name"], change, timeout=None)
            else:
                await run.step(step["name"], work, seconds)
        end = described["end"]
        match end["state"]:
            case "failed":
                await run.step(end["step"], fail, end["error"])
            case "in_doubt":
                await run.act(end["step"], time_out)
            case "review":
                await run.review(end["step"], described["task"], by=end["role"], allow_self=True)
            case "question":
                await run.ask(end["step"], end["text"])
            case "sleeping":
                await run.sleep(end["step"], 60 * end["minutes"])
            case "running" if "total" in end:
                await run.step(end["step"], make_progress, end["done"], end["total"])
            case "running" | "stopped":
                await run.step(end["step"], work, NOW)
        return end.get("result")
