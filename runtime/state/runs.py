"""Every change of a run's state. Each is an update conditional on the state it leaves, committed with its notice."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from handrail.runtime import budget
from handrail.runtime.ids import run_name
from handrail.runtime.state import cleanup
from handrail.runtime.state import inputs as input_state
from handrail.runtime.state import resources as resource_state
from handrail.runtime.state import reviews as review_state
from handrail.runtime.state.checkpoint import LISTED, checkpoint_of
from handrail.runtime.state.cleanup import CallKey
from handrail.runtime.state.notices import News, record_notice, record_notices
from handrail.runtime.state.work_time import AWAITED, timed_as, work_time
from handrail.storage.errors import Fenced
from handrail.storage.records.actions import ActionState
from handrail.storage.records.calls import CallRecord
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import (
    Cause,
    Force,
    Going,
    Interruption,
    Reason,
    Resumed,
    RunData,
    RunRecord,
    State,
    Stop,
    Takeover,
)
from handrail.storage.records.suspects import Suspect
from handrail.storage.tables import (
    actions,
    calls,
    events,
    evidence,
    notices,
    reviews,
    runs,
    schedules,
    suspects,
    takeovers,
)
from handrail.storage.tables.runs import contents_of
from handrail.storage.transaction import Notification, Tx

Ending = Callable[[Tx, RunRecord, float], None]

STOP_GRACE = 30.0
"""Seconds that a stop may take before people are told that something of the run is still going."""
MOST_CRASHES = 6
"""A run blocks after this many crashes with no call finished. A step's attempts usually run out first, naming it."""

_FROM_REST = {State.QUEUED, State.STOPPING, State.CLOSED}
TRANSITIONS: dict[State, set[State]] = {
    State.QUEUED: _FROM_REST | {State.RUNNING},
    State.RUNNING: _FROM_REST | {State.WAITING, State.BLOCKED, State.FAILED, State.COMPLETED},
    State.WAITING: _FROM_REST | {State.RUNNING},
    State.BLOCKED: _FROM_REST | {State.STOPPED, State.HELD},  # the last two after a stop that was overdue
    State.FAILED: _FROM_REST,
    State.STOPPING: {State.STOPPING, State.BLOCKED, State.STOPPED, State.HELD},
    State.STOPPED: _FROM_REST,
    State.HELD: {State.QUEUED, State.CLOSED},
}
_AT_REST = {"interrupted": None, "crashes": 0, "resumed": 0, "stop": None}


class _Move(NamedTuple):
    run: RunRecord
    now: float
    values: dict[str, Any]


@dataclass(slots=True)
class Completion:
    """The ending of a task that has returned. Unlike other endings, many can be applied at once."""

    result: str

    def __call__(self, tx: Tx, run: RunRecord, now: float) -> None:
        complete_all(tx, [(run, now, self.result)])


def needs_a_worker(run: RunRecord) -> bool:
    """Whether a worker must claim the run once it is due. A script's run never has a worker."""
    return not run.reporter and (run.state in (State.QUEUED, State.WAITING) or bool(run.stop and not run.stop.attended))


def is_claimed(run: RunRecord) -> bool:
    return not run.reporter and (run.state is State.RUNNING or bool(run.stop and run.stop.attended))


CLAIMED_FROM_THE_START = {"state": State.RUNNING.value, "claim": 1, "wake_at": None}
"""The values with which a new run is stored as if it had been queued and then claimed."""


def note_claimed_from_the_start(tx: Tx, created: Sequence[RunRecord]) -> None:
    for run in created:
        tx.notify(Notification.STATE, str(run.id))
    _announce(tx, created, State.RUNNING)


def claim(tx: Tx, run: RunRecord, now: float) -> RunRecord:
    return claim_all(tx, [run], now)[0]


def claim_all(tx: Tx, due: Sequence[RunRecord], now: float) -> list[RunRecord]:
    _move_all(tx, State.RUNNING, [_Move(run, now, {}) for run in due if not run.stop])
    for run in due:
        if run.stop:
            attended = run.stop.model_copy(update={"attended": True})
            _move(tx, run, State.STOPPING, now, stop=attended, state_since=run.stop.at)
    return runs.with_ids(tx, [run.id for run in due])


def pretend_running(tx: Tx, run: RunRecord) -> RunRecord:
    """Marks the run as running whatever its state. It is only for a dry run, on a copy of the database."""
    runs.change_state(tx, run, State.RUNNING, reason=None, stop=None, wake_at=None, interrupted=None)
    return runs.get(tx, run.id)


