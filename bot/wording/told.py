"""What became of a message that was given to a run."""

from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.ways_out import RESUMABLE
from handrail.runtime.status import Status
from handrail.storage.records.actions import ActionOutcome
from handrail.storage.records.reviews import ReviewState


def what_became_of_it(words: Words, run: Status, *, listens: bool) -> list[str]:
    """`run` is as it was just before."""
    agent = run.position.agent
    when = "not_listening" if not listens else "agent" if agent and not agent.ended else "task"
    voided = [review.name for review in run.reviews if review.for_tool and review.state is ReviewState.OPEN]
    sending = [action.name for action in run.actions if action.outcome is ActionOutcome.IN_FLIGHT]
    return [
        words(f"told.{when}", run=run.id),
        words("told.voided", names=words.names(voided)) if voided else "",
        words("told.sending", names=words.names(sending)) if sending else "",
        words("told.at_rest", state=words(f"state.{run.state}"), run=run.id) if run.state in RESUMABLE else "",
    ]
