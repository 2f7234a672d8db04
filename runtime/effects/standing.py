"""Whether what a task has been relying on still stands."""

from dataclasses import dataclass

from handrail.runtime.calls.reviews import Approval
from handrail.runtime.effects.reality import Watch, moved, read_again, require_role
from handrail.runtime.replay.live_call import Blocked, LiveCall, Work
from handrail.storage.records import Cause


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
        await call.journal.write(call.journal.entry(), *readings)
    await work(call)


def _require_roles(call: LiveCall, granted: list[Granted]) -> None:
    require_role(call)
    for each in granted:
        for person in each.approval.by:
            if not call.journal.acts_as(person, each.role):
                raise call.blocked(Cause.APPROVER_LOST, person=person, role=each.role, review=each.approval.id)
