"""Responds to a guest. A command that is not listed here is, from a guest, only words."""

from dataclasses import dataclass, replace
from functools import partial

from handrail.adapters.messages import Card, Message, Press
from handrail.bot.access.guest_view import GuestView, Stage, runs_of, view_of
from handrail.bot.conversation.arguments import BadArguments, plain_value
from handrail.bot.conversation.attachments import BadAttachment, uploads_of
from handrail.bot.conversation.command import Command
from handrail.bot.conversation.commands.answers import NO_ANSWER, OpenQuestion, open_questions, was_shown
from handrail.bot.conversation.forms.base import new_form
from handrail.bot.conversation.forms.in_order import read_inputs
from handrail.bot.conversation.free_text import THANKS
from handrail.bot.conversation.guests.start import GuestStartForm, start_for_guest
from handrail.bot.conversation.parser import CommandReader
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.text import fold, is_a_code, name_among, split_first_word
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.inquiry import Kind
from handrail.bot.intents.reading import Intent
from handrail.bot.wording import guests as wording
from handrail.bot.wording.layout import note, tag_of
from handrail.bot.wording.status import choice_labels
from handrail.runtime.errors import ControlRefused, NoSuchQuestion
from handrail.runtime.ids import run_name
from handrail.runtime.task import CASE_TASK, Task, default_of
from handrail.runtime.values.typed import matching_choice
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx

_COMMANDS = ("help", "tasks", "offer", "run", "runs", "status", "answer", "takeover", "whoami")


def read(reader: CommandReader, message: Message) -> Command:
    """A customer's sentence may well begin with a staff command's word, as in "note that I have moved"."""
    command = reader.read_message(message, ())
    if command.verb in _COMMANDS or (command.verb == "pair" and is_a_code(command.rest.strip().upper())):
        return command
    if command.plain and command.verb in tuple(Intent):
        return command
    is_plainly_one = not command.plain and (command.run is not None or not command.rest)
    if is_plainly_one or command.rest == message.text and command.sure and command.verb not in tuple(Intent):
        return Command(Intent.OTHER, language=command.language, malformed=command.verb)
    return command.otherwise or reader.read_plain(message.text)


@dataclass(frozen=True)
class _Situation:
    own: list[RunRecord]
    """The runs that the message may be about: the one that it names or replies to, or else the guest's latest."""
    questions: list[OpenQuestion]
    """The open questions of those runs that the guest had been shown when they wrote."""

    @property
    def unfinished(self) -> list[RunRecord]:
        return [run for run in self.own if not run.state.final]

    @property
    def held(self) -> RunRecord | None:
        return next((run for run in self.own if run.open_takeover), None)


async def respond(context: Context, turn: Turn) -> Response:
    situation = await context.store.quick_read(partial(_situation, turn))
    try:
        return await (_press if isinstance(turn.incoming, Press) else _message)(context, turn, situation)
    except BadAttachment as error:
        return Response(note(str(error)))
    except ControlRefused as error:  # The run has moved on since it was read.
        return await _show(context, turn, situation.own[:1], turn.words("guest.has_ended") * (error.code == "final"))


def _situation(turn: Turn, tx: Tx) -> _Situation:
    named = runs.find(tx, turn.command.run) if turn.command.run else None
    if named and turn.viewer.may_see(tx, named):
        own = [named]
    elif turn.command.run and not turn.command.plain:
        own = []
    else:
        own = [run for run in turn.thread.runs if not run.state.final] or runs_of(tx, turn.incoming.sender)
    asked = open_questions(tx, own, turn.thread.question_id)
    return _Situation(own, [item for item in asked if item.is_for(turn) and was_shown(tx, turn, item)])


async def _press(context: Context, turn: Turn, situation: _Situation) -> Response:
    command, words = turn.command, turn.words
    if command.verb == "choose":
        question_id, index = map(int, command.rest.split())
        for item in situation.questions:
            if item.question.question_id == question_id and (label := choice_labels(words, item.question)[index:]):
                return await _answer(context, turn, item, label[0])
        return Response(note(words("guest.not_asked")))
    return await _command(context, turn, situation) or _menu(turn, "guest.not_offered")


