"""Listing the tasks and starting runs from chat."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from handrail.bot.conversation.arguments import BadArguments, parse_arguments
from handrail.bot.conversation.attachments import BadAttachment
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.help import decline_text
from handrail.bot.conversation.spec import CommandSpec, Context
from handrail.bot.conversation.text import fold, is_a_code, name_among, split_first_word
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording import inputs
from handrail.bot.wording.layout import note
from handrail.runtime.errors import ControlRefused, InvalidInput, NotAllowed, UnknownTask
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.task import Task


def _parse(line: CommandLine) -> Command | None:
    if line.explicit and is_a_code(line.rest):  # A pairing link makes the client send /start with the code.
        return Command("pair", rest=line.rest)
    first, _ = split_first_word(line.rest)
    has_inputs = "=" in line.tail
    looks_like_a_start = first.isascii() and (has_inputs or len(line.tail.split()) <= 1 and "?" not in fold(line.rest))
    is_start = name_among(line.tasks, first) or line.explicit or (line.addressed and looks_like_a_start)
    is_a_question = line.rest.endswith(("?", "？")) and not has_inputs
    if not is_start or is_a_question:
        return None
    # "run backup again" and "start payroll for March" have no name=value, and are read as everyday words.
    is_loose = name_among(line.tasks, first) and len(line.tail.split()) > 1 and not has_inputs
    return replace(line.command(), inquiry=line.read_plain(line.text).inquiry if is_loose else None)


async def _list_tasks(context: Context, turn: Turn) -> Response:
    return Response(inputs.task_list(turn.words, context.tasks, partial(context.people.holds, turn.incoming.sender)))


async def _run(context: Context, turn: Turn) -> Response:
    words = turn.words
    if not turn.command.rest.strip():
        return Response(note(words("start.which_task"), buttons=(words.command_button("tasks"),)))
    typed, rest = split_first_word(turn.command.rest)
    if (name := name_among(context.tasks, typed)) is None:
        return Response(inputs.unknown_task(words, UnknownTask(typed, sorted(context.tasks))))
    task = context.tasks[name]
    names_an_input = "=" in fold(rest) and name_among(task.inputs, fold(rest).partition("=")[0].strip())
    if task.free_text and rest.strip() and not names_an_input:
        return await start_task(context, turn, task, lambda: {task.free_text: rest})
    return await start_task(context, turn, task, lambda: parse_arguments(rest, known=task.inputs))


async def request(context: Context, turn: Turn) -> Response:
    """Start the default task with the message, unless it is a `run` command that lacks its first word."""
    words, default = turn.words, context.free_text.default
    assert default, "without one, no message is a request"
    listening = await context.store.quick_read(lambda tx: context.free_text.listening_near(tx, turn))
    first_word, rest = split_first_word(turn.command.rest.lstrip("/"))
    if name_among(context.tasks, first_word) and "=" in fold(rest):
        return await decline_text(context, turn)
    response = replace(
        await start_task(context, turn, default, lambda: {default.free_text: turn.whole_text}), started=True
    )
    if not (response.acted and listening):
        return response
    # It may have been meant as a correction to one of those runs, and its writer must not believe that it was one.
    names, is_theirs = [run_name(run.id) for run in listening], listening[0].requester == turn.incoming.sender
    how = words("told.how" if is_theirs else "told.how_to_change", run=names[0])
    return replace(response, reply=note(words("told.new_request", runs=words.names(names)), how))


async def start_task(
    context: Context, turn: Turn, task: Task, read_inputs: Callable[[], dict[str, Any]], request_id: str = ""
) -> Response:
    words, incoming, name = turn.words, turn.incoming, task.name
    try:
        given = await context.attachments.as_inputs(turn, task, read_inputs())
        run = await context.runtime.start(
            name, given, actor=incoming.sender, request_id=request_id or incoming.id, origin=turn.origin
        )
    except BadAttachment as error:
        return Response(inputs.not_started(words, task, [str(error)]))
    except BadArguments as error:
        return Response(inputs.not_started(words, task, [error.worded(words)]))
    except InvalidInput as error:
        return Response(inputs.not_started(words, task, inputs.problems(words, error, task)))
    except ControlRefused as error:
        return Response(note(words(f"refusal.{error.code}", **error.values), words("start.nothing_started")))
    except NotAllowed as error:
        return Response(note(words("start.not_allowed", role=error.role, task=name), words("start.nothing_started")))
    return Response(run_id=run_number(run), acted=True)


COMMANDS = (
    CommandSpec("tasks", _list_tasks, button=""),
    CommandSpec("run", _run, _parse, quotations="kept", starts_a_run=True, topic="run"),
)
