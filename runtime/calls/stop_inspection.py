"""The replay that a stop makes. It starts nothing: it looks up unknown actions and reads the watched objects."""

import json
from functools import partial
from typing import Any

from handrail.runtime.calls.observations import Watch, read_for_the_record, read_those_no_longer_watched
from handrail.runtime.calls.scope import Scope
from handrail.runtime.replay.context import ExecutionContext
from handrail.runtime.replay.live_call import LiveCall, Suspended, Work
from handrail.runtime.state import reviews as review_state
from handrail.storage.records.actions import ActionState
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import actions, calls, observations
from handrail.storage.transaction import Operation, Tx

TIME_LIMIT = 10.0
MOST_CRASHES = 3
"""After this many crashes during a stop, the replay is taken for their cause and is skipped."""


def is_worthwhile(tx: Tx, run: RunRecord) -> bool:
    """Whether a replay would add to the stop's report. A run that has made no call is never begun for a stop."""
    if run.stop and run.stop.was and run.stop.was.ended_a_worker:
        return False
    if run.crashes >= MOST_CRASHES or not calls.page_of_run(tx, run.id, ("", -1), 1):
        return False
    is_for_operators = run.open_takeover
    has_unknown = actions.in_state(tx, run.id, ActionState.UNKNOWN)
    return bool(is_for_operators or has_unknown or run.position.batches or observations.latest(tx, run.id, 1))


async def inspect(scope: Scope, look_up: Work | None, call: LiveCall) -> None:
    """Replaces a call's work during a stop. An action that turns out to be done lets the task go on."""
    if look_up:
        await look_up(call)
        if call.record.sequence is not None:
            return
    for watch in scope.watches():
        if not (watch.ended or watch.fresh):
            await _read(watch, call)
    await read_those_no_longer_watched(call, scope.no_longer_watched())
    raise Suspended


def item_list(context: ExecutionContext, unknown: list[str]) -> str:
    """Lists every batch item under what became of it. `unknown` are the names of the actions in doubt."""
    in_doubt = {name.partition("]/")[0] for name in unknown}
    sections = []
    for batch, fates in context.batches.items():
        keys: dict[str, list[str]] = {fate: [] for fate in ("unknown", "failed", "begun", "done", "untouched")}
        for key, fate in fates.items():
            keys["unknown" if f"{batch}[{key}" in in_doubt else fate].append(key)
        sections += ["\n".join([f"## {batch}: {len(found)} {fate}", *found]) for fate, found in keys.items() if found]
    return "\n\n".join(sections)


async def _read(watch: Watch, call: LiveCall) -> None:
    if reading := await read_for_the_record(call, watch):
        run, was, now = call.context.run, json.loads(watch.version), call.clock.now()
        writes: list[Operation[Any]] = [watch.noted(call, *reading)]
        if reading[1] != watch.version and not watch.changing:
            writes.append(partial(review_state.void_those_pinning, run=run, name=watch.name, version=was, now=now))
        await call.context.journal.write(*writes)
