"""Each shipment pays for its items and waits for a courier's webhooks. If it then fails its check, it is undone."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

import aiohttp

from tests.system.chaos.people import OPERATOR, Job, until

ITEMS, SCANS = 3, 2
SECRET = "the-couriers-own-secret"
WEBHOOK = {"kind": "token", "secret": SECRET, "key": "job"}


@dataclass(eq=False)
class Shipment(Job):
    undone_by: str | None = None
    """Either "check" or "operator", if it is not to arrive."""


class Shipments:
    def __init__(self, random, people, telegram, shop, site):
        self._random, self._people, self._telegram, self._shop, self._site = random, people, telegram, shop, site

    async def ship(self):
        undone_by = self._random.choice([None, "check", "check", "operator", "operator"])
        job = self._people.new(Shipment, "shipment", ITEMS, undone_by=undone_by)
        if undone_by:
            self._shop.flagged.add(job.number)
        inputs = f"items={ITEMS} otherwise={'undo' if undone_by == 'check' else 'block'}"
        async with asyncio.TaskGroup() as group:
            aside = [group.create_task(self._scan(job)), group.create_task(self._interrupt(job))]
            await self._people.see_through(job, inputs, self._react)
            for task in aside:
                task.cancel()

    async def _scan(self, job):
        """A scan may come before the run starts, or once it has paid. Each is delivered twice."""
        if self._random.random() < 0.6:
            await until(lambda: len(self._shop.payments[job.number]) == ITEMS)
        for number in range(SCANS):
            await asyncio.sleep(self._random.uniform(0, 1))
            for _ in range(2):
                while not await self._is_taken({"job": job.number, "number": number}):
                    await asyncio.sleep(0.1)

    async def _is_taken(self, body):
        headers, timeout = {"Authorization": f"Bearer {SECRET}"}, aiohttp.ClientTimeout(5)
        if addresses := self._site.addresses():
            url = f"{self._random.choice(addresses)}/hooks/scan"
            with suppress(aiohttp.ClientError, TimeoutError):
                async with aiohttp.request("POST", url, json=body, headers=headers, timeout=timeout) as response:
                    return response.status == 200
        return False

    async def _interrupt(self, job):
        """A run that is to be undone is mostly stopped or taken over while that goes on."""
        writes = self._shop.reversals if job.undone_by and self._random.random() < 0.7 else self._shop.payments
        await until(lambda: writes[job.number] and job.run)
        await self._people.interrupt(job)

    async def _react(self, job, post):
        text, buttons = post.versions[0], dict(post.past_button_data)
        if "Roll back" in buttons:
            await self._people.press(job, replace(post, past_button_data=buttons), "Roll back", OPERATOR, lifts=True)
        elif "“arrived” failed" in text and "Undo" in buttons and not job.is_halted:
            await self._people.acknowledged(self._telegram, self._telegram.say(f"undo {job.run}", OPERATOR))
        else:
            await self._people.react(job, post)
