"""An undo: its plan, why it began, and what it has reversed and left."""

from typing import Any

from handrail.adapters.messages import Card
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.names import call_name
from handrail.runtime.ids import run_name
from handrail.runtime.state.undo import UndoList, UndoStatus
from handrail.runtime.status import Summary
from handrail.storage.records.events import Event
from handrail.storage.records.runs import Cause, Reason, State

ICON = "↩️"

GOING = (State.QUEUED, State.RUNNING, State.WAITING)


def plan(words: Words, title: str, run: Summary, wanted: UndoStatus) -> Card:
    """Asks for the confirmation of this version."""
    body = paragraphs(
        words("undo.confirm", run=run.id),
        _listed(words, "undo.will_reverse", wanted.pending),
        _listed(words, "undo.will_settle", wanted.in_doubt),
        _listed(words, "undo.cannot_reverse", wanted.remaining),
        [
            words("undo.in_a_linked_run" if run.state.final else "undo.ends_the_run", run=run.id),
            words("undo.typed", run=run.id, version=wanted.version),
        ],
    )
    return Card(title, body, (words.button(words("button.roll_back"), "undo", run.id, wanted.version),))


def begun(words: Words, event: Event) -> Card:
    detail, run = event.detail, run_name(event.run_id)
    other = run_name(detail["in_run"]) if detail["in_run"] else ""
    opening = words("undo.begun_elsewhere" if other else "undo.begun", run=run, other=other)
    return note(f"{ICON} {opening}", why_it_began(words, event))


def why_it_began(words: Words, event: Event) -> str:
    return why(words, event.actor, (event.detail["check"] or [""])[0], event.detail["reason"])


def why(words: Words, by: str, check: str, reason: str, limit: int = 300) -> str:
    values: dict[str, Any] = {"who": words.person(by), "name": call_name(words, check), "reason": clip(reason, limit)}
    key = "undo.by_check" if check else "undo.by_person" if by else "undo.by_task"
    return words(key if reason else f"{key}_alone", **values)


def state_name(words: Words, run: Summary) -> str:
    """Returns what to call the state of a run that is or has been rolled back, or nothing if the usual name is true."""
    if not (undo := run.undo):
        return ""
    outcome = _outcome(undo.undone.count, not undo.is_whole)
    if undo.in_run and undo.undone.count:
        return words(f"undo.{outcome}_after", state=words(f"state.{run.state}"), other=undo.in_run)
    if undo.in_run or run.state is not State.CLOSED:
        return words("undo.going") * (run.state in GOING)
    return "" if outcome == "none" and run.in_doubt else words(f"undo.{outcome}")


def ending(reason: Reason | None) -> str:
    """Returns the key of how far an undo got, if that is why the run was closed."""
    is_rolled_back = reason and reason.cause is Cause.ROLLED_BACK
    return _outcome(reason.detail["undone"], reason.detail["remaining"]) if reason and is_rolled_back else ""


def recorded_state(words: Words, state: State, reason: Reason | None) -> str:
    """Names the state where only the run's own row is at hand."""
    return words(f"undo.{outcome}" if (outcome := ending(reason)) else f"state.{state}")


def _outcome(undone: int, left: int) -> str:
    return "whole" if not left else "partly" if undone else "none"


def origin_lines(words: Words, run: Summary) -> list[str]:
    if not (undo := run.undo):
        return []
    is_said = run.state is State.CLOSED and run.reason and "remaining" in run.reason.detail
    return [
        words("undo.of_run", other=undo.of_run) if undo.of_run else "",
        words("undo.in_run", other=undo.in_run) if undo.in_run and not undo.undone.count else "",
        "" if is_said else why(words, undo.by, undo.check, undo.reason, 150),
    ]


def count_line(words: Words, undo: UndoStatus) -> str:
    total = undo.undone.count + undo.pending.count + undo.remaining.count
    return words("undo.count", done=undo.undone.count, count=total) if total else ""


def action_lines(words: Words, undo: UndoStatus) -> list[str]:
    lines = [
        *reversed_lines(words, undo),
        *_listed(words, "undo.not_yet", undo.pending),
        *_listed(words, "undo.remaining", undo.remaining),
        *_listed(words, "stop.unknown", undo.in_doubt),
    ]
    if undo.undone.count or any(item.note == "in_doubt" for item in undo.pending.items):
        return lines
    return [words("undo.none_reversed"), *lines] if lines else [words("undo.nothing_to_reverse")]


def reversed_lines(words: Words, undo: UndoStatus) -> list[str]:
    return _listed(words, "undo.reversed", undo.undone, attested="undo_note.by_hand")


def _listed(words: Words, heading: str, found: UndoList, **keys: str) -> list[str]:
    lines = []
    for item in found.items:
        name = call_name(words, item.name, item.arguments)
        lines.append(words(keys.get(item.note, f"undo_note.{item.note or 'none'}"), name=name))
    if more := found.count - len(lines):
        lines.append(words("undo.more", count=more))
    return [words(heading), *lines] if lines else []
