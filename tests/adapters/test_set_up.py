"""A platform that answers ok, although its app or bot is set up so that nothing will arrive."""

import json

from handrail.adapters.slack.adapter import SlackAdapter
from tests.adapters.rigs import network_rig
from tests.support.fakes.slack_app_settings import SlackWithAppSettings

SOCKET_AND_TOKEN_CHECK = 2


async def errors(adapter):
    return [finding.text async for finding in adapter.check(()) if finding.level == "error"]


async def test_socket_mode_that_is_off_is_named_and_works_once_it_is_turned_on(caplog):
    async with network_rig(SlackAdapter, SlackWithAppSettings, over_http=False) as slack:
        slack.chat.warnings = ["missing_charset", "method_deprecated"]
        assert await errors(slack.adapter) == await errors(slack.adapter) == []
        assert caplog.text.count("about auth.test: method_deprecated") == 1 and "charset" not in caplog.text
        slack.chat.socket_mode_is_on = False
        [error] = await errors(slack.adapter)
        slack.listen()
        await slack.pass_time(60, sleepers=SOCKET_AND_TOKEN_CHECK)
        assert "Socket Mode is not turned on" in error and error in caplog.text and error in slack.adapter.problem()
        slack.chat.socket_mode_is_on = True
        slack.clock.advance(15)
        await slack.ready()
        caplog.clear()
        await slack.chat.send_frame(json.dumps({"type": "disconnect", "reason": "link_disabled"}))
        await slack.clock.sleeping(SOCKET_AND_TOKEN_CHECK)
        assert error in caplog.text


async def test_tokens_of_two_apps_are_named():
    async with network_rig(SlackAdapter, SlackWithAppSettings, over_http=False) as slack:
        slack.chat.bots_app = "A0002"
        [error] = await errors(slack.adapter)
        assert "app_token is of the app A0001, and slack.bot_token of A0002" in error


async def test_telegram_logs_privacy_mode_and_the_webhook_that_it_replaces(telegram, caplog):
    telegram.chat.webhook, telegram.chat.says_privacy_is_on = {"url": f"{telegram.chat.url}/s3cret"}, True
    telegram.listen()
    await telegram.chat.until(lambda: telegram.chat.calls_to("getUpdates"))
    assert "/setprivacy" in caplog.text and "webhook at 127.0.0.1," in caplog.text and "s3cret" not in caplog.text
