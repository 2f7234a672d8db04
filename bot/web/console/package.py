"""A takeover's package. A phone shows little at once, so it begins with what an operator must know before acting."""

import json
from dataclasses import dataclass

from handrail.bot.web.console.language import labels
from handrail.bot.wording import stop, takeover_brief
from handrail.bot.wording.catalogue import Words
from handrail.runtime.status import Status, effects
from handrail.runtime.values.files import File, files_in
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import events, pages, runs
from handrail.storage.transaction import Tx

NOTES = 3


@dataclass(frozen=True)
class Part:
    heading: str
    lines: list[str]


@dataclass(frozen=True)
class Package:
    parts: dict[str, Part]
    """The parts in order, by the id that each has on the page."""
    files: list[File]


def package_of(tx: Tx, words: Words, run: RunRecord, status: Status, standing: list[str]) -> Package | None:
    if run.state is not State.HELD or not run.hold or not (held := events.find(tx, run.hold.id)):
        return None
    done, inputs = effects(tx, run.id, stop.MOST_IN_A_FILE), json.loads(runs.data(tx, run.id).input)
    body = takeover_brief.package(words, held, status, done, inputs, has_files=False).body
    sections = {heading: lines for heading, *lines in (paragraph.text.split("\n") for paragraph in body)}
    texts = labels(words.language)["run"]
    parts: dict[str, Part] = {}
    notes = [
        words("field", name=f"• {words.person(note.actor)} · {words.ago(note.at)}", value=note.detail["text"])
        for note in pages.conversation(tx, run.id, [EventKind.NOTED], pages.NEWEST, NOTES).entries.values()
    ]
    own = {"notes": Part(texts["notes"], notes), "standing": Part(texts["standing"], standing)}
    for name in ("forbidden", "notes", "standing", "risks", "options", "state", "goal", "evidence"):
        if name in own:
            parts[name] = own[name]
        else:
            parts[f"package-{name}"] = Part(heading := words(f"package.{name}"), sections.get(heading, []))
    return Package({name: part for name, part in parts.items() if part.lines}, files_in(held.detail["items"]))