def still_claimed(tx: Tx, claimed: RunRecord) -> RunRecord:
    """Rereads the run, or raises `Fenced`. A stop keeps the fencing token, so what is in flight can be recorded."""
    run = runs.get(tx, claimed.id)
    if run.claim != claimed.claim:
        raise Fenced
    return run


def wake(tx: Tx, run: RunRecord, now: float) -> None:
    """Wakes a run because something has arrived for it. A halted run finds the input when it next goes on."""
    if run.state is State.WAITING and not run.reporter:
        _move(tx, run, State.QUEUED, now, wake_at=now)
    elif run.state in (State.QUEUED, State.RUNNING, State.WAITING):
        runs.set_wake(tx, run.id, now)


def follow_script(tx: Tx, run: RunRecord, now: float, state: State, wake_at: float | None) -> None:
    """Moves a script's run to running or waiting, without any worker claiming it."""
    if run.state is state:
        runs.set_wake(tx, run.id, wake_at)
    else:
        _move(tx, run, state, now, wake_at=wake_at)


def queue(tx: Tx, run: RunRecord, now: float) -> None:
    """Queues a run that is due but has no worker yet. It keeps its wake-up time, and so its turn."""
    if run.state is State.WAITING:
        _move(tx, run, State.QUEUED, now, wake_at=run.wake_at)


def carry_on(tx: Tx, run: RunRecord, now: float, resumed: Resumed = Resumed.RUN) -> None:
    """Queues a run that was at rest. The world may have changed meanwhile, so it starts with a reality check."""
    _move(tx, run, State.QUEUED, now, wake_at=now, active_at=now, resumed=int(resumed))
    if run.reason and run.reason.ended_a_worker:  # it may not have been fixed
        suspects.save(tx, Suspect(run.id, suspects.new_group(tx)))


def park(
    tx: Tx,
    run: RunRecord,
    now: float,
    waiting_on: Collection[CallKey],
    queueing: Collection[CallKey],
    leased: Collection[CallKey],
) -> None:
    """Parks a run until a wait ends. `queueing` are its waits for resources, and `leased` those it asked for."""
    if not run.undo:
        resource_state.give_up(tx, run.id, now, lambda entry: (entry.name, entry.occurrence) not in leased)
    cleanup.release_attempts(tx, run, now)
    if reason := cleanup.unattended_unknown(tx, run, waiting_on):
        return halt(tx, run, now, State.BLOCKED, reason)
    waits = cleanup.withdraw_waits(tx, run, now, keep=waiting_on)
    input_state.deliver_kept(tx, run.id, waits, is_parked=True)
    waits = [call for call in waits if (call.name, call.occurrence) not in queueing]
    has_come = any(call.answer for call in waits) or (queueing and resource_state.has_a_turn(tx, run.id))
    if has_come:  # while the run was winding down
        _move(tx, run, State.QUEUED, now, wake_at=now)
    else:
        wake_at = min(filter(None, [budget.deadline_of(run), *(call.wake_at for call in waits)]), default=None)
        on_timer = not queueing and not any(call.kind in AWAITED for call in waits)
        _move(tx, run, State.WAITING, now, wake_at=wake_at, on_timer=int(on_timer), crashes=0, resumed=0)


def requeue_after_shutdown(tx: Tx, run: RunRecord, now: float) -> None:
    cleanup.release_attempts(tx, run, now)
    _move(tx, run, State.QUEUED, now, wake_at=now, interrupted=run.interrupted or Interruption.SHUTDOWN)


def replay_again(tx: Tx, run: RunRecord, now: float) -> None:
    cleanup.release_attempts(tx, run, now)
    _move(tx, run, State.QUEUED, now, wake_at=now)


def requeue_after_fault(tx: Tx, run: RunRecord, now: float, fault: Interruption) -> None:
    cleanup.cut_off(tx, run, now, fault)
    # The run is not known to have done any work since its last record.
    run = run.model_copy(update={"worked": work_time(run, run.active_at), "state_since": now})
    crashes = run.crashes + (fault in (Interruption.CRASH, Interruption.LOST))
    if run.stop:
        unattended = run.stop.model_copy(update={"attended": False, "awaiting": []})
        # Once its execution has said what the stop is waiting for, every start is on record.
        after = {"crashes": crashes, "interrupted": run.interrupted if run.stop.awaiting else fault}
        _move(tx, run, State.STOPPING, now, wake_at=now, stop=unattended, state_since=run.stop.at, **after)
    elif crashes >= MOST_CRASHES:
        halt(tx, run, now, State.BLOCKED, Reason(cause=Cause.CRASH_LOOP, detail={"count": crashes}))
    else:
        _move(tx, run, State.QUEUED, now, wake_at=now, interrupted=fault, crashes=crashes)


