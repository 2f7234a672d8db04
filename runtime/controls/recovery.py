"""Getting a run past what holds it up, or giving up on it."""

from handrail.runtime.budget import LIMITS, Budget, limits_of
from handrail.runtime.controls.request import Request
from handrail.runtime.controls.rewind import reopen
from handrail.runtime.roles import OPERATOR, require
from handrail.runtime.state import resources as resource_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.state import scripts as script_state
from handrail.runtime.state.notices import record_notice
from handrail.runtime.task import Task
from handrail.storage.records.actions import ActionState
from handrail.storage.records.events import EventKind
from handrail.storage.records.resources import QueueState
from handrail.storage.records.runs import Cause, Reason, State
from handrail.storage.tables import actions, events, resource_queue, runs


def resume(task: Task | None, request: Request) -> None:
    request.require_say()
    request.require_unfinished()
    request.require_not_held()
    tx, run, now, reason = request.tx, request.run, request.now, request.run.reason
    if run.state not in (State.FAILED, State.BLOCKED, State.STOPPED):
        raise request.refusal("stopping") if run.stop else request.refusal("not_resumable", state=run.state)
    request.require_at_rest()
    if run.reporter:
        if not (run.state is State.STOPPED and run.reporter.keyed):
            raise request.refusal("reported")
        events.append(tx, run.id, EventKind.RESUMED, now, actor=request.actor)
        return script_state.let_go_on(tx, run, now)
    if reason:
        _clear_for_resume(task, reason, request)
        reopen(tx, run.id, reason, now)
    run_state.carry_on(tx, run, now)
    record_notice(tx, run, EventKind.RESUMED, now, actor=request.actor)


def _clear_for_resume(task: Task | None, reason: Reason, request: Request) -> None:
    tx, run = request.tx, request.run
    if reason.cause is Cause.BUDGET_SPENT:
        raise request.refusal("must_raise")
    if reason.cause in (Cause.OUTCOME_UNKNOWN, Cause.UNCONFIRMED):
        action = actions.get(tx, run.id, reason.detail["key"])
        if action.state is ActionState.UNCONFIRMED or (action.state is ActionState.UNKNOWN and not action.can_settle):
            raise request.refusal("must_resolve", action=action.name)
    if reason.cause is Cause.VERSION_CHANGED and task and task.version != run.version:
        require(request.is_from_an_operator or request.roles.holds(request.actor, OPERATOR), request.actor, OPERATOR)
        runs.update(tx, run.id, version=task.version)
        versions = {"was": run.version, "now": task.version}
        events.append(tx, run.id, EventKind.VERSION_ACCEPTED, request.now, versions, actor=request.actor)


def raise_budget(wanted: Budget, request: Request) -> None:
    request.require_say()
    request.require_unfinished()
    tx, run, now = request.tx, request.run, request.now
    if not (limits := limits_of(wanted, now)):
        raise request.refusal("no_budget_given")
    for limit, value in limits.items():
        if getattr(run, limit) is None:
            raise request.refusal("no_limit")
        if value <= getattr(run, limit):
            raise request.refusal("not_higher")
    runs.update(tx, run.id, **limits)
    spent = run.reason.detail["budget"] if run.reason and run.reason.cause is Cause.BUDGET_SPENT else None
    is_cleared = LIMITS.get(spent or "") in limits
    goes_on = is_cleared and run.state is State.BLOCKED
    detail = limits | {"was": {limit: getattr(run, limit) for limit in limits}, "goes_on": goes_on}
    record_notice(tx, run, EventKind.BUDGET_RAISED, now, detail, actor=request.actor)
    if goes_on:
        run_state.carry_on(tx, run, now)
    elif is_cleared:  # it stays stopped, or held
        run_state.set_reason(tx, run, None)


def close(reason: str, request: Request) -> None:
    request.require_say()
    request.require_unfinished()
    if not (request.run.reporter and request.run.state is State.BLOCKED):  # its script may never confirm a stop
        request.require_at_rest()
    for action in actions.in_state(request.tx, request.run.id, ActionState.UNKNOWN):
        if action.alive:  # closing frees `unique`, and a second run could then do it beside this one
            raise request.refusal("still_alive", action=action.name)
    detail = {"actor": request.actor, "message": request.text(reason)}
    closed = Reason(cause=Cause.CLOSED_BY_PERSON, detail=detail)
    run_state.close(request.tx, request.run, request.now, closed, request.actor)


def free(resource: str, request: Request) -> None:
    """Frees a resource and those taken inside its block, so that the run queues for them again in the same order."""
    request.require_operator()
    tx, run = request.tx, request.run
    held = {
        each.id
        for each in resource_queue.of_run(tx, run.id)
        if (each.resource, each.state) == (resource, QueueState.HELD)
    }
    if not held:
        raise request.refusal("not_holding", resource=resource[:60])
    if run.state not in (State.BLOCKED, State.HELD) or run.stop:
        raise request.refusal("using_it", resource=resource)
    for action in actions.in_state(tx, run.id, ActionState.UNKNOWN):
        if action.alive:
            raise request.refusal("still_alive", action=action.name)
    resource_state.give_up(tx, run.id, request.now, lambda entry: not held.isdisjoint([entry.id, *entry.within]))
    record_notice(tx, run, EventKind.FREED, request.now, {"resource": resource}, actor=request.actor)
