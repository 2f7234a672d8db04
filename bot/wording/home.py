"""A person's home: what waits for them, their runs, and the tasks."""

from collections.abc import Collection, Mapping, Sequence

from handrail.adapters.messages import Button, Card, Panel, Row
from handrail.bot.access.guest_view import GuestView
from handrail.bot.wording import guests, lists
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.inputs import task_button, task_entry
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.lists import Found
from handrail.bot.wording.times import date_and_time
from handrail.runtime.status import Summary
from handrail.runtime.task import Task

MOST_TASKS = 60
"""With the runs and the headings, this keeps a home under 100 rows."""


def waiting(words: Words, found: Found, blocked: Sequence[Summary]) -> Panel:
    """`blocked` are other people's runs, which the reader could deal with as an operator."""
    head = words("list.for_you", count=found.total) if found.total else words("runs.none_waiting")
    rows = _row(head) + _runs(words, found.runs) + _row(lists.more_than_shown(words, found))
    others = _row(words("catch_up.for_operators")) + _runs(words, blocked) if blocked else ()
    return Panel(words("runs.waiting_title"), rows + others)


def own_runs(words: Words, shown: Sequence[Summary], *, has_any: bool, has_more: bool) -> Panel:
    rows = _runs(words, shown) or _row(words("home.all_above" if has_any else "home.no_runs"))
    return Panel(words("home.your_runs"), rows + _row(words("runs.more") * has_more))


def tasks(words: Words, every: Mapping[str, Task], roles: Collection[str]) -> Panel:
    """Those that the reader may start come first."""
    ordered = sorted(every.values(), key=lambda task: task.started_by not in roles)
    rows = tuple(row for task in ordered[:MOST_TASKS] for row in _task(words, task, task.started_by in roles))
    if (left := len(ordered) - MOST_TASKS) > 0:
        rows += _row(words("runs.more_waiting", count=left), words.command_button("tasks"))
    return Panel(words("tasks.title"), rows or _row(words("tasks.none")))


def as_of(words: Words) -> Panel:
    """A home stays as it is between changes, so it says when its ages were true."""
    return Panel("", _row(words("home.as_of", time=date_and_time(words.now, words.shown_zone))))


def without_access(words: Words, refusal: Card) -> Panel:
    text = "\n".join(paragraph.text for paragraph in refusal.body)
    return Panel(words("home.no_access"), _row(text, next(iter(refusal.buttons), None)))


def of_guest(words: Words, views: Sequence[GuestView]) -> Panel:
    rows = _row(words("guest_home.how"))
    for view in views:
        rows += _row(guests.entry(words, view), words.button(words("guest_home.open", run=view.id), "status", view.id))
    return Panel(words("guest_home.title"), rows)


def _task(words: Words, task: Task, may_start: bool) -> tuple[Row, ...]:
    return _row(task_entry(words, task, may_start), task_button(words, task) if may_start else None)


def _runs(words: Words, shown: Sequence[Summary]) -> tuple[Row, ...]:
    """A review has only the button that shows it, so that nobody approves what they have not seen."""
    return tuple(row for run in shown for row in _row(lists.entry(words, run), lists.run_button(words, run)))


def _row(lines: list[str] | str, button: Button | None = None) -> tuple[Row, ...]:
    return tuple(Row(text, button) for text in paragraphs(lines))