def requeue_uncharged(tx: Tx, run: RunRecord, now: float, fault: Interruption) -> None:
    """Queues a run whose worker has ended through no known fault of its own."""
    cleanup.release_after_fault(tx, run, now, fault)
    if run.stop:
        unattended = run.stop.model_copy(update={"attended": False, "awaiting": []})
        _move(tx, run, State.STOPPING, now, wake_at=now, stop=unattended, state_since=run.stop.at, interrupted=fault)
    else:
        _move(tx, run, State.QUEUED, now, wake_at=now, interrupted=run.interrupted or fault)


def force_stop(tx: Tx, run_id: int, stop: Stop, force: Force) -> None:
    runs.update(tx, run_id, stop=stop.model_copy(update={"forced": force}))
    tx.notify(Notification.WORKERS)


def halt(tx: Tx, run: RunRecord, now: float, state: State, reason: Reason) -> None:
    """Blocks, fails or closes a run for a reason of its own, as opposed to a person's request."""
    cleanup.release_attempts(tx, run, now)
    if state is State.CLOSED:
        if not (unknown := cleanup.unattended_unknown(tx, run)):
            return close(tx, run, now, reason)
        state, reason = State.BLOCKED, unknown
    if _has_cleared(tx, run, reason):  # while the run was winding down
        return _move(tx, run, State.QUEUED, now, wake_at=now)
    reason = reason if run.undo else review_state.void_those_behind(tx, run, reason, now)
    # The wake-up lets the dispatcher apply its policy on how long a run may stay so before a takeover.
    _move(tx, run, state, now, reason=reason, active_at=now, wake_at=now, **_AT_REST)
    save_checkpoint(tx, run.id, now)
    record_notice(tx, run, EventKind(state), now, reason.model_dump())


def set_reason(tx: Tx, run: RunRecord, reason: Reason | None) -> None:
    """Changes why a run is held up, while it stays in its state."""
    runs.update(tx, run.id, reason=reason)


def begin_stop(tx: Tx, run: RunRecord, stop: Stop, takeover: Takeover | None = None) -> None:
    """Moves the run to `stopping`. With a takeover it will end as `held`, and otherwise as `stopped`."""
    stop.attended, stop.was = run.state is State.RUNNING, run.reason
    fencing_token = run.claim + (not stop.attended)
    values = {"stop": stop, "hold": takeover or run.hold, "claim": fencing_token, "crashes": 0}
    _move(tx, run, State.STOPPING, stop.at, wake_at=stop.at, **values)
    tx.notify(Notification.STOP, f"{run.id} {fencing_token}")


def note_what_is_going(tx: Tx, run_id: int, stop: Stop, going: list[Going]) -> None:
    runs.update(tx, run_id, stop=stop.model_copy(update={"awaiting": going}))


def stop_is_overdue(tx: Tx, run: RunRecord, now: float, reason: Reason) -> None:
    """Shows the run as blocked because something of it is still running. The stop goes on, and ends when that does."""
    if run.state is State.STOPPING:
        _move(tx, run, State.BLOCKED, now, reason=reason, claim=run.claim, wake_at=now if run.reporter else None)
        record_notice(tx, run, EventKind.BLOCKED, now, reason.model_dump() | {"origin": run.stop and run.stop.origin})


