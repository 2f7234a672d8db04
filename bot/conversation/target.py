"""Works out which run a message means: by its id, an identifier, its thread, words of its goal, or recency."""

import re
from collections.abc import Callable, Iterable

from handrail.bot.conversation.identifiers import NotMentioned, has, identifiers_in, without_the_reason
from handrail.bot.conversation.phrases import STOP_WORDS, pattern
from handrail.bot.conversation.text import (
    fold,
    named_runs,
)
from handrail.bot.conversation.turn import Thread, Turn, Viewer
from handrail.bot.intents.reading import Intent
from handrail.bot.wording.next_steps import RESUMABLE
from handrail.runtime.errors import UnknownRun
from handrail.runtime.ids import run_name
from handrail.runtime.roles import OPERATOR
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import message_links, runs, shared_chats
from handrail.storage.transaction import Tx

LISTED = 10
SEARCHED = 50
"""Words are matched against this many live runs, and as many ended ones, so that the cost has a ceiling."""
JUST_ENDED = 3600
STILL_ON_TOPIC = 600

_PAST = pattern("{past}")
_TROUBLE = pattern("{trouble}")
_CHARACTER_PAIR = pattern("(?=({unspaced}{2}))")
_SUFFIX = pattern("(?<=[a-z]{4}){suffix}$")

Preference = Callable[[Turn, list[RunRecord]], list[RunRecord]]
"""Picks the runs that a control is most likely meant for. It is given the live ones first, and may pick none."""


def choose(tx: Tx, turn: Turn, prefer: Preference | None = None) -> list[RunRecord]:
    """Return one run if it is clear which is meant, several if it is not, and none if there are none.

    A control passes `prefer`, and a question does not. Raises `UnknownRun` and `NotMentioned`.
    """
    command = turn.command
    if numbers := [command.run] if command.run is not None else named_runs(command.rest)[:LISTED]:
        return [named(tx, turn.viewer, number) for number in numbers]
    searched = in_view(tx, turn.viewer, SEARCHED) if _terms(command.rest) else []
    about = without_the_reason(command.rest) if prefer else command.rest
    if wanted := identifiers_in(about, turn.thread.runs + searched):
        found = _having(tx, wanted, turn.thread.runs) or _having(tx, wanted, searched)
        if not found:
            lacking = [each for each in wanted if not _having(tx, [each], searched)] or wanted
            raise NotMentioned(lacking, searched_all=len(searched) < SEARCHED)
        return _narrow(turn, matching(command.rest, found) or found, prefer)
    if turn.thread.runs:
        return _narrow(turn, matching(command.rest, turn.thread.runs) or turn.thread.runs, prefer)
    if found := matching(command.rest, searched):
        return _narrow(turn, found, prefer)
    latest = here(tx, turn.viewer, LISTED + 1) or in_view(tx, turn.viewer, LISTED + 1)
    chosen = _narrow(turn, latest, prefer)
    if len(chosen) > 1 and command.verb == Intent.STATUS:
        ended = (run for run in latest if not run.state.live and turn.words.now - run.state_since < JUST_ENDED)
        chosen += [run for run in ended if run not in chosen][:3]
    return chosen


def _having(tx: Tx, wanted: list[str], candidates: list[RunRecord]) -> list[RunRecord]:
    return [run for run in candidates if all(has(tx, run, identifier) for identifier in wanted)]


def named(tx: Tx, viewer: Viewer, number: int) -> RunRecord:
    """A run that someone may not see is, to them, one that does not exist."""
    if (run := runs.find(tx, number)) and viewer.may_see(tx, run):
        return run
    raise UnknownRun(run_name(number))


def here(tx: Tx, viewer: Viewer, limit: int) -> list[RunRecord]:
    """Return this chat's runs, the live ones that have asked something in it and, in private, the person's own."""
    incoming = viewer.incoming
    found = _recent(tx, limit, chat=incoming.place.chat)
    if incoming.private:
        found += _recent(tx, limit, requester=incoming.sender)
    asked = {run_id for chat in viewer.chats for run_id in message_links.live_runs_that_asked(tx, chat, limit)}
    others = (runs.get(tx, run_id) for run_id in asked - {run.id for run in found})
    found += [run for run in others if viewer.may_see(tx, run)]
    return _ordered(found)


