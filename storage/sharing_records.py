"""What the runtime stores about what runs share: resources and schedules."""

from enum import StrEnum

from pydantic import BaseModel


class PlaceState(StrEnum):
    WAITING = "waiting"
    GRANTED = "granted"
    """Its turn has come, and the run has yet to see that."""
    HELD = "held"


class PlaceRecord(BaseModel):
    """In the queue for a resource, or at its head."""

    id: int
    resource: str
    run_id: int
    name: str
    occurrence: int
    state: PlaceState
    since: float
    within: list[int]
    """The run's holds whose blocks are around this one, and so cannot end before it."""
    stuck: bool
    """Its turn can never come, since each holder is itself waiting for what another of them holds."""


class ScheduleRecord(BaseModel):
    task: str
    timing: str
    """The cron line and time zone that `next_at` was worked out from."""
    next_at: float
    queued_at: float | None
    """A firing that is waiting for the last run to end."""
    paused_by: str
    run_id: int | None
    """The last that it started."""
    skipped: int
    """Firings since then, because that run had not ended."""
    troubled: bool
    """People have been told of a problem since the last result, so the next is news even if it is the same."""
