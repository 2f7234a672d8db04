"""Compares an inquiry with the runs in view, and with older ones through the search index, to find its subject."""

import re
from dataclasses import replace
from functools import cache

from handrail.adapters.messages import Place
from handrail.bot.conversation import relevance
from handrail.bot.conversation.identifiers import identifiers_in
from handrail.bot.conversation.inquiries.subject import Subject
from handrail.bot.conversation.relevance import TIED, Field, Match
from handrail.bot.conversation.target import having, in_view, just_discussed, named, older_runs, ordered, scope_of
from handrail.bot.conversation.text import fold, named_runs
from handrail.bot.conversation.turn import Turn
from handrail.bot.intents.files import inquiry_patterns
from handrail.bot.intents.inquiry import Cue, Inquiry, InquiryReader, Kind
from handrail.bot.intents.terms import COMMON, SYNONYM, WHOLE_WORD, Term, normalised
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import search
from handrail.storage.tables.search import Filter
from handrail.storage.transaction import Tx

MOST_NAMED = 10
COMPARED = 25
"""This many live runs are compared, and as many ended ones. The search index finds an older one by its words."""
CONTEXT = 0.6
"""A word counts this much when it is in a clause that does not ask."""
LEAST_SCORE = 1.0

_STATE_NAMED = {Cue.FAILED: State.FAILED, Cue.STOPPED: State.STOPPED, Cue.STUCK: State.BLOCKED}
_SOMEONE = "xy"
_reader = cache(InquiryReader)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def subject_of(tx: Tx, turn: Turn, inquiry: Inquiry) -> Subject:
    """Raises `UnknownRun` if it gives the id of a run that its sender cannot see."""
    goals = {word.removesuffix("s") for task in turn.tasks.values() for word in task.goal.casefold().split()[1:]}
    terms = [_weighed(term, inquiry, goals) for term in inquiry.terms]
    if numbers := named_runs(inquiry.text)[:MOST_NAMED]:
        return Subject(turn, inquiry, terms, [named(tx, turn.viewer, number) for number in numbers], is_named=True)
    in_sight = in_view(tx, turn.viewer, COMPARED)
    is_complete = len(in_sight) < COMPARED
    in_sight += [] if is_complete else _in_the_state_named(tx, turn, inquiry)
    pool = [run for run in ordered(turn.thread.runs + in_sight) if run in turn.thread.runs or not _is_talk(turn, run)]
    subject = _with_names_read(Subject(turn, inquiry, terms, pool, is_complete=is_complete))
    inquiry, terms = subject.inquiry, list(subject.terms)
    of_people = {fold(name.text) for name in subject.names if not name.text.isdigit()}
    wanted = [each for each in identifiers_in(inquiry.asked, pool) if each not in of_people]
    wanted = [
        each for each in wanted if not (subject.period and _DATE.fullmatch(each) and not having(tx, turn, [each], pool))
    ]
    identified = having(tx, turn, wanted, pool) if wanted else []
    if wanted and not identified:
        is_worth_it = len(wanted) > 1 and inquiry.is_question
        each_has = {each: having(tx, turn, [each], pool) if is_worth_it else [] for each in wanted}
        if all(each_has.values()) and len(set(map(len, wanted))) == 1:  # "Did 1001 and 1017 go through?"
            return Subject(turn, inquiry, terms, [found[0] for found in each_has.values()], is_named=True)
        subject.absent = [each for each, found in each_has.items() if not found] or wanted
    _rank(tx, subject, identified or pool)
    if identified and not subject.is_named:
        subject.runs, subject.is_named = identified, True
    if subject.is_named and all(_is_about_stopping(run) for run in subject.runs):
        kinds = tuple(kind for kind in inquiry.kinds if kind is not Kind.STOPPER)
        subject.inquiry = replace(inquiry, kinds=kinds, cues=inquiry.cues - {Cue.STOPPED})
    may_be_older = subject.missing and not subject.absent and not is_complete
    if may_be_older and (older := [run for run in older_runs(tx, turn, subject.missing) if not _is_talk(turn, run)]):
        subject = Subject(turn, inquiry, terms, pool, is_complete=False)
        _rank(tx, subject, older + [run for run in pool if run not in older])
    return subject


def _with_names_read(subject: Subject) -> Subject:
    """A name may have several words, and any of them may look like a word that asks something or says nothing."""
    inquiry, terms, text = subject.inquiry, list(subject.terms), subject.inquiry.text
    for name in reversed(subject.names):
        start, end = terms[name.terms[0]].start, terms[name.terms[-1]].end
        is_a_bare_id = any(fold(Place(account).native_id) == fold(name.text) for account in name.accounts)
        if is_a_bare_id and not text[:start].endswith("@"):
            continue
        text = text[:start].removesuffix("@") + _SOMEONE + text[end:]
        for index in name.terms:
            keys = terms[index].keys | {name.key: WHOLE_WORD if len(name.terms) == 1 else SYNONYM}
            terms[index] = replace(terms[index], weight=1, keys=keys)
    if text != inquiry.text:
        plainer = _reader().read(text)
        subject.terms, subject.inquiry = terms, replace(inquiry, kinds=plainer.kinds, cues=plainer.cues)
    return subject


