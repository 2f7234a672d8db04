"""Reads a request in everyday words. Whatever would start or decide something is shown with a button, and not done."""

import json
from dataclasses import replace

from handrail.adapters.messages import Card
from handrail.bot.conversation.command import Command
from handrail.bot.conversation.forms.base import new_form
from handrail.bot.conversation.forms.filling import begins_with_its_verb, fill
from handrail.bot.conversation.forms.in_order import reordered
from handrail.bot.conversation.forms.replies import STILL_ON_SCREEN
from handrail.bot.conversation.inquiries.narrowing import narrow
from handrail.bot.conversation.inquiries.sets import awaiting
from handrail.bot.conversation.inquiries.subject import Subject
from handrail.bot.conversation.relevance import MOST_CHARACTERS, Field, task_fields
from handrail.bot.conversation.target import just_discussed, nearby
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.classifier import asks_for_a_reversal
from handrail.bot.intents.inquiry import Cue, Inquiry, Kind
from handrail.bot.intents.reading import Intent
from handrail.bot.intents.terms import keys_in, terms_in
from handrail.bot.wording import next_steps
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.lists import not_mentioned
from handrail.bot.wording.names import call_name
from handrail.bot.wording.status import title
from handrail.runtime.ids import run_number
from handrail.runtime.status import summarise
from handrail.runtime.task import Task
from handrail.storage.records.actions import ActionState
from handrail.storage.records.forms import FormRecord, FormState
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import actions, reviews, runs, search
from handrail.storage.tables.search import Filter
from handrail.storage.transaction import Tx

EXAMPLES = 5
MOST_TASKS = 3

_QUESTIONS = (Kind.STATUS, Kind.HAPPENED)


def read(tx: Tx, subject: Subject, kind: Kind) -> Response | Command | FormRecord | None:
    """Return None if the records show that it is not a request of this kind."""
    inquiry = subject.inquiry
    if inquiry.is_question and kind not in (Kind.FOLLOW, Kind.UNFOLLOW):
        return None
    if Cue.FORBIDS in inquiry.cues and kind not in (Kind.STOP, Kind.FOLLOW, Kind.UNFOLLOW):
        return None
    is_another = Cue.SHOW in inquiry.cues or (Kind.STOP in inquiry.kinds and not begins_with_a_task(subject))
    match kind:
        case Kind.START:
            return None if is_another else _start(tx, subject)
        case Kind.AGAIN if not is_another:
            return no_such_run(subject) if _repeats_an_unknown_run(subject) else _again(tx, subject)
        case Kind.RESOLVE if not (is_another and Kind.LIST in inquiry.kinds):
            return _resolve(tx, subject)
        case Kind.APPROVE:
            return _approve(tx, subject)
        case Kind.STOP:
            return _stop(tx, subject)
        case Kind.FOLLOW | Kind.UNFOLLOW:
            return _follow_or_remind(tx, subject, kind)
        case Kind.REMIND if _is_a_reminder(tx, subject):
            return _follow_or_remind(tx, _with_runs_that_await_them(tx, subject), kind)
    return None


def _approve(tx: Tx, subject: Subject) -> Response | Command | None:
    turn, cues = subject.turn, subject.inquiry.cues
    if _means_no_run(tx, subject):
        return no_such_run(subject) if turn.command.verb == "approve" and not _is_vague(subject) else None
    chosen = [run for run in narrow(tx, subject, Kind.APPROVE) if reviews.open_in(tx, run.id, 1)]
    is_clear = subject.is_named or Cue.APPROVAL in cues or just_discussed(tx, turn)
    return _as_command(turn, Kind.APPROVE, chosen) if is_clear and Cue.DENIAL not in cues else None


def _stop(tx: Tx, subject: Subject) -> Command | None:
    turn, chosen = subject.turn, [] if _means_no_run(tx, subject) else narrow(tx, subject, Kind.STOP)
    if len(chosen) != 1 or not chosen[0].state.live or asks_for_a_reversal(subject.inquiry.text):
        return None
    is_clear = turn.command.verb == Intent.STOP or subject.is_named or just_discussed(tx, turn)
    return _as_command(turn, Kind.STOP, chosen) if is_clear else None


