"""Decides whether a call is new, or is an earlier action or wait that the task is asking for again.

Task code often wraps a call in a timeout and a retry. The timeout cancels only the waiting: the refund that was sent
goes on. If the retry counted as a new call, it would get a new idempotency key and pay twice, and a retried wait would
lose the answer that came for the first. So an equal call joins the earlier one if the task has stopped waiting for it.
If the earlier action is done and an error has led back to its line, a person is asked before it is sent again. Two
equal calls can also be meant, as in a loop over items, so the decision rests on the call's stack, branch and source.
"""

import asyncio
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile

from handrail.runtime.base.loop_hooks import agent_of
from handrail.runtime.base.names import may_concern_the_same
from handrail.runtime.errors import Expired, Rejected
from handrail.runtime.replay.branches import Branch, Branches, Failure, current_branch, site_of
from handrail.runtime.replay.fingerprints import of_arguments
from handrail.runtime.replay.loops import expects_a_decision_at, goes_through_items_at, retries_at
from handrail.runtime.replay.stacks import Stack
from handrail.runtime.replay.task_source import source_of
from handrail.storage.records.calls import CallKind, CallRecord, CallState

REMEMBERED = 20
"""How many of the latest equal calls are kept after the task has had their results or withdrawn them."""


@dataclass(eq=False)
class CallSite:
    """The place in the task that made a call."""

    branch: Branch | None
    stack: Stack
    cancellations_before: int
    """The branch's count of cancellations before the call, which is not 0 for a call in a `finally` after one."""
    got_cancelled: bool = False
    has_result: bool = False

    @classmethod
    def here(cls) -> "CallSite":
        branch = None if agent_of.get() else current_branch()  # a model repeats a call only on purpose
        return cls(branch, branch.stack(), branch.cancelling()) if branch else cls(None, (), 0)

    @property
    def calls_before(self) -> int:
        return self.stack[-1].calls_before if self.stack else 0

    @property
    def lineage(self) -> list[Branch]:
        return list(self.branch.lineage()) if self.branch else []

    @property
    def is_cancelled(self) -> bool:
        """Whether the call is cancelled or about to be. The task may make its next call before the cancel arrives."""
        is_on_its_way = self.branch and self.branch.cancelling() > self.cancellations_before
        return self.got_cancelled or bool(is_on_its_way and not self.has_result)

    @property
    def is_wanted(self) -> bool:
        return not (self.is_cancelled or any(branch.is_given_up for branch in self.lineage))

    def was_cancelled_before(self, stack: Stack) -> bool:
        """Whether the call was cancelled, or is kept going only by a shield and `stack` will not await it later."""
        shielded = (branch for branch in self.lineage if branch.outlives_a_cancellation)
        return self.is_cancelled or any(not branch.is_awaited_after(stack) for branch in shielded)

    def left_for(self, new: "CallSite") -> Branch | None:
        """Returns the branch of this call that the task has given up, if the task now waits for `new` instead."""
        left = next((branch for branch in self._branches_apart_from(new) if branch.is_given_up), None)
        if not left or not all(branch.is_awaited or branch.has_timed_out for branch in new._branches_apart_from(self)):
            return None
        return left if self.is_on_the_line_of(new) or not left.is_awaited_after(new.stack) else None

    def is_replaced_by(self, new: "CallSite", kind: CallKind) -> bool:
        """Whether `new` takes this call's place, because the task will do nothing with this call's result."""
        if not (left := self.left_for(new)):
            return False
        own_code = [entry.site for entry in self.stack[len(left.origin) :] if entry.frame.is_authors]
        if all(source_of(path).only_returns_at(line) for path, line in own_code):
            return True
        if kind is CallKind.ACT and left.has_timed_out and not self._was_dismissed_before(new):
            return True
        return self.is_on_the_line_of(new) and not self.has_result  # a helper may have acted on its result

    def is_overtaken_by(self, earlier: "CallSite") -> bool:
        """Whether this is a try that timed out, and reached its call only after a later try had made `earlier`."""
        is_late = any(branch.has_timed_out for branch in self._branches_apart_from(earlier))
        return is_late and self.is_on_the_line_of(earlier)

    def is_on_the_line_of(self, other: "CallSite") -> bool:
        return site_of(self.stack) == site_of(other.stack)

    def is_for_the_next_item(self, earlier: "CallSite", *, to_the_end: bool = False) -> bool:
        shared = self._frames_shared_with(earlier)
        return bool(shared) and goes_through_items_at(earlier.stack[shared - 1].site, to_the_end=to_the_end)

    def retries(self, earlier: "CallSite", failure: Failure | None) -> bool:
        """Whether the task has come here again because the block that made the earlier call raised, or was left."""
        shared = self._frames_shared_with(earlier)
        if not shared or not self.is_on_the_line_of(earlier) or earlier._was_dismissed_before(self):
            return False
        then, now = earlier.stack[shared - 1], self.stack[shared - 1]
        if then.calls_before == now.calls_before or _is_expected(failure):
            return False
        if earlier.left_for(self) or any(entry.frame.has_raised for entry in earlier.stack[shared:]):
            return not self.is_for_the_next_item(earlier, to_the_end=True)
        if then.instruction == now.instruction:
            failed_lines = (entry.line for entry in (failure.stack if failure else ()) if entry.frame is then.frame)
            return retries_at(then.site, next(failed_lines, None))
        is_recursive = then.site == site_of(earlier.stack) and len(self.stack) > len(earlier.stack)
        return is_recursive and sys.exception() is not None

    def _frames_shared_with(self, other: "CallSite") -> int:
        return sum(one.frame is two.frame for one, two in zip(self.stack, other.stack, strict=False))

    def _branches_apart_from(self, other: "CallSite") -> list[Branch]:
        """Returns this call's branches, innermost first, up to one that was started together with one of `other`'s."""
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
    work_task: asyncio.Task[None] | None = None
    """The asyncio task that does the call's work. For an action, it goes on when the caller is cancelled."""
    repeats: CallRecord | None = None
    """The done action that this call would repeat."""

    @property
    def is_withdrawn(self) -> bool:
        """Whether this is a wait that was cancelled before anything had come for it."""
        has_nothing = self.record.kind is not CallKind.ACT and self.record.state is not CallState.DONE
        return has_nothing and all(site.is_cancelled for site in self.sites)

    def is_meant_by(self, new: CallSite, branches: Branches) -> bool:
        """Whether the equal call made at `new` asks for this one again, and so must join it."""
        kind, waiting = self.record.kind, [site for site in self.sites if not site.is_cancelled]
        if self.is_withdrawn or any(site.branch is new.branch for site in waiting):
            return False
        if kind is CallKind.ASK and self.is_about_something_else(new, branches):
            return False
        if kind is CallKind.ACT and new.is_for_the_next_item(self.sites[-1], to_the_end=True):
            return False
        # The call may have ended in a `gather` or group that then raised. Only a done action is joined after that.
        failure = branches.failure_since(self.sites[-1].calls_before)
        if failure and any(site.has_result for site in self.sites):
            is_retried = kind is CallKind.ACT and self.record.state is CallState.DONE and not _is_expected(failure)
            if not is_retried:
                return False
        return all(site.is_replaced_by(new, kind) or new.is_overtaken_by(site) for site in waiting)

    def is_about_something_else(self, new: CallSite, branches: Branches) -> bool:
        """Whether the same question is now about another item, or about what the task has said or done since."""
        return branches.spoke_at > self.sites[-1].calls_before or new.is_for_the_next_item(self.sites[-1])


