"""Reads whom runs are to be assigned to, or taken from."""

import re
from collections.abc import Sequence

from handrail.adapters.messages import Card, Place
from handrail.adapters.registry import platforms
from handrail.bot.access.people import People, is_local
from handrail.bot.conversation.commands.base import Unreadable
from handrail.bot.conversation.named_people import called, one_each
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.text import fold, narrow
from handrail.bot.conversation.turn import Turn
from handrail.bot.wording.candidates import which_operator
from handrail.runtime.roles import MEMBER

_TO = pattern(r"^{to_a_person}\s*", re.IGNORECASE)
_MYSELF = pattern("{myself}")


def assignee(people: People, turn: Turn, text: str, roles: Sequence[str], command: str, **values: str) -> str | Card:
    """Read `me`, an id, a mention or the name of someone in these roles.

    If a name does not settle it, a card says why, and spells out the message `command` for each candidate.
    """
    sender, typed = turn.incoming.sender, _TO.sub("", narrow(text).strip(" .。"))
    if _MYSELF.fullmatch(fold(typed)):
        return sender
    account, operators = _as_an_id(fold(typed), sender), people.holders_of_any(roles)
    # An id comes first, so that nobody can be given a run by taking another's id for a name.
    if account and (":" in typed or people.given_to(account) or people.directory.entry(account)):
        return account
    named = one_each(people, called(people.directory, typed, operators), sender)
    others = called(people.directory, typed, people.holders_of(MEMBER))
    if len(named or others) == 1:
        return (named or others)[0]  # The runtime refuses anyone who is no operator.
    if account and not named and (re.search("[0-9]", typed) or is_local(account)):
        return account
    if not typed:
        raise Unreadable
    return which_operator(turn.words, typed, named or operators, command, have_the_name=bool(named), **values)


def _as_an_id(typed: str, sender: str) -> str | None:
    platform, _, native = typed.removeprefix("@").rpartition(":")
    if not re.fullmatch(r"[\w+.-]+", native):
        return None
    platform = platform.strip() or Place(sender).platform
    return f"{platform}:{known.normalise_id(native) if (known := platforms().get(platform)) else native}"
