"""pydantic-ai records only toolsets that have an id and are of its own kinds. These stand in for all of an agent's."""

from typing import Any

from pydantic_ai import AbstractToolset, FunctionToolset, ToolDefinition
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.toolsets import DynamicToolset

from handrail.runtime.agents.servers import Server

_MARK = "handrail_records_it"


class StandIns:
    def __init__(self, agent: AbstractAgent[Any, Any]) -> None:
        self.servers: dict[str, Server] = {}
        self._theirs: list[AbstractToolset[Any]] = []
        for toolset in agent.toolsets:
            toolset.apply(self._theirs.append)
        self._ours = [self._stand_in(leaf, leaf.id or f"tools {number}") for number, leaf in enumerate(self._theirs)]

    @property
    def given(self) -> list[AbstractToolset[Any]]:
        """All but the first, which holds the agent's own functions."""
        return self._ours[1:]

    def swap(self, leaf: AbstractToolset[Any]) -> AbstractToolset[Any]:
        for theirs, ours in zip(self._theirs, self._ours, strict=True):
            if leaf is theirs or (isinstance(leaf, DynamicToolset) and leaf == theirs):
                return ours.with_metadata(**{_MARK: True})
        return leaf

    def _stand_in(self, leaf: AbstractToolset[Any], toolset_id: str) -> AbstractToolset[Any]:
        if isinstance(leaf, MCPToolset):
            while toolset_id in self.servers:  # one that is not given comes from the host's name
                toolset_id += "+"
            self.servers[toolset_id] = Server(leaf, toolset_id)
            return self.servers[toolset_id].toolset
        if isinstance(leaf, FunctionToolset) and leaf.id:
            return leaf
        if isinstance(leaf, DynamicToolset):
            return DynamicToolset(leaf.toolset_func, per_run_step=leaf.per_run_step, id=toolset_id)
        return DynamicToolset(lambda _: leaf, per_run_step=False, id=toolset_id)


def is_recorded(tool: ToolDefinition) -> bool:
    """If not, it runs in the task's own code, and so again on every replay."""
    return _MARK in (tool.metadata or {}) and tool.durable is not False
