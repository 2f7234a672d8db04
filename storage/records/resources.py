"""What the runtime stores about the queues for resources."""

from enum import StrEnum

from pydantic import BaseModel


class QueueState(StrEnum):
    WAITING = "waiting"
    GRANTED = "granted"
    """The run's turn has come, and the run has not yet woken to take it."""
    HELD = "held"


class QueueEntry(BaseModel):
    """One request by a run for a resource, from when it joins the queue until it gives the resource up."""

    id: int
    resource: str
    run_id: int
    name: str
    occurrence: int
    state: QueueState
    since: float
    within: list[int]
    """The ids of the run's entries whose blocks enclose this one, and so cannot end before it."""
    stuck: bool
    """True in a deadlock: every holder of the resource is itself waiting for something that will never be freed."""
