"""Showing a run that could be started, and the Start, Change and Cancel buttons under it. `again` offers one too."""

from dataclasses import replace
from functools import partial
from typing import Any

from handrail.adapters.messages import Message
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.start import start_task
from handrail.bot.conversation.inquiries.ranking import COMPARED
from handrail.bot.conversation.inquiries.requests import open_proposal, proposal_for, request_key
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import NUMBER, RUN, TAG, CommandSpec, Context
from handrail.bot.conversation.target import LISTED, here, in_view, just_discussed, named
from handrail.bot.conversation.text import fold, named_run
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.inquiry import Cue
from handrail.bot.wording import proposals as wording
from handrail.bot.wording.layout import note, paragraphs, tag_of
from handrail.runtime.errors import InvalidInput, Problem
from handrail.runtime.ids import run_name
from handrail.runtime.status import summarise
from handrail.runtime.task import Task
from handrail.runtime.values.codec import Unstorable
from handrail.storage.records.chats import Conversation
from handrail.storage.records.proposals import Proposal
from handrail.storage.tables import proposals, requests, runs
from handrail.storage.transaction import Tx

START_WITHIN = 3600
"""After this many seconds Start no longer works, since what was asked for may have been done another way."""

_DECLINES = pattern(r"{declines_an_offer}\W*")
_ACCEPTS = pattern(r"{accepts_an_offer}\W*")


async def show(context: Context, turn: Turn, proposal: Proposal) -> Response:
    task = context.tasks[proposal.task]
    if not context.people.holds(turn.incoming.sender, task.started_by):
        return Response(note(turn.words("start.not_allowed", role=task.started_by, task=task.name)))
    return await context.store.write(partial(_show, turn, task, proposal))


def _show(turn: Turn, task: Task, proposal: Proposal, tx: Tx) -> Response:
    values, goal, problems = _values(tx, task, proposal), "", list[Problem]()
    try:
        goal = task.prepare(values, language=turn.words.language).goal
    except InvalidInput as error:
        problems = error.problems
    fitting = {name: value for name, value in proposal.inputs.items() if all(name != each.name for each in problems)}
    proposals.remove_before(tx, turn.words.now - START_WITHIN)
    proposals.remove(tx, proposal.replaces)
    proposals.save(tx, proposal.model_copy(update={"inputs": fitting, "awaits_values": bool(problems)}))
    if problems:
        return Response(wording.incomplete(turn.words, task, values, problems, proposal.id))
    goals = {task.prepare(values, language=language).goal for language in ("", *task.translations)}
    same = (run for run in in_view(tx, turn.viewer, COMPARED) if run.task == task.name and run.goal in goals)
    earlier = summarise(tx, run) if (run := next(same, None)) else None
    card = wording.proposal(turn.words, task, goal, values, proposal.id, earlier)
    is_for_later = turn.command.inquiry and Cue.LATER in turn.command.inquiry.cues
    return Response(replace(card, body=card.body + paragraphs(turn.words("proposal.at_once") * bool(is_for_later))))


def _values(tx: Tx, task: Task, proposal: Proposal) -> dict[str, Any]:
    """If the earlier run has been removed, or its inputs no longer fit, they are asked for."""
    try:
        has_run = proposal.repeats and runs.find(tx, proposal.repeats)
        return (task.arguments(runs.data(tx, has_run.id)) if has_run else {}) | proposal.inputs
    except Unstorable:
        return dict(proposal.inputs)


async def _press(context: Context, turn: Turn) -> Response:
    found = await context.store.read(partial(_pressed, context, turn))
    if isinstance(found, Response):
        return found
    words, verb, (proposal, task, values) = turn.words, turn.command.verb, found
    if verb == "start":
        return await start_task(context, turn, task, lambda: values, request_id=request_key(proposal.id))
    if verb == "discard":
        await context.store.write(lambda tx: proposals.remove(tx, proposal.id))
        return Response(note(words("proposal.cancelled")))
    asking = proposal.model_copy(update={"awaits_values": True, "at": words.now})
    await context.store.write(lambda tx: proposals.save(tx, asking))
    return Response(wording.what_to_change(words, task, values, proposal.id))


