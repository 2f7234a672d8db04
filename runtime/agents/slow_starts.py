"""Remembers from one run to the next which MCP servers hang as they start, so that only one run waits for each."""

import asyncio
import contextvars
from contextlib import suppress

from handrail.runtime.agents.engine import Body
from handrail.runtime.agents.servers import Server, ServerDown
from handrail.runtime.base.clock import Clock

SHORTEST_WAIT = 10.0
PAUSE = 60.0
"""The seconds between two tries of a server that is still down."""


class SlowStarts:
    def __init__(self) -> None:
        self._waits: dict[str, float] = {}
        self._tries: dict[str, asyncio.Task[None]] = {}

    def wait_for(self, server: Server) -> float:
        """Returns how long a run waits for the server's tools. One that is slow but sound has earned more."""
        return max(SHORTEST_WAIT, self._waits.get(server.name, 0))

    async def ask(self, server: Server, request: Body) -> object:
        if self._is_being_tried(server):
            down = ServerDown(f"the MCP server “{server.name}” did not start in time, and is still being tried")
            down.timed_out = True
            raise down
        return await server.ask(request)

    def note_timeout(self, server: Server, clock: Clock) -> None:
        if not self._is_being_tried(server):
            trying = self._try_until_it_answers(server.again(), clock)
            self._tries[server.name] = asyncio.create_task(trying, context=contextvars.Context())  # it outlives the run

    def _is_being_tried(self, server: Server) -> bool:
        return server.name in self._tries and not self._tries[server.name].done()

    async def _try_until_it_answers(self, server: Server, clock: Clock) -> None:
        """Here the server gets all the time that its own settings give it, as for a first download."""
        while True:
            began = clock.now()
            try:
                with suppress(ServerDown):
                    await server.ask(server.toolset.list_tools)
                    self._waits[server.name] = 2 * (clock.now() - began)
                    return
            finally:
                await server.disconnect()
            await clock.sleep(PAUSE)
