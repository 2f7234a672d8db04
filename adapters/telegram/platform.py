"""Telegram's settings, id formats and `handrail init` prompts."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from handrail.adapters.adapter import IdFormat, InitPrompt, Platform, PlatformAdapter
from handrail.adapters.shared.settings import Secret, Section, Url

_UNUSED_BY_THE_SDK = ("cryptography", "httpx._main")
"""It loads these, 12 MB, if they happen to be installed: for Telegram Passport, and for httpx's command line."""


class Telegram(Section):
    token: Secret
    api_url: Url = "https://api.telegram.org"
    webhook_url: Url | None = None
    webhook_secret: Secret | None = None


def _adapter(**options: Any) -> PlatformAdapter:
    with _not_importable(*_UNUSED_BY_THE_SDK):
        import telegram  # noqa: F401
    from handrail.adapters.telegram.adapter import TelegramAdapter

    return TelegramAdapter(**options)


@contextmanager
def _not_importable(*modules: str) -> Iterator[None]:
    hidden: dict[str, Any] = {name: None for name in modules if name not in sys.modules}
    sys.modules.update(hidden)
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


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
