"""Answers a question about one run in a line or two. The whole status is behind the Details button."""

from collections.abc import Callable

from handrail.adapters.messages import Button, Card
from handrail.bot.conversation.inquiries import outcomes, who
from handrail.bot.conversation.inquiries.asked import Asked, activity, awaited_people, moment_with_age
from handrail.bot.conversation.inquiries.subject import Subject
from handrail.bot.conversation.turn import Response
from handrail.bot.intents.inquiry import Cue, Kind
from handrail.bot.intents.periods import deadline_in
from handrail.bot.wording import next_steps, undo, verdicts
from handrail.bot.wording.estimates import estimate_lines, usual_line
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.names import call_name
from handrail.bot.wording.reminders import remind_button
from handrail.bot.wording.reviews import is_readers
from handrail.bot.wording.standing import people_first
from handrail.bot.wording.status import choice_buttons, title
from handrail.runtime.estimates.history import usual_time
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.transaction import Tx

SHOWN = 5

_ENDS_A_CALL = (EventKind.STEP_DONE, EventKind.ACTION_DONE, EventKind.APPROVED, EventKind.VERIFIED, EventKind.ANSWERED)


def answer(tx: Tx, subject: Subject, kind: Kind, chosen: list[RunRecord]) -> Response:
    is_about_a_rejection = kind in (Kind.STARTER, Kind.APPROVER, Kind.STOPPER) and Cue.REJECTED in subject.inquiry.cues
    words, lines_for = subject.turn.words, who.rejection if is_about_a_rejection else ANSWERS[kind]
    each = [Asked(tx, subject, record) for record in chosen[:SHOWN]]
    if len(each) == 1:
        [one] = each
        return Response(Card(title(one.run), paragraphs(lines_for(one)), _buttons(one, kind)), one.record.id)
    entries = [[title(one.run, 60), lines_for(one)[0]] for one in each]
    more = words("runs.more_waiting", count=len(chosen) - SHOWN) if len(chosen) > SHOWN else ""
    buttons = tuple(words.button(f"{words('button.details')} {one.run.id}", "status", one.run.id) for one in each)
    return Response(Card(body=paragraphs(*entries, more), buttons=buttons))


def _buttons(asked: Asked, kind: Kind) -> tuple[Button, ...]:
    words, run = asked.words, asked.run
    details = words.details_button(run.id)
    if kind is Kind.ROLLBACK and run.state not in next_steps.RESUMABLE and run.can_undo:
        return words.command_button("undo", run.id), details
    if kind is Kind.ROLLBACK and run.undo and run.state in undo.GOING:
        return words.command_button("stop", run.id), details
    if kind in (Kind.STARTER, Kind.STOPPER, Kind.WHEN, Kind.USUAL) or (run.state.final and not run.in_doubt):
        return (details,)
    if run.state in (*next_steps.RESUMABLE, State.HELD, State.CLOSED):
        return *(each for each in next_steps.buttons(words, run) if " history " not in each.data), details
    wait = next(iter(people_first(run)), None)
    if wait and wait.review and is_readers(words, wait.review):
        return words.command_button("review", wait.review.id), details
    choices = choice_buttons(words, run.id, wait.question) if wait and wait.question else ()
    follow = (words.command_button("follow", run.id),) * (kind is Kind.ETA)
    return *(remind_button(words, run) or choices or follow), details


