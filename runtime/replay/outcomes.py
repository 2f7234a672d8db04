"""A recorded outcome as the task gets it: a value, or an error."""

import json
from collections.abc import Callable
from typing import Any

from handrail.runtime.errors import ChangesRequested, Expired, Overtaken, Rejected, StepFailed
from handrail.storage.records.calls import CallKind, CallRecord, CallState
from handrail.storage.records.reviews import ReviewState


def outcome_of(record: CallRecord, decode: Callable[[str], Any]) -> Any:
    outcome = record.outcome or "null"
    if record.state is CallState.DONE:
        return decode(outcome)
    error = json.loads(outcome)
    failure: StepFailed | Rejected | Expired
    if record.kind is CallKind.REVIEW and error["state"] == ReviewState.OVERTAKEN:
        raise Overtaken
    if record.kind is CallKind.REVIEW and error["state"] != ReviewState.EXPIRED:
        refusal = ChangesRequested if error["state"] == ReviewState.CHANGES else Rejected
        failure = refusal(record.name, error["by"], error["comment"])
    elif record.kind in (CallKind.ASK, CallKind.WAIT_FOR, CallKind.REVIEW):
        failure = Expired(record.name)
    else:
        failure = StepFailed(record.name, error["type"], error["message"])
        failure._sort = error.get("sort")
    failure._occurrence = record.occurrence
    raise failure
