"""Whether what a task has been relying on still stands."""

from dataclasses import dataclass

from handrail.runtime.calls.observations import Watch, moved, read_again, read_those_no_longer_watched
from handrail.runtime.calls.reviews import Approval
from handrail.runtime.replay.live_call import Blocked, LiveCall, Work
from handrail.runtime.roles import SCHEDULE, Roles, acts_as, as_of
from handrail.storage.records.runs import Cause, Reason
from handrail.storage.transaction import Tx


class RoleLost(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


@dataclass(frozen=True)
class Granted:
    approval: Approval
    role: str
    watches: list[Watch]
    """As they were when it was asked for."""


def require_standing(call: LiveCall, granted: list[Granted]) -> None:
    """After the watched objects have been read again, and found as the task last saw them."""
    _require_roles(call, granted)
    for each in granted:
        for pinned in each.watches:
            latest = pinned
            while latest.successor:  # the task has observed it again, which no reviewer has
                latest = latest.successor
            if not latest.ended and latest.version != pinned.version:
                raise Blocked(moved(pinned, latest.seen, latest.version, call))


async def after_resume(watches: list[Watch], granted: list[Granted], work: Work, call: LiveCall) -> None:
    """The run may have stood for days, so nothing new is done on the strength of what it saw before."""
    _require_roles(call, granted)
    if readings := await read_again(call, [watch for watch in watches if not watch.fresh]):
        await call.context.journal.write(*readings)
    await work(call)


async def after_a_look(ended: list[Watch], work: Work, call: LiveCall) -> None:
    """After a resume, the objects that the run no longer watches are read once too."""
    await read_those_no_longer_watched(call, ended)
    await work(call)


def require_roles_in(call: LiveCall, granted: list[Granted], tx: Tx) -> None:
    """With the commit of an intent, since a role may have been taken away while the outside world was being read."""
    if reason := _lost_role(as_of(tx, call.context.roles), call, granted):
        raise RoleLost(reason)


def _require_roles(call: LiveCall, granted: list[Granted]) -> None:
    if reason := _lost_role(call.context.roles, call, granted):
        raise Blocked(reason)


def _lost_role(roles: Roles, call: LiveCall, granted: list[Granted]) -> Reason | None:
    run, role = call.context.run, call.context.started_by
    if role and not run.requester.startswith(SCHEDULE) and not acts_as(roles, run.requester, role, run):
        return call.blocked(Cause.ROLE_LOST, person=run.requester, role=role).reason
    for each in granted:
        for person in each.approval.by:
            if not acts_as(roles, person, each.role, run):
                return call.blocked(Cause.APPROVER_LOST, person=person, role=each.role, review=each.approval.id).reason
    return None
