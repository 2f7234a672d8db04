"""What a run has going in this process that cancelling does not end at once. It outlasts an execution."""

import asyncio
from collections.abc import Callable

from handrail.storage.records.runs import Going


class InFlight:
    def __init__(self) -> None:
        self._going: dict[object, tuple[str, str]] = {}
        self._quiet = asyncio.Event()
        self._quiet.set()

    def begin(self, name: str, kind: str) -> Callable[..., None]:
        """Returns what to call when it has ended."""
        token = object()
        self._going[token] = (name, kind)
        self._quiet.clear()

        def end(*_: object) -> None:
            del self._going[token]
            if not self._going:
                self._quiet.set()

        return end

    def going(self) -> list[Going]:
        """Each name once, as what it first was: an action's thread is the action."""
        kinds: dict[str, str] = {}
        for name, kind in self._going.values():
            kinds.setdefault(name, kind)
        return [Going(name=name, kind=kind) for name, kind in kinds.items()]

    async def quiet(self) -> None:
        while self._going:
            await self._quiet.wait()