def _pressed(context: Context, turn: Turn, tx: Tx) -> tuple[Proposal, Task, dict[str, Any]] | Response:
    words, incoming, proposal = turn.words, turn.incoming, proposals.find(tx, turn.command.rest)
    if run_id := requests.run_of(tx, request_key(turn.command.rest)):
        run = run_name(named(tx, turn.viewer, run_id).id)
        return Response(note(words("proposal.started", run=run), buttons=(words.details_button(run),)), run_id)
    task = context.tasks.get(proposal.task) if proposal else None
    if not (proposal and task) or proposal.chat != incoming.place.chat or words.now - proposal.at > START_WITHIN:
        return Response(note(words("proposal.ended")))
    if proposal.person != incoming.sender:
        return Response(note(words("proposal.not_yours", who=words.person(proposal.person))))
    return proposal, task, _values(tx, task, proposal)


def as_a_reply(tx: Tx, incoming: Message, conversation: Conversation, now: float) -> Command | None:
    """Under an offer, "cancel" must drop it and not stop a run. "Yes" shows it again, since only Start starts."""
    typed = fold(incoming.own_words)
    verb = "discard" if _DECLINES.fullmatch(typed) else "offer" if _ACCEPTS.fullmatch(typed) else None
    if not (verb and (proposal := open_proposal(tx, incoming, now))):
        return None
    has_moved_on = any(each.person == incoming.sender and each.at > proposal.at for each in conversation.topics)
    return None if has_moved_on else Command(verb, rest=proposal.id)


async def _offer(context: Context, turn: Turn) -> Response:
    """The tag is a task's or, to show it again, a proposal's."""
    proposal = await context.store.read(lambda tx: open_proposal(tx, turn.incoming, turn.words.now))
    if proposal and proposal.id == turn.command.rest:
        return await show(context, turn, proposal)
    task = next((task for name, task in context.tasks.items() if tag_of(name) == turn.command.rest), None)
    if task is None:
        return Response(note(turn.words("message.stale_button")))
    return await show(context, turn, proposal_for(turn, task, {}))


def _parse_again(line: CommandLine) -> Command | None:
    """With more words than a run's id, it is read as any other request in everyday words."""
    is_an_id = line.tail.lstrip("#r ").isdigit() and len(line.tail) < len(NUMBER) + 18
    return line.command(named_run(f"r{line.tail.lstrip('#r ')}"), "") if is_an_id or not line.tail else None


async def _again(context: Context, turn: Turn) -> Response:
    def meant(tx: Tx) -> Proposal | Response:
        words, number = turn.words, turn.command.run
        own = (run for run in here(tx, turn.viewer, LISTED) if run.requester == turn.incoming.sender)
        spoken_of = next(iter(turn.thread.runs), None) or just_discussed(tx, turn)
        run = named(tx, turn.viewer, number) if number else spoken_of or max(own, key=lambda r: r.id, default=None)
        if run is None:
            return Response(note(words("proposal.nothing_to_repeat"), buttons=(words.command_button("tasks"),)))
        if run.reporter or run.task not in context.tasks:
            return Response(note(words("proposal.cannot_repeat", run=run_name(run.id))), run.id)
        return proposal_for(turn, context.tasks[run.task], {}, run.id)

    found = await context.store.read(meant)
    return found if isinstance(found, Response) else await show(context, turn, found)


COMMANDS = (
    CommandSpec("again", _again, _parse_again, button=RUN),
    CommandSpec("offer", _offer, button=TAG),
    CommandSpec("start", _press, button=TAG, starts_a_run=True, topic="run"),
    CommandSpec("change", _press, button=TAG),
    CommandSpec("discard", _press, button=TAG),
)
