"""Works out a run's position from its calls. Replay rebuilds it, so only the bounded result is stored."""

from collections import Counter, OrderedDict
from collections.abc import Sequence
from itertools import chain, islice

from pydantic_core import to_json

from handrail.runtime.states import CallKey
from handrail.storage.records import CallKind, CallRecord, CallState, Progress

NAMES_KEPT = 5


class Tracker:
    def __init__(self) -> None:
        self.planned = 0
        self._left: OrderedDict[tuple[str, int], None] = OrderedDict()
        """A name, and how many calls of that name must have succeeded for it to be ticked off."""
        self._expected: dict[str, int] = {}
        self._repeating: dict[str, None] = {}
        """Planned names that are being called more often than planned, as in a loop, and so are not done yet."""
        self._succeeded: Counter[str] = Counter()
        self._open: Counter[str] = Counter()
        self._steps_done = self._verified = self._unverified = 0
        self._unverified_latest: dict[str, int] = {}
        self._progress: Progress | None = None
        self._progress_of: CallKey | None = None

    @property
    def planned_done(self) -> int:
        return self.planned - len(self._left) - len(self._repeating)

    def plan(self, names: Sequence[str]) -> None:
        """A later plan replaces what was left of the one before. The first may include steps already done."""
        counts = Counter(self._succeeded) if self.planned else Counter[str]()
        self.planned += len(names) - len(self._left)
        self._left.clear()
        self._repeating.clear()
        for name in names:
            counts[name] += 1
            if counts[name] > self._succeeded[name]:
                self._left[name, counts[name]] = None
        self._expected = {name: counts[name] for name in names}

    def report(self, progress: Progress, inside: CallKey | None) -> None:
        self._progress, self._progress_of = progress, inside

    def started(self, call: CallRecord) -> None:
        self._open[call.name] += 1
        if call.kind not in (CallKind.SAY, CallKind.NOW):
            self.leave_loops()
        self._note_repeat(call.name)

    def ended(self, call: CallRecord) -> None:
        """It has an outcome, or the task has given it up."""
        name = call.name
        self._open[name] -= 1
        if call.state is not CallState.DONE:
            return
        self._succeeded[name] += 1
        self._left.pop((name, self._succeeded[name]), None)
        self._note_repeat(name)
        if (name, call.occurrence) == self._progress_of:
            self._progress = None
        if call.kind is CallKind.STEP:
            self._steps_done += 1
            self._unverified += 1
            self._unverified_latest[name] = self._unverified_latest.pop(name, 0) + 1
            if len(self._unverified_latest) > NAMES_KEPT:
                del self._unverified_latest[next(iter(self._unverified_latest))]
        elif call.kind is CallKind.VERIFY:
            self._verified += 1
            self._unverified = 0
            self._unverified_latest.clear()

    def leave_loops(self) -> None:
        """The task has gone on to something else."""
        if self._repeating:
            self._repeating = {name: None for name in self._repeating if self._open[name]}

    def position_json(self) -> str:
        """A `Position`. Building the model itself for every step would cost more than the rest of the write."""
        position = {
            "planned": self.planned,
            "planned_done": self.planned_done,
            "planned_next": list(islice(chain(self._repeating, (name for name, _ in self._left)), NAMES_KEPT)),
            "steps_done": self._steps_done,
            "unverified": self._unverified,
            "unverified_latest": self._unverified_latest,
            "verified": self._verified,
            "progress": self._progress,
        }
        return to_json(position).decode()

    def _note_repeat(self, name: str) -> None:
        expected = self._expected.get(name)
        if expected and expected <= self._succeeded[name] and expected < self._succeeded[name] + self._open[name]:
            self._repeating[name] = None
