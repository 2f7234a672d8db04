"""What a home shows. It makes the reads that `runs waiting`, `runs mine` and `tasks` make in a private chat."""

from dataclasses import dataclass, replace

from handrail.adapters.messages import Panel
from handrail.bot.access.guest_view import runs_of, view_of
from handrail.bot.conversation.inquiries import sets
from handrail.bot.conversation.target import LISTED
from handrail.bot.conversation.turn import Turn
from handrail.bot.intents.inquiry import Cue
from handrail.bot.wording import home as wording
from handrail.bot.wording.access import unlisted
from handrail.bot.wording.layout import note
from handrail.storage.tables.search import Filter
from handrail.storage.transaction import Tx


@dataclass(frozen=True)
class Content:
    panels: tuple[Panel, ...]
    facts: object
    """What the panels rest on. Unlike their text, it does not change as time passes or a run makes progress."""
    shows_a_wait: bool = False


def content_of(tx: Tx, turn: Turn) -> Content:
    words, roles = turn.words, turn.viewer.roles
    if turn.viewer.is_guest:
        panel = wording.of_guest(words, [view_of(tx, run) for run in runs_of(tx, turn.incoming.sender)[:LISTED]])
        return Content((panel,), panel)
    if not roles:
        refusal = note(words("home.outsider")) if turn.incoming.outsider else unlisted(words)
        return Content((wording.without_access(words, refusal),), refusal)
    waiting, _ = sets.mine_to_act_on(tx, turn, LISTED)
    blocked = sets.blocked_for_an_operator(tx, turn, waiting)
    above = {run.id for run in (*waiting.runs, *blocked)}
    theirs = Filter(requester=turn.incoming.sender)
    live, latest = (sets.find(tx, turn, each) for each in (replace(theirs, states=sets.STATES[Cue.OPEN]), theirs))
    found = {run.id: run for run in (*live.runs, *latest.runs)}
    others = [run for run in found.values() if run.id not in above]
    own, has_more = others[:LISTED], len(others) > LISTED or latest.total > len(found)
    panels = (
        wording.waiting(words, waiting, blocked),
        wording.own_runs(words, own, has_any=bool(found), has_more=has_more),
        wording.tasks(words, turn.tasks, roles),
        wording.as_of(words),
    )
    runs = [
        [(run.id, run.goal, run.state, run.owner, run.waiting_for) for run in shown]
        for shown in (waiting.runs, blocked, own)
    ]
    return Content(panels, (words.language, roles, waiting.total, runs), shows_a_wait=bool(above))
