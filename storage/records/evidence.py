"""What a run has to show for its work: the checks that it made, and the files that it saved."""

from typing import Any

from pydantic import BaseModel

from handrail.storage.records.runs import Timestamp


class EvidenceRecord(BaseModel):
    """The verdict of a check made by code."""

    name: str
    holds: bool
    reported: bool
    """True if this is only a script's word, which verifies nothing."""
    value: Any
    at: Timestamp


class Artifact(BaseModel):
    name: str
    version: int
    sha256: str
    size: int
    at: Timestamp
