"""`budget`, which shows or raises a run's limits."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from handrail.adapters.messages import Card
from handrail.bot.conversation.commands.base import (
    Control,
    Unreadable,
    control,
    is_clearly_meant,
    is_from_requester_or_owner,
    parse_control,
    sent_by,
)
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.spec import RUN, Context
from handrail.bot.conversation.text import fold, narrow
from handrail.bot.conversation.turn import Turn
from handrail.bot.wording import budget as wording
from handrail.bot.wording.layout import note
from handrail.bot.wording.status import title
from handrail.runtime.status import Status

_UNITS = (86_400, 3600, 60, 1)
_SPAN = pattern(r"([0-9]{1,9}(?:\.[0-9]+)?)\s*(?:({days})|({hours})|({minutes})|({seconds}))(?![a-z])\s*")
_BUDGETS = {name: pattern("{" + name + "}") for name in ("steps", "turns", "tokens", "cost", "deadline")}
_LIMIT = re.compile(rf"({'|'.join(each.pattern for each in _BUDGETS.values())})\s*[=:]?\s*(\+?)\s*")
_DOLLARS = pattern(r"\$?([0-9]{1,9}(?:\.[0-9]{1,6})?|\.[0-9]{1,6}) ?(?:\$|{dollars})?")


@dataclass(frozen=True)
class Raise:
    amount: float
    is_added: bool


async def _budget(context: Context, turn: Turn, run: Status, text: str) -> Card | None:
    words, budget = turn.words, run.budget
    if not text:
        spent = wording.line(words, run)
        return note(title(run), spent or words("budget.none"), spent and words("usage.budget", run=run.id))
    if not is_clearly_meant(turn, run):
        raise Unreadable
    present = dict(budget) | {"deadline": max((budget.deadline or 0) - words.now, 0)}
    wanted: dict[str, Any] = {
        name: more.amount + (present[name] or 0) * more.is_added for name, more in read_raise(text).items()
    }
    await context.runtime.budget(run.id, **wanted, **sent_by(turn))
    return None


def read_raise(text: str) -> dict[str, Raise]:
    """Return each raise by the name of its budget. A deadline is in seconds."""
    before, *parts = _LIMIT.split(narrow(text).casefold().strip(" .。"))
    if before.strip() or not parts:
        raise Unreadable
    raises = {}
    for name, plus, value in zip(parts[::3], parts[1::3], (part.strip(" ,;") for part in parts[2::3]), strict=True):
        budget = next(budget for budget, names in _BUDGETS.items() if names.fullmatch(name))
        if budget in raises:
            raise Unreadable
        raises[budget] = Raise({"deadline": _seconds, "cost": _dollars}.get(budget, _count)(value), bool(plus))
    return raises


def _count(text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]{1,12}|[0-9]{1,3}(?:,[0-9]{3}){1,3})(k?)", text)):
        raise Unreadable
    return int(match[1].replace(",", "")) * (1000 if match[2] else 1)


def _dollars(text: str) -> float:
    if not (match := _DOLLARS.fullmatch(text)):
        raise Unreadable
    return float(match[1])


def _seconds(text: str) -> float:
    if not text or _SPAN.sub("", text):
        raise Unreadable
    return sum(float(span[1]) * _UNITS[(span.lastindex or 2) - 2] for span in _SPAN.finditer(text))


COMMANDS = (
    control(
        "budget",
        Control(_budget),
        parse=partial(parse_control, fits=lambda text: "=" in fold(text)),
        button=rf"{RUN}( [a-z]+=[0-9]+(h|\.[0-9]+)?)?",
        usage="usage.budget",
        is_for_bot=is_from_requester_or_owner,
    ),
)
