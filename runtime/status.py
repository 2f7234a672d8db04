"""Where a run is, from its records alone. Every query here is bounded and indexed."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import BaseModel

from handrail.runtime.budget import LIMITS
from handrail.runtime.errors import UnknownRun
from handrail.runtime.estimates.estimate import Estimate, estimate
from handrail.runtime.ids import run_name
from handrail.runtime.roles import REQUESTER
from handrail.runtime.state import undo as undo_state
from handrail.runtime.state.checkpoint import Checkpoint, checkpoint_of, unsettled
from handrail.runtime.state.inputs import is_a_signal
from handrail.runtime.state.published_events import is_awaited_by
from handrail.runtime.state.remaining import Remaining, remaining_in
from handrail.runtime.state.undo import UndoStatus
from handrail.runtime.values.files import with_files
from handrail.runtime.values.payloads import Question
from handrail.storage.records.actions import ActionState, Effect, SettledBy
from handrail.storage.records.calls import CallKind, CallRecord, CallState
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.evidence import Artifact, EvidenceRecord
from handrail.storage.records.observations import Observation
from handrail.storage.records.resources import QueueEntry, QueueState
from handrail.storage.records.reviews import Review
from handrail.storage.records.runs import (
    Batch,
    CommandOutput,
    Firing,
    Going,
    Position,
    Reason,
    Reporter,
    RunRecord,
    State,
    Timestamp,
)
from handrail.storage.tables import (
    actions,
    artifacts,
    calls,
    events,
    evidence,
    observations,
    resource_queue,
    reviews,
    runs,
    signals,
)
from handrail.storage.tables.runs import Contents, contents_of
from handrail.storage.tables.takeovers import count_unclaimed_before
from handrail.storage.transaction import Tx

RECENT_EVENTS = 4
RECENT_OF_A_KIND = 3
AT_A_HALT = 10
"""A halted run's status shows this many actions and observations, since somebody must now decide about it."""
OPEN_CALLS = 20
ATTESTED_AMONG = 1000

_ERRORS = (
    EventKind.ATTEMPT_FAILED,
    EventKind.ATTEMPT_CUT_OFF,
    EventKind.STEP_FAILED,
    EventKind.NOT_VERIFIED,
    EventKind.ACTION_UNKNOWN,
    EventKind.ACTION_NOT_APPLIED,
)
_WAITS: dict[CallKind, Literal["timer", "signal"]] = {CallKind.SLEEP: "timer", CallKind.WAIT_FOR: "signal"}

_DECIDED_OR_GOING = (ActionState.SKIPPED, ActionState.FAILED, ActionState.SENDING)
_MOVING_OR_DONE = (State.QUEUED, State.RUNNING, State.WAITING, State.COMPLETED)


class Holder(BaseModel):
    id: str
    state: State


class Wait(BaseModel):
    kind: Literal["input", "review", "resource", "signal", "event", "timer", "retry"]
    name: str
    since: Timestamp
    who: str | None = None
    """A person's id, a role, or the run that holds a resource."""
    until: Timestamp | None = None
    question: Question | None = None
    review: Review | None = None
    polling: bool = False
    """True if this is a check that will look again, as opposed to a failed call that will be retried."""
    holders: list[Holder] = []
    """The first few runs that hold the awaited resource."""
    place: int | None = None
    """The run's number in the queue for the resource, counting from 1."""
    deadlocked: bool = False
    key: str | None = None
    """The key of the awaited event."""


class CurrentCall(BaseModel):
    name: str
    kind: CallKind
    attempt: int
    since: Timestamp


class RecentEvent(Event):
    since_fixed: bool = False
    """True if the event reports an error, and its call has succeeded since."""


class BatchStatus(Batch):
    unknown: int
    """The number of items with an action of unknown outcome. They are not counted in `begun`."""
    untouched: int


class Allowance(BaseModel):
    steps_used: int
    steps: int | None
    turns_used: int
    turns: int
    tokens_used: int
    tokens: int | None
    cost_used: float
    """The cost so far, in US dollars."""
    cost: float | None
    unmeasured: int
    """The number of model calls whose tokens are not known, and so are not in `tokens_used`."""
    unpriced: int
    """The number of model calls whose cost is not known, and so is not in `cost_used`."""
    deadline: Timestamp | None


class Stopping(BaseModel):
    by: str
    """Who asked for the stop. It is empty if the task or the service began it."""
    for_takeover: bool
    awaiting: list[Going]
    """The work that could not be cancelled, and that the stop is waiting for."""
    forced_by: str | None = None
    """The operator who has forced the stop, so that the run's worker process is about to be ended."""


