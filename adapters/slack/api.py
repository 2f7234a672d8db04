"""Slack's Web API: each call made once, each failure a `PlatformError`."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient

from handrail.adapters.errors import ChatGone, PlatformError, Refused, Unavailable, Uncertain
from handrail.adapters.messages import Attachment
from handrail.adapters.shared.retry import SettingRefused
from handrail.adapters.slack.errors import TOKEN_ADVICE, translate
from handrail.adapters.slack.inbound import Identity
from handrail.network.aiohttp_client import client_session
from handrail.text import scrub

TIMEOUT = aiohttp.ClientTimeout(total=120, connect=10, sock_read=30)
PAGE_SIZE = 200
CHANNELS_A_PAGE = 999
MOST_PAGES_OF_CHANNELS = 5

Result = TypeVar("Result")


class WebApi:
    def __init__(self, bot_token: str, api_url: str) -> None:
        # By default the SDK sends a call again after a dropped connection, which can post twice.
        self.client = AsyncWebClient(bot_token, base_url=api_url, retry_handlers=[])
        self.client.proxy = None  # The SDK has taken one from the environment, with no regard for NO_PROXY.
        self._direct_channels: dict[str, str] = {}

    def session(self) -> aiohttp.ClientSession:
        """The session is opened on first use, because it needs a running event loop."""
        if self.client.session is None:
            self.client.session = client_session(timeout=TIMEOUT, either_scheme=True)
        return self.client.session

    async def close(self) -> None:
        if self.client.session is not None:
            await self.client.session.close()

    async def call(
        self, method: Callable[..., Awaitable[Result]], /, *, token_setting: str = "bot_token", **arguments: Any
    ) -> Result:
        self.session()
        try:
            return await method(**arguments)
        except PlatformError:
            raise
        except Exception as error:
            failure = translate(error, token_setting)
        # Raised out here so that the original, which holds the request's headers, is not chained to it.
        raise failure

    async def prepare(self, method: Callable[..., Awaitable[Result]], /, **arguments: Any) -> Result:
        """Make a call that posts nothing, so that an uncertain outcome is safe to retry."""
        try:
            return await self.call(method, **arguments)
        except Uncertain as error:
            raise Unavailable(str(error)) from None

    async def identify(self) -> Identity:
        answer = await self.prepare(self.client.auth_test)
        if not answer.get("bot_id"):
            raise SettingRefused(f"slack.bot_token is not a bot's token. {TOKEN_ADVICE['bot_token']}")
        return Identity(
            answer["user_id"], answer["bot_id"], answer.get("team_id") or "", answer.get("enterprise_id") or ""
        )

    async def channel(self, native_id: str) -> str:
        """A user's id becomes that of their DM with the bot, which edits and look-ups need."""
        if native_id.startswith(("U", "W")) and native_id not in self._direct_channels:
            opened = await self.prepare(self.client.conversations_open, users=native_id)
            self._direct_channels[native_id] = opened["channel"]["id"]
        return self._direct_channels.get(native_id, native_id)

    async def channels_of(self, user: str) -> list[str]:
        """The channels and group messages that a user is in, except the private ones that the bot is not in."""
        query = {"user": user, "types": "public_channel,private_channel,mpim", "limit": CHANNELS_A_PAGE}
        channels: list[str] = []
        for _ in range(MOST_PAGES_OF_CHANNELS):
            page = await self.prepare(self.client.users_conversations, **query)
            channels += [channel["id"] for channel in page["channels"]]
            query["cursor"] = (page["response_metadata"] or {}).get("next_cursor")
            if not query["cursor"]:
                break
        return channels

    async def upload(self, file: Attachment, *, channel: str, thread: str, blocks: list[dict[str, Any]]) -> None:
        """Upload step by step instead of with `files_upload_v2`, because only the last step can post anything."""
        name = scrub(file.name).strip() or "file"
        slot = await self.prepare(self.client.files_getUploadURLExternal, filename=name, length=len(file.content))
        if (status := await self.prepare(self._post_bytes, url=slot["upload_url"], content=file.content)) != 200:
            raise (Refused if status == 413 else Unavailable)(f"Slack answered HTTP {status} to a file upload.")
        await self.call(
            self.client.files_completeUploadExternal,
            files=[{"id": slot["file_id"], "title": name}],
            channel_id=channel,
            thread_ts=thread or None,
            blocks=blocks or None,
        )

    async def search(
        self, matches: Callable[[dict[str, Any]], bool], *, channel: str, thread: str, oldest: float
    ) -> str | None:
        """The `ts` of a matching message in a thread, or at the top level of a channel as far back as `oldest`.

        A channel's newest page is searched in any case, since `oldest` is by this machine's clock.
        """
        method = self.client.conversations_replies if thread else self.client.conversations_history
        query = {"channel": channel, "limit": PAGE_SIZE, "include_all_metadata": True}
        if thread:
            query["ts"] = thread
        while True:
            try:
                page = await self.prepare(method, **query)
            except ChatGone as error:
                # The bot may post in public channels that it cannot read.
                raise Refused(str(error)) from None
            if found := next(filter(matches, page["messages"]), None):
                return str(found["ts"])
            query["cursor"] = (page["response_metadata"] or {}).get("next_cursor")
            if not query["cursor"] or (not thread and any(float(each["ts"]) < oldest for each in page["messages"])):
                return None

    async def _post_bytes(self, url: str, content: bytes) -> int:
        async with self.session().post(url, data=content) as response:
            return response.status
