"""`run.step`: work that is safe to repeat, attempted until it has a result or a permanent error."""

import json
import logging
from collections.abc import Callable
from typing import Any

from handrail.runtime.calls.evidence import exit_evidence
from handrail.runtime.calls.invoke import Invocation
from handrail.runtime.calls.retries import back_off, begin_attempt
from handrail.runtime.failures import task_frames
from handrail.runtime.replay.live_call import LiveCall
from handrail.runtime.values.changes import Change
from handrail.runtime.values.codec import Codec, Unstorable
from handrail.storage.records.calls import CallKind
from handrail.storage.records.events import EventKind
from handrail.storage.transaction import Operation

log = logging.getLogger(__name__)


GivesUp = Callable[[Exception, int], bool]
"""Given a temporary error and the attempts so far, says whether to treat it as permanent."""


async def step(
    invocation: Invocation, codec: Codec, attempts: int, call: LiveCall, gives_up: GivesUp | None = None
) -> None:
    value = await attempt_until_answered(invocation, attempts, call, gives_up)
    record = call.record
    if record.sequence is not None:  # it has been finished as failed
        return

    def warn(changes: list[Change]) -> None:
        call.context.changes.warn("step", record.name, changes, source=invocation.source)

    try:
        outcome, _ = codec.round_trip(value, warn)
    except Unstorable as error:
        return await fail(call, {"type": "Unstorable", "message": f"its result cannot be stored: {error}"})
    is_worth_an_event = record.kind is not CallKind.SETUP or record.attempts > 1
    event = call.event(EventKind.STEP_DONE, attempt=record.attempts) if is_worth_an_event else None
    call.commit = call.finish(outcome, *exit_evidence(call, value), event=event)


async def attempt_until_answered(
    invocation: Invocation, attempts: int, call: LiveCall, gives_up: GivesUp | None = None
) -> Any:
    """Returns the function's result. After a permanent error, finishes the call as failed and returns None."""
    while True:
        await begin_attempt(call, attempts)
        try:
            return await invocation.attempt(call, is_own=True)
        except Exception as error:
            if not invocation.is_temporary(error) or (gives_up and gives_up(error, call.record.attempts)):
                return await fail(call, invocation.describe(error), task_frames(error), *exit_evidence(call, error))
            await back_off(call, attempts, error, invocation.describe(error))


async def fail(call: LiveCall, error: dict[str, str], frames: str = "", *alongside: Operation[Any]) -> None:
    record = call.record
    log.warning("R%d: step %r failed: %s: %s\n%s", record.run_id, record.name, error["type"], error["message"], frames)
    await call.finish(json.dumps(error), *alongside, event=call.event(EventKind.STEP_FAILED, **error), failed=True)
