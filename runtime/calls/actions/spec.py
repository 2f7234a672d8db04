"""An action as its author declared it, and how the end of an attempt changes its record."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from handrail.runtime.base.clock import Clock, origin_of
from handrail.runtime.calls.actions.attempt import AttemptResult
from handrail.runtime.calls.actions.preconditions import Granted
from handrail.runtime.calls.invoke import Invocation
from handrail.runtime.calls.observations import Watch
from handrail.runtime.calls.processes import ShellResult
from handrail.runtime.errors import NotApplied, ReportedFailure
from handrail.runtime.state import actions as action_state
from handrail.runtime.state import receipts
from handrail.runtime.values.codec import Codec, OnChange, Unstorable
from handrail.runtime.values.payloads import ToolOutput
from handrail.storage.records.actions import ActionRecord, ActionState, SettledBy
from handrail.storage.records.events import EventKind
from handrail.storage.secrets import blank_json

ActionEvent = tuple[EventKind, dict[str, Any]]


@dataclass(frozen=True)
class Action:
    """The first argument of an action's function and of its `check`."""

    key: str
    """The idempotency key, which is the same on every attempt. Send it with the write, and look the write up by it."""
    attempt: int
    versions: Mapping[str, Any]
    """The versions of the watched objects, by name, for a conditional write."""


@dataclass(frozen=True, kw_only=True)
class ActionSpec:
    invocation: Invocation
    codec: Codec
    arguments: Callable[[], str]
    """Words the arguments for people, which a replayed action is spared."""
    check: Callable[..., Any] | None
    needed: Callable[..., Any] | None
    idempotent: bool
    attempts: int
    settle: float | None
    watches: list[Watch]
    changes: list[Watch]
    approvals: list[Granted]
    ignored_edit: dict[str, Any] | None
    """The details of an approved edit that the task has not followed, because of which the action must not be sent."""
    on_change: OnChange
    undo: Callable[..., Any] | None = None
    undo_check: Callable[..., Any] | None = None
    is_command: bool = False
    heard: int | None = None
    """How many messages an agent had read when it chose this tool call. If another has come, it is not sent."""

    @property
    def watched(self) -> list[Watch]:
        """The objects that must not have moved, by the time of its reversal, from where the action left them."""
        return list(dict.fromkeys([*self.watches, *self.changes]))

    def record_result(
        self, action: ActionRecord, result: AttemptResult, clock: Clock, *, was_unknown: bool
    ) -> ActionEvent:
        """Changes the record to say how an attempt ended.

        `was_unknown` says that an earlier attempt may have taken effect, which this one's failure does not undo.
        """
        action.alive, action.ended_at, action.timed_by = False, clock.now(), origin_of(clock)
        if result.error is None:
            return self.record_receipt(action, result.value, SettledBy.RECEIPT)
        action.error = self.invocation.describe(result.error)
        if isinstance(result.error, NotApplied) and not was_unknown:
            state, kind = ActionState.NOT_APPLIED, EventKind.ACTION_NOT_APPLIED
        elif isinstance(result.error, ReportedFailure):
            state, kind = ActionState.FAILED, EventKind.STEP_FAILED
        else:
            state, kind = ActionState.UNKNOWN, EventKind.ACTION_UNKNOWN
        action_state.mark(action, state)
        return kind, {"attempt": action.attempts, **action.error}

    def record_receipt(self, action: ActionRecord, receipt: Any, by: SettledBy) -> ActionEvent:
        try:
            brief = receipt.brief if isinstance(receipt, ShellResult | ToolOutput) else None
            stored = blank_json(self.codec.round_trip(receipt, self.on_change)[0], self.invocation.secrets())
            action_state.mark_done(action, stored, by, brief=brief)
        except Unstorable as error:
            action_state.mark_done(action, receipts.as_stored(receipt, self.invocation.secrets()), by)
            if by is SettledBy.RECEIPT and not action.reverses:  # no task is given the receipt of a reversal
                action.error = self.invocation.describe(error)
        kind = EventKind.ACTION_DONE if by is SettledBy.RECEIPT else EventKind.ACTION_FOUND
        return kind, {"key": action.key, "receipt": json.loads(action.brief or "null")}
