"""What the source shows of the loop around a call: whether it retries, or goes through items."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from handrail.runtime.replay.task_source import FUNCTIONS, Site, name_of, source_of, spans

_STATEMENT_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_LOOPS = (*_STATEMENT_LOOPS, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DECISIONS = {"Expired", "Rejected", "ChangesRequested"}
_COUNTS = ("range", "count", "repeat")
_TAKES_ONE = ("pop", "popleft", "popitem", "get_nowait", "next", "heappop")


class Variable(NamedTuple):
    name: str
    at: str = ""
    """The variable that is its index, as in `names[i]`."""


class LoopItem(NamedTuple):
    """The variables that hold a loop's present item."""

    certain: tuple[Variable, ...]
    possible: tuple[Variable, ...]


def retries_at(site: Site, failed_line: int | None) -> bool:
    """Whether a loop has come back to that line for another try.

    Unless a call has failed in the same block, the source must show that nothing but an error leads back there.
    """
    around = _around(site)
    for depth, guard in enumerate(around):
        loop = next((node for node in around[depth:] if isinstance(node, _STATEMENT_LOOPS)), None)
        if loop and _caught_by(guard, site.line) - _DECISIONS:
            has_failed = failed_line and _caught_by(guard, failed_line)
            if has_failed and (_can_end_early(loop) or name_of(_manager_of(guard)) == "attempt"):
                return True
            is_in_an_inner_loop = any(isinstance(node, _LOOPS) for node in around[:depth])
            if not is_in_an_inner_loop and _success_ends(loop, guard):
                return True
    return False


def expects_a_decision_at(site: Site) -> bool:
    return any(_caught_by(node, site.line) & _DECISIONS for node in _around(site))


def goes_through_items_at(site: Site, *, to_the_end: bool = False) -> bool:
    """Whether the innermost loop is a `for` over items, not tries. With `to_the_end`, it must have no early exit."""
    loop = next((node for node in _around(site) if isinstance(node, _STATEMENT_LOOPS)), None)
    if not isinstance(loop, ast.For | ast.AsyncFor) or (to_the_end and _can_end_early(loop)):
        return False
    return name_of(getattr(loop.iter, "func", None)) not in ("range", "count") and name_of(loop.target) != "attempt"


@lru_cache(maxsize=1024)
def items_at(site: Site) -> tuple[LoopItem, ...]:
    """Returns where each loop around that line keeps its item, outermost first."""
    found = []
    for node in reversed(_around(site)):
        if isinstance(node, _STATEMENT_LOOPS) and any(spans(statement, site.line) for statement in node.body):
            found.append(_item_of(node, node))
        found += [_item_of(each, node) for each in getattr(node, "generators", ())]
    return tuple(found)


@lru_cache(maxsize=1024)
def parameters_given_items(site: Site, function: str, positional: tuple[str, ...]) -> tuple[Variable, ...]:
    """Returns the parameters to which that line passes a loop's item, when it calls the function."""
    items = {variable.name for loop in items_at(site) for variable in loop.certain if not variable.at}
    for call in _around(site):
        if isinstance(call, ast.Call) and name_of(call.func) == function:
            given = [*zip(positional, call.args, strict=False), *((word.arg, word.value) for word in call.keywords)]
            return tuple(
                Variable(to) for to, value in given if to and isinstance(value, ast.Name) and value.id in items
            )
    return ()


def globals_set_at(site: Site) -> tuple[Variable, ...]:
    """Returns the global variables that the function around that line declares."""
    functions = [node for node in source_of(site.path).around(site.line) if isinstance(node, FUNCTIONS)]
    declared = (node for function in functions[:1] for node in _on_success_in(function) if isinstance(node, ast.Global))
    return tuple(Variable(name) for node in declared for name in node.names)


def _item_of(loop: ast.For | ast.AsyncFor | ast.While | ast.comprehension, body: ast.AST) -> LoopItem:
    header = loop.test if isinstance(loop, ast.While) else loop.iter
    target: ast.expr | None = getattr(loop, "target", None)
    function = name_of(getattr(header, "func", None))
    if function == "enumerate" and isinstance(target, ast.Tuple):
        target = target.elts[-1]
    taken = tuple(_taken_in(body))
    if target and function not in _COUNTS and name_of(target) not in ("attempt", "_"):
        # What a literal list computes, such as clients or tokens, has a fixed order.
        is_fixed = isinstance(header, ast.List | ast.Tuple) and any(isinstance(each, ast.Call) for each in header.elts)
        return LoopItem(() if is_fixed else _variables_in(target), tuple(variable for _, variable in taken))
    gone_through = {name_of(node) for node in ast.walk(header)}
    return LoopItem(
        tuple(variable for source, variable in taken if source in gone_through),
        tuple(variable for source, variable in taken if source not in gone_through),
    )


