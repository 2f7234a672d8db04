"""The writes of an action's own row, and who may make them."""

from handrail.runtime.errors import Overtaken
from handrail.storage.errors import StopAsked, StorageError
from handrail.storage.records.actions import ActionRecord, ActionState
from handrail.storage.tables import actions, messages, runs
from handrail.storage.transaction import Tx


def store_intent(action: ActionRecord, heard: int | None, tx: Tx) -> None:
    """Beside the check of the claim, which whatever voids an approval takes away."""
    if runs.is_stopping(tx, action.run_id):
        raise StopAsked
    if heard is not None and messages.count(tx, action.run_id) > heard:
        raise Overtaken
    if not actions.save(tx, action):
        raise StorageError(f"The receipt of {action.name} came in while it was being looked up.")


def store(action: ActionRecord, claim: int, own_attempt: int, tx: Tx) -> None:
    """Without the claim, only a receipt, or the end of one's own attempt while the row still awaits it."""
    if action.state is not ActionState.DONE and runs.claim_of(tx, action.run_id) != claim:
        awaited = {(each.key, each.attempts) for each in actions.alive_in(tx, action.run_id)}
        if (action.key, own_attempt) not in awaited:
            return
    if not actions.save(tx, action):
        actions.update(tx, action, occurrence=action.occurrence)


def write_off(tx: Tx, action: ActionRecord, now: float, *, is_dead: bool) -> None:
    """Its process has gone. One that is only known to be silent may be cut off or frozen, and still at it."""
    can_go_on = not is_dead and (action.may_linger or action.state is not ActionState.SENDING)
    # What it sent may be on its way until its timeout, and a thread may have outlived that until just now.
    actions.update(tx, action, alive=0, ended_at=None if can_go_on else action.ended_at and max(action.ended_at, now))
