"""Resources and their queues."""

from handrail.bot.wording.catalogue import Words, clip
from handrail.runtime.status import Summary, Wait
from handrail.storage.records.runs import State


def queueing(words: Words, wait: Wait, *, timed: bool) -> str:
    """Words a wait for a resource. A card omits the holders and the queue, which change while its run stands still."""
    name = clip(words.name(wait.name), 60)
    if wait.deadlocked:
        return words("resource.stuck", name=name, others=words.names([holder.id for holder in wait.holders]))
    if not timed:
        return words("wait.resource", name=name)
    holders = [
        words("resource.holder", run=holder.id, state=words(f"state.{holder.state}"))
        if holder.state in (State.BLOCKED, State.HELD, State.STOPPING)
        else holder.id
        for holder in wait.holders
    ]
    return words("resource.queueing", name=name, holders=words.names(holders), place=wait.place)


def holding(words: Words, run: Summary) -> str:
    return words("resource.holds", names=words.names([*map(words.name, run.resources)])) if run.resources else ""


def how_to_free(words: Words, run: Summary) -> str:
    if not run.resources or run.stopping or run.state not in (State.BLOCKED, State.HELD):
        return ""
    return words("resource.how_to_free", run=run.id, name=run.resources[0])
