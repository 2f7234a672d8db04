"""What the runtime stores about the queues for resources."""

from enum import StrEnum

from pydantic import BaseModel


class QueueState(StrEnum):
    WAITING = "waiting"
    GRANTED = "granted"
    """Its turn has come, and the run has yet to see that."""
    HELD = "held"


class QueueEntry(BaseModel):
    """In the queue for a resource, or at its head."""

    id: int
    resource: str
    run_id: int
    name: str
    occurrence: int
    state: QueueState
    since: float
    within: list[int]
    """The run's holds whose blocks are around this one, and so cannot end before it."""
    stuck: bool
    """Its turn can never come, since each holder is itself waiting for what another of them holds."""