def _follow_or_remind(tx: Tx, subject: Subject, kind: Kind) -> Response | Command | None:
    """These change no run, so they need no confirmation where the run is clear."""
    cues = subject.inquiry.cues
    if _means_no_run(tx, subject):
        is_asked = kind is not Kind.UNFOLLOW and subject.runs and Cue.PRONOUN not in cues
        return no_such_run(subject) if is_asked else None
    is_sure = not subject.unknown and not (kind is Kind.REMIND and cues & {Cue.LATER, Cue.OUTSIDER, Cue.DENIAL})
    return _as_command(subject.turn, kind, narrow(tx, subject, kind), sure=is_sure)


def _as_command(turn: Turn, kind: Kind, chosen: list[RunRecord], *, sure: bool = False) -> Command | None:
    run = chosen[0].id if len(chosen) == 1 else None
    command = replace(turn.command, verb=str(kind), run=run, sure=sure, plain=True, otherwise=None, malformed=None)
    return command if chosen else None


def _is_vague(subject: Subject) -> bool:
    return not (subject.is_named or subject.names_something_else)


def _means_no_run(tx: Tx, subject: Subject) -> bool:
    """Words that no run has are let pass only if they are vague, and the context gives a run."""
    has_context = just_discussed(tx, subject.turn) or subject.turn.thread.runs
    return bool(subject.missing) and not (_is_vague(subject) and has_context)


def _repeats_an_unknown_run(subject: Subject) -> bool:
    inquiry = subject.inquiry
    is_known = subject.is_named or subject.tasks or inquiry.cues & {Cue.SAME, Cue.PRONOUN, Cue.IT}
    return bool(subject.missing and subject.names_something_else and not is_known) and inquiry.asked == inquiry.text


def no_such_run(subject: Subject) -> Response:
    turn = subject.turn
    return Response(not_mentioned(turn.words, subject.missing, is_private=turn.incoming.private))


def _is_a_reminder(tx: Tx, subject: Subject) -> bool:
    """ "Bump" and "prod" have other meanings, unless they are said of a person or of the run just spoken of."""
    is_bare = sum(term.weight > 0 for term in subject.terms) == 1 and just_discussed(tx, subject.turn)
    return bool(Cue.NUDGE in subject.inquiry.cues or subject.people or subject.roles or is_bare)


def _with_runs_that_await_them(tx: Tx, subject: Subject) -> Subject:
    """ "Nudge Ann" means the run that waits for her, and not one that she started."""
    theirs = awaiting(tx, subject).runs if (subject.people or subject.roles) and not subject.is_about_one else []
    records = [runs.get(tx, run_number(run.id)) for run in theirs]
    return replace(subject, runs=records, is_named=True, matches={}) if records else subject


def begins_with_a_task(subject: Subject) -> bool:
    """Whether it begins as an order does, with the verb of a task's goal: "send the email to all customers"."""
    inquiry = subject.inquiry
    first = next((term for term in inquiry.terms if term.weight), None)
    if not first or inquiry.is_question or not {Kind.STATUS, Kind.FOLLOW, Kind.ETA}.isdisjoint(inquiry.kinds):
        return False
    verbs = (term for task in subject.tasks for term in terms_in(task.goal)[:1])
    return any(not term.is_unspaced and term.folded == first.folded for term in verbs)


def filled(tx: Tx, task: Task, inquiry: Inquiry, *, names_only: bool = False) -> dict[str, str]:
    """Earlier runs' inputs only show what a value looks like. None of them is ever filled in."""
    earlier = search.find(tx, None, Filter(tasks=[task.name]), EXAMPLES) if task.inputs else []
    examples: dict[str, list[str]] = {}
    for run in earlier:
        if len(text := runs.input_start(tx, run.id, MOST_CHARACTERS)) < MOST_CHARACTERS:
            for name, value in json.loads(text).items():
                examples.setdefault(name, []).append(str(value))
    return reordered(task, inquiry.text, fill(task, inquiry, examples, names_only=names_only))


