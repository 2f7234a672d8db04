"""The reversal of one action. It follows the protocol of `execute.py`, with other preconditions and no task to tell."""

import json
from dataclasses import replace
from typing import Any

from handrail.runtime.calls.actions.execute import ActionExecutor
from handrail.runtime.calls.actions.spec import Action, ActionEvent, ActionSpec
from handrail.runtime.calls.invoke import Invocation, require_intact
from handrail.runtime.calls.observations import Watch, ask_outside, moved
from handrail.runtime.replay.live_call import Blocked, LiveCall
from handrail.runtime.state import receipts
from handrail.runtime.values.codec import result_codec
from handrail.storage.records.actions import ActionRecord, SettledBy, UndoState
from handrail.storage.records.calls import CallState
from handrail.storage.records.runs import Cause
from handrail.storage.transaction import Operation


async def reverse(spec: ActionSpec, original: ActionRecord, own_versions: dict[str, str], call: LiveCall) -> None:
    """`own_versions` are those in which the undo's earlier reversals have left the watched objects. It adds to them."""
    await ReversalExecutor(spec, original, own_versions, call).carry_out()


class ReversalExecutor(ActionExecutor):
    def __init__(self, of: ActionSpec, original: ActionRecord, own_versions: dict[str, str], call: LiveCall) -> None:
        assert of.undo, "only an action that has an undo is reversed"
        arguments = (receipts.of_action(of.codec, original), *of.invocation.args)
        spec = replace(
            of,
            invocation=replace(of.invocation, fn=of.undo, args=arguments),
            codec=result_codec(of.undo),
            check=of.undo_check,
            idempotent=False,
            watches=of.watched,
            changes=[],
            undo=None,
        )
        super().__init__(spec, call)
        self._action.undo, self._action.reverses = UndoState.REVERSAL, original.key
        self._own_versions = own_versions
        # If an object that the action changed could not be read just after it, no version is known to be its own.
        unchanged = {watch.subject: watch.version for watch in of.watches if watch not in of.changes}
        self._expected = unchanged | original.versions_after
        self._found: dict[str, str] = {}

    async def _check_preconditions(self) -> list[Operation[None]]:
        call, action = self._call, self._action
        await self._require_release()
        await require_intact(call, self._spec.invocation.files)
        if action.settled_by is not SettledBy.PERSON:  # nobody has accepted what it found when it last blocked
            action.versions_after = {}
        for watch in self._spec.watches:
            outcome, version = await ask_outside(call, watch.name, watch.invocation, watch.reading_of)
            known = (self._expected, self._own_versions, action.versions_after)
            if all(versions.get(watch.subject) != version for versions in known):
                raise await self._moved(watch, outcome, version)
            self._found[watch.subject] = version
        call.require_go()
        return []

    async def _moved(self, watch: Watch, outcome: str, version: str) -> Blocked:
        action, expected = self._action, self._own_versions.get(watch.subject) or self._expected.get(watch.subject)
        action.settled_by, action.versions_after = SettledBy.NOBODY, action.versions_after | {watch.subject: version}
        self._call.record.state = CallState.PENDING
        await self._save()
        reason = moved(replace(watch, seen=outcome, version=expected or "null"), outcome, version, self._call)
        reason.detail |= {"key": action.key, "attempt": action.attempts}
        return Blocked(reason)

    async def _versions_after(self) -> dict[str, str]:
        after = await super()._versions_after()
        changed = {subject: version for subject, version in after.items() if version != self._found[subject]}
        self._own_versions.update(versions := self._action.versions_after | changed)
        return versions

    async def _finish(self, event: ActionEvent | None, *alongside: Operation[Any], failed: bool = False) -> None:
        if failed:
            await self._save(event)
            raise self._attempts_spent()
        await super()._finish(event, *alongside)

    def _attempts_spent(self) -> Blocked:
        action = self._action
        return self._call.blocked(Cause.UNDO_FAILED, key=action.key, attempt=action.attempts, **action.error or {})

    def _action_argument(self) -> Action:
        found = self._found or self._expected | self._own_versions
        versions = {watch.label: json.loads(found.get(watch.subject, "null")) for watch in self._spec.watches}
        return replace(super()._action_argument(), versions=versions)

    def _invocation_of(self, fn: Any, *first: Any) -> Invocation:
        """`undo_check` is not given the receipt."""
        invocation = super()._invocation_of(fn, *first)
        return replace(invocation, args=(*first, *invocation.args[len(first) + 1 :]))
