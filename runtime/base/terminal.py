"""A program's output as a terminal would show it: without escape sequences, and with redrawn lines in final form."""

import codecs
import re
import threading
import unicodedata
from collections.abc import Sequence

from handrail.storage.secrets import SHORTEST_SECRET, blank, for_tasks
from handrail.text import printable

UNBUFFERED = {"PYTHONUNBUFFERED": "1"}
"""With no terminal, Python would hold back what a script prints until its buffer is full or it ends."""
COLUMNS = 200
"""How far to the right an escape sequence can move the cursor, unless the line is longer."""
KEPT_REDRAWS = 4
LONGEST_CUT_LINE = 1000
LAST_LINES, LINE_CHARACTERS, MAX_OUTPUT_CHARACTERS = 20, 400, 2000
"""How much of a command's output a status holds."""

_COLOUR = re.compile(r"\x1b\[[0-9;:]*m(?:\x1b\[K)?")
_REDRAWS = re.compile(r"[\x07\x08\x1b]|\r(?!\n)")
# The forms of ECMA-48: a control sequence, a string such as a title or a link, and a short escape. Each may be cut off.
_CONTROL = re.compile(
    r"\x1b\[(?P<numbers>[0-?]*)[ -/]*(?P<command>[@-~]?)"
    r"|\x1b[\]PX^_][^\x07\x1b\n]*"
    r"|\x1b[ -/]*[0-~]?|[\x07\x08\n\r\x0e\x0f]"
)


def without_colours(text: str) -> str:
    """For text of which nothing may be hidden, such as what is to be approved."""
    return _COLOUR.sub("", text) if "\x1b" in text else text


def as_shown(text: str, secrets: Sequence[str] = ()) -> str:
    """Text with no escape sequence, backspace, bell or lone carriage return is only rid of its secrets."""
    text = for_tasks(text, secrets)  # before a redrawing can cover half of one
    if not _REDRAWS.search(text):
        return text
    screen, position = _Screen(), 0
    for control in _CONTROL.finditer(text):
        screen.write(text[position : control.start()])
        screen.obey(control)
        position = control.end()
    screen.write(text[position:])
    return for_tasks(screen.text(), secrets)  # a colour may have stood in the middle of one


class _Screen:
    """It has no width or height, so nothing wraps or scrolls away."""

    def __init__(self) -> None:
        self._lines: list[list[str]] = [[]]
        self._row = self._column = 0
        self._saved = (0, 0)

    def text(self) -> str:
        while len(self._lines) > self._row + 1 and not self._lines[-1]:
            self._lines.pop()
        return "\n".join(map("".join, self._lines))

    def write(self, text: str) -> None:
        if not text:
            return
        line, cells = self._lines[self._row], list(text) if text.isascii() else _cells(text)
        line += " " * (self._column - len(line))
        line[self._column : self._column + len(cells)] = cells
        self._column += len(cells)

    def obey(self, control: re.Match[str]) -> None:
        numbers = [int(each[:6]) if each.isdigit() else 0 for each in f"{control['numbers']};".split(";")]
        line, row, column, count = self._lines[self._row], self._row, self._column, numbers[0] or 1
        match control["command"] or control[0]:
            case "\n":
                self._lines += [[]] * (row + 1 == len(self._lines))
                self._move(row + 1, 0)
            case "\r":
                self._move(row, 0)
            case "\b" | "D":
                self._move(row, column - count)
            case "C":
                self._move(row, column + count)
            case "G":
                self._move(row, count - 1)
            case "A" | "\x1bM":
                self._move(row - count, column)
            case "B":
                self._move(row + count, column)
            case "F":
                self._move(row - count, 0)
            case "E":
                self._move(row + count, 0)
            case "H" | "f":
                self._move(count - 1, numbers[1] - 1)
            case "s" | "\x1b7":
                self._saved = (row, column)
            case "u" | "\x1b8":
                self._move(*self._saved)
            case "K" if numbers[0] == 1:
                line[: column + 1] = " " * len(line[: column + 1])
            case "K":
                del line[0 if numbers[0] else column :]
            case "J" if numbers[0] == 0:
                del line[column:], self._lines[row + 1 :]
            case "J" | "\x1bc" if numbers[0] != 1:
                self._lines, self._row, self._column = [[]], 0, 0

    def _move(self, row: int, column: int) -> None:
        self._row = max(0, min(row, len(self._lines) - 1))
        self._column = max(0, min(column, max(COLUMNS, len(self._lines[self._row]))))


