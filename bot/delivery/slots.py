"""Gives each free slot of a platform's rates to the most urgent chat that waits for one.

A chat that waits is only an entry in a heap: that of the one limit which holds it up longest. Each heap has one time at
which its first entry is looked at again, so a slot costs the same however many chats wait.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import NamedTuple

from handrail.adapters.adapter import Rate
from handrail.bot.delivery.rate_limit import RateLimiter
from handrail.runtime.base.clock import Alarm, Clock
from handrail.storage.records.chats import Urgency


class Lane(NamedTuple):
    """A chat's posts, or its edits. Each makes one call at a time, so an edit that hangs holds up no post."""

    chat: str
    editing: bool

    @property
    def key(self) -> str:
        """Pausing it pauses this lane and, if the lane is that of the posts, the chat's edits too."""
        return f"{self.chat} edits" if self.editing else self.chat

    @property
    def routine_key(self) -> str:
        """Pausing it holds up only what is not urgent."""
        return f"{self.key} routine"


@dataclass(frozen=True)
class Slot:
    """Leave to make one call. It has been counted against the rates."""

    lane: Lane
    rates: Sequence[Rate]
    given_at: float


class _Request(NamedTuple):
    rank: tuple[bool, int]
    number: int
    lane: Lane
    urgency: Urgency


class SlotQueue:
    def __init__(
        self,
        clock: Clock,
        limiter: RateLimiter,
        rates_of: Callable[[Lane], Sequence[Rate]],
        use: Callable[[Slot], None],
    ) -> None:
        """`use` is given each slot, and must see that it is released."""
        self.waiting: dict[Lane, _Request] = {}
        self._clock = clock
        self._limiter = limiter
        self._rates_of = rates_of
        self._use = use
        self._numbers = count()
        self._queues: dict[str, list[_Request]] = {}
        self._due_at: dict[str, float] = {}
        self._timers: list[tuple[float, str]] = []
        self._paused_until: dict[str, float] = {}
        self._alarm = Alarm(clock)

    async def run(self) -> None:
        while True:
            while self._timers and self._timers[0][0] <= self._limiter.now() + 1e-6:
                at, key = heappop(self._timers)
                if self._due_at.get(key) == at:
                    del self._due_at[key]
                    self._serve(key)
            wait = self._timers[0][0] - self._limiter.now() if self._timers else None
            await self._alarm.wait(until=None if wait is None else self._clock.now() + wait)

    def request(self, lane: Lane, urgency: Urgency) -> None:
        """Asks for a slot, or makes an earlier request more urgent. Equally urgent lanes take turns."""
        if (earlier := self.waiting.get(lane)) is None or urgency < earlier.urgency:
            request = self.waiting[lane] = _Request(urgency.rank, next(self._numbers), lane, urgency)
            self._place(request, *self._obstacle(request))

    def release(self, slot: Slot, *, was_used: bool) -> None:
        self._limiter.end(slot.rates, slot.given_at, was_made=was_used)
        if not was_used:
            for rate in slot.rates:
                self._serve(rate.key)

    def pause(self, key: str, seconds: float) -> None:
        """Gives no slot for that long to the lane with this key, or to any lane that has a rate with it."""
        self._paused_until[key] = max(self._paused_until.get(key, -inf), self._limiter.now() + seconds)

    def clear(self) -> None:
        """Forgets who is waiting, and keeps what is known of the platforms' limits."""
        for kept in (self.waiting, self._queues, self._due_at, self._timers):
            kept.clear()

    def _serve(self, key: str) -> None:
        queue = self._queues.get(key, [])
        while queue:
            request = queue[0]
            if self.waiting.get(request.lane) is not request:
                heappop(queue)
                continue
            wait, obstacle = self._obstacle(request)
            if wait and obstacle == key:
                return self._look_again(key, wait)
            self._place(heappop(queue), wait, obstacle)
        self._queues.pop(key, None)

    def _place(self, request: _Request, wait: float, obstacle: str) -> None:
        if wait:
            heappush(self._queues.setdefault(obstacle, []), request)
            self._look_again(obstacle, wait)
        else:
            del self.waiting[request.lane]
            rates = self._rates_of(request.lane)
            self._use(Slot(request.lane, rates, self._limiter.begin(rates)))

    def _obstacle(self, request: _Request) -> tuple[float, str]:
        """Returns how long the request must wait, and the key of the rate or the pause that it must wait for."""
        lane, now, rates = request.lane, self._limiter.now(), self._rates_of(request.lane)
        waits = [(self._limiter.delay([rate], request.urgency), rate.key) for rate in rates]
        own = lane.routine_key if request.urgency > Urgency.REQUEST else lane.key
        for key in {lane.chat, lane.key, own, *(rate.key for rate in rates)} & self._paused_until.keys():
            if (left := self._paused_until[key] - now) > 1e-6:
                waits.append((left, key))
            else:
                del self._paused_until[key]
        return max(waits, default=(0, ""))

    def _look_again(self, key: str, wait: float) -> None:
        if (at := self._limiter.now() + wait) < self._due_at.get(key, inf) - 1e-6:
            self._due_at[key] = at
            heappush(self._timers, (at, key))
            if self._timers[0][1] == key:
                self._alarm.ring()
