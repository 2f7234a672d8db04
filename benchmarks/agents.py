"""What does Handrail add to an agent's turn, and how does the journal grow? The model and its tool answer at once."""

import argparse
import asyncio
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from pydantic_ai import Agent, ModelMessage, ModelResponse, TextPart, ToolCallPart, UsageLimits
from pydantic_ai.models.function import AgentInfo, FunctionModel

from handrail import App, Run
from handrail.bot.service.process import exempt_start_up_from_collection

ROUNDS = 5

app = App()


async def look(row: int) -> str:
    return f"Row {row}: " + "data " * 40


def agent_of(turns: int) -> Agent:
    async def reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        turn = (len(messages) + 1) // 2
        return ModelResponse([ToolCallPart("look", {"row": turn}) if turn < turns else TextPart("Done.")])

    return Agent(FunctionModel(reply), tools=[look])


@app.task("{turns} turns")
async def work(run: Run, turns: int) -> str:
    return await run.agent("agent", agent_of(turns), "Go", reads=["look"])


async def alone(turns: int) -> float:
    began = time.perf_counter()
    await agent_of(turns).run("Go", usage_limits=UsageLimits(request_limit=None))
    return time.perf_counter() - began


async def recorded(folder: str | None, turns: int) -> tuple[float, int]:
    """The time, and the bytes in the pages of the replay log and the events."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        async with app.open(database := Path(scratch) / "bench.db") as runtime:
            began = time.perf_counter()
            status = await runtime.wait(await runtime.start("work", {"turns": turns}))
            seconds = time.perf_counter() - began
        assert status.budget.turns_used == turns, status.reason
        with closing(sqlite3.connect(database)) as connection:
            [(size,)] = connection.execute("SELECT sum(payload) FROM dbstat WHERE name IN ('calls', 'events')")
    return seconds, size


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk")
    folder = parser.parse_args().folder
    await recorded(folder, 2)  # the imports
    exempt_start_up_from_collection()  # as `serve` does
    for turns in (40, 400):
        rounds = [(await alone(turns), *await recorded(folder, turns)) for _ in range(ROUNDS)]
        bare, ours, size = (statistics.median(column) for column in zip(*rounds, strict=True))
        times = f"{bare / turns * 1000:.1f} ms a turn alone, {(ours - bare) / turns * 1000:.1f} ms added"
        print(
            f"an agent of {turns:<3} turns     {times}; journal {size / 1000:.0f} kB, {size / turns:,.0f} bytes a turn"
        )


if __name__ == "__main__":
    asyncio.run(main())
