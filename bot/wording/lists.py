"""Lists of runs. The first line gives the count, so that it answers "how many?" and "is there any?" as well."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from handrail.adapters.messages import Button, Card
from handrail.bot.wording import undo
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.marks import Marked, joined, marks_in
from handrail.bot.wording.reviews import is_readers
from handrail.bot.wording.standing import standing
from handrail.bot.wording.status import in_brief, state_with_age, title
from handrail.bot.wording.times import calendar_day, clock_time
from handrail.bot.wording.verdicts import yes_or_no
from handrail.runtime.ids import run_number
from handrail.runtime.status import Summary
from handrail.storage.records.runs import State

RUN_BUTTONS = 6


@dataclass(frozen=True)
class Period:
    since: float
    until: float | None = None
    name: str = ""
    """Its key under `[period]` in the messages, or empty if it is given by its times."""

    def __contains__(self, moment: float) -> bool:
        return self.since <= moment and (self.until is None or moment < self.until)


@dataclass(frozen=True)
class Found:
    runs: Sequence[Summary]
    """Those that are shown."""
    counts: Mapping[State, int]
    is_exact: bool = True
    """False if there may be more than were counted."""

    @property
    def total(self) -> int:
        return sum(self.counts.values())


class Listed(NamedTuple):
    card: Card
    only_run: int | None
    """The run that the list is about, if there is just one. The next message may call it "it"."""


def listing(
    words: Words,
    found: Found,
    kind: str,
    period: Period | None = None,
    *,
    is_yes_or_no: bool = False,
    besides: Mapping[str, Found] | None = None,
) -> Listed:
    """`kind` is a key under `[list]`, and so is each of `besides`, whose runs come after the others."""
    tally = [words(f"list.in.{state}", count=found.counts[state]) for state in State if found.counts.get(state)]
    head, has_a_tally = _counted(words, found, kind, period), tally and found.is_exact and kind in ("any", "open")
    head = words("list.with_tally", head=head, tally=words.names(tally)) if has_a_tally else head
    shown = list(found.runs)
    for key, others in (besides or {}).items():
        head = words(f"list.{key}", head=head, count=others.total) if others.total else head
        shown += others.runs[:3]
    head = words("verdict.sentence", text=head)
    head = yes_or_no(words, found.total, head, "_any") if is_yes_or_no and (found.total or found.is_exact) else head
    return _listed(words, "", head, shown, more_than_shown(words, found), found.runs)


def whether_all(words: Words, found: Found, expected: Collection[State], period: Period | None) -> Listed:
    """Says whether every run is in one of the expected states, and shows the exceptions first."""
    ordered = replace(found, runs=sorted(found.runs, key=lambda run: run.state in expected))
    card, only = listing(words, ordered, "any", period)
    holds = all(state in expected for state, count in found.counts.items() if count)
    if not (expected and found.total and (found.is_exact or not holds)):
        return Listed(card, only)
    head = yes_or_no(words, holds, Marked(card.body[0].text, card.body[0].times), "_is")
    return Listed(replace(card, body=paragraphs(head) + card.body[1:]), only)


def waiting_for_me(
    words: Words, found: Found, elsewhere: int, blocked: Sequence[Summary] = (), *, is_yes_or_no: bool = False
) -> Listed:
    """`blocked` are other people's runs, which the reader could deal with as an operator."""
    in_other_chats = words("runs.waiting_elsewhere", count=elsewhere) if elsewhere else ""
    others = paragraphs(_section(words, "for_operators", blocked, len(blocked), True))
    if not found.total:
        first = in_other_chats or words("runs.none_waiting")
        return Listed(Card(body=paragraphs(first) + others, buttons=_buttons(words, blocked)), None)
    head = words("list.for_you", count=found.total)
    head, footer = (
        yes_or_no(words, True, head, "_any") if is_yes_or_no else head,
        [more_than_shown(words, found), in_other_chats],
    )
    card, only = _listed(words, words("runs.waiting_title"), head, found.runs, words.sentences(*footer), found.runs)
    return Listed(replace(card, body=card.body + others, buttons=_buttons(words, [*found.runs, *blocked])), only)


