"""Reads a cron line as other schedulers write it. What could mean two things is refused, with the line to write."""

import re
import unicodedata
from datetime import datetime
from typing import NamedTuple

from cronsim import CronSim, CronSimError

_MACROS = {
    "@minutely": "* * * * *",
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_HOW = 'Give five fields: minute, hour, day, month and weekday, such as "0 9 * * MON-FRI".'
_PASTED = str.maketrans(dict.fromkeys("‐‑‒–—―−", "-") | dict.fromkeys("\u200b\u2060\ufeff\"'`“”‘’") | {"、": ","})
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class _Field(NamedTuple):
    title: str
    values: range
    hint: str
    names: tuple[str, ...] = ()

    def number(self, word: str) -> int | None:
        """A name may be cut anywhere after its third letter."""
        if word.isascii() and word.isdigit():
            return int(word)
        named = zip(self.values, self.names, strict=False)
        return next((value for value, name in named if len(word) >= 3 and name.startswith(word.upper())), None)


_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_WEEKDAYS = "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY"
_FIELDS = (
    _Field("minute", range(60), "0 to 59"),
    _Field("hour", range(24), "0 to 23, and midnight is 0"),
    _Field("day-of-month", range(1, 32), "1 to 31 and in the month, L for the last, or LW for the last weekday"),
    _Field("month", range(1, 13), "1 to 12, or JAN to DEC", tuple(_MONTHS.split())),
    _Field(
        "day-of-week",
        range(7),
        "MON to SUN, or 0 to 7 with Sunday at both ends. MON#1 is the month's first Monday, and 5L its last Friday",
        tuple(_WEEKDAYS.split()),
    ),
)


def standard_line(written: str) -> str:
    """Returns the five fields that cronsim reads, or raises ValueError. A line that it reads already is not changed."""
    text = unicodedata.normalize("NFKC", written).translate(_PASTED)
    text = re.sub(r"\s*([,/-])\s*(?<!\s/)", r"\1", re.sub(r"\s#.*", "", text, flags=re.DOTALL)).strip()
    try:
        return _read(re.sub(r"^cron\((.*)\)$", r"\1", text).split())
    except ValueError as error:
        raise ValueError(f"{written!r} is no cron line: {error}") from None


def _read(words: list[str]) -> str:
    first = words[0].lower() if words else ""
    if first.startswith(("cron_tz=", "tz=")):
        zone, line = words[0].partition("=")[2], _read(words[1:])
        raise ValueError(f'the time zone is an argument of its own. Write Schedule("{line}", tz="{zone}").')
    if first == "@reboot":
        raise ValueError("it names no time. To start a run with the service, put `handrail start` in its start script.")
    if first.startswith(("@every", "every", "rate(")):
        raise ValueError(_instead_of_an_interval(" ".join(words).lower()))
    if first in _MACROS:
        words = [*_MACROS[first].split(), *words[1:]]
    elif first.startswith("@"):
        raise ValueError(f"the macros are {', '.join(_MACROS)}. {_HOW}")
    if len(words) > len(_FIELDS) and (advice := _instead_of_more_fields(words)):
        raise ValueError(advice)
    if len(words) != len(_FIELDS):
        raise ValueError(f"it has {len(words)} field{'s' * (len(words) != 1)}. {_HOW}")
    line = " ".join(
        ",".join(_term(field, term) for term in word.split(",")) for field, word in zip(_FIELDS, words, strict=True)
    )
    try:
        CronSim(line, datetime.min)
    except CronSimError as error:
        hint = next(field.hint for field in _FIELDS if str(error) == f"Bad {field.title}")
        raise ValueError(f"{str(error).lower()}. It is {hint}. {_HOW}") from None
    return line


def _term(field: _Field, term: str) -> str:
    if term == "?" and field.title.startswith("day"):
        return "*"
    term = re.sub("[A-Za-z]{4,}", lambda word: word[0] if field.number(word[0]) is None else word[0][:3], term)
    if found := re.fullmatch(r"(\w+)-(\w+)(?:/([1-9][0-9]*))?", term):
        start, end, values = field.number(found[1]), field.number(found[2]), list(field.values)
        if start == 7 and field.title == "day-of-week" and end != 7:
            return f"0-{term.partition('-')[2]}"
        if start in values and end in values and end < start:  # it wraps round, as FRI-MON and 22-2 do
            wrapped = values[values.index(start) :] + values[: values.index(end) + 1]
            return ",".join(map(str, wrapped[:: int(found[3] or 1)]))
    return term


def _instead_of_more_fields(words: list[str]) -> str:
    """Six fields start with seconds in Quartz and Spring, and end with a year on AWS. A crontab adds a command."""
    names_a_weekday = any(word[0].isalpha() and _line_or_nothing([*"****", word]) for word in words[5:])
    if not (names_a_weekday or re.fullmatch(r"[0-9*?][0-9*?,/#L-]*", words[5])):
        line = _line_or_nothing(words[:5])
        return line and f'the task is what runs, so leave out what follows the five fields. Write "{line}".'
    readings = {"the seconds": words[1:6]} if len(words) == 6 else {"the seconds and the year": words[1:6]}
    if len(words) == 6 and re.fullmatch(r"\*|[0-9]{4}.*", words[5]):
        readings["the year"] = words[:5]
    lines = {extra: line for extra, fields in readings.items() if (line := _line_or_nothing(fields))}
    ways = [f'Without {extra}, write "{line}".' for extra, line in lines.items()]
    if any(re.search("(?<![#/])[0-9]", line.split()[-1]) for line in lines.values()):
        ways.append("Weekday 1 is Monday here, but Sunday in Quartz and on AWS, so names such as MON are safer.")
    return " ".join(["it has more than five fields, and a schedule fires at most once a minute.", *ways]) * bool(ways)


def _line_or_nothing(words: list[str]) -> str:
    try:
        return _read(words)
    except ValueError:
        return ""


def _instead_of_an_interval(text: str) -> str:
    seconds = sum(int(count) * _SECONDS_IN[unit] for count, unit in re.findall(r"(?<![.0-9])([0-9]+) ?([smhdw])", text))
    lines = {60 * count: f"*/{count} * * * *" for count in range(2, 60) if 60 % count == 0}
    lines |= {3600 * count: f"0 */{count} * * *" for count in range(2, 24) if 24 % count == 0}
    lines |= {60: "* * * * *", 3600: "@hourly", 86_400: "@daily", 604_800: "@weekly"}
    if seconds in lines:
        return f'a schedule goes by the clock, and not by an interval. Write "{lines[seconds]}".'
    return (
        'a schedule goes by the clock, as "*/5 * * * *" and "0 */6 * * *" do. For an interval that does not divide '
        "an hour or a day into whole minutes, have the task call run.sleep and then run.next_round."
    )
