"""Releases results to the task one at a time, in the order in which they first completed.

When branches race, the task's path depends on which result comes first. On a replay every recorded result is ready at
once, so another branch could win, and the task would make calls that the replay log does not have. Each result
therefore has a sequence number, and is released only when the task has finished reacting to the one before. Calls
with no result wait until the log has been replayed. A result that no branch asks for is skipped after a short wait.
"""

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
        """Breaks ties between callers that have joined one call, and so ask for the same result."""
        self._new_work: list[tuple[float, asyncio.Future[None]]] = []
        self._branches = branches
        self._timer: asyncio.TimerHandle | None = None
        self._gone_live = False
        self._closed = False

    @property
    def replaying(self) -> bool:
        return bool(self._unreleased) and not self._gone_live

    def release(self, sequence: int, *, alone: bool) -> Awaitable[None]:
        """Returns an awaitable for this result's turn. `alone` says that the order can affect no other branch."""
        if alone and not self._ready and not (self._unreleased and self._skips_ahead(sequence)):
            self._mark_released(sequence)
            return self._at_once
        heapq.heappush(self._ready, (sequence, next(self._arrivals), turn := self._loop.create_future()))
        self.reset_idle()
        return turn

    def catch_up(self, due: float | None) -> Awaitable[None]:
        """Returns an awaitable that is done when new work may start, once the task has replayed all that it will.

        Waits that fell `due` while the run was parked go on in that order, so that downtime decides no race.
        """
        if due is None and not self.replaying:
            return self._at_once
        self._new_work.append((inf if due is None else due, turn := self._loop.create_future()))
        self.reset_idle()
        return turn

    def be_patient(self, seconds: float, is_on_its_way: Callable[[], bool]) -> None:
        """Waits `seconds` for a slow branch to ask for its result, and longer while `is_on_its_way` says so."""
        self._patience, self._is_on_its_way = seconds, is_on_its_way

    def reset_idle(self) -> None:
        """Lets the task's branches go as far as they can, and then takes the next step of the replay."""
        if not self._closed:
            self._branches.when_settled(self._advance)

    def close(self) -> None:
        self._closed = True
        self._stop_timer()
        for turn in [each[1] for each in self._new_work] + [each[2] for each in self._ready]:
            turn.cancel()

    def _advance(self) -> None:
        if self._closed:
            return
        while self._ready and self._ready[0][-1].cancelled():
            self._unreleased.pop(heapq.heappop(self._ready)[0], None)
        self._new_work = [(due, turn) for due, turn in self._new_work if not turn.cancelled()]
        stalled = self._skips_ahead(self._ready[0][0]) if self._ready else bool(self._new_work and self._unreleased)
        if stalled and self._patience:
            self._timer = self._timer or self._loop.call_later(self._patience, self._lose_patience)
        elif self._ready:
            sequence, _, turn = heapq.heappop(self._ready)
            self._mark_released(sequence)
            turn.set_result(None)
            self.reset_idle()
        elif self._new_work:
            self._gone_live = True
            for _, turn in sorted(self._new_work, key=itemgetter(0)):
                turn.set_result(None)
            self._new_work = []
            self.reset_idle()
        else:
            self._on_quiet()

    def _skips_ahead(self, sequence: int) -> bool:
        return bool(self._patience) and sequence > next(iter(self._unreleased), sequence)

    def _mark_released(self, sequence: int) -> None:
        if self._unreleased or self._timer:
            self._stop_timer()
            self._extensions = 0
            self._unreleased.pop(sequence, None)
        if sequence > self.last_released:
            self.last_released = sequence

    def _lose_patience(self) -> None:
        self._timer, self._extensions = None, self._extensions + 1
        if not self._is_on_its_way() or self._extensions > MOST_EXTENSIONS:
            self._patience = 0
        self.reset_idle()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
