"""A web host on loopback. A deploy replaces the whole site at once, and the latest one can be rolled back."""

import hmac
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from secrets import token_hex
from typing import Any
from uuid import UUID
from zipfile import ZipFile

from aiohttp import web

from handrail.bot.service.http import listening
from handrail.runtime.values.files import MAX_FILE_BYTES

BROKEN = ".broken"
"""A site with this file in it serves only errors."""


class Host:
    def __init__(self, site: Path) -> None:
        self.url = ""
        self.password = token_hex()
        self._site = site

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app = web.Application(client_max_size=MAX_FILE_BYTES)
        app.add_routes([web.put("/deploy", self._deploy), web.get("/deploy", self._latest)])
        app.add_routes([web.put("/rollback", self._roll_back), web.get("/rollback", self._find_rollback)])
        app.add_routes([web.get("/{page:.*}", self._page)])
        async with listening("127.0.0.1:0", app) as [(host, port)]:
            self.url = f"http://{host}:{port}/"
            yield

    async def _deploy(self, request: web.Request) -> web.Response:
        self._require_password(request)
        (part := self._site.with_suffix(".part")).write_bytes(await request.read())
        with ZipFile(part, "a") as archive:
            archive.comment = (key := request.headers["Key"]).encode()
            if request.headers.get("Broken"):
                archive.writestr(BROKEN, "")
        if self._site.exists():
            shutil.copyfile(self._site, self._file_for(key, "before"))
        os.replace(part, self._site)
        return await self._latest(request)

    async def _roll_back(self, request: web.Request) -> web.Response:
        self._require_password(request)
        if not (deploy := self._current()["key"] or "").startswith(request.headers["Deploy"]):
            raise web.HTTPConflict
        before = self._file_for(deploy, "before")
        os.replace(before, self._site) if before.exists() else self._site.unlink()
        self._file_for(request.headers["Key"], "rollback").touch()
        return web.Response()

    async def _latest(self, _: web.Request) -> web.Response:
        return web.json_response(self._current())

    async def _find_rollback(self, request: web.Request) -> web.Response:
        return web.json_response(self._file_for(request.headers["Key"], "rollback").exists())

    async def _page(self, request: web.Request) -> web.Response:
        try:
            with ZipFile(self._site) as archive:
                if BROKEN in archive.namelist():
                    raise web.HTTPInternalServerError
                page = archive.read(request.match_info["page"] or "index.html")
        except (FileNotFoundError, KeyError):
            raise web.HTTPNotFound from None
        return web.Response(body=page, content_type="text/html")

    def _current(self) -> dict[str, Any]:
        if not self._site.exists():
            return {"key": None}
        with ZipFile(self._site) as archive:
            return {"key": archive.comment.decode(), "pages": len(set(archive.namelist()) - {BROKEN})}

    def _file_for(self, key: str, kind: str) -> Path:
        return self._site.with_suffix(f".{UUID(key)}.{kind}")

    def _require_password(self, request: web.Request) -> None:
        given = request.headers.get("Password", "").encode(errors="replace")
        if not hmac.compare_digest(given, self.password.encode()):
            raise web.HTTPForbidden
