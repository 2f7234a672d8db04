"""Putting one version of something to people, and taking their decision."""

import json
from dataclasses import dataclass
from functools import partial

from handrail.runtime.calls.invoke import require_intact
from handrail.runtime.calls.waits import next_wake
from handrail.runtime.replay.live_call import LiveCall
from handrail.runtime.roles import REQUESTER
from handrail.runtime.state import reviews as review_state
from handrail.runtime.state.notices import record_notice
from handrail.runtime.values.digests import digest_of
from handrail.runtime.values.files import files_in_json
from handrail.storage.records.calls import CallRecord, CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import Pin, Review, ReviewState
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import calls, messages, reviews, runs
from handrail.storage.transaction import Tx

ID_CHARACTERS = 8


@dataclass(frozen=True)
class Approval:
    """What `run.review` returns."""

    id: str
    digest: str
    by: list[str]


@dataclass(frozen=True, kw_only=True)
class ReviewCall:
    content: str
    """JSON."""
    role: str
    quorum: int
    allow_self: bool
    pins: list[Pin]
    expires: float | None
    remind: float | None
    heard: int | None
    """For a tool call: how many messages the agent had read when it chose it."""

    async def __call__(self, call: LiveCall) -> None:
        record = call.record
        await require_intact(call, files_in_json([self.content]))
        if record.state is not CallState.WAITING:
            if await self._is_overtaken(call):
                return await call.finish(json.dumps({"state": ReviewState.OVERTAKEN}), failed=True)
            now = call.clock.now()
            expires_at = None if self.expires is None else now + self.expires
            record.state, record.started_at = CallState.WAITING, now
            record.wake_at = next_wake(expires_at, self.remind, now)
            await call.save(partial(self.put, call.journal.run, record, expires_at))
        while True:
            now = call.clock.now()
            # Through the writer, so that of a decision and the deadline only one counts.
            review = await call.journal.store.write(partial(_as_of, call, now))
            if review.state is not ReviewState.OPEN:
                return await _take(call, review)
            if record.wake_at is not None and now >= record.wake_at:
                record.wake_at = next_wake(review.expires_at, self.remind, now)
                await call.save(call.notice(EventKind.REVIEW_REMINDED, **review_state.about(review)))
            else:
                await call.suspend(record.wake_at)

    async def _is_overtaken(self, call: LiveCall) -> bool:
        count = partial(messages.count, run_id=call.record.run_id)
        return self.heard is not None and await call.journal.store.quick_read(count) > self.heard

    def put(self, run: RunRecord, record: CallRecord, expires_at: float | None, tx: Tx) -> Review:
        now, lineage = record.started_at, _lineage(tx, run)
        requesters = [each.requester for each in lineage] + (run.reporter.also_for if run.reporter else [])
        previous = next(filter(None, (reviews.last_named(tx, each.id, record.name) for each in lineage)), None)
        if previous and self.heard is not None and previous.state is ReviewState.APPROVED:
            previous = None  # that was another call of the tool, and no draft of this one
        if replaced := reviews.of_call(tx, run.id, record.name, record.occurrence):
            if replaced.state in (ReviewState.OPEN, ReviewState.APPROVED):
                review_state.end(tx, run, replaced, ReviewState.SUPERSEDED, now)
            reviews.update(tx, replaced, occurrence=None)
        review_id = record.digest[:ID_CHARACTERS]
        while reviews.find(tx, review_id):  # the same content again, for which an old button must not count
            review_id = digest_of([record.digest, review_id])[:ID_CHARACTERS]
        may_approve_own = self.allow_self or self.role == REQUESTER
        review = Review(
            id=review_id,
            run_id=run.id,
            name=record.name,
            occurrence=record.occurrence,
            digest=record.digest,
            previous=previous.id if previous else None,
            role=self.role,
            quorum=self.quorum,
            barred=[] if may_approve_own else list(dict.fromkeys(requesters)),
            pins=self.pins,
            for_tool=self.heard is not None,
            question_id=0,
            asked_at=now,
            expires_at=expires_at,
        )
        review.question_id = record_notice(
            tx, run, EventKind.REVIEW_ASKED, now, review_state.about(review), call=record
        )
        reviews.add(tx, review, self.content)
        calls.update(tx, record, answer=None)
        if self.heard is not None and messages.count(tx, run.id) > self.heard:
            review_state.end(tx, run, review, ReviewState.OVERTAKEN, now)
        if self.role != REQUESTER:
            runs.add_audience(tx, run.id, self.role)
        return review


def _lineage(tx: Tx, run: RunRecord) -> list[RunRecord]:
    """The run, and those that it was forked from."""
    found = [run]
    while parent := found[-1].forked_from:
        found.append(runs.get(tx, parent))
    return found


def _as_of(call: LiveCall, now: float, tx: Tx) -> Review:
    review = reviews.of_call(tx, call.record.run_id, *call.key)
    assert review, "a waiting call has its review"
    if review.state is ReviewState.OPEN and review.expires_at is not None and now >= review.expires_at:
        review_state.end(tx, call.journal.run, review, ReviewState.EXPIRED, now)
    return review


async def _take(call: LiveCall, review: Review) -> None:
    taken = partial(calls.update, call=call.record, answer=None)
    if review.state is ReviewState.APPROVED:
        return await call.finish(json.dumps({"id": review.id, "digest": review.digest, "by": review.approvers}), taken)
    refusal = {"state": review.state, "by": review.refused_by, "comment": review.comment}
    await call.finish(json.dumps(refusal), taken, failed=True)
