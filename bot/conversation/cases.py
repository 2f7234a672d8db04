"""Opens a case for a member who asks for a person and has no run to hand over."""

from contextlib import suppress
from dataclasses import replace

from handrail.adapters.messages import Message
from handrail.bot.conversation.contents import contents_of
from handrail.bot.conversation.forms.base import OpenForm, new_form
from handrail.bot.conversation.forms.start import request_key
from handrail.bot.conversation.held_runs import operates
from handrail.bot.conversation.identifiers import NotMentioned
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.target import choose, current
from handrail.bot.conversation.text import fold
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.layout import note
from handrail.runtime.errors import ControlRefused, Problem, UnknownRun
from handrail.runtime.ids import run_number
from handrail.runtime.task import CASE_TASK
from handrail.runtime.values.files import files_in
from handrail.storage.records.forms import FormRecord, FormState
from handrail.storage.records.runs import RunRecord
from handrail.storage.transaction import Tx

_A_PERSON = pattern("{a_person}")


class CaseForm(OpenForm):
    """Keeps what they wrote until they confirm that they want a person."""

    verbs = ("case",)

    @classmethod
    def load(cls, tx: Tx, context: Context, turn: Turn, record: FormRecord) -> "CaseForm":
        return cls(turn, record, [])

    @property
    def title(self) -> str:
        return self.words("case.confirm")

    def dialog_labels(self) -> tuple[str, str]:
        return self.title, self.words("button.takeover")

    def problems(self) -> list[Problem]:
        return []

    def cancelled(self) -> str:
        return self.words("case.cancelled")

    def read_reply(self, *, is_direct: bool) -> str | None:
        verb = super().read_reply(is_direct=is_direct)
        return "send" if verb in ("start", "agree") else verb if verb == "discard" else None

    async def submit(self, context: Context) -> Response:
        """Each step is done once, so after a crash between them the message is simply handled again."""
        sender, key = self.turn.incoming.sender, request_key(self.record.id)
        files, given = files_in(self.values["files"]), {"text": self.values["text"]}
        first = f"{key} first" if files else key
        run = await context.runtime.start(CASE_TASK, given, actor=sender, request_id=first, origin=self.turn.origin)
        if files:
            with suppress(ControlRefused):  # It has been closed already.
                await context.runtime.tell(run, "", files=files, actor=sender, request_id=key)
        return Response(run_id=run_number(run), acted=True, started=True)


def is_asked_for(turn: Turn, tx: Tx) -> bool:
    """Whether a takeover asks for a person, and means no run that its sender could hand over."""
    command, sender, inquiry = turn.command, turn.incoming.sender, turn.command.inquiry
    if command.run is not None and command.sure:
        return False
    is_likely = _A_PERSON.search(fold(command.rest)) and not (inquiry and inquiry.is_question)
    if not (_is_sure(turn) or is_likely) or any(run.requester != sender for run in turn.thread.runs):
        return False

    def could_be_handed_over(_: Turn, candidates: list[RunRecord]) -> list[RunRecord]:
        recent = candidates if command.run or turn.thread.runs else current(turn, candidates)
        return [
            run for run in recent if not run.state.final and (run.requester == sender or operates(turn.viewer, run))
        ]

    try:
        return not could_be_handed_over(turn, choose(tx, turn, could_be_handed_over))
    except UnknownRun:
        return False
    except NotMentioned:  # Such as an order's number, for which they have no run.
        return bool(_A_PERSON.search(fold(command.rest)))


async def open_case(context: Context, turn: Turn) -> Response:
    words, incoming = turn.words, turn.incoming
    typed = incoming.text if isinstance(incoming, Message) and turn.command.plain else turn.command.rest
    contents = await contents_of(context, turn, typed.strip() or words("button.takeover"))
    form = CaseForm(turn, new_form(turn, "case", CASE_TASK, {"text": contents.text, "files": contents.files}), [])
    if _is_sure(turn):
        return replace(await form.submit(context), reply=note(contents.problem) if contents.problem else None)
    buttons = (words.button(words("button.takeover"), "send", form.record.id), form.cancel_button)
    card = note(form.title, words("passed_on.quoted", text=clip(typed, 300)), contents.problem, buttons=buttons)
    return form.showing(card, FormState.CONFIRMING)


def _is_sure(turn: Turn) -> bool:
    return turn.command.sure or turn.command.asks_for_a_person
