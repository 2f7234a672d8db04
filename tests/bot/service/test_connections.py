"""Idle and half-sent connections are dropped and capped. Event streams stay open."""

import asyncio
from contextlib import suppress

import pytest

from tests.support.api import TOKENS

AUTHORISED = f"Host: bot\r\nAuthorization: Bearer {TOKENS['admin']}\r\n"
UNFINISHED = {
    "nothing": "",
    "half of the headers": "GET /healthz HTTP/1.1\r\nHost:",
    "half of the body": f"POST /v1/runs HTTP/1.1\r\n{AUTHORISED}Content-Length: 99\r\n\r\n{{",
    "no second request": "GET /healthz HTTP/1.1\r\nHost: bot\r\n\r\n",
}


@pytest.fixture
async def connect(api):
    writers = []

    async def connect(sent):
        await api.chat.start()
        reader, writer = await asyncio.open_connection(*api.chat.service.addresses[0])
        writer.write(sent.encode())
        writers.append(writer)
        return reader

    yield connect
    for writer in writers:
        writer.close()


@pytest.fixture
def stream(app, api, connect):
    @app.task("Wait")
    async def task(run):
        await run.wait_for("go")

    async def stream():
        await api.chat.run("task")
        reader = await connect(f"GET /v1/runs/R1/events/stream HTTP/1.1\r\n{AUTHORISED}\r\n")
        await reader.readuntil(b"data:")
        return reader

    return stream


async def dropped(reader):
    with suppress(ConnectionResetError):
        await reader.read()


async def assert_still_streams(api, reader):
    await api.post("/runs/R1/signal", {"name": "go"}, token="admin")
    assert await reader.readuntil(b"completed")


@pytest.mark.slow
async def test_unfinished_requests_are_dropped_without_a_word_in_the_log(api, connect, stream, monkeypatch, caplog):
    monkeypatch.setattr("handrail.bot.service.connections.REQUEST_TIMEOUT", 0.5)
    events = await stream()
    await asyncio.gather(*[dropped(await connect(sent)) for sent in UNFINISHED.values()])
    await assert_still_streams(api, events)
    assert [record for record in caplog.records if record.name.startswith(("aiohttp", "asyncio"))] == []


async def test_at_the_cap_the_oldest_of_them_make_room(api, connect, stream, monkeypatch):
    monkeypatch.setattr("handrail.bot.service.connections.REQUEST_TIMEOUT", 3600)
    monkeypatch.setattr("handrail.bot.service.connections.MAX_CONNECTIONS", 16)
    events = await stream()
    flood = [await connect(UNFINISHED["half of the headers"]) for _ in range(60)]
    await asyncio.gather(*map(dropped, flood[:40]))
    await assert_still_streams(api, events)
