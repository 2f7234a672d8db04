"""Stores a database with a run in each state, as today's code leaves it.

Run it as: python -m tests.system.compatibility.make_database

It replaces the folder of today's format, so once that format is released, do not run it until there is a newer one.
"""

import asyncio
import json
import logging
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from handrail.bot.access.people import local_person
from handrail.storage import migrations
from handrail.testing import ManualClock
from tests.support import ROOT
from tests.system.compatibility.frozen_tasks import World, app_in
from tests.system.compatibility.stored import DATABASE, GRANTED, STATES, WORLD, ChatOn, at_rest, standing

HERE = Path(__file__).resolve().parent
DAY = 86_400


async def start_in_chat(chat, world):
    """Gives the run of each case. The last two are left in the middle of an action."""
    runs = {}
    for case in (case for case in STATES if case != "queued"):
        hangs = case in ("running", "stopping")
        await chat.say(f"run job case={case}", wait=not hangs)
        runs[case] = (await chat.status()).id
        if hangs:
            await world.hung.get()
        if control := {"closed": "close", "stopped": "stop", "stopping": "stop"}.get(case):
            await getattr(chat.runtime, control)(runs[case], actor="terminal:you")
    return runs


async def build(live, crashed):
    world = World(is_mended=False)
    app = app_in(world)
    async with ChatOn(live, app, ManualClock().now()) as chat:
        granting = await chat.say(f"grant {GRANTED} finance")
        assert "Nothing changed" not in granting[0].text, granting
        await chat.advance(DAY)  # the schedule fires once
        runs = await start_in_chat(chat, world)
        # What is durable now is what a crash would leave. A clean shutdown would requeue the runs.
        with closing(sqlite3.connect(live)) as source, closing(sqlite3.connect(crashed)) as copy:
            source.backup(copy)
        outside = {"now": chat.clock.now(), "runs": runs, "reads": [*world.reads], "payments": [*world.payments]}
        world.released.set()
    async with at_rest(crashed, app, chat.clock) as runtime:
        runs["queued"] = await runtime.start("job", {"case": "queued"}, actor="terminal:you")
        assert (found := await standing(runtime, runs)) == STATES, found
    return outside


def main():
    logging.disable()  # the runs that fail are meant to
    folder = HERE / f"format-{len(migrations.scripts())}"
    with tempfile.TemporaryDirectory() as scratch:
        live, crashed = Path(scratch, "live.db"), Path(scratch, "crashed.db")
        outside = asyncio.run(build(live, crashed))
        with closing(sqlite3.connect(crashed)) as database:
            database.executescript("PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM")
            text = "\n".join(database.iterdump())
        for private in (scratch, f"{ROOT}/", f"{Path.home()}/", local_person()):
            assert private not in text, f"The database mentions {private}"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(f"{live}.files", folder / f"{DATABASE}.files")
        shutil.copy(crashed, folder / DATABASE)
    (folder / WORLD).write_text(json.dumps(outside, indent=1) + "\n")
    print(f"Wrote {folder}")


if __name__ == "__main__":
    main()
