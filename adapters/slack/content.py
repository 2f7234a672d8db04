"""All that a Slack message holds, as text and files: its own words, what it forwards, and an app's layout."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from handrail.adapters.messages import Reference, Upload, as_quotation, without_quotations
from handrail.adapters.slack import markup
from handrail.adapters.slack.rich_text import Element, RichText
from handrail.text import scrub

logger = logging.getLogger(__name__)

UNREADABLE = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError)
"""What reading a payload of the wrong shape raises."""

_DOCUMENTS = {"quip": "canvas", "canvas": "canvas", "list": "list"}
"""By `filetype`. Slack sends these as files, but they live in Slack and are not the kind of file that a task takes."""
_OF_A_MESSAGE = ("is_share", "is_msg_unfurl", "is_reply_unfurl")
_OF_A_PAGE = ("from_url", "original_url", "is_app_unfurl", "app_unfurl_url")
_SHOWN = (
    *("title", "subtitle", "text", "body", "description", "subtext", "details", "output", "alt_text", "caption"),
    *("fields", "accessory", "elements", "blocks", "child_blocks", "tasks"),
)
"""The keys under which any kind of block has words to read, in the order in which they are shown."""


@dataclass(frozen=True)
class Content:
    text: str
    """What the author did not type is quoted, after their own words."""
    files: tuple[Upload, ...]
    linked: tuple[Reference, ...]
    """The messages that it links to, where Slack has unfurled them."""
    mentions_me: bool
    for_others: bool
    mentions: tuple[str, ...]
    is_described: bool
    """It holds nothing that can be read, and `text` says what it is."""


def read(message: Element, my_id: str) -> Content:
    typed, reader = _typed(message, my_id)
    # A link may be a command's value, so what Slack shows of it must not be added to the command.
    attachments = _objects(message, "attachments")
    unfurled = [each for each in attachments if _is_of_a_message(each) and _is_linked(each, typed)]
    message = message | {"attachments": [each for each in attachments if each not in unfurled]}
    held = _held(message)
    documents = list(_documents(message))
    files = _files(message)
    is_bare_mention = reader.mentions_me and not documents
    if is_described := not (typed or held or files or is_bare_mention):
        documents = documents or [f"[{message.get('subtype') or 'message'}]"]
    # A line that merely begins with > is a quotation too, and whom it names is not being spoken to.
    others = reader.others if "@" in without_quotations(typed) else []
    return Content(
        text=scrub("\n".join([typed, *map(as_quotation, [*held, *documents])]).strip()),
        files=files,
        linked=tuple(
            Reference(scrub("\n".join(_held({"attachments": [each]}))), "", _files(each)) for each in unfurled
        ),
        mentions_me=reader.mentions_me or bool(re.search(rf"<@{re.escape(my_id)}[|>]", message.get("text") or "")),
        for_others=bool(others),
        mentions=tuple(scrub(f"slack:{each['user_id']}") for each in others if each["type"] == "user"),
        is_described=is_described,
    )


def without_unfurls(message: Element) -> Element:
    """Leaves out what Slack has added of the messages that it links to. What its author forwarded stays."""
    attachments, typed = _objects(message, "attachments"), str(message.get("text"))
    kept = [each for each in attachments if not (_is_of_a_message(each) and _is_linked(each, typed))]
    return message if kept == attachments else message | {"attachments": kept}


def read_whole(message: Element) -> tuple[str, tuple[Upload, ...]]:
    """The text and files of a message that is all someone else's, so that nothing in it needs to be set apart."""
    text = "\n".join([_typed(message, "")[0], *_held(message), *_documents(message)])
    return scrub(text.strip()), _files(message)


def upload(file: Element) -> Upload:
    """A stub has only an id, which then serves as its name."""
    name = file.get("name") or file.get("title") or file["id"]
    return Upload(scrub(name), int(file.get("size") or 0), scrub(file["id"]))


def stubs(message: Element) -> set[str]:
    """The ids of a message's files that Slack describes only when asked, as in a shared channel."""
    return {file["id"] for file in _file_objects(message) if file.get("file_access") == "check_file_info"}


def _typed(message: Element, my_id: str) -> tuple[str, RichText]:
    """Where there are blocks, `text` is only Slack's rendering of them, or an app's line for notifications."""
    text = message.get("text") or ""
    labels = markup.labels(text)
    try:
        blocks, reader = message.get("blocks") or [], RichText(my_id, labels)
        typed = [reader.read(block) for block in blocks if block["type"] == "rich_text"]
        if any(typed) or reader.mentions_me or (not my_id and any(map(_shown, blocks))):
            return "\n".join(typed).strip(), reader
    except UNREADABLE as error:
        logger.warning("Read a Slack message from its text, since its blocks could not be read: %r", error)
    reader = RichText(my_id, labels)
    return reader.read(markup.as_rich_text(text)).strip(), reader


