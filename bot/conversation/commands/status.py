"""Answers to questions. They only read records: no tool, no model, and nothing that disturbs a run."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Card
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.identifiers import NotMentioned
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import NUMBER, RUN, CommandSpec, Context, Query
from handrail.bot.conversation.target import LISTED, SEARCHED, choose, in_view
from handrail.bot.conversation.text import (
    UNSPACED,
    named_run,
    named_runs,
)
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.reading import Intent
from handrail.bot.wording import history as history_wording
from handrail.bot.wording import status as wording
from handrail.bot.wording.layout import note, paragraphs
from handrail.runtime.base.threads import in_thread
from handrail.runtime.ids import run_name
from handrail.runtime.roles import OPERATOR, REQUESTER, is_a_person
from handrail.runtime.status import Summary, effects, status_of, summarise
from handrail.storage.records.events import Event
from handrail.storage.records.reviews import Review
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import artifacts, conversations, events, evidence, message_links, reviews, runs
from handrail.storage.transaction import Tx

MOST_EVENTS_IN_A_FILE = 20_000
EVENTS_A_READ = 500
RUN_BUTTONS = 6
SHOWN_OF_A_KIND = 8
RECAPPED_RUNS = 4
MOST_REVIEWS = 200

_OF = pattern("{of}")


def _parse_question(line: CommandLine, *, any_length: bool = False) -> Command | None:
    """The word may be followed by a run's number or, when the bot is addressed, by a few words of its goal."""
    if number := re.fullmatch(f"#?r? ?({NUMBER})", line.tail):
        return line.command(int(number[1]), "")
    is_short = len(line.tail.split()) <= 3 and not UNSPACED.match(line.word)
    if line.tail and not line.explicit and not (line.addressed and (is_short or any_length)):
        return None
    specific = bool(_OF.match(line.tail)) and not named_runs(line.rest)
    return Command(line.verb, named_run(line.rest), line.rest, language=line.language, specific=specific)


def status(tx: Tx, turn: Turn) -> Response:
    response = _about_one_run(tx, turn, lambda run: wording.answer(turn.words, status_of(tx, run, turn.words.now)))
    if turn.command.sure or response.reply is None:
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
    card = await in_thread(
        partial(history_wording.history, turn.words, summary, kept, complete=len(kept) == len(archived))
    )
    return Response(card, run.id)


def list_runs(tx: Tx, turn: Turn) -> Response:
    in_doubt = [run for run in runs.closed_in_doubt(tx, SEARCHED) if turn.viewer.may_see(tx, run)]
    flagged = [run for run in in_doubt if may_be_listed(tx, turn, run)]  # These are listed however old they are.
    listed = list({run.id: run for run in flagged + in_view(tx, turn.viewer, LISTED + 1)}.values())
    card = pick_one(tx, turn, listed, Intent.STATUS)
    mine = (turn.words.command_button("waiting"),) if any(run.state.live for run in listed) else ()
    return Response(replace(card, buttons=card.buttons + mine))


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


def not_mentioned(turn: Turn, missing: NotMentioned, is_control: bool) -> Card:
    words, names = turn.words, turn.words.names(missing.identifiers)
    names = words("runs.together", names=names) if len(missing.identifiers) > 1 else names
    answer = words("runs.not_mentioned" if missing.searched_all else "runs.not_mentioned_lately", names=names)
    unchanged = words("control.nothing_changed") * is_control
    scope = words("runs.only_here") * (not turn.incoming.private)
    return note(words.sentences(answer, scope, unchanged), buttons=(words.command_button("runs"),))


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


def waiting_for_me(tx: Tx, turn: Turn) -> Card:
    words, person, roles = turn.words, turn.incoming.sender, turn.viewer.roles
    candidates = [runs.get(tx, review.run_id) for review in reviews_open_to(tx, turn)]
    candidates += runs.recent(tx, live=True, limit=SEARCHED, requester=person) + runs.put_to(tx, roles, SEARCHED)
    candidates += (
        runs.taken_over(tx, SEARCHED) + runs.recent(tx, live=True, limit=SEARCHED) if OPERATOR in roles else []
    )
    live = {run.id: run for run in candidates if run.state.live}
    live |= {run.id: run for run in runs.closed_in_doubt(tx, SEARCHED)}
    theirs = [(run, summary) for run in live.values() if _awaits(turn, summary := summarise(tx, run))]
    listed = [summary for run, summary in sorted(theirs, key=lambda pair: pair[0].id) if may_be_listed(tx, turn, run)]
    elsewhere = words("runs.waiting_elsewhere", count=len(theirs) - len(listed)) if len(theirs) > len(listed) else ""
    if not listed:
        return note(elsewhere or words("runs.none_waiting"))
    buttons = []
    for run in listed[:RUN_BUTTONS]:
        verb = "review" if any(wait.review for wait in run.waiting_for) else "status"
        buttons.append(words.button(f"{words(f'button.{verb}')} {run.id}", verb, run.id))
    more = words("runs.more_waiting", count=len(listed) - LISTED) if len(listed) > LISTED else ""
    body = paragraphs(*wording.listing(words, listed[:LISTED]), [more, elsewhere])
    return Card(words("runs.waiting_title"), body, tuple(buttons))


def reviews_open_to(tx: Tx, turn: Turn) -> list[Review]:
    found = reviews.open_for(tx, [*turn.viewer.roles, REQUESTER], MOST_REVIEWS)
    return [review for review in found if _may_decide(turn, review, runs.get(tx, review.run_id).requester)]


def may_be_listed(tx: Tx, turn: Turn, run: RunRecord) -> bool:
    """A shared chat may list only the runs that began there or have asked something there."""
    chat = turn.incoming.place.chat
    if turn.incoming.private or (run.origin and run.origin.chat == chat):
        return True
    return run.id in message_links.live_runs_that_asked(tx, chat, MOST_REVIEWS)


def _holds(turn: Turn, role: str, requester: str) -> bool:
    return turn.incoming.sender == requester if role == REQUESTER else role in turn.viewer.roles


def _may_decide(turn: Turn, review: Review, requester: str) -> bool:
    sender, people = turn.incoming.sender, turn.words.listed
    theirs = {sender, *(people.accounts_of(sender) if people else ())}
    return _holds(turn, review.role, requester) and theirs.isdisjoint([*review.barred, *review.approvers])


def _awaits(turn: Turn, run: Summary) -> bool:
    person = turn.incoming.sender
    if run.state is State.HELD:
        return run.owner == person if run.owner else OPERATOR in turn.viewer.roles
    if run.state is State.CLOSED:  # It has an action in doubt, which either of them can resolve.
        return person == run.requester or OPERATOR in turn.viewer.roles
    if run.state is State.BLOCKED:
        theirs = run.releaser if run.releaser and run.unsettled else run.requester
        return not run.stopping and (person == theirs if is_a_person(theirs) else OPERATOR in turn.viewer.roles)
    return any(
        (wait.review and _may_decide(turn, wait.review, run.requester))
        or (wait.question and _holds(turn, wait.question.by, run.requester))
        for wait in run.waiting_for
    )


COMMANDS = (
    CommandSpec("status", Query(status), _parse_question, button=RUN),
    CommandSpec("history", history, _parse_question, button=RUN),
    CommandSpec("evidence", Query(list_evidence), partial(_parse_question, any_length=True), button=RUN),
    CommandSpec("runs", Query(list_runs), button=""),
    CommandSpec("waiting", Query(lambda tx, turn: Response(waiting_for_me(tx, turn))), button=""),
    CommandSpec("recap", Query(recap)),
)
