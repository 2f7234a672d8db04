"""What the source of task code shows, without running it, of where a call or its result goes."""

import ast
import linecache
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CONTAINERS = (ast.List, ast.Tuple, ast.Set, ast.Dict, ast.ListComp, ast.DictComp, ast.GeneratorExp, ast.Starred)
_USES_AS_A_VALUE = (ast.If, ast.While, ast.Assert, ast.Match, ast.UnaryOp, ast.Compare, ast.FormattedValue)
_STARTS_A_TASK = ("create_task", "ensure_future", "shield")
_ONLY_SHOWS = ("print", "str", "repr", "bool", "format", "debug", "info", "warning", "error")
_KEEPS_IT = ("close", "cancel", "done", "result", "add_done_callback", "add", "append", "extend", "pop", "get")
_GIVES_ITEMS = ("values", "items")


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
    IN_A_DROPPED_GATHER = auto()
    DROPPED = auto()


class Source:
    def __init__(self, text: str) -> None:
        try:
            self.tree = ast.parse(text)
        except SyntaxError:  # the file has been edited since it was loaded
            self.tree = ast.Module([], [])
        self._parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}
        self._around: dict[int, list[ast.AST]] = {}

    def use_of(self, node: ast.AST, followed: frozenset[str] = frozenset()) -> Use:
        """`followed` are the variables through which it has come."""
        match parent := self._parents.get(node):
            case ast.Await():
                return Use.AWAITED
            case (
                ast.Assign(targets=[ast.Name(id=name)])
                | ast.AnnAssign(target=ast.Name(id=name))
                | ast.For(target=ast.Name(id=name))
                | ast.comprehension(target=ast.Name(id=name))
            ):
                return self._use_of_variable(name, parent, followed)
            case ast.NamedExpr(target=ast.Name(id=name)):
                return _most_hopeful({self._use_of_variable(name, parent, followed), self.use_of(parent, followed)})
            case ast.Assign(targets=[ast.Tuple(elts=names)]) if all(isinstance(name, ast.Name) for name in names):
                return _most_hopeful({self._use_of_variable(name_of(name), parent, followed) for name in names})
            case ast.Call() if node is not parent.func:
                return self._use_as_argument(parent, followed)
            case ast.Attribute(attr=attribute):
                return Use.HANDED_ON if attribute in _KEEPS_IT + _GIVES_ITEMS else Use.DROPPED
            case ast.Return():
                return Use.DROPPED if isinstance(self._function_of(parent), ast.AsyncFunctionDef) else Use.HANDED_ON
            case ast.IfExp() if node is parent.test:
                return Use.DROPPED
            case ast.Subscript() if isinstance(parent.ctx, ast.Store):
                return Use.HANDED_ON
            case ast.BoolOp() | ast.IfExp() | ast.Subscript():
                return self.use_of(parent, followed)
        if isinstance(parent, _CONTAINERS):
            return self.use_of(parent, followed)
        return Use.DROPPED if isinstance(parent, (ast.Expr, *_USES_AS_A_VALUE)) else Use.HANDED_ON

    def use_at(self, line: int, function: str) -> Use | None:
        """Of the call of that function on that line. None if the source does not show one."""
        calls = (node for node in self.around(line) if isinstance(node, ast.Call) and name_of(node.func) == function)
        return next(map(self.use_of, calls), None)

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

    def around(self, line: int) -> list[ast.AST]:
        """Innermost first."""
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

    def _use_of_variable(self, variable: str, near: ast.AST, followed: frozenset[str]) -> Use:
        if variable in followed:  # as in `calls = [*calls, call]`, where its other uses decide
            return Use.DROPPED
        if any(isinstance(node, ast.Nonlocal | ast.Global) for node in ast.walk(self._function_of(near))):
            return Use.HANDED_ON
        return _most_hopeful({self.use_of(node, followed | {variable}) for node in self._loads(variable, near)})

    def _use_as_argument(self, call: ast.Call, followed: frozenset[str]) -> Use:
        function, owner = name_of(call.func), name_of(getattr(call.func, "value", call.func))
        if owner in ("asyncio", "loop", function):
            if function in (*_STARTS_A_TASK, "gather"):
                is_returned = any(isinstance(node, ast.Return) for node in self._statements_using(call))
                if is_returned or self.use_of(call, followed) is not Use.DROPPED:
                    return Use.HANDED_ON
                return Use.IN_A_DROPPED_GATHER if function == "gather" else Use.IN_BACKGROUND
            if function in ("wait_for", "wait", "as_completed"):
                return self.use_of(call, followed)
        is_only_tested = isinstance(self._parents[call], _USES_AS_A_VALUE)
        return Use.DROPPED if function in _ONLY_SHOWS or owner == "run" or is_only_tested else Use.HANDED_ON

    def _statements_using(self, call: ast.Call) -> list[ast.stmt | None]:
        """Its own, or those that read the variable which it is assigned to."""
        match statement := self._statement_at(call.lineno):
            case ast.Assign(targets=[ast.Name(id=name)]):
                return [self._statement_at(node.lineno) for node in self._loads(name, statement)]
        return [statement]


def source_of(path: str) -> Source:
    return _parsed("".join(linecache.getlines(path)))


_parsed = lru_cache(maxsize=64)(Source)


def name_of(node: ast.AST | None) -> str:
    """Its last part, as `review` of `run.review`."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def spans(node: ast.AST, line: int) -> bool:
    return bool(getattr(node, "lineno", line + 1) <= line <= getattr(node, "end_lineno", 0))


def _most_hopeful(uses: set[Use]) -> Use:
    return next((use for use in Use if use in uses), Use.DROPPED)


def _passes_on_a_result(statement: ast.stmt) -> bool:
    calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
    return any(isinstance(part, ast.Await) for call in calls for part in ast.walk(call))
