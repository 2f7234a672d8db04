"""Decides what a guest's message or press is for. A command that is not listed here is, from a guest, only words."""

from dataclasses import dataclass, replace
from functools import partial

from handrail.adapters.messages import Message, Press
from handrail.bot.access.guest_view import GuestView, runs_of, view_of
from handrail.bot.conversation.arguments import plain_value
from handrail.bot.conversation.attachments import BadAttachment, uploads_of
from handrail.bot.conversation.command import Command
from handrail.bot.conversation.commands.answers import NO_ANSWER, OpenQuestion, open_questions, was_shown
from handrail.bot.conversation.forms.start import task_named
from handrail.bot.conversation.free_text import THANKS
from handrail.bot.conversation.guests import messages, start, values
from handrail.bot.conversation.parser import CommandReader
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.text import fold, is_a_code
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.inquiry import Kind
from handrail.bot.intents.reading import Intent
from handrail.bot.wording import guests as wording
from handrail.bot.wording.layout import note
from handrail.bot.wording.status import choice_labels
from handrail.runtime.errors import ControlRefused, NoSuchQuestion
from handrail.runtime.ids import run_name
from handrail.runtime.task import CASE_TASK, default_of
from handrail.runtime.values.typed import matching_choice
from handrail.storage.records.refusals import Grounds, RefusalRecord
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx

_ABOUT_NO_RUN = ("tasks", "offer", "run", "runs", "whoami")
_COMMANDS = (*_ABOUT_NO_RUN, "help", "status", "answer", "takeover")
_PLEASANTRIES = pattern(r"(?:\W|{pleasantry})*+")
"""It also matches a message with no words, such as a sticker."""


def read(reader: CommandReader, message: Message) -> Command:
    """From staff, "still not arrived" asks how a run is doing. From a customer it is a complaint, to be kept."""
    command = _read(reader, message)
    inquiry = command.inquiry
    is_a_statement = (
        command.plain and inquiry and not (inquiry.is_question or command.run or Kind.STATUS in inquiry.kinds)
    )
    return replace(command, verb=Intent.OTHER) if command.verb == Intent.STATUS and is_a_statement else command


def _read(reader: CommandReader, message: Message) -> Command:
    """A customer's sentence may well begin with a command's word, as in "note that I have moved" or "start over"."""
    command, own = reader.read_message(message, ()), message.own_words
    if command.verb == "force":  # from a guest, that is only a wish to cancel
        return replace(command, verb=Intent.STOP, plain=True)
    if command.plain and command.verb in tuple(Intent):
        return command
    if command.verb in _COMMANDS or (command.verb == "pair" and is_a_code(command.rest.strip().upper())):
        return command
    is_plainly_one = command.sure and (command.run is not None or len(own.split()) == 1 and not command.rest)
    if is_plainly_one:
        return Command(Intent.OTHER, language=command.language, malformed=command.verb)
    return command.otherwise or reader.read_plain(own)


@dataclass(frozen=True)
class _Situation:
    own: list[RunRecord]
    """The runs that the message may be about: the one that it names or replies to, or else the guest's latest."""
    questions: list[OpenQuestion]
    """The open questions of those runs that the guest had been shown when they wrote."""
    names_anothers: bool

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
        return await _show(context, turn, situation.own[:1], turn.words("guest.too_late") * (error.code == "final"))


def _situation(turn: Turn, tx: Tx) -> _Situation:
    command = turn.command
    named = runs.find(tx, command.run) if command.run else None
    own = [named] if named and turn.viewer.may_see(tx, named) else []
    names_anothers = bool(named and not own)
    # Words that mention a run which has ended, or is not theirs, are still for whoever has their open one.
    if command.run is None or (command.plain and (not own or own[0].state.final and command.verb == Intent.OTHER)):
        own = [run for run in turn.thread.runs if not run.state.final] or runs_of(tx, turn.incoming.sender)
    asked = open_questions(tx, own, turn.thread.question_id)
    return _Situation(own, [item for item in asked if item.is_for(turn) and was_shown(tx, turn, item)], names_anothers)


