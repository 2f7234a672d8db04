"""Decides what a message in everyday words is asking for, and answers it from the records where it can.

The patterns of `InquiryReader` give the kinds that a message may be, and the records decide between them: "I checked,
it went through" is a report only where an action is in doubt. Nothing here changes a run. A request comes back as a
`Proposal` to be shown, or as a `Command` that is not sure and so is confirmed first.
"""

from dataclasses import replace

from handrail.adapters.messages import Card
from handrail.bot.conversation.command import Command
from handrail.bot.conversation.inquiries import follow_ups, one_run, requests, sets
from handrail.bot.conversation.inquiries.narrowing import narrow
from handrail.bot.conversation.inquiries.subject import Subject, subject_of
from handrail.bot.conversation.relevance import Field
from handrail.bot.conversation.target import just_discussed
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.classifier import asks_for_a_reversal
from handrail.bot.intents.inquiry import Cue, Inquiry, Kind
from handrail.bot.intents.reading import Intent
from handrail.bot.wording import inputs, schedules
from handrail.bot.wording import status as run_status
from handrail.bot.wording.estimates import usual_line
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.lists import not_mentioned
from handrail.runtime.estimates.history import usual_time
from handrail.runtime.ids import run_number
from handrail.runtime.schedules.firings import statuses
from handrail.runtime.status import status_of
from handrail.runtime.task import default_of
from handrail.storage.records.proposals import Proposal
from handrail.storage.transaction import Tx

Understood = Response | Command | Proposal

_CONTROLS = (Intent.STOP, Intent.RESUME, Intent.TAKEOVER)
_FACTS = {*sets.STATES, Cue.APPROVAL, Cue.FINISHED, Cue.LANDED, Cue.REPEATED, Cue.BEGAN, Cue.REJECTED}
_NEED_NO_RUN = (Kind.CATCH_UP, Kind.NEEDS_ME, Kind.SCHEDULE, Kind.LIST, Kind.COUNT)
_ALSO_EVERYDAY = (
    Kind.ADVICE,
    Kind.RESULT,
    Kind.HAPPENED,
    Kind.STATUS,
    Kind.BRIEF,
    Kind.WHY,
    Kind.WHEN,
    Kind.STARTER,
    Kind.DURATION,
)
"""People ask these about anything at all, so the words of a task in one do not make it a question about a run."""


def understand(tx: Tx, turn: Turn, inquiry: Inquiry, *, is_for_default: bool) -> Understood | None:
    """Return None to leave the message to the classifier's reading, or to the default task if it `is_for_default`."""
    if changed := requests.changed_proposal(tx, turn, inquiry):
        return changed
    subject, has_default = subject_of(tx, turn, inquiry), default_of(turn.tasks)
    if last := follow_ups.continued(turn, inquiry):
        subject, is_for_default = follow_ups.completed(subject, last), is_for_default and bool(subject.missing)
    kinds = [*subject.inquiry.kinds, *_implied(subject)]
    if requests.begins_with_a_task(subject):
        kinds.sort(key=lambda kind: kind not in (Kind.AGAIN, Kind.START))
    for kind in kinds:
        if has_default and kind in (Kind.START, Kind.GREETING, Kind.HELP):
            continue
        if is_for_default and not _is_about_records(subject, kind):
            continue
        understood = _try(tx, subject, kind)
        if isinstance(understood, Response) and not kind.is_request:
            return replace(understood, answered=follow_ups.to_remember(subject, kind))
        if understood:
            return understood
    return None


