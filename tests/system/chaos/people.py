"""Each job is one person's run, which they see through from what the chats show them."""

import asyncio
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import inf

from tests.system.chaos.shop import LATEST_LANDING

APPROVER, OPERATOR, FIRST_MEMBER = 1, 2, 10
WAYS_ON = ("Recheck", "Look again", "Try again", "Resume")
ENDED = re.compile(r"^(Closed|Rolled back|Partly rolled back|Not rolled back)", re.MULTILINE)
TOKEN = re.compile(r"\b[go](\d+)x\d+\b")
"""It names a relayed message, and its file. The first number is the job's."""


@dataclass
class Halt:
    """A stop or a takeover, as its requester saw it."""

    confirmed_at: float = inf
    complete_at: float = inf
    lifted_at: float = inf


@dataclass(eq=False)
class Job:
    number: int
    fake: object
    task: str
    items: int
    verdict: str
    interruption: str | None
    run: str = ""
    posts: list = field(default_factory=list)
    """About its run, in any chat."""
    approvals: list = field(default_factory=list)
    """When, and for which amount."""
    halt: Halt | None = None
    probe: str = ""
    news: asyncio.Queue = field(default_factory=asyncio.Queue)
    ending: str = ""
    began_at: float = field(default_factory=time.monotonic)

    @property
    def person(self):
        return FIRST_MEMBER + self.number

    @property
    def is_halted(self):
        return self.halt and self.halt.lifted_at == inf

    @property
    def chat(self):
        return self.fake.dm(self.person)


