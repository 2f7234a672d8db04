"""Works out what is left of a run's plan. The position dates from the last replay, so later actions are checked too."""

from collections import Counter

from pydantic import BaseModel

from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import actions
from handrail.storage.transaction import Tx

SEARCHED = 50


class Remaining(BaseModel):
    """What is left of the plan. No action that has been sent, skipped or attested is among it."""

    names: list[str]
    """The names of the next few planned calls."""
    count: int


def remaining_in(tx: Tx, run: RunRecord, *, has_actions: bool) -> Remaining:
    position, names = run.position, []
    unnamed = position.planned - position.planned_done - len(position.planned_next)
    if not position.planned_next:
        return Remaining(names=[], count=unnamed)
    sent = actions.sent_or_decided(tx, run.id, SEARCHED, with_retired=bool(run.forked_from)) if has_actions else []
    ticked = position.planned_ticked
    passed = [name for name, occurrence in sent if occurrence is None or occurrence >= ticked.get(name, 0)]
    unticked, batches = Counter(passed), {name.partition("[")[0] for name in passed if "]/" in name}
    batches |= {batch.name for batch in position.batches if batch.landed or batch.begun}
    for name in position.planned_next:
        unticked[name] -= 1
        if unticked[name] < 0 and name not in batches:
            names.append(name)
    return Remaining(names=names, count=len(names) + unnamed)
