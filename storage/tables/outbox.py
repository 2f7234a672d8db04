"""The `outbox` table of messages to post, and the `dead_chats` that cannot be reached."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from handrail.storage.errors import InUse
from handrail.storage.records.chats import (
    FORMER,
    DeadChat,
    Fallback,
    MovedChat,
    OutboxItem,
    Outgoing,
    Undelivered,
    Urgency,
)
from handrail.storage.tables import guests, moved_chats
from handrail.storage.transaction import Notification, Table, Tx, placeholders

_outbox = Table("outbox", OutboxItem, json_columns=("covers", "sections", "fallbacks"))
_dead_chats = Table("dead_chats", DeadChat)

_POST = f"urgency < {Urgency.COPY_EDIT:d}"
_ROUTINE = f"urgency IN ({Urgency.CARD:d}, {Urgency.ROUTINE:d})"
_BEGUN = "(attempted_at IS NOT NULL OR parts_sent > 0 OR covers <> '[]')"
_REACHABLE = "chat NOT IN (SELECT chat FROM dead_chats)"
_IDS_A_STATEMENT = 500
GUESTS_PACKAGE = f"kind = 'held' AND urgency = {Urgency.GUEST_NEWS:d}"
"""This is the condition of the index `outbox_packages_of_guests`."""


class Unposted(NamedTuple):
    posts: int
    chats: int
    since: float | None


class Routine(NamedTuple):
    runs: int
    newest_at: float


def add(tx: Tx, outgoing: Outgoing, *, urgency: Urgency | None = None, attempted_at: float | None = None) -> None:
    urgency = outgoing.usual_urgency() if urgency is None else urgency
    move = moved_chats.find(tx, outgoing.chat)
    if outgoing.ref.startswith(FORMER) or (move and urgency.is_edit and not move.keeps_messages):
        return
    if move:
        outgoing = outgoing.model_copy(update={"chat": move.chat} | move.cleared("thread", "reply_to"))
    if outgoing.reply_to.startswith(FORMER):
        outgoing = outgoing.model_copy(update={"reply_to": ""})
    if urgency.is_edit and guests.is_guests_chat(tx, outgoing.chat):
        urgency = Urgency.GUEST_EDIT
    values = dict(outgoing) | {"after_event": outgoing.after_event or tx.value("SELECT max(id) FROM events")}
    _outbox.insert(tx, urgency=int(urgency), attempted_at=attempted_at, **values)
    _announce(tx, outgoing.chat, urgency)


def _announce(tx: Tx, chat: str, urgency: Urgency) -> None:
    tx.notify(Notification.OUTBOX, f"{urgency:d} {chat}")


def announced(subject: str) -> tuple[str, Urgency]:
    """Reads the subject of an `OUTBOX` notification."""
    urgency, _, chat = subject.partition(" ")
    return chat, Urgency(int(urgency))


def is_clear(tx: Tx, chat: str) -> bool:
    """Whether a reply queued now would be the next to go. It passes what guests have caused in a chat of staff."""
    queued = f"FROM outbox WHERE chat = ? AND urgency NOT IN ({Urgency.GUEST_NEWS:d}, {Urgency.GUEST_FOLLOW_UP:d})"
    return not tx.rows(f"SELECT 1 {queued} UNION ALL SELECT 1 FROM dead_chats WHERE chat = ? LIMIT 1", chat, chat)


def next_in(tx: Tx, chat: str) -> OutboxItem | None:
    """Returns the message that is being posted, or else the most urgent."""
    being_posted = _outbox.first(tx, f"WHERE chat = ? AND {_BEGUN} AND attempted_at IS NOT NULL ORDER BY id", chat)
    return being_posted or most_urgent(tx, chat)


def most_urgent(tx: Tx, chat: str) -> OutboxItem | None:
    return _outbox.first(tx, f"WHERE chat = ? AND {_POST} ORDER BY urgency, id", chat)


def most_urgent_besides_answers(tx: Tx, chat: str) -> OutboxItem | None:
    urgent = f"urgency IN ({Urgency.CONTROL:d}, {Urgency.REQUEST:d})"
    return _outbox.first(tx, f"WHERE chat = ? AND {urgent} ORDER BY urgency, id", chat)


def oldest(tx: Tx, chat: str) -> OutboxItem | None:
    return _outbox.first(tx, f"WHERE chat = ? AND urgency + 0 < {Urgency.COPY_EDIT:d} ORDER BY id", chat)


def urgencies(tx: Tx, chat: str, limit: int) -> list[Urgency]:
    """Returns the urgency of each of the most urgent posts."""
    query = f"SELECT urgency FROM outbox WHERE chat = ? AND {_POST} ORDER BY urgency LIMIT ?"
    return [Urgency(number) for number in tx.column(query, chat, limit)]


def next_edit(tx: Tx, chat: str) -> OutboxItem | None:
    """An edit waits for the copy that it is to change."""
    copy = "copy.question_id = outbox.question_id AND copy.chat = outbox.chat AND copy.id < outbox.id"
    unposted = f"SELECT 1 FROM outbox AS copy WHERE {copy} AND copy.urgency + 0 < {Urgency.COPY_EDIT:d}"
    edits = f"chat = ? AND urgency >= {Urgency.COPY_EDIT:d}"
    return _outbox.first(tx, f"WHERE {edits} AND NOT EXISTS ({unposted}) ORDER BY urgency, id", chat)


def begun(tx: Tx, chat: str) -> list[OutboxItem]:
    """Returns the posts that are partly sent, or may be, and the digests."""
    found = _outbox.select(tx, f"WHERE chat = ? AND {_BEGUN} ORDER BY id", chat)
    return [item for item in found if not item.urgency.is_edit]


def earlier_of_run(tx: Tx, item: OutboxItem, run_id: int, limit: int) -> list[OutboxItem]:
    """Returns the run's posts that were queued for the item's chat before the item."""
    earlier = f"run_id = ? AND chat = ? AND id < ? AND urgency + 0 < {Urgency.COPY_EDIT:d}"
    return _outbox.select(tx, f"WHERE {earlier} ORDER BY id LIMIT ?", run_id, item.chat, item.id, limit)


def routine_in_brief(tx: Tx, chat: str) -> Routine:
    query = f"SELECT count(DISTINCT run_id), coalesce(max(created_at), 0) FROM outbox WHERE chat = ? AND {_ROUTINE}"
    return Routine(*tx.rows(query, chat)[0])


def routine(tx: Tx, chat: str, limit: int, characters: int) -> list[OutboxItem]:
    """Returns the oldest routine posts, as many as fit both limits."""
    sizes = tx.rows(
        f"SELECT id, length(payload) FROM outbox WHERE chat = ? AND {_ROUTINE} ORDER BY id LIMIT ?", chat, limit
    )
    last = 0
    for item_id, size in sizes:
        if characters > 0:
            last, characters = item_id, characters - size
    return _outbox.select(tx, f"WHERE chat = ? AND {_ROUTINE} AND id <= ? ORDER BY id", chat, last)


def overtaken(tx: Tx, chat: str) -> list[OutboxItem]:
    """Returns the posts that have lost their point while they waited.

    Those are a card or a "stopping" whose run's ending is to be posted too, and a review that is no longer open.
    """
    later = "SELECT 1 FROM outbox AS later WHERE later.run_id = outbox.run_id AND later.chat = outbox.chat"
    later += " AND later.id > outbox.id AND later.purpose IN ('notice', 'reply') AND later.kind"
    ending = f"""EXISTS ({later} IN ('completed', 'failed', 'closed', 'stopped'))
        OR (state IN ('completed', 'closed') AND id IN (SELECT run_id FROM notices WHERE event_id IS NOT NULL))"""
    card = f"purpose = 'card' AND EXISTS (SELECT 1 FROM runs WHERE id = outbox.run_id AND live = 0 AND ({ending}))"
    stopping = f"kind IN ('stop_asked', 'stopping') AND EXISTS ({later} = 'stopped')"
    review = """kind = 'review_asked' AND EXISTS (SELECT 1 FROM reviews WHERE reviews.run_id = outbox.run_id
        AND reviews.question_id = outbox.question_id AND state <> 'open')"""
    among = f"{Urgency.CONTROL:d}, {Urgency.REQUEST:d}, {Urgency.CARD:d}, {Urgency.GUEST_ATTENDED:d}"
    waiting = f"chat = ? AND urgency IN ({among}) AND NOT {_BEGUN}"
    return _outbox.select(tx, f"WHERE {waiting} AND (({card}) OR ({stopping}) OR ({review}))", chat)


def unposted_cards(tx: Tx, chat: str) -> list[OutboxItem]:
    return _outbox.select(tx, f"WHERE chat = ? AND urgency = {Urgency.CARD:d} AND NOT {_BEGUN}", chat)


def inherit_addressee(tx: Tx, card: OutboxItem) -> None:
    """Makes a run's posts reply to the message that its card would have replied to."""
    without = "run_id = ? AND chat = ? AND thread = ? AND reply_to = ''"
    _outbox.update(tx, without, card.run_id, card.chat, card.thread, reply_to=card.reply_to, person=card.person)


