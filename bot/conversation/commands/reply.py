"""An operator's reply to the requester of a held run."""

from handrail.bot.conversation.commands.base import Control, Unreadable, control, sent_by
from handrail.bot.conversation.commands.stop import reported_by_notice
from handrail.bot.conversation.commands.takeovers import _held_or_in_trouble, _operator_applies, _parse_with_text
from handrail.bot.conversation.spec import Context
from handrail.bot.conversation.turn import Response, Turn
from handrail.runtime.status import Status


async def _reply(context: Context, turn: Turn, run: Status, text: str) -> Response:
    files = await context.attachments.of_message(turn)
    if not (text or files):
        raise Unreadable
    await context.runtime.reply(run.id, text, files=files, origin=turn.origin, **sent_by(turn))
    return reported_by_notice(run)


COMMANDS = (
    control(
        "reply",
        Control(_reply, _held_or_in_trouble, for_operators=True, needs_text=True),
        parse=_parse_with_text,
        applies=_operator_applies,
        quotations="kept",
    ),
)
