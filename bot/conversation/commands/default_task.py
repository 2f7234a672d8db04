"""Gives a message with no command word to the default task."""

from collections.abc import Callable
from dataclasses import replace

from handrail.adapters.messages import Message
from handrail.bot.conversation.command import Command
from handrail.bot.conversation.commands import start
from handrail.bot.conversation.commands.help import decline_text
from handrail.bot.conversation.free_text import THANKS
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.references import Referenced
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.text import fold, name_among, named_runs, split_first_word
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.inquiry import Kind
from handrail.bot.intents.reading import Intent
from handrail.bot.wording.layout import note
from handrail.runtime.ids import run_name

_POINTS = pattern("{this_message}")
_COMMENTS = pattern("{comments_on_a_forward}")
_ANNOUNCES = pattern("{announces_a_forward}")
_QUESTIONS = (Intent.STATUS, Intent.HISTORY)
_ASKED_OF_ANYTHING = {Kind.WHY, Kind.ADVICE, Kind.CATCH_UP, Kind.START, Kind.STATUS}


def may_need_a_look_up(context: Context, turn: Turn) -> bool:
    """Whether what reads as a question may turn out to be a request, for which what it points at must be fetched."""
    message, command = turn.incoming, turn.command
    if not (context.free_text.default and isinstance(message, Message) and (command.plain or not message.text)):
        return False
    may_point = message.reply_to or message.references or "://" in message.text
    return bool(may_point) and (command.specific or not turn.thread.runs)


async def about_others_words(context: Context, turn: Turn, *, is_for_a_task: bool) -> Response | None:
    """Under an alert, "why did this fail?" is about the alert and not about a run, and so is a bare mention.

    Returns None for any other message, and where nothing is pointed at. If it `is_for_a_task` anyway, only words that
    plainly point at something count.
    """
    message, command = turn.incoming, turn.command
    if not (turn.addressed and isinstance(message, Message)) or turn.thread.runs or named_runs(command.rest):
        return None
    if not context.free_text.default:
        asks_why = command.verb == Intent.OTHER and command.inquiry and command.inquiry.kinds == (Kind.WHY,)
        words, is_question = fold(command.rest), command.inquiry and command.inquiry.is_question
        # "Note this" points at a forward too, but asks for no explanation.
        is_comment = turn.quotes and _COMMENTS.fullmatch(words) and (is_question or not _POINTS.search(words))
        is_under_one = turn.quotes or message.references or message.reply_to
        is_about_them = (is_comment and not is_for_a_task) or (asks_why and not command.specific and is_under_one)
        card = note(turn.words("referenced.no_task"), buttons=(turn.words.command_button("tasks"),))
        return Response(card) if is_about_them else None
    has_pasted_code = "```" in command.rest
    points = _is_no_order(command) and (has_pasted_code or _POINTS.search(fold(command.rest)))
    if not (points or not (message.text or message.files) or (_has_no_subject(command) and not is_for_a_task)):
        return None
    referenced = await context.references.of(message)
    is_about_them = turn.quotes or has_pasted_code or referenced.messages or (points and not referenced.is_complete)
    return await request(context, turn, referenced) if is_about_them else None


def announces_a_forward(message: Message, read: Callable[[str], Command]) -> bool:
    """Whether it only asks for something to be read, as "explain this" does. No other short message may be delayed."""
    return bool(_ANNOUNCES.fullmatch(fold(message.text))) and _is_no_order(read(message.text))


def _is_no_order(command: Command) -> bool:
    return command.plain and (not command.sure or command.verb in (*_QUESTIONS, Intent.OTHER))


def _has_no_subject(command: Command) -> bool:
    """Whether it could be said of anything, as "take a look" and "why did it fail?" could, and not only of a run."""
    kinds = set(command.inquiry.kinds if command.inquiry else ())
    if not command.plain or kinds - _ASKED_OF_ANYTHING or THANKS.fullmatch(fold(command.rest)):
        return False
    is_open = not command.specific and (not command.sure or not kinds.isdisjoint({Kind.WHY, Kind.ADVICE}))
    return command.verb == Intent.OTHER or (command.verb in _QUESTIONS and is_open)


async def request(context: Context, turn: Turn, referenced: Referenced | None = None) -> Response:
    """Start the default task with the message, unless it is a `run` command that lacks its first word."""
    words, default = turn.words, context.free_text.default
    assert default, "without one, no message is a request"
    listening = await context.store.quick_read(lambda tx: context.free_text.listening_near(tx, turn))
    first_word, rest = split_first_word(turn.command.rest.lstrip("/"))
    if name_among(context.tasks, first_word) and "=" in fold(rest):
        return await decline_text(context, turn)
    referenced = referenced or await context.references.of(turn.incoming)
    response = await start.with_message(context, turn, default, turn.whole_text, referenced)
    if not (response.acted and listening):
        return response
    # It may have been meant as a correction to one of those runs, and its writer must not believe that it was one.
    names, is_theirs = [run_name(run.id) for run in listening], listening[0].requester == turn.incoming.sender
    how = words("told.how" if is_theirs else "told.how_to_change", run=names[0])
    card = note(words("told.new_request", runs=words.names(names)), how)
    return replace(response, reply=replace(card, body=card.body + (response.reply.body if response.reply else ())))
