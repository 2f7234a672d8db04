"""A task: an async function, its goal and its inputs."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import partial
from string import Formatter
from types import CodeType
from typing import Any

from handrail.runtime.budget import Budget
from handrail.runtime.errors import InvalidInput, Problem
from handrail.runtime.roles import MEMBER
from handrail.runtime.schedule import Schedule
from handrail.runtime.values.changes import ChangeLog
from handrail.runtime.values.codec import Codec, Unstorable, annotation_of, codec_for
from handrail.runtime.values.digests import code_digest, digest_of
from handrail.runtime.values.files import File
from handrail.runtime.values.typed import encode_given
from handrail.storage.records.runs import Advice, RunData
from handrail.storage.secrets import for_people
from handrail.text import scrub, shortened

CASE_TASK = "handrail_case"
"""The built-in task of a case: a run that is held from its start, for someone who only needs a person."""
MAX_GOAL_CHARACTERS = 200
MAX_ADVICE_LINES, MAX_ADVICE_CHARACTERS = 10, 500

Lines = str | Iterable[str]


@dataclass(frozen=True)
class Input:
    name: str
    codec: Codec
    default: Any

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def usage(self) -> str:
        shape = self.codec.shape
        hint = "yes|no" if shape.kind == "boolean" else "|".join(map(str, shape.choices)) or shape.kind.upper()
        hint = {"attachment": "📎", "attachments": "📎…"}.get(shape.kind, hint)
        return f"{self.name}={hint}" if self.required else f"[{self.name}={hint}]"


@dataclass(frozen=True)
class Prepared:
    """A task's inputs, validated and ready to store."""

    goal: str
    data: RunData
    unique_key: str | None


@dataclass(frozen=True)
class Translation:
    goal: str
    summary: str


class Task:
    def __init__(
        self,
        fn: Callable[..., Awaitable[Any]],
        goal: str,
        *,
        started_by: str | None,
        unique: str | None,
        budget: Budget,
        version: str,
        default: bool,
        guests: bool,
        schedule: Schedule | None,
        advice: Advice,
    ) -> None:
        self.name = fn.__name__
        if not inspect.iscoroutinefunction(fn):
            raise TypeError(f"Task {self.name} must be an `async def` function.")
        self.fn = fn
        self.changes = ChangeLog(self.name)
        self.goal = goal
        self.started_by = started_by or MEMBER
        self.guests = guests
        self.unique = unique
        self.budget = budget
        self.version = version
        self.advice = advice
        self.summary = (inspect.getdoc(fn) or "").partition("\n")[0]
        self.translations: Mapping[str, Translation] = {}
        """The goal and the summary by language. Only built-in tasks have any."""
        self.listens = not {"agent", "messages"}.isdisjoint(_names_in(inspect.unwrap(fn).__code__))
        """Whether the task's own code reads messages. If a helper reads them, that is known only once it has."""
        self.code_digest = code_digest(fn)
        self.inputs = _inputs_of(fn)
        self.free_text = _text_input(self.name, self.inputs) if default else ""
        """For the default task, the name of the input that is given the message. Otherwise it is empty."""
        self.guests_free_text = self.free_text
        """The same for a guest's message. Only the demo has a task that is the default for guests alone."""
        self.result_codec = codec_for(annotation_of(fn, "return"))
        for what, template in (("The goal", goal), ("`unique`", unique or "")):
            for _, field, _, _ in Formatter().parse(template):
                if field is not None and re.split(r"[.\[]", field)[0] not in self.inputs:
                    raise TypeError(f"{what} of {self.name} names {{{field}}}, which is not one of its inputs.")
        self.schedule = schedule
        try:
            self.scheduled = self.prepare(schedule.inputs or {}) if schedule else None
        except InvalidInput as error:
            raise ValueError(f"The schedule's inputs do not fit. {error}") from None

    @property
    def usage(self) -> str:
        return " ".join([self.name, *(item.usage for item in self.inputs.values())])

    def for_guests(self) -> "Task":
        task = copy(self)
        task.free_text = self.guests_free_text
        return task

    def prepare(self, given: Mapping[str, Any], earlier: RunData | None = None, *, language: str = "") -> Prepared:
        """Validates inputs, taking any not given from `earlier`. Defaults are stored, so no deploy changes them."""
        before = json.loads(earlier.input) if earlier else {}
        unchanged = {name: value for name, value in before.items() if name not in given}
        problems = [Problem("unknown", name) for name in given if name not in self.inputs]
        stored, shown = {}, {}
        for name, item in self.inputs.items():
            if item.required and name not in given and name not in unchanged:
                problems.append(Problem("missing", name, item.codec.shape))
                continue
            value = given.get(name, unchanged.get(name, item.default))
            try:
                if name in unchanged:
                    stored[name] = json.dumps(value)
                    value = item.codec.decode(stored[name])
                else:
                    stored[name], value = encode_given(item.codec, value, partial(self.changes.warn, "input", name))
                shown[name] = value.value if isinstance(value, Enum) else value
            except Unstorable as error:
                problems.append(Problem("invalid", name, item.codec.shape, scrub(str(value)[:200]), str(error)))
        if problems:
            raise InvalidInput(self.name, problems, self.usage)
        template = self.translations.get(language, self).goal
        read = {name: _own_words(value) if name == self.free_text else _as_read(value) for name, value in shown.items()}
        goal = as_goal(template.format(**read))
        text = "{" + ",".join(f'"{name}":{value}' for name, value in stored.items()) + "}"
        compared = {name: _as_compared(value) for name, value in shown.items()}
        unique_key = None if self.unique is None else digest_of(self.unique.format(**compared))
        return Prepared(goal, RunData(input=text, input_digest=digest_of(text)), unique_key)

    def arguments(self, data: RunData) -> dict[str, Any]:
        """Decodes the stored inputs. Raises `Unstorable` if they no longer fit the task."""
        stored = json.loads(data.input)
        required = {name for name, item in self.inputs.items() if item.required}
        if changed := (stored.keys() - self.inputs.keys()) | (required - stored.keys()):
            raise Unstorable(f"the task's inputs have changed: {', '.join(sorted(changed))}")
        return {name: self.inputs[name].codec.decode(json.dumps(value)) for name, value in stored.items()}


