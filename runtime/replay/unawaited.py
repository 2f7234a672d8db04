"""Calls that a task has made and not awaited. They have done nothing, and the task goes on as if they had."""

import asyncio
import inspect
import warnings
from collections.abc import Collection, Iterable
from functools import cache
from types import CoroutineType, FrameType
from typing import Any, TypeAlias

from handrail.runtime.replay.stacks import origin_of
from handrail.runtime.task_source import Use, source_of
from handrail.storage.records import Cause, Reason

Unstarted: TypeAlias = "CoroutineType[Any, Any, Any]"

ONLY_FOR_THEIR_RESULT = frozenset({"review", "ask", "verify", "observe", "wait_for", "sleep", "hand_over"})
"""The calls that make no sense in the background."""

_RUN_MODULE = "handrail.runtime.run"


class Unawaited:
    def __init__(self) -> None:
        self.first: Reason | None = None
        _hear_of_dropped_coroutines()

    def note_dropped(self, coroutine: Unstarted) -> None:
        """One that is awaited on another path through the function was left out on purpose."""
        if _use_of(coroutine) is not Use.AWAITED:
            self._note(coroutine)

    def note_started(self, coroutine: Unstarted) -> None:
        """In an asyncio task of its own."""
        is_for_its_result = _is_a_call(coroutine) and coroutine.__name__ in ONLY_FOR_THEIR_RESULT
        if is_for_its_result and _use_of(coroutine) is Use.IN_BACKGROUND:
            self._note(coroutine)

    def look_at_result(self, result: Any) -> None:
        """As of `return run.act(…)`."""
        for value in result.values() if type(result) is dict else result if type(result) is list else [result]:
            if self._is_unstarted(value):
                self._note(value)

    def look_through(self, frames: Iterable[FrameType], tasks: Collection[asyncio.Task[Any]]) -> None:
        """For those kept in a variable, as by `approval = run.review(…)`. No review is for awaiting after a write."""
        for frame in frames:
            for variable, value in frame.f_locals.items():
                if not self._is_unstarted(value) or any(task.get_coro() is value for task in tasks):
                    continue
                is_a_review = _is_a_call(value) and value.__name__ == "review"
                if is_a_review or not source_of(frame.f_code.co_filename).hands_on(variable, frame.f_lineno):
                    self._note(value)

    def _is_unstarted(self, value: Any) -> bool:
        is_new = type(value) is CoroutineType and inspect.getcoroutinestate(value) == inspect.CORO_CREATED
        return is_new and _tracker_of(value) is self

    def _note(self, coroutine: Unstarted) -> None:
        called, given = coroutine.__name__, coroutine.cr_frame.f_locals if coroutine.cr_frame else {}
        if _is_a_call(coroutine):
            called = f"run.{called}({given['name']!r})" if "name" in given else f"run.{called}()"
        else:
            called += "()"
        detail = {"call": called[:200], **origin_of(coroutine).detail()}
        self.first = self.first or Reason(cause=Cause.NOT_AWAITED, detail=detail)


def _use_of(coroutine: Unstarted) -> Use | None:
    path, line = origin_of(coroutine)
    return source_of(path).use_at(line, coroutine.__name__)


def _is_a_call(coroutine: Unstarted) -> bool:
    return bool(coroutine.cr_frame and coroutine.cr_frame.f_globals.get("__name__") == _RUN_MODULE)


def _tracker_of(coroutine: Unstarted) -> Unawaited | None:
    """That of the run, if it is one of the run's methods or a helper that was given the run."""
    values = list(coroutine.cr_frame.f_locals.values()) if coroutine.cr_frame else []
    members = [member for value in values for member in getattr(value, "__dict__", {}).values()]
    runs = (value for value in values + members if type(value).__module__ == _RUN_MODULE)
    return next((run._execution.unawaited for run in runs), None)


@cache
def _hear_of_dropped_coroutines() -> None:
    """Python calls this function as it frees one. Its warning would not do, being filtered and given once a line."""
    warn = vars(warnings)["_warn_unawaited_coroutine"]

    def note_and_warn(coroutine: Unstarted) -> None:
        if tracker := _tracker_of(coroutine):
            tracker.note_dropped(coroutine)
        warn(coroutine)

    vars(warnings)["_warn_unawaited_coroutine"] = note_and_warn
