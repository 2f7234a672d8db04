"""Words each event as one line."""

from dataclasses import replace
from typing import Any

from handrail.bot.wording import budget, passed_on, undo
from handrail.bot.wording.actions import finding
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.causes import cause_line, clipped, error_of, without_last_colon
from handrail.bot.wording.checkpoints import checkpoint_lines
from handrail.bot.wording.content import edited_fields
from handrail.bot.wording.layout import as_text
from handrail.bot.wording.marks import carrying, joined
from handrail.bot.wording.names import call_name, review_name
from handrail.bot.wording.times import date_and_time, stamp
from handrail.runtime.state.checkpoint import LISTED, Checkpoint
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import Interruption, Reason

_HALTS = (EventKind.BLOCKED, EventKind.FAILED, EventKind.CLOSED)
_WORKER_FAULTS = (Interruption.WORKER_DIED, Interruption.WORKER_FROZE, Interruption.REPLACED)


def event_line(words: Words, event: Event, limit: int, *, with_cause: bool = True) -> str:
    detail, key = event.detail, f"event.{event.kind}"
    if event.kind is EventKind.CLOSED and (outcome := undo.ending(Reason(**detail))):
        key = f"event.undo_{outcome}"
    values: dict[str, Any] = clipped(detail, limit) | (review_name(words, event.name) if "review" in detail else {})
    values |= {"name": call_name(words, event.name), "actor": words.person(event.actor)}
    match event.kind:
        case kind if kind in _HALTS and with_cause:
            cause = cause_line(words, Reason(**detail), limit)
            return words("event.with_cause", event=words(key), cause=carrying(cause.replace("\n", " · "), cause))
        case EventKind.STEP_DONE if values["attempt"] > 1:
            key = "event.step_done_late"
        case EventKind.RESTARTED if is_named(event) and detail.get("after") in _WORKER_FAULTS:
            key, values["after"] = "event.restarted_after", words(f"fault.{detail['after']}")
        case EventKind.RESTARTED if is_named(event):
            key = "event.restarted_at"
        case EventKind.REWOUND if not event.name:
            key = "event.rewound_to_start"
        case EventKind.ATTEMPT_CUT_OFF:
            values["by"] = words(f"fault.{values['by']}")
        case EventKind.ISOLATED if "line" in detail:
            key = "event.isolated_at"
        case EventKind.SLEEPING:
            values["duration"] = words.duration(values["seconds"])
        case EventKind.ACTION_SENT:
            values["name"] = call_name(words, event.name, detail["arguments"], limit)
        case EventKind.RESOLVED:
            key = f"resolved.{resolution(event)}"
        case EventKind.REVIEW_ESCALATED | EventKind.TAKEOVER_ESCALATED:
            values["to"] = words.role(detail["to"])
        case EventKind.REVIEW_EDITED:
            values["changes"] = clip(edited_fields(words, detail["changes"]), limit)
        case EventKind.REVIEW_ENDED:
            key = f"review_ended.{next(iter(detail.keys() & {'moved', 'lost', 'unfit'}), detail['state'])}"
        case EventKind.TAKEOVER_ASKED if detail["cause"] != "person":
            key = f"event.takeover_by_{detail['cause']}"
        case EventKind.CLAIMED if detail["owner"] != event.actor:
            key, values["owner"] = "event.assigned", words.person(detail["owner"])
        case EventKind.UNDO_BEGUN:
            values["why"] = undo.why_it_began(words, event)
        case EventKind.HANDED_BACK if "undo" in detail:
            key = "event.handed_back_to_undo"
        case EventKind.HANDED_BACK if detail["send_all"]:
            key = "event.handed_back_all"
        case EventKind.PASSED_ON | EventKind.TOLD:
            key = "event.replied" if detail.get("is_reply") else key
            values["text"] = " ".join(filter(None, [values["text"], passed_on.file_names(words, event)]))
        case EventKind.UNDELIVERED:
            values["cause"] = passed_on.cause(words, event)
        case EventKind.OBSERVED:
            values["version"] = clip(as_text(detail["version"]), 40)
        case EventKind.BUDGET_RAISED:
            values["limits"] = budget.raised(words, event)
        case EventKind.TURN_DONE:
            values["usage"] = budget.usage_of_turn(words, detail)
            key = f"cut_off.turn_{detail['cut_off']}" if "cut_off" in detail else key
        case EventKind.LATE:
            values["at"] = date_and_time(detail["at"], detail["tz"])
        case EventKind.DEADLOCKED:
            values["others"] = words.names(detail["others"])
        case EventKind.REPORTED_END:
            key = f"script_end.{detail['outcome'] if detail['exit_code'] is None else 'exit'}"
        case EventKind.CHECKPOINT:
            _, *parts = checkpoint_lines(words, Checkpoint(**detail), LISTED)
            values["parts"] = clip(" · ".join(parts), limit)
        case _ if detail.keys() & {"type", "returned", "by"}:
            values["error"] = values["finding"] = error_of(words, values) if "text" not in detail else ""
    line = without_last_colon(words(key, **values))
    receipt = finding(words, detail.get("receipt"), limit)
    return words("effect.with_receipt", line=line, receipt=receipt) if receipt else line


def history_line(words: Words, event: Event, limit: int, time_format: str = "%Y-%m-%d %H:%M:%S") -> str:
    line = event_line(replace(words, detailed=True), event, limit)
    return joined(" ", [stamp(words, event.at, time_format), line])


def is_named(event: Event) -> bool:
    """Whether the event's name is worth showing. The runtime's own names, in brackets, mean nothing to a reader."""
    return not (event.name.endswith(")") and event.name.rpartition("/")[2].startswith("("))


def resolution(event: Event) -> str:
    outcome = str(event.detail["outcome"]).replace("-", "_")
    if outcome == "not_done" and event.detail.get("is_final"):
        return "not_done_closed"
    return "released" if outcome == "not_done" and event.detail["was"] in ("unconfirmed", "not_applied") else outcome
