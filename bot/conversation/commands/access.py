"""Roles, their channels and linked accounts, from chat. What the settings say is not changed from here."""

import re
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from functools import partial

from handrail.adapters.adapter import Platform
from handrail.adapters.messages import Card, Message, Place, Press
from handrail.adapters.registry import chat_or_topic, id_of, normalise_id, platforms
from handrail.bot.access import tokens
from handrail.bot.access.tokens import Purpose
from handrail.bot.conversation.command import CommandLine
from handrail.bot.conversation.commands.sign_in import (
    change_by,
    follow_grant,
    parse_access,
    privately,
    redeem,
    words_of,
)
from handrail.bot.conversation.named_people import called
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import TAG, CommandSpec, Context
from handrail.bot.conversation.text import UNSPACED, fold, is_a_code, name_among, narrow
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording import access as wording
from handrail.bot.wording.candidates import id_needed
from handrail.bot.wording.catalogue import Words, role_called
from handrail.bot.wording.layout import note, tag_of
from handrail.bot.wording.settled import by_grant
from handrail.runtime.roles import MEMBER, OPERATOR, REQUESTER
from handrail.storage.records.refusals import Grounds, RefusalRecord
from handrail.storage.tables import access
from handrail.storage.tables.access import Change, Kind
from handrail.storage.transaction import Tx

SHOWN_CHANGES = 5

_OFF = pattern("{off}")
_MYSELF = pattern("{myself}")
_PLATFORM_AND_ID = re.compile(r"([a-z]+)[:.](.+)", re.IGNORECASE)


class Refused(Exception):
    def __init__(self, key: str, **values: str) -> None:
        self.key = f"access.{key}"
        self.values = values

    def worded(self, words: Words) -> str:
        values = {key: words.account(value) if key == "person" else value for key, value in self.values.items()}
        return words(self.key, **values)


def is_about_someone(line: CommandLine, words: list[str]) -> bool:
    """A word that only resembles an id counts too, so that its writer is shown how to write one."""
    forms = ["@", r"[a-z]+:[^\s/]", "[0-9]{4,}$", *(rf"{name}\." for name in platforms())]
    forms += [f"{prefix}0[a-z0-9]+$" for each in platforms().values() for prefix in each.person_id_prefixes if prefix]
    like_an_id = re.compile("|".join(forms), re.IGNORECASE)
    names_someone = line.mentions or any(_MYSELF.fullmatch(word) or like_an_id.match(word) for word in words)
    return len(words) <= 6 and names_someone


def _may_name_someone(line: CommandLine, words: list[str]) -> bool:
    """A name changes nothing, but its writer is told what to send. Where words have no spaces, one marks a command."""
    is_set_apart = bool(UNSPACED.match(line.word) and line.separator) and len(words) <= 2
    return is_about_someone(line, words) or is_set_apart or line.is_a_members_name(" ".join(words))


def _fits_grant(line: CommandLine, words: list[str]) -> bool:
    return _may_name_someone(line, words) or (len(words) <= 3 and (role_called(words[-1]) or words[-1]) in line.roles)


def _fits_link(line: CommandLine, words: list[str]) -> bool:
    return is_about_someone(line, words) or is_a_code(fold(line.rest).upper())


def _fits_channel(_: CommandLine, words: list[str]) -> bool:
    return len(words) == 1 or (len(words) == 2 and bool(_OFF.fullmatch(words[1]) or ":" in words[1]))


