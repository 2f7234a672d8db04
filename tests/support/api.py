"""A client of the HTTP API."""

import re

import aiohttp
import pytest

from tests.support.chats import MEMBER, chat_fixture

TOKENS = {name: f"{name}-0123456789abcdef" for name in ("ci", "other", "admin")}
_PATHS = {}

either = chat_fixture("slack", "telegram")


class Client:
    """Calls the API of a chat's service. An answer is its JSON, with the HTTP status under `http`."""

    def __init__(self, chat, session):
        chat.settings["http"] = {"listen": "127.0.0.1:0", "tokens": TOKENS}
        chat.settings["roles"]["operator"].append("token:admin")
        self.chat = chat
        self.session = session

    async def url(self, path):
        await self.chat.start()
        [(host, port)] = self.chat.service.addresses
        return f"http://{host}:{port}{path}"

    async def call(self, method, path, token="ci", key=None, **request):
        headers = {"Authorization": f"Bearer {TOKENS.get(token, token)}"} if token else {}
        headers |= {"Idempotency-Key": key} if key else {}
        async with self.session.request(method, await self.url(f"/v1{path}"), headers=headers, **request) as response:
            answer = await response.json() | {"http": response.status}
        await self.chat.service.catch_up()
        await self._require_documented(method, f"/v1{path}", response.status)
        return answer

    async def _require_documented(self, method, path, status):
        """Whatever status any test is given must be one that the OpenAPI document lists for that operation."""
        if not _PATHS:
            async with self.session.get(await self.url("/v1/openapi.json")) as response:
                _PATHS.update((await response.json())["paths"])
        template = re.sub(r"(?<=^/v1/)(runs|reports)/[^/]+", r"\1/{run}", path.partition("?")[0])
        if operation := _PATHS.get(template, {}).get(method.lower()):
            assert str(status) in operation["responses"], (method, path, status)

    async def get(self, path, token="ci"):
        return await self.call("GET", path, token)

    async def post(self, path, body=None, **how):
        return await self.call("POST", path, json=body, **how)

    async def start(self, **fields):
        return await self.post("/reports", {"goal": "Deploy 1.4", "for": self.chat.fake.person(MEMBER)} | fields)

    async def report(self, verb, run="R1", **fields):
        return await self.post(f"/reports/{run}/{verb}", fields)


@pytest.fixture
async def script(either):
    async with aiohttp.ClientSession() as session:
        yield Client(either, session)


@pytest.fixture
async def api(telegram):
    async with aiohttp.ClientSession() as session:
        yield Client(telegram, session)
