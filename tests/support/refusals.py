"""The record of refused attempts, as it is exported."""

import csv
import io
from functools import partial

from handrail.bot.maintenance.refusal_export import export


async def exported(store, since=0):
    await store.write(lambda tx: None)  # Counts that wait in memory go with any commit.
    await store.read(partial(export, text := io.StringIO(newline=""), since))
    return list(csv.DictReader(io.StringIO(text.getvalue(), newline="")))


async def refused(store, columns="person way tried task run reason role attempts"):
    """Each row as one line of those of these cells that are not empty."""
    return [" ".join(filter(None, map(row.get, columns.split()))) for row in await exported(store)]
