"""The commands that list runs: `runs`, `runs waiting`, `today` and `find`."""

from dataclasses import replace

from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.status import pick_one
from handrail.bot.conversation.inquiries import sets
from handrail.bot.conversation.inquiries.ranking import subject_of
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import CommandSpec, Context, Query
from handrail.bot.conversation.target import LISTED, SEARCHED, in_view, may_be_listed, scope_of
from handrail.bot.conversation.text import fold, name_among, unquoted
from handrail.bot.conversation.turn import Response, Thread, Turn, Viewer
from handrail.bot.intents.inquiry import Cue
from handrail.bot.intents.reading import Intent
from handrail.bot.locales import LANGUAGES
from handrail.bot.wording import lists as wording
from handrail.bot.wording.catalogue import catalogue, clip
from handrail.bot.wording.layout import note
from handrail.storage.records.runs import State
from handrail.storage.tables import runs, search
from handrail.storage.tables.search import Filter
from handrail.storage.transaction import Tx

MOST_WORDS = 4
LONGEST_SEARCH = 200

_NOT_A_SEARCH = pattern("{not_a_search}")
_MINE = pattern("{mine}")
_STATES = {fold(catalogue(language)[f"state.{state}"]): state for language in LANGUAGES for state in State} | {
    str(state): state for state in State
}


def _parse_runs(line: CommandLine) -> Command | None:
    is_a_filter = line.explicit or (line.addressed and line.separator and len(line.tail.split()) <= MOST_WORDS)
    if not line.tail or is_a_filter:
        return replace(line.command(), inquiry=line.read_plain(line.rest).inquiry if line.tail else None)
    return None


def _runs(tx: Tx, turn: Turn) -> Response:
    words, typed, inquiry = turn.words, fold(turn.command.rest).strip(" .?!\u3002"), turn.command.inquiry
    if not typed or inquiry is None:
        return latest_runs(tx, turn)
    if _MINE.fullmatch(typed):
        own = wording.listing(words, sets.find(tx, turn, Filter(requester=turn.incoming.sender)), "mine").card
        waiting = sets.waiting_for_me(tx, turn).reply
        assert waiting
        return Response(replace(waiting, body=waiting.body + own.body, buttons=waiting.buttons or own.buttons))
    if state := _STATES.get(typed):
        return sets.respond(wording.listing(words, sets.find(tx, turn, Filter(states=[state])), "any"))
    # A script's runs have a task that is not in this service's code.
    if (found := sets.find(tx, turn, Filter(tasks=[name_among(turn.tasks, typed) or typed]))).total:
        return sets.respond(wording.listing(words, found, "any"))
    subject = subject_of(tx, turn, inquiry)
    is_known = (
        subject.is_named or subject.tasks or subject.period or subject.people or inquiry.cues & {*sets.STATES, Cue.MINE}
    )
    if not is_known:
        return Response(
            note(
                words("list.unknown_filter", text=clip(turn.command.rest, 60)), buttons=(words.command_button("runs"),)
            )
        )
    return sets.of_a_kind(tx, subject)


def latest_runs(tx: Tx, turn: Turn) -> Response:
    in_doubt = [run for run in runs.closed_in_doubt(tx, SEARCHED) if turn.viewer.may_see(tx, run)]
    flagged = [run for run in in_doubt if may_be_listed(tx, turn.viewer, run)]  # These are listed however old they are.
    listed = list({run.id: run for run in flagged + in_view(tx, turn.viewer, LISTED + 1)}.values())
    card = pick_one(tx, turn, listed, Intent.STATUS)
    mine = (turn.words.command_button("waiting"),) if any(run.state.live for run in listed) else ()
    return Response(replace(card, buttons=card.buttons + mine))


def _parse_find(line: CommandLine) -> Command | None:
    """ "Find out why it failed" is a question."""
    if line.explicit or not line.tail:
        return line.command()
    is_a_search = line.addressed and not _NOT_A_SEARCH.match(line.tail)
    return replace(line.command(), otherwise=line.read_plain(line.text)) if is_a_search else None


def _find(tx: Tx, turn: Turn) -> Response:
    words, text = turn.words, unquoted(turn.command.rest)
    if not text or len(text) > LONGEST_SEARCH:
        return Response(note(words("list.search_too_long", limit=LONGEST_SEARCH) if text else words("list.find_what")))
    found = sets.find(tx, turn, Filter(words=text))
    if not found.total:
        return Response(wording.not_mentioned(words, [text], is_private=turn.incoming.private))
    return sets.respond(wording.listing(words, found, "found"))


def _is_a_search(context: Context, tx: Tx, viewer: Viewer, thread: Thread, command: Command) -> bool:
    """With a default task, "find me a good mug" is a request for it, unless a run has those words."""
    if not context.free_text.default:
        return True
    text = unquoted(command.rest)
    return len(text) <= LONGEST_SEARCH and bool(search.count(tx, scope_of(viewer), Filter(words=text), 1))


COMMANDS = (
    CommandSpec("runs", Query(_runs), _parse_runs, button=""),
    CommandSpec("waiting", Query(sets.waiting_for_me), button=""),
    CommandSpec("today", Query(lambda tx, turn: Response(sets.catch_up(tx, turn, None))), button=""),
    CommandSpec("find", Query(_find), _parse_find, applies=_is_a_search),
)
