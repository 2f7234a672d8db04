"""Every change of a review's state. Each commits with a notice, so that every copy of its card can be updated."""

import json
from dataclasses import dataclass, field
from typing import Any

from handrail.runtime.roles import REQUESTER
from handrail.runtime.state.calls import detach_from_log
from handrail.runtime.state.notices import record_notice
from handrail.runtime.values.digests import digest_of
from handrail.storage.records.calls import CallRecord, CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import Edit, FieldType, Pin, Review, ReviewState
from handrail.storage.records.runs import Cause, Reason, RunRecord
from handrail.storage.tables import calls, events, messages, reviews, runs
from handrail.storage.transaction import Tx

ID_CHARACTERS = 8


@dataclass(frozen=True, kw_only=True)
class ReviewTerms:
    content: str
    """The content to review, as JSON."""
    role: str
    quorum: int
    allow_self: bool
    pins: list[Pin]
    expires: float | None
    heard: int | None
    """For a tool call, the number of messages that the agent had read when it chose the call."""
    escalate_to: str = ""
    escalate_after: float | None = None
    editable: dict[str, FieldType] = field(default_factory=dict)
    edit: Edit | None = None
    """An edit that an earlier version had, and that is in `content` too."""


@dataclass(frozen=True)
class Revision:
    """The task's content with a reviewer's values in it. All of it is JSON."""

    original: dict[str, Any]
    values: dict[str, Any]
    """What reviewers have given, by field."""
    changes: dict[str, Any]
    """The fields that differ from the original as a result."""

    @property
    def content(self) -> str:
        return json.dumps(self.original | self.changes, ensure_ascii=False)

    def as_edit(self, by: str, run: RunRecord, input_digest: str) -> Edit:
        was = {name: self.original.get(name) for name in self.changes}
        return Edit(by=by, values=self.values, was=was, round=run.round, input_digest=input_digest)


def about(review: Review) -> dict[str, Any]:
    """Returns the details that every event about this review carries."""
    return {"review": review.id, "digest": review.digest, "role": review.role}


def ask(terms: ReviewTerms, run: RunRecord, record: CallRecord, tx: Tx) -> None:
    """Opens a new version for this call, in place of any that it had."""
    now, lineage = record.started_at, _lineage(tx, run)
    requesters = [each.requester for each in lineage] + (run.reporter.also_for if run.reporter else [])
    previous = next(filter(None, (reviews.last_named(tx, each.id, record.name) for each in lineage)), None)
    if previous and terms.heard is not None and previous.state is ReviewState.APPROVED:
        previous = None  # that was another call of the tool, and no draft of this one
    if replaced := reviews.of_call(tx, run.id, record.name, record.occurrence):
        if replaced.state in (ReviewState.OPEN, ReviewState.APPROVED):
            end(tx, run, replaced, ReviewState.SUPERSEDED, now)
        reviews.update(tx, replaced, occurrence=None)
    digest = digest_of([record.digest, terms.content]) if terms.edit else record.digest
    may_approve_own = terms.allow_self or terms.role == REQUESTER
    review = Review(
        id=_new_id(tx, digest),
        run_id=run.id,
        name=record.name,
        occurrence=record.occurrence,
        digest=digest,
        previous=previous.id if previous else None,
        role=terms.role,
        quorum=terms.quorum,
        barred=[] if may_approve_own else list(dict.fromkeys(requesters)),
        pins=terms.pins,
        for_tool=terms.heard is not None,
        question_id=0,
        asked_at=now,
        expires_at=None if terms.expires is None else now + terms.expires,
        escalate_to=terms.escalate_to,
        escalate_at=None if terms.escalate_after is None else now + terms.escalate_after,
        editable=terms.editable,
        edit=terms.edit,
    )
    _open(tx, run, review, terms.content, now)
    calls.update(tx, record, answer=None)
    if terms.heard is not None and messages.count(tx, run.id) > terms.heard:
        end(tx, run, review, ReviewState.OVERTAKEN, now)
    if terms.role != REQUESTER:
        runs.add_audience(tx, run.id, terms.role)


def edit(tx: Tx, run: RunRecord, review: Review, revision: Revision, actor: str, role: str, now: float) -> None:
    """Replaces a version with a reviewer's edit of it."""
    before, after = json.loads(reviews.content(tx, review.id)), json.loads(revision.content)
    end(tx, run, review, ReviewState.SUPERSEDED, now)
    edited = _next_version(tx, review, revision, revision.as_edit(actor, run, runs.data(tx, run.id).input_digest))
    changes = {name: [before.get(name), value] for name, value in after.items() if before.get(name) != value}
    detail = about(edited) | {"role": role, "changes": changes}
    events.append(
        tx,
        run.id,
        EventKind.REVIEW_EDITED,
        now,
        detail,
        name=edited.name,
        occurrence=edited.occurrence or 0,
        actor=actor,
    )
    _open(tx, run, edited, revision.content, now)


def correct(tx: Tx, run: RunRecord, review_id: str, revision: Revision, edit: Edit, now: float) -> str:
    """Replaces an edited version that the task's own types refuse or alter, even if it has been approved.

    Returns the id of the replacement, or the same id if the version has ended meanwhile.
    """
    review = reviews.get(tx, review_id)
    if review.occurrence is None or review.state not in (ReviewState.OPEN, ReviewState.APPROVED):
        return review_id
    end(tx, run, review, ReviewState.SUPERSEDED, now, **{"unfit": edit.refused} if edit.refused else {})
    if call := calls.find(tx, run.id, review.name, review.occurrence):
        calls.update(tx, call, answer=None)
    _open(tx, run, corrected := _next_version(tx, review, revision, edit), revision.content, now)
    return corrected.id


