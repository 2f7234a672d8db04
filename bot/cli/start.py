"""`handrail start`."""

import time
from collections.abc import Mapping

from handrail.adapters.shared.plain_text import plain
from handrail.bot.access.people import local_person
from handrail.bot.cli.context import opened, warn
from handrail.bot.conversation.arguments import BadArguments, shell_arguments
from handrail.bot.conversation.attachments import BadAttachment, with_local_files
from handrail.bot.conversation.text import name_among
from handrail.bot.delivery.default_chats import configured_origin
from handrail.bot.settings.schema import Settings
from handrail.bot.wording import inputs
from handrail.bot.wording.catalogue import Words
from handrail.runtime.base.clock import SystemClock
from handrail.runtime.errors import InvalidInput, RequestRefused, UnknownTask
from handrail.runtime.runtime import Runtime
from handrail.runtime.task import Task
from handrail.runtime.worker.locks import is_served


async def start_run(
    settings: Settings, tasks: Mapping[str, Task], typed: str, arguments: list[str], chat: str | None
) -> None:
    words = Words(settings.language, time.time(), local_person())
    if (name := name_among(tasks, typed)) is None:
        raise RequestRefused(plain(inputs.unknown_task(words, UnknownTask(typed, sorted(tasks)))))
    origin = configured_origin(settings, chat, "--chat") if chat else None
    task = tasks[name]
    shapes = {name: item.codec.shape for name, item in task.inputs.items()}
    try:
        given = shell_arguments(arguments, task.inputs)
        if not any(shapes[name].is_attached for name in given.keys() & shapes.keys()):
            task.prepare(given)  # before a database is created for it
        async with opened(settings, create=True) as database:
            runtime, began = Runtime(database.store, SystemClock(), tasks, database.people), time.time()
            given_files = await with_local_files(runtime, words, task, given)
            run = await runtime.status(await runtime.start(name, given_files, actor=local_person(), origin=origin))
            served = is_served(database.store)
    except (BadArguments, BadAttachment, InvalidInput) as error:
        if isinstance(error, InvalidInput):
            causes = inputs.problems(words, error, task)
        else:
            causes = [error.worded(words) if isinstance(error, BadArguments) else str(error)]
        raise RequestRefused(plain(inputs.not_started(words, task, causes, "handrail start"))) from None
    print(run.id)
    if run.created_at < began:
        warn(
            words("notice.already", run=run.id, who=database.words.person(run.requester), ago=words.ago(run.created_at))
        )
    if not served:
        warn(words("status.not_served"))
