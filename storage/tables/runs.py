"""The `runs` table, with the small tables that belong to it: `run_data`, `audiences` and `report_keys`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from handrail.storage.records.chats import MovedChat
from handrail.storage.records.runs import Origin, RunData, RunRecord, State
from handrail.storage.tables import moved_chats, search_index, shared_chats, suspects
from handrail.storage.transaction import Notification, Table, Tx, encode, placeholders

_JSON = ("origin", "guest_origin", "reason", "position", "stop", "hold", "undo", "firing", "reporter")
_COPIED_FROM_HOLD = ("owner", "unanswered_since", "escalated_to")
_runs = Table("runs", RunRecord, json_columns=_JSON)
_data = Table("run_data", RunData, json_columns=("carried",))

FORMER_GOALS = 20
CLOSED_IN_DOUBT = "id IN (SELECT run_id FROM actions WHERE state = 'unknown') AND state || '' = 'closed'"
"""The `|| ''` changes nothing, but keeps the planner from going through every closed run."""


def create(tx: Tx, **values: Any) -> int:
    return create_all(tx, [values])[0].id


def create_all(tx: Tx, given: Sequence[Mapping[str, Any]]) -> list[RunRecord]:
    """Each run is given as its `origin`, its `data`, the time `now`, and the values of other columns."""
    rows = [_new_row(tx, **values) for values in given]
    created = _runs.insert_all(tx, rows)
    data = [
        (run.id, encode(values["data"].input), values["data"].input_digest, row["position"])
        for run, values, row in zip(created, given, rows, strict=True)
    ]
    tx.execute_rows("INSERT INTO run_data (run_id, input, input_digest, carried) VALUES {rows}", data)
    for run in created:
        if run.origin and not run.origin.private:
            shared_chats.note_run(tx, run.origin.chat, run.created_at)
        if run.wake_at is not None:
            tx.notify(Notification.WAKE)
    return created


def _new_row(tx: Tx, *, origin: Origin | None, data: RunData, now: float, **values: Any) -> dict[str, Any]:
    origin = moved_chats.present_origin(tx, origin)
    return {
        "chat": origin and origin.chat,
        "origin": origin,
        "starter": values["requester"],
        "state": State.QUEUED,
        "live": 1,
        "position": encode(data.carried.model_dump_json(exclude_defaults=True)),
        "wake_at": now,
        "created_at": now,
        "state_since": now,
        "active_at": now,
        **_with_copies(values),
    }


def skip_ids(tx: Tx, count: int) -> None:
    if not tx.execute("UPDATE sqlite_sequence SET seq = seq + ? WHERE name = 'runs'", count):
        tx.execute("INSERT INTO sqlite_sequence (name, seq) VALUES ('runs', ?)", count)


def find(tx: Tx, run_id: int) -> RunRecord | None:
    return _runs.first(tx, "WHERE id = ?", run_id)


def get(tx: Tx, run_id: int) -> RunRecord:
    [run] = _runs.select(tx, "WHERE id = ?", run_id)
    return run


def with_ids(tx: Tx, ids: Sequence[int]) -> list[RunRecord]:
    """Returns the runs in the order of these ids, less any that retention has deleted."""
    found = {run.id: run for run in _runs.with_ids(tx, ids)}
    return [found[run_id] for run_id in ids if run_id in found]


def settled_among(tx: Tx, ids: Sequence[int], now: float) -> dict[int, bool]:
    """Says of each run that exists whether it is neither queued, running, stopping nor due to wake."""
    query = "SELECT id, state IN ('queued', 'running', 'stopping'), wake_at FROM runs WHERE id IN ({ids})"
    found = tx.among(query, ids)
    return {run_id: not is_moving and (wake_at is None or wake_at > now) for run_id, is_moving, wake_at in found}


def data(tx: Tx, run_id: int) -> RunData:
    [found] = _data.select(tx, "WHERE run_id = ?", run_id)
    return found


def data_while_running(tx: Tx, run: RunRecord) -> RunData | None:
    """Returns None if the run is stopping, or has changed hands."""
    is_running = "SELECT 1 FROM runs WHERE id = run_id AND claim = ? AND state || '' = 'running'"
    return _data.first(tx, f"WHERE run_id = ? AND EXISTS ({is_running})", run.id, run.claim)


def result(tx: Tx, run_id: int) -> str | None:
    return results(tx, [run_id]).get(run_id)


def results(tx: Tx, ids: Sequence[int]) -> dict[int, str | None]:
    return dict(tx.among("SELECT run_id, result FROM run_data WHERE run_id IN ({ids})", ids))


def set_results(tx: Tx, results: Mapping[int, str]) -> None:
    _data.update_all(tx, ("run_id",), {(run_id,): {"result": result} for run_id, result in results.items()})


def set_data(tx: Tx, run_id: int, data: RunData) -> None:
    _data.update(tx, "run_id = ?", run_id, **dict(data))


def set_goal(tx: Tx, run: RunRecord, goal: str) -> None:
    """The first goal and the latest few are kept, so that a search by their words still finds the run."""
    first, former = tx.rows("SELECT first_goal, former_goals FROM run_data WHERE run_id = ?", run.id)[0]
    kept = list(dict.fromkeys([first or run.goal, *[*former.splitlines(), run.goal][-FORMER_GOALS:]]))
    _data.update(tx, "run_id = ?", run.id, first_goal=kept[0], former_goals="\n".join(kept))
    update(tx, run.id, goal=goal)


def unfinished(tx: Tx, task: str, unique_key: str | None) -> list[RunRecord]:
    """Returns the runs with this value of the task's `unique` that are neither completed nor closed."""
    clause = "WHERE task = ? AND unique_key = ? AND state <> 'completed' AND state <> 'closed' ORDER BY id"
    return _runs.select(tx, clause, task, unique_key)


