"""The asyncio tasks that task code runs in: whether any can run, and whether anything still waits for each."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Coroutine, Generator, Iterator, Mapping
from contextvars import Context, copy_context
from types import CoroutineType
from typing import Any, NamedTuple

from handrail.runtime.base.loop_hooks import CallbackWatch, task_owner
from handrail.runtime.replay.references import reachable_from
from handrail.runtime.replay.stacks import (
    Frame,
    Stack,
    StackEntry,
    TrackingOrigins,
    is_plumbing,
    outside_wait,
    running_frames,
)
from handrail.runtime.replay.task_source import Site, source_of

log = logging.getLogger(__name__)

SPINNING_AFTER = 1000
"""Turns of the event loop without a call. Such a branch may be polling for the very result that is being held back."""
POLLING_SECONDS = 5.0
"""How long a branch that keeps waking, and makes no call, keeps its run from parking."""
OUTSIDE_WAIT_SECONDS = 60.0
"""How long a single wait for something else does."""
LOOK_AGAIN = 0.02


class Failure(NamedTuple):
    """An error that a call has raised."""

    kind: type[Exception]
    calls_before: int
    stack: Stack


class Branch(asyncio.Task[Any]):
    """Every way of waiting for a task goes through these methods, so it knows when the last waiter has left."""

    def __init__(self, branches: "Branches", coroutine: Coroutine[Any, Any, Any], **options: Any) -> None:
        self.parent = current_branch()
        self.origin: Stack = self.parent.stack() if self.parent else ()
        """Where it was started."""
        self._branches = branches
        self._frames: list[Frame] = []
        self._waiters: list[Callable[..., object]] = []
        self._had_a_waiter = self._is_shielded = self._has_timed_out = False
        self._is_seen = False
        """The task has looked at its result, or at least seen that it has one."""
        self._is_discarded = False
        """It was given up, ended, and has been cancelled since. Awaiting it only to tidy up does not change that."""
        self._was_in_background = False
        self.is_in_a_wait = False
        """For a timer, a signal or a person. It stays so if it is cancelled there."""
        self._coroutine = coroutine
        super().__init__(TrackingOrigins(coroutine) if asyncio.iscoroutine(coroutine) else coroutine, **options)
        super().add_done_callback(Branch._end, context=Context())

    def get_coro(self) -> Coroutine[Any, Any, Any]:
        return self._coroutine

    def stack(self) -> Stack:
        """Of the code that is running in it now, and before that of the code that started it."""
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
        """Whether that code still holds it in a variable, and comes back to it further down."""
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
        """Whether they were started together, as by one `gather`."""
        calls_before = [branch.origin[-1].calls_before for branch in (self, other) if branch.origin]
        return self.parent is other.parent and len(set(calls_before)) <= 1

    @property
    def is_given_up(self) -> bool:
        """Something waited for it and has stopped, as at the timeout of `asyncio.wait`, without seeing it end."""
        return self._is_discarded or (self._had_a_waiter and not self._is_seen and not self.is_awaited)

    @property
    def is_awaited(self) -> bool:
        return any(map(_still_waits, self._waiters))

    @property
    def has_timed_out(self) -> bool:
        """It was not merely passed over by `FIRST_COMPLETED`, as each worker of a pool is again and again."""
        return self._has_timed_out and self.is_given_up

    @property
    def outlives_a_cancellation(self) -> bool:
        """It is given up, and only `asyncio.shield` has kept it going."""
        return self._is_shielded and self.is_given_up

    @property
    def was_dismissed(self) -> bool:
        """It was left with no work under way, as a reminder or a heartbeat is. Starting another is no retry."""
        return self.is_in_a_wait or self._was_in_background

    def cancel(self, msg: Any = None) -> bool:
        self._branches.has_cancelled = True
        self._was_in_background |= not self._had_a_waiter
        self._is_discarded |= super().done() and self.is_given_up
        return super().cancel(msg)

    def add_done_callback(self, fn: Callable[..., object], /, *, context: Context | None = None) -> None:
        if not _comes_from(fn, "_log_on_exception"):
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


class Branches:
    """Those of one execution."""

    def __init__(self, on_start: Callable[["CoroutineType[Any, Any, Any]"], None], package: str) -> None:
        """`package` is the one that the task is in."""
        self.alive: set[Branch] = set()
        self.calls_made = 0
        self.spoke_at = 0
        """How many calls had been made by the latest message or action."""
        self.failure: Failure | None = None
        """The latest."""
        self.has_cancelled = False
        """The task has cancelled a wait for something that may go on regardless."""
        self.has_scheduled = False
        """A callback of theirs has joined the event loop's queue since this was last cleared."""
        self._on_start = on_start
        self._package = package
        self._loop = asyncio.get_running_loop()
        self._outside = copy_context()
        self._watch: CallbackWatch | None = None
        self._turns = 0
        self._idle: tuple[int, float] = (-1, 0)
        self._waiting_since: dict[object, float] = {}

    def start(self, root: Coroutine[Any, Any, None]) -> Branch:
        context = copy_context()
        context.run(task_owner.set, self)
        return self.create_task(root, loop=self._loop, context=context)

    def create_task(self, coroutine: Coroutine[Any, Any, Any], **options: Any) -> Branch:
        self.alive.add(branch := Branch(self, coroutine, **options))
        if isinstance(coroutine, CoroutineType) and branch.parent:
            self._on_start(coroutine)
        return branch

    def note_failure(self, error: Exception) -> None:
        branch = current_branch()
        self.failure = Failure(type(error), self.calls_made, branch.stack() if branch else ())

    def failure_since(self, calls_before: int) -> Failure | None:
        return self.failure if self.failure and self.failure.calls_before >= calls_before else None

    def when_settled(self, then: Callable[[], None]) -> None:
        """Calls it once none of them has a callback in the event loop's queue. Asking again meanwhile changes nothing.

        The queue is first in, first out. So if nothing of theirs has joined it behind our own callback, it is so.
        """
        self._turns, self.has_scheduled = 0, True
        if self._watch is None:
            self._watch = CallbackWatch(self._loop)
            self._look_next_turn(then)

    def is_waiting_outside(self, run: str, look_again: Callable[[], None]) -> bool:
        """Whether one will go on by itself. Parking would cancel it, and it would start again only with the run."""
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
        if watch := self._watch:
            self._watch = None
            watch.end()
        then()


def current_branch() -> Branch | None:
    return task if isinstance(task := asyncio.current_task(), Branch) else None


def site_of(stack: Stack) -> Site:
    """The innermost line of the author's."""
    return next((entry.site for entry in reversed(stack) if entry.frame.is_authors), Site("", 0))


def _still_waits(callback: Callable[..., object]) -> bool:
    """`gather`, `shield`, `as_completed` and a group leave their callbacks behind when their caller has gone on."""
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
