"""The timings of completed runs, which are columns of the `runs` table."""

from typing import NamedTuple

from handrail.storage.records.timings import Timing
from handrail.storage.transaction import Tx


class TimedRun(NamedTuple):
    code_digest: str
    worked: float
    timing: Timing


def latest(tx: Tx, timed_as: str, limit: int) -> list[TimedRun]:
    query = "SELECT code_digest, worked, timing FROM runs WHERE timed_as = ? ORDER BY state_since DESC LIMIT ?"
    return [TimedRun(code, worked, Timing.parse(timing)) for code, worked, timing in tx.rows(query, timed_as, limit)]
