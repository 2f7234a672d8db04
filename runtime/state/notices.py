"""Records the events that people are to hear of. A notice commits together with whatever caused it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from handrail.storage.records.actions import ActionRecord
from handrail.storage.records.calls import CallRecord
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import Review
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import events, followers, notices, open_cards
from handrail.storage.transaction import Tx

OUTCOMES = (
    EventKind.COMPLETED,
    EventKind.CLOSED,
    EventKind.FAILED,
    EventKind.BLOCKED,
    EventKind.STOPPED,
    EventKind.HELD,
)
"""The events with which a run ends or comes to a halt. Its followers hear of these."""


class News(NamedTuple):
    """The particulars of an event that people may need to hear of."""

    run: RunRecord
    at: float
    detail: dict[str, Any] | None = None
    actor: str = ""
    call: tuple[str, int] = ("", 0)


def record_notice(
    tx: Tx,
    run: RunRecord,
    kind: EventKind,
    now: float,
    detail: dict[str, Any] | None = None,
    *,
    call: CallRecord | ActionRecord | Review | None = None,
    actor: str = "",
) -> int:
    """Records an event, with a notice if there may be anyone to hear it. Returns the event's id."""
    key = (call.name, call.occurrence or 0) if call else ("", 0)
    return record_notices(tx, kind, [News(run, now, detail, actor, key)])[0]


def record_notices(tx: Tx, kind: EventKind, all_news: Sequence[News]) -> list[int]:
    rows = [events.as_row(news.run.id, kind, news.at, news.detail or {}, *news.call, news.actor) for news in all_news]
    event_ids = events.append_all(tx, rows)
    followed = followers.followed_among(tx, [news.run.id for news in all_news]) if kind in OUTCOMES else set()
    unheard = [news.run.id for news in all_news if not (_has_an_audience(news) or news.run.id in followed)]
    with_a_card = open_cards.runs_among(tx, unheard)
    for news, event_id in zip(all_news, event_ids, strict=True):
        if news.run.id in followed:
            followers.note_outcome(tx, news.run.id, event_id, news.at)
        if _has_an_audience(news) or news.run.id in followed or news.run.id in with_a_card:
            notices.add(tx, news.run.id, event_id)
    return event_ids


def _has_an_audience(news: News) -> bool:
    """Wherever the run began, it may be for a role, for the operators, or for someone who wrote from another chat."""
    run, detail = news.run, news.detail
    is_for_others = detail and (detail.get("role") or detail.get("by") or detail.get("origin"))
    return bool(run.origin or run.guest_origin or run.hold or run.undo or is_for_others)