class Repeats:
    def __init__(self, branches: Branches) -> None:
        self._branches = branches
        self._equal: dict[tuple[CallKind, str, str], list[SharedCall]] = defaultdict(list)
        self._untaken_actions: dict[SharedCall, None] = {}
        """The actions carried out in this execution whose results have not reached the task."""

    def add(self, name: str, call: SharedCall) -> None:
        equal = self._equal[call.record.kind, name, of_arguments(call.record.digest)]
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
        if not site.was_cancelled_before(()):
            self._untaken_actions.pop(call, None)

    def to_join(self, kind: CallKind, name: str, digest: str, site: CallSite) -> SharedCall | None:
        """Returns the equal call that the task stopped waiting for and is now asking for again, if there is one."""
        return next(
            (call for call in self._equal_to(kind, name, digest) if call.is_meant_by(site, self._branches)), None
        )

    def _equal_to(self, kind: CallKind, name: str, digest: str) -> list[SharedCall]:
        """Fingerprints do not count, since a retry may hold a new token, or be one of a loop over servers."""
        return self._equal.get((kind, name, of_arguments(digest)), [])

    def asks_about_something_else(self, name: str, digest: str, site: CallSite) -> bool:
        """Whether an earlier question had these words but another subject, so that its late answer must be dropped."""
        earlier = self._equal_to(CallKind.ASK, name, digest)[-1:]
        return any(call.is_about_something_else(site, self._branches) for call in earlier)

    def retried_by(self, name: str, digest: str, site: CallSite) -> CallRecord | None:
        """Returns the equal action that is done, if its block has raised since and is now being tried again."""
        for call in self._equal_to(CallKind.ACT, name, digest)[-1:]:
            is_done = call.record.state is CallState.DONE and not (call.record.detail or {}).get("skipped")
            if is_done and site.retries(call.sites[-1], self._branches.failure_since(call.sites[-1].calls_before)):
                return call.record
        return None

    def cancelled_in_flight(self, name: str) -> list[SharedCall]:
        """Returns the sent actions that the task takes for not done, except those of other batch items."""
        if not self._branches.has_cancelled:
            return []
        sent = (call for call in self._untaken_actions if call.record.attempts)
        related = (call for call in sent if may_concern_the_same(name, call.record.name))
        stack = CallSite.here().stack if self._untaken_actions else ()
        return [call for call in related if all(site.was_cancelled_before(stack) for site in call.sites)]

    def in_background(self) -> list[SharedCall]:
        """Returns the unfinished actions that the task has started and never given up."""
        unfinished = (call for call in self._untaken_actions if call.record.sequence is None)
        return [call for call in unfinished if any(site.is_wanted for site in call.sites)]

    def untaken_signals(self) -> list[CallRecord]:
        """Returns the waits whose signal is on record, but has not reached the task."""
        waits = (call for equal in self._equal.values() for call in equal if call.record.kind is CallKind.WAIT_FOR)
        here, ended = CallSite.here(), (call for call in waits if call.record.state is CallState.DONE)
        return [call.record for call in ended if call.is_meant_by(here, self._branches)]


def _is_expected(failure: Failure | None) -> bool:
    """Whether the task catches this rejection or expiry by name. Going round again is then no retry."""
    if not failure or not issubclass(failure.kind, Expired | Rejected):
        return False
    return any(expects_a_decision_at(entry.site) for entry in failure.stack if entry.frame.is_authors)
