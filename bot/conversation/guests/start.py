"""Starts a run for a guest, who is told nothing of other people's runs, or of why a start was refused."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from handrail.adapters.messages import Message
from handrail.bot.conversation.arguments import BadArguments
from handrail.bot.conversation.attachments import uploads_of
from handrail.bot.conversation.forms.base import new_form
from handrail.bot.conversation.forms.in_order import read_inputs
from handrail.bot.conversation.forms.replies import is_on_screen
from handrail.bot.conversation.forms.start import StartForm, request_key, task_named
from handrail.bot.conversation.guests.messages import first_request_id, send_files
from handrail.bot.conversation.guests.values import value_in
from handrail.bot.conversation.limits import MAX_REFERENCED_CHARACTERS
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.text import split_first_word
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.delivery import settling
from handrail.bot.wording import guests as wording
from handrail.bot.wording.forms import FormField
from handrail.bot.wording.layout import note
from handrail.runtime.errors import ControlRefused, InvalidInput, NotAllowed, Problem, TooManyOpenRuns
from handrail.runtime.ids import run_number
from handrail.runtime.task import CASE_TASK
from handrail.storage.records.forms import FormRecord, FormState
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import forms
from handrail.storage.transaction import Tx

_REFUSALS = {"duplicate": "guest.duplicate"}
_ABOUT_THE_TYPE = re.compile(r"(Input|Decimal input|String|Value|List|Set|Tuple|Dictionary) should ")
"""This is how pydantic begins to say that a value is of the wrong type or out of bounds."""


class GuestStartForm(StartForm):
    verbs = ("guest",)

    @classmethod
    def load(cls, tx: Tx, context: Context, turn: Turn, record: FormRecord) -> "GuestStartForm | Response":
        task = turn.tasks.get(record.subject)
        return cls(turn, record, task, {}) if task else Response(note(turn.words("form.ended")))

    def problems(self) -> list[Problem]:
        """What the task's own validator says or raises may be for staff, as in "this order is flagged"."""
        return [
            each if _ABOUT_THE_TYPE.match(each.detail) else replace(each, detail=self.words("guest.not_accepted"))
            for each in super().problems()
        ]

    def values_in(self, field: FormField, text: str) -> dict[str, str]:
        return {field.name: value_in(field.shape, f"{field.label} {field.description} {self.title}", text)}

    async def complete(self, context: Context) -> Response:
        """Their last answer starts it, as a dialog's button does, unless there is an optional input to show."""
        if not self.record.asking or self.values.keys() != self.fields.keys():
            return await super().complete(context)
        response = await self.submit(context)
        # After a refusal, their next words must not be taken for that last answer.
        return response if response.acted else self.showing(response.reply, FormState.CONFIRMING)

    async def submit(self, context: Context) -> Response:
        return await _start(context, self.turn, self.task.name, self.values, request_key(self.record.id))

    def _same_request(self, tx: Tx, goals: set[str], input_digest: str) -> RunRecord | None:
        """The warning of a repeat says what the earlier run has done."""
        return None


def is_filling_in(turn: Turn) -> bool:
    return bool(turn.form and turn.form.state is FormState.ASKING and is_on_screen(turn, turn.form))


def abandon_form(turn: Turn, tx: Tx) -> None:
    """An open form would take what they write next, which is meant for the person they have asked for."""
    if turn.form:
        forms.remove(tx, turn.form.id)
        settling.after_form(tx, turn.form.id, "closed", turn.words.now, run="")


async def by_command(context: Context, turn: Turn) -> Response | None:
    """Handles `run` and a task's button. Returns None if no task that is open to guests is named."""
    command, rest = turn.command, split_first_word(turn.command.rest)[1]
    if not (task := turn.tasks.get(task_named(turn.tasks, command.rest))):
        return None
    if task.free_text and rest.strip():
        return await with_text(context, turn, task.name, task.free_text, rest)
    form = GuestStartForm(turn, new_form(turn, "guest", task.name, {}), task, {})
    try:
        reading = read_inputs(task, rest, takes_paths=False)
    except BadArguments:
        return await form.begin(context)
    form.give(given := await context.attachments.as_inputs(turn, task, reading.values))
    if form.problems():
        return await form.begin(context)
    if command.verb == "offer" or not reading.is_sure or given.keys() - task.inputs.keys():
        return await form.advance(context)
    return await _start(context, turn, task.name, given, turn.incoming.id)


async def with_message(context: Context, turn: Turn, task: str, name: str) -> Response:
    """Gives all that the guest wrote to the input of that name."""
    incoming, words = turn.incoming, turn.words
    text = incoming.text if isinstance(incoming, Message) else words("guest.button.person")
    names = [upload.name for upload in uploads_of(turn)]
    quoted = "" if task == CASE_TASK else (await context.references.of(incoming)).text
    if len(quoted) > MAX_REFERENCED_CHARACTERS:
        return Response(note(words("referenced.too_long", limit=f"{MAX_REFERENCED_CHARACTERS:,}")))
    return await with_text(context, turn, task, name, f"{text.strip() or words.names(names)}\n\n{quoted}".strip())


async def with_text(context: Context, turn: Turn, task: str, name: str, text: str) -> Response:
    files = await context.attachments.of_message(turn)  # First, so that a file which fails starts nothing.
    response = await _start(context, turn, task, {name: text}, first_request_id(turn))
    return await send_files(context, turn, response.run_id, files, response) if response.run_id else response


async def _start(context: Context, turn: Turn, task: str, given: Mapping[str, Any], request_id: str) -> Response:
    words, sender = turn.words, turn.incoming.sender
    try:
        run = await context.runtime.start(task, given, actor=sender, request_id=request_id, origin=turn.origin)
    except TooManyOpenRuns as error:
        why = words(f"guest_limit.{error.code}")
        return Response(note(why) if task == CASE_TASK else wording.with_a_person_offered(words, why))
    except (ControlRefused, InvalidInput, NotAllowed) as error:
        key = _REFUSALS.get(error.code if isinstance(error, ControlRefused) else "", "guest.not_started")
        return Response(wording.with_a_person_offered(words, words(key)))
    return Response(run_id=run_number(run), acted=True, started=True)
