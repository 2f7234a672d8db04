"""What follows when calls leave the replay log, as they do in a rewind."""

from handrail.storage.tables import actions, evidence, reviews
from handrail.storage.transaction import Tx


def untie(tx: Tx, run_id: int) -> None:
    """Calls have left the replay log. Their actions are kept, and their evidence and reviews no longer count."""
    actions.keep_those_untied(tx, run_id)
    evidence.supersede_those_untied(tx, run_id)
    reviews.untie(tx, run_id)
