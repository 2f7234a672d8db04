"""The `passes` table: the digests of sign-in links, sessions and other short-lived tokens."""

from handrail.storage.transaction import Tx


def add(tx: Tx, digest: str, purpose: str, person: str, now: float, expires_at: float) -> None:
    tx.execute("DELETE FROM passes WHERE expires_at <= ?", now)
    insert = "INSERT INTO passes (digest, purpose, person, expires_at) VALUES (?, ?, ?, ?)"
    tx.execute(insert, digest, purpose, person, expires_at)


def holder(tx: Tx, digest: str, purpose: str, now: float) -> str | None:
    query = "SELECT person FROM passes WHERE digest = ? AND purpose = ? AND expires_at > ?"
    person: str | None = tx.value(query, digest, purpose, now)
    return person


def remove(tx: Tx, digest: str) -> None:
    tx.execute("DELETE FROM passes WHERE digest = ?", digest)


def remove_all(tx: Tx, purpose: str, person: str) -> None:
    tx.execute("DELETE FROM passes WHERE purpose = ? AND person = ?", purpose, person)


def count_miss(tx: Tx, purpose: str, most: int) -> None:
    """Counts a wrong guess against every token of this purpose, and removes those that have had too many."""
    tx.execute("UPDATE passes SET misses = misses + 1 WHERE purpose = ?", purpose)
    tx.execute("DELETE FROM passes WHERE purpose = ? AND misses >= ?", purpose, most)


def clear(tx: Tx) -> None:
    tx.execute("DELETE FROM passes")
