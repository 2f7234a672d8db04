"""Records the events that people are to hear of. A notice commits together with whatever caused it."""

from typing import Any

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
    name, occurrence = (call.name, call.occurrence or 0) if call else ("", 0)
    event_id = events.append(tx, run.id, kind, now, detail, name=name, occurrence=occurrence, actor=actor)
    # Wherever the run began, it may be for a role, for the operators, or for someone who wrote from another chat.
    is_for_others = detail and (detail.get("role") or detail.get("by") or detail.get("origin"))
    is_followed = kind in OUTCOMES and followers.note_outcome(tx, run.id, event_id, now)
    has_a_chat = run.origin or run.guest_origin or run.hold
    if has_a_chat or is_for_others or is_followed or open_cards.any_of_run(tx, run.id):
        notices.add(tx, run.id, event_id)
    return event_id
