"""Every change of an action's state, and who may store one.

An action's state is what Handrail promises about a write to the outside world, so it changes only here, and only
along `TRANSITIONS`. The functions named `mark_…` change the record in hand, and leave storing it to the caller, who
commits it together with the call's own record. The functions that take `tx` first store their change themselves.
"""

import json
from dataclasses import replace
from typing import Any

from handrail.runtime.base.names import without_items
from handrail.runtime.errors import Overtaken
from handrail.storage.errors import StopAsked, StorageError
from handrail.storage.records.actions import ActionRecord, ActionState, SettledBy, UndoState
from handrail.storage.secrets import for_people
from handrail.storage.tables import actions, messages, notices, runs
from handrail.storage.transaction import Tx

BRIEF_CHARACTERS = 500

NOT_APPLIED, UNCONFIRMED, SENDING = ActionState.NOT_APPLIED, ActionState.UNCONFIRMED, ActionState.SENDING
UNKNOWN, FAILED, SKIPPED, DONE = ActionState.UNKNOWN, ActionState.FAILED, ActionState.SKIPPED, ActionState.DONE

TRANSITIONS: dict[ActionState, set[ActionState]] = {
    NOT_APPLIED: {SENDING, UNCONFIRMED, SKIPPED, UNKNOWN, DONE},
    UNCONFIRMED: {SENDING, NOT_APPLIED, SKIPPED, DONE},
    SENDING: {NOT_APPLIED, UNKNOWN, FAILED, DONE},
    UNKNOWN: {SENDING, NOT_APPLIED, SKIPPED, FAILED, DONE},
    FAILED: {UNKNOWN, DONE},
    SKIPPED: {NOT_APPLIED, DONE},
    DONE: set(),
}
"""An action begins as not applied. Every state leads to done, since a late receipt outranks anyone's word. Unknown
leads to sending only for an idempotent action, whose second attempt carries the same key."""


def mark(action: ActionRecord, state: ActionState) -> None:
    if state is not action.state and state not in TRANSITIONS[action.state]:
        raise ValueError(f"An action cannot go from {action.state} to {state}.")
    action.state = state


def mark_sending(action: ActionRecord, must_end_at: float | None, timed_by: float) -> None:
    _mark_unsettled(action, SENDING)
    action.attempts, action.alive, action.ended_at, action.timed_by = action.attempts + 1, True, must_end_at, timed_by


def mark_not_sent(action: ActionRecord, before: ActionRecord) -> None:
    """Takes back `mark_sending`, for an attempt that was never made."""
    mark(action, UNKNOWN if before.state is UNKNOWN else NOT_APPLIED)
    action.alive, action.ended_at, action.attempts = False, before.ended_at, before.attempts
    action.settled_by, action.actor = before.settled_by, before.actor


def mark_unconfirmed(action: ActionRecord) -> None:
    _mark_unsettled(action, UNCONFIRMED)


def mark_settled(action: ActionRecord, state: ActionState, by: SettledBy, actor: str = "") -> None:
    mark(action, state)
    action.settled_by, action.actor = by, actor


def mark_done(action: ActionRecord, receipt: str, by: SettledBy, *, brief: Any = None, actor: str = "") -> None:
    mark_settled(action, DONE, by, actor)
    action.receipt, action.error = receipt, None
    shown = for_people(receipt if brief is None else json.dumps(brief))
    action.brief = shown if len(shown) <= BRIEF_CHARACTERS else json.dumps(shown[:BRIEF_CHARACTERS] + "…")


def store_intent(action: ActionRecord, heard: int | None, tx: Tx) -> None:
    """Stores the intent to send, unless a stop or a message came first. The same commit checks the fencing token."""
    if runs.is_stopping(tx, action.run_id):
        raise StopAsked
    if heard is not None and messages.count(tx, action.run_id) > heard:
        raise Overtaken
    if action.reverses and actions.get(tx, action.run_id, action.reverses).undo is not UndoState.READY:
        raise StorageError(f"A fork has begun {action.name} meanwhile.")
    if not _save(tx, action):
        raise StorageError(f"The receipt of {action.name} came in while it was being looked up.")


def store(action: ActionRecord, fencing_token: int, own_attempt: int, tx: Tx) -> None:
    """Stores the action. A worker that has lost the run may store only a receipt, or how its own attempt ended."""
    if action.state is not DONE and runs.fencing_token_of(tx, action.run_id) != fencing_token:
        awaited = {(each.key, each.attempts) for each in actions.alive_in(tx, action.run_id)}
        if (action.key, own_attempt) not in awaited:
            return
    if not _save(tx, action):
        actions.update(tx, action, occurrence=action.occurrence)


def store_late(tx: Tx, action: ActionRecord, now: float) -> None:
    """Stores the outcome of an attempt that outlived its execution."""
    _save(tx, replace(action, at=now))


