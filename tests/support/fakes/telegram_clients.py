"""Where Telegram's clients cut a text that is too long for one message. The server never delivers a longer one."""

import re

from tests.support.fakes.platform import utf16_length

LIMIT = 4096


def cut(text, client="android"):
    """Every client trims each part."""
    parts = []
    while (fits := text[:LIMIT] if client == "desktop" else _first_units(text)) != text:
        end = _CUTS[client](fits) or len(fits)
        parts, text = [*parts, text[:end]], text[end:]
    return [part.strip() for part in [*parts, text]] if parts else [text]


def _first_units(text):
    """The mobile clients count UTF-16 units, while Telegram Desktop counts a surrogate pair once."""
    fits = text[:LIMIT]
    while (excess := utf16_length(fits) - LIMIT) > 0:
        fits = fits[: -((excess + 1) // 2)]
    return fits


def _best_place(fits, since, *patterns):
    for pattern in patterns:
        if places := [match.end() for match in re.compile(pattern).finditer(fits, since)]:
            return places[-1]
    return None


_BREAKS = (r"\n\n", r"\n", r"\.\s", r"\s")
_CUTS = {
    # TextUtilities::CutPart in Telegram Desktop takes the best break in the second half.
    "desktop": lambda fits: _best_place(fits, LIMIT // 2, *_BREAKS),
    # breakChatInputText in Telegram for iOS takes the last line break or full stop, wherever it is.
    "ios": lambda fits: _best_place(fits, 0, r"[\n.]"),
    # A break in the last 300 units. This is inferred for Telegram for Android, from a program derived from it.
    "android": lambda fits: _best_place(fits, len(fits) - 300, *_BREAKS),
}
