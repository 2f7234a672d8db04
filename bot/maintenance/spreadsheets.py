"""Writes CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TextIO

from handrail.adapters.shared.splitting import clip

MAX_CELL_CHARACTERS = 32_000
"""Excel's limit is 32,767."""

_READ_AS_A_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r\n]")
# Where the list separator is not a comma, a cell may be split at these.
_FORMULA_AFTER_A_SPLIT = re.compile(r"(?<=[;\t\n\r])(?=[ \"]*[-=+@])")
_READ_AS_A_NUMBER = re.compile(r"[0-9]+(e[0-9]+)?")


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[str | int]]) -> int:
    """Returns the number of rows."""
    writer, count = csv.writer(file, quoting=csv.QUOTE_ALL), 0
    writer.writerow(columns)
    for row in rows:
        writer.writerow(cell if isinstance(cell, int) else _as_text(cell) for cell in row)
        count += 1
    return count


def in_utc(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S}"


def _as_text(cell: str) -> str:
    """A leading apostrophe tells a spreadsheet that it is text."""
    cell = _FORMULA_AFTER_A_SPLIT.sub("'", cell.replace("\0", ""))
    cell = clip(cell, MAX_CELL_CHARACTERS)
    return f"'{cell}" if _READ_AS_A_FORMULA.match(cell) or _READ_AS_A_NUMBER.fullmatch(cell) else cell
