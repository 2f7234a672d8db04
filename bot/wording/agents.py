"""Words an agent's progress and what its model says. The model's words are always marked as unverified."""

from handrail.bot.wording import budget
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import with_cut_off
from handrail.runtime.status import Status, Summary
from handrail.runtime.values.digests import digest_of_answer


def turn(words: Words, run: Summary) -> str:
    agent = run.position.agent
    if agent is None:
        return ""
    return words("agent.took", count=agent.turn) if agent.ended else words("agent.turn", turn=agent.turn)


def claim(words: Words, run: Summary) -> str:
    agent = run.position.agent
    said, cut_off = with_cut_off(words, agent.said if agent else "")
    return "\n".join(filter(None, [words("agent.says", text=clip(said, 200)), cut_off])) if said else ""


def missing(words: Words, run: Summary) -> str:
    agent = run.position.agent
    return words("agent.missing", names=words.names(agent.missing_servers)) if agent and agent.missing_servers else ""


def result_is_its_claim(status: Status) -> bool:
    """Whether the task has returned the model's last words as they are."""
    agent = status.position.agent
    return bool(
        agent and agent.said and isinstance(status.result, str) and status.result.strip().startswith(agent.said)
    )


def result_is_its_answer(status: Status) -> bool:
    """Whether every word of the result is the model's. A task may have added words of its own, or a person's."""
    agent, result = status.position.agent, status.result
    return bool(agent and isinstance(result, str) and agent.answer_digest == digest_of_answer(result))


def standing(words: Words, run: Summary) -> list[str]:
    """Says where the agent of a halted run had got to, and what it had spent."""
    agent = run.position.agent
    if agent is None:
        return []
    return [
        claim(words, run),
        "" if agent.ended else words("agent.unfinished"),
        missing(words, run),
        budget.line(words, run),
    ]
