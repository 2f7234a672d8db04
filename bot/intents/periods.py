"""Reads the period that a message names, such as "yesterday" or "in the last 3 hours"."""

import re
from datetime import date, datetime, time, timedelta
from functools import cache, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from handrail.bot.intents.files import tables
from handrail.bot.wording.lists import Period

DAY = 86_400
_UNITS = {"minutes": 60, "hours": 3600, "days": DAY, "weeks": 7 * DAY}
_LONGEST = 3650 * DAY


def period_in(normalised: str, now: float, zone: str) -> Period | None:
    local = datetime.fromtimestamp(now, ZoneInfo(zone))
    for language in tables("inquiries"):
        patterns = language["periods"]
        if (moment := _hour(language, "since_hour", normalised, local)) is not None:
            return Period(moment if moment <= now else moment - DAY)
        if period := _on_a_date(language, normalised, local):
            return period
        for unit, seconds in _UNITS.items():
            match = _search(patterns[unit], normalised)
            is_counted = match and (match["number"] or not _search(patterns["last_week"], normalised))
            if match and is_counted and (count := _number(language, match["number"])):
                return Period(now - min(count * seconds, _LONGEST), name="last")
        named, weekdays = _named_periods(local.date(), zone)
        in_order = [*(patterns[period.name] for period in named), *patterns["weekdays"]]
        for pattern, period in zip(in_order, named + weekdays, strict=True):
            if match := _search(pattern, normalised):
                return Period(period.since) if _search(patterns["since"], normalised[: match.start()]) else period
    return None


def deadline_in(normalised: str, now: float, zone: str) -> float | None:
    """Return the time in a question such as "will it be done by 5?"."""
    local = datetime.fromtimestamp(now, ZoneInfo(zone))
    for language in tables("inquiries"):
        if (moment := _hour(language, "by_hour", normalised, local)) is not None:
            return next(later for later in (moment, moment + DAY / 2, moment + DAY) if later > now)
    return None


@lru_cache(maxsize=64)
def _named_periods(today: date, zone: str) -> tuple[list[Period], list[Period]]:
    """Returns those with a name of their own, and then each weekday.

    The more particular come first, since "yesterday" is also in "the day before yesterday".
    """
    local = datetime.combine(today, time(), ZoneInfo(zone))
    monday = -local.weekday()
    spans = {
        "day_before_yesterday": (_at(local, -2), _at(local, -1)),
        "last_night": (_at(local, -1, 17), _at(local, 0, 9)),
        "yesterday": (_at(local, -1), _at(local, 0)),
        "morning": (_at(local, 0), _at(local, 0, 12)),
        "afternoon": (_at(local, 0, 12), None),
        "today": (_at(local, 0), None),
        "last_week": (_at(local, monday - 7), _at(local, monday)),
        "week": (_at(local, monday), None),
        "month": (_at(local, 1 - local.day), None),
    }
    return [Period(*span, name) for name, span in spans.items()], [_weekday(local, day) for day in range(7)]


def _on_a_date(language: dict[str, Any], normalised: str, local: datetime) -> Period | None:
    """A date without a year is the latest one that has come."""
    patterns = language["periods"]
    if not (match := next(filter(None, (_search(each, normalised) for each in patterns["dates"])), None)):
        return None
    parts, names = match.groupdict(), patterns["months"]
    month = int(parts["month"]) if parts["month"].isdigit() else names.index(parts["month"]) + 1
    year = int(parts.get("year") or local.year - ((month, int(parts["day"])) > (local.month, local.day)))
    try:
        day = local.replace(year=year, month=month, day=int(parts["day"]))
    except ValueError:
        return None
    return Period(_at(day, 0), None if _search(patterns["since"], normalised[: match.start()]) else _at(day, 1))


def _weekday(local: datetime, day: int) -> Period:
    back = (local.weekday() - day) % 7
    return Period(_at(local, -back), _at(local, 1 - back))


def _at(local: datetime, days: int, hour: int = 0, minute: int = 0) -> float:
    return (local + timedelta(days=days)).replace(hour=hour, minute=minute, second=0, microsecond=0).timestamp()


def _hour(language: dict[str, Any], name: str, normalised: str, local: datetime) -> float | None:
    match = _search(language["periods"][name], normalised)
    if not match or (hour := int(_number(language, match["hour"]))) > 23:
        return None
    # Nobody at work means two in the night by "since 2".
    is_afternoon = hour < 12 and (match["pm"] or (hour < 7 and "am" not in match[0]))
    return _at(local, 0, hour + 12 if is_afternoon else hour, int(match["minute"] or 0))


def _number(language: dict[str, Any], word: str | None) -> float:
    word = (word or "1").strip()
    return int(word[:9]) if word.isascii() and word.isdigit() else language["numbers"].get(word, 0)


def _search(pattern: str, text: str) -> re.Match[str] | None:
    return _compiled(pattern).search(text)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)
