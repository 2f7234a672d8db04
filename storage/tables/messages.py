"""The `messages` table: what people have sent to a run with `tell`, numbered in order."""

from handrail.storage.transaction import Tx


def add(tx: Tx, run_id: int, text: str) -> None:
    number = tx.value("UPDATE runs SET told = told + 1 WHERE id = ? RETURNING told", run_id)
    tx.execute("INSERT INTO messages (run_id, number, text) VALUES (?, ?, ?)", run_id, number, text)


def count(tx: Tx, run_id: int) -> int:
    return int(tx.value("SELECT told FROM runs WHERE id = ?", run_id))


def after(tx: Tx, run_id: int, number: int, limit: int) -> list[str]:
    later = "SELECT text FROM messages WHERE run_id = ? AND number > ? ORDER BY number LIMIT ?"
    return tx.column(later, run_id, number, limit)


def copy_run(tx: Tx, source: int, target: int) -> None:
    copied = "SELECT ?, number, text FROM messages WHERE run_id = ?"
    tx.execute(f"INSERT INTO messages (run_id, number, text) {copied}", target, source)
    tx.execute("UPDATE runs SET told = ? WHERE id = ?", count(tx, source), target)
