"""Makes the calls of a task, of an item of its batch or of its agent: each with that scope's watches and approvals."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from handrail.runtime.base.clock import Duration
from handrail.runtime.calls import arguments, closures, resources, reviews, stop_inspection, waits
from handrail.runtime.calls.actions import execute, preconditions
from handrail.runtime.calls.actions.spec import ActionSpec
from handrail.runtime.calls.approvals import Approval
from handrail.runtime.calls.arguments import call_name, check_count, check_role, seconds_if_given
from handrail.runtime.calls.fingerprints import may_hide_an_item
from handrail.runtime.calls.invoke import Invocation
from handrail.runtime.calls.scope import Scope
from handrail.runtime.calls.undo import Rollback
from handrail.runtime.ids import run_name
from handrail.runtime.replay.call_runner import CallRunner
from handrail.runtime.replay.context import Mode
from handrail.runtime.replay.dry_run import go_no_further
from handrail.runtime.replay.live_call import Work
from handrail.runtime.roles import REQUESTER, reviewing_role
from handrail.runtime.state import receipts
from handrail.runtime.state.cleanup import CallKey
from handrail.runtime.state.reviews import ReviewTerms
from handrail.runtime.state.runs import Ending
from handrail.runtime.values.codec import Codec, Unstorable, codec_for, result_codec
from handrail.runtime.values.contents import Content
from handrail.runtime.values.digests import digest_of
from handrail.storage.records.calls import CallKind, CallRecord
from handrail.storage.records.reviews import Pin
from handrail.storage.records.runs import Resumed


class Caller:
    def __init__(self, runner: CallRunner, scope: Scope) -> None:
        self.execution = runner.execution
        self.context = runner.execution.context
        self._runner = runner
        self.scope = scope

    def within(self, prefix: str, begin: Callable[[], None] | None = None, heard: int | None = None) -> "Caller":
        """Returns a caller for a nested scope. What is watched or approved in that scope counts only there."""
        outer = self.scope
        scope = Scope(
            outer.tracker, outer.prefix + prefix, outer, begin, heard, outer.edits, outer.fingerprinter, outer.rollback
        )
        return Caller(self._runner, scope)

    def call(
        self,
        kind: CallKind,
        name: str,
        digest: str,
        decode: Callable[[str], Any],
        work: Work,
        may_run_inline: bool = False,
        of: Invocation | None = None,
        on_result: Callable[[CallRecord], Awaitable[None]] | None = None,
    ) -> Awaitable[Any]:
        """`may_run_inline` is for an async step, which cancelling ends at once.

        `of` is given if the function is the author's, so that what it holds may tell which item the call is for.
        """
        if of and (kind is CallKind.ACT or may_hide_an_item(of.fn, of.args)):
            digest = self.scope.fingerprinter.add_to(digest, of.fn)
            work = partial(self.scope.fingerprinter.noting_changes, of.fn, work)
        work = self._with_checks(kind, work)
        name = self.scope.prefix + name
        return self._runner.call(kind, name, digest, decode, work, self.scope.on_record, may_run_inline, on_result)

    def roll_back(self, rollback: Rollback, task: Callable[[], Awaitable[Any]]) -> Awaitable[Ending]:
        self.scope.rollback = rollback
        return rollback.run(self._runner, task)

    def next_key(self, name: str) -> CallKey:
        """Returns the full name and the occurrence that the next call of this name will have."""
        full_name = self.scope.prefix + name
        return full_name, self.context.log.next_occurrence(full_name)

    def _with_checks(self, kind: CallKind, work: Work) -> Work:
        """Puts the checks for a resume or a resource before the call's work. Other modes replace the work."""
        scope, resumed = self.scope, self.context.run.resumed
        if self.context.mode is Mode.UNDOING and kind is CallKind.ACT:
            return work
        if self.context.mode is not Mode.LIVE:
            inspect = partial(stop_inspection.inspect, scope, work if kind is CallKind.ACT else None)
            return inspect if self.context.mode is Mode.STOPPING else go_no_further
        if kind is CallKind.UNDO:
            return work
        # An action reads the watched objects itself, once it knows whether its own attempt changed them.
        if resumed and kind not in (CallKind.ACT, CallKind.OBSERVE, CallKind.HAND_OVER):
            work = partial(preconditions.after_resume, scope.watches(), scope.approvals(), work)
        if resumed and resumed is Resumed.RUN and (ended := scope.no_longer_watched()):
            work = partial(preconditions.after_reading_ended, ended, work)
        if (leases := resources.around(self.execution)) and kind is not CallKind.HAND_OVER:
            work = partial(resources.with_resources, leases, work)
        return work

    async def act(
        self,
        name: str,
        digest: str,
        invocation: Invocation,
        shown: Callable[[], str],
        check: Callable[..., Any] | None,
        idempotent: bool,
        needed: Callable[..., Any] | None,
        changes: str | Iterable[str],
        attempts: int,
        settle: Duration | None,
        *,
        undo: Callable[..., Any] | None = None,
        undo_check: Callable[..., Any] | None = None,
        given: Sequence[Any] = (),
        is_authors: bool = False,
        is_command: bool = False,
        heard: int | None = None,
        decode: Callable[[Codec, str], Any] = receipts.decode,
    ) -> Any:
        """`given` is a command's words or a tool's arguments, which its invocation does not show."""
        check_count(name, "attempts", attempts)
        for what, fn, first in (
            ("fn", invocation.fn, ["action"]),
            ("check", check, ["action"]),
            ("needed", needed, []),
            ("undo", undo, ["action", "receipt"]),
            ("undo_check", undo_check, ["action"]),
        ):
            if fn is not None:
                arguments.check_signature(name, what, fn, first, len(invocation.args))
            if fn is not None and what.startswith("undo"):
                closures.check_variables(name, what, fn)
        if undo_check and not undo:
            raise TypeError(f"{name!r} has an undo_check and no undo. Give the function that reverses it too.")
        rollback = self.scope.rollback
        spec = ActionSpec(
            invocation=invocation,
            codec=result_codec(invocation.fn),
            arguments=shown,
            check=check,
            needed=needed,
            idempotent=idempotent and not rollback,  # an undo settles no doubt by sending again
            undo=undo,
            undo_check=undo_check,
            attempts=attempts,
            settle=seconds_if_given(settle, "settle"),
            watches=self.scope.watching(),
            changes=self.scope.named([changes] if isinstance(changes, str) else changes, f"changes of {name!r}"),
            approvals=self.scope.approvals(),
            ignored_edit=self.scope.edits.objection(self.scope.prefix, invocation.fn, given or invocation.args),
            on_change=partial(self.context.changes.warn, "action", self.scope.prefix + name, source=invocation.source),
            is_command=is_command,
            heard=heard,
        )
        work, of = partial(execute.act, spec), invocation if is_authors else None
        on_result = rollback.noting(spec, self.execution) if rollback else None
        receipt = await self.call(
            CallKind.ACT, name, digest, partial(decode, spec.codec), work, of=of, on_result=on_result
        )
        self.scope.end(spec.changes)
        return receipt

    async def review(
        self,
        name: str,
        content: Any,
        by: str,
        quorum: int = 1,
        allow_self: bool = False,
        expires: Duration | None = None,
        remind: Duration | None = None,
        *,
        editable: str | Iterable[str] = (),
        escalate_after: Duration | None = None,
        escalate_to: str | None = None,
        heard: int | None = None,
    ) -> Approval:
        name = call_name(name)
        check_role(by)
        check_count(name, "quorum", quorum)
        if by == REQUESTER and quorum > 1:
            raise ValueError(f"A run has one requester, so {name!r} could never get {quorum} approvals. Name a role.")
        lifetime = seconds_if_given(expires, "expires")
        delay = arguments.escalation_delay(name, by, escalate_after, escalate_to, lifetime)
        by = reviewing_role(by, self.context.run)
        if escalate_to == by:  # the operators stand in for the requester, and so are asked from the start
            escalate_to = delay = None
        try:
            stored = codec_for(Any).encode(content)
        except Unstorable as error:
            raise Unstorable(f"the content of the review {name!r} cannot be stored: {error}") from None
        try:
            given = Content(content, [editable] if isinstance(editable, str) else editable)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The content of the review {name!r} cannot be made editable: {error}.") from None
        watches = [watch for watch in self.scope.watches() if not watch.ended]
        pins = [Pin(name=w.name, occurrence=w.occurrence, version=json.loads(w.version)) for w in watches]
        terms = [self.scope.prefix + name, by, quorum, bool(allow_self)]
        digest = digest_of([run_name(self.context.run.id), self.context.input_digest, content, pins, terms])
        asked = ReviewTerms(
            content=stored,
            role=by,
            quorum=quorum,
            allow_self=allow_self,
            pins=pins,
            expires=lifetime,
            heard=heard,
            escalate_to=escalate_to or "",
            escalate_after=delay,
            editable=given.editable,
        )
        work = reviews.ReviewCall(asked, arguments.reminder_interval(remind), given)
        verdict, edited = await self.call(CallKind.REVIEW, name, digest, partial(reviews.decode, given), work)
        approval = Approval(verdict.id, verdict.digest, list(verdict.by), content=edited.content)
        if given.editable:
            self.scope.edits.add(approval, name, self.scope.prefix, given, edited)
        self.scope.granted[name] = preconditions.Granted(verdict, by, watches)
        return approval

    async def messages(self, heard: int, name: str = "(messages)") -> waits.Heard:
        """Returns the run's messages after the first `heard`."""
        work = partial(waits.listen, heard)
        found: waits.Heard = await self.call(CallKind.MESSAGES, name, "", waits.Heard.model_validate_json, work)
        return found

    @asynccontextmanager
    async def resource(self, resource: str) -> AsyncIterator[None]:
        resource = call_name(resource)
        if same := [lease for lease in resources.around(self.execution) if lease.resource == resource]:
            with resources.using(same):
                yield
            return
        name = resources.call_name_of(resource)
        with resources.leasing(self.execution, resource, self.next_key(name)):
            await self.call(CallKind.RESOURCE, name, "", json.loads, lambda call: call.finish("null"))
            yield
