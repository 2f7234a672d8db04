"""Whether a post would only repeat what its chat has just been shown."""

from handrail.adapters.messages import Place
from handrail.bot.delivery.attention import EVENTS_READ, LATELY, LONG_RUN
from handrail.runtime.status import Status
from handrail.storage.records.chats import CONTROL_KINDS
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import Cause, RunRecord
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


def only_repeats_a_rejection(tx: Tx, event: Event, status: Status) -> bool:
    """Whether the run was closed by the rejection that has just been posted, and leaves nothing else to report."""
    if event.detail["cause"] != Cause.REJECTED or event.detail["detail"]["changes"]:
        return False
    if status.actions_on_record or status.batches or status.reporter or status.position.agent:
        return False
    posted = [each for each in events.latest(tx, event.run_id, EVENTS_READ, event.id) if each.kind in _POSTED]
    return bool(posted) and posted[-1].kind is EventKind.REJECTED and event.at - posted[-1].at < LONG_RUN
