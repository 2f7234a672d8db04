"""The `actions` table: one row for each write to the outside world, under its idempotency key."""

import json
from collections.abc import Collection
from dataclasses import fields
from operator import attrgetter
from typing import Any

from handrail.storage.records.actions import ActionRecord, ActionState, Effect, UndoState
from handrail.storage.tables import search_index
from handrail.storage.transaction import Table, Tx, placeholders

_actions = Table("actions", ActionRecord, json_columns=("error", "unlike", "review_roles", "versions_after"))
_COLUMNS = tuple(field.name for field in fields(ActionRecord))
_values = attrgetter(*_COLUMNS)
# Done actions are numbered in their order, which also counts them.
_NEXT_NUMBER = "SELECT coalesce(max(number), 0) + 1 FROM actions WHERE run_id = ? AND number IS NOT NULL"
_SAVE = (
    f"INSERT INTO actions ({', '.join(_COLUMNS)}, number) VALUES ({placeholders(_COLUMNS)}, ?) "
    "ON CONFLICT (run_id, key) DO UPDATE SET "
    + ", ".join(f"{column} = excluded.{column}" for column in (*_COLUMNS[2:], "number"))
    + " WHERE actions.number IS NULL"
)
_TIED = "calls.run_id = actions.run_id AND calls.name = actions.name AND calls.occurrence = actions.occurrence"
_WORTH_SHOWING = "(state <> 'not_applied' OR attempts > 0)"
_STANDING = "number IS NOT NULL AND undo NOT IN ('done', 'attested', 'reversal')"
"""An action that has been undone no longer counts as done, and nor does its reversal."""
_OF_AN_UNDO = "undo <> '' AND undo IN ('done', 'attested', 'reversal')"
_HAS_REVERSAL = """EXISTS (SELECT 1 FROM actions AS reversal WHERE reversal.run_id = actions.run_id
    AND reversal.number IS NULL AND reversal.reverses = actions.key AND reversal.occurrence IS NOT NULL)"""
_WITHIN_REACH = "undo <> '' AND occurrence IS NOT NULL AND settled_by <> 'person'"
_TO_REVERSE = f"{_WITHIN_REACH} AND undo IN ('ready', 'begun') AND (undo = 'ready' OR {_HAS_REVERSAL})"
"""Only a replay has the function that reverses an action, so its call must be in the replay log."""
_MAY_NEED_REVERSING = f"{_TO_REVERSE} AND state || '' IN ('done', 'unknown')"
_UNDONE = "undo <> '' AND undo IN ('done', 'attested') AND occurrence IS NOT NULL"
MOST_COUNTED = 20_000
_SHOWN = ", ".join("brief" if name == "receipt" else name for name in Effect.model_fields)


def save(tx: Tx, action: ActionRecord) -> bool:
    """Stores the action. Returns False and changes nothing if it is already done, since that is never taken back."""
    number = tx.value(_NEXT_NUMBER, action.run_id) if action.state is ActionState.DONE else None
    if number:
        search_index.mark_changed(tx, action.run_id)
    return tx.execute(_SAVE, *_values(action), number) > 0


def update(tx: Tx, action: ActionRecord, **values: Any) -> None:
    _actions.update(tx, "run_id = ? AND key = ?", action.run_id, action.key, **values)
    if "receipt" in values:
        search_index.mark_receipts_changed(tx, action.run_id)


def remove(tx: Tx, action: ActionRecord) -> None:
    tx.execute("DELETE FROM actions WHERE run_id = ? AND key = ?", action.run_id, action.key)


def get(tx: Tx, run_id: int, key: str) -> ActionRecord:
    [action] = _actions.select(tx, "WHERE run_id = ? AND key = ?", run_id, key)
    return action


def find(tx: Tx, run_id: int, key: str) -> ActionRecord | None:
    return _actions.first(tx, "WHERE run_id = ? AND key = ?", run_id, key)


def in_state(tx: Tx, run_id: int, *states: ActionState) -> list[ActionRecord]:
    """Returns the run's actions in these states, oldest first. It never finds one that is done."""
    clause = f"WHERE run_id = ? AND number IS NULL AND state IN ({placeholders(states)}) ORDER BY at"
    return _actions.select(tx, clause, run_id, *states)


