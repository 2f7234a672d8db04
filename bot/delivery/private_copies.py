"""Sends what a shared chat will not take to those whom it concerns, each in private.

Nothing ever goes from a private chat to another, and a copy keeps the words that were meant for its chat. Of a post
about several runs, each person gets only their share, since they may not be in that chat.
"""

from collections import defaultdict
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
from handrail.bot.wording import digests
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.failed_posts import why_in_private
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.mentions import mentioned_in
from handrail.runtime.roles import OPERATOR
from handrail.runtime.status import summarise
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
    people, words = _concerned(tx, audiences, item), audiences.words_without_a_run(item.language, now)
    why, shares = _why(tx, audiences, words, item), _shares(tx, item)
    for person in people:
        if item.is_of_several_runs and person not in _asker(audiences, item):
            outbox.add(tx, _share_for(tx, words, person, item, shares[person], why), urgency=item.urgency)
        elif item.purpose is Purpose.CARD:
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
    payload = pack(replace(part, body=paragraphs(_why(tx, audiences, words, item))))
    for person in people:
        copy = _for(person, item, payload=payload, question_id=None, kind=None, covers=[])
        outbox.add(tx, copy, urgency=max(item.urgency, Urgency.FILE))
    return people


def _shares(tx: Tx, item: OutboxItem) -> dict[str, list[digests.Entry]]:
    """Returns what a post about several runs says of those that each person began in its chat, or says to them."""
    posts: defaultdict[int, list[tuple[float, Card]]] = defaultdict(list)
    for section in item.sections:
        posts[section.run_id] += [(section.created_at, card) for card in unpack(section.payload)]
    shares: defaultdict[str, list[digests.Entry]] = defaultdict(list)
    for run in runs.with_ids(tx, item.covers if item.is_of_several_runs else []):
        own = {run.requester: posts[run.id]} if run.origin and run.origin.chat == item.chat else {}
        to_them: defaultdict[str, list[tuple[float, Card]]] = defaultdict(list)
        for at, card in posts[run.id]:
            for person in dict.fromkeys(mentioned_in(card)):
                to_them[person].append((at, card))
        for person, theirs in (to_them | own).items():
            shares[person].append(digests.Entry(run, theirs))
    return shares


def _share_for(
    tx: Tx, words: Words, person: str, item: OutboxItem, entries: Sequence[digests.Entry], why: str
) -> Outgoing:
    card = digests.share(words, entries, [summarise(tx, entry.run) for entry in entries[: digests.NAMED]])
    payload, ids = pack(replace(card, body=card.body + paragraphs(why))), [entry.run.id for entry in entries]
    return _for(person, item, payload=payload, covers=ids, run_id=ids[0] if len(ids) == 1 else None)


def _why(tx: Tx, audiences: Audiences, words: Words, item: OutboxItem) -> str:
    is_unreachable = outbox.dead_chat(tx, item.chat) is not None
    chat = audiences.chat_names.worded(words, item.chat)
    return why_in_private(words, chat, is_unreachable=is_unreachable, is_a_reply=bool(item.person))


def _for(person: str, item: OutboxItem, **changes: Any) -> Outgoing:
    of_its_chat = {"key", "chat", "thread", "reply_to", "person", "fallbacks", "delivers", "sections"}
    return Outgoing(**item.model_dump(exclude=of_its_chat) | changes, chat=person)


def _concerned(tx: Tx, audiences: Audiences, item: OutboxItem) -> list[str]:
    """Returns whoever the post answers or mentions. Failing that, it is for the run's requester or the chat's role."""
    people, asker = audiences.people.as_of(tx), _asker(audiences, item)
    about = runs.with_ids(tx, [item.run_id] if item.run_id else item.covers[:1])
    if item.to_guest or reader_of(tx, audiences, item.chat, about[0] if about else None):
        return []
    if item.purpose is Purpose.CARD:
        return _reachable(tx, audiences, asker)
    mentioned = [person for card in unpack(item.payload) for person in mentioned_in(card)]
    requesters = [run.requester for run in about if run.origin and run.origin.chat == item.chat]
    holders = people.holders_of_any(role for role, chat in people.channels.items() if chat == item.chat)
    if item.is_of_several_runs:
        named = list(_shares(tx, item))
    elif item.delivers or item.covers:
        named = requesters + mentioned
    else:
        named = mentioned or ([] if item.person else (holders if item.under else []) or requesters or holders)
    accounts = _reachable(tx, audiences, asker + [each for each in named if people.given_to(each)])
    if item.is_of_several_runs:  # Each account has a share of its own.
        return list(dict.fromkeys(accounts))
    return one_each(people, accounts)[: max(MOST_CALLED, len(mentioned) + len(requesters))]


def _asker(audiences: Audiences, item: OutboxItem) -> list[str]:
    """Someone with no role is given only the answer to their own message. A digest answers nobody's."""
    is_a_member = audiences.people.given_to(item.person) and not item.is_of_several_runs
    return [item.person] if item.purpose is Purpose.REPLY or is_a_member else []


def _reachable(tx: Tx, audiences: Audiences, accounts: Sequence[str]) -> list[str]:
    return [each for each in accounts if each and audiences.can_write_to(each) and not outbox.dead_chat(tx, each)]
