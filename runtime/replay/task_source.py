"""Reads the source of task code, without running it, to see where a call or its result goes."""

import ast
import asyncio
import gc
import linecache
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from types import CoroutineType
from typing import NamedTuple

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CONTAINERS = (ast.List, ast.Tuple, ast.Set, ast.Dict, ast.ListComp, ast.DictComp, ast.GeneratorExp, ast.Starred)
_USES_AS_A_VALUE = (ast.If, ast.While, ast.Assert, ast.Match, ast.UnaryOp, ast.Compare, ast.FormattedValue)
_ONLY_SHOWS = ("print", "str", "repr", "bool", "format", "debug", "info", "warning", "error")
_GIVES_THE_ITEMS = ("values", "items", "keys", "copy", "enumerate", "zip", "list", "tuple", "reversed")
_MAY_KEEP_IT = {name for kind in (list, set, dict, asyncio.Task, CoroutineType) for name in dir(kind)}


class Site(NamedTuple):
    path: str
    line: int

    def detail(self) -> dict[str, str | int]:
        """Returns the site without its folder, since people on other machines read the records."""
        return {"file": Path(self.path).name, "line": self.line}


class Use(Enum):
    """What becomes of a coroutine."""

    AWAITED = auto()
    HANDED_ON = auto()
    """The coroutine is passed to something that may await it."""
    IN_BACKGROUND = auto()
    """The coroutine is started, and nothing can ever get its result."""
    IN_A_DROPPED_GATHER = auto()
    DROPPED = auto()