def latest_named(tx: Tx, run_id: int, name_or_key: str) -> ActionRecord | None:
    clause = "WHERE run_id = ? AND (name = ? OR substr(key, 1, 8) = ?) ORDER BY at DESC"
    return _actions.first(tx, clause, run_id, name_or_key, name_or_key)


def needed_for_replay(tx: Tx, run_id: int) -> list[ActionRecord]:
    """Returns the kept and undone actions, and those in the log that are not done or whose call has no result yet."""
    clause = (
        f"LEFT JOIN calls ON {_TIED} WHERE actions.run_id = ? "
        "AND (kept = 1 OR (actions.occurrence IS NULL AND undo IN ('done', 'attested')) "
        "OR (actions.occurrence IS NOT NULL AND (sequence IS NULL OR number IS NULL))) "
        "ORDER BY number IS NULL, number, at"
    )
    return _actions.select(tx, clause, run_id)


def keep_detached(tx: Tx, run_id: int) -> None:
    """Marks as kept the actions whose calls have just left the replay log."""
    detached = f"run_id = ? AND occurrence IS NOT NULL AND NOT EXISTS (SELECT 1 FROM calls WHERE {_TIED})"
    _actions.update(tx, detached, run_id, occurrence=None, kept=1)


def unclaimed(tx: Tx, run_id: int) -> list[ActionRecord]:
    """Returns, in order, the kept actions that may have changed something and that the task has not asked for again."""
    counts = "state NOT IN ('not_applied', 'unconfirmed') AND settled_by NOT IN ('needed', 'message')"
    clause = f"WHERE run_id = ? AND kept = 1 AND occurrence IS NULL AND {counts} ORDER BY number IS NULL, number, at"
    return _actions.select(tx, clause, run_id)


def release_namesakes(tx: Tx, action: ActionRecord) -> None:
    """Clears `kept` on the actions of this name that are back in the replay log, once a person confirms a new one."""
    _actions.update(tx, "run_id = ? AND name = ? AND occurrence IS NOT NULL", action.run_id, action.name, kept=0)


def has_kept(tx: Tx, run_id: int) -> bool:
    return bool(tx.value("SELECT 1 FROM actions WHERE run_id = ? AND kept = 1 LIMIT 1", run_id))


def of_call(tx: Tx, run_id: int, name: str, occurrence: int) -> ActionRecord | None:
    return _actions.first(tx, "WHERE run_id = ? AND name = ? AND occurrence = ?", run_id, name, occurrence)


def sent_or_decided(tx: Tx, run_id: int, limit: int, *, with_retired: bool) -> list[tuple[str, int | None]]:
    """Returns the name and occurrence of this round's actions that were sent or settled, up to `limit` a query.

    `with_retired` adds the unapplied ones that have left the replay log, as a fork's copies have.
    """
    current = "kept = 1 OR occurrence IS NOT NULL" + " OR state = 'not_applied'" * with_retired
    columns = "SELECT name, occurrence, kept, state FROM actions WHERE run_id = ?"
    done = f"{columns} AND number IS NOT NULL ORDER BY number DESC LIMIT ?"
    others = f"{columns} AND number IS NULL AND (attempts > 0 OR state = 'skipped') ORDER BY state DESC LIMIT ?"
    queries = (f"SELECT name, occurrence FROM ({latest}) AS actions WHERE {current}" for latest in (done, others))
    return [(name, occurrence) for query in queries for name, occurrence in tx.rows(query, run_id, limit)]


def left_unknown(tx: Tx, task: str, unique_key: str | None) -> ActionRecord | None:
    """Finds an action of unknown outcome in a closed run that had this value of the task's `unique`."""
    closed = "SELECT id FROM runs WHERE task = ? AND unique_key = ? AND state = 'closed'"
    return _actions.first(tx, f"WHERE run_id IN ({closed}) AND number IS NULL AND state = 'unknown'", task, unique_key)


