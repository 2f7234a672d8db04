"""What does Handrail add to an agent's turn, and how does the replay log grow? The model and its tool answer at once.

The figure is a small difference between two large times, and a shared machine's speed drifts from one second to the
next. So one agent runs alone and one in Handrail, and they alternate every few turns.
"""

import argparse
import asyncio
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_ai import (
    Agent,
    ModelMessage,
    ModelRequestNode,
    ModelResponse,
    RunContext,
    TextPart,
    ToolCallPart,
    UsageLimits,
)
from pydantic_ai.capabilities import Hooks
from pydantic_ai.models.function import AgentInfo, FunctionModel

from handrail import App, Run
from handrail.bot.service.interpreter import exempt_start_up_from_collection

TURNS_AT_A_TIME = 10


class Stopwatch:
    """Times one of two agents, while it holds the lock that they share."""

    def __init__(self, lock: asyncio.Lock) -> None:
        self.elapsed = self.cpu = 0.0
        self._lock = lock

    async def __aenter__(self) -> None:
        await self._lock.acquire()
        self.elapsed -= time.perf_counter()
        self.cpu -= time.process_time()

    async def __aexit__(self, *_: object) -> None:
        self.elapsed += time.perf_counter()
        self.cpu += time.process_time()
        self._lock.release()

    async def let_the_other_go(self) -> None:
        await self.__aexit__()
        await self.__aenter__()


class Figures(NamedTuple):
    """For one turn, in milliseconds and bytes. CPU time is that of every thread, with the kernel's share."""

    alone: float
    added: float
    added_cpu: float
    size: float


async def look(row: int) -> str:
    return f"Row {row}: " + "data " * 40


def agent_of(turns: int, stopwatch: Stopwatch) -> Agent:
    async def reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        turn = (len(messages) + 1) // 2
        return ModelResponse([ToolCallPart("look", {"row": turn}) if turn < turns else TextPart("Done.")])

    async def alternate(ctx: RunContext[Any], *, node: Any) -> Any:
        if isinstance(node, ModelRequestNode) and ctx.run_step % TURNS_AT_A_TIME == 0:
            await stopwatch.let_the_other_go()
        return node

    return Agent(FunctionModel(reply), tools=[look], capabilities=[Hooks(before_node_run=alternate)])


async def measure(folder: str | None, turns: int) -> Figures:
    app, lock = App(), asyncio.Lock()
    bare, ours = Stopwatch(lock), Stopwatch(lock)

    @app.task("Look at some rows")
    async def work(run: Run) -> str:
        return await run.agent("agent", agent_of(turns, ours), "Go", reads=["look"])

    async def alone() -> None:
        async with bare:
            await agent_of(turns, bare).run("Go", usage_limits=UsageLimits(request_limit=None))

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        async with app.open(database := Path(scratch) / "bench.db") as runtime, asyncio.TaskGroup() as group:
            group.create_task(alone())
            async with ours:
                status = await runtime.wait(await runtime.start("work", {}))
        assert status.budget.turns_used == turns, status.reason
        with closing(sqlite3.connect(database)) as connection:
            [(size,)] = connection.execute("SELECT sum(payload) FROM dbstat WHERE name IN ('calls', 'events')")
    seconds = (bare.elapsed, ours.elapsed - bare.elapsed, ours.cpu - bare.cpu)
    alone_ms, added, added_cpu = (each / turns * 1000 for each in seconds)
    return Figures(alone_ms, added, added_cpu, size / turns)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk")
    parser.add_argument("--turns", type=int, nargs="+", default=[40, 400])
    parser.add_argument("--rounds", type=int, default=5, help="each figure is the median of this many")
    options = parser.parse_args()
    await measure(options.folder, 2)  # the imports
    exempt_start_up_from_collection()  # as `serve` does
    print("Target: under 5 ms added to a turn")
    for turns in options.turns:
        rounds = [await measure(options.folder, turns) for _ in range(options.rounds)]
        median = Figures(*map(statistics.median, zip(*rounds, strict=True)))
        print(
            f"an agent of {turns:<3} turns     {median.alone:.1f} ms a turn alone, {median.added:.1f} ms added "
            f"({median.added_cpu:.1f} ms of CPU); {median.size:,.0f} bytes stored a turn"
        )


if __name__ == "__main__":
    asyncio.run(main())
