from datetime import UTC, datetime

from handrail.runtime.replay.live_call import LiveCall
from handrail.runtime.values.codec import Codec
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind


async def sleep(seconds: float, call: LiveCall) -> None:
    record = call.record
    if record.wake_at is None:
        record.wake_at = call.clock.now() + seconds
    if record.state is not CallState.WAITING:
        record.state = CallState.WAITING
        await call.save(event=call.event(EventKind.SLEEPING, seconds=seconds))
    while call.clock.now() < record.wake_at:
        await call.suspend(record.wake_at)
    await call.finish("null", event=call.event(EventKind.WOKE))


async def now(codec: Codec, call: LiveCall) -> None:
    await call.finish(codec.encode(datetime.fromtimestamp(call.clock.now(), UTC)))
