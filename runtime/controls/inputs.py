"""Giving a run what it waits for, or has not asked for."""

from collections.abc import Sequence
from typing import Any

from handrail.runtime.controls import takeovers
from handrail.runtime.controls.request import Request
from handrail.runtime.errors import NoSuchQuestion, SeveralQuestions
from handrail.runtime.ids import run_name
from handrail.runtime.roles import REQUESTER, acts_as, require
from handrail.runtime.state import inputs as input_state
from handrail.runtime.state import reviews as review_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.status import open_waits
from handrail.runtime.values.files import File
from handrail.runtime.values.payloads import Question
from handrail.storage.records.calls import CallKind, CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import Origin, State
from handrail.storage.tables import calls, events, messages, reviews, runs, signals


def answer(which: str | int | None, value: Any, request: Request) -> None:
    tx, run, actor, now = request.tx, request.run, request.actor, request.now
    asked = [(call, Question.model_validate(call.detail)) for call in open_waits(tx, run) if call.kind is CallKind.ASK]
    matching = [
        (call, question)
        for call, question in asked
        if which in (None, call.name, question.question_id)
        and (question.expires_at is None or now < question.expires_at)
    ]
    if not matching:
        raise NoSuchQuestion(run_name(run.id))
    theirs = [
        call
        for call, question in matching
        if acts_as(request.roles, actor, question.by, run) or (question.by == REQUESTER and request.is_from_its_guest)
    ]
    require(bool(theirs), actor, matching[0][1].by)
    if len(theirs) > 1:
        raise SeveralQuestions(run_name(run.id), [call.name for call in theirs])
    calls.update(tx, theirs[0], answer={"value": value, "actor": actor, "at": now})
    run_state.wake(tx, run, now)


def signal(name: str, value_json: str, request: Request) -> None:
    request.require_party()
    request.require_unfinished()
    tx, run, now = request.tx, request.run, request.now
    events.append(tx, run.id, EventKind.SIGNALLED, now, name=name, actor=request.actor)
    signals.add(tx, run.id, name, {"value": value_json, "actor": request.actor, "at": now})
    waiting = list(filter(input_state.awaits_a_signal, calls.in_state(tx, run.id, CallState.WAITING)))
    exact = (input_state.take(tx, call) for call in waiting if call.name == name)
    if any(exact) or input_state.deliver_kept(tx, run.id, waiting, is_parked=run.state is State.WAITING):
        run_state.wake(tx, run, now)


def tell(text: str, files: Sequence[File], origin: Origin | None, request: Request) -> None:
    request.require_party_or_guest()
    request.require_unfinished()
    tx, run, now = request.tx, request.run, request.now
    message = request.message(text, files)
    if takeover := run.open_takeover:
        return takeovers.pass_on(message, origin, takeover, request)
    messages.add(tx, run.id, "\n".join(filter(None, [message["text"], *(f"📎 {file.name}" for file in files)])))
    events.append(tx, run.id, EventKind.TOLD, now, message, actor=request.actor)
    for review in reviews.open_in(tx, run.id, calls.ALL):
        if review.for_tool and (call := calls.find(tx, run.id, review.name, review.occurrence or 0)):
            review_state.end(tx, run, review, ReviewState.OVERTAKEN, now)
            calls.update(tx, call, answer={"at": now})
            run_state.wake(tx, runs.get(tx, run.id), now)
