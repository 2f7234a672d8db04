"""A task: an async function, its goal and its inputs."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from string import Formatter
from typing import Any

from handrail.runtime.errors import InvalidInput, Problem
from handrail.runtime.roles import MEMBER
from handrail.runtime.values.codec import Codec, Unstorable, annotation_of, codec_for
from handrail.runtime.values.digests import code_digest, digest_of
from handrail.runtime.values.typed import encode_given
from handrail.storage.records import RunData

MAX_GOAL_CHARACTERS = 200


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
        return f"{self.name}={hint}" if self.required else f"[{self.name}={hint}]"


class Task:
    def __init__(self, fn: Callable[..., Awaitable[Any]], goal: str, started_by: str | None) -> None:
        self.name = fn.__name__
        if not inspect.iscoroutinefunction(fn):
            raise TypeError(f"Task {self.name} must be an `async def` function.")
        self.fn = fn
        self.goal = goal
        self.started_by = started_by or MEMBER
        self.summary = (inspect.getdoc(fn) or "").partition("\n")[0]
        self.code_digest = code_digest(fn)
        self.inputs = _inputs_of(fn)
        self.result_codec = codec_for(annotation_of(fn, "return"))
        for _, field, _, _ in Formatter().parse(goal):
            if field is not None and re.split(r"[.\[]", field)[0] not in self.inputs:
                raise TypeError(f"The goal of {self.name} names {{{field}}}, which is not one of its inputs.")

    @property
    def usage(self) -> str:
        return " ".join([self.name, *(item.usage for item in self.inputs.values())])

    def prepare(self, given: Mapping[str, Any]) -> tuple[str, RunData]:
        """The goal and stored input of a new run. Defaults are stored too, so that a deploy cannot change them."""
        problems = [Problem("unknown", name) for name in given if name not in self.inputs]
        stored, shown = {}, {}
        for name, item in self.inputs.items():
            if item.required and name not in given:
                problems.append(Problem("missing", name, item.codec.shape))
                continue
            value = given.get(name, item.default)
            try:
                stored[name], value = encode_given(item.codec, value)
                shown[name] = value.value if isinstance(value, Enum) else value
            except Unstorable as error:
                problems.append(Problem("invalid", name, item.codec.shape, str(value)[:200], str(error)))
        if problems:
            raise InvalidInput(self.name, problems, self.usage)
        goal = " ".join(self.goal.format(**shown).split())
        if len(goal) > MAX_GOAL_CHARACTERS:
            goal = goal[: MAX_GOAL_CHARACTERS - 1] + "…"
        text = "{" + ",".join(f'"{name}":{value}' for name, value in stored.items()) + "}"
        return goal, RunData(input=text, input_digest=digest_of(text), result=None)

    def arguments(self, data: RunData) -> dict[str, Any]:
        """Raises `Unstorable` if the stored input no longer fits the task."""
        stored = json.loads(data.input)
        required = {name for name, item in self.inputs.items() if item.required}
        if changed := (stored.keys() - self.inputs.keys()) | (required - stored.keys()):
            raise Unstorable(f"the task's inputs have changed: {', '.join(sorted(changed))}")
        return {name: self.inputs[name].codec.decode(json.dumps(value)) for name, value in stored.items()}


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


def _could_be_the_run(first: inspect.Parameter) -> bool:
    plausible = first.name == "run" or first.annotation is first.empty or "Run" in str(first.annotation)
    return plausible and first.kind is not first.KEYWORD_ONLY
