"""Reads a value as a person types it."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable
from math import isfinite
from typing import Any

from handrail.runtime.values.codec import Codec, OnChange, Unstorable
from handrail.runtime.values.shapes import Shape

# Programs rely on these words in `runtime.answer`, so they must work without the bot and its locale folders.
_YES = "yes,y,true,ok,okay,yep,yeah,sure,yes please,go ahead,确认,確認,同意,是,是的,对,對,好,好的,要,可以,👍"
_NO = "no,n,false,nope,no thanks,否,不,不是,不要,不用,👎"
_BOOLEANS = dict.fromkeys(_YES.split(","), True) | dict.fromkeys(_NO.split(","), False)
_SKIN_TONES = "".join(map(chr, range(0x1F3FB, 0x1F400)))
_BARE_ADDRESS = re.compile(r"([a-z0-9-]+\.)+[a-z]{2,}(:[0-9]+)?([/?#]\S*)?", re.IGNORECASE)
_STRAIGHT_QUOTES = str.maketrans("“”", '""')


def accept_as_boolean(words: Iterable[str], meaning: bool) -> None:
    """Accept more words for yes or for no in this process. A word that is already known keeps its meaning."""
    for word in words:
        _BOOLEANS.setdefault(_fold(word), meaning)


def encode_given(codec: Codec, value: Any, on_change: OnChange | None = None) -> tuple[str, Any]:
    """Return the JSON to store and the value that it reads back as. Raise `Unstorable` if the value does not fit."""
    if isinstance(value, str) and codec.shape.kind in ("path", "folder", "file"):
        value = os.path.expanduser(value) if value.isprintable() else value
    elif isinstance(value, str) and codec.shape.kind != "text":
        value = _interpret(codec.shape, unicodedata.normalize("NFKC", value).strip())
    elif isinstance(value, str) and _BARE_ADDRESS.fullmatch(value) and not _fits(codec, value):
        # Chat clients show example.com/a as a link, so its writer takes it for a whole address.
        value = f"https://{value}" if _fits(codec, f"https://{value}") else value
    stored, value = codec.round_trip(value, on_change)
    if isinstance(value, float) and not isfinite(value):
        raise Unstorable("it must be a finite number")
    return stored, value


def matching_choice(shape: Shape, text: str) -> list[Any]:
    """Return a list of the one choice, or the yes or no, that `text` names. The list is empty if it names none."""
    word = _fold(text)
    if shape.kind == "boolean":
        word = word.rstrip(_SKIN_TONES)
        return [_BOOLEANS[word]] if word in _BOOLEANS else []
    matches = [choice for choice in shape.choices if str(choice) == text] or [
        choice for choice in shape.choices if _fold(str(choice)) == word
    ]
    return matches if len(matches) == 1 else []


def _fits(codec: Codec, value: str) -> bool:
    try:
        codec.round_trip(value, None)
    except Unstorable:
        return False
    return True


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".!。")


def _interpret(shape: Shape, text: str) -> Any:
    if shape.kind in ("boolean", "choice"):
        return next(iter(matching_choice(shape, text)), text)
    if shape.kind == "list" and not text.startswith("["):
        return [item.strip() for item in re.split("[,、]", text) if item.strip()]
    if shape.kind in ("list", "json"):
        try:
            return json.loads(text.translate(_STRAIGHT_QUOTES))
        except (ValueError, RecursionError):
            raise Unstorable("Input should be valid JSON") from None
    if shape.kind == "date" and (parts := re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)[日号號]?", text)):
        return f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}"
    if shape.kind in ("date", "datetime") and not re.match(r"\d{4}-", text):
        # pydantic would read 20260301 as a count of seconds.
        raise Unstorable("Input should start with YYYY-MM-DD")
    if shape.kind in ("integer", "number") and text.casefold().lstrip("+-") in ("nan", "inf", "infinity"):
        raise Unstorable("Input should be a finite number")
    return text
