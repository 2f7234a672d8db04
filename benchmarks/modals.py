"""How long from a click or a slash command until Slack is asked to open its modal?

The whole service runs on a real database file, with 200 busy runs in its worker process. Their cards are in the same
channels as the clicks.

It talks through the real adapter and SDK, over Socket Mode, to the fake Slack on loopback. The fake shares this
process, so its work counts against us. A time runs from when the click was due until the fake has `views.open`.
"""

import argparse
import asyncio
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from answers import ASYNC, CHATS, HOGGED, RUNS, THREADED, WARM_UP_SECONDS, WORKLOAD, Load, report, steps_taken
from workload import app

from handrail.bot.service.interpreter import exempt_start_up_from_collection
from handrail.runtime.base.clock import SystemClock
from handrail.storage.records.runs import Origin
from tests.support.chats import MEMBER, Chat
from tests.support.fakes.platform import Post, Said
from tests.support.fakes.slack import FakeSlack

OPENED_A_SECOND = 20
"""Far more than Slack would allow, so that the 99th percentile rests on enough clicks."""


async def task_list(chat: Chat, where: str) -> Post:
    await chat.send("/handrail tasks", chat=where)
    return await chat.fake.post_with("Tasks", where)


async def open_one(fake: FakeSlack, tasks: Post) -> Said:
    if random.random() < 0.5:
        return await fake.say("/handrail run refund", chat=tasks.chat)
    return await fake.press(tasks, next(label for label in tasks.buttons if "refund" in label.lower()))


async def measure(chat: Chat, seconds: float, load: Load) -> None:
    fake = chat.fake
    lists = [await task_list(chat, fake.group(number)) for number in range(CHATS)]
    exempt_start_up_from_collection()
    for number in range(RUNS):
        inputs, origin = {"number": number, "threaded": load.threaded}, Origin(chat=fake.group(number % CHATS))
        await chat.runtime.start("busy", inputs, actor=fake.person(MEMBER), origin=origin)
    if load.hog:
        await chat.runtime.start("hog", {"in_c": False}, actor=fake.person(MEMBER))
    await asyncio.sleep(WARM_UP_SECONDS)

    steps_before, began = await steps_taken(chat.store), time.time()
    arrives, due = began, {}
    while (arrives := arrives + random.expovariate(OPENED_A_SECOND)) < began + seconds:
        await asyncio.sleep(arrives - time.time())
        [delivery] = (await open_one(fake, random.choice(lists))).deliveries
        due[delivery.payload["trigger_id"]] = arrives
    await fake.until(lambda: sum(bool(call.outcome) for call in fake.calls_to("views.open")) >= len(due))
    rate = (await steps_taken(chat.store) - steps_before) / (time.time() - began)
    latencies = [call.at - due[call.arguments["trigger_id"]] for call in fake.calls_to("views.open")]
    name = f"{RUNS} runs of {load.name}"
    report(name, latencies, f"({len(fake.modals)} of {len(due)} opened, {rate:,.0f} steps/s)")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="how long each test lasts")
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk")
    options = parser.parse_args()
    random.seed(1)
    print("A click or a slash command in, to views.open out. The target is 99% within 300 ms")
    for load in (ASYNC, THREADED, HOGGED):
        with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
            async with FakeSlack() as fake:
                chat = Chat(fake, app, database := Path(scratch) / "bench.db", SystemClock())
                chat.supervised = True
                chat.settings |= {"database": database, "tasks": [str(WORKLOAD)]}
                chat.settings["limits"] = {"messages_per_minute": 10**6}
                try:
                    await measure(chat, options.seconds, load)
                finally:
                    await chat.stop()


if __name__ == "__main__":
    asyncio.run(main())
