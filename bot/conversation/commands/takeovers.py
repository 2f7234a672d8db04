"""Taking a run over from chat, and what its operators can do while it is held."""

from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Card, Message
from handrail.bot.conversation.assignees import assignee
from handrail.bot.conversation.attachments import uploads_of
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.base import (
    REVISION,
    Control,
    Unreadable,
    confirm,
    control,
    ends_in_a_question,
    is_clearly_meant,
    is_confirmation,
    is_set_off,
    parse_control,
    parse_where_it_applies,
    puts_it_off,
    sent_by,
    split_send_all,
)
from handrail.bot.conversation.commands.stop import origin_elsewhere, reported_by_notice
from handrail.bot.conversation.contents import contents_of
from handrail.bot.conversation.held_runs import operates
from handrail.bot.conversation.spec import RUN, Context
from handrail.bot.conversation.target import current, in_trouble, nearby
from handrail.bot.conversation.text import (
    fold,
    split_leading_run,
    unquoted,
)
from handrail.bot.conversation.turn import Response, Thread, Turn, Viewer
from handrail.bot.wording import resources
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.passed_on import who_reads_notes
from handrail.runtime.errors import ControlRefused
from handrail.runtime.ids import run_number
from handrail.runtime.roles import OPERATOR
from handrail.runtime.status import Status
from handrail.runtime.task import CASE_TASK
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx


def _parse_takeover(line: CommandLine) -> Command | None:
    """Only a takeover with a run and a reason is read here. The classifier reads the rest, as it does a stop."""
    run, reason = split_leading_run(line.rest)
    is_complete = run is not None and reason and not ends_in_a_question(line.rest)
    return parse_control(line) if is_complete or (line.explicit and line.rest) else None


def parse_with_text(line: CommandLine) -> Command | None:
    return parse_control(line) or parse_where_it_applies(line)


def _parse_handback(line: CommandLine) -> Command | None:
    return parse_control(line) or parse_where_it_applies(line, sure=is_set_off(line))


def _is_held(run: RunRecord) -> bool:
    return bool(run.open_takeover and run.state.live)


def _operator_applies(_: Context, tx: Tx, viewer: Viewer, thread: Thread, command: Command) -> bool:
    return any(_is_held(run) and operates(viewer, run) for run in nearby(tx, viewer, thread))


def _claim_applies(_: Context, tx: Tx, viewer: Viewer, thread: Thread, command: Command) -> bool:
    """From the owner, "on it" is a word to the requester. Another operator must hear that the run is taken."""
    not_theirs = (run for run in nearby(tx, viewer, thread) if run.hold and run.hold.owner != viewer.incoming.sender)
    return any(_is_held(run) and operates(viewer, run) for run in not_theirs)


def _not_yet_held(turn: Turn, candidates: list[RunRecord]) -> list[RunRecord]:
    found = [run for run in current(turn, candidates) if not run.state.final and run.state is not State.HELD]
    return found or candidates[:1]


def held_among(candidates: list[RunRecord]) -> list[RunRecord]:
    taken_over = [run for run in candidates if run.state.live and run.hold]
    return [run for run in taken_over if run.state is State.HELD] or taken_over


def _held_or_in_trouble(turn: Turn, candidates: list[RunRecord]) -> list[RunRecord]:
    return held_among(candidates) or in_trouble(turn, candidates)


def _unclaimed(turn: Turn, candidates: list[RunRecord]) -> list[RunRecord]:
    held = _held_or_in_trouble(turn, candidates)
    return [run for run in held if run.hold and not run.hold.owner] or held


async def _takeover(context: Context, turn: Turn, run: Status, reason: str) -> Card | Response:
    can_be = not run.state.final and run.state is not State.HELD
    problem = await _keep_for_operators(context, turn, run) if can_be else ""
    if can_be and not (turn.command.sure and is_clearly_meant(turn, run)):
        card = confirm(turn, run)
        return replace(card, body=card.body + paragraphs(problem))
    await context.runtime.takeover(run.id, reason, origin=origin_elsewhere(turn, run), **sent_by(turn))
    return replace(reported_by_notice(run), reply=note(problem) if problem else None)


async def _keep_for_operators(context: Context, turn: Turn, run: Status) -> str:
    """Stores the files, and any words that a button could not carry, for the thread. Returns what went wrong."""
    incoming, command = turn.incoming, turn.command
    if not (isinstance(incoming, Message) and incoming.sender == run.requester):
        return ""
    if not (incoming.files or command.asks_for_a_person):
        return ""
    said, key = await contents_of(context, turn, incoming.text * command.plain), f"{incoming.id} kept"
    await context.runtime.tell(run.id, said.text, files=said.files, actor=incoming.sender, request_id=key)
    return said.problem


