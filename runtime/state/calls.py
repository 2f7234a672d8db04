"""What follows when calls leave the replay log, as they do in a rewind."""

from handrail.runtime.state import actions as action_state
from handrail.storage.records.actions import ActionState
from handrail.storage.tables import actions, evidence, published_events, reviews
from handrail.storage.transaction import Tx


def detach_from_log(tx: Tx, run_id: int) -> None:
    """Follows up the removal of calls: their actions are kept, and their evidence and reviews no longer count."""
    actions.keep_detached(tx, run_id)
    for action in actions.in_state(tx, run_id, ActionState.UNCONFIRMED):
        if action.occurrence is None:
            action_state.retire(tx, action)
    evidence.supersede_detached(tx, run_id)
    reviews.detach_from_log(tx, run_id)
    published_events.give_back_detached(tx, run_id)