async def _message(context: Context, turn: Turn, situation: _Situation) -> Response:
    command, held = turn.command, situation.held
    if (item := _question_answered(turn, situation)) is not None:
        return await _answer(context, turn, item, plain_value(command.rest))
    if held and command.verb not in ("run", "offer", "tasks", "runs"):
        return await _write_to_operators(context, turn, held)
    if response := await _command(context, turn, situation):
        return response
    if command.malformed and not command.plain:
        return _menu(turn, "guest.not_offered")
    if not uploads_of(turn) and THANKS.fullmatch(fold(command.rest)):
        return Response(note(turn.words("message.welcome")))
    if not uploads_of(turn) and command.inquiry and Kind.GREETING in command.inquiry.kinds:
        return _menu(turn, "guest.hello")
    if situation.unfinished:
        return await _add_to(context, turn, situation.unfinished[0])
    if default := default_of(turn.tasks):
        return await _start_with_message(context, turn, default.name, default.free_text)
    return _menu(turn, "guest.not_understood")


async def _command(context: Context, turn: Turn, situation: _Situation) -> Response | None:
    """Returns None for a message that asks for none of these."""
    command, words, unfinished = turn.command, turn.words, situation.unfinished
    if command.run and not (situation.own or command.plain):
        return _menu(turn, "guest.no_such_request")
    if command.verb == Intent.TAKEOVER:
        return await _ask_for_a_person(context, turn, situation)
    if command.verb == Intent.STOP or (unfinished and command.inquiry and Kind.STOP in command.inquiry.kinds):
        return await _cancel(context, turn, situation)
    if command.verb in (Intent.STATUS, "runs") and not uploads_of(turn):
        is_a_request = command.specific and not unfinished and default_of(turn.tasks)
        return None if is_a_request else await _show(context, turn, unfinished or situation.own[:1])
    if command.verb in ("run", "offer"):
        return await _start(context, turn)
    if command.verb in ("help", "tasks") and not uploads_of(turn):
        return _menu(turn, "guest.hello")
    if command.verb == "answer" and command.run:
        return Response(note(words("guest.not_asked")))
    return Response(note(words("guest.your_id", person=turn.incoming.sender))) if command.verb == "whoami" else None


def _menu(turn: Turn, opening: str) -> Response:
    return Response(wording.menu(turn.words, turn.tasks, turn.words(opening)))


async def _views(context: Context, own: list[RunRecord]) -> list[GuestView]:
    return await context.store.quick_read(lambda tx: [view_of(tx, runs.get(tx, run.id)) for run in own])


async def _show(context: Context, turn: Turn, own: list[RunRecord], opening: str = "") -> Response:
    words, views = turn.words, await _views(context, own)
    if len(views) != 1:
        return Response(wording.listing(words, views)) if views else _menu(turn, "guest.no_request")
    [view] = views
    asked = view.questions[0].question_id if view.questions and not opening else None
    card: Card = wording.card(words, view, opening) if opening else wording.answer(words, view)
    return Response(card, own[0].id, question_id=asked)


def _question_answered(turn: Turn, situation: _Situation) -> OpenQuestion | None:
    """An answer cannot be taken back, so a question, small talk or a request for something else is never one."""
    command, asked = turn.command, situation.questions
    if uploads_of(turn):
        return next((item for item in asked if item.question.shape.is_attached), None)
    typed = turn.incoming.own_words if isinstance(turn.incoming, Message) and command.verb != "answer" else command.rest
    if chosen := [item for item in asked if matching_choice(item.question.shape, plain_value(typed))]:
        return chosen[0]
    is_a_request = command.verb == Intent.TAKEOVER or (command.verb == Intent.STOP and command.sure)
    is_a_query = command.verb == Intent.STATUS and not command.specific
    is_words = command.plain and not (is_a_request or is_a_query or NO_ANSWER.fullmatch(fold(typed)))
    is_for_a_person = situation.held and command.verb != "answer"
    return asked[0] if asked and (is_words or command.verb == "answer") and not is_for_a_person else None


async def _answer(context: Context, turn: Turn, item: OpenQuestion, given: object) -> Response:
    value = await context.attachments.as_answer(turn, item.question.shape, given)
    sent_by = {"actor": turn.incoming.sender, "request_id": turn.incoming.id}
    try:
        await context.runtime.answer(run_name(item.run.id), value, question=item.question.question_id, **sent_by)
    except NoSuchQuestion:
        return Response(note(turn.words("guest.not_asked")))
    return Response(run_id=item.run.id, acted=True)


async def _tell(context: Context, turn: Turn, run_id: int, *, with_text: bool = True) -> None:
    incoming, files = turn.incoming, await context.attachments.of_message(turn)
    text = incoming.text if isinstance(incoming, Message) and with_text else ""
    await context.runtime.tell(run_name(run_id), text, files=files, actor=incoming.sender, request_id=incoming.id)


