"""What follows when calls leave the replay log, as they do in a rewind."""

from handrail.storage.tables import actions, evidence, reviews
from handrail.storage.transaction import Tx


def detach_from_log(tx: Tx, run_id: int) -> None:
    """Calls have left the replay log. Their actions are kept, and their evidence and reviews no longer count."""
    actions.keep_detached(tx, run_id)
    evidence.supersede_detached(tx, run_id)
    reviews.detach_from_log(tx, run_id)
