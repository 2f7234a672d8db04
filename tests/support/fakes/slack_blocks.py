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
    _require(section["elements"])
    if section["type"] == "rich_text_list":
        return _list(section, pings)
    _require(section["type"] in ("rich_text_section", "rich_text_preformatted", "rich_text_quote"))
    if section["type"] == "rich_text_preformatted":
        _require(all(element["type"] in ("text", "link") for element in section["elements"]))
    return "".join(_element(element, pings) for element in section["elements"])


def _list(section, pings):
    indent, offset, items = section.get("indent", 0), section.get("offset", 0), section["elements"]
    _require(section["style"] in ("bullet", "ordered") and 0 <= indent <= 8 and offset >= 0)
    _require(all(item["type"] == "rich_text_section" for item in items))
    return "\n".join(
        "    " * indent + ("• " if section["style"] == "bullet" else f"{number}. ") + _rich_text(item, pings)
        for number, item in enumerate(items, offset + 1)
    )


def _element(element, pings):
    """A date reads as its fallback, since the fake's readers have no time zone."""
    if element["type"] == "user":
        pings.append(f"slack:{element['user_id']}")
        return f"@{element['user_id']}"
    if element["type"] == "date":
        _require(isinstance(element["timestamp"], int) and element["format"])
        return element.get("fallback", "")
    if element["type"] not in ("text", "link"):
        pings.append(element["type"])
        return ""
    _require(element.get("text", element.get("url")))
    _require(set(element.get("style", {})) <= {"bold", "italic", "strike", "code"})
    return element.get("text", element.get("url"))


def _text_object(text_object, limit, pings):
    text = text_object["text"]
    _require(0 < utf16_length(text) <= limit)
    if text_object["type"] == "mrkdwn":
        pings += _MARKED_MENTION.findall(text) + ([] if text_object.get("verbatim") else _BARE_MENTION.findall(text))
    return html.unescape(text)


def _buttons(elements):
    _require(0 < len(elements) <= 25 and len({element["action_id"] for element in elements}) == len(elements))
    _require(all(element["text"]["type"] == "plain_text" and len(element["value"]) <= 2000 for element in elements))
    _require(all(element.get("style") in (None, "primary", "danger") for element in elements))
    return {_text_object(element["text"], 75, []): element["value"] for element in elements}
