"""Hands results to the task one at a time, in their order of completion, so that a replay takes the same path."""

import asyncio
import heapq
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable
from itertools import count
from math import inf
from operator import itemgetter

from handrail.runtime.replay.branches import Branches

MOST_EXTENSIONS = 120


class Sequencer:
    def __init__(
        self, recorded: Iterable[int], branches: Branches, *, patience: float, on_quiet: Callable[[], None]
    ) -> None:
        """`patience` is how long to wait, once, for a branch that is busy outside any call before skipping its turn.

        `on_quiet` is called when the task has reacted to everything and there is nothing to hand it.
        """
        self.last_released = 0
        self._unreleased = OrderedDict.fromkeys(sorted(recorded))
        self._patience = patience
        self._is_on_its_way: Callable[[], bool] = lambda: False
        self._extensions = 0
        self._on_quiet = on_quiet
        self._loop = asyncio.get_running_loop()
        self._at_once = self._loop.create_future()
        self._at_once.set_result(None)
        self._ready: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = count()
        """Orders the callers that have joined one call, and so ask for the same result."""
        self._held: list[tuple[float, asyncio.Future[None]]] = []
        self._branches = branches
        self._timer: asyncio.TimerHandle | None = None
        self._gone_live = False
        self._closed = False

    @property
    def replaying(self) -> bool:
        return bool(self._unreleased) and not self._gone_live

    def release(self, sequence: int, *, alone: bool) -> Awaitable[None]:
        """Done when it is this result's turn. `alone` says that no other branch can be affected by the order."""
        if alone and not self._ready and not self._skips_ahead(sequence):
            self._mark_released(sequence)
            return self._at_once
        heapq.heappush(self._ready, (sequence, next(self._arrivals), turn := self._loop.create_future()))
        self.reset_idle()
        return turn

    def catch_up(self, due: float | None) -> Awaitable[None]:
        """Done when new work may start: the record has been replayed as far as the task will take it.

        Waits that fell `due` while the run was away go on in that order, so that downtime decides no race.
        """
        if due is None and not self.replaying:
            return self._at_once
        self._held.append((inf if due is None else due, turn := self._loop.create_future()))
        self.reset_idle()
        return turn

    def be_patient(self, seconds: float, is_on_its_way: Callable[[], bool]) -> None:
        """A branch has begun that is slow to come to its next call, and is waited for longer while it says so."""
        self._patience, self._is_on_its_way = seconds, is_on_its_way

    def reset_idle(self) -> None:
        """The task has just done something, or is about to: let it settle before anything more happens."""
        if not self._closed:
            self._branches.when_settled(self._advance)

    def close(self) -> None:
        self._closed = True
        self._stop_timer()
        for turn in [each[1] for each in self._held] + [each[2] for each in self._ready]:
            turn.cancel()

    def _advance(self) -> None:
        if self._closed:
            return
        while self._ready and self._ready[0][-1].cancelled():
            self._unreleased.pop(heapq.heappop(self._ready)[0], None)
        self._held = [(due, turn) for due, turn in self._held if not turn.cancelled()]
        stalled = self._skips_ahead(self._ready[0][0]) if self._ready else bool(self._held and self._unreleased)
        if stalled and self._patience:
            self._timer = self._timer or self._loop.call_later(self._patience, self._lose_patience)
        elif self._ready:
            sequence, _, turn = heapq.heappop(self._ready)
            self._mark_released(sequence)
            turn.set_result(None)
            self.reset_idle()
        elif self._held:
            self._gone_live = True
            for _, turn in sorted(self._held, key=itemgetter(0)):
                turn.set_result(None)
            self._held = []
            self.reset_idle()
        else:
            self._on_quiet()

    def _skips_ahead(self, sequence: int) -> bool:
        return bool(self._patience) and sequence > next(iter(self._unreleased), sequence)

    def _mark_released(self, sequence: int) -> None:
        self._stop_timer()
        self._extensions = 0
        self._unreleased.pop(sequence, None)
        self.last_released = max(self.last_released, sequence)

    def _lose_patience(self) -> None:
        self._timer, self._extensions = None, self._extensions + 1
        if not self._is_on_its_way() or self._extensions > MOST_EXTENSIONS:
            self._patience = 0
        self.reset_idle()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
