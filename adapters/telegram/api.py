"""Telegram's Bot API: each call made once, each failure a `PlatformError`."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from telegram import Bot
from telegram.request import HTTPXRequest

from handrail.adapters.redaction import Redactor
from handrail.adapters.telegram.errors import HttpFailure, translate
from handrail.adapters.telegram.inbound import UPDATE_KINDS

READ_TIMEOUT = 20.0

_LOGGERS_THAT_QUOTE_THE_TOKEN = ("httpx", "telegram.Bot", "telegram.request.BaseRequest")

Result = TypeVar("Result")


class _Transport(HTTPXRequest):
    async def do_request(self, *arguments: Any, **options: Any) -> tuple[int, bytes]:
        status, body = await super().do_request(*arguments, **options)
        if status in {413, 429} or status >= 500:
            raise HttpFailure(status, body)
        return status, body


class _Bot(Bot):
    async def get_raw_updates(self, *, offset: int | None, wait: int) -> Any:
        """`get_updates` parses the batch as a whole, so one bad update would block all the others for good."""
        query = {"offset": offset, "timeout": wait, "allowed_updates": UPDATE_KINDS}
        return await self._post("getUpdates", query, read_timeout=wait + READ_TIMEOUT)


class BotApi:
    def __init__(self, token: str, api_url: str, webhook_secret: str | None) -> None:
        # First, because the SDK logs its URL as it is constructed. The part before the colon is the bot's public id.
        self._redactor = Redactor([token.partition(":")[2], webhook_secret], loggers=_LOGGERS_THAT_QUOTE_THE_TOKEN)
        self._transport = _Transport(
            read_timeout=READ_TIMEOUT, write_timeout=READ_TIMEOUT, connect_timeout=10, media_write_timeout=120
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
        except Exception as error:
            failure = translate(error, self._redactor.redact(str(error)))
        # Raised out here so that the original, whose request has the token in its URL, is not chained to it.
        raise failure

    async def close(self) -> None:
        await self._transport.shutdown()
        self._redactor.detach()
