"""Sentences that notify the people whom they name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from handrail.adapters.messages import Mention, Text
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.marks import filled, joined, marked

MOST_MENTIONED = 50
"""This keeps a message under the platforms' limits on markup."""


def mentioning(words: Words, people: Sequence[str], key: str, /, **values: Any) -> Text:
    """Words a message whose `{names}` are these people."""
    named = replace(words, reader="")
    mentions = tuple(Mention(person, named.person(person)) for person in people[:MOST_MENTIONED])
    names = joined(map(marked, mentions), words("separator"))
    if len(people) > len(mentions):
        names = filled(words, "and_more", names=names, count=len(people) - len(mentions))
    return filled(words, key, names=names, **values)
