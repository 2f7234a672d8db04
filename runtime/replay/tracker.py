"""Works out a run's position from its calls. Replay rebuilds it, so only the bounded result is stored."""

from collections import Counter, OrderedDict, deque
from collections.abc import Sequence
from itertools import islice

from pydantic_core import to_json

from handrail.runtime.states import CallKey
from handrail.storage.records import CallKind, CallRecord, CallState, Progress

NAMES_KEPT = 5


class Tracker:
    def __init__(self) -> None:
        self._done: set[CallKey] = set()
        self._plan: list[CallKey] = []
        self._left: OrderedDict[CallKey, None] = OrderedDict()
        self._steps_done = self._verified = self._unverified = 0
        self._unverified_latest: deque[str] = deque(maxlen=NAMES_KEPT)
        self._progress: Progress | None = None
        self._progress_of: CallKey | None = None

    def plan(self, names: Sequence[str]) -> None:
        """A later plan replaces what was left of the one before."""
        renamed = set(names)
        self._plan = [key for key in self._plan if key in self._done and key[0] not in renamed]
        seen: Counter[str] = Counter()
        for name in names:
            self._plan.append((name, seen[name]))
            seen[name] += 1
        self._left = OrderedDict.fromkeys(key for key in self._plan if key not in self._done)

    def report(self, progress: Progress, inside: CallKey | None) -> None:
        if inside not in self._done:
            self._progress, self._progress_of = progress, inside

    def finished(self, call: CallRecord) -> None:
        if call.state is not CallState.DONE:
            return
        key = (call.name, call.occurrence)
        self._done.add(key)
        self._left.pop(key, None)
        if key == self._progress_of:
            self._progress = None
        if call.kind is CallKind.STEP:
            self._steps_done += 1
            self._unverified += 1
            self._unverified_latest.append(call.name)
        elif call.kind is CallKind.VERIFY:
            self._verified += 1
            self._unverified = 0
            self._unverified_latest.clear()

    @property
    def planned(self) -> int:
        return len(self._plan)

    @property
    def planned_done(self) -> int:
        return len(self._plan) - len(self._left)

    def position_json(self) -> str:
        """A `Position`. Building the model itself for every step would cost more than the rest of the write."""
        position = {
            "planned": self.planned,
            "planned_done": self.planned_done,
            "planned_next": [name for name, _ in islice(self._left, NAMES_KEPT)],
            "steps_done": self._steps_done,
            "unverified": self._unverified,
            "unverified_latest": list(self._unverified_latest),
            "verified": self._verified,
            "progress": self._progress,
        }
        return to_json(position).decode()
