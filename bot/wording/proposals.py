"""A run that the bot offers to start: all that it would be given, and any earlier run that it would repeat."""

from collections.abc import Mapping, Sequence
from enum import Enum
from string import Formatter
from typing import Any

from handrail.adapters.messages import Card
from handrail.bot.wording import inputs, next_steps
from handrail.bot.wording.actions import doubt_line, landed_line
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import as_text, note
from handrail.bot.wording.standing import standing
from handrail.runtime.errors import InvalidInput, Problem
from handrail.runtime.status import Summary
from handrail.runtime.task import Task
from handrail.storage.secrets import for_people


def proposal(words: Words, task: Task, goal: str, values: Mapping[str, Any], tag: str, earlier: Summary | None) -> Card:
    in_goal = {field for _, field, _, _ in Formatter().parse(task.goal)}
    lines = [words("proposal.start", goal=goal), _listed(words, {k: v for k, v in values.items() if k not in in_goal})]
    buttons = [words.command_button("start", tag), *[words.command_button("change", tag)] * bool(task.inputs)]
    if earlier:
        changes = doubt_line(words, earlier) or landed_line(words, earlier)
        lines.append(words("proposal.same", run=earlier.id, stands=standing(words, earlier)))
        lines.append(words("proposal.repeats", changes=changes) if changes else "")
        if earlier.state in next_steps.RESUMABLE and not earlier.unsettled and not earlier.reporter:
            lines.append(words("proposal.or_resume"))
            buttons.insert(0, words.command_button("resume", earlier.id))
    return note(*lines, buttons=(*buttons, words.button(words("button.cancel"), "discard", tag)))


def incomplete(words: Words, task: Task, values: Mapping[str, Any], problems: Sequence[Problem], tag: str) -> Card:
    fitting = {name: _shown(value) for name, value in values.items() if all(name != each.name for each in problems)}
    missing = [each for each in problems if each.kind == "missing" and each.shape]
    needed = [
        words("in_brackets", name=each.name, detail=inputs.shape_phrase(words, each.shape))
        for each in missing
        if each.shape
    ]
    wrong = InvalidInput(task.name, [each for each in problems if each not in missing], task.usage)
    return note(
        words("proposal.incomplete", goal=inputs.outline(words, task, fitting)),
        *inputs.problems(words, wrong, task),
        words("proposal.needs", names=words("separator").join(needed)) if needed else "",
        buttons=(words.button(words("button.cancel"), "discard", tag),),
    )


def what_to_change(words: Words, task: Task, values: Mapping[str, Any], tag: str) -> Card:
    return note(
        words("proposal.what_to_change"),
        _listed(
            words,
            {
                name: values.get(name, item.default)
                for name, item in task.inputs.items()
                if name in values or not item.required
            },
        ),
        buttons=(words.button(words("button.cancel"), "discard", tag),),
    )


def _listed(words: Words, values: Mapping[str, Any]) -> str:
    return "\n".join(words("proposal.value", name=name, value=_shown(value)) for name, value in values.items())


def _shown(value: Any) -> str:
    return clip(for_people(as_text(value.value if isinstance(value, Enum) else value).strip('"')), 120)
