"""The action protocol: how one write to the outside world is kept from happening twice.

The problem. A write and the record of it cannot commit together, because they are in different systems. If the process
dies between the two, or the answer is lost, nobody knows whether the money left. Sending again may pay twice, and
giving up may not pay at all.

The invariant. No attempt begins until the intent to make it is on disk. No second attempt begins while an earlier one
may have taken effect, unless the author has declared the action idempotent or a person has said that it did not. So
the record is never behind the world: it says done, not applied or failed where that is known, and otherwise unknown.

How it is kept. `ActionExecutor` loops over the action's state. One that is not applied passes its preconditions,
stores its intent with an idempotency key, and makes an attempt. An unknown one is looked up by that key, with
`check`. Finding nothing is believed only once `settle` seconds have passed since the attempt ended, since a request can
arrive after its sender has given up. Whatever code cannot settle blocks the run, and a person decides. Blocking is
never an exception that the task could catch, because a task would take that for a failure and pay another way.

The states, and the changes allowed between them, are in `state/actions.py`.
"""

import asyncio
import json
import logging
from collections.abc import Sized
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Number
from typing import Any

from handrail.runtime.base.clock import jump_since, origin_of
from handrail.runtime.base.test_hooks import notify_test_observer
from handrail.runtime.calls.actions.attempt import Attempt, AttemptResult, is_in_flight
from handrail.runtime.calls.actions.preconditions import RoleLost, require_roles_in, require_valid_approvals
from handrail.runtime.calls.actions.spec import Action, ActionEvent, ActionSpec
from handrail.runtime.calls.evidence import exit_evidence
from handrail.runtime.calls.invoke import Invocation, is_async, require_intact
from handrail.runtime.calls.observations import TIMEOUT, ask_outside, read_again, versions_now
from handrail.runtime.calls.retries import attempt_limit, charge, pause, schedule_pause, schedule_retry
from handrail.runtime.errors import NotApplied, Overtaken
from handrail.runtime.failures import task_frames
from handrail.runtime.replay.context import Mode
from handrail.runtime.replay.live_call import Blocked, LiveCall, Suspended
from handrail.runtime.state import actions as action_state
from handrail.runtime.state import cleanup, receipts
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.cleanup import ONLY_ATTEMPT
from handrail.storage.errors import StorageError
from handrail.storage.records.actions import ActionRecord, ActionState, SettledBy, UndoState
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause, State
from handrail.storage.tables import actions, events, observations, runs
from handrail.storage.transaction import Operation, Tx

log = logging.getLogger(__name__)

STALE_AFTER = 1.0
"""An intent whose commit took longer than this, and than the action's timeout, is taken back unsent."""
LINGER = 60.0
"""How long an attempt that could not be cancelled is waited for after its timeout, before a person is asked."""


async def act(spec: ActionSpec, call: LiveCall) -> None:
    await ActionExecutor(spec, call).carry_out()


