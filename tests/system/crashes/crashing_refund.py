"""Kills the demo's refund with SIGKILL at each point in turn, restarts it, and prints what came of each as JSON.

A point is just after a commit, or just before or after a call to the shop. Forking spares each an import.
"""

import asyncio
import json
import os
import signal
import sys
import tempfile
from collections import Counter
from decimal import Decimal
from itertools import count
from pathlib import Path

from handrail import App
from handrail.bot.conversation import router
from handrail.bot.demo.refunds import add_refund_tasks
from handrail.bot.demo.shop import Shop
from handrail.bot.wording import next_steps
from handrail.bot.wording.catalogue import Words
from handrail.storage.sqlite.connection import Connection
from handrail.testing import Chat

CALLS = ("order", "pay", "payment_with")
POINTS = ("commit", *(f"{moment} {call}" for call in CALLS for moment in ("before", "after")))


class ChatOn(Chat):
    """On a database that outlasts the process."""

    def __init__(self, app, database):
        super().__init__(app, roles={"finance": ["fay"]})
        self._database = database

    async def __aenter__(self):
        self._folder = tempfile.TemporaryDirectory(dir=self._database.parent)
        await self._start()
        return self


def arm(shop, fatal_point):
    reached = Counter()

    def point(name):
        reached[name] += 1
        if (name, reached[name]) == fatal_point:
            os.kill(os.getpid(), signal.SIGKILL)

    async def write(self, operations, original=Connection.write):
        committed = await original(self, operations)
        point("commit")
        return committed

    def watched(name, original):
        def call(*arguments, **options):
            point(f"before {name}")
            try:
                return original(*arguments, **options)
            finally:
                point(f"after {name}")

        return call

    Connection.write = write
    for name in CALLS:
        setattr(shop, name, watched(name, getattr(shop, name)))


async def live(folder, command, fatal_point):
    app, shop = App(), Shop(folder / "shop.db")
    arm(shop, fatal_point)
    add_refund_tasks(app, shop)

    @app.task("Refund in a step, which is the mistake that actions are there to prevent")
    async def careless(run):
        await run.step("pay", lambda: shop.pay("1001", Decimal(40), ""))

    async with ChatOn(app, folder / "handrail.db") as chat:
        await chat.say(command)  # with the same id each time, as a platform would deliver it again
        for wait in (await chat.status()).waiting_for:
            if wait.review:
                await chat.say(f"approve {wait.review.id}", person="fay")
        await chat.advance(3600)
        [run] = await chat.runtime.runs()
    buttons = [button.label for button in next_steps.buttons(Words("en", 0), run)]
    outcome = {"state": run.state, "verified": run.verified, "buttons": buttons}
    (folder / "outcome").write_text(json.dumps(outcome))


def in_a_process(*arguments):
    if not (child := os.fork()):
        asyncio.run(live(*arguments))
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def main(root, command):
    router._classifier()  # loaded once, not in every child
    for point in POINTS:
        for nth in count(1):
            folder = Path(tempfile.mkdtemp(dir=root))
            if (code := in_a_process(folder, command, (point, nth))) == 0:
                break
            assert (code, in_a_process(folder, command, None)) == (-signal.SIGKILL, 0)
            found = {"point": point, "payments": len(Shop(folder / "shop.db").payments())}
            print(json.dumps(found | json.loads((folder / "outcome").read_text())), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
