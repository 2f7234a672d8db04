"""Sends what a shared chat will not take to those whom it concerns, each in private.

Nothing ever goes from a private chat to another, and a copy keeps the words that were meant for its chat.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from handrail.adapters.messages import Card, Place
from handrail.adapters.registry import is_a_persons_id
from handrail.bot.access.awaited import one_each
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.event_messages import outgoing
from handrail.bot.delivery.payloads import pack, unpack
from handrail.bot.delivery.recipients import MOST_CALLED
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.failed_posts import why_in_private
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.mentions import mentioned_in
from handrail.runtime.roles import OPERATOR
from handrail.storage.records.chats import Fallback, OutboxItem, Outgoing, Purpose, Urgency
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import conversations, guests, message_links, outbox, runs
from handrail.storage.transaction import Tx

KEPT_A_COMMIT = 50


def reader_of(tx: Tx, audiences: Audiences, chat: str, run: RunRecord | None) -> str:
    """Returns whose private chat it is, or nothing if it is shared. A guest may be known only by their chat."""
    known = (
        chat if is_a_persons_id(chat) else audiences.reader_of(run, Place(chat)) or conversations.person_in(tx, chat)
    )
    return known or (chat if guests.is_guests_chat(tx, chat) else "")


def of_kept_posts(audiences: Audiences, chat: str, now: float, tx: Tx) -> None:
    """Copies some of the posts that wait for a chat that cannot be reached. They go on waiting for it."""
    for item in outbox.newly_kept(tx, chat, KEPT_A_COMMIT):
        of_post(tx, audiences, item, now)
        outbox.fall_back(tx, item, Fallback.KEPT)


def of_post(tx: Tx, audiences: Audiences, item: OutboxItem, now: float) -> list[str]:
    """Copies the whole post, and returns the people who get it in private. A run's card moves, since it is edited."""
    if Fallback.STAND_IN in item.fallbacks:
        return []
    if Fallback.COPIED in item.fallbacks:
        return _concerned(tx, audiences, item)
    outbox.fall_back(tx, item, Fallback.COPIED)
    if item.kind is EventKind.HELD and item.under and not message_links.of_question(tx, item.chat, item.under):
        # A package that is not posted goes to every operator, and its requester is told: see `packages.py`.
        return audiences.people.holders_of(OPERATOR)
    people, words = _concerned(tx, audiences, item), Words(item.language, now)
    why = _why(tx, words, item)
    for person in people:
        if item.purpose is Purpose.CARD:
            outbox.add(tx, outgoing(None, Place(person), words, pack(note(why))), urgency=Urgency.ANSWER)
            outbox.add(tx, _for(person, item))
            outbox.remove(tx, item)
        elif item.kind and message_links.has_the_same_news(tx, person, item):
            outbox.waive_condition(tx, person, item)
        else:
            *first, last = unpack(item.payload)
            payload = pack(*first, replace(last, body=last.body + paragraphs(why)))
            outbox.add(tx, _for(person, item, payload=payload, delivers=item.delivers), urgency=item.urgency)
            for edit in outbox.edits_after(tx, item):
                outbox.add(tx, _for(person, edit))
            if item.delivers:  # It is the copy's fate that its writer is to hear of.
                item.delivers = None
                outbox.update(tx, item, delivers=None)
    return people


def of_file(tx: Tx, audiences: Audiences, item: OutboxItem, part: Card, now: float) -> list[str]:
    """Copies one file of the post, and returns the people who get it."""
    people, words = _concerned(tx, audiences, item), Words(item.language, now)
    payload = pack(replace(part, body=paragraphs(_why(tx, words, item))))
    for person in people:
        copy = _for(person, item, payload=payload, question_id=None, kind=None, covers=[])
        outbox.add(tx, copy, urgency=max(item.urgency, Urgency.FILE))
    return people


def _why(tx: Tx, words: Words, item: OutboxItem) -> str:
    is_unreachable = outbox.dead_chat(tx, item.chat) is not None
    return why_in_private(words, item.chat, is_unreachable=is_unreachable, is_a_reply=bool(item.person))


def _for(person: str, item: OutboxItem, **changes: Any) -> Outgoing:
    of_its_chat = {"key", "chat", "thread", "reply_to", "person", "fallbacks", "delivers"}
    return Outgoing(**item.model_dump(exclude=of_its_chat) | changes, chat=person)


def _concerned(tx: Tx, audiences: Audiences, item: OutboxItem) -> list[str]:
    """Returns whoever the post answers or mentions. Failing that, it is for the run's requester or the chat's role."""
    people, about = audiences.people.as_of(tx), _runs_of(tx, item)
    if item.to_guest or reader_of(tx, audiences, item.chat, about[0] if about else None):
        return []
    # Someone with no role is given only the answer to their own message.
    asker = [item.person] if item.purpose is Purpose.REPLY or people.given_to(item.person) else []
    if item.purpose is Purpose.CARD:
        return _reachable(tx, audiences, asker)
    mentioned = [person for card in unpack(item.payload) for person in mentioned_in(card)]
    requesters = [run.requester for run in about if run.origin and run.origin.chat == item.chat]
    holders = people.holders_of_any(role for role, chat in people.channels.items() if chat == item.chat)
    if item.delivers or item.covers:
        named = requesters + mentioned
    else:
        named = mentioned or ([] if item.person else (holders if item.under else []) or requesters or holders)
    accounts = _reachable(tx, audiences, asker + [each for each in named if people.given_to(each)])
    return one_each(people, accounts)[: max(MOST_CALLED, len(mentioned) + len(requesters))]


def _runs_of(tx: Tx, item: OutboxItem) -> list[RunRecord]:
    ids = [item.run_id] if item.run_id else item.covers[:MOST_CALLED]
    return [run for run_id in ids if (run := runs.find(tx, run_id))]


def _reachable(tx: Tx, audiences: Audiences, accounts: Sequence[str]) -> list[str]:
    return [each for each in accounts if each and audiences.can_write_to(each) and not outbox.dead_chat(tx, each)]
