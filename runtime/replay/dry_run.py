"""Would a run still replay under this code? No function that the task gives to a call is called."""

from dataclasses import dataclass, field

from handrail.runtime.replay.live_call import LiveCall, Suspended
from handrail.storage.records.calls import CallKind
from handrail.storage.records.runs import Reason


@dataclass
class DryRun:
    fault: Reason | None = None
    asked_again: list[str] = field(default_factory=list)
    """The reviews whose content has changed."""
    new_calls: dict[str, CallKind] = field(default_factory=dict)
    """They have no result, so what comes after them cannot be tried."""
    unreached: str = ""
    """An action on record that may come after one of those."""

    async def go_no_further(self, call: LiveCall) -> None:
        """In place of each call that has no result on record."""
        if call.is_new and call.record.kind is CallKind.REVIEW and call.key in call.journal.given_way:
            self.asked_again.append(call.record.name)
        if call.is_new:
            self.new_calls[call.record.name] = call.record.kind
        raise Suspended
