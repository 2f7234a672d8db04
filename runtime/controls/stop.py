"""Stores the request for a stop or a takeover. The run's worker does the rest, in `worker/stop.py`."""

from handrail.runtime.controls.request import Request
from handrail.runtime.state import runs as run_state
from handrail.runtime.state import takeovers as takeover_state
from handrail.runtime.state.notices import record_notice
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Origin, State, Stop, Takeover


def stop(origin: Origin | None, request: Request) -> None:
    if request.is_from_its_guest:
        return _hand_over(Takeover(cause="cancel", by=request.actor), request)
    request.require_party()
    request.require_unfinished()
    run, actor, now = request.run, request.actor, request.now
    if run.stop:
        raise request.refusal("stopping")
    if run.state in (State.STOPPED, State.HELD):
        raise request.refusal(f"{run.state}_already")
    run_state.begin_stop(request.tx, run, Stop(by=actor, at=now, origin=origin))
    record_notice(request.tx, run, EventKind.STOP_ASKED, now, {"origin": origin}, actor=actor)


def takeover(reason: str, origin: Origin | None, request: Request) -> None:
    request.require_party_or_guest()
    origin = None if request.is_from_its_guest else origin  # what is sent to an origin is worded for staff
    _hand_over(Takeover(cause="person", by=request.actor, reason=request.text(reason), origin=origin), request)


def _hand_over(wanted: Takeover, request: Request) -> None:
    request.require_unfinished()
    run = request.run
    if run.open_takeover:
        raise request.refusal("held_already" if run.state is State.HELD else "stopping")
    takeover_state.begin(request.tx, run, request.now, wanted)
