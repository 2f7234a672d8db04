"""All that a guest may know of their run. It is an allow-list: what is not copied here cannot be worded for them."""

import json
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile
from typing import Any

from handrail.runtime.ids import run_name
from handrail.runtime.roles import REQUESTER
from handrail.runtime.state import undo as undo_state
from handrail.runtime.status import open_waits
from handrail.runtime.task import CASE_TASK
from handrail.runtime.values.digests import digest_of_answer
from handrail.runtime.values.payloads import Question
from handrail.storage.records.calls import CallKind
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import Cause, RunRecord, State
from handrail.storage.tables import events, message_links, messages, runs
from handrail.storage.tables.takeovers import count_unclaimed_before
from handrail.storage.transaction import Tx

MOST_WAITS = 20
MOST_RUNS = 10
MOST_MESSAGES = 20
MOST_QUOTED = 3


class Stage(StrEnum):
    """A run's state in a guest's terms. Several states share a stage, so that it does not give away a reason."""

    CHECKING = "checking"
    ASKING = "asking"
    CANCELLING = "cancelling"
    PAUSED = "paused"
    PASSING = "passing"
    """It is to go to the operators, who are not yet known to have been told."""
    UNREACHED = "unreached"
    QUEUED = "queued"
    WITH_A_PERSON = "with_a_person"
    FINISHED = "finished"
    CANCELLED = "cancelled"
    CLOSED = "closed"
    UNDONE = "undone"
    PARTLY_UNDONE = "partly_undone"
    CASE_ENDED = "case_ended"


CLOSED_STAGES = (Stage.CLOSED, Stage.UNDONE, Stage.PARTLY_UNDONE)


@dataclass(frozen=True)
class GuestView:
    id: str
    title: str
    stage: Stage
    questions: tuple[Question, ...]
    """The open questions that are for the guest."""
    ahead: int
    """While it is queued, how many runs have waited longer for an operator."""
    is_cancel_asked: bool
    has_written: bool
    """While it is queued, whether the latest message of the takeover is theirs."""
    not_passed_on: tuple[str, ...]
    """Once it has ended, the latest of their own messages that neither the task nor an operator was given."""
    result: Any
    is_result_a_models: bool


def view_of(tx: Tx, run: RunRecord) -> GuestView:
    asked = (Question(**call.detail or {}) for call in open_waits(tx, run, MOST_WAITS) if call.kind is CallKind.ASK)
    questions = tuple(question for question in asked if question.by == REQUESTER)
    stage, takeover, agent = _stage_of(tx, run, has_a_question=bool(questions)), run.open_takeover, run.position.agent
    result = json.loads(runs.result(tx, run.id) or "null") if stage is Stage.FINISHED else None
    return GuestView(
        id=run_name(run.id),
        title=run.goal,
        stage=stage,
        questions=questions,
        ahead=count_unclaimed_before(tx, run) if stage is Stage.QUEUED else 0,
        is_cancel_asked=bool(takeover and takeover.cause == "cancel"),
        has_written=stage is Stage.QUEUED and _has_written(tx, run),
        not_passed_on=_not_passed_on(tx, run) if stage in (Stage.FINISHED, *CLOSED_STAGES) else (),
        result=result,
        is_result_a_models=bool(agent and isinstance(result, str) and agent.answer_digest == digest_of_answer(result)),
    )


def runs_of(tx: Tx, guest: str) -> list[RunRecord]:
    """Returns the guest's latest runs, the unfinished first. What they started as a member is not among them."""
    found = [run for live in (True, False) for run in runs.recent(tx, live=live, limit=MOST_RUNS, requester=guest)]
    return sorted((run for run in found if run.guest_origin), key=lambda run: run.state.final)


def _has_written(tx: Tx, run: RunRecord) -> bool:
    return any(each.actor == run.requester for each in _since_held(tx, run, EventKind.PASSED_ON)[:1])


def _not_passed_on(tx: Tx, run: RunRecord) -> tuple[str, ...]:
    unread = messages.after(tx, run.id, run.position.heard or 0, MOST_MESSAGES)
    theirs = [each.detail["text"] for each in _since_held(tx, run, EventKind.TOLD) if each.actor == run.requester]
    return tuple(text for text in reversed(theirs) if text and any(text in each for each in unread))[-MOST_QUOTED:]


def _since_held(tx: Tx, run: RunRecord, kind: EventKind) -> list[Event]:
    """Returns the newest first."""
    latest = events.latest_of_kinds(tx, run.id, (kind, EventKind.HELD), MOST_MESSAGES)
    return list(takewhile(lambda each: each.kind is kind, latest))


def has_reached_no_operator(tx: Tx, run: RunRecord) -> bool:
    """Whether the takeover's package failed in the operators' chat, and has not been posted in private either."""
    takeover, own_chat = run.hold, run.origin.chat if run.origin else ""
    if not takeover or takeover.delivery != "failed":
        return False
    return not message_links.is_shown_besides(tx, takeover.id, own_chat)


def _stage_of(tx: Tx, run: RunRecord, *, has_a_question: bool) -> Stage:
    if run.state.final and run.undo and (undo := undo_state.status_of(tx, run)).undone.count:
        return Stage.UNDONE if undo.is_whole else Stage.PARTLY_UNDONE
    if run.state.final:
        return _ending_of(run)
    if takeover := run.open_takeover:
        if run.state is not State.HELD:
            return Stage.CANCELLING if takeover.cause == "cancel" else Stage.PASSING
        if takeover.owner:
            return Stage.WITH_A_PERSON
        if has_reached_no_operator(tx, run):
            return Stage.UNREACHED
        return Stage.QUEUED if takeover.delivery else Stage.PASSING
    if run.state is State.STOPPED:
        return Stage.PAUSED
    return Stage.ASKING if has_a_question else Stage.CHECKING


def _ending_of(run: RunRecord) -> Stage:
    if run.task == CASE_TASK and not (run.reason and "by_block" in run.reason.detail):  # It says to write again.
        return Stage.CASE_ENDED
    if run.state is State.COMPLETED:
        return Stage.FINISHED
    reason = run.reason
    is_their_own = reason and reason.cause is Cause.CLOSED_BY_PERSON and reason.detail["actor"] == run.requester
    return Stage.CANCELLED if is_their_own else Stage.CLOSED
