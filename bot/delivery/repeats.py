"""Whether a post would only repeat what its chat has just been shown."""

from handrail.adapters.messages import Place
from handrail.bot.delivery.attention import LATELY, LONG_RUN
from handrail.storage.records.chats import CONTROL_KINDS
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import events, message_links
from handrail.storage.transaction import Tx

_POSTED = {EventKind.SAID, EventKind.ASKED, *CONTROL_KINDS}


def card_is_in_view(tx: Tx, run: RunRecord, event: Event) -> bool:
    """Whether the run has only just started, and has posted nothing below its card."""
    if event.at - run.created_at >= LONG_RUN:
        return False
    return all(each.id > event.id for each in events.of_kinds_after(tx, run.id, _POSTED, 0, limit=1))


def question_is_in_view(tx: Tx, place: Place, question_id: int, now: float, *, is_private: bool) -> bool:
    """Whether the question is the last post there. In a group without threads, other talk soon buries it."""
    last = message_links.latest(tx, place.chat, place.thread)
    return bool(last and last.question_id == question_id and (is_private or place.thread or now - last.at < LATELY))
