import asyncio


class Gate:
    """A step that lasts until the test opens it, and counts its calls."""

    def __init__(self):
        self.calls = 0
        self.reached = asyncio.Event()
        self.opened = asyncio.Event()

    async def __call__(self, *result):
        self.calls += 1
        self.reached.set()
        await self.opened.wait()
        return result[0] if result else None

    def open(self):
        self.opened.set()
