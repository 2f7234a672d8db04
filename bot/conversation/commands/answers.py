"""Passing a person's answer to the question that it is for."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from handrail.adapters.messages import Card, Message
from handrail.bot.conversation.arguments import plain_value
from handrail.bot.conversation.attachments import Attachments, BadAttachment, uploads_of
from handrail.bot.conversation.parser import Verb, fold, split_leading_run
from handrail.bot.conversation.target import SEARCHED, in_view, named
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.status import asked_of, choice_labels
from handrail.runtime.errors import NoSuchQuestion, NotAllowed
from handrail.runtime.ids import run_name
from handrail.runtime.roles import REQUESTER
from handrail.runtime.runtime import Runtime
from handrail.runtime.status import open_waits
from handrail.runtime.values.payloads import Question
from handrail.runtime.values.typed import matching_choice
from handrail.storage.records.calls import CallKind
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import events, message_links, outbox, runs
from handrail.storage.transaction import Tx

MOST_OPEN = 20
CONFIRMED_WITHIN = 2.0

_NO_ANSWER = re.compile(
    r"((ok(ay)?|nice|cool|great|好的?)\W*)?"
    r"(hi|hello|hey|thanks?|thank you|thx|ty|hmm+|lol|wait|one (sec|moment)"
    r"|你好|您好|在吗|谢谢|謝謝|多谢|收到|嗯+|稍等|等等|等一下)?\W*"
    r"|(what|why|how|who|which) (do|does|did|is|are|should)\b.*|(no idea|not sure|i don.?t know|don.?t stop)\b.*"
    r"|.*(什么意思|什麼意思|不知道)\W*|.*\?",
    re.DOTALL,
)
"""Small talk, and questions about the question."""


@dataclass(frozen=True)
class Open:
    run: RunRecord
    name: str
    question: Question

    def is_for(self, turn: Turn) -> bool:
        by = self.question.by
        return turn.incoming.sender == self.run.requester if by == REQUESTER else by in turn.viewer.roles


@dataclass(frozen=True)
class PlainReply:
    text: str = ""
    answers: list[Open] = field(default_factory=list)
    passed_over: list[Open] = field(default_factory=list)
    """Questions that its writer may have meant it for."""


class Answers:
    def __init__(self, store: Store, runtime: Runtime, audiences: Audiences, attachments: Attachments) -> None:
        self._store = store
        self._runtime = runtime
        self._audiences = audiences
        self._attachments = attachments

    async def by_command(self, turn: Turn) -> Response:
        words, text = turn.words, turn.command.rest
        candidates = await self._store.read(lambda tx: _meant_by_command(tx, turn))
        if not candidates:
            run = turn.command.run
            return Response(note(words("question.not_open", run=run_name(run)) if run else words("question.none_open")))
        if uploads_of(turn):
            candidates = [item for item in candidates if item.question.shape.is_attached] or candidates
        if not text.strip() and not (uploads_of(turn) and candidates[0].question.shape.is_attached):
            return Response(note(words("question.empty", run=run_name(candidates[0].run.id))))
        name, *value = re.split("[=＝]", text, maxsplit=1)
        if value and (by_name := [item for item in candidates if item.name.casefold() == name.strip().casefold()]):
            candidates, text = by_name, value[0]
        return await self.pass_on(
            turn, [item for item in candidates if item.is_for(turn)] or candidates[:1], plain_value(text)
        )

    async def by_button(self, turn: Turn) -> Response:
        question_id, index = map(int, turn.command.rest.split())

        def asked(tx: Tx) -> Open | None:
            run, event = named(tx, turn.viewer, turn.command.run or 0), events.find(tx, question_id)
            if event and (event.run_id, event.kind) == (run.id, EventKind.ASKED):
                return Open(run, event.name, Question.of(event))
            return None

        item = await self._store.read(asked)
        choices = choice_labels(turn.words, item.question) if item else []
        if item is None or index >= len(choices):
            return Response(note(turn.words("message.stale_button")))
        return await self.pass_on(turn, [item], choices[index])

    async def read_as_answer(self, turn: Turn) -> PlainReply:
        may_be_its_caption = turn.command.verb in (Verb.OTHER, Verb.HELP) or not turn.command.sure
        brings_a_file = uploads_of(turn) and may_be_its_caption and turn.viewer.roles
        if brings_a_file and (wanting_one := await self._store.quick_read(lambda tx: _wanting_a_file(tx, turn))):
            return PlainReply(answers=wanting_one)
        plain = turn.command.plain and bool(turn.viewer.roles) and (turn.addressed or turn.thread.is_reply)
        if not plain or (turn.command.rest.endswith(("?", "？")) and turn.command.verb is not Verb.OTHER):
            return PlainReply()
        return await self._store.quick_read(lambda tx: _read_plain_reply(tx, turn))

    async def pass_on(self, turn: Turn, candidates: list[Open], value: Any) -> Response:
        words, incoming = turn.words, turn.incoming
        if len(candidates) > 1:
            return Response(Card(body=paragraphs(words("question.which"), *_how_to_answer(turn, candidates))))
        [item] = candidates
        run = run_name(item.run.id)
        try:
            value = await self._attachments.as_answer(turn, item.question.shape, value)
            await self._runtime.answer(
                run, value, question=item.question.question_id, actor=incoming.sender, request_id=incoming.id
            )
        except BadAttachment as error:
            return Response(note(str(error), words("question.still_open", run=run)), item.run.id)
        except NoSuchQuestion:
            return Response(note(words("question.not_open", run=run)), item.run.id)
        except NotAllowed:
            return Response(
                note(words("question.not_yours", who=asked_of(words, item.question.by, item.run.requester)))
            )
        hears_outcome = any(
            place.chat == incoming.place.chat or (incoming.private and place.chat == incoming.sender)
            for place in self._audiences.of_question(item.run, item.question.by)
        )
        return Response(None if hears_outcome else note(words("question.passed_on", run=run)), item.run.id, acted=True)


def with_reminder(turn: Turn, outcome: Response, passed_over: list[Open]) -> Response:
    if not passed_over or outcome.acted:
        return outcome
    reminder = Card(body=paragraphs(turn.words("question.not_taken"), *_how_to_answer(turn, passed_over)))
    if turn.command.verb in (Verb.OTHER, Verb.RESUME) or outcome.reply is None:
        return Response(reminder, passed_over[0].run.id if len(passed_over) == 1 else None)
    return replace(outcome, reply=replace(outcome.reply, body=outcome.reply.body + reminder.body))


def _read_plain_reply(tx: Tx, turn: Turn) -> PlainReply:
    """An answer cannot be taken back, so a message counts as one only when it can hardly be anything else."""
    command, direct = turn.command, turn.thread.question_id is not None
    run_id, text = split_leading_run(command.rest)
    text = plain_value(text)
    asked = _open_questions(
        tx, [run for run in _asked_here(tx, turn) if run_id in (None, run.id)], turn.thread.question_id
    )
    seen = [item for item in asked if item.is_for(turn) and _was_shown(tx, turn, item)]
    if chosen := [item for item in seen if matching_choice(item.question.shape, text)]:
        return PlainReply(text, chosen)
    means_nothing_else = command.verb is Verb.OTHER or (direct and not command.sure)
    if means_nothing_else and text and not _NO_ANSWER.fullmatch(fold(text)):
        latest = _question_just_asked(tx, turn) if len(seen) == 1 else None
        if answers := [item for item in seen if direct or run_id or item.question.question_id == latest]:
            return PlainReply(text, answers)
    is_aside = command.verb in (Verb.OTHER, Verb.RESUME)
    return PlainReply(passed_over=seen if direct or is_aside else [])


def _wanting_a_file(tx: Tx, turn: Turn) -> list[Open]:
    runs_meant = [run for run in _asked_here(tx, turn) if turn.command.run in (None, run.id)]
    asked = _open_questions(tx, runs_meant, turn.thread.question_id)
    return [
        item for item in asked if item.question.shape.is_attached and item.is_for(turn) and _was_shown(tx, turn, item)
    ]


def _was_shown(tx: Tx, turn: Turn, item: Open) -> bool:
    """In this chat, before the message came. A quick reply can overtake the platform's confirmation."""
    question_id, received_at = item.question.question_id, turn.received_at
    for chat in turn.viewer.chats:
        attempted_at = outbox.question_attempted_at(tx, chat, question_id)
        if attempted_at is not None and 0 <= received_at - attempted_at < CONFIRMED_WITHIN:
            return True
        if any(copy.at <= received_at for copy in message_links.of_question(tx, chat, question_id)):
            return True
    return False


