"""Tells a second action, or a second wait, from the first one being asked for again."""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile

from handrail.runtime.errors import Expired, Rejected
from handrail.runtime.loop_hooks import agent_of
from handrail.runtime.names import may_concern_the_same
from handrail.runtime.replay.branches import Branch, Branches, current_branch, site_of
from handrail.runtime.replay.loops import expects_a_decision_at, goes_through_items_at, retries_at
from handrail.runtime.replay.stacks import Stack
from handrail.runtime.task_source import source_of
from handrail.storage.records import CallKind, CallRecord, CallState

JOINED = (CallKind.ACT, CallKind.WAIT_FOR, CallKind.ASK)
"""Asking for one of these twice would repeat a write, or lose what a person or a program has sent."""
REMEMBERED = 20
"""Of equal calls whose results the task has had."""


@dataclass(eq=False)
class CallSite:
    """The place in the task that made a call."""

    branch: Branch | None
    stack: Stack
    got_cancelled: bool = False
    has_result: bool = False

    @classmethod
    def here(cls) -> "CallSite":
        branch = None if agent_of.get() else current_branch()  # a model repeats a call only on purpose
        return cls(branch, branch.stack() if branch else ())

    @property
    def lineage(self) -> list[Branch]:
        return list(self.branch.lineage()) if self.branch else []

    @property
    def is_cancelled(self) -> bool:
        """A cancellation takes a turn of the loop to arrive, in which the task may have made its next call."""
        return self.got_cancelled or bool(self.branch and self.branch.cancelling() and not self.has_result)

    @property
    def was_cancelled(self) -> bool:
        return self.is_cancelled or any(branch.outlives_a_cancellation for branch in self.lineage)

    @property
    def is_wanted(self) -> bool:
        return not (self.is_cancelled or any(branch.is_given_up for branch in self.lineage))

    def is_replaced_by(self, new: "CallSite", kind: CallKind) -> bool:
        """Whether the task waits for `new` in its place, so that its own result reaches nothing that counts."""
        left = next((branch for branch in self._branches_apart_from(new) if branch.is_given_up), None)
        if not left or not all(branch.is_awaited or branch.has_timed_out for branch in new._branches_apart_from(self)):
            return False
        own_code = [entry.site for entry in self.stack[len(left.origin) :] if entry.frame.is_authors]
        if all(source_of(path).only_returns_at(line) for path, line in own_code):
            return True
        if self.has_result and (kind is not CallKind.ACT or self._was_dismissed_before(new)):
            return False  # its helper has had the result, and may have acted on it
        return (left.has_timed_out and kind is CallKind.ACT) or site_of(self.stack) == site_of(new.stack)

    def is_overtaken_by(self, earlier: "CallSite") -> bool:
        """Whether it is a try that timed out, and has come to its call only after a later try."""
        is_late = any(branch.has_timed_out for branch in self._branches_apart_from(earlier))
        return is_late and site_of(self.stack) == site_of(earlier.stack)

    def is_for_the_next_item(self, earlier: "CallSite", *, to_the_end: bool = False) -> bool:
        shared = self._frames_shared_with(earlier)
        return bool(shared) and goes_through_items_at(earlier.stack[shared - 1].site, to_the_end=to_the_end)

    def retries(self, earlier: "CallSite", branches: Branches) -> bool:
        """Whether the task has come here again because the block that made the earlier call raised."""
        shared = self._frames_shared_with(earlier)
        if not shared or site_of(self.stack) != site_of(earlier.stack) or earlier._was_dismissed_before(self):
            return False
        then, now = earlier.stack[shared - 1], self.stack[shared - 1]
        if then.calls_before == now.calls_before:
            return False
        failed_at, failure = branches.failure
        has_failed = failed_at >= earlier.stack[-1].calls_before
        has_been_refused = has_failed and issubclass(failure, Expired | Rejected)
        if has_been_refused and any(expects_a_decision_at(entry.site) for entry in earlier.stack):
            return False
        if any(entry.frame.has_raised for entry in earlier.stack[shared:]):
            return not self.is_for_the_next_item(earlier, to_the_end=True)
        if then.instruction == now.instruction:
            return retries_at(then.site, after_a_failure=has_failed)
        is_recursive = then.site == site_of(earlier.stack) and len(self.stack) > len(earlier.stack)
        return is_recursive and sys.exception() is not None

    def _frames_shared_with(self, other: "CallSite") -> int:
        return sum(one.frame is two.frame for one, two in zip(self.stack, other.stack, strict=False))

    def _branches_apart_from(self, other: "CallSite") -> list[Branch]:
        """Innermost first, up to those that were started together with one of the other's."""
        theirs = other.lineage
        return list(takewhile(lambda branch: not any(map(branch.is_sibling_of, theirs)), self.lineage))

    def _was_dismissed_before(self, new: "CallSite") -> bool:
        return any(branch.was_dismissed for branch in self._branches_apart_from(new))


