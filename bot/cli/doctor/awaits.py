"""`handrail doctor` on the source of the tasks: calls that are never awaited, and timeouts that cannot fire."""

import ast
import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from handrail.adapters.shared.findings import Finding
from handrail.runtime.replay.task_source import Source, Use, name_of, source_of
from handrail.runtime.replay.unawaited import is_a_mistake_to_start
from handrail.runtime.run import Run
from handrail.runtime.task import Task

_AWAITED = {name for name, method in vars(Run).items() if inspect.iscoroutinefunction(method)}
_PARK = {"review", "ask", "wait_for", "sleep"}


def check(tasks: Mapping[str, Task], folder: Path) -> Iterator[Finding]:
    """The tasks' own files are read, and those of `folder` that they import."""
    own = {inspect.unwrap(task.fn).__code__.co_filename for task in tasks.values()}
    loaded = {str(vars(module).get("__file__")) for module in list(sys.modules.values()) if inspect.ismodule(module)}
    beside = {path for path in loaded if "site-packages" not in path and Path(path).is_relative_to(folder)}
    sources = {path: source_of(path) for path in sorted(own | beside) if path.endswith(".py")}
    functions = [node for source in sources.values() for node in ast.walk(source.tree)]
    helpers = {node.name for node in functions if isinstance(node, ast.AsyncFunctionDef) and not _is_decorated(node)}
    helpers -= {node.name for node in functions if isinstance(node, ast.FunctionDef)}
    runs = {"run", *(next(iter(inspect.signature(task.fn).parameters)) for task in tasks.values())}
    for path, source in sources.items():
        annotated = (node for node in ast.walk(source.tree) if isinstance(node, ast.arg))
        names = runs | {node.arg for node in annotated if name_of(node.annotation) == "Run"}
        for node in ast.walk(source.tree):
            where = f"{path}, line {getattr(node, 'lineno', 0)}"
            if mistake := _missing_await(source, node, names, helpers):
                yield Finding("error", f"{where}: {mistake}")
            elif call := _under_a_timeout(node, names):
                fix = f"asyncio's timeout cannot fire while the run is parked in run.{call}(). Use expires= instead."
                yield Finding("warning", f"{where}: {fix}")


def _missing_await(source: Source, node: ast.AST, runs: set[str], helpers: set[str]) -> str:
    if not isinstance(node, ast.Call):
        return ""
    method, called = _method_called(node, runs), ast.unparse(node.func)
    is_given_the_run = any(name_of(each) in runs for each in [*node.args, *(word.value for word in node.keywords)])
    if method == "resource" and source.use_of(node) in (Use.DROPPED, Use.AWAITED):
        return f"{called}() holds nothing by itself. Write `async with` before it."
    if method not in _AWAITED and not (name_of(node.func) in helpers and is_given_the_run):
        return ""
    use = source.use_of(node)
    if use is Use.DROPPED or is_a_mistake_to_start(method, use):
        return f"{called}() is never awaited, so a run that comes to it will block. Write `await` before it."
    return ""


def _under_a_timeout(node: ast.AST, runs: set[str]) -> str:
    """Return the name of a call that may park the run inside this `asyncio.wait_for` or `asyncio.timeout`."""
    opener = node.items[0].context_expr if isinstance(node, ast.AsyncWith) else node
    is_a_timeout = isinstance(opener, ast.Call) and ast.unparse(opener.func) in ("asyncio.wait_for", "asyncio.timeout")
    methods = (_method_called(inner, runs) for inner in ast.walk(node)) if is_a_timeout else ()
    return next((method for method in methods if method in _PARK), "")


def _method_called(node: ast.AST, runs: set[str]) -> str:
    match node:
        case ast.Call(func=ast.Attribute(value=owner, attr=method)) if name_of(owner) in runs:
            return method
    return ""


def _is_decorated(function: ast.AsyncFunctionDef) -> bool:
    """Calling a decorated function or a generator may return something that is not meant to be awaited."""
    return bool(function.decorator_list) or any(isinstance(node, ast.Yield) for node in ast.walk(function))
