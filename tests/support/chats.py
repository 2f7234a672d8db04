"""The whole service behind a fake Slack or Telegram, reached through the real SDKs."""

from contextlib import AsyncExitStack
from unittest.mock import AsyncMock

import pytest

from handrail.bot.delivery.order import Order
from handrail.bot.delivery.rate_limit import RateLimiter
from handrail.bot.delivery.relay import Relay
from handrail.bot.service.process import serving
from handrail.bot.settings.schema import Guests, Settings
from handrail.runtime.app import tasks_of
from handrail.storage.store import Store
from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram

FAKES = {"slack": FakeSlack, "telegram": FakeTelegram}
SLOW_TELEGRAM = pytest.param("telegram", marks=pytest.mark.slow)
"""The main suite runs a test for both platforms on Slack, and the slow suite repeats it on Telegram."""
MEMBER, COLLEAGUE, OPERATOR, FINANCE, STRANGER = 1, 2, 3, 4, 9
GUEST, OTHER_GUEST = 11, 12
NO_GUEST_LIMITS = dict.fromkeys(Guests.model_fields.keys() - {"platforms", "runs_at_once"}, 100_000)


class Chat:
    """The whole service, through the real SDK, against a fake platform. It starts when it is first spoken to."""

    def __init__(self, fake, app, database, clock):
        self.fake = fake
        self.clock = clock
        self.group = fake.group(1)
        self.supervised = False
        self.settings = {
            fake.platform: fake.settings(),
            "roles": {
                "member": [fake.person(MEMBER), fake.person(COLLEAGUE)],
                "operator": [fake.person(OPERATOR)],
                "finance": [fake.person(FINANCE)],
            },
        }
        self.service = None
        self._app = app
        self._database = database
        self._stack = AsyncExitStack()

    @property
    def runtime(self):
        return self.service.runtime

    def admit_guests(self, **limits):
        """Before it starts: make every stranger a guest, and the group the operators' channel."""
        guests = {"platforms": [self.fake.platform], **limits}
        self.settings |= {"guests": guests, "channels": {"operator": self.group}}
        self.fake.join(self.group, OPERATOR)

    async def start(self):
        if not self.service:
            self.store = await self._stack.enter_async_context(Store.open(self._database))
            running = serving(
                self.store, self.clock, Settings(**self.settings), tasks_of(self._app), supervised=self.supervised
            )
            self.service = await self._stack.enter_async_context(running)

    async def stop(self):
        self.service = None
        await self._stack.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    async def send(self, text, **how):
        """Returns once the message is stored."""
        await self.start()
        said = await self.fake.say(text, **how)
        await self.fake.acknowledged(said)
        return said

    async def posts_after(self, doing):
        before = len(self.fake.posts)
        await doing
        await self.service.catch_up()
        return self.fake.posts[before:]

    async def say(self, text, **how):
        """Everything that the bot posts in return."""
        return await self.posts_after(self.send(text, **how))

    async def ask(self, text, **how):
        """The text of the one reply."""
        [reply] = await self.say(text, **how)
        return reply.text

    async def press(self, post, label, **how):
        async def pressing():
            await self.fake.acknowledged(await self.fake.press(post, label, **how))

        return await self.posts_after(pressing())

    def modal(self, person=MEMBER):
        """The modal that the person's last press or slash command opened, or None. Only Slack has them."""
        return self.fake.open_modal(person) if self.fake.platform == "slack" else None

    async def submit(self, modal, values=None):
        """Fill in a modal, by each field's label or name. If it is turned down, it stays open with `errors`."""

        async def submitting():
            await self.fake.acknowledged(await self.fake.submit(modal, values))

        return await self.posts_after(submitting())

    async def redeliver(self, said):
        """Everything that the bot posts when it is sent something again, such as `modal.submitted`."""

        async def redelivering():
            await self.fake.redeliver(said)
            await self.fake.acknowledged(said)

        return await self.posts_after(redelivering())

    async def settle(self, *runs):
        """Wait until these have ended or parked, and the chat has been told."""
        await self.service.catch_up()
        statuses = [await self.runtime.wait(run) for run in runs]
        await self.service.catch_up()
        return statuses[-1]

    async def run(self, command, **how):
        """Start a run, and give all that was posted by the time it ended or parked. The first is its card."""

        async def running():
            await self.say(f"run {command}", **how)
            await self.settle((await self.runtime.runs())[0].id)

        return await self.posts_after(running())

    async def begin(self, command, gate, **how):
        """Start a run, and give its card once it is inside this step."""
        [card] = await self.say(f"run {command}", **how)
        await gate.reached.wait()
        return card


def chat_fixture(*platforms, paced=False):
    @pytest.fixture(params=platforms)
    async def fixture(request, app, database, clock, monkeypatch):
        if not paced:  # the test clock stands still, so a budget would never refill
            monkeypatch.setattr(RateLimiter, "delay", lambda *_, **__: 0)
            # Or whether a quick run has a card would be left to chance.
            monkeypatch.setattr(Order, "_is_needless_card", AsyncMock(return_value=False))
            monkeypatch.setattr(Relay, "_waits_for_news", lambda *_: False)
        async with FAKES[request.param](now=clock.now, rate_limits=paced) as fake:
            chat = Chat(fake, app, database, clock)
            yield chat
            await chat.stop()

    return fixture


chat = chat_fixture("slack", SLOW_TELEGRAM)
paced_chat = chat_fixture("slack", SLOW_TELEGRAM, paced=True)
slack = chat_fixture("slack")
telegram = chat_fixture("telegram")