def end_round(tx: Tx, run_id: int) -> None:
    _actions.update(tx, "run_id = ? AND (occurrence IS NOT NULL OR kept = 1)", run_id, occurrence=None, kept=0)


def still_alive(tx: Tx) -> list[ActionRecord]:
    """Returns the actions of all runs whose latest attempt is recorded as still running."""
    return _actions.select(tx, "WHERE alive = 1")


def alive_in(tx: Tx, run_id: int) -> list[ActionRecord]:
    return _actions.select(tx, "WHERE run_id = ? AND alive = 1", run_id)


def copy_run(tx: Tx, source: int, target: int) -> None:
    _actions.copy_run(tx, source, target, "number")


def any_begun(tx: Tx, run_id: int) -> bool:
    """Whether any may have had an effect, by an attempt or by the hand of an operator who held the run.

    A stop's replay records the action that it reaches, so a row alone does not show that.
    """
    was_held = "EXISTS (SELECT 1 FROM events WHERE run_id = actions.run_id AND kind = 'held')"
    begun = f"attempts > 0 OR state || '' NOT IN ('not_applied', 'unconfirmed') OR {was_held}"
    return bool(tx.rows(f"SELECT 1 FROM actions WHERE run_id = ? AND ({begun}) LIMIT 1", run_id))


def count_done(tx: Tx, run_id: int) -> int:
    return count_landed(tx, run_id)[0]


def count_landed(tx: Tx, run_id: int) -> tuple[int, int]:
    """Counts the actions that are done and stand, and then all that took effect, with the undone and the reversals."""
    gone = f"SELECT count(number) FROM actions WHERE run_id = ? AND {_OF_AN_UNDO}"
    [(next_number, of_an_undo)] = tx.rows(f"SELECT ({_NEXT_NUMBER}), ({gone})", run_id, run_id)
    return next_number - 1 - of_an_undo, next_number - 1


def count_attested(tx: Tx, run_id: int, among: int) -> int:
    """Counts the actions that a person attested, among the latest `among` that are done."""
    latest = f"SELECT settled_by FROM actions WHERE run_id = ? AND {_STANDING} ORDER BY number DESC LIMIT ?"
    return int(tx.value(f"SELECT count(*) FROM ({latest}) AS done WHERE settled_by = 'person'", run_id, among))


def latest_done(tx: Tx, run_id: int, limit: int) -> list[Effect]:
    """Returns the latest actions that are done, oldest first."""
    return _effects(tx, f"run_id = ? AND {_STANDING} ORDER BY number DESC LIMIT ?", run_id, limit)[::-1]


def to_reverse(tx: Tx, run_id: int, limit: int) -> list[ActionRecord]:
    """Returns, newest first, the done actions that an undo has yet to reverse."""
    clause = f"WHERE run_id = ? AND {_TO_REVERSE} AND number IS NOT NULL ORDER BY number DESC LIMIT ?"
    return _actions.select(tx, clause, run_id, limit)


def count_to_reverse(tx: Tx, run_id: int) -> int:
    return int(tx.value(f"SELECT count(number) FROM actions WHERE run_id = ? AND {_TO_REVERSE}", run_id))


def any_to_reverse(tx: Tx, run_id: int) -> bool:
    """An action of unknown outcome counts, since it may turn out to be done."""
    return bool(tx.rows(f"SELECT 1 FROM actions WHERE run_id = ? AND {_MAY_NEED_REVERSING} LIMIT 1", run_id))


def roles_to_reverse(tx: Tx, run_id: int) -> list[list[str]]:
    """Returns, for each review that such an action needed, the roles that could decide it."""
    found = tx.column(f"SELECT DISTINCT review_roles FROM actions WHERE run_id = ? AND {_MAY_NEED_REVERSING}", run_id)
    return [roles for each in sorted(found) for roles in json.loads(each)]


def irreversible(tx: Tx, run_id: int, limit: int) -> list[ActionRecord]:
    """Returns, newest first, the done actions that an undo leaves in place."""
    clause = f"WHERE run_id = ? AND {_STANDING} AND NOT ({_TO_REVERSE}) ORDER BY number DESC LIMIT ?"
    return _actions.select(tx, clause, run_id, limit)


