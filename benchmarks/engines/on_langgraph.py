from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import Any, TypedDict
from uuid import uuid4

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph

from engines import Engine, add_one


class Count(TypedDict):
    number: int
    steps: int


async def add(state: Count) -> dict[str, int]:
    return {"number": await add_one(state["number"])}


async def after(state: Count) -> str:
    return "add" if state["number"] < state["steps"] else END


def config(run: str) -> Any:
    return {"configurable": {"thread_id": run}, "recursion_limit": 10**6}


@asynccontextmanager
async def opened(database: str) -> AsyncIterator[Engine]:
    async with AsyncSqliteSaver.from_conn_string(database) as saver:
        await saver.setup()
        await saver.conn.execute("PRAGMA synchronous = FULL")
        builder = StateGraph(Count).add_node(add).add_edge(START, "add").add_conditional_edges("add", after)
        graph = builder.compile(checkpointer=saver)

        async def result(run: str, steps: int) -> int:
            return (await graph.ainvoke({"number": 0, "steps": steps}, config(run), durability="sync"))["number"]

        async def start(steps: int) -> tuple[str, Awaitable[int]]:
            run = str(uuid4())
            return run, result(run, steps)

        yield Engine(start, lambda run: graph.aget_state(config(run)))
