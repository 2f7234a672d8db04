"""Handing a run to the operators, and what time does to one that is held up, unclaimed or unanswered."""

from dataclasses import dataclass
from typing import Any

from handrail.runtime.state import actions as action_state
from handrail.runtime.state import reviews as review_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.notices import record_notice
from handrail.runtime.task import CASE_TASK
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause, Origin, RunRecord, State, Stop, Takeover
from handrail.storage.tables import events, runs, takeovers
from handrail.storage.transaction import Tx

LONGEST_SILENCE = 86_400.0
MESSAGES_READ = 200
MOST_CALLS = {EventKind.UNCLAIMED: 5, EventKind.TAKEOVER_ESCALATED: 10}
"""About unclaimed runs, this many of each are posted in the time of one `remind`. The rest would bury the chat."""

_OF_A_CONVERSATION = (EventKind.TAKEOVER_ASKED, EventKind.PASSED_ON, EventKind.DELIVERED, EventKind.UNDELIVERED)


@dataclass(frozen=True)
class TakeoverPolicy:
    after: float | None = None
    """The seconds that a run may stay blocked or failed before it goes to the operators. None means for ever."""
    remind: float = 900.0
    escalate_after: float | None = None
    """The seconds that a held run may stay unclaimed, or its requester unanswered, before `escalate_to` is asked."""
    escalate_to: str = ""


def begin(tx: Tx, run: RunRecord, now: float, takeover: Takeover) -> None:
    """Begins a takeover by stopping the run. If a stop is already under way, that one now ends as `held`."""
    if run.task == CASE_TASK:  # What opened it is the requester's first message.
        takeover.unanswered_since = now
    if run.guest_origin:
        runs.add_audience(tx, run.id, takeovers.GUESTS_TAKEN_OVER)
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


def give_to(tx: Tx, run: RunRecord, owner: str, origin: Origin | None, actor: str, now: float, **more: Any) -> None:
    """Gives the run an owner or, after a hand-back, another person to release its actions. `more` is for the event."""
    takeover = run.hold
    assert takeover, "only a run that was taken over has an owner"
    detail = {"owner": owner, "was": takeover.owner, "hold": takeover.id} | more
    if takeover.handed_back:
        takeover.handed_back_by = takeover.handed_back_by or takeover.owner
    else:
        action_state.take_back_releases(tx, run.id)
    if not takeover.owner:
        takeover.claimed_at = now
        if takeover.released_at is None:
            takeovers.add_time(tx, "claim", now - run.state_since)
        if takeover.unanswered_since is not None:
            runs.set_wake(tx, run.id, now)
    amend(tx, run, owner=owner, owner_origin=origin)
    if run.requester in (owner, detail["was"]):
        note_unanswered(tx, run, now)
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


def note_escalation_posted(tx: Tx, run: RunRecord, now: float, *, is_posted: bool) -> None:
    """Records whether the second role was reached, which decides what the requester may be told."""
    amend(tx, run, unposted_escalation=0)
    _tell_requester(tx, run, now, has_asked=is_posted)


def _tell_requester(tx: Tx, run: RunRecord, now: float, *, has_asked: bool) -> None:
    """Says that it is taking long, if they are still waiting: once in a takeover, and to a guest once in all."""
    takeover = run.hold
    if not takeover or takeover.is_overdue or (takeover.owner and takeover.unanswered_since is None):
        return
    amend(tx, run, is_overdue=True)
    if not (run.guest_origin and events.latest_of_kinds(tx, run.id, [EventKind.TAKEOVER_OVERDUE], 1)):
        record_notice(tx, run, EventKind.TAKEOVER_OVERDUE, now, {"has_asked": has_asked, "hold": takeover.id})


def note_unanswered(tx: Tx, run: RunRecord, now: float) -> None:
    """Works out since when the requester has had no reply. Call it after each message, and each outcome of one."""
    if not (takeover := run.open_takeover):
        return
    since = None if takeover.owner == run.requester else _first_unanswered(tx, run)  # Nobody waits for themselves.
    if since == takeover.unanswered_since:
        return
    amend(tx, run, unanswered_since=since)
    if since is not None and takeover.owner and run.state is State.HELD:
        runs.set_wake(tx, run.id, now)


def _first_unanswered(tx: Tx, run: RunRecord) -> float | None:
    """A reply that is still being sent counts, and one that could not be delivered does not."""
    since, outcomes = None, dict[int, EventKind]()
    for event in events.latest_of_kinds(tx, run.id, _OF_A_CONVERSATION, MESSAGES_READ):
        if event.kind is EventKind.TAKEOVER_ASKED:
            return event.at if run.task == CASE_TASK else since
        if event.kind is not EventKind.PASSED_ON:
            outcomes.setdefault(event.detail["message"], event.kind)
        elif event.detail["to"] == "operators":
            since = event.at
        elif outcomes.get(event.id) is not EventKind.UNDELIVERED:
            return since
    return (run.hold and run.hold.unanswered_since) or since


