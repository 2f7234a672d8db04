"""How long does a question in chat take with a million runs stored?

Each time runs from the moment the message arrives to the moment its reply is posted, through the whole service. It
includes the commits that store the message and the reply. The platform is a list in memory.
"""

import argparse
import asyncio
import os
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, Literal

from stored_runs import BUSY_CHAT, BUSY_PERSON, QUIET_CHAT, QUIET_PERSON, REVIEWERS, filled

from handrail import App, Run
from handrail.adapters.messages import Message, Place
from handrail.bot.service.interpreter import exempt_start_up_from_collection
from handrail.bot.testing.adapter import ListAdapter
from handrail.testing import Chat

OPERATOR = "telegram:3"
ASKERS = {
    "busy group": (BUSY_CHAT, BUSY_PERSON),
    "quiet group": (QUIET_CHAT, QUIET_PERSON),
    "busy person": (BUSY_PERSON, BUSY_PERSON),
    "operator": (OPERATOR, OPERATOR),
}
QUESTIONS = (
    "where is it now?",
    "why did the deploy fail?",
    "who is the refund waiting on?",
    "did the money for ORD-{number} go out?",
    "订单ORD-{number}退款了吗",
    "is the zebra{letters} migration done?",
    "when will the backup finish?",
    "what needs me?",
    "anything waiting for approval?",
    "what failed today?",
    "how many refunds this month?",
    "which deploys went to production?",
    "what did I approve this week?",
    "catch me up",
    "今天怎么样",
    "find re_{number}",
    "find 退款",
    "refund 30 on order ORD-0{number}",
)

app = App()


@app.task("Refund {amount} on order {order}")
async def refund(run: Run, order: str, amount: int) -> None: ...


@app.task("Deploy {service} {version} to {env}")
async def deploy(run: Run, service: str, version: str, env: Literal["staging", "production"]) -> None: ...


@app.task("Back up the database")
async def backup(run: Run) -> None: ...


class StoredChat(Chat):
    def __init__(self, database: Path) -> None:
        super().__init__(app)
        self._stored = database
        self._settings.roles = {"member": [BUSY_PERSON, QUIET_PERSON], "operator": [OPERATOR], REVIEWERS: [OPERATOR]}

    async def _start(self) -> None:
        self._database, ListAdapter.platform = self._stored, Place(BUSY_CHAT).platform
        await super()._start()

    async def time_to_answer(self, chat: str, person: str, text: str) -> float:
        """Returns milliseconds."""
        fields: dict[str, Any] = self._incoming(None) | {
            "place": Place(chat),
            "sender": person,
            "private": chat == person,
        }
        before, began = len(self.posts), time.perf_counter()
        await (await self._adapter.accept)(Message(**fields, ref=fields["id"], text=text, addressed=True))
        while len(self.posts) == before:
            await asyncio.sleep(0.001)
        return (time.perf_counter() - began) * 1000


async def measure(database: Path, count: int, repeats: int) -> None:
    chance = random.Random(1)
    print(f"p50 / p99 of {repeats} questions, in ms, with {count:,} runs stored")
    print(f"{'':<44}", *(f"{name:>14}" for name in ASKERS))
    async with StoredChat(database) as chat:
        os.sync()  # or the first commits would wait for the copy of the database to be written
        exempt_start_up_from_collection()  # as `handrail serve` does
        for question in QUESTIONS:
            cells = []
            for place, person in ASKERS.values():
                times = []
                for _ in range(repeats):
                    values = {"number": chance.randrange(1, count), "letters": "".join(chance.choices("aeiou", k=4))}
                    times.append(await chat.time_to_answer(place, person, question.format(**values)))
                p99 = statistics.quantiles(times, n=100, method="inclusive")[98]
                cells.append(f"{statistics.median(times):.1f} / {p99:.1f}".rjust(14))
            print(f"{question:<44}", *cells, flush=True)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="a folder in which the filled database is kept for the next time")
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        database = await filled(options.cache or Path(scratch), options.runs)
        await measure(Path(shutil.copy(database, Path(scratch) / "asked.db")), options.runs, options.repeats)


if __name__ == "__main__":
    asyncio.run(main())
