"""What operators do with a run that has been handed to them."""

from collections.abc import Sequence
from typing import Any

from handrail.runtime.controls.request import Request
from handrail.runtime.controls.rewind import reopen
from handrail.runtime.roles import operates, person_of
from handrail.runtime.state import actions as action_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.state import scripts as script_state
from handrail.runtime.state import takeovers as takeover_state
from handrail.runtime.state.notices import record_notice
from handrail.runtime.values.files import File
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause, Origin, State, Takeover
from handrail.storage.tables import actions, calls, runs
from handrail.storage.transaction import Tx


def claim(origin: Origin | None, request: Request) -> None:
    if owner := _takeover_of(request).owner:
        raise request.refusal("yours_already" if owner == request.actor else "owned", owner=owner)
    request.give_to(request.actor, origin)


def assign(person: str, origin: Origin | None, request: Request) -> None:
    """Gives a held run to an operator. Any operator may, so that a run is never stuck with someone who is away."""
    takeover = _takeover_of(request)
    if not operates(request.roles, person, request.run):
        raise request.refusal("not_an_operator", person=person)
    if person == takeover.owner:
        raise request.refusal("yours_already" if person == request.actor else "owned", owner=person)
    request.give_to(person, origin if person == request.actor else None)


def assign_all(person: str, former: str, requests: Sequence[Request]) -> None:
    """Gives all of `former`'s runs to an operator. The last event lists them, so that it can become one summary."""
    for request in requests:
        request.require_operator()
        if not operates(request.roles, person, request.run):
            raise request.refusal("not_an_operator", person=person)
        if person_of(request.roles, person) == person_of(request.roles, former):
            raise request.refusal("owned", owner=person)
    for request in requests:
        shift = [each.run.id for each in requests] if request is requests[-1] else []
        takeover_state.give_to(request.tx, request.run, person, None, request.actor, request.now, shift=shift)


def release(request: Request) -> None:
    takeover = _takeover_of(request)
    if not takeover.owner:
        raise request.refusal("unclaimed")
    request.require_say()
    tx, run, now = request.tx, request.run, request.now
    takeover_state.amend(tx, run, owner="", owner_origin=None, released_at=now, remind_at=None)
    runs.set_wake(tx, run.id, now)
    record_notice(tx, run, EventKind.RELEASED, now, {"hold": takeover.id}, actor=request.actor)


def note(text: str, request: Request) -> None:
    request.require_operator()
    detail = {"text": request.words(text)}
    record_notice(request.tx, request.run, EventKind.NOTED, request.now, detail, actor=request.actor)


def pass_on(message: dict[str, Any], origin: Origin | None, takeover: Takeover, request: Request) -> None:
    """Passes a message from the requester to the operators, or from them to a requester who is no guest."""
    run = request.run
    is_from_requester = request.actor == run.requester and request.actor != takeover.owner
    if run.guest_origin and not is_from_requester:
        raise request.refusal("needs_reply")
    _record_message(message, "operators" if is_from_requester else "requester", origin, takeover, request)


def reply(text: str, files: Sequence[File], origin: Origin | None, request: Request) -> None:
    """Any operator may reply, so that nobody waits for an owner who is away. Only the first reply claims the run."""
    takeover, message = _takeover_of(request), request.message(text, files)
    if not (request.run.origin or request.run.guest_origin):
        raise request.refusal("no_chat")
    if not takeover.owner:
        request.give_to(request.actor, origin)
    _record_message(message | {"is_reply": True}, "requester", origin, takeover, request)


def _record_message(
    message: dict[str, Any], to: str, origin: Origin | None, takeover: Takeover, request: Request
) -> None:
    detail = message | {"to": to, "hold": takeover.id, "origin": None if request.is_from_its_guest else origin}
    record_notice(request.tx, request.run, EventKind.PASSED_ON, request.now, detail, actor=request.actor)
    takeover_state.note_unanswered(request.tx, request.run, request.now)


def hand_back(note: str, send_all: bool, request: Request) -> None:
    """Lets a held run go on. Without `send_all`, each action from here on waits for the owner to release it."""
    tx, run, now, note = request.tx, request.run, request.now, request.text(note)
    if send_all and run.hold and run.hold.guards and not run.state.final:
        return _release_the_rest(run.hold, request)
    takeover = _takeover_of(request)
    request.require_say()
    takeover_state.amend(tx, run, handed_back=True, sends_all=send_all or bool(run.reporter))
    detail = {"text": note, "send_all": send_all, "hold": takeover.id, "script": bool(run.reporter)}
    record_notice(tx, run, EventKind.HANDED_BACK, now, detail, actor=request.actor)
    if run.reporter:
        return script_state.let_go_on(tx, run, now)
    if takeover.call and (call := calls.find(tx, run.id, *takeover.call)):
        calls.update(tx, call, answer={"note": note, "at": now})
    if run.reason:
        reopen(tx, run.id, run.reason, now)
    if send_all:
        _release_all(tx, run.id)
    run_state.carry_on(tx, run, now)


def _release_the_rest(takeover: Takeover, request: Request) -> None:
    tx, run, now = request.tx, request.run, request.now
    request.require_operator()
    request.require_owner()
    request.require_at_rest()
    takeover_state.amend(tx, run, sends_all=True)
    _release_all(tx, run.id)
    if run.state is State.BLOCKED and run.reason and run.reason.cause in (Cause.UNCONFIRMED, Cause.OUTCOME_UNKNOWN):
        run_state.carry_on(tx, run, now)
    record_notice(tx, run, EventKind.REST_RELEASED, now, {"hold": takeover.id}, actor=request.actor)


def _release_all(tx: Tx, run_id: int) -> None:
    if not actions.has_kept(tx, run_id):  # one of them may repeat a kept action, which only its replay can tell
        action_state.release_unconfirmed(tx, run_id)


def _takeover_of(request: Request) -> Takeover:
    request.require_operator()
    if request.run.state is not State.HELD or not request.run.hold:
        raise request.refusal("not_held", state=request.run.state)
    return request.run.hold
