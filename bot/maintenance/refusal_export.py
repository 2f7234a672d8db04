"""Who was refused what, as CSV."""

import heapq
from typing import TextIO

from handrail.bot.maintenance.spreadsheets import in_utc, write_csv
from handrail.runtime.ids import run_name
from handrail.storage.records.refusals import RefusalRecord
from handrail.storage.tables import directory, refusals
from handrail.storage.transaction import Tx

COLUMNS = (
    "time_utc",
    "last_time_utc",
    "attempts",
    "person",
    "person_name",
    "is_member",
    "way",
    "place",
    "tried",
    "task",
    "run",
    "reason",
    "role",
    "acting_for",
)


def export(file: TextIO, since: float, tx: Tx) -> int:
    """Write one row for each set of equal attempts, oldest first, and return the number of rows."""
    kinds = (refusals.of_kind(tx, since, is_member=is_member) for is_member in (True, False))
    return write_csv(file, COLUMNS, (_row(tx, each) for each in heapq.merge(*kinds, key=lambda each: each.first_at)))


def _row(tx: Tx, refusal: RefusalRecord) -> list[str | int]:
    # A platform may give a stranger's name only after their first message has been refused.
    name = refusal.name or directory.name_of(tx, refusal.person)
    return [
        *(in_utc(refusal.first_at), in_utc(refusal.last_at), refusal.attempts),
        *(refusal.person, name, "yes" if refusal.is_member else "no", refusal.way, refusal.place),
        *(refusal.tried, refusal.task, run_name(refusal.run_id) if refusal.run_id else ""),
        *(refusal.grounds, refusal.role, refusal.acting_for),
    ]