def _implied(subject: Subject) -> list[Kind]:
    """Return what a message may be that has none of the usual words, such as "the import?" or "backup"."""
    inquiry, verb = subject.inquiry, subject.turn.command.verb
    if verb in _CONTROLS:
        return [Kind.START, Kind.STOP] if verb == Intent.STOP else [Kind.START]
    if asks_for_a_reversal(inquiry.text) and not inquiry.is_question:
        return [Kind.START]  # Only a task can roll back. Otherwise the reply says that the bot cannot.
    is_known = subject.is_named or bool(subject.absent)
    is_described = (
        not inquiry.cues.isdisjoint({*sets.STATES, Cue.APPROVAL, Cue.MINE}) or subject.period or subject.people
    )
    is_an_order = Cue.DENIAL in inquiry.cues and Cue.OPEN not in inquiry.cues and not inquiry.is_question
    is_general = verb == Intent.STATUS or (
        verb == Intent.OTHER and is_known and (inquiry.is_question or not subject.unknown)
    )
    possible = {
        Kind.RESOLVE: bool(inquiry.cues & {Cue.LANDED, Cue.DENIAL}) and not (subject.absent or inquiry.kinds),
        Kind.START: True,
        Kind.LIST: subject.is_plural
        or (
            is_described
            and not is_an_order
            and not subject.unknown
            and verb == Intent.OTHER
            and not _is_about_one(subject)
        ),
        Kind.BRIEF: _is_a_particular_question(subject),
        Kind.STATUS: is_general,
    }
    return [kind for kind, is_possible in possible.items() if is_possible]


def _is_a_particular_question(subject: Subject) -> bool:
    """Whether it asks something of its own about a run. The whole status or history would bury the answer."""
    inquiry, turn = subject.inquiry, subject.turn
    is_on_topic = Cue.PRONOUN in inquiry.cues and turn.conversation.topics and not subject.names_something_else
    if Cue.HISTORY in inquiry.cues or not (subject.is_named or is_on_topic):
        return False
    return Cue.ASKS in inquiry.cues or (inquiry.is_question and bool(subject.unknown))


def _is_about_records(subject: Subject, kind: Kind) -> bool:
    """With a default task, only what is clearly about the records is kept from it."""
    turn = subject.turn
    if subject.missing:
        return False
    has_a_value = any(subject.matches[run.id].has(Field.VALUE) for run in subject.runs if run.id in subject.matches)
    if subject.is_named and has_a_value and (kind.is_request or subject.inquiry.is_question):
        return True
    if kind in _NEED_NO_RUN:
        return not subject.unknown and not (kind is Kind.CATCH_UP and Cue.PRONOUN in subject.inquiry.cues)
    if subject.unknown or (kind in _ALSO_EVERYDAY and not (subject.is_named and turn.command.verb == Intent.STATUS)):
        return False
    return subject.is_named or (kind is not Kind.AGAIN and any(run.state.live for run in subject.runs))


def _try(tx: Tx, subject: Subject, kind: Kind) -> Understood | None:
    turn, inquiry = subject.turn, subject.inquiry
    if kind.is_request:
        return requests.read(tx, subject, kind)
    if turn.command.verb in _CONTROLS and _may_be_a_control(subject, kind):
        return None
    match kind:
        case Kind.GREETING | Kind.HELP:
            return Response(inputs.introduction(turn.words, turn.tasks, turn.viewer.roles))
        case Kind.NEEDS_ME if Kind.ADVICE in inquiry.kinds and _follows_up(tx, subject):
            return None
        case Kind.NEEDS_ME if not _is_about_one(subject):
            return sets.waiting_for_me(tx, turn, inquiry.cues)
        case Kind.NEEDS_ME:
            return _about_one(tx, subject, Kind.AWAITED if Cue.YES_OR_NO in inquiry.cues else Kind.ADVICE)
        case Kind.CATCH_UP:
            return _catch_up(tx, subject)
        case Kind.SCHEDULE:
            return _schedules(tx, subject)
        case Kind.ETA | Kind.WHEN if _is_about_its_next_run(subject, kind):
            return _schedules(tx, subject)
        case Kind.LIST | Kind.COUNT:
            return _set(tx, subject, kind)
        case Kind.USUAL if subject.tasks and not any(run.task == subject.tasks[0].name for run in subject.runs):
            usual = usual_line(usual_time(tx, subject.tasks[0].name), turn.words)
            return Response(Card(inputs.outline(subject.tasks[0]), paragraphs(usual)))
        case Kind.AWAITED if (subject.people or subject.roles) and not _is_about_one(subject):
            return sets.of_a_kind(tx, replace(subject, inquiry=replace(inquiry, cues=inquiry.cues | {Cue.HOLDING})))
        case Kind.AWAITED if Kind.LIST in inquiry.kinds and Cue.APPROVAL in inquiry.cues and not subject.is_named:
            return None
        case Kind.HAPPENED if subject.people and subject.is_named and not inquiry.cues & _FACTS:
            return _about_one(tx, subject, Kind.STARTER)
        case Kind.STATUS if (
            subject.period
            and len({run.goal for run in subject.runs}) > 1
            and subject.is_named
            and not sets.is_particular(subject)
        ):
            return _set(tx, subject, Kind.LIST)
        case Kind.STATUS | Kind.HAPPENED if subject.is_plural:
            return _set(tx, subject, Kind.LIST)
        case Kind.STATUS if Kind.HAPPENED in inquiry.kinds and Cue.YES_OR_NO in inquiry.cues and _asks_a_fact(subject):
            return None
        case Kind.STATUS if Cue.STUCK in inquiry.cues and Cue.YES_OR_NO not in inquiry.cues:
            return _about_one(tx, subject, Kind.WHY)
        case Kind.HAPPENED if not _asks_a_fact(subject):
            return None
    return _about_one(tx, subject, kind)


