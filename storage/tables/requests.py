from handrail.storage.transaction import Tx


def run_of(tx: Tx, request_id: str) -> int | None:
    """The run on which this request has already taken effect."""
    run_id: int | None = tx.value("SELECT run_id FROM requests WHERE id = ?", request_id)
    return run_id


def add(tx: Tx, request_id: str, run_id: int) -> None:
    tx.execute("INSERT INTO requests (id, run_id) VALUES (?, ?)", request_id, run_id)
