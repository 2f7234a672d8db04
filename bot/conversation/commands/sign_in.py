"""Signing in: the first operator's code, a stranger's request for access, `whoami`, and the link to the console."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Card, Place, Text
from handrail.adapters.registry import id_of
from handrail.bot.access import tokens
from handrail.bot.access.tokens import Purpose
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import CommandSpec, Context
from handrail.bot.conversation.text import (
    fold,
    narrow,
)
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.delivery import settling
from handrail.bot.delivery.event_messages import addressed, outgoing
from handrail.bot.delivery.new_holders import show_what_waits
from handrail.bot.delivery.payloads import pack
from handrail.bot.delivery.recipients import recipients
from handrail.bot.wording import access as wording
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.mentions import closing
from handrail.runtime.roles import OPERATOR
from handrail.storage.records.refusals import Grounds, RefusalRecord
from handrail.storage.tables import access, outbox
from handrail.storage.tables.access import Change, Kind
from handrail.storage.transaction import Tx

REQUESTS_AN_HOUR = 20
"""The limit is for all strangers together, so that they cannot fill the operators' channel."""

_FILLER = pattern("{filler}")
_WITH = pattern("{with}")


def words_of(text: str) -> list[str]:
    """Split the text into words, without fillers such as "to" and "the"."""
    words = re.split(r"[\s,]+", narrow(text).strip(" .。!`"))
    return [word for word in words if word and not _FILLER.fullmatch(word.casefold())]


def parse_access(fits: Callable[[CommandLine, list[str]], bool], line: CommandLine) -> Command | None:
    """The words of the access commands are everyday words too, so the bot must be addressed and the rest must fit."""
    words = words_of(fold(line.rest))
    return line.command() if line.addressed and (line.explicit or not words or fits(line, words)) else None


def _is_like_a_code(line: CommandLine, words: list[str]) -> bool:
    return len(words) <= 2 and 6 <= len("".join(words)) <= 11 and not any(map(_WITH.fullmatch, fold(line.rest).split()))


async def redeem(
    context: Context, turn: Turn, purpose: Purpose, change_for: Callable[[str], Change | None]
) -> Response:
    """Use up a code. `change_for` is given the person whom it was issued to, and returns None to refuse it."""
    words, incoming = turn.words, turn.incoming

    def take(tx: Tx) -> Change | None:
        if done := access.made_by(tx, incoming.id):
            return done
        holder = tokens.redeem(tx, purpose, narrow(turn.command.rest), words.now)
        if change := None if holder is None else change_for(holder):
            access.apply(tx, change)
        return change

    if not context.code_attempts.admit(incoming.sender, turn.received_at):
        return Response(note(words("access.too_many_codes")), refused=RefusalRecord(Grounds.TOO_MANY_CODES))
    if (change := await context.store.write(take)) is None:
        return Response(note(words(f"access.bad_{purpose.key}_code")), refused=RefusalRecord(Grounds.WRONG_CODE))
    await context.store.quick_read(context.people.load)
    if purpose is not Purpose.PAIR:
        return Response(wording.done(words, change))
    return Response(wording.welcome(words), then=partial(follow_grant, context, turn, change))


def follow_grant(context: Context, turn: Turn, change: Change, tx: Tx) -> None:
    """Settles the person's request for access, and shows them what waits for their new role."""
    incoming, words = turn.incoming, turn.words
    settling.after_grant(tx, context.audiences, change)
    is_here = incoming.private and incoming.sender == change.subject
    chat = incoming.place.chat if is_here else change.subject
    if change.subject != incoming.sender:
        granted = wording.granted(replace(words, reader=change.subject), change)
        outbox.add(tx, outgoing(None, Place(chat), words, pack(granted)))
    show_what_waits(tx, change, chat, words)


async def _pair(context: Context, turn: Turn) -> Response:
    if not turn.command.rest.strip():
        return Response(note(turn.words("access.how_to_pair")))
    return await redeem(
        context, turn, Purpose.PAIR, lambda _: change_by(turn, Kind.PAIR, turn.incoming.sender, OPERATOR)
    )


async def _ask_for_access(context: Context, turn: Turn) -> Response:
    words, incoming = turn.words, turn.incoming
    if turn.viewer.roles:
        return Response(note(words("access.listed_already")))
    asked_at = context.access_requested_at
    for person in [person for person, at in asked_at.items() if words.now - at >= 3600]:
        del asked_at[person]
    if incoming.sender in asked_at or len(asked_at) >= REQUESTS_AN_HOUR:
        key = "access.asked_already" if incoming.sender in asked_at else "access.too_many_requests"
        return Response(note(words(key, person=incoming.sender)))
    asked_at[incoming.sender] = words.now
    told = note(words("access.asked"))
    # In a shared chat others may need the button, and a stranger must not be able to replace a card.
    lines = [words("person.unlisted", person=incoming.sender), words("settled.asked")]
    settled = "\n".join(lines) if incoming.private else ""
    return Response(told, settles=settled, then=partial(_ask_operators, context, turn))


def _ask_operators(context: Context, turn: Turn, tx: Tx) -> None:
    people, words = context.people, replace(turn.words, language=context.language, reader="")
    card, operators = wording.request(words, turn.incoming, people.role_names), people.holders_of(OPERATOR)
    for to in recipients(
        tx, context.audiences, None, people.channel_of(OPERATOR) or [*map(Place, operators)], operators
    ):
        outbox.add(tx, addressed(None, to, words, [closing(words, to.mentioned, "mention.access", card)]))


async def _console(context: Context, turn: Turn) -> Response:
    words, incoming = turn.words, turn.incoming
    if not (base := context.console_url()):
        return Response(note(words("access.no_console")))
    link = await context.store.write(lambda tx: sign_in_link(tx, base, incoming.sender, words.now))
    how = words("access.sign_in", duration=words.duration(Purpose.SIGN_IN.lifetime))
    return privately(turn, Card(body=(*paragraphs(how), Text(link, is_link=True))))


async def _whoami(context: Context, turn: Turn) -> Response:
    words, incoming = turn.words, turn.incoming
    accounts = context.people.accounts_of(incoming.sender)
    card = note(
        words("person.id", person=words.account(incoming.sender)),
        words("person.roles", roles=words.names([*map(words.role, sorted(turn.viewer.roles))])),
        words("person.linked", names=words("separator").join(map(words.account, accounts))) if accounts else "",
        words("person.chat", chat=incoming.place.chat),
        words("person.topic", topic=topic) if (topic := id_of(incoming.place)) != incoming.place.chat else "",
    )
    return Response(card)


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


COMMANDS = (
    CommandSpec("pair", _pair, partial(parse_access, _is_like_a_code), role=None),
    CommandSpec("join", _ask_for_access, button="", role=None),
    CommandSpec("console", _console),
    CommandSpec("whoami", _whoami),
)