def family_of(tx: Tx, run_id: int) -> list[int]:
    """Returns the run with those that it was forked from, and all of their forks. These share actions."""
    return tx.column(
        """WITH RECURSIVE
            above (id, parent) AS (SELECT id, forked_from FROM runs WHERE id = ?
                UNION SELECT runs.id, forked_from FROM runs JOIN above ON runs.id = above.parent),
            below (id) AS (SELECT id FROM above UNION SELECT runs.id FROM runs JOIN below ON forked_from = below.id)
        SELECT id FROM below""",
        run_id,
    )


def latest_fork(tx: Tx, run_id: int) -> RunRecord | None:
    return _runs.first(tx, "WHERE forked_from = ? ORDER BY id DESC", run_id)


def update(tx: Tx, run_id: int, **values: Any) -> None:
    _runs.update(tx, "id = ?", run_id, **_with_copies(values) | ({"unindexed": 1} if "goal" in values else {}))


def set_positions(tx: Tx, positions: Mapping[int, tuple[str, str]]) -> None:
    """Takes each run's position and timing, as JSON."""
    changes = {(run_id,): {"position": where, "timing": timing} for run_id, (where, timing) in positions.items()}
    _runs.update_all(tx, ("id",), changes)


def _with_copies(values: dict[str, Any]) -> dict[str, Any]:
    """The operators' queue is indexed by some fields of `hold`, which therefore have columns too."""
    if "hold" not in values:
        return values
    return values | {field: getattr(values["hold"], field, None) for field in _COPIED_FROM_HOLD}


def add_to(tx: Tx, run_id: int, **amounts: float) -> None:
    sums = ", ".join(f"{column} = {column} + ?" for column in amounts)
    tx.execute(f"UPDATE runs SET {sums} WHERE id = ?", *amounts.values(), run_id)


def update_claimed(tx: Tx, run_id: int, fencing_token: int, **values: Any) -> bool:
    """Updates the run, or returns False and changes nothing if the fencing token is stale."""
    return _runs.update(tx, "id = ? AND claim = ?", run_id, fencing_token, **values)


def change_state(tx: Tx, run: RunRecord, state: State, **values: Any) -> bool:
    return change_states(tx, state, [(run, values)])


