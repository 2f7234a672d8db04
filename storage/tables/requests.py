"""The `requests` table: the idempotency keys of the starts, controls and reports that have taken effect."""

from handrail.storage.transaction import Tx


def run_of(tx: Tx, request_id: str) -> int | None:
    """Returns the run on which this request has already taken effect, if it has."""
    run_id: int | None = tx.value("SELECT run_id FROM requests WHERE id = ?", request_id)
    return run_id


def add(tx: Tx, request_id: str, run_id: int) -> None:
    tx.execute("INSERT INTO requests (id, run_id) VALUES (?, ?)", request_id, run_id)


def first_under(tx: Tx, prefix: str) -> str | None:
    """Finds a request id that consists of this prefix followed by hex digits. An event keeps its own."""
    of_runs = "SELECT id FROM requests WHERE id > ? AND id < ?"
    of_events = "SELECT request_id FROM published_events WHERE request_id > ? AND request_id < ?"
    found: str | None = tx.value(f"{of_runs} UNION ALL {of_events} LIMIT 1", *(prefix, prefix + "g") * 2)
    return found
