"""Finding and reading the six documents."""

import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from handrail.bot.demo.language import message
from handrail.bot.demo.reports.text import CONTROL, LINE_END, BadInput, quoted, read_text

SAMPLES = Path(__file__).with_name("samples")
COUNT = 6
MAX_DOCUMENT_BYTES = 100_000
CANDIDATE = "candidate.json"

_LITTER = (".*", "~$*", "*~", "#*#", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "*:zone.identifier")


@dataclass(frozen=True)
class Listing:
    documents: list[str]
    candidate: str | None


@dataclass(frozen=True)
class Document:
    name: str
    text: str


def list_folder(folder: Path, given_candidate: str | None) -> Listing:
    names: list[str] = []
    candidate = None
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_file() or any(fnmatchcase(entry.name.lower(), pattern) for pattern in _LITTER):
                continue
            if entry.name.lower() == CANDIDATE:
                candidate = entry.name
            elif entry.name != given_candidate:
                names.append(entry.name)
            if len(names) > 2 * COUNT:  # Stop early, because this is the wrong folder and it may be huge.
                raise BadInput(message("demo_report.far_too_many", most=2 * COUNT, count=COUNT))
    names.sort()
    if len(names) != COUNT:
        key = "demo_report.too_few" if len(names) < COUNT else "demo_report.too_many"
        listed = ", ".join(map(quoted, names)) or message("demo_report.none")
        raise BadInput(message(key, count=COUNT, found=len(names), difference=abs(len(names) - COUNT), names=listed))
    for name in filter(CONTROL.search, names):
        raise BadInput(message("demo_report.bad_name", file=quoted(name)))
    return Listing(names, candidate)


def read_document(path: Path) -> Document:
    text = read_text(path, MAX_DOCUMENT_BYTES)
    if "\0" in text:
        raise BadInput(message("demo_report.not_plain", file=quoted(path.name)))
    return Document(path.name, LINE_END.sub("\n", text))
