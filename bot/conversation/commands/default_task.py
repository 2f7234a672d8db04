"""Gives a message with no command word to the default task."""

from dataclasses import replace

from handrail.adapters.messages import Message
from handrail.bot.conversation.commands import start
from handrail.bot.conversation.commands.help import decline_text
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.references import Referenced
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.text import fold, name_among, named_runs, split_first_word
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.reading import Intent
from handrail.bot.wording.layout import note
from handrail.runtime.ids import run_name

_POINTS = pattern("{this_message}")


def may_need_a_look_up(context: Context, turn: Turn) -> bool:
    """Whether what reads as a question may turn out to be a request, for which what it points at must be fetched."""
    message, command = turn.incoming, turn.command
    if not (context.free_text.default and isinstance(message, Message) and (command.plain or not message.text)):
        return False
    may_point = message.reply_to or message.references or "://" in message.text
    return bool(may_point) and (command.specific or not turn.thread.runs)


async def about_others_words(context: Context, turn: Turn) -> Response | None:
    """Under an alert, "why did this fail?" is about the alert and not about a run, and so is a bare mention.

    Returns None for any other message, and where nothing is pointed at.
    """
    message, command = turn.incoming, turn.command
    if not (context.free_text.default and turn.addressed and isinstance(message, Message)) or turn.thread.runs:
        return None
    is_an_order = command.sure and command.verb not in (Intent.STATUS, Intent.HISTORY, Intent.OTHER)
    has_pasted_code = "```" in command.rest
    points = command.plain and not is_an_order and (has_pasted_code or _POINTS.search(fold(command.rest)))
    if not (points or not (message.text or message.files)) or named_runs(command.rest):
        return None
    referenced = await context.references.of(message)
    is_about_them = turn.quotes or has_pasted_code or referenced.messages or (points and not referenced.is_complete)
    return await request(context, turn, referenced) if is_about_them else None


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
