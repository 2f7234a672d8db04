"""How often one sender may do something."""

from collections import OrderedDict, deque
from dataclasses import dataclass, field

WINDOW = 60.0


@dataclass
class _Sender:
    admitted: deque[float] = field(default_factory=deque)
    told_until: float = 0


class MessageRate:
    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self._senders: OrderedDict[str, _Sender] = OrderedDict()

    def admit(self, person: str, at: float) -> bool:
        if person in self._senders and self._senders[person].admitted[-1] > at + WINDOW:  # The clock was set back.
            del self._senders[person]
        while self._senders and next(iter(self._senders.values())).admitted[-1] <= at - WINDOW:
            self._senders.popitem(last=False)
        sender = self._senders.setdefault(person, _Sender())
        while sender.admitted and sender.admitted[0] <= at - WINDOW:
            sender.admitted.popleft()
        if len(sender.admitted) >= self.per_minute:
            return False
        sender.admitted.append(at)
        self._senders.move_to_end(person)
        return True

    def wait_to_announce(self, person: str, at: float) -> float | None:
        """After a refusal, return how long until they may write again, or None if they have been told already."""
        sender = self._senders[person]
        if at < sender.told_until:
            return None
        sender.told_until = sender.admitted[0] + WINDOW
        return sender.told_until - at


@dataclass
class _Period:
    ends_at: float
    used: int = 0


class Quota:
    """So much for each key in a period, which begins with its first use. A key is forgotten when its period ends."""

    def __init__(self, limit: int, seconds: float) -> None:
        self.limit = limit
        self._seconds = seconds
        self._periods: OrderedDict[str, _Period] = OrderedDict()

    def has_room(self, key: str, amount: int, at: float) -> bool:
        return self._period_of(key, at).used + amount <= self.limit

    def renewed_at(self, key: str, at: float) -> float:
        return self._period_of(key, at).ends_at

    def take(self, key: str, amount: int, at: float) -> None:
        self._periods.setdefault(key, self._period_of(key, at)).used += amount

    def _period_of(self, key: str, at: float) -> _Period:
        # A period that seems not to have begun shows that the clock was set back.
        while self._periods and not 0 < next(iter(self._periods.values())).ends_at - at <= 2 * self._seconds:
            self._periods.popitem(last=False)
        return self._periods.get(key) or _Period(at + self._seconds)
