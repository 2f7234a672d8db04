"""`undo`: it shows what would be reversed, and acts only on the confirmation of that version."""

import re

from handrail.adapters.messages import Card
from handrail.bot.conversation.commands.base import Control, control, is_from_requester_or_owner, sent_by
from handrail.bot.conversation.commands.stop import origin_elsewhere
from handrail.bot.conversation.spec import RUN, TAG, Context
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.wording import undo
from handrail.bot.wording.layout import paragraphs
from handrail.bot.wording.status import title
from handrail.runtime.ids import run_number
from handrail.runtime.status import Status


async def _undo(context: Context, turn: Turn, run: Status, text: str) -> Card | Response:
    plan, version = await context.runtime.undo_plan(run.id, actor=turn.incoming.sender), text.lower()
    if version != plan.version:
        card = undo.plan(turn.words, title(run), run, plan)
        changed = paragraphs(turn.words("undo.changed")) if re.fullmatch(TAG, version) else ()
        return Card(card.title, changed + card.body, card.buttons)
    origin = origin_elsewhere(turn, run)
    undoing = await context.runtime.undo(run.id, version=version, origin=origin, **sent_by(turn))
    return Response(run_id=run_number(undoing), acted=True)


COMMANDS = (
    control(
        "undo",
        Control(_undo),
        button=f"{RUN}( {TAG})?",
        usage="usage.undo",
        is_for_bot=is_from_requester_or_owner,
    ),
)
