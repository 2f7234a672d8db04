"""The `notices` table: the events and the progress that the bot has yet to pass on to chats."""

from collections.abc import Collection

from handrail.storage.transaction import Notification, Tx


def add(tx: Tx, run_id: int, event_id: int) -> None:
    tx.execute("INSERT INTO notices (run_id, event_id) VALUES (?, ?)", run_id, event_id)
    tx.notify(Notification.NOTICE)


def add_moves(tx: Tx, run_ids: Collection[int]) -> None:
    """Notes that these runs' cards are stale, once for each run. It notifies nobody, since it can wait for a poll."""
    rows = [(run_id,) for run_id in run_ids]
    tx.execute_rows("INSERT INTO notices (run_id) VALUES {rows} ON CONFLICT DO NOTHING", rows)


def pending_events(tx: Tx, limit: int) -> list[int]:
    return tx.column("SELECT event_id FROM notices WHERE event_id IS NOT NULL ORDER BY event_id LIMIT ?", limit)


def any_of_run(tx: Tx, run_id: int) -> bool:
    return bool(tx.rows("SELECT 1 FROM notices WHERE event_id IS NOT NULL AND run_id = ? LIMIT 1", run_id))


def unrelayed(tx: Tx) -> tuple[int, float | None]:
    """Returns how many events are yet to be relayed, and when the first of them happened."""
    first = "SELECT at FROM events WHERE id = (SELECT min(event_id) FROM notices)"
    [(count, since)] = tx.rows(f"SELECT count(event_id), ({first}) FROM notices")
    return count, since


def is_pending(tx: Tx, event_id: int) -> bool:
    return bool(tx.rows("SELECT 1 FROM notices WHERE event_id = ?", event_id))


def take(tx: Tx, event_id: int) -> bool:
    """Removes the event's notice. Returns False if another process has taken it already."""
    return tx.execute("DELETE FROM notices WHERE event_id = ?", event_id) > 0


def any_moves(tx: Tx) -> bool:
    return bool(tx.rows("SELECT 1 FROM notices WHERE event_id IS NULL LIMIT 1"))


def take_moves(tx: Tx) -> None:
    """Removes the notices of mere progress, and marks the cards of those runs as stale."""
    moved = "FROM notices WHERE event_id IS NULL"
    tx.execute(f"UPDATE cards SET revision = revision + 1 WHERE run_id IN (SELECT run_id {moved})")
    tx.execute(f"DELETE {moved}")
