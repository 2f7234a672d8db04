from collections.abc import Collection

from handrail.storage.records import Notice
from handrail.storage.transaction import Signal, Table, Tx

_notices = Table("notices", Notice)


def add(tx: Tx, run_id: int, event_id: int) -> None:
    _notices.insert(tx, run_id=run_id, event_id=event_id)
    tx.signal(Signal.NOTICE)


def add_move(tx: Tx, run_id: int) -> None:
    """Any number of moves collapse into one notice. It gives no signal, since it can wait for the next poll."""
    tx.execute("INSERT INTO notices (run_id) VALUES (?) ON CONFLICT DO NOTHING", run_id)


def pending(tx: Tx, platforms: Collection[str], *, chatless: bool, moves: bool, limit: int) -> list[Notice]:
    """The oldest moves, or other notices, of runs that began on these platforms or, if asked, in no chat at all."""
    scopes = ["runs.chat LIKE ?"] * len(platforms) + ["runs.chat IS NULL" if chatless else "1 = 0"]
    where = f"runs.id = notices.run_id AND event_id IS {'' if moves else 'NOT '}NULL AND ({' OR '.join(scopes)})"
    clause = f"CROSS JOIN runs WHERE {where} ORDER BY notices.id LIMIT ?"
    return _notices.select(tx, clause, *(f"{platform}:%" for platform in platforms), limit)


def remove(tx: Tx, notice: Notice) -> None:
    tx.execute("DELETE FROM notices WHERE id = ?", notice.id)
