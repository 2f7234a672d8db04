"""The identifiers in a question, such as an order's number. A run that lacks one is not what was asked about."""

import re

from handrail.bot.conversation.parser import fold
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import actions, events, runs
from handrail.storage.transaction import Tx

MOST = 5
INPUT_SEARCHED = 20_000
ACTIONS_SEARCHED = 200
EVENTS_SEARCHED = 10

_TOKEN = re.compile(r"[a-z0-9]+(?:[-_./:@+][a-z0-9]+)*")
_THOUSANDS = re.compile(r"(?<![0-9,])[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])")
_ZERO_CENTS = re.compile(r"(?<![0-9a-z.])([0-9]+)\.0+(?![0-9a-z]|\.[0-9])")
_UNITS = r"s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|weeks?|months?|times?|[ap]m|st|nd|rd|th|x|k|percent"
_NO_IDENTIFIER = re.compile(rf"r-?[0-9]+|[0-9]{{1,2}}[:/-][0-9]{{1,2}}([ap]m)?|[0-9.-]+({_UNITS})|[a-z]+[0-9][a-z]+|b4")
_COUNTS_BEFORE = re.compile(
    r"(\b(step|attempt|turn|round|last|past|passed|over|than|reached|at|by|since|all|these|those)"
    r"|[0-9] of|[第过過])\s*$"
)
_COUNTS_AFTER = re.compile(rf"\s*(({_UNITS}|steps?|o'?clock|ago)\b|%|[秒分点點天次步个個遍日月年]|小[时時])")
_REASON = re.compile(r"[,;:!?.] |[，；：！？。—]| - |\b(?:because|since|as|due to)\b|因[为為]", re.IGNORECASE)
_LABEL = re.compile(r"(#|\b[a-z]{2,}|[\u3400-\u9fff]{2})\s*$")


class NotMentioned(Exception):
    """No run that was searched has them."""

    def __init__(self, identifiers: list[str], *, searched_all: bool) -> None:
        self.identifiers = identifiers
        self.searched_all = searched_all


def without_the_reason(text: str) -> str:
    """Of a stop or a takeover. What goes wrong, as "we are seeing 500s", does not say which run is meant."""
    return _REASON.split(text, maxsplit=1)[0]


def identifiers_in(text: str, candidates: list[RunRecord]) -> list[str]:
    """Times, counts and durations are none. Nor is a small number, unless a goal has one after the same word."""
    text, found = _plain(text), []
    for token in _TOKEN.finditer(text):
        word, before = token[0], text[: token.start()][-20:]
        if not re.search("[0-9]|@", word) or _NO_IDENTIFIER.fullmatch(word):
            continue
        is_labelled = _is_a_label(before, candidates)
        is_a_count = _COUNTS_BEFORE.search(before) or _COUNTS_AFTER.match(text, token.end())
        if (
            not word.replace(".", "", 1).isdigit()
            or (is_labelled and not _COUNTS_BEFORE.search(before))
            or (len(word) > 2 and not is_a_count)
        ):
            found.append(word)
    return list(dict.fromkeys(found))[:MOST]


def has(tx: Tx, run: RunRecord, identifier: str) -> bool:
    """In what it is called or was given, is doing or has done, or has lately said or met with."""
    label, _, number = identifier.rpartition("-")
    wanted = number if label.isalpha() and label in fold(run.goal).split() else identifier.removeprefix("v")
    pattern = re.compile(rf"(?<![0-9])(?<![0-9]\.){re.escape(wanted)}(\.0)?(?![0-9]|\.[0-9])")
    if pattern.search(_plain(f"{run.task} {run.goal}")):
        return True
    position = run.position
    texts = [*position.planned_next, *position.unverified_latest, position.progress.note if position.progress else ""]
    texts += [*(key for batch in position.batches for key in batch.failed_keys), run.reason.name if run.reason else ""]
    if len(wanted) > 2:  # a small number is in almost any error or count
        details = [event.detail for event in events.latest_news(tx, run.id, EVENTS_SEARCHED)]
        details += [run.reason.detail if run.reason else {}, dict(position.progress or {})]
        texts += [str(detail.get(part, "")) for detail in details for part in ("text", "message", "done", "total")]
    texts += [runs.input_start(tx, run.id, INPUT_SEARCHED), *actions.mentions(tx, run.id, identifier, ACTIONS_SEARCHED)]
    return any(pattern.search(_plain(text)) for text in texts if wanted[0] in text.casefold())


def _is_a_label(before: str, candidates: list[RunRecord]) -> bool:
    """As "order" is, where a goal has "order 7"."""
    if not (label := _LABEL.search(before)):
        return False
    return label[1] == "#" or any(re.search(rf"{label[1]}\s*#?[0-9]", fold(run.goal)) for run in candidates)


def _plain(text: str) -> str:
    return _ZERO_CENTS.sub(r"\1", _THOUSANDS.sub(lambda number: number[0].replace(",", ""), fold(text)))