async def _press(context: Context, turn: Turn, situation: _Situation) -> Response:
    if turn.command.verb != "choose":
        return await _command(context, turn, situation) or _not_offered(context, turn)
    question_id, index = map(int, turn.command.rest.split())
    for item in situation.questions:
        if item.question.question_id == question_id and (labels := choice_labels(turn.words, item.question)[index:]):
            return await _answer(context, turn, item, labels[0])
    return Response(note(turn.words("guest.not_asked")))


async def _message(context: Context, turn: Turn, situation: _Situation) -> Response:
    command, has_files = turn.command, bool(uploads_of(turn))
    if item := _question_answered(turn, situation):
        return await _answer(context, turn, item, _value_for(turn, item))
    is_heard = any(map(context.free_text.listens, situation.unfinished))  # To such a task, "ok" may mean something.
    is_polite = not has_files and (THANKS if is_heard else _PLEASANTRIES).fullmatch(fold(_text(turn)))
    is_words = command.verb in (Intent.OTHER, Intent.STATUS) or (has_files and command.verb != Intent.TAKEOVER)
    if is_words and not (is_polite or situation.unfinished) and start.is_filling_in(turn):
        return Response(wording.with_a_person_offered(turn.words, turn.words("guest.form_first")))
    if situation.held and command.verb not in _ABOUT_NO_RUN:
        return await messages.write_to_operators(context, turn, situation.held)
    if response := await _command(context, turn, situation):
        return response
    if situation.held:
        return await messages.write_to_operators(context, turn, situation.held)
    if command.verb == "run" or (command.malformed and not command.plain):
        return _not_offered(context, turn)
    if is_polite and isinstance(turn.incoming, Message) and turn.incoming.kind == "described":
        return Response(note(turn.words("untyped.described")))
    if is_polite:
        return Response() if situation.own or turn.form else _menu(turn, "guest.hello")
    if not has_files and command.inquiry and command.inquiry.kinds == (Kind.GREETING,):
        return await _show(context, turn, situation.unfinished) if situation.unfinished else _menu(turn, "guest.hello")
    if situation.unfinished:
        asked = next(iter(situation.questions), None)
        run = asked.run if asked else situation.unfinished[0]
        return await messages.add_to(context, turn, run, asked.question if asked else None)
    if default := default_of(turn.tasks):
        return await start.with_message(context, turn, default.name, default.free_text)
    return _menu(turn, "guest.not_understood")


async def _command(context: Context, turn: Turn, situation: _Situation) -> Response | None:
    """Returns None for a message that asks for none of these."""
    command, words, unfinished = turn.command, turn.words, situation.unfinished
    if command.run is not None and not (situation.own or command.plain):
        refused = RefusalRecord(Grounds.HIDDEN_RUN) if situation.names_anothers else None
        return replace(_menu(turn, "guest.no_such_request"), refused=refused)
    if command.verb == Intent.TAKEOVER:
        response = await _ask_for_a_person(context, turn, situation)
        return replace(response, then=partial(start.abandon_form, turn)) if response.acted else response
    if command.verb in ("run", "offer") and command.rest.strip():
        return await start.by_command(context, turn)
    if uploads_of(turn):
        return None
    if command.verb == Intent.STOP or (unfinished and command.inquiry and Kind.STOP in command.inquiry.kinds):
        return await _cancel(context, turn, situation)
    if command.verb in (Intent.STATUS, "runs"):
        # "Where is my parcel?" is a request for the default task, unless a run is under way that it may be about.
        is_a_request = command.specific and not unfinished and default_of(turn.tasks)
        if command.specific and unfinished and not (situation.held or context.free_text.listens(unfinished[0])):
            await messages.store(context, turn, unfinished[0], f"{turn.incoming.id} kept")
        return None if is_a_request else await _show(context, turn, unfinished or situation.own[:1])
    if command.verb in ("help", "tasks", "run"):
        return _menu(turn, "guest.hello")
    if command.verb == "answer" and command.run:
        return Response(note(words("guest.not_asked")))
    return Response(note(words("guest.your_id", person=turn.incoming.sender))) if command.verb == "whoami" else None


def _not_offered(context: Context, turn: Turn) -> Response:
    """A guest is told the same of a task that does not exist, which is no refused attempt."""
    is_unknown = turn.command.verb in ("run", "offer") and not task_named(context.tasks, turn.command.rest)
    return replace(_menu(turn, "guest.not_offered"), refused=None if is_unknown else RefusalRecord(Grounds.GUEST))