def change_states(tx: Tx, state: State, changes: Sequence[tuple[RunRecord, dict[str, Any]]]) -> bool:
    """Returns False if a run has changed since it was read. A fencing token rises, unless `claim` is given."""
    moved = {"state": state.value, "live": int(state.live), "unindexed": 1}
    rows = {
        (run.id, run.state.value, run.claim): {"claim": run.claim + 1, **_with_copies(values), **moved}
        for run, values in changes
    }
    if _runs.update_all(tx, ("id", "state", "claim"), rows) < len(changes):
        return False
    for run, values in changes:
        tx.notify(Notification.STATE, str(run.id))
        if values.get("wake_at") is not None:
            tx.notify(Notification.WAKE)
    return True


def set_wake(tx: Tx, run_id: int, wake_at: float | None) -> None:
    _runs.update(tx, "id = ?", run_id, wake_at=wake_at)
    tx.notify(Notification.STATE, str(run_id))
    if wake_at is not None:
        tx.notify(Notification.WAKE)


def due(
    tx: Tx, now: float, limit: int, *, queued: bool = True, of_guests: bool = False, group_id: int | None = None
) -> list[RunRecord]:
    """Returns staff's or guests' runs that have been due for longest. With `queued=False`, none that is queued."""
    among = f"{_among(of_guests, queued)} AND {suspects.in_group(group_id)}"
    return _runs.select(tx, f"WHERE wake_at <= ? AND {among} ORDER BY wake_at, id LIMIT ?", now, limit)


def any_due(tx: Tx, now: float) -> bool:
    """Whether any run of staff is waiting for the dispatcher."""
    return bool(tx.rows(f"SELECT 1 FROM runs WHERE wake_at <= ? AND {_among(False, True)} LIMIT 1", now))


def due_without_task_code(tx: Tx, now: float, limit: int) -> list[RunRecord]:
    """Returns the due runs that are scripts', or are at rest and not being stopped."""
    at_rest = "state || '' IN ('blocked', 'failed', 'stopped', 'held') AND stop IS NULL"
    where = f"wake_at <= ? AND state <> 'queued' AND (reporter IS NOT NULL OR ({at_rest}))"
    return _runs.select(tx, f"WHERE {where} ORDER BY wake_at LIMIT ?", now, limit)


def next_wake(tx: Tx, *, queued: bool = True, guests_queued: bool = True, group_id: int | None = None) -> float | None:
    ours = suspects.in_group(group_id)
    first = f"SELECT wake_at FROM runs WHERE wake_at IS NOT NULL AND {{}} AND {ours} ORDER BY wake_at LIMIT 1"
    both = f"SELECT ({first.format(_among(False, queued))}), ({first.format(_among(True, guests_queued))})"
    return min((wake_at for wake_at in tx.rows(both)[0] if wake_at is not None), default=None)


def _among(of_guests: bool, queued: bool) -> str:
    return f"(guest_origin IS NOT NULL) = (0 < {of_guests:d})" + ("" if queued else " AND state <> 'queued'")


def count_running_of_guests(tx: Tx) -> int:
    under_way = "(state = 'running' OR stop IS NOT NULL) AND state || '' = 'running'"
    return int(tx.value(f"SELECT count(*) FROM runs WHERE {under_way} AND guest_origin || '' <> ''"))


def count_sent_of_guests(tx: Tx, now: float, until: float) -> int:
    """Counts guests' queued runs that fall due in that time, which are those that have been sent to Temporal."""
    sent = f"wake_at > ? AND wake_at <= ? AND {_among(True, True)} AND state || '' = 'queued'"
    return int(tx.value(f"SELECT count(*) FROM runs WHERE {sent}", now, until))


def ahead_of(tx: Tx, moment: float) -> list[int]:
    """Returns the runs whose future wake-up shows that the clock has been set back since it was written."""
    set_later = "SELECT id FROM runs WHERE live = 1 AND state_since > ? AND wake_at > ?"
    at_once = "SELECT id FROM runs WHERE (state = 'running' OR stop IS NOT NULL) AND reporter IS NULL AND wake_at > ?"
    failed = "SELECT id FROM runs WHERE state = 'failed' AND state_since > ? AND wake_at > ?"
    return tx.column(f"{set_later} UNION {failed} UNION {at_once}", *[moment] * 5)


