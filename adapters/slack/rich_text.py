"""Reads what a person typed from Slack's `rich_text` elements."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from rich.emoji import Emoji, NoEmoji

from handrail.adapters.messages import as_own_words, as_quotation

Element = dict[str, Any]

_MENTIONS = {"user": "user_id", "usergroup": "usergroup_id", "broadcast": "range"}
_EMPHASIS = {"italic": "_", "bold": "*"}
_AFTER_A_NAME = re.compile(r"^[:,：，]? *")
_UNSPACED_QUOTATION = re.compile(r"^ *>(?![\s0-9=>])", re.MULTILINE)
"""`>100` and `>=2` are comparisons."""
_BEFORE_A_VALUE = re.compile(r"[=＝] *[\"'“‘]?$")
_IN_A_QUOTED_VALUE = re.compile(r"[=＝] *([\"“”][^\"“”]*|['‘][^'‘’]*)$")
_PATH_BEFORE, _PATH_AFTER = re.compile(r"([/\\_*]|\w[.-])$"), re.compile(r"[/\\_*]|[.-]\w")
_KEY_BEFORE = re.compile(r"[=:]\S*[A-Za-z0-9:]$")
_SCHEME = re.compile(r"^(https?://)?(www\.)?")
_LOOKED_BACK = 200
_LIGHTEST_SKIN = 0x1F3FB
"""Slack calls it tone 2."""


@dataclass
class RichText:
    """Reads the blocks of one message, and notes whom they mention."""

    my_id: str = ""
    """Mentions of this user are taken out."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Names by id, since an element has only the id."""
    mentions_me: bool = False
    others: list[Element] = field(default_factory=list)
    """The mentions of anyone else, outside quotations."""

    def read(self, block: Element) -> str:
        parts = [self._part(part) for part in block["elements"]]
        return "\n".join(part.removesuffix("\n") for part in parts if part)

    def _part(self, part: Element) -> str:
        kind, mentioned = part.get("type"), len(self.others)
        if kind == "rich_text_list":
            text = "\n".join(self._items(part))
        elif kind == "rich_text_preformatted":
            text = f"```\n{as_own_words(self._line(part['elements'], is_code=True))}\n```"
        else:
            text = self._line(part.get("elements") or [part])
        # A list or a block of code inside a quotation is not nested in it. It has a border instead.
        # What is struck through whole has been taken back. As a quotation it can be read, but cannot act.
        if kind != "rich_text_quote" and not part.get("border") and not _is_struck(part):
            return _UNSPACED_QUOTATION.sub("> ", text) if kind == "rich_text_section" else text
        del self.others[mentioned:]
        return as_quotation(text.removesuffix("\n"))

    def _items(self, part: Element) -> Iterator[str]:
        for number, item in enumerate(part["elements"], (part.get("offset") or 0) + 1):
            marker = f"{number}." if part.get("style") == "ordered" else "•"
            yield f"{'    ' * min(part.get('indent') or 0, 8)}{marker} {self._line(item['elements'])}"

    def _line(self, elements: Sequence[Element], *, is_code: bool = False) -> str:
        styled = list(self._styled(elements, is_code))
        runs = [(style, "".join(text for _, text in run)) for style, run in groupby(styled, key=lambda each: each[0])]
        line, padded = "", [(frozenset[str](), ""), *runs, (frozenset[str](), "")]
        for (earlier, _), (style, text), (_, after) in zip(padded, runs, padded[2:], strict=False):
            line += _marked(text, style - (earlier & _EMPHASIS.keys()), line[-_LOOKED_BACK:], after)
        return line

    def _styled(self, elements: Sequence[Element], is_code: bool) -> Iterator[tuple[frozenset[str], str]]:
        before, follows_my_name = "", False
        for element, following in zip(elements, [*elements[1:], {}], strict=False):
            if element.get("type") == "user" and element["user_id"] == self.my_id:
                self.mentions_me = follows_my_name = True
                continue
            style = frozenset(name for name, is_on in (element.get("style") or {}).items() if is_on and not is_code)
            is_bare = is_code or "code" in style or not (before.strip() or following)
            # Slack's editor writes a no-break space after a mention, and for spaces in what is pasted.
            text = self._inline(element, before, following.get("text") or "", is_bare).replace("\xa0", " ")
            text, follows_my_name = _AFTER_A_NAME.sub("", text) if follows_my_name else text, False
            before = (before + text)[-_LOOKED_BACK:]
            if text:
                yield style, text

    def _inline(self, element: Element, before: str, after: str, is_bare: bool) -> str:
        kind = element.get("type")
        if kind in _MENTIONS:
            self.others.append(element)
            return "@" + self._name(element[_MENTIONS[kind]])
        if kind == "channel":
            return "#" + self._name(element["channel_id"])
        if kind == "emoji":
            return _emoji(element, before, after)
        if kind == "date":
            return str(element.get("fallback") or f"{datetime.fromtimestamp(int(element['timestamp']), UTC)}")
        if kind == "message_mention" and not element.get("url"):
            return f"https://slack.com/archives/{element['channel_id']}/p{element['message_ts'].replace('.', '')}"
        if element.get("url"):
            return _link(element, is_value=is_bare or bool(_BEFORE_A_VALUE.search(before)))
        words = next((element[key] for key in ("text", "value", "label") if isinstance(element.get(key), str)), None)
        # Slack adds kinds of element. Leaving one out unseen could turn the rest into a different command.
        return f"[{kind}]" if words is None else words

    def _name(self, native_id: str) -> str:
        return self.labels.get(native_id, native_id).lstrip("@#")


