"""What every form does: it opens as a dialog if it can, and otherwise asks for one field at a time.

A form is a row. Each step returns its next state in the `Response`, which is stored in the transaction that marks the
message handled, so a crash cannot give one reply to two fields.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from pydantic_core import to_jsonable_python

from handrail.adapters.adapter import FieldErrors
from handrail.adapters.messages import Button, Card, Form, Message
from handrail.bot.conversation.attachments import BadAttachment
from handrail.bot.conversation.forms import replies
from handrail.bot.conversation.forms.filling import without_a_currency
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording import forms as wording
from handrail.bot.wording.forms import FormField
from handrail.bot.wording.layout import paragraphs, tag_of
from handrail.runtime.errors import Problem
from handrail.storage.records.forms import FormRecord, FormState
from handrail.storage.transaction import Tx

EXPIRES_AFTER = 3600
"""Seconds since it was last shown. By then, what was asked for may have been done another way."""
MOST_FIELD_BUTTONS = 20


def new_form(turn: Turn, verb: str, subject: str, given: Mapping[str, Any], repeats: int | None = None) -> FormRecord:
    incoming = turn.incoming
    return FormRecord(
        id=tag_of(incoming.id),
        chat=incoming.place.chat,
        thread=incoming.place.thread,
        person=incoming.sender,
        language=turn.words.language,
        verb=verb,
        subject=subject,
        given=to_jsonable_python(given),
        repeats=repeats,
        at=turn.words.now,
    )


class OpenForm(ABC):
    """A stored form together with the task or review that it is for, during one turn."""

    verbs: ClassVar[tuple[str, ...]]
    run_id: int | None = None
    question_id: int | None = None
    """The event of the review that it is about."""

    def __init__(self, turn: Turn, record: FormRecord, fields: Sequence[FormField]) -> None:
        self.turn = turn
        self.words = turn.words
        self.record = record
        self.fields = {field.name: field for field in fields}

    @classmethod
    @abstractmethod
    def load(cls, tx: Tx, context: Context, turn: Turn, record: FormRecord) -> "OpenForm | Response":
        """Return what to say instead, if its task or review is gone or is not for this person."""

    @property
    @abstractmethod
    def title(self) -> str:
        """What it is for, in one line."""

    @abstractmethod
    def dialog_labels(self) -> tuple[str, str]:
        """Return the short title of its dialog, and the label of the button that submits it."""

    @abstractmethod
    def problems(self) -> list[Problem]: ...

    @abstractmethod
    async def submit(self, context: Context) -> Response: ...

    @abstractmethod
    def cancelled(self) -> str:
        """Say what has not happened, now that it is cancelled."""

    async def complete(self, context: Context) -> Response:
        """Respond once the chat has given every field."""
        return await self.submit(context)

    @property
    def values(self) -> dict[str, Any]:
        return self.record.given

    @property
    def explanation(self) -> str:
        """The line above the fields of its dialog."""
        return self.title

    @property
    def is_expired(self) -> bool:
        return self.turn.received_at - self.record.at > EXPIRES_AFTER

    @property
    def cancel_button(self) -> Button:
        return self.words.button(self.words("button.cancel"), "discard", self.record.id)

    def give(self, values: Mapping[str, Any]) -> None:
        self.record = self.record.model_copy(update={"given": self.record.given | to_jsonable_python(values)})

    def read_reply(self, *, is_direct: bool) -> str | None:
        """Return the verb of what the typed message does to the form, if anything. A direct one replies to its card."""
        return replies.verb_of(self.turn, self.record, self.fields)

    async def take_reply(self, context: Context) -> Response:
        assert isinstance(self.turn.incoming, Message), "only a typed message is read as a reply"
        text, field = self.turn.incoming.own_words.strip(), self.fields.get(self.record.asking)
        values: dict[str, Any] = replies.named_values(self.fields, text)
        if not (values or field) and self.record.state is FormState.CHANGING:
            field, value = replies.field_named(self.fields, text)
            if field and not value:
                return self.ask(field)
            values = self.values_in(field, value) if field else {}
        elif field and not values:
            values = self.values_in(field, replies.value_for(self.turn, field))
        try:
            for name, value in values.items():
                self.give({name: await context.attachments.as_answer(self.turn, self.fields[name].shape, value)})
        except BadAttachment as error:
            return self.ask(self.fields[name], str(error))
        return await self.advance(context)

    def values_in(self, field: FormField, text: str) -> dict[str, str]:
        """Read the reply to a question about this field."""
        return {field.name: without_a_currency(text) if field.shape.kind in ("integer", "number") else text}

    async def begin(self, context: Context) -> Response:
        return await self.open_dialog(context) or await self.advance(context)

    async def advance(self, context: Context) -> Response:
        """Ask for the first field that is wrong or else missing."""
        problems = self.problems()
        if not problems:
            return await self.complete(context)
        invalid = [each for each in problems if each.kind == "invalid"]
        field = self.fields[(invalid or problems)[0].name]
        return self.ask(field, wording.complaint(self.words, field, invalid[0]) if invalid else "")

    def ask(self, field: FormField, complaint: str = "") -> Response:
        words, incoming = self.words, self.turn.incoming
        who = "" if incoming.private else replace(words, reader="").person(incoming.sender)
        asking = complaint or words("form.ask", name=field.label)
        is_given = not complaint and field.name in self.values
        now = words("form.now", value=wording.shown(words, self.values[field.name])) if is_given else ""
        body = paragraphs(
            [asking, now, field.description, wording.how_to_answer(words, field, who, again=bool(complaint))]
        )
        buttons = (*wording.choice_buttons(words, self.record.id, field), self.cancel_button)
        return self.showing(Card(self.title, body, buttons), FormState.ASKING, field.name)

    def ask_what_to_change(self) -> Response:
        words, fields = self.words, list(self.fields.values())
        if len(fields) == 1:
            return self.ask(fields[0])
        body = paragraphs([words("form.what_to_change"), *wording.listed(words, fields, self.values)])
        buttons = (words.button(each.label, "field", self.record.id, each.tag) for each in fields[:MOST_FIELD_BUTTONS])
        return self.showing(Card(self.title, body, (*buttons, self.cancel_button)), FormState.CHANGING)

    def showing(self, card: Card | None, state: FormState, asking: str = "") -> Response:
        where = {"thread": self.turn.incoming.place.thread, "at": self.words.now}
        record = self.record.model_copy(update={"state": state, "asking": asking} | where)
        return Response(card, self.run_id if card else None, form=record)

    async def open_dialog(self, context: Context) -> Response | None:
        """Return None where the platform has no dialogs, or this message cannot open one. Files are asked for later."""
        if (dialog := self._dialog()).fields and await context.dialogs.open(self.turn.incoming, dialog):
            return self.showing(None, FormState.IN_DIALOG)
        return None

    def take_submitted(self, submitted: Mapping[str, str]) -> None:
        """A field that was left as it was shown keeps its exact value, of which the text may be only a part."""
        for shown in self._dialog().fields:
            field, text = self.fields[shown.name], submitted.get(shown.name, shown.value)
            if text == shown.value:
                continue
            if text.strip():
                self.give({field.name: field.options(self.words).get(text, ("", text))[1]})
            elif field.required:
                given = {name: value for name, value in self.record.given.items() if name != field.name}
                self.record = self.record.model_copy(update={"given": given})
            else:
                self.give({field.name: "" if field.shape.kind == "text" and field.default else field.default})

    def field_errors(self) -> FieldErrors:
        at_fault = ((self.fields[each.name], each) for each in self.problems())
        return {
            field.name: wording.complaint(self.words, field, problem)
            for field, problem in at_fault
            if not field.shape.is_attached
        }

    def _dialog(self) -> Form:
        words, (title, submit_label) = self.words, self.dialog_labels()
        fields = [
            wording.dialog_field(words, each, self.values)
            for each in self.fields.values()
            if not each.shape.is_attached
        ]
        return Form(
            title=title,
            body=paragraphs(self.explanation),
            fields=tuple(fields),
            submit_label=submit_label,
            cancel_label=words("button.cancel"),
            data=words.button("", "submit", self.record.id).data,
        )
