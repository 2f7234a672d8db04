"""Cards as plain text with entities. With no parse mode there is no markup to escape or to get wrong."""

import re
from typing import NamedTuple

from telegram import InlineKeyboardButton, InlineKeyboardMarkup, MessageEntity, User
from telegram.constants import MessageLimit

from handrail.adapters.messages import Card, Text
from handrail.adapters.shared import mentions
from handrail.adapters.shared.splitting import PARAGRAPH_BREAK, PLACEHOLDER, clip, scrub, split_card, utf16_length

BUTTON_LABEL_LIMIT = 64
BUTTONS_PER_ROW = 3
ROW_WIDTH = 30
"""About as many characters as a row of buttons shows on a phone."""

# Telegram makes these live wherever it finds them, except in code. A path such as /var/log is not a command.
_LIVE = re.compile(r"((?<!\w)@\w+|(?<![\w/<>])/\w++(?:@\w++)?(?!/))", re.ASCII)


class _Span(NamedTuple):
    text: str
    style: str | None
    user: User | None = None


def split(card: Card) -> list[Card]:
    return split_card(card, limit=MessageLimit.MAX_TEXT_LENGTH, measure=utf16_length)


def text_and_entities(part: Card) -> tuple[str, list[MessageEntity]]:
    text, offset, entities = "", 0, []
    for paragraph in _paragraphs(part):
        for span in [_Span(PARAGRAPH_BREAK if text else "", None), *paragraph]:
            length = utf16_length(span.text)
            if span.style:
                entities.append(MessageEntity(span.style, offset, length, user=span.user))
            text, offset = text + span.text, offset + length
    return text or ("" if part.files else PLACEHOLDER), entities


def keyboard(part: Card) -> InlineKeyboardMarkup | None:
    rows: list[list[InlineKeyboardButton]] = []
    for button in part.buttons:
        label = clip(scrub(button.label).strip(), BUTTON_LABEL_LIMIT) or PLACEHOLDER
        if not rows or not _fits(rows[-1], label):
            rows.append([])
        rows[-1].append(InlineKeyboardButton(label, callback_data=button.data))
    return InlineKeyboardMarkup(rows) if rows else None


def _fits(row: list[InlineKeyboardButton], label: str) -> bool:
    widest = max(len(label), *(len(button.text) for button in row))
    return len(row) < BUTTONS_PER_ROW and widest * (len(row) + 1) <= ROW_WIDTH


def _paragraphs(part: Card) -> list[list[_Span]]:
    paragraphs = [_made_inert(scrub(part.title), MessageEntity.BOLD)] if part.title.strip() else []
    paragraphs += [_spans(paragraph) for paragraph in part.body if paragraph.text.strip()]
    # Telegram drops entities past its limit, which would make names clickable again. One can cover a paragraph.
    while sum(map(_entity_count, paragraphs)) > MessageLimit.MESSAGE_ENTITIES:
        busiest = max(paragraphs, key=_entity_count)
        if _entity_count(busiest) == 1:
            break
        busiest[:] = [_Span("".join(span.text for span in busiest), MessageEntity.CODE)]
    return paragraphs


def _spans(paragraph: Text) -> list[_Span]:
    spans = []
    for text, user in mentions.pieces(paragraph, "telegram"):
        if user.isdecimal():
            spans.append(_Span(scrub(text), MessageEntity.TEXT_MENTION, User(int(user), scrub(text), is_bot=False)))
        else:
            spans += _made_inert(scrub(text), _style_of(paragraph))
    return spans


def _style_of(paragraph: Text) -> str | None:
    return MessageEntity.URL if paragraph.is_link else MessageEntity.PRE if paragraph.monospace else None


def _entity_count(paragraph: list[_Span]) -> int:
    return sum(1 for span in paragraph if span.style)


def _made_inert(text: str, style: str | None) -> list[_Span]:
    if style in (MessageEntity.PRE, MessageEntity.URL):
        return [_Span(text, style)]
    pieces = enumerate(_LIVE.split(text))
    return [_Span(piece, MessageEntity.CODE if position % 2 else style) for position, piece in pieces if piece]
