"""`handrail approvals` prints the decisions on reviews as CSV."""

import sys
from datetime import UTC, datetime
from functools import partial

from handrail.bot.cli.context import opened
from handrail.bot.maintenance.review_export import export
from handrail.bot.settings.schema import Settings


async def print_approvals(settings: Settings, since: datetime | None) -> None:
    start = since.replace(tzinfo=UTC).timestamp() if since else 0
    async with opened(settings):  # This brings the database of an earlier release up to date.
        # Excel needs the byte order mark to recognise UTF-8.
        with open(sys.stdout.fileno(), "w", encoding="utf-8-sig", newline="", closefd=False) as output:
            settings.records.read(partial(export, output, start))
