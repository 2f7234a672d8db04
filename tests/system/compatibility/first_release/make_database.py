"""Made this folder's database, which has the kinds of run that `format-1` lacks. It runs on the first release only.

To run it, put a checkout of commit ef57cb2 on PYTHONPATH, and give Python this file's path.
"""

import asyncio
import json
import logging
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from frozen_tasks import World, app_in
from handrail.runtime.reporting.desk import Desk
from handrail.runtime.reporting.reports import Start, Step

from handrail.runtime.roles import Unrestricted
from handrail.testing import ManualClock

HERE = Path(__file__).resolve().parent
ANN, BOB, OPERATOR = "test:ann", "test:bob", "test:operator"


async def start_all(runtime, world, clock):
    runs = {}

    async def start(case, task, /, **inputs):
        runs[case] = await runtime.start(task, inputs, actor=ANN)
        return await runtime.wait(runs[case])

    # The first message is read before the first turn. The second is left unread.
    runs["at a review"] = await runtime.start("agent", {"case": "at a review"}, actor=ANN)
    await runtime.tell(runs["at a review"], "Be brief", actor=ANN)
    await runtime.wait(runs["at a review"])
    await start("out of turns", "frugal")
    await runtime.tell(runs["out of turns"], "Take your time", actor=ANN)
    await start("batch", "batch")
    await start("round", "rounds")
    [wait] = (await start("quorum", "quorum")).waiting_for
    await runtime.approve(runs["quorum"], wait.review.id, actor=BOB)
    for case in ("rewound", "forked", "claimed"):
        await start(case, "pay_and_wait", case=case)
    await runtime.stop(runs["rewound"], actor=OPERATOR)
    await runtime.wait(runs["rewound"])
    await runtime.rewind(runs["rewound"], "begin", actor=OPERATOR)
    await runtime.stop(runs["forked"], actor=OPERATOR)
    await runtime.wait(runs["forked"])
    runs["fork"] = await runtime.fork(runs["forked"], "begin", actor=OPERATOR)
    await runtime.takeover(runs["claimed"], actor=ANN)
    await runtime.wait(runs["claimed"])
    await runtime.claim(runs["claimed"], actor=OPERATOR)
    for run in runs.values():
        await runtime.wait(run)
    desk = Desk(runtime._store, clock, Unrestricted())
    runs["script"] = (await desk.start(Start(goal="A backup", key="nightly"), None, actor=ANN, request_id=None)).id
    await desk.report(runs["script"], Step(name="dump"), actor=ANN, request_id=None)
    for case in ("in a turn", "in a tool"):
        runs[case] = await runtime.start("agent", {"case": case}, actor=ANN)
        await world.hung.get()
    await asyncio.sleep(0.1)  # until the start of the turn is stored
    return runs


async def main():
    logging.disable()
    world, clock, crashed = World(is_mended=False), ManualClock(), HERE / "handrail.sqlite"
    crashed.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        async with app_in(world).open(live := Path(scratch, "live.db"), clock=clock) as runtime:
            runs = await start_all(runtime, world, clock)
            # What is durable now is what a crash would leave.
            with closing(sqlite3.connect(live)) as source, closing(sqlite3.connect(crashed)) as copy:
                source.backup(copy)
                copy.executescript("PRAGMA journal_mode = DELETE; PRAGMA page_size = 1024; VACUUM")
            outside = {"now": clock.now(), "runs": runs, "calls": world.calls}
            (HERE / "world.json").write_text(json.dumps(outside, indent=1) + "\n")
            world.released.set()


if __name__ == "__main__":
    asyncio.run(main())
