"""What the earlier runs of a task say about one that is under way. Only completed runs count."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple, Self, TypeVar

from pydantic import BaseModel

from handrail.storage.records.timings import Awaited, Phase, Timing
from handrail.storage.tables import timings
from handrail.storage.transaction import Tx

_Run = TypeVar("_Run")

RUNS_READ = 20
ENOUGH_RUNS = 3
SIMILAR_SIZE = 1.25
LARGEST_SCALE = 100
"""A run that was this many times larger or smaller says nothing about the current one."""
OUTLIER = 3
"""A time is left out if it is this many times longer than three quarters of the others."""
FAR_SLOWER = 2.5
SMALLEST_DELAY = 30.0


class Usual(BaseModel):
    """How much work time a task's latest completed runs took."""

    seconds: float
    """The median."""
    low: float
    high: float
    """Most of the runs took between `low` and `high`."""
    runs: int
    awaits: Awaited | None
    """What most of them also waited for. That wait is not in the times."""


class Span(NamedTuple):
    """A number of seconds, with the range that is likely."""

    seconds: float
    low: float
    high: float

    @classmethod
    def of(cls, times: Sequence[float]) -> Self:
        ordered = sorted(times)
        cut = (len(ordered) + 2) // 6
        return cls(median(ordered), ordered[cut], ordered[-1 - cut])

    @classmethod
    def exactly(cls, seconds: float) -> Self:
        return cls(seconds, seconds, seconds)

    def plus(self, other: "Span") -> "Span":
        return Span(self.seconds + other.seconds, self.low + other.low, self.high + other.high)


@dataclass(frozen=True)
class _Earlier:
    """An earlier run, cut at the phase that the current run is in."""

    before: list[Phase]
    phase: Phase
    after: list[Phase]
    scale: float
    """How many times larger the current run is."""

    @property
    def seconds(self) -> float:
        """How long the phase would have taken at the current run's size."""
        return self.phase.seconds * (self.scale if self.phase.size else 1)


def usual_time(tx: Tx, task: str) -> Usual | None:
    """Returns how long the task usually takes, or None if no run of it has been timed."""
    return _usual([phases_of(run.timing, run.worked) for run in _latest(tx, task)])


def phases_of(timing: Timing, worked: float) -> list[Phase]:
    """Returns the phases, with the last one's time so far. A run that has named no step has one, with no name."""
    *before, last = timing.phases or [Phase("")]
    return [*before, replace(last, seconds=max(worked - timing.since, 0))]


