"""Getting a stopped, blocked or failed run going again, or closing it: resume, recheck, rewind, fork and close."""

import re
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Card, Press
from handrail.bot.conversation.arguments import BadArguments, parse_arguments, plain_value
from handrail.bot.conversation.attachments import BadAttachment
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.base import (
    REVISION,
    Control,
    Unreadable,
    confirm,
    control,
    is_clearly_meant,
    is_confirmation,
    is_from_requester_or_owner,
    is_unsure,
    parse_control,
    puts_it_off,
    sent_by,
    split_revision,
)
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import NUMBER, RUN, Context
from handrail.bot.conversation.target import in_trouble
from handrail.bot.conversation.text import fold, unquoted
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording import inputs, next_steps
from handrail.bot.wording.actions import effects_of
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.status import title
from handrail.runtime.base.names import UNDO
from handrail.runtime.errors import ControlRefused, InvalidInput, NotAllowed, UnknownTask
from handrail.runtime.ids import run_number
from handrail.runtime.status import Status
from handrail.runtime.task import CASE_TASK
from handrail.storage.records.actions import ActionState
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import calls

REWIND_BUTTONS = 6

_TO = pattern(r"^{before_a_step}\s*=?\s*", re.IGNORECASE)
_LIKE_TO = pattern("{input_like_to}")
_REWIND_TO = pattern("{rewind_to}")
_TURN = pattern("{model_turn}")
_THE_START = pattern("{the_start}")
_BOTH = pattern(r"(?:^|\s){both}$", re.IGNORECASE)
_FIRST_INPUT = re.compile(r"(?:^|\s)[^\W\d][\w-]*\s*[=＝]")


def _parse_rewind(line: CommandLine) -> Command | None:
    return parse_control(line, lambda text: _REWIND_TO.match(fold(text)) or _TURN.fullmatch(fold(text)))


def _parse_fork(line: CommandLine) -> Command | None:
    return parse_control(line, lambda text: "=" in fold(text) or _TURN.fullmatch(fold(text)))


def _resumable(turn: Turn, candidates: list[RunRecord]) -> list[RunRecord]:
    """A script's run can be resumed only if it has a key and was stopped."""
    found = in_trouble(turn, candidates)
    return [run for run in found if not run.reporter or (run.reporter.keyed and run.state is State.STOPPED)]


async def _resume(context: Context, turn: Turn, run: Status, _: str) -> Card | None:
    if run.state in next_steps.RESUMABLE and not (turn.command.sure and is_clearly_meant(turn, run)):
        return confirm(turn, run)
    await context.runtime.resume(run.id, **sent_by(turn))
    return None


async def _recheck(context: Context, turn: Turn, run: Status, text: str) -> Card | None:
    if text or not (turn.command.sure and is_clearly_meant(turn, run)):
        return confirm(turn, run)
    await context.runtime.recheck(run.id, **sent_by(turn))
    return None


async def _rewind(context: Context, turn: Turn, run: Status, text: str) -> Card | None:
    if run.reporter or run.state.final:
        raise ControlRefused("reported" if run.reporter else "final", run.id, state=run.state)
    for action in run.unsettled:
        if action.state is ActionState.UNKNOWN:
            raise ControlRefused("outcome_unknown", run.id, action=action.name)
    if not text or not is_clearly_meant(turn, run):
        return await _offer_steps(context, turn, run)
    if is_confirmation(run, text):
        sequence = int(split_revision(text)[1] or 0)
        call = await context.store.read(lambda tx: calls.finished_as(tx, run_number(run.id), sequence))
        to = f"{call.name}#{call.occurrence + 1}" if call else None
    else:
        to = await _step_named(context, run, text)
    await context.runtime.rewind(run.id, to, **sent_by(turn))
    return None