def take(tx: Tx, items: Sequence[OutboxItem]) -> None:
    """Removes posts of one chat. Raises, which undoes the transaction, if any was begun or moved after it was read."""
    for start in range(0, len(items), _IDS_A_STATEMENT):
        ids = [item.id for item in items[start : start + _IDS_A_STATEMENT]]
        untouched = f"id IN ({placeholders(ids)}) AND chat || '' = ? AND NOT {_BEGUN}"
        if tx.execute(f"DELETE FROM outbox WHERE {untouched}", *ids, items[0].chat) < len(ids):
            raise InUse("another gateway is posting there")


def replace(tx: Tx, items: Sequence[OutboxItem], digest: Outgoing) -> OutboxItem:
    """Puts a digest in the place of the first of these posts, so that it stays ahead of whatever followed them."""
    take(tx, items)
    item = OutboxItem(id=items[0].id, urgency=Urgency.ROUTINE, parts_sent=0, attempted_at=None, **dict(digest))
    _outbox.insert(tx, **dict(item) | {"urgency": int(item.urgency)})
    return item


def update(tx: Tx, item: OutboxItem, **values: Any) -> None:
    """Like `remove`, it does nothing if the chat has moved since the item was read."""
    _outbox.update(tx, "id = ? AND chat = ?", item.id, item.chat, **values)


