"""Keeps what is worded for staff from someone who has lost their roles, and so has become a guest.

The runs that they started, followed or claimed as a member still name their private chat, and so do their cards.
"""

from handrail.adapters.messages import Place
from handrail.adapters.registry import is_a_persons_id
from handrail.bot.delivery import delivery_reports, digests
from handrail.bot.delivery.audiences import Audiences
from handrail.storage.records.chats import OutboxItem, Purpose, RunCard, Undelivered
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import cards, conversations, runs
from handrail.storage.transaction import Tx


def is_read_by_a_guest(tx: Tx, audiences: Audiences, chat: str, run: RunRecord | None = None) -> bool:
    if Place(chat).platform not in audiences.people.guest_platforms:
        return False
    reader = chat if is_a_persons_id(chat) else audiences.reader_of(run, Place(chat))
    reader = reader or conversations.person_in(tx, chat)
    people = audiences.people.as_of(tx)  # The welcome to a new member may be queued before this process knows of them.
    return bool(reader) and people.is_guest_or_blocked(reader)


def is_withheld(audiences: Audiences, work: OutboxItem | RunCard, tx: Tx) -> bool:
    """An `EDIT` has no run to go by, so `settling.py` asks before it queues one."""
    is_a_post = isinstance(work, OutboxItem) and work.purpose is not Purpose.UPDATE
    if isinstance(work, OutboxItem) and (work.to_guest or work.purpose is Purpose.EDIT):
        return False
    run = runs.find(tx, work.run_id) if work.run_id else None
    if not is_a_post and run and run.guest_origin and run.guest_origin.chat == work.chat:
        return False  # Both are worded when they are sent, and then for the guest.
    return is_read_by_a_guest(tx, audiences, work.chat, run)


def withhold(work: OutboxItem | RunCard, now: float, tx: Tx) -> None:
    if isinstance(work, RunCard):
        return cards.mark_shown(tx, work.model_copy(update={"refresh_at": None}), now)
    digests.drop([work], tx)
    if work.delivers:
        delivery_reports.record(tx, work, EventKind.UNDELIVERED, now, cause=Undelivered.NO_ROLE)