def under_way(tx: Tx) -> list[RunRecord]:
    """Returns the runs that are running or in the middle of a stop."""
    return _runs.select(tx, "WHERE state = 'running' OR stop IS NOT NULL")


def current_claims(tx: Tx, claims: Collection[tuple[int, int]]) -> dict[tuple[int, int], bool]:
    """Of these pairs of run id and fencing token, returns the current ones, each with whether its run is stopping."""
    found = tx.rows("SELECT id, claim, stop IS NOT NULL FROM runs WHERE state = 'running' OR stop IS NOT NULL")
    return {(run_id, token): bool(stopping) for run_id, token, stopping in found if (run_id, token) in claims}


def fencing_token_of(tx: Tx, run_id: int) -> int:
    return int(tx.value("SELECT claim FROM runs WHERE id = ?", run_id))


def attempt_at(tx: Tx, run_id: int) -> float:
    """Returns when Temporal scheduled the latest activity attempt that has reached this run."""
    return float(tx.value("SELECT attempt_at FROM runs WHERE id = ?", run_id) or 0)


def worker_of(tx: Tx, run_id: int) -> str | None:
    """Returns the name of the worker process to which Temporal last gave the run."""
    name: str | None = tx.value("SELECT worker FROM runs WHERE id = ?", run_id)
    return name


def being_forced(tx: Tx) -> list[RunRecord]:
    return _runs.select(tx, """WHERE (state = 'running' OR stop IS NOT NULL) AND stop LIKE '%"forced": {%'""")


def is_stopping(tx: Tx, run_id: int) -> bool:
    return bool(tx.value("SELECT stop IS NOT NULL FROM runs WHERE id = ?", run_id))


def stoppable(tx: Tx) -> list[RunRecord]:
    """Returns the live runs that are neither held nor already stopping."""
    return _runs.select(tx, "WHERE live = 1 AND state <> 'held' AND stop IS NULL ORDER BY id")


def wake_those_held_up(tx: Tx, now: float, failed_since: float) -> None:
    blocked = "live = 1 AND state = 'blocked' AND stop IS NULL"
    failed = "live = 0 AND state_since > ? AND state = 'failed'"
    _runs.update(tx, f"({blocked}) OR ({failed})", failed_since, wake_at=now)


def wake_those_held(tx: Tx, now: float) -> None:
    _runs.update(tx, "state = 'held'", wake_at=now)


def taken_over(tx: Tx, limit: int) -> list[RunRecord]:
    """Returns the latest live runs that are with the operators, or have been."""
    return _runs.select(tx, "WHERE hold IS NOT NULL AND live = 1 ORDER BY id DESC LIMIT ?", limit)


def closed_in_doubt(tx: Tx, limit: int) -> list[RunRecord]:
    """Returns the latest runs that were closed with an action whose outcome is still unknown."""
    return _runs.select(tx, f"WHERE {CLOSED_IN_DOUBT} ORDER BY id + 0 DESC LIMIT ?", limit)


def input_start(tx: Tx, run_id: int, characters: int) -> str:
    return str(tx.value("SELECT substr(input, 1, ?) FROM run_data WHERE run_id = ?", characters, run_id))


def result_start(tx: Tx, run_id: int, characters: int) -> str:
    return str(tx.value("SELECT substr(result, 1, ?) FROM run_data WHERE run_id = ?", characters, run_id) or "")


def newest(tx: Tx, limit: int) -> list[RunRecord]:
    return _runs.select(tx, "ORDER BY id DESC LIMIT ?", limit)


def unfinished_after(tx: Tx, run_id: int, limit: int) -> list[RunRecord]:
    return _runs.select(tx, "WHERE id > ? AND state NOT IN ('completed', 'closed') ORDER BY id LIMIT ?", run_id, limit)