def _menu(turn: Turn, opening: str) -> Response:
    return Response(wording.menu(turn.words, turn.tasks, turn.words(opening)))


async def _views(context: Context, own: list[RunRecord]) -> list[GuestView]:
    return await context.store.quick_read(lambda tx: [view_of(tx, runs.get(tx, run.id)) for run in own])


async def _show(context: Context, turn: Turn, own: list[RunRecord], opening: str = "") -> Response:
    words, views = turn.words, await _views(context, own)
    if len(views) != 1:
        return Response(wording.listing(words, views)) if views else _menu(turn, "guest.no_request")
    [view] = views
    if opening:
        return Response(wording.card(words, view, opening), own[0].id)
    return Response(
        wording.answer(words, view), own[0].id, question_id=next((q.question_id for q in view.questions), None)
    )


def _text(turn: Turn) -> str:
    return turn.incoming.text if isinstance(turn.incoming, Message) else ""


def _value_for(turn: Turn, item: OpenQuestion) -> str:
    return values.value_in(item.question.shape, item.question.text, plain_value(_typed(turn)))


def _typed(turn: Turn) -> str:
    assert isinstance(turn.incoming, Message), "a press names its own answer"
    return turn.command.rest if turn.command.verb == "answer" else turn.incoming.own_words


def _question_answered(turn: Turn, situation: _Situation) -> OpenQuestion | None:
    """An answer cannot be taken back, so a question, small talk or a request for something else is never one."""
    command, asked, typed = turn.command, situation.questions, _typed(turn)
    if uploads_of(turn):
        return next((item for item in asked if item.question.shape.is_attached), None)
    if chosen := [item for item in asked if matching_choice(item.question.shape, _value_for(turn, item))]:
        return chosen[0]
    is_a_request = command.verb in (Intent.TAKEOVER, Intent.STOP, Intent.STATUS) and not command.specific
    is_words = command.plain and not (is_a_request or situation.held or NO_ANSWER.fullmatch(fold(typed)))
    if asked and command.verb == "answer":
        return asked[0]
    return next(
        (item for item in asked[:1] if is_words and values.may_fit(item.question.shape, _value_for(turn, item))), None
    )


async def _answer(context: Context, turn: Turn, item: OpenQuestion, given: object) -> Response:
    incoming, question = turn.incoming, item.question
    value = await context.attachments.as_answer(turn, question.shape, given)
    try:
        await context.runtime.answer(
            run_name(item.run.id), value, question=question.question_id, actor=incoming.sender, request_id=incoming.id
        )
    except NoSuchQuestion:
        return Response(note(turn.words("guest.not_asked")))
    return Response(run_id=item.run.id, acted=True)


async def _ask_for_a_person(context: Context, turn: Turn, situation: _Situation) -> Response:
    incoming = turn.incoming
    if situation.held:
        return await _show(context, turn, [situation.held])
    if not situation.unfinished:
        return await start.with_message(context, turn, CASE_TASK, "text")
    run, reason = situation.unfinished[0], _text(turn)
    files, request_id = await context.attachments.of_message(turn), messages.first_request_id(turn)
    await context.runtime.takeover(run_name(run.id), reason, actor=incoming.sender, request_id=request_id)
    return await messages.send_files(context, turn, run.id, files, Response(run_id=run.id, acted=True))


async def _cancel(context: Context, turn: Turn, situation: _Situation) -> Response | None:
    """ "Cancel my order" may be a request of its own, so with no run under way only a plain "cancel" is handled."""
    incoming, words, unfinished = turn.incoming, turn.words, situation.unfinished
    is_sure = turn.command.verb == Intent.STOP and turn.command.sure
    if not unfinished:
        return _menu(turn, "guest.nothing_open") if is_sure else None
    if len(unfinished) > 1:
        views = await _views(context, unfinished)
        return Response(wording.listing(words, views, words("guest.which_to_cancel"), Intent.STOP))
    [run] = unfinished
    if run.open_takeover:
        return await messages.write_to_operators(context, turn, run)
    if not is_sure:
        return Response(wording.confirm_cancel(words, await messages.store(context, turn, run)), run.id, acted=True)
    await context.runtime.stop(run_name(run.id), actor=incoming.sender, request_id=incoming.id)
    return Response(run_id=run.id, acted=True)
