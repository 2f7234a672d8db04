"""What the source shows of the loop around a call: whether it retries, or goes through items."""

import ast
from collections.abc import Iterator

from handrail.runtime.replay.task_source import FUNCTIONS, Site, name_of, source_of, spans

_STATEMENT_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_LOOPS = (*_STATEMENT_LOOPS, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_DECISIONS = {"Expired", "Rejected", "ChangesRequested"}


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
