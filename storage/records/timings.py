"""How a run has spent its time, which estimates are made from.

Every time here is work time: the seconds for which the run was executing, or waiting on a timer of its own.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

Awaited = Literal["review", "answer", "signal"]
PaceSource = Literal["step", "task", "batch", "plan"]


@dataclass(slots=True)
class Phase:
    """The time from the first call of a name until the first call of the next new name. A loop stays in one phase."""

    name: str
    seconds: float = 0
    """It is set when the next phase begins."""
    size: float = 0
    """The total that was being counted towards, or 0 if there was none."""
    repeats: bool = False
    """True if it has had more than one call or attempt."""
    is_sleep: bool = False
    """True if it is one sleep and nothing else, so that the task chose its length."""
    awaits: Awaited | None = None


class Mark(NamedTuple):
    at: float
    done: float
    moves: float
    """How often the count had risen by then. Items that run side by side share one move."""


@dataclass(slots=True)
class Pace:
    """A count that rises towards a total: progress from a step or the task, a batch, or a step planned many times."""

    source: PaceSource
    name: str
    occurrence: int
    total: float
    first: Mark
    last: Mark
    recent: Mark
    """Where the recent pace is measured from."""
    next_recent: Mark
    longest_gap: float = 0
    unit_time: float = 0
    """What one unit took in the latest move."""
    jitter: float = 0.2
    """By what part that tends to differ from one move to the next."""
    assumes_zero: bool = False
    """True while `first` is only a guess that the count began at zero when its step did."""
    growths: int = 0
    """How often the total has risen."""
    moves_in_phase: int = 0
    uneven: bool = False
    """True if it counts different steps, which need not take equally long."""
    left_behind: bool = False
    """True if the task has gone on to something else since the count last rose."""


@dataclass(slots=True)
class Timing:
    """Its size is bounded, however long the run."""

    inputs: str = ""
    """The start of the digest of the run's inputs."""
    phases: list[Phase] = field(default_factory=list)
    since: float = 0
    """When the last phase began."""
    retried_at: float | None = None
    """When the latest attempt began, if the last phase is one step that has been retried."""
    paces: list[Pace] = field(default_factory=list)
    whole: bool = True
    """False if the run began before its timing did, as a fork does."""

    @staticmethod
    def parse(stored: str | None) -> "Timing":
        return _TIMING.validate_json(stored) if stored else Timing()

    def as_json(self) -> str:
        return _TIMING.dump_json(self, exclude_defaults=True).decode()


_TIMING = TypeAdapter(Timing)