def people_and_rest(text: str, sender: str, mentions: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the people named by id, by a mention or as `me`, and the other words."""
    people, rest = [], []
    for word in words_of(text):
        if person := _typed_id(word):
            people.append(person)
        elif _MYSELF.fullmatch(word.casefold()):
            people.append(sender)
        elif not word.startswith("@"):
            rest.append(word)
    # Where an @name comes with no id, `mentions` holds whoever was replied to, who may be someone else.
    platform = platforms().get(Place(sender).platform)
    if platform and not platform.mentions_have_ids and (people or "@" in narrow(text)):
        mentions = ()
    return list(dict.fromkeys([*people, *mentions])), rest


def _typed_id(word: str) -> str | None:
    """Read `platform:id`, or `platform.id` as a button writes it. The id is checked later, to say what is wrong."""
    if not (match := _PLATFORM_AND_ID.fullmatch(word)) or not (platform := platforms().get(match[1].lower())):
        return None
    is_an_id = re.fullmatch(f"[a-z0-9]+|{platform.person_id.pattern}", match[2], re.IGNORECASE)
    return normalise_id(f"{match[1]}:{match[2]}") if is_an_id else None


def named_in(turn: Turn) -> tuple[list[str], list[str]]:
    mentions = turn.incoming.mentions if isinstance(turn.incoming, Message) else ()
    return people_and_rest(turn.command.rest, turn.incoming.sender, mentions)


async def _list_roles(context: Context, turn: Turn) -> Response:
    changes = await context.store.quick_read(partial(access.latest, limit=SHOWN_CHANGES))
    return Response(wording.roles(turn.words, context.people, changes))


async def _link(context: Context, turn: Turn) -> Response:
    """Any member may link their own accounts with a code. Linking accounts by their ids is for operators."""
    if not named_in(turn)[0]:
        async with context.access_lock:
            return await _link_own(context, turn)
    if OPERATOR not in turn.viewer.roles:
        refused = RefusalRecord(Grounds.NO_ROLE, role=OPERATOR)
        return Response(note(turn.words("access.operators_only")), refused=refused)
    return await _change(context, turn)


async def _change(context: Context, turn: Turn) -> Response:
    async with context.access_lock:  # Without it the last two operators could both step down.
        return await _apply(context, turn)


async def _apply(context: Context, turn: Turn) -> Response:
    words, incoming = turn.words, turn.incoming
    # After a crash the change may have been made already, with nobody told of it.
    change = await context.store.quick_read(partial(access.made_by, request_id=incoming.id))
    try:
        change = change or (_channel_change if turn.command.verb == "channel" else _person_change)(context, turn)
    except Refused as refusal:
        why = note(refusal.worded(words), words("control.nothing_changed"))
        return Response(_ids_for_a_name(context, turn) or why)
    is_by_card = isinstance(incoming, Press) and change.kind is Kind.GRANT
    if is_by_card and await context.store.quick_read(partial(access.was_revoked, account=change.subject)):
        return Response(note(words("access.revoked_since", person=change.subject, role=change.object)))
    is_new_role = change.kind is Kind.GRANT and change.object not in {*context.people.role_names, "reviewer"}
    await context.store.write(partial(_apply_once, change))
    await context.store.quick_read(context.people.load)
    done = wording.done(words, change, is_new_role)
    if change.kind is not Kind.GRANT:
        return Response(done)
    settled = by_grant(replace(words, reader=""), change)
    return Response(done, settles=settled, then=partial(follow_grant, context, turn, change))


def _ids_for_a_name(context: Context, turn: Turn) -> Card | None:
    """A name alone never gives or takes a role, so this shows what to send for each person who has it."""
    (named, rest), directory = named_in(turn), context.people.directory
    if named or turn.command.verb not in ("grant", "revoke"):
        return None
    typed = words_of(turn.command.rest.replace("@", " "))
    # Those who hold a role come first, so that strangers who copy a name cannot crowd them out.
    known = [entry.person for entry in sorted(directory.entries(), key=lambda entry: not entry.has_held_a_role)]
    readings = [(typed, "")] * (turn.command.verb == "revoke") + [(typed[:-1], role) for role in rest[-1:]]
    for name, role in readings:
        if accounts := called(directory, " ".join(name), known):
            return id_needed(turn.words, " ".join(name), accounts, turn.command.verb, role)
    return None


def _person_change(context: Context, turn: Turn) -> Change:
    named, rest = named_in(turn)
    verb, people = turn.command.verb, context.people
    # Any other word may be a name, or a "not", and a guess here would give someone a role.
    roles_named = {"grant": (1,), "revoke": (0, 1)}.get(verb, (0,))
    is_a_question = "?" in fold(turn.command.rest)
    if len(named) != (2 if verb == "link" else 1) or len(rest) not in roles_named or is_a_question:
        raise Refused(f"usage_{verb}")
    for account in named:
        require_person(context, account)
    person = named[0]
    if verb == "link":
        return change_by(turn, Kind.LINK, *named)
    if verb == "unlink":
        if not people.accounts_of(person):
            raise Refused("not_linked", person=person)
        return change_by(turn, Kind.UNLINK, person)
    role = _role(context, turn, rest[0]) if rest else ""
    if verb == "grant":
        if people.is_blocked(person):
            raise Refused("unblock_first", person=person)
        if people.was_given(person, role):
            raise Refused("holds_already", person=person, role=role)
        return change_by(turn, Kind.GRANT, person, role)
    return _revoke(context, turn, person, "" if role == MEMBER else role)


def _revoke(context: Context, turn: Turn, person: str, role: str) -> Change:
    """With no role given, it revokes every role."""
    people = context.people
    if not people.holds(person, role or MEMBER):
        raise Refused("does_not_hold", person=person, role=role or MEMBER)
    for fixed in (each for each, holder in people.fixed if holder == person and role in ("", each)):
        raise Refused("fixed_role", person=person, role=fixed)
    if role in ("", OPERATOR) and people.holders_of(OPERATOR) == [person]:
        raise Refused("last_operator")
    return change_by(turn, Kind.REVOKE, person, role)


def _channel_change(context: Context, turn: Turn) -> Change:
    words = words_of(turn.command.rest)
    if not 0 < len(words) <= 2 or (len(words) == 1 and turn.incoming.private):
        raise Refused("usage_channel")
    role, chat = _role(context, turn, words[0]), words[1] if words[1:] else id_of(turn.incoming.place)
    if role in context.people.fixed_channels:
        raise Refused("fixed_channel", role=role)
    if _OFF.fullmatch(fold(chat)):
        if role not in context.people.channels:
            raise Refused("has_no_channel", role=role)
        return change_by(turn, Kind.NO_CHANNEL, role)
    chat = normalise_id(chat)
    _require_id(context, chat, lambda platform: chat_or_topic(platform).pattern)
    return change_by(turn, Kind.CHANNEL, role, chat)


def _role(context: Context, turn: Turn, word: str) -> str:
    known = context.people.role_names
    if isinstance(turn.incoming, Press):
        if (tagged := next((role for role in known if tag_of(role) == word), None)) is None:
            raise Refused("usage_grant")
        return tagged
    if role := name_among(known, word):
        return role
    word = role_called(word) or word
    if word in known:
        return word
    if close := get_close_matches(typed := fold(word), known, 1, 0.8):
        raise Refused("did_you_mean", typed=typed, role=close[0])
    if typed == REQUESTER or not re.fullmatch(r"[\w-]{1,40}", typed):
        raise Refused("no_such_role", typed=typed[:40], names=turn.words.names([*map(turn.words.role, sorted(known))]))
    return typed


def require_person(context: Context, typed: str) -> None:
    _require_id(context, typed, _person_pattern)


def _person_pattern(platform: Platform) -> str:
    return f"(?=(?:{'|'.join(platform.person_id_prefixes)}).)(?:{platform.person_id.pattern})"


def _require_id(context: Context, typed: str, pattern_of: Callable[[Platform], str]) -> None:
    place = Place(typed)
    if not (platform := platforms().get(place.platform)) or not re.fullmatch(pattern_of(platform), place.native_id):
        raise Refused("no_id", typed=typed[:60])
    if place.platform not in context.platforms:
        raise Refused("no_platform", platform=place.platform)


async def _link_own(context: Context, turn: Turn) -> Response:
    """The code proves that one person has both accounts."""
    words, sender = turn.words, turn.incoming.sender

    def link(other: str) -> Change | None:
        return change_by(turn, Kind.LINK, other, sender) if other != sender else None

    if turn.command.rest.strip():
        return await redeem(context, turn, Purpose.LINK, link)
    code = await context.store.write(lambda tx: tokens.issue(tx, Purpose.LINK, sender, words.now))
    card: Card = note(words("access.link_code", code=code, duration=words.duration(Purpose.LINK.lifetime)))
    return privately(turn, card)


def _apply_once(change: Change, tx: Tx) -> None:
    if not access.made_by(tx, change.request_id or ""):
        access.apply(tx, change)


_for_operators = partial(CommandSpec, handler=_change, role=OPERATOR, refusal="access.operators_only")
_role_change = partial(_for_operators, parse=partial(parse_access, _fits_grant), usage_beats_question=True)
COMMANDS = (
    _for_operators("roles", handler=_list_roles, parse=partial(parse_access, lambda line, words: False)),
    _role_change("grant", button=rf"[a-z]+\.[0-9a-z]+ {TAG}", usage="access.usage_grant"),
    _role_change("revoke", usage="access.usage_revoke"),
    _for_operators("channel", parse=partial(parse_access, _fits_channel), usage="access.usage_channel"),
    _for_operators("unlink", parse=partial(parse_access, _may_name_someone), usage="access.usage_unlink"),
    CommandSpec("link", _link, partial(parse_access, _fits_link), usage="access.usage_link"),
)
