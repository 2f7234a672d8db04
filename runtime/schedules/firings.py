"""What becomes of each of a schedule's times. Its run and the next time commit together, so none fires twice."""

from collections.abc import Callable, Mapping
from itertools import islice, takewhile
from typing import Any

from pydantic import BaseModel

from handrail.runtime.controls.start import create
from handrail.runtime.ids import run_name
from handrail.runtime.roles import SCHEDULE
from handrail.runtime.schedule import Schedule, times_after, timing_of
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.notices import record_notice
from handrail.runtime.task import Prepared, Task
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause, Firing, Origin, Reason, RunRecord, State, Timestamp
from handrail.storage.records.schedules import ScheduleRecord
from handrail.storage.tables import actions, runs, schedules
from handrail.storage.transaction import Tx

GRACE = 600.0
"""A firing that is late by no more than this many seconds still happens, so that a restart skips nothing."""
MOST_COUNTED = 10_000


class ScheduleStatus(BaseModel):
    task: str
    goal: str
    cron: str
    tz: str
    next_at: Timestamp
    paused_by: str
    queued: bool
    skipped: int
    """The number of firings skipped because the last run has not ended."""
    last_run: str | None
    last_state: State | None
    last_reason: Reason | None


def register(tasks: Mapping[str, Task], now: float, tx: Tx) -> None:
    """Stores the tasks' schedules. One that is new, or whose timing has changed, starts from now and misses nothing."""
    known = {record.task: record.timing for record in schedules.every(tx)}
    for name in known.keys() | tasks.keys():
        schedule = tasks[name].schedule if name in tasks else None
        if (timing := timing_of(schedule) if schedule else "") != known.get(name, ""):
            schedules.set_timing(tx, name, timing, next(times_after(schedule, now)) if schedule else 0)


def set_paused(task: Task, paused_by: str, now: float, tx: Tx) -> None:
    assert task.schedule
    record = schedules.find(tx, task.name)
    if record is None or (record.paused_by and record.next_at <= now):
        schedules.set_timing(tx, task.name, timing_of(task.schedule), next(times_after(task.schedule, now)))
    schedules.update(tx, task.name, paused_by=paused_by, **{"queued_at": None} if paused_by else {})


def statuses(tasks: Mapping[str, Task], now: float, tx: Tx) -> list[ScheduleStatus]:
    """Returns the status of every schedule, with the next to fire first and paused ones last."""
    found, records = [], {record.task: record for record in schedules.every(tx)}
    for name, task in tasks.items():
        if schedule := task.schedule:
            record = records.get(name)
            last = runs.get(tx, record.run_id) if record and record.run_id else None
            is_current = record and record.timing == timing_of(schedule) and record.next_at > now
            found.append(
                ScheduleStatus(
                    task=name,
                    goal=task.scheduled.goal if task.scheduled else task.goal,
                    skipped=record.skipped if record and last and not last.state.final else 0,
                    cron=schedule.cron,
                    tz=str(schedule.tz),
                    next_at=record.next_at if record and is_current else next(times_after(schedule, now)),
                    paused_by=record.paused_by if record else "",
                    queued=bool(record and record.queued_at),
                    last_run=run_name(last.id) if last else None,
                    last_state=last.state if last else None,
                    last_reason=last.reason if last else None,
                )
            )
    return sorted(found, key=lambda each: (bool(each.paused_by), each.next_at))


class Firer:
    """Starts, queues or skips the due firings of one schedule, inside one transaction."""

    def __init__(
        self, tx: Tx, task: Task, record: ScheduleRecord, chat: Callable[[], Origin | None], now: float
    ) -> None:
        assert task.schedule and task.scheduled
        self._tx = tx
        self._task = task
        self._schedule: Schedule = task.schedule
        self._prepared: Prepared = task.scheduled
        self._record = record
        self._chat = chat
        self._now = now

    def on_timer(self) -> None:
        record, now = self._record, self._now
        if record.queued_at is not None and not self._in_the_way():
            self._start(record.queued_at, late=False)
        if record.next_at > now:
            return
        first = record.next_at
        self._update(next_at=next(times_after(self._schedule, now)))
        if record.paused_by:
            return
        missed, latest = self._passed_since(first)
        if missed and self._schedule.missed == "once":
            return self._fire(latest, missed=missed)
        if missed:
            self._skip(first, Cause.MISSED, count=missed, first=first, tz=str(self._schedule.tz))
        if now - latest <= GRACE:
            self._fire(latest)

    def _passed_since(self, first: float) -> tuple[int, float]:
        """Returns how many firings have been missed, and the time of the latest that has passed."""
        later = takewhile(lambda at: at <= self._now, times_after(self._schedule, first))
        passed = [first, *islice(later, MOST_COUNTED - 1)]
        return sum(self._now - at > GRACE for at in passed), passed[-1]

    def _fire(self, at: float, missed: int = 0) -> None:
        if not (other := self._in_the_way()):
            run = self._start(at, late=bool(missed))
            if missed:
                detail = {"count": missed, "at": at, "tz": str(self._schedule.tz)}
                record_notice(self._tx, run, EventKind.LATE, self._now, detail)
        elif self._schedule.overlap == "queue" and self._record.queued_at is None:
            self._update(queued_at=at)
        else:
            if not self._record.skipped:  # once for each run that is in the way, not once a minute
                self._skip(at, Cause.OVERLAPPED, other=run_name(other))
            self._update(skipped=self._record.skipped + 1)

    def _in_the_way(self) -> int | None:
        tx, last, unique = self._tx, self._record.run_id, self._prepared.unique_key
        for same in runs.unfinished(tx, self._task.name, unique):
            return same.id
        if action := actions.left_unknown(tx, self._task.name, unique):
            return action.run_id
        while last and (fork := runs.latest_fork(tx, last)):
            last = fork.id
        return last if last and self._schedule.overlap != "allow" and runs.get(tx, last).state.live else None

    def _start(self, at: float, *, late: bool) -> RunRecord:
        run = self._create(Firing(at=at, late=late, quiet=self._schedule.notify == "changes" and not late))
        self._update(run_id=run.id, skipped=0, queued_at=None)
        return run

    def _skip(self, at: float, cause: Cause, **detail: Any) -> None:
        """Records a skipped firing as a run that closes at once, so that it shows in the history and the chat."""
        run = self._create(Firing(at=at, quiet=True))
        run_state.close(self._tx, run, self._now, Reason(cause=cause, detail=detail))

    def _create(self, firing: Firing) -> RunRecord:
        requester = SCHEDULE + self._task.name
        return create(self._tx, self._task, self._prepared, requester, self._chat(), self._now, firing=firing)

    def _update(self, **values: Any) -> None:
        schedules.update(self._tx, self._task.name, **values)
        self._record = self._record.model_copy(update=values)
