"""The `resolve` control, by which a person says what became of an action that code could not settle."""

import json
import unicodedata
from dataclasses import dataclass
from typing import Any

from handrail.runtime.base.names import AGAIN, UNDO
from handrail.runtime.controls.request import Request
from handrail.runtime.ids import SHORT_KEY
from handrail.runtime.replay.action_index import could_repeat
from handrail.runtime.state import actions as action_state
from handrail.runtime.state import cleanup, receipts
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.notices import record_notice
from handrail.storage.records.actions import ActionRecord, ActionState, SettledBy
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause, Reason, State, Takeover
from handrail.storage.tables import actions, calls

OUTCOMES = {"done": ActionState.DONE, "not-done": ActionState.NOT_APPLIED, "skip": ActionState.SKIPPED}
LISTED = 10


@dataclass(frozen=True)
class Verdict:
    action: str
    outcome: str
    receipt: str
    """The receipt as JSON."""
    attempt: int | None


def resolve(verdict: Verdict, request: Request) -> None:
    request.require_say()
    if verdict.outcome not in OUTCOMES:
        raise request.refusal("bad_outcome", outcome=verdict.outcome)
    tx, run = request.tx, request.run
    action = _meant(verdict, request)
    request.require_at_rest()
    if run.hold and run.hold.guards and not run.state.final:
        request.require_owner()
    if verdict.attempt not in (None, action.attempts):
        raise request.refusal("stale")
    if action.alive and verdict.outcome != "done":
        raise request.refusal("still_alive", action=action.name)
    was = action.state
    _record(action, verdict, request)
    receipt = json.loads(action.brief or "null")
    detail: dict[str, Any] = {"outcome": verdict.outcome, "was": was, "key": action.key, "receipt": receipt}
    detail |= {"is_final": True} if run.state.final else {}
    record_notice(tx, run, EventKind.RESOLVED, request.now, detail, call=action, actor=request.actor)
    if run.state in (State.STOPPED, State.HELD):
        if run.reason and run.reason.detail.get("key") == action.key:
            run_state.set_reason(tx, run, None)
    elif run.state is State.WAITING or was is ActionState.DONE or run.state is State.BLOCKED and action.reverses:
        run_state.carry_on(tx, run, request.now)
    elif run.state is State.BLOCKED and run.reason and run.reason.cause in (Cause.OUTCOME_UNKNOWN, Cause.UNCONFIRMED):
        if left := _open_actions(request):
            run_state.set_reason(tx, run, _reason_for(left[0], run.reason, run.hold))
        else:
            run_state.carry_on(tx, run, request.now)


def _record(action: ActionRecord, verdict: Verdict, request: Request) -> None:
    tx = request.tx
    if action.state is ActionState.UNCONFIRMED:
        _account_for_kept(action, verdict, request)
    action.at, action.released = request.now, request.run.hold.id if request.run.hold else 0
    action_state.attest(tx, action, OUTCOMES[verdict.outcome], verdict.receipt, request.actor)
    call = None if action.occurrence is None else calls.find(tx, action.run_id, action.name, action.occurrence)
    if call and call.state is CallState.DONE:
        calls.update(tx, call, outcome=receipts.outcome_of(action))
    elif call:
        calls.update(tx, call, state=CallState.PENDING, wake_at=None, attempt_limit=call.attempts + 1)


def _account_for_kept(action: ActionRecord, verdict: Verdict, request: Request) -> None:
    """Notes what the verdict says of the kept actions. It covers only this action, so others may still repeat them."""
    tx, run = request.tx, request.run
    unclaimed = (kept for kept in actions.unclaimed(tx, run.id) if kept.code_digest != action.code_digest)
    suspects = [kept for kept in unclaimed if could_repeat(action.name, kept)]
    if verdict.outcome == "not-done":
        action_state.tell_apart(tx, action, suspects)
    elif suspects and not (run.hold and not run.hold.sends_all):  # it stands for one of them, and not for work by hand
        twin = next((kept for kept in suspects if kept.name == action.name), suspects[0])
        action_state.set_code(tx, twin, action.code_digest)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _names_of(action: ActionRecord) -> tuple[str, ...]:
    return _folded(action.name), _folded(action.name.removesuffix(UNDO).removesuffix(AGAIN))


def _meant(verdict: Verdict, request: Request) -> ActionRecord:
    typed, candidates = verdict.action.strip(), _open_actions(request)
    matching = [action for action in candidates if typed in (action.name, action.key)] or [
        action for action in candidates if _folded(typed) in ("", action.key[:SHORT_KEY], *_names_of(action))
    ]
    if len(matching) == 1:
        return matching[0]
    if matching:
        keys = (f"{action.key[:SHORT_KEY]} ({action.name})" for action in matching[:LISTED])
        raise request.refusal("which_action", names=", ".join(keys))
    if settled := actions.latest_named(request.tx, request.run.id, typed):
        # The task may have failed for want of the receipt that the person left out, or mistyped.
        was_attested = settled.state is ActionState.DONE and settled.settled_by is SettledBy.PERSON
        adds_receipt = verdict.outcome == "done" and verdict.receipt != "null"
        if was_attested and request.run.state is State.FAILED and adds_receipt:
            return settled
        # The owner had released it, and has since done it by hand after all.
        is_unsent = settled.state is ActionState.NOT_APPLIED and settled.occurrence is not None
        if is_unsent and request.run.state is State.HELD and verdict.outcome != "not-done":
            return settled
        raise request.refusal("not_unknown", action=settled.name, status=settled.state.replace("_", " "))
    if not candidates:
        raise request.refusal("nothing_unknown")
    raise request.refusal("no_action", action=typed[:60], names=", ".join(item.name for item in candidates[:LISTED]))


def _open_actions(request: Request) -> list[ActionRecord]:
    """A reversal that cannot be made is open too, since a person may make it by hand, skip it or insist on it."""
    tx, run = request.tx, request.run
    found = actions.in_state(tx, run.id, ActionState.UNKNOWN, ActionState.UNCONFIRMED)
    unmade = actions.in_state(tx, run.id, ActionState.NOT_APPLIED, ActionState.FAILED) if run.undo else []
    return found + [action for action in unmade if action.reverses and action.occurrence is not None]


def _reason_for(action: ActionRecord, current: Reason, takeover: Takeover | None) -> Reason:
    if current.detail["key"] == action.key:
        return current
    if action.state is ActionState.UNKNOWN:
        return cleanup.outcome_unknown(action, "left")
    detail: dict[str, Any] = {"key": action.key, "arguments": action.arguments}
    detail |= {"attempts": action.attempts} if action.attempts else {}
    detail |= {"owner": takeover.owner} if takeover and takeover.guards else {}
    return Reason(cause=Cause.UNCONFIRMED, name=action.name, occurrence=action.occurrence or 0, detail=detail)
