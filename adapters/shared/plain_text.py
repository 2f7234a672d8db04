"""Cards as plain text."""

import re

from handrail.adapters.messages import Card
from handrail.text import REPLACEMENT, well_formed

# Escape sequences in a task's text could rewrite the screen, or the window's title.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(REPLACEMENT, well_formed(text).replace("\r\n", "\n"))


def plain(card: Card) -> str:
    """Return the card's title and body, without its buttons."""
    return printable("\n".join(filter(None, [card.title, "\n\n".join(paragraph.text for paragraph in card.body)])))
