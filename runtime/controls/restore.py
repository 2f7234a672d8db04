"""What restoring a backup does to its runs."""

from handrail.runtime.roles import LOCAL
from handrail.runtime.state import takeovers as takeover_state
from handrail.runtime.state.checkpoint import checkpoint_of
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Takeover
from handrail.storage.tables import calls, events, runs, schedules
from handrail.storage.tables.runs import contents_of
from handrail.storage.transaction import Tx

RUN_IDS_SKIPPED = 100_000


def hand_runs_to_operators(tx: Tx, now: float) -> int:
    """Hand each unfinished run to the operators, since it may have acted after the backup was made."""
    # Cards from after the backup are still in the chats, and their buttons must not fit a new run or question.
    runs.skip_ids(tx, RUN_IDS_SKIPPED)
    for newest in runs.newest(tx, 1):
        checkpoint = checkpoint_of(tx, newest, contents_of(tx, newest.id)).model_dump(mode="json")
        events.append_from(tx, int(now * 1000), newest.id, EventKind.CHECKPOINT, now, checkpoint)
    unfinished = runs.unfinished_after(tx, 0, calls.ALL)
    for run in unfinished:
        takeover_state.begin_afresh(tx, run, now, Takeover(cause="restore"))
    schedules.pause_all(tx, LOCAL)  # an outdated last result would make a schedule repeat work
    return len(unfinished)
