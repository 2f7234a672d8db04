"""How far delivery is behind, for the health check and the metrics."""

from collections.abc import Collection
from typing import NamedTuple

from handrail.storage.records.chats import Urgency
from handrail.storage.tables import notices, outbox
from handrail.storage.transaction import Tx

TOO_LATE_AFTER = 300.0
"""A message that has waited this many seconds fails the health check."""


class Backlog(NamedTuple):
    messages: int
    """The posts that wait, and the events that have yet to become posts. Edits are not counted."""
    urgent: int
    chats: int
    oldest_seconds: float
    oldest_urgent_seconds: float

    def problem(self) -> str | None:
        if self.oldest_seconds < TOO_LATE_AFTER:
            return None
        waiting = f"{self.messages:,} waiting, the oldest for {self.oldest_seconds:.0f} s"
        return f"There is a backlog of messages: {waiting}. Spread the runs over more chats, or have them say less."


def backlog(platforms: Collection[str], now: float, tx: Tx) -> Backlog:
    """It leaves out unreachable chats and other platforms, such as a terminal that was closed, since those can wait."""
    each = [outbox.unposted(tx, platform, Urgency.FILE) for platform in platforms]
    urgent = [outbox.unposted(tx, platform, Urgency.REQUEST) for platform in platforms]
    unrelayed, oldest_event = notices.unrelayed(tx)

    def age(*moments: float | None) -> float:
        return round(now - min([now, *(at for at in moments if at is not None)]), 3)

    return Backlog(
        messages=unrelayed + sum(found.posts for found in each),
        urgent=sum(found.posts for found in urgent),
        chats=sum(found.chats for found in each),
        oldest_seconds=age(oldest_event, *(found.since for found in each)),
        oldest_urgent_seconds=age(*(found.since for found in urgent)),
    )