def _taken_in(body: ast.AST) -> Iterator[tuple[str, Variable]]:
    """Yields each collection from which the loop takes one member at a time, and where that member is."""
    for node in ast.walk(body):
        match node:
            case (
                ast.Subscript(value=ast.Name(id=source), slice=ast.Name(id=index), ctx=ast.Load())
                | ast.Subscript(value=ast.Name(id=source), slice=ast.Slice(lower=ast.Name(id=index)), ctx=ast.Load())
            ):
                yield source, Variable(source, index)
            case (
                ast.Assign(targets=[target], value=ast.Call() as call)
                | ast.NamedExpr(target=target, value=ast.Call() as call)
            ) if name_of(call.func) in _TAKES_ONE:
                is_method = isinstance(call.func, ast.Attribute) and name_of(call.func) != "heappop"
                owners = [getattr(call.func, "value", None)] if is_method else call.args[:1]
                yield from (
                    (name_of(owner), each) for owner in owners for each in _variables_in(target) if name_of(owner)
                )


def _variables_in(target: ast.expr) -> tuple[Variable, ...]:
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(variable for each in target.elts for variable in _variables_in(each))
    return (Variable(target.id),) if isinstance(target, ast.Name) else ()


def _around(site: Site) -> list[ast.AST]:
    """Returns the syntax nodes around that line, innermost first, as far as its function."""
    nodes = source_of(site.path).around(site.line)
    return nodes[: next((depth for depth, node in enumerate(nodes) if isinstance(node, FUNCTIONS)), None)]


def _can_end_early(loop: ast.AST) -> bool:
    """Whether a `break`, a `return` or a flag can end the loop, other than after an error."""
    return any(isinstance(node, ast.Break | ast.Return) or _sets_a_flag(node, loop) for node in _on_success_in(loop))


def _success_ends(loop: ast.AST, guard: ast.AST) -> bool:
    on_success = [*getattr(guard, "body", ()), *getattr(guard, "orelse", ())]
    handlers, block = getattr(guard, "handlers", ()), getattr(loop, "body", [])
    if guard in block and handlers and all(isinstance(each.body[-1], ast.Continue | ast.Raise) for each in handlers):
        on_success += block[block.index(guard) + 1 :]
    return name_of(_manager_of(guard)) == "attempt" or any(
        isinstance(node, ast.Return | ast.Break)
        or (_sets_a_flag(node, loop) and isinstance(getattr(node, "value", None), ast.Constant))
        for node in on_success
    )


def _on_success_in(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (ast.ExceptHandler, *FUNCTIONS)):
            yield child
            yield from _on_success_in(child)


def _sets_a_flag(node: ast.AST, loop: ast.AST) -> bool:
    """Whether the node assigns a variable that the loop's condition, or the `if` that opens its body, tests."""
    if not isinstance(node, ast.Assign):
        return False
    tests = [each.test for each in (loop, getattr(loop, "body", [None])[0]) if isinstance(each, ast.While | ast.If)]
    return name_of(node.targets[0]) in {name_of(part) for test in tests for part in ast.walk(test)} - {""}


def _manager_of(node: ast.AST) -> ast.expr | None:
    return node.items[0].context_expr if isinstance(node, ast.With) else None


def _caught_by(node: ast.AST, line: int) -> set[str]:
    """Returns the names of the exceptions that the node catches from that line."""
    types: list[ast.expr | None] = []
    if isinstance(node, ast.Call) and any(word.arg == "return_exceptions" for word in node.keywords):
        return {"Exception"}
    if isinstance(node, ast.Try | ast.TryStar):
        types = [handler.type for handler in node.handlers]
    elif isinstance(manager := _manager_of(node), ast.Call) and name_of(manager.func) == "suppress":
        types = [*manager.args]
    elif name_of(manager) == "attempt":  # `with attempt:`, as in tenacity and stamina
        types = [None]
    if not types or not any(spans(statement, line) for statement in getattr(node, "body", ())):
        return set()
    return {name_of(each) for kind in types for each in (kind.elts if isinstance(kind, ast.Tuple) else [kind])}
