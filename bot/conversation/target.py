"""Works out which run a message means: by its id, an identifier, its thread, words of its goal, or recency."""

from collections.abc import Callable, Collection, Iterable

from handrail.adapters.messages import Message
from handrail.bot.conversation.identifiers import NotMentioned, has, identifiers_in, without_the_reason
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.relevance import MOST_READ, matching
from handrail.bot.conversation.text import fold, named_runs
from handrail.bot.conversation.turn import Thread, Turn, Viewer
from handrail.bot.intents.files import inquiry_patterns
from handrail.bot.intents.inquiry import Cue
from handrail.bot.intents.reading import Intent
from handrail.bot.wording.next_steps import RESUMABLE
from handrail.runtime.errors import HiddenRun, UnknownRun
from handrail.runtime.ids import run_name
from handrail.runtime.roles import OPERATOR
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import message_links, runs, search, shared_chats, takeovers
from handrail.storage.tables.search import Filter, Scope
from handrail.storage.transaction import Tx

LISTED = 10
SEARCHED = 50
"""Words are matched against this many live runs, and as many ended ones, so that the cost has a ceiling."""
JUST_ENDED = 3600
STILL_ON_TOPIC = 600
MOST_ASKED_HERE = 200

_IT = inquiry_patterns("cues")[Cue.IT]
_PAST = pattern("{past}")
_TROUBLE = pattern("{trouble}")

Preference = Callable[[Turn, list[RunRecord]], list[RunRecord]]
"""Picks the runs that a control is most likely meant for. It is given the live ones first, and may pick none."""


def choose(tx: Tx, turn: Turn, prefer: Preference | None = None) -> list[RunRecord]:
    """Return one run if it is clear which is meant, several if it is not, and none if there are none.

    A control passes `prefer`, and a question does not. Raises `UnknownRun` and `NotMentioned`.
    """
    command = turn.command
    if numbers := [command.run] if command.run is not None else named_runs(command.rest)[:LISTED]:
        return [named(tx, turn.viewer, number) for number in numbers]
    searched = in_view(tx, turn.viewer, SEARCHED) if command.rest.strip() else []
    about = without_the_reason(command.rest) if prefer else command.rest
    if wanted := identifiers_in(about, turn.thread.runs + searched):
        found = having(tx, turn, wanted, searched)
        if not found:
            raise NotMentioned([each for each in wanted if not having(tx, turn, [each], searched)] or wanted)
        return _narrow(turn, matching(command.rest, found) or found, prefer)
    if turn.thread.runs:
        return _narrow(turn, matching(command.rest, turn.thread.runs) or turn.thread.runs, prefer)
    if found := matching(command.rest, searched):
        return _narrow(turn, found, prefer)
    latest = here(tx, turn.viewer, LISTED + 1) or in_view(tx, turn.viewer, LISTED + 1)
    chosen = _narrow(turn, latest, prefer)
    says_it = isinstance(turn.incoming, Message) and _IT.search(fold(turn.incoming.text))
    topic = just_discussed(tx, turn, asked_about=True) if prefer and says_it else None
    if topic and not topic.state.final and chosen != [topic]:
        return [topic, *(run for run in chosen if run != topic)]  # "It" may mean that one, so the bot asks.
    if len(chosen) > 1 and command.verb == Intent.STATUS:
        ended = (run for run in latest if not run.state.live and turn.words.now - run.state_since < JUST_ENDED)
        chosen += [run for run in ended if run not in chosen][:3]
    return chosen


def having(tx: Tx, turn: Turn, wanted: list[str], latest: list[RunRecord]) -> list[RunRecord]:
    """Return the runs that have all of these identifiers: the thread's, or else the latest, or else older ones."""

    def among(candidates: Iterable[RunRecord]) -> list[RunRecord]:
        return [run for run in candidates if all(has(tx, run, identifier) for identifier in wanted)]

    if found := among(turn.thread.runs):
        return found
    # The index has no steps or errors, so a few runs are read whatever it says.
    indexed = older_runs(tx, turn, wanted)
    likely = [run for run in latest[MOST_READ:] if run in indexed or wanted[0] in fold(run.goal)]
    return among(latest[:MOST_READ] + likely) or among(indexed)


def older_runs(tx: Tx, turn: Turn, words: list[str]) -> list[RunRecord]:
    return search.find(tx, scope_of(turn.viewer), Filter(words=" ".join(words)), LISTED)


def named(tx: Tx, viewer: Viewer, number: int) -> RunRecord:
    """A run that someone may not see is, to them, one that does not exist."""
    if (run := runs.find(tx, number)) and viewer.may_see(tx, run):
        return run
    raise (HiddenRun if run else UnknownRun)(run_name(number))


