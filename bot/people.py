"""Who holds which role. Nobody who is not listed holds any."""

import getpass
from collections.abc import Collection, Mapping

from handrail.adapters.terminal import PLATFORM as TERMINAL
from handrail.runtime.roles import LOCAL, MEMBER, OPERATOR, TOKEN, is_a_person


class People:
    def __init__(self, holders: Mapping[str, Collection[str]]) -> None:
        self._holders = holders
        self._roles: dict[str, frozenset[str]] = {}
        for role, people in holders.items():
            for person in people:
                self._roles[person] = self._roles.get(person, frozenset()) | {role, MEMBER}

    def roles_of(self, person: str) -> frozenset[str]:
        if role := _role_played_by(person):
            return frozenset({MEMBER, role})
        if is_local(person):
            return frozenset({MEMBER, OPERATOR, *self._holders})
        # The HTTP server has checked a token by now.
        return self.given_to(person) | ({MEMBER} if person.startswith(TOKEN) else set())

    def given_to(self, person: str) -> frozenset[str]:
        """By the settings."""
        return self._roles.get(person, frozenset())

    def holds(self, person: str, role: str) -> bool:
        return (is_local(person) and not _role_played_by(person)) or role in self.roles_of(person)

    def holders_of(self, role: str) -> list[str]:
        return [person for person, roles in self._roles.items() if role in roles and is_a_person(person)]


def local_person() -> str:
    return f"{TERMINAL}:{getpass.getuser()}"


def is_local(person: str) -> bool:
    """Whoever has a terminal here can edit the settings and the database, so no role is kept from them."""
    return person == LOCAL or person.startswith(f"{TERMINAL}:")


def playing(person: str, role: str, number: str = "") -> str:
    """Someone at a terminal who acts as a holder of that role alone. The records still show who it was."""
    return f"{person}+{role}+{number}".removesuffix("+")


def _role_played_by(person: str) -> str:
    return person.partition("+")[2].partition("+")[0] if is_local(person) else ""
