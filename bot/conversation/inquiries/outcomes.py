"""Answers whether something happened, what came of it, and whether it is safe to repeat."""

from handrail.bot.conversation.inquiries import who
from handrail.bot.conversation.inquiries.asked import Asked, activity, awaited_people
from handrail.bot.intents.inquiry import Cue
from handrail.bot.wording import undo, verdicts
from handrail.bot.wording.actions import LANDED, effects_of, files_line, landed_line
from handrail.bot.wording.estimates import estimate_lines
from handrail.bot.wording.lists import period_name
from handrail.bot.wording.names import call_name
from handrail.bot.wording.status import progress_lines
from handrail.storage.records.actions import ActionOutcome
from handrail.storage.records.calls import CallKind
from handrail.storage.records.runs import State

MOST_OF_A_NAME = 0.6
"""A yes about a step needs this share."""
LONG_BETWEEN_CALLS = 5.0
"""A running task that has been in no recorded call for this many seconds may have frozen its worker."""
_IS_IT = {
    Cue.FAILED: (State.FAILED,),
    Cue.STUCK: (State.BLOCKED, State.HELD, State.FAILED),
    Cue.STOPPED: (State.STOPPED, State.HELD),
    Cue.WAITING: (State.WAITING, State.QUEUED, State.BLOCKED, State.HELD),
    Cue.RUNNING: (State.RUNNING,),
}


