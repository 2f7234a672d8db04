"""What the calls of one execution share."""

from dataclasses import dataclass, field
from enum import Enum, auto

from handrail.runtime.base.clock import Clock
from handrail.runtime.base.in_flight import InFlight
from handrail.runtime.replay.action_index import ActionIndex
from handrail.runtime.replay.journal import Journal
from handrail.runtime.replay.log import ReplayLog
from handrail.runtime.replay.position import PositionTracker
from handrail.runtime.replay.title import Title
from handrail.runtime.roles import Roles
from handrail.runtime.state.cleanup import CallKey
from handrail.runtime.values.changes import ChangeLog
from handrail.storage.records.calls import CallRecord
from handrail.storage.records.runs import RunRecord
from handrail.storage.store import Store


class Mode(Enum):
    """What becomes of a call that has no result on record."""

    LIVE = auto()
    """The call is carried out."""
    UNDOING = auto()
    """The call starts nothing. Unknown actions are looked up, and done ones are reversed by `calls/undo.py`."""
    STOPPING = auto()
    """The call starts nothing. Unknown actions are looked up, and watched objects are read for the stop's report."""
    DRY_RUN = auto()
    """The call is only noted, to find out whether new code can replay the run."""


@dataclass(kw_only=True)
class ExecutionContext:
    store: Store
    clock: Clock
    run: RunRecord
    mode: Mode
    log: ReplayLog
    journal: Journal
    action_index: ActionIndex
    tracker: PositionTracker
    title: Title
    changes: ChangeLog
    roles: Roles
    started_by: str | None
    is_open_to_guests: bool
    in_flight: InFlight
    input_digest: str
    queued: set[CallKey]
    """The calls for which the run may be in a resource's queue."""
    leased: set[CallKey] = field(default_factory=set)
    """The calls of `run.resource` that the task has made in this execution. Parking gives up any other queue entry."""
    model_calls: set[CallKey] = field(default_factory=set)
    """The model calls under way, for which the budget must leave room."""
    batches: dict[str, dict[str, str]] = field(default_factory=dict)
    """What has become of each item of each batch. It is filled only during a stop or a dry run."""
    new_calls: list[CallRecord] = field(default_factory=list)
    """The calls that a dry run has found missing from the replay log."""
