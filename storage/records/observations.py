"""What a run has read of an outside object."""

from typing import Any

from pydantic import BaseModel

from handrail.storage.records.runs import Timestamp


class Observation(BaseModel):
    name: str
    version: Any
    expected: Any
    """The version that the run is working from."""
    at: Timestamp
    read_at: Timestamp
    changed_by: str
    """The name of the run's own action that has changed the object since it was read, if any."""
    value: Any
    """The value that was last read, or the start of its JSON if it is long."""
