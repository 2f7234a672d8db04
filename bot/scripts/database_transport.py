"""Reporting straight into the database, which works whether or not the service is up."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from handrail.bot.access.people import People, local_person
from handrail.bot.delivery.default_chats import placed
from handrail.bot.scripts.transport import Unreachable
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.runtime.base.clock import SystemClock
from handrail.runtime.errors import UnknownPerson
from handrail.runtime.scripts.messages import Report, Standing, Start
from handrail.runtime.scripts.service import ScriptService
from handrail.runtime.worker.locks import is_served
from handrail.storage.errors import StorageError
from handrail.storage.store import Store


class DatabaseTransport:
    def __init__(self, settings: Settings, stack: AsyncExitStack) -> None:
        self.address = str(settings.records)
        self.secrets = settings.secrets()
        self.environment = {"HANDRAIL_CONFIG": str(settings.file or "")}
        if isinstance(settings.database, Path):  # a URL is found again in the settings, with its password
            self.environment["HANDRAIL_DATABASE"] = self.address
        self._settings = settings
        self._people = People.of(settings)
        self._stack = stack
        self._store: Store | None = None

    async def start(self, report: Start, request_id: str | None = None) -> Standing:
        if not (self._settings.file or self._settings.roles or self._settings.records.exists()):
            raise SetupError("There is no handrail.toml here. Pass --config FILE, or from elsewhere --url and --token.")
        report, origin = placed(self._settings, report, "--")
        is_listed = not report.person or self._people.roles_of(report.person)
        if report.person and not (is_listed or self._settings.records.exists()):  # before one is created for it
            raise UnknownPerson(report.person)
        async with self._scripts() as scripts:
            return await scripts.start(report, origin, actor=local_person(), request_id=request_id)

    async def report(self, run: str, report: Report, request_id: str | None = None) -> Standing:
        if not self._settings.records.exists():
            raise SetupError(f"There is no database {self.address}. Pass the same --config, or --url, as at the start.")
        async with self._scripts() as scripts:
            return await scripts.report(run, report, actor=local_person(), request_id=request_id)

    def warning(self) -> str:
        is_heard = self._store is None or is_served(self._store)
        return "" if is_heard else "No service is running on this database. It is on record, and is posted once one is."

    @asynccontextmanager
    async def _scripts(self) -> AsyncIterator[ScriptService]:
        try:
            self._store = self._store or await self._stack.enter_async_context(Store.open(self._settings.records))
            yield ScriptService(self._store, SystemClock(), await self._store.quick_read(self._people.load))
        except StorageError as error:
            raise Unreachable(str(error)) from None
