"""A schedule's last result, for the next run to read."""

from contextlib import suppress
from functools import partial
from typing import Any

from handrail.runtime.replay.live_call import LiveCall
from handrail.runtime.values.codec import Codec, Unstorable
from handrail.storage.tables import schedules


async def previous(call: LiveCall) -> None:
    result = await call.context.store.read(partial(schedules.result, task=call.context.run.task))
    await call.finish(result or "null")


def decode(codec: Codec, outcome: str) -> Any:
    """Returns the last result, or None if there was none or the task now returns another type."""
    with suppress(Unstorable):
        return codec.decode(outcome)
    return None
