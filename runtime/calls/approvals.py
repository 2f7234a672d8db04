"""What `run.review` gives the task."""

from dataclasses import dataclass
from typing import Any, Self

from handrail.runtime.values.contents import copy_of


@dataclass
class Reading:
    """Approved content, and whether the task has looked at it."""

    content: Any
    is_read: bool = False

    def read(self) -> Any:
        self.is_read = True
        return self.content

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A step or an action that is given the approval gets a copy, on a replay too, and so is given the content."""
        return type(self)(copy_of(self.read()))


@dataclass(frozen=True)
class Approval:
    """What `run.review` returns."""

    id: str
    digest: str
    by: list[str]

    # The content is no field, so that it is not in an approval's JSON, nor in the digest of a call that is given one.
    def __init__(self, id: str, digest: str, by: list[str], *, content: Any = None) -> None:
        vars(self).update(id=id, digest=digest, by=by, _reading=Reading(content))

    @property
    def content(self) -> Any:
        """What was approved, with any edits, as the type that the task gave. It is None in one read back from JSON."""
        return reading_of(self).read() if "_reading" in vars(self) else None


def reading_of(approval: Approval) -> Reading:
    reading: Reading = vars(approval)["_reading"]
    return reading
