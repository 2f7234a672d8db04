"""`run.verify`, and the evidence that it or a command's exit code leaves on record."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

from handrail.runtime.calls.invoke import Invocation
from handrail.runtime.calls.processes import CommandFailed, ShellResult
from handrail.runtime.calls.retries import attempt_limit, back_off, begin_attempt
from handrail.runtime.failures import short_repr
from handrail.runtime.replay.live_call import LiveCall
from handrail.runtime.values.codec import Unstorable, codec_for
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause
from handrail.storage.secrets import for_people
from handrail.storage.tables import evidence
from handrail.storage.transaction import Operation

ATTEMPTS = 3
SHORTEST_POLL, LONGEST_POLL = 0.25, 60.0


@dataclass(frozen=True)
class Evidence:
    """Return it from a check to say that the check holds, and what was found."""

    value: Any


async def verify(invocation: Invocation, within: float, blocks: bool, call: LiveCall) -> None:
    """Unless it `blocks`, a check that does not hold is finished as failed, as is one that cannot be made."""
    record = call.record
    while True:
        await begin_attempt(call, ATTEMPTS)
        try:
            verdict = await invocation.attempt(call, is_own=True)
        except Exception as error:
            finding = invocation.describe(error)
            may_retry = invocation.is_temporary(error) and (blocks or record.attempts < attempt_limit(call, ATTEMPTS))
            if may_retry and call.clock.now() >= record.started_at + within:
                await back_off(call, ATTEMPTS, error, finding)
                continue
        else:
            try:
                if verdict is True or isinstance(verdict, Evidence):
                    warn = partial(call.context.changes.warn, "check", record.name, can_annotate=False)
                    outcome, _ = codec_for(Any).round_trip(True if verdict is True else verdict.value, warn)
                    return await call.finish(outcome, _verdict(call, outcome), event=call.event(EventKind.VERIFIED))
                finding = {"returned": short_repr(verdict)}
            except Unstorable as error:
                finding = {"type": "Unstorable", "message": f"its evidence cannot be stored: {error}"}
        record.attempts -= 1  # a check that does not hold yet is not a failed attempt
        now, deadline = call.clock.now(), record.started_at + within
        if now >= deadline:
            refuted, event = _verdict(call, None, holds=False), call.event(EventKind.NOT_VERIFIED, **finding)
            if not blocks:
                described = {
                    "type": "",
                    "message": "" if finding == {"returned": "False"} else finding.get("returned"),
                } | finding
                return await call.finish(json.dumps(described), refuted, event=event, failed=True)
            record.state = CallState.PENDING
            await call.save(refuted, event=event)
            raise call.blocked(Cause.EVIDENCE_MISSING, **finding)
        interval = min(max((now - record.started_at) / 4, SHORTEST_POLL), LONGEST_POLL)
        record.state, record.wake_at = CallState.WAITING, min(now + interval, deadline)
        await call.save()


def exit_evidence(call: LiveCall, outcome: Any) -> list[Operation[None]]:
    """Returns the write that records a command's exit code and last output as evidence, if `outcome` has them."""
    result = outcome.result if isinstance(outcome, CommandFailed) else outcome
    if not isinstance(result, ShellResult) or result.exit_code is None:
        return []
    if holds := result.exit_code == 0:
        call.record.detail = {"evidence": True}
    return [_verdict(call, json.dumps({"exit_code": result.exit_code, "output": result.last_words}), holds=holds)]


def _verdict(call: LiveCall, found: str | None, *, holds: bool = True) -> Operation[None]:
    run_id, now = call.record.run_id, call.clock.now()
    return lambda tx: evidence.add(tx, run_id, *call.key, holds=holds, value_json=found and for_people(found), at=now)
