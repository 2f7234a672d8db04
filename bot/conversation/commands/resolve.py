"""`resolve`, by which a person says what became of an action whose outcome is unknown."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from handrail.adapters.messages import Card
from handrail.bot.conversation.command import Command, CommandLine
from handrail.bot.conversation.commands.base import (
    Control,
    Unreadable,
    control,
    is_clearly_meant,
    is_from_requester_or_owner,
    is_unsure,
    parse_control,
    sent_by,
    with_next_steps,
)
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import RUN, Context
from handrail.bot.conversation.text import (
    narrow,
    unquoted,
)
from handrail.bot.conversation.turn import Turn
from handrail.bot.wording.status import title
from handrail.runtime.errors import ControlRefused
from handrail.runtime.status import Status

Outcome = Literal["done", "not-done", "skip"]

_OUTCOMES: tuple[Outcome, ...] = ("not-done", "done", "skip")
# An outcome must be a whole word, except in a script that has no spaces.
_OUTCOME = pattern(
    r"(?:(?<![a-z0-9_'’-])|(?={unspaced}))(?:({not_done})|({done})|({skip}))(?:(?![a-z0-9_-])|(?<={unspaced}))",
    re.IGNORECASE,
)
_BEFORE_THE_OUTCOME = pattern(r"(?<!\s)\s++{before_an_outcome}$", re.IGNORECASE)
_PLACEHOLDER = pattern("{receipt}")


@dataclass(frozen=True)
class Resolution:
    action: str
    attempt: int | None
    outcome: Outcome
    receipt: Any


def _parse(line: CommandLine) -> Command | None:
    return parse_control(line, lambda text: _OUTCOME.search(narrow(text)) and len(text.split()) <= 4)


async def _resolve(context: Context, turn: Turn, run: Status, text: str) -> Card | None:
    if not text and run.unsettled:
        return with_next_steps(turn, run, title(run))
    if not text:
        raise ControlRefused("nothing_unknown", run.id)
    if not is_clearly_meant(turn, run):
        raise Unreadable
    said = read_resolution(text)
    await context.runtime.resolve(
        run.id, said.action, said.outcome, said.receipt, attempt=said.attempt, **sent_by(turn)
    )
    return None


def read_resolution(text: str) -> Resolution:
    """The action comes first, and may itself be named `done` or `skip`."""
    typed, text = text, narrow(text).strip()
    found = list(_OUTCOME.finditer(text))
    if len(found) > 1 and found[0].start() == 0 and not text[found[0].end() : found[1].start()].strip():
        del found[0]
    if not found:
        raise Unreadable
    match = found[0]
    action = _BEFORE_THE_OUTCOME.sub("", text[: match.start()].strip(" :,"))
    outcome, receipt = _OUTCOMES[(match.lastindex or 1) - 1], text[match.end() :].strip(" :,.!。")
    is_literal = receipt.startswith(("{", "[")) or unquoted(receipt) != receipt
    is_an_id = bool(re.fullmatch(r"[!->@-~][!-~]*", receipt) and re.search("[0-9]", receipt))
    is_doubted = text.endswith("?") or (not is_literal and not is_an_id and is_unsure(receipt))
    if is_doubted or (receipt and outcome != "done") or _PLACEHOLDER.fullmatch(receipt):
        raise Unreadable
    on_button = re.fullmatch(r"([0-9a-f]{8})@([0-9]{1,9})", action)
    name, attempt = (on_button[1], int(on_button[2])) if on_button else (unquoted(action), None)
    exact = _as_typed(receipt, typed, before=text[: match.end()]) if is_literal else receipt
    return Resolution(name, attempt, outcome, _receipt(exact))


def _as_typed(literal: str, typed: str, *, before: str) -> str:
    """Return what is in quotes or brackets as it was typed, with its full-width characters."""
    opening = literal[0]
    exact = opening + typed.split(opening, before.count(opening) + 1)[-1].rstrip().rstrip(" :,.!。：，．！")
    return exact if narrow(exact) == literal else literal


def _receipt(text: str) -> Any:
    if text.startswith(("{", "[")):
        for reading in (text, narrow(text).translate(str.maketrans("“”", '""'))):
            with suppress(ValueError, RecursionError):
                value = json.loads(reading)
                json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # Python also reads NaN and surrogates.
                return value
    return unquoted(text) or None


COMMANDS = (
    control(
        "resolve",
        Control(_resolve),
        parse=_parse,
        button=RUN + "( [0-9a-f]{8}@[0-9]+ [-a-z]+)?",
        usage="usage.resolve",
        is_for_bot=is_from_requester_or_owner,
    ),
)
