"""Stand-ins for an agent's toolsets, since pydantic-ai records only those that have an id and are of its own kinds."""

import inspect
from collections.abc import Callable
from copy import copy
from typing import Any

from pydantic_ai import AbstractToolset, CombinedToolset, FunctionToolset, RunContext, ToolDefinition, WrapperToolset
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets import DynamicToolset

from handrail.runtime.agents.all_tools import DistinctTools, from_source, source_of
from handrail.runtime.agents.servers import Server

Toolset = AbstractToolset[Any]


class StandIns:
    def __init__(self, agent: AbstractAgent[Any, Any]) -> None:
        self.servers: dict[str, Server] = {}
        self.secrets: list[str] = []
        """The servers' secrets. The list grows, since a dynamic toolset may add a server at any turn."""
        self._pairs: list[tuple[Toolset, Toolset]] = []
        for toolset in agent.toolsets:
            _replace_units(toolset, self._add)

    @property
    def given(self) -> list[Toolset]:
        """The stand-ins for the toolsets that the agent was given. The first, with its own functions, is left out."""
        return [ours for _, ours in self._pairs[1:]]

    def swap(self, toolset: Toolset) -> Toolset:
        def stand_in(unit: Toolset) -> Toolset:
            for theirs, ours in self._pairs:
                if unit is theirs or (isinstance(unit, DynamicToolset) and unit == theirs):
                    return from_source(ours, ours.id or "")
            return unit

        return _replace_units(toolset, stand_in)

    def _add(self, unit: Toolset) -> Toolset:
        toolset_id = unit.id or f"tools {len(self._pairs)}"
        while any(ours.id == toolset_id for _, ours in self._pairs):  # two servers' ids may come from one host name
            toolset_id += "+"
        self._pairs.append((unit, self._stand_in(unit, toolset_id)))
        return unit

    def _stand_in(self, unit: Toolset, toolset_id: str) -> Toolset:
        if isinstance(unit, MCPToolset):
            self.servers[toolset_id] = self._server(unit, toolset_id)
            return self.servers[toolset_id].toolset
        if isinstance(unit, FunctionToolset):
            if unit.id:
                return unit
            named = copy(unit)
            named._id = toolset_id
            return named
        if not isinstance(unit, DynamicToolset):
            return DynamicToolset(lambda _: self._guarded(unit), per_run_step=False, id=toolset_id)

        async def make(context: RunContext[Any]) -> Toolset | None:
            made = unit.toolset_func(context)
            toolset = await made if inspect.isawaitable(made) else made
            return toolset and self._guarded(toolset)

        return DynamicToolset(make, per_run_step=unit.per_run_step, id=toolset_id)

    def _guarded(self, toolset: Toolset) -> Toolset:
        """Returns the toolset with each MCP server in it wrapped by a `Server`."""
        return toolset.visit_and_replace(
            lambda leaf: self._server(leaf, leaf.id or "mcp").toolset if isinstance(leaf, MCPToolset) else leaf
        )

    def _server(self, theirs: MCPToolset[Any], toolset_id: str) -> Server:
        server = Server(theirs, toolset_id)
        self.secrets += [secret for secret in server.secrets if secret not in self.secrets]
        return server


def is_recorded(tool: ToolDefinition) -> bool:
    """Whether the tool's calls go in the replay log. Otherwise it runs in the task's own code, on every replay."""
    return bool(source_of(tool)) and tool.durable is not False


def _replace_units(toolset: Toolset, replacement: Callable[[Toolset], Toolset]) -> Toolset:
    """Replaces each unit that is recorded whole: a leaf, or a user's wrapper, which may make the write itself."""
    is_theirs = not type(toolset).call_tool.__module__.startswith("pydantic_ai.")
    if is_theirs or not isinstance(toolset, WrapperToolset | CombinedToolset):
        return replacement(toolset)
    changed = DistinctTools(toolset.toolsets) if type(toolset) is CombinedToolset else copy(toolset)
    if isinstance(changed, WrapperToolset):
        changed.wrapped = _replace_units(changed.wrapped, replacement)
    else:
        changed.toolsets = [_replace_units(each, replacement) for each in changed.toolsets]
    return changed
