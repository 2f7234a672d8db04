"""The identifiers in a question, such as an order's number. A run that lacks one is not what was asked about."""

import re

from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.text import fold
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import actions, events, runs
from handrail.storage.transaction import Tx

MOST = 5
INPUT_SEARCHED = 20_000
ACTIONS_SEARCHED = 200
EVENTS_SEARCHED = 10

_TOKEN = re.compile(r"[a-z0-9]+(?:[-_./:@+][a-z0-9]+)*")
_THOUSANDS = re.compile(r"(?<![0-9,])[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])")
_ZERO_CENTS = re.compile(r"(?<![0-9a-z.])([0-9]+)(?:\.0+|(?<=[0-9]{2})(\.[1-9])0)(?![0-9a-z]|\.[0-9])")
"""42.50 is 42.5, but 1.10 may be a version, and is not 1.1."""
_SIZE = re.compile(r"(?<=[0-9])[kmgt]i?b?$")
_NO_IDENTIFIER = pattern(r"r-?[0-9]+|[0-9]{1,2}[:/-][0-9]{1,2}|[0-9.-]+{unit}|[a-z]+[0-9][a-z]+|{not_an_identifier}")
_COUNTS_BEFORE = pattern(r"{before_a_count}\s*$")
_COUNTS_AFTER = pattern(r"\s*({unit}\b|%|{after_a_count})")
_REASON = pattern(r"[,;:!?.] |[，；：！？。—]| - |{because}", re.IGNORECASE)
_LABEL = pattern(r"(#|\b[a-z]{2,}|{unspaced}{2})\s*$")


class NotMentioned(Exception):
    """None of the runs that were searched has these identifiers."""

    def __init__(self, identifiers: list[str]) -> None:
        self.identifiers = identifiers


def without_the_reason(text: str) -> str:
    """Drop the reason for a stop or a takeover, since "we are seeing 500s" does not say which run is meant."""
    return _REASON.split(text, maxsplit=1)[0]


def identifiers_in(text: str, candidates: list[RunRecord]) -> list[str]:
    """Skip times, counts and durations. Skip a small number too, unless a goal has one after the same word."""
    text, found = _plain(text), []
    for token in _TOKEN.finditer(text):
        word, before = token[0], text[: token.start()][-20:]
        if not re.search("[0-9@_]", word) or _NO_IDENTIFIER.fullmatch(word):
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
    """Whether the identifier is in the run's goal, position, latest events, input or actions."""
    label, _, number = identifier.rpartition("-")
    wanted = number if label.isalpha() and label in fold(run.goal).split() else identifier.removeprefix("v")
    wanted = _SIZE.sub("", wanted)
    whole = re.compile(rf"(?<![0-9])(?<![0-9]\.){re.escape(wanted)}(\.0)?(?![0-9]|\.[0-9])")
    if whole.search(_plain(f"{run.task} {run.goal}")):
        return True
    position = run.position
    texts = [*position.planned_next, *position.unverified_latest, position.progress.note if position.progress else ""]
    texts += [*(key for batch in position.batches for key in batch.failed_keys), run.reason.name if run.reason else ""]
    if len(wanted) > 2:  # A small number is in almost any error or count.
        details = [event.detail for event in events.latest_news(tx, run.id, EVENTS_SEARCHED)]
        details += [run.reason.detail if run.reason else {}, dict(position.progress or {})]
        texts += [str(detail.get(part, "")) for detail in details for part in ("text", "message", "done", "total")]
    texts += [runs.input_start(tx, run.id, INPUT_SEARCHED), *actions.mentions(tx, run.id, identifier, ACTIONS_SEARCHED)]
    return any(whole.search(_plain(text)) for text in texts if wanted[0] in text.casefold())


def _is_a_label(before: str, candidates: list[RunRecord]) -> bool:
    """Whether the preceding word labels a number, as "order" does where a goal has "order 7"."""
    if not (label := _LABEL.search(before)):
        return False
    return label[1] == "#" or any(re.search(rf"{label[1]}\s*#?[0-9]", fold(run.goal)) for run in candidates)


def _plain(text: str) -> str:
    return _ZERO_CENTS.sub(r"\1\2", _THOUSANDS.sub(lambda number: number[0].replace(",", ""), fold(text)))