def _question_just_asked(tx: Tx, turn: Turn) -> int | None:
    """If that is the last thing said here about any run, and the message is no reply to something else."""
    incoming = turn.incoming
    if isinstance(incoming, Message) and incoming.reply_to not in ("", incoming.place.thread):
        return None
    in_the_air = outbox.next_in(tx, incoming.place.chat)
    if in_the_air and in_the_air.question_id:
        return in_the_air.question_id
    last = [link for chat in turn.viewer.chats if (link := message_links.latest(tx, chat, incoming.place.thread))]
    return max(last, key=lambda link: link.at).question_id if last else None


def _asked_here(tx: Tx, turn: Turn) -> list[RunRecord]:
    """The thread's runs, or else the live ones that have put a question in this chat."""
    asked = [
        runs.get(tx, run_id)
        for chat in turn.viewer.chats
        for run_id in message_links.live_runs_that_asked(tx, chat, MOST_OPEN)
    ]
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


def _how_to_answer(turn: Turn, questions: list[Open]) -> list[list[str]]:
    words, entries = turn.words, []
    for item in questions[:10]:
        run = run_name(item.run.id)
        shares_run = sum(other.run.id == item.run.id for other in questions) > 1
        how = words("wait.how", run=f"{run} {item.name} =" if shares_run else run)
        entries.append([f"{run} · {clip(item.run.goal, 60)}", clip(item.question.text, 100), how])
    return entries
