"""Cards as Block Kit. Rich text is used because Slack parses nothing inside its text elements."""

import html
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from handrail.adapters.messages import Button, Card, Text
from handrail.adapters.shared.markdown.paragraphs import formatted
from handrail.adapters.shared.spans import Address, Bullet, Formatted, Span, as_title, spans_of
from handrail.adapters.shared.splitting import PARAGRAPH_BREAK, PLACEHOLDER, clip, split_card, utf16_length
from handrail.text import scrub

Block = dict[str, Any]

TEXT_LIMIT = 4000
"""This is the limit of `chat.update`. Posting allows more, but any post may be edited later."""
BUTTON_LABEL_LIMIT = 75
BUTTONS_PER_BLOCK = 25
MOST_BLOCKS_IN_A_VIEW = 100
DATE_AND_TIME = "{date_short_pretty} {time}"

_READ_AS_AN_ESCAPE = re.compile("&(?=amp;|lt;|gt;)")
_CUT_MARKUP = re.compile(r"(<@\w*|<|&[a-z]*)…$")
_BUTTON_STYLES = {"positive": {"style": "primary"}, "danger": {"style": "danger"}}


def split(card: Card) -> list[Card]:
    return split_card(card, limit=TEXT_LIMIT, measure=lambda text: utf16_length(_escape(text)))


def notification(part: Card) -> str:
    """The top-level `text`, for notifications and screen readers.

    Slack does not say in what unit it counts, so this copy is held to the strictest one: bytes.
    """
    paragraphs = [spans_of(each) for each in (Text(part.title), *formatted(part.body)) if each.text.strip()]
    spans = [span for paragraph in paragraphs for span in (Span(PARAGRAPH_BREAK), *paragraph)][1:]
    whole = "".join(
        f"<@{user}>" if (user := span.mentioned_on("slack")) else _escape(scrub(span.text)) for span in spans
    )
    clipped = clip(whole, TEXT_LIMIT, lambda text: len(text.encode()))
    return _CUT_MARKUP.sub("…", clipped) or PLACEHOLDER


def blocks(part: Card) -> list[Block]:
    shown = [_paragraph(each) for each in (as_title(part.title), *formatted(part.body)) if each.text.strip()]
    buttons = [button(each, position) for position, each in enumerate(part.buttons)]
    shown += [
        {"type": "actions", "elements": buttons[start : start + BUTTONS_PER_BLOCK]}
        for start in range(0, len(buttons), BUTTONS_PER_BLOCK)
    ]
    return shown if shown or part.files else [_rich_text(_text(PLACEHOLDER))]


def button(shown: Button, position: int) -> Block:
    return {
        "type": "button",
        "action_id": f"button-{position}",
        "text": plain_text(shown.label, BUTTON_LABEL_LIMIT),
        "value": shown.data,
        **_BUTTON_STYLES.get(shown.style, {}),
    }


def plain_text(text: str, limit: int) -> Block:
    """For where Slack takes no rich text, as in a label."""
    shown = clip(_READ_AS_AN_ESCAPE.sub("&amp;", scrub(text).strip()), limit) or PLACEHOLDER
    return {"type": "plain_text", "text": shown, "emoji": False}


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _paragraph(paragraph: Text) -> Block:
    spans = spans_of(paragraph)
    if paragraph.monospace:  # Of the elements, only text and links can stand in it.
        pieces = (_element(span) if isinstance(span.mark, Address) else _text(span.text) for span in spans)
        return _rich_text(*pieces, kind="rich_text_preformatted")
    if isinstance(paragraph, Formatted) and paragraph.is_quotation:
        return _rich_text(*map(_element, spans), kind="rich_text_quote")
    return {"type": "rich_text", "elements": _sections_and_lists(spans)}


def _sections_and_lists(spans: Sequence[Span]) -> list[Block]:
    """Slack draws the bullets itself. A list of its own holds neighbouring items of one depth and one count."""
    shown: list[Block] = []
    starts = [number for number, span in enumerate(spans) if isinstance(span.mark, Bullet) and number]
    expected = None
    for start, end in pairwise([0, *starts, len(spans)]):
        item, bullet = list(spans[start:end]), spans[start].mark
        if end < len(spans):
            item[-1] = item[-1]._replace(text=item[-1].text.removesuffix("\n"))
        if not (isinstance(bullet, Bullet) and _can_draw(bullet) and any(span.text for span in item[1:])):
            shown += [_section(item)] if any(span.text for span in item) else []
            expected = None
            continue
        if bullet != expected:
            style = {"style": "ordered", "offset": bullet.number - 1} if bullet.number else {"style": "bullet"}
            shown.append({"type": "rich_text_list", **style, "indent": bullet.depth, "elements": []})
        shown[-1]["elements"].append(_section(item[1:]))
        expected = Bullet(bullet.depth, bullet.number and bullet.number + 1)
    return shown


def _can_draw(bullet: Bullet) -> bool:
    """Slack would show a nested item's number as a letter, though the text may refer to it by its number."""
    return bullet.number is None or (bullet.depth == 0 and 0 < bullet.number < 1000)


def _section(spans: Sequence[Span]) -> Block:
    return {"type": "rich_text_section", "elements": [_element(span) for span in spans if span.text]}


def _element(span: Span) -> Block:
    if user := span.mentioned_on("slack"):
        return {"type": "user", "user_id": user}
    if span.unix_time:
        return {"type": "date", "timestamp": span.unix_time, "format": DATE_AND_TIME, "fallback": scrub(span.text)}
    link = {"type": "link", "url": scrub(span.text)} if isinstance(span.mark, Address) else {}
    style = {"style": dict.fromkeys(sorted(span.styles), True)} if span.styles else {}
    return _text(span.text, **link, **style)


def _text(text: str, **options: object) -> Block:
    return {"type": "text", "text": scrub(text), **options}


def _rich_text(*elements: Block, kind: str = "rich_text_section") -> Block:
    return {"type": "rich_text", "elements": [{"type": kind, "elements": list(elements)}]}
