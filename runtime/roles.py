from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Protocol, runtime_checkable

from handrail.runtime.errors import NotAllowed
from handrail.storage.records.runs import RunRecord
from handrail.storage.transaction import Tx

MEMBER = "member"
OPERATOR = "operator"
REQUESTER = "requester"
LOCAL = "local"
"""The actor when a program names none."""
TOKEN, SCHEDULE = "token:", "schedule:"
"""What the name of an actor that is no person starts with."""


class Roles(Protocol):
    def holds(self, person: str, role: str) -> bool:
        """Anyone who holds any role holds `member`."""


@runtime_checkable
class KnowsAccounts(Protocol):
    def person_of(self, account: str) -> str:
        """The same for all of one person's accounts."""

    def able_to_approve(self, role: str, but: Collection[str] = ()) -> list[str]: ...


class StoredRoles(ABC):
    """Roles that are kept in the database, of which a process has a copy that may be a moment old."""

    @abstractmethod
    def as_of(self, tx: Tx) -> Roles: ...


class Unrestricted:
    """For a program that opens the runtime itself, and so has the database in its hands anyway."""

    def holds(self, person: str, role: str) -> bool:
        return True


def as_of(tx: Tx, roles: Roles) -> Roles:
    """For a decision that commits in that transaction."""
    return roles.as_of(tx) if isinstance(roles, StoredRoles) else roles


def acts_as(roles: Roles, person: str, role: str, run: RunRecord) -> bool:
    """`requester` is no configured role: it is whoever started this run, for as long as they are listed."""
    if role == REQUESTER:
        return isinstance(roles, Unrestricted) or (person == run.requester and roles.holds(person, MEMBER))
    return roles.holds(person, role)


def person_of(roles: Roles, account: str) -> str:
    return roles.person_of(account) if isinstance(roles, KnowsAccounts) else account


def standing_in(role: str, run: RunRecord) -> str:
    """What a run would ask its requester, it asks the operators if that is a token or a schedule."""
    return OPERATOR if role == REQUESTER and not is_a_person(run.requester) else role


def is_a_person(actor: str) -> bool:
    """Whatever roles a token or a model is given, it never approves or takes over."""
    return bool(actor) and not actor.startswith((TOKEN, SCHEDULE, "model:"))


def require(allowed: bool, person: str, role: str) -> None:
    if not allowed:
        raise NotAllowed(person, role)
