"""Follows a chat whose id has changed, as when a group becomes a supergroup."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

from handrail.adapters.messages import Card, Incoming, Message, Move, Place
from handrail.adapters.registry import place_of
from handrail.bot.access.people import People
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.copies import updated_card
from handrail.bot.delivery.event_messages import new_card, outgoing
from handrail.bot.delivery.guest_urgency import urgency_of
from handrail.bot.delivery.payloads import pack
from handrail.bot.wording import reviews, takeover_brief
from handrail.bot.wording.layout import note
from handrail.bot.wording.stop import MOST_IN_A_FILE
from handrail.runtime.base.clock import Clock
from handrail.runtime.status import effects, status_of
from handrail.runtime.task import CASE_TASK
from handrail.storage.records.chats import MessageLink, MovedChat, OpenCard, Outgoing, Purpose, Urgency
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.store import Store
from handrail.storage.tables import (
    access,
    bulk_stops,
    cards,
    conversations,
    events,
    failed_posts,
    followers,
    forms,
    inbox,
    message_links,
    moved_chats,
    open_cards,
    outbox,
    runs,
    shared_chats,
)
from handrail.storage.tables import reviews as review_table
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

AnyIncoming = TypeVar("AnyIncoming", bound=Incoming)
Post = tuple[Outgoing, Urgency | None]

_TABLES = (runs, shared_chats, inbox, outbox, failed_posts, message_links, followers, forms, conversations, bulk_stops)
"""These name chats, and need nothing but their rows changed."""


class Moves:
    def __init__(self, store: Store, clock: Clock, audiences: Audiences, scheduled: Mapping[str, str]) -> None:
        """`scheduled` has the chat that each task's schedule names."""
        self._store = store
        self._clock = clock
        self._audiences = audiences
        self._scheduled = scheduled

    async def follow(self, move: Move) -> None:
        """Returns once the move is durable. It is safe to repeat, in any process."""
        is_new = await self._store.write(partial(self._apply, move, self._clock.now()))
        await self._store.quick_read(self._audiences.people.load)
        if is_new:
            log.info("%s is now %s", move.was, move.chat)
            self.warn_of_old_ids()

    def warn_of_old_ids(self) -> None:
        for warning in old_ids_in_settings(self._audiences.people, self._scheduled):
            log.warning("%s", warning)

    def _apply(self, reported: Move, now: float, tx: Tx) -> bool:
        was, chat = reported.was, moved_chats.present_id(tx, reported.chat)
        if was == chat:
            return False
        known = moved_chats.find(tx, was)
        move = known or MovedChat(was=was, chat=chat, keeps_messages=reported.keeps_messages)
        if not known:
            moved_chats.add(tx, move)
            change = access.Change(at=now, actor=Place(was).platform, kind=access.Kind.MOVE, subject=was, object=chat)
            access.apply(tx, change)
        asked = [] if known or move.keeps_messages else message_links.asked_by_unfinished_runs(tx, was)
        for table in _TABLES:
            table.move_chat(tx, move)
        lost_cards, lost_buttons = cards.move_chat(tx, move), open_cards.move_chat(tx, move)
        posts = [
            *(self._run_card(runs.get(tx, run_id), now) for run_id in lost_cards),
            *self._open_questions(tx, move.chat, asked, now),
            *(_again(card, move.chat, now) for card in lost_buttons if _is_awaited(tx, card)),
        ]
        if posts:
            words = self._audiences.words_without_a_run(posts[0][0].language, now)
            why = replace(note(words("moved.posted_again")), silent=True)
            outbox.add(tx, outgoing(None, Place(move.chat), words, pack(why)))
        for post, urgency in posts:
            outbox.add(tx, post, urgency=urgency)
        return not known

    def _run_card(self, run: RunRecord, now: float) -> Post:
        [place] = self._audiences.of_run(run)
        return new_card(run, self._audiences.words(run, place, now)), None

    def _open_questions(self, tx: Tx, chat: str, asked: list[int], now: float) -> Iterator[Post]:
        """Yields a new copy of each review, question and takeover that is still open, unless one is queued already."""
        for event in filter(None, (events.find(tx, question_id) for question_id in asked)):
            if outbox.is_queued(tx, chat, event.id):
                continue
            run = runs.get(tx, event.run_id)
            for post in self._copy(tx, run, event, Place(chat), now):
                post.kind = event.kind
                yield post, urgency_of(post, run, event)

    def _copy(self, tx: Tx, run: RunRecord, event: Event, place: Place, now: float) -> Iterator[Outgoing]:
        words = self._audiences.words(run, place, now)
        link = MessageLink(chat=place.chat, thread="", ref="", run_id=run.id, question_id=event.id, at=now)

        def post(*shown: Card, **about: int) -> Outgoing:
            return outgoing(run, place, words, pack(*(replace(card, silent=True) for card in shown)), **about)

        if review := review_table.asked_by(tx, event.id):
            if review.state is ReviewState.OPEN:
                yield post(*reviews.cards(tx, words, run, review), question_id=event.id)
        elif event.kind is EventKind.ASKED:
            if question := updated_card(self._audiences, link, None, now, tx):
                yield post(question, question_id=event.id)
        elif run.open_takeover and run.open_takeover.id == event.id:
            if top := updated_card(self._audiences, link, None, now, tx):
                yield post(top, question_id=event.id, under=event.id)
            if run.task != CASE_TASK:
                package = takeover_brief.of_run(
                    tx, words, event, status_of(tx, run), effects(tx, run.id, MOST_IN_A_FILE)
                )
                yield post(package, under=event.id)


