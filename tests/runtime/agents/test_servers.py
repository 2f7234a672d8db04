"""MCP servers, over stdio and HTTP."""

import asyncio
import sys

import pytest
from fastmcp.client.transports import StdioTransport
from pydantic_ai.mcp import MCPToolset

from tests.support.agents import Script, approved, over_http, task_of
from tests.support.fakes import mcp_server
from tests.support.fakes.models import Call

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_backoff")]


def look(order):
    return Call("look", {"order": order})


def pay(order):
    return Call("pay", {"order": order})


async def test_an_error_from_a_tool_is_the_models_to_deal_with(app, runtime, finish, url, ledger):
    script = Script(look("missing"), pay("1"), "Done.")
    status = await approved(runtime, await finish(task_of(app, script.agent(toolsets=[MCPToolset(url)]))))
    assert (status.actions[0].receipt, ledger.read_text()) == ("paid 1", "look missing\npay 1\n")
    assert "There is no such order" in str(script.messages)


async def test_a_stop_cancels_a_read_on_the_server(app, runtime, url, gate):
    await runtime.start(task_of(app, Script(look("slow")).agent(toolsets=[MCPToolset(url)])).__name__)
    await gate.reached.wait()
    await runtime.stop("R1")
    assert (await runtime.wait("R1")).state == "stopped"
    await gate.cancelled.wait()


async def test_a_stop_keeps_the_connection_until_a_write_has_its_receipt(app, runtime, url, gate):
    script = Script(pay("slow"), "Done.")
    await runtime.start(task_of(app, script.agent(toolsets=[MCPToolset(url)]), unreviewed="pay").__name__)
    await gate.reached.wait()
    await runtime.stop("R1")
    while not (await runtime.status("R1")).stopping.awaiting:
        await asyncio.sleep(0)
    gate.open()
    status = await runtime.wait("R1")
    assert (status.state, status.actions[0].receipt, script.turns.total()) == ("stopped", "paid slow", 1)


@pytest.mark.parametrize("given", [lambda server: server, lambda server: lambda _: server], ids=["itself", "function"])
async def test_a_server_that_dies_is_started_again_for_a_read_but_leaves_a_write_unknown(app, finish, ledger, given):
    process = StdioTransport(sys.executable, ["-P", mcp_server.__file__, str(ledger)], {"SHOP_TOKEN": "s3cret-t0ken"})
    script = Script(look("fatal"), pay("fatal"), pay("fatal"))
    status = await finish(
        task_of(app, script.agent(toolsets=[given(MCPToolset(process, id="shop"))]), unreviewed="pay")
    )
    assert ledger.read_text() == "look fatal\nlook fatal\npay fatal\n"
    assert (status.reason.cause, script.results) == ("outcome_unknown", ["order fatal is paid [secret]"])
    assert "the MCP server “shop” did not answer" in status.reason.detail["error"]["message"]


async def test_a_proxys_502_leaves_a_write_unknown(app, finish, ledger):
    def behind_a_proxy(server):
        async def proxy(scope, receive, send):
            async def replace(message):
                if "pay" in ledger.read_text() and message["type"] == "http.response.start":
                    message = {"type": message["type"], "status": 502, "headers": []}
                await send(message)

            await server(scope, receive, replace)

        return proxy

    async with over_http(mcp_server.shop_server(ledger), behind_a_proxy) as url:
        script = Script(pay("1"), pay("1"))
        status = await finish(task_of(app, script.agent(toolsets=[MCPToolset(url)]), unreviewed="pay"))
    assert (status.reason.cause, ledger.read_text()) == ("outcome_unknown", "pay 1\n")


async def test_a_dead_server_blocks_the_run_by_name_and_no_turn_is_lost(app, runtime, finish, ledger):
    script, toolsets = Script(pay("1"), "Done."), []

    @app.task("Pay")
    async def work(run):
        return await run.agent("ops", script.agent(toolsets=toolsets[-1:]), "Pay")

    async with over_http(mcp_server.shop_server(ledger)) as url:
        toolsets.append(MCPToolset(url, id="shop"))
        waiting = await finish(work)
    status = await approved(runtime, waiting)
    assert (status.reason.cause, status.unsettled) == ("attempts_spent", [])
    assert "the MCP server “shop” cannot be reached" in status.reason.detail["message"]
    async with over_http(mcp_server.shop_server(ledger)) as url:
        toolsets.append(MCPToolset(url, id="shop"))
        await runtime.resume("R1")
        assert (await runtime.wait("R1")).result == "Done."
    assert (ledger.read_text(), script.turns.total()) == ("pay 1\n", 2)


async def test_a_server_that_cannot_start_is_quoted_without_its_secret(app, finish, capfd):
    program = "import os, sys; sys.exit('bad token ' + os.environ['TOKEN'])"
    process = StdioTransport(sys.executable, ["-c", program], {"TOKEN": "s3cret-t0ken"})
    status = await finish(task_of(app, Script().agent(toolsets=[MCPToolset(process, id="shop")])))
    assert status.reason.detail["message"].endswith("cannot be reached. It last printed: bad token [secret]")
    assert "s3cret" not in capfd.readouterr().err
