import time
from functools import partial
from pathlib import Path

from handrail.bot.cli.chat import TerminalChat
from handrail.bot.demo.language import translate_names
from handrail.bot.demo.publishing.host import Host
from handrail.bot.demo.support import support_hint
from handrail.bot.demo.tasks import demo_app
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.bot.wording.catalogue import Words
from handrail.runtime.app import tasks_of


async def run_demo(settings: Settings, data: Path) -> None:
    """The demo always has its own database, because a real one has runs whose tasks the demo lacks."""
    folder = data.expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(
            f"Cannot create the demo's folder {folder}: {error.strerror}. Pass another with --data."
        ) from None
    settings.database, settings.temporal = folder / "handrail.db", None
    words = Words(settings.language, time.time())
    greeting = words("terminal.demo", data=data) + "\n" + words("terminal_guests.in_demo")
    translate_names()
    host = Host(folder / "site.zip")
    tasks = tasks_of(demo_app(folder, host, settings.language))
    chat = TerminalChat(settings, tasks, is_practice=True, hint=partial(support_hint, data))
    async with host.serving():
        await chat.run(
            greeting=greeting,
            with_console=True,
            with_platforms=bool(settings.platforms or settings.http),
        )
