"""A scope is the task, a batch item or an agent. It has a prefix for its calls' names, watches and approvals."""

import json
from collections import ChainMap, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Self

from handrail.runtime.calls.actions.preconditions import Granted
from handrail.runtime.calls.edits import EditGuard
from handrail.runtime.calls.fingerprints import Fingerprinter
from handrail.runtime.calls.observations import READ_FOR_THE_RECORD, Watch
from handrail.runtime.calls.undo import Rollback
from handrail.runtime.replay.position import PositionTracker
from handrail.text import scrub


@dataclass
class Scope:
    tracker: PositionTracker
    prefix: str = ""
    parent: Self | None = None
    begin: Callable[[], None] | None = None
    heard: int | None = None
    """How many messages had been read when the batch began, if this is the scope of a batch item."""
    edits: EditGuard = field(default_factory=EditGuard)
    """All scopes share this, since an item's approval may be handed on to an action outside the item."""
    fingerprinter: Fingerprinter = field(default_factory=Fingerprinter)
    rollback: Rollback | None = None
    granted: dict[str, Granted] = field(default_factory=dict)
    """The latest approval under each name."""
    _watches: dict[str, Watch] = field(default_factory=dict)
    _unended: dict[str, Watch] = field(default_factory=dict)
    """Those of `_watches` that had not ended at the last look. A long loop leaves thousands that have."""
    _of_ended_items: deque[Watch] = field(default_factory=lambda: deque(maxlen=READ_FOR_THE_RECORD))

    def on_record(self) -> None:
        """Notes that one of the scope's calls has been stored, so that its batch item counts as begun."""
        if self.begin:
            self.begin()
        if self.parent:
            self.parent.on_record()

    def heard_before(self) -> int:
        """Returns how many messages an agent here skips. One sent during a batch is for the agents of all items."""
        if self.heard is not None:
            return self.heard
        return self.parent.heard_before() if self.parent else self.tracker.heard or 0

    def watches(self) -> list[Watch]:
        """Returns the watches of the enclosing scopes and then its own, ended ones included."""
        return [*(self.parent.watches() if self.parent else ()), *self._watches.values()]

    def watching(self) -> list[Watch]:
        """Returns those of `watches` that have not ended."""
        self._unended = {label: watch for label, watch in self._unended.items() if not watch.ended}
        return [*(self.parent.watching() if self.parent else ()), *self._unended.values()]

    def no_longer_watched(self) -> list[Watch]:
        """Returns the watches that have ended, by themselves or with their batch item."""
        around = self.parent.no_longer_watched() if self.parent else []
        return [*around, *self._of_ended_items, *(watch for watch in self._watches.values() if watch.ended)]

    def close(self) -> None:
        """Passes the watches of a batch item that has ended to the enclosing scope, for `no_longer_watched`."""
        if self.parent:
            self.parent._of_ended_items += [*self._of_ended_items, *self._watches.values()]

    def approvals(self) -> list[Granted]:
        return [*(self.parent.approvals() if self.parent else ()), *self.granted.values()]

    def watch(self, watch: Watch) -> None:
        if (earlier := self._watches.get(watch.label)) and not earlier.ended:
            earlier.ended, earlier.successor = True, watch
        self._watches[watch.label] = self._unended[watch.label] = watch
        if self.parent is None:
            self.tracker.watching[watch.name] = json.loads(watch.version)

    def end(self, watches: Iterable[Watch]) -> None:
        for watch in watches:
            if not watch.ended:
                watch.ended = True
                self.tracker.watching.pop(watch.name, None)

    def named(self, names: Iterable[str], asker: str) -> list[Watch]:
        names = [scrub(str(name)) for name in names]
        watches = ChainMap(*self._watches_outwards())
        if unknown := [name for name in names if name not in watches]:
            raise ValueError(
                f"{asker} names {unknown[0]!r}, which has not been observed. "
                f"Observed so far: {', '.join(watches) or 'nothing'}."
            )
        return [watches[name] for name in names]

    def _watches_outwards(self) -> list[dict[str, Watch]]:
        return [self._watches, *(self.parent._watches_outwards() if self.parent else ())]