def _cells(text: str) -> list[str]:
    """A wide character takes two cells, and a combining mark none."""
    cells: list[str] = []
    for character in text:
        if cells and unicodedata.category(character) in ("Mn", "Me", "Cf"):
            cells[-1] += character
        else:
            cells += [character, ""] if unicodedata.east_asian_width(character) in "WF" else [character]
    return cells


class Tail:
    """The end of a command's output. Several streams may add to it, each from its own thread."""

    def __init__(self, characters: int, secrets: Sequence[str]) -> None:
        self.is_truncated = False
        self._limit = characters
        self._secrets = secrets
        self._kept = ""
        self._held: dict[int, bytes] = {}
        self._lock = threading.Lock()

    def add(self, stream: int, chunk: bytes) -> None:
        """A character or a secret that is cut between two chunks waits for its rest. An empty chunk ends the stream."""
        with self._lock:
            data = self._held.get(stream, b"") + chunk
            text, used = codecs.utf_8_decode(data, "replace", not chunk)
            begun = self._start_of_a_secret(text) if chunk else ""
            self._held[stream], kept = begun.encode() + data[used:], self._kept + text.removesuffix(begun)
            self.is_truncated |= len(kept) > self._limit
            self._kept = self._end_of(kept) if len(kept) > 2 * self._limit else kept  # not at every small read

    def as_written(self) -> str:
        """A task may read the output as data, so it keeps its control characters unless a colour is hiding a secret."""
        kept = for_tasks(self._end_of(self._kept) if self.is_truncated else self._kept, self._secrets)
        plain = without_colours(kept)
        return kept if (blanked := for_tasks(plain, self._secrets)) == plain else blanked

    def text(self) -> str:
        return as_shown(self.as_written(), self._secrets)[-2 * self._limit :]  # moves of the cursor can make it longer

    def last_lines(self) -> str:
        """For a status. It leaves out the start of a secret at the very end, which colours can hide from `add`."""
        text = self.text()
        if len(begun := self._start_of_a_secret(text)) > SHORTEST_SECRET:
            text = text.removesuffix(begun)
        lines = [line.rstrip() for line in blank(text).split("\n") if line.strip()][-LAST_LINES:]
        shown = (line if len(line) <= LINE_CHARACTERS else "…" + line[-LINE_CHARACTERS:] for line in lines)
        return printable("\n".join(shown))[-MAX_OUTPUT_CHARACTERS:]

    def _start_of_a_secret(self, text: str) -> str:
        """Returns the longest end of the text with which a secret begins, unless the text ends in a whole one."""
        longest = ""
        for secret in filter(None, self._secrets):
            if text.endswith(secret):
                return ""
            end = text[-len(secret) :]
            while len(end) > len(longest) and not secret.startswith(end):
                end = end[start:] if (start := end.find(secret[0], 1)) > 0 else ""
            longest = max(longest, end, key=len)
        return longest

    def _end_of(self, text: str) -> str:
        if text.count("\r") - text.count("\r\n") > KEPT_REDRAWS:  # a progress bar must not push out the lines before it
            text = "\n".join("\r".join(line.split("\r")[-KEPT_REDRAWS:]) for line in text.split("\n"))
        if (start := len(text) - self._limit) <= 0:
            return text
        # What is left of a cut line could begin inside an escape sequence or a secret.
        return text[text.find("\n", start - 1, start + LONGEST_CUT_LINE) + 1 or start :]
