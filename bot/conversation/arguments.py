"""Values in order and `name=value` pairs, as people type them on a phone."""

import re
from collections.abc import Collection
from contextlib import suppress
from itertools import takewhile
from typing import Literal, NamedTuple

from handrail.adapters.messages import quotations_in, without_quotations
from handrail.bot.conversation.text import name_among
from handrail.bot.wording.catalogue import Words, clip

# Keyboards pick the opening or the closing form by context, and often pick the wrong one.
_QUOTES = {opening: family for family in ('"“”„＂', "'‘’＇", "`") for opening in family} | {"「": "」", "『": "』"}
_WORD = r"[^\W\d][\w＿－-]*"
_NAME = re.compile(rf"[-–—]{{0,2}}({_WORD})\s*[=＝]\s*")
_SEPARATOR = re.compile(r"[\s,，;；]*")
_NEXT_NAME = re.compile(rf"[,，;；]\s*{_WORD}\s*[=＝]")
_UNNAMED = re.compile(r"[^\s，；]*[^\s，；,;]")
_BLANK = re.compile("‹[^‹›]{1,20}›")
_HALF_WIDTH = {
    code: code - 0xFEE0
    for code in range(0xFF01, 0xFF5F)
    if chr(code - 0xFEE0).isalnum() or chr(code - 0xFEE0) in "./-_@+~"
}


class BadArguments(Exception):
    def __init__(self, kind: Literal["stray", "unclosed", "twice", "no_value", "too_many"], text: str) -> None:
        super().__init__(kind, text)
        self.kind = kind
        self.text = text

    def worded(self, words: Words) -> str:
        return words(f"start.{self.kind}", text=clip(self.text, 60))


class Unnamed(NamedTuple):
    """A value that was given without its name."""

    text: str
    is_quoted: bool
    start: int
    """Where it begins in the whole text."""


def parse_arguments(text: str, known: Collection[str]) -> dict[str, str]:
    arguments, unnamed = parse_values(text, known)
    if unnamed:
        raise BadArguments("stray", text[unnamed[0].start :])
    return arguments


def parse_values(text: str, known: Collection[str]) -> tuple[dict[str, str], list[Unnamed]]:
    """A quoted value is taken exactly. Elsewhere full-width letters and digits become ordinary ones."""
    arguments: dict[str, str] = {}
    unnamed: list[Unnamed] = []
    position = _skip_separators(text, 0)
    while position < len(text):
        if match := _NAME.match(text, position):
            name = _new_name(match[1], known, arguments)
            if match.end() == len(text) or (match[0][-1].isspace() and _NAME.match(text, match.end())):
                raise BadArguments("no_value", name)
            if _BLANK.match(text, match.end()):  # It was copied from the task's usage, and not filled in.
                raise BadArguments("no_value", name)
            arguments[name], end = _read_value(text, match.end(), name)
        elif text[position] in _QUOTES:
            value, end = _read_value(text, position, text[position:])
            unnamed.append(Unnamed(value, True, position))
        else:
            word = _UNNAMED.match(text, position)
            assert word, "a separator has just been skipped"
            unnamed.append(Unnamed(word[0].translate(_HALF_WIDTH).removesuffix("。"), False, position))
            end = word.end()
        position = _skip_separators(text, end)
    return arguments, unnamed


def apart_from_quotations(text: str) -> tuple[str, str]:
    """Return the sender's own values and the quoted lines. A line inside a value in quotes stays where it is."""
    with suppress(BadArguments):
        named, unnamed = parse_values(text, ())
        if ">" not in [*named.values(), *(each.text for each in unnamed)]:
            return text, ""
    return without_quotations(text), quotations_in(text)


def shell_arguments(words: list[str], known: Collection[str]) -> dict[str, str]:
    """The shell has dealt with spaces and quotes already, so each value is taken exactly. Those in order come first."""
    arguments = dict(zip(known, takewhile(lambda word: not _NAME.match(word), words), strict=False))
    for word in words[len(arguments) :]:
        if not (match := _NAME.match(word)):
            raise BadArguments("stray", word)
        arguments[_new_name(match[1], known, arguments)] = word[len(match[0].rstrip()) :]
    return arguments


def plain_value(text: str) -> str:
    """Read a value that is the whole of `text`. It needs no quotes, though it may have them."""
    text = text.strip()
    if (
        len(text) > 1
        and (closers := _QUOTES.get(text[0]))
        and text[-1] in closers
        and not set(closers) & set(text[1:-1])
    ):
        return text[1:-1]
    return text.translate(_HALF_WIDTH)


def _new_name(typed: str, known: Collection[str], given: Collection[str]) -> str:
    name = name_among(known, typed) or typed
    if name in given:
        raise BadArguments("twice", name)
    return name


def _read_value(text: str, start: int, name: str) -> tuple[str, int]:
    if closers := _QUOTES.get(text[start]):
        # A quote closes only at the end of a word, so that 'it's fine' is one value.
        closing = re.compile(rf"[{closers}](?=$|[\s,，;；])").search(text, start + 1)
        if not closing:
            raise BadArguments("unclosed", name)
        return text[start + 1 : closing.start()], closing.end()
    space = re.compile(r"\s|$").search(text, start)
    end = space.start() if space else len(text)
    following = _NEXT_NAME.search(text, start)
    # In a=1,b=2 the comma separates. In a URL's ?a=1;b=2 it does not.
    if (
        following
        and following.start() < end
        and ("=" not in text[start : following.start()] or following.start() == end - 1)
    ):
        end = following.start()
    return text[start:end].translate(_HALF_WIDTH).removesuffix("。"), end


def _skip_separators(text: str, position: int) -> int:
    match = _SEPARATOR.match(text, position)
    return match.end() if match else position