def advance(tx: Tx, item: OutboxItem, parts: int) -> None:
    """Moves on to the next of the item's parts, or removes it after the last."""
    if item.parts_sent + 1 >= parts:
        remove(tx, item)
    else:
        update(tx, item, parts_sent=item.parts_sent + 1, attempted_at=None)


def set_urgency(tx: Tx, item: OutboxItem, urgency: Urgency) -> None:
    update(tx, item, urgency=int(urgency))


def drop_follow_ups(tx: Tx, run_id: int) -> None:
    """Removes what a guest has added to an unclaimed takeover, and its reminders, where they are yet to be posted."""
    tx.execute(
        f"DELETE FROM outbox WHERE run_id = ? AND urgency + 0 = {Urgency.GUEST_FOLLOW_UP:d} AND NOT {_BEGUN}", run_id
    )


def chats_with_packages(tx: Tx) -> list[str]:
    """Returns the reachable chats for which the package of a guest's run waits."""
    return tx.column(f"SELECT DISTINCT chat FROM outbox WHERE {GUESTS_PACKAGE} AND {_REACHABLE}")


def begin_attempt(tx: Tx, item: OutboxItem, now: float) -> bool:
    """Marks the next part as being sent. Returns False if another process has got to it since it was read."""
    untouched = "id = ? AND chat = ? AND key = ? AND parts_sent = ? AND attempted_at IS NULL"
    return _outbox.update(tx, untouched, item.id, item.chat, item.key, item.parts_sent, attempted_at=now)