def _in_the_state_named(tx: Tx, turn: Turn, inquiry: Inquiry) -> list[RunRecord]:
    """In a busy chat, the run that "why did the deploy fail?" means is soon not among the latest."""
    states = [state for cue, state in _STATE_NAMED.items() if cue in inquiry.cues]
    return search.find(tx, scope_of(turn.viewer), Filter(states=states), COMPARED) if states else []


def _weighed(term: Term, inquiry: Inquiry, goals: set[str]) -> Term:
    """An everyday word is particular where it names a task's object, as in "the reminders"."""
    is_an_object = term.folded.removesuffix("s") in goals and inquiry_patterns("qualifiers")["article"].search(
        inquiry.text[: term.start]
    )
    if term.weight == COMMON and is_an_object:
        term = replace(term, weight=1, keys={key: share / COMMON for key, share in term.keys.items()})
    return term if inquiry.asks_with(term) else replace(term, emphasis=CONTEXT)


def _rank(tx: Tx, subject: Subject, pool: list[RunRecord]) -> None:
    turn = subject.turn
    if not any(term.weight for term in subject.terms):
        return
    fields = {run.id: relevance.fields_at_hand(run, turn.tasks.get(run.task), subject.names) for run in pool}
    at_hand = {run.id: relevance.match(subject.terms, fields[run.id]) for run in pool}
    likeliest = sorted(pool, key=lambda run: -at_hand[run.id].score)[: relevance.MOST_READ]
    if not any(term.is_particular for term in subject.terms) and not any(each.found for each in at_hand.values()):
        return
    for run in likeliest:
        fields[run.id] = relevance.all_fields(tx, run, fields[run.id], turn.words.listed, subject.names)
    every = [*fields.values(), *map(relevance.task_fields, turn.tasks.values())]
    typed, known = subject.terms, set[str]().union(*(keys for each in every for keys in each.values()))
    subject.terms = relevance.corrected(typed, known)
    changed = likeliest if subject.terms == typed else pool
    subject.matches = at_hand | {run.id: relevance.match(subject.terms, fields[run.id]) for run in changed}
    fitting = {run_id: match for run_id, match in subject.matches.items() if match.found}
    scores = {run_id: match.score for run_id, match in _by_more_than_people(subject, fitting).items()}
    least = max(TIED * max(scores.values(), default=0), LEAST_SCORE)
    if best := _unbeaten(subject, [run for run in pool if scores.get(run.id, 0) >= least]):
        subject.runs, subject.is_named = ordered(best), True
    if best and (topic := just_discussed(tx, turn)) and topic not in best and _still_means(subject, topic):
        subject.runs, subject.matches = [topic], {}


def _by_more_than_people(subject: Subject, fitting: dict[int, Match]) -> dict[int, Match]:
    """ "Did Sam start the backup?" is about a backup, however well Sam's own runs fit."""
    people = (Field.REQUESTER, Field.REVIEWER)
    names = {index for match in fitting.values() for index, field in match.found.items() if field in people}
    others = {index for index, term in enumerate(subject.terms) if term.is_particular} - names
    return {run_id: match for run_id, match in fitting.items() if not others.isdisjoint(match.found)} or fitting


def _unbeaten(subject: Subject, tied: list[RunRecord]) -> list[RunRecord]:
    """Leave out a run if another has all of its words and more. Having got further through one task is no more."""
    particular = {index for index, term in enumerate(subject.terms) if term.is_particular}
    found = {run.id: subject.matches[run.id].found for run in tied}

    def beats(first: RunRecord, second: RunRecord) -> bool:
        own, others = found[first.id].keys() & particular, found[second.id].keys() & particular
        is_by_steps = first.task == second.task and all(found[first.id][each] is Field.RECORD for each in own - others)
        return own > others and not is_by_steps

    return [run for run in tied if not any(beats(other, run) for other in tied[:MOST_NAMED])]


def _still_means(subject: Subject, topic: RunRecord) -> bool:
    """Whether a follow-up is about the run just spoken of, though a word of it happens to fit another better."""
    if replace(subject).missing:  # A copy, so that nothing is cached before the runs are settled.
        return False
    best, own = subject.matches[subject.runs[0].id], subject.matches.get(topic.id)
    asked = {index: at for index, at in best.found.items() if subject.inquiry.asks_with(subject.terms[index])}
    if own and asked and asked.keys() <= own.found.keys():
        return True
    if subject.runs[0].task == topic.task and set(best.found.values()) <= {Field.RECORD, Field.DESCRIPTION}:
        return True
    is_weak = not any(at is Field.TASK and subject.terms[index].is_particular for index, at in asked.items())
    return not best.has(Field.VALUE, Field.REQUESTER) and ((is_weak and not asked) or Cue.IT in subject.inquiry.cues)


def _is_about_stopping(run: RunRecord) -> bool:
    """Of "Cancel policy 7", the question "was it cancelled?" asks about the policy and not about the run."""
    was_stopped = run.state in (State.STOPPED, State.STOPPING)
    return not was_stopped and bool(inquiry_patterns("cues")[Cue.STOPPED].search(normalised(run.goal)))


def _is_talk(turn: Turn, run: RunRecord) -> bool:
    """An ended run of the default task has a message for its goal, and would match the next message like it."""
    task = turn.tasks.get(run.task)
    return bool(task and task.free_text and run.state.final)
