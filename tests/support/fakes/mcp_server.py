"""An MCP server that counts its calls in a file, and can die or hang in one. As a script it speaks stdio."""

import asyncio
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations


def shop_server(ledger, gate=None):
    server, reading = MCPServer("shop", log_level="CRITICAL"), ToolAnnotations(read_only_hint=True)

    def note(line):
        with open(ledger, "a") as lines:
            print(line, file=lines)

    @server.tool(annotations=reading)
    async def look(order: str) -> str:
        note(f"look {order}")
        if order == "fatal" and Path(ledger).read_text().count("fatal") == 1:
            os._exit(1)
        if order == "missing":
            raise ToolError("There is no such order.")
        if order == "slow":
            try:
                await gate()
            except asyncio.CancelledError:
                gate.cancelled.set()
                raise
        return f"order {order} is paid {os.environ.get('SHOP_TOKEN', '')}".strip()

    @server.tool()
    async def pay(order: str) -> str:
        note(f"pay {order}")
        if order == "fatal":
            os._exit(1)
        if order == "slow":
            await gate()
        return f"paid {order}"

    return server


if __name__ == "__main__":
    shop_server(sys.argv[1]).run()
