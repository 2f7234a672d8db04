"""The `refusals` table, which no flood can grow past its caps.

Equal attempts in one day share a row. Members and everyone else have separate caps, so strangers push out no member's
row, and a daily limit keeps one person from pushing out another's. What does not fit is still counted.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict, replace

from handrail.storage.records.refusals import Grounds, RefusalRecord, Way
from handrail.storage.tables.pages import Page
from handrail.storage.transaction import Table, Tx, placeholders

MOST_ROWS = {True: 100_000, False: 10_000}
"""Of members, and of everyone else."""
ROWS_A_DAY = 100
"""For one person, by one way."""
REQUESTS_REMEMBERED = 16
"""A row knows this many of its latest requests again, if they are repeated."""
LONGEST_FIELD = 200
ROWS_A_READ = 1000
DAY = 86_400

_TEXTS = ("tried", "role", "task", "acting_for", "person", "name", "place")
_SAME = ("person", "way", "is_member", "grounds", "tried", "role", "task", "run_id", "acting_for", "place")
_refusals = Table("refusals", RefusalRecord)


def add(tx: Tx, refusal: RefusalRecord, request_id: str | None = None) -> None:
    """A run that does not exist is left out, and one that does gives its task."""
    task = tx.value("SELECT task FROM runs WHERE id = ?", refusal.run_id) if refusal.run_id else None
    refusal = replace(refusal, run_id=refusal.run_id if task else 0, task=refusal.task or task or "")
    request = _digest(request_id)[:8] if request_id else ""
    if _count_again(tx, refusal, request):
        return
    theirs = "SELECT count(*) FROM refusals WHERE day = ? AND person = ? AND way = ?"
    if tx.value(theirs, _day(refusal), refusal.person[:LONGEST_FIELD], refusal.way) >= ROWS_A_DAY:
        refusal = replace(without_detail(refusal), person=refusal.person, name=refusal.name)
        if _count_again(tx, refusal, request):
            return
    is_member = int(refusal.is_member)
    number = (tx.value("SELECT max(number) FROM refusals WHERE is_member = ?", is_member) or 0) + 1
    _insert(tx, replace(refusal, number=number), request)
    _make_room(tx, is_member, number - MOST_ROWS[refusal.is_member])


def without_detail(refusal: RefusalRecord) -> RefusalRecord:
    """Keeps only how many attempts there were, when, and by which way."""
    counted = {name: getattr(refusal, name) for name in ("is_member", "way", "first_at", "last_at", "attempts")}
    return RefusalRecord(Grounds.OVERFLOW, **counted)


def on_run(tx: Tx, run_id: int, before: int, size: int) -> Page[RefusalRecord]:
    """Pages through members' refused attempts on a run, newest first."""
    clause = "WHERE run_id = ? AND is_member = 1 AND run_id <> 0 AND number < ? ORDER BY number DESC LIMIT ?"
    return Page.of([(each.number, each) for each in _refusals.select(tx, clause, run_id, before, size + 1)], size)


def of_kind(tx: Tx, since: float, *, is_member: bool) -> Iterator[RefusalRecord]:
    """Yields members' rows, or everyone else's, in the order in which they were begun."""
    clause, after = f"WHERE is_member = ? AND number > ? AND last_at >= ? ORDER BY number LIMIT {ROWS_A_READ}", -1
    while page := _refusals.select(tx, clause, int(is_member), after, since):
        yield from page
        after = page[-1].number


def remove_before(tx: Tx, moment: float, limit: int, *, is_member: bool) -> int:
    """A member's row stays for as long as its run does."""
    needless = "AND NOT EXISTS (SELECT 1 FROM runs WHERE id = refusals.run_id)" * is_member
    old = f"SELECT number FROM refusals WHERE day <= ? AND is_member + 0 = ? AND last_at < ? {needless} LIMIT ?"
    values = int(is_member), int(moment // DAY), int(is_member), moment, limit
    return tx.execute(f"DELETE FROM refusals WHERE is_member = ? AND number IN ({old})", *values)


def _count_again(tx: Tx, refusal: RefusalRecord, request: str) -> bool:
    """Returns False if the attempt has no row yet."""
    where = "day = ? AND person = ? AND way = ? AND digest = ?"
    key = _day(refusal), refusal.person[:LONGEST_FIELD], refusal.way, _digest_of(refusal)
    if (known := tx.value(f"SELECT requests FROM refusals WHERE {where}", *key)) is None:
        return False
    if request not in known.split():
        latest = " ".join(f"{known} {request}".split()[-REQUESTS_REMEMBERED:])
        update = f"UPDATE refusals SET attempts = attempts + ?, last_at = ?, requests = ? WHERE {where}"
        tx.execute(update, refusal.attempts, refusal.last_at, latest, *key)
    return True


def _insert(tx: Tx, refusal: RefusalRecord, request: str) -> None:
    values = asdict(refusal) | {name: getattr(refusal, name)[:LONGEST_FIELD] for name in _TEXTS}
    values |= {"is_member": int(refusal.is_member), "day": _day(refusal), "digest": _digest_of(refusal)}
    values |= {"requests": request}
    tx.execute(f"INSERT INTO refusals ({', '.join(values)}) VALUES ({placeholders(values)})", *values.values())


def _make_room(tx: Tx, is_member: int, last_to_go: int) -> None:
    """Replaces the oldest rows, and the count of those dropped before, with a new count."""
    where = "is_member = ? AND number <= ?"
    totals = f"SELECT max(number), min(first_at), max(last_at), sum(attempts) FROM refusals WHERE {where}"
    [(newest, first_at, last_at, attempts)] = tx.rows(totals, is_member, last_to_go)
    if newest:
        tx.execute(f"DELETE FROM refusals WHERE {where}", is_member, last_to_go)
        counted = {"first_at": first_at, "last_at": last_at, "attempts": int(attempts)}
        _insert(tx, RefusalRecord(Grounds.DROPPED, is_member=bool(is_member), way=Way.SEVERAL, **counted), "")


def _day(refusal: RefusalRecord) -> int:
    return int(refusal.first_at // DAY)


def _digest_of(refusal: RefusalRecord) -> str:
    return _digest("\n".join(str(getattr(refusal, name)) for name in _SAME))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