class Summary(BaseModel):
    """Enough for a line in a list, or a card."""

    id: str
    task: str
    goal: str
    state: State
    since: Timestamp
    interrupted: bool
    """True if the service or its worker went down while the run was executing, and the run has not yet carried on."""
    requester: str
    by_guest: bool = False
    """Whether the requester started it as a guest. Its `chat` is then None."""
    chat: str | None
    created_at: Timestamp
    active_at: Timestamp
    """When the run last recorded anything, progress included."""
    current: list[CurrentCall]
    output: list[CommandOutput] = []
    """The last lines of the commands that are running, for the three that printed last."""
    waiting_for: list[Wait]
    waits: int
    """The number of open waits. `waiting_for` has the first 20."""
    resources: list[str]
    """The names of the resources that the run holds."""
    firing: Firing | None
    reporter: Reporter | None
    reason: Reason | None
    stopping: Stopping | None
    undo: UndoStatus | None = None
    """It is set once an undo has begun, or a fork's has reversed an action that they share."""
    can_undo: bool = False
    """Whether the run has actions that can be reversed, and no undo has begun."""
    owner: str | None
    """The operator who has claimed the run, while it is held."""
    releaser: str | None
    """After a hand-back, the operator who must release each action before it is sent."""
    escalated_to: str | None = None
    """The second role of its takeover, whose holders may do to this run what operators may."""
    ahead: int | None = None
    """While it is held and has no owner, how many unclaimed runs have waited longer."""
    position: Position
    verified: bool
    """Whether evidence has followed the run's last action or, if it has made none, whether there is any evidence."""
    unsettled: list[Effect]
    """Actions whose outcome is unknown, or that need a person's confirmation."""
    in_doubt: int
    """How many actions have an unknown outcome. `unsettled` has the first 20."""
    actions_done: int
    """How many actions are done. One that has been undone does not count, and nor does its reversal."""
    actions_attested: int
    """How many of the done actions rest on a person's word. A summary counts it only once the run has halted."""
    actions_on_record: int
    """How many actions the run has on record, whatever their outcome."""
    batches: list[BatchStatus]
    budget: Allowance
    unread: int
    """How many messages the run has been sent and has not read."""
    round: int
    forked_from: str | None
    revision: int
    """A number that rises as the run changes state, so that a button on an old card can be refused."""
    estimate: Estimate | None = None
    """How long the run has left, or why that cannot be said. It is None once the run is completed or closed."""


class Status(Summary):
    events: list[RecentEvent]
    evidence: list[EvidenceRecord]
    actions: list[Effect]
    """The latest actions that are done, followed by those that were skipped, failed or are being sent."""
    not_applied: list[Effect]
    """The actions that were sent and did not take effect."""
    remaining: Remaining
    observations: list[Observation]
    files: list[Artifact]
    reviews: list[Review]
    kept_signals: list[str]
    """The names of the signals that have arrived and that no wait has taken."""
    cut: list[str]
    """Which of `observations`, `files` and `reviews` have more entries than are given."""
    checkpoint: Checkpoint
    result: Any


def find_run(tx: Tx, run_id: int) -> RunRecord:
    if run := runs.find(tx, run_id):
        return run
    raise UnknownRun(run_name(run_id))


def summarise(tx: Tx, run: RunRecord, now: float | None = None) -> Summary:
    """An estimate is made only if `now` is given, so that a list which shows none does not pay for them."""
    return Summary(**_summary(tx, run, contents_of(tx, run.id), now))


