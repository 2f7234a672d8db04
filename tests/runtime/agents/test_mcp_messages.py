"""The MCP SDK's parser is patched. This fails if an upgrade lets any transport parse by another way."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from fastmcp.client.transports import SSETransport, StdioTransport, StreamableHttpTransport
from pydantic_ai.mcp import MCPToolset

from handrail.runtime.agents.servers import Server
from tests.support.fakes.odd_mcp_server import answer_to, described, said

RESULTS = {
    "halved": said("a\ud83d"),
    "null": {"content": None},
    "bare": {"structuredContent": {"total": 4}},
    "video": {"content": [{"type": "video"}, {"text": "kept"}]},
}


def over_http(plan, *, as_events):
    streams = []

    async def listen(request):
        if request.path != "/sse":
            return web.Response(status=405)
        streams.append(stream := web.StreamResponse(headers={"Content-Type": "text/event-stream"}))
        await stream.prepare(request)
        await stream.write(b"event: endpoint\ndata: /mcp\n\n")
        await asyncio.Event().wait()

    async def post(request):
        if "id" not in (asked := await request.json()):
            return web.Response(status=202)
        answer = answer_to(asked, plan)
        event = f"event: message\ndata: {json.dumps(answer)}\n\n"
        if streams:
            await streams[0].write(event.encode())
            return web.Response(status=202)
        return web.Response(text=event, content_type="text/event-stream") if as_events else web.json_response(answer)

    app = web.Application()
    app.add_routes([web.get("/{any}", listen), web.post("/mcp", post)])
    return TestServer(app)


@pytest.mark.parametrize("way", ["stdio", "json", "events", "sse"])
async def test_one_fault_does_not_spoil_an_answer(tmp_path, way):
    program, *arguments = described(tmp_path, "shop", RESULTS, tools=[{"name": "null", "annotations": "none"}])
    async with over_http(json.loads((tmp_path / "shop.json").read_text()), as_events=way == "events") as http:
        others = {"stdio": StdioTransport(program, arguments), "sse": SSETransport(str(http.make_url("/sse")))}
        transport = others.get(way) or StreamableHttpTransport(str(http.make_url("/mcp")))
        server = Server(MCPToolset(transport, init_timeout=60), "shop")
        try:
            assert [tool.name for tool in await server.ask(server.toolset.list_tools)] == list(RESULTS)
            results = [await server.toolset.direct_call_tool(name, {}) for name in RESULTS]
        finally:
            await server.disconnect()
    assert results == ["a\ufffd", [], {"total": 4}, ["[Content in an unknown form, not shown here.]", "kept"]]
