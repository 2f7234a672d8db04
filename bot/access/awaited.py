"""The people without whom a run cannot go on."""

from dataclasses import dataclass

from handrail.bot.access.people import People
from handrail.runtime.roles import MEMBER, OPERATOR, REQUESTER
from handrail.runtime.status import Summary, Wait
from handrail.storage.records.reviews import Review
from handrail.storage.records.runs import State


@dataclass(frozen=True)
class Awaited:
    """One thing that a run needs from people."""

    role: str
    accounts: list[str]
    """The accounts of those who could give it now. It is empty if nobody holds the role."""
    wait: Wait | None = None
    """The review or the question. It is None for a run that is blocked or held."""
    escalated_to: str | None = None

    @property
    def roles(self) -> list[str]:
        """`role` and, once a review or a takeover has escalated, its second role."""
        if self.wait and self.wait.review:
            return self.wait.review.roles
        return list(filter(None, [self.role, self.escalated_to]))


def awaited_by(run: Summary, people: People) -> list[Awaited]:
    if run.state in (State.BLOCKED, State.HELD):
        owner = run.owner or (run.releaser if run.unsettled else None)
        second = run.escalated_to if owner or run.state is State.HELD else None
        roles = list(filter(None, [OPERATOR, second]))
        is_still_theirs = owner and any(people.holds(owner, role) for role in roles)
        return [Awaited(OPERATOR, [owner] if owner and is_still_theirs else people.holders_of_any(roles), None, second)]
    found = []
    for wait in run.waiting_for:
        if review := wait.review:
            found.append(Awaited(review.role, deciders(people, review, run.requester), wait))
        elif question := wait.question:
            found.append(Awaited(question.by, holders(people, question.by, run.requester), wait))
    return found


def deciders(people: People, review: Review, requester: str) -> list[str]:
    """Returns the accounts of those who may decide the review, and have not approved it yet."""
    accounts = dict.fromkeys(account for role in review.roles for account in holders(people, role, requester))
    return other_than(people, list(accounts), *review.barred, *review.approvers)


def one_each(people: People, accounts: list[str]) -> list[str]:
    """Keeps only the first account of each person."""
    first: dict[str, str] = {}
    for account in accounts:
        first.setdefault(people.person_of(account), account)
    return list(first.values())


def other_than(people: People, accounts: list[str], *excluded: str) -> list[str]:
    """Leaves out these people, on every account that is linked to theirs."""
    persons = set(map(people.person_of, excluded))
    return [account for account in accounts if people.person_of(account) not in persons]


def holders(people: People, role: str, requester: str) -> list[str]:
    """Returns the accounts that have the role in a run of this requester's."""
    if role != REQUESTER:
        return people.holders_of(role)
    return [requester] if people.holds(requester, MEMBER) else []
