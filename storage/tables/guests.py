"""Guests' unfinished runs, their private chats, and whether those who are blocked have been told."""

from enum import IntEnum

from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx

_OPEN = "guest_origin IS NOT NULL AND state <> 'completed' AND state <> 'closed'"
"""This is the condition of the index `runs_open_of_guests`."""


class Standing(IntEnum):
    NEW = 0
    HAS_A_RUN = 1
    WAITING = 2
    """A run of theirs waits for an operator."""
    WITH_AN_OPERATOR = 3


def standing_of(tx: Tx, guest: str) -> Standing:
    def of_run(run: RunRecord) -> Standing:
        if not (takeover := run.open_takeover):
            return Standing.HAS_A_RUN
        return Standing.WITH_AN_OPERATOR if takeover.owner else Standing.WAITING

    return max(map(of_run, open_runs_of(tx, guest)), default=Standing.NEW)


def open_runs_of(tx: Tx, guest: str, *, or_closed_at: float | None = None) -> list[RunRecord]:
    closed = "SELECT id FROM runs WHERE requester = ? AND live = 0 AND state_since = ?"
    query = f"SELECT id FROM runs WHERE requester = ? AND {_OPEN} UNION {closed} ORDER BY 1"
    return runs.with_ids(tx, tx.column(query, guest, guest, or_closed_at))


def has_open_runs(tx: Tx, count: int, case_task: str, *, cases: bool, guest: str | None = None) -> bool:
    """Whether one guest, or all together, have that many unfinished cases or, without `cases`, other runs."""
    whose = {"requester = ?": guest} if guest else {}
    where = " AND ".join([_OPEN, *whose, f"task || '' {'=' if cases else '<>'} ?"])
    return bool(tx.rows(f"SELECT 1 FROM runs WHERE {where} LIMIT 1 OFFSET ?", *whose.values(), case_task, count - 1))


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
