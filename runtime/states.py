"""Every change of a run's state. Each is an update conditional on the state it leaves, committed with its notice."""

from collections.abc import Collection
from typing import Any

from handrail.runtime import budget
from handrail.runtime.checkpoint import checkpoint_of
from handrail.storage.errors import Fenced
from handrail.storage.outside_records import ActionRecord, ActionState
from handrail.storage.records import (
    CallKind,
    CallRecord,
    CallState,
    Cause,
    EventKind,
    Interruption,
    Reason,
    RunData,
    RunRecord,
    State,
)
from handrail.storage.tables import actions, calls, events, evidence, notices, runs
from handrail.storage.transaction import Tx

CallKey = tuple[str, int]

MOST_CRASHES = 6
"""In a row, with no call finished in between. Above a step's usual attempts, so that a step at fault is named."""

TRANSITIONS: dict[State, set[State]] = {
    State.QUEUED: {State.QUEUED, State.RUNNING, State.CLOSED},
    State.RUNNING: {State.QUEUED, State.WAITING, State.BLOCKED, State.FAILED, State.COMPLETED, State.CLOSED},
    State.WAITING: {State.QUEUED, State.RUNNING, State.CLOSED},
    State.BLOCKED: {State.QUEUED, State.CLOSED},
    State.FAILED: {State.QUEUED, State.CLOSED},
}
_AT_REST = {"interrupted": None, "crashes": 0, "resumed": 0}


def claim(tx: Tx, run: RunRecord, now: float) -> RunRecord:
    _move(tx, run, State.RUNNING, now)
    return runs.get(tx, run.id)


def wake(tx: Tx, run: RunRecord, now: float) -> None:
    """Something that the run was waiting for has arrived. A blocked or failed run finds it when it is resumed."""
    if run.state is State.WAITING:
        _move(tx, run, State.QUEUED, now, wake_at=now)
    elif run.state in (State.QUEUED, State.RUNNING):
        runs.set_wake(tx, run.id, now)


def carry_on(tx: Tx, run: RunRecord, now: float) -> None:
    """After a time in which the world may have changed, so the run starts with a reality check."""
    _move(tx, run, State.QUEUED, now, wake_at=now, active_at=now, resumed=1)


def park(tx: Tx, run: RunRecord, now: float, waiting_on: Collection[CallKey]) -> None:
    _release_attempts(tx, run, now)
    if reason := _unattended_unknown(tx, run, waiting_on):
        return halt(tx, run, now, State.BLOCKED, reason)
    waits = _withdraw_waits(tx, run, now, keep=waiting_on)
    if any(call.answer for call in waits):  # it came in while the run was winding down
        _move(tx, run, State.QUEUED, now, wake_at=now)
    else:
        moments = [run.deadline, *(call.wake_at for call in waits)]
        _move(tx, run, State.WAITING, now, wake_at=min(filter(None, moments), default=None), crashes=0, resumed=0)


def requeue_after_shutdown(tx: Tx, run: RunRecord, now: float) -> None:
    _release_attempts(tx, run, now)
    _move(tx, run, State.QUEUED, now, wake_at=now, interrupted=run.interrupted or Interruption.SHUTDOWN)


def requeue_after_fault(tx: Tx, run: RunRecord, now: float, fault: Interruption) -> None:
    for call in calls.in_state(tx, run.id, CallState.RUNNING):
        calls.update(tx, call, state=CallState.PENDING)
        if call.kind is not CallKind.ACT:
            _note(tx, call, EventKind.ATTEMPT_CUT_OFF, now, {"attempt": call.attempts, "by": fault})
    _cut_off_actions(tx, run, now, fault)
    crashes = run.crashes + (fault is Interruption.CRASH)
    if crashes >= MOST_CRASHES:
        return halt(tx, run, now, State.BLOCKED, Reason(cause=Cause.CRASH_LOOP, detail={"count": crashes}))
    _move(tx, run, State.QUEUED, now, wake_at=now, interrupted=fault, crashes=crashes)


def halt(tx: Tx, run: RunRecord, now: float, state: State, reason: Reason) -> None:
    """The run blocks, fails or closes by itself."""
    _release_attempts(tx, run, now)
    if state is State.CLOSED:
        if not (unknown := _unattended_unknown(tx, run)):
            return close(tx, run, now, reason)
        state, reason = State.BLOCKED, unknown
    if _has_cleared(tx, run, reason):  # while the run was winding down
        return _move(tx, run, State.QUEUED, now, wake_at=now)
    _move(tx, run, state, now, reason=reason, active_at=now, **_AT_REST)
    save_checkpoint(tx, run.id, now)
    tell(tx, run, EventKind(state), now, reason.model_dump())


def close(tx: Tx, run: RunRecord, now: float, reason: Reason, actor: str = "") -> None:
    _withdraw_waits(tx, run, now)
    _move(tx, run, State.CLOSED, now, reason=reason, active_at=now, **_AT_REST)
    tell(tx, run, EventKind.CLOSED, now, reason.model_dump(), actor=actor)


def complete(tx: Tx, run: RunRecord, now: float, result: str) -> None:
    if _may_end(tx, run, now):
        runs.set_result(tx, run.id, result)
        _move(tx, run, State.COMPLETED, now, active_at=now, **_AT_REST)
        tell(tx, run, EventKind.COMPLETED, now)


