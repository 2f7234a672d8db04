"""Turns Slack's markup into a `rich_text` block, for text that comes without one, such as a slash command's."""

import re
from collections.abc import Iterator

from handrail.adapters.slack.rich_text import Element

_PART = re.compile(
    r"```\n?(?P<code>(?s:.+?))\n?```\n?"
    r"|^ *(?:&gt;){3} ?(?P<rest>(?s:.*))"
    r"|^ *&gt;(?![0-9=]) ?(?P<line>.*)\n?",
    re.MULTILINE,
)
"""`>` quotes a line, and `>>>` all that follows. `>100` and `>=2` are comparisons."""
_BRACKETS = r"<(?P<target>[^<>|]+)(?:\|(?P<label>[^<>]*))?>"
_INLINE = re.compile(
    rf"{_BRACKETS}|(?P<code>`[^`\n]+`)"
    r"|(?<![A-Za-z0-9])(?<![A-Za-z0-9]:):(?P<emoji>[a-z0-9_+-]+):(?::skin-tone-(?P<tone>[2-6]):)?(?![A-Za-z0-9])"
)
_EMPHASISED = re.compile(r"(\s*(?:<@[^<>]+>[:,]?\s*)?)([*_])(?!\2|\s)((?:(?!\s\2|\2\s).)+)(?<!\s)\2\s*")
"""A whole message in bold or italics. Any other `*` or `_` may be part of a value, so it stays."""


def as_rich_text(markup: str) -> Element:
    for _ in "*_":
        if whole := _EMPHASISED.fullmatch(markup):
            markup = whole[1] + whole[3]
    parts, position = [], 0
    for match in _PART.finditer(markup):
        parts.append(_part("section", markup[position : match.start()]))
        parts.append(_part("preformatted" if match["code"] else "quote", match[match.lastgroup or 0]))
        position = match.end()
    return {"type": "rich_text", "elements": [*parts, _part("section", markup[position:])]}


def labels(markup: str) -> dict[str, str]:
    """The names that it gives to people, groups and channels, by id."""
    named = (match for match in re.finditer(_BRACKETS, markup) if match["label"] and match["target"][0] in "@#!")
    return {match["target"][1:].removeprefix("subteam^"): unescaped(match["label"]) for match in named}


def unescaped(text: str) -> str:
    """Slack escapes only these three, so any other entity was typed."""
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _part(kind: str, markup: str) -> Element:
    return {"type": f"rich_text_{kind}", "elements": list(_elements(markup, kind == "preformatted")) or [_text("")]}


def _elements(markup: str, is_code: bool) -> Iterator[Element]:
    position = 0
    for match in re.finditer(_BRACKETS if is_code else _INLINE, markup):
        if match.start() > position:
            yield _text(markup[position : match.start()])
        if match["target"]:
            yield _bracketed(unescaped(match["target"]), unescaped(match["label"] or ""))
        elif match["code"]:
            yield from _elements(match["code"], is_code=True)
        else:
            yield {"type": "emoji", "name": match["emoji"], "skin_tone": int(match["tone"] or 0)}
        position = match.end()
    if position < len(markup):
        yield _text(markup[position:])


def _text(markup: str) -> Element:
    return {"type": "text", "text": unescaped(markup)}


def _bracketed(target: str, label: str) -> Element:
    sign, name = target[0], target[1:]
    if sign == "@":
        return {"type": "user", "user_id": name}
    if sign == "#":
        return {"type": "channel", "channel_id": name}
    if sign != "!":
        return {"type": "link", "url": target, "text": label}
    if name.startswith("subteam^"):
        return {"type": "usergroup", "usergroup_id": name.removeprefix("subteam^")}
    if name in ("here", "channel", "everyone"):
        return {"type": "broadcast", "range": name}
    return {"type": "text", "text": label or name}
