"""Telegram's Bot API: each call made once, each failure a `PlatformError`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from telegram import Bot
from telegram.request import HTTPXRequest

from handrail.adapters.errors import PlatformError, Refused, Unavailable, Uncertain
from handrail.adapters.messages import Upload
from handrail.adapters.shared.downloads import UNCOMPRESSED, check_complete, check_size, read_capped
from handrail.adapters.shared.redaction import Redactor
from handrail.adapters.telegram.errors import FILE_GONE, HttpFailure, translate
from handrail.adapters.telegram.inbound import UPDATE_KINDS
from handrail.network import httpx_client

READ_TIMEOUT = 20.0
DOWNLOAD_TIMEOUT = 120.0

_LOGGERS_THAT_QUOTE_THE_TOKEN = ("httpx", "httpcore.http11", "telegram.Bot", "telegram.request.BaseRequest")

Result = TypeVar("Result")


class _Transport(HTTPXRequest):
    async def do_request(self, *arguments: Any, **options: Any) -> tuple[int, bytes]:
        status, body = await super().do_request(*arguments, **options)
        if status in {413, 429} or status >= 500:
            raise HttpFailure(status, body)
        return status, body

    async def fetch(self, url: str) -> bytes:
        """The SDK's own download reads a body of any size into memory."""
        async with asyncio.timeout(DOWNLOAD_TIMEOUT), self._client.stream("GET", url, headers=UNCOMPRESSED) as response:
            if response.status_code in {404, 410}:
                raise Refused(FILE_GONE)
            body = await read_capped(response.aiter_bytes())
        if response.status_code != 200:
            raise HttpFailure(response.status_code, body)
        return body


class _Bot(Bot):
    async def get_raw_updates(self, *, offset: int | None, wait: int) -> Any:
        """`get_updates` parses the batch as a whole, so one bad update would block all the others for good."""
        query = {"offset": offset, "timeout": wait, "allowed_updates": UPDATE_KINDS}
        return await self._post("getUpdates", query, read_timeout=wait + READ_TIMEOUT)

    async def get_raw_file(self, *, file_id: str) -> Any:
        """`get_file` looks for the answer's path on this machine. Telegram answers once it has fetched the file."""
        return await self._post("getFile", {"file_id": file_id}, read_timeout=DOWNLOAD_TIMEOUT)


class BotApi:
    def __init__(self, token: str, api_url: str, webhook_secret: str | None) -> None:
        # This comes first, because the SDK logs its URL when it is constructed. The part before the colon is public.
        self._redactor = Redactor([token.partition(":")[2], webhook_secret], loggers=_LOGGERS_THAT_QUOTE_THE_TOKEN)
        self._transport = _Transport(
            read_timeout=READ_TIMEOUT,
            write_timeout=READ_TIMEOUT,
            connect_timeout=10,
            media_write_timeout=120,
            httpx_kwargs={"transport": httpx_client.transport(httpx)},
        )
        root = api_url.rstrip("/")
        self.bot = _Bot(
            token,
            base_url=f"{root}/bot",
            base_file_url=f"{root}/file/bot",
            request=self._transport,
            get_updates_request=self._transport,
        )

    async def call(self, method: Callable[..., Awaitable[Result]], /, **arguments: Any) -> Result:
        try:
            return await method(**arguments)
        except PlatformError:
            raise
        except Exception as error:
            failure = translate(error, self._redactor.redact(str(error)))
        # Raised out here so that the original, whose request has the token in its URL, is not chained to it.
        raise failure

    async def download(self, upload: Upload) -> bytes:
        check_size(upload.size)
        try:
            file = await self.call(self.bot.get_raw_file, file_id=upload.handle)
            path, size = file.get("file_path"), file.get("file_size") or upload.size
            check_size(size)
            if not path:
                raise Refused(FILE_GONE)
            if path.startswith("/"):
                raise Refused("The server at telegram.api_url keeps files on its own disk. Run it without --local.")
            content = await self.call(self._transport.fetch, url=f"{self.bot.base_file_url}/{quote(path)}")
        except Uncertain as error:
            # A download posts nothing, so it is safe to retry.
            raise Unavailable(str(error)) from None
        check_complete(content, size, "Telegram")
        return content

    async def close(self) -> None:
        await self._transport.shutdown()
        self._redactor.detach()