def _eta(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    if run.state.final:
        return _when(asked)
    first, *rest = estimate_lines(run, words)
    estimate, deadline = run.estimate, deadline_in(asked.subject.inquiry.normalised, words.now, words.zone)
    if not (estimate and estimate.seconds):
        verdict = words("verdict.unknown") * (Cue.YES_OR_NO in asked.cues and run.state.live)
        return [words.sentences(verdict, first), asked.stands]
    if deadline and (is_late := words.now + estimate.seconds > deadline) or (deadline and estimate.finish_at):
        first = words.sentences(words("verdict.unlikely" if is_late else "verdict.likely"), first)
    return [first, *rest]


def _usual(asked: Asked) -> list[str]:
    return [usual_line(usual_time(asked.tx, asked.record.task), asked.words), asked.stands]


def _why(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    if run.state is State.STOPPED and not run.reason:
        return [asked.stands, words("inquiry.no_reason")]
    if run.state in (State.RUNNING, State.QUEUED) and not run.interrupted:
        return [words.sentences(words("inquiry.nothing_wrong"), asked.stands), activity(asked)]
    if run.state is State.COMPLETED:
        return [asked.stands, verdicts.result(words, run)]
    return [asked.stands, *next_steps.advice(words, run)[:1]] if not run.in_doubt else _advice(asked)[::-1]


def _advice(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    if (action := verdicts.in_doubt(run)) and action in run.unsettled and not action.alive:
        return [verdicts.look_up(words, action), asked.stands]
    if steps := next_steps.way_out(words, run):
        return [steps[0], asked.stands]
    wait = next(iter(people_first(run)), None)
    if not wait or not (wait.review or wait.question):
        return [words("inquiry.nothing_to_do"), asked.stands]
    key = "remind" if remind_button(words, run) and not _is_readers(asked) else "review" if wait.review else "answer"
    return [words(f"inquiry.do_{key}", run=run.id), asked.stands]


def _is_readers(asked: Asked) -> bool:
    return asked.words.reader in awaited_people(asked)


def _when(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    started = words("inquiry.started", at=moment_with_age(words, run.created_at))
    if Cue.APPROVAL in asked.cues and run.reviews:
        return who.approver(asked)
    if asked.step and (event := asked.last(*_ENDS_A_CALL, name=asked.step.name)):
        return [
            words("inquiry.step_at", name=call_name(words, event.name), at=moment_with_age(words, event.at)),
            asked.stands,
        ]
    if run.state.live:
        return [started, asked.stands]
    ended = words(f"inquiry.{run.state}_at", at=moment_with_age(words, run.since))
    if Cue.BEGAN in asked.cues:
        return [started, ended]
    # In "what date did he get?" the date is more likely in the result than the time when the run ended.
    is_about_its_times = asked.cues & {Cue.FINISHED, Cue.COMPLETED, Cue.FAILED, Cue.STOPPED}
    return [ended, started if is_about_its_times else verdicts.result(words, run) or started]


def _duration(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    approval = asked.last(EventKind.APPROVED) if Cue.APPROVAL in asked.cues else None
    if run.state is State.WAITING and run.waiting_for and (Cue.SO_FAR in asked.cues or not (asked.step or approval)):
        wait = people_first(run)[0]
        waited = "" if wait.review or wait.question else words("inquiry.waited", duration=words.since(wait.since))
        return [
            words.sentences(waited, asked.stands),
            words("inquiry.started", at=moment_with_age(words, run.created_at)),
        ]
    if approval and (review := next((each for each in run.reviews if each.name == approval.name), None)):
        took = words.duration(approval.at - review.asked_at)
        return [words("inquiry.approval_took", duration=took, who=words.people(review.approvers))]
    key, end = ("inquiry.so_far", words.now) if run.state.live else ("inquiry.took", run.since)
    whole = words(key, duration=words.duration(end - run.created_at))
    if (step := asked.step) and (event := asked.last(*_ENDS_A_CALL, name=step.name)):
        took = words.duration(event.at - step.started_at)
        return [words("inquiry.step_took", name=call_name(words, step.name), duration=took), whole]
    return [whole, asked.stands]


ANSWERS: dict[Kind, Callable[[Asked], list[str]]] = {
    Kind.ETA: _eta,
    Kind.USUAL: _usual,
    Kind.WHY: _why,
    Kind.ADVICE: _advice,
    Kind.RETRY_SAFETY: outcomes.retry_safety,
    Kind.AWAITED: who.awaited,
    Kind.STARTER: who.starter,
    Kind.STOPPER: who.stopper,
    Kind.APPROVER: who.approver,
    Kind.WHEN: _when,
    Kind.DURATION: _duration,
    Kind.RESULT: outcomes.result,
    Kind.HAPPENED: outcomes.happened,
    Kind.ROLLBACK: outcomes.rollback,
    Kind.BRIEF: outcomes.brief,
}
