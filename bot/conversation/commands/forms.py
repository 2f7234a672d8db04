"""What can be done to an open form: by its buttons, by a typed reply, or by submitting its dialog."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from handrail.adapters.adapter import FieldErrors
from handrail.adapters.messages import Message, Submission
from handrail.bot.conversation.cases import CaseForm
from handrail.bot.conversation.command import Command
from handrail.bot.conversation.commands.answers import was_asked_since
from handrail.bot.conversation.commands.edits import EditForm
from handrail.bot.conversation.commands.reply import ReplyForm
from handrail.bot.conversation.commands.reviews import CommentForm
from handrail.bot.conversation.forms import replies
from handrail.bot.conversation.forms.base import EXPIRES_AFTER, OpenForm
from handrail.bot.conversation.forms.start import StartForm, request_key
from handrail.bot.conversation.guests.start import GuestStartForm
from handrail.bot.conversation.spec import TAG, CommandSpec, Context
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording.forms import label_of
from handrail.bot.wording.layout import note, paragraphs, tag_of
from handrail.runtime.ids import run_name
from handrail.storage.records.forms import FormRecord, FormState
from handrail.storage.records.refusals import Grounds, RefusalRecord
from handrail.storage.tables import forms, requests, runs
from handrail.storage.transaction import Tx

REMINDS_FOR = 120

_KINDS: dict[str, type[OpenForm]] = {
    verb: kind
    for kind in (StartForm, GuestStartForm, CommentForm, EditForm, ReplyForm, CaseForm)
    for verb in kind.verbs
}

Step = Callable[[Context, OpenForm], Awaitable[Response]]


def read_reply(tx: Tx, context: Context, turn: Turn) -> Command | None:
    """Return the command that a typed message is for its writer's open form, if it is one."""
    record = turn.form
    if not (record and isinstance(turn.incoming, Message) and _may_fill_in(turn, record)):
        return None
    form = _KINDS[record.verb].load(tx, context, turn, record)
    if isinstance(form, Response) or not replies.is_where_it_was_asked(tx, turn, record, form.run_id, form.question_id):
        return None
    is_direct = replies.is_a_reply_to(tx, turn.incoming, record)
    if not (is_direct or form.run_id) and was_asked_since(tx, turn, record.at):
        return None  # The reply is more likely for that run's question.
    verb = form.read_reply(is_direct=is_direct)
    return replies.as_command(turn, record, verb) if verb else None


def with_reminder(turn: Turn, response: Response) -> Response:
    """A value may happen to read as a command, and its writer must not believe that the form took it."""
    record, reply = turn.form, response.reply
    is_waiting = record and record.state is FormState.ASKING and turn.received_at - record.at < REMINDS_FOR
    if not (record and is_waiting and reply and isinstance(turn.incoming, Message)):
        return response
    if response.form or response.closes_form or response.acted:
        return response
    key = "form.still_undecided" if record.verb in CommentForm.verbs else "form.still_open"
    key = "reply.still_unsent" if record.verb in ReplyForm.verbs else key
    reminder = turn.words(key, name=label_of(turn.words, record.asking))
    return replace(response, reply=replace(reply, body=reply.body + paragraphs(reminder)))


def field_errors(tx: Tx, context: Context, turn: Turn) -> FieldErrors:
    """Return what is wrong with a submission's values. Any other fault is told in the chat, once it is stored."""
    form = _load(context, turn, tx) if turn.command.verb == "submit" else None
    if not (isinstance(form, OpenForm) and isinstance(turn.incoming, Submission)):
        return {}
    form.take_submitted(turn.incoming.values)
    return form.field_errors()


def _may_fill_in(turn: Turn, record: FormRecord) -> bool:
    """Someone who has lost their roles and become a guest must not go on with a member's form."""
    return turn.viewer.is_guest if record.verb in GuestStartForm.verbs else bool(turn.viewer.roles)


