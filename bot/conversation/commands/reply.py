"""An operator's reply to the requester of a held run, which is the only thing of theirs that a guest ever reads."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Card, Message, Press
from handrail.bot.conversation.attachments import BadAttachment, uploads_of
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.base import Control, control, parse_control, sent_by
from handrail.bot.conversation.commands.takeovers import held_among, is_beside_its_thread
from handrail.bot.conversation.forms.base import OpenForm, new_form
from handrail.bot.conversation.forms.replies import is_in_quotes, is_on_screen
from handrail.bot.conversation.held_runs import operates
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.target import SEARCHED, nearby
from handrail.bot.conversation.text import fold, split_leading_run, unquoted
from handrail.bot.conversation.turn import Response, Thread, Turn, Viewer
from handrail.bot.intents.reading import Intent
from handrail.bot.wording import passed_on as wording
from handrail.bot.wording.forms import FormField
from handrail.bot.wording.layout import note, paragraphs
from handrail.runtime.errors import ControlRefused, NotAllowed, Problem
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.roles import OPERATOR, require
from handrail.runtime.status import Status
from handrail.runtime.values.files import File, files_in
from handrail.runtime.values.shapes import Shape
from handrail.storage.records.forms import FormRecord, FormState
from handrail.storage.records.refusals import Grounds, RefusalRecord
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx

NEXT_MESSAGE_WITHIN = 300.0

_ABOUT_REPLYING = pattern("{about_replying}")
_NEVER_MIND = pattern(r"{calls_off_a_reply}\W*")
_TO = pattern(r"{to_a_person}\s*")


class ReplyForm(OpenForm):
    """Asks for the words after the Reply button, or keeps an aside in case its writer decides to send it."""

    verbs = ("reply",)

    def __init__(self, turn: Turn, record: FormRecord, run: RunRecord) -> None:
        field = FormField("text", turn.words("reply.field"), Shape(kind="text"), is_long=True)
        super().__init__(turn, record, [field])
        self.run, self.run_id = run, run.id

    @classmethod
    def load(cls, tx: Tx, context: Context, turn: Turn, record: FormRecord) -> "ReplyForm | Response":
        run = runs.find(tx, run_number(record.subject))
        if run and operates(turn.viewer, run):
            return cls(turn, record, run)
        refused = RefusalRecord(Grounds.NO_ROLE, "reply", OPERATOR, run_id=run.id) if run else None
        return Response(note(turn.words("form.ended")), refused=refused)

    @property
    def title(self) -> str:
        return self.words("reply.about", run=self.record.subject, who=wording.requester(self.words, self.run))

    def dialog_labels(self) -> tuple[str, str]:
        return f"{self.words('button.reply')} {self.record.subject}", self.words("button.send")

    def problems(self) -> list[Problem]:
        return [] if self.values.get("text") or self.values.get("files") else [Problem("missing", "text")]

    def cancelled(self) -> str:
        return self.words("reply.cancelled")

    async def begin(self, context: Context) -> Response:
        how = self.words("reply.ask_in_private" if self.turn.incoming.private else "reply.ask")
        asking = note(self.title, how, buttons=(self.cancel_button,))
        return await self.open_dialog(context) or self.showing(asking, FormState.ASKING, "text")

    def read_reply(self, *, is_direct: bool) -> str | None:
        """Colleagues talk in a shared chat, so there it takes only a message that replies to the question."""
        turn, command = self.turn, self.turn.command
        assert isinstance(turn.incoming, Message), "only a typed message is read as a reply"
        is_recent = turn.received_at - self.record.at < NEXT_MESSAGE_WITHIN and is_on_screen(turn, self.record)
        if self.record.state is not FormState.ASKING or not (is_direct or (turn.incoming.private and is_recent)):
            return None
        if _NEVER_MIND.fullmatch(fold(turn.incoming.text)):
            return "discard"
        is_a_word_alone = command.plain and command.verb not in tuple(Intent) and command.sure
        is_a_command = is_a_word_alone or not (command.plain or (command.verb == "help" and uploads_of(turn)))
        is_meant_as_one = not is_direct or command.run is not None or command.verb in ("reply", "note")
        return None if is_a_command and is_meant_as_one and not is_in_quotes(turn) else "fill"

    async def take_reply(self, context: Context) -> Response:
        assert isinstance(self.turn.incoming, Message), "only a typed message is read as a reply"
        try:
            files = await context.attachments.of_message(self.turn)
        except BadAttachment as error:
            return Response(note(str(error), self.words("reply.nothing_sent")), self.run.id)
        self.give({"text": unquoted(self.turn.incoming.text), "files": files})
        return await self.submit(context)

    async def submit(self, context: Context) -> Response:
        text, files = self.values.get("text", ""), files_in(self.values.get("files"))
        response = await _send(context, self.turn, self.run, text, files)
        if response.reply and self.record.state is FormState.IN_DIALOG:  # Or what they typed there would be lost.
            response = replace(response, reply=replace(response.reply, body=response.reply.body + paragraphs(text)))
        is_an_aside = self.record.state is FormState.CONFIRMING
        settles = self.words("reply.sent_as_one" if response.acted else "reply.nothing_sent") * is_an_aside
        return replace(response, closes_form=self.record.id, settles=settles)


def awaits_a_reply(turn: Turn, run: RunRecord) -> bool:
    """Whether the sender has been asked for their reply to this run."""
    form = turn.form
    return bool(form and (form.verb, form.subject, form.state) == ("reply", run_name(run.id), FormState.ASKING))


async def offer_to_send(context: Context, turn: Turn, run: RunRecord, text: str, *lines: str) -> Response:
    """Adds to these lines a button that sends the words, with the message's files, as a reply."""
    words = turn.words
    try:
        given = {"text": text, "files": await context.attachments.of_message(turn)}
    except BadAttachment as error:
        return Response(note(*lines, str(error)), run.id)
    form = new_form(turn, "reply", run_name(run.id), given)
    button = words.button(words("button.send_to", who=wording.reader(words, run)), "send", form.id)
    return Response(replace(note(*lines, buttons=(button,)), silent=True), run.id, form=form)


