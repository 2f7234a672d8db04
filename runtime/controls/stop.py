"""Stores the request for a stop or a takeover. The run's worker does the rest, in `worker/stop.py`."""

from handrail.runtime.controls.request import Request
from handrail.runtime.errors import ControlRefused
from handrail.runtime.ids import run_name
from handrail.runtime.state import runs as run_state
from handrail.runtime.state import takeovers as takeover_state
from handrail.runtime.state.notices import record_notice
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Force, Origin, RunRecord, State, Stop, Takeover
from handrail.storage.tables import runs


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


def force(is_supervised: bool, origin: Origin | None, request: Request) -> None:
    """Stops the run if that has not begun, and orders its worker's supervisor to see to it, in `service/worker/`."""
    request.require_operator()
    request.require_unfinished()
    tx, run = request.tx, request.run
    require_forcible(run, is_supervised)
    if not (asked := run.stop):
        stop(origin, request)
        asked = runs.get(tx, run.id).stop
    assert asked, "the stop has been stored"
    run_state.force_stop(tx, run.id, asked, Force(by=request.actor, at=request.now, origin=origin))
    record_notice(tx, run, EventKind.STOP_FORCED, request.now, {"origin": origin}, actor=request.actor)


def require_forcible(run: RunRecord, is_supervised: bool) -> None:
    if run.state in (State.STOPPED, State.HELD):
        raise ControlRefused(f"{run.state}_already", run_name(run.id))
    if run.reporter:
        raise ControlRefused("script_not_forced", run_name(run.id))
    if not is_supervised:
        raise ControlRefused("no_worker_process", run_name(run.id))
    if run.stop and run.stop.forced:
        raise ControlRefused("forced_already", run_name(run.id))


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
