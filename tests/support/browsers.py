"""Real browsers for the console, and a TLS proxy on loopback to put in front of it."""

import asyncio
import json
import shutil
import ssl
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import aiohttp
import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import Error as PlaywrightError
from playwright.async_api import async_playwright, expect

from tests.support.chats import MEMBER
from tests.support.firefox import FirefoxError, firefox_page

PHONE = {"width": 360, "height": 640}
PATIENCE = 20
expect.set_options(timeout=PATIENCE * 1000)

NO_BACKGROUND_NETWORKING = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@asynccontextmanager
async def _chromium():
    program = shutil.which("chromium")
    assert program, "These tests need chromium on PATH"
    how = {"args": NO_BACKGROUND_NETWORKING, "ignore_default_args": ["--disable-back-forward-cache"]}
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, **how)
        yield browser
        await browser.close()


@pytest.fixture
async def chromium():
    async with _chromium() as browser:
        yield browser


@pytest.fixture(params=["chromium", "firefox"])
async def any_page(request, tmp_path):
    """A page in each browser. It has `goto`, `evaluate` and `cookies`."""
    if request.param == "firefox":
        async with firefox_page(tmp_path / "profile") as page:
            yield page
    else:
        async with _chromium() as browser:
            page = await new_page(browser)
            yield SimpleNamespace(goto=page.goto, evaluate=page.evaluate, cookies=page.context.cookies)


async def new_page(browser, **options):
    context = await browser.new_context(**{"viewport": PHONE, "locale": "en", "ignore_https_errors": True} | options)
    return await context.new_page()


async def until(page, condition):
    """Waits for an expression to be true, whichever documents the page goes through meanwhile."""
    async with asyncio.timeout(PATIENCE):
        while True:
            with suppress(PlaywrightError, FirefoxError):
                if await page.evaluate(f"document.readyState === 'complete' && Boolean({condition})"):
                    return
            await asyncio.sleep(0.05)


async def shows(page, text):
    await until(page, f"document.body.innerText.includes({json.dumps(text)})")


async def click(page, selector):
    await page.evaluate(f"document.querySelector({json.dumps(selector)}).click()")


async def sign_in(page, site, person):
    await page.goto(await site.url(await site.link(person)))
    await click(page, "button.primary")
    await until(page, "!location.pathname.endsWith('sign-in') && document.querySelector('h1')")


async def signed_in(browser, site, person=MEMBER, **options):
    """Gives a page of Chromium that shows R1."""
    page = await new_page(browser, **options)
    await page.goto(await site.url("/runs/R1"))
    await sign_in(page, site, person)
    assert page.url.endswith("/runs/R1")
    return page


class Proxy:
    """Ends TLS, and passes each request to the console in plain HTTP."""

    def __init__(self, site, client):
        self.site = site
        self.client = client
        self.dropped_headers = set()
        self.before_answering = lambda request: asyncio.sleep(0)
        """It is awaited once the console has answered, so a test can be a slow connection."""

    async def forward(self, request):
        [(host, port)] = self.site.chat.service.addresses
        how = {"headers": request.headers, "data": await request.read() or None, "allow_redirects": False}
        async with self.client.request(request.method, f"http://{host}:{port}{request.raw_path}", **how) as answer:
            headers = [(name, value) for name, value in answer.headers.items() if name not in self.dropped_headers]
            response = web.Response(status=answer.status, headers=headers, body=await answer.read())
        await self.before_answering(request)
        return response


@pytest.fixture
async def proxy(site):
    """From here on, `site.url` leads through the proxy."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(tls)
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as client:
        proxy, app = Proxy(site, client), web.Application()
        app.router.add_route("*", "/{path:.*}", proxy.forward)
        await (server := TestServer(app)).start_server(ssl=tls)
        site.chat.settings["http"]["public_url"] = f"https://127.0.0.1:{server.port}"
        site.origin = site.chat.settings["http"]["public_url"]
        yield proxy
        await server.close()
