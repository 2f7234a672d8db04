"""Cuts cards into the messages that are posted, in a plainer form once their platform has refused them."""

import html
from collections.abc import Collection, Iterable
from dataclasses import replace

from handrail.adapters.adapter import Adapter
from handrail.adapters.messages import Card
from handrail.adapters.shared.splitting import split_card
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.failed_posts import with_buttons_in_words
from handrail.storage.records.chats import Fallback

PLAIN_BYTES = 2500
"""The length may be what was refused, so a plain message is well within any platform's limit in any unit."""


def in_form(parts: Iterable[Card], fallbacks: Collection[Fallback], words: Words) -> list[Card]:
    """Returns the messages that these parts become. They are as many with their buttons as without."""
    if Fallback.PLAIN not in fallbacks:
        return list(parts)
    pieces = [
        replace(piece, plain=True) for part in parts for piece in split_card(part, limit=PLAIN_BYTES, measure=_size)
    ]
    return [with_buttons_in_words(words, piece) for piece in pieces] if Fallback.NO_BUTTONS in fallbacks else pieces


def as_one_message(adapter: Adapter, content: Card, fallbacks: Collection[Fallback], words: Words) -> Card:
    """Returns as much of the content as one message holds, with all its buttons."""
    first = in_form([replace(adapter.split(content)[0], buttons=())], fallbacks, words)[0]
    message = replace(first, buttons=content.buttons)
    return with_buttons_in_words(words, message) if Fallback.NO_BUTTONS in fallbacks else message


def plainer(part: Card) -> Fallback | None:
    """Returns the next thing to try for a message whose form has been refused."""
    return Fallback.PLAIN if not part.plain else Fallback.NO_BUTTONS if part.buttons else None


def _size(text: str) -> int:
    return len(html.escape(text, quote=False).encode())