async def _write_to_operators(context: Context, turn: Turn, run: RunRecord) -> Response:
    """The bot stays out of the conversation, unless the guest asks for something that no person has yet taken up."""
    command = turn.command
    await _tell(context, turn, run.id)
    [view] = await _views(context, [run])
    if command.verb == Intent.STOP and command.sure:
        return Response(note(turn.words("guest.cancel_passed_on")), run.id, acted=True)
    asks_where = command.verb in (Intent.STATUS, Intent.TAKEOVER) and not (command.specific or uploads_of(turn))
    is_answered = asks_where and (view.stage is not Stage.WITH_A_PERSON or not command.plain)
    return Response(wording.card(turn.words, view) if is_answered else None, run.id, acted=True)


async def _add_to(context: Context, turn: Turn, run: RunRecord) -> Response:
    """The operators are shown it if the run comes to them."""
    await _tell(context, turn, run.id)
    if context.free_text.listens(run):
        return Response(run_id=run.id, acted=True)
    return replace(await _show(context, turn, [run], turn.words("guest.added", run=run_name(run.id))), acted=True)


async def _ask_for_a_person(context: Context, turn: Turn, situation: _Situation) -> Response:
    incoming = turn.incoming
    if situation.held:
        return await _show(context, turn, [situation.held])
    if not situation.unfinished:
        return await _start_with_message(context, turn, CASE_TASK, "text")
    run, reason = situation.unfinished[0], incoming.text if isinstance(incoming, Message) else ""
    has_files = bool(uploads_of(turn))
    await context.runtime.takeover(run_name(run.id), reason, actor=incoming.sender, request_id=_first_step(turn))
    if has_files:
        await _tell(context, turn, run.id, with_text=False)
    return Response(run_id=run.id, acted=True)


async def _cancel(context: Context, turn: Turn, situation: _Situation) -> Response | None:
    command, words, unfinished = turn.command, turn.words, situation.unfinished
    is_sure = command.verb == Intent.STOP and command.sure
    if not unfinished:
        return _menu(turn, "guest.nothing_open") if is_sure else None
    if len(unfinished) > 1:
        views = await _views(context, unfinished)
        return Response(wording.listing(words, views, words("guest.which_to_cancel"), Intent.STOP))
    [run], incoming = unfinished, turn.incoming
    sent_by = {"actor": incoming.sender, "request_id": incoming.id}
    if run.open_takeover:
        await context.runtime.tell(run_name(run.id), words("guest.button.cancel"), files=(), origin=None, **sent_by)
        return Response(note(words("guest.cancel_passed_on")), run.id, acted=True)
    if not is_sure:
        await _tell(context, turn, run.id)
        [view] = await _views(context, [run])
        return Response(wording.confirm_cancel(words, view), run.id, acted=True)
    await context.runtime.stop(run_name(run.id), origin=None, **sent_by)
    return Response(run_id=run.id, acted=True)


def _first_step(turn: Turn) -> str:
    """The files of a message follow in a second transaction, so only that one may mark the message as acted on."""
    return f"{turn.incoming.id} first" if uploads_of(turn) else turn.incoming.id


async def _start_with_message(context: Context, turn: Turn, task: str, name: str) -> Response:
    incoming, words = turn.incoming, turn.words
    text = incoming.text if isinstance(incoming, Message) else words("guest.button.person")
    given = {name: text.strip() or words.names([upload.name for upload in uploads_of(turn)])}
    response = await start_for_guest(context, turn, task, given, _first_step(turn))
    if response.run_id and uploads_of(turn):
        await _tell(context, turn, response.run_id, with_text=False)
    return response


async def _start(context: Context, turn: Turn) -> Response | None:
    command = turn.command
    typed, rest = split_first_word(command.rest)
    by_tag = {tag_of(name): name for name in turn.tasks}
    task: Task | None = turn.tasks.get(by_tag.get(typed) or name_among(turn.tasks, typed) or "")
    if task is None:
        return _menu(turn, "guest.not_offered" if typed else "guest.hello")
    form = GuestStartForm(turn, new_form(turn, "guest", task.name, {}), task, {})
    try:
        reading = read_inputs(task, rest, takes_paths=False)
    except BadArguments:
        return await form.begin(context)
    given = await context.attachments.as_inputs(turn, task, reading.values)
    form.give(given)
    if form.problems():
        return await form.begin(context)
    if command.verb == "offer" or not reading.is_sure or given.keys() - task.inputs.keys():
        return await form.advance(context)
    return await start_for_guest(context, turn, task.name, given, turn.incoming.id)
