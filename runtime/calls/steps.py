import json
import logging

from handrail.runtime.calls.attempts import back_off, begin_attempt
from handrail.runtime.calls.invoke import Invocation, task_frames
from handrail.runtime.replay.live_call import LiveCall
from handrail.runtime.values.codec import Codec, Unstorable
from handrail.storage.records import EventKind

log = logging.getLogger(__name__)


async def step(invocation: Invocation, codec: Codec, attempts: int, call: LiveCall) -> None:
    while True:
        await begin_attempt(call, attempts)
        try:
            value = await invocation.attempt(call)
        except Exception as error:
            if not invocation.is_temporary(error):
                return await _fail(call, invocation.describe(error), task_frames(error))
            await back_off(call, attempts, error, invocation.describe(error))
        else:
            break
    try:
        outcome, _ = codec.round_trip(value)
    except Unstorable as error:
        return await _fail(call, {"type": "Unstorable", "message": f"its result cannot be stored: {error}"})
    await call.finish(outcome, event=call.event(EventKind.STEP_DONE, attempt=call.record.attempts))


async def _fail(call: LiveCall, error: dict[str, str], frames: str = "") -> None:
    log.warning("R%d: step %r failed: %s: %s\n%s", call.record.run_id, call.record.name, *error.values(), frames)
    await call.finish(json.dumps(error), event=call.event(EventKind.STEP_FAILED, **error), failed=True)
