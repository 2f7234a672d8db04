"""The roles that tasks ask for, as far as their source shows without running it."""

import ast
import inspect
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from handrail.runtime.roles import OPERATOR, REQUESTER
from handrail.runtime.task import Task

_UNKNOWN = object()
_CALLS = {
    "review": ("reviewer", ("name", "content", "by", "quorum", "allow_self")),
    "agent": ("reviewer", ("name", "agent", "prompt", "reads", "unreviewed", "checks", "by")),
    "ask": (REQUESTER, ("name", "question", "type", "by")),
}


@dataclass(frozen=True)
class RequiredRole:
    task: str
    call: str
    """`review`, `agent`, `ask`, `start` for who may start it, or `escalation` for a review's second role."""
    role: str | None
    """It is None if the task computes the role as it runs."""
    quorum: int = 1
    allow_self: bool = True


def required_roles(tasks: Mapping[str, Task]) -> Iterator[RequiredRole]:
    """Only the task's own function is read, and not the helpers that it calls."""
    for task in tasks.values():
        yield RequiredRole(task.name, "start", task.started_by)
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(task.fn)))
        except (OSError, TypeError, SyntaxError):
            continue
        run = next(iter(inspect.signature(task.fn).parameters))
        for node in ast.walk(tree):
            match node:
                case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=call)) if name == run and call in _CALLS:
                    yield from _of_call(task, call, node)


def _of_call(task: Task, call: str, node: ast.Call) -> Iterator[RequiredRole]:
    default, parameters = _CALLS[call]
    given = dict(zip(parameters, node.args, strict=False)) | {each.arg or "by": each.value for each in node.keywords}

    def value(name: str, otherwise: object) -> Any:
        found = given.get(name, ast.Constant(otherwise))  # type: ignore[arg-type]
        return found.value if isinstance(found, ast.Constant) else _UNKNOWN

    if second := value("escalate_to", None):
        yield RequiredRole(task.name, "escalation", second if isinstance(second, str) else None)
    role, quorum = value("by", default), value("quorum", 1)
    if role == REQUESTER and not task.schedule:
        return
    role = OPERATOR if role == REQUESTER else role if isinstance(role, str) else None
    allow_self = call == "ask" or bool(value("allow_self", False)) or bool(task.schedule)
    yield RequiredRole(task.name, call, role, quorum if isinstance(quorum, int) else 1, allow_self)
