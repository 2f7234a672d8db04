"""What a guest reads. It is worded from a `GuestView` or a question alone, and never from a run's records."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from handrail.adapters.messages import Button, Card
from handrail.bot.access.guest_view import CLOSED_STAGES, GuestView, Stage
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.inputs import outline, shape_phrase
from handrail.bot.wording.layout import as_text, attached, model_text, note, paragraphs, result_text, tag_of, task_text
from handrail.bot.wording.status import choice_buttons
from handrail.runtime.task import Task
from handrail.runtime.values.files import File, files_in
from handrail.runtime.values.payloads import Question

TASK_BUTTONS = 10

_CAN_BE_CANCELLED = (Stage.CHECKING, Stage.ASKING, Stage.PAUSED)
_WITH_OPERATORS = (Stage.PASSING, Stage.UNREACHED, Stage.QUEUED, Stage.WITH_A_PERSON)


def card(words: Words, view: GuestView, opening: str = "") -> Card:
    """Says where the run stands. It leaves out the result and any question, so that it stays short enough to edit."""
    lines = [opening, stage_line(words, view)]
    if view.stage in _WITH_OPERATORS:
        of_writing = "kept" if view.stage is Stage.UNREACHED else "passed_on" if view.has_written else "write_here"
        lines += [words("guest.not_cancelled") * view.is_cancel_asked, words(f"guest.{of_writing}")]
    buttons = [person_button(words, view.id)] * (view.stage in (*_CAN_BE_CANCELLED, *CLOSED_STAGES))
    buttons += [cancel_button(words, view.id)] * (view.stage in _CAN_BE_CANCELLED)
    return Card(_title(view), paragraphs(lines), tuple(buttons))


def stage_line(words: Words, view: GuestView) -> str:
    place = words("guest.ahead", count=view.ahead) if view.ahead else words("guest.next")
    return words.sentences(words(f"guest.stage.{view.stage}"), place * (view.stage is Stage.QUEUED))


def answer(words: Words, view: GuestView) -> Card:
    """Words the whole view, for a guest who asks where the run is or whose run has ended."""
    if view.questions:
        return question(words, view, view.questions[0])
    whole = card(words, view) if view.result is None else _result(words, view)
    if not view.not_passed_on:
        return whole
    quoted = [f"• {clip(each, 200)}" for each in view.not_passed_on]
    left = paragraphs([words("guest.not_passed_on"), *quoted], words("guest.anything_left"))
    return replace(whole, body=whole.body + left, buttons=(person_button(words, view.id),))


def _result(words: Words, view: GuestView) -> Card:
    results = files_in(view.result)
    text = "" if results in (view.result, [view.result]) else as_text(view.result, indent=2)
    body, files = (model_text if view.is_result_a_models else result_text)(words, text, f"{view.id}.txt")
    return Card(_title(view), body or card(words, view).body, files=files + attached(results))


def question(words: Words, view: GuestView, asked: Question, opening: str = "") -> Card:
    choices = choice_buttons(words, view.id, asked)
    needs_a_hint = not choices and asked.shape.kind != "text"
    how = words("question.how", shape=shape_phrase(words, asked.shape)) if needs_a_hint else ""
    expires = (
        words("question.expires", duration=words.duration(asked.expires_at - words.now)) if asked.expires_at else ""
    )
    text, _ = task_text(words, asked.text, "")
    buttons = choices or (person_button(words, view.id), cancel_button(words, view.id))
    return Card(_title(view), (*paragraphs(opening), *text, *paragraphs([how, expires])), buttons)


def overdue(words: Words, view: GuestView, *, has_asked: bool) -> Card:
    """`has_asked` is true only once the post that asks someone else has been made."""
    key = "asked" if has_asked else "unanswered" if view.stage is Stage.WITH_A_PERSON else "queued"
    return Card(_title(view), paragraphs(words(f"guest.overdue.{key}")))


def ended_question(view: GuestView, asked: Question) -> Card:
    return Card(_title(view), paragraphs(clip(asked.text, 300)))


def said(words: Words, view: GuestView, text: str, files: Sequence[File], *, by_model: bool) -> Card:
    body, as_a_file = (model_text if by_model else result_text)(words, text, f"{view.id}.txt")
    return Card(_title(view), body, files=as_a_file + attached(files))


def entry(words: Words, view: GuestView) -> list[str]:
    return [_title(view), stage_line(words, view)]


def listing(words: Words, views: Sequence[GuestView], opening: str = "", verb: str = "status") -> Card:
    """Lists several runs, each with a button that does `verb` to it."""
    entries = [entry(words, view) for view in views]
    buttons = tuple(words.button(_title(view), verb, view.id) for view in views)
    return Card(body=paragraphs(opening, *entries), buttons=buttons)


def menu(words: Words, tasks: Mapping[str, Task], opening: str) -> Card:
    """Offers the tasks that are open to guests, and a person."""
    offered = [task for task in tasks.values() if not task.free_text][:TASK_BUTTONS]
    buttons = [words.button(outline(words, task), "offer", tag_of(task.name)) for task in offered]
    how = words("guest.just_write" if any(task.free_text for task in tasks.values()) else "guest.choose")
    return note(opening, how, buttons=(*buttons, person_button(words)))


def with_a_person_offered(words: Words, *lines: str, run: str = "") -> Card:
    return note(*lines, buttons=(person_button(words, run),))


def confirm_cancel(words: Words, view: GuestView) -> Card:
    buttons = (cancel_button(words, view.id), person_button(words, view.id))
    return replace(note(words("guest.confirm_cancel"), buttons=buttons), title=_title(view))


def person_button(words: Words, run: str = "") -> Button:
    return words.button(words("guest.button.person"), "takeover", *filter(None, [run]))


def cancel_button(words: Words, run: str) -> Button:
    return words.button(words("guest.button.cancel"), "stop", run)


def _title(view: GuestView) -> str:
    return f"{view.id} · {clip(view.title, 80)}"
