"""Cards as Block Kit. Rich text is used because Slack parses nothing inside its text elements."""

import html
import re
from typing import Any

from handrail.adapters.messages import Button, Card, Text
from handrail.adapters.shared import mentions
from handrail.adapters.shared.splitting import PARAGRAPH_BREAK, PLACEHOLDER, clip, scrub, split_card, utf16_length

Block = dict[str, Any]

TEXT_LIMIT = 4000
"""This is the limit of `chat.update`. Posting allows more, but any post may be edited later."""
BUTTON_LABEL_LIMIT = 75
BUTTONS_PER_BLOCK = 25

_READ_AS_AN_ESCAPE = re.compile("&(?=amp;|lt;|gt;)")


def split(card: Card) -> list[Card]:
    return split_card(card, limit=TEXT_LIMIT, measure=lambda text: utf16_length(_escape(text)))


def notification(part: Card) -> str:
    """The top-level `text`, for notifications and screen readers.

    Slack does not say in what unit it counts, so this copy is held to the strictest one: bytes.
    """
    paragraphs = [text for text in (part.title, *(paragraph.text for paragraph in part.body)) if text.strip()]
    whole = scrub(PARAGRAPH_BREAK.join(paragraphs)) or PLACEHOLDER
    named = [(label, f"<@{user}>") for each in part.body for label, user in mentions.pieces(each, "slack") if user]
    room = TEXT_LIMIT - sum(len(markup) for _, markup in named)
    rest, marked = clip(whole, room, lambda text: len(_escape(text).encode())), ""
    for label, markup in named:
        if label in rest:
            before, _, rest = rest.partition(label)
            marked += _escape(before) + markup
    return marked + _escape(rest)


def blocks(part: Card) -> list[Block]:
    shown = [_rich_text(_text(part.title, style={"bold": True}))] if part.title.strip() else []
    shown += [_paragraph(paragraph) for paragraph in part.body if paragraph.text.strip()]
    buttons = [_button(button, position) for position, button in enumerate(part.buttons)]
    shown += [
        {"type": "actions", "elements": buttons[start : start + BUTTONS_PER_BLOCK]}
        for start in range(0, len(buttons), BUTTONS_PER_BLOCK)
    ]
    return shown if shown or part.files else [_rich_text(_text(PLACEHOLDER))]


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _paragraph(paragraph: Text) -> Block:
    link = {"type": "link", "url": paragraph.text} if paragraph.is_link else {}
    elements = [
        {"type": "user", "user_id": user} if user else _text(text, **link)
        for text, user in mentions.pieces(paragraph, "slack")
    ]
    return _rich_text(*elements, kind="rich_text_preformatted" if paragraph.monospace else "rich_text_section")


def _text(text: str, **options: object) -> Block:
    return {"type": "text", "text": scrub(text), **options}


def _rich_text(*elements: Block, kind: str = "rich_text_section") -> Block:
    return {"type": "rich_text", "elements": [{"type": kind, "elements": list(elements)}]}


def _button(button: Button, position: int) -> Block:
    label = clip(_READ_AS_AN_ESCAPE.sub("&amp;", scrub(button.label).strip()), BUTTON_LABEL_LIMIT) or PLACEHOLDER
    return {
        "type": "button",
        "action_id": f"button-{position}",
        "text": {"type": "plain_text", "text": label, "emoji": False},
        "value": button.data,
    }
