"""Listing the tasks and starting runs from chat."""

import re
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Message, Upload, as_quotation
from handrail.bot.access.people import is_local
from handrail.bot.conversation.arguments import BadArguments, apart_from_quotations
from handrail.bot.conversation.attachments import BadAttachment, takes_files, uploads_of
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.forms import filling
from handrail.bot.conversation.forms.base import new_form
from handrail.bot.conversation.forms.in_order import Reading, is_whole, read_inputs
from handrail.bot.conversation.forms.replies import day_named
from handrail.bot.conversation.forms.start import StartForm, start_task
from handrail.bot.conversation.inquiries.requests import filled
from handrail.bot.conversation.limits import MAX_REFERENCED_CHARACTERS
from handrail.bot.conversation.references import Referenced, file_lines
from handrail.bot.conversation.spec import RUN, TAG, CommandSpec, Context
from handrail.bot.conversation.target import LISTED, here, just_discussed, named
from handrail.bot.conversation.text import fold, is_a_code, name_among, named_run, split_first_word
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording import inputs
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.layout import note, tag_of
from handrail.runtime.errors import InvalidInput, UnknownTask
from handrail.runtime.ids import run_name
from handrail.runtime.task import Task
from handrail.storage.records.forms import FormRecord
from handrail.storage.transaction import Operation, Tx


def _parse(line: CommandLine) -> Command | None:
    if line.explicit and is_a_code(line.rest):  # A pairing link makes the client send /start with the code.
        return Command("pair", rest=line.rest)
    first, rest = split_first_word(line.rest)
    has_inputs, name = "=" in line.tail, name_among(line.tasks, first)
    looks_like_a_start = first.isascii() and (has_inputs or len(line.tail.split()) <= 1 and "?" not in fold(line.rest))
    is_start = name or line.explicit or (line.addressed and looks_like_a_start)
    is_a_question = line.rest.endswith(("?", "？")) and not has_inputs
    if not is_start or is_a_question:
        return None
    # "run backup again" and "start payroll for March" are read as everyday words too.
    is_loose = name and rest and not has_inputs
    return replace(line.command(), inquiry=line.read_plain(line.text).inquiry if is_loose else None)


async def _list_tasks(context: Context, turn: Turn) -> Response:
    return Response(inputs.task_list(turn.words, context.tasks, partial(context.people.holds, turn.incoming.sender)))


async def _run(context: Context, turn: Turn) -> Response:
    if not turn.command.rest.strip():
        return await _list_tasks(context, turn)
    words, (typed, rest) = turn.words, split_first_word(turn.command.rest)
    if (name := name_among(context.tasks, typed)) is None:
        return Response(inputs.unknown_task(words, UnknownTask(typed, sorted(context.tasks))))
    task = context.tasks[name]
    own, quoted = apart_from_quotations(rest) if turn.quotes else (rest, "")
    names_an_input = "=" in fold(own) and name_among(task.inputs, fold(own).partition("=")[0].strip())
    if task.free_text and rest.strip() and not names_an_input:
        return await with_message(context, turn, task, rest, await context.references.of(turn.incoming))
    try:
        return await _start_or_ask(context, turn, task, lambda tx: _with(quoted, task, _read(turn, task, own, tx)))
    except BadArguments as error:
        return Response(inputs.not_started(words, task, [error.worded(words)]))


def _with(quoted: str, task: Task, reading: Reading) -> Reading:
    """Someone else's words never name an input. They go whole to a text, and the sender sees where before it starts."""
    if not quoted:
        return reading
    values = dict(reading.values)
    texts = (it.name for it in task.inputs.values() if it.required and it.codec.shape.kind == "text")
    if name := task.free_text or next((name for name in texts if name not in values), None):
        values[name] = "\n".join(filter(None, [values.get(name), quoted]))
    return reading._replace(values=values, is_sure=reading.is_sure and bool(task.free_text))


def _lacks_values(turn: Turn) -> bool:
    """Whether there are too few words to give every required input, whatever they say."""
    typed, rest = split_first_word(turn.command.rest)
    task = turn.tasks.get(name_among(turn.tasks, typed) or "")
    return bool(task and len(re.findall(r"[^\s,，;；]+", rest)) < sum(item.required for item in task.inputs.values()))


def _read(turn: Turn, task: Task, text: str, tx: Tx) -> Reading:
    inquiry, reading = turn.command.inquiry, read_inputs(task, text, takes_paths=is_local(turn.incoming.sender))
    if not inquiry or reading.is_sure:
        return reading
    days = {name: day_named(turn.words, task.inputs[name].codec.shape, text) for name, text in reading.values.items()}
    reading = reading._replace(values={name: days[name] or text for name, text in reading.values.items()})
    names, in_order = filled(tx, task, inquiry, names_only=True), reading.values
    is_in_order = is_whole(task, in_order)
    # In "Lunch is here", a word that looks like a name is only the beginning of the value.
    is_cut_short = any(value.isalpha() and text.startswith(f"{value} ") for value in names.values())
    if is_whole(task, names) and filling.accounts_for(task, inquiry, names) and not (is_in_order and is_cut_short):
        return reading._replace(values=names)
    return reading if is_in_order or not reading.is_a_sentence else reading._replace(values=filled(tx, task, inquiry))