def following_a_script(tx: Tx) -> list[RunRecord]:
    return _runs.select(tx, "WHERE live = 1 AND reporter IS NOT NULL AND state IN ('running', 'waiting')")


def by_report_key(tx: Tx, owner: str, key: str) -> RunRecord | None:
    run_id = tx.value("SELECT run_id FROM report_keys WHERE owner = ? AND key = ?", owner, key)
    return get(tx, run_id) if run_id else None


def add_report_key(tx: Tx, owner: str, key: str, run_id: int) -> None:
    tx.execute("INSERT INTO report_keys (owner, key, run_id) VALUES (?, ?, ?)", owner, key, run_id)


def recent(tx: Tx, *, live: bool, limit: int, chat: str | None = None, requester: str | None = None) -> list[RunRecord]:
    """Returns the live, or the ended, runs whose state changed last, optionally for one chat or requester."""
    filters = {"chat": chat, "requester": requester, "live": int(live)}
    scope = {column: value for column, value in filters.items() if value is not None}
    where = " AND ".join(f"{column} = ?" for column in scope)
    return _runs.select(tx, f"WHERE {where} ORDER BY state_since DESC, id DESC LIMIT ?", *scope.values(), limit)


def add_audience(tx: Tx, run_id: int, role: str) -> None:
    tx.execute("INSERT INTO audiences (role, run_id) VALUES (?, ?) ON CONFLICT DO NOTHING", role, run_id)
    search_index.mark_changed(tx, run_id)


def audiences(tx: Tx, run_id: int) -> list[str]:
    return tx.column("SELECT role FROM audiences WHERE run_id = ?", run_id)


def put_to(tx: Tx, roles: Collection[str], limit: int) -> list[RunRecord]:
    """Returns the latest runs that have one of these roles among their audiences."""
    latest = "SELECT run_id FROM audiences WHERE role = ? ORDER BY run_id DESC LIMIT ?"
    ids = {run_id for role in roles for run_id in tx.column(latest, role, limit)}
    return _runs.select(tx, f"WHERE id IN ({placeholders(ids)})", *ids) if ids else []


def move_chat(tx: Tx, move: MovedChat) -> None:
    for run in _runs.select(tx, "WHERE chat = ?", move.was):
        _runs.update(tx, "id = ?", run.id, chat=move.chat, origin=move.origin(run.origin), unindexed=1)
    # A run that began elsewhere may have been stopped, taken over or claimed from the chat.
    named = f'%"{move.was}"%'
    unfinished = [state.value for state in State if not state.final]
    clause = f"WHERE state IN ({placeholders(unfinished)}) AND (stop LIKE ? OR hold LIKE ?)"
    for run in _runs.select(tx, clause, *unfinished, named, named):
        if stop := run.stop:
            stop.origin = move.origin(stop.origin)
        if hold := run.hold:
            hold.origin, hold.owner_origin = move.origin(hold.origin), move.origin(hold.owner_origin)
        _runs.update(tx, "id = ?", run.id, stop=stop, hold=hold)


class Contents(NamedTuple):
    open_calls: bool
    actions: bool
    places: bool
    evidence: bool
    observations: bool
    artifacts: bool
    reviews: bool
    signals: bool


_OPEN_CALLS = "calls WHERE (state = 'running' OR state = 'waiting') AND"
_SOURCES = (_OPEN_CALLS, *(f"{table} WHERE" for table in Contents._fields[1:]))
_HAS_EACH = ", ".join(f"EXISTS (SELECT 1 FROM {source} run_id = runs.id)" for source in _SOURCES)
_CONTENTS = f"SELECT id, {_HAS_EACH} FROM runs WHERE id IN ({{ids}})"


def contents_of(tx: Tx, run_id: int) -> Contents:
    return contents_of_all(tx, [run_id])[run_id]


def contents_of_all(tx: Tx, run_ids: Sequence[int]) -> dict[int, Contents]:
    return {row[0]: Contents._make(row[1:]) for row in tx.among(_CONTENTS, run_ids)}
