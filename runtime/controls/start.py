"""Creating a run, unless the task's `unique` says that one for the same thing is unfinished."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from handrail.runtime.budget import DEFAULT_TURNS, limits_of
from handrail.runtime.errors import ControlRefused, NotAllowed, TooManyOpenRuns
from handrail.runtime.ids import run_name
from handrail.runtime.roles import AdmitsGuests, Roles, as_of
from handrail.runtime.state import runs as run_state
from handrail.runtime.state import takeovers as takeover_state
from handrail.runtime.state.notices import News, record_notice, record_notices
from handrail.runtime.task import CASE_TASK, Prepared, Task
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Origin, RunRecord, State, Takeover
from handrail.storage.tables import actions, guests, runs
from handrail.storage.transaction import Batched, Tx


@dataclass(slots=True)
class NewRun(Batched):
    """The write that stores a run, whatever other runs there are. Its result is the run's record."""

    task: Task
    prepared: Prepared
    actor: str
    origin: Origin | None
    now: float
    inherited: Mapping[str, Any] = field(default_factory=dict)
    has_a_vacancy: bool = False
    """Whether this process has kept room for it. It is then stored as claimed, unless that would jump the queue."""

    @classmethod
    def apply_all(cls, tx: Tx, writes: Sequence[Self]) -> list[RunRecord]:
        is_next, given = writes[0].has_a_vacancy and not runs.any_due(tx, writes[-1].now), []
        for new in writes:
            is_next = is_next and new.has_a_vacancy
            given.append(new._values() | run_state.CLAIMED_FROM_THE_START if is_next else new._values())
        created = runs.create_all(tx, given)
        pairs = list(zip(writes, created, strict=True))
        news = [News(run, new.now, {"default": True} if new.task.free_text else None, new.actor) for new, run in pairs]
        record_notices(tx, EventKind.ACCEPTED, news)
        run_state.note_claimed_from_the_start(tx, [run for run in created if run.state is State.RUNNING])
        for new, run in pairs:
            if run.task == CASE_TASK:  # It is held from this commit on, so that the next message reaches the operators.
                reason = new.task.arguments(new.prepared.data)["text"]
                takeover_state.begin(tx, run, new.now, Takeover(cause="person", by=new.actor, reason=reason))
        return created

    def _values(self) -> dict[str, Any]:
        return {
            "task": self.task.name,
            "goal": self.prepared.goal,
            "requester": self.actor,
            "origin": self.origin,
            "data": self.prepared.data,
            "unique_key": self.prepared.unique_key,
            "now": self.now,
            "code_digest": self.task.code_digest,
            "version": self.task.version,
            "turn_limit": DEFAULT_TURNS,
            **limits_of(self.task.budget, self.now),
            **self.inherited,
        }


def start(tx: Tx, task: Task, prepared: Prepared, actor: str, origin: Origin | None, now: float) -> int:
    """Returns the id of a new run, or of the unfinished one that has the same value of `unique`."""
    if prepared.unique_key is None:
        return create(tx, task, prepared, actor, origin, now).id
    for first in runs.unfinished(tx, task.name, prepared.unique_key):
        same = runs.data(tx, first.id).input_digest == prepared.data.input_digest
        runs.add_audience(tx, first.id, actor)
        detail = {"origin": origin and origin.model_dump(), "same_input": same, "goal": prepared.goal}
        record_notice(tx, first, EventKind.ASKED_FOR_AGAIN, now, detail, actor=actor)
        return first.id
    _require_none_left_unknown(tx, task, prepared.unique_key)
    return create(tx, task, prepared, actor, origin, now).id


def start_for_guest(
    roles: Roles, tx: Tx, task: Task, prepared: Prepared, guest: str, origin: Origin | None, now: float
) -> int:
    """Unlike a member, a guest is not given the run that has the same value of `unique`, which may be another's."""
    roles, key = as_of(tx, roles), prepared.unique_key
    if not (isinstance(roles, AdmitsGuests) and roles.is_guest(guest)):
        raise NotAllowed(guest, task.started_by)
    cases = task.name == CASE_TASK  # They are counted apart, so that a guest at the limit can still reach a person.
    for limit, whose in zip(roles.open_runs_of_guests, (guest, None), strict=True):
        if guests.has_open_runs(tx, limit, CASE_TASK, cases=cases, guest=whose):
            raise TooManyOpenRuns(guest, limit, cases=cases, in_all=not whose)
    if key is not None:
        for first in runs.unfinished(tx, task.name, key):
            raise ControlRefused("duplicate", run_name(first.id), other=run_name(first.id))
        _require_none_left_unknown(tx, task, key)
    return create(tx, task, prepared, guest, None, now, guest_origin=origin or Origin(chat=guest, private=True)).id


def _require_none_left_unknown(tx: Tx, task: Task, unique_key: str) -> None:
    if action := actions.left_unknown(tx, task.name, unique_key):
        raise ControlRefused("left_unknown", run_name(action.run_id), action=action.name, key=action.key[:8])


def create(
    tx: Tx, task: Task, prepared: Prepared, actor: str, origin: Origin | None, now: float, **inherited: Any
) -> RunRecord:
    return NewRun.apply_all(tx, [NewRun(task, prepared, actor, origin, now, inherited)])[0]
