"""Which addresses Telegram links by itself, and which it can be told to link.

It ignores a `url` entity, and finds addresses by rules of its own, which take in any Chinese that follows one. A
`text_link` entity fixes the ends, but some apps ask before they open it, so it is used only where that is needed.
"""

import re

_PORT = r"(?::(?:[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?"
_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_USUAL = re.compile(rf"https?://(?:{_LABEL}\.)+[a-z]{{2,63}}{_PORT}(?:[/?#][\w.~:/?#@!$&+,;=%-]*[\w/=])?/?", re.ASCII)
_OPENING = re.compile(r"""(?<![^ \n])[(\["']?""")
_CLOSING = re.compile(r"""[.,:;!?)\]"']*+(?![^ \n])""")
_TARGET = re.compile(rf"https?://[\w-]+(?:\.[\w-]+)+{_PORT}(?:[/?#].*)?", re.IGNORECASE)


def is_found_by_telegram(text: str, start: int, end: int) -> bool:
    """Whether it surely finds an address with just these ends. It then finds no name or command inside."""
    is_opened = any((found := _OPENING.match(text, at)) and found.end() == start for at in (start, max(start - 1, 0)))
    return bool(is_opened and _USUAL.fullmatch(text, start, end) and _CLOSING.match(text, end))


def is_taken_as_a_target(address: str) -> bool:
    """A link to a host with no dot, such as localhost, would have the whole message refused."""
    return bool(_TARGET.fullmatch(address))
