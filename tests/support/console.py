"""A browser of the console, without scripts."""

import html
import re
from dataclasses import dataclass

import aiohttp
import pytest

from handrail import Budget, Run
from handrail.bot.access import tokens
from tests.support.chats import MEMBER, chat_fixture

TOKEN = "ci-0123456789abcdef"
MARKUP = "<script>document.title = 'ran'</script><b>bold</b>"

chat = chat_fixture("telegram")


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes
    path: str

    @property
    def html(self):
        return self.body.decode()

    def section(self, name):
        """Its text, or None if the page has no such section."""
        found = re.search(rf'<section id="{name}".*?</section>', self.html, re.DOTALL)
        return found and " ".join(html.unescape(re.sub("<[^>]*>", " ", found[0])).split())

    def links(self, pattern):
        found = map(html.unescape, re.findall('href="/console([^"]*)"', self.html))
        return [link for link in found if re.search(pattern, link)]

    @property
    def runs(self):
        return re.findall(r'<li id="runs-(R\d+)"', self.html)


class Browser:
    """Keeps cookies, and runs no script."""

    def __init__(self, site):
        self.site = site
        self.session = aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))

    async def get(self, path, method="GET", **how):
        async with self.session.request(method, await self.site.url(path), **how) as response:
            return Answer(response.status, response.headers, await response.read(), response.url.path)

    async def post(self, path, **how):
        return await self.get(path, "POST", **how)


class Site:
    def __init__(self, chat):
        chat.settings["http"] = {"listen": "127.0.0.1:0", "tokens": {"ci": TOKEN}}
        self.chat = chat
        self.browsers = []
        self.origin = None

    async def url(self, path, root="/console"):
        await self.chat.start()
        [(host, port)] = self.chat.service.addresses
        return (self.origin or f"http://{host}:{port}") + root + path

    async def link(self, person):
        await self.chat.start()
        who, now = self.chat.fake.person(person), self.chat.clock.now()
        secret = await self.chat.store.write(lambda tx: tokens.issue(tx, tokens.Purpose.SIGN_IN, who, now))
        return f"/sign-in?pass={secret}"

    def browser(self):
        self.browsers.append(Browser(self))
        return self.browsers[-1]

    async def signed_in(self, person):
        await (browser := self.browser()).post(await self.link(person))
        return browser

    async def run(self, task, by=MEMBER, **inputs):
        await self.chat.start()
        return await self.chat.settle(await self.chat.runtime.start(task, inputs, actor=self.chat.fake.person(by)))

    async def report(self, path="", **fields):
        how = {"json": fields, "headers": {"Authorization": f"Bearer {TOKEN}"}, "raise_for_status": True}
        async with aiohttp.request("POST", await self.url(path, "/v1/reports"), **how):
            pass


@pytest.fixture
async def site(app, chat):
    async def read_order():
        return {"version": 7}

    async def pay(action):
        return {"id": "re_81"}

    async def is_paid():
        return True

    @app.task("Refund {order}", budget=Budget(steps=20))
    async def refund(run: Run, order: str = "A-17", note: str = "Arrived broken") -> str:
        run.plan("order", "approve", "pay", "confirm")
        await run.observe("order", read_order, version_of=lambda seen: seen["version"])
        form = await run.save("退款 form.html", f"<h1>{order}</h1>")
        await run.review("approve", {"note": note, "form": form}, by="finance")
        await run.act("pay", pay)
        await run.verify("confirm", is_paid)
        return "Refunded"

    @app.task("Count to {steps}")
    async def count(run: Run, steps: int = 0) -> None:
        for number in range(steps):
            await run.step(f"step {number}", is_paid)
        await run.wait_for("more")
        await run.step("one more", is_paid)

    site = Site(chat)
    yield site
    for browser in site.browsers:
        await browser.session.close()
