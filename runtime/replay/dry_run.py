"""Would a run still replay under this code? No function that the task gives to a call is called."""

from handrail.runtime.replay.context import ExecutionContext
from handrail.runtime.replay.live_call import LiveCall, Suspended
from handrail.storage.records.calls import CallKind
from handrail.storage.records.runs import Cause, Reason


class DryRun:
    def __init__(self, context: ExecutionContext, reason: Reason | None) -> None:
        """What an execution in that mode has shown. `reason` is the one with which it ended."""
        self.new_calls = {call.name: call.kind for call in context.new_calls}
        """They have no result, so what comes after them cannot be tried."""
        reviews = (call for call in context.new_calls if call.kind is CallKind.REVIEW)
        self.asked_again = [call.name for call in reviews if (call.name, call.occurrence) in context.log.replaced]
        """The reviews whose content has changed."""
        self.unreached = ""
        """An action on record that may come after one of the new calls."""
        is_new_fault = reason and reason.cause is not Cause.OUTCOME_UNKNOWN
        self.fault = reason if is_new_fault else context.action_index.divergence()
        if self.fault and not is_new_fault and self.new_calls and CallKind.ACT not in self.new_calls.values():
            self.unreached, self.fault = self.fault.name, None


async def go_no_further(call: LiveCall) -> None:
    """Takes the place of the work of each call that has no result on record."""
    if call.is_new:
        call.context.new_calls.append(call.record)
    raise Suspended
