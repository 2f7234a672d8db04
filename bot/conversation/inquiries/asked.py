"""One run and what is asked of it, with the facts that several kinds of answer share."""

from dataclasses import dataclass
from functools import cached_property

from handrail.bot.access.awaited import awaited_by
from handrail.bot.conversation.inquiries.subject import Subject
from handrail.bot.conversation.relevance import MOST_OF_A_KIND
from handrail.bot.intents.inquiry import Cue
from handrail.bot.intents.terms import keys_in, terms_in
from handrail.bot.wording import next_steps, verdicts
from handrail.bot.wording.actions import landed_line
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.estimates import estimate_lines
from handrail.bot.wording.standing import standing
from handrail.bot.wording.status import in_whose_hands
from handrail.bot.wording.times import clock_time
from handrail.runtime.status import Status, status_of
from handrail.storage.records.calls import CallRecord, CallState
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import calls, events
from handrail.storage.transaction import Tx

EVENTS_READ = 100
PART_OF_A_NAME = 0.5
"""A message with this share of the words in a step's name is about that step."""


@dataclass
class Asked:
    """Each further record is read only if the answer needs it."""

    tx: Tx
    subject: Subject
    record: RunRecord

    @property
    def words(self) -> Words:
        return self.subject.turn.words

    @property
    def cues(self) -> frozenset[Cue]:
        return self.subject.inquiry.cues

    @cached_property
    def run(self) -> Status:
        return status_of(self.tx, self.record, self.words.now)

    @cached_property
    def stands(self) -> str:
        return standing(self.words, self.run, self.last(EventKind.STOPPED) if self.run.state is State.STOPPED else None)

    @cached_property
    def step(self) -> CallRecord | None:
        """The finished step that the message names, in words that are not the goal's."""
        own = keys_in(f"{self.record.task} {self.record.goal}")
        asked = [term for term in self.subject.terms if term.weight and own.isdisjoint(term.keys)]
        keys = {key for term in asked for key in term.keys}
        latest = calls.recent(self.tx, self.record.id, MOST_OF_A_KIND) if keys else []
        named = [call for call in latest if call.state is CallState.DONE and keys & keys_in(call.name)]
        best = max(named, key=lambda call: self.share_named(call.name), default=None)
        return best if best and self.share_named(best.name) >= PART_OF_A_NAME else None

    def share_named(self, name: str) -> float:
        """Return the share of the words in a step's name that the message has."""
        keys = {key for term in self.subject.terms for key in term.keys}
        named = [not keys.isdisjoint(term.keys) for term in terms_in(name) if term.weight]
        return sum(named) / max(len(named), 1)

    def last(self, *kinds: EventKind, name: str | None = None) -> Event | None:
        return next((each for each in self.history if each.kind in kinds and name in (None, each.name)), None)

    def confirming(self, people: list[str], line: str) -> str:
        """Put a yes or a no in front if the question was whether it was someone in particular."""
        named = self.subject.people or [self.words.reader] * (Cue.MYSELF in self.cues)
        is_asked = named and Cue.YES_OR_NO in self.cues
        return verdicts.yes_or_no(self.words, set(named) & set(people), line, "_is") if is_asked else line

    @cached_property
    def history(self) -> list[Event]:
        return events.latest(self.tx, self.record.id, EVENTS_READ)[::-1]


def awaited_people(asked: Asked) -> list[str]:
    people = asked.words.listed
    return [account for each in awaited_by(asked.run, people) for account in each.accounts] if people else []


def activity(asked: Asked) -> str:
    words, run = asked.words, asked.run
    if run.state is State.STOPPING:
        return in_whose_hands(words, run).partition("\n")[2]
    if run.state is not State.RUNNING:
        return landed_line(words, run) * (run.state in next_steps.RESUMABLE)
    if run.estimate and (run.estimate.slow or run.estimate.why_none == "stalled"):
        return estimate_lines(run, words)[-1]
    return words("inquiry.last_active", ago=words.ago(run.active_at))


def moment_with_age(words: Words, moment: float) -> str:
    return words("in_brackets", name=clock_time(words, moment), detail=words.ago(moment))
