"""Each visit is one guest's case or refund, during which the guest and an operator write numbered messages."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.system.chaos.people import OPERATOR, Halt, Job, until

FIRST_GUEST = 20_000
INTERNAL = "INTERNAL"
"""It is in every aside, note, error and review of a visit."""


class Message(NamedTuple):
    token: str
    """Such as g12x3, the guest's third message in job 12. An operator's begins with o."""
    has_a_file: bool

    @property
    def files(self):
        return {f"{self.token}.jpg": f"The photo of {self.token}".encode()} if self.has_a_file else None


@dataclass(eq=False)
class Visit(Job):
    from_guest: list = field(default_factory=list)
    from_operator: list = field(default_factory=list)
    """Each lists the messages that their platform has been told have arrived."""

    @property
    def person(self):
        return FIRST_GUEST + self.number

    @property
    def is_a_case(self):
        return self.task == "case"


class Guests:
    """Most are on Slack, and so on another platform than the operators."""

    def __init__(self, random, people, slack, telegram, shop):
        self._random, self._people, self._shop = random, people, shop
        self._fakes, self._operators_fake = [slack, slack, telegram], telegram

    async def visit(self):
        people, choose = self._people, self._random.choice
        task = choose(["case", "guest_refund"])
        visit = people.add(Visit(len(people.jobs), choose(self._fakes), task, int(task != "case"), "Approve", None))
        self._shop.flagged.add(visit.number)
        opening = f"I need a human, about Job {visit.number}" if visit.is_a_case else f"run {task} job={visit.number}"
        await people.say(visit, opening)
        await asyncio.gather(self._write_as_guest(visit), self._write_as_operator(visit))
        last = f"parcel {visit.from_guest[-1].token}"
        # Or the operator might end the takeover while a message is still on its way into it.
        await until(lambda: any(last in post.text for post in visit.posts if post.chat != visit.chat))
        self._shop.flagged.discard(visit.number)
        while not visit.ending:
            await self._react(visit, await visit.news.get())

    async def _write_as_guest(self, visit):
        """They begin at once, when the operators have yet to be told."""
        for message in self._messages(f"g{visit.number}"):
            saying = visit.fake.say(f"My parcel {message.token}", visit.person, files=message.files)
            await self._people.acknowledged(visit.fake, saying)
            visit.from_guest.append(message)
            await asyncio.sleep(self._random.uniform(0, 1))

    async def _write_as_operator(self, visit):
        top = await until(lambda: next(filter(_asks_for_an_operator, visit.posts), None))
        visit.halt = Halt(time.monotonic(), time.monotonic())
        await self._people.press(visit, top, "Claim", OPERATOR)
        for message in self._messages(f"o{visit.number}"):
            aside = self._random.choice([f"{INTERNAL} a serial refunder", f"note {visit.run} {INTERNAL}"])
            await self._say(top, aside, self._random.choice([None, {f"{INTERNAL}.txt": INTERNAL.encode()}]))
            await self._say(top, f"reply {visit.run} Your parcel {message.token}", message.files)
            visit.from_operator.append(message)

    async def _react(self, visit, post):
        """A payment in doubt brings another takeover, and the hand-back has it looked up again."""
        if post.chat == visit.chat:
            if f"Result of job {visit.number}" in post.text or "is closed" in post.text:
                visit.ending = post.text
        elif "Approve" in post.past_button_data:
            await self._people.decide(visit, post)
        elif _asks_for_an_operator(post):
            visit.halt.lifted_at = min(visit.halt.lifted_at, time.monotonic())
            await self._say(
                post, f"close {visit.run} {INTERNAL}" if visit.is_a_case else f"handback {visit.run} send-all"
            )

    def _messages(self, prefix):
        count = self._random.randint(2, 4)
        return [Message(f"{prefix}x{number}", self._random.random() < 0.3) for number in range(1, count + 1)]

    async def _say(self, top, text, files=None):
        fake = self._operators_fake
        await self._people.acknowledged(fake, fake.say(text, OPERATOR, reply_to=top, files=files))


def is_in_the_channel(post):
    """The operator keeps to it, though they are written to in private as well when it is slow."""
    return post.chat.startswith("telegram:-")


def _asks_for_an_operator(post):
    return is_in_the_channel(post) and "Claim" in post.past_button_data
