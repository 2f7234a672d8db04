"""What the runtime stores about schedules."""

from pydantic import BaseModel


class ScheduleRecord(BaseModel):
    task: str
    timing: str
    """The cron line and time zone that `next_at` was worked out from."""
    next_at: float
    queued_at: float | None
    """The time of a firing that is waiting for the previous run to end."""
    paused_by: str
    run_id: int | None
    """The last run that the schedule started."""
    skipped: int
    """The number of firings skipped since that run started, because it had not ended."""
    troubled: bool
    """True if a run has blocked or failed since the last result, so the next is posted even if it is the same."""