def _follows_up(tx: Tx, subject: Subject) -> bool:
    return not subject.period and bool(just_discussed(tx, subject.turn, asked_about=True))


def _may_be_a_control(subject: Subject, kind: Kind) -> bool:
    """ "Can you stop it?" and "stop everything" have a question's words in them."""
    if kind in (Kind.CATCH_UP, Kind.NEEDS_ME, Kind.HELP) or (kind is Kind.LIST and Cue.SHOW in subject.inquiry.cues):
        return False
    is_polite = Cue.POLITE in subject.inquiry.cues or not subject.inquiry.is_question
    return is_polite or (
        kind in (Kind.HAPPENED, Kind.STATUS)
        and not subject.inquiry.cues & {Cue.STOPPED, Cue.LANDED}
        and not subject.is_named
    )


def _asks_a_fact(subject: Subject) -> bool:
    """Whether the records can say yes or no. To "is the repo clean?" or "is it ok?" they cannot."""
    has_a_cue = bool(subject.inquiry.cues & _FACTS)
    return has_a_cue or (bool(subject.is_named or subject.tasks) and Kind.STATUS not in subject.inquiry.kinds)


def _is_about_one(subject: Subject) -> bool:
    """Whether it names a run by more than the people or the role that the run involves."""
    if not subject.matches:
        return subject.is_named
    return subject.is_named and any(
        at in (Field.VALUE, Field.TASK)
        and subject.terms[index].is_particular
        and subject.inquiry.asks_with(subject.terms[index])
        for index, at in subject.matches[subject.runs[0].id].found.items()
    )


def _is_about_its_next_run(subject: Subject, kind: Kind) -> bool:
    """ "When does the backup run?" asks about the schedule, unless one is under way."""
    if not (subject.tasks and subject.tasks[0].schedule) or Cue.FINISHED in subject.inquiry.cues:
        return False
    own = [run for run in subject.runs if run.task == subject.tasks[0].name]
    return not own or (kind is Kind.ETA and not any(run.state.live for run in own))


def _catch_up(tx: Tx, subject: Subject) -> Response | None:
    cues = subject.inquiry.cues
    if _is_about_one(subject) or (subject.turn.thread.runs and not subject.period):
        is_a_set = subject.is_plural or (len(subject.runs) > 1 and subject.period)
        return _set(tx, subject, Kind.LIST) if is_a_set else None
    if Cue.FAILED in cues or subject.people:
        return sets.of_a_kind(tx, subject)
    is_history = subject.turn.command.verb == Intent.HISTORY and Cue.PRONOUN in cues and not subject.period
    return None if is_history else Response(sets.catch_up(tx, subject.turn, subject.period))


def _schedules(tx: Tx, subject: Subject) -> Response | None:
    turn, found = subject.turn, statuses(subject.turn.tasks, subject.turn.words.now, tx)
    topic = just_discussed(tx, turn) if not subject.tasks else None
    is_followed_up = Kind.LIST not in subject.inquiry.kinds and not subject.unknown
    names = [topic.task] if topic and is_followed_up else [task.name for task in subject.tasks]
    if meant := [each for each in found if each.task in names]:
        card = schedules.next_time(turn.words, meant[0])
        return Response(card, run_number(meant[0].last_run) if meant[0].last_run else None)
    if _is_about_one(subject) or ((names or subject.missing) and Cue.SCHEDULED not in subject.inquiry.cues):
        return None
    return (
        Response(schedules.listing(turn.words, found, [])) if found or Cue.SCHEDULED in subject.inquiry.cues else None
    )