def as_goal(text: str) -> str:
    """Returns the text on one line, without secrets, and cut to the length of a goal."""
    goal = scrub(for_people(" ".join(text.split())))
    return shortened(goal, MAX_GOAL_CHARACTERS)


def default_of(tasks: Mapping[str, Task]) -> Task | None:
    return next((task for task in tasks.values() if task.free_text), None)


def advice_of(**given: Lines) -> Advice:
    advice = Advice(**{part: [lines] if isinstance(lines, str) else list(lines) for part, lines in given.items()})
    for part, lines in advice:
        if len(lines) > MAX_ADVICE_LINES or any(len(line) > MAX_ADVICE_CHARACTERS for line in lines):
            raise ValueError(f"{part} may have {MAX_ADVICE_LINES} entries of up to {MAX_ADVICE_CHARACTERS} characters.")
    return advice


def _own_words(message: object) -> str:
    """A goal is shown in lists and in other chats, where the words that a request quotes do not belong."""
    own = [line for line in str(message).split("\n") if not line.startswith("> ")]
    return "\n".join(own).strip() or str(message)


def _as_read(value: Any) -> Any:
    is_files = isinstance(value, list) and value and all(isinstance(item, File) for item in value)
    return ", ".join(map(str, value)) if is_files else value


def _as_compared(value: Any) -> Any:
    """Normalises an input for `unique`: 40 and 40.00 are one amount, and a file is its content whatever its name."""
    if isinstance(value, File):
        return value.model_copy(update={"name": value.sha256})
    return value.normalize() if isinstance(value, Decimal) else value


def _inputs_of(fn: Callable[..., Any]) -> dict[str, Input]:
    parameters = list(inspect.signature(fn).parameters.values())
    if not parameters or not _could_be_the_run(parameters[0]):
        raise TypeError(f"Task {fn.__name__} must take the run first: async def {fn.__name__}(run: Run, ...).")
    inputs = {}
    for parameter in parameters[1:]:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"Task {fn.__name__} cannot take {parameter}. Give each input a name of its own.")
        # Everything typed in a chat is text, and `dry=False` must not become the true string "false".
        typed_by_default = parameter.annotation is parameter.empty and parameter.default not in (parameter.empty, None)
        codec = codec_for(type(parameter.default) if typed_by_default else annotation_of(fn, parameter.name))
        if codec.takes_secret:
            raise TypeError(
                f"Input {parameter.name} of {fn.__name__} is a secret, and inputs are stored. "
                "Read it in the step that uses it."
            )
        inputs[parameter.name] = Input(parameter.name, codec, parameter.default)
    return inputs


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _text_input(task: str, inputs: dict[str, Input]) -> str:
    items = list(inputs.values())
    if not items or items[0].codec.shape.kind != "text" or any(item.required for item in items[1:]):
        raise TypeError(
            f"With default=True, {task} is given only the message: async def {task}(run: Run, text: str). "
            "Any further input needs a default value."
        )
    return items[0].name


def _could_be_the_run(first: inspect.Parameter) -> bool:
    plausible = first.name == "run" or first.annotation is first.empty or "Run" in str(first.annotation)
    return plausible and first.kind is not first.KEYWORD_ONLY
