"""Lets someone ask in private about the runs of the shared chats that they are in."""

from dataclasses import replace

from handrail.bot.access.membership import MOST_CHATS, Membership
from handrail.bot.conversation.registry import COMMANDS
from handrail.bot.conversation.target import LISTED
from handrail.bot.conversation.text import named_runs
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording.layout import paragraphs
from handrail.runtime.roles import OPERATOR
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx


def chats_to_confirm(tx: Tx, turn: Turn, membership: Membership) -> list[str]:
    """Returns the shared chats whose runs this message may be about, and which its sender could not otherwise see."""
    viewer, command, spec = turn.viewer, turn.command, COMMANDS[turn.command.verb]
    if not (turn.incoming.private and viewer.roles) or OPERATOR in viewer.roles:
        return []
    numbers = [command.run] if command.run is not None else named_runs(command.rest)[:LISTED]
    named = [run for number in numbers if (run := runs.find(tx, number))]
    hidden = [run.origin for run in named if run.origin and not viewer.may_see(tx, run)]
    chats = [origin.chat for origin in hidden if not origin.private]
    # Being in a chat gives no say over its runs, so a stop or a start never waits for the platform.
    if command.run is None and not (
        spec.is_control or spec.starts_a_run or spec.is_about_a_form or command.verb == "stopall"
    ):
        likely = membership.likely_chats(tx, turn.incoming.sender)
        return list(dict.fromkeys(chats + likely))[: max(len(likely), MOST_CHATS)]
    return list(dict.fromkeys(chats))


def with_caveat(turn: Turn, response: Response) -> Response:
    """Says that the platform did not answer, so that "no such run" is not taken for a fact."""
    if response.reply is None or response.run_id is not None:
        return response
    body = response.reply.body + paragraphs(turn.words("membership.unconfirmed"))
    return replace(response, reply=replace(response.reply, body=body))
