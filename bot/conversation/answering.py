"""Passing a person's answer to the question that it is for."""

import re
from dataclasses import dataclass
from typing import Any

from handrail.adapters.messages import Card
from handrail.bot.conversation.arguments import plain_value
from handrail.bot.conversation.choosing import SEARCHED, in_view, named
from handrail.bot.conversation.commands import Verb
from handrail.bot.conversation.turn import Outcome, Turn
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.status import asked_of
from handrail.runtime.calls.questions import Question
from handrail.runtime.errors import NoSuchQuestion, NotAllowed
from handrail.runtime.ids import run_name
from handrail.runtime.roles import REQUESTER
from handrail.runtime.runtime import Runtime
from handrail.runtime.status import open_waits
from handrail.runtime.values.typed import matching_choice
from handrail.storage.records import CallKind, EventKind, RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import events, links, runs
from handrail.storage.transaction import Tx

MOST_OPEN = 20


@dataclass(frozen=True)
class Open:
    run: RunRecord
    name: str
    question: Question

    def is_for(self, turn: Turn) -> bool:
        by = self.question.by
        return turn.incoming.sender == self.run.requester if by == REQUESTER else by in turn.viewer.roles


class Answers:
    def __init__(self, store: Store, runtime: Runtime, audiences: Audiences) -> None:
        self._store = store
        self._runtime = runtime
        self._audiences = audiences

    async def by_command(self, turn: Turn) -> Outcome:
        words, text = turn.words, turn.command.rest
        candidates = await self._store.read(lambda tx: _meant_by_command(tx, turn))
        if not candidates:
            run = turn.command.run
            return Outcome(note(words("question.not_open", run=run_name(run)) if run else words("question.none_open")))
        if not text.strip():
            return Outcome(note(words("question.empty", run=run_name(candidates[0].run.id))))
        name, *value = re.split("[=＝]", text, maxsplit=1)
        if value and (by_name := [item for item in candidates if item.name.casefold() == name.strip().casefold()]):
            candidates, text = by_name, value[0]
        return await self._pass_on(
            turn, [item for item in candidates if item.is_for(turn)] or candidates[:1], plain_value(text)
        )

    async def by_button(self, turn: Turn) -> Outcome:
        question_id, index = map(int, turn.command.rest.split())

        def asked(tx: Tx) -> Open | None:
            run, event = named(tx, turn.viewer, turn.command.run or 0), events.find(tx, question_id)
            if event and (event.run_id, event.kind) == (run.id, EventKind.ASKED):
                return Open(run, event.name, Question.of(event))
            return None

        item = await self._store.read(asked)
        choices = (
            ()
            if item is None
            else (True, False)
            if item.question.shape.kind == "boolean"
            else item.question.shape.choices
        )
        if item is None or index >= len(choices):
            return Outcome(note(turn.words("message.stale_button")))
        return await self._pass_on(turn, [item], choices[index])

    async def by_plain_reply(self, turn: Turn) -> Outcome | None:
        """None unless the message reads as this person's answer to an open question."""
        command, thread = turn.command, turn.thread
        text = plain_value(command.rest)
        if not (turn.addressed or thread.is_reply) or text.endswith(("?", "？")):
            return None
        asked = await self._store.read(lambda tx: _open_questions(tx, _asked_here(tx, turn), thread.question_id))
        theirs = [item for item in asked if item.is_for(turn)]
        chosen = [item for item in theirs if matching_choice(item.question.shape, text)]
        # An answer cannot be taken back, so whatever might be a question or a control is not taken for one.
        unmistakable = command.verb is Verb.OTHER or (thread.question_id is not None and not command.sure)
        if not (chosen or unmistakable):
            return None
        return await self._pass_on(turn, chosen or theirs, text) if theirs else None

    async def _pass_on(self, turn: Turn, candidates: list[Open], value: Any) -> Outcome:
        words, incoming = turn.words, turn.incoming
        if len(candidates) > 1:
            return Outcome(_which(turn, candidates))
        [item] = candidates
        run = run_name(item.run.id)
        try:
            await self._runtime.answer(
                run, value, question=item.question.question_id, actor=incoming.sender, request_id=incoming.id
            )
        except NoSuchQuestion:
            return Outcome(note(words("question.not_open", run=run)), item.run.id)
        except NotAllowed:
            return Outcome(note(words("question.not_yours", who=asked_of(words, item.question.by, item.run.requester))))
        hears_outcome = any(
            place.chat == incoming.place.chat or (incoming.private and place.chat == incoming.sender)
            for place in self._audiences.of_question(item.run, item.question.by)
        )
        return Outcome(None if hears_outcome else note(words("question.passed_on", run=run)), item.run.id, acted=True)


def _asked_here(tx: Tx, turn: Turn) -> list[RunRecord]:
    """The thread's runs, or else the live ones that have put a question in this chat."""
    incoming = turn.incoming
    chats = {incoming.place.chat, incoming.sender} if incoming.private else {incoming.place.chat}
    asked = [runs.get(tx, run_id) for chat in chats for run_id in links.live_runs_that_asked(tx, chat, MOST_OPEN)]
    return turn.thread.runs or [run for run in asked if turn.viewer.may_see(tx, run)]


def _meant_by_command(tx: Tx, turn: Turn) -> list[Open]:
    if turn.command.run is not None:
        return _open_questions(tx, [named(tx, turn.viewer, turn.command.run)], None)
    elsewhere = [] if turn.thread.runs else in_view(tx, turn.viewer, SEARCHED)
    return _open_questions(tx, _asked_here(tx, turn) + elsewhere, turn.thread.question_id)


def _open_questions(tx: Tx, records: list[RunRecord], replied_to: int | None) -> list[Open]:
    found = [
        Open(run, call.name, Question.model_validate(call.detail))
        for run in {run.id: run for run in records}.values()
        for call in open_waits(tx, run, MOST_OPEN)
        if call.kind is CallKind.ASK
    ]
    # A reply to a question that has ended must not answer the next one.
    return [item for item in found if replied_to in (None, item.question.question_id)]


def _which(turn: Turn, candidates: list[Open]) -> Card:
    words = turn.words
    entries = [
        [clip(item.question.text, 100), f"{words('command.answer')} {run_name(item.run.id)} {item.name}=…"]
        for item in candidates[:10]
    ]
    return Card(body=paragraphs(words("question.which"), *entries))
