"""How urgent a post about a guest's run is. Anyone can cause these, so they wait for whatever is staff's own."""

from handrail.runtime.roles import is_a_person
from handrail.storage.records.chats import Outgoing, Purpose, Urgency
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import RunRecord

_REQUESTS = (EventKind.REVIEW_ASKED, EventKind.REVIEW_ESCALATED, EventKind.TAKEOVER_ESCALATED)
_FOLLOW_UPS = (EventKind.PASSED_ON, EventKind.TOLD, EventKind.UNCLAIMED)


def urgency_of(post: Outgoing, run: RunRecord, event: Event) -> Urgency:
    usual = post.usual_urgency()
    if not run.guest_origin or usual.is_edit:
        return usual
    is_by_staff = is_a_person(event.actor) and event.actor != run.requester
    # A routine post would go into a digest, and so might pass the earlier posts of its run.
    if usual <= Urgency.REQUEST and (is_by_staff or post.purpose is Purpose.REPLY):
        return usual
    if is_by_staff or (run.hold and run.hold.owner) or (event.kind in _REQUESTS and not post.to_guest):
        return Urgency.GUEST_ATTENDED
    if post.to_guest:
        return usual
    return Urgency.GUEST_FOLLOW_UP if event.kind in _FOLLOW_UPS else Urgency.GUEST_NEWS
