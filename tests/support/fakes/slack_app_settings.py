"""A Slack whose app may be set up wrongly, in the ways that Slack answers with ok."""

import json

from aiohttp import web

from tests.support.fakes.slack import FakeSlack


class SlackWithAppSettings(FakeSlack):
    app_token = "xapp-1-A0001-1-fake"  # The third part is the app's id (inferred from published tokens).
    bots_app = "A0001"
    socket_mode_is_on = True
    warnings = ()

    async def _perform(self, call, request):
        if call.method == "bots.info":  # docs.slack.dev/reference/methods/bots.info
            return web.json_response({"ok": True, "bot": {"id": self.bot_id, "app_id": self.bots_app}})
        response = await super()._perform(call, request)
        metadata = {"warnings": self.warnings}  # docs.slack.dev/apis/web-api, under "Evaluating responses"
        if call.method == "apps.connections.open" and not self.socket_mode_is_on:
            metadata["messages"] = ["[WARN] Socket Mode is not turned on."]  # as users' logs of Bolt show it
        response.text = json.dumps(json.loads(response.text) | {"response_metadata": metadata})
        return response
