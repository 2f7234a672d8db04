"""What the commands that work on the database share, with or without a running service."""

import json
import sys
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from handrail.adapters.shared.findings import Finding
from handrail.bot.access.people import People, local_person
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.bot.wording.catalogue import Words
from handrail.storage import secrets
from handrail.storage.store import Store
from handrail.text import printable


@dataclass(frozen=True)
class Opened:
    store: Store
    people: People
    settings: Settings

    @property
    def words(self) -> Words:
        language, zone = self.settings.language, self.settings.timezone
        return Words(language, time.time(), local_person(), self.people, zone=zone, has_buttons=False)


@asynccontextmanager
async def opened(settings: Settings, *, create: bool = False) -> AsyncIterator[Opened]:
    if not (create or settings.records.exists()):
        raise SetupError(no_database(settings))
    with secrets.known(settings.secrets()):
        async with Store.open(settings.records) as store:
            people = await store.quick_read(People.of(settings).load)
            await people.directory.load(store)
            yield Opened(store, people, settings)


async def people_on_record(settings: Settings) -> People:
    if not settings.records.exists():
        return People.of(settings)
    async with opened(settings) as database:
        return database.people


def no_database(settings: Settings) -> str:
    fix = "If yours is elsewhere, pass --config or set HANDRAIL_DATABASE."
    return f"There is no database {settings.records} yet. {fix}"


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))


def print_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        print(f"{finding.level:<8} " + printable(finding.text).replace("\n", "\n" + " " * 9), flush=True)


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)
