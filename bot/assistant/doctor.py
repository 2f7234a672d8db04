"""Checks that the model answers, and that each MCP server starts and has the tools that the settings name."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator

from pydantic_ai import ModelRequest
from pydantic_ai import exceptions as errors
from pydantic_ai.direct import model_request

from handrail.adapters.shared.findings import Finding
from handrail.bot.assistant import agent, models
from handrail.bot.settings.schema import Agent, Settings
from handrail.runtime.agents import turns
from handrail.runtime.agents.servers import Server, ServerDown
from handrail.storage.secrets import blank

ANSWER_TIMEOUT = 60.0

_FIXES = {
    "key": "Correct agent.api_key, or the provider's variable.",
    "quota": "Add credit to the account.",
    "model": "Correct agent.model, or base_url, which usually ends in /v1.",
}


async def check(settings: Settings, section: Agent) -> AsyncIterator[Finding]:
    yield await _model(settings, section)
    offered: Counter[str] = Counter()
    for name, configured in section.mcp.items():
        server = Server(agent.connection(name, configured, settings.folder, section), name)
        try:
            tools = tuple(tool.name for tool in await server.ask(server.toolset.list_tools))
        except ServerDown as error:
            cause = blank(str(error), settings.secrets()).rstrip(".")
            yield Finding(
                "error", f"{cause[0].upper()}{cause[1:]}. Correct its command or url under [agent.mcp.{name}]."
            )
            continue
        finally:
            await server.disconnect()
        yield Finding("ok", f"The MCP server {name} has {len(tools)} tools.")
        for mistake in agent.misspelt(name, configured, tools):
            yield Finding("error", mistake)
        offered.update(f"{configured.prefix}_{tool}".removeprefix("_") for tool in tools)
    if shared := [tool for tool, count in offered.items() if count > 1]:
        yield Finding("error", f"Two servers have a tool {shared[0]}. Give one a prefix under [agent.mcp.NAME].")


async def _model(settings: Settings, section: Agent) -> Finding:
    """Send the model a short request, which costs a few tokens."""
    model = models.open_model(section)
    asking = model_request(turns.streaming(model) or model, [ModelRequest.user_text_prompt("Reply with: ok")])
    try:
        await asyncio.wait_for(asking, ANSWER_TIMEOUT)
    except (errors.AgentRunError, OSError) as error:
        cause = blank(str(error) or "no answer", [*turns.secrets_of(model), *settings.secrets()])[:300].rstrip(".")
        if why := turns.refusal(error):
            return Finding("error", f"{section.model} refuses: {cause}. {_FIXES.get(why, 'Check [agent].')}")
        return Finding("warning", f"Could not check {section.model}: {cause}. Check the network and agent.base_url.")
    return Finding("ok", f"The model {section.model} answers.")
