"""A person's decision on one version of a review."""

from handrail.runtime.controls.request import Request
from handrail.runtime.roles import Roles, is_a_person, person_of, role_among
from handrail.runtime.state import reviews as review_state
from handrail.runtime.state import runs as run_state
from handrail.storage.records.reviews import Review, ReviewState
from handrail.storage.records.runs import State
from handrail.storage.tables import calls, reviews


def approve(version: str, request: Request) -> None:
    review = open_to_them(version, request)
    approvers = approvers_with_them(review, request)
    review_state.approve(request.tx, request.run, review, approvers, their_role(review, request), request.now)
    _wake_if_decided(review, request)


def approvers_with_them(review: Review, request: Request) -> list[str]:
    """Returns whose approvals would count once the actor had given theirs. It refuses one that counts already."""
    roles = request.roles
    # Accounts may have been linked, or have lost the role, since they approved.
    still_valid = {
        person_of(roles, account): account
        for account in review.approvers
        if role_among(roles, account, review.roles, request.run) and not _is_barred(account, review, roles)
    }
    if person_of(roles, request.actor) in still_valid:
        raise request.refusal("approved_already")
    return [*still_valid.values(), request.actor]


def refuse(version: str | None, state: ReviewState, comment: str, request: Request) -> None:
    """Rejects the review or asks for changes. One person is enough for that, whatever the quorum."""
    review, comment = open_to_them(version, request), request.text(comment)
    if state is ReviewState.CHANGES and not comment:
        raise request.refusal("no_comment")
    role = their_role(review, request)
    review_state.refuse(request.tx, request.run, review, state, request.actor, role, comment, request.now)
    _wake_if_decided(review, request)


def require_open_to(review: Review, request: Request) -> None:
    run, actor = request.run, request.actor
    if not is_a_person(actor):
        raise request.refusal("not_a_person")
    if review.state is not ReviewState.OPEN:
        raise request.refusal("review_ended", version=review.id, status=review.state)
    if review.expires_at is not None and request.now >= review.expires_at:
        raise request.refusal("review_ended", version=review.id, status=ReviewState.EXPIRED)
    if _is_barred(actor, review, request.roles):
        raise request.refusal("own_request", role=review.role)
    if not their_role(review, request):
        raise request.refusal("not_a_reviewer", role=" or ".join(review.roles))
    if run.stop or run.state in (State.STOPPED, State.HELD):
        raise request.refusal("no_decisions", state=run.state)


def their_role(review: Review, request: Request) -> str:
    """Returns the role in which the actor decides the review, or nothing if they have none of its roles."""
    return role_among(request.roles, request.actor, review.roles, request.run) or ""


def _is_barred(account: str, review: Review, roles: Roles) -> bool:
    return person_of(roles, account) in {person_of(roles, requester) for requester in review.barred}


def open_to_them(version: str | None, request: Request) -> Review:
    if version is None:
        found = reviews.open_in(request.tx, request.run.id, 10)
        if len(found) > 1:
            raise request.refusal("which_review", names=", ".join(f"{item.id} ({item.name})" for item in found))
        review = next(iter(found), None)
    else:
        review = reviews.find(request.tx, str(version).strip().lower())
    if review is None or review.run_id != request.run.id:
        raise request.refusal("no_review")
    require_open_to(review, request)
    return review


def _wake_if_decided(review: Review, request: Request) -> None:
    tx, run, now = request.tx, request.run, request.now
    if review.state is not ReviewState.OPEN and (call := calls.find(tx, run.id, review.name, review.occurrence or 0)):
        calls.update(tx, call, answer={"at": now})
        run_state.wake(tx, run, now)
