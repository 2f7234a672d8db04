"""What each report does to the records."""

import json
from typing import Any

from handrail.runtime.budget import DEFAULT_TURNS
from handrail.runtime.controls.request import Request
from handrail.runtime.errors import ControlRefused
from handrail.runtime.estimates.stopwatch import Stopwatch
from handrail.runtime.ids import run_name
from handrail.runtime.replay.position import NAMES_KEPT
from handrail.runtime.roles import REQUESTER, KnowsAccounts, acts_as, standing_in
from handrail.runtime.scripts import messages
from handrail.runtime.state import reviews as review_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.notices import record_notice
from handrail.runtime.state.reviews import ReviewTerms
from handrail.runtime.state.scripts import gave_way, must_stop, refusal_of, reporter_of, settle
from handrail.runtime.values.digests import digest_of
from handrail.storage.records.calls import CallKind, CallRecord, CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import Review, ReviewState
from handrail.storage.records.runs import Origin, Position, Progress, Reporter, RunData, RunRecord, State
from handrail.storage.tables import calls, events, evidence, notices, reviews, runs
from handrail.storage.transaction import Tx

TASK = "(script)"
EXIT = "command"
_DECIDED_OR_DUE_TO_BE = (ReviewState.OPEN, ReviewState.APPROVED, ReviewState.REJECTED, ReviewState.CHANGES)


def start(report: messages.Start, actor: str, origin: Origin | None, now: float, tx: Tx) -> int:
    if report.key and (run := runs.by_report_key(tx, actor, report.key)):
        _start_again(tx, run, report, now)
        return run.id
    run_id = runs.create(
        tx,
        task=TASK,
        goal=report.goal,
        requester=report.person or actor,
        starter=actor,
        origin=origin,
        data=RunData(input="{}", input_digest="", carried=_at_the_start(report)),
        now=now,
        reporter=_new_reporter(report, now),
        code_digest="",
        version="",
        turn_limit=DEFAULT_TURNS,
    )
    if report.key:
        runs.add_report_key(tx, actor, report.key, run_id)
    record_notice(tx, run := runs.get(tx, run_id), EventKind.ACCEPTED, now, actor=actor)
    settle(tx, run, now)
    return run_id


def _start_again(tx: Tx, run: RunRecord, report: messages.Start, now: float) -> None:
    """Handles a start whose key already has a run. It leaves a stopped run alone, so a retry cannot undo a stop."""
    reporter = reporter_of(run)
    if run.state.final or must_stop(run):
        return
    if report.goal != run.goal and run.state in (State.RUNNING, State.WAITING):
        raise ControlRefused("key_taken", run_name(run.id), goal=run.goal)
    reporter.also_for = list(dict.fromkeys(filter(None, [*reporter.also_for, report.person])))
    review_state.bar_requesters(tx, run.id, reporter.also_for)
    if reporter.wrapped:  # it is the same command, which may have a plan to give
        if report.plan and not reporter.ended:
            reporter.left = report.plan
            run.position = run.position.model_copy(update=_at_the_start(report).model_dump(exclude_defaults=True))
        return runs.update(tx, run.id, reporter=reporter, position=run.position)
    fresh = _new_reporter(report, now).model_copy(update={"also_for": reporter.also_for})
    runs.update(tx, run.id, goal=report.goal, reporter=fresh, position=_at_the_start(report), active_at=now)
    if run.reason:
        record_notice(tx, run, EventKind.RUN_AGAIN, now)
        run_state.carry_on(tx, run, now)
        runs.update(tx, run.id, timing=None, worked=0)
    else:
        events.append(tx, run.id, EventKind.RUN_AGAIN, now)
    settle(tx, runs.get(tx, run.id), now)


def _new_reporter(report: messages.Start, now: float) -> Reporter:
    return Reporter(
        wrapped=report.wrapped,
        keyed=bool(report.key) and not report.wrapped,
        notify=report.notify,
        quiet_after=report.quiet_after,
        heard_at=now,
        due_at=now + report.quiet_after,
        left=report.plan,
    )


def _at_the_start(report: messages.Start) -> Position:
    return Position(planned=len(report.plan), planned_next=report.plan[:NAMES_KEPT])


