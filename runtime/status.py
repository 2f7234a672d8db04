"""Where a run is, from its records alone. Every query here is bounded and indexed."""

import json
from typing import Any, Literal

from pydantic import BaseModel

from handrail.runtime.calls.questions import Question
from handrail.runtime.errors import UnknownRun
from handrail.runtime.ids import run_name
from handrail.runtime.roles import REQUESTER
from handrail.storage.records import (
    CallKind,
    CallRecord,
    CallState,
    Event,
    EventKind,
    EvidenceRecord,
    Position,
    Reason,
    RunRecord,
    State,
    Timestamp,
)
from handrail.storage.tables import calls, events, evidence, runs
from handrail.storage.transaction import Tx

RECENT_EVENTS = 4
RECENT_EVIDENCE = 3
OPEN_CALLS = 20

_ERRORS = (EventKind.ATTEMPT_FAILED, EventKind.ATTEMPT_CUT_OFF, EventKind.STEP_FAILED, EventKind.NOT_VERIFIED)


class Wait(BaseModel):
    kind: Literal["input", "review", "resource", "signal", "timer", "retry"]
    name: str
    since: Timestamp
    who: str | None = None
    """A person's id, or a role."""
    until: Timestamp | None = None
    question: Question | None = None
    polling: bool = False
    """A check that will look again, as opposed to a call that has failed."""


class CurrentCall(BaseModel):
    name: str
    kind: CallKind
    attempt: int
    since: Timestamp


class RecentEvent(Event):
    since_fixed: bool = False
    """It reports an error, and the call has succeeded since."""


class Summary(BaseModel):
    """Enough for a line in a list, or a card."""

    id: str
    task: str
    goal: str
    state: State
    since: Timestamp
    interrupted: bool
    """The service went down under it, and it has not yet carried on."""
    requester: str
    chat: str | None
    created_at: Timestamp
    active_at: Timestamp
    """When the run last recorded anything, progress included."""
    current: list[CurrentCall]
    waiting_for: list[Wait]
    reason: Reason | None
    position: Position
    verified: bool
    """Whether any check has held."""


class Status(Summary):
    events: list[RecentEvent]
    evidence: list[EvidenceRecord]
    result: Any


def find_run(tx: Tx, run_id: int) -> RunRecord:
    if run := runs.find(tx, run_id):
        return run
    raise UnknownRun(run_name(run_id))


def summarise(tx: Tx, run: RunRecord) -> Summary:
    running = calls.in_state(tx, run.id, CallState.RUNNING, OPEN_CALLS) if run.state is State.RUNNING else []
    return Summary(
        id=run_name(run.id),
        task=run.task,
        goal=run.goal,
        state=run.state,
        since=run.state_since,
        interrupted=run.interrupted is not None,
        requester=run.requester,
        chat=run.origin.chat if run.origin else None,
        created_at=run.created_at,
        active_at=run.active_at,
        current=[
            CurrentCall(name=call.name, kind=call.kind, attempt=call.attempts, since=call.started_at)
            for call in running
        ],
        waiting_for=[_wait(run, call) for call in open_waits(tx, run, OPEN_CALLS)],
        reason=run.reason,
        position=run.position,
        verified=run.position.verified > 0,
    )


def status_of(tx: Tx, run: RunRecord) -> Status:
    result = runs.result(tx, run.id) if run.state is State.COMPLETED else None
    return Status(
        **dict(summarise(tx, run)),
        events=[_recent(tx, event) for event in events.latest(tx, run.id, RECENT_EVENTS)],
        evidence=evidence.latest(tx, run.id, RECENT_EVIDENCE),
        result=json.loads(result or "null"),
    )


def open_waits(tx: Tx, run: RunRecord, limit: int = calls.ALL) -> list[CallRecord]:
    if run.state not in (State.QUEUED, State.RUNNING, State.WAITING):
        return []
    return [call for call in calls.in_state(tx, run.id, CallState.WAITING, limit) if not call.answer]


def _wait(run: RunRecord, call: CallRecord) -> Wait:
    if call.kind is CallKind.ASK:
        question = Question.model_validate(call.detail)
        who = run.requester if question.by == REQUESTER else question.by
        return Wait(
            kind="input", name=call.name, since=call.started_at, who=who, until=question.expires_at, question=question
        )
    return Wait(
        kind="timer" if call.kind is CallKind.SLEEP else "retry",
        name=call.name,
        since=call.started_at,
        until=call.wake_at,
        polling=call.kind is CallKind.VERIFY and not call.detail,
    )


def _recent(tx: Tx, event: Event) -> RecentEvent:
    fixed = event.kind in _ERRORS and calls.is_done(tx, event.run_id, event.name, event.occurrence)
    return RecentEvent(**dict(event), since_fixed=fixed)
