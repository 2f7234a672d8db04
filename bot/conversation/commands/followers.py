"""`follow` and `unfollow`: being told here how a run turns out."""

import re
from dataclasses import replace
from functools import partial

from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.base import ends_in_a_question
from handrail.bot.conversation.commands.status import pick_one
from handrail.bot.conversation.phrases import command_words, pattern
from handrail.bot.conversation.spec import NUMBER, RUN, CommandSpec, Context
from handrail.bot.conversation.target import LISTED, choose, nearby
from handrail.bot.conversation.text import PUNCTUATION, UNSPACED, fold, named_run, named_runs
from handrail.bot.conversation.turn import Response, Thread, Turn, Viewer
from handrail.bot.wording import followers as wording
from handrail.bot.wording.layout import note
from handrail.runtime.ids import run_name
from handrail.runtime.status import status_of
from handrail.storage.records.followers import Follower
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import events, followers, runs
from handrail.storage.transaction import Tx

MOST_WORDS = 6
MOST_UNSPACED_CHARACTERS = 10
MOST_UNFOLLOWED = 200

_COMMAND_WORDS = command_words()
_NOT_A_COMMAND = pattern("{not_a_command}")
_NAMES_NO_RUN = pattern(r"({the_same}\s*)+")
_EVERYTHING = pattern("{everything}")


def parse_with_a_run(line: CommandLine) -> Command | None:
    """The word may be followed by a run's id, by "it" or, when the bot is addressed, by a few words of a goal."""
    if _NOT_A_COMMAND.match(line.whole) or (line.tail and ends_in_a_question(line.rest)):
        return None
    if number := re.fullmatch(f"#?r? ?({NUMBER})", line.tail):
        # Order numbers are long, and a run's id is rarely typed without its letter.
        return line.command(int(number[1]), "") if len(number[1]) < 4 or "r" in line.tail else line.command()
    if not line.tail:  # One word may yet be the answer to a run's question.
        return replace(line.command(rest=line.text), sure=not ends_in_a_question(line.rest), plain=True)
    if _NAMES_NO_RUN.fullmatch(line.tail):
        return line.command(rest="")
    is_short = len(line.tail.split()) <= MOST_WORDS and len(UNSPACED.findall(line.tail)) <= MOST_UNSPACED_CHARACTERS
    if line.explicit or (is_short and named_runs(line.rest)):
        return line.command(named_run(line.rest))
    return replace(line.command(), otherwise=line.read_plain(line.text)) if line.addressed and is_short else None


def may_be_about_a_run(context: Context, tx: Tx, viewer: Viewer, thread: Thread, command: Command) -> bool:
    """With a default task and nothing under way, "follow the recipe" is a request like any other."""
    return not context.free_text.default or any(run.state.live for run in nearby(tx, viewer, thread))


def without_its_word(turn: Turn) -> Turn:
    """A command word that was sent alone says nothing of which run is meant."""
    is_alone = fold(turn.command.rest).strip(f"{PUNCTUATION}/") in _COMMAND_WORDS
    return replace(turn, command=replace(turn.command, rest="")) if is_alone else turn


def sees_only_as_member(tx: Tx, viewer: Viewer, run: RunRecord) -> bool:
    return bool(viewer.member_of) and not replace(viewer, member_of=frozenset()).may_see(tx, run)


async def _follow(context: Context, turn: Turn) -> Response:
    turn = without_its_word(turn)
    chosen = await context.store.read(lambda tx: choose(tx, turn))
    if len(chosen) == 1:
        return await context.store.write(partial(_follow_one, turn, chosen[0].id))
    if len(named_runs(turn.command.rest)) > 1:
        *ahead, last = [await context.store.write(partial(_follow_one, turn, run.id)) for run in chosen]
        return replace(last, ahead=tuple(each.reply for each in ahead if each.reply))
    return Response(
        await context.store.read(lambda tx: pick_one(tx, turn, chosen, "follow", turn.words("follow.which")))
    )


def _follow_one(turn: Turn, run_id: int, tx: Tx) -> Response:
    """The state is read in the transaction that stores the follower, so an outcome is either in the reply or later."""
    run, incoming = runs.get(tx, run_id), turn.incoming
    if not run.state.final:
        follower = Follower(
            run_id=run.id,
            chat=incoming.place.chat,
            person=incoming.sender,
            thread=incoming.place.thread,
            ref=incoming.ref,
            private=incoming.private,
            language=turn.words.language,
            after_event=max((event.id for event in events.latest(tx, run.id, 1)), default=0),
            as_member=sees_only_as_member(tx, turn.viewer, run),
        )
        followers.add(tx, follower)
    return Response(wording.following(turn.words, status_of(tx, run)), run.id)


async def _unfollow(context: Context, turn: Turn) -> Response:
    words, incoming = turn.words, turn.incoming
    chosen, is_clear = await context.store.read(partial(_to_unfollow, without_its_word(turn)))
    if not chosen:
        return Response(note(words("follow.none")))
    if not is_clear:
        which = words("follow.which_to_end")
        return Response(await context.store.read(lambda tx: pick_one(tx, turn, chosen, "unfollow", which)))

    def remove(tx: Tx) -> list[RunRecord]:
        return [run for run in chosen if followers.remove(tx, run.id, incoming.place.chat, incoming.sender)]

    removed = await context.store.write(remove)
    about = removed or chosen
    names = words.names([run_name(run.id) for run in about[:LISTED]], len(about))
    told_anyway = [run for run in about if run.origin and run.origin.chat == incoming.place.chat and run.state.live]
    reply = note(
        words("follow.ended" if removed else "follow.not_following", runs=names),
        words("follow.told_anyway", runs=words.names([run_name(run.id) for run in told_anyway[:LISTED]]))
        * bool(told_anyway),
    )
    return Response(reply, about[0].id if len(about) == 1 else None)


def _to_unfollow(turn: Turn, tx: Tx) -> tuple[list[RunRecord], bool]:
    """Returns the runs that may be meant, and whether all of them are."""
    incoming, command = turn.incoming, turn.command
    ids = followers.runs_followed(tx, incoming.place.chat, incoming.sender, MOST_UNFOLLOWED)
    followed = [run for run in map(partial(runs.get, tx), ids) if not run.state.final]
    # Someone who may no longer see a run can still stop following it.
    if meant := [run for run in followed if run.id in (command.run, *named_runs(command.rest))]:
        return meant, True
    if command.run is None and (not followed or _EVERYTHING.search(fold(command.rest))):
        return followed, True
    if command.run is None and not (command.rest or turn.thread.runs):
        visible = [run for run in followed if turn.viewer.may_see(tx, run)]
        return (followed, True) if len(followed) == 1 else (visible, len(visible) == 1)
    chosen = choose(tx, turn, lambda _, candidates: [run for run in candidates if run.id in ids])
    return chosen, len(chosen) == 1


COMMANDS = (
    CommandSpec("follow", _follow, parse_with_a_run, button=RUN, applies=may_be_about_a_run),
    CommandSpec("unfollow", _unfollow, parse_with_a_run, button=RUN),
)
