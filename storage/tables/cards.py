"""The `cards` table: which message is each run's card, and whether it needs an edit."""

from handrail.storage.records.chats import MovedChat, RunCard
from handrail.storage.tables import moved_chats
from handrail.storage.transaction import Table, Tx, placeholders

_cards = Table("cards", RunCard)
_STALE = "revision > shown_revision AND ref <> ''"
NEVER = 1e18
"""A card that is held back until then is posted only when its run has other news."""


def create(tx: Tx, run_id: int, chat: str, due_at: float | None = None) -> None:
    """Gives the run a card, held back until `due_at` if that is given. If it has one, that is no longer held back."""
    insert = "INSERT INTO cards (run_id, chat, due_at) VALUES (?, ?, ?)"
    chat = moved_chats.present_id(tx, chat)
    tx.execute(f"{insert} ON CONFLICT (run_id) DO UPDATE SET due_at = NULL", run_id, chat, due_at)


def renew(tx: Tx, run_id: int, chat: str, due_at: float) -> None:
    """Leaves the run's card as it is, and holds back a new one."""
    insert = "INSERT INTO cards (run_id, chat, due_at) VALUES (?, ?, ?)"
    tx.execute(f"{insert} ON CONFLICT (run_id) DO UPDATE SET due_at = excluded.due_at, ref = ''", run_id, chat, due_at)


def hold_back(tx: Tx, run_id: int) -> None:
    """Leaves a run without a card until it has other news."""
    _cards.update(tx, "run_id = ?", run_id, due_at=NEVER)


def is_held_back(tx: Tx, run_id: int) -> bool:
    return bool(tx.value("SELECT due_at IS NOT NULL FROM cards WHERE run_id = ?", run_id))


def due_at(tx: Tx, run_id: int) -> float | None:
    at: float | None = tx.value("SELECT due_at FROM cards WHERE run_id = ?", run_id)
    return at


def due(tx: Tx, now: float) -> list[int]:
    """Returns the runs whose cards have been held back for long enough. A guest's is once its run is at rest."""
    is_told = """state = 'held' AND (hold NOT LIKE '%"delivery": ""%' OR hold NOT LIKE '%"owner": ""%')"""
    at_rest = f"SELECT guest_origin IS NOT NULL AND (state = 'waiting' OR ({is_told})) FROM runs WHERE id = run_id"
    return tx.column(f"SELECT run_id FROM cards WHERE due_at < ? AND (due_at <= ? OR ({at_rest}))", NEVER, now)


def remove(tx: Tx, run_id: int) -> None:
    tx.execute("DELETE FROM cards WHERE run_id = ?", run_id)


def find(tx: Tx, run_id: int) -> RunCard | None:
    return _cards.first(tx, "WHERE run_id = ?", run_id)


def latest(tx: Tx, limit: int, *, live: bool) -> list[int]:
    """Returns those of the latest live or ended runs that have a card."""
    recent = "SELECT id FROM runs WHERE live = ? ORDER BY state_since DESC LIMIT ?"
    return tx.column(f"SELECT run_id FROM cards WHERE run_id IN ({recent})", int(live), limit)


def mark_stale(tx: Tx, run_id: int) -> None:
    tx.execute("UPDATE cards SET revision = revision + 1 WHERE run_id = ?", run_id)


def mark_shown(tx: Tx, card: RunCard, now: float) -> None:
    """Records an edit. `card` is as it was read before wording, so a change since then leaves it stale."""
    shown = {"ref": card.ref, "shown_revision": card.revision, "shown_digest": card.shown_digest, "shown_at": now}
    _cards.update(tx, "run_id = ? AND chat = ?", card.run_id, card.chat, refresh_at=card.refresh_at, **shown)


def note_chat(tx: Tx, run_id: int, chat: str) -> None:
    """A card may have been posted in another chat than its run's."""
    _cards.update(tx, "run_id = ?", run_id, chat=chat)


def any_to_refresh(tx: Tx, now: float) -> bool:
    return bool(tx.rows("SELECT 1 FROM cards WHERE refresh_at <= ? LIMIT 1", now))


def mark_stale_by_time(tx: Tx, now: float) -> None:
    tx.execute("UPDATE cards SET revision = revision + 1, refresh_at = NULL WHERE refresh_at <= ?", now)


def stalest_in(tx: Tx, chat: str) -> RunCard | None:
    return _cards.first(tx, f"WHERE chat = ? AND {_STALE} ORDER BY shown_at", chat)


def stale_chats(tx: Tx, after: str, before: str, limit: int, *, of_guests: bool = False) -> list[str]:
    """Returns a page of staff's or guests' reachable chats that have a card to edit."""
    whose = f"{'' if of_guests else 'NOT'} EXISTS (SELECT 1 FROM guest_chats WHERE chat = cards.chat)"
    among = f"chat > ? AND chat < ? AND {whose} AND chat NOT IN (SELECT chat FROM dead_chats)"
    query = f"SELECT DISTINCT chat FROM cards WHERE {_STALE} AND {among} ORDER BY chat LIMIT ?"
    return tx.column(query, after, before, limit)


def count_stale(tx: Tx) -> int:
    return int(tx.value(f"SELECT count(*) FROM cards WHERE {_STALE} AND chat NOT IN (SELECT chat FROM dead_chats)"))


def give_up_edits(tx: Tx, chats: list[str]) -> None:
    tx.execute(f"UPDATE cards SET shown_revision = revision WHERE chat IN ({placeholders(chats)}) AND {_STALE}", *chats)


def forget_content(tx: Tx, run_id: int) -> None:
    _cards.update(tx, "run_id = ?", run_id, shown_digest="")


def forget_message(tx: Tx, run_id: int) -> None:
    _cards.update(tx, "run_id = ?", run_id, ref="")


def move_chat(tx: Tx, move: MovedChat) -> list[int]:
    """Returns the runs that need a new card, because theirs can no longer be edited."""
    still_moving = "revision > shown_revision OR (SELECT live FROM runs WHERE id = run_id) = 1"
    query = f"SELECT run_id FROM cards WHERE chat = ? AND ref <> '' AND ({still_moving}) ORDER BY run_id"
    lost = [] if move.keeps_messages else tx.column(query, move.was)
    _cards.update(tx, "chat = ?", move.was, chat=move.chat, **move.cleared("ref"))
    return lost