def earlier_edit(run: RunRecord, record: CallRecord, tx: Tx) -> Edit | None:
    """Returns the edit that this call's review had when it was last asked for, here or before a fork."""
    found = (reviews.last_asked_as(tx, each.id, record.name, record.occurrence) for each in _lineage(tx, run))
    last = next(filter(None, found), None)
    return last.edit if last else None


def escalate(tx: Tx, run: RunRecord, review: Review, now: float) -> None:
    """Asks the review's second role too. From here on its holders may see the run and decide."""
    reviews.update(tx, review, escalated=1)
    runs.add_audience(tx, run.id, review.escalate_to)
    record_notice(tx, run, EventKind.REVIEW_ESCALATED, now, about(review) | {"to": review.escalate_to}, call=review)


def approve(tx: Tx, run: RunRecord, review: Review, approvers: list[str], role: str, now: float) -> None:
    """Records the approval of the last of `approvers`, who has that role. Short of the quorum, it stays open."""
    state = ReviewState.APPROVED if len(approvers) >= review.quorum else ReviewState.OPEN
    reviews.update(tx, review, state=state, approvers=approvers)
    detail = about(review) | {"role": role, "count": len(approvers), "quorum": review.quorum}
    record_notice(tx, run, EventKind.APPROVED, now, detail, call=review, actor=approvers[-1])


def refuse(
    tx: Tx, run: RunRecord, review: Review, state: ReviewState, actor: str, role: str, comment: str, now: float
) -> None:
    reviews.update(tx, review, state=state, refused_by=actor, comment=comment)
    kind = EventKind.REJECTED if state is ReviewState.REJECTED else EventKind.CHANGES_REQUESTED
    record_notice(tx, run, kind, now, about(review) | {"role": role, "comment": comment}, call=review, actor=actor)


def bar_requesters(tx: Tx, run_id: int, requesters: list[str]) -> None:
    """Bars more people from the open reviews that their own requester may not approve."""
    for review in reviews.open_in(tx, run_id, calls.ALL):
        if review.barred:
            reviews.update(tx, review, barred=list(dict.fromkeys(review.barred + requesters)))


def end(tx: Tx, run: RunRecord, review: Review, state: ReviewState, now: float, **why: Any) -> None:
    """Ends a review that no person has decided, because it has expired or no longer applies."""
    reviews.update(tx, review, state=state)
    record_notice(tx, run, EventKind.REVIEW_ENDED, now, about(review) | why | {"state": state}, call=review)


def expire_those_due(tx: Tx, run: RunRecord, now: float) -> float | None:
    """Expires the due reviews of a run that is not executing. Returns when the next one expires."""
    expiring = [review for review in reviews.open_in(tx, run.id, calls.ALL) if review.expires_at is not None]
    for review in expiring:
        if now >= (review.expires_at or now):
            end(tx, run, review, ReviewState.EXPIRED, now)
    return min((review.expires_at or now for review in expiring if review.state is ReviewState.OPEN), default=None)


def void_those_behind(tx: Tx, run: RunRecord, reason: Reason, now: float) -> Reason:
    """Voids the reviews that this reason for blocking invalidates. Returns the reason, changed to say so."""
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
    """Voids the reviews that saw this version of an object. Returns which of its observations they had pinned."""
    pinned = []
    for review in reviews.in_force(tx, run.id):
        if pins := [pin.occurrence for pin in review.pins if (pin.name, pin.version) == (name, version)]:
            _void(tx, run, review, now, moved=name)
            pinned += pins
    return pinned


def _new_id(tx: Tx, digest: str) -> str:
    review_id = digest[:ID_CHARACTERS]
    while reviews.find(tx, review_id):  # the same content again, for which an old button must not count
        review_id = digest_of([digest, review_id])[:ID_CHARACTERS]
    return review_id


def _next_version(tx: Tx, review: Review, revision: Revision, edit: Edit) -> Review:
    """Returns the version that takes over a review's call. It has no approvals, and the same terms and deadlines."""
    digest = digest_of([review.digest, revision.content])
    fresh = {"id": _new_id(tx, digest), "digest": digest, "state": ReviewState.OPEN, "approvers": []}
    following = review.model_copy(update=fresh | {"previous": review.id, "edit": edit})
    reviews.update(tx, review, occurrence=None)
    return following


def _open(tx: Tx, run: RunRecord, review: Review, content: str, now: float) -> None:
    review.question_id = record_notice(tx, run, EventKind.REVIEW_ASKED, now, about(review), call=review)
    reviews.add(tx, review, content)


def _void(tx: Tx, run: RunRecord, review: Review, now: float, **why: str) -> None:
    end(tx, run, review, ReviewState.VOID, now, **why)
    if review.occurrence is not None and (call := calls.find(tx, run.id, review.name, review.occurrence)):
        # No content has this digest, so a replay that comes this way asks again.
        state = CallState.PENDING if call.state is CallState.WAITING else call.state
        calls.update(tx, call, digest="", state=state, answer=None)


def _lineage(tx: Tx, run: RunRecord) -> list[RunRecord]:
    """Returns the run, followed by the runs that it was forked from."""
    found = [run]
    while parent := found[-1].forked_from:
        found.append(runs.get(tx, parent))
    return found
