"""How a run stands, in one sentence, with the fact that someone would ask for next."""

from handrail.bot.access.awaited import awaited_by, one_each
from handrail.bot.wording import undo
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.marks import first_line, joined
from handrail.bot.wording.reviews import role_names
from handrail.bot.wording.status import awaited_event, cause, in_brief, in_whose_hands, state_with_age, wait_line
from handrail.runtime.roles import REQUESTER
from handrail.runtime.status import Summary, Wait
from handrail.storage.records.events import Event
from handrail.storage.records.runs import State

NAMED = 4
LONGEST_CAUSE = 200


def standing(words: Words, run: Summary, stop: Event | None = None) -> str:
    """`stop` is the event with which the run stopped, if it is at hand."""
    ago, why = words.ago(run.since), first_line(cause(words, run, LONGEST_CAUSE))
    if rolled_back := undo.state_name(words, run):
        return joined(
            " · ",
            [state_with_age(words, run) if run.state is State.CLOSED else rolled_back, why or in_brief(words, run)],
        )
    match run.state:
        case State.COMPLETED:
            return words("standing.completed" if run.verified else "standing.unverified", ago=ago)
        case State.FAILED:
            return words("standing.failed", ago=ago, cause=why)
        case State.BLOCKED:
            return words("standing.blocked", duration=words.since(run.since), cause=why)
        case State.CLOSED:
            return words("standing.closed", ago=ago, cause=why)
        case State.STOPPED if stop and stop.actor:
            return words.sentences(words("standing.stopped_by", who=words.person(stop.actor), ago=ago), why)
        case State.STOPPED:
            return words.sentences(words("standing.stopped", ago=ago), why)
        case State.WAITING if run.waiting_for:
            return waiting(words, run, people_first(run)[0])
        case State.RUNNING:
            brief = in_brief(words, run)
            return words("standing.running_at", brief=brief) if brief else words("standing.running")
    return " · ".join(filter(None, [state_with_age(words, run), in_whose_hands(words, run).partition("\n")[0]]))


def people_first(run: Summary) -> list[Wait]:
    return sorted(run.waiting_for, key=lambda wait: not (wait.review or wait.question))


def waiting(words: Words, run: Summary, wait: Wait) -> str:
    if wait.key:
        return words("standing.event", duration=words.since(wait.since), **awaited_event(words, wait))
    awaited = (
        next((each for each in awaited_by(run, words.listed) if each.wait == wait), None) if words.listed else None
    )
    if awaited is None:
        return wait_line(words, run, wait, timed=True).partition("\n")[0]
    accounts = one_each(words.listed, awaited.accounts) if words.listed else []
    who = words.any_of(accounts[:NAMED], len(accounts))
    if awaited.roles != [REQUESTER]:
        role = role_names(words, awaited.roles)
        who = words("in_brackets", name=who, detail=role) if accounts else words("standing.unheld", name=role)
    values = {"duration": words.since(wait.since), "who": who or words.person(run.requester)}
    if wait.question:
        return words("standing.question", question=clip(wait.question.text, 150), **values)
    needed = wait.review.quorum - len(wait.review.approvers) if wait.review else 1
    return words("standing.review", count=needed, **values)
