"""Whether someone must be mentioned, or can be taken to be watching."""

from math import inf

from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import Cause, Reason, RunRecord
from handrail.storage.tables import events
from handrail.storage.transaction import Tx

LONG_RUN = 60.0
"""The requester is taken to be watching for this many seconds after they have started a run or acted on it."""
LATELY = 300.0
"""In an exchange of messages, someone is taken to be reading for this many seconds after they wrote or were called."""
EVENTS_READ = 30

_REFUSALS = (EventKind.REJECTED, EventKind.CHANGES_REQUESTED)
_TROUBLE = (EventKind.BLOCKED, EventKind.FAILED, EventKind.DEADLOCKED)
_ENDINGS = (EventKind.COMPLETED, EventKind.CLOSED, EventKind.STOPPED)


def needs_someone(event: Event) -> bool:
    """Whether the run will get no further unless a person does something about this event."""
    if event.kind is not EventKind.CLOSED:
        return event.kind in _TROUBLE
    reason = Reason(**event.detail)
    is_unasked_for = reason.cause is Cause.ROLLED_BACK and not reason.detail["actor"]
    return reason.cause is Cause.EXPIRED or is_unasked_for or leaves_something(event)


def leaves_something(event: Event) -> bool:
    """Whether this ends an undo that could not reverse everything."""
    is_rolled_back = event.kind is EventKind.CLOSED and event.detail["cause"] == Cause.ROLLED_BACK
    return is_rolled_back and bool(event.detail["detail"]["remaining"])


def ends_a_long_run(tx: Tx, run: RunRecord, event: Event) -> bool:
    """Whether this is an ending that the requester did not ask for, and has stopped watching for."""
    if event.kind not in _ENDINGS or event.actor == run.requester or event.at - run.created_at < LONG_RUN:
        return False
    recent = (each for each in events.latest(tx, run.id, EVENTS_READ, event.id) if event.at - each.at < LONG_RUN)
    # A refusal of its review has just mentioned them.
    return not any(each.actor == run.requester or each.kind in _REFUSALS for each in recent)


def has_looked_away(tx: Tx, message: Event, reader: str) -> bool:
    """Whether a held run's message must mention its reader, who has neither acted nor been mentioned lately."""
    attentive_at = -inf
    for each in events.latest(tx, message.run_id, EVENTS_READ, message.id):
        is_to_them = each.kind is EventKind.PASSED_ON and each.detail["to"] == message.detail["to"]
        is_given_it = each.kind is EventKind.CLAIMED and each.detail["owner"] == reader
        if each.actor == reader or is_given_it or (is_to_them and each.at - attentive_at >= LATELY):
            attentive_at = each.at
    return message.at - attentive_at >= LATELY
