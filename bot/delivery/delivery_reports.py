"""Records whether each message to a held run's requester has reached them, so that no operator has to guess."""

from collections.abc import Sequence

from handrail.runtime.state.notices import record_notice
from handrail.runtime.state.takeovers import note_unanswered
from handrail.storage.records.chats import OutboxItem, Outgoing, Undelivered
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import events, outbox, runs
from handrail.storage.transaction import Tx

LATE_AFTER = 60.0
"""A message that is still queued after this many seconds, as while its platform is down, counts as undelivered."""
MOST_AT_ONCE = 100


def after_part(tx: Tx, item: OutboxItem, now: float, *, is_last: bool, is_posted: bool, file: str) -> None:
    """Belongs in the transaction that confirms the part. A message is delivered only if all its parts were."""
    if not is_posted:
        outbox.update(tx, item, undelivered=Undelivered.REFUSED)
        record(tx, item, EventKind.UNDELIVERED, now, cause=Undelivered.REFUSED, file=file)
    elif is_last and item.undelivered is not Undelivered.REFUSED:
        record(tx, item, EventKind.DELIVERED, now)


def note_unposted(tx: Tx, run: RunRecord, event: Event, posts: Sequence[Outgoing]) -> None:
    """A message needs no post if it was written where the requester reads, and can have none if they have no chat."""
    if event.kind is EventKind.PASSED_ON and event.detail["to"] == "requester" and not any(it.delivers for it in posts):
        written_in = (event.detail["origin"] or {}).get("chat")
        cause = Undelivered.REFUSED if run.origin or run.guest_origin else "no_chat"  # It could not be worded.
        is_read = run.origin and run.origin.chat == written_in
        kind, why = (EventKind.DELIVERED, {}) if is_read else (EventKind.UNDELIVERED, {"cause": cause})
        events.append(tx, run.id, kind, event.at, {"message": event.id, **why})
        note_unanswered(tx, runs.get(tx, run.id), event.at)


def held_up(tx: Tx, now: float) -> list[OutboxItem]:
    """Returns the messages that have just turned out to be late, or to wait for a chat that cannot be reached."""
    return outbox.newly_undelivered(tx, now - LATE_AFTER, MOST_AT_ONCE)


def note_held_up(tx: Tx, now: float) -> None:
    for item in held_up(tx, now):
        cause = Undelivered.UNREACHABLE if outbox.dead_chat(tx, item.chat) else Undelivered.LATE
        if outbox.mark_undelivered(tx, item, cause):
            record(tx, item, EventKind.UNDELIVERED, now, cause=cause)


def record(tx: Tx, item: OutboxItem, kind: EventKind, now: float, **detail: str) -> None:
    if message := events.find(tx, item.delivers or 0):
        run = runs.get(tx, message.run_id)
        record_notice(tx, run, kind, now, {"message": message.id, **detail})
        note_unanswered(tx, run, now)
