"""Answers about several runs at once: those of a kind, those that wait for the asker, and a catch-up."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace

from handrail.adapters.messages import Card
from handrail.bot.access.awaited import awaited_by
from handrail.bot.conversation.inquiries.subject import Subject
from handrail.bot.conversation.relevance import MOST_OF_A_KIND, Field
from handrail.bot.conversation.target import LISTED, asked_here, is_in_scope, may_be_listed, queue_of, scope_of
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.inquiry import Cue
from handrail.bot.intents.periods import DAY
from handrail.bot.wording import lists as wording
from handrail.bot.wording import queue as queue_wording
from handrail.bot.wording.candidates import which_person
from handrail.bot.wording.layout import note
from handrail.bot.wording.lists import Found, Period
from handrail.runtime.roles import OPERATOR
from handrail.runtime.status import Summary, summarise
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import reviews, search, waits
from handrail.storage.tables.search import Filter
from handrail.storage.transaction import Tx

MOST_COUNTED = 500
"""A larger set is given as "at least" this many."""
MOST_EXAMINED = 30
"""A set that the index cannot give is picked from this many runs, so that the cost has a ceiling."""
IN_A_SECTION = 5

STATES: dict[Cue, tuple[State, ...]] = {
    Cue.IN_DOUBT: (State.BLOCKED,),
    Cue.FAILED: (State.FAILED,),
    Cue.STUCK: (State.BLOCKED, State.HELD),
    Cue.STOPPED: (State.STOPPED, State.STOPPING, State.CLOSED),
    Cue.OPEN: tuple(state for state in State if state.live),
    Cue.RUNNING: (State.RUNNING, State.QUEUED),
    Cue.WAITING: (State.WAITING, State.QUEUED),
    Cue.COMPLETED: (State.COMPLETED,),
}
"""The states that each cue asks for. Where a message has several, the first counts."""


def find(tx: Tx, turn: Turn, wanted: Filter, limit: int = LISTED) -> Found:
    """Return the newest runs that fit and may be listed here, and how many there are in each state."""
    scope = scope_of(turn.viewer)
    from_elsewhere = [
        run
        for run in asked_here(tx, turn.viewer, MOST_OF_A_KIND)
        if not is_in_scope(turn.viewer, run) and _fits(run, wanted)
    ]
    listed = sorted(search.find(tx, scope, wanted, limit + 1) + from_elsewhere, key=lambda run: -run.id)
    if len(listed) <= limit:
        return _found(tx, listed)
    counts = search.states_of_newest(tx, scope, wanted, MOST_COUNTED) + Counter(run.state for run in from_elsewhere)
    return Found([summarise(tx, run) for run in listed[:limit]], counts, counts.total() < MOST_COUNTED)


def of_a_kind(tx: Tx, subject: Subject) -> Response:
    turn, cues, period = subject.turn, subject.inquiry.cues, subject.period
    words, person = turn.words, next(iter(subject.people), turn.incoming.sender if Cue.MINE in cues else None)
    if Cue.EXCLUDES in cues:
        return Response(note(words("list.cannot_filter"), buttons=(words.command_button("runs"),)))
    is_yes_or_no = Cue.YES_OR_NO in cues
    is_pending = not cues.isdisjoint({Cue.WAITING, Cue.OPEN, Cue.STUCK, Cue.HOLDING})
    if (Cue.APPROVAL in cues and (is_pending or not person)) or (is_pending and (subject.roles or Cue.HOLDING in cues)):
        return respond(wording.listing(words, awaiting(tx, subject), "awaiting", is_yes_or_no=is_yes_or_no))
    state = next((cue for cue in STATES if cue in cues), None)
    is_of_all = (
        is_yes_or_no and Cue.ANY not in cues and (Cue.ALL in cues or state is Cue.COMPLETED or Cue.LANDED in cues)
    )
    expected, state = (_expected_of_all(cues, state), None) if is_of_all else ((), state)
    if (name := subject.shared_name) and Cue.APPROVAL not in cues:
        return Response(which_person(words, name.text, name.accounts))
    is_approver = person and Cue.APPROVAL in cues
    wanted = Filter(states=STATES[state] if state else (), requester=None if is_approver else person)
    period = None if state and all(each.live for each in STATES[state]) else period
    if period and (wanted.requester or Cue.BEGAN in cues) and not state:
        wanted = replace(wanted, started_since=period.since, started_until=period.until)
    elif period and state:
        wanted = replace(wanted, since=period.since, until=period.until)
    elif period:
        wanted = replace(wanted, since=period.since, started_until=period.until)
    if is_approver:
        found = _picked(tx, turn, wanted, lambda run: _was_approved_by(tx, run, subject.people or [words.reader]))
    elif is_particular(subject):
        found = _found(tx, [run for run in subject.runs if _fits(run, wanted)], is_exact=subject.is_complete)
    else:
        wanted = replace(wanted, tasks=[task.name for task in subject.tasks])
        found = find(tx, turn, wanted)
    if is_of_all:
        return respond(wording.whether_all(words, found, expected, period))
    is_yes_or_no = is_yes_or_no and bool(state or Cue.ANY in cues)
    besides = _as_bad_as_failed(tx, turn, wanted) if state is Cue.FAILED and not is_particular(subject) else None
    return respond(wording.listing(words, found, state or "any", period, is_yes_or_no=is_yes_or_no, besides=besides))


def _as_bad_as_failed(tx: Tx, turn: Turn, wanted: Filter) -> dict[str, Found]:
    """Whoever asks what failed wants to hear of what is blocked or was rolled back too."""
    return {
        "and_blocked": find(tx, turn, replace(wanted, states=[State.BLOCKED])),
        "and_undone": _picked(tx, turn, replace(wanted, states=[State.CLOSED]), lambda run: bool(run.undo)),
    }


def _expected_of_all(cues: Collection[Cue], state: Cue | None) -> Collection[State]:
    """Return the states in which every run must be for the answer to be yes. "Is everything ok?" names none."""
    if state or Cue.LANDED in cues:
        return STATES[state or Cue.COMPLETED]
    return (State.COMPLETED, State.QUEUED, State.RUNNING, State.WAITING) if Cue.WORKED in cues else ()


def waiting_for_me(tx: Tx, turn: Turn, cues: Collection[Cue] = ()) -> Response:
    """Keep to approvals or to questions if only those are asked about. Otherwise tell an operator what is blocked."""
    kinds = [kind for cue, kind in ((Cue.APPROVAL, "review"), (Cue.ANSWER, "input")) if cue in cues]
    if not kinds and (queue := queue_of(tx, turn)).total:
        found, elsewhere = mine_to_act_on(tx, turn, IN_A_SECTION, without_held=True)
        card = queue_wording.listing(turn.words, queue, is_yes_or_no=Cue.YES_OR_NO in cues)
        card = wording.beside_the_queue(turn.words, card, found, elsewhere, blocked_for_an_operator(tx, turn, found))
        return Response(card, queue.runs[0].id if queue.total == 1 and not found.total else None)
    found, elsewhere = mine_to_act_on(tx, turn, LISTED)
    kept = [run for run in found.runs if any(wait.kind in kinds for wait in run.waiting_for)]
    if kept and found.total == len(found.runs):
        found = Found(kept, Counter(run.state for run in kept))
    others = [] if kinds else blocked_for_an_operator(tx, turn, found)
    return respond(wording.waiting_for_me(turn.words, found, elsewhere, others, is_yes_or_no=Cue.YES_OR_NO in cues))


def blocked_for_an_operator(tx: Tx, turn: Turn, listed: Found) -> list[Summary]:
    """Return a few blocked runs that are not listed already, if the sender is an operator."""
    is_operator = OPERATOR in turn.viewer.roles
    blocked = find(tx, turn, Filter(states=[State.BLOCKED]), IN_A_SECTION).runs if is_operator else []
    return [run for run in blocked if all(run.id != each.id for each in listed.runs) and not run.stopping]


def catch_up(tx: Tx, turn: Turn, period: Period | None) -> Card:
    period = period or Period(turn.words.now - DAY, name="last_day")
    during = Filter(since=period.since, until=period.until)
    mine, _ = mine_to_act_on(tx, turn, IN_A_SECTION)
    sections = {
        "failed": replace(during, states=[State.FAILED]),
        "blocked": Filter(states=STATES[Cue.STUCK]),
        "completed": replace(during, states=[State.COMPLETED]),
        "stopped": replace(during, states=[State.STOPPED, State.CLOSED]),
        "going": Filter(states=[State.QUEUED, State.RUNNING, State.WAITING, State.STOPPING]),
    }
    if period.until:
        del sections["going"]
    # Those that need the reader are taken out of the other sections, which must still be full.
    spare = Counter(run.state for run in mine.runs)
    found = {
        name: find(tx, turn, wanted, IN_A_SECTION + sum(spare[state] for state in wanted.states))
        for name, wanted in sections.items()
    }
    return wording.catch_up(turn.words, period, mine, found, IN_A_SECTION)


def these(tx: Tx, turn: Turn, records: list[RunRecord]) -> Response:
    return respond(wording.listing(turn.words, _found(tx, records), "any"))


def respond(listed: wording.Listed) -> Response:
    return Response(listed.card, listed.only_run)


def mine_to_act_on(tx: Tx, turn: Turn, limit: int, *, without_held: bool = False) -> tuple[Found, int]:
    """Return those that may be listed here, the longest waiting first, and how many more wait in other chats."""
    sender, people = turn.incoming.sender, turn.words.listed
    person = waits.Person(sender, turn.viewer.roles, people.accounts_of(sender) if people else (), without_held)
    everywhere = waits.longest(tx, None, MOST_EXAMINED, person)
    listed, total = everywhere
    if not turn.incoming.private:
        own = waits.longest(tx, scope_of(turn.viewer), limit, person)
        listed = [run for run in everywhere.runs if may_be_listed(tx, turn.viewer, run)]
        total = own.total + sum(not is_in_scope(turn.viewer, run) for run in listed)
        listed += [run for run in own.runs if run not in listed]
    return Found([summarise(tx, run) for run in listed[:limit]], {State.WAITING: total}), everywhere.total - total


def awaiting(tx: Tx, subject: Subject) -> Found:
    """Return the runs that wait for an approval or, if the message names people or roles, for anything from those."""
    turn, people = subject.turn, subject.turn.words.listed
    waiting = waits.longest(tx, scope_of(turn.viewer), MOST_EXAMINED)
    from_elsewhere = [run for run in asked_here(tx, turn.viewer, MOST_OF_A_KIND) if not is_in_scope(turn.viewer, run)]

    def is_wanted(run: Summary) -> bool:
        awaited = [each for each in awaited_by(run, people) if each.wait] if people else []
        if subject.people or subject.roles:
            return any(
                set(each.roles) & set(subject.roles) or set(subject.people) & set(each.accounts) for each in awaited
            )
        return any(wait.review for wait in run.waiting_for)

    kept = list(filter(is_wanted, (summarise(tx, run) for run in waiting.runs + from_elsewhere)))
    return Found(kept[:LISTED], Counter(run.state for run in kept), is_exact=waiting.total <= MOST_EXAMINED)


def is_particular(subject: Subject) -> bool:
    """Whether its words pick out runs in a way that naming their tasks does not."""
    matches = [subject.matches[run.id] for run in subject.runs if run.id in subject.matches]
    words = [(subject.terms[index], at) for match in matches for index, at in match.found.items()]
    fields = {at for term, at in words if term.is_particular} - {Field.REQUESTER, Field.REVIEWER}
    return subject.is_named and (not matches or Field.VALUE in fields or bool(fields and not subject.tasks))


def _picked(tx: Tx, turn: Turn, wanted: Filter, keep: Callable[[RunRecord], bool]) -> Found:
    latest = search.find(tx, scope_of(turn.viewer), wanted, MOST_EXAMINED + 1)
    return _found(tx, list(filter(keep, latest)), is_exact=len(latest) <= MOST_EXAMINED)


def _found(tx: Tx, records: list[RunRecord], *, is_exact: bool = True) -> Found:
    return Found([summarise(tx, run) for run in records[:LISTED]], Counter(run.state for run in records), is_exact)


def _was_approved_by(tx: Tx, run: RunRecord, people: list[str]) -> bool:
    return any(set(people) & set(review.approvers) for review in reviews.latest(tx, run.id, MOST_OF_A_KIND))


def _fits(run: RunRecord, wanted: Filter) -> bool:
    return (
        not wanted.words
        and (not wanted.states or run.state in wanted.states)
        and (not wanted.tasks or run.task in wanted.tasks)
        and wanted.requester in (None, run.requester)
        and run.state_since in Period(wanted.since or 0, wanted.until)
        and run.created_at in Period(wanted.started_since or 0, wanted.started_until)
    )