def finish_stop(tx: Tx, run: RunRecord, now: float, report: dict[str, Any]) -> None:
    """Ends a stop, once nothing of the run is still running. Only a script's takeover may end without knowing that."""
    assert run.stop, "only a run that is stopping can stop"
    reason, takeover = run.stop.was, run.open_takeover
    if takeover and _is_simply_cancelled(tx, run, takeover):
        runs.change_state(tx, run, State.STOPPED, stop=None, hold=None)  # this state is never committed
        return close(tx, runs.get(tx, run.id), now, closed_by(takeover), takeover.by)
    rest = _AT_REST | {"reason": None if not reason or _has_cleared(tx, run, reason) else reason}
    _move(tx, run, State.HELD if takeover else State.STOPPED, now, active_at=now, wake_at=now, **rest)
    save_checkpoint(tx, run.id, now)
    report = {"begun": calls.left_unfinished(tx, run.id, LISTED), "lost": events.lost_calls(tx, run.id, 5)} | report
    report |= {"unrecorded_starts": True} if _may_have_unrecorded_starts(run, run.stop) else {}
    if takeover:
        takeover.id = record_notice(tx, run, EventKind.HELD, now, report | {"hold": takeover}, actor=takeover.by)
        runs.update(tx, run.id, hold=takeover)
    else:
        detail = report | {"advice": None, "origin": run.stop.origin}
        detail |= {"forced_from": run.stop.forced.origin} if run.stop.forced else {}
        record_notice(tx, run, EventKind.STOPPED, now, detail, actor=run.stop.by)


def _may_have_unrecorded_starts(run: RunRecord, stop: Stop) -> bool:
    """A step's start is stored a moment late, and so never if its process freezes or dies first."""
    was_cut_off = run.interrupted not in (None, Interruption.SHUTDOWN)
    ended_its_worker = stop.was and stop.was.cause in (Cause.FROZE_WORKER, Cause.CRASHED_WORKER, Cause.CRASH_LOOP)
    return bool(was_cut_off or ended_its_worker or stop.forced)


def _is_simply_cancelled(tx: Tx, run: RunRecord, takeover: Takeover) -> bool:
    """A guest's cancellation needs no operator unless the run has acted, was held before, or has their message."""
    if takeover.cause != "cancel":
        return takeover.cause == "block" and not actions.any_begun(tx, run.id)
    for_operators = events.of_kinds_after(tx, run.id, [EventKind.HELD, EventKind.PASSED_ON], 0, 1)
    return not (actions.any_begun(tx, run.id) or for_operators)


def closed_by(takeover: Takeover) -> Reason:
    """Returns the reason for closing a guest's run, in place of the takeover that a cancellation or a block began."""
    by_block = {"by_block": True} if takeover.cause == "block" else {}
    return Reason(cause=Cause.CLOSED_BY_PERSON, detail={"actor": takeover.by, "message": ""} | by_block)


def close(tx: Tx, run: RunRecord, now: float, reason: Reason, actor: str = "") -> None:
    cleanup.give_up_the_rest(tx, run, now)
    _move(tx, run, State.CLOSED, now, reason=reason, active_at=now, **_AT_REST)
    record_notice(tx, run, EventKind.CLOSED, now, reason.model_dump(), actor=actor)


def complete_all(tx: Tx, returned: Sequence[tuple[RunRecord, float, str]]) -> None:
    """Takes each run with the time at which it ended, and its result."""
    contents = runs.contents_of_all(tx, [run.id for run, _, _ in returned])
    ending, news = [], []
    for run, now, result in returned:
        has = contents[run.id]
        if (has.open_calls or has.actions) and not _may_end(tx, run, now):
            continue
        if has.actions and has.evidence:
            _note_unchecked_actions(tx, run.id)
        ending.append(_Move(run, now, {"active_at": now, "timed_as": timed_as(run), **_AT_REST}))
        news.append(News(run, now, _note_result(tx, run, result) if run.firing else None))
    results = {run.id: result for run, _, result in returned}
    runs.set_results(tx, {move.run.id: results[move.run.id] for move in ending})
    _move_all(tx, State.COMPLETED, ending)
    record_notices(tx, EventKind.COMPLETED, news)


def _note_unchecked_actions(tx: Tx, run_id: int) -> None:
    """A replay does not see an action that a rewind left behind, and a check from before it says nothing of it."""
    position = runs.get(tx, run_id).position
    done = [action for action in actions.unclaimed(tx, run_id) if action.state is not ActionState.SKIPPED]
    position.acted_since_evidence |= any(a.at >= check.at for check in evidence.latest(tx, run_id, 1) for a in done)
    runs.update(tx, run_id, position=position)


