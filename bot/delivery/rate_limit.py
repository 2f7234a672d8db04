"""Keeps to the platforms' rates, so that being throttled is the exception."""

from collections.abc import Sequence

from handrail.adapters.adapter import Rate
from handrail.runtime.base.clock import Clock, origin_of

PRUNE_ABOVE = 10_000


class RateLimiter:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._refilled_at: dict[str, float] = {}

    def delay(self, rates: Sequence[Rate], *, spare_only: bool = False) -> float:
        """Returns the seconds to wait. `spare_only` leaves half of each burst, so that edits never delay a reply."""
        now = self._now()
        waits = (
            self._refilled_at.get(rate.key, now) - now - (rate.burst - 1) // (2 if spare_only else 1) * rate.interval
            for rate in rates
        )
        return max((wait for wait in waits if wait > 1e-6), default=0)

    def spend(self, rates: Sequence[Rate]) -> None:
        now = self._now()
        if len(self._refilled_at) > PRUNE_ABOVE:
            self._refilled_at = {key: at for key, at in self._refilled_at.items() if at > now}
        for rate in rates:
            self._refilled_at[rate.key] = max(self._refilled_at.get(rate.key, now), now) + rate.interval

    def _now(self) -> float:
        """Returns a time that ignores jumps, so that setting the clock back does not hold up delivery."""
        return self._clock.now() - origin_of(self._clock)
