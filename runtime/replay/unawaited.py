"""Finds calls that a task made and never awaited. They did nothing, yet the task goes on as if they had."""

import asyncio
import inspect
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from types import CoroutineType, FrameType
from typing import Any, TypeAlias

from handrail.runtime.replay.references import RUN_MODULE, reachable_from, run_within_reach
from handrail.runtime.replay.stacks import origin_of
from handrail.runtime.replay.task_source import Use, source_of
from handrail.storage.records.runs import Cause, Reason

Unstarted: TypeAlias = "CoroutineType[Any, Any, Any]"

_ONLY_FOR_THEIR_RESULT = ("review", "ask", "wait_for", "hand_over")
_DECIDE_NOTHING = ("step", "say", "sleep", "retitle")


class Unawaited:
    def __init__(self, is_replaying: Callable[[], bool], has_had_an_error: Callable[[], bool]) -> None:
        self.first: Reason | None = None
        self._is_replaying = is_replaying
        self._has_had_an_error = has_had_an_error
        _hook_dropped_coroutines()

    def note_dropped(self, coroutine: Unstarted) -> None:
        """Notes a coroutine that was freed unstarted, unless another path awaits it or an error kept it from use."""
        use = _use_of(coroutine)
        if use is not Use.AWAITED and not (use is Use.HANDED_ON and self._has_had_an_error()):
            self._note(coroutine)

    def note_started(self, coroutine: Unstarted) -> None:
        """Notes a call that was started in an asyncio task of its own, if it needs a result that nothing will take."""
        if is_a_mistake_to_start(_method_of(coroutine), _use_of(coroutine)) and _unawaited_of(coroutine) is self:
            self._note(coroutine)

    def look_at_result(self, result: Any) -> None:
        """Notes the unawaited calls in a returned value, as from `return run.act(…)`."""
        for coroutine in self._unstarted_among([result]):
            self._note(coroutine)
            coroutine.close()

    def look_through(
        self, frames: Iterable[FrameType], tasks: Collection[asyncio.Task[Any]], *, before_a_write: bool
    ) -> None:
        """Notes unawaited calls in variables, as from `approval = run.review(…)`. A review is overdue at a write."""
        values = [value for frame in frames for value in frame.f_locals.values()]
        for coroutine in self._unstarted_among(values):
            is_overdue = before_a_write and _method_of(coroutine) == "review" and _is_stored_alone(coroutine, values)
            if (is_overdue or _use_of(coroutine) is Use.DROPPED) and all(t.get_coro() is not coroutine for t in tasks):
                self._note(coroutine)

    def _unstarted_among(self, values: list[Any]) -> Iterator[Unstarted]:
        for value in reachable_from(values):
            is_new = type(value) is CoroutineType and inspect.getcoroutinestate(value) == inspect.CORO_CREATED
            if is_new and _unawaited_of(value) is self:
                yield value

    def _note(self, coroutine: Unstarted) -> None:
        method, given = _method_of(coroutine), coroutine.cr_frame.f_locals if coroutine.cr_frame else {}
        if method in _DECIDE_NOTHING and self._is_replaying():
            return  # the run has already gone past this call, and nothing rests on its result
        called = f"run.{method}({repr(given['name']) if 'name' in given else ''})" if method else ""
        detail = {"call": (called or f"{coroutine.__name__}()")[:200], **origin_of(coroutine).detail()}
        self.first = self.first or Reason(cause=Cause.NOT_AWAITED, detail=detail)


def is_a_mistake_to_start(method: str, use: Use | None) -> bool:
    """Whether a call is useless if it is started that way. `method` names a method of `Run`, or is "" for a helper."""
    if use is Use.IN_A_DROPPED_GATHER:
        return method not in (*_DECIDE_NOTHING, "act", "shell")
    return use is Use.IN_BACKGROUND and method in _ONLY_FOR_THEIR_RESULT


def _use_of(coroutine: Unstarted) -> Use | None:
    path, line = origin_of(coroutine)
    return source_of(path).use_at(line, coroutine.__name__)


def _method_of(coroutine: Unstarted) -> str:
    is_a_call = coroutine.cr_frame and coroutine.cr_frame.f_globals.get("__name__") == RUN_MODULE
    return coroutine.__name__ if is_a_call else ""


def _is_stored_alone(coroutine: Unstarted, values: list[Any]) -> bool:
    """Whether it is in a variable or an attribute. Reviews in a list may be awaited in turn, each before its action."""
    members = (member for value in values for member in getattr(value, "__dict__", {}).values())
    return any(each is coroutine for each in (*values, *members))


def _unawaited_of(coroutine: Unstarted) -> Unawaited | None:
    """Returns the `Unawaited` of the coroutine's run, if it is a method of `Run` or a helper that can reach one."""
    return run._execution.unawaited if (run := run_within_reach(coroutine)) else None


@cache
def _hook_dropped_coroutines() -> None:
    """Hooks Python's report of an unawaited coroutine. The warning itself is filtered, and given once for each line."""
    warn = vars(warnings)["_warn_unawaited_coroutine"]

    def note_and_warn(coroutine: Unstarted) -> None:
        if coroutine.cr_origin and (unawaited := _unawaited_of(coroutine)):
            unawaited.note_dropped(coroutine)
        warn(coroutine)

    vars(warnings)["_warn_unawaited_coroutine"] = note_and_warn
