"""The names of calls, reviews and versions as a reader needs them. The records keep the exact ones."""

import json
import re
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from handrail.bot import locales
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.content import in_one_line
from handrail.bot.wording.layout import as_text
from handrail.runtime.base.names import AGAIN, UNDO
from handrail.runtime.status import Summary
from handrail.storage.records.runs import RunRecord

_ITEM = re.compile(r"\[(.*?)\]/")
_PART = re.compile(r"[^/\[\]]+")
_TURN = re.compile(r"(?:.*/)?turn (\d+)")
_TOOL = re.compile(r"[\w -]+/([\w-]+)")
_OBJECT = re.compile(r'(?:^|(?<=, )|(?<==))\[?\{"')
_DIGEST = re.compile(r"[0-9a-f]{8,}")
_OF_ANY_REVIEW = {
    name for language in locales.LANGUAGES for name in locales.load(language, "language").get("any_review", [])
}


def for_run(words: Words, run: Summary | RunRecord) -> Words:
    agent = run.position.agent
    return replace(words, about_an_agent=True, agent_prefix=agent.prefix) if agent else words


def call_name(words: Words, name: str, arguments: str = "", limit: int = 80) -> str:
    """Names a step or an action: `regions[us]/deploy` is "deploy (us)", and `support/turn 5` is "turn 5"."""
    if words.detailed:
        own = _PART.sub(lambda part: words.name(part[0]), name)
    else:
        own, arguments = _shortened(words, name, _without_json(words, arguments))
    return words("in_brackets", name=clip(own, 80), detail=clip(arguments, limit)) if arguments else clip(own, 80)


def _shortened(words: Words, name: str, arguments: str) -> tuple[str, str]:
    if name.endswith(UNDO):
        own, arguments = _shortened(words, name.removesuffix(UNDO), arguments)
        return words("undo.name", name=own), arguments
    own = name.rpartition("]/")[2].removesuffix(AGAIN)
    if words.agent_prefix is not None and own.startswith(words.agent_prefix):
        own = own.removeprefix(words.agent_prefix)
    elif words.about_an_agent and (tool := _TOOL.fullmatch(own)):
        own = tool[1]
    own = words("agent.numbered_turn", turn=turn[1]) if (turn := _TURN.fullmatch(own)) else words.name(own)
    if not (items := _ITEM.findall(name)):
        return own, arguments
    # The item says which one it is, so a working folder that it was given adds nothing.
    given = [each for each in arguments.split(", ") if each in items or each[:1] not in ("", "/")]
    return own, ", ".join([*(item for item in items if item not in given), *given])


def _without_json(words: Words, arguments: str) -> str:
    """An action's arguments are stored as one text, in which a model or a dict is JSON and may be cut short."""
    if not (found := _OBJECT.search(arguments)):
        return arguments
    before, rest = arguments[: found.start()], arguments[found.start() :]
    try:
        value, end = json.JSONDecoder().raw_decode(rest)
    except ValueError:
        if not rest.endswith("…"):
            return arguments
        try:
            # A value that was cut short is left out, since 400 must not read as 4.
            value, end = from_json(rest[:-1].rstrip("0123456789.eE+-"), allow_partial=True), len(rest) - 1
        except ValueError:
            return arguments
    shown = f"[{in_one_line(words, value)}]" if before.endswith("=") else in_one_line(words, value)
    return before + shown + _without_json(words, rest[end:]) if value else arguments


def call_names(words: Words, names: list[str], total: int = 0) -> str:
    return words.names([call_name(words, name) for name in names], total)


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
