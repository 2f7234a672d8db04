"""Listing and pausing schedules from chat."""

from handrail.adapters.messages import Card, Press
from handrail.bot.conversation.parser import Verb, fold, name_among
from handrail.bot.conversation.turn import Turn
from handrail.bot.wording import schedules as wording
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.layout import note, tag_of
from handrail.runtime.errors import NotAllowed
from handrail.runtime.roles import OPERATOR
from handrail.runtime.runtime import Runtime


async def respond(runtime: Runtime, turn: Turn) -> Card:
    words, verb, typed = turn.words, turn.command.verb, turn.command.rest.strip()
    found = await runtime.schedules()
    if isinstance(turn.incoming, Press):
        name = next((each.task for each in found if tag_of(each.task) == typed), None)
    else:
        by_goal = (each.task for each in found if fold(each.goal) == fold(typed))
        name = name_among([each.task for each in found], typed) or next(by_goal, None)
    if typed and name is None:
        names = words.names([each.task for each in found[: wording.LISTED]], len(found)) or words("checkpoint.none")
        unknown = words("schedule.unknown", name=clip(typed, 60), names=names)
        return note(words("message.stale_button") if isinstance(turn.incoming, Press) else unknown)
    if verb is Verb.SCHEDULES or name is None:
        shown = [each for each in found if name in (None, each.task)]
        return wording.listing(words, shown, shown if OPERATOR in turn.viewer.roles else [])
    try:
        await (runtime.pause if verb is Verb.PAUSE else runtime.unpause)(name, actor=turn.incoming.sender)
    except NotAllowed:
        return note(words("schedule.not_allowed", task=name))
    return wording.switched(words, next(each for each in await runtime.schedules() if each.task == name))
