"""The operators' queue, which is read from `runs`, and the tables `takeover_times` and `takeover_calls`."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import runs
from handrail.storage.tables.outbox import GUESTS_PACKAGE
from handrail.storage.transaction import Tx, placeholders

BUCKETS = (30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 28_800, 86_400, 259_200)
"""The upper bounds, in seconds. They are stored, so they do not change."""
BEYOND_BUCKETS = 2**31
GUESTS_TAKEN_OVER = " guests taken over"
"""An audience of each guest's run that operators have had. It lets their channel list and search those runs."""

Measure = Literal["claim", "resolve"]

_HELD = "owner IS NOT NULL AND state = 'held'"
"""The first part is the condition of the index `runs_by_owner`, which a query must repeat in order to use it."""
_UNCLAIMED = f"{_HELD} AND owner = ''"
_UNFINISHED = "owner IS NOT NULL AND state IN ({})".format(", ".join(f"'{each}'" for each in State if not each.final))
_WAITING_SINCE = "CASE WHEN owner = '' THEN state_since ELSE unanswered_since END"


class Queue(NamedTuple):
    runs: list[RunRecord]
    unclaimed: int
    unanswered: int
    """With `unclaimed`, this counts the whole queue, whatever the limit."""
    answered: int = 0
    """How many more held runs the person owns. Those have no message to answer, and so are not in the queue."""

    @property
    def total(self) -> int:
        return self.unclaimed + self.unanswered


def queue(tx: Tx, accounts: Collection[str], roles: Collection[str], limit: int) -> Queue:
    """Returns the held runs whose requesters wait for this person, with the longest wait first.

    An operator has the unclaimed runs and their own unanswered ones. Anyone has those that escalated to their roles.
    """
    owners = ["", *accounts] if "operator" in roles else []
    parts = {"owner": owners, "escalated_to": roles}
    theirs = " OR ".join(f"{column} || '' IN ({placeholders(values)})" for column, values in parts.items() if values)
    waiting, values = f"FROM runs WHERE {_HELD} AND {_WAITING_SINCE} IS NOT NULL AND ({theirs})", [*owners, *roles]
    if not values or not (counts := dict(tx.rows(f"SELECT owner = '', count(*) {waiting} GROUP BY 1", *values))):
        return Queue([], 0, 0)
    ids = tx.column(f"SELECT id {waiting} ORDER BY {_WAITING_SINCE}, id LIMIT ?", *values, limit)
    own = f"{_HELD} AND unanswered_since IS NULL AND owner IN ({placeholders(accounts)})"
    answered = tx.value(f"SELECT count(*) FROM runs WHERE {own}", *accounts) if accounts else 0
    return Queue(runs.with_ids(tx, ids), counts.get(True, 0), counts.get(False, 0), answered)


def count_unclaimed_before(tx: Tx, run: RunRecord) -> int:
    """Returns how many unclaimed runs come before this one in the queue."""
    query = f"SELECT count(*) FROM runs WHERE {_UNCLAIMED} AND (state_since, id) < (?, ?)"
    return int(tx.value(query, run.state_since, run.id))


def unclaimed(tx: Tx) -> tuple[int, float | None]:
    """Returns how many held runs have no owner, and since when the first has been held."""
    [(count, since)] = tx.rows(f"SELECT count(*), min(state_since) FROM runs WHERE {_UNCLAIMED}")
    return count, since


def unanswered(tx: Tx) -> tuple[int, float | None]:
    """Returns how many claimed runs have a message with no reply, and when the first of those was written."""
    [(count, since)] = tx.rows(
        f"SELECT count(unanswered_since), min(unanswered_since) FROM runs WHERE {_HELD} AND owner <> ''"
    )
    return count, since


def undelivered(tx: Tx, unless_queued_in: Collection[str] = ()) -> list[RunRecord]:
    """Returns the held runs that no operator has claimed, and whose package is not known to have been posted.

    A guest's run is left out if its package is queued for one of those chats.
    """
    chats = [*unless_queued_in] or [""]
    queued = f"SELECT run_id FROM outbox WHERE {GUESTS_PACKAGE} AND chat IN ({placeholders(chats)})"
    return _where(tx, f"""{_UNCLAIMED} AND id NOT IN ({queued}) AND hold NOT LIKE '%"delivery": "sent"%'""", *chats)


def undeliverable(tx: Tx, limit: int) -> list[int]:
    """Returns the unclaimed runs whose package could not be posted."""
    failed = f"""{_UNCLAIMED} AND hold LIKE '%"delivery": "failed"%'"""
    return tx.column(f"SELECT id FROM runs WHERE {failed} ORDER BY state_since, id LIMIT ?", limit)


def with_an_unposted_escalation(tx: Tx) -> list[RunRecord]:
    return _where(tx, f"""{_HELD} AND escalated_to <> '' AND hold NOT LIKE '%"unposted_escalation": 0%'""")


def owners(tx: Tx) -> list[str]:
    """Returns everyone who has owned the latest takeover of an unfinished run."""
    return tx.column(f"SELECT DISTINCT owner FROM runs WHERE {_UNFINISHED} AND owner <> ''")


def owned_by(tx: Tx, owner: str) -> list[RunRecord]:
    """Returns their held runs, and those whose actions they must still release."""
    found = _where(tx, f"{_UNFINISHED} AND owner = ?", owner)
    return [run for run in found if run.hold and not run.hold.sends_all]


def add_time(tx: Tx, measure: Measure, seconds: float) -> None:
    """The totals are kept apart from the runs, so that they do not fall when retention deletes one."""
    bucket = next((bound for bound in BUCKETS if seconds <= bound), BEYOND_BUCKETS)
    tx.execute(
        """INSERT INTO takeover_times (measure, bucket, count, seconds) VALUES (?, ?, 1, ?)
        ON CONFLICT (measure, bucket) DO UPDATE
        SET count = takeover_times.count + 1, seconds = takeover_times.seconds + excluded.seconds""",
        *(measure, bucket, max(seconds, 0.0)),
    )


def times(tx: Tx, measure: Measure) -> tuple[dict[int, int], float]:
    """Returns how many times fell in each bucket, and the sum of them all."""
    rows = tx.rows("SELECT bucket, count, seconds FROM takeover_times WHERE measure = ?", measure)
    return {bucket: count for bucket, count, _ in rows}, sum(seconds for *_, seconds in rows)


def count_call(tx: Tx, kind: str, now: float, period: float) -> int:
    """Counts one more reminder or escalation. Returns how many of its kind the present period has had."""
    tx.execute("DELETE FROM takeover_calls WHERE kind = ? AND (since <= ? OR since > ?)", kind, now - period, now)
    counting = """INSERT INTO takeover_calls (kind, since, count) VALUES (?, ?, 1)
        ON CONFLICT (kind) DO UPDATE SET count = takeover_calls.count + 1 RETURNING count"""
    return int(tx.value(counting, kind, now))


def _where(tx: Tx, condition: str, *values: Any) -> list[RunRecord]:
    return runs.with_ids(tx, sorted(tx.column(f"SELECT id FROM runs WHERE {condition}", *values)))
