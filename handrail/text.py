"""Makes text valid Unicode where it enters, and shortens it. Every layer may import this, and it imports none."""

import re
from typing import Any

REPLACEMENT = "\ufffd"

_JSON_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)
# Escape sequences in a task's text could rewrite the screen, or the window's title.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def scrub(text: str) -> str:
    """Replaces lone surrogates and NULs, which neither a platform nor a database takes."""
    return well_formed(text).replace("\0", REPLACEMENT)


def well_formed(text: str) -> str:
    """Joins the halves of each surrogate pair, and replaces any half that is alone. NULs stay.

    A half comes from JSON that was cut inside an emoji, or stands for an undecodable byte in a file's name, an argument
    or the environment.
    """
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text


def well_formed_json(text: str) -> str:
    """Does what `well_formed` does to JSON text, in which a half may also be an escape that pydantic refuses."""
    return _JSON_ESCAPE.sub(lambda escape: REPLACEMENT if escape[1] else escape[0], well_formed(text))


def scrub_json(value: Any) -> Any:
    """Applies `scrub` to every string and key of a value that is made of dicts, lists and tuples."""
    if isinstance(value, str):
        return scrub(value)
    if isinstance(value, dict):
        return {scrub_json(key): scrub_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [scrub_json(item) for item in value]
    return value


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(REPLACEMENT, well_formed(text).replace("\r\n", "\n"))


def shortened(text: str, limit: int) -> str:
    """Cuts a text to at most `limit` characters. The mark keeps what is left of a web address from becoming a link."""
    return text if len(text) <= limit else text[: limit - 1] + "…"
