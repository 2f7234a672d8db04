"""A scripted model, and tools and an MCP server for it to call."""

import asyncio
import socket
from collections import Counter
from contextlib import asynccontextmanager, nullcontext

import pytest
import uvicorn
from pydantic_ai import (
    Agent,
    ModelResponse,
    RequestUsage,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.function import FunctionModel

from handrail import Run
from handrail.runtime.calls import retries
from tests.support.fakes import mcp_server
from tests.support.fakes.models import Call, FakeProvider
from tests.support.gate import Gate


class Script:
    """A model with a reply a turn: text, a `Call`, or a list of them. It goes by the messages, as a real one does."""

    def __init__(self, *replies, cost=None):
        self.replies = list(replies)
        self.cost = cost
        self.turns = Counter()
        self.before_turn = {}
        self.messages = []

    def agent(self, *tools, **options):
        return Agent(FunctionModel(self._reply, model_name="scripted"), tools=tools, **options)

    @property
    def results(self):
        return [part.content for part in self._parts() if isinstance(part, ToolReturnPart)]

    @property
    def heard(self):
        return [part.content for part in self._parts() if isinstance(part, UserPromptPart)]

    def _parts(self):
        return [part for message in self.messages for part in message.parts]

    async def _reply(self, messages, info):
        turn = 1 + sum(isinstance(message, ModelResponse) for message in messages)
        self.turns[turn] += 1
        self.messages = list(messages)
        if gate := self.before_turn.get(turn):
            await gate()
        reply = self.replies[turn - 1]
        parts = [
            ToolCallPart(each.tool, each.arguments) if isinstance(each, Call) else TextPart(each)
            for each in (reply if isinstance(reply, list) else [reply])
        ]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=100, output_tokens=10, cost=self.cost))


class Till:
    def __init__(self):
        self.looked, self.paid = [], []

    async def look(self, order: str) -> str:
        self.looked.append(order)
        return f"order {order} is open"

    async def pay(self, order: str, amount: int = 1) -> dict:
        self.paid.append((order, amount))
        return {"id": f"P{len(self.paid)}"}


def look(order="1"):
    return Call("look", {"order": order})


def pay(order="1", amount=40):
    return Call("pay", {"order": order, "amount": amount})


async def approved(runtime, status):
    await runtime.approve(status.id, status.waiting_for[0].review.id, actor="test:reviewer")
    return await runtime.wait(status.id)


@asynccontextmanager
async def over_http(server, wrap=lambda app: app):
    """Gives the URL of this MCP server."""
    web = uvicorn.Server(uvicorn.Config(wrap(server.streamable_http_app()), log_level="critical", lifespan="on"))
    web.capture_signals = nullcontext
    with socket.create_server(("127.0.0.1", 0)) as listening:
        serving = asyncio.create_task(web.serve([listening]))
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        finally:
            web.should_exit = True
            await serving


@pytest.fixture
def till():
    return Till()


@pytest.fixture
async def provider():
    async with FakeProvider() as provider:
        yield provider


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_BACKOFF", 0)


@pytest.fixture
def ledger(tmp_path):
    (tmp_path / "ledger").touch()
    return tmp_path / "ledger"


@pytest.fixture
def gate():
    gate = Gate()
    gate.cancelled = asyncio.Event()
    return gate


@pytest.fixture
async def url(ledger, gate):
    async with over_http(mcp_server.shop_server(ledger, gate)) as url:
        yield url


def task_of(app, agent, budget=None, **options):
    @app.task("Sort it out", budget=budget)
    async def work(run: Run):
        return await run.agent("ops", agent, "Sort it out", **{"reads": ["look"]} | options)

    return work
