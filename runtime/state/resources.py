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
    """Joins the queue, unless the run is in it. Returns the id of its hold, if its turn has come."""
    if is_new := resource_queue.find(tx, run_id, *call) is None:
        resource_queue.add(
            tx, run_id=run_id, resource=resource, name=call[0], occurrence=call[1], since=now, within=within
        )
        _hand_on(tx, resource, now, but_for=run_id)
    place = resource_queue.find(tx, run_id, *call)
    assert place, "it has just been added"
    if place.state is QueueState.GRANTED:
        resource_queue.update(tx, place, state=QueueState.HELD)
        events.append(tx, run_id, EventKind.ACQUIRED, now, name=resource)
    elif place.state is QueueState.WAITING and is_new:
        events.append(tx, run_id, EventKind.QUEUED_FOR, now, name=resource)
        _look_for_deadlock(tx, now)
    return None if place.state is QueueState.WAITING else place.id


def give_up(tx: Tx, run_id: int, now: float, which: Callable[[QueueEntry], bool] = lambda _: True) -> None:
    if leaving := list(filter(which, resource_queue.of_run(tx, run_id))):
        for place in leaving:
            resource_queue.remove(tx, place)
        for resource in dict.fromkeys(place.resource for place in leaving):
            _hand_on(tx, resource, now)
        _look_for_deadlock(tx, now)


def follow_state(tx: Tx, run_id: int, state: State, now: float) -> None:
    """A run that only a person can move keeps what it holds, but not a turn that it could not take."""
    if state not in _MOVING:
        give_up(tx, run_id, now, lambda place: state not in _KEEPING or place.state is not QueueState.HELD)


def has_a_turn(tx: Tx, run_id: int) -> bool:
    return any(place.state is QueueState.GRANTED for place in resource_queue.of_run(tx, run_id))


def _hand_on(tx: Tx, resource: str, now: float, but_for: int | None = None) -> None:
    for place in resource_queue.next_in_line(tx, resource):
        resource_queue.update(tx, place, state=QueueState.GRANTED, since=now, stuck=0)
        if place.run_id != but_for:
            runs.set_wake(tx, place.run_id, now)


def _look_for_deadlock(tx: Tx, now: float) -> None:
    """Strikes out each waiter for whom some holder can still finish. Those that remain never will."""
    waiting = stuck = resource_queue.waiting_while_holding(tx)
    holders = {resource: resource_queue.holders(tx, resource) for resource in {place.resource for place in waiting}}
    while True:
        frozen = {hold for place in stuck for hold in place.within}
        remaining = [place for place in stuck if all(holder.id in frozen for holder in holders[place.resource])]
        if len(remaining) == len(stuck):
            break
        stuck = remaining
    for place in waiting:
        if place.stuck != (place in stuck):
            resource_queue.update(tx, place, stuck=int(not place.stuck))
            notices.add_moves(tx, [place.run_id])
            if not place.stuck:
                others = list(dict.fromkeys(run_name(holder.run_id) for holder in holders[place.resource]))
                detail = {"resource": place.resource, "others": others}
                record_notice(tx, runs.get(tx, place.run_id), EventKind.DEADLOCKED, now, detail)