async def _claim(context: Context, turn: Turn, run: Status, text: str) -> Card | Response:
    if run.state in (State.HELD, State.STOPPING) and (text or not turn.command.sure):
        if run.owner and run.owner != turn.incoming.sender:
            raise ControlRefused("owned", run.id, owner=run.owner)
        return confirm(turn, run)
    await context.runtime.claim(run.id, origin=turn.origin, **sent_by(turn))
    if await is_beside_its_thread(context, turn, run):
        return Response(note(turn.words("takeover_post.see_thread", run=run.id)), run_number(run.id), acted=True)
    return reported_by_notice(run)


async def _has_its_thread_here(context: Context, turn: Turn, run: Status) -> bool:
    record = await context.store.read(lambda tx: runs.get(tx, run_number(run.id)))
    threads = context.audiences.of_takeover(record) if record.hold and record.hold.id else []
    return any(place.chat == turn.incoming.place.chat for place in threads)


async def is_beside_its_thread(context: Context, turn: Turn, run: Status) -> bool:
    """Whether the message was typed in the takeover's chat, but in a thread that the run's notices do not reach."""
    is_in_another = isinstance(turn.incoming, Message) and turn.incoming.place.thread and not turn.thread.runs
    return bool(is_in_another) and await _has_its_thread_here(context, turn, run)


async def _assign(context: Context, turn: Turn, run: Status, text: str) -> Card | None:
    roles = list(filter(None, [OPERATOR, run.escalated_to]))
    if isinstance(owner := assignee(context.people, turn, text, roles, "names.assign", run=run.id), Card):
        return owner
    await context.runtime.assign(run.id, owner, origin=turn.origin, **sent_by(turn))
    return None


async def _release(context: Context, turn: Turn, run: Status, text: str) -> Card | Response | None:
    resource = next((name for name in run.resources if fold(name) == fold(unquoted(text)).strip(" .。")), None)
    if not resource and run.owner and (text or not turn.command.sure):
        return confirm(turn, run)
    if not resource and run.resources and not run.owner and not text:
        return note(resources.holding(turn.words, run), resources.how_to_free(turn.words, run))
    await context.runtime.release(run.id, resource or text or None, **sent_by(turn))
    if resource and run.chat not in turn.viewer.chats and run.owner != turn.incoming.sender:
        freed = note(turn.words("resource.freed", name=resource, run=run.id))
        return Response(freed, run_number(run.id), acted=True)
    return None


async def _note(context: Context, turn: Turn, run: Status, text: str) -> Response:
    if not text:
        raise Unreadable
    await context.runtime.note(run.id, text, **sent_by(turn))
    words, record = turn.words, await context.store.read(lambda tx: runs.get(tx, run_number(run.id)))
    is_shown = await _has_its_thread_here(context, turn, run) and not await is_beside_its_thread(context, turn, run)
    lines = [] if is_shown else [words("takeover.noted", run=run.id), who_reads_notes(words, record)]
    lines += [words("passed_on.note_without_files")] * bool(uploads_of(turn))
    return Response(note(*lines) if lines else None, record.id, acted=True)


async def _hand_back(context: Context, turn: Turn, run: Status, text: str) -> Card | None:
    send_all, text = split_send_all(text)
    if is_confirmation(run, text):
        text = ""
    elif run.task == CASE_TASK and run.state is State.HELD:
        close = turn.words.command_button("close", run.id)
        return note(turn.words("case.no_handback", run=run.id), buttons=(close,))
    elif run.state is State.HELD and (not turn.command.sure or puts_it_off(text)):
        return confirm(turn, run, turn.words.command_button("handback", run.id, f"@{run.revision}"))
    await context.runtime.handback(run.id, unquoted(text), send_all=send_all, **sent_by(turn))
    return None


_by_operator = partial(Control, prefer=_held_or_in_trouble, for_operators=True)
_with_text = partial(control, parse=parse_with_text, button=None, applies=_operator_applies)
# Even a guess at a claim or a handback gets a reply, since its writer may take it as done.
COMMANDS = (
    control(
        "takeover", Control(_takeover, _not_yet_held), parse=_parse_takeover, button=f"({RUN})?", quotations="kept"
    ),
    control(
        "claim",
        _by_operator(_claim, prefer=_unclaimed),
        usage="usage.claim",
        applies=_claim_applies,
        is_for_bot=lambda _: True,
    ),
    control("release", _by_operator(_release), usage="usage.release"),
    _with_text("assign", _by_operator(_assign, needs_text=True), names_a_person=True),
    _with_text("note", _by_operator(_note, needs_text=True), quotations="kept"),
    control(
        "handback",
        _by_operator(_hand_back),
        parse=_parse_handback,
        button=f"{RUN}( {REVISION}( send-all)?)?",
        applies=_operator_applies,
        is_for_bot=lambda _: True,
    ),
)
