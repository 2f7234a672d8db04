"""Socket Mode.

The SDK's socket client is not used: when a handshake fails it logs the URL with its ticket and tries that same URL
for ever, without telling its caller.
"""

import asyncio
import json
import logging
from contextlib import suppress

import aiohttp
from slack_sdk.socket_mode.response import SocketModeResponse

from handrail.adapters.errors import Unavailable
from handrail.adapters.shared.intake import Intake
from handrail.adapters.shared.retry import Health, network_failure
from handrail.adapters.slack.api import SOCKET_MODE_OFF, WebApi
from handrail.adapters.slack.errors import REACH_ADVICE
from handrail.adapters.slack.inbound import Payload, Receive

logger = logging.getLogger(__name__)

HEARTBEAT = 10.0
HANDSHAKE_TIMEOUT = 15.0
CLOSE_TIMEOUT = 0.5

_ROUTINE_DISCONNECTS = {"warning", "refresh_requested"}
_ADVICE = f"Check that Socket Mode is on in the app's settings. {REACH_ADVICE}"
_ADVICE_BY_REASON = {
    "link_disabled": SOCKET_MODE_OFF,
    "too_many_websockets": "Slack allows an app ten sockets. Stop the other programs that use this app's tokens.",
}

Socket = aiohttp.ClientWebSocketResponse


class SocketMode:
    def __init__(self, api: WebApi, app_token: str, intake: Intake, receive: Receive) -> None:
        self._api = api
        self._app_token = app_token
        self._intake = intake
        self._receive = receive
        self._is_greeted = False

    async def run(self, health: Health) -> None:
        while True:
            socket = await health.retry(self._connect)
            endings: asyncio.Queue[str] = asyncio.Queue()
            # The reader outlives Slack's notice of a refresh, so the old socket serves while the new one opens.
            self._intake.in_background(self._read(socket, endings))
            if (reason := await endings.get()) not in _ROUTINE_DISCONNECTS:
                advice = _ADVICE_BY_REASON.get(reason, _ADVICE)
                await health.back_off(Unavailable(f"the socket to Slack was lost ({reason}). {advice}"))

    async def _connect(self) -> Socket:
        url = await self._api.socket_url(self._app_token)
        try:
            async with asyncio.timeout(HANDSHAKE_TIMEOUT):
                return await self._api.session().ws_connect(
                    url,
                    heartbeat=HEARTBEAT,
                    timeout=aiohttp.ClientWSTimeout(ws_close=CLOSE_TIMEOUT),
                )
        except (aiohttp.ClientError, OSError) as error:
            kind, failure = type(error).__name__, network_failure("Slack's socket", error)  # it quotes the ticket
        raise failure or Unavailable(f"the socket to Slack does not open ({kind}). {_ADVICE}")

    async def _read(self, socket: Socket, endings: asyncio.Queue[str]) -> None:
        try:
            async for frame in socket:
                envelope = _decode(frame)
                if envelope.get("type") == "disconnect":
                    endings.put_nowait(str(envelope.get("reason")))
                elif envelope.get("type") == "hello" and not self._is_greeted:
                    self._is_greeted = True  # later ones count the socket that is being replaced
                    self._intake.in_background(self._check_set_up(envelope))
                elif "envelope_id" in envelope:
                    self._intake.in_background(self._answer(socket, envelope))
        finally:
            endings.put_nowait("closed")
            await socket.close()

    async def _check_set_up(self, hello: Payload) -> None:
        if mismatch := await self._api.token_mismatch(self._app_token):
            logger.error("%s", mismatch)
        if isinstance(sockets := hello.get("num_connections"), int) and sockets > 1:
            logger.info(
                "Slack counts %d sockets for this app, and sends each message to only one. If messages go missing, "
                "stop whatever uses its tokens, other than this installation's gateways",
                sockets,
            )

    async def _answer(self, socket: Socket, envelope: Payload) -> None:
        if (answer := await self._receive(envelope.get("payload", {}))) is not None:
            # If the socket has gone, Slack sends the event again.
            with suppress(aiohttp.ClientError, ConnectionError):
                await socket.send_json(SocketModeResponse(envelope["envelope_id"], answer or None).to_dict())


def _decode(frame: aiohttp.WSMessage) -> Payload:
    if frame.type is aiohttp.WSMsgType.TEXT:
        with suppress(ValueError):
            if isinstance(envelope := json.loads(frame.data), dict):
                return envelope
        logger.warning("Skipped a frame from Slack that is not a JSON object")
    return {}
