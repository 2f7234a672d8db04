"""Tasks, what they take, and why one was not started."""

from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from string import Formatter

from handrail.adapters.messages import Button, Card
from handrail.bot.wording.actions import doubt_line, landed_line
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.errors import in_own_words
from handrail.bot.wording.layout import note, paragraphs, tag_of
from handrail.bot.wording.next_steps import RESUMABLE
from handrail.bot.wording.standing import standing
from handrail.runtime.errors import InvalidInput, Problem, UnknownTask
from handrail.runtime.status import Summary
from handrail.runtime.task import Task
from handrail.runtime.values.shapes import Shape

SHOWN_PROBLEMS = 8
TASK_BUTTONS = 6
MOST_BUTTONS = 100
"""No platform shows more under one message."""


def task_list(words: Words, tasks: Mapping[str, Task], holds: Callable[[str], bool]) -> Card:
    """Each task that the reader may start has a button. Its name is shown too, for those who would rather type."""
    entries = [task_entry(words, task, holds(task.started_by)) for task in tasks.values()]
    buttons = tuple(task_button(words, task) for task in tasks.values() if holds(task.started_by))
    body = paragraphs(*entries, words("tasks.how") * bool(buttons)) if entries else paragraphs(words("tasks.none"))
    return Card(words("tasks.title"), body, buttons[:MOST_BUTTONS])


def task_entry(words: Words, task: Task, may_start: bool) -> list[str]:
    return [
        words("tasks.default", task=task.name) if task.free_text else _heading(words, task),
        clip(task.translations.get(words.language, task).summary or outline(words, task), 200),
        "" if may_start else words("tasks.needs_role", role=task.started_by),
    ]


def _heading(words: Words, task: Task) -> str:
    needed = words("separator").join(item.name for item in task.inputs.values() if item.required)
    return words("in_brackets", name=task.name, detail=needed) if needed else task.name


def task_button(words: Words, task: Task) -> Button:
    return words.button(task.name, "offer", tag_of(task.name))


def introduction(words: Words, tasks: Mapping[str, Task], roles: Collection[str]) -> Card:
    """Greets, and offers the tasks that this person may start as buttons."""
    theirs = [task for task in tasks.values() if task.started_by in roles and not task.free_text]
    buttons = [words.button(outline(words, task), "offer", tag_of(task.name)) for task in theirs[:TASK_BUTTONS]]
    more = [words.command_button("tasks")] * (len(theirs) > TASK_BUTTONS)
    body = paragraphs(words("introduction.hello"), words("introduction.start") * bool(theirs))
    return Card(body=body, buttons=(*buttons, *more, words.command_button("today")))


def outline(words: Words, task: Task, values: Mapping[str, str] | None = None) -> str:
    """Returns the task's goal, with an ellipsis for each input that is not given."""
    parts = Formatter().parse(task.translations.get(words.language, task).goal)
    return "".join(text + (values or {}).get(name, "…") if name else text for text, name, _, _ in parts)


def repeat_warning(words: Words, earlier: Summary) -> tuple[list[str], tuple[Button, ...]]:
    """Says what an earlier run of the same request has done, and offers to resume it if that is safe."""
    changes = doubt_line(words, earlier) or landed_line(words, earlier)
    lines = [words("form.same", run=earlier.id, stands=standing(words, earlier))]
    lines.append(words("form.repeats", changes=changes) if changes else "")
    if earlier.state in RESUMABLE and not earlier.unsettled and not earlier.reporter:
        return [*lines, words("form.or_resume")], (words.command_button("resume", earlier.id),)
    return lines, ()


def unknown_task(words: Words, error: UnknownTask) -> Card:
    known = words("start.known_tasks", names=words.names(error.known[:20], len(error.known)))
    hint = _did_you_mean(words, error.name, error.known) or (known if error.known else words("tasks.none"))
    cause = words.sentences(words("start.unknown_task", name=clip(error.name, 40)), hint)
    return note(cause, words("start.nothing_started"), buttons=(words.command_button("tasks"),))


def problems(words: Words, error: InvalidInput, task: Task) -> list[str]:
    return [_problem(words, problem, task) for problem in error.problems[:SHOWN_PROBLEMS]]


def not_started(words: Words, task: Task, causes: list[str], command: str = "") -> Card:
    """In a chat, a button opens the task's form. On the command line, `command` is shown with the task's usage."""
    if command:
        return note(*causes, words("start.nothing_started"), words("start.usage", usage=usage_of(words, task, command)))
    fill_in = words.button(words("button.fill_in"), "offer", tag_of(task.name))
    return note(*causes, words("start.nothing_started"), buttons=(fill_in,))


def usage_of(words: Words, task: Task, command: str) -> str:
    """Shows how to start the task. What is to be filled in stands in ‹›, so that it cannot pass for a word to type."""
    parts = [command, task.name]
    for item in task.inputs.values():
        shape = item.codec.shape
        blank = "|".join(map(str, shape.choices)) if shape.kind == "choice" else words(f"blank.{shape.kind}")
        parts.append(f"{item.name}={blank}" if item.required else f"[{item.name}={blank}]")
    return " ".join(parts)


def shape_phrase(words: Words, shape: Shape) -> str:
    return words(f"shape.{shape.kind}", choices=words.names([str(choice) for choice in shape.choices]))


def why_invalid(shape: Shape, complaint: str) -> str:
    """Returns the validator's complaint if it says more than the shape does, as it does for a range."""
    plain = complaint.startswith(("Input should be a valid", "Input should start", "Path does not point"))
    return "" if plain or shape.choices else clip(complaint, 200)


def _problem(words: Words, problem: Problem, task: Task) -> str:
    if problem.shape is None:
        unknown = words("start.unknown", task=task.name, name=clip(problem.name, 40))
        return words.sentences(unknown, _did_you_mean(words, problem.name, task.inputs))
    given = clip(problem.given, 80)
    if complaint := why_invalid(problem.shape, problem.detail):
        return words("start.out_of_bounds", name=problem.name, given=given, complaint=in_own_words(words, complaint))
    return words(f"start.{problem.kind}", name=problem.name, shape=shape_phrase(words, problem.shape), given=given)


def _did_you_mean(words: Words, typed: str, names: Iterable[str]) -> str:
    matches = get_close_matches(typed[:100].casefold(), list(names), n=1)
    return words("start.did_you_mean", name=matches[0]) if matches else ""
