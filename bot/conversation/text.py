"""Small readers of typed text that the parser and the commands share."""

import re
import unicodedata
from collections.abc import Collection

from handrail.bot.conversation.phrases import pattern

PUNCTUATION = " ?!.,。…"
UNSPACED = pattern("{unspaced}")
"""One character of a script that has no spaces between its words."""

_SKIN_TONES = dict.fromkeys(range(0x1F3FB, 0x1F400))
_RUN_ID = re.compile(r"(?<![a-z0-9])r([0-9]{1,18})(?![a-z0-9])")
_LEADING_RUN_ID = pattern(r"[RrＲｒ](\d{1,18})(?:[\s:：,，]+|[.。!！]?$|(?=[?？]|{unspaced}))")
_CODE = re.compile(r"[A-Z0-9]{4}-[A-Z0-9]{4}")


def narrow(text: str) -> str:
    """Replace full-width and other variant characters with their ordinary forms."""
    return unicodedata.normalize("NFKC", text)


def fold(text: str) -> str:
    return narrow(text).casefold().translate(_SKIN_TONES)


def has_a_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] in "\"'“”‘’「" and text[-1] in "\"'“”‘’」" else text


def split_first_word(text: str) -> tuple[str, str]:
    first, *rest = re.split(r"[\s,，]+", text.strip(), maxsplit=1)
    return first, "".join(rest)


def split_leading_run(text: str) -> tuple[int | None, str]:
    match = _LEADING_RUN_ID.match(text)
    return (int(match[1]), text[match.end() :]) if match else (None, text)


def named_run(text: str) -> int | None:
    """Return the run that the text names, if it names exactly one."""
    numbers = named_runs(text)
    return numbers[0] if len(numbers) == 1 else None


def named_runs(text: str) -> list[int]:
    return list(dict.fromkeys(int(number) for number in _RUN_ID.findall(fold(text))))


def name_among(names: Collection[str], typed: str) -> str | None:
    """Find a name whatever the case, width or hyphens that it was typed with."""
    wanted = fold(typed).strip(PUNCTUATION + ":").replace("-", "_")
    return typed if typed in names else next((name for name in names if fold(name) == wanted), None)


def is_a_code(text: str) -> bool:
    """Whether the text is a pairing or linking code as the bot prints one: in capitals, and with its hyphen."""
    return bool(_CODE.fullmatch(text.strip()))
