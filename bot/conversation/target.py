"""Which run is meant."""

import re
from collections.abc import Iterable

from handrail.bot.conversation.identifiers import NotMentioned, has, identifiers_in, without_the_reason
from handrail.bot.conversation.parser import CONTROLS, FOR_HELD_RUNS, Verb, fold, named_runs
from handrail.bot.conversation.turn import Turn, Viewer
from handrail.bot.wording.next_steps import RESUMABLE
from handrail.runtime.errors import UnknownRun
from handrail.runtime.ids import run_name
from handrail.runtime.roles import OPERATOR
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import message_links, runs
from handrail.storage.transaction import Tx

LISTED = 10
SEARCHED = 50
"""Words are matched against this many live runs, and as many ended ones, so that the cost has a ceiling."""
JUST_ENDED = 3600
STILL_ON_TOPIC = 600

_PAST = re.compile(r"\b(last (time|run|one)|previous|yesterday)|上次|上一[次个個]|上回|昨天|之前那")
_TROUBLE = re.compile(r"\b(fail|error|crash|block|broke|wrong)|失[败敗]|[出报報][错錯]|[挂掛]了|受阻")
_SAYS_NOTHING_OF_THE_GOAL = frozenset(
    """a about again all along already an and any are at be been by can did do does doing done evidence far finish
    finished for from go going has have history how i in is it its job last left long me much my news now of on one
    our please progress run running runs s show so status still stuck task tell that the there this time to up update
    updates was we what whats when where why will with yet you your resume continue retry stop cancel
    现在 現在 到哪 哪了 怎么 怎麼 么样 麼樣 进度 進度 状态 狀態 任务 任務 那个 那個 完成 运行 運行
    继续 繼續 历史 歷史""".split()  # noqa: SIM905
)


def choose(tx: Tx, turn: Turn) -> list[RunRecord]:
    """One run if it is clear which, several if it is not, none if there are none.

    Raises `UnknownRun`, and `NotMentioned`.
    """
    command = turn.command
    if numbers := [command.run] if command.run is not None else named_runs(command.rest)[:LISTED]:
        return [named(tx, turn.viewer, number) for number in numbers]
    searched = in_view(tx, turn.viewer, SEARCHED) if _terms(command.rest) else []
    about = without_the_reason(command.rest) if command.verb in CONTROLS else command.rest
    if wanted := identifiers_in(about, turn.thread.runs + searched):
        found = _having(tx, wanted, turn.thread.runs) or _having(tx, wanted, searched)
        if not found:
            lacking = [each for each in wanted if not _having(tx, [each], searched)] or wanted
            raise NotMentioned(lacking, searched_all=len(searched) < SEARCHED)
        return _narrow(turn, matching(command.rest, found) or found)
    if turn.thread.runs:
        return _narrow(turn, matching(command.rest, turn.thread.runs) or turn.thread.runs)
    if found := matching(command.rest, searched):
        return _narrow(turn, found)
    nearby = here(tx, turn.viewer, LISTED + 1) or in_view(tx, turn.viewer, LISTED + 1)
    chosen = _narrow(turn, nearby)
    if len(chosen) > 1 and command.verb is Verb.STATUS:
        ended = (run for run in nearby if not run.state.live and turn.words.now - run.state_since < JUST_ENDED)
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
    """This chat's runs, the live ones that have asked something in it and, in private, the person's own."""
    incoming = viewer.incoming
    found = _recent(tx, limit, chat=incoming.place.chat)
    if incoming.private:
        found += _recent(tx, limit, requester=incoming.sender)
    asked = {run_id for chat in viewer.chats for run_id in message_links.live_runs_that_asked(tx, chat, limit)}
    others = (runs.get(tx, run_id) for run_id in asked - {run.id for run in found})
    found += [run for run in others if viewer.may_see(tx, run)]
    return _ordered(found)


def in_view(tx: Tx, viewer: Viewer, limit: int) -> list[RunRecord]:
    """All that may be listed without being named. In a shared chat that is only what is `here`, whoever asks."""
    if not viewer.incoming.private:
        return here(tx, viewer, limit)
    others = _recent(tx, limit) if OPERATOR in viewer.roles else runs.put_to(tx, viewer.audiences, limit)
    return _ordered(here(tx, viewer, limit) + others)


def _recent(tx: Tx, limit: int, **scope: str) -> list[RunRecord]:
    return [run for live in (True, False) for run in runs.recent(tx, live=live, limit=limit, **scope)]


def _ordered(found: Iterable[RunRecord]) -> list[RunRecord]:
    """Live ones first, then the latest to change state."""
    distinct = {run.id: run for run in found}.values()
    return sorted(distinct, key=lambda run: (run.state.live, run.state_since, run.id), reverse=True)


def _narrow(turn: Turn, candidates: list[RunRecord]) -> list[RunRecord]:
    ordered = _ordered(candidates)
    live, ended = [run for run in ordered if run.state.live], [run for run in ordered if not run.state.live]
    verb = turn.command.verb
    recent = [run for run in ordered if run.state.live or turn.words.now - run.state_since < JUST_ENDED]
    if verb is Verb.STOP:
        return [run for run in live if run.state is not State.HELD and not run.stop] or live[:1] or ended[:1]
    if verb is Verb.TAKEOVER:
        return [run for run in recent if not run.state.final and run.state is not State.HELD] or ordered[:1]
    if verb in FOR_HELD_RUNS and (held := [run for run in live if run.hold]):
        return [run for run in held if run.state is State.HELD] or held
    if verb is Verb.TELL:
        return live or ended[:1]
    # "Why did it fail?" and the other controls are not about a run that is going well.
    is_about_trouble = verb in CONTROLS or _TROUBLE.search(fold(turn.command.rest))
    if verb is Verb.RESUME:
        recent = [run for run in recent if not run.reporter or (run.reporter.keyed and run.state is State.STOPPED)]
    if is_about_trouble and (troubled := [run for run in recent if run.state in (*RESUMABLE, State.HELD)]):
        return troubled
    if ended and _PAST.search(fold(turn.command.rest)):
        return ended[:1]
    return live or [run for run in ended if run.id == _on_topic(turn, ended[0])] or ended[:1]


def _on_topic(turn: Turn, latest: RunRecord) -> int | None:
    """The summary's one say: a run that was being talked about, since anything last happened here."""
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
    """English stems and numbers, and each pair of Chinese characters."""
    folded = fold(text)
    terms = re.findall("[a-z0-9]+", folded) + re.findall("(?=([\u3400-\u9fff]{2}))", folded)
    telling = (term for term in terms if term not in _SAYS_NOTHING_OF_THE_GOAL)
    return dict.fromkeys(re.sub("(?<=[a-z]{4})(ation|ment|ing|ed|es|s)$", "", term) for term in telling)
