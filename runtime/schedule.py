"""`Schedule`, and the times that its cron line gives."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import datetime
from difflib import get_close_matches
from time import time
from typing import Any, Literal
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim

from handrail.runtime.base.cron import standard_line

_CHOICES = {"overlap": ("skip", "queue", "allow"), "missed": ("skip", "once"), "notify": ("changes", "always")}


@dataclass(frozen=True)
class Schedule:
    """When a task starts by itself, by a cron line in the time zone `tz`. `to` is the chat that hears of it.

    `overlap` is for a time that comes before the last run has ended, and `missed` for those when the service was down.
    With `notify="changes"`, a run whose result is the same as the last posts nothing.
    """

    cron: str
    _: KW_ONLY
    tz: str = "UTC"
    to: str | None = None
    inputs: Mapping[str, Any] | None = None
    overlap: Literal["skip", "queue", "allow"] = "skip"
    missed: Literal["skip", "once"] = "skip"
    notify: Literal["changes", "always"] = "changes"

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}.")
        known_zone(str(self.tz))
        if next(times_after(self, time()), None) is None:
            raise ValueError(f"The cron line {self.cron!r} names a day that never comes.")


def times_after(schedule: Schedule, moment: float) -> Iterator[float]:
    """Yields later firing times. One that a clock change skips comes after the gap, and a repeated one comes once."""
    times = CronSim(standard_line(str(schedule.cron)), datetime.fromtimestamp(moment, ZoneInfo(str(schedule.tz))))
    return (at for each in times if (at := each.timestamp()) > moment)


def timing_of(schedule: Schedule) -> str:
    return f"{standard_line(str(schedule.cron))} {schedule.tz}"


def known_zone(name: str) -> str:
    """Returns the name of a time zone, or raises an error that suggests some."""
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        # Only a near miss: "Etc/GMT+8" is close to "UTC+8", and sixteen hours from it.
        places = [zone for zone in available_timezones() if not zone.startswith(("Etc/", "GMT"))]
        close = get_close_matches(name.title(), places, 1, 0.85) or ["Asia/Shanghai", "Europe/Berlin"]
        examples = " or ".join(map(repr, close))
        raise ValueError(f"{name!r} is no time zone. Give its name, such as {examples}.") from None
    return name
