"""The block of `run.resource`. No live call is made inside it unless the run has the resource."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

from handrail.runtime.base.threads import Ended, on_thread
from handrail.runtime.replay.execution import Execution
from handrail.runtime.replay.live_call import LiveCall, Work
from handrail.runtime.state import resources as resource_state
from handrail.runtime.state.cleanup import CallKey
from handrail.storage.transaction import Tx


@dataclass
class ResourceLease:
    execution: Execution
    resource: str
    key: CallKey
    entry_id: int | None = None
    """The id of the run's queue entry, once this execution has seen that the run has the resource."""
    users: int = 1
    """A count of the block and of its calls and threads under way, which can outlast a block that is cancelled."""
    threads: int = 0
    has_ended: bool = False

    def leave(self) -> None:
        self.users -= 1
        self.execution.stay_for(self.key, self.has_ended and self.threads > 0)
        context = self.execution.context
        if not (self.users or self.execution.sealed or context.run.undo) and self.key in context.queued:
            context.queued.remove(self.key)
            self.execution.write_behind(partial(self._give_up, context.run.id, context.clock.now()))

    def _give_up(self, run_id: int, now: float, tx: Tx) -> None:
        resource_state.give_up(tx, run_id, now, lambda entry: (entry.name, entry.occurrence) == self.key)


_around: ContextVar[tuple[ResourceLease, ...]] = ContextVar("leases", default=())


def around(execution: Execution) -> list[ResourceLease]:
    """Returns the leases of the resource blocks around the running code, outermost first."""
    return [lease for lease in _around.get() if lease.execution is execution and lease.users]


@contextmanager
def leasing(execution: Execution, resource: str, key: CallKey) -> Iterator[None]:
    lease = ResourceLease(execution, resource, key)
    execution.context.leased.add(key)
    token = _around.set((*around(execution), lease))
    try:
        yield
    finally:
        _around.reset(token)
        lease.has_ended = True
        lease.leave()


def call_name_of(resource: str) -> str:
    return f"(resource {resource})"


def until_the_end(execution: Execution, resources: list[str]) -> list[ResourceLease]:
    """Returns leases for an undo. If the run has such a resource for any block, it must not queue behind itself."""
    leases = []
    for resource in resources:
        name = call_name_of(resource)
        key = next((key for key in execution.context.queued if key[0].endswith(name)), (name, 0))
        leases.append(ResourceLease(execution, resource, key))
    return leases


@contextmanager
def using(leases: list[ResourceLease]) -> Iterator[None]:
    for lease in leases:
        lease.users += 1
    try:
        yield
    finally:
        for lease in leases:
            lease.leave()


async def with_resources(leases: list[ResourceLease], work: Work, call: LiveCall) -> None:
    """Does the work once the run has every resource. It queues again for one that it has lost, as by a stop."""
    on_thread.set(partial(_note_thread, leases, on_thread.get()))
    with using(leases):
        for depth, lease in enumerate(leases):
            await _acquire(lease, [outer.entry_id for outer in leases[:depth] if outer.entry_id], call)
        await work(call)


def _note_thread(leases: list[ResourceLease], outer_hook: Callable[[], Ended] | None) -> Ended:
    endings = [leases[0].execution.using_resources.begin("", "thread"), *([outer_hook()] if outer_hook else [])]
    for lease in leases:
        lease.users, lease.threads = lease.users + 1, lease.threads + 1

    def ended() -> None:
        for lease in leases:
            lease.threads -= 1
            lease.leave()
        for ending in endings:
            ending()

    return ended


async def _acquire(lease: ResourceLease, within: list[int], call: LiveCall) -> None:
    context = call.context

    def take(now: float, tx: Tx) -> int | None:
        entry(tx)
        return resource_state.take(tx, context.run.id, lease.resource, lease.key, within, now)

    while lease.entry_id is None:
        entry = context.journal.entry()
        context.queued.add(lease.key)
        lease.entry_id = await context.store.write(partial(take, call.clock.now())) or lease.entry_id
        if lease.entry_id is None:
            call.is_queueing = True
            await call.suspend(None)
            call.is_queueing = False
            call.require_go()
