"""`run.review`: asks people to approve one version of something, and takes their decision."""

import json
from dataclasses import dataclass
from functools import partial

from pydantic import BaseModel

from handrail.runtime.calls.invoke import require_intact
from handrail.runtime.replay.live_call import LiveCall
from handrail.runtime.state import reviews as review_state
from handrail.runtime.state.reviews import ReviewTerms
from handrail.runtime.values.files import files_in_json
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import Review, ReviewState
from handrail.storage.tables import calls, messages, reviews
from handrail.storage.transaction import Tx


@dataclass(frozen=True)
class Approval:
    """What `run.review` returns."""

    id: str
    digest: str
    by: list[str]


class Verdict(BaseModel):
    """An approval as the replay log holds it."""

    id: str
    digest: str
    by: list[str]
    escalated_to: str = ""


@dataclass(frozen=True)
class ReviewCall:
    terms: ReviewTerms
    remind: float | None

    async def __call__(self, call: LiveCall) -> None:
        record = call.record
        await require_intact(call, files_in_json([self.terms.content]))
        if record.state is not CallState.WAITING:
            if await self._is_overtaken(call):
                return await call.finish(json.dumps({"state": ReviewState.OVERTAKEN}), failed=True)
            record.state, record.started_at = CallState.WAITING, call.clock.now()
            delays = (self.terms.expires, self.terms.escalate_after, self.remind)
            record.wake_at = _earliest(*(record.started_at + delay for delay in delays if delay is not None))
            await call.save(partial(review_state.ask, self.terms, call.context.run, record))
        while True:
            now = call.clock.now()
            # This read goes through the writer, so that either a decision or the deadline counts, and never both.
            review = await call.context.store.write(partial(_as_of, call, now))
            if review.state is not ReviewState.OPEN:
                return await _take(call, review)
            escalate_at = None if review.escalated else review.escalate_at
            if escalate_at is not None and now >= escalate_at:
                # The escalation stands for a reminder that is due with it, and later ones keep their times.
                reminder = self.remind and now + self.remind - (now - review.asked_at) % self.remind
                record.wake_at = _earliest(review.expires_at, reminder)
                await call.save(partial(_escalate, call, now))
            elif record.wake_at is not None and now >= record.wake_at:
                record.wake_at = _earliest(review.expires_at, escalate_at, self.remind and now + self.remind)
                await call.save(call.notice(EventKind.REVIEW_REMINDED, **review_state.about(review)))
            else:
                await call.suspend(record.wake_at)

    async def _is_overtaken(self, call: LiveCall) -> bool:
        count = partial(messages.count, run_id=call.record.run_id)
        return self.terms.heard is not None and await call.context.store.quick_read(count) > self.terms.heard


def _as_of(call: LiveCall, now: float, tx: Tx) -> Review:
    review = reviews.of_call(tx, call.record.run_id, *call.key)
    assert review, "a waiting call has its review"
    if review.state is ReviewState.OPEN and review.expires_at is not None and now >= review.expires_at:
        review_state.end(tx, call.context.run, review, ReviewState.EXPIRED, now)
    return review


def _escalate(call: LiveCall, now: float, tx: Tx) -> None:
    """Reads the review again, since it may have been decided or edited after the call last saw it."""
    review = _as_of(call, now, tx)
    if review.state is ReviewState.OPEN and not review.escalated:
        review_state.escalate(tx, call.context.run, review, now)


def _earliest(*moments: float | None) -> float | None:
    return min((moment for moment in moments if moment is not None), default=None)


async def _take(call: LiveCall, review: Review) -> None:
    taken = partial(calls.update, call=call.record, answer=None)
    if review.state is ReviewState.APPROVED:
        escalated_to = review.escalate_to if review.escalated else ""
        verdict = Verdict(id=review.id, digest=review.digest, by=review.approvers, escalated_to=escalated_to)
        return await call.finish(verdict.model_dump_json(exclude_defaults=True), taken)
    refusal = {"state": review.state, "by": review.refused_by, "comment": review.comment}
    await call.finish(json.dumps(refusal), taken, failed=True)
