"""Matches an execution's calls to the run's action records, and finds those that stand in a new action's way."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from uuid import uuid4

from handrail.runtime.base.clock import Alarm
from handrail.runtime.base.names import AGAIN, may_concern_the_same, without_items
from handrail.runtime.replay.fingerprints import is_same_call, of_arguments
from handrail.runtime.state import actions as action_state
from handrail.runtime.state.cleanup import CallKey
from handrail.storage.records.actions import ActionRecord, ActionState, UndoState
from handrail.storage.records.calls import CallKind, CallRecord
from handrail.storage.records.runs import Cause, Reason, RunRecord

_UNDONE = (UndoState.DONE, UndoState.ATTESTED)


class ActionIndex:
    def __init__(self, run: RunRecord, recorded: Iterable[CallRecord], actions: list[ActionRecord]) -> None:
        self._run = run
        undone = [each for each in actions if each.undo in _UNDONE and each.occurrence is None]
        self._undone = {(action.name, of_arguments(action.digest)) for action in undone}
        """To send one of these again repeats nothing, whatever else of its name is kept."""
        actions = [each for each in actions if each.undo not in _UNDONE or each.occurrence is not None]
        self._tied = {(action.name, action.occurrence): action for action in actions if action.occurrence is not None}
        self._detached: dict[tuple[str, str], deque[ActionRecord]] = defaultdict(deque)
        for action in actions:
            if action.occurrence is None:
                self._detached[action.name, of_arguments(action.digest)].append(action)
        kept = [action for action in actions if action.kept and _counts(action)]
        self._kept_by_name = {action.name: action for action in kept}
        self._unaccounted = {
            action.key: action for action in kept if action.occurrence is None and action.code_digest != run.code_digest
        }
        """Actions kept from other code or from a failure's handling. A new action under any name may repeat one."""
        harmless = {key for key, action in self._tied.items() if not _counts(action)}
        harmless |= {key for key, action in self._tied.items() if action.name.endswith(AGAIN) and not action.attempts}
        acts = ((call.name, call.occurrence) for call in recorded if call.kind is CallKind.ACT)
        self._unmatched = OrderedDict.fromkeys(key for key in acts if key not in harmless)
        self._unknown = {action.key for action in actions if action.state is ActionState.UNKNOWN}
        self._waiting: set[Alarm] = set()

    def asked_for(self, call: CallKey) -> None:
        self._unmatched.pop(call, None)

    def divergence(self) -> Reason | None:
        """Returns a reason to block if the task has skipped a recorded action, which it may repeat under a new name."""
        for name, occurrence in self._unmatched:
            detail = {"change": "unmatched", "new_code": self._run.code_changed}
            return Reason(cause=Cause.DIVERGED, name=name, occurrence=occurrence, detail=detail)
        return None

    def action_for(self, call: CallRecord, arguments: str) -> ActionRecord:
        """Returns the call's own action, else an unused kept one with that name and arguments, else a new one."""
        key = (call.name, call.occurrence)
        return self._tied.get(key) or self._tied.setdefault(key, self._kept_or_new(call, arguments))

    def _kept_or_new(self, call: CallRecord, arguments: str) -> ActionRecord:
        if action := self._kept_for(call.name, call.digest):
            self._detached[call.name, of_arguments(call.digest)].remove(action)
            self._unaccounted.pop(action.key, None)
            if not _counts(action):
                action_state.mark(action, ActionState.NOT_APPLIED)
                action.kept = False
            return action
        return ActionRecord(
            run_id=call.run_id,
            key=str(uuid4()),
            name=call.name,
            occurrence=None,
            digest=call.digest,
            arguments=arguments,
            code_digest=self._run.code_digest,
            state=ActionState.NOT_APPLIED,
            at=call.started_at,
        )

    def has_kept(self, name: str, digest: str) -> bool:
        """Whether a new action of that name and those arguments would turn out to be done already."""
        kept = self._kept_for(name, digest)
        return bool(kept and kept.state is ActionState.DONE)

    def _kept_for(self, name: str, digest: str) -> ActionRecord | None:
        equal = self._detached.get((name, of_arguments(digest)), ())
        exact = next((action for action in equal if action.digest == digest), None)
        return exact or next((action for action in equal if is_same_call(action.digest, digest)), None)

    def might_repeat(self, action: ActionRecord) -> ActionRecord | None:
        """Returns a kept action that this new one might repeat, with other arguments or under another name."""
        if (action.name, of_arguments(action.digest)) in self._undone:
            return None
        suspects = (kept for kept in self._unaccounted.values() if could_repeat(action.name, kept))
        return self._kept_by_name.get(action.name) or next(suspects, None)

    def note(self, action: ActionRecord) -> None:
        if action.state is ActionState.UNKNOWN:
            self._unknown.add(action.key)
        elif action.state is not ActionState.SENDING and action.key in self._unknown:
            self._unknown.remove(action.key)
            while self._waiting:
                self._waiting.pop().ring()

    def must_wait(self, action: ActionRecord, alarm: Alarm) -> bool:
        """Whether another action's outcome is unknown. If so, `alarm` is rung when one is settled."""
        if waits := bool(self._unknown) and action.key not in self._unknown:
            self._waiting.add(alarm)
        return waits


def could_repeat(name: str, kept: ActionRecord) -> bool:
    return may_concern_the_same(name, kept.name) and without_items(name) not in kept.unlike


def _counts(action: ActionRecord) -> bool:
    """Whether the action may have changed something, or a person has had it skipped."""
    took_no_effect = action.state in (ActionState.NOT_APPLIED, ActionState.UNCONFIRMED)
    return not took_no_effect and not action.settled_by.is_skip_by_code