def _summary(tx: Tx, run: RunRecord, has: Contents, now: float | None) -> dict[str, Any]:
    stop, takeover = run.stop, run.hold
    entries = resource_queue.of_run(tx, run.id, OPEN_CALLS) if has.places else []
    waits = open_waits(tx, run, OPEN_CALLS) if has.open_calls else []
    queueing = [_queueing(tx, entry) for entry in entries if entry.state is QueueState.WAITING]
    for_takeover = bool(takeover and not takeover.handed_back)
    forced_by = stop.forced.by if stop and stop.forced else None
    stopping = stop and Stopping(by=stop.by, for_takeover=for_takeover, awaiting=stop.awaiting, forced_by=forced_by)
    done, landed = actions.count_landed(tx, run.id) if has.actions else (0, 0)
    counts = actions.count_by_state(tx, run.id) if has.actions else {}
    open_actions = unsettled(tx, run.id) if counts else []
    has_halted = run.state not in _MOVING_OR_DONE
    current = _current(tx, run) if run.state is State.RUNNING else []
    waiting_for = [_wait(tx, run, call) for call in waits] + queueing
    undo = undo_state.status_of(tx, run) if run.undo else None
    if not undo and run.state.final and landed > done:
        undo = undo_state.by_a_relative(tx, run)
    return dict(
        id=run_name(run.id),
        task=run.task,
        goal=run.goal,
        state=run.state,
        since=run.state_since,
        interrupted=run.interrupted is not None,
        requester=run.requester,
        by_guest=run.guest_origin is not None,
        chat=run.origin.chat if run.origin else None,
        created_at=run.created_at,
        active_at=run.active_at,
        current=current,
        output=_output(tx, run) if run.position.output else [],
        waiting_for=waiting_for,
        waits=(calls.count_waiting(tx, run.id) if len(waits) == OPEN_CALLS else len(waits)) + len(queueing),
        resources=list(dict.fromkeys(entry.resource for entry in entries if entry.state is QueueState.HELD)),
        firing=run.firing,
        reporter=run.reporter,
        reason=run.reason,
        stopping=stopping,
        undo=undo,
        can_undo=has.actions and not run.undo and actions.any_to_reverse(tx, run.id),
        owner=takeover.owner or None if takeover and run.state is State.HELD else None,
        releaser=takeover.owner if takeover and takeover.guards and not run.state.final else None,
        escalated_to=takeover.escalated_to or None if takeover else None,
        ahead=count_unclaimed_before(tx, run) if takeover and run.state is State.HELD and not takeover.owner else None,
        position=run.position,
        verified=run.position.verified > 0 and not (run.position.acted_since_evidence or open_actions or undo),
        unsettled=open_actions,
        in_doubt=counts.get(ActionState.UNKNOWN, 0),
        actions_done=done,
        actions_attested=actions.count_attested(tx, run.id, ATTESTED_AMONG) if done and has_halted else 0,
        actions_on_record=landed + sum(counts.values()),
        batches=[_batch(batch, open_actions) for batch in run.position.batches],
        budget=Allowance.model_validate(vars(run) | {budget: getattr(run, limit) for budget, limit in LIMITS.items()}),
        unread=run.told - (run.position.heard or 0),
        round=run.round,
        forked_from=run_name(run.forked_from) if run.forked_from else None,
        revision=run.claim,
        estimate=None
        if now is None or run.undo
        else estimate(tx, run, [call.name for call in current], waiting_for, now),
    )


def status_of(tx: Tx, run: RunRecord, now: float | None = None) -> Status:
    return statuses_of(tx, [run], now)[0]


def statuses_of(tx: Tx, found: Sequence[RunRecord], now: float | None) -> list[Status]:
    contents = runs.contents_of_all(tx, [run.id for run in found])
    results = runs.results(tx, [run.id for run in found if run.state is State.COMPLETED])
    return [_status(tx, run, contents[run.id], results.get(run.id), now) for run in found]


def _status(tx: Tx, run: RunRecord, has: Contents, result: str | None, now: float | None) -> Status:
    most = RECENT_OF_A_KIND if run.state in _MOVING_OR_DONE else AT_A_HALT
    summary = _summary(tx, run, has, now)
    has_others = summary["actions_on_record"] > summary["actions_done"]
    done = actions.latest_done(tx, run.id, most) if has.actions else []
    if done and run.state in _MOVING_OR_DONE:
        summary["actions_attested"] = (
            actions.count_attested(tx, run.id, ATTESTED_AMONG)
            if summary["actions_done"] > len(done)
            else sum(each.settled_by is SettledBy.PERSON for each in done)
        )
    # One more than the limit is read, to find out whether the list is cut.
    latest: dict[str, tuple[list[Any], int]] = {
        "observations": (observations.latest(tx, run.id, most + 1) if has.observations else [], most),
        "files": (artifacts.latest(tx, run.id, RECENT_OF_A_KIND + 1) if has.artifacts else [], RECENT_OF_A_KIND),
        "reviews": (reviews.latest(tx, run.id, RECENT_OF_A_KIND + 1) if has.reviews else [], RECENT_OF_A_KIND),
    }
    summary.update({name: found[-limit:] for name, (found, limit) in latest.items()})
    remaining = remaining_in(tx, run, has_actions=has.actions)
    return Status(
        **summary,
        cut=[name for name, (found, limit) in latest.items() if len(found) > limit],
        events=[_recent(tx, event) for event in events.latest_news(tx, run.id, RECENT_EVENTS)],
        evidence=evidence.latest(tx, run.id, RECENT_OF_A_KIND) if has.evidence else [],
        actions=done + (_in_states(tx, run.id, _DECIDED_OR_GOING, RECENT_OF_A_KIND) if has_others else []),
        not_applied=_in_states(tx, run.id, [ActionState.NOT_APPLIED], RECENT_OF_A_KIND) if has_others else [],
        remaining=remaining,
        kept_signals=list(filter(is_a_signal, signals.names(tx, run.id, OPEN_CALLS))) if has.signals else [],
        checkpoint=checkpoint_of(tx, run, has, remaining),
        result=with_files(json.loads(result or "null")),
    )


