"""Who decided which review, as CSV that is safe to open in a spreadsheet."""

import csv
import json
import re
from datetime import UTC, datetime
from typing import TextIO

from handrail.adapters.shared.splitting import clip
from handrail.bot.locales import DEFAULT
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.content import content_text, edited_fields
from handrail.runtime.ids import run_name
from handrail.storage.records.events import Event, EventKind
from handrail.storage.tables import directory, events, reviews, runs
from handrail.storage.transaction import Tx

COLUMNS = (
    "time_utc",
    "decision",
    "person",
    "role",
    "review",
    "version",
    "review_is_now",
    "run",
    "task",
    "goal",
    "requester",
    "comment",
    "content",
    "digest",
    "person_name",
)
MAX_CELL_CHARACTERS = 32_000
"""Excel's limit is 32,767."""

_DECISIONS = (EventKind.APPROVED, EventKind.REJECTED, EventKind.CHANGES_REQUESTED, EventKind.REVIEW_EDITED)
_READ_AS_A_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r\n]")
# Where the list separator is not a comma, a cell may be split at these.
_FORMULA_AFTER_A_SPLIT = re.compile(r"(?<=[;\t\n\r])(?=[ \"]*[-=+@])")
_READ_AS_A_NUMBER = re.compile(r"[0-9]+(e[0-9]+)?")


def export(file: TextIO, since: float, tx: Tx) -> int:
    """Write one row for each decision and each edit, oldest first, and return the number of rows."""
    writer, count = csv.writer(file, quoting=csv.QUOTE_ALL), 0
    writer.writerow(COLUMNS)
    for event in events.about_reviews(tx, _DECISIONS, since):
        writer.writerow(map(_as_text, _row(tx, event)))
        count += 1
    return count


def _row(tx: Tx, event: Event) -> list[str]:
    run, review = runs.get(tx, event.run_id), reviews.get(tx, event.detail["review"])
    words = Words(DEFAULT, event.at, detailed=True)
    content = content_text(words, json.loads(reviews.content(tx, review.id)))
    comment = event.detail.get("comment") or edited_fields(words, event.detail.get("changes", {}))
    return [
        f"{datetime.fromtimestamp(event.at, UTC):%Y-%m-%d %H:%M:%S}",
        *(event.kind, event.actor, event.detail["role"], review.name, review.id, review.state),
        *(run_name(run.id), run.task, run.goal, run.requester),
        *(comment, content, review.digest, directory.name_of(tx, event.actor)),
    ]


def _as_text(cell: str) -> str:
    """A leading apostrophe tells a spreadsheet that it is text."""
    cell = _FORMULA_AFTER_A_SPLIT.sub("'", cell.replace("\0", ""))
    cell = clip(cell, MAX_CELL_CHARACTERS)
    return f"'{cell}" if _READ_AS_A_FORMULA.match(cell) or _READ_AS_A_NUMBER.fullmatch(cell) else cell