def _set(tx: Tx, subject: Subject, kind: Kind) -> Response | None:
    turn, cues = subject.turn, subject.inquiry.cues
    if kind is Kind.COUNT and not _counts_runs(tx, subject):
        return _about_one(tx, subject, Kind.RESULT)
    is_narrowed = subject.is_named or subject.tasks or subject.period or subject.people or subject.roles
    if not (is_narrowed or cues & {*sets.STATES, Cue.APPROVAL, Cue.MINE, Cue.RUNS}) and kind is Kind.LIST:
        return None
    if turn.thread.runs and not subject.period and Cue.RUNS not in cues:
        return None  # In a run's thread, "any errors?" is about that run.
    if subject.absent or (subject.missing and not is_narrowed and not cues & set(sets.STATES)):
        return _not_mentioned(subject)
    if (
        _is_about_one(subject)
        and len(subject.runs) == 1
        and (Kind.STATUS in subject.inquiry.kinds or _is_yes_or_no(subject))
    ):
        return None
    return sets.of_a_kind(tx, subject)


def _is_yes_or_no(subject: Subject) -> bool:
    """ "Did the purge delete anything?" is about one run, though "anything" is a word for lists."""
    return Kind.HAPPENED in subject.inquiry.kinds and Cue.ANY not in subject.inquiry.cues


def _counts_runs(tx: Tx, subject: Subject) -> bool:
    """ "How many refunds failed?" counts runs. "How many rows are imported?" asks for one run's own figure."""
    cues = subject.inquiry.cues
    if _is_about_one(subject) and subject.counts_something_else:
        return False
    if (
        not cues.isdisjoint({Cue.RUNS, Cue.FAILED, Cue.OPEN, Cue.APPROVAL, Cue.WAITING, Cue.STOPPED})
        and not subject.turn.thread.runs
    ):
        return not any(run.position.progress and run.state.live for run in subject.runs if _is_about_one(subject))
    if not subject.is_named:
        return not (just_discussed(tx, subject.turn) or subject.turn.thread.runs or subject.unknown) or bool(
            subject.period
        )
    if not _is_about_one(subject) or subject.is_plural:
        return bool(subject.people or subject.is_plural)
    return len(subject.runs) > 1 and not sets.is_particular(subject)


def _about_one(tx: Tx, subject: Subject, kind: Kind) -> Response | None:
    turn, cues = subject.turn, subject.inquiry.cues
    if subject.missing and not (turn.thread.runs and not subject.absent):
        is_unnamed = not subject.absent and not subject.is_named
        is_it = is_unnamed and (Cue.PRONOUN in cues or not subject.names_something_else)
        if not (is_it and (just_discussed(tx, turn) or _is_described(subject, kind))):
            # With a default task, words that name no task here are more likely a question for it.
            is_ours = subject.absent or subject.is_named or subject.tasks or not default_of(turn.tasks)
            is_asked = subject.inquiry.is_question or kind is Kind.STATUS
            return _not_mentioned(subject) if is_ours and is_asked else None
    if not (chosen := narrow(tx, subject, kind)):
        return None
    if kind is not Kind.STATUS:
        return (
            None
            if subject.missing and kind is Kind.HAPPENED and turn.thread.runs
            else one_run.answer(tx, subject, kind, chosen)
        )
    if not (subject.is_named or just_discussed(tx, turn, asked_about=True)):
        return None
    if len(chosen) > 1:
        return sets.these(tx, turn, chosen)
    return Response(run_status.answer(turn.words, status_of(tx, chosen[0], turn.words.now)), chosen[0].id)


def _is_described(subject: Subject, kind: Kind) -> bool:
    """Whether it says which run is meant by its state, in a message that has other words besides."""
    return kind is Kind.WHY and Cue.FAILED in subject.inquiry.cues and Cue.PRONOUN in subject.inquiry.cues


def _not_mentioned(subject: Subject) -> Response:
    turn = subject.turn
    return Response(not_mentioned(turn.words, subject.missing, is_private=turn.incoming.private))
