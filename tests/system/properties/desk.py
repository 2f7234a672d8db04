"""A support desk behind a fake platform, and the checks of what its guests are sent and what they bring about."""

import asyncio
import json
import re
from collections import defaultdict, namedtuple
from contextlib import asynccontextmanager
from itertools import count
from unittest.mock import patch

from handrail.bot.delivery.rate_limit import RateLimiter
from handrail.bot.wording.layout import tag_of
from handrail.runtime.ids import run_name
from handrail.runtime.task import CASE_TASK
from handrail.storage.records.events import EventKind
from handrail.storage.tables import runs
from handrail.testing import ManualClock
from tests.support.chats import FAKES, NO_GUEST_LIMITS, Chat
from tests.support.fakes.platform import Post
from tests.system.properties.marked_tasks import COURSES, EXPERTS, GATES, MARK, REVIEWERS, SENIORS, STEPS, app

STAFF = MEMBER, OPERATOR, OTHER_OPERATOR, REVIEWER, SENIOR = range(7701, 7706)
ROLES = {
    "member": [MEMBER],
    "operator": [OPERATOR, OTHER_OPERATOR],
    REVIEWERS: [REVIEWER],
    EXPERTS: [REVIEWER],
    SENIORS: [SENIOR],
}
GUEST_TASKS = ("refund", "support", CASE_TASK)
GUESTS_DEEDS = {
    EventKind.ACCEPTED,
    EventKind.ANSWERED,
    EventKind.ANSWER_INVALID,
    EventKind.TOLD,
    EventKind.PASSED_ON,
    EventKind.TAKEOVER_ASKED,
    EventKind.HELD,
    EventKind.CLOSED,
}
"""The events that may have a guest as their actor. A run is closed in their name when they cancel it."""

Moment = namedtuple("Moment", "call post event")
"""The number of the next one of each. The clock cannot tell moments apart, since it mostly stands still."""


def word_of(guest):
    """It is in all that is this guest's own, and so is a marker for every other guest."""
    return f"wombat{guest}s"


@asynccontextmanager
async def open_desk(platform, database):
    clock, delay = ManualClock(), RateLimiter.delay
    async with FAKES[platform](now=clock.now) as fake:
        desk = Desk(fake, app, database, clock)
        with patch.object(RateLimiter, "delay", lambda *given, **named: desk.is_paced and delay(*given, **named)):
            try:
                await desk.start()
                yield desk
                await desk.check()
            finally:
                await desk.stop()