async def _fork(context: Context, turn: Turn, run: Status, text: str) -> Card | Response:
    words = turn.words
    if run.reporter or run.task == CASE_TASK:
        raise ControlRefused("reported" if run.reporter else "a_case", run.id)
    if is_confirmation(run, text):
        text = ""
    elif not text and (turn.command.run is None or isinstance(turn.incoming, Press)):
        return confirm(turn, run, words.command_button("fork", run.id, f"@{run.revision}"))
    elif not is_clearly_meant(turn, run):
        raise Unreadable
    if (task := context.tasks.get(run.task)) is None:
        raise UnknownTask(run.task, sorted(context.tasks))
    text, both = _BOTH.subn("", text)
    text = text if any(map(_LIKE_TO.fullmatch, task.inputs)) else _TO.sub("", text)
    split = match.start() if (match := _FIRST_INPUT.search(text)) else len(text)
    try:
        given = await context.attachments.as_inputs(turn, task, parse_arguments(text[split:], known=task.inputs))
        to = await _step_named(context, run, text[:split]) or "" if text[:split].strip() else None
        fork = await context.runtime.fork(
            run.id, to, given, both_may_act=bool(both), origin=turn.origin, **sent_by(turn)
        )
    except NotAllowed as error:
        if error.role != task.started_by:
            raise
        return note(words("start.not_allowed", role=error.role, task=run.task))
    except BadArguments as error:
        causes = [error.worded(words)]
    except BadAttachment as error:
        causes = [str(error)]
    except InvalidInput as error:
        causes = inputs.problems(words, error, task)
    else:
        return Response(run_id=run_number(fork), acted=True)
    return note(*causes, words("control.nothing_changed"), words("usage.fork", run=run.id))


async def _close(context: Context, turn: Turn, run: Status, text: str) -> Card | None:
    # The owner of a held run gives its outcome, which may well be that something was not done.
    is_an_outcome = run.state is State.HELD and text and not puts_it_off(text)
    is_clear = turn.command.run is not None and (
        is_an_outcome or unquoted(text) != text or not (is_unsure(text) or run.unsettled)
    )
    if is_confirmation(run, text):
        text = ""
    elif not run.state.final and (isinstance(turn.incoming, Press) or not is_clear):
        label = turn.words("button.close_for_good")
        card = confirm(turn, run, turn.words.button(label, "close", run.id, f"@{run.revision}"))
        return replace(card, body=card.body + paragraphs(effects_of(turn.words, run)))
    await context.runtime.close(run.id, unquoted(text), **sent_by(turn))
    return None


async def _step_named(context: Context, run: Status, text: str) -> str | None:
    """Return None for "the start", unless the task has a call of that name."""
    step = plain_value(_TO.sub("", text.strip()).rstrip(".。"))
    is_a_call = await context.store.read(lambda tx: calls.last_named(tx, run_number(run.id), step))
    return None if _THE_START.fullmatch(step.casefold()) and not is_a_call else step


async def _offer_steps(context: Context, turn: Turn, run: Status) -> Card:
    words = turn.words
    latest = await context.store.read(lambda tx: calls.latest_finished(tx, run_number(run.id), REWIND_BUTTONS))
    points = {words("button.the_start"): 0} | {
        f"{words.name(call.name)}#{call.occurrence + 1}".removesuffix("#1"): call.sequence or 0
        for call in reversed(latest)
        if not call.name.endswith(UNDO)
    }
    buttons = (words.button(label, "rewind", run.id, f"@{run.revision}", point) for label, point in points.items())
    warning = words("undo.rewind_calls_it_off") * bool(run.undo)
    return note(title(run), warning, words("control.confirm_rewind", run=run.id), buttons=tuple(buttons))


_recovery = partial(control, button=f"{RUN}( {REVISION})?", is_for_bot=is_from_requester_or_owner)
COMMANDS = (
    control("resume", Control(_resume, _resumable, continues_the_run=True), topic="resume"),
    _recovery("recheck", Control(_recheck, continues_the_run=True), button=RUN, usage="usage.recheck"),
    _recovery(
        "rewind",
        Control(_rewind, continues_the_run=True),
        parse=_parse_rewind,
        button=f"{RUN}( {REVISION} {NUMBER})?",
        usage="usage.rewind",
    ),
    _recovery("fork", Control(_fork), parse=_parse_fork, usage="usage.fork", starts_a_run=True),
    _recovery("close", Control(_close), usage="usage.close"),
)
