"""Every change of a run's state. Each is an update conditional on the state it leaves, committed with its notice."""

from collections.abc import Collection
from typing import Any

from handrail.storage.errors import Fenced
from handrail.storage.records import (
    CallKind,
    CallRecord,
    CallState,
    Cause,
    EventKind,
    Interruption,
    Reason,
    RunRecord,
    State,
)
from handrail.storage.tables import calls, events, notices, runs
from handrail.storage.transaction import Tx

CallKey = tuple[str, int]

TRANSITIONS: dict[State, set[State]] = {
    State.QUEUED: {State.RUNNING},
    State.RUNNING: {State.QUEUED, State.WAITING, State.BLOCKED, State.FAILED, State.COMPLETED, State.CLOSED},
    State.WAITING: {State.QUEUED, State.RUNNING},
    State.BLOCKED: {State.QUEUED},
    State.FAILED: {State.QUEUED},
}


def claim(tx: Tx, run: RunRecord, now: float) -> RunRecord:
    _move(tx, run, State.RUNNING, now)
    return runs.get(tx, run.id)


def wake(tx: Tx, run: RunRecord, now: float) -> None:
    """Something that the run was waiting for has arrived."""
    if run.state is State.WAITING:
        _move(tx, run, State.QUEUED, now, wake_at=now)
    else:
        runs.set_wake(tx, run.id, now)


def park(tx: Tx, run: RunRecord, now: float, waiting_on: Collection[CallKey]) -> None:
    _release_attempts(tx, run)
    waits = _withdraw_waits(tx, run, now, keep=waiting_on)
    if any(call.answer for call in waits):  # it came in while the run was winding down
        _move(tx, run, State.QUEUED, now, wake_at=now)
    else:
        wake_at = min((call.wake_at for call in waits if call.wake_at is not None), default=None)
        _move(tx, run, State.WAITING, now, wake_at=wake_at)


def requeue_after_shutdown(tx: Tx, run: RunRecord, now: float) -> None:
    _release_attempts(tx, run)
    _move(tx, run, State.QUEUED, now, wake_at=now, interrupted=run.interrupted or Interruption.SHUTDOWN)


def requeue_after_fault(tx: Tx, run: RunRecord, now: float, fault: Interruption) -> None:
    for call in calls.in_state(tx, run.id, CallState.RUNNING):
        calls.update(tx, call, state=CallState.PENDING)
        detail = {"attempt": call.attempts, "by": fault}
        events.append(tx, run.id, EventKind.ATTEMPT_CUT_OFF, now, detail, name=call.name, occurrence=call.occurrence)
    _move(tx, run, State.QUEUED, now, wake_at=now, interrupted=fault)


def halt(tx: Tx, run: RunRecord, now: float, state: State, reason: Reason) -> None:
    """Block, fail or close."""
    _release_attempts(tx, run)
    if state is State.CLOSED:
        _withdraw_waits(tx, run, now)
    _move(tx, run, state, now, reason=reason, interrupted=None, active_at=now)
    tell(tx, run, EventKind(state), now, reason.model_dump())


def complete(tx: Tx, run: RunRecord, now: float, result: str) -> None:
    _release_attempts(tx, run)
    _withdraw_waits(tx, run, now)
    runs.set_result(tx, run.id, result)
    _move(tx, run, State.COMPLETED, now, interrupted=None, active_at=now)
    tell(tx, run, EventKind.COMPLETED, now)


def resume(tx: Tx, run: RunRecord, now: float, actor: str) -> None:
    """Reopens only the call at fault. It keeps its count, and has at least one more attempt."""
    reason = run.reason
    at_fault = reason and reason.cause in (Cause.ERROR, Cause.ATTEMPTS_SPENT, Cause.EVIDENCE_MISSING)
    if reason and at_fault and (call := calls.find(tx, run.id, reason.name, reason.occurrence)):
        if call.sequence:
            calls.doubt_those_after(tx, call)
        reopened = {"state": CallState.PENDING, "sequence": None, "outcome": None, "wake_at": None, "started_at": now}
        calls.update(tx, call, attempt_limit=call.attempts + 1, **reopened)
    _move(tx, run, State.QUEUED, now, wake_at=now, active_at=now)
    tell(tx, run, EventKind.RESUMED, now, actor=actor)


def tell(
    tx: Tx,
    run: RunRecord,
    kind: EventKind,
    now: float,
    detail: dict[str, Any] | None = None,
    *,
    call: CallRecord | None = None,
    actor: str = "",
) -> int:
    """Record an event, with a notice if there is anyone to hear it. Returns the event's id."""
    name, occurrence = (call.name, call.occurrence) if call else ("", 0)
    event_id = events.append(tx, run.id, kind, now, detail, name=name, occurrence=occurrence, actor=actor)
    if run.origin or (call and call.kind is CallKind.ASK):  # a question may be for a role, wherever the run began
        notices.add(tx, run.id, event_id)
    return event_id


def withdraw(tx: Tx, run: RunRecord, call: CallRecord, now: float) -> None:
    """The task no longer wants this unfinished call."""
    if call.kind is CallKind.ASK and call.state is CallState.WAITING and call.detail:
        tell(tx, run, EventKind.WITHDRAWN, now, call.detail, call=call)
    attempts = call.attempts - (call.state is CallState.RUNNING)
    calls.update(tx, call, state=CallState.PENDING, attempts=attempts, answer=None)


def _move(tx: Tx, run: RunRecord, state: State, now: float, **values: Any) -> None:
    if state not in TRANSITIONS.get(run.state, ()):
        raise ValueError(f"A run cannot go from {run.state} to {state}.")
    if not runs.change_state(tx, run, state, **{"state_since": now, "wake_at": None, "reason": None} | values):
        raise Fenced
    if run.origin:
        notices.add_moves(tx, [run.id])


def _release_attempts(tx: Tx, run: RunRecord) -> None:
    """An attempt that the runtime itself cut short does not count."""
    for call in calls.in_state(tx, run.id, CallState.RUNNING):
        calls.update(tx, call, state=CallState.PENDING, attempts=call.attempts - 1)


def _withdraw_waits(tx: Tx, run: RunRecord, now: float, keep: Collection[CallKey] = ()) -> list[CallRecord]:
    kept = []
    for call in calls.in_state(tx, run.id, CallState.WAITING):
        if (call.name, call.occurrence) in keep:
            kept.append(call)
        else:
            withdraw(tx, run, call, now)
    return kept