def newly_undelivered(tx: Tx, queued_before: float, limit: int) -> list[OutboxItem]:
    """Returns the posts to a requester that are late or whose chat is unreachable, and are not yet marked as such."""
    news = "(undelivered IS NULL AND created_at <= ?) OR EXISTS (SELECT 1 FROM dead_chats WHERE chat = outbox.chat)"
    followed = "delivers IS NOT NULL AND (undelivered IS NULL OR undelivered = 'late')"
    return _outbox.select(tx, f"WHERE {followed} AND ({news}) ORDER BY delivers LIMIT ?", queued_before, limit)


def mark_undelivered(tx: Tx, item: OutboxItem, cause: Undelivered) -> bool:
    """Returns False if the post has been made or marked since it was read."""
    unchanged = "id = ? AND key = ? AND coalesce(undelivered, '') = ?"
    return _outbox.update(tx, unchanged, item.id, item.key, item.undelivered or "", undelivered=cause)


def settle_condition(tx: Tx, item: OutboxItem, is_needed: bool) -> None:
    """Lets the private copies that have the same condition as this one be posted, or else removes them."""
    alike = "chat = ? AND unless_in = ? AND unless_in <> ''"
    if is_needed:
        _outbox.update(tx, alike, item.chat, item.unless_in, unless_in="")
    else:
        tx.execute(f"DELETE FROM outbox WHERE {alike}", item.chat, item.unless_in)


def waive_condition(tx: Tx, chat: str, item: OutboxItem) -> None:
    """Lets a private chat have its copy of the item, even if its reader is in the chat that the item was for."""
    copy = "chat = ? AND unless_in = ? AND unless_in <> '' AND after_event = ?"
    _outbox.update(tx, copy, chat, item.chat, item.after_event, unless_in="")


def remove(tx: Tx, item: OutboxItem) -> None:
    tx.execute("DELETE FROM outbox WHERE id = ? AND chat = ?", item.id, item.chat)


def queued_after(tx: Tx, item_id: int) -> tuple[list[tuple[str, Urgency]], int]:
    """Returns the chat and urgency of what has been queued since that item, and the id to ask with next time."""
    newer = "FROM outbox WHERE id > ?"
    rows = tx.rows(f"SELECT chat || '', urgency, max(id) {newer} GROUP BY 1, 2 ORDER BY min(id)", item_id)
    return [(chat, Urgency(urgency)) for chat, urgency, _ in rows], max([item_id, *(row[2] for row in rows)])


def waiting_chats(tx: Tx, after: str, before: str, limit: int) -> list[tuple[str, Urgency]]:
    """Returns a page of the reachable chats that have something queued, each with its highest urgency."""
    among = f"chat > ? AND chat < ? AND {_REACHABLE}"
    query = f"SELECT chat, min(urgency) FROM outbox WHERE {among} GROUP BY chat ORDER BY chat LIMIT ?"
    return [(chat, Urgency(urgency)) for chat, urgency in tx.rows(query, after, before, limit)]


def unposted(tx: Tx, platform: str, least: Urgency) -> Unposted:
    """Counts what is at least that urgent, and waits for one of the platform's reachable chats."""
    among = f"chat > ? AND chat < ? AND urgency <= ? AND {_REACHABLE}"
    query = f"SELECT count(*), count(DISTINCT chat), min(created_at) FROM outbox WHERE {among}"
    return Unposted(*tx.rows(query, f"{platform}:", f"{platform};", int(least))[0])


def question_attempted_at(tx: Tx, chat: str, question_id: int) -> float | None:
    query = "SELECT max(attempted_at) FROM outbox WHERE question_id = ? AND chat = ?"
    at: float | None = tx.value(query, question_id, chat)
    return at


def queued_at(tx: Tx, chat: str, question_id: int) -> float | None:
    query = "SELECT min(created_at) FROM outbox WHERE chat = ? AND question_id = ?"
    at: float | None = tx.value(query, chat, question_id)
    return at


