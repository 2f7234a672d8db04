"""Getting in: the first operator's code, a stranger's request, and a link to the console."""

import unicodedata
from collections.abc import Callable
from dataclasses import replace

from handrail.adapters.messages import Card, Text
from handrail.bot.access import tokens
from handrail.bot.access.people import People
from handrail.bot.access.tokens import Purpose
from handrail.bot.conversation.limits import MessageRate
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording import access as wording
from handrail.bot.wording.layout import note, paragraphs
from handrail.runtime.roles import OPERATOR
from handrail.storage.store import Store
from handrail.storage.tables import access
from handrail.storage.tables.access import Change, Kind
from handrail.storage.transaction import Tx

CODES_A_MINUTE = 3
REQUESTS_AN_HOUR = 20
"""From all strangers together, who must not be able to fill the operators' channel."""


class Joining:
    def __init__(self, store: Store, people: People, language: str, console_url: Callable[[], str]) -> None:
        self._store = store
        self._people = people
        self._language = language
        self._console_url = console_url
        self._guesses = MessageRate(CODES_A_MINUTE)
        self._asked_at: dict[str, float] = {}

    def turn_away(self, turn: Turn) -> Response:
        words = turn.words
        unlisted = words("person.unlisted", person=turn.incoming.sender)
        if not self._people.holders_of(OPERATOR):
            return Response(note(unlisted, words("access.how_to_pair")))
        return Response(note(unlisted, buttons=(words.command_button("join"),)))

    async def redeem(self, turn: Turn, purpose: Purpose, change_for: Callable[[str], Change | None]) -> Response:
        """`change_for` is given whom the code was for, and may refuse it."""
        words, incoming = turn.words, turn.incoming

        def take(tx: Tx) -> Change | None:
            if done := access.made_by(tx, incoming.id):
                return done
            holder = tokens.redeem(tx, purpose, unicodedata.normalize("NFKC", turn.command.rest), words.now)
            if change := None if holder is None else change_for(holder):
                access.apply(tx, change)
            return change

        if not self._guesses.admit(incoming.sender, turn.received_at):
            return Response(note(words("access.too_many_codes")))
        if (change := await self._store.write(take)) is None:
            return Response(note(words(f"access.bad_{purpose.key}_code")))
        await self._store.quick_read(self._people.load)
        return Response(wording.welcome(words) if purpose is Purpose.PAIR else wording.done(words, change))

    async def pair(self, turn: Turn) -> Response:
        if not turn.command.rest.strip():
            return Response(note(turn.words("access.how_to_pair")))
        return await self.redeem(
            turn, Purpose.PAIR, lambda _: change_by(turn, Kind.PAIR, turn.incoming.sender, OPERATOR)
        )

    def ask_for_access(self, turn: Turn) -> Response:
        words, incoming = turn.words, turn.incoming
        if turn.viewer.roles:
            return Response(note(words("access.listed_already")))
        self._asked_at = {person: at for person, at in self._asked_at.items() if words.now - at < 3600}
        if incoming.sender in self._asked_at or len(self._asked_at) >= REQUESTS_AN_HOUR:
            key = "access.asked_already" if incoming.sender in self._asked_at else "access.too_many_requests"
            return Response(note(words(key, person=incoming.sender)))
        self._asked_at[incoming.sender] = words.now
        card = wording.request(replace(words, language=self._language, reader=""), incoming, self._people.role_names)
        channel = self._people.channels.get(OPERATOR)
        chats = [channel] if channel else self._people.holders_of(OPERATOR)
        return Response(note(words("access.asked")), elsewhere=tuple((chat, card) for chat in chats))

    async def sign_in(self, turn: Turn) -> Response:
        words, incoming = turn.words, turn.incoming
        if not (base := self._console_url()):
            return Response(note(words("access.no_console")))
        link = await self._store.write(lambda tx: sign_in_link(tx, base, incoming.sender, words.now))
        how = words("access.sign_in", duration=words.duration(Purpose.SIGN_IN.lifetime))
        return privately(turn, Card(body=(*paragraphs(how), Text(link, is_link=True))))


def sign_in_link(tx: Tx, base: str, person: str, now: float) -> str:
    return f"{base}/console/sign-in?pass={tokens.issue(tx, Purpose.SIGN_IN, person, now)}"


def privately(turn: Turn, card: Card) -> Response:
    if turn.incoming.private:
        return Response(card)
    return Response(note(turn.words("access.sent_privately")), elsewhere=((turn.incoming.sender, card),))


def change_by(turn: Turn, kind: Kind, subject: str, other: str = "") -> Change:
    incoming = turn.incoming
    return Change(
        at=turn.words.now, actor=incoming.sender, kind=kind, subject=subject, object=other, request_id=incoming.id
    )
