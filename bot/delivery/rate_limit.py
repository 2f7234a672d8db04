"""Counts calls against the platforms' rates, so that being throttled is the exception."""

from collections import deque
from collections.abc import Sequence
from math import ceil, inf

from handrail.adapters.adapter import Rate
from handrail.runtime.base.clock import Clock, origin_of
from handrail.storage.records.chats import Urgency

PRUNE_ABOVE = 10_000


class _Usage:
    """The latest calls that count against one rate."""

    def __init__(self, rate: Rate) -> None:
        self.rate = rate
        self._ended: deque[float] = deque(maxlen=rate.counted)
        self._under_way: list[float] = []
        """When each of the calls that have not ended began."""
        self._free_at: dict[int, float] = {}

    def wait(self, spare: int, now: float) -> float:
        """Returns the seconds until a call may be made that leaves room for `spare` more at once."""
        rate = self.rate
        if len(self._under_way) >= rate.counted:
            return rate.interval
        if spare not in self._free_at:
            latest = sorted([*self._ended, *self._under_way], reverse=True)[: rate.counted - spare]
            moments = [at + (count + spare - rate.burst + 1) * rate.interval for count, at in enumerate(latest, 1)]
            # However long ago they began, the platform may be about to see the calls that are under way.
            if len(self._ended) >= (room := rate.counted - len(self._under_way)):
                moments.append(self._ended[-room] + (rate.counted - rate.burst + 1) * rate.interval)
            self._free_at[spare] = max(moments, default=-inf)
        return max(self._free_at[spare] - now, 0)

    def is_idle(self, now: float) -> bool:
        return not self._under_way and not self.wait(self.rate.burst - 1, now)

    def begin(self, now: float) -> None:
        self._under_way.append(now)
        self._free_at.clear()

    def end(self, began_at: float, now: float | None) -> None:
        self._under_way.remove(began_at)
        self._ended.extend([] if now is None else [now])
        self._free_at.clear()


class RateLimiter:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._usage: dict[str, _Usage] = {}
        self._prune_above = PRUNE_ABOVE

    def delay(self, rates: Sequence[Rate], urgency: Urgency = Urgency.ANSWER, calls: int = 1) -> float:
        """Returns the seconds until that many calls may have been made. For more than a burst it is an estimate."""
        now, longest = self.now(), 0.0
        for rate in rates:
            spare = _reserve(rate, urgency) + calls - 1
            beyond_burst = max(spare - rate.burst + 1, 0)
            wait = usage.wait(spare - beyond_burst, now) if (usage := self._usage.get(rate.key)) else 0
            longest = max(longest, wait + beyond_burst * rate.interval)
        return longest if longest > 1e-6 else 0

    def begin(self, rates: Sequence[Rate]) -> float:
        """Counts a call as under way, and returns the time to give to `end`."""
        now = self.now()
        if len(self._usage) > self._prune_above:
            self._usage = {key: usage for key, usage in self._usage.items() if not usage.is_idle(now)}
            self._prune_above = max(PRUNE_ABOVE, 2 * len(self._usage))
        for rate in rates:
            if rate.key not in self._usage:
                self._usage[rate.key] = _Usage(rate)
            self._usage[rate.key].begin(now)
        return now

    def end(self, rates: Sequence[Rate], began_at: float, *, was_made: bool = True) -> None:
        """A call counts from when it ended, since the platform may have seen it at any moment until then."""
        for rate in rates:
            self._usage[rate.key].end(began_at, self.now() if was_made else None)

    def now(self) -> float:
        """Returns a time that ignores jumps, so that setting the clock back does not hold up delivery."""
        return self._clock.now() - origin_of(self._clock)


def _reserve(rate: Rate, urgency: Urgency) -> int:
    """Returns how much of a burst is left for whatever is more urgent, so that it need not wait at all."""
    if urgency <= Urgency.REQUEST:
        return 0
    return ceil((rate.burst - 1) / (2 if urgency is Urgency.CARD_EDIT or urgency.is_of_guests else 8))
