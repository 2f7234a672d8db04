"""Decides what a message in everyday words is asking for, and answers it from the records where it can.

The patterns of `InquiryReader` give the kinds that a message may be, and the records decide between them: "I checked,
it went through" is a report only where an action is in doubt. Nothing here changes a run. A request comes back as a
form to be shown, or as a `Command` that is not sure and so is confirmed first.
"""

from dataclasses import replace

from handrail.adapters.messages import Card
from handrail.bot.conversation.command import Command
from handrail.bot.conversation.forms.filling import QUOTED
from handrail.bot.conversation.inquiries import follow_ups, next_runs, one_run, requests, sets
from handrail.bot.conversation.inquiries.candidates import CONTROLS, candidates
from handrail.bot.conversation.inquiries.narrowing import narrow
from handrail.bot.conversation.inquiries.ranking import subject_of
from handrail.bot.conversation.inquiries.subject import OF_RUNS, Subject
from handrail.bot.conversation.relevance import Field
from handrail.bot.conversation.target import just_discussed
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.classifier import asks_for_a_reversal
from handrail.bot.intents.files import inquiry_patterns
from handrail.bot.intents.inquiry import Cue, Inquiry, Kind
from handrail.bot.intents.reading import Intent
from handrail.bot.wording import inputs
from handrail.bot.wording import status as run_status
from handrail.bot.wording.estimates import usual_line
from handrail.bot.wording.layout import paragraphs
from handrail.runtime.estimates.history import usual_time
from handrail.runtime.status import status_of
from handrail.runtime.task import default_of
from handrail.storage.records.forms import FormRecord
from handrail.storage.tables import actions
from handrail.storage.transaction import Tx

Understood = Response | Command | FormRecord

_FACTS = {*sets.STATES, Cue.APPROVAL, Cue.FINISHED, Cue.LANDED, Cue.REPEATED, Cue.BEGAN, Cue.REJECTED}


def understand(tx: Tx, turn: Turn, inquiry: Inquiry, *, is_for_default: bool) -> Understood | None:
    """Return None to leave the message to the classifier's reading, or to the default task if it `is_for_default`."""
    if turn.command.verb == "run":  # The words after a task's name are its values, unless they ask for a repeat.
        is_a_repeat = Kind.AGAIN in inquiry.kinds and not QUOTED.search(inquiry.text)
        return _try(tx, subject_of(tx, turn, inquiry), Kind.AGAIN) if is_a_repeat else None
    if changed := requests.changed_form(tx, turn, inquiry):
        return changed
    subject = subject_of(tx, turn, inquiry)
    if undo := requests.undo(tx, subject) or _about_a_rollback(tx, subject, is_for_default=is_for_default):
        return undo
    if last := follow_ups.continued(turn, inquiry):
        subject, is_for_default = follow_ups.completed(subject, last), is_for_default and bool(subject.missing)
    for kind in candidates(subject, is_for_default=is_for_default):
        understood = _try(tx, subject, kind)
        if isinstance(understood, Response) and not kind.is_request:
            return replace(understood, answered=follow_ups.to_remember(subject, kind))
        if understood:
            return understood
    return None


def _try(tx: Tx, subject: Subject, kind: Kind) -> Understood | None:
    turn, inquiry = subject.turn, subject.inquiry
    if kind.is_request:
        return requests.read(tx, subject, kind)
    if turn.command.verb in CONTROLS and _may_be_a_control(subject, kind):
        return None
    match kind:
        case Kind.GREETING | Kind.HELP:
            return Response(inputs.introduction(turn.words, turn.tasks, turn.viewer.roles))
        case Kind.NEEDS_ME if Kind.ADVICE in inquiry.kinds and _follows_up(tx, subject):
            return None
        case Kind.NEEDS_ME if not subject.is_about_one:
            return sets.waiting_for_me(tx, turn, inquiry.cues)
        case Kind.NEEDS_ME:
            return _about_one(tx, subject, Kind.AWAITED if Cue.YES_OR_NO in inquiry.cues else Kind.ADVICE)
        case Kind.CATCH_UP:
            return _catch_up(tx, subject)
        case Kind.SCHEDULE:
            return next_runs.answer(tx, subject)
        case Kind.ETA | Kind.WHEN if next_runs.is_about_the_next_run(subject, kind):
            return next_runs.answer(tx, subject)
        case Kind.RESULT if _asks_for_a_total(subject):
            return _set(tx, subject, Kind.LIST)
        case Kind.LIST | Kind.COUNT:
            return _set(tx, subject, kind)
        case Kind.USUAL if subject.tasks and not any(run.task == subject.tasks[0].name for run in subject.runs):
            usual = usual_line(usual_time(tx, subject.tasks[0].name), turn.words)
            return Response(Card(inputs.outline(turn.words, subject.tasks[0]), paragraphs(usual)))
        case Kind.AWAITED if (subject.people or subject.roles) and not subject.is_about_one:
            return sets.of_a_kind(tx, replace(subject, inquiry=replace(inquiry, cues=inquiry.cues | {Cue.HOLDING})))
        case Kind.AWAITED if Kind.LIST in inquiry.kinds and Cue.APPROVAL in inquiry.cues and not subject.is_named:
            return None
        case Kind.STATUS | Kind.HAPPENED if subject.is_plural and not _asks_if_it_was_them(subject, kind):
            return _set(tx, subject, Kind.LIST)
        case Kind.STATUS:
            return _status(tx, subject)
        case Kind.HAPPENED if _asks_if_it_was_them(subject, kind):
            return _about_one(tx, subject, Kind.STARTER)
        case Kind.HAPPENED if not _asks_a_fact(subject):
            return None
    return _about_one(tx, subject, kind)


