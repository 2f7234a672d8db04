"""Finds the tables in a task's text, so that a narrow screen can show each cell under its heading.

Every character of the text stays in the page. Only the style sheet changes how a row is laid out.
"""

import re
from dataclasses import dataclass, field
from itertools import takewhile
from unicodedata import east_asian_width

from handrail.bot.wording.layout import in_blocks

FITS_A_PHONE, FITS_A_DESKTOP = 36, 120

_BAR = re.compile(r"(?<!\\)\|")
_RULE = re.compile(r"\s*[+|][-=+|: ]*[-=][-=+|: ]*+")


@dataclass(frozen=True)
class Row:
    text: str
    cells: list[tuple[str, str]] = field(default_factory=list)
    """Each cell's heading and text. A line of headings or of dashes has none."""


@dataclass(frozen=True)
class Block:
    text: str
    monospace: bool = False
    rows: list[Row] = field(default_factory=list)
    """It is empty unless the block is a table with headings, and too wide for a phone."""
    is_too_wide_for_a_desktop: bool = False


def blocks(text: str) -> list[Block]:
    found: list[Block] = []
    for block in in_blocks(text):
        lines = block.text.split("\n")
        width = max(map(_width, lines)) if block.monospace else 0
        # The first line of a field's value follows the field's name, and so ends the block before.
        above = found[-1].text.rpartition("\n")[2] if found else ""
        rows = _rows(lines, above) if width > FITS_A_PHONE else []
        found.append(Block(block.text, block.monospace, rows, width > FITS_A_DESKTOP))
    return found


def _rows(lines: list[str], above: str) -> list[Row]:
    """Returns nothing unless it is beyond doubt which heading each cell has."""
    top = list(takewhile(_RULE.fullmatch, lines))
    if top and _cells(above):
        headings, start = _cells(above), 1
    elif len(lines) > len(top) + 1 and _RULE.fullmatch(lines[len(top) + 1]):
        headings, start = _cells(lines[len(top)]), len(top) + 2
    else:
        return []
    rows = [Row(line) for line in lines[:start]]
    if any("```" in line for line in lines) or not lines[start:]:
        return []
    for line in lines[start:]:
        if line.lstrip().startswith("+"):
            rows.append(Row(line))
        elif len(cells := _cells(line)) == len(headings):
            rows.append(Row(line, [(name.strip(), cell) for name, cell in zip(headings, cells, strict=True)]))
        else:
            return []
    return rows


def _cells(line: str) -> list[str]:
    return _BAR.split(line)[1:-1] if line.rstrip().endswith("|") else []


def _width(line: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in line)
