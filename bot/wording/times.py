"""The ways in which a message gives a clock time."""

from datetime import datetime
from zoneinfo import ZoneInfo

from handrail.adapters.messages import LocalTime
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.marks import marked


def date_and_time(moment: float, zone: str) -> str:
    return _labelled(moment, f"{datetime.fromtimestamp(moment, ZoneInfo(zone)):%Y-%m-%d %H:%M} {zone}")


def clock_time(words: Words, moment: float) -> str:
    """The zone is named unless it is the one that the team has set."""
    then, now = _local(words, moment), _local(words, words.now)
    day = {0: "today", 1: "yesterday", -1: "tomorrow"}.get((now.date() - then.date()).days, "date")
    time = f"{then:%H:%M}" if words.shown_zone == words.zone != "UTC" else f"{then:%H:%M %Z}"
    return _labelled(moment, words(f"clock.{day}", date=f"{then:%Y-%m-%d}", time=time))


def time_of_day(words: Words, moment: float) -> str:
    """The date is added unless it is today's."""
    is_today = _local(words, moment).date() == _local(words, words.now).date()
    return stamp(words, moment, "%H:%M %Z" if is_today else "%Y-%m-%d %H:%M %Z")


def stamp(words: Words, moment: float, pattern: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    return _labelled(moment, _local(words, moment).strftime(pattern))


def calendar_day(words: Words, moment: float) -> str:
    """A day that was asked about is one of the service's own, so it is the same for every reader."""
    return f"{datetime.fromtimestamp(moment, ZoneInfo(words.zone)):%Y-%m-%d}"


def _labelled(moment: float, label: str) -> str:
    return marked(LocalTime(moment, label))


def _local(words: Words, moment: float) -> datetime:
    return datetime.fromtimestamp(moment, ZoneInfo(words.shown_zone))