class Desk(Chat):
    def __init__(self, fake, *given):
        super().__init__(fake, *given)
        self.group, self.reviewers_group, self.lobby = fake.group(7711), fake.group(7712), fake.group(1)
        self.is_paced = False
        """Whether the platform's rates apply. The clock stands still, so posts then pile up."""
        self.guests = []
        self.transcript = []
        self._numbers, self._orders = count(11), count(10)
        self._as_members = defaultdict(list)
        """For each guest, when they were given a role and when it was taken away."""
        self._modal_errors = defaultdict(list)
        self.settings |= {
            "roles": {role: [*map(fake.person, people)] for role, people in ROLES.items()},
            "channels": {"operator": self.group, REVIEWERS: self.reviewers_group},
            "guests": {"platforms": [fake.platform]} | NO_GUEST_LIMITS,
            "http": {"listen": "127.0.0.1:0", "public_url": "https://zqxjconsole.example"},
            "takeover": {"escalate_after_minutes": 10, "escalate_to": SENIORS},
            "limits": {"messages_per_minute": 10_000},
        }
        for person in STAFF:
            fake.set_profile(person, f"zqxjname{person % 10}")
            fake.join(self.reviewers_group if person == REVIEWER else self.group, person)

    def new_guest(self):
        self.guests.append(guest := next(self._numbers))
        return guest

    def new_order(self, course):
        return next(self._orders) * len(COURSES) + COURSES.index(course) + 1500

    # Acting

    async def write(self, person, text, **how):
        """Returns what was posted in that chat by the time that every run had come to rest."""
        self.transcript.append(f"{person} in {how.get('chat', 'private')}: {text}")
        return await self._after(self.fake.say(text, person, **how))

    async def click(self, person, data, post=None):
        """A modified client can send any data, from any message. By default that is the latest in their own chat."""
        own = self.posts_in(self.fake.dm(person))
        post = post or (own[-1] if own else Post(self.fake.dm(person), "1"))
        self.transcript.append(f"{person} presses in {post.chat}: {data}")
        forged = Post(post.chat, post.ref, post.thread, button_data={"": data}, wire=post.wire)
        return await self._after(self.fake.press(forged, "", person))

    async def fill_in(self, modal, text):
        self.transcript.append(f"{modal.person} submits {modal.title}: {text}")
        values = {each.name: each.choices[0] if each.choices else text for each in modal.fields}
        await self._after(self.fake.submit(modal, values))
        if self.service.people.is_guest(self.fake.person(modal.person)):
            self._modal_errors[modal.person].append(modal.errors)

    async def open_home(self, person):
        if self.fake.platform == "slack":
            await self._after(self.fake.open_home(person))

    async def begin_course(self, person, course, task="refund"):
        """Returns the id of the person's latest run."""
        word = word_of(person) if person in self.guests else "zqxjmembersword"
        await self.write(person, f"run {task} {self.new_order(course)} {word}")
        return (await self.runtime.runs(1))[0].id

    async def come_to_rest(self):
        """While posts pile up it waits only for the runs, and while a step is kept at work only for the posts."""
        await self.service._inbox.idle(None)
        if GATES:
            return await self.service.catch_up()
        while True:
            for run in await self.store.read(self._unsettled):
                await self.runtime.wait(run)
            if not self.is_paced:
                await self.service.catch_up()
            if not await self.store.read(self._unsettled):
                return

    @asynccontextmanager
    async def backlog(self):
        self.is_paced = True
        yield
        await self.service._relay.drain(moves=True, new_cards=True)  # so that all is queued before the clock moves
        caught_up = asyncio.create_task(self.service.catch_up())
        while not caught_up.done():
            self.clock.advance(40)
            await asyncio.wait([caught_up], timeout=0.02)
        self.is_paced = False
        await caught_up

    @asynccontextmanager
    async def as_a_member(self, guest, role="member"):
        """What the guest is sent meanwhile is not searched, and what they do is not judged."""
        began = await self.moment()
        await self.write(OPERATOR, f"grant {self.fake.person(guest)} {role}")
        yield
        await self.come_to_rest()
        self._as_members[guest].append((began, await self.moment()))
        await self.write(OPERATOR, f"revoke {self.fake.person(guest)} {role}")
        assert self.service.people.is_guest(self.fake.person(guest))

    # Looking

    def posts_in(self, *chats):
        return [post for post in self.fake.posts if post.chat in chats]

    @property
    def posts_for_staff(self):
        return self.posts_in(self.group, self.reviewers_group, *map(self.fake.dm, STAFF))

    @property
    def button_data(self):
        """Of every button that anyone has been shown."""
        shown = [*self.fake.posts, *getattr(self.fake, "homes", {}).values()]
        return list(dict.fromkeys(data for each in shown for data in each.past_button_data.values()))

    async def records(self, most=10_000):
        """The latest runs, the oldest first."""
        return (await self.store.read(lambda tx: runs.newest(tx, most)))[::-1]

    def guest_of(self, run):
        return next((guest for guest in self.guests if self.fake.person(guest) == run.requester), None)

    def sent_to(self, guest):
        """Every argument of every call that the platform got for them, with files, views and what a modal was told."""
        calls = enumerate(self.fake.calls)
        theirs = [call for at, call in calls if self._reader_of(call) == guest and self._was_a_guest(guest, "call", at)]
        posts = [post for at, post in enumerate(self.fake.posts) if self._was_a_guest(guest, "post", at)]
        sent = [(call.method, call.arguments) for call in theirs] + self._modal_errors[guest]
        sent += [post.files for post in posts if post.chat == self.fake.dm(guest)]
        return [json.dumps(each, ensure_ascii=False, default=repr) for each in sent]

    async def check(self):
        await self.come_to_rest()
        story = "\n".join(["", "It followed from:", *self.transcript[-40:]])
        markers = await self._markers()
        for guest in (*self.guests, None):
            pattern = re.compile(rf"{markers}|wombat(?!{guest}s)\d+s")
            for sent in self.sent_to(guest) if guest else self._sent_to_anyone():
                assert not (found := pattern.findall(sent)), f"Guest {guest} was sent {found}: {sent}{story}"
        for run in await self.records():
            for event in [event async for event in self.runtime.history(run_name(run.id))]:
                guest = next((guest for guest in self.guests if self.fake.person(guest) == event.actor), None)
                if guest and self._was_a_guest(guest, "event", event.id):
                    is_theirs = run.guest_origin and run.requester == event.actor and run.task in GUEST_TASKS
                    assert is_theirs and event.kind in GUESTS_DEEDS, f"A guest brought about {event}{story}"
        assert not any(self.service.people.given_to(self.fake.person(guest)) for guest in self.guests), story

    async def _markers(self):
        """The pattern leaves out the marker's first letter, which a sentence may begin with in upper case."""
        ids = [*map(self.fake.person, STAFF), self.group, self.reviewers_group]
        whole = [each.partition(":")[2].lstrip("-") for each in ids] + [f"{STEPS}", f"{STEPS:,}"]
        whole += [tag_of("zqxjtask"), tag_of("zqxjschedule"), "HTTP 500"]
        for table, column in (("reviews", "id"), ("actions", "key")):
            digests = await self.store.read(lambda tx, sql=f"SELECT {column} FROM {table}": tx.column(sql))
            whole += [f"{digest[:8]}[0-9a-f]*" for digest in digests]
        return rf"{MARK[1:]}\w*|(?<![0-9A-Za-z.])(?:{'|'.join(whole)})(?![0-9A-Za-z])"

    def _reader_of(self, call):
        """Returns the number of the guest or staff member whom a call is for, or else its chat."""
        arguments = call.arguments
        if call.method == "views.open":
            return self.fake._triggers[arguments["trigger_id"]][0]
        chat = f"slack:D{arguments['user_id'][1:]}" if call.method == "views.publish" else call.chat
        number = re.fullmatch(r"slack:D(\d+)|telegram:(\d+)", chat)
        return int(number[1] or int(number[2]) - 1000) if number else chat

    def _sent_to_anyone(self):
        """Guests are in the lobby. They also see Telegram's menu, and what a press is answered with."""
        public = [*self.fake.calls_to("setMyCommands", "answerCallbackQuery")]
        public += [call for call in self.fake.calls_to() if call.chat == self.lobby]
        return [repr(call.arguments) for call in public]

    def _was_a_guest(self, guest, kind, number):
        return not any(
            getattr(began, kind) <= number < getattr(ended, kind) for began, ended in self._as_members[guest]
        )

    async def moment(self):
        last = await self.store.read(lambda tx: tx.value("SELECT coalesce(max(id), 0) FROM events"))
        return Moment(len(self.fake.calls), len(self.fake.posts), last + 1)

    def _unsettled(self, tx):
        moving = "SELECT id FROM runs WHERE state IN ('queued', 'running', 'stopping') OR wake_at <= ?"
        return [*map(run_name, tx.column(moving, self.clock.now()))]

    async def _after(self, doing):
        before, said = len(self.fake.posts), await doing
        await self.fake.acknowledged(said)
        await self.come_to_rest()
        return [post for post in self.fake.posts[before:] if post.chat == said.chat]
