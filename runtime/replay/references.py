"""A bounded search of the objects that task code refers to."""

import asyncio
import gc
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from types import CodeType, CoroutineType, FrameType, FunctionType, ModuleType
from typing import Any

RUN_MODULE = "handrail.runtime.run"
MOST_OBJECTS, MOST_OF_ONE = 1000, 100

_NOT_ENTERED = (type, ModuleType, FrameType, CodeType, asyncio.Future, asyncio.AbstractEventLoop)


def reachable_from(values: Iterable[Any]) -> Iterator[Any]:
    """Yields objects, nearest first, through containers, attributes and closures, but not globals or the run."""
    queue, seen = deque(values), set[int]()
    while queue and len(seen) < MOST_OBJECTS:
        if not gc.is_tracked(value := queue.popleft()) or id(value) in seen:
            continue
        seen.add(id(value))
        yield value
        kind = type(value)
        if kind is FunctionType:
            queue += value.__closure__ or ()
        elif kind in (list, tuple, set):
            queue += islice(value, MOST_OF_ONE)
        elif not (issubclass(kind, _NOT_ENTERED) or kind.__module__ == RUN_MODULE):
            queue += gc.get_referents(value)[:MOST_OF_ONE]


def run_within_reach(coroutine: object) -> Any:
    """Returns the `Run` that the coroutine is a method of, or that it can reach from its variables, or None."""
    frame = coroutine.cr_frame if isinstance(coroutine, CoroutineType) else None
    values = reachable_from(list(frame.f_locals.values()) if frame else [])
    return next((value for value in values if type(value).__module__ == RUN_MODULE), None)
