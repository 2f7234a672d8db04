"""Checks a Telegram message against the documented limits, and reads it as a person would."""

import re

from tests.support.fakes.platform import ApiError, utf16_length

_FOUND_BY_TELEGRAM = re.compile(
    r"(?<![\w/<>])(?P<bot_command>/[A-Za-z0-9_]{1,64}(?:@[A-Za-z0-9_]{3,32})?)(?![\w/<>])"
    r"|(?<!\w)(?P<mention>@[A-Za-z0-9_]{3,32})(?!\w)"
)
# tdlib/td, MessageEntity.cpp, match_urls and fix_url: a host needs a dot, a path runs to a space or one of a few marks,
# whatever its script, and it loses a bracket that it did not open and the punctuation at its end.
_URL = re.compile(
    r"""(?i:https?|ftp)://(?:[^\s/@]+@)?[\w-]+(?:\.[\w-]+)+(?::\d+)?(?P<path>[/?#][^\s<>"«»\u2016-\u206f]*)?"""
)
_SENT_IN_VAIN = {"mention", "hashtag", "cashtag", "bot_command", "url", "email", "phone_number"}
"""telegram-bot-api, Client::get_text_entity_type: Telegram ignores these, and finds its own."""
MAX_ENTITIES = 100


def _urls(text):
    for match in _URL.finditer(text):
        depth, path = 0, match["path"] or ""
        for at, character in enumerate(path):
            if (depth := depth + (character in "([{") - (character in ")]}")) < 0:
                path = path[:at]
                break
        url = match[0].removesuffix(match["path"] or "") + path.rstrip(".:;,('?!`")
        yield {"type": "url", "offset": utf16_length(text[: match.start()]), "length": utf16_length(url)}


def _live(text, entities):
    """Inferred from find_entities and merge_new_entities in the same file: what Telegram finds gives way to code and
    to a link that it was given, and a name or a command gives way to an address around it."""
    given = [entity for entity in entities if entity["type"] in ("code", "pre", "text_link")]
    urls = [url for url in _urls(text) if not any(_overlap(url, entity) for entity in given)]
    return urls + [found for found in find_entities(text) if not any(_overlap(found, each) for each in given + urls)]


def links_in(arguments):
    """Where each link in a message leads, in order."""
    text, entities = arguments.get("text", ""), _kept(arguments.get("entities", []))
    links = [each for each in _live(text, entities) + entities if each["type"] in ("url", "text_link")]
    return [each.get("url") or _covered_text(text, each) for each in sorted(links, key=lambda each: each["offset"])]


def _kept(entities):
    return [entity for entity in entities if entity["type"] not in _SENT_IN_VAIN][:MAX_ENTITIES]


def find_entities(text):
    """The mentions and commands that Telegram marks by itself."""
    return [
        {"type": match.lastgroup, "offset": utf16_length(text[: match.start()]), "length": len(match[0])}
        for match in _FOUND_BY_TELEGRAM.finditer(text)
    ]


def read_message(arguments):
    """Its text, its buttons' data by label, and the mentions and commands that are live in it."""
    assert "parse_mode" not in arguments, "this fake reads entities only"
    if "document" in arguments:
        text, entities, limit = arguments.get("caption", ""), arguments.get("caption_entities", []), 1024
    else:
        text, entities, limit = arguments.get("text", ""), arguments.get("entities", []), 4096
        _require(text.strip(), "message text is empty")
    _require(utf16_length(text) <= limit, "message is too long")
    _require("\0" not in text, "strings must be encoded in UTF-8")
    for entity in entities:
        _covered_text(text, entity)
        if entity["type"] == "date_time":
            _require(re.fullmatch("r|w?[dD]?[tT]?", entity["date_time_format"]), "invalid date-time format")
            _require(0 <= entity["unix_time"] < 2**31, "invalid date")
        if entity["type"] == "text_link":  # inferred from reports of links to localhost
            _require(re.match(r"https?://[^/?#]+\.", entity["url"], re.IGNORECASE), "Wrong HTTP URL")
    entities = _kept(entities)
    live = [found for found in _live(text, entities) if found["type"] != "url"]
    by_id = [f"telegram:{entity['user']['id']}" for entity in entities if entity["type"] == "text_mention"]
    return text.strip(), _buttons(arguments), [_covered_text(text, entity) for entity in live] + by_id


def _require(condition, complaint):
    if not condition:
        raise ApiError(f"Bad Request: {complaint}")


def _covered_text(text, entity):
    start, end = entity["offset"], entity["offset"] + entity["length"]
    _require(0 <= start < end <= utf16_length(text), "can't parse entities: entity is outside the text")
    covered = text.encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le", "surrogatepass")
    _require(not re.search("[\ud800-\udfff]", covered), "can't parse entities: entity cuts a UTF-16 symbol")
    return covered


def _overlap(one, other):
    return one["offset"] < other["offset"] + other["length"] and other["offset"] < one["offset"] + one["length"]


def _buttons(arguments):
    rows = arguments.get("reply_markup", {}).get("inline_keyboard", [])
    buttons = [button for row in rows for button in row]
    _require(len(buttons) <= 100 and all(len(row) <= 8 for row in rows), "reply markup is too long")
    _require(all(button["text"] for button in buttons), "inline keyboard button text is empty")
    _require(all(0 < len(button["callback_data"].encode()) <= 64 for button in buttons), "BUTTON_DATA_INVALID")
    _require(all(button.get("style") in (None, "danger", "success", "primary") for button in buttons), "invalid style")
    return {button["text"]: button["callback_data"] for button in buttons}
