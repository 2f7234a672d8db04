"""What the list of runs shows."""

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

ALL, AWAITING = "all", "person"
LIVE = tuple(state for state in State if state.live)
ENDED = tuple(state for state in State if not state.live)
VIEWS = (ALL, AWAITING, *LIVE, *ENDED)
PAGE_SIZE = 30
AWAITING_ON_TOP = 5
MOST_COUNTED = 1000


@dataclass(frozen=True)
class Row:
    run: Summary
    tone: str
    state: str
    brief: str


@dataclass(frozen=True)
class RunList:
    counts: dict[str, str]
    """The number of runs in each view that is counted, as it is shown."""
    awaiting: Page[Row] | None
    """The runs that wait for a person. They are shown only above the first page of all runs."""
    page: Page[Row]


def run_list(tx: Tx, words: Words, visitor: Visitor, view: str, wanted: Filter, before: int) -> RunList:
    """The view of the runs that wait for a person cannot be searched."""

    def rows(found: list[RunRecord], size: int) -> Page[Row]:
        return Page.of([(run.id, run) for run in found], size).map(lambda run: _row(words, summarise(tx, run)))

    scope, in_view = visitor.scope, replace(wanted, states=[] if view in (ALL, AWAITING) else [State(view)])
    found = [] if view == AWAITING else search.find(tx, scope, in_view, PAGE_SIZE + 1, before=before)
    if not wanted.is_empty:
        matching = search.count_by_state(tx, scope, wanted, MOST_COUNTED + 1)
        counts = {state.value: _number(matching.get(state, 0), MOST_COUNTED) for state in State}
        return RunList(counts, None, rows(found, PAGE_SIZE))
    waiting = waits.newest(tx, scope, PAGE_SIZE + 1, before)
    live = search.count_by_state(tx, scope, Filter(states=LIVE), NEWEST)
    counts = {AWAITING: _number(waiting.total)} | {state.value: _number(live.get(state, 0)) for state in LIVE}
    on_top = rows(waiting.runs, AWAITING_ON_TOP) if view == ALL and before == NEWEST and waiting.total else None
    return RunList(counts, on_top, rows(waiting.runs if view == AWAITING else found, PAGE_SIZE))


def tone(run: Summary) -> str:
    """Returns the name of the colour for a run. Only a verified one is green."""
    if run.state in (State.BLOCKED, State.FAILED) or (run.state is State.CLOSED and run.in_doubt):
        return "trouble"
    if run.state is State.HELD or any(wait.review or wait.question for wait in run.waiting_for):
        return "person"
    if run.state is State.COMPLETED and run.verified:
        return "verified"
    return "active" if run.state.live else "quiet"


def _number(count: int, most: int = NEWEST) -> str:
    return f"{count:,}" if count <= most else f"{most:,}+"


def _row(words: Words, run: Summary) -> Row:
    brief = joined(" · ", [replace(words, detailed=False).person(run.requester), wording.in_brief(words, run)])
    return Row(run, tone(run), wording.state_with_age(words, run), brief)
