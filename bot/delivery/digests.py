"""Folds queued posts into a digest. They leave the outbox in the transaction that queues it, so none can be lost."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from handrail.adapters.messages import Card, Place
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.payloads import pack, unpack
from handrail.bot.wording import digests as wording
from handrail.bot.wording.mentions import MOST_MENTIONED, mentioned_in
from handrail.runtime.status import summarise
from handrail.storage.records.chats import Fallback, OutboxItem, Outgoing, Purpose, Section, Urgency
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import cards, outbox, runs
from handrail.storage.transaction import Tx

LIVE_CARDS_KEPT = 10
"""A live card is worth a post of its own, unless more than this many are waiting."""


class Digest(NamedTuple):
    message: Outgoing
    files: list[Outgoing]
    """The files of the folded posts. Each needs a message of its own, so they follow when nothing else waits."""


def foldable(tx: Tx, chat: str, limit: int, characters: int) -> list[OutboxItem]:
    items = [item for item in outbox.routine(tx, chat, limit, characters) if item.is_foldable]
    live_cards = {item.id for item in items if item.purpose is Purpose.CARD and _run_of(tx, item).state.live}
    items = items if len(live_cards) > LIVE_CARDS_KEPT else [item for item in items if item.id not in live_cards]
    return list(_while_all_can_be_mentioned(leading_foldable(items)))


def leading_foldable(items: Sequence[OutboxItem]) -> list[OutboxItem]:
    """Posts that have gone in private are not mixed with others, or a copy of the digest would send them again."""
    return list(takewhile(lambda item: item.is_foldable and _if_copied(item) == _if_copied(items[0]), items))


def _if_copied(item: OutboxItem) -> list[Fallback]:
    """What is made from a post takes over only this one of its fallbacks."""
    return [each for each in item.fallbacks if each is Fallback.COPIED]


def _while_all_can_be_mentioned(items: Sequence[OutboxItem]) -> Iterator[OutboxItem]:
    """A digest mentions everyone whom its posts would have. If one message cannot, the rest wait for the next."""
    people: set[str] = set()
    for item in items:
        people.update(person for card in _cards_of(item) for person in mentioned_in(card))
        if len(people) > MOST_MENTIONED:
            return
        yield item


def worded(items: Sequence[OutboxItem], audiences: Audiences, now: float, is_preface: bool, tx: Tx) -> Digest:
    """With `is_preface`, an urgent post about the same runs comes next, so their present state is left to it."""
    chat, threads = items[0].chat, {item.thread for item in items}
    by_run: defaultdict[int | None, list[OutboxItem]] = defaultdict(list)
    for item in items:
        by_run[item.run_id].append(item)
    entries = [
        wording.Entry(_run_of(tx, own[0]), [(each.created_at, card) for each in own for card in _cards_of(each)])
        for own in by_run.values()
    ]
    entries = wording.by_importance(entries)
    [(language, _)] = Counter(item.language for item in items).most_common(1)
    words = replace(audiences.words(entries[0].run, Place(chat), now), language=language)
    if len(entries) == 1:
        card = wording.of_one_run(words, entries[0], is_preface=is_preface)
    else:
        card = wording.of_many_runs(words, entries, [summarise(tx, each.run) for each in entries[: wording.NAMED]])
    message = Outgoing(
        chat=chat,
        thread=threads.pop() if len(threads) == 1 else "",
        reply_to=items[0].reply_to if len(entries) == 1 else "",
        purpose=Purpose.NOTICE,
        run_id=entries[0].run.id if len(entries) == 1 else None,
        covers=[entry.run.id for entry in entries],
        sections=[] if len(entries) == 1 else _sections(entries),
        person=items[-1].person,
        language=language,
        payload=pack(replace(card, silent=all(each.silent for item in items for each in _cards_of(item)))),
        after_event=max(item.after_event or 0 for item in items),
        created_at=now,
        fallbacks=_if_copied(items[0]),
    )
    return Digest(message, [] if len(entries) == 1 else [each for item in items if (each := _files_of(item))])


def _sections(entries: Sequence[wording.Entry]) -> list[Section]:
    """Their files are left out, since each of those is a post of its own."""
    posts = ((run.id, at, card) for run, own in entries for at, card in own if card.title or card.body)
    return [Section(run_id, at, pack(replace(card, files=()))) for run_id, at, card in posts]


def queue(items: Sequence[OutboxItem], digest: Digest, tx: Tx) -> OutboxItem:
    item = outbox.replace(tx, items, digest.message)
    _do_without_cards(tx, items)
    for files in digest.files:
        outbox.add(tx, files, urgency=Urgency.FILE)
    return item


def drop(items: Sequence[OutboxItem], tx: Tx) -> None:
    """Removes posts that have lost their point."""
    outbox.take(tx, items)
    _do_without_cards(tx, items)


def _do_without_cards(tx: Tx, items: Sequence[OutboxItem]) -> None:
    for item in items:
        if item.purpose is Purpose.CARD and item.run_id:
            cards.hold_back(tx, item.run_id)
            outbox.inherit_addressee(tx, item)


def _run_of(tx: Tx, item: OutboxItem) -> RunRecord:
    assert item.run_id, "only a run's posts are routine"
    return runs.get(tx, item.run_id)


def _cards_of(item: OutboxItem) -> tuple[Card, ...]:
    return unpack(item.payload) if item.payload else ()


def _files_of(item: OutboxItem) -> Outgoing | None:
    if not (files := tuple(file for card in _cards_of(item) for file in card.files)):
        return None
    same = item.model_dump(exclude={"key", "payload", "kind", "fallbacks"})
    return Outgoing(**same, payload=pack(Card(files=files)), fallbacks=_if_copied(item))
