"""Forcing a stop that a run's code ignores. An operator is first told what it costs other runs."""

from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Card, Press
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.base import (
    REVISION,
    Control,
    control,
    is_confirmation,
    parse_control,
    sent_by,
)
from handrail.bot.conversation.commands.stop import (
    can_stop,
    origin_elsewhere,
    refusing_first,
    reported_by_notice,
    stop_run,
    stoppable,
)
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import RUN, Context
from handrail.bot.conversation.text import PUNCTUATION, fold
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.reading import Intent
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.status import title
from handrail.bot.wording.stop import cost_of_forcing
from handrail.runtime.controls.stop import require_forcible
from handrail.runtime.errors import ControlRefused
from handrail.runtime.ids import run_number
from handrail.runtime.roles import OPERATOR, operates
from handrail.runtime.state.worker_faults import sharing_its_worker
from handrail.runtime.status import Status
from handrail.runtime.worker.locks import can_force_stops
from handrail.storage.records.refusals import Grounds, RefusalRecord
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import runs

_CONFIRMS = pattern("{confirms_a_force}")


def _parse(line: CommandLine) -> Command | None:
    """With other words after it, the message is left to be read as a plain stop, or as talk."""
    command = parse_control(line)
    is_bare = command and (command.plain or not command.rest.strip(PUNCTUATION + " ") or _says_yes(command.rest))
    return replace(command, sure="?" not in fold(line.text) and command.sure) if command and is_bare else None


def _says_yes(text: str) -> bool:
    return bool(_CONFIRMS.fullmatch(fold(text).strip(PUNCTUATION + " ")))


def _stopping(turn: Turn, candidates: list[RunRecord]) -> list[RunRecord]:
    return [run for run in candidates if run.stop] or stoppable(turn, candidates)


async def _force(context: Context, turn: Turn, run: Status, text: str) -> Card | Response:
    words, command, is_pressed = turn.words, turn.command, isinstance(turn.incoming, Press)
    record = await context.store.read(partial(runs.get, run_id=run_number(run.id)))
    is_supervised = await can_force_stops(context.store)
    may_force = operates(context.people, turn.incoming.sender, record)
    is_confirmed = command.sure and command.run is not None and (_says_yes(text) or is_confirmation(run, text))
    if can_stop(run) and not is_pressed and not (may_force and is_supervised and not run.reporter and is_confirmed):
        # Whoever says it wants the run stopped at once, and most runs need no force.
        stopping = replace(turn, command=replace(command, verb=Intent.STOP))
        response = await Control(stop_run, lambda *_: [record])(context, stopping)
        if not may_force:
            refusal = note(words("force.for_operators"))
            return refusing_first(refusal, RefusalRecord(Grounds.NO_ROLE, "force", OPERATOR), response)
        if not (response.acted and is_supervised and not run.reporter):
            return response
        offer = note(words("force.asked_first", run=run.id), buttons=(words.command_button("force", run.id),))
        return replace(response, reply=offer)
    if is_confirmed or not may_force:  # the runtime refuses, and records that
        await context.runtime.stop(run.id, force=True, origin=origin_elsewhere(turn, run), **sent_by(turn))
        return reported_by_notice(run)
    if run.state.final:
        raise ControlRefused("final", run.id, state=run.state)
    require_forcible(record, is_supervised)
    cost = cost_of_forcing(words, run.id, await context.store.read(partial(sharing_its_worker, record.id)))
    typed = "" if is_pressed else words("force.typed", run=run.id)
    body = paragraphs([title(run), words("force.confirm", run=run.id)], cost, typed)
    return Card(body=body, buttons=(words.button(words("button.force_now"), "force", run.id, f"@{run.revision}"),))


COMMANDS = (
    control(
        "force",
        Control(_force, _stopping, for_operators=True),
        parse=_parse,
        button=f"{RUN}( {REVISION})?",
        topic="stop",
    ),
)