class Source:
    def __init__(self, text: str) -> None:
        collects = gc.isenabled()
        gc.disable()  # a finalizer that logs a traceback parses too, and in Python 3.11 the outer parse then fails
        try:
            self.tree = ast.parse(text)
        except SyntaxError:  # the file has been edited since it was loaded
            self.tree = ast.Module([], [])
        finally:
            if collects:
                gc.enable()
        self._parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}
        self._around: dict[int, list[ast.AST]] = {}

    def use_of(self, node: ast.AST, followed: frozenset[str] = frozenset()) -> Use:
        """Returns what becomes of the node's value. `followed` are the variables through which it has come."""
        match parent := self._parents.get(node):
            case ast.Await():
                return Use.AWAITED
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) | ast.NamedExpr(target=target):
                return self._use_when_bound(target, followed)
            case ast.For(target=target) | ast.comprehension(target=target):
                return self._use_when_bound(target, followed)
            case ast.Call() if node is not parent.func:
                return self._use_as_argument(parent, followed)
            case ast.Attribute(attr=attribute) if attribute in _GIVES_THE_ITEMS:
                return self.use_of(self._parents[parent], followed)
            case ast.Attribute(attr=attribute):
                return Use.HANDED_ON if attribute in _MAY_KEEP_IT else Use.DROPPED
            case ast.Return() if isinstance(node, ast.Call | ast.Subscript) and not _starts_a_task(node):
                return Use.DROPPED if isinstance(self._function_of(parent), ast.AsyncFunctionDef) else Use.HANDED_ON
            case ast.IfExp() if node is parent.test:
                return Use.DROPPED
            case ast.Subscript() if isinstance(parent.ctx, ast.Store):
                return Use.HANDED_ON
        if isinstance(parent, (ast.BoolOp, ast.IfExp, ast.Subscript, *_CONTAINERS)):
            return self.use_of(parent, followed)
        return Use.DROPPED if isinstance(parent, (ast.Expr, *_USES_AS_A_VALUE)) else Use.HANDED_ON

    def use_at(self, line: int, function: str) -> Use | None:
        """Returns what becomes of the call of that function on that line, or None if the source shows no such call."""
        calls = (node for node in self.around(line) if isinstance(node, ast.Call) and name_of(node.func) == function)
        return next(map(self.use_of, calls), None)

    def awaited_after(self, line: int) -> set[str]:
        """Returns the variables that the enclosing function mentions in an `await` on a later line."""
        nodes = ast.walk(self._function_of(statement)) if (statement := self._statement_at(line)) else ()
        awaits = (node for node in nodes if isinstance(node, ast.Await) and node.lineno > line)
        used = (node for node in awaits if "return_exceptions" not in ast.unparse(node))  # such awaits only tidy up
        return {part.id for node in used for part in ast.walk(node) if isinstance(part, ast.Name)}

    def discards_at(self, line: int) -> bool:
        """Whether that line does nothing with what it awaits."""
        return isinstance(node := self._statement_at(line), ast.Expr) and not _passes_on_a_result(node)

    def only_cancels_at(self, line: int) -> bool:
        """Whether that line is an `if not task.done():` with nothing under it but `task.cancel()`."""
        match self._statement_at(line):
            case ast.If(body=[ast.Expr(value=ast.Call(func=ast.Attribute(attr="cancel")))], orelse=[]):
                return True
        return False

    def only_returns_at(self, line: int) -> bool:
        """Whether the function does nothing with what that line awaits but return it."""
        if not (node := self._statement_at(line)) or _passes_on_a_result(node):
            return False
        block = getattr(self._parents[node], "body", [])
        match block[block.index(node) + 1 :] if node in block else []:
            case [ast.Return() as last] if isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr):
                return not any(isinstance(part, ast.Call) for part in ast.walk(last))
        return isinstance(node, ast.Return)

    def nonlocal_names(self, line: int) -> frozenset[str]:
        """Returns the variables that are declared `nonlocal` anywhere in the outermost function around that line."""
        outermost = [node for node in self.around(line) if isinstance(node, FUNCTIONS)][-1:]
        declared = (node for function in outermost for node in ast.walk(function) if isinstance(node, ast.Nonlocal))
        return frozenset(name for node in declared for name in node.names)

    def assigned_at(self, line: int) -> set[str]:
        """Returns the variables to which the statement on that line assigns its value."""
        statement = self._statement_at(line)
        return _stored_in(statement) if isinstance(statement, ast.Assign | ast.AnnAssign) else set()

    def loop_variables_at(self, line: int) -> set[str]:
        """Returns the variables that the loops and comprehensions around that line set on each pass."""
        loops = [node for node in self.around(line) if isinstance(node, ast.For | ast.AsyncFor)]
        parts = [*loops, *(each for node in self.around(line) for each in getattr(node, "generators", ()))]
        return set().union(*map(_stored_in, parts))

    def around(self, line: int) -> list[ast.AST]:
        """Returns the syntax nodes that span that line, innermost first."""
        if line not in self._around:
            self._around[line] = [node for node in ast.walk(self.tree) if spans(node, line)][::-1]
        return self._around[line]

    def _statement_at(self, line: int) -> ast.stmt | None:
        return next((node for node in self.around(line) if isinstance(node, ast.stmt)), None)

    def _function_of(self, node: ast.AST) -> ast.AST:
        while node in self._parents and not isinstance(node, FUNCTIONS):
            node = self._parents[node]
        return node

    def _loads(self, variable: str, near: ast.AST) -> Iterator[ast.Name]:
        for node in ast.walk(self._function_of(near)):
            if isinstance(node, ast.Name) and node.id == variable and isinstance(node.ctx, ast.Load):
                yield node

    def _use_when_bound(self, target: ast.expr, followed: frozenset[str]) -> Use:
        names = target.elts if isinstance(target, ast.Tuple) else [target]
        is_shared = any(isinstance(node, ast.Nonlocal | ast.Global) for node in ast.walk(self._function_of(target)))
        if is_shared or not all(isinstance(name, ast.Name) for name in names):
            return Use.HANDED_ON
        variables = set(map(name_of, names)) - followed  # in `calls = [*calls, call]`, its other uses decide
        nodes: list[ast.AST] = [node for variable in variables for node in self._loads(variable, target)]
        nodes += [parent] if isinstance(parent := self._parents[target], ast.NamedExpr) else []
        uses = {self.use_of(node, followed | variables) for node in nodes}
        return next((use for use in Use if use in uses), Use.DROPPED)

    def _use_as_argument(self, call: ast.Call, followed: frozenset[str]) -> Use:
        function, owner = name_of(call.func), name_of(getattr(call.func, "value", call.func))
        if owner in ("asyncio", "loop", function):
            if _starts_a_task(call):
                if self.use_of(call, followed) is not Use.DROPPED:
                    return Use.HANDED_ON
                return Use.IN_A_DROPPED_GATHER if function == "gather" else Use.IN_BACKGROUND
            if function in ("wait_for", "wait", "as_completed", *_GIVES_THE_ITEMS):
                return self.use_of(call, followed)
        is_only_tested = isinstance(self._parents[call], _USES_AS_A_VALUE)
        return Use.DROPPED if function in _ONLY_SHOWS or owner == "run" or is_only_tested else Use.HANDED_ON


def source_of(path: str) -> Source:
    lines, known = linecache.getlines(path), _latest.get(path)
    if not known or known[0] is not lines:
        known = _latest[path] = lines, _parsed("".join(lines))
    return known[1]


_parsed = lru_cache(maxsize=64)(Source)
_latest: dict[str, tuple[list[str], Source]] = {}
"""Each file's lines as `linecache` last gave them, so that they are not joined and hashed at every call."""


def name_of(node: ast.AST | None) -> str:
    """Returns the last part of a name, such as `review` for `run.review`."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def spans(node: ast.AST, line: int) -> bool:
    return bool(getattr(node, "lineno", line + 1) <= line <= getattr(node, "end_lineno", 0))


def _stored_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}


def _starts_a_task(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and name_of(node.func) in ("create_task", "ensure_future", "shield", "gather")


def _passes_on_a_result(statement: ast.stmt) -> bool:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return any(isinstance(part, ast.Await) for call in calls for part in ast.walk(call))
