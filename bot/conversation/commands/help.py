"""Help, and the reply to a message or a button that is no command."""

from dataclasses import replace

from handrail.adapters.messages import Card, Press
from handrail.bot.conversation.attachments import uploads_of
from handrail.bot.conversation.free_text import THANKS
from handrail.bot.conversation.identifiers import NotMentioned
from handrail.bot.conversation.spec import CommandSpec, Context
from handrail.bot.conversation.target import Preference, choose
from handrail.bot.conversation.text import fold, name_among, split_first_word
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.classifier import asks_for_a_reversal
from handrail.bot.wording import inputs
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.status import title
from handrail.runtime.errors import UnknownRun
from handrail.runtime.status import Summary, summarise
from handrail.storage.transaction import Tx


async def _help(context: Context, turn: Turn) -> Response:
    words, default = turn.words, context.free_text.default
    if uploads_of(turn):
        return await _other(context, turn)
    body = [*words("help.body").split("\n\n"), words("tasks.default", task=default.name) if default else ""]
    buttons = (words.command_button("tasks"), words.command_button("runs"))
    return Response(Card(words("help.title"), paragraphs(*body), buttons))


async def _other(context: Context, turn: Turn) -> Response:
    if uploads_of(turn):
        return Response(note(turn.words("file.unwanted"), buttons=(turn.words.command_button("tasks"),)))
    if isinstance(turn.incoming, Press):
        return Response(note(turn.words("message.stale_button")))
    return await decline_text(context, turn)


async def decline_reversal(context: Context, turn: Turn, prefer: Preference | None = None) -> Response:
    """Say that nothing can be undone, and offer a stop, which is the nearest thing and may be urgent."""
    live = await context.store.read(lambda tx: _live_runs_meant(tx, turn, prefer))
    card = note(turn.words("message.cannot_undo"))
    if len(live) == 1:
        card = replace(card, title=title(live[0]), buttons=(turn.words.command_button("stop", live[0].id),))
    return Response(card)


async def decline_text(context: Context, turn: Turn) -> Response:
    """Say what became of a message that asks for nothing the bot can do."""
    words = turn.words
    first_word, _ = split_first_word(turn.command.rest.lstrip("/"))
    if (name := name_among(context.tasks, first_word)) and "=" in fold(turn.command.rest):
        return Response(inputs.not_started(words, context.tasks[name], [words("start.needs_run")]))
    if THANKS.fullmatch(fold(turn.command.rest)):
        return Response(note(words("message.welcome")))
    if asks_for_a_reversal(turn.command.rest):
        return await decline_reversal(context, turn)
    live = await context.store.read(lambda tx: _live_runs_meant(tx, turn))
    if not live:
        return Response(
            note(words("message.not_understood"), buttons=tuple(map(words.command_button, ("tasks", "today"))))
        )
    likeliest = words.command_button("status", live[0].id) if len(live) == 1 else words.command_button("runs")
    text = words("message.not_passed", run=words.names([run.id for run in live]))
    return Response(note(text, buttons=(likeliest, words.command_button("waiting"), words.command_button("tasks"))))


def _live_runs_meant(tx: Tx, turn: Turn, prefer: Preference | None = None) -> list[Summary]:
    try:
        return [summarise(tx, run) for run in choose(tx, turn, prefer)[:5] if run.state.live]
    except (UnknownRun, NotMentioned):  # "R2" may well have been part of a sentence about something else.
        return []


COMMANDS = (CommandSpec("help", _help), CommandSpec("other", _other, is_for_bot=lambda _: False, topic="wrote"))