def on_timer(tx: Tx, run: RunRecord, now: float, policy: TakeoverPolicy) -> None:
    """Handles the wake-up of a run at rest: it may begin or escalate a takeover, remind, or expire reviews."""
    wake_at = None
    if run.state in (State.BLOCKED, State.FAILED) and (patience := _patience(run, policy)) is not None:
        wake_at = run.state_since + patience
        if not patience or now >= wake_at:  # If it is not to wait, it must not wait for a clock that was set back.
            waited = max(now - run.state_since, 0)
            return begin(tx, run, now, Takeover(cause="time" if patience else "trouble", waited=waited))
    elif run.state is State.HELD and run.hold:
        note_unanswered(tx, run, now)  # A run that the first release held has no record of it.
        escalate_at = _escalate_if_due(tx, run, run.hold, now, policy)
        wake_at = _earliest(escalate_at, _remind_if_due(tx, run, run.hold, now, policy))
    runs.set_wake(tx, run.id, _earliest(wake_at, review_state.expire_those_due(tx, run, now)))


def _escalate_if_due(tx: Tx, run: RunRecord, takeover: Takeover, now: float, policy: TakeoverPolicy) -> float | None:
    """Returns when it will be due, if it will."""
    if policy.escalate_after is None or (since := _unescalated_since(run, takeover)) is None:
        return None
    if now < since + policy.escalate_after:
        return since + policy.escalate_after
    runs.add_audience(tx, run.id, policy.escalate_to)
    waited = now - (takeover.unanswered_since or since if takeover.owner else since)
    detail = {"to": policy.escalate_to, "owner": takeover.owner, "seconds": waited, "hold": takeover.id}
    left = 1 if takeover.owner else _calls_left(tx, EventKind.TAKEOVER_ESCALATED, now, policy)
    detail |= {"is_quiet": left < 0, "is_last": left == 0}
    event_id = record_notice(tx, run, EventKind.TAKEOVER_ESCALATED, now, detail)
    amend(tx, run, escalated_to=policy.escalate_to, escalated_at=now, unposted_escalation=event_id)
    return None


def _calls_left(tx: Tx, kind: EventKind, now: float, policy: TakeoverPolicy) -> int:
    """Counts this one, and returns how many more may be posted for now. Below zero, this one may not."""
    return MOST_CALLS[kind] - takeovers.count_call(tx, kind, now, policy.remind)


def _unescalated_since(run: RunRecord, takeover: Takeover) -> float | None:
    """Returns the start of the present wait, unless there is none or it has escalated already."""
    if not takeover.owner:
        starts = [takeover.released_at or run.state_since]
    elif takeover.unanswered_since is None:
        return None
    else:  # Someone who claims a run that has escalated gets the full time to reply.
        starts = [takeover.unanswered_since, takeover.claimed_at or 0]
    return next((start for start in starts if start >= (takeover.escalated_at or 0)), None)


def _remind_if_due(tx: Tx, run: RunRecord, takeover: Takeover, now: float, policy: TakeoverPolicy) -> float | None:
    """Returns when the operators are next to be reminded that the run is unclaimed."""
    if takeover.owner:
        return None
    since = takeover.released_at or run.state_since
    if now < (due_at := takeover.remind_at or since + policy.remind):
        return due_at
    if (left := _calls_left(tx, EventKind.UNCLAIMED, now, policy)) >= 0:
        in_all = {} if left else {"in_all": takeovers.unclaimed(tx)[0]}
        record_notice(tx, run, EventKind.UNCLAIMED, now, {"seconds": now - since, "hold": takeover.id} | in_all)
    if policy.escalate_after is None:
        _tell_requester(tx, run, now, has_asked=False)
    # Each pause is as long as the wait so far, so that a night's reminders do not bury the channel.
    amend(tx, run, remind_at=now + max(min(now - since, LONGEST_SILENCE), policy.remind))
    return takeover.remind_at


def _earliest(*moments: float | None) -> float | None:
    return min(filter(None, moments), default=None)


def _patience(run: RunRecord, policy: TakeoverPolicy) -> float | None:
    """Returns how long the run may stay blocked or failed. A guest can do nothing about it, so theirs does not wait."""
    if not run.guest_origin:
        return policy.after
    awaits_its_releaser = run.hold and run.hold.guards and run.reason and run.reason.cause is Cause.UNCONFIRMED
    return policy.remind if awaits_its_releaser else 0