class ReportHandler:
    """Applies one report from a script to its run, inside one transaction."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._tx, self._run, self._now = request.tx, request.run, request.now
        self._reporter = reporter_of(request.run)
        self._stopwatch = Stopwatch(request.run, lambda: request.now)

    def handle(self, report: messages.Report) -> None:
        tx, run, reporter, now = self._tx, self._run, self._reporter, self._now
        if reporter.ended:
            return self._after_the_end(report)
        reporter.heard_at, reporter.due_at, earlier_output = now, now + reporter.quiet_after, reporter.output
        is_heartbeat = isinstance(report, messages.Alive) and not report.review
        is_from_wrapper = is_heartbeat or isinstance(report, messages.Exit)
        reporter.told_to_stop |= must_stop(run) and not is_from_wrapper
        match report:
            case messages.Step():
                self._step(report)
            case messages.Progress():
                done = min(report.done, report.total)
                run.position.progress = Progress(done=done, total=report.total, note=report.note)
                self._stopwatch.report(run.position.progress, (reporter.step, 0) if reporter.step else None)
            case messages.Evidence():
                evidence.add_reported(tx, run.id, report.name, json.dumps(report.value), now)
                receipt = None if report.value is True else report.value
                self._note(EventKind.REPORTED_EVIDENCE, report.name, receipt=receipt)
            case messages.AskForReview() if not must_stop(run):
                self._ask(report)
            case messages.Alive() if report.output is not None:
                reporter.output = report.output
            case messages.Done() | messages.Fail():
                self._conclude(report)
            case messages.Exit():
                self._exit(report)
        is_news = not isinstance(report, messages.Alive)
        active_at, timing = now if is_news else run.active_at, self._stopwatch.as_json()
        runs.update(tx, run.id, reporter=reporter, position=run.position, timing=timing, active_at=active_at)
        if run.origin and (is_news or reporter.output != earlier_output):
            notices.add_moves(tx, [run.id])
        # A running run's wake-up stays where it was, and is put off when it comes.
        if run.state is not State.RUNNING or reporter.ended or isinstance(report, messages.AskForReview):
            settle(tx, run, now)

    def decision(self, report: messages.Report) -> messages.Decision | None:
        """Returns how the review that the report asks about stands, or None if it asks about none."""
        tx, run = self._tx, self._run
        if isinstance(report, messages.Alive) and report.review:
            review = reviews.find(tx, report.review)
            if review is None or review.run_id != run.id:
                raise self._request.refusal("no_review")
        elif isinstance(report, messages.AskForReview):
            review = reviews.of_call(tx, run.id, report.name, 0)
            if review is None or review.digest != self._digest(report):  # it came during a stop, or is a late repeat
                return None
        else:
            return None
        self._void_if_an_approver_has_gone(review)
        approved = review.state is ReviewState.APPROVED and run.state.live and not must_stop(run)
        by = [review.refused_by] if review.refused_by else review.approvers
        roles = self._request.roles
        too_few = False
        if review.role != REQUESTER and isinstance(roles, KnowsAccounts):
            too_few = len(roles.able_to_approve(review.role, review.barred)) < review.quorum
        return messages.Decision(
            id=review.id, state=review.state, approved=approved, by=by, comment=review.comment, too_few=too_few
        )

    def _after_the_end(self, report: messages.Report) -> None:
        """Refuses a report after the end, unless it is harmless: an exit trap reports `fail` even after success."""
        is_a_repeat = isinstance(report, messages.Done) and self._reporter.outcome == "done"
        if not (is_a_repeat or isinstance(report, messages.Fail | messages.Exit) or must_stop(self._run)):
            raise self._request.refusal("reported_already" if self._run.state.final else "reporter_ended")

    def _step(self, report: messages.Step) -> None:
        reporter = self._reporter
        if reporter.outcome == "fail":  # the step at fault stays the one that it failed in
            return self._note(EventKind.REPORTED_STEP, report.name)
        reporter.refused = ""
        if not report.done or reporter.step != report.name:
            self._finish_step()
        if must_stop(self._run) and not report.done:
            return self._note(EventKind.TOLD_TO_STOP, report.name)
        if reporter.step != report.name:
            self._stopwatch.enter(report.name, CallKind.STEP)
        reporter.step, reporter.step_at = report.name, self._now
        if report.done:
            self._note(EventKind.REPORTED_DONE, report.name)
            self._finish_step()
        else:
            self._note(EventKind.REPORTED_STEP, report.name)

    def _finish_step(self) -> None:
        reporter, position = self._reporter, self._run.position
        name, reporter.step, position.progress = reporter.step, "", None
        self._stopwatch.drop_pace("step" if name else "task", name)
        if not name:
            return
        if name in reporter.left:
            reporter.left.remove(name)
            position.planned_done += 1
            position.planned_next = reporter.left[:NAMES_KEPT]
        position.steps_done += 1
        position.unverified += 1
        latest = position.unverified_latest
        latest[name] = latest.pop(name, 0) + 1
        position.unverified_latest = dict(list(latest.items())[-NAMES_KEPT:])

    def _ask(self, report: messages.AskForReview) -> None:
        tx, run, now, digest = self._tx, self._run, self._now, self._digest(report)
        if (last := reviews.of_call(tx, run.id, report.name, 0)) and last.digest == digest:
            self._void_if_an_approver_has_gone(last)
            if last.state in _DECIDED_OR_DUE_TO_BE:
                self._reporter.refused = last.id if last.refused_by else ""
                return
        self._reporter.refused = ""
        call = CallRecord(
            run_id=run.id,
            name=report.name,
            occurrence=0,
            kind=CallKind.REVIEW,
            digest=digest,
            asked_after=0,
            started_at=now,
            state=CallState.WAITING,
        )
        calls.save_rows(tx, [calls.as_row(call)])
        self._stopwatch.enter(report.name, CallKind.REVIEW)
        terms = ReviewTerms(
            content=json.dumps(report.content),
            role=standing_in(report.by, run),
            quorum=report.quorum,
            allow_self=report.allow_self,
            pins=[],
            expires=report.expires,
            heard=None,
        )
        review_state.ask(terms, run, call, tx)

    def _digest(self, report: messages.AskForReview) -> str:
        return digest_of([self._run.id, self._run.goal, report.model_dump(exclude={"expires"})])

    def _void_if_an_approver_has_gone(self, review: Review) -> None:
        roles = self._request.roles
        for person in review.approvers:
            if review.state is ReviewState.APPROVED and not acts_as(roles, person, review.role, self._run):
                review_state.end(self._tx, self._run, review, ReviewState.VOID, self._now, lost=person)

    def _conclude(self, report: messages.Done | messages.Fail) -> None:
        """Records `done` or `fail`. A wrapped command has not ended until it has exited, whatever it says."""
        reporter = self._reporter
        if not reporter.outcome:
            reporter.outcome, reporter.message = "done" if isinstance(report, messages.Done) else "fail", report.message
        if not reporter.wrapped:
            self._end()

    def _exit(self, report: messages.Exit) -> None:
        reporter = self._reporter
        was_refused = not reporter.outcome and refusal_of(self._tx, reporter) is not None
        holds = not (report.code or report.stopped or gave_way(self._run) or was_refused)
        if not reporter.wrapped:
            raise self._request.refusal("not_wrapped")
        reporter.exit_code, reporter.output = report.code, report.output
        if report.stopped:
            reporter.outcome = "stopped"
        elif report.code and reporter.outcome == "done":
            reporter.outcome, reporter.message = "fail", ""
        else:
            reporter.outcome = reporter.outcome or ("done" if holds else "fail")
        value = json.dumps({"exit_code": report.code, "output": report.output})
        evidence.add(self._tx, self._run.id, EXIT, 0, holds=holds, value_json=value, at=self._now)
        reviewed = reviews.latest(self._tx, self._run.id, calls.ALL)
        self._run.position.verified += holds and all(review.state is ReviewState.APPROVED for review in reviewed)
        self._end()

    def _end(self) -> None:
        reporter = self._reporter
        reporter.ended = True
        if reporter.outcome == "done":
            self._finish_step()
        detail = reporter.model_dump(include={"outcome", "message", "exit_code"})
        if self._run.state in (State.HELD, State.CLOSED):  # no change of state will follow to announce it
            record_notice(self._tx, self._run, EventKind.REPORTED_END, self._now, detail)
        else:
            self._note(EventKind.REPORTED_END, "", **detail)

    def _note(self, kind: EventKind, name: str, **detail: Any) -> None:
        events.append(self._tx, self._run.id, kind, self._now, detail, name=name)
