"""What the list of runs shows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from handrail.bot.web.console.visitor import Visitor
from handrail.bot.wording import status as wording
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.marks import joined
from handrail.runtime.status import Summary, summarise
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import search, waits
from handrail.storage.tables.pages import NEWEST, Page
from handrail.storage.tables.search import Filter
from handrail.storage.transaction import Tx

ALL, MINE, AWAITING = "all", "me", "person"
WAITING_VIEWS = (MINE, AWAITING)
LIVE = tuple(state for state in State if state.live)
ENDED = tuple(state for state in State if not state.live)
VIEWS = (ALL, *WAITING_VIEWS, *LIVE, *ENDED)
PAGE_SIZE = 30
MINE_ON_TOP = 5
MOST_COUNTED = 1000


@dataclass(frozen=True)
class Row:
    run: Summary
    tone: str
    state: str
    brief: str
    is_a_guests: bool


@dataclass(frozen=True)
class RunList:
    counts: dict[str, str]
    """The number of runs in each view that is counted, as it is shown."""
    mine: Page[Row] | None
    """The runs that have waited longest for the visitor. They are shown only above the first page of all runs."""
    page: Page[Row]


def run_list(tx: Tx, words: Words, visitor: Visitor, view: str, wanted: Filter, before: int) -> RunList:
    """The views of the runs that wait cannot be searched. For `MINE`, `before` is how many runs to skip."""

    def rows(found: Iterable[tuple[int, RunRecord]], size: int) -> Page[Row]:
        return Page.of(list(found), size).map(lambda run: _row(words, summarise(tx, run), run.guest_origin is not None))

    def newest_first(found: list[RunRecord]) -> Page[Row]:
        return rows(((run.id, run) for run in found), PAGE_SIZE)

    scope, in_view = visitor.scope, replace(wanted, states=[] if view in (ALL, *WAITING_VIEWS) else [State(view)])
    found = [] if view in WAITING_VIEWS else search.find(tx, scope, in_view, PAGE_SIZE + 1, before=before)
    if not wanted.is_empty:
        matching = search.count_by_state(tx, scope, wanted, MOST_COUNTED + 1)
        counts = {state.value: _number(matching.get(state, 0), MOST_COUNTED) for state in State}
        return RunList(counts, None, newest_first(found))
    skipped, size = (0 if before == NEWEST else before, PAGE_SIZE) if view == MINE else (0, MINE_ON_TOP)
    person = waits.Person(visitor.person, visitor.roles, visitor.people.accounts_of(visitor.person))
    mine = waits.longest(tx, scope, size + 1, person, skip=skipped)
    waiting = waits.newest(tx, scope, PAGE_SIZE + 1 if view == AWAITING else 1, NEWEST if view == MINE else before)
    live = search.count_by_state(tx, scope, Filter(states=LIVE), NEWEST)
    totals = {MINE: mine.total, AWAITING: waiting.total} | {state.value: live.get(state, 0) for state in LIVE}
    counts, longest = {name: _number(total) for name, total in totals.items()}, enumerate(mine.runs, skipped + 1)
    if view == MINE:
        return RunList(counts, None, rows(longest, size))
    on_top = rows(longest, size) if view == ALL and before == NEWEST and mine.total else None
    return RunList(counts, on_top, newest_first(waiting.runs if view == AWAITING else found))


def tone(run: Summary) -> str:
    """Returns the name of the colour for a run. Only a verified one is green."""
    is_half_done = run.in_doubt or (run.undo and not run.undo.is_whole)
    if run.state in (State.BLOCKED, State.FAILED) or (run.state is State.CLOSED and is_half_done):
        return "trouble"
    if run.state is State.HELD or any(wait.review or wait.question for wait in run.waiting_for):
        return "person"
    if run.state is State.COMPLETED and run.verified:
        return "verified"
    return "active" if run.state.live else "quiet"


def _number(count: int, most: int = NEWEST) -> str:
    return f"{count:,}" if count <= most else f"{most:,}+"


def _row(words: Words, run: Summary, is_a_guests: bool) -> Row:
    brief = joined(" · ", [replace(words, detailed=False).person(run.requester), wording.in_brief(words, run)])
    return Row(run, tone(run), wording.state_with_age(words, run), brief, is_a_guests)