def _load(context: Context, turn: Turn, tx: Tx) -> OpenForm | Response:
    words, incoming, form_id = turn.words, turn.incoming, turn.command.rest.split()[0]
    if run_id := requests.run_of(tx, request_key(form_id)):
        if not turn.viewer.may_see(tx, runs.get(tx, run_id)):
            return Response(note(words("form.ended")))
        run = run_name(run_id)
        started = note(words("form.started", run=run), buttons=(words.details_button(run),))
        return Response(started, run_id, closes_form=form_id)
    record = forms.find(tx, form_id)
    if not record or record.chat not in turn.viewer.chats or not _may_fill_in(turn, record):
        return Response(note(words("form.ended")))
    if record.person != incoming.sender:
        refused = RefusalRecord(Grounds.NOT_THEIR_FORM, task=record.subject * (record.subject in context.tasks))
        return Response(note(words("form.not_yours", who=words.person(record.person))), refused=refused)
    form = _KINDS[record.verb].load(tx, context, turn, record)
    if isinstance(form, Response):
        return replace(form, closes_form=form_id)
    if form.is_expired and not isinstance(incoming, Submission):  # What was typed into a dialog must not be lost.
        again = [words.button(words("button.start_again"), "offer", tag_of(record.subject))]
        again *= isinstance(form, StartForm)
        expired = words("form.expired", duration=words.duration(EXPIRES_AFTER))
        return Response(note(expired, buttons=tuple(again)), closes_form=form_id)
    return form


async def _handle(step: Step, context: Context, turn: Turn) -> Response:
    form = await context.store.quick_read(partial(_load, context, turn))
    if isinstance(form, Response):
        return form
    response = await step(context, form)
    return replace(response, closes_form=form.record.id) if response.acted else response


async def _agree(context: Context, form: OpenForm) -> Response:
    """A yes may have been meant for something else, so it starts nothing."""
    response = await form.advance(context)
    assert response.reply, "a step in the chat always has a card"
    body = response.reply.body + paragraphs(form.words("form.how_to_start"))
    return replace(response, reply=replace(response.reply, body=body))


async def _pick(context: Context, form: OpenForm) -> Response:
    tag = form.turn.command.rest.split()[1]
    for field in form.fields.values():
        if option := field.options(form.words).get(tag):
            form.give({field.name: option[1]})
    return await form.advance(context)


async def _ask_for_field(context: Context, form: OpenForm) -> Response:
    tag = form.turn.command.rest.split()[1]
    field = next((each for each in form.fields.values() if each.tag == tag), None)
    return form.ask(field) if field else form.ask_what_to_change()


async def _change(context: Context, form: OpenForm) -> Response:
    """If the dialog is closed again, the summary is still there, and "cancel" must still be about it."""
    return form.showing(None, FormState.CONFIRMING) if await form.open_dialog(context) else form.ask_what_to_change()


async def _discard(context: Context, form: OpenForm) -> Response:
    return Response(note(form.cancelled()), closes_form=form.record.id)


async def _start(context: Context, form: OpenForm) -> Response:
    """It starts only the values that were shown above the button, or last shown to someone who types the word."""
    shown = form.turn.command.rest.split()[1:]
    if not isinstance(form, StartForm):
        return Response(note(form.words("message.stale_button")))
    if shown in ([], [form.version]):
        return await (form.advance(context) if form.problems() else form.submit(context))
    return replace(await form.advance(context), ahead=(note(form.words("form.changed")),))


async def _send(context: Context, form: OpenForm) -> Response:
    """These keep words that were typed before the form was made, so there is nothing more to fill in."""
    if not isinstance(form, ReplyForm | CaseForm):
        return Response(note(form.words("message.stale_button")))
    return await form.submit(context)


async def _submit(context: Context, form: OpenForm) -> Response:
    if not isinstance(form.turn.incoming, Submission):
        return Response(note(form.words("message.stale_button")))
    form.take_submitted(form.turn.incoming.values)
    if form.is_expired and isinstance(form, StartForm):
        late = note(form.words("form.submitted_late", duration=form.words.duration(EXPIRES_AFTER)))
        return replace(await form.advance(context), ahead=(late,))
    return await (form.advance(context) if form.problems() else form.submit(context))


def _spec(verb: str, step: Step, button: str | None) -> CommandSpec:
    return CommandSpec(verb, partial(_handle, step), button=button, is_about_a_form=True)


COMMANDS = (
    _spec("fill", lambda context, form: form.take_reply(context), None),
    _spec("agree", _agree, None),
    _spec("pick", _pick, f"{TAG} {TAG}"),
    _spec("field", _ask_for_field, f"{TAG} {TAG}"),
    replace(_spec("change", _change, TAG), only_opens_a_form=lambda _: True),
    _spec("discard", _discard, TAG),
    _spec("start", _start, f"{TAG} {TAG}"),
    _spec("send", _send, TAG),
    _spec("submit", _submit, TAG),
)
