"""The chat platforms that the settings can name, and the ids of their people and chats."""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module

from handrail.adapters.adapter import IdFormat, Platform
from handrail.adapters.messages import Place

MODULES = {
    "telegram": "handrail.adapters.telegram.platform",
    "slack": "handrail.adapters.slack.platform",
}
"""Each module defines `PLATFORM`. `handrail init` offers the first by default."""


@cache
def platforms() -> dict[str, Platform]:
    return {name: import_module(module).PLATFORM for name, module in MODULES.items()}


def section_names() -> str:
    """For messages that say which section to add."""
    return " or ".join(f"[{name}]" for name in MODULES)


def normalise_id(typed: str) -> str:
    """Turn ` Slack:u01ab` into `slack:U01AB`. It does not check that the result is a valid id."""
    name, _, native = (part.strip() for part in typed.partition(":"))
    platform = platforms().get(name.lower())
    return f"{name.lower()}:{platform.normalise_id(native) if platform else native}"


def person_id(value: object) -> str:
    """Return the id in its normal form, or raise a `ValueError` that says how to write one."""
    advice = "an id such as {}. The bot tells people theirs when they write to it"
    return _valid_id(value, lambda platform: platform.person_id, advice)


def is_a_persons_id(chat: str) -> bool:
    """A person's id stands for their private chat."""
    name, _, native = chat.partition(":")
    if not (platform := platforms().get(name)):
        return False
    return native.startswith(platform.person_id_prefixes) and bool(re.fullmatch(platform.person_id.pattern, native))


def chat_id(value: object) -> str:
    """Return the id, with any topic, in its normal form, or raise a `ValueError` that says how to write one."""
    advice = "a chat such as {}. Send whoami in the chat or topic to see its id"
    return _valid_id(value, chat_or_topic, advice)


def chat_or_topic(platform: Platform) -> IdFormat:
    topic = f"(?:/(?:{platform.topic_id.pattern}))?" if platform.topic_id else ""
    return IdFormat(f"(?:{platform.chat_id.pattern}){topic}", platform.chat_id.example)


def place_of(written: str) -> Place:
    """Read a chat's id, or a topic's such as `telegram:-100123/45`."""
    chat, _, topic = written.partition("/")
    return Place(chat, topic) if _has_topics(chat) else Place(written)


def id_of(place: Place) -> str:
    """Write what `place_of` reads. A thread that is no topic is left out."""
    return f"{place.chat}/{place.thread}" if place.thread and _has_topics(place.chat) else place.chat


def _has_topics(chat: str) -> bool:
    platform = platforms().get(Place(chat).platform)
    return bool(platform and platform.topic_id)


def _valid_id(value: object, format_of: Callable[[Platform], IdFormat], advice: str) -> str:
    typed, formats = str(value).strip(), {name: format_of(platform) for name, platform in platforms().items()}
    for name, id_format in formats.items():
        if re.fullmatch(f"{name}:(?:{id_format.pattern})", normal := normalise_id(typed)):
            return normal
        if re.fullmatch("-?[0-9]+", typed) and re.fullmatch(id_format.pattern, typed):
            raise ValueError(f'{value} needs its platform, and quotes. Write "{name}:{typed}"')
    examples = " or ".join(f'"{name}:{id_format.example}"' for name, id_format in formats.items())
    raise ValueError(f"{value!r:.80} is not {advice.format(examples)}")
