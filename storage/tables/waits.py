"""The runs that wait for a person: those with an open review or question, and those that are blocked or taken over.

A run that was closed with an action of unknown outcome counts too. The cost grows with the number that wait, and not
with the number that have completed or failed. A question that only a guest can answer does not count, and is not read.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import runs
from handrail.storage.tables.search import Scope, within
from handrail.storage.transaction import Tx, placeholders

MANY_GOING = 50_000

_GOING = "runs.state IN ('queued', 'running', 'waiting')"
_ASKING = "calls.state = 'waiting' AND calls.kind = 'ask' AND calls.answer IS NULL"
_GOING_OF_STAFF = f"{_GOING} AND (guest_origin IS NULL) = (0 < 1)"
"""It is written so that the planner prefers the index `runs_going` to that of all runs by their state."""
_ASKING_A_ROLE = """state || '' = 'waiting' AND kind = 'ask' AND answer IS NULL
    AND detail NOT LIKE '%"by": "requester"%'"""
"""This is the condition of the index `calls_asking_a_role`. The `|| ''` keeps the planner from a larger one."""
_IS_REQUESTER = "(SELECT requester FROM runs WHERE runs.id = run_id) = ?"
_FOR_NO_PERSON = "(runs.requester LIKE 'token:%' OR runs.requester LIKE 'schedule:%' OR runs.requester LIKE 'model:%')"
_AWAITS_ITS_RELEASER = """coalesce(runs.hold, '') LIKE '%"handed_back": true, "sends_all": false%'
    AND runs.owner <> '' AND EXISTS (SELECT 1 FROM actions
        WHERE run_id = runs.id AND number IS NULL AND actions.state IN ('unknown', 'unconfirmed'))"""

Condition = tuple[str, list[Any]]


@dataclass(frozen=True)
class Person:
    """Someone who may act on a wait."""

    id: str
    roles: Collection[str]
    accounts: Collection[str] = ()
    """Their other accounts. A review that one of those requested, or has approved, is not theirs to decide."""
    without_held: bool = False
    """Held runs are left out, because the operators' queue is shown beside this list."""


class Waiting(NamedTuple):
    runs: list[RunRecord]
    total: int
    """How many wait in all, whatever the limit."""


def longest(tx: Tx, scope: Scope | None, limit: int, person: Person | None = None, *, skip: int = 0) -> Waiting:
    """Returns the runs that have waited longest. With `person`, it keeps only those on which they can act."""
    ids, total = _ordered(tx, scope, person, "since, id", max(skip + limit, 1))
    return Waiting(runs.with_ids(tx, ids[skip : skip + limit]), total)


def newest(tx: Tx, scope: Scope | None, limit: int, before: int) -> Waiting:
    """Returns the waiting runs with the highest ids below `before`."""
    ids, total = _ordered(tx, scope, None, "id >= ?, id DESC", before, limit)
    return Waiting(runs.with_ids(tx, [run_id for run_id in ids if run_id < before]), total)


