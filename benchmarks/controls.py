"""How soon after its arrival does a stop cancel a running step, and an approval start the next one?

The service and its adapter are those of `answers.py`.
"""

import argparse
import asyncio
import os
import time
from functools import partial

from answers import APPROVER, ASYNC, HOGGED, PERSON, THREADED, Stopwatch, busy_runs, report, service
from workload import CLOCK_PORT

from handrail.bot.service.service import Service
from handrail.storage.store import Store
from handrail.storage.tables import message_links

CHAT = 99

reached: asyncio.Queue[float] = asyncio.Queue()


class Times(asyncio.DatagramProtocol):
    """The step sends the time from the worker process when it begins, and when it is cancelled."""

    def datagram_received(self, data: bytes, addr: object) -> None:
        reached.put_nowait(float(data))


async def one_run(running: Service, store: Store, stopwatch: Stopwatch) -> tuple[float, float]:
    await stopwatch.ask("run reviewed", CHAT)
    [newest] = await running.runtime.runs(limit=1)
    [wait] = (await running.runtime.wait(newest.id)).waiting_for
    assert wait.review
    while not await store.read(partial(message_links.first_shown_at, question_id=wait.review.question_id)):
        await asyncio.sleep(0.005)
    latencies = []
    for text, sender in ((f"approve {wait.review.id}", APPROVER), (f"stop {newest.id}", PERSON)):
        await asyncio.sleep(0.02)  # the last messages go out
        arrives = time.perf_counter()
        await stopwatch.tell(text, CHAT, sender)
        latencies.append(await reached.get() - arrives)
    await running.runtime.wait(newest.id)
    return latencies[0], latencies[1]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="how many are approved and stopped")
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk")
    options = parser.parse_args()
    receiver, _ = await asyncio.get_running_loop().create_datagram_endpoint(Times, ("127.0.0.1", 0))
    os.environ[CLOCK_PORT] = str(receiver.get_extra_info("sockname")[1])
    for others, load in ((0, ASYNC), (20, ASYNC), (200, ASYNC), (200, THREADED), (200, HOGGED)):
        async with service(options.folder) as (running, store, stopwatch):
            await busy_runs(stopwatch, others, load)
            approvals, stops = zip(
                *[await one_run(running, store, stopwatch) for _ in range(options.runs)], strict=True
            )
        report(f"approval to step, {others} runs of {load.name}", list(approvals))
        report(f"stop to cancel, {others} runs of {load.name}", list(stops))


if __name__ == "__main__":
    asyncio.run(main())
