"""A dry run shows whether new code can replay a run. It calls none of the functions that the task gives to calls."""

from handrail.runtime.replay.context import ExecutionContext
from handrail.runtime.replay.live_call import LiveCall, Suspended
from handrail.storage.records.calls import CallKind
from handrail.storage.records.runs import Cause, Reason


class DryRun:
    def __init__(self, context: ExecutionContext, reason: Reason | None) -> None:
        """Reads the findings from a finished dry run. `reason` is why its execution blocked or failed, if it did."""
        self.new_calls = {call.name: call.kind for call in context.new_calls}
        """The calls that the replay log lacks. They have no result, so the code after them cannot be tried."""
        reviews = (call for call in context.new_calls if call.kind is CallKind.REVIEW)
        self.asked_again = [call.name for call in reviews if (call.name, call.occurrence) in context.log.replaced]
        """The reviews whose content has changed."""
        self.unreached = ""
        """The name of a recorded action that was not reached, perhaps only because it follows a new call."""
        is_new_fault = reason and reason.cause is not Cause.OUTCOME_UNKNOWN
        self.fault = reason if is_new_fault else context.action_index.divergence()
        if self.fault and not is_new_fault and self.new_calls and CallKind.ACT not in self.new_calls.values():
            self.unreached, self.fault = self.fault.name, None


async def go_no_further(call: LiveCall) -> None:
    """Replaces the work of each call that has no recorded result."""
    if call.is_new:
        call.context.new_calls.append(call.record)
    raise Suspended
