"""Who may do what: the built-in roles, and what the runtime needs to know about people."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import NamedTuple, Protocol, runtime_checkable

from handrail.runtime.errors import NotAllowed
from handrail.storage.records.runs import RunRecord
from handrail.storage.transaction import Tx

MEMBER = "member"
OPERATOR = "operator"
REQUESTER = "requester"
LOCAL = "local"
"""The actor of a request for which a program names none."""
TOKEN, SCHEDULE = "token:", "schedule:"
"""The name of an actor that is an API token or a schedule starts with one of these."""


class Roles(Protocol):
    def holds(self, person: str, role: str) -> bool:
        """Whether the person has the role. Anyone who has any role also has `member`."""


@runtime_checkable
class KnowsAccounts(Protocol):
    def person_of(self, account: str) -> str:
        """Returns an id that is the same for all of one person's accounts."""

    def able_to_approve(self, role: str, but: Collection[str] = ()) -> list[str]: ...


class OpenRuns(NamedTuple):
    """The most unfinished runs that one guest may have, and all together."""

    each: int
    in_all: int


@runtime_checkable
class AdmitsGuests(Protocol):
    @property
    def open_runs_of_guests(self) -> OpenRuns: ...

    def is_blocked(self, person: str) -> bool:
        """Whether they would be a guest, had an operator not blocked them."""

    def is_guest(self, person: str) -> bool:
        """Whether they have no role, and may all the same start the tasks that are open to guests."""


class StoredRoles(ABC):
    """Roles that are kept in the database, of which a process has a copy that may be a moment old."""

    @abstractmethod
    def as_of(self, tx: Tx) -> Roles: ...


class Unrestricted:
    """Gives everyone every role. It suits a program that opens the runtime itself, and so has the database anyway."""

    def holds(self, person: str, role: str) -> bool:
        return True


def as_of(tx: Tx, roles: Roles) -> Roles:
    """Returns the roles as this transaction sees them, so that a decision cannot rest on a revoked one."""
    return roles.as_of(tx) if isinstance(roles, StoredRoles) else roles


def acts_as(roles: Roles, person: str, role: str, run: RunRecord) -> bool:
    """Whether the person has the role for this run. `requester` means whoever started it, while they are listed."""
    if role == REQUESTER:
        return isinstance(roles, Unrestricted) or (person == run.requester and roles.holds(person, MEMBER))
    return roles.holds(person, role)


def operating_roles(run: RunRecord) -> list[str]:
    """Returns `operator` and, once the run's latest takeover has escalated, its second role."""
    return [OPERATOR, run.hold.escalated_to] if run.hold and run.hold.escalated_to else [OPERATOR]


def operates(roles: Roles, person: str, run: RunRecord) -> bool:
    """Whether the person may do to this run what an operator may."""
    return is_a_person(person) and any(roles.holds(person, role) for role in operating_roles(run))


def is_guest(roles: Roles, person: str) -> bool:
    return isinstance(roles, AdmitsGuests) and roles.is_guest(person)


def is_blocked(roles: Roles, person: str) -> bool:
    return isinstance(roles, AdmitsGuests) and roles.is_blocked(person)


def is_its_guest(roles: Roles, person: str, run: RunRecord) -> bool:
    """Whether the person started this run as a guest, and is still let in as one."""
    return run.guest_origin is not None and person == run.requester and is_guest(roles, person)


def role_among(roles: Roles, person: str, wanted: Iterable[str], run: RunRecord) -> str | None:
    """Returns the first of the wanted roles that the person has for this run."""
    return next((role for role in wanted if acts_as(roles, person, role, run)), None)


def person_of(roles: Roles, account: str) -> str:
    return roles.person_of(account) if isinstance(roles, KnowsAccounts) else account


def standing_in(role: str, run: RunRecord) -> str:
    """Returns the role to ask. The operators stand in for a requester that is a token or a schedule."""
    return OPERATOR if role == REQUESTER and not is_a_person(run.requester) else role


def reviewing_role(role: str, run: RunRecord) -> str:
    """Does as `standing_in`, and also has the operators stand in for a guest, who may answer but never approve."""
    return OPERATOR if role == REQUESTER and run.guest_origin else standing_in(role, run)


def is_a_person(actor: str) -> bool:
    """Whether the actor is a person. A token, schedule or model never approves or takes over, whatever its roles."""
    return bool(actor) and not actor.startswith((TOKEN, SCHEDULE, "model:"))


def require(allowed: bool, person: str, role: str) -> None:
    if not allowed:
        raise NotAllowed(person, role)
