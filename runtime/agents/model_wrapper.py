"""Stands between an agent and its model: fits each request to what providers take, and tidies each reply.

It works inside the recorded call, so the replay log holds real names and clean text, and a replay never comes here.
"""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    BinaryContent,
    InstructionPart,
    ModelHTTPError,
    ModelMessage,
    ModelResponse,
    ModelSettings,
    RunContext,
    ToolDefinition,
    ToolReturnPart,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel

from handrail.runtime.agents import replies, tool_schemas
from handrail.runtime.agents.tool_names import Renaming
from handrail.text import scrub

log = logging.getLogger(__name__)

MOST_TOOLS = 128
"""OpenAI refuses a request with more."""
DESCRIPTION_CHARACTERS = 8000
PLAIN_DESCRIPTION_CHARACTERS = 1024
"""Azure OpenAI and some gateways refuse a longer one."""

_MISSING = "These MCP servers are unavailable, so their tools are missing: {names}. If the request needs them, say so."
_MAY_BE_ITS_CONTENT = (400, 413, 415, 422)


class TolerantModel(WrapperModel):
    """It streams by default, since closing a stream ends the generation and a long answer keeps its connection."""

    def __init__(self, model: Model, *, stream: bool = True, missing_servers: Sequence[str] = ()) -> None:
        super().__init__(model)
        only_streams = isinstance(model, FunctionModel) and model.function is None
        self._streams = only_streams or (stream and bool(model.base_url))  # with no provider it may be unable to
        self._missing_servers = missing_servers

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        renaming, messages, parameters = self._fitted(messages, model_request_parameters)
        settings = renaming.settings(model_settings)
        try:
            response = await self._send(messages, settings, parameters)
        except ModelHTTPError as error:
            # No profile says whether a local model reads images, nor whether this image is too wide or corrupt.
            plainer = [_without_files(each) for each in messages], _clipped(parameters, PLAIN_DESCRIPTION_CHARACTERS)
            may_help = error.status_code in _MAY_BE_ITS_CONTENT or "image" in str(error.body).lower()
            if not may_help or plainer == (messages, parameters):
                raise
            log.info(
                "%s answered %d, and is asked with no files and shorter descriptions",
                self.model_name,
                error.status_code,
            )
            response = await self._send(plainer[0], settings, plainer[1])
        return replies.tidied(response, renaming.restored, streamed=self._streams)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncIterator[StreamedResponse]:
        """Serves an agent that has its own handler of events. That handler sees them as the provider sent them."""
        renaming, messages, parameters = self._fitted(messages, model_request_parameters)
        settings = renaming.settings(model_settings)
        async with self.wrapped.request_stream(messages, settings, parameters, run_context) as stream:
            as_sent = stream.get
            stream.get = lambda: replies.tidied(as_sent(), renaming.restored, streamed=True)  # type: ignore[method-assign]
            yield stream

    async def _send(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> ModelResponse:
        if not self._streams:
            return await self.wrapped.request(messages, settings, parameters)
        async with self.wrapped.request_stream(messages, settings, parameters) as stream:
            async for _ in stream:
                pass
        return stream.get()

    def _fitted(
        self, messages: list[ModelMessage], parameters: ModelRequestParameters
    ) -> tuple[Renaming, list[ModelMessage], ModelRequestParameters]:
        parameters = _with_tools(parameters, list(map(_with_acceptable_schema, _within_the_limit(parameters))))
        if self._missing_servers:
            note = InstructionPart(_MISSING.format(names=", ".join(self._missing_servers)), dynamic=True)
            parameters = replace(parameters, instruction_parts=[*(parameters.instruction_parts or []), note])
        renaming = Renaming(
            messages, parameters, of_arguments="anthropic" in self.system or "claude" in self.model_name
        )
        return renaming, renaming.messages(messages), _clipped(renaming.parameters(parameters), DESCRIPTION_CHARACTERS)


def _within_the_limit(parameters: ModelRequestParameters) -> list[ToolDefinition]:
    """The tools that the model has found by searching take the places of the last of those it was offered at first."""
    tools = parameters.function_tools
    offered = [tool for tool in tools if not tool.defer_loading or tool.name in parameters.revealed_tool_names]
    offered.sort(key=lambda tool: not (tool.defer_loading or tool.tool_kind))
    left_out = {tool.name for tool in offered[MOST_TOOLS - len(parameters.output_tools) :]}
    return [tool for tool in tools if tool.name not in left_out]


def _clipped(parameters: ModelRequestParameters, limit: int) -> ModelRequestParameters:
    def clipped(tool: ToolDefinition) -> ToolDefinition:
        description = tool.description and scrub(tool.description[:limit])
        return tool if description == tool.description else replace(tool, description=description)

    return _with_tools(parameters, list(map(clipped, parameters.function_tools)))


def _with_acceptable_schema(tool: ToolDefinition) -> ToolDefinition:
    schema = tool_schemas.acceptable(tool.parameters_json_schema)
    return tool if schema == tool.parameters_json_schema else replace(tool, parameters_json_schema=schema)


def _with_tools(parameters: ModelRequestParameters, tools: list[ToolDefinition]) -> ModelRequestParameters:
    """Most requests need no change, and copying these large dataclasses would be a good part of a turn's cost."""
    return parameters if tools == parameters.function_tools else replace(parameters, function_tools=tools)


def _without_files(message: ModelMessage) -> ModelMessage:
    def noted(content: Any) -> Any:
        if isinstance(content, BinaryContent):
            return f"[A file ({content.media_type}, {len(content.data):,} bytes) that the provider refused.]"
        return [noted(each) for each in content] if isinstance(content, list) else content

    parts = [
        replace(each, content=noted(each.content)) if isinstance(each, ToolReturnPart) else each
        for each in message.parts
    ]
    return replace(message, parts=parts)  # type: ignore[arg-type]
