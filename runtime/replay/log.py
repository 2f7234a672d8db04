"""A run's replay log, as one execution reads it: which recorded call each of the task's calls is.

A call is identified by its name and by how many calls of that name came before it, and not by its place in the whole
log. So adding or removing a step in a deploy leaves the other steps matched, and concurrent branches may ask in any
order.
"""

import logging
from collections import Counter
from functools import lru_cache

from handrail.runtime.base.clock import Clock
from handrail.runtime.replay.fingerprints import MovedValues, is_same_call, of_arguments
from handrail.runtime.state.cleanup import CallKey
from handrail.storage.records.calls import REWORDED_FREELY, CallKind, CallRecord, CallState
from handrail.storage.records.runs import RunRecord

log = logging.getLogger(__name__)

LONG_LOG = 10_000


class ReplayLog:
    def __init__(self, run: RunRecord, clock: Clock, recorded: list[CallRecord], last_sequence: int) -> None:
        """`recorded` may be only a part of the log, so `last_sequence` is given too."""
        self.sequences = [call.sequence for call in recorded if call.sequence and not call.provisional]
        self.replaced: set[CallKey] = set()
        """The recorded calls whose place a different call has taken in this execution."""
        self.moved = MovedValues()
        self._run_id = run.id
        self._is_of_an_undo = run.undo is not None
        self._clock = clock
        self._recorded = {(call.name, call.occurrence): call for call in recorded}
        self._unasked = sum(not call.provisional for call in recorded)
        self._asked_together = Counter(call.asked_after for call in recorded)
        self._occurrences: Counter[str] = Counter()
        self._last_sequence = last_sequence

    def warn_if_long(self, run: RunRecord) -> None:
        if len(self.sequences) >= LONG_LOG:
            _warn_once(run.id, run.task, run.created_at)

    def next_occurrence(self, name: str) -> int:
        return self._occurrences[name]

    def skip_to(self, name: str, occurrence: int) -> None:
        """Gives the next call of this name that occurrence."""
        self._occurrences[name] = occurrence

    def upcoming(self, name: str, ahead: int = 0) -> CallRecord | None:
        """Returns the record for the task's next call of this name, or for the one `ahead` calls after it."""
        return self._recorded.get((name, self._occurrences[name] + ahead))

    def was_made_here(self, kind: CallKind, name: str, digest: str, last_released: int) -> bool:
        """Whether the log shows this as a separate call at this point, so that it must not join an earlier one."""
        recorded = self.upcoming(name)
        if not recorded or recorded.provisional or (kind is not CallKind.ACT and recorded.sequence is None):
            return False
        return recorded.kind is kind and is_same_call(recorded.digest, digest) and recorded.asked_after <= last_released

    def identify(self, kind: CallKind, name: str, digest: str, asked_after: int) -> tuple[CallRecord, bool]:
        """Matches the task's next call of this name to its record. Returns the record, and whether it is new."""
        occurrence = self._occurrences[name]
        self._occurrences[name] = occurrence + 1
        recorded = self._recorded.pop((name, occurrence), None)
        if recorded:
            self._unasked -= not recorded.provisional
            is_same = recorded.kind is kind and is_same_call(recorded.digest, digest)
            if is_same or self._is_of_an_undo or not _is_replaceable(recorded, kind):  # an undo asks for no review
                return recorded, False
            if recorded.digest and not recorded.provisional:
                self.replaced.add((name, occurrence))
        return CallRecord(self._run_id, name, occurrence, kind, digest, asked_after, self._clock.now()), True

    def difference(self, record: CallRecord, is_new: bool, kind: CallKind, digest: str) -> str | None:
        """Returns how the call departs from the log, if going on could repeat a write or leave one out."""
        if is_new:
            return "item" if self.moved.has_moved("", digest) else None
        if record.kind is not kind:
            return "kind"
        if kind in REWORDED_FREELY:
            return None
        if of_arguments(record.digest) != of_arguments(digest):
            return "arguments"
        return (
            "item" if self.moved.has_moved(record.digest, digest) or not is_same_call(record.digest, digest) else None
        )

    @property
    def is_past_record(self) -> bool:
        """Whether the task has now made every call on record, so that what it does next is new."""
        return not self._unasked

    def ran_alone(self, call: CallRecord) -> bool:
        """Whether the task made no other call between this one and its recorded result."""
        return call.sequence == call.asked_after + 1 and self._asked_together[call.asked_after] == 1

    def next_sequence(self) -> int:
        self._last_sequence += 1
        return self._last_sequence


def _is_replaceable(recorded: CallRecord, kind: CallKind) -> bool:
    """Whether a different call may replace this record. Changed content is reviewed again, but a refusal stands."""
    if recorded.kind is kind is CallKind.TURN and recorded.sequence is None:  # an unanswered turn may get new messages
        return True
    return recorded.provisional or (recorded.kind is kind is CallKind.REVIEW and recorded.state is not CallState.FAILED)


@lru_cache(maxsize=4096)
def _warn_once(run_id: int, task: str, created_at: float) -> None:
    """`created_at` tells apart the runs of two databases in one process."""
    log.warning(
        "R%d replays at least %d calls each time it wakes, and grows slower with each. "
        "End each pass of the loop in the task %s with `await run.next_round(…)`",
        *(run_id, LONG_LOG, task),
    )