def beside_the_queue(words: Words, queue: Card, found: Found, elsewhere: int, blocked: Sequence[Summary]) -> Card:
    """Adds to the operators' queue whatever else waits for the reader."""
    rest = paragraphs(
        _section(words, "also_needs_you", found.runs, found.total, True),
        _section(words, "for_operators", blocked, len(blocked), True),
        words("runs.waiting_elsewhere", count=elsewhere) if elsewhere else "",
    )
    return replace(queue, body=queue.body + rest, buttons=queue.buttons + _buttons(words, found.runs[:3]))


def catch_up(words: Words, period: Period, mine: Found, sections: Mapping[str, Found], most: int) -> Card:
    """A run that needs the reader is listed under that heading alone."""
    theirs = {run.id for run in mine.runs}
    parts = [_section(words, "needs_you", mine.runs, mine.total, True)]
    for name, found in sections.items():
        others = [run for run in found.runs if run.id not in theirs]
        parts.append(_section(words, name, others[:most], found.total - len(found.runs) + len(others), found.is_exact))
    counts = {name: _number(words, sections[name]) for name in ("completed", "failed")}
    head = words("catch_up.head", count=mine.total, **counts) if any(parts) else words("catch_up.nothing")
    heading = words("catch_up.title", period=period_name(words, period))
    if marks_in(heading):  # A title cannot be shown in the reader's zone.
        return Card(body=paragraphs(heading, head, *parts), buttons=_buttons(words, mine.runs))
    return Card(heading, paragraphs(head, *parts), _buttons(words, mine.runs))


def not_mentioned(words: Words, absent: Sequence[str], *, is_private: bool, is_control: bool = False) -> Card:
    names = words.names(
        [each if any(map(str.isdigit, each)) else words("list.quoted", text=each) for each in absent[:4]]
    )
    answer = words("runs.not_mentioned", names=words("runs.together", names=names) if len(absent) > 1 else names)
    rest = words("runs.only_here") * (not is_private), words("control.nothing_changed") * is_control
    return note(words.sentences(answer, *rest), buttons=(words.command_button("runs"),))


def period_name(words: Words, period: Period) -> str:
    if period.name:
        return words(f"period.{period.name}", duration=words.duration(words.now - period.since))
    since = clock_time(words, period.since)
    return (
        words("period.day", date=calendar_day(words, period.since)) if period.until else words("period.since", at=since)
    )


def entry(words: Words, run: Summary) -> list[str]:
    return [title(run, 60), _line(words, run)]


def run_button(words: Words, run: Summary) -> Button:
    reviews = [wait.review for wait in run.waiting_for if wait.review]
    is_theirs = any(is_readers(words, each) or words.reader == run.requester for each in reviews)
    verb = "review" if is_theirs else "status"
    return words.button(f"{words(f'button.{verb}')} {run.id}", verb, run.id)


def more_than_shown(words: Words, found: Found) -> str:
    left = found.total - len(found.runs)
    return words("runs.more_waiting" if found.is_exact else "list.many_more", count=left) if left > 0 else ""


def _listed(
    words: Words, heading: str, head: str, shown: Sequence[Summary], end: str, about: Sequence[Summary]
) -> Listed:
    entries = [entry(words, run) for run in shown]
    card = Card(heading, paragraphs(head, *entries, end), _buttons(words, shown))
    return Listed(card, run_number(about[0].id) if len(about) == 1 else None)


def _line(words: Words, run: Summary) -> str:
    if run.state is State.WAITING:
        return standing(words, run)
    return joined(" · ", [state_with_age(words, run), in_brief(words, run)])


def _section(words: Words, name: str, shown: Sequence[Summary], total: int, is_exact: bool) -> list[str]:
    lines = [joined(" · ", [title(run, 50), undo.state_name(words, run), in_brief(words, run)]) for run in shown]
    more = words("runs.more_waiting" if is_exact else "list.many_more", count=total - len(shown))
    return [words(f"catch_up.{name}"), *lines, more * (total > len(shown))] if total else []


def _counted(words: Words, found: Found, kind: str, period: Period | None) -> str:
    if not found.total:
        text = words(f"list.none.{kind}" if found.is_exact else "list.none.lately")
    else:
        text = words(f"list.{kind}", count=found.total if found.is_exact else _number(words, found))
    return words("list.during", text=text, period=period_name(words, period)) if period else text


def _number(words: Words, found: Found) -> str:
    return f"{found.total:,}" if found.is_exact else words("list.at_least", number=f"{found.total:,}")


def _buttons(words: Words, shown: Sequence[Summary]) -> tuple[Button, ...]:
    return tuple(run_button(words, run) for run in shown[:RUN_BUTTONS])
