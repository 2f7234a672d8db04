"""Guests' unfinished runs, their private chats, and whether those who are blocked have been told."""

from enum import IntEnum

from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import cards, runs
from handrail.storage.transaction import Tx, placeholders

_OPEN = "guest_origin IS NOT NULL AND state <> 'completed' AND state <> 'closed'"
"""This is the condition of the index `runs_open_of_guests`."""


class Standing(IntEnum):
    NEW = 0
    HAS_A_RUN = 1
    WAITING = 2
    """A run of theirs waits for an operator."""
    WITH_AN_OPERATOR = 3


def standing_of(tx: Tx, guest: str) -> Standing:
    held = f"CASE WHEN owner = '' THEN {Standing.WAITING:d} ELSE {Standing.WITH_AN_OPERATOR:d} END"
    of_run = (
        f"CASE WHEN state IN ('held', 'stopping') AND owner IS NOT NULL THEN {held} ELSE {Standing.HAS_A_RUN:d} END"
    )
    return Standing(tx.value(f"SELECT max({of_run}) FROM runs WHERE requester = ? AND {_OPEN}", guest) or Standing.NEW)


def open_runs_of(tx: Tx, guest: str, *, or_closed_at: float | None = None) -> list[RunRecord]:
    closed = "SELECT id FROM runs WHERE requester = ? AND live = 0 AND state_since = ?"
    query = f"SELECT id FROM runs WHERE requester = ? AND {_OPEN} UNION {closed} ORDER BY 1"
    return runs.with_ids(tx, tx.column(query, guest, guest, or_closed_at))


def has_open_runs(tx: Tx, count: int, case_task: str, *, cases: bool, guest: str | None = None) -> bool:
    """Whether one guest, or all together, have that many unfinished cases or, without `cases`, other runs."""
    whose = {"requester = ?": guest} if guest else {}
    where = " AND ".join([_OPEN, *whose, f"task || '' {'=' if cases else '<>'} ?"])
    return bool(tx.rows(f"SELECT 1 FROM runs WHERE {where} LIMIT 1 OFFSET ?", *whose.values(), case_task, count - 1))


def idle_since(tx: Tx, moment: float) -> list[int]:
    """Returns guests' runs that have waited since before then with no time limit, and have begun no action."""
    idle = "state || '' = 'waiting' AND state_since + 0 < ? AND wake_at IS NULL"
    untouched = "NOT EXISTS (SELECT 1 FROM actions WHERE run_id = runs.id)"
    return tx.column(f"SELECT id FROM runs WHERE {_OPEN} AND {idle} AND {untouched}", moment)


def with_operators(tx: Tx) -> set[str]:
    """Returns the guests who have a run that is held, or is about to be."""
    return set(tx.column("SELECT requester FROM runs WHERE state IN ('held', 'stopping') AND guest_origin || '' <> ''"))


def note_told_of_block(tx: Tx, guest: str) -> bool:
    """Returns False if they had been told already."""
    return tx.execute("UPDATE blocked_guests SET told = 1 WHERE account = ? AND told = 0", guest) > 0


def note_chat(tx: Tx, chat: str, guest: str, now: float) -> None:
    insert = "INSERT INTO guest_chats (chat, guest, seen_at) VALUES (?, ?, ?)"
    tx.execute(f"{insert} ON CONFLICT (chat) DO UPDATE SET seen_at = excluded.seen_at", chat, guest, now)


def forget_chat(tx: Tx, chat: str) -> None:
    tx.execute("DELETE FROM guest_chats WHERE chat = ?", chat)


def is_guests_chat(tx: Tx, chat: str) -> bool:
    return bool(tx.rows("SELECT 1 FROM guest_chats WHERE chat = ?", chat))


def forget_chats_before(tx: Tx, moment: float, limit: int) -> int:
    """Deletes what is kept about the chats of guests who have gone, with the posts that could never reach them."""
    has_a_run = f"EXISTS (SELECT 1 FROM runs WHERE requester = guest AND {_OPEN})"
    if chats := tx.column(f"SELECT chat FROM guest_chats WHERE seen_at < ? AND NOT {has_a_run} LIMIT ?", moment, limit):
        among = f"chat IN ({placeholders(chats)})"
        tx.execute(f"DELETE FROM outbox WHERE {among} AND chat IN (SELECT chat FROM dead_chats)", *chats)
        cards.give_up_edits(tx, chats)
        for table in ("conversations", "dead_chats", "guest_chats"):
            tx.execute(f"DELETE FROM {table} WHERE {among}", *chats)
    return len(chats)
