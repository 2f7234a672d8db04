"""An adapter together with the other end of its platform."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from aiohttp import web
from aiohttp.test_utils import unused_port
from rich.console import Console

from handrail.adapters.messages import Card, Place, Text
from handrail.adapters.slack.adapter import SlackAdapter
from handrail.adapters.telegram.adapter import TelegramAdapter
from handrail.adapters.terminal.adapter import TerminalAdapter
from handrail.testing import ManualClock
from tests.support.fakes.platform import LOOPBACK
from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram
from tests.support.fakes.terminal import FakeTerminal


def card(*paragraphs, **fields):
    return Card(body=tuple(map(Text, paragraphs)), **fields)


class Inbox:
    """Stands in for the bot's `accept`."""

    def __init__(self):
        self.received = []
        self.failures = 0
        self.errors = None
        """If set, whatever arrives is turned down with these."""
        self.open = asyncio.Event()
        self.open.set()
        self.entered = asyncio.Event()
        self._unread = asyncio.Queue()

    async def accept(self, incoming):
        self.entered.set()
        await self.open.wait()
        if self.failures:
            self.failures -= 1
            raise OSError("the disk is full")
        if not self.errors:
            self.received.append(incoming)
            self._unread.put_nowait(incoming)
        return self.errors

    async def next(self):
        return await asyncio.wait_for(self._unread.get(), 30)


class Rig:
    """What the contract needs. `chat` is the people's side: `say`, `press`, `posts`, `person` and `dm`."""

    def __init__(self, adapter, chat):
        self.adapter = adapter
        self.chat = chat
        self.inbox = Inbox()
        self.listener = None

    @property
    def dm(self):
        return Place(self.chat.dm(1))

    def listen(self):
        self.listener = asyncio.create_task(self.adapter.listen(self.inbox.accept))

    async def stop(self):
        if self.listener and self.listener.cancel():
            with suppress(asyncio.CancelledError):
                await self.listener
        await self.adapter.close()

    async def send(self, whole, place=None, *, key="key", **options):
        """Post a card part by part, and return the posts."""
        before = len(self.chat.posts)
        for part in self.adapter.split(whole):
            await self.adapter.send(place or self.dm, part, key=key, **options)
        return self.chat.posts[before:]


class NetworkRig(Rig):
    """A real adapter and SDK against a fake platform, on a clock that the test moves."""

    def __init__(self, adapter_class, fake, clock, port):
        self.clock = clock
        self.base_url = port and f"http://{LOOPBACK}:{port}"
        self._adapter_class = adapter_class
        self._port = port
        self._server = None
        super().__init__(None, fake)

    @property
    def group(self):
        return Place(self.chat.group(1))

    async def build(self, **overrides):
        """Replace the adapter with a new one, as a restart does."""
        if self.adapter:
            await self.stop()
        settings = self.chat.settings(self.base_url) | overrides
        self.adapter = self._adapter_class(**settings, now=self.clock.now, sleep=self.clock.sleep)
        if self._port:
            app = web.Application()
            app.add_routes(self.adapter.routes())
            self._server = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
            await self._server.setup()
            await web.TCPSite(self._server, LOOPBACK, self._port).start()

    async def stop(self):
        await self.stop_server()
        await super().stop()

    async def stop_server(self):
        if server := self._server:
            self._server = None
            await server.cleanup()

    async def hear(self, sending):
        """All that the bot is given for something said or injected."""
        before = len(self.inbox.received)
        await self.chat.acknowledged(await sending)
        return self.inbox.received[before:]

    async def ready(self):
        assert await self.hear(self.chat.say("hello"))

    async def pass_time(self, seconds, *, sleepers=1):
        """Move the clock a second at a time, letting the adapter's loops go back to sleep after each."""
        for _ in range(seconds):
            await self.clock.sleeping(sleepers)
            self.clock.advance(1)
        await self.clock.sleeping(sleepers)


@asynccontextmanager
async def network_rig(adapter_class, fake_class, *, over_http):
    clock = ManualClock()
    async with AsyncExitStack() as stack:
        fake = await stack.enter_async_context(fake_class(now=clock.now))
        fake.retry_pause = 0.005
        rig = NetworkRig(adapter_class, fake, clock, unused_port() if over_http else None)
        await rig.build()
        stack.push_async_callback(rig.stop)
        yield rig


@asynccontextmanager
async def terminal_rig():
    with TemporaryDirectory() as folder:
        screen = FakeTerminal()
        console = Console(file=screen, force_terminal=False)
        rig = Rig(TerminalAdapter(screen.person(1), screen.lines(), console, Path(folder), screen.show_edit), screen)
        try:
            yield rig
        finally:
            await rig.stop()


NETWORK_RIGS = {
    "slack-socket": partial(network_rig, SlackAdapter, FakeSlack, over_http=False),
    "slack-http": partial(network_rig, SlackAdapter, FakeSlack, over_http=True),
    "telegram-polling": partial(network_rig, TelegramAdapter, FakeTelegram, over_http=False),
    "telegram-webhook": partial(network_rig, TelegramAdapter, FakeTelegram, over_http=True),
}
RIGS = {**NETWORK_RIGS, "terminal": terminal_rig}
"""Every adapter. Each value makes an async context manager that gives a `Rig`, not yet listening."""


def rig_fixture(*names):
    @pytest.fixture(params=names)
    async def fixture(request):
        async with RIGS[request.param]() as rig:
            yield rig

    return fixture
