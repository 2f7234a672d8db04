"""The people without whom a run cannot go on."""

from dataclasses import dataclass

from handrail.bot.access.people import People
from handrail.runtime.roles import MEMBER, OPERATOR, REQUESTER
from handrail.runtime.status import Summary, Wait
from handrail.storage.records.runs import State


@dataclass(frozen=True)
class Awaited:
    """One thing that a run needs from people."""

    role: str
    accounts: list[str]
    """The accounts of those who could give it now. It is empty if nobody holds the role."""
    wait: Wait | None = None
    """The review or the question. It is None for a run that is blocked or held."""


def awaited_by(run: Summary, people: People) -> list[Awaited]:
    if run.state in (State.BLOCKED, State.HELD):
        owner = run.owner or (run.releaser if run.unsettled else None)
        operators = people.holders_of(OPERATOR)
        return [Awaited(OPERATOR, [owner] if owner and people.holds(owner, OPERATOR) else operators)]
    found = []
    for wait in run.waiting_for:
        if review := wait.review:
            accounts = _holders(people, review.role, run)
            barred = [] if review.role == REQUESTER else review.barred
            found.append(Awaited(review.role, other_than(people, accounts, *barred, *review.approvers), wait))
        elif question := wait.question:
            found.append(Awaited(question.by, _holders(people, question.by, run), wait))
    return found


def other_than(people: People, accounts: list[str], *excluded: str) -> list[str]:
    """Leaves out these people, on every account that is linked to theirs."""
    persons = set(map(people.person_of, excluded))
    return [account for account in accounts if people.person_of(account) not in persons]


def _holders(people: People, role: str, run: Summary) -> list[str]:
    if role != REQUESTER:
        return people.holders_of(role)
    return [run.requester] if people.holds(run.requester, MEMBER) else []
