"""`handrail approvals` and `handrail refusals` print records as CSV."""

import sys
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import TextIO

from handrail.bot.cli.context import opened
from handrail.bot.maintenance import refusal_export, review_export
from handrail.bot.settings.schema import Settings
from handrail.storage.transaction import Tx


async def _print(export: Callable[[TextIO, float, Tx], int], settings: Settings, since: datetime | None) -> None:
    start = since.replace(tzinfo=UTC).timestamp() if since else 0
    async with opened(settings):  # This brings the database of an earlier release up to date.
        # Excel needs the byte order mark to recognise UTF-8.
        with open(sys.stdout.fileno(), "w", encoding="utf-8-sig", newline="", closefd=False) as output:
            settings.records.read(partial(export, output, start))


print_approvals = partial(_print, review_export.export)
print_refusals = partial(_print, refusal_export.export)
