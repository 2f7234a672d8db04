"""Stopping one run, or all of them, from chat."""

from dataclasses import replace

from handrail.adapters.messages import Card, Press
from handrail.bot.conversation.commands.base import Control, confirm, control, is_clearly_meant, sent_by
from handrail.bot.conversation.commands.help import decline_reversal
from handrail.bot.conversation.spec import CommandSpec, Context
from handrail.bot.conversation.target import LISTED, may_be_listed
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.classifier import asks_for_a_reversal
from handrail.bot.intents.reading import Intent
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.layout import note, paragraphs
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.roles import OPERATOR
from handrail.runtime.status import Status
from handrail.storage.records.refusals import Grounds, RefusalRecord
from handrail.storage.records.runs import Origin, RunRecord, State
from handrail.storage.tables import bulk_stops, runs

CONFIRM_WITHIN = 600


def stoppable(_: Turn, candidates: list[RunRecord]) -> list[RunRecord]:
    found = [run for run in candidates if run.state.live and run.state is not State.HELD and not run.stop]
    return found or candidates[:1]


async def _handle_stop(context: Context, turn: Turn) -> Response:
    command = turn.command
    if command.plain and not command.sure and asks_for_a_reversal(command.rest):
        return await decline_reversal(context, turn, stoppable)
    return await Control(stop_run, stoppable)(context, turn)


async def stop_run(context: Context, turn: Turn, run: Status, _: str) -> Card | Response:
    if run.state is State.FAILED and turn.command.run is None:
        return note(turn.words("stop.nothing"))
    if can_stop(run) and not (turn.command.sure and is_clearly_meant(turn, run)):
        return confirm(turn, run)
    await context.runtime.stop(run.id, origin=origin_elsewhere(turn, run), **sent_by(turn))
    return reported_by_notice(run)


async def _stop_all(context: Context, turn: Turn) -> Response:
    """An operator is asked first. The button that confirms it works once, and not for long."""
    words, incoming = turn.words, turn.incoming
    if OPERATOR not in turn.viewer.roles:
        refusal = note(words("stop.all_for_operators"))
        refused = RefusalRecord(Grounds.NO_ROLE, "stopall", OPERATOR)
        if isinstance(incoming, Press):
            return Response(refusal, refused=refused)
        # They still want their own run stopped, and urgently.
        own = replace(turn, command=replace(turn.command, verb=Intent.STOP))
        return refusing_first(refusal, refused, await Control(stop_run, stoppable)(context, own))
    if not isinstance(incoming, Press):
        if not (found := await context.store.read(runs.stoppable)):
            return Response(note(words("stop.nothing")))
        named = await context.store.read(
            lambda tx: [run for run in found if may_be_listed(tx, turn.viewer, run)][:LISTED]
        )
        lines = [f"{run_name(run.id)} · {clip(run.goal, 60)}" for run in named]
        more = words("runs.more_waiting", count=len(found) - len(named)) if 0 < len(named) < len(found) else ""
        button = words.button(words("button.stopall"), "stopall", f"@{int(words.now)}")
        return Response(
            Card(body=paragraphs(words("stop.confirm_all", count=len(found)), [*lines, more]), buttons=(button,))
        )
    if not 0 <= words.now - int(turn.command.rest.removeprefix("@")) <= CONFIRM_WITHIN:
        return Response(note(words("stop.all_expired")), settles=words("settled.stop_all_expired"))
    offer = f"stop all:{incoming.place.chat}:{incoming.ref}"
    origin = turn.origin.model_copy(update={"language": words.language})
    if not (stopped := await context.runtime.stop_all(actor=incoming.sender, request_id=offer, origin=origin)):
        return Response(note(words("stop.all_repeated")))
    settled = words("settled.stop_all", who=replace(words, reader="").person(incoming.sender))
    if len(stopped) > bulk_stops.REPORTED_SINGLY:
        return Response(note(words("bulk_stop.begun", count=f"{len(stopped):,}")), settles=settled)
    text = words("stop.all", count=len(stopped), names=words.names(stopped[:LISTED], len(stopped)))
    records = await context.store.read(lambda tx: runs.with_ids(tx, list(map(run_number, stopped))))
    of_guests = words("stop.all_of_guests") * any(run.guest_origin for run in records)
    return Response(note(text, of_guests, buttons=(words.command_button("runs"),)), settles=settled)


def refusing_first(refusal: Card, refused: RefusalRecord, of_a_stop: Response) -> Response:
    """Says that the stop was only an ordinary one. A stop that took effect has no reply to go ahead of."""
    said = replace(of_a_stop, ahead=(refusal,)) if of_a_stop.reply else replace(of_a_stop, reply=refusal)
    return replace(said, refused=refused)


def can_stop(run: Status) -> bool:
    return run.state.live and run.state is not State.HELD and not run.stopping


def origin_elsewhere(turn: Turn, run: Status) -> Origin | None:
    """Return where it was asked from, unless that is the run's own private chat under its other id."""
    return None if turn.incoming.private and run.chat == turn.incoming.sender else turn.origin


def reported_by_notice(run: Status) -> Response:
    """The runtime sends its notice to the chat that asked, so no reply is needed."""
    return Response(run_id=run_number(run.id), acted=True)


COMMANDS = (control("stop", _handle_stop, topic="stop"), CommandSpec("stopall", _stop_all, button="@[0-9]{1,12}"))
