"""Which tools only read, and who approves the others."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ToolDefinition

from handrail.runtime.agents.all_tools import is_shadowed, own_name
from handrail.runtime.calls.arguments import check_callable, check_role

Tools = str | Iterable[str]


@dataclass(frozen=True, kw_only=True)
class ToolPolicy:
    reads: bool
    reviewed: bool
    by: str
    """The role that approves. It also decides for a tool that is not `reviewed`, if the agent's own code asks."""
    allow_self: bool = False
    check: Callable[..., Any] | None = None
    idempotent: bool = False


PolicyOf = Callable[[ToolDefinition], ToolPolicy]


def by_name(
    agent: str, reads: Tools, unreviewed: Tools, checks: Mapping[str, Callable[..., Any]], by: str, allow_self: bool
) -> PolicyOf:
    check_role(by)
    for tool, check in checks.items():
        check_callable(agent, f"the check of {tool}", check)
    only_read = _names("reads", reads)
    trusted = only_read | _names("unreviewed", unreviewed)

    def policy_of(tool: ToolDefinition) -> ToolPolicy:
        names = {tool.name} if is_shadowed(tool) else {tool.name, own_name(tool)}
        is_read, reviewed = not names.isdisjoint(only_read), names.isdisjoint(trusted)
        # A look-up asks one system, so it never stands for two tools that share a name.
        return ToolPolicy(reads=is_read, reviewed=reviewed, by=by, allow_self=allow_self, check=checks.get(tool.name))

    return policy_of


def _names(argument: str, tools: Tools) -> set[str]:
    names: set[Any] = {tools} if isinstance(tools, str) or callable(tools) else set(tools)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f'{argument} takes the names of tools, such as {argument}=["git_log"], not the functions.')
    return names
