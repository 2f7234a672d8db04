"""Turns the runtime's notices into things to post. A notice goes in the transaction that queues its message."""

import asyncio
import logging
from collections.abc import Iterator
from functools import partial

from handrail.adapters.messages import Card, Place
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.payloads import pack
from handrail.bot.wording import notices as wording
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note
from handrail.runtime.calls.questions import Question
from handrail.runtime.clock import Clock
from handrail.runtime.ids import run_name
from handrail.runtime.status import status_of
from handrail.storage.chat_records import Outgoing, Purpose
from handrail.storage.records import Event, EventKind, Origin, RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import cards, events, notices, outbox, runs
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

BATCH = 100

_QUESTION_OPEN = (EventKind.ASKED, EventKind.REMINDED, EventKind.ANSWER_INVALID)
_QUESTION_ENDED = (EventKind.ANSWERED, EventKind.EXPIRED, EventKind.WITHDRAWN)


class Relay:
    """Any process may relay any notice, so that `chat` can work beside `serve`."""

    def __init__(self, store: Store, clock: Clock, audiences: Audiences) -> None:
        self._store = store
        self._clock = clock
        self._audiences = audiences
        self._one_at_a_time = asyncio.Lock()

    async def drain(self, *, moves: bool = False) -> None:
        """`moves` includes the notices of mere progress, which are never all gone while runs are busy."""
        async with self._one_at_a_time:
            while worded := await self._store.read(self._word_pending):
                await self._store.write(partial(_queue, worded))
                if len(worded) < BATCH:
                    break
            if moves and await self._store.read(notices.any_moves):
                await self._store.write(notices.take_moves)

    def _word_pending(self, tx: Tx) -> list[tuple[Event, list[Outgoing]]]:
        pending = (events.find(tx, event_id) for event_id in notices.untold_events(tx, BATCH))
        return [(event, self._word(tx, runs.get(tx, event.run_id), event)) for event in pending if event]

    def _word(self, tx: Tx, run: RunRecord, event: Event) -> list[Outgoing]:
        try:
            return list(self._messages(tx, run, event))
        except (ValueError, LookupError, TypeError, ArithmeticError):  # one odd record must not silence every run
            log.exception("Cannot word event %d of R%d", event.id, run.id)
        apologies = []
        for place in self._audiences.of_run(run):
            words = self._audiences.words(run, place, self._clock.now())
            apologies.append(
                _outgoing(run, place, words, Purpose.NOTICE, note(words("notice.unworded", run=run_name(run.id))))
            )
        return apologies

    def _messages(self, tx: Tx, run: RunRecord, event: Event) -> Iterator[Outgoing]:
        if event.kind is EventKind.ASKED_FOR_AGAIN:
            yield from self._to_second_asker(tx, run, event)
            return
        is_question = event.kind in _QUESTION_OPEN + _QUESTION_ENDED
        places = self._audiences.of_question(run, event.detail["by"]) if is_question else self._audiences.of_run(run)
        for place in places:
            words = self._audiences.words(run, place, self._clock.now())
            if event.kind is EventKind.ACCEPTED:
                yield new_card(run, words)
            elif is_question:
                yield from _about_question(run, event, place, words)
            else:
                yield _outgoing(run, place, words, Purpose.NOTICE, _news(tx, run, event, words))

    def _to_second_asker(self, tx: Tx, run: RunRecord, event: Event) -> Iterator[Outgoing]:
        if event.detail["origin"]:
            origin = Origin(**event.detail["origin"])
            place = Place(origin.chat, origin.thread)
            theirs = run.model_copy(update={"origin": origin, "requester": event.actor})
            words = self._audiences.words(theirs, place, self._clock.now())
            card = wording.asked_for_again(words, event, status_of(tx, run))
            reply_to = "" if origin.private else origin.ref
            yield _outgoing(run, place, words, Purpose.REPLY, card).model_copy(update={"reply_to": reply_to})


def new_card(run: RunRecord, words: Words) -> Outgoing:
    origin = run.origin
    assert origin, "only a run that began in a chat has a card"
    outgoing = _outgoing(run, Place(origin.chat, origin.thread), words, Purpose.CARD, None)
    if not origin.private:
        outgoing.person = run.requester if Place(run.requester).platform == Place(origin.chat).platform else ""
        outgoing.reply_to = origin.ref
    return outgoing


def _about_question(run: RunRecord, event: Event, place: Place, words: Words) -> Iterator[Outgoing]:
    asked = Question.of(event)
    about = partial(_outgoing, run, place, words)
    if event.kind in _QUESTION_OPEN:
        yield about(Purpose.NOTICE, wording.question(words, event, asked, run.goal), asked.question_id)
        return
    yield about(Purpose.QUESTION_ENDED, wording.ended_question(words, event, asked), asked.question_id)
    if event.kind is EventKind.ANSWERED:
        yield about(Purpose.NOTICE, note(wording.question_outcome(words, event)))


def _news(tx: Tx, run: RunRecord, event: Event, words: Words) -> Card:
    match event.kind:
        case EventKind.SAID:
            return wording.said(words, event)
        case EventKind.RESTARTED:
            return wording.restarted(words, event)
        case EventKind.RESUMED:
            return note(words("notice.resumed", run=run_name(run.id)))
        case EventKind.RESOLVED | EventKind.BUDGET_RAISED | EventKind.REWOUND | EventKind.FORKED:
            return wording.steered(words, event, status_of(tx, run))
        case EventKind.COMPLETED:
            return wording.completed(words, status_of(tx, run))
    return wording.halted(words, event, status_of(tx, run))


def _outgoing(
    run: RunRecord, place: Place, words: Words, purpose: Purpose, card: Card | None, question_id: int | None = None
) -> Outgoing:
    return Outgoing(
        chat=place.chat,
        thread=place.thread,
        purpose=purpose,
        run_id=run.id,
        question_id=question_id,
        language=words.language,
        payload=pack(card) if card else "",
        created_at=words.now,
    )


def _queue(worded: list[tuple[Event, list[Outgoing]]], tx: Tx) -> None:
    for event, messages in worded:
        if not notices.take(tx, event.id):
            continue
        for outgoing in messages:
            if outgoing.purpose is Purpose.CARD:
                cards.create(tx, event.run_id, outgoing.chat)
            outbox.add(tx, outgoing)
        cards.mark_stale(tx, event.run_id)
