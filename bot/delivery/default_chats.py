"""Chooses the chat for a run that a script or a schedule starts, since it does not begin in one."""

import logging
from collections.abc import Mapping

from handrail.adapters.messages import Place
from handrail.adapters.registry import chat_id, person_id, place_of
from handrail.bot.access.people import People
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.runtime.roles import OPERATOR
from handrail.runtime.scripts.messages import Start
from handrail.runtime.task import Task
from handrail.storage.records.runs import Origin

log = logging.getLogger(__name__)


def configured_origin(settings: Settings, typed: str, source: str, *, private: bool = False) -> Origin:
    place = place_of(_chat(typed, source))
    if not getattr(settings, platform := place.platform):
        raise SetupError(f"{source} is on {platform}, which is not set up. Add [{platform}] to the settings.")
    return Origin(chat=place.chat, thread=place.thread, private=private)


def placed(settings: Settings, report: Start, prefix: str = "") -> tuple[Start, Origin | None]:
    """Returns the report with its requester's id normalised, and its chat. `prefix` precedes field names in errors."""
    try:
        person = person_id(report.person) if report.person else None
    except ValueError as error:
        raise SetupError(f"{prefix}for: {error}.") from None
    typed, source = (report.chat, "chat") if report.chat else (person, "for")
    origin = configured_origin(settings, typed, prefix + source) if typed else None
    if origin:
        origin.private = origin.chat == person
    return report.model_copy(update={"person": person}), origin


class ScheduleChats:
    def __init__(self, settings: Settings, tasks: Mapping[str, Task], people: People, instead: str | None) -> None:
        """`instead` is the chat to use when no configured platform would hear of a run."""
        self._settings = settings
        self._people = people
        self._instead = instead
        self.named = {
            name: _chat(task.schedule.to, f"`to` in the schedule of {name}")
            for name, task in tasks.items()
            if task.schedule and task.schedule.to
        }

    def of(self, task: str) -> Origin | None:
        """Returns the schedule's own chat, or else the operators' channel, or else an operator's private chat."""
        people, own = self._people, [place_of(self.named[task])] if task in self.named else []
        places = (*own, *people.channel_of(OPERATOR), *map(Place, people.holders_of(OPERATOR)))
        reachable = (place for place in places if getattr(self._settings, place.platform, None))
        if (place := next(reachable, Place(self._instead) if self._instead else None)) is None:
            log.warning(
                "Nobody will hear of this run of %s. Give its schedule a `to` on a platform that is set up", task
            )
        return Origin(chat=place.chat, thread=place.thread) if place else None


def _chat(typed: str, source: str) -> str:
    try:
        return chat_id(typed)
    except ValueError as error:
        raise SetupError(f"{source}: {error}.") from None
