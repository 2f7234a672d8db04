"""The conversation summary: who brought up which run, and when. It holds no run's state, so it cannot go stale."""

from handrail.bot.conversation.parser import Verb
from handrail.bot.conversation.turn import Response, Turn
from handrail.storage.records.chats import Conversation, Topic

TOPICS_KEPT = 8


def after(turn: Turn, outcome: Response) -> Conversation:
    topics = turn.conversation.topics
    if outcome.run_id is not None:
        command = "about"
        if outcome.acted:
            verb = turn.command.verb
            is_answer = verb in (Verb.ANSWER, Verb.CHOOSE)
            command = verb if verb in (Verb.RUN, Verb.RESUME, Verb.STOP) else Verb.ANSWER if is_answer else "steer"
            command = "wrote" if turn.command.plain and verb is Verb.OTHER else command
            command = Verb.RUN if outcome.started else command
        new = Topic(at=turn.words.now, person=turn.incoming.sender, command=command, run_id=outcome.run_id)
        topics = [topic for topic in topics if topic.model_copy(update={"at": new.at}) != new] + [new]
    return turn.conversation.model_copy(update={"language": turn.words.language, "topics": topics[-TOPICS_KEPT:]})