def _is_struck(part: Element) -> bool:
    said = [each for each in part.get("elements") or () if each.get("type") != "user" and not _is_blank(each)]
    return bool(said) and all((each.get("style") or {}).get("strike") for each in said)


def _is_blank(element: Element) -> bool:
    return element.get("type") == "text" and not element["text"].strip()


def _marked(text: str, style: frozenset[str], before: str, after: str) -> str:
    """Code and struck-through words keep their marks, since those change what is meant. Emphasis does not."""
    if not (style and (words := text.strip())):
        return text
    marked = words
    if "code" in style:
        marked = f"`{as_own_words(marked)}`" if "\n" in marked else f"`{marked}`"
    for name, mark in _EMPHASIS.items():
        # The editor takes the marks in __init__.py, logs/*/old/* or text="2 *3* 4" for emphasis.
        is_in_a_path = _PATH_BEFORE.search(before[-2:]) or _PATH_AFTER.match(after) or words[0] == words[-1] == mark
        if name in style and ((is_in_a_path and not re.search(r"\s", text)) or _IN_A_QUOTED_VALUE.search(before)):
            marked = mark + marked + mark
    if "strike" in style:
        marked = "\n".join(line and f"~{line}~" for line in marked.split("\n"))
    return text.replace(words, marked, 1)


def _link(link: Element, *, is_value: bool) -> str:
    url: str = link["url"]
    label: str = (link.get("text") or "").strip()
    scheme, _, address = url.partition(":")
    if scheme in ("tel", "mailto"):
        is_as_typed = re.sub(r"\W", "", label).casefold() == re.sub(r"\W", "", address).casefold()
        return label if is_as_typed else address if is_value or not label else f"{label} ({address})"
    # Slack puts http:// before a bare domain. It is for display that it takes https:// off a pasted address.
    if url.rstrip("/").casefold() == f"http://{label}".rstrip("/").casefold():
        return label
    start = _SCHEME.sub("", re.split(r"…|\.\.\.", label)[0]).rstrip("/")
    is_shortened = link.get("truncated") or ("." in start and _SCHEME.sub("", url).startswith(start))
    return url if is_value or is_shortened or label in ("", url) else f"{label} ({url})"


def _emoji(emoji: Element, before: str, after: str) -> str:
    name, tone = emoji["name"], emoji.get("skin_tone") or 0
    # The editor finds an emoji in a value such as key=user:id:7.
    if name.isalnum() and re.match("[A-Za-z0-9:]", after) and _KEY_BEFORE.search(before):
        return f":{name}:"
    with suppress(NoEmoji, ValueError):
        points = (emoji.get("unicode") or "").split("-")
        text = "".join(chr(int(point, 16)) for point in points) if any(points) else str(Emoji(name))
        return text + chr(_LIGHTEST_SKIN + tone - 2) if tone in range(2, 7) and len(text) == 1 else text
    return f":{name}:"
