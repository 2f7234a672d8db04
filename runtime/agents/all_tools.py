"""Puts the tools of an agent's toolsets together, even if two have one name or there are too many for one request."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import AbstractToolset, CombinedToolset, RunContext, ToolDefinition, ToolsetTool, WrapperToolset

from handrail.runtime.agents.model_wrapper import MOST_TOOLS

OFFERED_AT_FIRST = 100
"""Of too many tools. The rest of the limit is room for those that the model finds."""
OWN = "<agent>"
"""pydantic-ai's id for the toolset of the agent's own functions."""

_SOURCE, _OWN_NAME, _IS_SHADOWED = "handrail_source", "handrail_own_name", "handrail_is_shadowed"

Tools = dict[str, ToolsetTool[Any]]


def from_source(toolset: AbstractToolset[Any], source: str) -> AbstractToolset[Any]:
    return toolset.with_metadata(**{_SOURCE: source})


def source_of(tool: ToolDefinition) -> str:
    return str((tool.metadata or {}).get(_SOURCE, ""))


def own_name(tool: ToolDefinition) -> str:
    """Returns the name that the tool has in its toolset."""
    return str((tool.metadata or {}).get(_OWN_NAME, tool.name))


def is_shadowed(tool: ToolDefinition) -> bool:
    """Whether its own name is that of one of the agent's functions, and so means that function."""
    return bool((tool.metadata or {}).get(_IS_SHADOWED))


@dataclass
class _Listing(WrapperToolset[Any]):
    """Holds back its toolset's tools when it is first asked for them, and gives `tools` from then on."""

    tools: Tools | None = None

    async def get_tools(self, ctx: RunContext[Any]) -> Tools:
        if self.tools is not None:
            return self.tools
        self.tools = await self.wrapped.get_tools(ctx)
        return {}


class DistinctTools(CombinedToolset[Any]):
    """Tools that share a name become `SOURCE.NAME`, so that the model, a reviewer and the records can tell which."""

    async def get_tools(self, ctx: RunContext[Any]) -> Tools:
        """pydantic-ai refuses a clash as it merges, so it lists the tools in one pass and merges them in another."""
        if len(self.toolsets) == 1:
            return await super().get_tools(ctx)
        listings = [_Listing(each) for each in self.toolsets]
        await CombinedToolset(listings).get_tools(ctx)
        tools = [tool for listing in listings for tool in (listing.tools or {}).values()]
        counts = Counter(tool.tool_def.name for tool in tools)
        sources = {(source_of(tool.tool_def), tool.tool_def.name) for tool in tools}

        def distinct(tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
            name, source = tool.tool_def.name, source_of(tool.tool_def)
            if counts[name] == 1 or source in ("", OWN):
                return tool
            metadata = (tool.tool_def.metadata or {}) | {_OWN_NAME: name, _IS_SHADOWED: (OWN, name) in sources}
            return replace(tool, tool_def=replace(tool.tool_def, name=f"{source}.{name}", metadata=metadata))

        for listing in listings:
            listing.tools = {each.tool_def.name: each for each in map(distinct, (listing.tools or {}).values())}
        return await CombinedToolset(listings).get_tools(ctx)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        if name == f"{source_of(tool.tool_def)}.{own_name(tool.tool_def)}":
            name = own_name(tool.tool_def)
            ctx, tool = replace(ctx, tool_name=name), replace(tool, tool_def=replace(tool.tool_def, name=name))
        return await super().call_tool(name, tool_args, ctx, tool)


def searchable_if_many(_: RunContext[Any], tools: list[ToolDefinition]) -> list[ToolDefinition]:
    """Leaves the excess to pydantic-ai's search for tools. Small toolsets stay whole."""
    offered = [tool for tool in tools if not tool.defer_loading]
    if len(offered) <= MOST_TOOLS or any(tool.name == "search_tools" for tool in tools):  # the search needs that name
        return tools
    sizes = Counter(map(source_of, offered))
    offered.sort(key=lambda tool: (tool.kind != "output", sizes[source_of(tool)]))
    excess = {tool.name for tool in offered[OFFERED_AT_FIRST:]}
    return [replace(tool, defer_loading=True) if tool.name in excess else tool for tool in tools]
