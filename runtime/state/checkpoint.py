"""A checkpoint: what someone would need to carry a run on. It is derived from the records, with bounded queries."""

from typing import Any, Literal

from pydantic import BaseModel

from handrail.runtime.state.remaining import Remaining, remaining_in
from handrail.storage.records.actions import ActionState, Effect
from handrail.storage.records.calls import CallState
from handrail.storage.records.runs import Cause, RunRecord, State
from handrail.storage.tables import actions, calls
from handrail.storage.tables.runs import Contents
from handrail.storage.transaction import Tx

LISTED = 20


class Phase(BaseModel):
    state: State
    round: int
    at: str
    """The name of the call that is at fault, under way or awaited, or else of the next in the plan."""
    steps_done: int


class Receipt(BaseModel):
    action: str
    key: str
    receipt: Any
    attested_by: str
    """The person who attested the receipt, or empty if code obtained it."""


class OpenItem(BaseModel):
    kind: Literal[
        "unknown", "unconfirmed", "more_unknown", "waiting", "failed_items", "items", "planned", "more_planned"
    ]
    name: str = ""
    count: int = 1


class Condition(BaseModel):
    kind: Literal["final", "cleared", "settled", "unchanged", "role"]
    name: str = ""
    """The cause to be cleared, the action to be settled, the object to be unchanged, or who must hold their role."""
    version: Any = None


class Checkpoint(BaseModel):
    goal: str
    phase: Phase
    actions_done: list[str]
    """The names of the latest actions that are done."""
    earlier_actions: int
    receipts: list[Receipt]
    open_items: list[OpenItem]
    resume_conditions: list[Condition]


def unsettled(tx: Tx, run_id: int) -> list[Effect]:
    """Returns the unknown and unconfirmed actions, which only a look-up or a person can move on."""
    states = (ActionState.UNKNOWN, ActionState.UNCONFIRMED)
    return [effect for state in states for effect in actions.shown_in_state(tx, run_id, state, LISTED)]


def checkpoint_of(tx: Tx, run: RunRecord, has: Contents, remaining: Remaining | None = None) -> Checkpoint:
    done, open_actions = (actions.latest_done(tx, run.id, LISTED), unsettled(tx, run.id)) if has.actions else ([], [])
    waiting = [call.name for call in calls.in_state(tx, run.id, CallState.WAITING, LISTED)] if has.open_calls else []
    running = [call.name for call in calls.in_state(tx, run.id, CallState.RUNNING, 1)] if has.open_calls else []
    position, remaining = run.position, remaining or remaining_in(tx, run, has_actions=has.actions)
    reported = run.reporter.step if run.reporter else ""
    names = [run.reason.name if run.reason else "", *running, *waiting, reported, *position.planned_next]
    items = [OpenItem.model_validate({"kind": effect.state.value, "name": effect.name}) for effect in open_actions]
    if len(open_actions) >= LISTED:
        in_doubt = actions.count_by_state(tx, run.id).get(ActionState.UNKNOWN, 0)
        items.append(OpenItem(kind="more_unknown", count=max(in_doubt - LISTED, 0)))
    items += [OpenItem(kind="waiting", name=name) for name in waiting]
    for batch in position.batches:
        items.append(OpenItem(kind="failed_items", name=batch.name, count=batch.failed))
        items.append(OpenItem(kind="items", name=batch.name, count=batch.total - batch.done - batch.failed))
    named = {item.name for item in items if item.count}
    items += [OpenItem(kind="planned", name=name) for name in remaining.names if name not in named]
    if unnamed := remaining.count - len(remaining.names):
        items.append(OpenItem(kind="more_planned", count=unnamed))
    return Checkpoint(
        goal=run.goal,
        phase=Phase(state=run.state, round=run.round, at=next(filter(None, names), ""), steps_done=position.steps_done),
        actions_done=[effect.name for effect in done],
        earlier_actions=actions.count_done(tx, run.id) - len(done) if len(done) == LISTED else 0,
        receipts=[Receipt(action=e.name, key=e.key, receipt=e.receipt, attested_by=e.actor) for e in done],
        open_items=[item for item in items if item.count],
        resume_conditions=_conditions(run, open_actions),
    )


def _conditions(run: RunRecord, open_actions: list[Effect]) -> list[Condition]:
    if run.state.final:
        return [Condition(kind="final")]
    conditions = [Condition(kind="settled", name=effect.name) for effect in open_actions]
    if run.reason and run.reason.cause not in (Cause.OUTCOME_UNKNOWN, Cause.UNCONFIRMED):
        conditions.append(Condition(kind="cleared", name=run.reason.cause))
    conditions += [Condition(kind="unchanged", name=name, version=at) for name, at in run.position.watching.items()]
    return [*conditions, Condition(kind="role", name=run.requester)]