@dataclass(eq=False)
class SharedCall:
    """One entry of the replay log, with each place that has asked for it."""

    record: CallRecord
    sites: list[CallSite] = field(default_factory=list)
    one_at_a_time: asyncio.Lock = field(default_factory=asyncio.Lock)
    worker: asyncio.Task[None] | None = None
    """An action's goes on when its caller is cancelled."""
    repeats: CallRecord | None = None
    """The action that this one would do again."""

    @property
    def is_withdrawn(self) -> bool:
        """It is a wait that was cancelled before anything had come for it."""
        has_nothing = self.record.kind is not CallKind.ACT and self.record.state is not CallState.DONE
        return has_nothing and all(site.is_cancelled for site in self.sites)

    def is_meant_by(self, new: CallSite) -> bool:
        kind, waiting = self.record.kind, [site for site in self.sites if not site.is_cancelled]
        has_raised = self.record.state is CallState.FAILED and any(site.has_result for site in self.sites)
        if self.is_withdrawn or has_raised or any(site.branch is new.branch for site in waiting):
            return False
        # An answer is about its item. So is an action that has gone through.
        if kind is CallKind.ASK and new.is_for_the_next_item(self.sites[-1]):
            return False
        if kind is CallKind.ACT and any(
            site.has_result and new.is_for_the_next_item(site, to_the_end=True) for site in waiting
        ):
            return False
        return all(site.is_replaced_by(new, kind) or new.is_overtaken_by(site) for site in waiting)


class Repeats:
    def __init__(self, branches: Branches) -> None:
        self._branches = branches
        self._equal: dict[tuple[CallKind, str, str], list[SharedCall]] = defaultdict(list)
        self._untaken_actions: dict[SharedCall, None] = {}
        """Those carried out in this execution, until their results reach the task."""

    def add(self, name: str, call: SharedCall) -> None:
        equal = self._equal[call.record.kind, name, call.record.digest]
        equal.append(call)
        if call.record.kind is CallKind.ACT and call.record.sequence is None:
            self._untaken_actions[call] = None
        for old in equal[:-REMEMBERED]:
            if old.is_withdrawn or any(site.has_result for site in old.sites):
                equal.remove(old)

    @contextmanager
    def asking(self, call: SharedCall, site: CallSite) -> Iterator[None]:
        call.sites.append(site)
        try:
            yield
        except asyncio.CancelledError:
            site.got_cancelled = self._branches.has_cancelled = True
            raise
        site.has_result = True
        if not site.was_cancelled:
            self._untaken_actions.pop(call, None)

    def to_join(self, kind: CallKind, name: str, digest: str, site: CallSite) -> SharedCall | None:
        """The equal call that the task stopped waiting for."""
        return next((call for call in self._equal.get((kind, name, digest), ()) if call.is_meant_by(site)), None)

    def asks_about_another_item(self, name: str, digest: str, site: CallSite) -> bool:
        """In the words of an earlier question, whose late answer may be kept."""
        earlier = self._equal.get((CallKind.ASK, name, digest), [])[-1:]
        return any(site.is_for_the_next_item(call.sites[-1]) for call in earlier)

    def retried_by(self, name: str, digest: str, site: CallSite) -> CallRecord | None:
        """The equal action that is done, in a block that has raised since and is now being tried again."""
        for call in reversed(self._equal.get((CallKind.ACT, name, digest), ())):
            is_done = call.record.state is CallState.DONE and not (call.record.detail or {}).get("skipped")
            if is_done and site.retries(call.sites[-1], self._branches):
                return call.record
        return None

    def cancelled_in_flight(self, name: str) -> list[SharedCall]:
        """The actions that the task takes for not done, though they were sent. Other items' are left out."""
        if not self._branches.has_cancelled:
            return []
        sent = (call for call in self._untaken_actions if call.record.attempts)
        related = (call for call in sent if may_concern_the_same(name, call.record.name))
        return [call for call in related if all(site.was_cancelled for site in call.sites)]

    def in_background(self) -> list[SharedCall]:
        """The unfinished actions that the task has started, and has never given up."""
        unfinished = (call for call in self._untaken_actions if call.record.sequence is None)
        return [call for call in unfinished if any(site.is_wanted for site in call.sites)]

    def untaken_inputs(self) -> list[CallRecord]:
        """The signals and answers that are on record, and that the task has not had."""
        inputs = (call for equal in self._equal.values() for call in equal if call.record.kind is not CallKind.ACT)
        here = CallSite.here()
        return [call.record for call in inputs if call.record.state is CallState.DONE and call.is_meant_by(here)]
