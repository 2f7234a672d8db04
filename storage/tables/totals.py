"""Counts over whole tables, for monitoring."""

from handrail.storage.transaction import Tx


def runs_by_state(tx: Tx) -> dict[str, int]:
    return dict(tx.rows("SELECT state, count(*) FROM runs GROUP BY state"))


def open_reviews(tx: Tx) -> int:
    return int(tx.value("SELECT count(*) FROM reviews WHERE state = 'open'"))


def unknown_actions(tx: Tx) -> int:
    return int(tx.value("SELECT count(*) FROM actions WHERE number IS NULL AND state = 'unknown'"))


def waiting_for_resources(tx: Tx) -> int:
    return int(tx.value("SELECT count(*) FROM places WHERE state = 'waiting'"))


def unsent(tx: Tx) -> tuple[int, float | None]:
    """Returns how many messages are waiting for reachable chats, and when the oldest was queued."""
    reachable = "chat NOT IN (SELECT chat FROM dead_chats)"
    [(count, oldest)] = tx.rows(f"SELECT count(*), min(created_at) FROM outbox WHERE {reachable}")
    return count, oldest
