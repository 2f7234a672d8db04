"""Drives an app through chat, time and crashes."""

import asyncio
import sqlite3
import tempfile
from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack, closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self

from handrail.adapters.messages import TERMINAL, Message, Place, Press, Upload
from handrail.bot.access.required_roles import required_roles
from handrail.bot.locales import DEFAULT
from handrail.bot.service.service import Service
from handrail.bot.settings.schema import Guests, Limits, Settings
from handrail.bot.testing.adapter import PLATFORM, SHARED_CHAT, ListAdapter, Post
from handrail.bot.testing.clock import ManualClock
from handrail.bot.wording.access import current_label
from handrail.runtime.app import App, tasks_of
from handrail.runtime.base.clock import Duration, to_seconds
from handrail.runtime.base.test_hooks import Moment, test_observer
from handrail.runtime.ids import run_name
from handrail.runtime.replay.live_call import Suspended
from handrail.runtime.roles import OPERATOR
from handrail.runtime.runtime import Runtime
from handrail.runtime.status import Status
from handrail.storage.records.runs import State
from handrail.storage.store import Store
from handrail.storage.tables import runs, schedules

PLACE = Place(SHARED_CHAT)
ALL = 10**9


class Chat:
    """One shared chat with the whole service behind it, on a temporary database. Use it with `async with`.

    Each method returns the bot's new posts, once every run has ended or parked. Time stands still but for `advance`.
    A message with no `person` comes from someone who holds every role; others hold what `roles` gives them.
    Each of `guests` writes in private. What they are sent is in `seen_by`, and never among the staff's `posts`.
    """

    def __init__(
        self,
        app: App,
        *,
        roles: Mapping[str, Collection[str]] | None = None,
        language: str = DEFAULT,
        resources: Mapping[str, int] | None = None,
        guests: Collection[str] = (),
    ) -> None:
        if isinstance(guests, str):
            raise TypeError(f"`guests` is a list of names. Write: guests=[{guests!r}]")
        for role, names in (roles or {}).items():
            for name in set(names).intersection(guests):
                raise ValueError(f"{name} cannot be a guest and hold the role {role}: a guest has no role.")
        self.clock = ManualClock()
        self.posts: list[Post] = []
        self._guests_posts: dict[str, list[Post]] = {name: [] for name in guests}
        self._app = app
        holders = {role: [f"{PLATFORM}:{name}" for name in names] for role, names in (roles or {}).items()}
        # Not validated, so that the environment's own settings and tokens are never read.
        self._settings = Settings.model_construct(
            roles=holders,
            language=language,
            resources=dict(resources or {}),
            limits=Limits(messages_per_minute=ALL),
            **_settings_for_guests(app, holders) if guests else {},
        )
        self._uploads: list[bytes] = []
        self._absent: set[str] = set()
        self._ids = count(1)
        self._crash_points: list[tuple[Moment, str]] = []
        self._crashed = asyncio.Event()
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory()
        self._database = Path(self._folder.name) / "handrail.db"
        await self._start()
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        with self._folder:
            await self._stack.aclose()
        if self._crash_points and not error_type:
            moment, name = self._crash_points[0]
            raise AssertionError(f"The crash {moment} {name!r} never happened: no call of that name was made.")

    @property
    def runtime(self) -> Runtime:
        """The service's runtime, which is replaced at each restart."""
        return self._service.runtime

    def seen_by(self, guest: str) -> list[Post]:
        """Return every post in that guest's chat, as it reads now."""
        if guest not in self._guests_posts:
            raise ValueError(f"{guest} is not a guest. Create the chat with: Chat(app, guests=[{guest!r}])")
        return list(self._guests_posts[guest])

    async def status(self, run: str | None = None) -> Status:
        """Return the status of a run, by default the newest."""
        newest = await self.runtime.runs(limit=1)
        if not (run or newest):
            raise AssertionError(f"No run has started. The bot said: {self.posts[-1:]}")
        return await self.runtime.status(run or newest[0].id)

    async def say(
        self,
        text: str,
        *,
        person: str | None = None,
        files: Mapping[str, bytes] | None = None,
        wait: bool = True,
        private: bool = False,
    ) -> list[Post]:
        """Send a message. Without `wait` it returns once the bot has replied, while the runs go on."""
        uploads = []
        for name, content in (files or {}).items():
            uploads.append(Upload(name, len(content), str(len(self._uploads))))
            self._uploads.append(content)
        fields = self._incoming(person, private)
        return await self._deliver(
            Message(**fields, ref=fields["id"], text=text, addressed=True, files=tuple(uploads)), wait, person
        )

    async def press(
        self, label: str, post: Post | None = None, *, person: str | None = None, private: bool = False
    ) -> list[Post]:
        """Press a button, by default on the latest post that has one with this label.

        With `post`, it may be a button that the post has since lost.
        """
        posts = self._side_of(person)
        for candidate in [post] if post else reversed(posts):
            for button in (*candidate._card.buttons, *(post._former_buttons[::-1] if post else ())):
                if button.label in (label, current_label(label)):
                    return await self._deliver(
                        Press(**self._incoming(person, private), ref=candidate._key, data=button.data), True, person
                    )
        raise AssertionError(f"There is no button {label!r}. The latest post is: {post or posts[-1:]}")

    def leave(self, person: str) -> None:
        """Take someone out of the shared chat, which everyone is in at first. The bot notices within a minute."""
        self._absent.add(f"{PLATFORM}:{person}")

    def join(self, person: str) -> None:
        """Bring someone back into the shared chat."""
        self._absent.discard(f"{PLATFORM}:{person}")

    async def advance(self, duration: Duration) -> list[Post]:
        """Move the clock, stopping at each timer, retry, deadline and scheduled time on the way."""
        before, target = len(self.posts), self.clock.now() + to_seconds(duration, "duration")
        while True:
            moments = await self._store.read(lambda tx: (runs.next_wake(tx), schedules.next_due(tx)[0]))
            self.clock.advance(min(filter(None, (target, *moments))) - self.clock.now())
            await self.settle()
            if self.clock.now() >= target:
                return self.posts[before:]

    async def settle(self) -> list[Post]:
        """Wait for the runs, as after a control made on `runtime`."""
        before = len(self.posts)
        await self._until(runs_too=True)
        return self.posts[before:]

    def crash_before(self, name: str) -> None:
        """Crash once, just before that call's function starts. An action's intent has been stored by then."""
        self._crash_points.append(("before", name))

    def crash_after(self, name: str) -> None:
        """Crash once, when that call's function has returned and its result is not yet stored."""
        self._crash_points.append(("after", name))

    async def crash(self) -> list[Post]:
        """Crash now, as kill -9 would. After any crash the service starts again."""
        self._simulate_crash()
        return await self.settle()

    async def restart(self, app: App | None = None) -> list[Post]:
        """Shut down cleanly and start again. Pass `app` to simulate deploying new code."""
        before, self._app = len(self.posts), app or self._app
        await self._stack.aclose()
        await self._start()
        await self._until(runs_too=True)
        return self.posts[before:]

    def _side_of(self, person: str | None) -> list[Post]:
        return self._guests_posts.get(person or "", self.posts)

    def _incoming(self, person: str | None, private: bool = False) -> dict[str, Any]:
        private = private or person in self._guests_posts
        sender = f"{TERMINAL}:you" if person is None else f"{PLATFORM}:{person}"
        place = Place(f"{PLATFORM}:{person or 'you'}") if private else PLACE
        return {"id": f"{PLATFORM}:{next(self._ids)}", "place": place, "sender": sender, "private": private}

    async def _deliver(self, incoming: Message | Press, wait: bool, person: str | None = None) -> list[Post]:
        posts = self._side_of(person)
        before = len(posts)
        if self._crashed.is_set():
            await self._recover()
        await (await self._adapter.accept)(incoming)
        await self._until(runs_too=wait)
        return posts[before:]

    async def _until(self, *, runs_too: bool) -> None:
        while True:
            if self._crashed.is_set():
                await self._recover()
            waits = [asyncio.create_task(self._idle(runs_too)), asyncio.create_task(self._service.until(self._crashed))]
            try:
                done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for wait in waits:
                    wait.cancel()
            if not self._crashed.is_set():
                return done.pop().result()

    async def _idle(self, runs_too: bool) -> None:
        await self._service.catch_up()
        while runs_too and (busy := await self._busy_runs()):
            for run in busy:
                await self.runtime.wait(run)
            await self._service.catch_up()
        await self._service.catch_up()
        if runs_too and await self._busy_runs():  # A run that has only just ended let a queued one start.
            await self._idle(runs_too)

    async def _busy_runs(self) -> list[str]:
        due = partial(runs.due, now=self.clock.now(), limit=ALL)
        busy = await self._store.read(lambda tx: runs.under_way(tx) + due(tx) + due(tx, of_guests=True))
        return [run_name(run.id) for run in busy if run.state is not State.BLOCKED or run.wake_at]

    async def _start(self) -> None:
        self._adapter = ListAdapter(self.posts, self._guests_posts, self._uploads, self._absent)
        self._store = await self._stack.enter_async_context(Store.open(self._database))
        self._service = Service(
            self._store,
            self.clock,
            self._settings,
            tasks_of(self._app),
            [self._adapter],
            own_chat=PLACE.chat,
            posts_repeats=True,
        )
        token = test_observer.set(partial(self._reach, self._adapter))
        try:
            await self._stack.enter_async_context(self._service.running())
        finally:
            test_observer.reset(token)

    def _reach(self, adapter: ListAdapter, moment: Moment, name: str) -> None:
        if (moment, name) in self._crash_points and not adapter.has_crashed:
            self._crash_points.remove((moment, name))
            self._simulate_crash()
        if adapter.has_crashed:
            raise Suspended

    def _simulate_crash(self) -> None:
        """Snapshot the database for the next start. Until then no task's function is called and nothing is posted."""
        self._adapter.has_crashed = True
        self._durable = sqlite3.connect(":memory:")
        with closing(sqlite3.connect(self._database)) as database:
            database.backup(self._durable)
        self._crashed.set()

    async def _recover(self) -> None:
        await self._stack.aclose()
        with closing(self._durable), closing(sqlite3.connect(self._database)) as database:
            self._durable.backup(database)
        self._crashed.clear()
        await self._start()


def _settings_for_guests(app: App, roles: Collection[str]) -> dict[str, Any]:
    """A guest's run begins in no chat of the staff's, so the shared one is every role's channel."""
    asked = {OPERATOR, *roles, *filter(None, (each.role for each in required_roles(tasks_of(app))))}
    rates: dict[str, Any] = {name: ALL for name in Guests.model_fields if "_per_" in name}  # Time stands still.
    guests = Guests.model_construct(platforms=[PLATFORM], **rates)
    return {"guests": guests, "channels": dict.fromkeys(asked, SHARED_CHAT)}