def changed_form(tx: Tx, turn: Turn, inquiry: Inquiry) -> FormRecord | None:
    """Read a message such as "make it 30" as a change to the run that its sender has just been offered."""
    form = turn.form
    if not (form and form.verb == "run" and turn.received_at - form.at < STILL_ON_SCREEN):
        return None
    is_asked = form.state is FormState.CHANGING or (Cue.AMENDS in inquiry.cues and form.state is FormState.CONFIRMING)
    task = turn.tasks.get(form.subject)
    if not (is_asked and task) or inquiry.is_question or set(inquiry.kinds) - {Kind.START, Kind.RESULT, Kind.AGAIN}:
        return None
    if any(begins_with_its_verb(each, inquiry) for each in turn.tasks.values()):
        return None  # It is a new request, and must keep nothing of the old one.
    values = filled(tx, task, inquiry)
    return form.model_copy(update={"given": form.given | values}) if values else None


def _start(tx: Tx, subject: Subject) -> FormRecord | None:
    turn, inquiry, is_order = subject.turn, subject.inquiry, begins_with_a_task(subject)
    if turn.command.run or (set(_QUESTIONS) & set(inquiry.kinds) and not (is_order or Cue.POLITE in inquiry.cues)):
        return None
    if Cue.RUNS in inquiry.cues and Kind.START not in inquiry.kinds and not is_order:
        return None
    # With a value that no run has, one character of a task's name is enough to try that task.
    fitting = {task: match for task, match in subject.task_matches.items() if match.found or subject.absent}
    scores = {
        task: match.score for task, match in fitting.items() if match.score and not _is_the_opposite(inquiry, task)
    }
    options = {task: filled(tx, task, inquiry) for task in sorted(scores, key=lambda each: -scores[each])[:MOST_TASKS]}
    if not options:
        return None
    task = max(
        options, key=lambda each: scores[each] + len(options[each]) * (1 + _is_complete(each, options[each])) / 2
    )
    values, is_complete = options[task], _is_complete(task, options[task])
    known = [keys_in(run.goal) for run in subject.runs if run.task == task.name and subject.is_named]
    is_new = bool(values) and not any(all(keys_in(value) <= goal for value in values.values()) for goal in known)
    is_asked, has_its_word = Kind.START in inquiry.kinds or is_order, subject.task_matches[task].has(Field.TASK)
    if turn.command.verb in (Intent.STOP, Intent.RESUME) and not is_new:
        # The classifier may take "take a backup" for a control, though there is nothing to stop or resume.
        is_idle = not any(run.state.live or run.state in next_steps.RESUMABLE for run in subject.runs)
        if not (subject.is_named and is_idle):
            return None
    elif turn.command.verb in (Intent.STOP, Intent.RESUME) and not (is_order or is_complete):
        return None
    is_clear = (task in subject.tasks and has_its_word) or (is_complete and len(values) + has_its_word > 1)
    is_clear = is_clear or (is_complete and not set(subject.absent).isdisjoint(map(str.casefold, values.values())))
    is_start = (is_new and (is_complete or is_asked)) or (is_asked and (is_complete or not values))
    return new_form(turn, "run", task.name, values) if is_clear and is_start else None


def _is_the_opposite(inquiry: Inquiry, task: Task) -> bool:
    """ "Roll it back" shares a word with "Roll out", and must never be offered as that."""
    return asks_for_a_reversal(inquiry.text) and not asks_for_a_reversal(f"{task.name} {task.goal}")


def _is_complete(task: Task, values: dict[str, str]) -> bool:
    return all(name in values for name, item in task.inputs.items() if item.required)


