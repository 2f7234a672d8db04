"""The runs, tasks, people and period that an inquiry is about, and whatever it names that has no run.

An answer about the wrong run is worse than none: "Yes, it completed" must never be said of Ann's refund to someone
who asked about Bob's. So a word that says which run is meant, and that the best run lacks, ends the search.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from handrail.adapters.messages import Message, Place
from handrail.bot.conversation import relevance
from handrail.bot.conversation.named_people import Named, named_in, one_each
from handrail.bot.conversation.relevance import TIED, Field, Match
from handrail.bot.conversation.text import UNSPACED
from handrail.bot.conversation.turn import Turn
from handrail.bot.intents.files import inquiry_patterns
from handrail.bot.intents.inquiry import Cue, Inquiry, Kind
from handrail.bot.intents.periods import period_in
from handrail.bot.intents.terms import Term, keys_in, normalised
from handrail.bot.wording.lists import Period
from handrail.runtime.roles import MEMBER
from handrail.runtime.task import Task
from handrail.storage.records.runs import RunRecord

LEAST_TASK_SCORE = 1.4

OF_RUNS = {Cue.RUNS, Cue.FAILED, Cue.OPEN, Cue.APPROVAL, Cue.WAITING, Cue.STOPPED}
_QUALIFIERS = inquiry_patterns("qualifiers")


@dataclass
class Subject:
    turn: Turn
    inquiry: Inquiry
    terms: Sequence[Term]
    runs: list[RunRecord]
    """The runs that fit its words best or, if it names none, all that are in view. The live ones come first."""
    is_named: bool = False
    is_complete: bool = True
    """False if there are more runs in view than were compared."""
    absent: list[str] = field(default_factory=list)
    """The identifiers in it that no run has."""
    matches: dict[int, Match] = field(default_factory=dict)
    """How each run that was compared fits, by its id."""

    @cached_property
    def period(self) -> Period | None:
        """ "Ann starts on Monday. Where is her laptop?" names none, but "I was out since 9. What did I miss?" does."""
        inquiry, words = self.inquiry, self.turn.words
        is_of_a_set = not {Kind.CATCH_UP, Kind.LIST}.isdisjoint(inquiry.kinds)
        asked = period_in(normalised(inquiry.asked), words.now, words.zone)
        return asked or (period_in(inquiry.normalised, words.now, words.zone) if is_of_a_set else None)

    @cached_property
    def task_matches(self) -> dict[Task, Match]:
        tasks = [task for task in self.turn.tasks.values() if not task.free_text]
        return {task: relevance.match(self.terms, relevance.task_fields(task)) for task in tasks}

    @cached_property
    def tasks(self) -> list[Task]:
        """The tasks that its words name, the best first."""
        scores = {task: match.score for task, match in self.task_matches.items() if match.found}
        least = max(TIED * max(scores.values(), default=0), LEAST_TASK_SCORE)
        return sorted((task for task in scores if scores[task] >= least), key=lambda task: -scores[task])

    @cached_property
    def names(self) -> list[Named]:
        """The names and ids in it. Strangers are left out, so that none can be taken for a colleague."""
        if not (listed := self.turn.words.listed):
            return []
        former = (entry.person for entry in listed.directory.entries() if entry.has_held_a_role)
        known = {*(run.requester for run in self.runs), *listed.holders_of(MEMBER), *former}
        of_tasks = {key for task in self.turn.tasks.values() for key in relevance.task_fields(task)[Field.TASK]}
        return named_in(self.inquiry.text, self.terms, listed.directory, known, of_tasks)

    @cached_property
    def people(self) -> list[str]:
        """The people whom it mentions or names. Of a person's linked accounts, the one on this platform comes first."""
        incoming = self.turn.incoming
        typed = [account for name in self.names for account in name.accounts]
        typed.sort(key=lambda account: Place(account).platform != incoming.place.platform)
        return [*(incoming.mentions if isinstance(incoming, Message) else ()), *typed]

    @cached_property
    def shared_name(self) -> Named | None:
        """A name in it that several people have, with one account of each."""
        listed, sender = self.turn.words.listed, self.turn.incoming.sender
        names = (name._replace(accounts=one_each(listed, name.accounts, sender)) for name in self.names if listed)
        return next((name for name in names if len(name.accounts) > 1), None)

    @cached_property
    def roles(self) -> list[str]:
        return list(self._roles)

    @cached_property
    def role_terms(self) -> set[int]:
        return {index for found in self._roles.values() for index in found}

    @cached_property
    def _roles(self) -> dict[str, list[int]]:
        """The roles that it names, each with the indexes of the terms that name it."""
        listed, found = self.turn.words.listed, {}
        of_tasks = {
            index for each in self.task_matches.values() for index, at in each.found.items() if at is Field.TASK
        }
        for role in listed.role_names - {MEMBER} if listed else ():
            keys = keys_in(f"{role} {self.turn.words.role(role)}")
            indexes = relevance.match(self.terms, {Field.REVIEWER: keys}).found
            found[role] = [index for index in indexes if self.terms[index].is_particular and index not in of_tasks]
        return {role: indexes for role, indexes in found.items() if indexes}

    @cached_property
    def is_about_one(self) -> bool:
        """Whether it names a run by more than the people or the role that the run involves."""
        if not (self.is_named and self.matches):
            return self.is_named
        found = self.matches[self.runs[0].id].found
        naming = [self.terms[index] for index, at in found.items() if at in (Field.VALUE, Field.TASK)]
        return any(term.is_particular and self.inquiry.asks_with(term) for term in naming)

    @property
    def says_more_than_a_name(self) -> bool:
        found = self.matches[self.runs[0].id].found if self.is_named and self.matches else {}
        naming = {index for index, at in found.items() if at in (Field.VALUE, Field.TASK, Field.REQUESTER)}
        return any(term.weight and index not in naming for index, term in enumerate(self.terms))

    @cached_property
    def is_plural(self) -> bool:
        """Whether it names a task in the plural, as "how did the refunds go?" does, and so asks about several runs."""
        own = " ".join(f"{task.name} {task.goal} {task.summary}" for task in self.tasks).casefold()
        named = [self.terms[index] for task in self.tasks for index in self.task_matches[task].found]
        plurals = [term for term in named if _QUALIFIERS["plural"].search(term.folded) and term.folded not in own]
        return len(self.runs) > 1 and any(term.is_particular for term in plurals)

    @cached_property
    def unknown(self) -> list[list[int]]:
        """The indexes of each phrase that says something particular, in a clause that asks, and that no run has."""
        compared = self.matches.values() if self.is_named else ()
        found = {index for match in compared for index in match.found} | self.role_terms
        return [] if self.is_named and not self.matches else self._phrases_outside(found)

    @cached_property
    def missing(self) -> list[str]:
        """The words that show it to be about something for which there is no run."""
        if self.absent or not self.matches:
            return self.absent or ([] if self.is_named else list(map(self.text_of, self.unknown)))
        if not self.is_named:
            return list(map(self.text_of, self.unknown))
        if self.is_in_another_script:
            return []
        lacking = [self._lacked_by(run) for run in self.runs]
        return lacking[0] if all(lacking) else []

    def asks_beyond(self, run: RunRecord) -> bool:
        """Whether the question's last word, which says what is asked, is nowhere in this run's records."""
        touched = self.matches[run.id].touched if run.id in self.matches else ()
        asked = [(index, term) for index, term in enumerate(self.terms) if term.weight and self.inquiry.asks_with(term)]
        said = [(index, term) for index, term in asked if term.is_particular or not term.is_unspaced]
        return bool(said) and said[-1][0] not in touched

    @cached_property
    def counts_something_else(self) -> bool:
        """Whether it asks "how many patients?" of a task whose runs are not called that."""
        text, found = self.inquiry.text, self.task_matches[self.tasks[0]].found if self.tasks else {}
        counted = [index for index, term in enumerate(self.terms) if _QUALIFIERS["counted"].search(text[: term.start])]
        is_a_noun = counted and self.terms[counted[0]].weight
        return bool(
            is_a_noun
            and not self.inquiry.cues & OF_RUNS
            and Field.TASK not in map(found.get, [counted[0], counted[0] + 1])
        )

    @cached_property
    def is_in_another_script(self) -> bool:
        """A word that the runs lack then proves nothing, since they may have its translation."""
        is_unspaced = all(self.terms[phrase[0]].is_unspaced for phrase in self.unknown)
        is_a_name = any(
            _QUALIFIERS["owner"].search(self.inquiry.text[self.terms[each[-1]].end :]) for each in self.unknown
        )
        return (
            bool(self.unknown)
            and is_unspaced
            and not is_a_name
            and not any(UNSPACED.search(run.goal) for run in self.runs)
        )

    def text_of(self, phrase: Sequence[int]) -> str:
        return self.inquiry.text[self.terms[phrase[0]].start : self.terms[phrase[-1]].end]

    def _lacked_by(self, run: RunRecord) -> list[str]:
        match, task = self.matches[run.id], self.turn.tasks.get(run.task)
        found = {index: where for index, where in match.found.items() if self.terms[index].is_particular}
        phrases = self._phrases_outside(set(match.found))
        if owner := self._other_owner(found):
            return [owner.text, *map(self.text_of, self._grouped(sorted(found)))]
        if other_choice := self._other_choices(run):
            named = sorted(index for index, where in found.items() if where is Field.VALUE)
            return list(map(self.text_of, self._grouped(named) + self._grouped(other_choice)))
        if self.tasks and task not in self.tasks and Field.TASK not in found.values():
            of_task = self.task_matches[self.tasks[0]].found
            if other := [phrase for phrase in phrases if any(of_task.get(index) is Field.TASK for index in phrase)]:
                return list(map(self.text_of, [*self._grouped(sorted(found)), *other]))
        unknown = {index for phrase in self.unknown for index in phrase}
        if unknown and not {Field.VALUE, Field.TASK, Field.REQUESTER} & set(found.values()):
            return list(map(self.text_of, self.unknown))
        values = {index for index, where in found.items() if where is Field.VALUE}
        others = {index for each in self.matches.values() for index, at in each.found.items() if at is Field.VALUE}
        is_by_synonyms = all(self.terms[index].folded not in run.goal.casefold() for index in found)
        for phrase in phrases if (task and task.inputs) or is_by_synonyms else ():
            after = next(iter(self._grouped(index for index in sorted(values) if index > phrase[-1])), [])
            is_same_name = after and after[0] == phrase[-1] + 1 and self.terms[after[0]].is_unspaced
            if not values - set(after if is_same_name else ()):
                if others.issuperset(phrase):
                    return list(map(self.text_of, [phrase, *self._grouped(sorted(found))]))
                if unknown.intersection(phrase) and self._is_a_qualifier(phrase, found):
                    return [self.text_of([*phrase, *after] if is_same_name else phrase)]
        return []

    def _other_owner(self, found: dict[int, Field]) -> Named | None:
        """Return the name in "Ann's refund", if the run that was found is a refund and nothing of Ann's."""
        for name in self.names:
            last = name.terms[-1]
            is_possessive = _QUALIFIERS["possessive"].search(self.inquiry.text[self.terms[last].end :])
            owns_it = is_possessive and Field.TASK in (found.get(last + 1), found.get(last + 2))
            if owns_it and found.keys().isdisjoint(name.terms):
                return name
        return None

    def _other_choices(self, run: RunRecord) -> list[int]:
        """Return the words that name one of the task's choices, as "production" does, which this run did not take."""
        task, found = self.turn.tasks.get(run.task), self.matches[run.id].found
        shapes = [item.codec.shape for name, item in task.inputs.items() if f"{{{name}}}" in task.goal] if task else []
        keys = keys_in(" ".join(str(choice) for shape in shapes for choice in shape.choices))
        named = [
            index for index in relevance.match(self.terms, {Field.VALUE: keys}).found if self.terms[index].is_particular
        ]
        asked = [index for index in named if self.inquiry.asks_with(self.terms[index])]
        return [] if any(found.get(index) in (Field.VALUE, Field.TASK) for index in asked) else asked

    def _is_a_qualifier(self, phrase: list[int], found: dict[int, Field]) -> bool:
        """Whether the phrase says which one is meant, as in "the Acme refund", "Acme's" and "the refund for Acme"."""
        first, last, text = self.terms[phrase[0]], self.terms[phrase[-1]], self.inquiry.text
        precedes = phrase[-1] + 1 in found
        if first.is_unspaced and len(phrase) > 1 and self._ends_in_an_everyday_character(phrase, found):
            return True
        if _QUALIFIERS["after"].search(text[last.end :]) or (first.text[0].isupper() and phrase[0] > 0):
            return True
        introduced = _QUALIFIERS["before"].search(text[: first.start].casefold())
        follows = any(0 < phrase[0] - index <= 2 for index in found)
        if first.is_unspaced or (precedes and self.terms[phrase[-1] + 1].is_unspaced):
            return bool(introduced) or (precedes and self.terms[phrase[-1] + 1].start == last.end)
        is_the_subject = _QUALIFIERS["subject"].search(text[: first.start])
        is_the_object = found.get(phrase[0] - 1) is Field.TASK and self.terms[phrase[0] - 1].folded in self._verbs
        if (is_the_subject or is_the_object) and not _QUALIFIERS["verb"].search(last.folded):
            return True
        return bool(introduced and (precedes or follows)) or (precedes and last.folded.endswith("s"))

    @cached_property
    def _verbs(self) -> set[str]:
        """The first word of each goal that goes on with an input, as "Pay {writer}" does."""
        return {match[1] for task in self.tasks if (match := re.match(r"(\w+) \{", task.goal.casefold()))}

    def _ends_in_an_everyday_character(self, phrase: list[int], found: dict[int, Field]) -> bool:
        """Without spaces a name is cut short at such a character, and what marks it as a name comes after that."""
        end = self.terms[phrase[-1]].end + 1
        is_marked = _QUALIFIERS["after"].search(self.inquiry.text[end:])
        return bool(is_marked) or (phrase[0] == 0 and any(self.terms[index].start == end for index in found))

    @cached_property
    def names_something_else(self) -> bool:
        """Whether a word that no run has stands where a subject would, as in "why did the payroll fail?"."""

        def is_a_subject(first: Term) -> bool:
            before = self.inquiry.text[: first.start].casefold()
            is_first = not any(term.weight for term in self.terms if term.start < first.start)
            return is_first or first.text[0].isupper() or bool(_QUALIFIERS["before"].search(before))

        return any(is_a_subject(self.terms[phrase[0]]) for phrase in self.unknown)

    def _phrases_outside(self, found: set[int]) -> list[list[int]]:
        asked = (index for index, term in enumerate(self.terms) if term.is_particular and self.inquiry.asks_with(term))
        phrases = self._grouped(i for i in asked if i not in found and not re.search("[0-9]", self.terms[i].text))
        # One character by itself says too little.
        return [phrase for phrase in phrases if len(self.text_of(phrase)) > 1]

    @staticmethod
    def _grouped(indexes: Iterable[int]) -> list[list[int]]:
        adjacent = groupby(enumerate(indexes), key=lambda pair: pair[1] - pair[0])
        return [[index for _, index in pairs] for _, pairs in adjacent]
