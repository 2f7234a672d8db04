"""A stock Firefox, driven over WebDriver BiDi. Playwright needs a build of its own, which Debian does not have."""

import asyncio
import json
import re
import shutil
from contextlib import asynccontextmanager

import aiohttp


class FirefoxError(Exception):
    pass


class FirefoxPage:
    """One tab, with the two methods of Playwright's page that the tests of both browsers use."""

    def __init__(self, socket):
        self._socket = socket
        self._sent = 0
        self._tab = None

    async def open(self):
        await self._command("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
        self._tab = (await self._command("browsingContext.create", type="tab"))["context"]
        return self

    async def goto(self, url):
        await self._command("browsingContext.navigate", context=self._tab, url=url, wait="complete")

    async def evaluate(self, expression):
        how = {"target": {"context": self._tab}, "awaitPromise": False, "userActivation": True}
        outcome = await self._command("script.evaluate", expression=expression, **how)
        if outcome["type"] == "exception":
            raise FirefoxError(outcome["exceptionDetails"]["text"])
        return outcome["result"].get("value")

    async def cookies(self):
        return (await self._command("storage.getCookies"))["cookies"]

    async def _command(self, method, **params):
        self._sent += 1
        await self._socket.send_json({"id": self._sent, "method": method, "params": params})
        while (answer := await self._socket.receive_json()).get("id") != self._sent:
            pass
        if answer["type"] == "error":
            raise FirefoxError(f"{method}: {answer['message']}")
        return answer["result"]


@asynccontextmanager
async def firefox_page(profile):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "These tests need firefox-esr or firefox on PATH"
    # With no name look-ups, its background services reach nothing.
    preferences = {"network.dns.disabled": True, "intl.accept_languages": "en"}
    profile.mkdir()
    (profile / "user.js").write_text("".join(f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in preferences.items()))
    arguments = ("--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0")
    output = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(program, *arguments, **output)
    try:
        said = await process.stdout.readuntil(b"BiDi listening on ") + await process.stdout.readline()
        address = re.findall(r"ws://\S+", said.decode())[-1]
        async with aiohttp.ClientSession() as client, client.ws_connect(f"{address}/session") as socket:
            yield await FirefoxPage(socket).open()
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()
