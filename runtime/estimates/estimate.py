"""How long a run has left, or why that cannot be said.

The phase that the run is in is estimated from its own pace if it has one, else from a timer under way, else from the
same phase of earlier runs. The phases after it come from earlier runs alone. Whatever neither covers is named as such,
and never guessed.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from pydantic import BaseModel

from handrail.runtime.base.clock import LONGEST_DURATION
from handrail.runtime.estimates import pace as paces
from handrail.runtime.estimates.history import History, Span, Usual, phases_of
from handrail.runtime.estimates.pace import Reading
from handrail.runtime.estimates.stopwatch import phase_name
from handrail.runtime.state.work_time import timed_as, work_time
from handrail.storage.records.runs import RunRecord, State, Timestamp
from handrail.storage.records.timings import Awaited, Pace, Timing
from handrail.storage.transaction import Tx

Basis = Literal["pace", "recent_pace", "history", "timer"]
Obstacle = Literal[
    "review", "answer", "signal", "resource", "halted", "queued", "stalled", "overdue", "finishing", "early", "untimed"
]

LATE_WAKE = 60.0
"""A run whose timer fell due this many seconds ago has no worker."""
SHORTEST_VALIDITY = 10.0
_AWAITED: dict[str, Obstacle] = {"review": "review", "input": "answer", "signal": "signal", "event": "signal"}


class Measured(BaseModel):
    """The count that a pace was measured on."""

    done: float
    total: float
    gained: float
    seconds: float
    """The count rose by `gained` in this much work time."""
    interval: float
    """The usual seconds between two rises."""
    quiet: float
    """The work time since it last rose."""
    left: float
    """The work time until it reaches its total, or 0 if that is not known."""


class Estimate(BaseModel):
    """How much work time a run has left. Waits for people, signals and resources are never part of it."""

    seconds: float | None = None
    """The likeliest time left, which is above zero. If it is None, `why_none` says why."""
    low: float | None = None
    high: float | None = None
    """The time left is likely to be between `low` and `high`."""
    finish_at: Timestamp | None = None
    """When the run should end. It is None if `seconds` may leave something out."""
    basis: Basis | None = None
    why_none: Obstacle | None = None
    pace: Measured | None = None
    earlier_runs: int = 0
    """How many earlier runs the estimate rests on."""
    scaled: bool = False
    """True if those were of another size than this run."""
    untimed_steps: int = 0
    """How many planned steps are not in `seconds`, because they have never been timed."""
    more_may_follow: bool = False
    """True if neither a plan nor an earlier run shows that the work which was measured is the last."""
    growing: bool = False
    """True if the total keeps rising, so that `seconds` is only the least that it will take."""
    awaits: Awaited | None = None
    """What the run is expected to wait for later on."""
    usual: Usual | None = None
    worked: float | None = None
    """The run's work time so far. It is given once the run is overdue or slow."""
    slow: bool = False
    """True if the run is far slower than its task's earlier runs."""
    valid_until: Timestamp | None = None
    """When this must be read again even if the run records nothing, because it may by then be overdue or slow."""


