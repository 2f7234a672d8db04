"""The conversation summary: who brought up which run, and when. It holds no run's state, so it cannot go stale."""

from handrail.bot.conversation.registry import COMMANDS
from handrail.bot.conversation.turn import Response, Turn
from handrail.storage.records.chats import Conversation, Topic

TOPICS_KEPT = 8


def after(turn: Turn, response: Response) -> Conversation:
    topics = turn.conversation.topics
    if response.run_id is not None:
        action = "run" if response.started else COMMANDS[turn.command.verb].topic
        command = action if response.acted else "about"
        new = Topic(at=turn.words.now, person=turn.incoming.sender, command=command, run_id=response.run_id)
        topics = [topic for topic in topics if topic.model_copy(update={"at": new.at}) != new] + [new]
    changes = {"language": turn.words.language, "topics": topics[-TOPICS_KEPT:], "last_inquiry": response.answered}
    person = turn.incoming.sender if turn.incoming.private else ""
    return turn.conversation.model_copy(update=changes | {"person": person})
