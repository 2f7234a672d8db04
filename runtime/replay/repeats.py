"""Tells a second action, or a second wait, from the first one being asked for again."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from handrail.runtime.loop_hooks import agent_of
from handrail.runtime.names import may_concern_the_same
from handrail.runtime.replay.branches import Branch, Branches, current_branch, site_of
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
    is_cancelled: bool = False
    has_result: bool = False

    @classmethod
    def here(cls) -> "CallSite":
        branch = None if agent_of.get() else current_branch()  # a model repeats a call only on purpose
        return cls(branch, branch.stack() if branch else ())

    @property
    def lineage(self) -> list[Branch]:
        return list(self.branch.lineage()) if self.branch else []

    @property
    def was_cancelled(self) -> bool:
        return self.is_cancelled or any(branch.outlives_a_cancellation for branch in self.lineage)

    @property
    def is_wanted(self) -> bool:
        return not (self.is_cancelled or any(branch.is_given_up for branch in self.lineage))

    @property
    def is_result_taken(self) -> bool:
        """A branch that is only the call may have had the result, and have been left before anything read it."""
        return self.has_result and not (self.branch and self._is_all_of(self.branch) and not self.branch.is_seen)

    def _is_all_of(self, branch: Branch) -> bool:
        return not any(entry.frame.is_authors for entry in self.stack[len(branch.origin) :])

    def is_given_up_for(self, other: "CallSite") -> bool:
        """Whether the task has gone on to `other` without it, so that its result reaches nothing that counts."""
        theirs = other.lineage
        for branch in self.lineage:
            if any(branch.is_sibling_of(each) for each in theirs):
                break
            if branch.is_given_up:
                # A branch with code of its own may be making calls for its own sake.
                return self._is_all_of(branch) or site_of(self.stack) == site_of(other.stack)
        return False

    def retries(self, earlier: "CallSite") -> bool:
        """Whether the task has come here again because the block that made the earlier call raised."""
        shared = sum(one.frame is other.frame for one, other in zip(earlier.stack, self.stack, strict=False))
        if not shared:
            return False
        then, now = earlier.stack[shared - 1], self.stack[shared - 1]
        if then.calls_before == now.calls_before:
            return False
        for depth in range(shared, len(earlier.stack)):
            if earlier.stack[depth].frame.has_raised:
                path, line = site_of(earlier.stack[:depth])
                return not source_of(path).catches_only_decisions_at(line)
        return then.instruction == now.instruction and source_of(then.frame.path).retries_at(then.line)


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
        waiting = [site for site in self.sites if not site.is_cancelled]
        if self.is_withdrawn or any(site.branch is new.branch for site in waiting):
            return False
        return all(
            site.is_given_up_for(new)
            or (new.is_given_up_for(site) and site_of(new.stack) == site_of(site.stack))
            or (not site.is_result_taken and new.retries(site))
            for site in waiting
        )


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
            site.is_cancelled = self._branches.has_cancelled = True
            raise
        site.has_result = True
        if not site.was_cancelled:
            self._untaken_actions.pop(call, None)

    def to_join(self, kind: CallKind, name: str, digest: str, site: CallSite) -> SharedCall | None:
        """The equal call that the task stopped waiting for."""
        return next((call for call in self._equal.get((kind, name, digest), ()) if call.is_meant_by(site)), None)

    def retried_by(self, name: str, digest: str, site: CallSite) -> CallRecord | None:
        """The equal action that is done, in a block that has raised since and is now being tried again."""
        for call in reversed(self._equal.get((CallKind.ACT, name, digest), ())):
            is_done = call.record.state is CallState.DONE and not (call.record.detail or {}).get("skipped")
            if is_done and site.retries(call.sites[-1]):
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
