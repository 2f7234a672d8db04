"""Which chat gets a platform's next slot, and how much work that takes."""

import asyncio

from handrail.adapters.adapter import Rate
from handrail.bot.delivery.rate_limit import RateLimiter
from handrail.bot.delivery.slots import Lane, SlotQueue
from handrail.storage.records.chats import Urgency
from tests.support.runs import time_flying


class Platform:
    """Takes one call a second over all chats, and counts how often a chat's rates are looked at."""

    def __init__(self, clock, waiting):
        self.clock, self.looks, self.given = clock, 0, asyncio.Queue()
        self.slots = SlotQueue(clock, RateLimiter(clock), self.rates_of, self.use)
        for number in range(waiting + 1):
            self.request(f"chat {number}", Urgency.ROUTINE)
        self.given.get_nowait()

    def request(self, chat, urgency):
        self.slots.request(Lane(chat, editing=False), urgency)

    def rates_of(self, lane):
        self.looks += 1
        return [Rate(lane.chat, interval=1, burst=1), Rate("all", interval=1, burst=1)]

    def use(self, slot):
        self.given.put_nowait((slot.lane.chat, self.looks))
        self.slots.release(slot, was_used=True)

    async def next_slots(self, count):
        """Returns the chat of each, and the looks that had been taken by then."""
        self.looks, giving = 0, asyncio.create_task(self.slots.run())
        async with time_flying(self.clock):
            given = [await self.given.get() for _ in range(count)]
        giving.cancel()
        return given


async def test_behind_5000_chats_the_most_urgent_is_next_and_equals_keep_their_turn(clock):
    platform = Platform(clock, 5000)
    platform.request("review", Urgency.REQUEST)
    platform.request("stop", Urgency.CONTROL)
    platform.request("chat 4000", Urgency.ANSWER)
    assert [chat for chat, _ in await platform.next_slots(5)] == ["chat 4000", "stop", "review", "chat 1", "chat 2"]


async def test_a_slot_takes_the_same_work_however_many_chats_wait(clock):
    assert await Platform(clock, 50).next_slots(20) == await Platform(clock, 5000).next_slots(20)
