"""What the list of runs shows."""

from dataclasses import dataclass

from handrail.bot.web.console.visitor import Visitor
from handrail.bot.wording import status as wording
from handrail.bot.wording.catalogue import Words
from handrail.runtime.status import Summary, summarise
from handrail.storage.records.runs import State
from handrail.storage.tables import pages, runs
from handrail.storage.tables.pages import NEWEST, Page
from handrail.storage.transaction import Tx

ALL, AWAITING = "all", "person"
COUNTED = (AWAITING, *(state for state in State if state.live))
ENDED = tuple(state for state in State if not state.live)
VIEWS = (ALL, *COUNTED, *ENDED)
PAGE_SIZE = 30
AWAITING_ON_TOP = 5


@dataclass(frozen=True)
class Row:
    run: Summary
    tone: str
    state: str
    brief: str


@dataclass(frozen=True)
class RunList:
    view: str
    counts: dict[str, int]
    """The number of runs in each view that is counted."""
    awaiting: Page[Row] | None
    """The runs that wait for a person. They are shown only above the first page of all runs."""
    page: Page[Row]


def run_list(tx: Tx, words: Words, visitor: Visitor, view: str, before: int) -> RunList:
    def rows(ids: list[int], size: int) -> Page[Row]:
        return Page.of([(run_id, _row(words, summarise(tx, runs.get(tx, run_id)))) for run_id in ids], size)

    sight, awaiting = visitor.sight, None
    counts = dict.fromkeys(COUNTED, 0) | pages.count_live(tx, sight)
    counts[AWAITING] = pages.count_awaiting_a_person(tx, sight)
    if view == AWAITING:
        ids = pages.ids_awaiting_a_person(tx, sight, before, PAGE_SIZE + 1)
    else:
        ids = pages.run_ids(tx, sight, None if view == ALL else State(view), before, PAGE_SIZE + 1)
    if view == ALL and before == NEWEST and counts[AWAITING]:
        awaiting = rows(pages.ids_awaiting_a_person(tx, sight, NEWEST, AWAITING_ON_TOP + 1), AWAITING_ON_TOP)
    return RunList(view, counts, awaiting, rows(ids, PAGE_SIZE))


def tone(run: Summary) -> str:
    """Returns the name of the colour for a run. Only a verified one is green."""
    if run.state in (State.BLOCKED, State.FAILED) or (run.state is State.CLOSED and run.in_doubt):
        return "trouble"
    if run.state is State.HELD or any(wait.review or wait.question for wait in run.waiting_for):
        return "person"
    if run.state is State.COMPLETED and run.verified:
        return "verified"
    return "active" if run.state.live else "quiet"


def _row(words: Words, run: Summary) -> Row:
    return Row(run, tone(run), wording.state_with_age(words, run), wording.in_brief(words, run))
