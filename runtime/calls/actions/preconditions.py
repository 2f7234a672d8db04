"""Checks that the roles, approvals and observations on which a task relies are still valid."""

from dataclasses import dataclass

from handrail.runtime.calls.observations import Watch, moved, read_again, read_those_no_longer_watched
from handrail.runtime.calls.reviews import Verdict
from handrail.runtime.replay.live_call import Blocked, LiveCall, Work
from handrail.runtime.roles import MEMBER, SCHEDULE, Roles, acts_as, as_of, is_blocked, is_guest, role_among
from handrail.storage.records.runs import Cause, Reason
from handrail.storage.transaction import Tx


class RoleLost(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


@dataclass(frozen=True)
class Granted:
    verdict: Verdict
    role: str
    watches: list[Watch]
    """The watched objects as they were when the review was asked for."""

    @property
    def roles(self) -> list[str]:
        return list(filter(None, [self.role, self.verdict.escalated_to]))


def require_valid_approvals(call: LiveCall, granted: list[Granted]) -> None:
    """Blocks if someone has lost a role or an approved object has changed. Call it after `read_again`."""
    _require_roles(call, granted)
    for each in granted:
        for pinned in each.watches:
            latest = pinned
            while latest.successor:  # the task has observed it again, and no reviewer has seen that version
                latest = latest.successor
            if not latest.ended and latest.version != pinned.version:
                raise Blocked(moved(pinned, latest.seen, latest.version, call))


async def after_resume(watches: list[Watch], granted: list[Granted], work: Work, call: LiveCall) -> None:
    """Checks roles and watched objects before the work, since a resumed run may have stood for days."""
    _require_roles(call, granted)
    if readings := await read_again(call, [watch for watch in watches if not watch.fresh]):
        await call.context.journal.write(*readings)
    await work(call)


async def after_reading_ended(ended: list[Watch], work: Work, call: LiveCall) -> None:
    """Reads the objects that a resumed run no longer watches before the work, so that its status is current."""
    await read_those_no_longer_watched(call, ended)
    await work(call)


def require_roles_in(call: LiveCall, granted: list[Granted], tx: Tx) -> None:
    """Checks the roles in the intent's transaction, since one may have been removed during the earlier reads."""
    if reason := _lost_role(as_of(tx, call.context.roles), call, granted):
        raise RoleLost(reason)


def _require_roles(call: LiveCall, granted: list[Granted]) -> None:
    if reason := _lost_role(call.context.roles, call, granted):
        raise Blocked(reason)


def _lost_role(roles: Roles, call: LiveCall, granted: list[Granted]) -> Reason | None:
    run, role = call.context.run, call.context.started_by
    if run.undo:  # whoever asked for it was checked then
        return None
    if run.guest_origin and is_blocked(roles, run.requester):
        return call.blocked(Cause.GUEST_BLOCKED, person=run.requester).reason
    if run.guest_origin and not roles.holds(run.requester, MEMBER):
        if not (call.context.is_open_to_guests and is_guest(roles, run.requester)):
            return call.blocked(Cause.GUEST_NOT_ADMITTED, person=run.requester).reason
    elif role and not run.requester.startswith(SCHEDULE) and not acts_as(roles, run.requester, role, run):
        return call.blocked(Cause.ROLE_LOST, person=run.requester, role=role).reason
    for each in granted:
        for person in each.verdict.by:
            if not role_among(roles, person, each.roles, run):
                detail = {"person": person, "role": each.role, "review": each.verdict.id}
                second = {"escalated_to": each.verdict.escalated_to} if each.verdict.escalated_to else {}
                return call.blocked(Cause.APPROVER_LOST, **detail, **second).reason
    return None
