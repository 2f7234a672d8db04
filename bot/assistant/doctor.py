"""Checks that each MCP server starts, and that the model takes their tools and answers in a form that can be read."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from typing import Any

import pydantic_ai
from pydantic_ai import AbstractToolset, DeferredToolRequests, ExternalToolset, ModelResponse, ToolDefinition
from pydantic_ai import exceptions as errors
from pydantic_ai.models import Model

from handrail.adapters.shared.findings import Finding
from handrail.bot.assistant import agent, models, task_tools
from handrail.bot.settings.schema import Agent, Settings
from handrail.network.errors import network_error_behind
from handrail.runtime.agents import all_tools, replies, turns
from handrail.runtime.agents.model_wrapper import MOST_TOOLS, TolerantModel
from handrail.runtime.agents.servers import Server, ServerDown
from handrail.runtime.task import Task
from handrail.storage.secrets import blank

ANSWER_TIMEOUT = 60.0

_PROMPT = "This is a test, and nothing is run. If you have tools, make any two calls at once. If not, reply with: ok"
_NO_STREAM = "Set stream = false under [agent]."
_FIXES = {
    "key": "Correct agent.api_key, or the provider's variable.",
    "quota": "Add credit to the account.",
    "model": "Correct agent.model, or base_url, which usually ends in /v1.",
}
_FAILURES = (errors.AgentRunError, OSError)

Tools = Mapping[str, list[ToolDefinition]]
"""By the name of their source."""


async def check(settings: Settings, section: Agent, tasks: Mapping[str, Task]) -> AsyncIterator[Finding]:
    tools = {task_tools.ID: task_tools.definitions({name: tasks[name] for name in tasks if name != "assistant"})}
    findings = []
    for name, configured in section.mcp.items():
        server = Server(agent.connection(name, configured, settings.folder, section), name)
        try:
            listed = await server.ask(server.toolset.list_tools)
        except ServerDown as error:
            cause = blank(str(error), settings.secrets()).rstrip(".")
            fix = f"Correct its command or url under [agent.mcp.{name}]."
            findings.append(Finding("error", f"{cause[0].upper()}{cause[1:]}. {fix}"))
            continue
        finally:
            await server.disconnect()
        findings.append(Finding("ok", f"The MCP server {name} has {len(listed)} tools."))
        findings += [
            Finding("error", each) for each in agent.misspelt(name, configured, [tool.name for tool in listed])
        ]
        prefix = configured.prefix and f"{configured.prefix}_"
        tools[name] = tools.get(name, []) + [
            ToolDefinition(
                name=prefix + each.name, description=each.description, parameters_json_schema=each.input_schema
            )
            for each in listed
        ]
    for finding in (await _model(settings, section, tools), *findings, *_about_the_tools(tools)):
        yield finding


def _about_the_tools(tools: Tools) -> list[Finding]:
    counts, findings = Counter(tool.name for each in tools.values() for tool in each), []
    if shared := next((name for name, count in counts.items() if count > 1), None):
        names = " and ".join(
            f"{source}.{shared}" for source in tools if any(each.name == shared for each in tools[source])
        )
        findings.append(Finding("ok", f"Tools that share a name are told apart, as with {names}."))
    if counts.total() > MOST_TOOLS:
        text = f"Of {counts.total()} tools, the model sees {all_tools.OFFERED_AT_FIRST} and must search for the rest."
        findings.append(Finding("warning", f"{text} To avoid that, stay within {MOST_TOOLS}."))
    return findings


async def _model(settings: Settings, section: Agent, tools: Tools) -> Finding:
    """Sends the model one request with the real tools. If that fails, it tries simpler ones to find the cause."""
    model, name = models.open_model(section), section.model
    try:
        response = await _ask(model, tools, stream=section.stream)
    except _FAILURES as error:
        if obstacle := network_error_behind(error):
            return Finding("error", f"{name} cannot be reached. {obstacle}")
        cause = blank(str(error) or "no answer", [*turns.secrets_of(model), *settings.secrets()])[:300].rstrip(".")
        why = turns.refusal(error)
        if why not in _FIXES and not isinstance(error, TimeoutError):
            if section.stream and await _answers(model, tools, stream=False):
                text = f"{name} answered only without streaming: {cause}. {_NO_STREAM}"
                return Finding("error" if why or turns.may_be_the_stream(error) else "warning", text)
            if why and any(tools.values()) and await _answers(model, {}, stream=section.stream):
                fix = "Choose a model that takes tools, or remove the server whose tool it names."
                return Finding("error", f"{name} refuses the tools: {cause}. {fix}")
        if why:
            return Finding("error", f"{name} refuses: {cause}. {_FIXES.get(why, 'Check [agent].')}")
        return Finding("warning", f"Could not check {name}: {cause}. Check the network and agent.base_url.")
    if replies.has_merged_calls(response):
        return Finding("error", f"{name} streams several tool calls as one, so that none can be read. {_NO_STREAM}")
    if replies.shows_its_thinking(response):
        fix = 'Set stream = false and profile = { thinking_tags = ["", "</think>"] } under [agent].'
        return Finding("warning", f"{name} puts its reasoning in its answers, before </think>. {fix}")
    if replies.cut_off(response) == "length":
        return Finding("warning", f"{name} was cut off even in a short answer. Raise agent.max_tokens.")
    count = sum(map(len, tools.values()))
    return Finding("ok", f"The model {name} answers" + (f", and takes all {count} tools." if count > 1 else "."))


async def _answers(model: Model, tools: Tools, *, stream: bool) -> bool:
    try:
        await _ask(model, tools, stream=stream)
    except _FAILURES:
        return False
    return True


async def _ask(model: Model, tools: Tools, *, stream: bool) -> ModelResponse:
    """Returns the first reply of an agent that has the tools' definitions, and so no means of calling them."""
    toolsets: list[AbstractToolset[Any]] = [all_tools.from_source(ExternalToolset(tools[each]), each) for each in tools]
    asking = pydantic_ai.Agent[None, Any](
        TolerantModel(model, stream=stream),
        output_type=[str, DeferredToolRequests],
        toolsets=[all_tools.DistinctTools(toolsets).prepared(all_tools.searchable_if_many)],
    )
    async with asyncio.timeout(ANSWER_TIMEOUT), asking.iter(_PROMPT) as run:
        async for node in run:
            if asking.is_call_tools_node(node):
                break
    return replies.require_complete(node.model_response)  # type: ignore[union-attr]