async def _start_or_ask(context: Context, turn: Turn, task: Task, read: Operation[Reading]) -> Response:
    """Only a command that is whole and clear starts at once. Any other goes on as a form."""
    words = turn.words
    form = await context.store.quick_read(
        partial(StartForm.load, context=context, turn=turn, record=new_form(turn, "run", task.name, {}))
    )
    if isinstance(form, Response):
        return form
    reading = await context.store.quick_read(read)  # Only now, since it runs the task's validators.
    try:
        form.give(given := await context.attachments.as_inputs(turn, task, reading.values))
        if given.keys() - task.inputs.keys():
            task.prepare(given)
    except BadAttachment as error:
        return Response(inputs.not_started(words, task, [str(error)]))
    except InvalidInput as error:  # A misspelt name must not leave its input at the default.
        return Response(inputs.not_started(words, task, inputs.problems(words, error, task)))
    if form.problems():
        return await form.begin(context)
    return await (
        start_task(context, turn, task, given, turn.incoming.id) if reading.is_sure else form.advance(context)
    )


async def with_message(context: Context, turn: Turn, task: Task, text: str, referenced: Referenced) -> Response:
    """Start the default task with the sender's text, followed by what it points at. They are told what it lacks."""
    words, message, own_files = turn.words, turn.incoming, uploads_of(turn)
    assert isinstance(message, Message), "a button carries no text"
    if len(referenced.text) > MAX_REFERENCED_CHARACTERS:
        return Response(note(words("referenced.too_long", limit=f"{MAX_REFERENCED_CHARACTERS:,}")))
    files = own_files or referenced.files
    unread: tuple[Upload, ...] = ()
    if not takes_files(task) and (turn.quotes or not own_files):
        text = "\n".join([text, *map(as_quotation, file_lines(own_files))])
        files, unread = (), (*own_files, *referenced.files)
    reading = Reading({task.free_text: "\n\n".join(filter(None, [text, referenced.text]))}, is_sure=True)
    response = await _start_or_ask(
        context, replace(turn, incoming=replace(message, files=files)), task, lambda _: reading
    )
    names = words.names([clip(file.name, 60) for file in unread[:3]], len(unread))
    lacks = [
        words("referenced.not_read", task=task.name) * (not referenced.is_complete),
        words("referenced.only_names", task=task.name, names=names) * bool(unread),
    ]
    return replace(response, reply=note(*lacks)) if response.acted and any(lacks) else response


async def show(context: Context, turn: Turn, record: FormRecord) -> Response:
    """Offer to start a run. What is missing is asked for first."""
    form = await context.store.quick_read(partial(StartForm.load, context=context, turn=turn, record=record))
    if isinstance(form, Response):
        return form
    is_filled_in = not form.problems() and (record.given or record.repeats)
    return await (form.advance(context) if is_filled_in else form.begin(context))


async def _offer(context: Context, turn: Turn) -> Response:
    name = next((name for name in context.tasks if tag_of(name) == turn.command.rest), None)
    if name is None:
        return Response(note(turn.words("message.stale_button")))
    return await show(context, turn, new_form(turn, "run", name, {}))


def _parse_again(line: CommandLine) -> Command | None:
    """With more words than a run's id, it is read as any other request in everyday words."""
    run = named_run(f"r{number}") if (number := line.tail.lstrip("#r ")).isdigit() else None
    return line.command(run, "") if run is not None or not line.tail else None


async def _again(context: Context, turn: Turn) -> Response:
    def meant(tx: Tx) -> FormRecord | Response:
        words, number = turn.words, turn.command.run
        own = (run for run in here(tx, turn.viewer, LISTED) if run.requester == turn.incoming.sender)
        spoken_of = next(iter(turn.thread.runs), None) or just_discussed(tx, turn)
        run = named(tx, turn.viewer, number) if number else spoken_of or max(own, key=lambda r: r.id, default=None)
        if run is None:
            return Response(note(words("form.nothing_to_repeat"), buttons=(words.command_button("tasks"),)))
        if run.reporter or run.task not in context.tasks:
            return Response(note(words("form.cannot_repeat", run=run_name(run.id))), run.id)
        return new_form(turn, "run", run.task, {}, run.id)

    found = await context.store.read(meant)
    return found if isinstance(found, Response) else await show(context, turn, found)


COMMANDS = (
    CommandSpec("tasks", _list_tasks, button=""),
    CommandSpec(
        "run", _run, _parse, quotations="kept", only_opens_a_form=_lacks_values, starts_a_run=True, topic="run"
    ),
    CommandSpec("offer", _offer, button=TAG, only_opens_a_form=lambda _: True),
    CommandSpec("again", _again, _parse_again, button=RUN),
)
