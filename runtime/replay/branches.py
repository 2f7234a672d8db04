"""Tracks the branches of an execution: the asyncio tasks in which the task's own code runs.

Authors use plain `gather`, `wait` and `create_task`, and asyncio does not report two things that a replay must know.
One is when every branch has gone as far as it can, since only then may the next result be released or the run park.
The other is whether anything still waits for a branch, which separates a retry from a second call (`repeats.py`).
So each task that task code starts is a `Branch` that notes its waiters, and `Branches` watches the event loop's queue.
"""

import asyncio
import inspect
import logging
import types
from collections.abc import Callable, Coroutine, Generator, Iterator, Mapping
from contextvars import Context, copy_context
from types import CoroutineType
from typing import Any, NamedTuple

from handrail.runtime.base.loop_hooks import OnExit, callback_hook, on_exit, task_owner
from handrail.runtime.replay.live_call import LiveCall, inside_call
from handrail.runtime.replay.references import reachable_from
from handrail.runtime.replay.stacks import (
    Frame,
    OriginTracker,
    Stack,
    StackEntry,
    is_plumbing,
    outside_wait,
    running_frames,
)
from handrail.runtime.replay.task_source import Site, source_of
from handrail.runtime.replay.unwinding import Unwinder

log = logging.getLogger(__name__)

SPINNING_AFTER = 1000
"""Turns of the event loop after which a busy branch counts as settled, since it may be polling for a result."""
POLLING_SECONDS = 5.0
"""How long a branch that keeps waking, and makes no call, can keep its run from parking."""
OUTSIDE_WAIT_SECONDS = 60.0
"""How long one wait outside any call, such as `asyncio.sleep`, can keep its run from parking."""
LOOK_AGAIN = 0.02


class Failure(NamedTuple):
    """An error that a call has raised."""

    kind: type[Exception]
    calls_before: int
    stack: Stack


