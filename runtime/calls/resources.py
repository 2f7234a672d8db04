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
    hold: int | None = None
    """Once this execution has seen that the run has it."""
    users: int = 1
    """The block, and its calls and threads that are under way. Those can outlast a block that is cancelled."""
    threads: int = 0
    has_ended: bool = False

    def leave(self) -> None:
        self.users -= 1
        self.execution.stay_for(self.key, self.has_ended and self.threads > 0)
        context = self.execution.context
        if not self.users and not self.execution.sealed and self.key in context.queued:
            context.queued.remove(self.key)
            run_id, now = context.run.id, context.clock.now()
            self.execution.write_behind(
                lambda tx: resource_state.give_up(
                    tx, run_id, now, lambda place: (place.name, place.occurrence) == self.key
                )
            )


_around: ContextVar[tuple[ResourceLease, ...]] = ContextVar("claims", default=())


def around(execution: Execution) -> list[ResourceLease]:
    """Outermost first."""
    return [claim for claim in _around.get() if claim.execution is execution and claim.users]


@contextmanager
def claiming(execution: Execution, resource: str, key: CallKey) -> Iterator[None]:
    claim = ResourceLease(execution, resource, key)
    execution.context.leased.add(key)
    token = _around.set((*around(execution), claim))
    try:
        yield
    finally:
        _around.reset(token)
        claim.has_ended = True
        claim.leave()


@contextmanager
def using(claims: list[ResourceLease]) -> Iterator[None]:
    for claim in claims:
        claim.users += 1
    try:
        yield
    finally:
        for claim in claims:
            claim.leave()


async def holding(claims: list[ResourceLease], work: Work, call: LiveCall) -> None:
    """The run may have lost a hold since it entered the block, as by a stop, and then queues again."""
    on_thread.set(partial(_note_thread, claims, on_thread.get()))
    with using(claims):
        for depth, claim in enumerate(claims):
            await _acquire(claim, [outer.hold for outer in claims[:depth] if outer.hold], call)
        await work(call)


def _note_thread(claims: list[ResourceLease], tell_the_run: Callable[[], Ended] | None) -> Ended:
    endings = [claims[0].execution.using_resources.begin("", "thread"), *([tell_the_run()] if tell_the_run else [])]
    for claim in claims:
        claim.users, claim.threads = claim.users + 1, claim.threads + 1

    def ended() -> None:
        for claim in claims:
            claim.threads -= 1
            claim.leave()
        for ending in endings:
            ending()

    return ended


async def _acquire(claim: ResourceLease, within: list[int], call: LiveCall) -> None:
    context = call.context

    def take(now: float, tx: Tx) -> int | None:
        entry(tx)
        return resource_state.take(tx, context.run.id, claim.resource, claim.key, within, now)

    while claim.hold is None:
        entry = context.journal.entry()
        context.queued.add(claim.key)
        claim.hold = await context.store.write(partial(take, call.clock.now())) or claim.hold
        if claim.hold is None:
            call.is_queueing = True
            await call.suspend(None)
            call.is_queueing = False
            call.require_go()
