"""Starts a run for a guest, who is told nothing of other runs, or of why a start was refused."""

from collections.abc import Mapping
from typing import Any

from handrail.bot.conversation.forms.start import StartForm, request_key
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording import guests as wording
from handrail.bot.wording.layout import note
from handrail.runtime.errors import ControlRefused, InvalidInput, NotAllowed
from handrail.runtime.ids import run_number
from handrail.storage.records.forms import FormRecord
from handrail.storage.records.runs import RunRecord
from handrail.storage.transaction import Tx

_REFUSALS = {"duplicate": "guest.duplicate"}


class GuestStartForm(StartForm):
    verbs = ("guest",)

    @classmethod
    def load(cls, tx: Tx, context: Context, turn: Turn, record: FormRecord) -> "GuestStartForm | Response":
        task = turn.tasks.get(record.subject)
        return cls(turn, record, task, {}) if task else Response(note(turn.words("form.ended")))

    async def submit(self, context: Context) -> Response:
        return await start_for_guest(context, self.turn, self.task.name, self.values, request_key(self.record.id))

    def _same_request(self, tx: Tx, goals: set[str], input_digest: str) -> RunRecord | None:
        """The warning of a repeat says what the earlier run has done."""
        return None


async def start_for_guest(
    context: Context, turn: Turn, task: str, given: Mapping[str, Any], request_id: str
) -> Response:
    words, sender = turn.words, turn.incoming.sender
    try:
        run = await context.runtime.start(task, given, actor=sender, request_id=request_id, origin=turn.origin)
    except (ControlRefused, InvalidInput, NotAllowed) as error:
        key = _REFUSALS.get(error.code if isinstance(error, ControlRefused) else "", "guest.not_started")
        return Response(wording.with_a_person_offered(words, words(key)))
    return Response(run_id=run_number(run), acted=True, started=True)