class Branch(asyncio.Task[Any]):
    """An asyncio task of task code. Every wait for it goes through these methods, so it knows who is waiting."""

    def __init__(self, branches: "Branches", coroutine: Coroutine[Any, Any, Any], **options: Any) -> None:
        self.parent = current_branch()
        self.origin: Stack = self.parent.stack() if self.parent else ()
        """The stack of the code that started this branch."""
        self._branches = branches
        self._frames: list[Frame] = []
        self._waiters: list[Callable[..., object]] = []
        self._had_a_waiter = self._is_shielded = self._has_timed_out = False
        self._is_seen = False
        """True once task code has taken this branch's result, or has seen that it has one."""
        self._is_discarded = False
        """True if the branch was given up, ended, and was then cancelled. An await that only tidies up keeps it so."""
        self._was_in_background = False
        self.is_in_a_wait = False
        """True while the branch waits for a timer, a signal or a person. It stays true if it is cancelled there."""
        self.inline_call: LiveCall | None = None
        self._cancel_may_be_its_steps = False
        self._tracker = OriginTracker(coroutine)
        self._unwinder: Unwinder | None = None
        super().__init__(self._tracker if asyncio.iscoroutine(coroutine) else coroutine, **options)
        super().add_done_callback(Branch._end, context=Context())

    def get_coro(self) -> Any:
        return (self._unwinder or self._tracker).coroutine

    def unwind(self) -> None:
        """Makes sure that the cancellation which this branch is about to get ends it, whatever it catches."""
        if not self._unwinder:
            self._unwinder = self._tracker.coroutine = Unwinder(self._tracker.coroutine)
        self._unwinder.expect_cancellation()

    @types.coroutine
    def run_inline(self, call: LiveCall, work: Coroutine[Any, Any, None]) -> Generator[Any, None, None]:
        """Does a call's work in this branch. Like an asyncio task, it gives the work its own context variables."""
        resume, self.inline_call, call.work_task = copy_context().run, call, self
        try:
            awaited = resume(work.send, None)
            while True:
                try:
                    yield awaited
                except BaseException as error:
                    awaited = resume(work.throw, error)
                else:
                    awaited = resume(work.send, None)
        except StopIteration:
            pass
        finally:
            self.inline_call, self._cancel_may_be_its_steps = None, False
            while self.cancelling() and not call.abandoned:  # a `TaskGroup` in the step can leave a request behind
                self.uncancel()

    def stack(self) -> Stack:
        """Returns the stack of the code that started this branch, followed by that of the code now running in it."""
        running, known = running_frames(getattr(self.get_coro(), "cr_frame", None)), self._frames
        same = 0
        while same < min(len(running), len(known)) and known[same].live is running[same]:
            same += 1
        for ended in known[same:]:
            ended.end()
        known[same:] = map(Frame, running[same:])
        calls = self._branches.calls_made
        return self.origin + tuple(
            StackEntry(frame, live.f_lasti, live.f_lineno, calls) for frame, live in zip(known, running, strict=True)
        )

    def is_awaited_after(self, stack: Stack) -> bool:
        """Whether code on that stack keeps this branch in a variable, and awaits it on a later line."""
        for entry in stack:
            if entry.frame.is_authors and (frame := entry.frame.live):
                names = source_of(entry.frame.path).awaited_after(entry.line) & frame.f_locals.keys()
                if any(value is self for value in reachable_from(frame.f_locals[name] for name in names)):
                    return True
        return False

    def lineage(self) -> Iterator["Branch"]:
        branch: Branch | None = self
        while branch:
            yield branch
            branch = branch.parent

    def is_sibling_of(self, other: "Branch") -> bool:
        """Whether the two branches were started together, as by one `gather`."""
        calls_before = [branch.origin[-1].calls_before for branch in (self, other) if branch.origin]
        return self.parent is other.parent and len(set(calls_before)) <= 1

    @property
    def is_given_up(self) -> bool:
        """Whether its waiters have all left without seeing it end, as at the timeout of `asyncio.wait`."""
        return self._is_discarded or (self._had_a_waiter and not self._is_seen and not self.is_awaited)

    @property
    def is_awaited(self) -> bool:
        return any(map(_still_waits, self._waiters))

    @property
    def has_timed_out(self) -> bool:
        """Whether it was given up, other than by `FIRST_COMPLETED`, which passes over a pool's branches routinely."""
        return self._has_timed_out and self.is_given_up

    @property
    def outlives_a_cancellation(self) -> bool:
        """Whether the branch is given up, and only `asyncio.shield` has kept it going."""
        return self._is_shielded and self.is_given_up

    @property
    def was_dismissed(self) -> bool:
        """Whether it was dropped while waiting or in the background, like a reminder. Starting another is no retry."""
        return self.is_in_a_wait or self._was_in_background

    def cancel(self, msg: Any = None) -> bool:
        if call := self.inline_call:
            if inside_call.get() is call:  # a timeout within the step is no business of the task's
                return super().cancel(msg)
            self._cancel_may_be_its_steps, call.abandoned = not call.abandoned, True
        self._branches.has_cancelled = True
        self._was_in_background |= not self._had_a_waiter
        self._is_discarded |= super().done() and self.is_given_up
        return super().cancel(msg)

    def uncancel(self) -> int:
        """A cancellation that an inline step takes back was its own, as when a shared client has ended its timeout."""
        left = super().uncancel()
        if self.inline_call and self._cancel_may_be_its_steps and not left:
            self._cancel_may_be_its_steps = self.inline_call.abandoned = False
        return left

    def add_done_callback(self, fn: Callable[..., object], /, *, context: Context | None = None) -> None:
        if not (self.inline_call or _comes_from(fn, "_log_on_exception")):
            self._had_a_waiter = True
            self._waiters.append(fn)
            self._note_use()
        super().add_done_callback(fn, context=context or copy_context())

    def remove_done_callback(self, fn: Callable[..., object], /) -> int:
        if not super().done():
            self._waiters = [waiter for waiter in self._waiters if waiter != fn]
            if _comes_from(fn, "shield."):
                self._is_shielded = self._branches.has_cancelled = True
            self._has_timed_out = not _comes_from(fn, "_wait.") or bool(_enclosed_by(fn).get("timeout_handle"))
        return super().remove_done_callback(fn)

    def done(self) -> bool:
        if (is_done := super().done()) and self.is_given_up:
            caller = (frame := inspect.currentframe()) and frame.f_back
            if caller and not is_plumbing(caller):
                self._is_seen = not source_of(caller.f_code.co_filename).only_cancels_at(caller.f_lineno)
        return is_done

    def result(self) -> Any:
        self._is_seen |= super().done()
        self._note_use()
        return super().result()

    def __await__(self) -> Generator[Any, None, Any]:
        self._is_seen |= super().done()
        self._note_use()
        return super().__await__()

    def _note_use(self) -> None:
        if self._is_discarded and (user := current_branch()):
            path, line = site_of(user.stack())
            self._is_discarded = source_of(path).discards_at(line)

    def _end(self) -> None:
        self._branches.alive.discard(self)
        for frame in self._frames:
            frame.end()
        if self._unwinder:
            self._unwinder.close()


