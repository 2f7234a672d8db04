"""Passing a person's answer to the question that it is for."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from handrail.adapters.messages import Card, Message
from handrail.bot.conversation.arguments import plain_value
from handrail.bot.conversation.attachments import BadAttachment, uploads_of
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import NUMBER, RUN, CommandSpec, Context
from handrail.bot.conversation.target import SEARCHED, in_view, named
from handrail.bot.conversation.text import (
    fold,
    split_leading_run,
)
from handrail.bot.conversation.turn import Response, Turn, is_said_to_someone
from handrail.bot.intents.reading import Intent
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.reviews import asked_of
from handrail.bot.wording.status import choice_labels
from handrail.runtime.errors import NoSuchQuestion, NotAllowed
from handrail.runtime.ids import run_name
from handrail.runtime.roles import REQUESTER
from handrail.runtime.status import open_waits
from handrail.runtime.values.payloads import Question
from handrail.runtime.values.typed import matching_choice
from handrail.storage.records.calls import CallKind
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import events, message_links, outbox, runs
from handrail.storage.transaction import Tx

MOST_OPEN = 20
CONFIRMED_WITHIN = 2.0

NO_ANSWER = pattern(r"({okay}\W*)?{small_talk}?\W*|{puzzled}|.*\?", re.DOTALL)
"""Small talk, and questions about the question, are not answers."""
_DONE = pattern(r"{did_it}\W*")
_ASKS_IF_DONE = pattern("{asks_if_done}")
_DEMAND = pattern("{demands_an_answer}")


@dataclass(frozen=True)
class OpenQuestion:
    run: RunRecord
    name: str
    question: Question

    def is_for(self, turn: Turn) -> bool:
        by = self.question.by
        return turn.incoming.sender == self.run.requester if by == REQUESTER else by in turn.viewer.roles


@dataclass(frozen=True)
class PlainReply:
    text: str = ""
    answers: list[OpenQuestion] = field(default_factory=list)
    passed_over: list[OpenQuestion] = field(default_factory=list)
    """Questions that its writer may have meant it for."""
    is_guess: bool = False
    """It is an answer only because it came straight after the question."""


def _parse(line: CommandLine) -> Command | None:
    """A message such as "answer me, where is it?" demands an answer and does not give one."""
    run, value = split_leading_run(line.rest)
    is_a_demand = _DEMAND.match(line.tail) or line.rest.endswith(("?", "？"))
    return None if is_a_demand and not (run or line.explicit) else line.command(run, value)


async def _by_command(context: Context, turn: Turn) -> Response:
    words, text = turn.words, turn.command.rest
    candidates = await context.store.read(lambda tx: _meant_by_command(tx, turn))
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
    return await pass_on(
        context, turn, [item for item in candidates if item.is_for(turn)] or candidates[:1], plain_value(text)
    )


async def _by_button(context: Context, turn: Turn) -> Response:
    question_id, index = map(int, turn.command.rest.split())

    def asked(tx: Tx) -> OpenQuestion | None:
        run, event = named(tx, turn.viewer, turn.command.run or 0), events.find(tx, question_id)
        if event and (event.run_id, event.kind) == (run.id, EventKind.ASKED):
            return OpenQuestion(run, event.name, Question.of(event))
        return None

    item = await context.store.read(asked)
    choices = choice_labels(turn.words, item.question) if item else []
    if item is None or index >= len(choices):
        return Response(note(turn.words("message.stale_button")))
    return await pass_on(context, turn, [item], choices[index])


async def read_as_answer(context: Context, turn: Turn) -> PlainReply:
    may_be_its_caption = turn.command.verb in (Intent.OTHER, "help") or not turn.command.sure
    brings_a_file = uploads_of(turn) and may_be_its_caption and turn.viewer.roles
    if brings_a_file and (wanting_one := await context.store.quick_read(lambda tx: _wanting_a_file(tx, turn))):
        return PlainReply(answers=wanting_one)
    plain = turn.command.plain and bool(turn.viewer.roles) and (turn.addressed or turn.thread.is_reply)
    if not plain or (turn.command.rest.endswith(("?", "？")) and turn.command.verb != Intent.OTHER):
        return PlainReply()
    return await context.store.quick_read(lambda tx: _read_plain_reply(tx, turn))


async def pass_on(context: Context, turn: Turn, candidates: list[OpenQuestion], value: Any) -> Response:
    words, incoming = turn.words, turn.incoming
    if len(candidates) > 1:
        return Response(Card(body=paragraphs(words("question.which"), *_how_to_answer(turn, candidates))))
    [item] = candidates
    run = run_name(item.run.id)
    try:
        value = await context.attachments.as_answer(turn, item.question.shape, value)
        await context.runtime.answer(
            run, value, question=item.question.question_id, actor=incoming.sender, request_id=incoming.id
        )
    except BadAttachment as error:
        return Response(note(str(error), words("question.still_open", run=run)), item.run.id)
    except NoSuchQuestion:
        return Response(note(words("question.not_open", run=run)), item.run.id)
    except NotAllowed:
        who = asked_of(words, [item.question.by], item.run.requester)
        return Response(note(words("question.not_yours", who=who)))
    sees_notice = context.is_worker_prompt() and any(
        place.chat == incoming.place.chat or (incoming.private and place.chat == incoming.sender)
        for place in context.audiences.of_question(item.run, item.question.by)
    )
    return Response(None if sees_notice else note(words("question.passed_on", run=run)), item.run.id, acted=True)


def with_reminder(turn: Turn, response: Response, passed_over: list[OpenQuestion], *, keep: bool = False) -> Response:
    """Without `keep`, the reminder replaces a reply that only says that nothing was done."""
    if not passed_over or response.acted:
        return response
    reminder = Card(body=paragraphs(turn.words("question.not_taken"), *_how_to_answer(turn, passed_over)))
    if (turn.command.verb in (Intent.OTHER, Intent.RESUME) and not keep) or response.reply is None:
        return Response(reminder, passed_over[0].run.id if len(passed_over) == 1 else None)
    return replace(response, reply=replace(response.reply, body=response.reply.body + reminder.body))


def _read_plain_reply(tx: Tx, turn: Turn) -> PlainReply:
    """An answer cannot be taken back, so a message counts as one only when it can hardly be anything else."""
    command, direct = turn.command, turn.thread.question_id is not None
    run_id, text = split_leading_run(command.rest)
    text = plain_value(text)
    asked = open_questions(
        tx, [run for run in _asked_here(tx, turn) if run_id in (None, run.id)], turn.thread.question_id
    )
    seen = [item for item in asked if item.is_for(turn) and was_shown(tx, turn, item)]
    if chosen := [item for item in seen if matching_choice(item.question.shape, text)]:
        return PlainReply(text, chosen)
    # "Done" answers "have you signed in?", whatever was said in between. It is no yes to "shall I delete it?".
    if len(seen) == 1 and _DONE.fullmatch(fold(text)) and _ASKS_IF_DONE.search(fold(seen[0].question.text)):
        return PlainReply(turn.words("button.yes") if seen[0].question.shape.kind == "boolean" else text, seen)
    means_nothing_else = command.verb == Intent.OTHER or (direct and not command.sure)
    is_for_the_bot = command.inquiry and command.inquiry.is_for_the_bot
    if means_nothing_else and not is_for_the_bot and text and not NO_ANSWER.fullmatch(fold(text)):
        latest = _question_just_asked(tx, turn) if len(seen) == 1 else None
        if answers := [item for item in seen if direct or run_id or item.question.question_id == latest]:
            return PlainReply(text, answers, is_guess=not (direct or run_id))
    is_aside = command.verb in (Intent.OTHER, Intent.RESUME)
    return PlainReply(passed_over=seen if direct or is_aside else [])


def not_taken(turn: Turn, tx: Tx) -> Response:
    """A reply that names someone is not taken as an answer, but whoever has just been asked is told so."""
    incoming = turn.incoming
    if not (isinstance(incoming, Message) and turn.viewer.roles and turn.command.plain) or is_said_to_someone(incoming):
        return Response()
    latest = _question_just_asked(tx, turn)
    asked = [item for item in open_questions(tx, turn.thread.runs, latest) if latest and item.is_for(turn)]
    return with_reminder(turn, Response(), asked)


def was_asked_since(tx: Tx, turn: Turn, moment: float) -> bool:
    """Whether a run has put a question to the sender here since that moment."""
    asked = (item.question.question_id for item in open_questions(tx, _asked_here(tx, turn), None) if item.is_for(turn))
    copies = (message_links.of_question(tx, chat, question) for question in asked for chat in turn.viewer.chats)
    return any(copy.at > moment for each in copies for copy in each)


def _wanting_a_file(tx: Tx, turn: Turn) -> list[OpenQuestion]:
    runs_meant = [run for run in _asked_here(tx, turn) if turn.command.run in (None, run.id)]
    asked = open_questions(tx, runs_meant, turn.thread.question_id)
    return [
        item for item in asked if item.question.shape.is_attached and item.is_for(turn) and was_shown(tx, turn, item)
    ]


def was_shown(tx: Tx, turn: Turn, item: OpenQuestion) -> bool:
    """Whether it was posted here before the message came. A quick reply can overtake the platform's confirmation."""
    question_id, received_at = item.question.question_id, turn.received_at
    for chat in turn.viewer.chats:
        attempted_at = outbox.question_attempted_at(tx, chat, question_id)
        if attempted_at is not None and 0 <= received_at - attempted_at < CONFIRMED_WITHIN:
            return True
        if any(copy.at <= received_at for copy in message_links.of_question(tx, chat, question_id)):
            return True
    return False


