"""Listing and pausing schedules from chat."""

from dataclasses import replace

from handrail.adapters.messages import Press
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import TAG, CommandSpec, Context, parse_word_alone
from handrail.bot.conversation.text import (
    fold,
    name_among,
    named_runs,
)
from handrail.bot.conversation.turn import Response, Turn
from handrail.bot.intents.reading import Intent
from handrail.bot.wording import schedules as wording
from handrail.bot.wording.catalogue import clip
from handrail.bot.wording.layout import note, tag_of
from handrail.runtime.errors import NotAllowed
from handrail.runtime.roles import OPERATOR

_SWITCH = pattern(
    r"(?P<before>{schedule})? ?(?:(?P<pause>{pause})|(?P<unpause>{unpause})|{resume})"
    r" ?(?P<between>{schedule})? ?{article}?(?P<task>[\w-]*?) ?(?P<after>{schedule})?"
)


def _parse_listing(line: CommandLine) -> Command | None:
    return line.command() if name_among(line.tasks, line.rest) else parse_word_alone(line)


def _parse_switch(line: CommandLine) -> Command | None:
    """A bare "pause" is a stop. "resume nightly" may be about that task's run, so it only shows the schedule."""
    if not (match := _SWITCH.fullmatch(line.whole)):
        return None
    name, says_schedule = match["task"], any(match.group("before", "between", "after"))
    says_switch = match["pause"] or match["unpause"]
    switch = Command("pause" if match["pause"] else "unpause", rest=name, language=line.language)
    if name_among(line.scheduled, name):
        return switch if says_schedule or says_switch else replace(switch, verb="schedules")
    could_be_misspelt = line.scheduled and name and says_switch and not named_runs(name)
    plain = line.read_plain(line.whole)
    is_a_stop = name_among(line.tasks, name) or (plain.sure and plain.verb in (Intent.STOP, "stopall"))
    return switch if says_schedule or (could_be_misspelt and not is_a_stop) else None


async def _handle(context: Context, turn: Turn) -> Response:
    runtime = context.runtime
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
        return Response(note(words("message.stale_button") if isinstance(turn.incoming, Press) else unknown))
    if verb == "schedules" or name is None:
        shown = [each for each in found if name in (None, each.task)]
        return Response(wording.listing(words, shown, shown if OPERATOR in turn.viewer.roles else []))
    try:
        await (runtime.pause if verb == "pause" else runtime.unpause)(name, actor=turn.incoming.sender)
    except NotAllowed:
        return Response(note(words("schedule.not_allowed", task=name)))
    return Response(wording.switched(words, next(each for each in await runtime.schedules() if each.task == name)))


COMMANDS = (
    CommandSpec("schedules", _handle, _parse_listing, button=""),
    CommandSpec("pause", _handle, button=TAG, parse_sentence=_parse_switch),
    CommandSpec("unpause", _handle, button=TAG),
)