def _again(tx: Tx, subject: Subject) -> FormRecord | Command | None:
    turn = subject.turn
    topic = just_discussed(tx, turn)
    if subject.missing and not (topic or subject.is_named):
        return None
    names_a_task = any(subject.task_matches[task].has(Field.TASK) for task in subject.tasks)
    if topic and Cue.SAME in subject.inquiry.cues and not names_a_task:
        subject = replace(subject, runs=[topic], is_named=True)
    chosen = narrow(tx, subject, Kind.AGAIN)[:1]
    if not chosen or not (task := turn.tasks.get(chosen[0].task)) or chosen[0].reporter:
        return None
    [run] = chosen
    if _is_the_opposite(subject.inquiry, task):
        return None
    if (
        names_a_task
        and task not in subject.tasks
        and run != topic
        and not (run.id in subject.matches and subject.matches[run.id].has(Field.VALUE))
    ):
        return None
    inputs = keys_in(runs.input_start(tx, run.id, MOST_CHARACTERS).replace('"', " "))
    said = filled(tx, task, subject.inquiry, names_only=True)
    changes = {
        name: value
        for name, value in said.items()
        if not _has_only_words_of(value, inputs | task_fields(task)[Field.TASK])
    }
    if (
        run.state in next_steps.RESUMABLE
        and not changes
        and turn.command.verb == Intent.RESUME
        and not subject.is_named
    ):
        return replace(turn.command, run=run.id)
    return new_form(turn, "run", task.name, changes, run.id)


def _has_only_words_of(value: str, keys: frozenset[str]) -> bool:
    return all(
        any(key in keys for key, share in term.keys.items() if share == max(term.keys.values()))
        for term in terms_in(value)
        if term.keys
    )


def _resolve(tx: Tx, subject: Subject) -> Response | None:
    """Offer the buttons of `resolve`, with the one that the message seems to mean first."""
    words = subject.turn.words
    topic, has_a_value = (
        just_discussed(tx, subject.turn),
        any(match.has(Field.VALUE) for match in subject.matches.values()),
    )
    chosen = [topic] if topic and not has_a_value and _in_doubt(tx, topic) else narrow(tx, subject, Kind.RESOLVE)
    if len(chosen) != 1 or not (doubt := _in_doubt(tx, chosen[0])):
        return None
    run, is_denied = summarise(tx, chosen[0]), Cue.DENIAL in subject.inquiry.cues
    outcomes = ("not-done", "done") if is_denied else ("done", "not-done")
    offered = [
        each for outcome in outcomes for each in next_steps.buttons(words, run) if each.data.endswith(f" {outcome}")
    ]
    if not offered:
        return None
    question = words("inquiry.resolve_not_done" if is_denied else "inquiry.resolve_done", name=call_name(words, doubt))
    body = paragraphs([question, words("inquiry.resolve_unchanged")])
    return Response(Card(title(run), body, (*offered, words.details_button(run.id))), chosen[0].id)


def _in_doubt(tx: Tx, run: RunRecord) -> str:
    """Return the name of an action whose outcome is unknown, if there is one."""
    return next((each.name for each in summarise(tx, run).unsettled if each.state is ActionState.UNKNOWN), "")


def undo(tx: Tx, subject: Subject) -> Command | None:
    """Read "roll it back" as `undo` where some run that it may mean can be undone, unless a task is made for it."""
    turn, inquiry = subject.turn, subject.inquiry
    is_asked_for = asks_for_a_reversal(inquiry.text) and not (inquiry.is_question or Cue.FORBIDS in inquiry.cues)
    if not is_asked_for or subject.absent or any(asks_for_a_reversal(f"{it.name} {it.goal}") for it in subject.tasks):
        return None
    meant = subject.runs if subject.is_named else nearby(tx, turn.viewer, turn.thread)
    if not any(run.undo or actions.any_to_reverse(tx, run.id) for run in meant):
        return None
    only = meant[0].id if len(meant) == 1 else None
    return Command(
        "undo", only, inquiry.text * subject.is_named, sure=False, plain=True, language=turn.command.language
    )
