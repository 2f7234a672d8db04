"""Takes a run back to an earlier point, in place or as a fork. No history is deleted, and nothing outside is undone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from handrail.runtime.base.names import may_concern_the_same, turn_name
from handrail.runtime.controls.request import Request
from handrail.runtime.controls.start import create
from handrail.runtime.errors import UnknownTask
from handrail.runtime.ids import run_name
from handrail.runtime.replay.fingerprints import requiring
from handrail.runtime.roles import OPERATOR, require
from handrail.runtime.state import actions as action_state
from handrail.runtime.state import cleanup
from handrail.runtime.state import inputs as input_state
from handrail.runtime.state import resources as resource_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.state import undo as undo_state
from handrail.runtime.state.calls import detach_from_log
from handrail.runtime.state.notices import record_notice
from handrail.runtime.task import CASE_TASK, Task
from handrail.storage.records.actions import ActionRecord, ActionState
from handrail.storage.records.calls import CallRecord, CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause, Origin, Reason, Resumed, RunRecord, State
from handrail.storage.tables import (
    actions,
    artifacts,
    calls,
    evidence,
    messages,
    observations,
    published_events,
    runs,
    signals,
)
from handrail.storage.transaction import Tx

LISTED = 8
_TURN = re.compile(r"turn ?#?([0-9]{1,9})|第? ?([0-9]{1,9}) ?[轮輪]", re.IGNORECASE)
_RETRIED = (
    Cause.ERROR,
    Cause.ATTEMPTS_SPENT,
    Cause.MODEL_REFUSED,
    Cause.EVIDENCE_MISSING,
    Cause.OUTCOME_UNKNOWN,
    Cause.CRASHED_WORKER,
    Cause.FROZE_WORKER,
    Cause.UNDO_FAILED,
)
_ASKED_AGAIN = (Cause.REJECTED, Cause.EXPIRED, Cause.ROLLED_BACK)
"""These causes close a run, so only a fork can reopen their calls."""


@dataclass(frozen=True)
class Fork:
    to: str | None
    inputs: Mapping[str, Any]
    both_may_act: bool
    origin: Origin | None


def reopen(tx: Tx, run_id: int, reason: Reason, now: float) -> None:
    """Reopens the calls at fault. Each keeps its count of attempts, and is allowed at least one more."""
    if reason.cause not in _RETRIED + _ASKED_AGAIN:
        return
    keys = [(reason.name, reason.occurrence), *reason.detail.get("others", ())]
    at_fault = [call for name, occurrence in keys if (call := calls.find(tx, run_id, name, occurrence))]
    if reason.detail.get("redo"):
        for turn in at_fault:
            calls.remove_since(tx, run_id, turn.asked_after, "".join(turn.name.rpartition("/")[:2]))
        return detach_from_log(tx, run_id)
    at_fault = [call for call in at_fault if call.state is not CallState.DONE]
    if failures := [call.sequence for call in at_fault if call.sequence]:
        earlier = {action.key for action in actions.unclaimed(tx, run_id)}
        calls.doubt_since(tx, run_id, min(failures))
        detach_from_log(tx, run_id)
        if reason.detail.get("after"):  # it had not given up, but went wrong in handling the failure
            since = [action for action in actions.unclaimed(tx, run_id) if action.key not in earlier]
            _suspect_fallbacks(tx, since, at_fault)
    reopened = {"state": CallState.PENDING, "sequence": None, "outcome": None, "wake_at": None, "started_at": now}
    for call in at_fault:
        calls.update(tx, call, attempt_limit=call.attempts + 1, **reopened)


def _suspect_fallbacks(tx: Tx, since: list[ActionRecord], at_fault: list[CallRecord]) -> None:
    """Makes a retry wait for a person if the task may have done it another way, as by a transfer for a card refund."""
    for call in at_fault:
        fallbacks = [action for action in since if may_concern_the_same(action.name, call.name)]
        for action in fallbacks:
            action_state.set_code(tx, action, "")
        own = actions.of_call(tx, call.run_id, call.name, call.occurrence) if fallbacks else None
        if own and own.state is ActionState.NOT_APPLIED:
            action_state.move(tx, own, ActionState.UNCONFIRMED)


def rewind(to: str | None, request: Request) -> None:
    _require_rewindable(request)
    request.require_unfinished()
    _go_back(request, _call_named(to, request) if to else None)


def recheck(request: Request) -> None:
    _require_rewindable(request)
    reason = request.run.reason
    if not reason or reason.cause is not Cause.REALITY_CHANGED or request.run.undo:
        raise request.refusal("nothing_to_recheck")
    observed = calls.find(request.tx, request.run.id, reason.name, reason.occurrence)
    item, separator, _ = reason.name.rpartition("]/")
    _go_back(request, observed, item + separator)  # in a batch, the other items are left as they are


def fork(task: Task | None, wanted: Fork, request: Request) -> int:
    _require_rewindable(request)
    tx, parent, actor, now = request.tx, request.run, request.actor, request.now
    if parent.task == CASE_TASK:
        raise request.refusal("a_case")
    if parent.guest_origin and not (parent.state.final or wanted.both_may_act):
        raise request.refusal("guest_would_lose_it")
    if task is None:
        raise UnknownTask(parent.task, [])
    require(request.roles.holds(actor, task.started_by), actor, task.started_by)
    earlier = runs.data(tx, parent.id)
    prepared = task.prepare(wanted.inputs, earlier, language=parent.origin.language if parent.origin else "")
    prepared = replace(prepared, data=prepared.data.model_copy(update={"carried": earlier.carried}))
    if not wanted.both_may_act:
        if (sibling := runs.latest_fork(tx, parent.id)) and not _has_only_undone(tx, sibling):
            raise request.refusal("already_forked", other=run_name(sibling.id))
        if parent.undo and parent.undo.of_run and (later := runs.latest_fork(tx, parent.forked_from or 0)) != parent:
            raise request.refusal("already_forked", other=run_name((later or parent).id))
        for other in runs.unfinished(tx, task.name, prepared.unique_key):
            if other.id != parent.id:
                raise request.refusal("duplicate", other=run_name(other.id))
    target = _call_named(wanted.to, request) if wanted.to else None
    from_the_top = target is None and (wanted.to == "" or bool(wanted.inputs) or parent.state is State.COMPLETED)
    inherited: dict[str, Any] = {"forked_from": parent.id, "round": parent.round, "resumed": 1}
    if parent.hold:  # what its operator did by hand, or closed it for, must not be sent by the fork either
        # The second role has no say in another run, unless one of its holders must release that run's actions.
        is_theirs = parent.hold.owner and not request.roles.holds(parent.hold.owner, OPERATOR)
        second_role = parent.hold.escalated_to if is_theirs else ""
        inherited["hold"] = parent.hold.model_copy(update={"handed_back": True, "escalated_to": second_role})
    if not from_the_top:  # a record made by other code is no more acceptable for having been copied
        inherited |= {"code_digest": parent.code_digest, "code_changed": parent.code_changed, "version": parent.version}
    child = create(tx, task, prepared, actor, wanted.origin or parent.origin, now, **inherited)
    if earlier.first_goal and prepared.data.input_digest == earlier.input_digest:
        runs.set_goal(tx, child, parent.goal)
    copy_records(tx, parent.id, child.id)
    undone = undo_state.forget(tx, child.id)
    for call in calls.in_state(tx, parent.id, CallState.WAITING):
        input_state.give_back(tx, call, child.id)
    if target or from_the_top:
        calls.remove_since(tx, child.id, target.asked_after if target else 0)
    if target or from_the_top or task.version != parent.version:
        input_state.drop_answers(tx, child.id)
    if parent.reason:
        reopen(tx, child.id, parent.reason, now)
    detach_from_log(tx, child.id)
    _distrust_order(tx, child.id, parent.reason)
    if prepared.unique_key != parent.unique_key:  # it is for something else, which the arguments may not show
        action_state.forget_arguments(tx, child.id)
    detail = {"parent": run_name(parent.id), "kept": actions.count_done(tx, child.id), "both": wanted.both_may_act}
    detail |= {"top": from_the_top, "undone": undone}
    record_notice(tx, child, EventKind.FORKED, now, detail, call=target, actor=actor)
    if not parent.state.final and not wanted.both_may_act:
        run_state.close(tx, parent, now, Reason(cause=Cause.FORKED, detail={"fork": run_name(child.id)}), actor)
    return child.id


def copy_records(tx: Tx, source: int, target: int) -> None:
    calls.copy_finished(tx, source, target)
    action_state.copy_to_fork(tx, source, target)
    for table in (evidence, observations, artifacts, messages, signals, published_events):
        table.copy_run(tx, source, target)


def _require_rewindable(request: Request) -> None:
    request.require_say()
    if request.run.reporter:
        raise request.refusal("reported")
    request.require_at_rest()
    request.require_not_held()
    for action in actions.in_state(request.tx, request.run.id, ActionState.UNKNOWN):
        raise request.refusal("outcome_unknown", action=action.name)


def _has_only_undone(tx: Tx, fork: RunRecord) -> bool:
    """Whether it is a linked undo that has ended. Its parent's actions show all that it did."""
    return bool(fork.undo and fork.undo.of_run and fork.state.final) and not runs.latest_fork(tx, fork.id)


