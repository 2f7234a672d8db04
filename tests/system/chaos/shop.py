"""Pays, or takes a payment back, whenever it is asked to, whatever the key, and keeps its own record."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

TIMEOUT = 1.0
"""Of the tasks' actions."""
LATEST_LANDING = 2.0


@dataclass
class Payment:
    job: int
    item: int
    amount: int
    received_at: float
    last_asked_at: float
    """When the run last asked whether it is needed, which is before it stores the intent."""


class Shop:
    def __init__(self, random):
        self.payments = defaultdict(list)
        self.reversals = defaultdict(list)
        self.scans = defaultdict(set)
        """For each job, which of its waits got which scan."""
        self.last_calls = defaultdict(dict)
        """For each job and service, when a worker of that service last began a call."""
        self.amounts = defaultdict(lambda: 40)
        self.flagged = set()
        """The jobs that fail their check. A guest's does so until an operator has looked into it."""
        self.fault_rate = 0.25
        self.paid_in_silence = 0
        self._random = random
        self._asked_at = {}
        self._has_paid_in_silence = asyncio.Event()

    async def __aenter__(self):
        app = web.Application()
        app.router.add_post("/{call}/{job}/{item}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def has(self, job, item, *, reversal):
        return any(each.item == item for each in (self.reversals if reversal else self.payments)[job])

    async def next_silent_payment(self, patience):
        self._has_paid_in_silence.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_paid_in_silence.wait(), patience)

    async def _serve(self, request):
        call, job, item = request.match_info["call"], int(request.match_info["job"]), int(request.match_info["item"])
        calls, service = self.last_calls[job], request.query["service"]
        calls[service] = max(calls.get(service, 0), float(request.query["at"]))
        is_faulty, reversal = self._random.random() < self.fault_rate, "reversal" in request.query
        if call == "scanned":
            self.scans[job].add((item, int(request.query["scan"])))
            return web.json_response(None)
        if call == "order":
            return web.json_response({"amount": self.amounts[job]})
        if call == "cleared":
            return web.json_response(job not in self.flagged)
        if call == "needed":
            self._asked_at[job, item] = time.monotonic()
            return web.json_response(True)
        if call == "find":
            found = {"id": f"RF-{job}-{item}"} if self.has(job, item, reversal=reversal) else None
            return web.Response(status=503) if is_faulty and self._random.random() < 0.3 else web.json_response(found)
        payment = Payment(job, item, int(request.query["amount"]), time.monotonic(), self._asked_at.get((job, item), 0))
        fault = self._random.choice(["lost", "late", "unanswered"]) if is_faulty else None
        if fault == "late":
            await asyncio.sleep(LATEST_LANDING)
        if fault != "lost":
            (self.reversals if reversal else self.payments)[job].append(payment)
            self.paid_in_silence += bool(fault)
            if fault:
                self._has_paid_in_silence.set()
        await asyncio.sleep(TIMEOUT * 2 if fault else self._random.uniform(0, 0.15))
        # A worker that was frozen meanwhile may still read this, so a lost write must not be given a receipt.
        return web.Response(status=504) if fault == "lost" else web.json_response({"id": f"RF-{job}-{item}"})