def _about_a_rollback(tx: Tx, subject: Subject, *, is_for_default: bool) -> Response | None:
    """Answer "was it rolled back?" and "don't undo it". The words for an undo do not say which run is meant."""
    inquiry = subject.inquiry
    spans = [each.span() for each in inquiry_patterns("qualifiers")["rollback"].finditer(inquiry.text)]
    is_a_tasks = any(asks_for_a_reversal(f"{task.name} {task.goal}") for task in subject.tasks)
    if not spans or is_a_tasks or not (inquiry.is_question or Cue.FORBIDS in inquiry.cues):
        return None
    terms = [term for term in inquiry.terms if not any(term.start < end and start < term.end for start, end in spans)]
    subject = subject_of(tx, subject.turn, replace(inquiry, terms=tuple(terms)))
    if subject.missing:
        return None
    chosen = narrow(tx, subject, Kind.HAPPENED)
    if not (subject.is_named or Cue.PRONOUN in inquiry.cues or any(run.undo for run in chosen)):
        chosen = [run for run in subject.runs if run.undo][:1] or chosen
    is_ours = subject.is_named or not is_for_default  # "How do I undo that?" may follow the default task's advice.
    if not any(run.undo or (is_ours and actions.any_to_reverse(tx, run.id)) for run in chosen):
        return None
    is_of_one_begun = any(run.undo and not run.state.final for run in chosen)
    kinds = [kind for kind in inquiry.kinds if kind in (Kind.RETRY_SAFETY, Kind.ADVICE) and is_of_one_begun]
    return one_run.answer(tx, subject, next(iter(kinds), Kind.ROLLBACK), chosen)


def _status(tx: Tx, subject: Subject) -> Response | None:
    cues, has_several_goals = subject.inquiry.cues, len({run.goal for run in subject.runs}) > 1
    if subject.period and has_several_goals and subject.is_named and not sets.is_particular(subject):
        return _set(tx, subject, Kind.LIST)
    if Cue.YES_OR_NO not in cues:
        return _about_one(tx, subject, Kind.WHY if Cue.STUCK in cues else Kind.STATUS)
    is_a_fact = Kind.HAPPENED in subject.inquiry.kinds and _asks_a_fact(subject)
    return None if is_a_fact else _about_one(tx, subject, Kind.STATUS)


def _asks_if_it_was_them(subject: Subject, kind: Kind) -> bool:
    """Whether it is a question such as "was the deploy Sam's?", with a person and a run but nothing that they did."""
    names_a_step = any(subject.matches[run.id].has(Field.RECORD) for run in subject.runs if run.id in subject.matches)
    has_both = kind is Kind.HAPPENED and subject.people and subject.is_named
    return bool(has_both) and not (subject.inquiry.cues & _FACTS or names_a_step)


def _asks_for_a_total(subject: Subject) -> bool:
    """ "How much did we refund today?" is not about any one run."""
    has_several = len({run.goal for run in subject.runs}) > 1 and subject.is_named
    return bool(
        subject.period
        and has_several
        and subject.inquiry.cues & {Cue.ASKS, Cue.WHAT} == {Cue.ASKS}
        and not sets.is_particular(subject)
    )


def _follows_up(tx: Tx, subject: Subject) -> bool:
    return not subject.period and bool(just_discussed(tx, subject.turn, asked_about=True))


def _may_be_a_control(subject: Subject, kind: Kind) -> bool:
    """ "Can you stop it?" and "stop everything" have a question's words in them."""
    if kind in (Kind.CATCH_UP, Kind.NEEDS_ME, Kind.HELP) or (kind is Kind.LIST and Cue.SHOW in subject.inquiry.cues):
        return False
    if kind in (Kind.ETA, Kind.DURATION, Kind.ADVICE) and Kind.STOP not in subject.inquiry.kinds:
        return False
    is_polite = Cue.POLITE in subject.inquiry.cues or not subject.inquiry.is_question
    return is_polite or (
        kind in (Kind.HAPPENED, Kind.STATUS)
        and not subject.inquiry.cues & {Cue.STOPPED, Cue.LANDED}
        and not subject.is_named
    )


