"""A run's history and evidence."""

from collections.abc import Sequence
from dataclasses import replace

from handrail.adapters.messages import Attachment, Card
from handrail.bot.wording.actions import effect_lines, exit_line, finding, last_words
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.checkpoints import checkpoint_lines
from handrail.bot.wording.events import history_line
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.names import call_name
from handrail.bot.wording.refusals import history_lines
from handrail.bot.wording.status import left_line, state_with_age, unverified_line
from handrail.runtime.run import MAX_SAID_CHARACTERS
from handrail.runtime.status import Status
from handrail.storage.records.actions import Effect
from handrail.storage.records.events import Event
from handrail.storage.records.evidence import Artifact, EvidenceRecord
from handrail.storage.records.refusals import RefusalRecord
from handrail.storage.tables.pages import Page

LONGEST_INLINE_HISTORY = 25
SHOWN_BESIDE_FILE = 8
SHOWN_EVIDENCE = 15
_BRIEF_TIME = "%m-%d %H:%M:%S %Z"


def history(
    words: Words, run: Status, events: Sequence[Event], refusals: Page[RefusalRecord], *, complete: bool
) -> Card:
    title = words("history.title", run=run.id, goal=clip(run.goal, 80))
    is_long = len(events) > LONGEST_INLINE_HISTORY
    shown = events[-SHOWN_BESIDE_FILE:] if is_long else events
    lines = [history_line(words, event, 150, _BRIEF_TIME) for event in shown]
    footer, files = "", []
    if is_long:
        key = "history.attached" if complete else "history.attached_part"
        footer = words(key, shown=len(shown), count=f"{len(events):,}", run=run.id)
        whole = [title, zone_line(words), "", *archive_lines(words, events), "", *standing(words, run), ""]
        files.append(Attachment(f"{run.id}-history.txt", "\n".join(whole).encode()))
    refused = history_lines(words, refusals, _BRIEF_TIME)
    body = paragraphs(state_with_age(words, run), lines, footer, refused, standing(words, run))
    return Card(title, body, files=tuple(files))


def standing(words: Words, run: Status) -> list[str]:
    return [words("checkpoint.title"), *checkpoint_lines(replace(words, detailed=True), run.checkpoint)]


def zone_line(words: Words) -> str:
    return words("history.times", zone=words.shown_zone)


def archive_lines(words: Words, events: Sequence[Event]) -> list[str]:
    """Words events for a file. Nothing is cut and nobody is called "you", since a file is passed around."""
    impersonal = replace(words, reader="")
    return [history_line(impersonal, event, MAX_SAID_CHARACTERS) for event in events]


def evidence(
    words: Words, run: Status, records: Sequence[EvidenceRecord], effects: Sequence[Effect], files: Sequence[Artifact]
) -> Card:
    words, checks = replace(words, detailed=True), []
    for record in records[-SHOWN_EVIDENCE:]:
        checks += _check(words, record)
    if len(records) > SHOWN_EVIDENCE:
        checks.append(words("evidence.earlier", run=run.id))
    if not run.position.verified:
        checks.insert(0, words("status.nothing_verified_yet" if run.state.live else "status.nothing_verified"))
    saved = [
        words("evidence.file", name=file.name, version=file.version, size=f"{file.size:,}", sha256=file.sha256[:16])
        for file in files
    ]
    done = effect_lines(words, run, effects, 200)
    rest = [unverified_line(words, run), left_line(words, run)]
    body = paragraphs(state_with_age(words, run), checks, done, saved, rest)
    return Card(words("evidence.title", run=run.id, goal=clip(run.goal, 80)), body)


def _check(words: Words, record: EvidenceRecord) -> list[str]:
    ago = words.ago(record.at)
    if exited := exit_line(words, record):
        if record.holds:
            return [words("evidence.exit_holds", exit=exited, ago=ago)]
        return [words("evidence.exit_fails", exit=exited, ago=ago), last_words(record.value, 400)]
    verdict = "evidence.reported" if record.reported else "evidence.holds" if record.holds else "evidence.fails"
    found = "" if record.value is True else finding(words, record.value, 400)
    return [words(verdict, name=call_name(words, record.name), ago=ago), found]
