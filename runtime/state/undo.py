"""The beginning and the end of an undo, and what it covers. `calls/undo.py` carries it out."""

from typing import Literal

from pydantic import BaseModel

from handrail.runtime.ids import run_name
from handrail.runtime.state import cleanup
from handrail.runtime.state import resources as resource_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.notices import record_notice
from handrail.runtime.values.digests import digest_of
from handrail.storage.records.actions import ActionRecord, ActionState, SettledBy, UndoState
from handrail.storage.records.events import EventKind
from handrail.storage.records.resources import QueueState
from handrail.storage.records.runs import Cause, Reason, RunRecord, State, Undo
from handrail.storage.tables import actions, calls, runs
from handrail.storage.transaction import Tx

LISTED = 10

Note = Literal["", "no_undo", "attested", "earlier", "failed", "left", "in_doubt"]


class UndoItem(BaseModel):
    name: str
    key: str
    arguments: str
    note: Note = ""
    """Why it remains: it has no `undo`, only a person attested it, it is from before a rewind or a round, it failed
    partway, a person left it, or its reversal is in doubt. An undone one is `attested` if a person reversed it."""


class UndoList(BaseModel):
    count: int
    items: list[UndoItem]
    """The first ten, newest action first."""


class UndoStatus(BaseModel):
    """What an undo has reversed, has yet to reverse, and leaves in place. Before it begins, this is its plan."""

    by: str
    """The person who asked for it. It is empty if the task did."""
    reason: str
    check: str
    """The name of the check whose failure began it."""
    of_run: str | None
    """In a linked run, the run that it rolls back."""
    in_run: str | None
    """In a run that had ended, the linked run that rolls it back."""
    undone: UndoList
    pending: UndoList
    remaining: UndoList
    in_doubt: UndoList
    """The actions of unknown outcome. They are settled first, and reversed if they happened and can be."""

    @property
    def version(self) -> str:
        return digest_of([self.undone, self.pending, self.remaining, self.in_doubt])[:12]

    @property
    def is_whole(self) -> bool:
        return not (self.pending.count or self.remaining.count or self.in_doubt.count)


def by_a_relative(tx: Tx, run: RunRecord) -> UndoStatus | None:
    """A fork shares its parent's actions, so the undo of either reverses the other's too."""
    if not actions.count_undone(tx, run.id):
        return None
    relative = runs.get(tx, actions.latest_run_with_a_reversal(tx, runs.family_of(tx, run.id)) or run.id)
    undo = (relative.undo or Undo()).model_copy(update={"of_run": None, "in_run": relative.id})
    return status_of(tx, run, undo)


def status_of(tx: Tx, run: RunRecord, undo: Undo | None = None) -> UndoStatus:
    undo, pending = undo or run.undo or Undo(), actions.count_to_reverse(tx, run.id)
    unknown, failed = (
        [action for action in actions.in_state(tx, run.id, state) if not action.reverses]
        for state in (ActionState.UNKNOWN, ActionState.FAILED)
    )
    irreversible = actions.count_done(tx, run.id) - pending
    left = failed + (actions.irreversible(tx, run.id, LISTED) if irreversible else [])
    return UndoStatus(
        by=undo.by,
        reason=undo.reason,
        check=undo.check[0] if undo.check else "",
        of_run=run_name(undo.of_run) if undo.of_run else None,
        in_run=run_name(undo.in_run) if undo.in_run else None,
        undone=_listed(actions.count_undone(tx, run.id), actions.undone(tx, run.id, LISTED)),
        pending=_listed(pending, actions.to_reverse(tx, run.id, LISTED)),
        remaining=_listed(irreversible + len(failed), left),
        in_doubt=_listed(len(unknown), unknown),
    )


def begin(tx: Tx, run: RunRecord, now: float, undo: Undo) -> None:
    cleanup.release_attempts(tx, run, now)
    cleanup.give_up_the_rest(tx, run, now)
    resource_state.give_up(tx, run.id, now, lambda entry: entry.state is not QueueState.HELD)
    runs.update(tx, run.id, undo=undo, crashes=0, interrupted=None)
    run_state.carry_on(tx, run, now)
    announce(tx, runs.get(tx, run.id), now, undo)


def announce(tx: Tx, run: RunRecord, now: float, undo: Undo) -> None:
    record_notice(tx, run, EventKind.UNDO_BEGUN, now, undo.model_dump(exclude={"by", "origin"}), actor=undo.by)


def go_on(tx: Tx, run: RunRecord, now: float) -> None:
    """Ends an execution of an undo. The run is closed once there is nothing more to reverse."""
    cleanup.release_attempts(tx, run, now)
    if reason := cleanup.unattended_unknown(tx, run):
        run_state.halt(tx, run, now, State.BLOCKED, reason)
    elif actions.any_to_reverse(tx, run.id):
        run_state.replay_again(tx, run, now)
    else:
        name, occurrence = (run.undo and run.undo.check) or ("", 0)
        status = status_of(tx, run)
        counts = {"undone": status.undone.count, "remaining": status.remaining.count}
        detail = {"actor": status.by, "message": status.reason, **counts}
        run_state.close(tx, run, now, Reason(cause=Cause.ROLLED_BACK, name=name, occurrence=occurrence, detail=detail))


def forget(tx: Tx, run_id: int) -> int:
    """For a rewind or a fork, takes the replay log back to before the undone actions, and returns how many they are."""
    count = actions.count_undone(tx, run_id)
    if (sequence := actions.first_undone_after(tx, run_id)) is not None:
        calls.remove_since(tx, run_id, sequence)
    actions.detach_undone(tx, run_id)
    runs.update(tx, run_id, undo=None)
    return count


def _listed(count: int, found: list[ActionRecord]) -> UndoList:
    items = [UndoItem(name=it.name, key=it.key, arguments=it.arguments, note=_note_on(it)) for it in found[:LISTED]]
    return UndoList(count=count, items=items)


def _note_on(action: ActionRecord) -> Note:
    if action.state is ActionState.FAILED:
        return "failed"
    if action.undo is UndoState.ATTESTED or action.settled_by is SettledBy.PERSON:
        return "attested"
    if action.undo is UndoState.READY:
        return "earlier" if action.occurrence is None else ""
    notes: dict[UndoState, Note] = {UndoState.NONE: "no_undo", UndoState.LEFT: "left", UndoState.BEGUN: "in_doubt"}
    return notes.get(action.undo, "")
