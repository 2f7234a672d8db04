"""What follows a control's word, typed or on a button."""

import json
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

Outcome = Literal["done", "not-done", "skip"]

_OUTCOMES: dict[Outcome, tuple[str, str]] = {
    "not-done": ("not[-_ –—‑‐]?done", "[未没沒](?:生效|完成)"),
    "done": ("done", "已生效|已完成"),
    "skip": ("skip", "跳[过過]"),
}
_OUTCOME = re.compile(
    "|".join(rf"((?<![a-z0-9_'’-])(?:{english})(?![a-z0-9_-])|{chinese})" for english, chinese in _OUTCOMES.values()),
    re.IGNORECASE,
)
_UNSURE = re.compile(
    r"\?|\b(if|when|once|after|until|unless|later|tomorrow|maybe|probably|think|or|no|not|never)\b|n['’]t\b"
    r"|如果|要是|等[到它]|之[后後]|以[后後]|明天|可能|也许|也許|[吗嗎呢]|[别別]|不要|不[确確]定|不知道|大概|好像",
    re.IGNORECASE,
)
_UNITS = {
    86_400: "d|days?|天",
    3600: "h|hrs?|hours?|个?小时|個?小時",
    60: "m|mins?|minutes?|分钟?|分鐘",
    1: "s|secs?|seconds?|秒",
}
_SPAN = re.compile(
    r"([0-9]{1,9}(?:\.[0-9]+)?)\s*(?:" + "|".join(f"({unit})" for unit in _UNITS.values()) + r")(?![a-z])\s*"
)
_BUDGETS = {
    "steps": "steps?|步[数數]",
    "turns": "turns?|[轮輪][数數次]",
    "tokens": "tokens?|[词詞]元",
    "cost": "cost|[费費]用",
    "deadline": "deadline|[时時]限",
}
_LIMIT = re.compile(rf"({'|'.join(_BUDGETS.values())})\s*[=:]?\s*(\+?)\s*")
_VERSION = re.compile(
    r"\s*(?:version|版本)?\s*[#`'\"“]?([0-9a-f０-９ａ-ｆ]{8})(?![0-9a-z])[`'\"”]?[\s:：,，.。]*", re.IGNORECASE
)
_SEND_ALL = re.compile(r"(@[0-9]+ )?(?:send[-_ –]?all|全部放行)\s*(?:[:：]\s*|[.。!]?$|(?=[\"“'‘「]))", re.IGNORECASE)
_NOT_YET = re.compile(
    r"(if|when|once|after|until|unless|only|later|tomorrow|maybe|is|isn.t|don.?t|wait|send.?all|it if)\b.*"
    r"|.*\bnot (yet|now)\b.*|(如果|要是|的话|的話|等|之前|前|之[后後]|明天|稍[后後]|先[别別不]|全部放行).*|.*[?吗嗎]",
    re.IGNORECASE | re.DOTALL,
)


class Unreadable(Exception):
    """The words do not fit the command."""


@dataclass(frozen=True)
class Resolution:
    action: str
    attempt: int | None
    outcome: Outcome
    receipt: Any


@dataclass(frozen=True)
class Raise:
    amount: float
    is_added: bool


def is_unsure(text: str) -> bool:
    """A question, a condition or a denial."""
    return bool(_UNSURE.search(_narrow(text)))


def puts_it_off(text: str) -> bool:
    """Whether a note or a reason reads as "not now". In quotes it is only what it says."""
    return unquoted(text) == text.strip() and bool(_NOT_YET.fullmatch(_narrow(text).strip()))


def names_an_outcome(text: str) -> bool:
    return bool(_OUTCOME.search(_narrow(text)))