def _held(message: Element) -> list[str]:
    """Tables, an app's layout and attachments. One that cannot be read is named, and does not cost the rest."""
    blocks = [(_shown, each) for each in _objects(message, "blocks") if each.get("type") != "rich_text"]
    held = []
    for reading, part in [*blocks, *((_attachment, each) for each in _objects(message, "attachments"))]:
        try:
            held.append(reading(part).strip())
        except UNREADABLE as error:
            logger.warning("A part of a Slack message could not be read: %r", error)
            held.append("[attachment]")
    return list(filter(None, held))


def _shown(block: Any) -> str:
    if isinstance(block, list):
        return _lines(*map(_shown, block))
    if not isinstance(block, dict):
        return "" if block is None else str(block)
    kind = block.get("type")
    if kind == "rich_text":
        return RichText().read(block)
    if kind == "mrkdwn":
        return _from_markup(block["text"])
    if kind == "plain_text":
        return markup.unescaped(block["text"])
    if kind in ("table", "data_table"):
        return _lines(*(" | ".join(" ".join(_shown(cell).split()) for cell in row) for row in block["rows"]))
    if kind == "raw_number":
        return str(block.get("text") or block["value"])
    if kind == "button":  # It cannot be pressed from here, but an alert often has its address only there.
        return f"{_shown(block['text'])} ({block['url']})" if block.get("url") else ""
    return _lines(*(_shown(block.get(key)) for key in _SHOWN))


def _attachment(attachment: Element) -> str:
    """A preview of a web page reads as nothing. It is the site's words, and the address is in the text already."""
    is_message = _is_of_a_message(attachment)
    if not is_message and any(map(attachment.get, _OF_A_PAGE)):
        return ""

    def words(key: str) -> str:
        return _from_markup(attachment.get(key) or "")

    originals = _lines(*(read_whole(each["message"])[0] for each in _objects(attachment, "message_blocks")))
    fields = [filter(None, (each.get("title"), each.get("value"))) for each in _objects(attachment, "fields")]
    title, link = words("title"), attachment.get("title_link")
    body = _lines(
        words("pretext"),
        f"{title} ({link})" if title and link else title,
        originals or words("text"),
        *(": ".join(_from_markup(str(each)) for each in pair) for pair in fields),
        *(part for part in [_shown(attachment.get("blocks")), *_held_within(attachment)] if part not in originals),
        *_documents(attachment),
    )
    author = attachment.get("author_name") or attachment.get("author_subname")
    if not is_message:
        return _lines(author, body or words("fallback"), words("footer"))
    source = ", ".join(filter(None, [author, attachment.get("from_url")]))
    body = body or ("" if _files(attachment) else words("fallback"))
    return _lines(body, source and f"— {source}")


def _is_of_a_message(attachment: Element) -> bool:
    return any(map(attachment.get, _OF_A_MESSAGE)) or ".slack.com/archives/" in str(attachment.get("from_url"))


def _is_linked(attachment: Element, typed: str) -> bool:
    path = re.search(r"/archives/[^?]+", attachment.get("from_url") or attachment.get("original_url") or "")
    return bool(path and path[0] in typed)


def _held_within(attachment: Element) -> list[str]:
    return [_attachment(each) for each in _objects(attachment, "attachments")]


def _from_markup(text: str) -> str:
    return RichText(labels=markup.labels(text)).read(markup.as_rich_text(text))


def _documents(message: Element) -> Iterator[str]:
    for file in _objects(message, "files"):
        if kind := _DOCUMENTS.get(file.get("filetype") or ""):
            yield " ".join(filter(None, [f"[{kind}]", file.get("title"), file.get("permalink")]))


def _files(message: Element) -> tuple[Upload, ...]:
    return tuple(upload(file) for file in _file_objects(message) if file.get("filetype") not in _DOCUMENTS)


def _file_objects(message: Element) -> list[Element]:
    """Its own and those that it forwards."""
    holders = [message, *filter(_is_of_a_message, _objects(message, "attachments"))]
    return list({file["id"]: file for each in holders for file in _objects(each, "files") if file.get("id")}.values())


def _objects(holder: Element, key: str) -> list[Element]:
    return [each for each in holder.get(key) or () if isinstance(each, dict)]


def _lines(*lines: str | None) -> str:
    return "\n".join(filter(None, lines))