def reads_as_talk(text: str) -> bool:
    """A sentence such as "reply to her tomorrow" is said to a colleague, and must not go out."""
    return bool(_ABOUT_REPLYING.match(fold(text).strip()))


def _parse(line: CommandLine) -> Command | None:
    if (to := _TO.match(line.rest)) and (named := split_leading_run(line.rest[to.end() :]))[0]:
        return line.command(*named)
    if line.tail and (command := parse_control(line)):
        return command
    return None if reads_as_talk(line.text) else replace(line.command(), otherwise=line.read_plain(line.text))


def _applies(_: Context, tx: Tx, viewer: Viewer, thread: Thread, command: Command) -> bool:
    """In the thread of a takeover that is over, they must hear that their reply did not go."""
    found = [run for run in nearby(tx, viewer, thread) if run.open_takeover or (run.hold and thread.runs)]
    return any(operates(viewer, run) for run in found)


async def _reply(context: Context, turn: Turn, status: Status, text: str) -> Card | Response:
    run = await context.store.read(lambda tx: runs.get(tx, run_number(status.id)))
    require(operates(turn.viewer, run), turn.incoming.sender, OPERATOR)  # No form is opened for anyone else.
    if run.state is not State.HELD:
        return note(turn.words("reply.not_held", run=status.id))
    if not (turn.command.run or turn.thread.runs) and await context.store.read(partial(_has_several_held, turn)):
        return Response(note(turn.words("reply.which", run=status.id)))
    if not (text or uploads_of(turn)):
        return await ReplyForm(turn, new_form(turn, "reply", status.id, {}), run).begin(context)
    try:
        files = await context.attachments.of_message(turn)
    except BadAttachment as error:
        return note(str(error), turn.words("reply.nothing_sent"))
    response = await _send(context, turn, run, text, files)
    if response.acted and await is_beside_its_thread(context, turn, status):
        response = replace(response, reply=note(turn.words("reply.see_thread", run=status.id)))
    return replace(response, closes_form=turn.form.id) if turn.form and awaits_a_reply(turn, run) else response


def _has_several_held(turn: Turn, tx: Tx) -> bool:
    """A reply cannot be taken back, so with no id and no thread it is sent only if no other run could be meant."""
    return sum(bool(run.open_takeover) and operates(turn.viewer, run) for run in runs.taken_over(tx, SEARCHED)) > 1


async def _send(context: Context, turn: Turn, run: RunRecord, text: str, files: Sequence[File]) -> Response:
    words, name = turn.words, run_name(run.id)
    # The message that a button hangs from is the bot's, and does not show these words.
    origin = turn.origin.model_copy(update={"ref": ""}) if isinstance(turn.incoming, Press) else turn.origin
    try:
        await context.runtime.reply(name, text, files=files, origin=origin, **sent_by(turn))
    except NotAllowed:
        return Response(note(words("control.operators_only", run=name, command=words("command.reply"))), run.id)
    except ControlRefused as error:
        key = "reply.not_held" if error.code == "not_held" else f"refusal.{error.code}"
        return Response(note(words(key, **error.values)), run.id)
    return Response(run_id=run.id, acted=True)


COMMANDS = (
    control(
        "reply",
        Control(_reply, lambda _, found: held_among(found) or found[:1], for_operators=True, needs_text=True),
        parse=_parse,
        applies=_applies,
        takes_a_question=True,
        names_a_person=True,
        quotations="kept",
        only_opens_a_form=lambda turn: isinstance(turn.incoming, Press),
    ),
)