def undone(tx: Tx, run_id: int, limit: int) -> list[ActionRecord]:
    """Returns, in the order of their reversals, the actions that the present undo has reversed."""
    return _actions.select(tx, f"WHERE run_id = ? AND {_UNDONE} ORDER BY number DESC LIMIT ?", run_id, limit)


def count_undone(tx: Tx, run_id: int) -> int:
    return int(tx.value(f"SELECT count(*) FROM actions WHERE run_id = ? AND {_UNDONE}", run_id))


def reversals(tx: Tx, run_id: int) -> list[ActionRecord]:
    """Returns those of the present undo. The ones that are done are in their order."""
    clause = "WHERE run_id = ? AND undo <> '' AND undo = 'reversal' AND occurrence IS NOT NULL ORDER BY number"
    return _actions.select(tx, clause, run_id)


def latest_run_with_a_reversal(tx: Tx, run_ids: Collection[int]) -> int | None:
    where = f"run_id IN ({placeholders(run_ids)}) AND undo <> '' AND undo = 'reversal'"
    run_id: int | None = tx.value(f"SELECT max(run_id) FROM actions WHERE {where}", *run_ids)
    return run_id


def set_undo(tx: Tx, run_ids: Collection[int], key: str, state: UndoState) -> None:
    where = f"run_id IN ({placeholders(run_ids)}) AND key = ? AND undo NOT IN ('done', 'attested')"
    _actions.update(tx, where, *run_ids, key, undo=state)


def first_undone_after(tx: Tx, run_id: int) -> int | None:
    """Returns the `asked_after` of the earliest call whose action has been undone, or is a reversal."""
    tied = f"FROM actions JOIN calls ON {_TIED} WHERE actions.run_id = ? AND {_OF_AN_UNDO}"
    return tx.value(f"SELECT min(asked_after) {tied}", run_id)  # type: ignore[no-any-return]


def detach_undone(tx: Tx, run_id: int) -> None:
    """Leaves undone actions and reversals on record only, so that no call is given one."""
    _actions.update(tx, f"run_id = ? AND {_OF_AN_UNDO}", run_id, occurrence=None, kept=0)


def shown_in_state(tx: Tx, run_id: int, state: ActionState, limit: int) -> list[Effect]:
    where = f"run_id = ? AND number IS NULL AND state = ? AND {_WORTH_SHOWING} ORDER BY at LIMIT ?"
    return _effects(tx, where, run_id, state, limit)


def count_by_state(tx: Tx, run_id: int) -> dict[ActionState, int]:
    """Counts by state the actions that `shown_in_state` would give. Unknown ones are counted first, up to a limit."""
    rows = f"SELECT state FROM actions WHERE run_id = ? AND number IS NULL AND {_WORTH_SHOWING} ORDER BY state DESC"
    counts = tx.rows(f"SELECT state, count(*) FROM ({rows} LIMIT ?) AS open GROUP BY state", run_id, MOST_COUNTED)
    return {ActionState(state): count for state, count in counts}


def mentions(tx: Tx, run_id: int, text: str, limit: int) -> list[str]:
    """Searches `limit` done actions and as many others, and returns the name, arguments and receipt of each match."""
    words = "SELECT name || ' ' || arguments || ' ' || coalesce(brief, '') AS words FROM actions WHERE run_id = ? AND"
    found = []
    for which in ("number IS NOT NULL ORDER BY number DESC", "number IS NULL"):
        query = f"SELECT words FROM ({words} {which} LIMIT ?) AS latest WHERE lower(words) LIKE ?"
        found += tx.column(query, run_id, limit, f"%{text}%")
    return found


def _effects(tx: Tx, where: str, *parameters: Any) -> list[Effect]:
    rows = tx.rows(f"SELECT {_SHOWN} FROM actions WHERE {where}", *parameters)
    found = (dict(zip(Effect.model_fields, row, strict=True)) for row in rows)
    return [Effect(**row | {name: json.loads(row[name] or "null") for name in ("error", "receipt")}) for row in found]
