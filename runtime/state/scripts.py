"""The state of a script's run, which follows from the script's reports, people's decisions and the time."""

from handrail.runtime.state import cleanup
from handrail.runtime.state import reviews as review_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.state import takeovers as takeover_state
from handrail.runtime.state.notices import record_notice
from handrail.runtime.values.codec import codec_for
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import Cause, Reason, Reporter, RunRecord, State
from handrail.storage.tables import calls, reviews, runs
from handrail.storage.transaction import Tx


def must_stop(run: RunRecord) -> bool:
    return bool(run.stop) or run.state in (State.STOPPED, State.HELD, State.CLOSED)


def gave_way(run: RunRecord) -> bool:
    reporter = reporter_of(run)
    return must_stop(run) and reporter.outcome != "done" and (reporter.told_to_stop or reporter.outcome == "fail")


def on_timer(tx: Tx, run: RunRecord, now: float, policy: takeover_state.TakeoverPolicy) -> None:
    """Handles the wake-up of a script's run."""
    settle(tx, run, now)
    if (run := runs.get(tx, run.id)).wake_at is not None and run.wake_at <= now:
        takeover_state.on_timer(tx, run, now, policy)


def after_downtime(tx: Tx, now: float) -> None:
    """Gives every script its full time to report again, since none could report while the service was down."""
    for run in runs.following_a_script(tx):
        _allow_more_time(tx, run, now)


def let_go_on(tx: Tx, run: RunRecord, now: float) -> None:
    """Carries a script's run on after a resume or a hand-back. If the script has ended, it must be run again."""
    reporter = reporter_of(run)
    if reporter.ended and reporter.outcome == "fail":
        reporter.outcome = "stopped"
    _allow_more_time(tx, run, now)
    run_state.carry_on(tx, run, now)
    settle(tx, runs.get(tx, run.id), now)


def settle(tx: Tx, run: RunRecord, now: float) -> None:
    if run.stop:
        _see_stop_through(tx, run, now)
    elif run.state.live and run.state is not State.HELD:
        expiry = review_state.expire_those_due(tx, run, now)
        is_waiting = _take_decisions(tx, run, now)
        if reporter_of(run).ended:
            _end(tx, run, now)
        else:
            _await_word(tx, run, now, is_waiting, expiry)


def reporter_of(run: RunRecord) -> Reporter:
    assert run.reporter, "only a script's run follows one"
    return run.reporter


def _await_word(tx: Tx, run: RunRecord, now: float, is_waiting: bool, expiry: float | None) -> None:
    reporter = reporter_of(run)
    # One job may ask for a review and end, and a later one take the decision.
    due_at = None if is_waiting and not reporter.wrapped else reporter.due_at
    if due_at is None or now < due_at:
        if run.reason and run.reason.cause is Cause.REPORTER_QUIET:
            record_notice(tx, run, EventKind.HEARD_AGAIN, now)
        wake_at = min(filter(None, [due_at, expiry]), default=None)
        run_state.follow_script(tx, run, now, State.WAITING if is_waiting else State.RUNNING, wake_at)
    elif not reporter.wrapped and (refusal := refusal_of(tx, reporter)):
        reporter.ended, reporter.outcome = True, "fail"
        runs.update(tx, run.id, reporter=reporter)
        _end_by(refusal, tx, run, now)
    elif run.state is not State.BLOCKED:
        reason = Reason(cause=Cause.REPORTER_QUIET, name=reporter.step, detail={"heard_at": reporter.heard_at})
        run_state.halt(tx, run, now, State.BLOCKED, reason)


def _take_decisions(tx: Tx, run: RunRecord, now: float) -> bool:
    """Ends the waits whose reviews are no longer open. Returns whether any review still is."""
    is_waiting = False
    for call in calls.in_state(tx, run.id, CallState.WAITING):
        review = reviews.of_call(tx, run.id, call.name, call.occurrence)
        if review and review.state is ReviewState.OPEN:
            is_waiting = True
            continue
        calls.update(tx, call, state=CallState.PENDING, answer=None)
        if review and review.state is not ReviewState.APPROVED:
            reporter_of(run).refused = review.id
        _allow_more_time(tx, run, now)
    return is_waiting


def _end(tx: Tx, run: RunRecord, now: float) -> None:
    reporter = reporter_of(run)
    cleanup.withdraw_waits(tx, run, now)
    if reporter.outcome == "done":
        run_state.complete_all(tx, [(run, now, codec_for(str | None).encode(reporter.message or None))])
    elif reporter.outcome == "stopped":
        if not run.reason or run.reason.cause is not Cause.REPORTER_ENDED:
            run_state.halt(tx, run, now, State.BLOCKED, Reason(cause=Cause.REPORTER_ENDED))
    elif refusal := refusal_of(tx, reporter):
        _end_by(refusal, tx, run, now)
    else:
        detail = {"message": reporter.message, "exit_code": reporter.exit_code}
        reason = Reason(cause=Cause.REPORTER_FAILED, name=reporter.step, detail=detail)
        run_state.halt(tx, run, now, State.FAILED, reason)


def _end_by(refusal: Reason, tx: Tx, run: RunRecord, now: float) -> None:
    """Closes the run after a refused review, or only fails it if a keyed script may come back with the changes."""
    may_come_back = refusal.detail.get("changes") and reporter_of(run).keyed
    run_state.halt(tx, run, now, State.FAILED if may_come_back else State.CLOSED, refusal)


def _see_stop_through(tx: Tx, run: RunRecord, now: float) -> None:
    assert run.stop
    reporter, for_takeover = reporter_of(run), bool(run.open_takeover)
    is_overdue = now >= run.stop.at + run_state.STOP_GRACE
    if reporter.ended and reporter.outcome == "done" and not for_takeover:
        record_notice(tx, run, EventKind.OUTRAN_STOP, now, {"origin": run.stop.origin})
        _end(tx, run, now)
    elif reporter.ended or (is_overdue and for_takeover):
        if reporter.ended:
            cleanup.withdraw_waits(tx, run, now)
        if run.stop.was and run.stop.was.cause is not Cause.REPORTER_FAILED:  # such as being quiet, which is over
            run.stop.was = None
        begun = [reporter.step] if reporter.step else []
        run_state.finish_stop(tx, run, now, {"items": None, "advice": None, "begun": begun})
    elif is_overdue:
        reason = Reason(cause=Cause.STOP_UNCONFIRMED, detail={"heard_at": reporter.heard_at})
        run_state.stop_is_overdue(tx, run, now, reason)
    else:
        runs.set_wake(tx, run.id, run.stop.at + run_state.STOP_GRACE)


def refusal_of(tx: Tx, reporter: Reporter) -> Reason | None:
    """Returns the reason to end with if the script's review was refused or expired, which is not its own failure."""
    review = reviews.find(tx, reporter.refused) if reporter.refused else None
    if review and review.state is ReviewState.EXPIRED:
        return Reason(cause=Cause.EXPIRED, name=review.name, detail={"call": "review"})
    changes = bool(review and review.state is ReviewState.CHANGES)
    if review and (review.state is ReviewState.REJECTED or changes):
        detail = {"actor": review.refused_by, "message": review.comment, "changes": changes, "script": True}
        return Reason(cause=Cause.REJECTED, name=review.name, detail=detail)
    return None


def _allow_more_time(tx: Tx, run: RunRecord, now: float) -> None:
    reporter = reporter_of(run)
    reporter.due_at = max(reporter.due_at, now + reporter.quiet_after)
    runs.update(tx, run.id, reporter=reporter)
