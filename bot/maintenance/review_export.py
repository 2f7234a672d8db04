"""Who decided which review, as CSV."""

import json
from typing import TextIO

from handrail.bot.locales import DEFAULT
from handrail.bot.maintenance.spreadsheets import in_utc, write_csv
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
_DECISIONS = (EventKind.APPROVED, EventKind.REJECTED, EventKind.CHANGES_REQUESTED, EventKind.REVIEW_EDITED)


def export(file: TextIO, since: float, tx: Tx) -> int:
    """Write one row for each decision and each edit, oldest first, and return the number of rows."""
    return write_csv(file, COLUMNS, (_row(tx, event) for event in events.about_reviews(tx, _DECISIONS, since)))


def _row(tx: Tx, event: Event) -> list[str]:
    run, review = runs.get(tx, event.run_id), reviews.get(tx, event.detail["review"])
    words = Words(DEFAULT, event.at, detailed=True)
    content = content_text(words, json.loads(reviews.content(tx, review.id)))
    comment = event.detail.get("comment") or edited_fields(words, event.detail.get("changes", {}))
    return [
        in_utc(event.at),
        *(event.kind, event.actor, event.detail["role"], review.name, review.id, review.state),
        *(run_name(run.id), run.task, run.goal, run.requester),
        *(comment, content, review.digest, directory.name_of(tx, event.actor)),
    ]
