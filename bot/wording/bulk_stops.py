"""The report of a stop of many runs: what a person must look into, with each run's own report in a file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from handrail.adapters.messages import Card
from handrail.bot.wording import status as run_status
from handrail.bot.wording import stop as single_stop
from handrail.bot.wording.actions import LANDED
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.digests import text_file, text_of
from handrail.bot.wording.layout import paragraphs
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.status import Status
from handrail.storage.records.actions import ActionOutcome, Effect
from handrail.storage.records.chats import BulkStop
from handrail.storage.records.events import Event
from handrail.storage.records.runs import State

NAMED = 5
FILE = "stopped-runs.txt"

_MAY_HAVE_LANDED = (ActionOutcome.IN_FLIGHT, ActionOutcome.UNKNOWN, ActionOutcome.FAILED)
_REMARKS = ("not_yet", "may_run", "in_doubt", "ended_otherwise", "moved_on", "changed", "scripts")
"""What the message says of some of the runs, with the gravest first. Each is the key of a sentence."""


class Ending(NamedTuple):
    run_id: int
    has_stopped: bool
    remarks: list[str]
    is_shown: bool
    """False for another chat's run, of which a shared chat is told nothing but its id and the remarks."""
    text: str


def ending(
    words: Words, status: Status, effects: Sequence[Effect], stopped: Event | None, *, has_ended: bool, is_shown: bool
) -> Ending:
    """`stopped` is the event with which the stop was complete, if it was."""
    applies = {
        "not_yet": not has_ended,
        "may_run": stopped and stopped.detail.get("lost"),
        "in_doubt": any(each.outcome in _MAY_HAVE_LANDED for each in effects),
        "ended_otherwise": has_ended and not stopped,
        "moved_on": stopped and status.state is not State.STOPPED,
        "changed": any(each.outcome in LANDED for each in effects),
        "scripts": status.reporter,
    }
    impersonal = replace(words, reader="")
    if not is_shown:
        state = run_status.state_name(words, status) if has_ended else words("bulk_stop.not_stopped")
        text = words("bulk_stop.not_shown", run=status.id, state=state)
    elif stopped:
        text = text_of(single_stop.report(impersonal, stopped, status, effects, has_files=False))
        if applies["moved_on"]:
            text += "\n" + words("bulk_stop.now", state=run_status.state_name(words, status))
    else:
        done = single_stop.residue(impersonal, status, effects, words("effect.in_history", run=status.id))
        lines = [text_of(run_status.run_card(impersonal, status)), *done]
        text = "\n".join(filter(None, [*lines, "" if has_ended else words("bulk_stop.not_stopped")]))
    return Ending(run_number(status.id), bool(stopped), [key for key in _REMARKS if applies[key]], is_shown, text)


def by_importance(endings: Sequence[Ending]) -> list[Ending]:
    return sorted(endings, key=lambda each: _REMARKS.index(each.remarks[0]) if each.remarks else len(_REMARKS))


def report(words: Words, stop: BulkStop, endings: Sequence[Ending]) -> Card:
    stopped = sum(each.has_stopped for each in endings)
    which = "more" if stop.reports else "all" if stopped == len(endings) else "some"
    title = words(f"bulk_stop.{which}", stopped=f"{stopped:,}", total=f"{len(endings):,}")
    lines = []
    for key in _REMARKS:
        if about := sorted(each.run_id for each in endings if key in each.remarks):
            lines.append(words(f"bulk_stop.{key}", names=words.names([*map(run_name, about[:NAMED])], len(about))))
    if not any({"in_doubt", "changed"} & {*each.remarks} for each in endings):
        lines.append(words("bulk_stop.no_changes"))
    closing = words.sentences(words("bulk_stop.by", who=words.person(stop.actor)), words("bulk_stop.file", file=FILE))
    file = text_file(FILE, [each.text for each in endings])
    return Card(title, paragraphs(lines, closing), (words.command_button("runs"),), (file,))
