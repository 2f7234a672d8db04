"""Who holds which role. Nobody who is not listed holds any."""

import getpass
import os
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from typing import Self

from handrail.adapters.messages import TERMINAL, Place
from handrail.adapters.registry import place_of
from handrail.bot.access.directory import Directory
from handrail.bot.access.display_names import may_mislead
from handrail.bot.settings.schema import Guests, Settings
from handrail.runtime.roles import LOCAL, MEMBER, OPERATOR, TOKEN, OpenRuns, StoredRoles, is_a_person
from handrail.storage.records.chats import MovedChat
from handrail.storage.tables import access, moved_chats
from handrail.storage.transaction import Tx

GUEST = "guest"
"""It is no role, but someone at a terminal can play a guest as they would a role."""


class People(StoredRoles):
    """The roles from the settings, plus those granted in chat. Any thread may ask, so it answers from memory."""

    def __init__(
        self,
        holders: Mapping[str, Collection[str]],
        channels: Mapping[str, str] | None = None,
        wanted: Iterable[str] = (),
        guests: Guests | None = None,
    ) -> None:
        """`wanted` are roles that tasks ask for, though nobody may hold them yet."""
        self.guest_platforms = guests.platforms if guests else []
        self.open_runs_of_guests = OpenRuns(guests.open_runs, guests.open_runs_in_all) if guests else OpenRuns(0, 0)
        self._blocks: dict[str, int] = {}
        self.fixed = [(role, person) for role, people in holders.items() for person in people]
        self.fixed_channels = {role: place_of(written) for role, written in (channels or {}).items()}
        self.moved_chats: dict[str, MovedChat] = {}
        self._named_roles = {*holders, *wanted}
        self.directory = Directory()
        self.revision = 0
        self._take([], {}, {})

    @classmethod
    def of(cls, settings: Settings, wanted: Iterable[str] = ()) -> Self:
        return cls(settings.roles, settings.channels, wanted, settings.guests)

    def load(self, tx: Tx) -> Self:
        """Read the grants, channels, linked accounts, blocks and moved chats again if they have changed."""
        if (revision := access.revision(tx)) != self.revision:
            self.moved_chats = moved_chats.every(tx)
            self._take(access.grants(tx), access.channels(tx), access.accounts(tx))
            self._blocks, self.revision = access.blocks(tx), revision
        return self

    def as_of(self, tx: Tx) -> Self:
        """Return a copy as this transaction sees it. The original is kept, since the transaction may be rolled back."""
        return copy(self).load(tx)

    @property
    def role_names(self) -> set[str]:
        return {MEMBER, OPERATOR, *self._named_roles, *self.channels}.union(*self._roles.values())

    def channel_of(self, role: str) -> list[Place]:
        """Return the role's channel with its topic, or nothing. `channels` has only the chats."""
        return [self._channels[role]] if role in self._channels else []

    def present_place(self, place: Place) -> Place:
        """Return where posts for this place go, which is elsewhere if its chat has moved."""
        move = self.moved_chats.get(place.chat)
        return Place(move.chat, move.thread(place.thread)) if move else place

    def person_of(self, account: str) -> str:
        """Return the one id that all of a person's linked accounts share."""
        return self._accounts.get(account, account)

    def accounts_of(self, account: str) -> list[str]:
        return sorted(other for other, person in self._accounts.items() if person == self.person_of(account))

    def is_guest(self, person: str) -> bool:
        return self.is_guest_or_blocked(person) and person not in self._blocks

    def is_blocked(self, person: str) -> bool:
        return self.block_of(person) is not None

    def block_of(self, person: str) -> int | None:
        """Return the id of the change that blocked this guest. A role from the settings outweighs a block."""
        return self._blocks[person] if person in self._blocks and self.is_guest_or_blocked(person) else None

    def blocked(self) -> list[str]:
        return list(filter(self.is_blocked, self._blocks))

    def is_guest_or_blocked(self, person: str) -> bool:
        if is_local(person):
            return bool(self.guest_platforms) and _role_played_by(person) == GUEST
        return Place(person).platform in self.guest_platforms and not self.given_to(person)

    def roles_of(self, person: str) -> frozenset[str]:
        if is_local(person) and self.is_guest_or_blocked(person):
            return frozenset()
        if role := _role_played_by(person):
            return frozenset({MEMBER, role})
        if is_local(person):
            return frozenset(self.role_names)
        # The HTTP server has checked a token by now.
        return self.given_to(person) | ({MEMBER} if person.startswith(TOKEN) else set())

    def given_to(self, person: str) -> frozenset[str]:
        """Return the roles that the settings or an operator gave this person."""
        return self._roles.get(person, frozenset())

    def was_given(self, person: str, role: str) -> bool:
        """Whether this exact role was given. `member` does not count if it is only implied by another role."""
        return (role, person) in self._given

    def holds(self, person: str, role: str) -> bool:
        return (is_local(person) and not _role_played_by(person)) or role in self.roles_of(person)

    def holders_of(self, role: str) -> list[str]:
        return [person for person, roles in self._roles.items() if role in roles and is_a_person(person)]

    def holders_of_any(self, roles: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(person for role in roles for person in self.holders_of(role)))

    def able_to_approve(self, role: str, but: Collection[str] = ()) -> list[str]:
        """Return one account for each person who holds the role, leaving out the people in `but`."""
        excluded = set(map(self.person_of, but))
        people = {self.person_of(account): account for account in reversed(self.holders_of(role))}
        return [account for person, account in reversed(people.items()) if person not in excluded]

    def is_told_by_name(self, person: str) -> bool:
        """Whether their name alone says who they are. A stranger's never does, and cannot spoil anyone else's."""
        name = self.directory.name_of(person)
        entries = filter(None, map(self.directory.entry, self.directory.known_as(name) | {person}))
        known = {self.person_of(each.person) for each in entries if each.has_held_a_role or self.given_to(each.person)}
        return known == {self.person_of(person)} and not may_mislead(name)

    def _take(self, granted: list[tuple[str, str]], channels: dict[str, str], accounts: dict[str, str]) -> None:
        roles: dict[str, frozenset[str]] = {}
        self._given = self.fixed + granted
        for role, person in self._given:
            roles[person] = roles.get(person, frozenset()) | {role, MEMBER}
        named = {role: place_of(written) for role, written in channels.items()} | self.fixed_channels
        self._channels = places = {role: self.present_place(place) for role, place in named.items()}
        self._roles, self._accounts = roles, accounts
        self.channels = {role: place.chat for role, place in places.items()}


def local_person() -> str:
    try:
        return f"{TERMINAL}:{getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have a number and no name
        return f"{TERMINAL}:{os.getuid()}"


def is_local(person: str) -> bool:
    """Whoever has a terminal here can edit the settings and the database, so no role is kept from them."""
    return person == LOCAL or person.startswith(f"{TERMINAL}:")


def playing(person: str, role: str, number: str = "") -> str:
    """Return the id of a terminal user who acts with that role alone. The id still shows who it was."""
    return f"{person}+{role}+{number}".removesuffix("+")


def player_of(person: str) -> str:
    """Return the terminal user who is playing this person, whose id is also that of the terminal's own chat."""
    return person.partition("+")[0]


def _role_played_by(person: str) -> str:
    return person.partition("+")[2].partition("+")[0] if is_local(person) else ""
