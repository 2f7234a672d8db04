"""What the runtime stores about schedules."""

from pydantic import BaseModel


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
