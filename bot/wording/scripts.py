"""A run whose work a script does. What the script says is always marked as reported."""

from handrail.bot.wording.actions import finding
from handrail.bot.wording.catalogue import Words, clip
from handrail.runtime.status import Status, Summary
from handrail.storage.records.evidence import EvidenceRecord
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import Cause, State


def last_heard(words: Words, run: Summary) -> str:
    is_in_the_cause = run.reason and "heard_at" in run.reason.detail
    if not run.reporter or run.reporter.ended or is_in_the_cause:
        return ""
    return words("script.last_heard", ago=words.ago(run.reporter.heard_at))


def proof_lines(words: Words, status: Status) -> list[str]:
    """Lists a script's evidence. The exit code of a wrapped command is all that Handrail has seen for itself."""
    assert status.reporter
    code, reported = status.reporter.exit_code, [_said(words, record) for record in status.evidence if record.reported]
    seen = words("status.nothing_verified_yet" if status.state.live else "status.nothing_verified")
    unapproved = [review.name for review in status.reviews if review.state is not ReviewState.APPROVED]
    went_past = status.state is State.COMPLETED and unapproved
    return [
        words("script.unapproved", names=words.names(unapproved)) if went_past else "",
        seen if code is None else words("script.exit_code", code=code),
        words("script.evidence", names=words("list_break").join(reported)) if reported else "",
    ]


def under_way(words: Words, run: Summary) -> str:
    """Names the step that a script was in when its run halted."""
    step = run.reporter.step if run.reporter and run.state is not State.RUNNING else ""
    return words("script.begun", name=clip(step, 60)) if step else ""


def how_it_stands(words: Words, run: Summary) -> str:
    """Says whether the script of a stopped or held run may still be running. Only a wrapped one is known to be gone."""
    assert run.reporter
    if not run.reporter.ended:
        return words("script.may_be_running", ago=words.ago(run.reporter.heard_at))
    if not run.reporter.wrapped:
        return words("script.says_finished" if run.reporter.outcome == "done" else "script.says_ended")
    return words("script.gone" if run.reporter.outcome == "stopped" else "script.had_exited")


def way_out(words: Words, run: Summary) -> list[str]:
    assert run.reporter
    cause = run.reason.cause if run.reason else None
    if cause in (Cause.REPORTER_QUIET, Cause.STOP_UNCONFIRMED):
        return [words(f"next.{cause}", run=run.id)]
    if run.state.final:
        return [] if run.reporter.ended else [words("script.closed_unheard")]
    if cause is Cause.REJECTED:
        return [words("next.script_changed")]
    if not run.reporter.keyed:
        return [words("next.script_anew")]
    return [words("next.script_resume" if run.state is State.STOPPED else "next.script_again", run=run.id)]


def _said(words: Words, record: EvidenceRecord) -> str:
    name = clip(record.name, 60)
    return name if record.value is True else f"{name} ({finding(words, record.value, 120)})"
