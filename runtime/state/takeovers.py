"""Handing a run to the operators, and what time does to one that is held up or unclaimed."""

from dataclasses import dataclass
from typing import Any

from handrail.runtime.state import actions as action_state
from handrail.runtime.state import reviews as review_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.notices import record_notice
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause, Origin, RunRecord, State, Stop, Takeover
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx

LONGEST_SILENCE = 86_400.0


@dataclass(frozen=True)
class TakeoverPolicy:
    after: float | None = None
    """The seconds that a run may stay blocked or failed before it goes to the operators. None means for ever."""
    remind: float = 900.0


def begin(tx: Tx, run: RunRecord, now: float, takeover: Takeover) -> None:
    """Begins a takeover by stopping the run. If a stop is already under way, that one now ends as `held`."""
    if run.stop:
        runs.update(tx, run.id, hold=takeover)
        runs.set_wake(tx, run.id, now)
    else:
        run_state.begin_stop(tx, run, Stop(by=takeover.by, at=now, origin=takeover.origin), takeover)
    run.hold = takeover
    detail = {"reason": takeover.reason, "cause": takeover.cause, "origin": takeover.origin}
    record_notice(tx, run, EventKind.TAKEOVER_ASKED, now, detail, actor=takeover.by)


def begin_afresh(tx: Tx, run: RunRecord, now: float, takeover: Takeover) -> None:
    """Begins a takeover even of a held run, as after a restore. Its owner and their releases no longer count."""
    if run.hold and not run.hold.handed_back:
        takeover.call, takeover.advice = run.hold.call, run.hold.advice
    if run.state is State.HELD:
        runs.change_state(tx, run, State.STOPPED)  # a held run cannot be stopped, and this state is never committed
    action_state.take_back_releases(tx, run.id)
    begin(tx, runs.get(tx, run.id), now, takeover)


def give_to(tx: Tx, run: RunRecord, owner: str, origin: Origin | None, actor: str, now: float) -> None:
    assert run.hold, "only a held run has an owner"
    detail = {"owner": owner, "was": run.hold.owner, "hold": run.hold.id}
    amend(tx, run, owner=owner, owner_origin=origin)
    action_state.take_back_releases(tx, run.id)
    record_notice(tx, run, EventKind.CLAIMED, now, detail, actor=actor)


def amend(tx: Tx, run: RunRecord, **values: Any) -> None:
    """Changes fields of the run's takeover, both in the record in hand and in storage."""
    for field, value in values.items():
        setattr(run.hold, field, value)
    runs.update(tx, run.id, hold=run.hold)


def note_delivery(tx: Tx, run: RunRecord, now: float, *, is_delivered: bool) -> None:
    """Records whether the takeover's package reached the operators. One that has failed may still arrive later."""
    assert run.hold, "only a held run has a package"
    amend(tx, run, delivery="sent" if is_delivered else "failed")
    kind = EventKind.PACKAGE_SENT if is_delivered else EventKind.PACKAGE_UNDELIVERED
    record_notice(tx, run, kind, now, {"hold": run.hold.id})


def on_timer(tx: Tx, run: RunRecord, now: float, policy: TakeoverPolicy) -> None:
    """Handles the wake-up of a run at rest: it may begin a takeover, remind the operators, or expire reviews."""
    wake_at = None
    if run.state in (State.BLOCKED, State.FAILED) and (patience := _patience(run, policy)) is not None:
        if now >= (wake_at := run.state_since + patience):
            return begin(tx, run, now, Takeover(cause="time" if patience else "trouble", waited=now - run.state_since))
    elif run.state is State.HELD and run.hold and not run.hold.owner:
        since = run.hold.released_at or run.state_since
        unclaimed_for = now - since
        if now >= (wake_at := run.hold.remind_at or since + policy.remind):
            record_notice(tx, run, EventKind.UNCLAIMED, now, {"seconds": unclaimed_for, "hold": run.hold.id})
            # Each pause is as long as the wait so far, so that a night's reminders do not bury the channel.
            wake_at = now + max(min(unclaimed_for, LONGEST_SILENCE), policy.remind)
            amend(tx, run, remind_at=wake_at)
    runs.set_wake(tx, run.id, min(filter(None, [wake_at, review_state.expire_those_due(tx, run, now)]), default=None))


def _patience(run: RunRecord, policy: TakeoverPolicy) -> float | None:
    """Returns how long the run may stay blocked or failed. A guest can do nothing about it, so theirs does not wait."""
    if not run.guest_origin:
        return policy.after
    awaits_its_releaser = run.hold and run.hold.guards and run.reason and run.reason.cause is Cause.UNCONFIRMED
    return policy.remind if awaits_its_releaser else 0
