"""`run.review`: asks people to approve one version of something, and takes their decision."""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import BaseModel

from handrail.runtime.calls.invoke import require_intact
from handrail.runtime.replay.live_call import LiveCall
from handrail.runtime.state import reviews as review_state
from handrail.runtime.state.reviews import ReviewTerms, Revision
from handrail.runtime.values.codec import Unstorable, codec_for
from handrail.runtime.values.contents import Content, Edited, Unfit
from handrail.runtime.values.files import files_in_json
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import Edit, Review, ReviewState
from handrail.storage.tables import calls, messages, reviews
from handrail.storage.transaction import Tx
from handrail.text import shortened

SHOWN_COMPLAINT_CHARACTERS = 300

Fields = dict[str, Any]
"""Some fields of a review's content, in JSON."""

_IN_FORCE = (ReviewState.OPEN, ReviewState.APPROVED)


class Verdict(BaseModel):
    """An approval as the replay log holds it."""

    id: str
    digest: str
    by: list[str]
    escalated_to: str = ""
    values: Fields = {}
    """What reviewers gave for the fields that they edited."""
    changes: Fields = {}
    """The fields that differed as a result, as the approvers saw them."""


def decode(content: Content, outcome: str) -> tuple[Verdict, Edited]:
    """Returns a recorded approval with its content. Raises `Unstorable` if new code makes something else of an edit."""
    verdict: Verdict = codec_for(Verdict).decode(outcome)
    edited = content.edited(verdict.values) if verdict.values else Edited(content.value, {})
    if edited.changes != verdict.changes:
        raise Unstorable("the edit no longer gives the content that was approved")
    return verdict, edited


@dataclass(frozen=True)
class ReviewCall:
    terms: ReviewTerms
    remind: float | None
    content: Content

    async def __call__(self, call: LiveCall) -> None:
        record = call.record
        await require_intact(call, files_in_json([self.terms.content]))
        if record.state is not CallState.WAITING:
            if await self._is_overtaken(call):
                return await call.finish(json.dumps({"state": ReviewState.OVERTAKEN}), failed=True)
            terms = await self._with_earlier_edit(call)
            record.state, record.started_at = CallState.WAITING, call.clock.now()
            delays = (self.terms.expires, self.terms.escalate_after, self.remind)
            record.wake_at = _earliest(*(record.started_at + delay for delay in delays if delay is not None))
            await call.save(partial(review_state.ask, terms, call.context.run, record))
        judged: set[str] = set()
        while True:
            now = call.clock.now()
            review, changes = await call.context.store.quick_read(partial(_with_changes, call))
            if _has_run_out(review, now):
                # It is read again by the writer, so that either a decision or the deadline counts, and never both.
                await call.context.store.write(partial(_as_of, call, now))
                continue
            if review.edit and review.state in _IN_FORCE and review.id not in judged:
                await self._judge(call, review, review.edit, changes, judged)
                continue
            if not (review.edit and review.edit.is_kept):
                call.context.title.drop_inherited()
            if review.state is not ReviewState.OPEN:
                return await _take(call, review, changes)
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

    async def _with_earlier_edit(self, call: LiveCall) -> ReviewTerms:
        """Keeps a reviewer's edit when the review is asked for again, so that a cut amount stays cut."""
        if not self.terms.editable:
            return self.terms
        earlier = await call.context.store.read(partial(review_state.earlier_edit, call.context.run, call.record))
        if not (earlier and (revision := self._again(call, earlier))):
            return self.terms
        edit = revision.as_edit(earlier.by, call.context.run, call.context.input_digest)
        return replace(self.terms, content=revision.content, edit=edit.model_copy(update={"is_kept": True}))

    def _again(self, call: LiveCall, edit: Edit) -> Revision | None:
        """Makes an earlier edit again, if the run is for the same thing and asks for the values that it replaced."""
        is_alike = (edit.round, edit.input_digest) == (call.context.run.round, call.context.input_digest)
        try:
            return self._revision(edit.values) if edit.was and is_alike and self.content.had(edit.was) else None
        except Unfit:
            return None

    def _revision(self, values: Fields) -> Revision:
        changes = self.content.edited(values).changes if values else {}
        return Revision(json.loads(self.terms.content), values, changes)

    async def _judge(self, call: LiveCall, review: Review, edit: Edit, changes: Fields, judged: set[str]) -> None:
        """Replaces an edit that the task's own types refuse or alter.

        The replacement counts as `judged` too, or a validator that never gives the same would make versions for ever.
        """
        judged.add(review.id)
        run, author, refused = call.context.run, edit.by, ""
        try:
            if (revision := self._revision(edit.values)).changes == changes:
                return
        except Unfit as error:
            last = await call.context.store.read(partial(reviews.get, review_id=review.previous or review.id))
            kept = last.edit and self._again(call, last.edit)
            revision, author = kept or self._revision({}), last.edit.by if last.edit and kept else ""
            refused = shortened(f"{error.field}: {error}".removeprefix(": "), SHOWN_COMPLAINT_CHARACTERS)
        edit = revision.as_edit(author, run, call.context.input_digest).model_copy(update={"refused": refused})
        now = call.clock.now()
        await call.save(lambda tx: judged.add(review_state.correct(tx, run, review.id, revision, edit, now)))

    async def _is_overtaken(self, call: LiveCall) -> bool:
        count = partial(messages.count, run_id=call.record.run_id)
        return self.terms.heard is not None and await call.context.store.quick_read(count) > self.terms.heard


def _current(call: LiveCall, tx: Tx) -> Review:
    review = reviews.of_call(tx, call.record.run_id, *call.key)
    assert review, "a waiting call has its review"
    return review


def _has_run_out(review: Review, now: float) -> bool:
    return review.state is ReviewState.OPEN and review.expires_at is not None and now >= review.expires_at


def _as_of(call: LiveCall, now: float, tx: Tx) -> Review:
    if _has_run_out(review := _current(call, tx), now):
        review_state.end(tx, call.context.run, review, ReviewState.EXPIRED, now)
    return review


def _with_changes(call: LiveCall, tx: Tx) -> tuple[Review, Fields]:
    """Returns the call's current version, and the fields in which its reviewers are shown an edit."""
    review = _current(call, tx)
    shown = json.loads(reviews.content(tx, review.id)) if review.edit else {}
    return review, {name: shown[name] for name in review.edit.was} if review.edit else {}


def _escalate(call: LiveCall, now: float, tx: Tx) -> None:
    """Reads the review again, since it may have been decided or edited after the call last saw it."""
    review = _as_of(call, now, tx)
    if review.state is ReviewState.OPEN and not review.escalated:
        review_state.escalate(tx, call.context.run, review, now)


def _earliest(*moments: float | None) -> float | None:
    return min((moment for moment in moments if moment is not None), default=None)


async def _take(call: LiveCall, review: Review, changes: Fields) -> None:
    taken = partial(calls.update, call=call.record, answer=None)
    if review.state is ReviewState.APPROVED:
        escalated_to = review.escalate_to if review.escalated else ""
        verdict = Verdict(id=review.id, digest=review.digest, by=review.approvers, escalated_to=escalated_to)
        verdict.values, verdict.changes = review.edit.values if review.edit else {}, changes
        return await call.finish(json.dumps(verdict.model_dump(exclude_defaults=True)), taken)
    refusal = {"state": review.state, "by": review.refused_by, "comment": review.comment}
    await call.finish(json.dumps(refusal), taken, failed=True)
