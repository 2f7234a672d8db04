"""Roles, their channels and linked accounts, from chat. What the settings say is not changed from here."""

import asyncio
import re
from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches
from functools import partial

from handrail.adapters.messages import Card, Message, Place, Press
from handrail.bot.access import tokens
from handrail.bot.access.people import People
from handrail.bot.access.tokens import Purpose
from handrail.bot.conversation import access_words
from handrail.bot.conversation.commands.sign_in import Joining, change_by, privately
from handrail.bot.conversation.parser import Verb, fold, name_among
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording import access as wording
from handrail.bot.wording.layout import note, tag_of
from handrail.runtime.roles import MEMBER, OPERATOR, REQUESTER
from handrail.storage.store import Store
from handrail.storage.tables import access
from handrail.storage.tables.access import Change, Kind
from handrail.storage.transaction import Tx

SHOWN_CHANGES = 5
_OFF = ("off", "关闭", "關閉")


class Refused(Exception):
    def __init__(self, key: str, **values: str) -> None:
        self.key = f"access.{key}"
        self.values = values


class Granting:
    def __init__(self, store: Store, people: People, joining: Joining, platforms: Collection[str]) -> None:
        self._store = store
        self._people = people
        self._joining = joining
        self._platforms = platforms
        self._one_at_a_time = asyncio.Lock()

    async def apply(self, turn: Turn) -> Response:
        async with self._one_at_a_time:  # or the last two operators could both step down
            return await self._apply(turn)

    async def _apply(self, turn: Turn) -> Response:
        words, verb, incoming = turn.words, turn.command.verb, turn.incoming
        mentions = incoming.mentions if isinstance(incoming, Message) else ()
        named, rest = access_words.people_and_rest(turn.command.rest, incoming.sender, mentions)
        if verb is Verb.LINK and not named:
            return await self._link_own(turn)
        if OPERATOR not in turn.viewer.roles:
            return Response(note(words("access.operators_only")))
        if verb is Verb.ROLES:
            changes = await self._store.quick_read(partial(access.latest, limit=SHOWN_CHANGES))
            return Response(wording.roles(words, self._people, changes))
        try:
            change = self._channel(turn) if verb is Verb.CHANNEL else self._about(turn, named, rest)
        except Refused as refusal:
            return Response(note(words(refusal.key, **refusal.values), words("control.nothing_changed")))
        is_by_card = isinstance(incoming, Press) and change.kind is Kind.GRANT
        if is_by_card and await self._store.quick_read(partial(access.was_revoked, account=change.subject)):
            return Response(note(words("access.revoked_since", person=change.subject, role=change.object)))
        is_new_role = change.kind is Kind.GRANT and change.object not in {*self._people.role_names, "reviewer"}
        await self._store.write(partial(_apply_once, change))
        await self._store.quick_read(self._people.load)
        is_news = change.kind is Kind.GRANT and change.subject != incoming.sender
        theirs = wording.granted(replace(words, reader=change.subject), change)
        return Response(wording.done(words, change, is_new_role), elsewhere=((change.subject, theirs),) * is_news)

    def _about(self, turn: Turn, named: list[str], rest: list[str]) -> Change:
        verb, people = turn.command.verb, self._people
        # Any other word may be a name, or a "not", and a guess here would give someone a role.
        roles_named = {Verb.GRANT: (1,), Verb.REVOKE: (0, 1)}.get(verb, (0,))
        is_a_question = "?" in fold(turn.command.rest)
        if len(named) != (2 if verb is Verb.LINK else 1) or len(rest) not in roles_named or is_a_question:
            raise Refused(f"usage_{verb}")
        for account in named:
            self._require_platform(account, r"telegram:[0-9]+|slack:[UW][A-Z0-9]+")
        person = named[0]
        if verb is Verb.LINK:
            return change_by(turn, Kind.LINK, *named)
        if verb is Verb.UNLINK:
            if not people.accounts_of(person):
                raise Refused("not_linked", person=person)
            return change_by(turn, Kind.UNLINK, person)
        role = self._role(turn, rest[0]) if rest else ""
        if verb is Verb.GRANT:
            if people.was_given(person, role):
                raise Refused("holds_already", person=person, role=role)
            return change_by(turn, Kind.GRANT, person, role)
        return self._revoke(turn, person, "" if role == MEMBER else role)

    def _revoke(self, turn: Turn, person: str, role: str) -> Change:
        """With no role, every one."""
        people = self._people
        if not people.holds(person, role or MEMBER):
            raise Refused("does_not_hold", person=person, role=role or MEMBER)
        for fixed in (each for each, holder in people.fixed if holder == person and role in ("", each)):
            raise Refused("fixed_role", person=person, role=fixed)
        if role in ("", OPERATOR) and people.holders_of(OPERATOR) == [person]:
            raise Refused("last_operator")
        return change_by(turn, Kind.REVOKE, person, role)

    def _channel(self, turn: Turn) -> Change:
        words = access_words.words_of(turn.command.rest)
        if not 0 < len(words) <= 2 or (len(words) == 1 and turn.incoming.private):
            raise Refused("usage_channel")
        role, chat = self._role(turn, words[0]), words[1] if words[1:] else turn.incoming.place.chat
        if role in self._people.fixed_channels:
            raise Refused("fixed_channel", role=role)
        if fold(chat) in _OFF:
            if role not in self._people.channels:
                raise Refused("has_no_channel", role=role)
            return change_by(turn, Kind.NO_CHANNEL, role)
        chat = f"{Place(chat).platform.lower()}:{Place(chat).native_id.upper()}"
        self._require_platform(chat, r"telegram:-?[0-9]+|slack:[A-Z0-9]+")
        return change_by(turn, Kind.CHANNEL, role, chat)

    def _role(self, turn: Turn, word: str) -> str:
        known = self._people.role_names
        if isinstance(turn.incoming, Press):
            if (tagged := next((role for role in known if tag_of(role) == word), None)) is None:
                raise Refused("usage_grant")
            return tagged
        if role := name_among(known, word):
            return role
        if close := get_close_matches(typed := fold(word), known, 1, 0.8):
            raise Refused("did_you_mean", typed=typed, role=close[0])
        if typed == REQUESTER or not re.fullmatch(r"[\w-]{1,40}", typed):
            raise Refused("no_such_role", typed=typed[:40], names=turn.words.names(sorted(known)))
        return typed

    def _require_platform(self, account: str, pattern: str) -> None:
        if not re.fullmatch(pattern, account):
            raise Refused("no_id", typed=account[:60])
        if Place(account).platform not in self._platforms:
            raise Refused("no_platform", platform=Place(account).platform)

    async def _link_own(self, turn: Turn) -> Response:
        """The code proves that one person has both accounts."""
        words, sender = turn.words, turn.incoming.sender

        def link(other: str) -> Change | None:
            return change_by(turn, Kind.LINK, other, sender) if other != sender else None

        if turn.command.rest.strip():
            return await self._joining.redeem(turn, Purpose.LINK, link)
        code = await self._store.write(lambda tx: tokens.issue(tx, Purpose.LINK, sender, words.now))
        card: Card = note(words("access.link_code", code=code, duration=words.duration(Purpose.LINK.lifetime)))
        return privately(turn, card)


def _apply_once(change: Change, tx: Tx) -> None:
    if not access.made_by(tx, change.request_id or ""):
        access.apply(tx, change)
