"""Waiting for a signal from outside. One that comes early is kept until the run waits for it."""

from functools import partial
from typing import Any

from handrail.runtime import inputs
from handrail.runtime.replay.live_call import LiveCall
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind
from handrail.storage.tables import calls
from handrail.storage.transaction import Tx


async def wait_for(expires: float | None, call: LiveCall) -> None:
    record = call.record
    if record.state is not CallState.WAITING:
        record.state, record.wake_at = CallState.WAITING, None if expires is None else call.clock.now() + expires
        await call.save(event=call.event(EventKind.AWAITING_SIGNAL))
    while True:
        now = call.clock.now()
        # Through the writer, so as to see a signal that was accepted just before the deadline.
        if given := await call.journal.store.write(partial(_signal_for, call)):
            return await call.finish(given["value"], partial(calls.update, call=record, answer=None))
        if record.wake_at is not None and now >= record.wake_at:
            return await call.finish("null", event=call.event(EventKind.SIGNAL_EXPIRED), failed=True)
        await call.suspend(record.wake_at)


def _signal_for(call: LiveCall, tx: Tx) -> dict[str, Any] | None:
    stored = calls.find(tx, call.record.run_id, *call.key)
    return inputs.take(tx, stored) if stored and stored.state is CallState.WAITING else None