class ActionExecutor:
    def __init__(self, spec: ActionSpec, call: LiveCall) -> None:
        self._spec = spec
        self._call = call
        self._clock = call.clock
        self._action_index = call.context.action_index
        self._action = action = self._action_index.action_for(call.record, spec.arguments())
        self._attempt: Attempt | None = None
        self._was_unknown = False
        self._own_attempt = 0
        action.can_settle = spec.idempotent or spec.check is not None
        if spec.undo and action.undo is UndoState.NONE:
            action.undo, action.review_roles = UndoState.READY, [each.roles for each in spec.approvals]
        # A command that failed may have done part of its work, and a thread may still be sending.
        if action.state is ActionState.FAILED or (action.state is ActionState.NOT_APPLIED and is_in_flight(action.key)):
            action_state.mark(action, ActionState.UNKNOWN)
        self._publish()

    async def carry_out(self) -> None:
        await (self._inspect() if self._call.context.mode is Mode.STOPPING else self._run())

    async def _run(self) -> None:
        call, action = self._call, self._action
        try:
            while call.record.sequence is None:
                if action.state in (ActionState.DONE, ActionState.SKIPPED):
                    await self._finish_as_recorded()
                elif action.state is ActionState.UNKNOWN:
                    await self._settle()
                elif not (action.settled_by is SettledBy.PERSON and await self._found_after_all()):
                    await self._send()
        finally:
            if self._attempt:
                self._leave(self._attempt)

    async def _inspect(self) -> None:
        """During a stop, an unknown action is looked up, and nothing is sent."""
        action, takeover = self._action, self._call.context.run.hold
        if action.state in (ActionState.DONE, ActionState.SKIPPED):
            return await self._finish_as_recorded()
        if action.state is ActionState.UNKNOWN:
            asked_at = self._clock.now()
            if not await self._look_up() and action.state is ActionState.UNKNOWN and self._is_settled_by(asked_at):
                await self._note_absent()
        is_ahead = action.reverses or not self._call.context.run.undo
        if action.state is ActionState.NOT_APPLIED and takeover and not takeover.handed_back and is_ahead:
            await self._await_a_person()  # so that the takeover's brief can name it, and the owner resolve it

    async def _finish_as_recorded(self) -> None:
        is_kept = self._action.occurrence is None  # no call owns the record, as after a rewind
        await self._finish((EventKind.ACTION_KEPT, {}) if is_kept else None)

    async def _send(self) -> None:
        call, action, record = self._call, self._action, self._call.record
        if call.context.run.undo and not action.reverses:
            raise Suspended
        self._was_unknown = action.state is ActionState.UNKNOWN
        if record.attempts >= attempt_limit(call, self._spec.attempts):
            if self._was_unknown:
                raise await self._unknown("attempts")
            raise self._attempts_spent()
        await pause(call)
        if (readings := await self._check_preconditions()) is None:
            return
        charge(call, is_new=not action.attempts)
        call.context.title.drop_inherited()
        call.writing, before = True, replace(action)
        try:
            if await self._store_intent(readings):
                await self._make_attempt()
        except RoleLost as lost:
            self._take_back(before)
            call.context.journal.steps_used -= not action.attempts
            raise Blocked(lost.reason) from None
        except Overtaken:
            action_state.mark_not_sent(action, before)
            action_state.mark_settled(action, ActionState.SKIPPED, SettledBy.MESSAGE)
            await self._finish((EventKind.ACTION_OVERTAKEN, {}))
        finally:
            call.writing = False

    def _attempts_spent(self) -> Blocked:
        return self._call.blocked(Cause.ATTEMPTS_SPENT, attempts=self._call.record.attempts, **self._action.error or {})

    async def _check_preconditions(self) -> list[Operation[None]] | None:
        """Checks that the action may be sent. Returns the writes of its readings, or None if it is not needed."""
        call, action, spec = self._call, self._action, self._spec
        if divergence := self._action_index.divergence():
            raise Blocked(divergence)
        if spec.ignored_edit:
            raise call.blocked(Cause.EDIT_IGNORED, **spec.ignored_edit)
        await self._require_release()
        await require_intact(call, spec.invocation.files)
        while True:
            while self._action_index.must_wait(action, call.alarm):
                await call.suspend(None)
                call.require_go()
            try:
                readings = await read_again(call, spec.watches)
            except Blocked as blocked:
                # The action's own attempt may have moved the object, so the run must not go back to the observation.
                if self._was_unknown and blocked.reason.cause is Cause.REALITY_CHANGED:
                    raise await self._unknown("moved") from None
                raise
            require_valid_approvals(call, spec.approvals)
            if spec.needed and not await ask_outside(call, "needed", self._invocation_of(spec.needed), _yes_or_no):
                if self._was_unknown:
                    raise await self._unknown("moved")
                action_state.mark_settled(action, ActionState.SKIPPED, SettledBy.NEEDED)
                await self._finish((EventKind.ACTION_NOT_NEEDED, {}), *readings)
                return None
            await self._require_confirmation()
            call.require_go()
            if not self._action_index.must_wait(action, call.alarm):
                return readings

    async def _require_confirmation(self) -> None:
        action = self._action
        is_cleared = self._was_unknown or (action.occurrence is not None and action.state is ActionState.NOT_APPLIED)
        if is_cleared:
            return
        if self._call.repeats:
            raise await self._await_a_person(**self._call.repeats[1].detail())
        if not self._action_index.might_repeat(action):
            return
        await asyncio.sleep(0)  # let other branches match their own kept actions first
        if self._action_index.might_repeat(action):
            raise await self._await_a_person()

    async def _require_release(self) -> None:
        """Blocks until the operator who handed the run back releases the action, which they may have done by hand."""
        takeover = self._call.context.run.hold
        if takeover and takeover.guards and self._action.released != takeover.id:
            if self._was_unknown:
                raise await self._unknown("handed_back")
            raise await self._await_a_person(owner=takeover.owner)

    async def _await_a_person(self, **detail: Any) -> Blocked:
        action, record = self._action, self._call.record
        action_state.mark_unconfirmed(action)
        action.code_digest, record.state, record.wake_at = self._call.context.run.code_digest, CallState.PENDING, None
        await self._save()
        detail |= {"attempts": action.attempts} if action.attempts else {}
        detail |= {"fork": True} if self._call.context.run.forked_from else {}
        if kept := self._action_index.might_repeat(action):
            detail |= {"kept": kept.name, "kept_arguments": kept.arguments}
        return self._call.blocked(Cause.UNCONFIRMED, key=action.key, arguments=action.arguments, **detail)

    async def _store_intent(self, readings: list[Operation[None]]) -> bool:
        """Commits the intent. Takes it back and returns False if the call was abandoned or its timeout has passed."""
        call, action, record, timeout = self._call, self._action, self._call.record, self._spec.invocation.timeout
        before = replace(action)
        record.state, record.started_at, record.wake_at = CallState.RUNNING, self._clock.now(), None
        record.attempts += 1
        record.detail = ONLY_ATTEMPT if self._spec.attempts == 1 else None
        must_end_at = None if timeout is None else self._clock.now() + timeout
        action_state.mark_sending(action, must_end_at, origin_of(self._clock))
        action.may_linger = self._spec.is_command or not is_async(self._spec.invocation.fn)
        action.code_digest, self._own_attempt = call.context.run.code_digest, action.attempts
        event = call.event(EventKind.ACTION_SENT, attempt=action.attempts, key=action.key, arguments=action.arguments)
        heard = None if self._was_unknown else self._spec.heard
        roles = partial(require_roles_in, call, self._spec.approvals)
        await call.save(roles, partial(action_state.store_intent, self._snapshot(), heard), *readings, event=event)
        # After a freeze or a slow commit, another worker may already have written this attempt off.
        is_stale = timeout is not None and self._clock.now() - record.started_at > max(timeout, STALE_AFTER)
        if not (call.abandoned or is_stale):
            return True
        self._take_back(before)
        await self._save((EventKind.ACTION_NOT_APPLIED, {"attempt": before.attempts + 1, "by": "pause"}))
        return False

    def _take_back(self, before: ActionRecord) -> None:
        """Takes back an intent whose attempt has not been made."""
        record = self._call.record
        record.state, record.attempts = CallState.PENDING, record.attempts - 1
        action_state.mark_not_sent(self._action, before)
        self._publish()

    async def _make_attempt(self) -> None:
        call, action, invocation = self._call, self._action, self._spec.invocation
        notify_test_observer("before", action.name)
        arguments = (self._action_argument(), *invocation.copies())
        ended = call.context.in_flight.begin(action.name, "action")
        attempt = self._attempt = Attempt(action.key, self._clock, invocation.fn, arguments, ended)
        if not await attempt.wait(action.ended_at):
            timed_out = TimeoutError(f"no result within {invocation.timeout:g} s")
            attempt.cancel(timed_out)
            if attempt.in_thread or not await attempt.wait(self._clock.now() + LINGER):
                action_state.mark(action, ActionState.UNKNOWN)
                action.error, call.record.state = invocation.describe(timed_out), CallState.PENDING
                return await self._save((EventKind.ACTION_UNKNOWN, {"attempt": action.attempts, **action.error}))
        notify_test_observer("after", action.name)
        await self._take_result(attempt)

    async def _take_result(self, attempt: Attempt) -> None:
        call, action, spec, result = self._call, self._action, self._spec, attempt.result
        assert result, "only an attempt that has ended has a result"
        self._attempt, error = None, result.error
        event = spec.record_result(action, result, self._clock, was_unknown=self._was_unknown)
        evidence = exit_evidence(call, error or result.value)
        call.record.state = CallState.PENDING
        if action.state is ActionState.DONE and action.error:
            # The run blocks, since a task that caught an error here might take it for a write that failed.
            await self._save(event)
            raise call.blocked(Cause.RECEIPT_UNSTORABLE, **action.error)
        if action.state is ActionState.DONE and action.undo and spec.watched:
            await self._save(event)  # the receipt must not wait for the reads
            action.versions_after = await self._versions_after()
            return await self._finish(None, *evidence, partial(action_state.store_versions, replace(action)))
        if action.state is ActionState.DONE:
            return await self._finish(event, *evidence)
        if error and not isinstance(error, NotApplied):
            log.warning("R%d: %r raised %s\n%s", action.run_id, action.name, type(error).__name__, task_frames(error))
        is_refused = isinstance(error, NotApplied) and not error.retry and action.state is ActionState.NOT_APPLIED
        if is_refused or action.state is ActionState.FAILED:
            return await self._finish(event, *evidence, failed=True)
        if isinstance(error, NotApplied) or spec.idempotent:
            schedule_retry(call, spec.attempts, error)
        await self._save(event)

    async def _versions_after(self) -> dict[str, str]:
        return await versions_now(self._call, self._spec.watched)

    async def _settle(self) -> None:
        call, action, spec = self._call, self._action, self._spec
        call.require_go(even_if_blocking=True)
        if action.alive and not self._attempt and not is_in_flight(action.key):  # storing its end failed
            self._allow_for_a_jump()
            action.alive, action.ended_at = False, max(action.ended_at or 0, self._clock.now())
        if action.occurrence is None:
            await self._save()
        asked_at, was_in_flight = self._clock.now(), bool(self._attempt) or is_in_flight(action.key)
        doubt = await self._look_up()
        if action.state is ActionState.DONE:
            return
        if was_in_flight:
            if self._attempt and await self._attempt.wait(self._clock.now() + LINGER):
                return await self._take_result(self._attempt)
            raise await self._unknown("alive")
        if spec.idempotent:
            return await self._send()
        if doubt or spec.settle is None or action.ended_at is None:
            raise await self._unknown(**doubt or {"why": "not_believed"})
        if self._is_settled_by(asked_at):
            return await self._note_absent()
        schedule_pause(call, action.ended_at + spec.settle)
        await self._save()
        await pause(call, even_if_blocking=True)

    def _is_settled_by(self, moment: float) -> bool:
        """Whether a look-up that was made at that moment, and found nothing, is to be believed."""
        self._allow_for_a_jump()
        ended_at, settle = self._action.ended_at, self._spec.settle
        return (
            not is_in_flight(self._action.key)
            and ended_at is not None
            and settle is not None
            and min(moment, self._clock.now()) >= ended_at + settle
        )

    def _allow_for_a_jump(self) -> None:
        """Moves the attempt's end forward if the clock has been set forward, since no real time has passed."""
        action, timeout = self._action, self._spec.invocation.timeout or 0
        if action.ended_at is not None and (jump := jump_since(self._clock, action.timed_by)):
            action.ended_at = min(action.ended_at + max(jump, 0), self._clock.now() + timeout)
            action.timed_by = origin_of(self._clock)

    async def _note_absent(self) -> None:
        action, record = self._action, self._call.record
        action_state.mark(action, ActionState.NOT_APPLIED)
        action.actor = ""  # the look-up covers every attempt, so no person's word is needed
        record.state, record.wake_at = CallState.PENDING, None
        await self._save((EventKind.ACTION_ABSENT, {"attempt": action.attempts}))

    async def _look_up(self) -> dict[str, str] | None:
        """Finishes the action if `check` finds its receipt. Returns why the look-up cannot say, or else None."""
        if self._spec.check is None:
            return {"why": "no_check"}
        invocation = self._invocation_of(self._spec.check, self._action_argument())
        try:
            found = await invocation.attempt(self._call)
            if found is None or found is False:
                return None
            if isinstance(found, Number | Sized) and not found:
                raise TypeError(f"it returned {found!r}, which could mean either. Return the receipt, or None")
        except Exception as error:
            return {"why": "check_failed", **invocation.describe(error)}
        await self._finish(self._spec.record_receipt(self._action, found, SettledBy.CHECK))
        return None

    async def _found_after_all(self) -> bool:
        """Looks up an action that a person has said is not done. A receipt outranks their word."""
        if self._action.attempts:
            await self._look_up()
        return self._action.state is ActionState.DONE

    async def _unknown(self, why: str, **detail: str) -> Blocked:
        self._call.record.state, self._call.record.wake_at = CallState.PENDING, None
        await self._save()
        return Blocked(cleanup.outcome_unknown(self._action, why, **detail))

    async def _save(self, event: ActionEvent | None = None) -> None:
        await self._call.save(event=self._event_row(event), regardless=self._storing())

    async def _finish(self, event: ActionEvent | None, *alongside: Operation[Any], failed: bool = False) -> None:
        call, action = self._call, self._action
        if action.settled_by.is_skip_by_code:
            call.record.detail = {"skipped": True}
        elif action.settled_by is SettledBy.PERSON:
            call.record.detail = {"attested": True}
        if action.state is ActionState.DONE:
            changed = partial(observations.mark_changed, run_id=action.run_id, action=action.name)
            alongside += tuple(partial(changed, name=watch.name) for watch in self._spec.changes)
        outcome = json.dumps(action.error) if failed else receipts.outcome_of(action)
        if call.repeats and action.state is ActionState.SKIPPED:  # the task goes on with the first receipt
            outcome = call.repeats[0].outcome or outcome
        stored = self._storing()
        await call.finish(outcome, *alongside, event=self._event_row(event), failed=failed, regardless=stored)

    def _storing(self) -> Operation[None]:
        return partial(action_state.store, self._snapshot(), self._call.context.run.claim, self._own_attempt)

    def _event_row(self, event: ActionEvent | None) -> tuple[Any, ...] | None:
        return self._call.event(event[0], **event[1]) if event else None

    def _snapshot(self) -> ActionRecord:
        self._action.occurrence, self._action.at = self._call.record.occurrence, self._clock.now()
        self._publish()
        return replace(self._action)

    def _publish(self) -> None:
        """Makes the action's state known to the run's other branches."""
        self._action_index.note(self._action)
        for watch in self._spec.changes:
            is_sent = self._action.state not in (ActionState.NOT_APPLIED, ActionState.UNCONFIRMED, ActionState.FAILED)
            (watch.changing.add if is_sent else watch.changing.discard)(self._call.key)

    def _action_argument(self) -> Action:
        versions = {watch.label: json.loads(watch.version) for watch in self._spec.watches}
        return Action(self._action.key, self._action.attempts, versions)

    def _invocation_of(self, fn: Any, *first: Any) -> Invocation:
        invocation = self._spec.invocation
        arguments, timeout = (*first, *invocation.copies()), invocation.timeout or TIMEOUT
        return Invocation(fn, arguments, timeout, also_secret=invocation.also_secret)

    def _leave(self, attempt: Attempt) -> None:
        """Cancels an attempt that the call is leaving behind, and stores its result whenever it ends."""

        def record(result: AttemptResult) -> None:
            with suppress(StorageError):  # the service has shut down, and the next start finds the outcome unknown
                stored = self._call.context.store.write(partial(self._store_late, result, self._clock.now()))
                stored.add_done_callback(asyncio.Future.exception)

        attempt.cancel(RuntimeError("it was cut off by a shutdown"))
        if attempt.result:
            record(attempt.result)
        attempt.on_result = record

    def _store_late(self, result: AttemptResult, now: float, tx: Tx) -> None:
        action = actions.get(tx, self._action.run_id, self._action.key)
        if result.error and action.attempts > self._own_attempt:  # another worker has made a later one
            return
        in_doubt = action.state in (ActionState.SENDING, ActionState.UNKNOWN)
        if action.state is ActionState.DONE or (result.error and not in_doubt):
            return action_state.end_attempt(tx, action, now)
        kind, detail = self._spec.record_result(action, result, self._clock, was_unknown=self._was_unknown)
        action_state.store_late(tx, action, now)
        events.append(tx, action.run_id, kind, now, detail, name=action.name, occurrence=action.occurrence or 0)
        run = runs.get(tx, action.run_id)
        if run.state is State.BLOCKED and run.reason and run.reason.detail.get("key") == action.key:
            run_state.carry_on(tx, run, now)


def _yes_or_no(answer: Any) -> bool:
    if not isinstance(answer, bool):
        raise TypeError(f"it must return True or False, not {type(answer).__name__}")
    return answer
