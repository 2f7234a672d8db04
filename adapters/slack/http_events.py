"""Events, slash commands, clicks and submissions over HTTP. Bolt checks the signature and decodes the body."""

from aiohttp import web
from slack_bolt import BoltResponse
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

from handrail.adapters.slack.inbound import Payload, Receive


class HttpEvents:
    def __init__(self, client: AsyncWebClient, signing_secret: str, receive: Receive) -> None:
        # Past this hook Bolt acknowledges before its listeners run, and drops events when its own auth.test fails.
        async def store_then_answer(body: Payload) -> BoltResponse:
            if body.get("type") == "url_verification":
                return BoltResponse(status=200, body={"challenge": body.get("challenge")})
            answer = await receive(body)
            return BoltResponse(status=500 if answer is None else 200, body=answer or "")

        # Bolt gives the logger of this name the root's level, so "handrail" would silence all of Handrail's own lines.
        self._bolt = AsyncApp(
            name="slack_bolt.app", client=client, signing_secret=signing_secret, before_authorize=store_then_answer
        )

    async def handle(self, request: web.Request) -> web.Response:
        try:
            decoded = await to_bolt_request(request)
        except (ValueError, LookupError, TypeError, AttributeError):
            return web.Response(status=400, text="Not a Slack request.")
        return await to_aiohttp_response(await self._bolt.async_dispatch(decoded))
