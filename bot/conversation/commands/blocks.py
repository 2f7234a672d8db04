"""`block` and `unblock`, with which an operator shuts a guest out and lets them in again."""

from dataclasses import replace
from functools import partial

from handrail.bot.access.people import is_local
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.access import Refused, is_about_someone, named_in, require_person
from handrail.bot.conversation.commands.answers import open_questions
from handrail.bot.conversation.commands.sign_in import change_by, words_of
from handrail.bot.conversation.spec import CommandSpec, Context
from handrail.bot.conversation.target import nearby
from handrail.bot.conversation.text import fold, named_run
from handrail.bot.conversation.turn import Response, Thread, Turn, Viewer
from handrail.bot.wording import blocks as wording
from handrail.bot.wording.layout import note
from handrail.runtime.errors import UnknownRun
from handrail.runtime.ids import run_name
from handrail.runtime.roles import OPERATOR
from handrail.runtime.state.guests import end_runs_of_blocked
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import access, guests, outbox, runs
from handrail.storage.tables.access import Change, Kind
from handrail.storage.transaction import Tx


def _parse(line: CommandLine) -> Command | None:
    """More than a few words make it talk, as in "block R5 until next Monday". So does a service with no guests."""
    words, run = words_of(fold(line.rest)), named_run(line.rest)
    is_terse = len(words) <= (2 if line.addressed and line.separator else run is not None)
    if not (is_terse or line.explicit or is_about_someone(line, words)):
        return None
    return replace(line.command(run), sure="?" not in fold(line.rest), otherwise=line.read_plain(line.text))


def _applies(context: Context, tx: Tx, viewer: Viewer, thread: Thread, command: Command) -> bool:
    """The word alone may be the answer to a question of a member's run."""
    if not context.people.guest_platforms:
        return False
    of_members = (run for run in nearby(tx, viewer, thread) if not run.guest_origin)
    return bool(command.rest) or not open_questions(tx, list(of_members), None)


async def _block_or_unblock(context: Context, turn: Turn) -> Response:
    words = turn.words
    try:
        change, affected = await context.store.write(partial(_apply, context, turn))
    except Refused as refusal:
        return Response(note(refusal.worded(words), words("control.nothing_changed")))
    await context.store.quick_read(context.people.load)
    word = wording.blocked if change.kind is Kind.BLOCK else wording.unblocked
    return Response(word(words, change.subject, affected))


def _apply(context: Context, turn: Turn, tx: Tx) -> tuple[Change, list[RunRecord]]:
    """Returns the change, and the runs that were unfinished before it as they are now."""
    if change := access.made_by(tx, turn.incoming.id):  # A crash kept the reply from being stored.
        return change, guests.open_runs_of(tx, change.subject, or_closed_at=change.at)
    people, kind, guest = context.people.as_of(tx), Kind(turn.command.verb), _guest_meant(context, turn, tx)
    if people.is_blocked(guest) == (kind is Kind.BLOCK):
        raise Refused("blocked_already" if kind is Kind.BLOCK else "not_blocked", person=guest)
    if kind is Kind.BLOCK and not people.is_guest(guest):
        raise Refused("has_a_role" if people.roles_of(guest) else "not_a_guest", person=guest)
    access.apply(tx, change := change_by(turn, kind, guest))
    affected = guests.open_runs_of(tx, guest)
    if kind is Kind.BLOCK:
        end_runs_of_blocked(tx, affected, change.actor, change.at)
        for run in affected:
            outbox.drop_follow_ups(tx, run.id)
    return change, [runs.get(tx, run.id) for run in affected]


def _guest_meant(context: Context, turn: Turn, tx: Tx) -> str:
    command, (named, rest) = turn.command, named_in(turn)
    if is_local(typed := command.rest.strip()) and context.people.is_guest_or_blocked(typed):  # played at a terminal
        return typed
    meant = [command.run] if command.run else [] if named else [run.id for run in turn.thread.runs]
    is_plain = command.sure and len(rest) <= bool(command.run)
    if not is_plain or len(named) + len(meant) != 1 or (meant and "@" in command.rest):
        raise Refused(f"usage_{command.verb}")
    if named:
        require_person(context, named[0])
        return named[0]
    if not (run := runs.find(tx, meant[0])):
        raise UnknownRun(run_name(meant[0]))
    if not run.guest_origin:
        raise Refused("not_a_guests_run", run=run_name(run.id))
    return run.requester


COMMANDS = tuple(
    CommandSpec(
        verb,
        _block_or_unblock,
        _parse,
        role=OPERATOR,
        refusal="access.only_operators_block",
        applies=_applies,
        is_for_bot=lambda turn: turn.command.sure and OPERATOR in turn.viewer.roles,
    )
    for verb in ("block", "unblock")
)
