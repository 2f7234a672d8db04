"""Decides whether a member's message belongs to the conversation of a held run, and whether it is passed on."""

from dataclasses import dataclass

from handrail.adapters.messages import Message
from handrail.bot.access.people import is_local
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.target import LISTED, here
from handrail.bot.conversation.text import name_among, narrow, split_first_word
from handrail.bot.conversation.turn import Turn, Viewer
from handrail.bot.intents.reading import Intent
from handrail.runtime.roles import operating_roles
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import message_links, runs
from handrail.storage.transaction import Tx

_QUESTIONS = (Intent.STATUS, Intent.HISTORY)
_ONLY_FOR_THE_BOT = ("tell", "pair", "link", "runs")


@dataclass(frozen=True)
class HeldMessage:
    run: RunRecord
    is_passed_on: bool
    """Otherwise it is an operator's aside, which they may believe to have been passed on."""
    is_also_for_bot: bool = False
    """It reads as a question or a command too, and is handled as that first."""
    has_other_runs: bool = False
    """It may have been meant for another of the chat's runs."""


def operates(viewer: Viewer, run: RunRecord) -> bool:
    return not viewer.roles.isdisjoint(operating_roles(run))


def may_be_about_one(turn: Turn) -> bool:
    """A cheap test, which spares most commands a read."""
    command, incoming = turn.command, turn.incoming
    if not (isinstance(incoming, Message) and turn.viewer.roles and (turn.addressed or turn.thread.runs)):
        return False
    return bool(command.plain or command.rest or incoming.files or command.verb in (Intent.STOP, Intent.RESUME))


def held_message(context: Context, turn: Turn, tx: Tx) -> HeldMessage | None:
    message, nearby = turn.incoming, turn.thread.runs
    assert isinstance(message, Message), "only what is typed is passed on"
    is_under_an_old_run = message.private and all(run.state.final and run.requester == message.sender for run in nearby)
    if turn.addressed and (not nearby or is_under_an_old_run):
        nearby = [run for run in here(tx, turn.viewer, LISTED) if run.state.live] if runs.taken_over(tx, 1) else []
    theirs = [run for run in nearby if run.open_takeover and run.requester == message.sender]
    if theirs and (message.private or len(nearby) == 1):
        return _from_requester(turn, message, _likeliest(tx, turn, theirs), has_other_runs=len(nearby) > 1)
    if len(nearby) == 1 and nearby[0].hold and nearby[0].requester != message.sender:
        return _from_operator(context, turn, message, nearby[0]) if operates(turn.viewer, nearby[0]) else None
    return None


def _likeliest(tx: Tx, turn: Turn, held: list[RunRecord]) -> RunRecord:
    """Returns the run that the message names, or else the one that the chat has last heard of."""
    last = message_links.latest(tx, turn.incoming.place.chat, turn.incoming.place.thread)
    return max(held, key=lambda run: (run.id == turn.command.run, bool(last and last.run_id == run.id)))


def _from_requester(turn: Turn, message: Message, run: RunRecord, *, has_other_runs: bool) -> HeldMessage | None:
    command, is_operator = turn.command, operates(turn.viewer, run)
    only_passed_on = HeldMessage(run, True, has_other_runs=has_other_runs)
    if command.verb == "tell" or (command.run not in (None, run.id) and command.verb != Intent.OTHER):
        return None
    if _is_to_someone_else(message) or command.verb in ("claim", "reply", "note"):
        return None if is_operator else only_passed_on
    # Whoever is at a terminal, or owns their own run, would only be passed their own questions.
    is_alone = (is_local(message.sender) and is_operator) or bool(run.hold and run.hold.owner == message.sender)
    if _is_only_words(turn, message) and (is_alone or not _asks_something(turn)):
        return only_passed_on
    wants_a_control = command.plain and command.verb in (Intent.STOP, Intent.RESUME)
    if wants_a_control and run.state is State.HELD and not (is_operator or has_other_runs):
        return only_passed_on
    may_be_words = _asks_something(turn) if is_operator else command.plain or _is_loosely_a_command(turn, message)
    return HeldMessage(run, True, True, has_other_runs) if may_be_words and not is_alone else None


def _from_operator(context: Context, turn: Turn, message: Message, run: RunRecord) -> HeldMessage | None:
    command, is_to_someone_else = turn.command, _is_to_someone_else(message)
    is_owner = bool(run.open_takeover and run.open_takeover.owner == message.sender)
    if command.verb in ("assign", "reply", "tell") or (command.verb == "claim" and not is_to_someone_else):
        return None
    # The owner's "still working on it" is for the requester.
    is_words = _is_only_words(turn, message) or (command.plain and command.verb in _QUESTIONS)
    if is_owner and is_words and not (run.guest_origin or is_to_someone_else):
        return HeldMessage(run, True)
    is_in_its_thread = bool(turn.thread.runs) and _is_among_operators(context, message, run)
    if not ((is_words or is_to_someone_else) and (is_in_its_thread or (is_owner and run.guest_origin))):
        return None
    is_for_bot = not (is_to_someone_else or message.files) and (command.verb != Intent.OTHER or _asks_something(turn))
    # In a guest's thread colleagues ask each other things, as in "is this the man from last week?"
    is_for_bot &= message.addressed or not (run.guest_origin and command.specific)
    return HeldMessage(run, False, is_for_bot)


def _is_among_operators(context: Context, message: Message, run: RunRecord) -> bool:
    """Whether it is written where the takeover is, and the requester does not read it there anyway."""
    if message.place in context.audiences.of_run(run):
        return False
    return message.private or any(message.place.chat == each.chat for each in context.audiences.of_takeover(run))


def _is_to_someone_else(message: Message) -> bool:
    return message.for_others and not message.addressed


def _is_only_words(turn: Turn, message: Message) -> bool:
    command = turn.command
    is_a_file_alone = command.verb == "help" and bool(message.files)
    return is_a_file_alone or (command.plain and (not command.sure or command.verb == Intent.OTHER))


def _asks_something(turn: Turn) -> bool:
    command, inquiry = turn.command, turn.command.inquiry
    return command.plain and (command.verb in _QUESTIONS or bool(inquiry and inquiry.is_question and inquiry.kinds))


def _is_loosely_a_command(turn: Turn, message: Message) -> bool:
    """A sentence may happen to begin with a command's word, whereas `status R2` and `run deploy` are meant."""
    command = turn.command
    starts_a_task = command.verb == "run" and name_among(turn.tasks, split_first_word(command.rest)[0])
    if command.verb in _ONLY_FOR_THE_BOT or starts_a_task or narrow(message.text).startswith("/"):
        return False
    return bool(message.files) or command.run is None or command.verb not in (*_QUESTIONS, "evidence")
