"""Renders the three files. They hold no time and no path, so the same candidate always gives the same bytes."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from handrail.bot.demo.language import message
from handrail.bot.demo.reports.candidate import Candidate, State
from handrail.bot.demo.reports.text import LINE_END

_COLUMNS = ("name", "state", "value", "document", "line", "quote", "note")
_BREAK = re.compile(rf"{LINE_END.pattern}|[\u2028\u2029]")
_BOOLEANS = {"true", "false", "wahr", "falsch", "vrai", "faux", "verdadero", "verdadeiro", "vero", "falso"}
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$@]|(?<!\d):(?=\S)|:(?=[^\s\d])|(?<=www)\.", re.IGNORECASE)


def render(candidate: Candidate, documents: Sequence[str]) -> dict[str, str]:
    return {
        "report.json": _json(candidate, documents),
        "report.tsv": _tsv(candidate),
        "report.md": _markdown(candidate, documents),
    }


def scope() -> str:
    return message("demo_report.scope")


def tally(candidate: Candidate) -> str:
    counts = Counter(record.state for record in candidate.records)
    return message("demo_report.tally", **{state: counts[state] for state in get_args(State)})


def _json(candidate: Candidate, documents: Sequence[str]) -> str:
    report = {"title": candidate.title, "scope": scope(), "documents": documents}
    return json.dumps(report | candidate.model_dump(exclude_none=True), ensure_ascii=False, indent=2) + "\n"


def _tsv(candidate: Candidate) -> str:
    table = io.StringIO()
    table.write("\ufeff")  # Without this mark, Excel reads the file in the local code page.
    # Every cell is quoted, so that an import that also splits at commas cannot turn part of one into a formula.
    writer = csv.writer(table, dialect="excel-tab", quoting=csv.QUOTE_ALL)
    writer.writerow([*_COLUMNS, "checked"])
    checked = message("demo_report.scope_in_brief")
    writer.writerows([*map(_spreadsheet_text, row), checked] for row in _rows(candidate))
    return table.getvalue()


def _markdown(candidate: Candidate, documents: Sequence[str]) -> str:
    rows: list[Iterable[str]] = [message("demo_report.columns").split(","), ["---"] * len(_COLUMNS)]
    rows += [map(_markdown_text, row) for row in _rows(candidate)]
    parts = [
        f"# {_markdown_text(candidate.title)}",
        scope(),
        message("demo_report.records_line", tally=tally(candidate)),
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        message("demo_report.documents_line", names=", ".join(map(_markdown_text, documents))),
    ]
    return "\n\n".join(parts) + "\n"


def _rows(candidate: Candidate) -> Iterator[list[str | int]]:
    """Yield one row for each value, and one for a record that has no values."""
    for record in candidate.records:
        values: list[list[str | int]] = [
            [value.value, value.document, value.line or "", value.quote or ""] for value in record.values
        ]
        for cells in values or [[""] * 4]:
            yield [record.name, record.state, *cells, record.note or ""]


def _spreadsheet_text(cell: str | int) -> str:
    """Prefix an apostrophe unless the cell is plain words, so that it is not read as a formula, number or date."""
    if isinstance(cell, int) or not cell:
        return str(cell)
    # Some importers end a cell at a tab or a line break even inside quotes.
    text = _BREAK.sub("↵", cell).replace("\t", "⇥")
    is_words = text[0].isalpha() and not any(map(str.isnumeric, text)) and text.strip().lower() not in _BOOLEANS
    return text if is_words else f"'{text}"


def _markdown_text(cell: str | int) -> str:
    """Escape inline markup only, which is enough because a cell never starts a line."""
    return _BREAK.sub("<br>", _MARKUP.sub(r"\\\g<0>", str(cell)))