def read_resolution(text: str) -> Resolution:
    """The action comes first, and may itself be named `done` or `skip`."""
    typed, text = text, _narrow(text).strip()
    found = list(_OUTCOME.finditer(text))
    if len(found) > 1 and found[0].start() == 0 and not text[found[0].end() : found[1].start()].strip():
        del found[0]
    if not found:
        raise Unreadable
    match = found[0]
    action = re.sub(r"(?<!\s)\s++(as|is|was)$", "", text[: match.start()].strip(" :,"), flags=re.IGNORECASE)
    outcome, receipt = list(_OUTCOMES)[(match.lastindex or 1) - 1], text[match.end() :].strip(" :,.!。")
    is_literal = receipt.startswith(("{", "[")) or unquoted(receipt) != receipt
    is_an_id = bool(re.fullmatch(r"[!->@-~][!-~]*", receipt) and re.search("[0-9]", receipt))
    is_doubted = text.endswith("?") or (not is_literal and not is_an_id and is_unsure(receipt))
    if is_doubted or (receipt and outcome != "done") or receipt in ("RECEIPT", "回执"):
        raise Unreadable
    on_button = re.fullmatch(r"([0-9a-f]{8})@([0-9]{1,9})", action)
    name, attempt = (on_button[1], int(on_button[2])) if on_button else (unquoted(action), None)
    exact = _as_typed(receipt, typed, before=text[: match.end()]) if is_literal else receipt
    return Resolution(name, attempt, outcome, _receipt(exact))


def read_raise(text: str) -> dict[str, Raise]:
    """By the name of the budget. A deadline is in seconds."""
    before, *parts = _LIMIT.split(_narrow(text).casefold().strip(" .。"))
    if before.strip() or not parts:
        raise Unreadable
    raises = {}
    for name, plus, value in zip(parts[::3], parts[1::3], (part.strip(" ,;") for part in parts[2::3]), strict=True):
        budget = next(budget for budget, names in _BUDGETS.items() if re.fullmatch(names, name))
        if budget in raises:
            raise Unreadable
        raises[budget] = Raise({"deadline": _seconds, "cost": _dollars}.get(budget, _count)(value), bool(plus))
    return raises


def split_revision(text: str) -> tuple[int | None, str]:
    """A button that confirms something names the state of the run that it was offered in."""
    match = re.fullmatch(r"@([0-9]{1,18})(?: ([0-9]{1,18}))?", text)
    return (int(match[1]), match[2] or "") if match else (None, text)


def split_version(text: str) -> tuple[str | None, str]:
    """The id of a review's version, if the text starts with one, and the rest."""
    match = _VERSION.match(text)
    return (_narrow(match[1]).lower(), text[match.end() :].strip()) if match else (None, text.strip(" :：,，"))


def split_send_all(text: str) -> tuple[bool, str]:
    match = _SEND_ALL.match(text)
    return (True, f"{match[1] or ''}{text[match.end() :]}".strip()) if match else (False, text)


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] in "\"'“”‘’「" and text[-1] in "\"'“”‘’」" else text


def _count(text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]{1,12}|[0-9]{1,3}(?:,[0-9]{3}){1,3})(k?)", text)):
        raise Unreadable
    return int(match[1].replace(",", "")) * (1000 if match[2] else 1)


def _dollars(text: str) -> float:
    if not (match := re.fullmatch(r"\$?([0-9]{1,9}(?:\.[0-9]{1,6})?|\.[0-9]{1,6}) ?(?:\$|usd|美元)?", text)):
        raise Unreadable
    return float(match[1])


def _seconds(text: str) -> float:
    if not text or _SPAN.sub("", text):
        raise Unreadable
    return sum(float(span[1]) * list(_UNITS)[(span.lastindex or 2) - 2] for span in _SPAN.finditer(text))


def _as_typed(literal: str, typed: str, *, before: str) -> str:
    """What is in quotes or brackets, as it was before the message was narrowed."""
    opening = literal[0]
    exact = opening + typed.split(opening, before.count(opening) + 1)[-1].rstrip().rstrip(" :,.!。：，．！")
    return exact if _narrow(exact) == literal else literal


def _receipt(text: str) -> Any:
    if text.startswith(("{", "[")):
        for reading in (text, _narrow(text).translate(str.maketrans("“”", '""'))):
            with suppress(ValueError, RecursionError):
                value = json.loads(reading)
                json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # Python also reads NaN and surrogates
                return value
    return unquoted(text) or None


def _narrow(text: str) -> str:
    return unicodedata.normalize("NFKC", text)