class People:
    def __init__(self, random, slack, telegram, shop, longest_freeze):
        self._longest_way = LATEST_LANDING + longest_freeze + 0.5
        self.jobs = []
        self.said = []
        self._random, self._slack, self._telegram, self._shop = random, slack, telegram, shop
        self._by_run, self._by_chat = {}, {}

    def members(self, jobs):
        """Those who would ask for the first so many jobs."""
        return [self._platform_of(number).person(FIRST_MEMBER + number) for number in range(jobs)]

    def _platform_of(self, job_number):
        return self._telegram if job_number % 2 else self._slack

    async def read_the_chats(self):
        read, unplaced = {self._slack: 0, self._telegram: 0}, []
        while True:
            for fake, count in read.items():
                unplaced += fake.posts[count:]
                read[fake] = len(fake.posts)
            unplaced = [post for post in unplaced if not self._place(post)]
            await asyncio.sleep(0.02)

    def add(self, job):
        self.jobs.append(job)
        self._by_chat[job.chat] = job
        return job

    def new(self, kind, task, items, **more):
        choose, number = self._random.choice, len(self.jobs)
        verdict, interruption = choose(["Approve"] * 7 + ["Reject"]), choose([None, "stop", "takeover"])
        return self.add(kind(number, self._platform_of(number), task, items, verdict, interruption, **more))

    async def do_a_job(self):
        task = self._random.choice(["refund", "refund", "batch", "ask_agent"])
        job = self.new(Job, task, 6 if task == "batch" else 1)
        await self.see_through(job, f"items={job.items}" * (task == "batch"), self.react)

    async def see_through(self, job, inputs, react):
        await self.say(job, f"run {job.task} job={job.number} {inputs}".strip())
        job.probe = f"R{9_000_000 + job.number}"
        await self.say(job, f"status {job.probe}")
        while not job.ending:
            try:
                await react(job, await asyncio.wait_for(job.news.get(), 3))
            except TimeoutError:  # a decision is refused while a run is stopped, and its card stays as it is
                for post in [post for post in job.posts if "Approve" in post.buttons][-1:]:
                    await self.decide(job, post)

    def _place(self, post):
        job, named = self._by_chat.get(post.chat), re.search(r"\bR\d{1,6}\b", post.versions[0])
        if job and named and not job.run:
            job.run, self._by_run[named[0]] = named[0], job
        if not job and (token := TOKEN.search(" ".join([*post.files, post.text]))):
            job = self.jobs[int(token[1])]
        if job := job or (named and self._by_run.get(named[0])):
            job.posts.append(post)
            job.news.put_nowait(post)
            if job.is_halted and post.chat == job.chat:
                _note_halt(job.halt, post.versions[0])
        return job or not named

    async def react(self, job, post):
        text, buttons = post.versions[0], post.past_button_data
        is_edited = is_card(job, post) or (post.chat == job.chat and len(post.versions) > 1)
        if is_edited and not reports_a_failure(post):
            return
        post = replace(post, past_button_data=dict(buttons))  # they press what they saw, though it may be edited
        if f"Result of job {job.number}" in text or ENDED.search(text):
            job.ending = text
        elif "Approve" in buttons:
            await self.decide(job, post)
        elif "Claim" in buttons:
            await self._operate(job, post)
        elif post.chat != job.chat:
            return
        elif "It happened" in buttons and "Stopped, as" not in text:
            await self._attest(job, post)
        elif (ways_on := [label for label in WAYS_ON if label in buttons]) and (
            not job.is_halted or "Stopped, as" in text
        ):
            await asyncio.sleep(self._random.uniform(0, 1))
            await self.press(job, post, ways_on[0], job.person, lifts=True)

    async def decide(self, job, post):
        if job.task == "refund" and not job.approvals and self._shop.amounts[job.number] == 40:
            self._shop.amounts[job.number] += self._random.choice([0, 0, 0, 5])
        if job.verdict == "Reject" and job.task != "ask_agent":
            return await self.acknowledged(self._slack, self._slack.say(f"reject {job.run} no", APPROVER))
        job.approvals.append((time.monotonic(), int(re.search(r"^amount: (\d+)$", post.versions[0], re.MULTILINE)[1])))
        await self.press(job, post, "Approve", APPROVER)
        if job.task != "shipment":
            await self.interrupt(job)

    async def interrupt(self, job):
        if job.interruption and not job.halt:
            await asyncio.sleep(self._random.uniform(0, 0.3))
            job.halt = Halt()
            await self.say(job, f"{job.interruption} {job.run}")

    async def _operate(self, job, post):
        await self.press(job, post, "Claim", OPERATOR)
        await asyncio.sleep(self._random.uniform(0, 1))
        job.halt.lifted_at = min(job.halt.lifted_at, time.monotonic())
        handback = self._telegram.say(f"handback {job.run} send-all", OPERATOR, post.chat, mention=True)
        await self.acknowledged(self._telegram, handback)

    async def _attest(self, job, post):
        """They look in the shop, once whatever was on its way must have landed."""
        await asyncio.sleep(self._longest_way)
        doubt = post.versions[0].rpartition("\nBlocked")[2].partition("Latest")[0]  # not what was attested just before
        named = re.search(rf"whether (undo of )?pay \({job.number}, (\d+), ", doubt)
        happened = self._shop.has(job.number, int(named[2]) if job.items > 1 else 0, reversal=bool(named and named[1]))
        label = "It happened" if happened else "It did not: send again"
        if not job.is_halted:
            await self.press(job, post, label, job.person)

    async def press(self, job, post, label, person, lifts=False):
        if lifts and job.halt:
            job.halt.lifted_at = min(job.halt.lifted_at, time.monotonic())
        fake = self._slack if post.chat.startswith("slack") else self._telegram
        await self.acknowledged(fake, fake.press(post, label, person, stale=True))

    async def say(self, job, text):
        await self.acknowledged(job.fake, job.fake.say(text, job.person))

    async def acknowledged(self, fake, saying):
        self.said.append((fake, said := await saying))
        while not said.acknowledged:
            with suppress(AssertionError):
                await fake.acknowledged(said)


def is_card(job, post):
    """The first thing, other than a digest, that the requester is shown of the run. It is edited from then on."""
    own = (each for each in job.posts if each.chat == job.chat and not each.versions[0].startswith("📋"))
    return post is next((each for each in own if re.search(rf"\b{job.run}\b", each.versions[0])), None)


def reports_a_failure(post):
    """A run that fails at once, as when its file meets a full disk, has this in place of a card until it is resumed."""
    return post.versions[0].startswith("❌")


def _note_halt(halt, text):
    now = time.monotonic()
    if re.search("Stopping|is stopping|It stops first|Stopped, as|It has stopped", text):
        halt.confirmed_at = min(halt.confirmed_at, now)
    if re.search("Stopped, as|It has stopped", text):
        halt.complete_at = min(halt.complete_at, now)


async def until(found):
    while not (result := found()):
        await asyncio.sleep(0.05)
    return result
