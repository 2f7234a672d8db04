"""The queues for resources: first come, first served. Each change is made in the transaction that causes it."""

from collections.abc import Callable, Mapping

from handrail.runtime.ids import run_name
from handrail.runtime.state.notices import record_notice
from handrail.storage.records.events import EventKind
from handrail.storage.records.resources import QueueEntry, QueueState
from handrail.storage.records.runs import State
from handrail.storage.tables import events, notices, resource_queue, runs
from handrail.storage.transaction import Tx

_MOVING = (State.QUEUED, State.RUNNING, State.WAITING)
_KEEPING = (State.STOPPING, State.BLOCKED, State.HELD)


def configure(tx: Tx, capacities: Mapping[str, int], now: float) -> None:
    for resource in resource_queue.set_capacities(tx, capacities):
        _hand_on(tx, resource, now)
    _look_for_deadlock(tx, now)


def take(tx: Tx, run_id: int, resource: str, call: tuple[str, int], within: list[int], now: float) -> int | None:
    """Joins the queue, unless this call is in it already. Returns the id of its entry once its turn has come."""
    if is_new := resource_queue.find(tx, run_id, *call) is None:
        resource_queue.add(
            tx, run_id=run_id, resource=resource, name=call[0], occurrence=call[1], since=now, within=within
        )
        _hand_on(tx, resource, now, but_for=run_id)
    entry = resource_queue.find(tx, run_id, *call)
    assert entry, "it has just been added"
    if entry.state is QueueState.GRANTED:
        resource_queue.update(tx, entry, state=QueueState.HELD)
        events.append(tx, run_id, EventKind.ACQUIRED, now, name=resource)
    elif entry.state is QueueState.WAITING and is_new:
        events.append(tx, run_id, EventKind.QUEUED_FOR, now, name=resource)
        _look_for_deadlock(tx, now)
    return None if entry.state is QueueState.WAITING else entry.id


def give_up(tx: Tx, run_id: int, now: float, which: Callable[[QueueEntry], bool] = lambda _: True) -> None:
    if leaving := list(filter(which, resource_queue.of_run(tx, run_id))):
        for entry in leaving:
            resource_queue.remove(tx, entry)
        for resource in dict.fromkeys(entry.resource for entry in leaving):
            _hand_on(tx, resource, now)
        _look_for_deadlock(tx, now)


def follow_state(tx: Tx, moments: Mapping[int, float], state: State) -> None:
    """Leaves the queues when runs halt, each at its moment. A stopping, blocked or held run keeps what it holds."""
    for run_id in [] if state in _MOVING else resource_queue.runs_among(tx, list(moments)):
        give_up(tx, run_id, moments[run_id], lambda entry: state not in _KEEPING or entry.state is not QueueState.HELD)


def has_a_turn(tx: Tx, run_id: int) -> bool:
    return any(entry.state is QueueState.GRANTED for entry in resource_queue.of_run(tx, run_id))


def _hand_on(tx: Tx, resource: str, now: float, but_for: int | None = None) -> None:
    for entry in resource_queue.next_in_line(tx, resource):
        resource_queue.update(tx, entry, state=QueueState.GRANTED, since=now, stuck=0)
        if entry.run_id != but_for:
            runs.set_wake(tx, entry.run_id, now)


def _look_for_deadlock(tx: Tx, now: float) -> None:
    """Strikes out each waiter for whom some holder can still finish. Those that remain never will."""
    waiting = stuck = resource_queue.waiting_while_holding(tx)
    holders = {resource: resource_queue.holders(tx, resource) for resource in {entry.resource for entry in waiting}}
    while True:
        frozen = {entry_id for entry in stuck for entry_id in entry.within}
        remaining = [entry for entry in stuck if all(holder.id in frozen for holder in holders[entry.resource])]
        if len(remaining) == len(stuck):
            break
        stuck = remaining
    for entry in waiting:
        if entry.stuck != (entry in stuck):
            resource_queue.update(tx, entry, stuck=int(not entry.stuck))
            notices.add_moves(tx, [entry.run_id])
            if not entry.stuck:
                others = list(dict.fromkeys(run_name(holder.run_id) for holder in holders[entry.resource]))
                detail = {"resource": entry.resource, "others": others}
                record_notice(tx, runs.get(tx, entry.run_id), EventKind.DEADLOCKED, now, detail)
