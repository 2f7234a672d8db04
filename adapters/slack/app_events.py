"""Logs what Slack says of the app itself, since each of these looks from the chat like a bot that has gone silent."""

import logging

from handrail.adapters.slack.errors import TOKEN_ADVICE
from handrail.adapters.slack.inbound import Payload

logger = logging.getLogger(__name__)

_NEW_TOKEN = f"{TOKEN_ADVICE['bot_token']} Put it in slack.bot_token, and restart Handrail."
_KNOWN = {"message", "app_mention", "app_home_opened"}


def log(payload: Payload) -> None:
    """Called with each payload that is not something a person did."""
    event = payload.get("event") or payload
    kind = event.get("type")
    if kind == "app_rate_limited":
        logger.error(
            "Slack is dropping messages to the bot (app_rate_limited), because the workspace has sent the app over "
            "30,000 events in an hour. Remove the bot from busy channels where it is not needed. "
            "People must send again whatever got no answer"
        )
    elif kind == "app_uninstalled":
        logger.error("The Slack app has been uninstalled (app_uninstalled), so nothing gets through. %s", _NEW_TOKEN)
    elif kind == "tokens_revoked" and (event.get("tokens") or {}).get("bot"):
        logger.error("Slack has revoked the bot's token (tokens_revoked), so nothing gets through. %s", _NEW_TOKEN)
    elif kind not in _KNOWN:
        logger.info("Skipped a payload from Slack of a kind that Handrail does not use: %.60r", kind)
