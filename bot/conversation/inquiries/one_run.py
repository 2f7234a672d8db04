"""Answers a question about one run in a line or two. The whole status is behind the Details button."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from handrail.adapters.messages import Button, Card
from handrail.bot.access.awaited import awaited_by
from handrail.bot.conversation.inquiries.subject import Subject
from handrail.bot.conversation.relevance import MOST_OF_A_KIND
from handrail.bot.conversation.turn import Response
from handrail.bot.intents.inquiry import Cue, Kind
from handrail.bot.intents.periods import deadline_in
from handrail.bot.intents.terms import keys_in, terms_in
from handrail.bot.wording import next_steps, verdicts
from handrail.bot.wording.actions import LANDED, files_line, landed_line
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.estimates import estimate_lines, usual_line
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.lists import period_name
from handrail.bot.wording.names import call_name
from handrail.bot.wording.reminders import remind_button
from handrail.bot.wording.standing import clock_time, people_first, standing, waiting
from handrail.bot.wording.status import choice_buttons, in_whose_hands, progress_lines, title
from handrail.runtime.estimates.history import usual_time
from handrail.runtime.status import Status, status_of
from handrail.storage.records.actions import ActionOutcome
from handrail.storage.records.calls import CallKind, CallRecord, CallState
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import calls, events
from handrail.storage.transaction import Tx

SHOWN = 5
EVENTS_READ = 100
PART_OF_A_NAME = 0.5
"""A message with this share of the words in a step's name is about that step."""
MOST_OF_A_NAME = 0.6
"""A yes about a step needs this share."""

_IS_IT = {
    Cue.FAILED: (State.FAILED,),
    Cue.STUCK: (State.BLOCKED, State.HELD, State.FAILED),
    Cue.STOPPED: (State.STOPPED, State.HELD),
    Cue.WAITING: (State.WAITING, State.QUEUED, State.BLOCKED, State.HELD),
    Cue.RUNNING: (State.RUNNING,),
}
_ENDS_A_CALL = (EventKind.STEP_DONE, EventKind.ACTION_DONE, EventKind.APPROVED, EventKind.VERIFIED, EventKind.ANSWERED)


@dataclass
class Asked:
    """One run and what is asked of it. Each further record is read only if the answer needs it."""

    tx: Tx
    subject: Subject
    record: RunRecord

    @property
    def words(self) -> Words:
        return self.subject.turn.words

    @property
    def cues(self) -> frozenset[Cue]:
        return self.subject.inquiry.cues

    @cached_property
    def run(self) -> Status:
        return status_of(self.tx, self.record, self.words.now)

    @cached_property
    def stands(self) -> str:
        return standing(self.words, self.run, self.last(EventKind.STOPPED) if self.run.state is State.STOPPED else None)

    @cached_property
    def step(self) -> CallRecord | None:
        """The finished step that the message names, in words that are not the goal's."""
        own = keys_in(f"{self.record.task} {self.record.goal}")
        asked = [term for term in self.subject.terms if term.weight and own.isdisjoint(term.keys)]
        keys = {key for term in asked for key in term.keys}
        finished = calls.latest_finished(self.tx, self.record.id, MOST_OF_A_KIND) if keys else []
        named = [call for call in finished if call.state is CallState.DONE and keys & keys_in(call.name)]
        best = max(named, key=lambda call: self.share_named(call.name), default=None)
        return best if best and self.share_named(best.name) >= PART_OF_A_NAME else None

    def share_named(self, name: str) -> float:
        """Return the share of the words in a step's name that the message has."""
        keys = {key for term in self.subject.terms for key in term.keys}
        named = [not keys.isdisjoint(term.keys) for term in terms_in(name) if term.weight]
        return sum(named) / max(len(named), 1)

    def last(self, *kinds: EventKind, name: str | None = None) -> Event | None:
        return next((each for each in self.history if each.kind in kinds and name in (None, each.name)), None)

    def confirming(self, people: list[str], line: str) -> str:
        """Put a yes or a no in front if the question was whether it was someone in particular."""
        named = self.subject.people or [self.words.reader] * (Cue.MYSELF in self.cues)
        is_asked = named and Cue.YES_OR_NO in self.cues
        return verdicts.yes_or_no(self.words, set(named) & set(people), line, "_is") if is_asked else line

    @cached_property
    def history(self) -> list[Event]:
        return events.latest(self.tx, self.record.id, EVENTS_READ)[::-1]


