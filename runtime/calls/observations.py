"""Watching outside objects, and checking that the world is still as the run saw it."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from handrail.runtime.calls.invoke import Invocation
from handrail.runtime.calls.retries import pause_for
from handrail.runtime.calls.steps import attempt_until_answered, fail
from handrail.runtime.replay.live_call import Blocked, LiveCall
from handrail.runtime.state.cleanup import CallKey
from handrail.runtime.values.codec import Codec, OnChange, Unstorable, codec_for
from handrail.runtime.values.digests import digest_of
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause, Reason
from handrail.storage.tables import observations
from handrail.storage.transaction import Operation
from handrail.text import shortened

ATTEMPTS = 3
TIMEOUT = 60.0
MAX_VERSION_CHARACTERS = 200
SHOWN_DIFFERENCES = 3
READ_FOR_THE_RECORD = 50
FOR_THE_RECORD_TIMEOUT = 5.0


@dataclass(eq=False)
class Watch:
    name: str
    """The observation's full name, which includes its batch item, if any."""
    label: str
    """The name as the task wrote it."""
    occurrence: int
    invocation: Invocation
    codec: Codec
    version_of: Callable[[Any], Any] | None
    subject: str
    """Its name with the digest of its arguments, which is the same for each observation of one object."""
    seen: str = ""
    """The value that the task was given. Both this and `version` are JSON."""
    version: str = ""
    fresh: bool = False
    """True if the object has been read in this execution, and not only replayed."""
    ended: bool = False
    successor: "Watch | None" = None
    """A later observation under the same name, which took its place."""
    changing: set[CallKey] = field(default_factory=set)
    """The run's own actions that have been sent to change it."""

    def take(self, outcome: str) -> Any:
        """Decodes a reading for the task, and remembers it as the one that the task has seen."""
        value = self.codec.decode(outcome)
        self.seen, self.version = outcome, self._version(value)
        return value

    def reading_of(self, value: Any, on_change: OnChange | None = None) -> tuple[str, str]:
        """Returns the JSON and the version of a value that has been read."""
        outcome, stored = self.codec.round_trip(value, on_change)
        return outcome, self._version(stored)

    def noted(self, call: LiveCall, outcome: str, version: str) -> Operation[None]:
        """Returns the write that stores a reading. Once the watch has ended, any version counts as expected."""
        run_id, expected, now = call.record.run_id, version if self.ended else self.version or version, call.clock.now()
        return lambda tx: observations.note(
            tx, run_id, self.name, version=version, expected=expected, value=outcome, at=now
        )

    def _version(self, value: Any) -> str:
        try:
            version = digest_of(value)[:8] if self.version_of is None else self.version_of(value)
        except Exception as error:
            described = self.invocation.describe(error)
            raise Unstorable(f"version_of raised {described['type']}: {described['message']}") from None
        text = codec_for(Any).encode(version)
        if version is None or len(text) > MAX_VERSION_CHARACTERS:
            raise Unstorable(f"version_of must give a short value that is not None, not {text[:40]}")
        return text


async def observe(watch: Watch, call: LiveCall) -> None:
    value = await attempt_until_answered(watch.invocation, ATTEMPTS, call)
    if call.record.sequence is not None:
        return
    warn = partial(call.context.changes.warn, "observation", call.record.name, source=watch.invocation.source)
    try:
        outcome, version = watch.reading_of(value, warn)
    except Unstorable as error:
        return await fail(call, {"type": "Unstorable", "message": f"what it read cannot be used: {error}"})
    watch.fresh = True
    event = call.event(EventKind.OBSERVED, version=json.loads(version))
    await call.finish(outcome, watch.noted(call, outcome, version), event=event)


async def read_again(call: LiveCall, watches: list[Watch]) -> list[Operation[None]]:
    """Reads the objects and blocks the run if one has moved. Returns the readings, for the caller's next write."""
    readings = []
    for watch in watches:
        if watch.ended:
            continue
        outcome, version = await ask_outside(call, watch.name, watch.invocation, watch.reading_of)
        if watch.ended or watch.changing - {call.key}:
            continue
        readings.append(watch.noted(call, outcome, version))
        if version != watch.version:
            await call.context.journal.write(*readings)
            raise Blocked(moved(watch, outcome, version, call))
        watch.fresh = True
    return readings


async def read_for_the_record(call: LiveCall, watch: Watch) -> tuple[str, str] | None:
    """Returns the object's JSON and version, or None if it cannot be read, when its last reading stands."""
    watch.fresh = True
    try:
        return watch.reading_of(await watch.invocation.attempt(call))
    except Exception:
        return None


async def read_those_no_longer_watched(call: LiveCall, watches: list[Watch]) -> None:
    """Reads objects whose watch has ended, only for the status. Neither a change nor a slow read blocks the run."""
    unread = [watch for watch in watches if not watch.fresh][-READ_FOR_THE_RECORD:]
    for watch in watches:
        watch.fresh = True

    async def read(watch: Watch) -> None:
        limited = replace(watch, ended=True, invocation=replace(watch.invocation, timeout=FOR_THE_RECORD_TIMEOUT))
        if reading := await read_for_the_record(call, limited):
            await call.context.journal.write(limited.noted(call, *reading))

    await asyncio.gather(*map(read, unread))


async def versions_now(call: LiveCall, watches: list[Watch]) -> dict[str, str]:
    """Returns the version of each object, by its subject. One that cannot be read quickly is left out."""
    quick = (replace(watch, invocation=replace(watch.invocation, timeout=FOR_THE_RECORD_TIMEOUT)) for watch in watches)
    readings = await asyncio.gather(*(read_for_the_record(call, watch) for watch in quick))
    return {watch.subject: reading[1] for watch, reading in zip(watches, readings, strict=True) if reading}


async def ask_outside(call: LiveCall, what: str, invocation: Invocation, read: Callable[[Any], Any]) -> Any:
    """Makes a read that must be answered before the run goes on, or blocks. `read` interprets the answer."""
    attempt = 0
    while True:
        attempt += 1
        try:
            return read(await invocation.attempt(call))
        except Exception as error:
            if attempt == ATTEMPTS or not invocation.is_temporary(error):
                raise call.blocked(Cause.REALITY_UNREADABLE, what=what, **invocation.describe(error)) from None
        await pause_for(call, attempt)


def moved(watch: Watch, outcome: str, version: str, call: LiveCall) -> Reason:
    was, now = json.loads(watch.seen), json.loads(outcome)
    if not (isinstance(was, dict) and isinstance(now, dict)):
        was, now = {"": was}, {"": now}
    versions = [json.loads(watch.version), json.loads(version)]
    changed = {key: [was.get(key), now.get(key)] for key in was | now if was.get(key) != now.get(key)}
    differences = [
        [key[:60], *(shortened(json.dumps(side, ensure_ascii=False), 80) for side in sides)]
        for key, sides in changed.items()
        if sides != versions
    ]
    detail = {"was": versions[0], "now": versions[1], "before": call.record.name}
    detail["differences"] = differences[:SHOWN_DIFFERENCES]
    return Reason(cause=Cause.REALITY_CHANGED, name=watch.name, occurrence=watch.occurrence, detail=detail)
