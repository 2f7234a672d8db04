"""Says who a name may stand for, where the name alone does not settle it."""

from collections.abc import Sequence

from handrail.adapters.messages import Card
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import note, paragraphs

LISTED = 5


def which_person(words: Words, name: str, accounts: Sequence[str]) -> Card:
    shown = [f"• {words.account(account)}" for account in accounts[:LISTED]]
    return note(words("names.which", name=clip(name, 60)), *shown, _more(words, accounts), words("names.ask_again"))


def which_operator(
    words: Words, name: str, accounts: Sequence[str], command: str, *, have_the_name: bool, **values: str
) -> Card:
    why = words("names.several_operators" if have_the_name else "names.no_operator", name=clip(name, 60))
    return _with_commands(words, why, accounts, command, **values)


def id_needed(words: Words, name: str, accounts: Sequence[str], verb: str, role: str) -> Card:
    why = words("names.proves_nothing", name=clip(name, 60))
    return _with_commands(words, why, accounts, f"names.{verb}", rest=role)


def _with_commands(words: Words, why: str, accounts: Sequence[str], command: str, **values: str) -> Card:
    each = [[words.account(account), words(command, person=account, **values).strip()] for account in accounts[:LISTED]]
    return Card(body=paragraphs(why, *each, _more(words, accounts)))


def _more(words: Words, accounts: Sequence[str]) -> str:
    return words("names.more", count=len(accounts) - LISTED) if len(accounts) > LISTED else ""
