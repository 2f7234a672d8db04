"""Events and causes, each as one line."""

from datetime import UTC, datetime
from typing import Any

from handrail.bot.wording.catalogue import Words, clip
from handrail.storage.records import Cause, Event, EventKind, Reason

_HALTS = (EventKind.BLOCKED, EventKind.FAILED, EventKind.CLOSED)


def cause_line(words: Words, reason: Reason, limit: int = 300) -> str:
    detail = reason.detail
    values = _clipped(detail, limit) | {"name": reason.name}
    match reason.cause:
        case Cause.ERROR if reason.name:
            return words("cause.error_in_step", **values).removesuffix(": ")
        case Cause.ATTEMPTS_SPENT:
            error = _finding(words, values) if "type" in detail else words("cause.crash")
            return words("cause.attempts_spent", name=reason.name, count=detail["attempts"], error=error)
        case Cause.EVIDENCE_MISSING:
            return words("cause.evidence_missing", name=reason.name, finding=_finding(words, values))
        case Cause.DIVERGED:
            digests = {side: detail[side][:6] for side in ("was", "now") if side in detail}
            fix = words("cause.restore_code" if detail["new_code"] else "cause.not_repeatable")
            return words.sentences(words(f"cause.diverged_{detail['change']}", **values | digests), fix)
    return words(f"cause.{reason.cause}", **values).removesuffix(": ")


def event_line(words: Words, event: Event, limit: int, *, with_cause: bool = True) -> str:
    values: dict[str, Any] = _clipped(event.detail, limit) | {"name": event.name, "actor": words.person(event.actor)}
    key = f"event.{event.kind}"
    if event.kind in _HALTS and with_cause:
        return words("event.with_cause", event=words(key), cause=cause_line(words, Reason(**event.detail), limit))
    if event.kind is EventKind.STEP_DONE and values["attempt"] > 1:
        key = "event.step_done_late"
    elif event.kind is EventKind.RESTARTED and is_named(event):
        key = "event.restarted_at"
    elif event.kind is EventKind.ATTEMPT_CUT_OFF:
        values["by"] = words(f"fault.{values['by']}")
    elif event.kind is EventKind.SLEEPING:
        values["duration"] = words.duration(values["seconds"])
    elif "type" in values or "returned" in values:
        values["error"] = values["finding"] = _finding(words, values)
    return words(key, **values)


def history_line(words: Words, event: Event, limit: int, time_format: str = "%Y-%m-%d %H:%M:%S") -> str:
    return f"{datetime.fromtimestamp(event.at, UTC):{time_format}} {event_line(words, event, limit)}"


def is_named(event: Event) -> bool:
    """`say` and `now` are recorded under names in brackets, which mean nothing to a reader."""
    return not event.name.startswith("(")


def _finding(words: Words, values: dict[str, Any]) -> str:
    return words("cause.returned" if "returned" in values else "cause.error", **values).removesuffix(": ")


def _clipped(detail: dict[str, Any], limit: int) -> dict[str, Any]:
    return {key: clip(value, limit) if isinstance(value, str) else value for key, value in detail.items()}
