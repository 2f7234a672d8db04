"""`run.hand_over`: the task asks for a human operator, and goes on when they hand the run back."""

import json
from functools import partial

from handrail.runtime.replay.live_call import LiveCall, Suspended
from handrail.runtime.state import takeovers as takeover_state
from handrail.storage.records.calls import CallState
from handrail.storage.records.runs import Advice, Takeover
from handrail.storage.tables import calls, runs
from handrail.storage.transaction import Tx


async def hand_over(reason: str, advice: Advice, call: LiveCall) -> None:
    record, now = call.record, call.clock.now()
    if record.answer:
        return await call.finish(json.dumps(record.answer["note"]), partial(calls.update, call=record, answer=None))

    def ask(tx: Tx) -> None:
        run = runs.get(tx, record.run_id)
        if not run.stop:  # otherwise a stop came first, and the task asks again when it goes on
            takeover_state.begin(tx, run, now, Takeover(cause="task", reason=reason, advice=advice, call=call.key))

    record.state = CallState.PENDING
    await call.save(ask)
    raise Suspended
