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
    """An action of the run's own that has changed the object since."""
    value: Any
    """As it was last read, or the start of its JSON if it is long."""