def next_round(tx: Tx, run: RunRecord, now: float, goal: str, data: RunData) -> None:
    if _may_end(tx, run, now):
        save_checkpoint(tx, run.id, now)
        carried = runs.get(tx, run.id).position.carried()
        calls.remove_since(tx, run.id, 0)
        actions.end_round(tx, run.id)
        evidence.end_round(tx, run.id)
        runs.set_data(tx, run.id, data.model_copy(update={"carried": carried}))
        fresh = {"goal": goal, "round": run.round + 1, "position": carried, "code_changed": 0}
        _move(tx, run, State.QUEUED, now, wake_at=now, active_at=now, **_AT_REST | fresh)
        events.append(tx, run.id, EventKind.NEXT_ROUND, now, {"round": run.round + 1})


def save_checkpoint(tx: Tx, run_id: int, now: float) -> None:
    events.append(
        tx, run_id, EventKind.CHECKPOINT, now, checkpoint_of(tx, runs.get(tx, run_id)).model_dump(mode="json")
    )


def tell(
    tx: Tx,
    run: RunRecord,
    kind: EventKind,
    now: float,
    detail: dict[str, Any] | None = None,
    *,
    call: CallRecord | ActionRecord | None = None,
    actor: str = "",
) -> int:
    """Record an event, with a notice if there is anyone to hear it. Returns the event's id."""
    name, occurrence = (call.name, call.occurrence or 0) if call else ("", 0)
    event_id = events.append(tx, run.id, kind, now, detail, name=name, occurrence=occurrence, actor=actor)
    # A question may be for a role, and a second start may come from a chat, wherever the run began.
    if run.origin or kind is EventKind.ASKED_FOR_AGAIN or (isinstance(call, CallRecord) and call.kind is CallKind.ASK):
        notices.add(tx, run.id, event_id)
    return event_id


def withdraw(tx: Tx, run: RunRecord, call: CallRecord, now: float) -> None:
    """The task no longer wants this unfinished call."""
    if call.kind is CallKind.ASK and call.state is CallState.WAITING and call.detail:
        tell(tx, run, EventKind.WITHDRAWN, now, call.detail, call=call)
    attempts = call.attempts - (call.state is CallState.RUNNING)
    calls.update(tx, call, state=CallState.PENDING, attempts=attempts, answer=None)


def outcome_unknown(action: ActionRecord, why: str, **detail: Any) -> Reason:
    about = {"key": action.key, "arguments": action.arguments, "attempt": action.attempts, "error": action.error}
    detail |= about | {"why": why}
    return Reason(cause=Cause.OUTCOME_UNKNOWN, name=action.name, occurrence=action.occurrence or 0, detail=detail)


def _move(tx: Tx, run: RunRecord, state: State, now: float, **values: Any) -> None:
    if state not in TRANSITIONS.get(run.state, ()):
        raise ValueError(f"A run cannot go from {run.state} to {state}.")
    if not runs.change_state(tx, run, state, **{"state_since": now, "wake_at": None, "reason": None} | values):
        raise Fenced
    if run.origin:
        notices.add_moves(tx, [run.id])


def _may_end(tx: Tx, run: RunRecord, now: float) -> bool:
    """If not, because an outcome is unknown, the run has been blocked."""
    _release_attempts(tx, run, now)
    if reason := _unattended_unknown(tx, run):
        halt(tx, run, now, State.BLOCKED, reason)
        return False
    _withdraw_waits(tx, run, now)
    return True


def _unattended_unknown(tx: Tx, run: RunRecord, attended: Collection[CallKey] = ()) -> Reason | None:
    for action in actions.in_state(tx, run.id, ActionState.UNKNOWN):
        if (action.name, action.occurrence) not in attended:
            return outcome_unknown(action, "left")
    return None


def _has_cleared(tx: Tx, run: RunRecord, reason: Reason) -> bool:
    if reason.cause is Cause.OUTCOME_UNKNOWN:
        return actions.get(tx, run.id, reason.detail["key"]).state is not ActionState.UNKNOWN
    return reason.cause is Cause.BUDGET_SPENT and budget.was_raised_since(run, reason)


def _release_attempts(tx: Tx, run: RunRecord, now: float) -> None:
    """An attempt that the runtime itself cut short does not count."""
    for call in calls.in_state(tx, run.id, CallState.RUNNING):
        calls.update(tx, call, state=CallState.PENDING, attempts=call.attempts - 1)
    _cut_off_actions(tx, run, now, Interruption.SHUTDOWN)


def _cut_off_actions(tx: Tx, run: RunRecord, now: float, by: Interruption) -> None:
    for action in actions.in_state(tx, run.id, ActionState.SENDING):
        actions.update(tx, action, state=ActionState.UNKNOWN, error={"by": by}, at=now)
        _note(tx, action, EventKind.ACTION_UNKNOWN, now, {"attempt": action.attempts, "by": by})


def _note(tx: Tx, call: CallRecord | ActionRecord, kind: EventKind, now: float, detail: dict[str, Any]) -> None:
    events.append(tx, call.run_id, kind, now, detail, name=call.name, occurrence=call.occurrence or 0)


def _withdraw_waits(tx: Tx, run: RunRecord, now: float, keep: Collection[CallKey] = ()) -> list[CallRecord]:
    kept = []
    for call in calls.in_state(tx, run.id, CallState.WAITING):
        if (call.name, call.occurrence) in keep:
            kept.append(call)
        else:
            withdraw(tx, run, call, now)
    return kept
