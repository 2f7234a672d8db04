"""Lists the kinds of inquiry that a message may be, in the order in which they are tried."""

from handrail.bot.conversation.inquiries import requests, sets
from handrail.bot.conversation.inquiries.subject import Subject
from handrail.bot.conversation.relevance import Field
from handrail.bot.intents.classifier import asks_for_a_reversal
from handrail.bot.intents.inquiry import Cue, Kind
from handrail.bot.intents.reading import Intent
from handrail.runtime.task import default_of

CONTROLS = (Intent.STOP, Intent.RESUME, Intent.TAKEOVER)
_OUTCOMES = {Cue.COMPLETED, Cue.LANDED, Cue.WORKED}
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


def candidates(subject: Subject, *, is_for_default: bool) -> list[Kind]:
    """With a default task, greetings and requests to start are left to it."""
    kinds = [*subject.inquiry.kinds, *_implied(subject)]
    if requests.begins_with_a_task(subject):
        kinds.sort(key=lambda kind: kind not in (Kind.AGAIN, Kind.START))
    if default_of(subject.turn.tasks):
        kinds = [kind for kind in kinds if kind not in (Kind.START, Kind.GREETING, Kind.HELP)]
    return [kind for kind in kinds if not is_for_default or _is_about_records(subject, kind)]


def _implied(subject: Subject) -> list[Kind]:
    """Return what a message may be that has none of the usual words, such as "the import?" or "backup"."""
    inquiry, verb = subject.inquiry, subject.turn.command.verb
    if verb in CONTROLS:
        return [Kind.START, Kind.STOP] if verb == Intent.STOP else [Kind.START]
    if asks_for_a_reversal(inquiry.text) and not inquiry.is_question:
        return [Kind.START]  # Only a task can roll back. Otherwise the reply says that the bot cannot.
    is_known = subject.is_named or bool(subject.absent)
    is_described = (
        not inquiry.cues.isdisjoint({*sets.STATES, Cue.APPROVAL, Cue.MINE}) or subject.period or subject.people
    )
    is_an_order = Cue.DENIAL in inquiry.cues and Cue.OPEN not in inquiry.cues and not inquiry.is_question
    has_no_verb = verb == Intent.OTHER or Cue.RUNS in inquiry.cues or (verb == Intent.HISTORY and subject.period)
    may_be_a_list = has_no_verb and not (is_an_order or subject.unknown)
    is_general = verb == Intent.STATUS or (
        verb == Intent.OTHER and is_known and (inquiry.is_question or not subject.unknown)
    )
    possible = {
        Kind.RESOLVE: bool(inquiry.cues & {Cue.LANDED, Cue.DENIAL}) and not (subject.absent or inquiry.kinds),
        Kind.START: True,
        Kind.LIST: subject.is_plural or (is_described and may_be_a_list and not subject.is_about_one),
        Kind.HAPPENED: Cue.ENDS_ASKING in inquiry.cues and bool(inquiry.cues & _OUTCOMES) and not inquiry.kinds,
        Kind.BRIEF: _is_a_particular_question(subject),
        Kind.STATUS: is_general,
    }
    return [kind for kind, is_possible in possible.items() if is_possible]


def _is_a_particular_question(subject: Subject) -> bool:
    """Whether it asks something of its own about a run. The whole status or history would bury the answer."""
    inquiry, turn = subject.inquiry, subject.turn
    is_short = inquiry.is_question and sum(term.weight > 0 for term in subject.terms) <= 2
    is_a_follow_up = Cue.PRONOUN in inquiry.cues or (is_short and turn.command.verb == Intent.OTHER)
    is_on_topic = turn.conversation.topics and is_a_follow_up
    if Cue.HISTORY in inquiry.cues or not (subject.is_named or is_on_topic):
        return False
    is_asking = inquiry.is_question or turn.command.verb == Intent.STATUS
    return Cue.ASKS in inquiry.cues or (is_asking and subject.says_more_than_a_name)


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
    asks_of_a_run = subject.is_named and turn.command.verb == Intent.STATUS and not subject.inquiry.is_a_statement
    if subject.unknown or (kind in _ALSO_EVERYDAY and not asks_of_a_run):
        return False
    return subject.is_named or (kind is not Kind.AGAIN and any(run.state.live for run in subject.runs))
