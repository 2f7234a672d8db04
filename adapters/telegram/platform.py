"""Telegram's settings, id formats and `handrail init` prompts."""

from typing import Any

from handrail.adapters.adapter import IdFormat, InitPrompt, Platform, PlatformAdapter
from handrail.adapters.shared.settings import Secret, Section, Url


class Telegram(Section):
    token: Secret
    api_url: Url = "https://api.telegram.org"
    webhook_url: Url | None = None
    webhook_secret: Secret | None = None


def _adapter(**options: Any) -> PlatformAdapter:
    from handrail.adapters.telegram.adapter import TelegramAdapter

    return TelegramAdapter(**options)


PLATFORM = Platform(
    name="telegram",
    settings=Telegram,
    adapter=_adapter,
    person_id=IdFormat("[0-9]{1,20}", example="1001"),
    chat_id=IdFormat("-?[0-9]{1,20}", example="-100123"),
    topic_id=IdFormat("[1-9][0-9]{0,9}", example="45"),
    normalise_id=lambda typed: typed.removesuffix("/1"),  # what is in the General topic arrives with no topic
    mentions_have_ids=False,
    single_listener=lambda section: not section.webhook_url,  # Telegram lets only one process poll
    init_prompts=[InitPrompt("token", "Send /newbot to @BotFather in Telegram, and copy the token that it gives you.")],
)