def _asks_a_fact(subject: Subject) -> bool:
    """Whether the records can say yes or no. To "is the repo clean?" they cannot."""
    has_a_cue = bool(subject.inquiry.cues & {*_FACTS, Cue.WORKED})
    return has_a_cue or (bool(subject.is_named or subject.tasks) and Kind.STATUS not in subject.inquiry.kinds)


def _catch_up(tx: Tx, subject: Subject) -> Response | None:
    cues = subject.inquiry.cues
    if subject.is_about_one or (subject.turn.thread.runs and not subject.period):
        is_a_set = subject.is_plural or (len(subject.runs) > 1 and subject.period)
        return _set(tx, subject, Kind.LIST) if is_a_set else None
    if Cue.FAILED in cues or subject.people:
        return sets.of_a_kind(tx, subject)
    is_history = subject.turn.command.verb == Intent.HISTORY and Cue.PRONOUN in cues and not subject.period
    return None if is_history else Response(sets.catch_up(tx, subject.turn, subject.period))


def _set(tx: Tx, subject: Subject, kind: Kind) -> Response | None:
    turn, cues = subject.turn, subject.inquiry.cues
    if kind is Kind.COUNT and not _counts_runs(tx, subject):
        return _about_one(tx, subject, Kind.RESULT)
    is_narrowed = subject.is_named or subject.tasks or subject.period or subject.people or subject.roles
    if not (is_narrowed or cues & {*sets.STATES, Cue.APPROVAL, Cue.MINE, Cue.RUNS, Cue.EXCLUDES}) and kind is Kind.LIST:
        return None
    if turn.thread.runs and not subject.period and Cue.RUNS not in cues:
        return None  # In a run's thread, "any errors?" is about that run.
    if subject.absent or (subject.missing and not is_narrowed and not cues & set(sets.STATES)):
        return requests.no_such_run(subject)
    if (
        subject.is_about_one
        and len(subject.runs) == 1
        and (Kind.STATUS in subject.inquiry.kinds or _is_yes_or_no(subject))
    ):
        return None
    is_of_one = subject.is_named and len(subject.runs) == 1 and not (subject.people or subject.roles)
    if is_of_one and subject.says_more_than_a_name and not cues & {*sets.STATES, Cue.RUNS, Cue.ALL, Cue.SHOW}:
        return _about_one(tx, subject, Kind.BRIEF)
    return sets.of_a_kind(tx, subject)


def _is_yes_or_no(subject: Subject) -> bool:
    """ "Did the purge delete anything?" is about one run, though "anything" is a word for lists."""
    return Kind.HAPPENED in subject.inquiry.kinds and Cue.ANY not in subject.inquiry.cues


def _counts_runs(tx: Tx, subject: Subject) -> bool:
    """ "How many refunds failed?" counts runs. "How many rows are imported?" asks for one run's own figure."""
    in_a_thread = subject.turn.thread.runs
    if subject.is_about_one and subject.counts_something_else:
        return False
    if subject.inquiry.cues & OF_RUNS and not in_a_thread:
        return not (subject.is_about_one and any(run.position.progress and run.state.live for run in subject.runs))
    if not subject.is_named:
        return bool(subject.period) or not (just_discussed(tx, subject.turn) or in_a_thread or subject.unknown)
    if not subject.is_about_one or subject.is_plural:
        return bool(subject.people or subject.is_plural)
    return len(subject.runs) > 1 and not sets.is_particular(subject)


def _about_one(tx: Tx, subject: Subject, kind: Kind) -> Response | None:
    turn, cues = subject.turn, subject.inquiry.cues
    if subject.missing and not (turn.thread.runs and not subject.absent):
        is_unnamed = not subject.absent and not subject.is_named
        is_it = is_unnamed and (Cue.PRONOUN in cues or kind is Kind.BRIEF or not subject.names_something_else)
        if not (is_it and (just_discussed(tx, turn) or _is_described(subject, kind))):
            # With a default task, words that name no task here are more likely a question for it.
            is_ours = subject.absent or subject.is_named or subject.tasks or not default_of(turn.tasks)
            is_asked = subject.inquiry.is_question or kind is Kind.STATUS
            return requests.no_such_run(subject) if is_ours and is_asked else None
    if not (chosen := narrow(tx, subject, kind)):
        return None
    if kind is Kind.HAPPENED and subject.missing and turn.thread.runs:
        return None
    if kind is not Kind.STATUS:
        return one_run.answer(tx, subject, kind, chosen)
    if not (subject.is_named or just_discussed(tx, turn, asked_about=True)):
        return None
    if len(chosen) > 1:
        return sets.these(tx, turn, chosen)
    return Response(run_status.answer(turn.words, status_of(tx, chosen[0], turn.words.now)), chosen[0].id)


def _is_described(subject: Subject, kind: Kind) -> bool:
    """Whether it says which run is meant by its state, in a message that has other words besides."""
    return kind is Kind.WHY and Cue.FAILED in subject.inquiry.cues and Cue.PRONOUN in subject.inquiry.cues