def in_present_chat(tx: Tx, incoming: AnyIncoming) -> AnyIncoming:
    """Returns what was sent before a move, or pressed on a message from before it, as if it were in the new chat."""
    if incoming.private or not (move := moved_chats.find(tx, incoming.place.chat)):
        return incoming
    moved = replace(incoming, place=Place(move.chat, move.thread(incoming.place.thread)), ref=move.ref(incoming.ref))
    return replace(moved, reply_to=move.ref(moved.reply_to)) if isinstance(moved, Message) else moved


def without_news_for_both_ids(tx: Tx, messages: list[Outgoing]) -> list[Outgoing]:
    """An event that was worded just before a move became known may have a post for each of the chat's ids."""
    told = {(each.chat, each.question_id) for each in messages if each.purpose is Purpose.NOTICE and not each.under}

    def is_told_under_the_new_id(each: Outgoing) -> bool:
        move = len(told) > 1 and each.purpose is Purpose.NOTICE and not each.under and moved_chats.find(tx, each.chat)
        return bool(move and (move.chat, each.question_id) in told)

    return [each for each in messages if not is_told_under_the_new_id(each)]


def old_ids_in_settings(people: People, scheduled: Mapping[str, str]) -> Iterator[str]:
    """The old ids go on working, but only for as long as this database is in use."""
    named = {f"channels.{role} in the settings": place for role, place in people.fixed_channels.items()}
    named |= {f"`to` in the schedule of {task}": place_of(chat) for task, chat in scheduled.items()}
    for setting, place in named.items():
        if move := people.moved_chats.get(place.chat):
            yield f'{move.was} has a new id, and its posts go there. Change {setting} to "{move.chat}".'


def _is_awaited(tx: Tx, card: OpenCard) -> bool:
    """A form, a request for access, a blocked run and a claimed takeover each wait for someone to press a button."""
    run = runs.get(tx, card.run_id) if card.run_id else None
    return not run or run.state is State.BLOCKED or bool(run.open_takeover and run.open_takeover.owner)


def _again(card: OpenCard, chat: str, now: float) -> Post:
    about = card.model_dump(include={"run_id", "language", "payload", "after_event"})
    return Outgoing.model_validate(about | {"chat": chat, "purpose": "notice", "created_at": now}), None