def store_versions(action: ActionRecord, tx: Tx) -> None:
    actions.update(tx, action, versions_after=action.versions_after)


def end_attempt(tx: Tx, action: ActionRecord, now: float) -> None:
    actions.update(tx, action, alive=0, ended_at=now)


def move(tx: Tx, action: ActionRecord, state: ActionState, **values: Any) -> None:
    mark(action, state)
    actions.update(tx, action, state=state, **values)


def attest(tx: Tx, action: ActionRecord, state: ActionState, receipt: str, actor: str) -> None:
    """Stores what a person says became of the action. If it is already done, that can only correct its receipt."""
    if action.state is UNCONFIRMED:
        actions.release_namesakes(tx, action)
    elif action.state is FAILED:
        mark(action, UNKNOWN)
    if state is DONE:
        mark_done(action, receipt, SettledBy.PERSON, actor=actor)
    else:
        mark_settled(action, state, SettledBy.PERSON, actor)
    if not _save(tx, action):
        actions.update(tx, action, receipt=action.receipt, brief=action.brief, actor=actor)


def release_unconfirmed(tx: Tx, run_id: int) -> None:
    """Marks unconfirmed actions as not applied, so that nobody is asked about them. A run that goes on sends them."""
    for action in actions.in_state(tx, run_id, UNCONFIRMED):
        move(tx, action, NOT_APPLIED)


def take_back_releases(tx: Tx, run_id: int) -> None:
    """Makes released actions wait again, because the run's new owner may yet do them by hand."""
    for action in actions.in_state(tx, run_id, NOT_APPLIED):
        if action.released and action.occurrence is not None:
            move(tx, action, UNCONFIRMED, released=0, settled_by="", actor=action.actor if action.attempts else "")


def retire(tx: Tx, action: ActionRecord, **values: Any) -> None:
    """Drops an unapplied action that no call will send. If an attempt was made, its record stays."""
    if action.attempts:
        move(tx, action, NOT_APPLIED, occurrence=None, **values)
    else:
        actions.remove(tx, action)


def copy_to_fork(tx: Tx, parent_id: int, fork_id: int) -> None:
    """Gives a fork its parent's actions, except those still to be sent, so that the two never send under one key."""
    actions.copy_run(tx, parent_id, fork_id)
    for action in actions.in_state(tx, fork_id, NOT_APPLIED, UNCONFIRMED):
        retire(tx, action, kept=0)


def forget_arguments(tx: Tx, run_id: int) -> None:
    """Keeps the run's kept actions from matching any call by their arguments."""
    for action in actions.unclaimed(tx, run_id):
        actions.update(tx, action, digest="")


def set_digest(tx: Tx, kept: ActionRecord, digest: str) -> None:
    actions.update(tx, kept, digest=digest)


def set_code(tx: Tx, kept: ActionRecord, code_digest: str) -> None:
    """Says which code a kept action belongs to. Any other code that could repeat it must ask a person first."""
    actions.update(tx, kept, code_digest=code_digest)


def tell_apart(tx: Tx, action: ActionRecord, suspects: list[ActionRecord]) -> None:
    """Records a person's word that the action repeats none of these kept ones."""
    for kept in suspects:
        actions.update(tx, kept, unlike=[*kept.unlike, without_items(action.name)])


def write_off(tx: Tx, action: ActionRecord, now: float, *, is_dead: bool) -> None:
    """Records that the process making the attempt has gone. Unless `is_dead`, it may be frozen and go on later."""
    can_go_on = not is_dead and (action.may_linger or action.state is not SENDING)
    # What it sent may be on its way until its timeout, and a thread may have outlived that until just now.
    actions.update(tx, action, alive=0, ended_at=None if can_go_on else action.ended_at and max(action.ended_at, now))


def _save(tx: Tx, action: ActionRecord) -> bool:
    """Does as `actions.save` does. A reversal's progress shows on its action in every run that has a copy of that."""
    before = actions.find(tx, action.run_id, action.key) if action.reverses else None
    if (is_saved := actions.save(tx, action)) and action.reverses and _undo_by(action) is not _undo_by(before):
        actions.set_undo(tx, family := runs.family_of(tx, action.run_id), action.reverses, _undo_by(action))
        notices.add_moves(tx, family)
    return is_saved


def _undo_by(reversal: ActionRecord | None) -> UndoState:
    if reversal is None or reversal.state in (NOT_APPLIED, UNCONFIRMED):
        return UndoState.READY
    if reversal.state is DONE:
        return UndoState.ATTESTED if reversal.settled_by is SettledBy.PERSON else UndoState.DONE
    return UndoState.LEFT if reversal.state is SKIPPED else UndoState.BEGUN


def _mark_unsettled(action: ActionRecord, state: ActionState) -> None:
    # If there was an attempt, the actor stays on record as the person who said that it did not take effect.
    mark_settled(action, state, SettledBy.NOBODY, action.actor if action.attempts else "")