def answer(tx: Tx, subject: Subject, kind: Kind, chosen: list[RunRecord]) -> Response:
    is_about_a_rejection = kind in (Kind.STARTER, Kind.APPROVER, Kind.STOPPER) and Cue.REJECTED in subject.inquiry.cues
    words, lines_for = subject.turn.words, _rejection if is_about_a_rejection else ANSWERS[kind]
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
    if kind in (Kind.STARTER, Kind.STOPPER, Kind.WHEN, Kind.USUAL) or (run.state.final and not run.in_doubt):
        return (details,)
    if run.state in (*next_steps.RESUMABLE, State.HELD, State.CLOSED):
        return *(each for each in next_steps.buttons(words, run) if " history " not in each.data), details
    wait = next(iter(people_first(run)), None)
    if wait and wait.review and words.reader_holds(wait.review.role):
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
        return [words.sentences(words("inquiry.nothing_wrong"), asked.stands), _activity(asked)]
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
    return asked.words.reader in _awaited_people(asked)


def _awaited_people(asked: Asked) -> list[str]:
    people = asked.words.listed
    return [account for each in awaited_by(asked.run, people) for account in each.accounts] if people else []


def _awaited(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    waits = [wait for wait in run.waiting_for if wait.review or wait.question]
    if not waits and Cue.APPROVAL in asked.cues and run.reviews and Cue.YES_OR_NO not in asked.cues:
        return _approver(asked)
    if waits:
        first, *rest = [waiting(words, run, wait) for wait in waits[:2]]
    elif run.state is State.HELD:
        first, rest = words.sentences(words("inquiry.operators"), in_whose_hands(words, run)), []
    elif run.state in next_steps.RESUMABLE:
        first, rest = words("inquiry.someone", who=words.person(run.releaser or run.requester)), [asked.stands]
    else:
        first, rest = words.sentences(words("inquiry.nobody"), asked.stands), []
    if Cue.YES_OR_NO in asked.cues and not (asked.subject.people or Cue.MYSELF in asked.cues):
        return [verdicts.yes_or_no(words, _awaited_people(asked), first), *rest]
    return [asked.confirming(_awaited_people(asked), first), *rest]


def _starter(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    line = words("inquiry.started_by", who=words.person(run.requester), at=_moment(words, run.created_at))
    is_plain = Cue.BEGAN in asked.cues or Cue.YES_OR_NO in asked.cues or run.waiting_for or not run.reviews
    return [asked.confirming([run.requester], line), asked.stands if is_plain else _approver(asked)[0]]


def _stopper(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    event = asked.last(EventKind.STOP_ASKED, EventKind.TAKEOVER_ASKED, EventKind.CLOSED)
    if not (event and event.actor):
        is_all_read = len(asked.history) < EVENTS_READ or not run.state.live
        return [words("inquiry.nobody_stopped" if is_all_read else "inquiry.nobody_stopped_lately"), asked.stands]
    key = "closed_by" if event.kind is EventKind.CLOSED else "stopped_by" if run.state is State.STOPPED else "stop_by"
    line = words(f"inquiry.{key}", who=words.person(event.actor), at=_moment(words, event.at))
    return [asked.confirming([event.actor], line), asked.stands * (key == "stop_by")]


def _approver(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    approved = [review for review in run.reviews if review.state is ReviewState.APPROVED]
    still_open = [waiting(words, run, wait) for wait in run.waiting_for if wait.review][:1]
    lines = []
    for review in approved:
        event, values = asked.last(EventKind.APPROVED, name=review.name), {"who": words.people(review.approvers)}
        line = words(
            "inquiry.approved_which" if run.reviews[1:] else "inquiry.approved_by",
            name=call_name(words, review.name),
            **values,
        )
        lines.append(words("inquiry.with_time", what=line, at=_moment(words, event.at)) if event else line)
    first = words.sentences(*lines[-2:]) or words("inquiry.not_approved" if run.reviews else "inquiry.no_review")
    approvers = [person for review in approved for person in review.approvers]
    if Cue.YES_OR_NO in asked.cues and not asked.subject.people:
        is_partly = approved and still_open
        first = (
            words.sentences(words("verdict.partly"), first) if is_partly else verdicts.yes_or_no(words, approved, first)
        )
        return [first, *(still_open or [asked.stands])]
    return [asked.confirming(approvers, first), *(still_open or [asked.stands] * (not approved))]


def _when(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    started = words("inquiry.started", at=_moment(words, run.created_at))
    if Cue.APPROVAL in asked.cues and run.reviews:
        return _approver(asked)
    if asked.step and (event := asked.last(*_ENDS_A_CALL, name=asked.step.name)):
        return [words("inquiry.step_at", name=call_name(words, event.name), at=_moment(words, event.at)), asked.stands]
    if run.state.live:
        return [started, asked.stands]
    ended = words(f"inquiry.{run.state}_at", at=_moment(words, run.since))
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
        return [words.sentences(waited, asked.stands), words("inquiry.started", at=_moment(words, run.created_at))]
    if approval and (review := next((each for each in run.reviews if each.name == approval.name), None)):
        took = words.duration(approval.at - review.asked_at)
        return [words("inquiry.approval_took", duration=took, who=words.people(review.approvers))]
    key, end = ("inquiry.so_far", words.now) if run.state.live else ("inquiry.took", run.since)
    whole = words(key, duration=words.duration(end - run.created_at))
    if (step := asked.step) and (event := asked.last(*_ENDS_A_CALL, name=step.name)):
        took = words.duration(event.at - step.started_at)
        return [words("inquiry.step_took", name=call_name(words, step.name), duration=took), whole]
    return [whole, asked.stands]


def _result(asked: Asked) -> list[str]:
    words, run = asked.words, asked.run
    if verdicts.in_doubt(run):
        return verdicts.whether_it_happened(words, run, asked.stands, is_about_a_change=True)
    receipts = verdicts.receipts(words, [each for each in run.actions if each.outcome in LANDED], run)
    found = list(filter(None, [verdicts.result(words, run), receipts, files_line(words, run)]))
    if run.state is State.COMPLETED:
        return found or [words("inquiry.no_result"), asked.stands]
    return [asked.stands, *(found or [words("inquiry.no_result_yet")] * (run.state is not State.RUNNING))]


def _happened(asked: Asked) -> list[str]:
    words, run, cues = asked.words, asked.run, asked.cues
    if Cue.REPEATED in cues:
        return verdicts.whether_it_was_repeated(words, run, asked.stands)
    if Cue.MEANWHILE in cues:
        return verdicts.whether_it_happened(words, run, asked.stands, is_about_a_change=True)
    if Cue.REJECTED in cues:
        return _rejection(asked)
    period = asked.subject.period
    if (
        period
        and not run.state.live
        and (run.since < period.since or run.created_at >= (period.until or words.now + 1))
    ):
        return [words.sentences(words("inquiry.not_then", period=period_name(words, period)), asked.stands)]
    if Cue.APPROVAL in cues and run.reviews and Cue.WAITING not in cues:
        return _approver(asked)
    if states := next((states for cue, states in _IS_IT.items() if cue in cues), None):
        return _is_it(asked, states)
    if (
        Cue.STARTED in cues
        and not cues & {Cue.COMPLETED, Cue.LANDED}
        and run.state is not State.QUEUED
        and not asked.step
    ):
        first, is_of_a_person = _starter(asked)[0], asked.subject.people or Cue.MYSELF in cues
        return [first if is_of_a_person else verdicts.yes_or_no(words, True, first), asked.stands]
    if run.state is not State.COMPLETED and (done := _step_done(asked)):
        return [verdicts.yes_or_no(words, True, done), asked.stands]
    if run.state is not State.COMPLETED and Cue.FINISHED in cues and Cue.LANDED not in cues and not run.in_doubt:
        return [verdicts.yes_or_no(words, False, asked.stands), _how_far(asked)]
    if run.state is State.COMPLETED and not _asks_if_it_worked(asked):
        return [asked.stands, *_result(asked)[:1]]
    return verdicts.whether_it_happened(words, run, asked.stands, is_about_a_change=Cue.LANDED in cues)


def _rejection(asked: Asked) -> list[str]:
    """A bank or a server can refuse too, so no bare "no" is said."""
    words, run = asked.words, asked.run
    review = next((each for each in run.reviews if each.state is ReviewState.REJECTED), None)
    if review is None:
        return [words.sentences(words("inquiry.not_rejected"), asked.stands), landed_line(words, run)]
    line = words("inquiry.rejected_by", who=words.person(review.refused_by))
    is_whether = Cue.YES_OR_NO in asked.cues and not asked.subject.people
    first = verdicts.yes_or_no(words, True, line) if is_whether else asked.confirming([review.refused_by], line)
    return [first, words("inquiry.comment", text=clip(review.comment, 200)) if review.comment else asked.stands]


def _is_it(asked: Asked, states: tuple[State, ...]) -> list[str]:
    words, run, cues = asked.words, asked.run, asked.cues
    if Cue.STUCK in cues and run.estimate and (run.estimate.slow or run.estimate.why_none == "stalled"):
        return [words.sentences(words("verdict.perhaps"), asked.stands), _activity(asked)]
    is_on_a_timer = any(wait.kind == "timer" for wait in run.waiting_for)
    holds = run.state in states or (Cue.STUCK in cues and _awaited_people(asked))
    return [
        verdicts.yes_or_no(words, holds or (State.RUNNING in states and is_on_a_timer), asked.stands),
        _activity(asked),
    ]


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


def _brief(asked: Asked) -> list[str]:
    has_some = asked.run.state is State.COMPLETED or asked.run.actions_done or verdicts.in_doubt(asked.run)
    return _result(asked) if has_some else [asked.stands, _how_far(asked)]


def _retry_safety(asked: Asked) -> list[str]:
    is_about_harm = Cue.REPEATED in asked.cues and Cue.SAFE not in asked.cues
    return verdicts.whether_to_retry(asked.words, asked.run, asked.stands, is_about_harm=is_about_harm)


def _how_far(asked: Asked) -> str:
    words, run = asked.words, asked.run
    if run.estimate and run.estimate.seconds:
        return landed_line(words, run) or estimate_lines(run, words)[0]
    reached = progress_lines(words, run)[:1] if run.state is not State.RUNNING else []
    return " · ".join(filter(None, [*reached, landed_line(words, run)]))


def _activity(asked: Asked) -> str:
    words, run = asked.words, asked.run
    if run.state is State.STOPPING:
        return in_whose_hands(words, run).partition("\n")[2]
    if run.state is not State.RUNNING:
        return landed_line(words, run) * (run.state in next_steps.RESUMABLE)
    if run.estimate and (run.estimate.slow or run.estimate.why_none == "stalled"):
        return estimate_lines(run, words)[-1]
    return words("inquiry.last_active", ago=words.ago(run.active_at))


def _moment(words: Words, moment: float) -> str:
    return words("in_brackets", name=clock_time(words, moment), detail=words.ago(moment))


ANSWERS: dict[Kind, Callable[[Asked], list[str]]] = {
    Kind.ETA: _eta,
    Kind.USUAL: _usual,
    Kind.WHY: _why,
    Kind.ADVICE: _advice,
    Kind.RETRY_SAFETY: _retry_safety,
    Kind.AWAITED: _awaited,
    Kind.STARTER: _starter,
    Kind.STOPPER: _stopper,
    Kind.APPROVER: _approver,
    Kind.WHEN: _when,
    Kind.DURATION: _duration,
    Kind.RESULT: _result,
    Kind.HAPPENED: _happened,
    Kind.BRIEF: _brief,
}
