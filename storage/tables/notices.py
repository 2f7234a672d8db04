from collections.abc import Collection

from handrail.storage.records import Notice
from handrail.storage.transaction import Signal, Table, Tx

_notices = Table("notices", Notice)


def add(tx: Tx, run_id: int, event_id: int) -> None:
    _notices.insert(tx, run_id=run_id, event_id=event_id)
    tx.signal(Signal.NOTICE)


def add_moves(tx: Tx, run_ids: Collection[int]) -> None:
    """Any number of moves collapse into one notice. It gives no signal, since it can wait for the next poll."""
    tx.execute_rows(
        "INSERT INTO notices (run_id) VALUES {rows} ON CONFLICT DO NOTHING", [(run_id,) for run_id in run_ids]
    )


def pending(tx: Tx, platforms: Collection[str], *, chatless: bool, moves: bool, limit: int) -> list[Notice]:
    """The oldest moves, or other notices, of runs that began on these platforms or, if asked, in no chat at all."""
    scopes = ["runs.chat LIKE ?"] * len(platforms) + ["runs.chat IS NULL" if chatless else "1 = 0"]
    where = f"runs.id = notices.run_id AND event_id IS {'' if moves else 'NOT '}NULL AND ({' OR '.join(scopes)})"
    clause = f"CROSS JOIN runs WHERE {where} ORDER BY notices.id LIMIT ?"
    return _notices.select(tx, clause, *(f"{platform}:%" for platform in platforms), limit)


def remove(tx: Tx, ids: Collection[int]) -> None:
    tx.execute_rows("DELETE FROM notices WHERE id IN (VALUES {rows})", [(notice_id,) for notice_id in ids])