def _ordered(tx: Tx, scope: Scope | None, person: Person | None, order: str, *values: int) -> tuple[list[int], int]:
    """Returns the first ids and the total. The values are those of `order`, and then the limit."""
    allowed, theirs = within(scope)
    (decides, of_reviews), (answers, of_questions), (halted, of_halted) = (
        (_may_decide(person), _may_answer(person), _left_to(person)) if person else [("1 = 1", [])] * 3
    )
    # A stopped or closed run keeps its question, so the questions mount up. Unless very many runs are going, as when
    # they wait for timers, it is quicker to start from those.
    if tx.rows(f"SELECT 1 FROM runs WHERE {_GOING_OF_STAFF} LIMIT 1 OFFSET {MANY_GOING}"):
        among = "(SELECT {} FROM runs WHERE runs.id = run_id)"
    else:
        among = "run_id IN (SELECT id FROM runs WHERE {})"
    is_going, is_staffs = among.format(_GOING), among.format(_GOING_OF_STAFF)
    is_a_guests = f"(SELECT {_GOING} AND guest_origin IS NOT NULL FROM runs WHERE runs.id = run_id)"
    # A row of `runs` is wide and slow to reach, so it is read only where a condition needs it. The conditions are in
    # subqueries, so that the planner starts from what waits and not from an index of all runs. `+ 0` does the same.
    in_scope = f"(SELECT {allowed} FROM runs WHERE runs.id = run_id)" if scope else "1 = 1"
    states = "'blocked'" if person and person.without_held else "'blocked', 'held'"
    waits = f"""WITH asked (run_id, since) AS (
        SELECT run_id, asked_at FROM reviews WHERE state = 'open' AND occurrence IS NOT NULL AND {decides}
            AND {is_going.replace("run_id", "run_id + 0")}
        UNION ALL SELECT run_id, started_at FROM calls WHERE {_ASKING} AND {is_staffs} AND {answers}
        UNION ALL SELECT run_id, started_at FROM calls WHERE {_ASKING_A_ROLE} AND {is_a_guests} AND {answers}
    ), waits (id, since) AS (
        SELECT run_id, min(since) FROM asked WHERE {in_scope} GROUP BY run_id
        UNION ALL SELECT id, state_since FROM runs AS halted
            WHERE id IN (SELECT id FROM runs WHERE state IN ({states})
                UNION ALL SELECT id FROM runs WHERE {runs.CLOSED_IN_DOUBT})
            AND (SELECT {allowed} AND {halted} FROM runs WHERE runs.id = halted.id))
        SELECT id, (SELECT count(*) FROM waits) FROM waits ORDER BY {order} LIMIT ?"""
    rows = tx.rows(waits, *of_reviews, *of_questions, *of_questions, *theirs, *theirs, *of_halted, *values)
    return [run_id for run_id, _ in rows], rows[0][1] if rows else 0


def _may_decide(person: Person) -> Condition:
    """Whether the person may decide this row of `reviews`."""
    roles, accounts = [*person.roles, "requester"], {person.id, *person.accounts}
    is_asked = f"role IN ({placeholders(roles)}) AND (role <> 'requester' OR {_IS_REQUESTER})"
    holds = f"(({is_asked}) OR (escalated = 1 AND escalate_to IN ({placeholders(roles)})))"
    is_barred = " OR ".join([_contains("(barred || approvers)")] * len(accounts))
    return f"{holds} AND NOT ({is_barred})", [*roles, person.id, *roles, *map(_quoted, accounts)]


def _may_answer(person: Person) -> Condition:
    """Whether the person may answer the question of this row of `calls`."""
    roles = [role for role in person.roles if role != "requester"]
    by_role = " OR ".join([_contains("detail")] * len(roles)) or "1 = 0"
    sql = f"""({by_role} OR (detail LIKE '%"by": "requester"%' AND {_IS_REQUESTER}))"""
    return sql, [*(f'"by": {_quoted(role)}' for role in roles), person.id]


def _left_to(person: Person) -> Condition:
    """Whether this row of `runs`, which is held, blocked or closed in doubt, is for the person to deal with."""
    is_operator, is_owner = "1 = 1" if "operator" in person.roles else "1 = 0", "runs.owner = ?"
    roles = [
        *person.roles,
        "operator",
    ]  # No takeover escalates to this role, which only keeps the list from being empty.
    is_escalated = f"runs.escalated_to IN ({placeholders(roles)}) AND (runs.owner = '' OR unanswered_since IS NOT NULL)"
    sql = f"""CASE
        WHEN runs.state = 'held' THEN {is_owner} OR ({is_operator} AND runs.owner = '') OR ({is_escalated})
        WHEN runs.state = 'closed' THEN runs.requester = ? OR {is_operator}
        WHEN runs.stop IS NOT NULL THEN 1 = 0
        WHEN {_AWAITS_ITS_RELEASER} THEN {is_owner}
        ELSE runs.requester = ? OR ({is_operator} AND {_FOR_NO_PERSON}) END"""
    return sql, [person.id, *roles, *[person.id] * 3]


def _contains(column: str) -> str:
    """Unlike LIKE, this has no wildcards, and minds case on both databases."""
    return f"replace({column}, ?, '') <> {column}"


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
