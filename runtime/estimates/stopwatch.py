"""Keeps a run's `Timing` up to date as it executes. It writes nothing itself: the timing goes with the position.

A replay passes through old calls and old progress in an instant. So the stopwatch carries on from what was stored, and
hears nothing until the first call that is really carried out.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

from handrail.runtime.estimates import pace as paces
from handrail.runtime.state.cleanup import CallKey
from handrail.runtime.state.work_time import AWAITED, without_numbers, work_time
from handrail.storage.records.calls import ASIDES, CallKind, CallRecord
from handrail.storage.records.runs import Batch, Progress, RunRecord
from handrail.storage.records.timings import Mark, Pace, PaceSource, Phase, Timing

MOST_PHASES = 30
MOST_PACES = 4
NAME_CHARACTERS = 40
LARGEST_COUNT = 1e18
"""Counts are cut to this and rounded, so that no pace overflows."""
SHORTEST_LOOP = 4
EVEN_LOOP = 8
"""A plan with fewer steps of one name may be numbering different steps, as in "step 1" to "step 5"."""
SHORTEST_MOVE = 0.25
"""Small rises of a count within this many seconds are taken together, so that counting quickly stays cheap."""


@lru_cache(maxsize=1024)
def phase_name(name: str) -> str:
    """Returns what the calls of one loop, batch or agent have in common: "page 3" and "page 4" give "page #"."""
    return without_numbers(name[:NAME_CHARACTERS].partition("/")[0].partition("[")[0]) or "#"


class Stopwatch:
    def __init__(self, run: RunRecord, clock: Callable[[], float], inputs: str = "", *, replays: bool = False) -> None:
        self._run = run
        self._clock = clock
        self._timing = timing = Timing.parse(run.timing) if run.timing else Timing(inputs[:12], whole=not replays)
        if not run.reporter:  # no step outlasts its execution
            timing.paces = [pace for pace in timing.paces if pace.source != "step"]
        self._names = {phase.name for phase in timing.phases}
        self._is_live = not replays
        self._planned: Counter[str] = Counter()
        self._ticked: Counter[str] = Counter()
        self._json: str | None = None
        self._counted_at = 0.0

    def as_json(self) -> str:
        if self._json is None:
            self._json = self._timing.as_json()
        return self._json

    def call_began(self, call: CallRecord, *, is_new: bool) -> None:
        self._is_live, kind, phases = True, call.kind, self._timing.phases
        if kind in ASIDES:
            return
        if is_new or not phases:
            self.enter(call.name, kind)
        elif kind is CallKind.STEP and (self._run.interrupted or self._run.resumed) and self._is_only_call(call):
            self._timing.since, self._timing.retried_at, self._json = self._now(), None, None  # it starts from nothing
            phases[-1].repeats = False

    def attempt_began(self, call: CallRecord) -> None:
        """Notes a step's second or later attempt."""
        self.drop_pace("step", call.name, call.occurrence)
        if self._is_only_call(call):
            self._timing.phases[-1].repeats, self._timing.retried_at, self._json = True, self._now(), None

    def call_ended(self, call: CallRecord) -> None:
        if self._timing.paces:
            self.drop_pace("step", call.name, call.occurrence)

    def enter(self, name: str, kind: CallKind) -> None:
        """Notes a new call, which begins a phase if its name is new."""
        timing, common = self._timing, phase_name(name)
        if common not in self._names and len(timing.phases) < MOST_PHASES:
            self._begin_phase(Phase(common, is_sleep=kind is CallKind.SLEEP and "]/" not in name))
        elif "]/" not in name and (not timing.phases[-1].repeats or timing.retried_at is not None):
            phase, timing.retried_at, self._json = timing.phases[-1], None, None
            phase.repeats, phase.is_sleep, phase.size = True, False, self._outer_total()
        if kind in AWAITED:
            timing.phases[-1].awaits, self._json = AWAITED[kind], None

    def report(self, progress: Progress, inside: CallKey | None) -> None:
        """Notes progress, from that step or else from the task. An item's progress says little about its batch."""
        for pace in self._timing.paces:
            if pace.source == "batch":
                return
        if self._is_live:
            name, occurrence = inside or ("", 0)
            self._count("step" if inside else "task", name, occurrence, progress.done, progress.total)

    def batch_began(self, batch: Batch) -> None:
        if self._is_live and "]/" not in batch.name:
            self.enter(batch.name, CallKind.STEP)
            self._count("batch", batch.name, 0, 0, batch.total)

    def item_ended(self, batch: Batch, side_by_side: int) -> None:
        ended, pace = batch.done + batch.failed, self._find("batch", batch.name, 0)
        if self._is_live and "]/" not in batch.name and not (pace and ended < pace.last.done):
            self._count("batch", batch.name, 0, ended, batch.total, side_by_side)

    def plan(self, names: Iterable[str]) -> None:
        """Takes the steps that are left of a new plan. A name that is there many times is a loop of known length."""
        counts = Counter(map(phase_name, names))
        self._planned = Counter({name: count for name, count in counts.items() if count >= SHORTEST_LOOP})
        self._ticked.clear()
        if self._is_live:
            self._timing.paces, self._json = [pace for pace in self._timing.paces if pace.source != "plan"], None

    def tick(self, name: str) -> None:
        """Notes that a planned step is done."""
        if not self._planned or (common := phase_name(name)) not in self._planned:
            return
        self._ticked[common] += 1
        done, total = self._ticked[common], self._planned[common]
        if done == total:
            self.drop_pace("plan", common)
        elif self._is_live and (pace := self._count("plan", common, 0, done, total)):
            pace.uneven = total < EVEN_LOOP

    def drop_pace(self, source: PaceSource, name: str, occurrence: int = 0) -> None:
        if self._is_live and (pace := self._find(source, name, occurrence)):
            self._timing.paces.remove(pace)
            self._json = None

    def _now(self) -> float:
        return round(work_time(self._run, self._clock()), 3)

    def _is_only_call(self, call: CallRecord) -> bool:
        timing = self._timing
        is_last = bool(timing.phases) and "/" not in call.name and timing.phases[-1].name == phase_name(call.name)
        return is_last and (not timing.phases[-1].repeats or timing.retried_at is not None)

    def _begin_phase(self, phase: Phase) -> None:
        timing, now = self._timing, self._now()
        if timing.phases:
            timing.phases[-1].seconds, timing.since = round(max(now - timing.since, 0), 3), now
        for pace in timing.paces:
            if pace.source == "task":
                paces.note_new_phase(pace)
        phase.size = self._outer_total()
        timing.phases.append(phase)
        self._names.add(phase.name)
        timing.retried_at = self._json = None

    def _outer_total(self) -> float:
        outer = (pace for pace in self._timing.paces if pace.source in ("task", "plan") and not pace.left_behind)
        return max((pace.total for pace in outer), default=0)

    def _find(self, source: PaceSource, name: str, occurrence: int) -> Pace | None:
        for pace in self._timing.paces:
            if pace.name == name and pace.source == source and pace.occurrence == occurrence:
                return pace
        return None

    def _count(
        self, source: PaceSource, name: str, occurrence: int, done: float, total: float, side_by_side: int = 1
    ) -> Pace | None:
        pace = known = self._find(source, name, occurrence)
        if pace and total == pace.total and done < total:
            rise, is_soon = done - pace.last.done, self._clock() - self._counted_at < SHORTEST_MOVE
            if not rise or (is_soon and 0 < rise < done / 100 and not pace.left_behind):
                return pace
        timing, now = self._timing, max(self._now(), pace.last.at if pace else 0)  # the clock may have been set back
        done, total = (round(min(count, total, LARGEST_COUNT), 9) for count in (done, total))
        self._counted_at, self._json = self._clock(), None
        if pace and done >= pace.last.done:
            paces.advance(pace, now, done, total, side_by_side)
        elif known or len(timing.paces) < MOST_PACES:
            self.drop_pace(source, name, occurrence)
            here = Mark(now, done, 0)
            pace = Pace(source, name, occurrence, total, here, here, here, here)
            if done and not known and self._began_with_phase(pace):
                paces.assume_zero_at(pace, timing.since)
            timing.paces.append(pace)
        if pace and timing.phases:
            phase, outer = timing.phases[-1], self._outer_total()
            phase.size = outer or (0 if phase.repeats and timing.retried_at is None else total)
        return pace

    def _began_with_phase(self, pace: Pace) -> bool:
        """Whether a count that is first heard of part of the way through can be taken to have begun with the phase."""
        timing, run = self._timing, self._run
        if run.interrupted or run.resumed or not timing.whole or timing.retried_at is not None:
            return False  # it may have carried on from where it was
        if not timing.phases:
            return True
        is_its_phase = pace.source == "task" or timing.phases[-1].name == phase_name(pace.name)
        return is_its_phase and not timing.phases[-1].repeats
