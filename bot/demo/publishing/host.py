"""A web host on loopback. A deploy replaces the whole site at once."""

import hmac
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from secrets import token_hex
from zipfile import ZipFile

from aiohttp import web

from handrail.bot.service.http import listening
from handrail.runtime.values.files import MAX_FILE_BYTES


class Host:
    def __init__(self, site: Path) -> None:
        self.url = ""
        self.password = token_hex()
        self._site = site

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app = web.Application(client_max_size=MAX_FILE_BYTES)
        app.add_routes(
            [web.put("/deploy", self._deploy), web.get("/deploy", self._latest), web.get("/{page:.*}", self._page)]
        )
        async with listening("127.0.0.1:0", app) as [(host, port)]:
            self.url = f"http://{host}:{port}/"
            yield

    async def _deploy(self, request: web.Request) -> web.Response:
        if not hmac.compare_digest(
            request.headers.get("Password", "").encode(errors="replace"), self.password.encode()
        ):
            raise web.HTTPForbidden
        (part := self._site.with_suffix(".part")).write_bytes(await request.read())
        with ZipFile(part, "a") as archive:
            archive.comment = request.headers["Key"].encode()
        os.replace(part, self._site)
        return await self._latest(request)

    async def _latest(self, _: web.Request) -> web.Response:
        if not self._site.exists():
            return web.json_response({"key": None})
        with ZipFile(self._site) as archive:
            return web.json_response({"key": archive.comment.decode(), "pages": len(archive.namelist())})

    async def _page(self, request: web.Request) -> web.Response:
        try:
            with ZipFile(self._site) as archive:
                page = archive.read(request.match_info["page"] or "index.html")
        except (FileNotFoundError, KeyError):
            raise web.HTTPNotFound from None
        return web.Response(body=page, content_type="text/html")
