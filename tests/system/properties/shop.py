"""The task, and the outside system that judges each of its writes on arrival."""

import asyncio
from dataclasses import dataclass, field

from handrail import App, ChangesRequested, NotApplied
from tests.system.properties.model import EXPIRES, QUORUM

ACTIONS = ["reserve", "pay", "notify"]
FAULTS = ["none", "slow", "answer lost", "request lost", "refused", "uncancellable", "crash before", "crash after"]
READS = ["up", "look-up down", "down", "slow"]
TIMEOUT = 60
SETTLE = 10


def refunds(shop):
    app = App()

    @app.task("Refund the order")
    async def refund(run):
        run.plan(*ACTIONS, "confirm")
        order = await run.observe("order", shop.get_order, version_of=lambda order: order["version"])
        amount = 100
        while True:
            try:
                content = {"amount": amount, **order}
                approval = await run.review("approve", content, quorum=QUORUM, expires=EXPIRES, editable=["amount"])
                break
            except ChangesRequested:
                amount -= 1
        amount = approval.content["amount"]
        limits = {"timeout": TIMEOUT, "settle": SETTLE}
        # The order is still watched after the first, so that a recheck has a finished action to keep.
        await run.act("reserve", shop.write, "reserve", amount, check=shop.find, **limits)
        await run.act("pay", shop.write, "pay", amount, check=shop.find, changes=["order"], **limits)
        await run.act("notify", shop.write, "notify", amount, **limits)  # no look-up: only a person can settle it
        await run.verify("confirm", shop.is_paid)

    return app


@dataclass(eq=False)
class Write:
    """One that has arrived, and has not yet taken effect."""

    name: str
    key: str
    attempt: int
    sent_at: float
    answer: asyncio.Event = field(default_factory=asyncio.Event)
    lands_at: float | None = None
    """Set once its sender has gone. It then lands as late as the action's `timeout` and `settle` allow."""


class Shop:
    def __init__(self, clock, complain):
        self.process = None
        self._clock = clock
        self._complain = complain
        self._slow_reads = []

    def open_order(self, model, faults):
        self.model = model
        self.faults = list(faults)
        self.reads = "up"
        self.edits = 0
        self.done = {}
        """By action: the key that it came with, or None if it was done by hand."""
        self.pending = []
        self.received = []
        """The name and key of each write that was sent, whatever became of it."""
        self.landed = set()
        """The name and attempt of each that took effect."""
        self.unanswered = set()
        """The actions whose last write the run can know nothing about, from the shop or from a person."""
        self.doubled = set()
        self.denied = set()
        """The actions that are done, though the last that the run heard was a person saying that they are not."""

    @property
    def version(self):
        return self.edits + 1000 * ("pay" in self.done)

    @property
    def in_flight(self):
        return [write for write in self.pending if write.lands_at is None]

    @property
    def is_awaited(self):
        return bool(self.in_flight or self._slow_reads)

    def may_land(self, name):
        return any(write.name == name for write in self.pending)

    async def get_order(self):
        await self._read("down")
        return {"version": self.version}

    async def find(self, action, name, amount):
        await self._read("down", "look-up down")
        if not self.may_land(name):
            self.unanswered.discard(name)
        if self.done.get(name) != action.key:
            return None
        self.denied.discard(name)
        return {"id": name}

    async def is_paid(self):
        await self._read("down")
        return "pay" in self.done

    async def write(self, action, name, amount):
        process = self.process
        process.require_alive()
        fault = self.faults.pop(0) if self.faults else "none"
        if objection := self.model.objection_to_write(name, amount, None if name == "notify" else self.version):
            self._complain(f"{name} was sent {objection}")
        if name in self.done or self.may_land(name):
            self._complain(f"{name} was sent a second time")
        self.received.append((name, action.key))
        if fault == "refused":
            raise NotApplied("the shop is busy")
        self.unanswered.add(name)
        if fault in ("slow", "uncancellable"):
            write = Write(name, action.key, action.attempt, self._clock.now())
            await self._keep(write, process, fault == "uncancellable")
        elif fault not in ("request lost", "crash before"):
            self.apply(name, action.key, action.attempt)
        if fault.startswith("crash"):
            process.die()
        process.require_alive()
        if fault.endswith("lost") or self.done.get(name) != action.key:
            raise ConnectionError("no answer")
        self.unanswered.discard(name)
        return {"id": name}

    def apply(self, name, key, attempt=None):
        if name in self.done:
            self._complain(f"{name} was done twice")
        if key and self.done.get(name):
            self.doubled.add(name)
        self.denied.discard(name)
        self.done[name] = key
        if key:
            self.landed.add((name, attempt))

    def end(self, write, *, lands):
        self.pending.remove(write)
        if lands:
            self.apply(write.name, write.key, write.attempt)
        if write.lands_at is None:
            write.answer.set()

    def set_reads(self, reads):
        self.reads = reads
        for answer in self._slow_reads:
            answer.set()

    async def _keep(self, write, process, uncancellable):
        self.pending.append(write)
        while write in self.pending:
            try:
                await write.answer.wait()
            except asyncio.CancelledError:
                if not (process.dead or process.closing) and self._clock.now() < write.sent_at + TIMEOUT:
                    self._complain(f"{write.name} was cancelled in flight, and not awaited")
                if uncancellable and not process.dead:
                    continue
                ended_at = max(self._clock.now(), write.sent_at + TIMEOUT if process.dead else 0)
                write.lands_at = ended_at + SETTLE - 1
                raise

    async def _read(self, *outages):
        if self.reads == "slow":
            self._slow_reads.append(answer := asyncio.Event())
            try:
                await answer.wait()
            finally:
                self._slow_reads.remove(answer)
        if self.reads in outages:
            raise ConnectionError("the shop is down")
