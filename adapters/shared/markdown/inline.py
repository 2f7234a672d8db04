"""The spans of one run of text. A link is shown as its label and then its address, and only the address is a link."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from markdown_it.token import Token

from handrail.adapters.shared.addresses import may_be_linked
from handrail.adapters.shared.markdown.parser import ADDRESS, PARSER
from handrail.adapters.shared.spans import Address, Span, Style, with_addresses

_STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strike"}
# One of these in a label could show the address after it backwards.
_CHANGES_DIRECTION = re.compile("[\u202a-\u202e\u2066-\u2069]")


def spans_in(inline: Token) -> list[Span]:
    spans: list[Span] = []
    depths = dict.fromkeys(_STYLES.values(), 0)
    link, label_start = inline, 0
    for token in inline.children or ():
        styles = frozenset(style for style, depth in depths.items() if depth)
        if token.tag in _STYLES:
            depths[_STYLES[token.tag]] += token.nesting
        elif token.type == "link_open":
            link, label_start = token, len(spans)
        elif token.type == "link_close":
            spans[label_start:] = _link(link, spans[label_start:], styles)
        elif token.type == "image":
            spans += _link(token, [], styles)
        elif token.type == ADDRESS:
            spans.append(_address(token.content, styles))
        elif token.type in ("softbreak", "hardbreak"):
            spans.append(Span("\n"))
        elif token.type == "code_inline":
            spans += with_addresses(_CHANGES_DIRECTION.sub("", token.content), styles | {"code"})
        else:
            spans.append(Span(_CHANGES_DIRECTION.sub("", token.content), styles))
    return merged(spans)


def merged(spans: Iterable[Span]) -> list[Span]:
    """Join neighbours that look alike and have no mark, and leave out what is empty."""
    joined: list[Span] = []
    for (styles, mark), group in groupby((span for span in spans if span.text), lambda span: span[1:]):
        alike = list(group)
        joined += alike if mark else [Span(text_of(alike), styles)]
    return joined


def emboldened(spans: Iterable[Span]) -> list[Span]:
    return [span._replace(styles=span.styles | {"bold"}) for span in spans]


def text_of(spans: Iterable[Span]) -> str:
    return "".join(span.text for span in spans)


def _link(token: Token, label: Sequence[Span], styles: frozenset[Style]) -> list[Span]:
    # The parser has encoded the target in ASCII, so no letter of it can pass for another.
    target = str(token.attrs.get("href") or token.attrs.get("src") or "")
    words = text_of(label).strip()
    if words and (not target or target == f"mailto:{words}"):
        return list(label)
    if not words or PARSER.normalizeLink(words) == target:
        return [_address(target, styles)]
    title = f" “{_CHANGES_DIRECTION.sub('', str(token.attrs['title']))}”" if token.attrs.get("title") else ""
    return [
        *(span._replace(mark=None) for span in label),
        Span(" (", styles),
        _address(target, styles),
        Span(f"{title})", styles),
    ]


def _address(text: str, styles: frozenset[Style]) -> Span:
    return Span(text, styles, Address() if may_be_linked(text) else None)
