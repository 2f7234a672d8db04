"""Calls that a task has made and not awaited. They have done nothing, and the task goes on as if they had."""

import asyncio
import inspect
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from types import CoroutineType, FrameType
from typing import Any, TypeAlias

from handrail.runtime.replay.references import RUN_MODULE, reachable_from
from handrail.runtime.replay.stacks import origin_of
from handrail.runtime.replay.task_source import Use, source_of
from handrail.storage.records.runs import Cause, Reason

Unstarted: TypeAlias = "CoroutineType[Any, Any, Any]"

_ONLY_FOR_THEIR_RESULT = ("review", "ask", "wait_for", "hand_over")
_DECIDE_NOTHING = ("step", "say", "sleep")


class Unawaited:
    def __init__(self, is_replaying: Callable[[], bool], has_had_an_error: Callable[[], bool]) -> None:
        self.first: Reason | None = None
        self._is_replaying = is_replaying
        self._has_had_an_error = has_had_an_error
        _hear_of_dropped_coroutines()

    def note_dropped(self, coroutine: Unstarted) -> None:
        """One that is awaited on another path was left out on purpose, and one that was handed on by an error."""
        use = _use_of(coroutine)
        if use is not Use.AWAITED and not (use is Use.HANDED_ON and self._has_had_an_error()):
            self._note(coroutine)

    def note_started(self, coroutine: Unstarted) -> None:
        """In an asyncio task of its own."""
        if is_a_mistake_to_start(_method_of(coroutine), _use_of(coroutine)) and _tracker_of(coroutine) is self:
            self._note(coroutine)

    def look_at_result(self, result: Any) -> None:
        """As of `return run.act(…)`."""
        for coroutine in self._unstarted_among([result]):
            self._note(coroutine)
            coroutine.close()

    def look_through(
        self, frames: Iterable[FrameType], tasks: Collection[asyncio.Task[Any]], *, before_a_write: bool
    ) -> None:
        """For those kept in a variable, as by `approval = run.review(…)`. No review is for awaiting after a write."""
        values = [value for frame in frames for value in frame.f_locals.values()]
        for coroutine in self._unstarted_among(values):
            is_overdue = before_a_write and _method_of(coroutine) == "review" and _is_held_alone(coroutine, values)
            if (is_overdue or _use_of(coroutine) is Use.DROPPED) and all(t.get_coro() is not coroutine for t in tasks):
                self._note(coroutine)

    def _unstarted_among(self, values: list[Any]) -> Iterator[Unstarted]:
        for value in reachable_from(values):
            is_new = type(value) is CoroutineType and inspect.getcoroutinestate(value) == inspect.CORO_CREATED
            if is_new and _tracker_of(value) is self:
                yield value

    def _note(self, coroutine: Unstarted) -> None:
        method, given = _method_of(coroutine), coroutine.cr_frame.f_locals if coroutine.cr_frame else {}
        if method in _DECIDE_NOTHING and self._is_replaying():
            return  # the run went past it under a release that did not check, and nothing rests on it
        called = f"run.{method}({repr(given['name']) if 'name' in given else ''})" if method else ""
        detail = {"call": (called or f"{coroutine.__name__}()")[:200], **origin_of(coroutine).detail()}
        self.first = self.first or Reason(cause=Cause.NOT_AWAITED, detail=detail)


def is_a_mistake_to_start(method: str, use: Use | None) -> bool:
    """`method` is that of the run, or empty for a helper."""
    if use is Use.IN_A_DROPPED_GATHER:
        return method not in (*_DECIDE_NOTHING, "act", "shell")
    return use is Use.IN_BACKGROUND and method in _ONLY_FOR_THEIR_RESULT


def _use_of(coroutine: Unstarted) -> Use | None:
    path, line = origin_of(coroutine)
    return source_of(path).use_at(line, coroutine.__name__)


def _method_of(coroutine: Unstarted) -> str:
    is_a_call = coroutine.cr_frame and coroutine.cr_frame.f_globals.get("__name__") == RUN_MODULE
    return coroutine.__name__ if is_a_call else ""


def _is_held_alone(coroutine: Unstarted, values: list[Any]) -> bool:
    """In a variable or an attribute. Those in a list may be awaited in turn, each before its own action."""
    members = (member for value in values for member in getattr(value, "__dict__", {}).values())
    return any(each is coroutine for each in (*values, *members))


def _tracker_of(coroutine: Unstarted) -> Unawaited | None:
    """That of the run, if it is one of the run's methods or a helper that can reach the run."""
    values = list(coroutine.cr_frame.f_locals.values()) if coroutine.cr_frame else []
    runs = (value for value in reachable_from(values) if type(value).__module__ == RUN_MODULE)
    return next((run._execution.unawaited for run in runs), None)


@cache
def _hear_of_dropped_coroutines() -> None:
    """Python calls this function as it frees one. Its warning would not do, being filtered and given once a line."""
    warn = vars(warnings)["_warn_unawaited_coroutine"]

    def note_and_warn(coroutine: Unstarted) -> None:
        if coroutine.cr_origin and (tracker := _tracker_of(coroutine)):
            tracker.note_dropped(coroutine)
        warn(coroutine)

    vars(warnings)["_warn_unawaited_coroutine"] = note_and_warn
