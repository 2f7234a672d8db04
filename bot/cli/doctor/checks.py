"""The checks that `handrail doctor` makes. They only read, so they are safe beside a running service."""

import asyncio
import os
import time
from collections.abc import AsyncIterator

from handrail.adapters import registry
from handrail.adapters.errors import Misconfigured
from handrail.adapters.messages import Place
from handrail.adapters.shared.findings import Finding
from handrail.bot.access.people import People
from handrail.bot.assistant.task import Assistant
from handrail.bot.cli.doctor import awaits, delivery, roles
from handrail.bot.cli.doctor.replay import check as check_replay
from handrail.bot.delivery.default_chats import ScheduleChats
from handrail.bot.delivery.moves import old_ids_in_settings
from handrail.bot.service.case_task import case_tasks
from handrail.bot.service.drill_task import drill_tasks
from handrail.bot.service.http import bind, require_listener, require_listener_for_webhooks
from handrail.bot.service.temporal import temporal_client
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.bot.settings.task_files import load_tasks
from handrail.bot.settings.warnings import warnings_about_tasks
from handrail.runtime.base.clock import SystemClock
from handrail.runtime.roles import MEMBER
from handrail.runtime.task import Task
from handrail.runtime.worker.locks import SERVE_LOCK
from handrail.storage import migrations
from handrail.storage.records.reviews import Review
from handrail.storage.sqlite.database import SqliteFile
from handrail.storage.tables import calls, reviews
from handrail.storage.transaction import Tx

MAX_PEOPLE_CHECKED = 20


class Checks:
    """Each public method is one check. Later checks use what earlier ones have loaded."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._people = People.of(settings)
        self._tasks: dict[str, Task] | None = None
        self._open_reviews: list[Review] = []
        self._has_records = False
        self._is_served = False

    async def tasks(self) -> AsyncIterator[Finding]:
        settings = self._settings
        tasks = load_tasks(settings)
        self._tasks = Assistant(settings, settings.agent, tasks).with_tasks() if settings.agent else tasks
        yield Finding("ok", f"Tasks: {', '.join(self._tasks) or 'none'}.")
        for warning in warnings_about_tasks(settings, tasks):
            yield Finding("warning", warning)
        for finding in awaits.check(tasks, settings.folder):
            yield finding

    async def database(self) -> AsyncIterator[Finding]:
        records = self._settings.records
        await asyncio.to_thread(records.require_usable)
        lacking = await asyncio.to_thread(records.examine) if records.exists() else len(migrations.scripts())
        if lacking == len(migrations.scripts()):
            yield Finding("ok", f"The database {records} will be created at the first start.")
            return
        self._has_records, self._is_served = True, records.is_held(SERVE_LOCK)
        if lacking:
            yield Finding("warning", f"{records} will be migrated at the next start. Back it up first.")
            return
        yield Finding(
            "ok", f"The database {records} is sound, and {'a' if self._is_served else 'no'} service is using it."
        )
        for finding in await asyncio.to_thread(records.read, self._read_records):
            yield finding

    async def files(self) -> AsyncIterator[Finding]:
        records = self._settings.records
        is_cache, folder = not isinstance(records, SqliteFile), records.files.folder.absolute()
        nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
        # The folder that holds a SQLite file has been checked with the database.
        if (is_cache or nearest == folder) and not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            fix = "Set XDG_CACHE_HOME to a folder of this user's." if is_cache else "Make it a folder of this user's."
            yield Finding("error", f"Cannot write in {folder}, so no run could save a file. {fix}")

    async def listening(self) -> AsyncIterator[Finding]:
        if not (http := self._settings.http) or self._is_served:
            return
        try:
            (await bind(http.listen, asyncio.Protocol)).close()
        except SetupError as error:
            if not self._settings.temporal:
                raise
            yield Finding("warning", f"{error} Or is that a gateway of yours?")  # it takes no lock by which to know it
        else:
            yield Finding("ok", f"{http.listen} is free to listen on.")

    async def webhooks(self) -> AsyncIterator[Finding]:
        settings = self._settings
        require_listener_for_webhooks(settings)
        if not (http := settings.http):
            return
        for name, webhook in settings.webhooks.items():
            address = f"{http.public_url or f'http://{http.listen}'}/hooks/{name}"
            hint = "" if http.public_url else " Set http.public_url to see the address from outside."
            yield Finding("ok", f"The webhook {name} ({webhook.kind}) takes deliveries at {address} by POST.{hint}")

    async def temporal(self) -> AsyncIterator[Finding]:
        if section := self._settings.temporal:
            client = temporal_client(section, self._settings.folder)
            from handrail.runtime.worker.temporal.client import FAILURES

            try:
                await client.connect()
            except FAILURES as error:
                raise SetupError(client.complaint(error)) from None
            yield Finding("ok", f"Temporal at {client.address} has the namespace {client.namespace}.")

    async def platforms(self) -> AsyncIterator[Finding]:
        settings, people = self._settings, self._people
        if not settings.platforms:
            yield Finding(
                "warning", f"No platform is set up, so only `handrail chat` can talk. Add {registry.section_names()}."
            )
        scheduled = ScheduleChats(settings, self._tasks or {}, people, None).named
        for warning in old_ids_in_settings(people, scheduled):
            yield Finding("warning", warning)
        named = [people.present_place(registry.place_of(chat)).chat for chat in scheduled.values()]
        chats = dict.fromkeys([*people.channels.values(), *named, *people.holders_of(MEMBER)[:MAX_PEOPLE_CHECKED]])
        for chat in (chat for chat in named if Place(chat).platform not in settings.platforms):
            yield Finding("warning", f"A schedule posts to {chat}, whose platform is not set up. Correct its `to`.")
        clock = SystemClock()
        for name, section in settings.platforms.items():
            try:
                adapter = registry.platforms()[name].open(section, clock.now, clock.sleep)
            except Misconfigured as error:
                yield Finding("error", str(error))
                continue
            try:
                async for finding in adapter.check(chat for chat in chats if Place(chat).platform == name):
                    yield finding
                require_listener(settings, adapter.routes())
            finally:
                await adapter.close()

    async def people(self) -> AsyncIterator[Finding]:
        for finding in roles.check(self._settings, self._people, self._tasks or {}, self._open_reviews):
            yield finding

    async def assistant(self) -> AsyncIterator[Finding]:
        if section := self._settings.agent:
            Assistant(self._settings, section, {}).require_model()
            from handrail.bot.assistant.doctor import check as check_assistant

            async for finding in check_assistant(self._settings, section, self._tasks or {}):
                yield finding

    async def replay(self) -> AsyncIterator[Finding]:
        if self._tasks is None or not self._has_records:
            yield Finding("warning", "No run was replayed, for want of the tasks or a database. Check --config.")
            return
        tasks = self._tasks | drill_tasks(self._settings.language) | case_tasks(self._settings.language)
        async for finding in check_replay(self._settings.records, tasks):
            yield finding

    def _read_records(self, tx: Tx) -> list[Finding]:
        self._people.load(tx)
        self._open_reviews = reviews.all_open(tx, calls.ALL)
        return delivery.check(tx, time.time())