def _question_just_asked(tx: Tx, turn: Turn) -> int | None:
    """Return the question that is the last thing said here about any run, unless the message replies to another."""
    incoming = turn.incoming
    if isinstance(incoming, Message) and incoming.reply_to not in ("", incoming.place.thread):
        return None
    being_sent = outbox.next_in(tx, incoming.place.chat)
    if being_sent and being_sent.question_id:
        return being_sent.question_id
    last = [link for chat in turn.viewer.chats if (link := message_links.latest(tx, chat, incoming.place.thread))]
    return max(last, key=lambda link: link.at).question_id if last else None


def _asked_here(tx: Tx, turn: Turn) -> list[RunRecord]:
    """Return the thread's runs, or else the live ones that have put a question in this chat."""
    asked = [
        runs.get(tx, run_id)
        for chat in turn.viewer.chats
        for run_id in message_links.live_runs_that_asked(tx, chat, MOST_OPEN)
    ]
    return turn.thread.runs or [run for run in asked if turn.viewer.may_see(tx, run)]


def _meant_by_command(tx: Tx, turn: Turn) -> list[OpenQuestion]:
    if turn.command.run is not None:
        return open_questions(tx, [named(tx, turn.viewer, turn.command.run)], None)
    elsewhere = [] if turn.thread.runs else in_view(tx, turn.viewer, SEARCHED)
    return open_questions(tx, _asked_here(tx, turn) + elsewhere, turn.thread.question_id)


def open_questions(tx: Tx, records: list[RunRecord], replied_to: int | None) -> list[OpenQuestion]:
    found = [
        OpenQuestion(run, call.name, Question.model_validate(call.detail))
        for run in {run.id: run for run in records}.values()
        for call in open_waits(tx, run, MOST_OPEN)
        if call.kind is CallKind.ASK
    ]
    # A reply to a question that has ended must not answer the next one.
    return [item for item in found if replied_to in (None, item.question.question_id)]


def _how_to_answer(turn: Turn, questions: list[OpenQuestion]) -> list[list[str]]:
    words, entries = turn.words, []
    for item in questions[:10]:
        run = run_name(item.run.id)
        shares_run = sum(other.run.id == item.run.id for other in questions) > 1
        how = words("wait.how", run=f"{run} {item.name} =" if shares_run else run)
        entries.append([f"{run} · {clip(item.run.goal, 60)}", clip(item.question.text, 100), how])
    return entries


COMMANDS = (
    CommandSpec("answer", _by_command, _parse, quotations="kept_after_text", topic="answer"),
    CommandSpec("choose", _by_button, button=f"{RUN} {NUMBER} [0-9]", topic="answer"),
)
