"""Calls and actions that were under way or waiting when their run changed state."""

from collections.abc import Collection
from typing import Any

from handrail.runtime.state import actions as action_state
from handrail.runtime.state import inputs as input_state
from handrail.runtime.state import reviews as review_state
from handrail.runtime.state.notices import record_notice
from handrail.storage.records.actions import ActionRecord, ActionState
from handrail.storage.records.calls import CallKind, CallRecord, CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import Cause, Interruption, Reason, RunRecord
from handrail.storage.tables import actions, calls, events, reviews, runs
from handrail.storage.transaction import Tx

CallKey = tuple[str, int]

ONLY_ATTEMPT = {"only_attempt": True}
"""The `detail` of a running step or action with `attempts=1`, which must not be repeated unless a person asks."""


def release_attempts(tx: Tx, run: RunRecord, now: float) -> None:
    """Puts running calls back to pending without charging an attempt, since the runtime itself cut them short."""
    for call in calls.in_state(tx, run.id, CallState.RUNNING):
        calls.update(tx, call, state=CallState.PENDING, attempts=call.attempts - 1)
        _note_unknown_usage(tx, call)
    _cut_off_actions(tx, run, now, Interruption.SHUTDOWN)


def cut_off(tx: Tx, run: RunRecord, now: float, fault: Interruption) -> None:
    """Puts running calls back to pending after a fault. Their attempts count, since one may have caused it."""
    for call in calls.in_state(tx, run.id, CallState.RUNNING):
        calls.update(tx, call, state=CallState.PENDING)
        _note_unknown_usage(tx, call)
        if call.kind is not CallKind.ACT:
            _note(tx, call, EventKind.ATTEMPT_CUT_OFF, now, {"attempt": call.attempts, "by": fault})
    _cut_off_actions(tx, run, now, fault)


def release_after_fault(tx: Tx, run: RunRecord, now: float, fault: Interruption) -> list[CallKey]:
    """Does as `release_attempts` does, but a call that allows one attempt only has had it. Returns those calls."""
    spent = []
    for call in calls.in_state(tx, run.id, CallState.RUNNING):
        if call.detail != ONLY_ATTEMPT:
            calls.update(tx, call, state=CallState.PENDING, attempts=call.attempts - 1)
        else:
            calls.update(tx, call, state=CallState.PENDING, detail={"by": fault})
            spent.append((call.name, call.occurrence))
            if call.kind is not CallKind.ACT:
                _note(tx, call, EventKind.ATTEMPT_CUT_OFF, now, {"attempt": call.attempts, "by": fault})
        _note_unknown_usage(tx, call)
    _cut_off_actions(tx, run, now, fault)
    return spent


def withdraw(tx: Tx, run: RunRecord, call: CallRecord, now: float) -> None:
    """Withdraws an unfinished call that the task no longer wants, with its question or review."""
    input_state.give_back(tx, call)
    if call.kind is CallKind.ASK and call.state is CallState.WAITING and call.detail:
        record_notice(tx, run, EventKind.WITHDRAWN, now, call.detail, call=call)
    review = reviews.of_call(tx, run.id, call.name, call.occurrence) if call.kind is CallKind.REVIEW else None
    if review and review.state is ReviewState.OPEN:
        review_state.end(tx, run, review, ReviewState.WITHDRAWN, now)
    _note_unknown_usage(tx, call)
    attempts = call.attempts - (call.state is CallState.RUNNING)
    calls.update(tx, call, state=CallState.PENDING, attempts=attempts, answer=None)


def withdraw_waits(tx: Tx, run: RunRecord, now: float, keep: Collection[CallKey] = ()) -> list[CallRecord]:
    kept = []
    for call in calls.in_state(tx, run.id, CallState.WAITING):
        if (call.name, call.occurrence) in keep:
            kept.append(call)
        else:
            withdraw(tx, run, call, now)
    return kept


def give_up_the_rest(tx: Tx, run: RunRecord, now: float) -> None:
    """Withdraws all waits and pending confirmations, because the run or its round has ended."""
    withdraw_waits(tx, run, now)
    action_state.release_unconfirmed(tx, run.id)


def outcome_unknown(action: ActionRecord, why: str, **detail: Any) -> Reason:
    about = {"key": action.key, "arguments": action.arguments, "attempt": action.attempts, "error": action.error}
    detail |= about | {"why": why}
    return Reason(cause=Cause.OUTCOME_UNKNOWN, name=action.name, occurrence=action.occurrence or 0, detail=detail)


def unattended_unknown(tx: Tx, run: RunRecord, attended: Collection[CallKey] = ()) -> Reason | None:
    for action in actions.in_state(tx, run.id, ActionState.UNKNOWN):
        if (action.name, action.occurrence) not in attended:
            return outcome_unknown(action, "left")
    return None


def _cut_off_actions(tx: Tx, run: RunRecord, now: float, by: Interruption) -> None:
    for action in actions.in_state(tx, run.id, ActionState.SENDING):
        action_state.move(tx, action, ActionState.UNKNOWN, error={"by": by}, at=now)
        _note(tx, action, EventKind.ACTION_UNKNOWN, now, {"attempt": action.attempts, "by": by})


def _note_unknown_usage(tx: Tx, call: CallRecord) -> None:
    """Counts a model call that was cut off. The provider charges for it, but never says how much."""
    if (call.kind, call.state) == (CallKind.TURN, CallState.RUNNING):
        runs.add_to(tx, call.run_id, unmeasured=1, unpriced=1)


def _note(tx: Tx, call: CallRecord | ActionRecord, kind: EventKind, now: float, detail: dict[str, Any]) -> None:
    events.append(tx, call.run_id, kind, now, detail, name=call.name, occurrence=call.occurrence or 0)
