"""Checks a Slack message against the documented limits, and reads it as a person would."""

import html
import re

from tests.support.fakes.platform import ApiError, utf16_length

_MARKED_MENTION = re.compile(r"<[!@][^>]*>")
_BARE_MENTION = re.compile(r"(?<!\w)@\w+")


def read_message(arguments):
    """Its text, its buttons' values by label, and whom it pings."""
    fallback, blocks = arguments.get("text", ""), arguments.get("blocks") or []
    pings = _MARKED_MENTION.findall(fallback) + (_BARE_MENTION.findall(fallback) if arguments.get("link_names") else [])
    _require(len(blocks) <= 50)
    paragraphs, buttons = [], {}
    for block in blocks:
        if block["type"] == "actions":
            buttons |= _buttons(block["elements"])
        elif block["type"] == "rich_text":
            paragraphs += [_rich_text(section, pings) for section in block["elements"]]
        else:
            _require(block["type"] in ("section", "header"))
            paragraphs.append(_text_object(block["text"], 3000 if block["type"] == "section" else 150, pings))
    text = "\n\n".join(paragraphs) if blocks else html.unescape(fallback)
    if utf16_length(text) > 13_000:
        raise ApiError("msg_blocks_too_long")
    _require(not re.search("[\0\ud800-\udfff]", text + fallback + "".join(buttons)))
    return text, buttons, pings


def _require(condition):
    if not condition:
        raise ApiError("invalid_blocks")


def _rich_text(section, pings):
    _require(section["type"] in ("rich_text_section", "rich_text_preformatted") and section["elements"])
    pings += [element["type"] for element in section["elements"] if element["type"] not in ("text", "link", "user")]
    pings += [f"slack:{element['user_id']}" for element in section["elements"] if element["type"] == "user"]
    _require(all(element["text"] for element in section["elements"] if element["type"] == "text"))
    return "".join(
        f"@{element['user_id']}" if element["type"] == "user" else element.get("text", "")
        for element in section["elements"]
    )


def _text_object(text_object, limit, pings):
    text = text_object["text"]
    _require(0 < utf16_length(text) <= limit)
    if text_object["type"] == "mrkdwn":
        pings += _MARKED_MENTION.findall(text) + ([] if text_object.get("verbatim") else _BARE_MENTION.findall(text))
    return html.unescape(text)


def _buttons(elements):
    _require(0 < len(elements) <= 25 and len({element["action_id"] for element in elements}) == len(elements))
    _require(all(element["text"]["type"] == "plain_text" and len(element["value"]) <= 2000 for element in elements))
    return {_text_object(element["text"], 75, []): element["value"] for element in elements}
