"""The names of calls, reviews and versions as a reader needs them. The records keep the exact ones."""

import re
from typing import Any

from handrail.bot import locales
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import as_text
from handrail.runtime.base.names import AGAIN

_ITEM = re.compile(r"\[(.*?)\]/")
_TURN = re.compile(r"(?:.*/)?turn (\d+)")
_DIGEST = re.compile(r"[0-9a-f]{8,}")
_OF_ANY_REVIEW = {
    name for language in locales.LANGUAGES for name in locales.load(language, "language").get("any_review", [])
}


def call_name(words: Words, name: str, arguments: str = "", limit: int = 80) -> str:
    """Names a step or an action: `regions[us]/deploy` is "deploy (us)", and `support/turn 5` is "turn 5"."""
    if words.detailed:
        return with_arguments(name, arguments, limit)
    items, own = _ITEM.findall(name), name.rpartition("]/")[2].removesuffix(AGAIN)
    if turn := _TURN.fullmatch(own):
        own = words("agent.numbered_turn", turn=turn[1])
    given = arguments.split(", ") if arguments else []
    if items:  # The item says which one it is, so a working folder that it was given adds nothing.
        given = [item for item in items if item not in given] + [
            each for each in given if each in items or not each.startswith("/")
        ]
    return words("in_brackets", name=clip(own, 80), detail=clip(", ".join(given), limit)) if given else clip(own, 80)


def call_names(words: Words, names: list[str], total: int = 0) -> str:
    return words.names([call_name(words, name) for name in names], total)


def with_arguments(name: str, arguments: str, limit: int = 80) -> str:
    return f"{clip(name, 80)} ({clip(arguments, limit)})" if arguments else clip(name, 80)


def review_name(words: Words, name: str) -> dict[str, str]:
    """Returns the ways to fit a review's name into a message. A name like "approve" says nothing, so it is left out."""
    forms = ("what", "of", "to", "aside")
    if name.casefold() in _OF_ANY_REVIEW and not words.detailed:
        return dict.fromkeys(forms, "") | {"it": words("review.it")}
    quoted = words("review.quoted", name=call_name(words, name, limit=60))
    return {form: words(f"review.{form}", name=quoted) for form in forms} | {"it": quoted}


def with_versions(words: Words, name: str, *versions: Any) -> str:
    """Names an outside object with its version, or with the change from one to another. Digests are left out."""
    shown = [clip(as_text(version), 40) for version in versions]
    if not words.detailed and any(isinstance(each, str) and _DIGEST.fullmatch(each) for each in versions):
        return call_name(words, name)
    return words("in_brackets", name=call_name(words, name), detail=words("seen.version", version=" → ".join(shown)))