def next_round(
    tx: Tx, run: RunRecord, now: float, goal: str, data: RunData, unique_key: str | None, untaken: list[CallRecord]
) -> None:
    """Starts the run's next round, with an empty replay log. The signals of the `untaken` waits are kept for it."""
    for other in runs.unfinished(tx, run.task, unique_key) if unique_key != run.unique_key else ():
        return halt(tx, run, now, State.BLOCKED, Reason(cause=Cause.DUPLICATE, detail={"other": run_name(other.id)}))
    if _may_end(tx, run, now):
        save_checkpoint(tx, run.id, now)
        carried = runs.get(tx, run.id).position.carried()
        for call in untaken:
            input_state.keep_outcome_of(tx, call, now)
        input_state.drop_answers(tx, run.id)
        calls.remove_since(tx, run.id, 0)
        actions.end_round(tx, run.id)
        evidence.end_round(tx, run.id)
        reviews.detach_from_log(tx, run.id)
        resource_state.give_up(tx, run.id, now)
        runs.set_data(tx, run.id, data.model_copy(update={"carried": carried}))
        fresh = {"goal": goal, "unique_key": unique_key, "round": run.round + 1, "position": carried, "code_changed": 0}
        _move(tx, run, State.QUEUED, now, wake_at=now, active_at=now, **_AT_REST | fresh)
        events.append(tx, run.id, EventKind.NEXT_ROUND, now, {"round": run.round + 1})


def retitle(tx: Tx, run_id: int, goal: str, now: float) -> None:
    if (run := runs.get(tx, run_id)).goal != goal:
        runs.set_goal(tx, run, goal)
        event_id = events.append(tx, run_id, EventKind.RETITLED, now, {"was": run.goal, "goal": goal})
        if reviews.latest_edited(tx, run_id):  # their cards must not keep the old title
            notices.add(tx, run_id, event_id)


def save_checkpoint(tx: Tx, run_id: int, now: float) -> None:
    checkpoint = checkpoint_of(tx, runs.get(tx, run_id), contents_of(tx, run_id))
    events.append(tx, run_id, EventKind.CHECKPOINT, now, checkpoint.model_dump(mode="json"))


def _move(tx: Tx, run: RunRecord, state: State, now: float, **values: Any) -> None:
    _move_all(tx, state, [_Move(run, now, values)])


def _move_all(tx: Tx, state: State, moves: Sequence[_Move]) -> None:
    changes = []
    for run, now, values in moves:
        follows_its_script = run.reporter and not run.state.final  # which may report anything at any time
        if state not in TRANSITIONS.get(run.state, ()) and not follows_its_script:
            raise ValueError(f"A run cannot go from {run.state} to {state}.")
        fresh = {"state_since": now, "wake_at": None, "reason": None, "worked": work_time(run, now), "on_timer": 0}
        changes.append((run, fresh | values))
        if run.state is State.HELD:
            takeovers.add_time(tx, "resolve", now - run.state_since)
        if run.firing and state in (State.BLOCKED, State.FAILED):
            schedules.update(tx, run.task, troubled=1)
    # This comes first, since a freed resource may wake another of these runs, whose move must undo that.
    resource_state.follow_state(tx, {run.id: now for run, now, _ in moves}, state)
    if not runs.change_states(tx, state, changes):
        raise Fenced
    _announce(tx, [move.run for move in moves], state)


def _announce(tx: Tx, moved: Sequence[RunRecord], state: State) -> None:
    for run in moved:
        tx.notify(Notification.MOVED, f"{run_name(run.id)} {state.value}")
    notices.add_moves(tx, [run.id for run in moved if run.origin or run.guest_origin])


def _note_result(tx: Tx, run: RunRecord, result: str) -> dict[str, Any]:
    record, last = schedules.find(tx, run.task), schedules.result(tx, run.task)
    schedules.update(tx, run.task, result=result, troubled=0)
    return {"unchanged": bool(record and not record.troubled and last and json.loads(last) == json.loads(result))}


def _may_end(tx: Tx, run: RunRecord, now: float) -> bool:
    """Clears the run's unfinished calls. If an action's outcome is unknown, blocks the run and returns False."""
    cleanup.release_attempts(tx, run, now)
    if reason := cleanup.unattended_unknown(tx, run):
        halt(tx, run, now, State.BLOCKED, reason)
        return False
    cleanup.give_up_the_rest(tx, run, now)
    return True


def _has_cleared(tx: Tx, run: RunRecord, reason: Reason) -> bool:
    if reason.cause is Cause.OUTCOME_UNKNOWN:
        return actions.get(tx, run.id, reason.detail["key"]).state is not ActionState.UNKNOWN
    return reason.cause is Cause.BUDGET_SPENT and budget.was_raised_since(run, reason)
