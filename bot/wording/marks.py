"""Builds paragraphs whose mentions and times know their places, so that no name can be taken for other words."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from uuid import uuid4

from handrail.adapters.messages import LocalTime, Mention, Text
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.timed import Timed, paragraph

_STAND_IN = uuid4().hex
"""No text from outside can contain it."""


def marked(mention: Mention) -> Text:
    """Return a text that is only this mention."""
    return Text(mention.label, mentions=(replace(mention, start=0),))


def joined(pieces: Iterable[Text | str], separator: str = "") -> Text:
    """Join the pieces that are not empty, keeping their mentions and times."""
    text, mentions, times = "", list[Mention](), list[LocalTime]()
    for piece in (paragraph(each) if isinstance(each, str) else each for each in pieces):
        text += separator if text and piece.text else ""
        mentions += [replace(each, start=len(text) + _start(each, piece)) for each in piece.mentions]
        times += [replace(each, start=len(text) + _start(each, piece)) for each in piece.times]
        text += piece.text
    return Text(text, mentions=tuple(mentions), times=tuple(times))


def filled(words: Words, key: str, /, **values: Any) -> Text:
    """Word a message, keeping the mentions and times of each value that is a `Text`."""
    texts = {name: value for name, value in values.items() if isinstance(value, Text)}
    texts |= {name: paragraph(value) for name, value in values.items() if isinstance(value, Timed)}
    # A stand-in keeps the first and last character of its text, because those decide the spaces around it.
    stand_ins = {
        name: each.text and f"{each.text[0]}{_STAND_IN}{name}{_STAND_IN}{each.text[-1]}" for name, each in texts.items()
    }
    pieces = re.split(rf".{_STAND_IN}(\w+?){_STAND_IN}.", words(key, **values | stand_ins), flags=re.DOTALL)
    return joined(texts[piece] if position % 2 else piece for position, piece in enumerate(pieces))


def _start(mark: Mention | LocalTime, text: Text) -> int:
    return text.text.find(mark.label) if mark.start is None else mark.start
