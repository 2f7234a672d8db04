"""Spreads a burst of callers over several turns of the event loop, so that it cannot delay a chat's reply."""

import asyncio
from collections import deque


class TurnLimit:
    """Lets so many callers through in each turn, in the order in which they came."""

    def __init__(self, callers: int) -> None:
        self._limit = callers
        self._passed = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def wait(self) -> None:
        loop = asyncio.get_running_loop()
        if self._passed >= self._limit:
            self._waiting.append(turn := loop.create_future())
            await turn
            return
        if not self._passed:
            loop.call_soon(self._next_turn)
        self._passed += 1

    def _next_turn(self) -> None:
        self._passed = 0
        while self._waiting and self._passed < self._limit:
            if not (turn := self._waiting.popleft()).cancelled():
                turn.set_result(None)
                self._passed += 1
        if self._passed:
            asyncio.get_running_loop().call_soon(self._next_turn)