class History:
    """The earlier runs that are most like the current one."""

    def __init__(self, tx: Tx, timed_as: str, code_digest: str, timing: Timing, worked: float) -> None:
        self._timing, self._phases = timing, phases_of(timing, worked)
        found = _prefer(_latest(tx, timed_as), lambda run: run.code_digest == code_digest, ENOUGH_RUNS)
        alike = _prefer(found, lambda run: run.timing.inputs == timing.inputs, ENOUGH_RUNS)
        self._all = [phases_of(run.timing, run.worked) for run in alike]
        cut = [earlier for phases in self._all if (earlier := self._cut(phases))]
        self._is_comparable = bool(cut) or not any(phase.size for phase in self._phases)
        cut = _prefer(cut, lambda run: bool(run.phase.name), 1)
        cut = _prefer(cut, lambda run: 1 / SIMILAR_SIZE <= run.scale <= SIMILAR_SIZE, 2)
        longest = _longest_ordinary([run.seconds for run in cut])
        self._matched = [run for run in cut if run.seconds <= longest]
        if self._matched:
            self._all = [[*run.before, run.phase, *run.after] for run in self._matched]
        self.usual = _usual(self._all)
        self.runs = len(self._matched)
        """How many of them were in the phase that the current run is in."""
        self._scale = median([run.scale for run in self._matched] or [1])
        self.is_scaled = not 1 / SIMILAR_SIZE <= self._scale <= SIMILAR_SIZE
        self.has_phases = any(run.phase.name for run in self._matched)
        self.phase_repeats = sum(run.phase.repeats for run in self._matched) * 2 >= max(self.runs, 1)

    def names(self) -> set[str]:
        return {phase.name for phases in self._all for phase in phases}

    def rest_of_phase(self, *, will_retry: bool = False) -> Span | None:
        """Returns what is left of the current phase, going by the runs in which it lasted longer than it has so far."""
        spent, timing = self._spent_in_phase(), self._timing
        if not self.phase_repeats and will_retry:
            spent = 0
        elif not self.phase_repeats and timing.retried_at is not None:
            spent -= timing.retried_at - timing.since
        longer = [run.seconds - spent for run in self._matched if run.seconds > spent or not spent]
        return Span.of(longer) if longer else None

    def overrun(self) -> float:
        """Returns how much longer the current phase has lasted than it did in any of the runs."""
        return self._spent_in_phase() - max(run.seconds for run in self._matched)

    def later_phases(self) -> Span:
        """Returns their time. They may or may not follow this run's size and speed, so the range allows for both."""
        if not self._matched:
            return Span.exactly(0)
        times = [sum(phase.seconds for phase in run.after) for run in self._matched]
        longest = _longest_ordinary(times)
        span = Span.of([seconds for seconds in times if seconds <= longest])
        work = median(_work(run.after) for run in self._matched)
        usual_before = median(_work(run.before) for run in self._matched)
        is_telling = self._timing.whole and usual_before > max(work / 10, 1)
        factors = [1, self._scale, _work(self._phases[:-1]) / usual_before if is_telling else 1]
        low = max(span.low - work * (1 - min(factors)), 0)
        return Span(span.seconds, low, span.high + work * (max(factors) - 1))

    def awaited_later(self) -> Awaited | None:
        return _mostly_awaited([run.after for run in self._matched])

    def until_slow(self, projected: float) -> float | None:
        """Returns the seconds until the run is far slower than usual: 0 if it is, and None if that cannot be told.

        `projected` is the work that its pace says is left. A sleep takes as long as the task meant, and is left out.
        """
        if len(self._all) < ENOUGH_RUNS or not self._is_comparable:
            return None
        scales = [max(run.scale, 1) for run in self._matched] or [1] * len(self._all)
        totals = [_work(phases) * scale for phases, scale in zip(self._all, scales, strict=True)]
        usual, spent, limit = median(totals), _work(self._phases), _far_slower_than(totals)
        if spent >= max(usual / 2, SMALLEST_DELAY) and spent + projected >= limit:
            return 0
        if self.has_phases and self._timing.whole:  # the delay may be plain long before the end
            this_far = [_work([*run.before, run.phase]) * max(run.scale, 1) for run in self._matched]
            limit = min(limit, max(_far_slower_than(this_far), usual + median(this_far)))
        if spent >= limit:
            return 0
        return None if self._phases[-1].is_sleep else limit - spent

    def _spent_in_phase(self) -> float:
        return self._phases[-1].seconds if self.has_phases else sum(phase.seconds for phase in self._phases)

    def _cut(self, phases: list[Phase]) -> _Earlier | None:
        current, names = self._phases[-1].name, [phase.name for phase in phases]
        if current in names:
            index = names.index(current)
        elif self._timing.whole and not (current and names[0]):  # one of the two has no steps to compare
            index = 0
        else:
            return None
        sizes = {phase.name: phase.size for phase in phases if phase.size}
        scales = [phase.size / sizes[phase.name] for phase in self._phases if phase.size and phase.name in sizes]
        scale = scales[-1] if scales else 1
        is_comparable = 1 / LARGEST_SCALE <= scale <= LARGEST_SCALE
        return _Earlier(phases[:index], phases[index], phases[index + 1 :], scale) if is_comparable else None


def _latest(tx: Tx, timed_as: str) -> list[timings.TimedRun]:
    return [run for run in timings.latest(tx, timed_as, RUNS_READ) if run.timing.whole]


def _prefer(runs: list[_Run], is_better: Callable[[_Run], bool], enough: int) -> list[_Run]:
    better = list(filter(is_better, runs))
    return better if len(better) >= enough else runs


def _longest_ordinary(times: Sequence[float]) -> float:
    """Returns the longest time that is not an outlier. Of one or two times, neither can be called one."""
    if len(times) < ENOUGH_RUNS:
        return max(times, default=0)
    return OUTLIER * sorted(times)[(len(times) - 1) * 3 // 4] + 1


def _far_slower_than(times: Sequence[float]) -> float:
    usual = Span.of([seconds for seconds in times if seconds <= _longest_ordinary(times)])
    return max(usual.seconds * FAR_SLOWER, usual.high * 1.5, usual.seconds + SMALLEST_DELAY)


def _work(phases: Sequence[Phase]) -> float:
    return sum(phase.seconds for phase in phases if not phase.is_sleep)


def _usual(runs: Sequence[Sequence[Phase]]) -> Usual | None:
    totals = [sum(phase.seconds for phase in phases) for phases in runs]
    longest = _longest_ordinary(totals)
    if not (ordinary := [total for total in totals if total <= longest]):
        return None
    return Usual(**Span.of(ordinary)._asdict(), runs=len(ordinary), awaits=_mostly_awaited(runs))


def _mostly_awaited(runs: Sequence[Sequence[Phase]]) -> Awaited | None:
    firsts = Counter(next((phase.awaits for phase in phases if phase.awaits), None) for phases in runs)
    never = firsts.pop(None, 0)
    return firsts.most_common(1)[0][0] if firsts and firsts.total() >= never else None
