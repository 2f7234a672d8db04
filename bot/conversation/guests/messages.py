"""Stores what a guest writes with their run. The operators get it now if the run is held, and else when it is."""

from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Message
from handrail.bot.access.guest_view import GuestView, Stage, view_of
from handrail.bot.conversation.attachments import BadAttachment, uploads_of
from handrail.bot.conversation.contents import contents_of
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.text import has_a_digit
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.delivery.attention import EVENTS_READ, LATELY
from handrail.bot.intents.inquiry import Kind
from handrail.bot.intents.reading import Intent
from handrail.bot.wording import guests as wording
from handrail.bot.wording.layout import note
from handrail.runtime.errors import ControlRefused
from handrail.runtime.ids import run_name
from handrail.runtime.values.files import File
from handrail.runtime.values.payloads import Question
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import cards, events, runs
from handrail.storage.transaction import Tx


async def write_to_operators(context: Context, turn: Turn, run: RunRecord) -> Response:
    """The bot stays out of the conversation, unless it is asked, or the guest writes again after a silence."""
    command, words = turn.command, turn.words
    is_a_cancellation = command.verb == Intent.STOP and command.sure
    view, is_after_silence = await context.store.quick_read(
        lambda tx: (view_of(tx, run), _is_after_silence(turn, run, tx))
    )
    if is_a_cancellation and view.stage is Stage.CANCELLING:  # Passing it on would leave the run to an operator.
        return Response(wording.card(words, view), run.id)
    view = await store(context, turn, run)
    if is_a_cancellation:
        key = "guest.cancel_kept" if view.stage is Stage.UNREACHED else "guest.cancel_passed_on"
        return Response(note(words(key)), run.id, acted=True)
    asks_where = command.verb == Intent.STATUS and not command.specific
    asks_where &= not command.inquiry or Kind.STATUS in command.inquiry.kinds
    is_waiting = view.stage is not Stage.WITH_A_PERSON and (is_after_silence or command.verb == Intent.TAKEOVER)
    return Response(wording.card(words, view) if asks_where or is_waiting else None, run.id, acted=True)


async def add_to(context: Context, turn: Turn, run: RunRecord, asked: Question | None) -> Response:
    """People write in bursts, so only the first message of each is acknowledged.

    `asked` is an open question that the message does not answer. Words with a digit may have been meant to.
    """
    assert isinstance(turn.incoming, Message), "only what is typed is added"
    words, text = turn.words, turn.incoming.own_words
    is_first = await context.store.quick_read(partial(_begins_a_burst, turn, run, asked))
    view = await store(context, turn, run)
    if asked and (is_first or has_a_digit(text)):
        again = wording.question(words, view, asked, words("guest.still_asked"))
        return Response(again, run.id, acted=True, question_id=asked.question_id)
    is_told = is_first and not (view.questions or context.free_text.listens(run))
    return Response(wording.card(words, view, words("guest.added")) if is_told else None, run.id, acted=True)


async def store(context: Context, turn: Turn, run: RunRecord, request_id: str = "") -> GuestView:
    """Returns the view as it is afterwards. The only press that is passed on is that of Cancel."""
    incoming = turn.incoming
    text = incoming.text if isinstance(incoming, Message) else turn.words("guest.button.cancel")
    said, name = await contents_of(context, turn, text), run_name(run.id)
    await context.runtime.tell(
        name, said.text, files=said.files, actor=incoming.sender, request_id=request_id or incoming.id
    )
    if said.problem:
        raise BadAttachment(said.problem)
    return await context.store.quick_read(lambda tx: view_of(tx, runs.get(tx, run.id)))


def first_request_id(turn: Turn) -> str:
    """A message's files follow in a second transaction, and only that one may mark the message as acted on."""
    return f"{turn.incoming.id} first" if uploads_of(turn) else turn.incoming.id


async def send_files(context: Context, turn: Turn, run_id: int, files: list[File], response: Response) -> Response:
    """Adds the files of a message whose words have just started the run, or had it taken over."""
    incoming = turn.incoming
    try:
        if files:
            await context.runtime.tell(run_name(run_id), "", files=files, actor=incoming.sender, request_id=incoming.id)
    except ControlRefused:
        return replace(response, reply=wording.with_a_person_offered(turn.words, turn.words("guest.files_too_late")))
    return response


def _is_after_silence(turn: Turn, run: RunRecord, tx: Tx) -> bool:
    return not any(each.kind in (EventKind.HELD, EventKind.PASSED_ON) for each in _recent(tx, turn, run))


def _begins_a_burst(turn: Turn, run: RunRecord, asked: Question | None, tx: Tx) -> bool:
    """Under a question, words after a photo begin one too. Nothing does while the run's own news is on its way."""
    told = [each for each in _recent(tx, turn, run) if each.kind is EventKind.TOLD]
    is_within_one = any(each.detail["text"] or uploads_of(turn) or not asked for each in told)
    return not (is_within_one or (cards.due_at(tx, run.id) or cards.NEVER) < cards.NEVER)


def _recent(tx: Tx, turn: Turn, run: RunRecord) -> list[Event]:
    return [each for each in events.latest(tx, run.id, EVENTS_READ) if turn.received_at - each.at < LATELY]
