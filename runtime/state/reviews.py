"""What becomes of a review's record. Each change is told, so that every copy of its card can say so."""

from typing import Any

from handrail.runtime.state.calls import detach_from_log
from handrail.runtime.state.notices import record_notice
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import Review, ReviewState
from handrail.storage.records.runs import Cause, Reason, RunRecord
from handrail.storage.tables import calls, reviews
from handrail.storage.transaction import Tx


def about(review: Review) -> dict[str, Any]:
    """What every event about it holds."""
    return {"review": review.id, "digest": review.digest, "role": review.role}


def end(tx: Tx, run: RunRecord, review: Review, state: ReviewState, now: float, **why: Any) -> None:
    """For any end but a person's decision."""
    reviews.update(tx, review, state=state)
    record_notice(tx, run, EventKind.REVIEW_ENDED, now, about(review) | why | {"state": state}, call=review)


def expire_those_due(tx: Tx, run: RunRecord, now: float) -> float | None:
    """For a run that is at rest, and so will not do it itself. Returns when the next one is due."""
    expiring = [review for review in reviews.open_in(tx, run.id, calls.ALL) if review.expires_at is not None]
    for review in expiring:
        if now >= (review.expires_at or now):
            end(tx, run, review, ReviewState.EXPIRED, now)
    return min((review.expires_at or now for review in expiring if review.state is ReviewState.OPEN), default=None)


def void_those_behind(tx: Tx, run: RunRecord, reason: Reason, now: float) -> Reason:
    """The reviews that this reason for blocking undoes. Returns the reason, which then names them."""
    if reason.cause is Cause.APPROVER_LOST and (review := reviews.find(tx, reason.detail["review"])):
        _void(tx, run, review, now, lost=reason.detail["person"])
        call = calls.find(tx, run.id, review.name, review.occurrence or 0)
        if call and call.sequence:  # asked again, it may be answered otherwise, and the task take another path
            calls.doubt_since(tx, run.id, call.sequence)
            detach_from_log(tx, run.id)
    if reason.cause is not Cause.REALITY_CHANGED:
        return reason
    if pinned := void_those_pinning(tx, run, reason.name, reason.detail["was"], now):
        # A recheck must go back to what the reviewers saw, though the task may have read it again since.
        return reason.model_copy(update={"occurrence": min(pinned), "detail": reason.detail | {"voided": True}})
    return reason


def void_those_pinning(tx: Tx, run: RunRecord, name: str, version: Any, now: float) -> list[int]:
    """That object has left that version. Returns the occurrences of its observation that were pinned."""
    pinned = []
    for review in reviews.in_force(tx, run.id):
        if pins := [pin.occurrence for pin in review.pins if (pin.name, pin.version) == (name, version)]:
            _void(tx, run, review, now, moved=name)
            pinned += pins
    return pinned


def _void(tx: Tx, run: RunRecord, review: Review, now: float, **why: str) -> None:
    end(tx, run, review, ReviewState.VOID, now, **why)
    if review.occurrence is not None and (call := calls.find(tx, run.id, review.name, review.occurrence)):
        # No content has this digest, so a replay that comes this way asks again.
        state = CallState.PENDING if call.state is CallState.WAITING else call.state
        calls.update(tx, call, digest="", state=state, answer=None)
