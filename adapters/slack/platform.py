"""Slack's settings, id formats and `handrail init` prompts."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator, SecretStr, ValidationInfo

from handrail.adapters.adapter import IdFormat, InitPrompt, Platform, PlatformAdapter
from handrail.adapters.shared.settings import Secret, Section, Url
from handrail.adapters.slack.manifest import manifest

_OTHER_TOKEN = "That is the other token: the bot's starts with xoxb- and the app's with xapp-."


def _not_swapped(value: SecretStr, info: ValidationInfo) -> SecretStr:
    if value.get_secret_value().startswith("xapp-" if info.field_name == "bot_token" else "xoxb-"):
        raise ValueError("the bot token starts with xoxb- and the app token with xapp-. Swap them")
    return value


class Slack(Section):
    bot_token: Annotated[Secret, AfterValidator(_not_swapped)]
    app_token: Annotated[Secret, AfterValidator(_not_swapped)] | None = None
    signing_secret: Secret | None = None
    api_url: Url = "https://slack.com/api/"


def _adapter(**options: Any) -> PlatformAdapter:
    from handrail.adapters.slack.adapter import SlackAdapter

    return SlackAdapter(**options)


PLATFORM = Platform(
    name="slack",
    settings=Slack,
    adapter=_adapter,
    person_id=IdFormat("[A-Z0-9]{1,32}", example="U01AB"),
    chat_id=IdFormat("[A-Z0-9]{1,32}", example="C0OPS"),
    person_id_prefixes=("U", "W"),
    normalise_id=str.upper,
    init_files={"slack-manifest.json": json.dumps(manifest(), indent=2) + "\n"},
    init_prompts=[
        InitPrompt(
            "bot_token",
            "At https://api.slack.com/apps choose Create New App, From a manifest, and paste slack-manifest.json.\n"
            "Install it to your workspace, and copy the Bot User OAuth Token (xoxb-…).",
            wrong_prefixes={"xapp-": _OTHER_TOKEN},
            placeholders={"signing_secret": "none"},
        ),
        InitPrompt(
            "app_token",
            "Under Basic Information, make an app-level token (xapp-…) with the scope connections:write.",
            wrong_prefixes={"xoxb-": _OTHER_TOKEN},
        ),
    ],
)
