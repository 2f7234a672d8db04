"""Gives tools names that a provider takes, for one request. The agent and the records only ever see the real ones."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar

from pydantic_ai import ModelMessage, ModelSettings, ToolCallPart, ToolDefinition
from pydantic_ai.messages import ToolAvailabilityDeltaPart
from pydantic_ai.models import ModelRequestParameters

T = TypeVar("T")

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
"""Only Anthropic limits the names of arguments."""


def aliases(names: Iterable[str], allowed: re.Pattern[str] = _TOOL_NAME) -> dict[str, str]:
    """Maps each name that is not allowed to one that is. The order of the names makes no difference."""
    taken, found = set(names), {}
    for name in sorted(name for name in taken if not allowed.fullmatch(name)):
        alias = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")
        if alias in taken or not (name.isascii() and allowed.fullmatch(alias)):
            digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
            alias = f"{alias[:55] or 'x'}_{digest}"
        taken.add(alias)
        found[name] = alias
    return found


class Renaming:
    def __init__(self, messages: list[ModelMessage], parameters: ModelRequestParameters, *, of_arguments: bool) -> None:
        # A provider checks the names in earlier turns too, where the model may have made one up.
        replies = (each for each in messages if each.kind == "response")
        called = {part.tool_name for reply in replies for part in reply.parts if part.part_kind == "tool-call"}
        self._tools = aliases([*parameters.tool_defs, *called])
        self._arguments = {
            tool.name: aliases(tool.parameters_json_schema.get("properties", {}), _ARGUMENT_NAME)
            for tool in parameters.tool_defs.values()
            if of_arguments
        }
        self._is_needed = bool(self._tools or any(self._arguments.values()))

    def messages(self, messages: list[ModelMessage]) -> list[ModelMessage]:
        if not self._is_needed:
            return messages
        return [replace(each, parts=[self._part(part) for part in each.parts]) for each in messages]  # type: ignore[arg-type]

    def settings(self, settings: ModelSettings | None) -> ModelSettings | None:
        if settings and isinstance(chosen := settings.get("tool_choice"), list):
            return {**settings, "tool_choice": [self._alias(name) for name in chosen]}
        return settings

    def parameters(self, given: ModelRequestParameters) -> ModelRequestParameters:
        if not self._is_needed:
            return given
        return replace(
            given,
            function_tools=[self._tool(tool) for tool in given.function_tools],
            output_tools=[self._tool(tool) for tool in given.output_tools],
            tool_visibility=given.tool_visibility and _with_keys(given.tool_visibility, self._tools),
            revealed_tool_names=set(map(self._alias, given.revealed_tool_names)),
            introduced_tool_names=set(map(self._alias, given.introduced_tool_names)),
        )

    def restored(self, call: ToolCallPart) -> ToolCallPart:
        name = _inverse(self._tools).get(call.tool_name, call.tool_name)
        return _renamed(call, name, _inverse(self._arguments.get(name, {})))

    def _alias(self, name: str) -> str:
        return self._tools.get(name, name)

    def _tool(self, tool: ToolDefinition) -> ToolDefinition:
        """The description gives the real names, which are those that people and instructions use."""
        schema, notes = tool.parameters_json_schema, [f"Its real name is {tool.name}."] * (tool.name in self._tools)
        if arguments := self._arguments.get(tool.name):
            required = [arguments.get(name, name) for name in schema.get("required", [])]
            schema = schema | {"properties": _with_keys(schema["properties"], arguments), "required": required}
            notes += [f"The argument {alias} stands for {name}." for name, alias in arguments.items()]
        description = " ".join([*notes, tool.description or ""]).strip() if notes else tool.description
        return replace(tool, name=self._alias(tool.name), description=description, parameters_json_schema=schema)

    def _part(self, part: Any) -> Any:
        if isinstance(part, ToolCallPart):
            return _renamed(part, self._alias(part.tool_name), self._arguments.get(part.tool_name, {}))
        if isinstance(part, ToolAvailabilityDeltaPart):
            return replace(part, tools_added=list(map(self._alias, part.tools_added)))
        content = getattr(part, "content", None)
        if getattr(part, "tool_kind", None) and isinstance(content, dict) and "discovered_tools" in content:
            found = [each | {"name": self._alias(each["name"])} for each in content["discovered_tools"]]
            return replace(part, content=content | {"discovered_tools": found})
        name = getattr(part, "tool_name", None)
        return replace(part, tool_name=self._tools[name]) if name in self._tools else part


def _renamed(call: ToolCallPart, name: str, arguments: dict[str, str]) -> ToolCallPart:
    if arguments and not arguments.keys().isdisjoint(given := call.args_as_dict()):
        call = replace(call, args=_with_keys(given, arguments))
    return call if name == call.tool_name else replace(call, tool_name=name)


def _with_keys(values: dict[str, T], new_names: dict[str, str]) -> dict[str, T]:
    return {new_names.get(name, name): value for name, value in values.items()}


def _inverse(names: dict[str, str]) -> dict[str, str]:
    return {alias: name for name, alias in names.items()}