def here(tx: Tx, viewer: Viewer, limit: int) -> list[RunRecord]:
    """Return this chat's runs, the live ones that have asked something in it and, in private, the person's own."""
    incoming = viewer.incoming
    found = _recent(tx, limit, chat=incoming.place.chat)
    if incoming.private:
        found += _recent(tx, limit, requester=incoming.sender)
    return ordered(found + asked_here(tx, viewer, limit, but={run.id for run in found}))


def asked_here(tx: Tx, viewer: Viewer, limit: int, but: Collection[int] = ()) -> list[RunRecord]:
    asked = {run_id for chat in viewer.chats for run_id in message_links.live_runs_that_asked(tx, chat, limit)}
    # However many have asked since, the first in the queue are still meant. Two show that a bare `claim` is unclear.
    asked |= {run.id for run in takeovers.queue(tx, (), viewer.channel_of, 2).runs}
    return [run for run in runs.with_ids(tx, sorted(asked.difference(but))) if viewer.may_see(tx, run)]


def scope_of(viewer: Viewer) -> Scope | None:
    """Return what a search may cover. In a shared chat that is the chat's own runs.

    Guests' runs have no chat, so for an operator the operators' channel stands in for it once they are taken over.
    """
    incoming = viewer.incoming
    if not incoming.private:
        return Scope([incoming.place.chat], audiences=[takeovers.GUESTS_TAKEN_OVER] * (OPERATOR in viewer.channel_of))
    is_operator = OPERATOR in viewer.roles
    return None if is_operator else Scope([incoming.place.chat, *viewer.member_of], incoming.sender, viewer.audiences)


def is_in_scope(viewer: Viewer, run: RunRecord) -> bool:
    """Whether `scope_of` covers a run that the viewer may see."""
    if viewer.incoming.private or (run.origin and run.origin.chat == viewer.incoming.place.chat):
        return True
    return bool(OPERATOR in viewer.channel_of and run.guest_origin and run.hold)


def queue_of(tx: Tx, turn: Turn) -> takeovers.Queue:
    """Return the operators' queue, as far as it is the sender's and may be listed here."""
    sender, people = turn.incoming.sender, turn.words.listed
    return takeovers.queue(
        tx, {sender, *(people.accounts_of(sender) if people else ())}, turn.viewer.queue_roles, LISTED
    )


def may_be_listed(tx: Tx, viewer: Viewer, run: RunRecord) -> bool:
    """A shared chat may list only the runs that began there or have asked something there."""
    chat = viewer.incoming.place.chat
    return is_in_scope(viewer, run) or run.id in message_links.live_runs_that_asked(tx, chat, MOST_ASKED_HERE)


def nearby(tx: Tx, viewer: Viewer, thread: Thread) -> list[RunRecord]:
    """Return the thread's runs, or else the chat's."""
    return thread.runs or here(tx, viewer, LISTED)


def in_view(tx: Tx, viewer: Viewer, limit: int) -> list[RunRecord]:
    """Return all that may be listed without being named. In a shared chat that is what is `here`, whoever asks."""
    if not viewer.incoming.private:
        return here(tx, viewer, limit)
    others = _recent(tx, limit) if OPERATOR in viewer.roles else runs.put_to(tx, viewer.audiences, limit)
    others += [runs.get(tx, run_id) for run_id in shared_chats.recent_runs(tx, viewer.member_of, limit)]
    return ordered(here(tx, viewer, limit) + others)


def _recent(tx: Tx, limit: int, **scope: str) -> list[RunRecord]:
    return [run for live in (True, False) for run in runs.recent(tx, live=live, limit=limit, **scope)]


def ordered(found: Iterable[RunRecord]) -> list[RunRecord]:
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
    in_order = ordered(candidates)
    prefer = prefer or (in_trouble if _TROUBLE.search(fold(turn.command.rest)) else None)
    if prefer and (preferred := prefer(turn, in_order)):
        return preferred
    live, ended = [run for run in in_order if run.state.live], [run for run in in_order if not run.state.live]
    if ended and _PAST.search(fold(turn.command.rest)):
        return ended[:1]
    return live or [run for run in ended if run.id == _on_topic(turn, ended[0])] or ended[:1]


def just_discussed(tx: Tx, turn: Turn, *, asked_about: bool = False) -> RunRecord | None:
    """Return the run that "it" would mean: the one last spoken of with this person, or else with anyone here."""
    recent = [topic for topic in turn.conversation.topics if turn.words.now - topic.at < STILL_ON_TOPIC]
    topic = next(reversed([each for each in recent if each.person == turn.incoming.sender] or recent), None)
    run = runs.find(tx, topic.run_id) if topic and (topic.command == "about" or not asked_about) else None
    return run if run and turn.viewer.may_see(tx, run) else None


def _on_topic(turn: Turn, latest: RunRecord) -> int | None:
    """Return the run that was talked about since anything last happened here."""
    for topic in reversed(turn.conversation.topics):
        if topic.run_id and topic.at > max(latest.state_since, turn.words.now - STILL_ON_TOPIC):
            return topic.run_id
    return None
