"""One message that stands for many routine ones. What it has no room for is in its file, word for word."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from handrail.adapters.messages import Attachment, Card, Text
from handrail.bot.wording import status as run_status
from handrail.bot.wording import undo
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.marks import joined, marked
from handrail.bot.wording.times import date_and_time
from handrail.runtime.ids import run_name
from handrail.runtime.status import Summary
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.secrets import for_people
from handrail.text import scrub

NAMED = 10
BUTTONS = 3
LONGEST_INLINE, MOST_PARAGRAPHS = 2500, 30
"""Within these, a digest has every word in one message on any platform, and needs no file."""

_IN_TROUBLE = (State.FAILED, State.BLOCKED, State.HELD, State.STOPPED, State.CLOSED)
_BY_IMPORTANCE = (*_IN_TROUBLE, State.COMPLETED, State.STOPPING, State.WAITING, State.RUNNING, State.QUEUED)


class Entry(NamedTuple):
    run: RunRecord
    posts: list[tuple[float, Card]]
    """What would have been posted, each with when it was written. A run that has only started has none."""


def by_importance(entries: Sequence[Entry]) -> list[Entry]:
    """Puts trouble first. Two live runs are among those named, so that "stop" in reply cannot pick one by chance."""
    ordered = sorted(entries, key=lambda entry: (_BY_IMPORTANCE.index(entry.run.state), entry.run.id))
    live = [entry for entry in ordered if entry.run.state.live and entry.run.state is not State.HELD][:2]
    others = [entry for entry in ordered if all(entry is not each for each in live)][: NAMED - len(live)]
    named = {entry.run.id for entry in live + others}
    return sorted(ordered, key=lambda entry: entry.run.id not in named)


def of_one_run(words: Words, entry: Entry, *, is_preface: bool) -> Card:
    name, posts = run_name(entry.run.id), [card for _, card in entry.posts]
    title = words("digest.earlier" if is_preface else "digest.of_one", run=name, count=len(posts))
    files, buttons = tuple(file for card in posts for file in card.files), () if is_preface else posts[-1].buttons
    lines = [text for card in posts for text in _paragraphs_of(card, without=name)]
    if _fits(whole := _merged(lines)):
        return Card(title, whole, buttons, files)
    file = _file(words, f"{name}-messages.txt", [entry])
    latest = clip(text_of(posts[-1], without=name), 500)
    body = paragraphs(words("digest.latest", text=latest), words("digest.in_file", file=file.name))
    return Card(title, body + _mentioning(words, [entry]), buttons, (file, *files))


def of_many_runs(words: Words, entries: Sequence[Entry], named: Sequence[Summary]) -> Card:
    """`named` has the present state of the first few entries."""
    ordered = sorted((entry.run for entry in entries), key=lambda run: _BY_IMPORTANCE.index(run.state))
    counts = Counter(undo.ending(run.reason) or run.state for run in ordered)
    tally = [words(f"digest_state.{state}", count=f"{count:,}") for state, count in counts.items()]
    title, opening = words("digest.title", count=f"{len(entries):,}"), words("separator").join(tally)
    count = sum(len(card.files) for entry in entries for _, card in entry.posts)
    to_follow = words("digest.files_follow", count=count) if count else ""
    in_trouble = [run.id for run in named if run.state in _IN_TROUBLE][:BUTTONS]
    buttons = (*(words.button(words("digest.about", run=run), "status", run) for run in in_trouble),)
    buttons += (words.command_button("runs"),)
    if len(entries) == len(named):
        whole = [text for entry, run in zip(entries, named, strict=True) for text in _in_full(words, entry, run)]
        if _fits(whole):
            return Card(title, (*paragraphs(opening), *whole, *paragraphs(to_follow)), buttons)
    file = _file(words, "updates.txt", entries)
    lines = [
        joined(" · ", [run_status.title(run, 60), undo.state_name(words, run), run_status.cause(words, run, 100)])
        for run in named
    ]
    more = words("digest.more", count=f"{len(entries) - len(named):,}") if len(entries) > len(named) else ""
    closing = words.sentences(more, words("digest.in_file", file=file.name), to_follow)
    return Card(title, paragraphs(opening, lines, closing) + _mentioning(words, entries), buttons, (file,))


def share(words: Words, entries: Sequence[Entry], named: Sequence[Summary]) -> Card:
    """Words one reader's share of a post about many runs. It may be a single message, or only a run's state."""
    if len(entries) > 1:
        return of_many_runs(words, entries, named)
    [entry] = entries
    if len(entry.posts) > 1:
        return of_one_run(words, entry, is_preface=False)
    return entry.posts[0][1] if entry.posts else Card(body=_in_full(words, entry, named[0]))


def _mentioning(words: Words, entries: Sequence[Entry]) -> tuple[Text, ...]:
    """A file notifies nobody, so the message does that for the posts that are in it."""
    texts = (text for entry in entries for _, card in entry.posts for text in card.body)
    mentions = tuple({each.person: each for text in texts for each in text.mentions}.values())
    people = joined(words("separator"), map(marked, mentions))
    return paragraphs(people and words("digest.concerns", people=people))


def _in_full(words: Words, entry: Entry, run: Summary) -> tuple[Text, ...]:
    if not entry.posts:
        return paragraphs([run_status.title(run, 60), run_status.state_name(words, run)])
    return _merged([text for _, card in entry.posts for text in _paragraphs_of(card)])


def _paragraphs_of(card: Card, without: str = "") -> tuple[Text, ...]:
    return (*paragraphs("" if card.title == without else card.title), *card.body)


def _merged(texts: Sequence[Text]) -> tuple[Text, ...]:
    """Makes neighbouring plain paragraphs the lines of one."""
    merged: list[Text] = []
    for text in texts:
        if merged and merged[-1] == Text(merged[-1].text) and text == Text(text.text):
            merged[-1] = Text(f"{merged[-1].text}\n{text.text}")
        else:
            merged.append(text)
    return tuple(merged)


def _fits(texts: Sequence[Text]) -> bool:
    return len(texts) <= MOST_PARAGRAPHS and sum(len(text.text) for text in texts) <= LONGEST_INLINE


def text_of(card: Card, without: str = "") -> str:
    return "\n".join(
        [*(text.text for text in _paragraphs_of(card, without)), *(f"📎 {each.name}" for each in card.files)]
    )


def _file(words: Words, name: str, entries: Sequence[Entry]) -> Attachment:
    sections = []
    for run, posts in entries:
        heading = f"## {run_name(run.id)} · {clip(run.goal, 200)} · {undo.recorded_state(words, run.state, run.reason)}"
        said = (f"[{date_and_time(at, words.shown_zone)}]\n{text_of(card, run_name(run.id))}" for at, card in posts)
        sections.append("\n".join([heading, *said]))
    return text_file(name, sections)


def text_file(name: str, sections: Sequence[str]) -> Attachment:
    """The outbox stores a file's bytes encoded, and so cannot blank the secrets in them itself."""
    return Attachment(name, scrub(for_people("\n\n".join(sections) + "\n")).encode())
