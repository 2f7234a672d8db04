"""A person's order to reverse what a run has done."""

from handrail.runtime.controls.request import Request
from handrail.runtime.controls.rewind import copy_records
from handrail.runtime.controls.start import create
from handrail.runtime.errors import UnknownTask
from handrail.runtime.ids import run_name
from handrail.runtime.roles import OPERATOR, role_among
from handrail.runtime.state import takeovers as takeover_state
from handrail.runtime.state import undo as undo_state
from handrail.runtime.state.notices import record_notice
from handrail.runtime.state.undo import UndoStatus
from handrail.runtime.task import Prepared, Task
from handrail.storage.records.actions import ActionState
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Origin, State, Undo
from handrail.storage.tables import actions, runs


def plan(request: Request) -> UndoStatus:
    """Returns what the actor's undo would do. It raises whatever `undo` would, and changes nothing."""
    tx, run = request.tx, request.run
    _require_right(request)
    if run.undo and run.undo.in_run:
        raise request.refusal("undone_in", other=run_name(run.undo.in_run))
    if run.undo and not run.state.final:
        raise request.refusal("undoing")
    if not actions.any_to_reverse(tx, run.id):
        raise request.refusal("undone" if run.undo else "no_undo")
    request.require_at_rest()
    for other in runs.with_ids(tx, runs.family_of(tx, run.id)):
        if other.id != run.id and not other.state.final:
            raise request.refusal("shared_actions", other=run_name(other.id))
    if run.state.final:  # a linked run could not settle it for this one
        for action in actions.in_state(tx, run.id, ActionState.UNKNOWN):
            raise request.refusal("outcome_unknown", action=action.name)
        for other in runs.unfinished(tx, run.task, run.unique_key):
            raise request.refusal("duplicate", other=run_name(other.id))
    return undo_state.status_of(tx, run)


def undo(task: Task | None, reason: str, version: str | None, origin: Origin | None, request: Request) -> int:
    """Returns the id of the run that does the reversing."""
    tx, run, now = request.tx, request.run, request.now
    if version not in (None, plan(request).version):
        raise request.refusal("stale")
    wanted = Undo(by=request.actor, reason=request.text(reason))
    if run.state.final:
        return _in_a_linked_run(task, wanted, origin, request)
    if run.hold and not run.hold.sends_all:  # its owner has just seen what will be sent
        if run.state is State.HELD:
            request.require_say()
            detail = {"text": "", "send_all": True, "hold": run.hold.id, "script": False, "undo": True}
            record_notice(tx, run, EventKind.HANDED_BACK, now, detail, actor=request.actor)
        takeover_state.amend(tx, run, handed_back=True, sends_all=True)
    undo_state.begin(tx, run, now, wanted.model_copy(update={"origin": origin}))
    return run.id


def _require_right(request: Request) -> None:
    run = request.run
    if run.hold and run.hold.owner and not (run.hold.sends_all or run.state.final):
        request.require_owner()
    if request.is_from_an_operator or request.roles.holds(request.actor, OPERATOR):
        return
    needed = actions.roles_to_reverse(request.tx, run.id)
    lacking = [roles for roles in needed if not role_among(request.roles, request.actor, roles, run)]
    if lacking or not needed:
        request.require_party()
    if run.open_takeover:
        raise request.refusal("with_operators")
    if lacking:
        raise request.refusal("undo_needs_role", role=" or ".join(lacking[0]))


def _in_a_linked_run(task: Task | None, wanted: Undo, origin: Origin | None, request: Request) -> int:
    tx, run, now = request.tx, request.run, request.now
    if task is None:
        raise UnknownTask(run.task, [])
    same = {name: getattr(run, name) for name in ("round", "code_digest", "code_changed", "version")}
    linked = wanted.model_copy(update={"of_run": (run.undo and run.undo.of_run) or run.id})
    prepared = Prepared(run.goal, runs.data(tx, run.id), run.unique_key)
    # The replay must put its questions to the same people. A guest is told of no run but their own.
    requester = request.actor if run.guest_origin else run.requester
    same |= {"forked_from": run.id, "undo": linked, "starter": request.actor}
    child = create(tx, task, prepared, requester, origin or run.origin, now, **same)
    copy_records(tx, run.id, child.id)
    runs.update(tx, child.id, position=run.position)
    runs.update(tx, run.id, undo=(elsewhere := wanted.model_copy(update={"in_run": child.id})))
    undo_state.announce(tx, run, now, elsewhere)
    return child.id