class OpenWait(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def since(self) -> float: ...

    @property
    def until(self) -> float | None: ...


class _Left(NamedTuple):
    """What is left of the current phase."""

    span: Span
    basis: Basis
    holds_for: float
    """The seconds for which this stays true if the run records nothing."""


def estimate(tx: Tx, run: RunRecord, running: Sequence[str], waits: Sequence[OpenWait], now: float) -> Estimate | None:
    """`running` names the calls under way. A run that has ended for good has no estimate."""
    return None if run.state.final else _Estimator(tx, run, running, waits, now).estimate()


class _Estimator:
    def __init__(self, tx: Tx, run: RunRecord, running: Sequence[str], waits: Sequence[OpenWait], now: float) -> None:
        self._run, self._running, self._waits, self._now = run, running, waits, now
        self._timing = timing = Timing.parse(run.timing)
        worked = work_time(run, now)
        self._phases = phases_of(timing, worked)
        self._history = History(tx, timed_as(run), run.code_digest, timing, worked)
        self._readings = [paces.read(pace, worked) for pace in timing.paces if self._is_current(pace)]
        # Beside a running call, a timer is most likely its time limit.
        timers = [] if running else [(wait.until, wait.since, wait.kind) for wait in waits if wait.until is not None]
        until, since, self._timer_kind = min(timers, default=(now, now, ""))
        self._timer, self._on_timer_for = max(until - now, 0), now - since
        self._reading = self._slowest_pace()

    def estimate(self) -> Estimate:
        history, found = self._history, Estimate(usual=self._history.usual)
        if obstacle := self._obstacle():
            found.why_none = obstacle
            return found
        left, changes_in, projected = self._left_of_phase(), [], 0.0
        if isinstance(left, _Left):
            self._describe(found, left)
            changes_in.append(left.holds_for)
            if left.basis in ("pace", "recent_pace"):
                projected = left.span.seconds
        else:
            found.why_none = left
        if (reading := self._reading) and found.basis not in ("history", "timer"):
            found.pace = self._measured(reading, projected)
        until_slow = history.until_slow(projected)
        found.slow, found.scaled = until_slow == 0, history.is_scaled
        if found.slow or found.why_none == "overdue":
            found.worked = sum(phase.seconds for phase in self._phases)
        if soonest := min(filter(None, [*changes_in, until_slow]), default=None):
            found.valid_until = self._now + min(max(soonest, SHORTEST_VALIDITY), LONGEST_DURATION)
        return found

    def _measured(self, reading: Reading, left: float) -> Measured:
        """The position may be a moment ahead of the timing, and its count is the one that people see elsewhere."""
        pace, position = reading.pace, self._run.position
        batches = (batch for batch in position.batches if batch.name == pace.name)
        counts: list[tuple[float, float]] = [(batch.done + batch.failed, batch.total) for batch in batches]
        if position.progress and pace.source in ("step", "task"):
            counts = [(position.progress.done, position.progress.total)]
        near = (done for done, total in counts if total == pace.total and 0 <= done - pace.last.done <= done / 100)
        done = next(near, pace.last.done)
        times = {"seconds": reading.seconds, "interval": reading.gap, "quiet": reading.quiet, "left": left}
        return Measured(done=done, total=pace.total, gained=done - reading.start.done, **times)

    def _obstacle(self) -> Obstacle | None:
        run = self._run
        if run.state not in (State.QUEUED, State.RUNNING, State.WAITING):
            return "halted"
        kinds = {wait.kind for wait in self._waits}
        for kind, awaited in _AWAITED.items():
            if kind in kinds:
                return awaited
        if "resource" in kinds and not self._running:
            return "resource"
        is_late = run.state is State.WAITING and (run.wake_at is None or run.wake_at < self._now - LATE_WAKE)
        return "queued" if run.state is State.QUEUED or is_late else None

    def _is_current(self, pace: Pace) -> bool:
        return pace.total > 0 and not pace.left_behind and (pace.source != "step" or pace.name in self._running)

    def _slowest_pace(self) -> Reading | None:
        """Returns the count that will end last. A step's own progress tells only part of a loop that is counted too."""
        outer = [reading for reading in self._readings if reading.pace.source != "step" and not reading.is_finished]
        readings = outer or [reading for reading in self._readings if not reading.is_finished] or self._readings
        if too_early := [reading for reading in readings if not reading.is_enough]:
            return too_early[0]
        return max(readings, key=lambda each: (each.until_stalled <= 0, each.left(self._timer)), default=None)

    def _left_of_phase(self) -> _Left | Obstacle:
        reading, history, timer = self._reading, self._history, self._timer
        if reading and reading.is_finished and not timer and not history.phase_repeats:
            return "finishing"
        if reading and reading.is_enough and not reading.is_finished:
            if self._has_stalled(reading):
                return "stalled"
            if not (history.runs and reading.pace.uneven):
                return self._by_pace(reading)
        is_one_sleep = self._phases[-1].is_sleep and history.has_phases and not history.phase_repeats
        if history.runs and not is_one_sleep:
            return self._by_history()
        if is_one_sleep or (timer and not reading):
            return _Left(Span.exactly(timer), "timer", timer + LATE_WAKE)
        return "untimed" if not reading else "finishing" if reading.is_finished else "early"

    def _has_stalled(self, reading: Reading) -> bool:
        """A count has not stalled if one timer accounts for the pause, or a step inside its loop is getting on."""
        is_moving = any(each.pace.source == "step" and each.until_stalled > 0 for each in self._readings)
        is_outer = reading.pace.source != "step"
        return reading.until_stalled + self._on_timer_for <= 0 and not (reading.pace.uneven or (is_outer and is_moving))

    def _by_pace(self, reading: Reading) -> _Left | Obstacle:
        seconds = reading.left(self._timer)
        inner = (each.left(0) for each in self._readings if each.pace.source == "step" and each.is_enough)
        if reading.pace.source != "step" and (longest := max(inner, default=0)) > 0:
            seconds = reading.left(longest)
        elif reading.pace.uneven and reading.until_stalled <= 0 and not self._timer:
            return "overdue"
        if not self._covers_phase(reading) and (usual := self._history.rest_of_phase()) and usual.seconds > seconds:
            return _Left(usual, "history", usual.seconds)
        if seconds <= 0:
            return "overdue"
        holds_for = self._timer + LATE_WAKE if self._timer else min(seconds, max(reading.until_stalled, 1))
        basis: Basis = "pace" if reading.start == reading.pace.first else "recent_pace"
        span = Span(seconds, max(seconds / reading.doubt, min(self._timer, seconds)), seconds * reading.doubt)
        return _Left(span, basis, holds_for)

    def _by_history(self) -> _Left | Obstacle:
        history, timer = self._history, self._timer
        will_retry = self._timer_kind == "retry" and not history.phase_repeats
        if span := history.rest_of_phase(will_retry=will_retry):
            span = span.plus(Span.exactly(timer)) if will_retry else Span(*(max(each, timer) for each in span))
            return _Left(span, "history", span.seconds)
        # A short step that takes a little longer than ever before changes little about a long run.
        allowance = history.later_phases().seconds / 4 - history.overrun()
        return _Left(Span.exactly(timer), "history", allowance) if allowance > 0 else "overdue"

    def _covers_phase(self, reading: Reading) -> bool:
        """Whether the count reaching its total ends the phase, and not just one turn of a loop or one branch."""
        pace, phase = reading.pace, self._phases[-1]
        if pace.source in ("task", "plan"):
            return True
        counted = [each.pace.name for each in self._readings]
        beside = [name for name in self._running if name not in counted and name.partition("[")[0] not in counted]
        is_a_loop = phase.repeats and self._timing.retried_at is None
        return not (beside or is_a_loop or self._history.phase_repeats)

    def _describe(self, found: Estimate, left: _Left) -> None:
        history, phase, reading = self._history, self._phases[-1], self._reading
        later = history.later_phases()
        span = left.span.plus(later)
        if not 0 < span.seconds <= LONGEST_DURATION:
            found.why_none = "untimed" if span.seconds else "finishing"
            return
        found.seconds, found.low, found.high = span
        found.basis = left.basis
        found.earlier_runs = history.runs if left.basis == "history" or later.seconds >= span.seconds / 20 else 0
        is_paced = reading is not None and left.basis in ("pace", "recent_pace")
        is_partial = not (self._covers_phase(reading) if reading and is_paced else phase.is_sleep)
        counts_the_task = bool(reading and is_paced and reading.pace.source == "task" and reading.pace.uneven)
        if not counts_the_task and (history.has_phases or left.basis != "history"):  # else it is for the whole run
            found.untimed_steps = self._untimed_steps()
            found.more_may_follow = not history.has_phases and (is_partial or not self._run.position.planned_next)
        found.growing = bool(reading and is_paced and reading.pace.growths >= 2)
        found.awaits = (phase.awaits if phase.repeats or reading else None) or history.awaited_later()
        if not (found.untimed_steps or found.more_may_follow or found.growing or found.awaits):
            found.finish_at = self._now + span.seconds

    def _untimed_steps(self) -> int:
        """Counts the planned steps that are not under way, not part of a counted loop, and in no earlier run."""
        position, timed = self._run.position, self._history.names() if self._history.has_phases else set()
        loops = {pace.name: pace.total - pace.last.done for pace in self._timing.paces if pace.source == "plan"}
        names = [phase_name(name) for name in position.planned_next]
        unnamed = position.planned - position.planned_done - len(names)
        unnamed -= round(sum(loops.values())) - sum(name in loops for name in names)
        ahead = [name for name in names if name not in loops and name not in timed]
        under_way = {self._phases[-1].name, *map(phase_name, self._running)}
        if any(reading.pace.source == "task" for reading in self._readings):  # all of a loop's steps are counted
            ahead = [name for name in ahead if name not in {phase.name for phase in self._phases}]
        return len(ahead) - len(under_way & {*ahead}) + (0 if timed else max(unnamed, 0))
