"""Cards as plain text with entities. With no parse mode there is no markup to escape or to get wrong."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

from telegram import InlineKeyboardButton, InlineKeyboardMarkup, MessageEntity, User
from telegram.constants import MessageLimit

from handrail.adapters.messages import Card, Text
from handrail.adapters.shared.markdown.paragraphs import formatted
from handrail.adapters.shared.spans import Address, Formatted, Span, as_title, links_in, spans_of, with_starts
from handrail.adapters.shared.splitting import PARAGRAPH_BREAK, PLACEHOLDER, clip, split_card, utf16_length
from handrail.adapters.telegram.addresses import is_found_by_telegram, is_taken_as_a_target
from handrail.text import scrub

BUTTON_LABEL_LIMIT = 64
BUTTONS_PER_ROW = 3
ROW_WIDTH = 30
"""About as many characters as a row of buttons shows on a phone."""
DATE_AND_TIME = "dt"
SHORTEST_LIMIT = 1024

# Telegram makes these live wherever it finds them, except in code. A path such as /var/log is not a command.
_LIVE = re.compile(r"(?<!\w)@\w+|(?<![\w/<>])/\w++(?:@\w++)?(?!/)", re.ASCII)
# It also finds addresses that must not be links, or that it would link only in part.
_LIKE_AN_ADDRESS = re.compile(
    r"""(?<![A-Za-z])[A-Za-z]++://[!-~]++  # any scheme
    | (?<=…)[\w:/-]*+\.[a-z][!-~]++  # one that has lost its start
    | (?<![\w.-])[\w-]++(?:\.[\w-]++)++/(?=[!-~]{0,200}@)[!-~]++  # one with no scheme, and a name in its path
    """,
    re.ASCII | re.VERBOSE,
)
_STYLES = {"bold": MessageEntity.BOLD, "italic": MessageEntity.ITALIC, "strike": MessageEntity.STRIKETHROUGH}
_BUTTON_STYLES = {"positive": "success", "danger": "danger"}


class _Entity(NamedTuple):
    """Its ends are counted in characters, from the start of its paragraph."""

    start: int
    end: int
    type: str
    fields: dict[str, Any] | None = None


class _Paragraph(NamedTuple):
    text: str
    entities: list[_Entity]


def split(card: Card, limit: int = MessageLimit.MAX_TEXT_LENGTH) -> list[Card]:
    """A part with more formatting than a message can have is cut again, unless it is short already."""
    parts = []
    for part in split_card(card, limit=limit, measure=utf16_length):
        has_formatting = any(isinstance(each, Formatted) or links_in(spans_of(each)) for each in part.body)
        is_too_busy = has_formatting and limit > SHORTEST_LIMIT and _has_too_many(_paragraphs(part))
        parts += split(part, limit // 2) if is_too_busy else [part]
    return parts


def text_and_entities(part: Card) -> tuple[str, list[MessageEntity]]:
    paragraphs = _paragraphs(part)
    _keep_within_limit(paragraphs)
    offset, entities = 0, []
    for text, found in paragraphs:
        for start, end, kind, fields in sorted(found, key=lambda entity: (entity.start, -entity.end)):
            at, length = offset + utf16_length(text[:start]), utf16_length(text[start:end])
            entities.append(MessageEntity(kind, at, length, **fields or {}))
        offset += utf16_length(text + PARAGRAPH_BREAK)
    return PARAGRAPH_BREAK.join(text for text, _ in paragraphs) or ("" if part.files else PLACEHOLDER), entities


def keyboard(part: Card) -> InlineKeyboardMarkup | None:
    rows: list[list[InlineKeyboardButton]] = []
    for button in part.buttons:
        label = clip(scrub(button.label).strip(), BUTTON_LABEL_LIMIT) or PLACEHOLDER
        if not rows or not _fits(rows[-1], label):
            rows.append([])
        rows[-1].append(InlineKeyboardButton(label, callback_data=button.data, style=_BUTTON_STYLES.get(button.style)))
    return InlineKeyboardMarkup(rows) if rows else None


def _fits(row: list[InlineKeyboardButton], label: str) -> bool:
    widest = max(len(label), *(len(button.text) for button in row))
    return len(row) < BUTTONS_PER_ROW and widest * (len(row) + 1) <= ROW_WIDTH


def _paragraphs(part: Card) -> list[_Paragraph]:
    shown = (each for each in (as_title(part.title), *formatted(part.body)) if each.text.strip())
    return [_Paragraph(scrub(each.text), _entities(each)) for each in shown]


def _entities(paragraph: Text) -> list[_Entity]:
    text, spans = scrub(paragraph.text), list(with_starts(spans_of(paragraph)))
    entities = list(_links(text, spans))
    if paragraph.monospace:
        return _monospace(text, entities, paragraph.language if isinstance(paragraph, Formatted) else "")
    linked = {position for link in entities for position in range(link.start, link.end)}
    # The whole text is searched, since a name may begin in one span and end in the next.
    code = _matched(_LIVE, text, linked)
    addresses = {
        start + step for start, span in spans if isinstance(span.mark, Address) for step in range(len(span.text))
    }
    code |= _matched(_LIKE_AN_ADDRESS, text, addresses)
    for start, span in spans:
        covered = set(range(start, start + len(span.text))) - linked
        if "code" in span.styles or (isinstance(span.mark, Address) and code & covered):
            code |= covered
        elif (user := span.mentioned_on("telegram")).isdecimal():
            # Code cannot be inside a mention. If the whole name has to be code, the mention takes its first character.
            first, end = next(_stretches(text, covered - code), (start, start + 1))
            code.discard(first)
            person = User(int(user), scrub(span.text), is_bot=False)
            entities.append(_Entity(first, end, MessageEntity.TEXT_MENTION, {"user": person}))
        elif span.unix_time and not code & covered:
            fields = {"unix_time": datetime.fromtimestamp(span.unix_time, UTC), "date_time_format": DATE_AND_TIME}
            entities.append(_Entity(start, start + len(span.text), MessageEntity.DATE_TIME, fields))
    entities += [_Entity(*ends, MessageEntity.CODE) for ends in _stretches(text, code)]
    for style, kind in _STYLES.items():
        styled = {start + step for start, span in spans if style in span.styles for step in range(len(span.text))}
        entities += [_Entity(*ends, kind) for ends in _stretches(text, styled - code)]
    is_quotation = isinstance(paragraph, Formatted) and paragraph.is_quotation
    return [_Entity(0, len(text), MessageEntity.BLOCKQUOTE), *entities] if is_quotation else entities


def _links(text: str, spans: list[tuple[int, Span]]) -> Iterator[_Entity]:
    for start, span in spans:
        end = start + len(span.text)
        if not isinstance(span.mark, Address):
            continue
        if is_found_by_telegram(text, start, end):
            yield _Entity(start, end, MessageEntity.URL)
        elif is_taken_as_a_target(span.text):
            yield _Entity(start, end, MessageEntity.TEXT_LINK, {"url": span.text})


def _monospace(text: str, found: list[_Entity], language: str) -> list[_Entity]:
    """Nothing in a block can be tapped, so it is broken at each line with a link. The rest of that line is code."""
    if not found:
        return [_Entity(0, len(text), MessageEntity.PRE, {"language": language or None})]
    linked, lines = set[int](), set[int]()
    for link in found:
        linked.update(range(link.start, link.end))
        lines.update(range(text.rfind("\n", 0, link.start) + 1, f"{text}\n".find("\n", link.end)))
    breaks = {position + step for position in lines for step in (-1, 1)} - lines
    block = set(range(len(text))) - lines - breaks
    return [
        *found,
        *(_Entity(*ends, MessageEntity.CODE) for ends in _stretches(text, lines - linked)),
        *(_Entity(*ends, MessageEntity.PRE, {"language": language or None}) for ends in _stretches(text, block)),
    ]


def _matched(pattern: re.Pattern[str], text: str, skipped: set[int]) -> set[int]:
    """Return the positions of the pattern's matches, with the text at the skipped positions taken for spaces."""
    rest = "".join(" " if position in skipped else each for position, each in enumerate(text)) if skipped else text
    return {position for found in pattern.finditer(rest) for position in range(*found.span())}


