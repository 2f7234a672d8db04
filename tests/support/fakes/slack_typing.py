"""What Slack makes of text that a person types: its `rich_text` block, and the markup that it renders from that.

The elements are those of reference/block-kit/blocks/rich-text-block, and the markup is that of
messaging/formatting-message-text. Where the editor finds a style, a link or an emoji is inferred from how it behaves.
"""

import html
import re
from itertools import groupby

BOT_MENTION = "@UHANDRAIL"
EMOJI = {"+1": "1f44d", "white_check_mark": "2705", "pray": "1f64f", "tada": "1f389"}
STYLES = {"*": "bold", "_": "italic", "~": "strike", "`": "code"}

_NAMES = {chr(int(point, 16)): name for name, point in EMOJI.items()}
_PART = re.compile(r"```\n?(?P<preformatted>(?s:.+?))\n?```\n?|(?P<quote>(?:^>(?![0-9=]) ?.*\n?)+)", re.MULTILINE)
_URL = r"(?P<url>https?://[^\s<>`]*[^\s<>`*~\"'.,])"
_INLINE = re.compile(
    rf"{_URL}|(?P<email>\b[\w.]{{1,64}}@[a-z]+\.[a-z]+)|(?P<tel>\b\d{{3}}-\d{{3}}-\d{{4}}\b)"
    rf"|@(?P<user>U\d{{4}}|{BOT_MENTION[1:]})\b|@(?P<range>here|channel)\b"
    rf"|(?P<emoji>{'|'.join(_NAMES)}|:(?:{'|'.join(map(re.escape, EMOJI))}):)"
    r"|(?<![\w*`])(?P<mark>[*_~`])(?P<styled>(?!\s)(?:(?!(?P=mark)).)+(?<!\s))(?P=mark)(?![\w*`])"
)


def rich_text(*parts):
    """A block. Each part is one of its elements, or a list that stands for a section."""
    return {
        "type": "rich_text",
        "elements": [part("section", *each) if isinstance(each, list) else each for each in parts],
    }


def part(kind, *elements, **fields):
    """Each element may be given as its text."""
    elements = [text(each) if isinstance(each, str) else each for each in elements]
    return {"type": f"rich_text_{kind}", "elements": elements, **fields}


def text(words, *styles):
    return {"type": "text", "text": words} | ({"style": dict.fromkeys(styles, True)} if styles else {})


def as_sent(typed):
    """The `text` and `blocks` of a message. One with no words, such as a bare file, has no blocks."""
    parts, markup, position = [], "", 0
    for match in [*_PART.finditer(typed), None]:
        if plain := typed[position : match.start() if match else None]:
            parts.append(part("section", *_elements(plain)))
            markup += _markup(parts[-1])
        if match and match["quote"]:
            parts.append(part("quote", *_elements(re.sub(r"(?m)^> ?", "", match["quote"]).removesuffix("\n"))))
            markup += "".join(f"&gt; {line}\n" for line in _markup(parts[-1]).split("\n"))
        elif match:
            parts.append(part("preformatted", *_elements(match["preformatted"], is_code=True)))
            markup += f"```{_markup(parts[-1])}```\n"
        position = match.end() if match else position
    return {"text": markup.removesuffix("\n")} | ({"blocks": [rich_text(*parts)]} if parts else {})


def _elements(typed, styles=(), *, is_code=False):
    elements, position = [], 0
    style = {"style": dict.fromkeys(styles, True)} if styles else {}
    for match in re.finditer(_URL if is_code else _INLINE, typed):
        elements += [text(typed[position : match.start()], *styles)] * (match.start() > position)
        kind, found, position = match.lastgroup, match[match.lastgroup], match.end()
        if kind == "styled":
            elements += _elements(found, (*styles, STYLES[match["mark"]]), is_code=match["mark"] == "`")
        else:
            elements.append(_element(kind, found) | style)
    return elements + [text(typed[position:], *styles)] * (position < len(typed))


def _element(kind, found):
    name = _NAMES.get(found, found.strip(":"))
    return {
        "url": {"type": "link", "url": found},
        "email": {"type": "link", "url": f"mailto:{found}", "text": found},
        "tel": {"type": "link", "url": f"tel:{found.replace('-', '')}", "text": found},
        "user": {"type": "user", "user_id": found},
        "range": {"type": "broadcast", "range": found},
        "emoji": {"type": "emoji", "name": name, "unicode": EMOJI.get(name)},
    }[kind]


def _markup(section):
    def escaped(words):
        return html.escape(words, quote=False)

    def of(element):
        return {
            "text": lambda: escaped(element["text"]),
            "link": lambda: "<" + "|".join(escaped(element[key]) for key in ("url", "text") if key in element) + ">",
            "user": lambda: f"<@{element['user_id']}>",
            "broadcast": lambda: f"<!{element['range']}>",
            "emoji": lambda: f":{element['name']}:",
        }[element["type"]]()

    def marks_of(element):
        return "".join(mark for mark, name in STYLES.items() if name in element.get("style", ()))

    return "".join(marks + "".join(map(of, run)) + marks[::-1] for marks, run in groupby(section["elements"], marks_of))
