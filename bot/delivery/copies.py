"""Keeps the copies of a review, a question or a takeover up to date."""

from handrail.adapters.messages import Card, Place
from handrail.bot.access.guest_view import view_of
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.event_messages import update
from handrail.bot.delivery.passed_on import outcomes_of
from handrail.bot.delivery.takeover_routing import case_post
from handrail.bot.wording import guests, notices, passed_on, reviews, takeovers
from handrail.bot.wording.catalogue import Words
from handrail.runtime.roles import REQUESTER
from handrail.runtime.status import status_of
from handrail.runtime.task import CASE_TASK
from handrail.runtime.values.payloads import Question
from handrail.storage.records.calls import CallState
from handrail.storage.records.chats import MessageLink, OutboxItem
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import calls, events, message_links, outbox, runs
from handrail.storage.tables import reviews as review_table
from handrail.storage.transaction import Tx

QUESTION_ENDED = (EventKind.ANSWERED, EventKind.EXPIRED, EventKind.WITHDRAWN)


def queue_updates(tx: Tx, run_id: int, question_id: int, now: float) -> None:
    """Has every copy worded afresh, for a change that is no event of its run."""
    for chat in message_links.chats_with(tx, question_id):
        outbox.add(tx, update(run_id, question_id, chat, now))


def copies_to_edit(item: OutboxItem, tx: Tx) -> list[MessageLink]:
    """An escalation posts a copy of its own, whose mentions and explanation an edit would remove."""
    copies = [copy for copy in message_links.of_question(tx, item.chat, item.question_id or 0) if not copy.is_former]
    return [copy for copy in copies if item.kind is not EventKind.REVIEW_ESCALATED or copy.at < item.created_at]


def updated_card(audiences: Audiences, copy: MessageLink, cause: int | None, now: float, tx: Tx) -> Card | None:
    """`cause` is the id of the event for which the update was queued. None means that the copy is to be left alone."""
    run, place = runs.get(tx, copy.run_id), Place(copy.chat)
    words, asked = audiences.words(run, place, now), events.find(tx, copy.question_id or 0)
    assert asked, "a copy is linked to the event that asked"
    if run.guest_origin and run.guest_origin.chat == copy.chat:
        has_ended = asked.kind is EventKind.ASKED and not _is_open(tx, asked)
        return guests.ended_question(view_of(tx, run), Question.of(asked)) if has_ended else None
    if asked.kind is EventKind.PASSED_ON:
        return passed_on.report(words, run, asked, outcomes_of(tx, asked))
    if review := review_table.asked_by(tx, asked.id):
        return reviews.cards(tx, words, run, review)[-1]
    if asked.kind is not EventKind.HELD:
        ending = events.find(tx, cause or 0)
        if ending and ending.kind in QUESTION_ENDED and Question.of(ending).question_id == asked.id:
            return notices.ended_question(words, ending, Question.of(ending))
        if not _is_open(tx, asked):  # Its ending has an update of its own.
            return None
        return open_question(words, run, asked, is_shared=not audiences.reader_of(run, place))
    if run.task == CASE_TASK:
        return case_post(tx, audiences, words, run, asked, place)
    if audiences.reader_of(run, place):
        return takeovers.claim_card(words, run, asked.id)
    return takeovers.top_post(words, run, asked, status_of(tx, run))


def open_question(words: Words, run: RunRecord, asked: Event, *, is_shared: bool) -> Card:
    """Words a question afresh. One for the requester names them only in its mention, so it keeps that line."""
    question = Question.of(asked)
    return notices.question(words, asked, question, run, [run.requester] * (is_shared and question.by == REQUESTER))


def _is_open(tx: Tx, asked: Event) -> bool:
    call = calls.find(tx, asked.run_id, asked.name, asked.occurrence)
    return bool(call and call.state is CallState.WAITING and (call.detail or {}).get("question_id") == asked.id)