def effects(tx: Tx, run_id: int, limit: int) -> list[Effect]:
    """Returns up to `limit` actions in each state: the latest that are done, and the earliest of the others."""
    others = (*_DECIDED_OR_GOING, ActionState.NOT_APPLIED, ActionState.UNKNOWN, ActionState.UNCONFIRMED)
    return actions.latest_done(tx, run_id, limit) + _in_states(tx, run_id, others, limit)


def _in_states(tx: Tx, run_id: int, states: Iterable[ActionState], limit: int) -> list[Effect]:
    return [effect for state in states for effect in actions.shown_in_state(tx, run_id, state, limit)]


def open_waits(tx: Tx, run: RunRecord, limit: int = calls.ALL) -> list[CallRecord]:
    if run.state not in (State.QUEUED, State.RUNNING, State.WAITING):
        return []
    return [call for call in calls.in_state(tx, run.id, CallState.WAITING, limit) if not call.answer]


def _current(tx: Tx, run: RunRecord) -> list[CurrentCall]:
    if run.reporter and run.reporter.step:
        return [CurrentCall(name=run.reporter.step, kind=CallKind.STEP, attempt=1, since=run.reporter.step_at)]
    return [
        CurrentCall(name=call.name, kind=call.kind, attempt=call.attempts, since=call.started_at)
        for call in calls.in_state(tx, run.id, CallState.RUNNING, OPEN_CALLS)
    ]


def _output(tx: Tx, run: RunRecord) -> list[CommandOutput]:
    """They are given in the order in which their commands began, so that they do not change places as they print."""
    found = [(calls.find(tx, run.id, each.name, each.occurrence), each) for each in run.position.output]
    running = [(call.started_at, each) for call, each in found if call and call.state is CallState.RUNNING]
    return [each for _, each in sorted(running, key=lambda pair: (pair[0], pair[1].name, pair[1].occurrence))]


def _wait(tx: Tx, run: RunRecord, call: CallRecord) -> Wait:
    if call.kind is CallKind.REVIEW and (review := reviews.of_call(tx, run.id, call.name, call.occurrence)):
        who = run.requester if review.role == REQUESTER else review.role
        return Wait(
            kind="review", name=call.name, since=review.asked_at, who=who, until=review.expires_at, review=review
        )
    if call.kind is CallKind.ASK:
        question = Question.model_validate(call.detail)
        who = run.requester if question.by == REQUESTER else question.by
        return Wait(
            kind="input", name=call.name, since=call.started_at, who=who, until=question.expires_at, question=question
        )
    if is_awaited_by(call) and call.detail:
        return Wait(kind="event", name=call.name, since=call.started_at, until=call.wake_at, key=call.detail["key"])
    return Wait(
        kind=_WAITS.get(call.kind, "retry"),
        name=call.name,
        since=call.started_at,
        until=call.wake_at,
        polling=call.kind is CallKind.VERIFY and not call.detail,
    )


def _queueing(tx: Tx, entry: QueueEntry) -> Wait:
    holding = dict.fromkeys(each.run_id for each in resource_queue.holders(tx, entry.resource, RECENT_OF_A_KIND))
    holders = [Holder(id=run_name(run_id), state=runs.get(tx, run_id).state) for run_id in holding]
    return Wait(
        kind="resource",
        name=entry.resource,
        since=entry.since,
        who=holders[0].id if holders else None,
        holders=holders,
        place=resource_queue.number_in_line(tx, entry),
        deadlocked=entry.stuck,
    )


def _batch(batch: Batch, open_actions: list[Effect]) -> BatchStatus:
    in_doubt = (effect.name for effect in open_actions if effect.state is ActionState.UNKNOWN)
    items = {name.partition("]/")[0] for name in in_doubt if name.startswith(f"{batch.name}[")}
    unknown, untouched = min(len(items), batch.begun), batch.total - batch.done - batch.failed - batch.begun
    counts = {"begun": batch.begun - unknown, "unknown": unknown, "untouched": untouched}
    return BatchStatus.model_validate(dict(batch) | counts)


def _recent(tx: Tx, event: Event) -> RecentEvent:
    fixed = event.kind in _ERRORS and calls.is_done(tx, event.run_id, event.name, event.occurrence)
    return RecentEvent(**vars(event), since_fixed=fixed)
