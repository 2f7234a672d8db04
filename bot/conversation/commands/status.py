"""Answers to questions. They only read records: no tool, no model, and nothing that disturbs a run."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Card
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import NUMBER, RUN, CommandSpec, Context, Query
from handrail.bot.conversation.target import LISTED, choose
from handrail.bot.conversation.text import (
    UNSPACED,
    named_run,
    named_runs,
)
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.inquiry import Kind
from handrail.bot.intents.reading import Intent
from handrail.bot.wording import history as history_wording
from handrail.bot.wording import status as wording
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.lists import RUN_BUTTONS
from handrail.bot.wording.refusals import IN_A_CHAT
from handrail.runtime.base.threads import in_thread
from handrail.runtime.ids import run_name
from handrail.runtime.status import effects, status_of, summarise
from handrail.storage.records.events import Event
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import artifacts, conversations, events, evidence, refusals, runs
from handrail.storage.tables.pages import NEWEST
from handrail.storage.transaction import Tx

MOST_EVENTS_IN_A_FILE = 20_000
EVENTS_A_READ = 500
SHOWN_OF_A_KIND = 8
RECAPPED_RUNS = 4

_OF = pattern("{of}")


def _parse_question(line: CommandLine, *, any_length: bool = False) -> Command | None:
    """The word may be followed by a run's number or, when the bot is addressed, by a few words of its goal."""
    if number := re.fullmatch(f"#?r? ?({NUMBER})", line.tail):
        return line.command(int(number[1]), "")
    is_short = len(line.tail.split()) <= 3 and not UNSPACED.match(line.word)
    if line.tail and not line.explicit and not (line.addressed and (is_short or any_length)):
        return None
    specific = bool(_OF.match(line.tail)) and not named_runs(line.rest)
    inquiry = line.read_plain(line.text).inquiry if line.tail and line.verb == Intent.STATUS else None
    return Command(
        line.verb, named_run(line.rest), line.rest, language=line.language, specific=specific, inquiry=inquiry
    )


def status(tx: Tx, turn: Turn) -> Response:
    response = _about_one_run(tx, turn, lambda run: wording.answer(turn.words, status_of(tx, run, turn.words.now)))
    inquiry = turn.command.inquiry
    could_be_an_order = not (turn.command.sure or (inquiry and (inquiry.is_question or Kind.STATUS in inquiry.kinds)))
    if not could_be_an_order or response.reply is None:
        return response
    body = response.reply.body + paragraphs(turn.words("status.guessed"))
    return replace(response, reply=replace(response.reply, body=body))


def list_evidence(tx: Tx, turn: Turn) -> Response:
    def describe(run: RunRecord) -> Card:
        records = evidence.latest(tx, run.id, history_wording.SHOWN_EVIDENCE + 1)
        done, files = effects(tx, run.id, SHOWN_OF_A_KIND), artifacts.latest(tx, run.id, SHOWN_OF_A_KIND)
        return history_wording.evidence(turn.words, status_of(tx, run), records, done, files)

    return _about_one_run(tx, turn, describe)


async def history(context: Context, turn: Turn) -> Response:
    store = context.store
    chosen = await store.read(lambda tx: choose(tx, turn))
    if len(chosen) != 1:
        return Response(await store.read(lambda tx: pick_one(tx, turn, chosen, Intent.HISTORY)))
    [run] = chosen
    summary = await store.read(lambda tx: status_of(tx, runs.get(tx, run.id)))
    archived: list[Event] = []
    # A page at a time, so that other reads get their turn on the connection.
    while len(archived) <= MOST_EVENTS_IN_A_FILE:
        before = archived[0].id if archived else None
        archived[:0] = page = await store.read(
            partial(events.latest, run_id=run.id, limit=EVENTS_A_READ, before=before)
        )
        if len(page) < EVENTS_A_READ:
            break
    kept = archived[-MOST_EVENTS_IN_A_FILE:]
    refused = await store.read(partial(refusals.on_run, run_id=run.id, before=NEWEST, size=IN_A_CHAT))
    card = await in_thread(
        partial(history_wording.history, turn.words, summary, kept, refused, complete=len(kept) == len(archived))
    )
    return Response(card, run.id)


def recap(tx: Tx, turn: Turn) -> Response:
    """What the chat was about comes from the summary. How those runs stand never does."""
    words = turn.words
    mentioned = dict.fromkeys(topic.run_id for topic in reversed(turn.conversation.topics) if topic.run_id)
    records = [run for run_id in mentioned if (run := runs.find(tx, run_id))] or turn.thread.runs
    visible = [run for run in records if turn.viewer.may_see(tx, run)][:RECAPPED_RUNS]
    if not visible:
        return Response(note(words("recap.empty")))
    lines = [
        words(
            "recap.line",
            ago=words.ago(topic.at),
            topic=words(f"recap.{topic.command}", who=words.person(topic.person), run=run_name(topic.run_id)),
        )
        for topic in turn.conversation.topics
        if topic.run_id in {run.id for run in visible}
    ]
    standing = wording.listing(words, [summarise(tx, run) for run in visible])
    chat = [words("recap.chat"), *lines] if lines else []
    whole = conversations.find(tx, turn.conversation.chat, "")
    gist = [words("recap.gist"), whole.gist] if whole and whole.gist else []
    return Response(Card(words("recap.title"), paragraphs(gist, chat, words("recap.records"), *standing)))


def pick_one(
    tx: Tx, turn: Turn, candidates: list[RunRecord], verb: str, title: str = "", *, with_buttons: bool = True
) -> Card:
    """Lists the runs, each with a button that does `verb` to it."""
    words = turn.words
    if not candidates:
        return note(words("runs.none"), buttons=(words.command_button("tasks"),))
    shown = [summarise(tx, run) for run in candidates[:LISTED]]
    footer = words.sentences(
        words("runs.more") if len(candidates) > LISTED else "",
        words("runs.pick", command=words(f"command.{verb}"), run=shown[0].id),
    )
    offered = shown[:RUN_BUTTONS] if with_buttons else []
    buttons = tuple(words.button(f"{words(f'button.{verb}')} {run.id}", verb, run.id) for run in offered)
    return Card(title or words("runs.title"), paragraphs(*wording.listing(words, shown), footer), buttons)


def _about_one_run(tx: Tx, turn: Turn, describe: Callable[[RunRecord], Card]) -> Response:
    chosen = choose(tx, turn)
    if len(chosen) == 1:
        return Response(describe(chosen[0]), chosen[0].id)
    return Response(pick_one(tx, turn, chosen, turn.command.verb))


COMMANDS = (
    CommandSpec("status", Query(status), _parse_question, button=RUN),
    CommandSpec("history", history, _parse_question, button=RUN),
    CommandSpec("evidence", Query(list_evidence), partial(_parse_question, any_length=True), button=RUN),
    CommandSpec("recap", Query(recap)),
)