def nearby(tx: Tx, viewer: Viewer, thread: Thread) -> list[RunRecord]:
    """Return the thread's runs, or else the chat's."""
    return thread.runs or here(tx, viewer, LISTED)


def in_view(tx: Tx, viewer: Viewer, limit: int) -> list[RunRecord]:
    """Return all that may be listed without being named. In a shared chat that is what is `here`, whoever asks."""
    if not viewer.incoming.private:
        return here(tx, viewer, limit)
    others = _recent(tx, limit) if OPERATOR in viewer.roles else runs.put_to(tx, viewer.audiences, limit)
    others += [runs.get(tx, run_id) for run_id in shared_chats.recent_runs(tx, viewer.member_of, limit)]
    return _ordered(here(tx, viewer, limit) + others)


def _recent(tx: Tx, limit: int, **scope: str) -> list[RunRecord]:
    return [run for live in (True, False) for run in runs.recent(tx, live=live, limit=limit, **scope)]


def _ordered(found: Iterable[RunRecord]) -> list[RunRecord]:
    """Sort the live runs first, and then the latest to change state."""
    distinct = {run.id: run for run in found}.values()
    return sorted(distinct, key=lambda run: (run.state.live, run.state_since, run.id), reverse=True)


def current(turn: Turn, candidates: list[RunRecord]) -> list[RunRecord]:
    """Keep the runs that are live or have just ended."""
    return [run for run in candidates if run.state.live or turn.words.now - run.state_since < JUST_ENDED]


def in_trouble(turn: Turn, candidates: list[RunRecord]) -> list[RunRecord]:
    """Most controls, and questions such as "why did it fail?", are not about a run that is going well."""
    return [run for run in current(turn, candidates) if run.state in (*RESUMABLE, State.HELD)]


def _narrow(turn: Turn, candidates: list[RunRecord], prefer: Preference | None) -> list[RunRecord]:
    ordered = _ordered(candidates)
    prefer = prefer or (in_trouble if _TROUBLE.search(fold(turn.command.rest)) else None)
    if prefer and (preferred := prefer(turn, ordered)):
        return preferred
    live, ended = [run for run in ordered if run.state.live], [run for run in ordered if not run.state.live]
    if ended and _PAST.search(fold(turn.command.rest)):
        return ended[:1]
    return live or [run for run in ended if run.id == _on_topic(turn, ended[0])] or ended[:1]


def _on_topic(turn: Turn, latest: RunRecord) -> int | None:
    """Return the run that was talked about since anything last happened here. Nothing else trusts the summary."""
    for topic in reversed(turn.conversation.topics):
        if topic.run_id and topic.at > max(latest.state_since, turn.words.now - STILL_ON_TOPIC):
            return topic.run_id
    return None


def matching(text: str, candidates: list[RunRecord]) -> list[RunRecord]:
    terms = list(_terms(text))[:20]
    scores = [
        sum(_mentions(goal, term) for term in terms) for goal in (fold(f"{run.task} {run.goal}") for run in candidates)
    ]
    best = max(scores, default=0)
    return [run for run, score in zip(candidates, scores, strict=True) if score == best > 0]


def _mentions(goal: str, term: str) -> bool:
    """A stem may match the start of a word, so that "deployment" finds "Deploy". A number matches only whole."""
    if term not in goal:
        return False
    whole = "" if term.isalpha() and len(term) > 3 else "(?![a-z0-9])"
    return not term.isascii() or bool(re.search(f"(?<![a-z0-9]){term}{whole}", goal))


def _terms(text: str) -> dict[str, None]:
    """Return the stems and numbers in the text, and each pair of characters in a script without spaces."""
    folded = fold(text)
    terms = re.findall("[a-z0-9]+", folded) + _CHARACTER_PAIR.findall(folded)
    return dict.fromkeys(_SUFFIX.sub("", term) for term in terms if term not in STOP_WORDS)