def _go_back(request: Request, target: CallRecord | None, prefix: str = "") -> None:
    tx, run, now = request.tx, request.run, request.now
    run_state.save_checkpoint(tx, run.id, now)
    undone = undo_state.forget(tx, run.id)
    for call in calls.remove_since(tx, run.id, target.asked_after if target else 0, prefix):
        cleanup.withdraw(tx, run, call, now)
    if not prefix:
        input_state.drop_answers(tx, run.id)
    detach_from_log(tx, run.id)
    _distrust_order(tx, run.id, run.reason)
    resource_state.give_up(tx, run.id, now, lambda entry: not calls.find(tx, run.id, entry.name, entry.occurrence))
    run_state.carry_on(tx, run, now, Resumed.ITEM if prefix else Resumed.RUN)
    if not prefix:
        runs.update(tx, run.id, position=runs.data(tx, run.id).carried, timing=None, worked=0)
    detail = {"kept": actions.count_done(tx, run.id), "undone": undone}
    record_notice(tx, run, EventKind.REWOUND, now, detail, call=target, actor=request.actor)


def _distrust_order(tx: Tx, run_id: int, reason: Reason | None) -> None:
    """After a loop has changed its order, keeps its first call from being given the receipt of another item."""
    if reason and reason.cause is Cause.DIVERGED and reason.detail["change"] == "item":
        for kept in actions.unclaimed(tx, run_id):
            action_state.set_digest(tx, kept, requiring(reason.detail.get("moved", ()), kept.digest))
            action_state.set_code(tx, kept, "")  # its item may come again under another name, as with `enumerate`


def _call_named(to: str, request: Request) -> CallRecord:
    """Finds the latest call of that name, or with `name#2` the second, or with `turn 5` that turn of an agent."""
    tx, run, typed = request.tx, request.run, to.strip()
    if call := calls.last_named(tx, run.id, typed):
        return call
    nth = re.fullmatch(r"(.+)#([1-9][0-9]{0,8})", typed)
    if nth and (call := calls.find(tx, run.id, nth[1], int(nth[2]) - 1)):
        return call
    turn = _TURN.fullmatch(typed)
    if turn and (call := calls.last_turn(tx, run.id, turn_name(int(turn[1] or turn[2])))):
        return call
    latest = dict.fromkeys(call.name for call in calls.latest_finished(tx, run.id, LISTED))
    raise request.refusal("no_step", step=to[:60], names=", ".join(reversed(latest)) or "-")
