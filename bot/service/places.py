"""The chats of runs that do not begin in one."""

import logging
from collections.abc import Mapping

from handrail.adapters.messages import Place
from handrail.bot.people import People
from handrail.bot.service.errors import SetupError
from handrail.bot.service.settings import Settings, chat_id, person_id
from handrail.runtime.reporting.reports import Start
from handrail.runtime.roles import OPERATOR
from handrail.runtime.task import Task
from handrail.storage.records import Origin

log = logging.getLogger(__name__)


def configured_chat(settings: Settings, typed: str, source: str) -> str:
    chat = _chat(typed, source)
    if not getattr(settings, platform := Place(chat).platform):
        raise SetupError(f"{source} is on {platform}, which is not set up. Add [{platform}] to the settings.")
    return chat


def placed(settings: Settings, report: Start, prefix: str = "") -> tuple[Start, Origin | None]:
    """With its requester's id tidied. `prefix` is what the names of its fields are typed with."""
    try:
        person = person_id(report.person) if report.person else None
    except ValueError as error:
        raise SetupError(f"{prefix}for: {error}.") from None
    typed, source = (report.chat, "chat") if report.chat else (person, "for")
    chat = configured_chat(settings, typed, prefix + source) if typed else None
    return report.model_copy(update={"person": person}), Origin(chat=chat, private=chat == person) if chat else None


def chats_of_schedules(settings: Settings, tasks: Mapping[str, Task], instead: str | None) -> dict[str, str]:
    """A schedule's own; else the operators'. `instead` is for when that is on no platform that is set up."""
    operators = [settings.channels.get(OPERATOR), *People(settings.roles).holders_of(OPERATOR)]
    chats = {}
    for name, task in tasks.items():
        if not task.schedule:
            continue
        own = task.schedule.to and _chat(task.schedule.to, f"`to` in the schedule of {name}")
        reachable = (chat for chat in (own, *operators) if chat and getattr(settings, Place(chat).platform, None))
        if chat := next(reachable, instead):
            chats[name] = chat
        if not chat:
            log.warning("Nobody will hear of %s's scheduled runs. Give it a `to` on a platform that is set up", name)
        elif own and chat not in (own, instead):
            log.warning("The schedule of %s posts to %s, since the platform of %s is not set up", name, chat, own)
    return chats


def _chat(typed: str, source: str) -> str:
    try:
        return chat_id(typed)
    except ValueError as error:
        raise SetupError(f"{source}: {error}.") from None