def result(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    if run.undo:
        return [asked.stands, *effects_of(words, run)]
    if verdicts.in_doubt(run):
        return verdicts.whether_it_happened(words, run, asked.stands, is_about_a_change=True)
    receipts = verdicts.receipts(words, [each for each in run.actions if each.outcome in LANDED], run)
    found = list(filter(None, [verdicts.result(words, run), receipts, files_line(words, run)]))
    if run.state is State.COMPLETED:
        return found or [words("inquiry.no_result"), asked.stands]
    return [asked.stands, *(found or [words("inquiry.no_result_yet")] * (run.state is not State.RUNNING))]


def brief(asked: Asked) -> list[str]:
    has_some = asked.run.state is State.COMPLETED or asked.run.actions_done or verdicts.in_doubt(asked.run)
    return result(asked) if has_some or asked.run.undo else [asked.stands, _how_far(asked)]


def rollback(asked: Asked) -> list[str]:
    """It begins with no yes or no, since the question may as well be whether it can be rolled back, or why it was."""
    words, run = asked.words, asked.run
    if not run.undo:
        return [words("undo.not_begun"), asked.stands]
    is_unfinished = not run.state.final or (run.undo.in_run and run.undo.pending.count)
    first = words("undo.unfinished") * bool(is_unfinished)
    return list(filter(None, [first, asked.stands, *undo.origin_lines(words, run), *effects_of(words, run)]))


def happened(asked: Asked) -> list[str]:
    words, run, cues = asked.words, asked.run, asked.cues
    if Cue.REPEATED in cues:
        return verdicts.whether_it_was_repeated(words, run, asked.stands)
    if Cue.MEANWHILE in cues:
        return verdicts.whether_it_happened(words, run, asked.stands, is_about_a_change=True)
    if Cue.REJECTED in cues:
        return who.rejection(asked)
    period = asked.subject.period
    if (
        period
        and not run.state.live
        and (run.since < period.since or run.created_at >= (period.until or words.now + 1))
    ):
        return [words.sentences(words("inquiry.not_then", period=period_name(words, period)), asked.stands)]
    if Cue.APPROVAL in cues and run.reviews and Cue.WAITING not in cues:
        return who.approver(asked)
    if Cue.FAILED in cues and run.undo:  # its state is not `failed`, but a no would be taken for a success
        return result(asked)
    if states := next((states for cue, states in _IS_IT.items() if cue in cues), None):
        return _is_it(asked, states)
    if (
        Cue.STARTED in cues
        and not cues & {Cue.COMPLETED, Cue.LANDED}
        and run.state is not State.QUEUED
        and not asked.step
    ):
        first, is_of_a_person = who.starter(asked)[0], asked.subject.people or Cue.MYSELF in cues
        return [first if is_of_a_person else verdicts.yes_or_no(words, True, first), asked.stands]
    if run.undo and run.undo.undone.count:  # a step that is on record as done may be one that was reversed
        return verdicts.whether_it_happened(words, run, asked.stands, is_about_a_change=True)
    if run.state is not State.COMPLETED and (done := _step_done(asked)):
        return [verdicts.yes_or_no(words, True, done), asked.stands]
    if run.state is not State.COMPLETED and Cue.FINISHED in cues and Cue.LANDED not in cues and not run.in_doubt:
        return [verdicts.yes_or_no(words, False, asked.stands), _how_far(asked)]
    if run.state is State.COMPLETED and not _asks_if_it_worked(asked):
        return [asked.stands, *result(asked)[:1]]
    return verdicts.whether_it_happened(words, run, asked.stands, is_about_a_change=Cue.LANDED in cues)


def _is_it(asked: Asked, states: tuple[State, ...]) -> list[str]:
    words, run, cues = asked.words, asked.run, asked.cues
    if Cue.STUCK in cues and _may_be_stuck(asked):
        return [words.sentences(words("verdict.perhaps"), asked.stands), activity(asked)]
    is_on_a_timer = any(wait.kind == "timer" for wait in run.waiting_for)
    holds = run.state in states or (Cue.STUCK in cues and awaited_people(asked))
    return [
        verdicts.yes_or_no(words, holds or (State.RUNNING in states and is_on_a_timer), asked.stands),
        activity(asked),
    ]


def _may_be_stuck(asked: Asked) -> bool:
    run = asked.run
    is_in_no_call = run.state is State.RUNNING and not (run.current or run.waiting_for or run.reporter)
    is_slow = run.estimate and (run.estimate.slow or run.estimate.why_none == "stalled")
    return bool(is_slow or (is_in_no_call and asked.words.now - run.active_at >= LONG_BETWEEN_CALLS))


def _asks_if_it_worked(asked: Asked) -> bool:
    """That a backup completed is no yes to "was the backup encrypted?"."""
    if asked.cues & {Cue.WORKED, Cue.COMPLETED, Cue.FINISHED, Cue.LANDED}:
        return True
    return not asked.subject.asks_beyond(asked.record)


def _step_done(asked: Asked) -> str:
    """Say that a step is done, if the message asks about that step and about nothing more."""
    words, run, step = asked.words, asked.run, asked.step
    if not step or (Cue.LANDED in asked.cues and step.kind is not CallKind.ACT):
        return ""
    share, unsettled = asked.share_named(step.name), [each.name for each in run.unsettled]
    if verdicts.in_doubt(run) and not (unsettled and step.kind is CallKind.ACT):
        return ""
    is_ahead = any(
        asked.share_named(name) >= share
        for name in [*(wait.name for wait in run.waiting_for), *unsettled, *run.position.planned_next]
    )
    if share < MOST_OF_A_NAME or is_ahead or asked.subject.asks_beyond(asked.record):
        return ""
    if step.kind is CallKind.ACT:
        landed = [each for each in run.actions if each.name == step.name and each.outcome in LANDED]
        is_certain = all(each.outcome is not ActionOutcome.ATTESTED_DONE for each in landed)
        return verdicts.receipts(words, landed) * is_certain
    return words("inquiry.step_done", name=call_name(words, step.name))


def retry_safety(asked: Asked) -> list[str]:
    is_about_harm = Cue.REPEATED in asked.cues and Cue.SAFE not in asked.cues
    return verdicts.whether_to_retry(asked.words, asked.run, asked.stands, is_about_harm=is_about_harm)


def _how_far(asked: Asked) -> str:
    words, run = asked.words, asked.run
    if run.estimate and run.estimate.seconds:
        return landed_line(words, run) or estimate_lines(run, words)[0]
    reached = progress_lines(words, run)[:1] if run.state is not State.RUNNING else []
    return " · ".join(filter(None, [*reached, landed_line(words, run)]))