class Branches:
    def __init__(self, on_start: Callable[["CoroutineType[Any, Any, Any]"], None], package: str) -> None:
        """`package` is the top-level package of the task's code."""
        self.alive: set[Branch] = set()
        self.calls_made = 0
        self.spoke_at = 0
        """The value of `calls_made` at the task's latest message or action."""
        self.last_failure: Failure | None = None
        self.has_cancelled = False
        """True once the task has cancelled a wait for something that may go on regardless."""
        self.has_scheduled = False
        """True if a branch has put a callback in the event loop's queue since this was last cleared."""
        self._on_start = on_start
        self._package = package
        self._loop = asyncio.get_running_loop()
        self._outside = copy_context()
        self._is_watching = False
        self._turns = 0
        self._idle: tuple[int, float] = (-1, 0)
        self._waiting_since: dict[object, float] = {}

    def start(self, root: Coroutine[Any, Any, None], exited: OnExit) -> Branch:
        context = copy_context()
        context.run(on_exit.set, exited)
        context.run(task_owner.set, self)
        return self.create_task(root, loop=self._loop, context=context)

    def create_task(self, coroutine: Coroutine[Any, Any, Any], **options: Any) -> Branch:
        self.alive.add(branch := Branch(self, coroutine, **options))
        if isinstance(coroutine, CoroutineType) and branch.parent:
            self._on_start(coroutine)
        return branch

    def note_failure(self, error: Exception) -> None:
        branch = current_branch()
        self.last_failure = Failure(type(error), self.calls_made, branch.stack() if branch else ())

    def failure_since(self, calls_before: int) -> Failure | None:
        return self.last_failure if self.last_failure and self.last_failure.calls_before >= calls_before else None

    def when_settled(self, then: Callable[[], None]) -> None:
        """Calls `then` once no branch has a callback in the event loop's queue. A second request meanwhile is ignored.

        The queue is first in, first out. So they have settled if none has queued anything behind our own callback.
        """
        self._turns, self.has_scheduled = 0, True
        if not self._is_watching:
            callback_hook.acquire(self._loop)
            self._is_watching = True
            self._look_next_turn(then)

    def is_waiting_outside(self, run: str, look_again: Callable[[], None]) -> bool:
        """Whether a branch waits outside any call, and will soon go on. Parking would cancel it until the run wakes."""
        now = self._loop.time()
        if self._idle[0] != self.calls_made:
            self._idle = (self.calls_made, now)
        waits = [wait for branch in self.alive if (wait := outside_wait(branch, self._package))]
        self._waiting_since = {wait.awaited: self._waiting_since.get(wait.awaited, now) for wait in waits}
        for wait in waits:
            began = self._waiting_since[wait.awaited] - self._idle[1]
            if began < POLLING_SECONDS and max(began + wait.at_least, now - self._idle[1]) < OUTSIDE_WAIT_SECONDS:
                self._loop.call_later(LOOK_AGAIN, look_again)
                return True
        for site in {wait.site for wait in waits}:
            log.warning("%s parks while %s, line %d waits outside any call. Use run.sleep or a step", run, *site)
        return False

    def _look_next_turn(self, then: Callable[[], None]) -> None:
        self._loop.call_soon(self._look, then, context=self._outside)
        self._turns, self.has_scheduled = self._turns + 1, False

    def _look(self, then: Callable[[], None]) -> None:
        if self.has_scheduled and self._turns < SPINNING_AFTER:
            return self._look_next_turn(then)
        self._is_watching = False
        callback_hook.release(self._loop)
        then()


def current_branch() -> Branch | None:
    return task if isinstance(task := asyncio.current_task(), Branch) else None


def site_of(stack: Stack) -> Site:
    """Returns the innermost line of the stack that is in the author's code."""
    return next((entry.site for entry in reversed(stack) if entry.frame.is_authors), Site("", 0))


def _still_waits(callback: Callable[..., object]) -> bool:
    """Whether a callback still has a waiter. `gather`, `shield`, `as_completed` and groups leave theirs behind."""
    owner = getattr(callback, "__self__", None)
    if isinstance(owner, asyncio.TaskGroup):
        return not vars(owner).get("_aborting")
    if _comes_from(callback, "as_completed.", "_AsCompletedIterator."):
        finished = vars(owner)["_done"] if owner else _enclosed_by(callback)["done"]
        return bool(finished._getters)
    outer = _enclosed_by(callback).get("outer") if _comes_from(callback, "gather.", "shield.") else None
    return not (outer and outer.done() and (outer.cancelled() or outer.exception()))


def _enclosed_by(callback: Callable[..., object]) -> Mapping[str, Any]:
    return inspect.getclosurevars(callback).nonlocals


def _comes_from(callback: Callable[..., object], *names: str) -> bool:
    return getattr(callback, "__qualname__", "").startswith(names)
