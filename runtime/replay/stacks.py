"""Reads from Python's frames where task code is, and what it is waiting for."""

import asyncio
import dis
import gc
import inspect
import sys
import sysconfig
from collections.abc import Coroutine, Generator, Iterator
from types import AsyncGeneratorType, CoroutineType, FrameType
from typing import Any, NamedTuple

from handrail.runtime.base.tracebacks import free_locals
from handrail.runtime.replay.task_source import Site

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_HAVE_FRAMES = (CoroutineType, AsyncGeneratorType)
_BETWEEN_TASKS = ("asyncio.locks", "asyncio.queues", "asyncio.taskgroups", "asyncio.tasks")


class Frame:
    """One call of a coroutine function. Python's frame is dropped once it has ended, to free its locals."""

    __slots__ = ("has_raised", "live", "path", "is_authors")

    def __init__(self, frame: FrameType) -> None:
        self.live: FrameType | None = frame
        self.path = frame.f_code.co_filename
        self.is_authors = not is_plumbing(frame)
        self.has_raised = False

    def end(self) -> None:
        if frame := self.live:
            self.live, self.has_raised = None, not dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


class StackEntry(NamedTuple):
    frame: Frame
    instruction: int
    line: int
    calls_before: int
    """How many calls the task had made when the frame was here. The branches of one `gather` have the same."""

    @property
    def site(self) -> Site:
        return Site(self.frame.path, self.line)


Stack = tuple[StackEntry, ...]
"""A stack's entries are in order from the outermost frame to the innermost."""


def running_frames(top: FrameType | None) -> list[FrameType]:
    """Returns the frames of the coroutines that are running now, from `top` inwards."""
    frames, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_flags & inspect.CO_COROUTINE:
            frames.append(frame)
        if frame is top:
            break
    return frames[::-1]


class OriginTracker(Coroutine[Any, Any, Any]):
    """Wraps a coroutine so that those it creates note their line. Doing so for the whole thread would slow steps."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self.coroutine: Any = coroutine

    def send(self, value: Any, error: BaseException | None = None) -> Any:
        depth = sys.get_coroutine_origin_tracking_depth()
        sys.set_coroutine_origin_tracking_depth(depth or 1)
        try:
            return self.coroutine.send(value) if error is None else self.coroutine.throw(error)
        except StopIteration:
            raise
        except BaseException as ended:  # its asyncio task keeps the error for as long as the execution is in memory
            free_locals(ended)
            raise
        finally:
            sys.set_coroutine_origin_tracking_depth(depth)

    def throw(self, error: Any, *_: Any) -> Any:
        return self.send(None, error)

    def close(self) -> None:
        self.coroutine.close()

    def __await__(self) -> Generator[Any, None, Any]:
        return self.coroutine.__await__()  # type: ignore[no-any-return]


def origin_of(coroutine: "CoroutineType[Any, Any, Any]") -> Site:
    """Returns the line that created the coroutine."""
    code = coroutine.cr_code
    return Site(*coroutine.cr_origin[0][:2]) if coroutine.cr_origin else Site(code.co_filename, code.co_firstlineno)


class OutsideWait(NamedTuple):
    """A wait for something other than a call or another branch, such as `asyncio.sleep`, a socket or a thread."""

    site: Site
    awaited: object
    at_least: float


def outside_wait(task: asyncio.Task[Any], package: str) -> OutsideWait | None:
    """Returns the branch's outside wait, if any. Code in `package` is the author's, even if it is installed."""
    frames, awaited = list(suspended_frames(task.get_coro())), getattr(task, "_fut_waiter", None)
    if not frames or any(_module_of(frame).startswith("handrail.runtime.agents") for frame in frames):
        return None
    theirs = [frame for frame in frames if not is_plumbing(frame) and not _is_library(frame, package)] or frames
    site, last = Site(theirs[-1].f_code.co_filename, theirs[-1].f_lineno), frames[-1]
    if last.f_code is asyncio.sleep.__code__:
        return OutsideWait(site, awaited or object(), last.f_locals["delay"])
    gathered = [each for each in getattr(awaited, "_children", ()) if not each.done()]
    callbacks = [entry for each in (awaited, *gathered) for entry in getattr(each, "_callbacks", None) or ()]
    is_a_thread = any(getattr(callback, "__qualname__", "").startswith("_chain_future") for callback, _ in callbacks)
    waiter = next((frame for frame in reversed(frames) if _module_of(frame) not in _BETWEEN_TASKS), None)
    is_for_tasks = type(awaited) is not asyncio.Future or waiter is None or waiter.f_code.co_name == "__aexit__"
    if is_a_thread or (waiter and not is_for_tasks and _is_library(waiter, package)):
        return OutsideWait(site, awaited, 0)
    return None


def suspended_frames(awaitable: object) -> Iterator[FrameType]:
    while awaitable is not None:
        if isinstance(awaitable, CoroutineType):
            frame, awaitable = awaitable.cr_frame, awaitable.cr_await
        elif isinstance(awaitable, AsyncGeneratorType):
            frame, awaitable = awaitable.ag_frame, awaitable.ag_await
        else:  # `async for` and `__await__` put an object in between, which has no attribute for what it wraps
            wrapped = (each for each in gc.get_referents(awaitable) if type(each) in _HAVE_FRAMES)
            frame, awaitable = None, next(wrapped, None)
        if frame:
            yield frame


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_plumbing(frame: FrameType) -> bool:
    return _module_of(frame).startswith(("handrail.runtime.", "asyncio."))


def _is_library(frame: FrameType, package: str) -> bool:
    is_installed = frame.f_code.co_filename.startswith(_LIBRARIES)
    return is_installed and _module_of(frame).partition(".")[0] not in ("handrail", package)
