"""The paragraphs of a Markdown text. Whatever cannot be formatted quickly and without loss is shown as written."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from markdown_it.rules_block.table import escapedSplit
from markdown_it.token import Token

from handrail.adapters.messages import Text
from handrail.adapters.shared.markdown import tables
from handrail.adapters.shared.markdown.inline import emboldened, merged, spans_in, text_of
from handrail.adapters.shared.markdown.parser import MAX_NESTING, PARSER
from handrail.adapters.shared.spans import Bullet, Formatted, Span, with_addresses

LONGEST = 20_000
MOST_LINKS = 500
MOST_MARKERS = 4000
MOST_CELLS = 2500
"""Parsing holds up the event loop, and these four bound how long it takes."""
MOST_PARAGRAPHS = 400
MOST_GROWTH = 4
"""These two bound the number of messages. A table grows, since each of its records repeats the headings."""

_INDENT = "    "
_RULE = "———"
_LANGUAGE = re.compile(r"[A-Za-z0-9+#._-]{1,30}")


def formatted(body: Iterable[Text]) -> list[Text]:
    """Return the paragraphs to show, with each one of Markdown replaced by those that it describes."""
    return [shown for paragraph in body for shown in (_read(paragraph.text) if paragraph.is_markdown else [paragraph])]


@lru_cache(16)  # A card is split again for each of its parts that is posted.
def _read(source: str) -> Sequence[Text]:
    as_written, lines = [Text(source)], re.split(r"\r\n?|\n", source)
    if len(source) > LONGEST or _is_slow_to_parse(source, lines):
        return as_written
    tokens = PARSER.parse(source)
    if any(token.level >= MAX_NESTING - 1 for token in tokens):
        return as_written
    paragraphs = _Reader(lines).read(tokens)
    size = sum(len(paragraph.text) for paragraph in paragraphs)
    return paragraphs if 0 < len(paragraphs) <= MOST_PARAGRAPHS and size <= MOST_GROWTH * len(source) else as_written


def _is_slow_to_parse(source: str, lines: Sequence[str]) -> bool:
    cells = width = 0
    for line in lines:  # The parser fills each row of a table up to the width of its first.
        width = max(width, line.count("|")) if line.strip() else 0
        cells += width
    markers = sum(map(source.count, "*_~`>-\n"))
    return source.count("[") + source.count("://") > MOST_LINKS or markers > MOST_MARKERS or cells > MOST_CELLS


@dataclass
class _List:
    written: int | None = None
    """The number that the latest item has in the source."""
    number: int | None = None


class _Reader:
    """A list or a quotation becomes one paragraph. Code and tables stand alone, since no platform can nest them."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._paragraphs: list[Text] = []
        self._spans: list[Span] = []
        self._lists: list[_List] = []
        self._quotations = 0

    def read(self, tokens: Sequence[Token]) -> list[Text]:
        position = 0
        while position < len(tokens):
            token, start = tokens[position], position
            is_heading = token.type == "inline" and tokens[position - 1].type == "heading_open"
            if token.type == "table_open":
                position = next(end for end in range(start, len(tokens)) if tokens[end].type == "table_close")
                self._table(tokens[start:position])
            elif token.type == "inline":
                self._text(emboldened(spans_in(token)) if is_heading else spans_in(token))
            else:
                self._structure(token)
            if not (self._lists or self._quotations):
                self._end_paragraph(is_heading=is_heading)
            position += 1
        return self._paragraphs

    def _structure(self, token: Token) -> None:
        match token.type:
            case "fence" | "code_block":
                language = token.info.strip()
                if _LANGUAGE.fullmatch(language) and token.content.strip():
                    self._code(token.content, language)
                else:  # Whatever else follows the opening fence may be the start of the code.
                    self._code(f"{language}\n{token.content}")
            case "hr":
                self._text([Span(_RULE)])
            case "blockquote_open" | "blockquote_close":
                if 0 in (self._quotations, self._quotations + token.nesting):
                    self._end_paragraph()
                self._quotations += token.nesting
            case "bullet_list_open" | "ordered_list_open":
                self._lists.append(_List())
            case "bullet_list_close" | "ordered_list_close":
                self._lists.pop()
            case "list_item_open":
                self._item(int(token.info) if token.info else None)

    def _item(self, written: int | None) -> None:
        current, depth = self._lists[-1], len(self._lists) - 1
        # Items that are all written as "1." count up. Any other number may mean something, and is kept.
        counts_up = written == current.written == 1
        current.written, current.number = written, (current.number or 0) + 1 if counts_up else written
        bullet = _INDENT * depth + ("• " if current.number is None else f"{current.number}. ")
        self._spans += [Span("\n" if self._spans else ""), Span(bullet, mark=Bullet(depth, current.number))]

    def _text(self, spans: Sequence[Span]) -> None:
        if self._spans and not isinstance(self._spans[-1].mark, Bullet):
            self._spans.append(Span("\n" if self._lists else "\n\n"))
        self._spans += spans

    def _code(self, text: str, language: str = "") -> None:
        self._end_paragraph()
        if (code := text.strip("\n")).strip():
            self._paragraphs.append(Formatted(code, monospace=True, spans=with_addresses(code), language=language))

    def _table(self, tokens: Sequence[Token]) -> None:
        rows: list[list[list[Span]]] = []
        for token in tokens:
            if token.type == "tr_open":
                rows.append([])
            elif token.type == "inline":
                rows[-1].append(spans_in(token))
        source = self._lines[slice(*tokens[0].map or [0, 0])]
        to_the_right = ["right" in str(token.attrs.get("style")) for token in tokens if token.type == "th_open"]
        # The parser drops the cells that have no heading, as when a cell has a | in it.
        if any(len(_cells_in(line)) > len(rows[0]) for line in source):
            self._code("\n".join(source))
        elif columns := tables.in_columns(rows, to_the_right):
            self._code(columns)
        else:
            self._end_paragraph()
            self._spans += tables.as_records(rows)
            self._end_paragraph()

    def _end_paragraph(self, *, is_heading: bool = False) -> None:
        spans, self._spans = merged(self._spans), []
        if (text := text_of(spans)).strip():
            is_quotation = self._quotations > 0
            self._paragraphs.append(
                Formatted(text, spans=tuple(spans), is_heading=is_heading, is_quotation=is_quotation)
            )


def _cells_in(line: str) -> list[str]:
    return escapedSplit(line.lstrip("> \t").removeprefix("|").rstrip("| \t"))