def edits_after(tx: Tx, item: OutboxItem) -> list[OutboxItem]:
    """Returns the edits that wait for this copy of a question."""
    edits = f"question_id = ? AND chat = ? AND id > ? AND urgency + 0 >= {Urgency.COPY_EDIT:d}"
    return _outbox.select(tx, f"WHERE {edits} ORDER BY id", item.question_id, item.chat, item.id)


def newly_kept(tx: Tx, chat: str, limit: int) -> list[OutboxItem]:
    """Returns the oldest posts after the last that is marked as kept, if the chat cannot be reached."""
    if not dead_chat(tx, chat):
        return []
    marked = f"SELECT id FROM outbox WHERE chat = ? AND fallbacks LIKE '%{Fallback.KEPT}%' ORDER BY id DESC LIMIT 1"
    posts = f"chat = ? AND id > ? AND urgency + 0 < {Urgency.COPY_EDIT:d}"
    return _outbox.select(tx, f"WHERE {posts} ORDER BY id LIMIT ?", chat, tx.value(marked, chat) or 0, limit)


def fall_back(tx: Tx, item: OutboxItem, *fallbacks: Fallback, **values: Any) -> None:
    item.fallbacks = list(dict.fromkeys([*item.fallbacks, *fallbacks]))
    update(tx, item, fallbacks=item.fallbacks, **values)


def is_queued(tx: Tx, chat: str, question_id: int) -> bool:
    return bool(
        tx.rows(f"SELECT 1 FROM outbox WHERE question_id = ? AND chat = ? AND {_POST} LIMIT 1", question_id, chat)
    )


def move_chat(tx: Tx, move: MovedChat) -> None:
    """If the chat's messages stay behind, its edits are dropped, and what was partly posted starts again."""
    _drop_news_for_both_ids(tx, move)
    if not move.keeps_messages:
        tx.execute(f"DELETE FROM outbox WHERE chat = ? AND NOT {_POST}", move.was)
        _outbox.update(tx, "chat = ?", move.was, thread="", reply_to="", parts_sent=0, attempted_at=None)
    _outbox.update(tx, "chat = ?", move.was, chat=move.chat)
    _outbox.update(tx, "unless_in = ? AND unless_in <> ''", move.was, unless_in=move.chat)
    tx.execute("DELETE FROM dead_chats WHERE chat IN (?, ?)", move.was, move.chat)
    _announce(tx, move.chat, Urgency.ANSWER)


def _drop_news_for_both_ids(tx: Tx, move: MovedChat) -> None:
    """Until the move was known, a stop that was asked for under the new id was reported under both."""
    same = """other.chat = ? AND other.run_id = outbox.run_id AND other.after_event = outbox.after_event
        AND coalesce(other.question_id, 0) = coalesce(outbox.question_id, 0)"""
    queued = f"EXISTS (SELECT 1 FROM outbox AS other WHERE {same} AND other.kind = outbox.kind)"
    posted = f"EXISTS (SELECT 1 FROM links AS other WHERE {same})"
    news = "chat = ? AND purpose = 'notice' AND kind IS NOT NULL AND under IS NULL"
    tx.execute(f"DELETE FROM outbox WHERE {news} AND ({queued} OR {posted})", move.was, move.chat, move.chat)


def mark_dead(tx: Tx, chat: str, cause: str, now: float) -> None:
    tx.execute("INSERT INTO dead_chats (chat, cause, since) VALUES (?, ?, ?) ON CONFLICT DO NOTHING", chat, cause, now)


def revive(tx: Tx, chat: str) -> None:
    if tx.execute("DELETE FROM dead_chats WHERE chat = ?", chat):
        _announce(tx, chat, Urgency.ANSWER)


def dead_chat(tx: Tx, chat: str) -> DeadChat | None:
    return _dead_chats.first(tx, "WHERE chat = ?", chat)


def count_dead_chats(tx: Tx) -> int:
    return int(tx.value("SELECT count(*) FROM dead_chats"))


def dead_chats(tx: Tx) -> list[DeadChat]:
    return _dead_chats.select(tx, "ORDER BY chat")
