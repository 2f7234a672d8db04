"""What an `undo` function holds from the task. It is called long after it was given, when variables have moved on."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from handrail.runtime.calls.fingerprints import held_by
from handrail.runtime.replay.repeats import CallSite
from handrail.runtime.replay.task_source import source_of

DEEPEST, MOST_PARTS, MOST_IN_ALL = 3, 50, 300


class Closures:
    """Notes what some functions hold, to tell later whether the task has changed any of it."""

    def __init__(self, *functions: Callable[..., Any] | None) -> None:
        self._functions = functions
        self._held = self._look()

    @property
    def are_unchanged(self) -> bool:
        return list(map(id, self._look())) == list(map(id, self._held))

    def _look(self) -> list[object]:
        return [value for fn in self._functions for value in islice(_within(fn, DEEPEST), MOST_IN_ALL)]


def check_variables(name: str, what: str, fn: Callable[..., Any]) -> None:
    """Refuses a function whose variables would belong to another pass of a loop even at the moment of the call."""
    if not isinstance(fn, FunctionType) or not fn.__closure__:
        return
    code, site = fn.__code__, CallSite.here()
    own = [entry for entry in site.stack[len(site.branch.origin) if site.branch else 0 :] if entry.frame.is_authors]
    used = set(code.co_freevars)
    late = used - {variable for variable, _ in held_by(fn)}
    for entry in own:
        if entry.frame.live and code in entry.frame.live.f_code.co_consts:
            late |= used & source_of(entry.frame.path).assigned_at(entry.line)
    where = f"{what} of {name!r}, on line {code.co_firstlineno}, uses"
    if late:
        raise TypeError(
            f"{where} `{min(late)}`, which is set only after the action. Use the receipt. Nothing was sent."
        )
    if not own and (shared := used & source_of(code.co_filename).loop_variables_at(code.co_firstlineno)):
        raise TypeError(
            f"{where} `{min(shared)}`, which has moved on by the time the action starts. "
            "Pass it as an argument of the action. Nothing was sent."
        )


def _within(value: object, depth: int) -> Iterator[object]:
    yield value
    for part in islice(_parts_of(value), MOST_PARTS) if depth else ():
        yield from _within(part, depth - 1)


def _parts_of(value: object) -> Iterable[object]:
    if isinstance(value, FunctionType | MethodType | partial):
        return [*(part for _, part in held_by(value)), *_globals_of(value)]
    if isinstance(value, dict | list | tuple | deque):
        return tuple(islice(reversed(value.values() if isinstance(value, dict) else value), MOST_PARTS))
    if isinstance(value, set):
        return tuple(islice(value, MOST_PARTS))
    if isinstance(value, type | ModuleType) or type(value).__module__.startswith(("handrail.runtime.", "asyncio.")):
        return ()
    slots = (slot for kind in type(value).__mro__[:-1] if "__slots__" in vars(kind) for slot in vars(kind).values())
    parts = list(getattr(value, "__dict__", {}).values())
    for slot in slots:
        with suppress(AttributeError):  # it has no value yet
            parts += [slot.__get__(value)] if isinstance(slot, MemberDescriptorType) else []
    return parts


def _globals_of(fn: Callable[..., Any]) -> list[object]:
    if isinstance(fn, partial | MethodType):
        return _globals_of(fn.func if isinstance(fn, partial) else fn.__func__)
    if not isinstance(fn, FunctionType):
        return []
    return [fn.__globals__[name] for name in fn.__code__.co_names if name in fn.__globals__]
