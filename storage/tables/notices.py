"""The `notices` table: the events and the progress that the bot has yet to pass on to chats."""

from collections.abc import Collection

from handrail.storage.transaction import Notification, Tx


def add(tx: Tx, run_id: int, event_id: int) -> None:
    of_guest = "SELECT count(guest_origin) FROM runs WHERE id = ?"
    tx.execute(
        f"INSERT INTO notices (run_id, event_id, of_guest) VALUES (?, ?, ({of_guest}))", run_id, event_id, run_id
    )
    tx.notify(Notification.NOTICE)


def add_moves(tx: Tx, run_ids: Collection[int]) -> None:
    """Notes that these runs' cards are stale, once for each run. It notifies nobody, since it can wait for a poll."""
    rows = [(run_id,) for run_id in run_ids]
    tx.execute_rows("INSERT INTO notices (run_id) VALUES {rows} ON CONFLICT DO NOTHING", rows)


def pending_events(tx: Tx, limit: int, *, of_guests: bool = False) -> list[int]:
    pending = "FROM notices WHERE of_guest = ? AND event_id IS NOT NULL"
    return tx.column(f"SELECT event_id {pending} ORDER BY event_id LIMIT ?", int(of_guests), limit)


def pending_of_guests_run(tx: Tx, run_id: int, limit: int) -> list[int]:
    pending = "FROM notices WHERE of_guest = 1 AND run_id = ?"
    return tx.column(f"SELECT event_id {pending} ORDER BY event_id LIMIT ?", run_id, limit)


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
