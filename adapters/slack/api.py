"""Slack's Web API: each call made once, each failure a `PlatformError`."""

import logging
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from handrail.adapters.errors import ChatGone, FileTooLarge, PlatformError, Refused, Unavailable, Uncertain
from handrail.adapters.messages import Attachment
from handrail.adapters.shared.retry import Obstructed, SettingRefused
from handrail.adapters.slack.errors import TOKEN_ADVICE, NotInChannel, translate
from handrail.adapters.slack.inbound import Identity
from handrail.network.aiohttp_client import client_session
from handrail.text import scrub

logger = logging.getLogger(__name__)

TIMEOUT = aiohttp.ClientTimeout(total=120, connect=10, sock_read=30)
PAGE_SIZE = 200
CHANNELS_A_PAGE = 999
MOST_PAGES_OF_CHANNELS = 5
MOST_WARNINGS_LOGGED = 50
SOCKET_MODE_OFF = (
    "Socket Mode is not turned on for this Slack app, so no message arrives. "
    "Turn it on at https://api.slack.com/apps, under Socket Mode."
)

_NEEDS_NO_LOG = re.compile("charset|already_in_channel|Socket Mode is not turned on")

Result = TypeVar("Result")


class WebApi:
    def __init__(self, bot_token: str, api_url: str) -> None:
        # By default the SDK sends a call again after a dropped connection, which can post twice.
        self.client = AsyncWebClient(bot_token, base_url=api_url, retry_handlers=[])
        self.client.proxy = None  # The SDK has taken one from the environment, with no regard for NO_PROXY.
        self._direct_channels: dict[str, str] = {}
        self._warned_of: set[str] = set()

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
            answer = await method(**arguments)
            if isinstance(answer, AsyncSlackResponse):
                self._log_warnings(answer)
            return answer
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

    async def as_member(self, channel: str, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """Make the attempt. If the bot is not in the channel, join it and make the attempt again."""
        try:
            return await attempt()
        except NotInChannel as error:
            try:
                await self.prepare(self.client.conversations_join, channel=channel)
            except (Refused, ChatGone):  # The channel is private, or the app lacks channels:join.
                raise error from None
        return await attempt()

    async def identify(self) -> Identity:
        answer = await self.prepare(self.client.auth_test)
        if not answer.get("bot_id"):
            raise SettingRefused(f"slack.bot_token is not a bot's token. {TOKEN_ADVICE['bot_token']}")
        return Identity(
            answer["user_id"], answer["bot_id"], answer.get("team_id") or "", answer.get("enterprise_id") or ""
        )

    async def socket_url(self, app_token: str) -> str:
        opened = await self.prepare(self.client.apps_connections_open, token_setting="app_token", app_token=app_token)
        # Slack still gives a URL, and a socket opens there, but nothing is ever sent on it.
        if any("Socket Mode is not turned on" in warning for warning in _warnings(opened)):
            raise Obstructed(SOCKET_MODE_OFF)
        return str(opened["url"])

    async def token_mismatch(self, app_token: str) -> str | None:
        """Says so if the two tokens are of different apps. Without users:read, Slack does not give the bot's app."""
        if not (named := re.match(r"xapp-\d+-(A[A-Z0-9]+)-", app_token)):
            return None
        try:
            answer = await self.prepare(self.client.bots_info, bot=(await self.identify()).bot_id)
        except PlatformError:
            return None
        if (bots_app := (answer["bot"] or {}).get("app_id")) in (None, named[1]):
            return None
        return (
            f"slack.app_token is of the app {named[1]}, and slack.bot_token of {bots_app}, so what people send the "
            f"bot does not arrive. Copy both from https://api.slack.com/apps/{bots_app}."
        )

    async def channel(self, native_id: str) -> str:
        """A user's id becomes that of their DM with the bot, which edits and look-ups need."""
        if native_id.startswith(("U", "W")) and native_id not in self._direct_channels:
            opened = await self.prepare(self.client.conversations_open, users=native_id)
            self._direct_channels[native_id] = opened["channel"]["id"]
        return self._direct_channels.get(native_id, native_id)

    async def conversation(self, channel: str) -> dict[str, Any]:
        return dict((await self.prepare(self.client.conversations_info, channel=channel))["channel"] or {})

    async def channels_of(self, user: str, *, only_public: bool = False) -> list[str]:
        """The channels and group messages that a user is in, except the private ones that the bot is not in."""
        types = "public_channel" if only_public else "public_channel,private_channel,mpim"
        query = {"user": user, "types": types, "limit": CHANNELS_A_PAGE}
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
            raise (FileTooLarge if status == 413 else Unavailable)(f"Slack answered HTTP {status} to a file upload.")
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
                page = await self.as_member(channel, partial(self.prepare, method, **query))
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

    def _log_warnings(self, answer: AsyncSlackResponse) -> None:
        """Each is logged once. A call that worked may still say that a text was cut, or that a method is to go."""
        for warning in _warnings(answer):
            line = f"Slack warns about {answer.api_url.rpartition('/')[2]}: {warning[:300]}"
            is_new = line not in self._warned_of and len(self._warned_of) < MOST_WARNINGS_LOGGED
            if is_new and not _NEEDS_NO_LOG.search(warning):
                self._warned_of.add(line)
                logger.warning("%s", line)


def _warnings(answer: AsyncSlackResponse) -> list[str]:
    data = answer.data if isinstance(answer.data, dict) else {}
    metadata = data.get("response_metadata") or {}
    found = [
        *(metadata.get("messages") or ()),
        *(metadata.get("warnings") or ()),
        *(data.get("warning") or "").split(","),
    ]
    return [str(each) for each in found if each]