def _stretches(text: str, positions: set[int]) -> Iterator[tuple[int, int]]:
    """Yield the ends of each unbroken stretch of these positions. Telegram drops an entity that covers only spaces."""
    for _, group in groupby(enumerate(sorted(positions)), key=lambda pair: pair[1] - pair[0]):
        stretch = [position for _, position in group]
        if text[stretch[0] : stretch[-1] + 1].strip():
            yield stretch[0], stretch[-1] + 1


def _keep_within_limit(paragraphs: list[_Paragraph]) -> None:
    """Telegram drops the entities past its limit, which would make names live again. So the busiest are simplified."""
    for simplified in (_without_decoration, _as_code_and_mentions, _as_code):
        for text, entities in sorted(paragraphs, key=lambda paragraph: -len(paragraph.entities)):
            if _has_too_many(paragraphs) and len(fewer := simplified(text, entities)) < len(entities):
                entities[:] = fewer


def _has_too_many(paragraphs: list[_Paragraph]) -> bool:
    return sum(len(paragraph.entities) for paragraph in paragraphs) > MessageLimit.MESSAGE_ENTITIES


def _without_decoration(text: str, entities: list[_Entity]) -> list[_Entity]:
    return [each for each in entities if each.type not in (*_STYLES.values(), MessageEntity.DATE_TIME)]


def _as_code_and_mentions(text: str, entities: list[_Entity]) -> list[_Entity]:
    """Join all the code between one mention and the next."""
    joined: list[_Entity] = []
    for entity in sorted(entities, key=lambda entity: entity.start):
        if joined and entity.type == joined[-1].type == MessageEntity.CODE:
            joined[-1] = joined[-1]._replace(end=entity.end)
        else:
            joined.append(entity)
    return joined


def _as_code(text: str, entities: list[_Entity]) -> list[_Entity]:
    return [_Entity(0, len(text), MessageEntity.CODE)]
