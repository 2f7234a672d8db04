"""Reads a search of the runs, as it is typed on the command line, in a query of the API or in the console's form."""

import re
import unicodedata
from collections.abc import Collection
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from handrail.storage.records.runs import State
from handrail.storage.tables.search import Filter

MOST_CHARACTERS = 200

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGO = re.compile(rf"([0-9]{{1,9}}(?:\.[0-9]+)?) ?({'|'.join(_SECONDS)})")
_DAYS_AGO = {"today": 0, "yesterday": 1}
_UNIX_TIME = re.compile(r"[0-9]{9,11}(?:\.[0-9]+)?")
_DAY = re.compile(r"([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})")
_LOST_PLUS = re.compile(r"(?<=:[0-9]{2})(\.[0-9]+)? (?=[0-9]{2}(?::?[0-9]{2})?$)")
"""A URL's query turns the + of an offset into a space."""
_FORMS = (
    "Give a day such as 2026-03-01, today or yesterday, a time such as 2026-03-01T09:30, or an age such as 2h or 7d"
)
_PROBLEMS = {
    "too_long": f"it has over {MOST_CHARACTERS} characters. Give a few words",
    "no_state": f"there is no such state. Give one of: {', '.join(State)}",
    "no_time": f"it is no date or time. {_FORMS}",
    "backwards": "the period would end before it begins. Give a later end, or an earlier start",
}


class BadFilter(ValueError):
    def __init__(self, part: str, problem: str) -> None:
        super().__init__(f"{_PROBLEMS[problem]}.")
        self.part = part
        """One of `words`, `state`, `since` and `until`."""
        self.problem = problem


def read_filter(
    words: str, states: Collection[str], tasks: Collection[str], since: str, until: str, *, now: float, zone: str
) -> Filter:
    """Days, and times with no offset, are those of `zone`. A day that is given as `until` is included."""
    if len(words) > MOST_CHARACTERS:
        raise BadFilter("words", "too_long")
    try:
        known = [State(state.strip().lower()) for state in states]
    except ValueError:
        raise BadFilter("state", "no_state") from None
    start, end = _moment("since", since, now, ZoneInfo(zone)), _moment("until", until, now, ZoneInfo(zone))
    if start is not None and end is not None and end <= start:
        raise BadFilter("until", "backwards")
    return Filter(words.strip(), known, tasks, since=start, until=end)


def _moment(part: str, typed: str, now: float, zone: ZoneInfo) -> float | None:
    if not (text := unicodedata.normalize("NFKC", typed).strip().lower()):
        return None
    if ago := _AGO.fullmatch(text):
        return now - float(ago[1]) * _SECONDS[ago[2]]
    if _UNIX_TIME.fullmatch(text):
        return float(text)
    try:
        if day := _day(text, datetime.fromtimestamp(now, zone).date()):
            return datetime.combine(day + timedelta(days=part == "until"), time(), zone).timestamp()
        moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+", text).upper())
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise BadFilter(part, "no_time") from None


def _day(text: str, today: date) -> date | None:
    if text in _DAYS_AGO:
        return today - timedelta(days=_DAYS_AGO[text])
    if found := _DAY.fullmatch(text):
        return date(*map(int, found.groups()))
    return date.fromisoformat(text) if text.isdigit() else None
