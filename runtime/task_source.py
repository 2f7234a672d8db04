"""What the source of task code shows without running it: calls that nothing awaits, and blocks that are retried."""

import ast
import linecache
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOPS = (ast.For, ast.AsyncFor, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_CONTAINERS = (ast.List, ast.Tuple, ast.Set, ast.ListComp, ast.GeneratorExp, ast.Starred)
_USES_AS_A_VALUE = (ast.Expr, ast.If, ast.While, ast.Assert, ast.UnaryOp, ast.Compare, ast.FormattedValue)
_STARTS_A_TASK = ("create_task", "ensure_future", "gather", "shield")
_ONLY_SHOWS = ("print", "str", "repr", "bool", "format", "debug", "info", "warning", "error")
_DECISIONS = {"Expired", "Rejected", "ChangesRequested"}


class Site(NamedTuple):
    path: str
    line: int

    def detail(self) -> dict[str, str | int]:
        """For the records, which people on other machines read."""
        return {"file": Path(self.path).name, "line": self.line}


class Use(Enum):
    """What becomes of a coroutine."""

    AWAITED = auto()
    HANDED_ON = auto()
    """To something that may await it."""
    IN_BACKGROUND = auto()
    """It is started, and nothing can ever get its result."""
    DROPPED = auto()


class Source:
    def __init__(self, text: str) -> None:
        try:
            self.tree = ast.parse(text)
        except SyntaxError:  # the file has been edited since it was loaded
            self.tree = ast.Module([], [])
        self._parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def use_of(self, node: ast.AST) -> Use:
        match parent := self._parents.get(node):
            case ast.Await():
                return Use.AWAITED
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                return Use.DROPPED if isinstance(node, ast.Name) else self._use_of_variable(name, parent)
            case ast.Call() if node is not parent.func:
                return self._use_as_argument(parent)
            case ast.Attribute(attr=attribute):
                return Use.HANDED_ON if attribute in ("close", "append", "extend", "pop") else Use.DROPPED
            case ast.Subscript():
                return Use.AWAITED if self.use_of(parent) is Use.AWAITED else Use.DROPPED
            case ast.Return():
                return Use.DROPPED if isinstance(self._function_of(parent), ast.AsyncFunctionDef) else Use.HANDED_ON
            case ast.IfExp() if node is parent.test:
                return Use.DROPPED
            case ast.BoolOp() | ast.IfExp():
                return self.use_of(parent)
        if isinstance(parent, _CONTAINERS):
            return self.use_of(parent)
        return Use.DROPPED if isinstance(parent, _USES_AS_A_VALUE) else Use.HANDED_ON

    def use_at(self, line: int, function: str) -> Use | None:
        """Of the call of that function on that line. None if the source does not show one."""
        calls = (node for node in self._around(line) if isinstance(node, ast.Call) and name_of(node.func) == function)
        return next(map(self.use_of, calls), None)

    def hands_on(self, variable: str, line: int) -> bool:
        """Whether the function around that line awaits what is in the variable, or gives it to something that may."""
        return any(self._use_of_variable(variable, node) is not Use.DROPPED for node in self._around(line)[:1])

    def retries_at(self, line: int) -> bool:
        """Whether the loop around that line comes back to it only after an error has been caught."""
        for node in self._around(line):
            if isinstance(node, (*_LOOPS, *_FUNCTIONS)):
                break
            if _catches_errors_at(node, line) and self._success_ends_the_loop(node):
                return True
        return False

    def catches_only_decisions_at(self, line: int) -> bool:
        """Going round again after a rejection or an expiry is how a task asks again, and no retry."""
        guards = (node for node in self._around(line) if _caught_at(node, line))
        return any(not _catches_errors_at(node, line) for node in list(guards)[:1])

    def _around(self, line: int) -> list[ast.AST]:
        """Innermost first."""
        spanning = [node for node in ast.walk(self.tree) if _spans(node, line)]
        return spanning[::-1]

    def _function_of(self, node: ast.AST) -> ast.AST:
        while node in self._parents and not isinstance(node, _FUNCTIONS):
            node = self._parents[node]
        return node

    def _loads(self, variable: str, near: ast.AST) -> Iterator[ast.Name]:
        for node in ast.walk(self._function_of(near)):
            if isinstance(node, ast.Name) and node.id == variable and isinstance(node.ctx, ast.Load):
                yield node

    def _use_of_variable(self, variable: str, near: ast.AST) -> Use:
        uses = set()
        for node in self._loads(variable, near):
            # Looking no further than the next variable keeps `calls = [*calls, call]` from going round for ever.
            is_stored = any(isinstance(each, ast.Assign | ast.AnnAssign) for each in self._holders_of(node))
            uses.add(Use.HANDED_ON if is_stored else self.use_of(node))
        return next((use for use in Use if use in uses), Use.DROPPED)

    def _holders_of(self, node: ast.AST) -> Iterator[ast.AST]:
        """What its value passes through unchanged, and then what it comes to."""
        while isinstance(node := self._parents[node], (*_CONTAINERS, ast.Call, ast.BoolOp, ast.IfExp)):
            yield node
        yield node

    def _use_as_argument(self, call: ast.Call) -> Use:
        function, owner = name_of(call.func), name_of(getattr(call.func, "value", call.func))
        is_asyncio = owner in ("asyncio", "loop", function)
        if function in _STARTS_A_TASK and is_asyncio:
            return Use.IN_BACKGROUND if self._is_discarded(call) else Use.HANDED_ON
        if function in ("wait_for", "wait") and is_asyncio:
            return self.use_of(call)
        return Use.DROPPED if function in _ONLY_SHOWS or owner == "run" else Use.HANDED_ON

    def _is_discarded(self, call: ast.Call) -> bool:
        match parent := self._parents[call]:
            case ast.Assign(targets=[ast.Name(id=name)]):
                return not any(self._loads(name, parent))
        return isinstance(parent, ast.Expr)

    def _success_ends_the_loop(self, guard: ast.AST) -> bool:
        block = next(value for _, value in ast.iter_fields(self._parents[guard]) if _is_in(guard, value))
        on_success = [*getattr(guard, "body", ()), *getattr(guard, "orelse", ())]
        handlers = getattr(guard, "handlers", ())
        if handlers and all(isinstance(each.body[-1], ast.Continue | ast.Raise) for each in handlers):
            on_success += block[block.index(guard) + 1 :]
        loop = self._parents[guard]
        flags = {name_of(node) for node in ast.walk(loop.test)} - {""} if isinstance(loop, ast.While) else set()
        return name_of(_manager_of(guard)) == "attempt" or any(
            isinstance(each, ast.Return | ast.Break)
            or (isinstance(each, ast.Assign) and name_of(each.targets[0]) in flags)
            for each in on_success
        )


def source_of(path: str) -> Source:
    return _parsed("".join(linecache.getlines(path)))


_parsed = lru_cache(maxsize=64)(Source)


def name_of(node: ast.AST | None) -> str:
    """Its last part, as `review` of `run.review`."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _spans(node: ast.AST, line: int) -> bool:
    return bool(getattr(node, "lineno", line + 1) <= line <= getattr(node, "end_lineno", 0))


def _is_in(node: ast.AST, field: object) -> bool:
    return isinstance(field, list) and node in field


def _manager_of(node: ast.AST) -> ast.expr | None:
    return node.items[0].context_expr if isinstance(node, ast.With) else None


def _caught_at(node: ast.AST, line: int) -> set[str]:
    """The names of the exceptions that this statement catches from that line."""
    types: list[ast.expr | None] = []
    if isinstance(node, ast.Try | ast.TryStar):
        types = [handler.type for handler in node.handlers]
    elif isinstance(manager := _manager_of(node), ast.Call) and name_of(manager.func) == "suppress":
        types = [*manager.args]
    elif name_of(manager) == "attempt":  # as tenacity and stamina have it
        types = [None]
    if not types or not any(_spans(statement, line) for statement in getattr(node, "body", ())):
        return set()
    return {name_of(each) for kind in types for each in (kind.elts if isinstance(kind, ast.Tuple) else [kind])}


def _catches_errors_at(node: ast.AST, line: int) -> bool:
    return bool(_caught_at(node, line) - _DECISIONS)
