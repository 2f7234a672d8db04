"""The running service: it connects the adapters, the inbox, the runtime and the outbox worker."""

import asyncio
import logging
import re
import sys
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from handrail.adapters.adapter import Adapter, FieldErrors
from handrail.adapters.messages import Message, Move, Press
from handrail.adapters.registry import platforms
from handrail.bot.access.directory_keeper import DirectoryKeeper
from handrail.bot.access.membership import Membership
from handrail.bot.assistant.task import Assistant
from handrail.bot.conversation.guest_limits import GuestLimits
from handrail.bot.conversation.home.keeper import HomeKeeper
from handrail.bot.conversation.inbox import Inbox
from handrail.bot.conversation.router import Router
from handrail.bot.delivery import packages
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.bulk_stops import BulkStopReporter
from handrail.bot.delivery.default_chats import ScheduleChats
from handrail.bot.delivery.delivery_watch import DeliveryWatch
from handrail.bot.delivery.member_followers import MemberFollowers
from handrail.bot.delivery.move_finder import MoveFinder
from handrail.bot.delivery.moves import Moves
from handrail.bot.delivery.outbox_worker import OutboxWorker
from handrail.bot.delivery.relay import Relay
from handrail.bot.delivery.renames import show_names
from handrail.bot.maintenance.retention import keep_pruning
from handrail.bot.service.backlog import Backlog, backlog
from handrail.bot.service.dispatch import Dispatching, dispatcher_for, people_for, takeover_policy, with_built_in
from handrail.bot.service.menus import set_menus
from handrail.bot.service.worker.orphans import inherits_orphans, keep_reaping
from handrail.bot.service.worker.supervisor import WorkerSupervisor
from handrail.bot.settings.schema import Settings
from handrail.runtime.base.clock import Alarm, Clock
from handrail.runtime.base.supervisor import Supervisor
from handrail.runtime.refusals import RefusalLog
from handrail.runtime.runtime import Runtime
from handrail.runtime.schedules.scheduler import Scheduler
from handrail.runtime.state.scripts import after_downtime
from handrail.runtime.task import Task
from handrail.runtime.worker.locks import one_of_the_workers, sole_server
from handrail.runtime.worker.timers import keep_firing_timers
from handrail.storage import secrets
from handrail.storage.errors import InUse, StorageError
from handrail.storage.store import Store
from handrail.storage.tables import outbox
from handrail.storage.transaction import Notification

log = logging.getLogger(__name__)

STALL_WARNING_SECONDS = 2.0
SHUTDOWN_POSTING_SECONDS = 10.0
HEALTH_SECONDS = 4.0
SWITCH_SECONDS = 0.0005
"""How long one thread may keep another waiting. A worker's statements have a thread here, and hold the write lock."""
TICK_SECONDS = 1.0
"""How often progress reaches the cards, and what other processes have queued is noticed."""


class Service:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        settings: Settings,
        tasks: dict[str, Task],
        adapters: Sequence[Adapter],
        *,
        advances_runs: bool = True,
        is_gateway: bool = True,
        supervised: bool = False,
        own_chat: str | None = None,
        posts_repeats: bool = False,
    ) -> None:
        """Without `advances_runs` it only chats, and leaves the runs to the process that serves the database.

        Without `is_gateway` it is only a worker. `own_chat` gets the cards of scheduled runs that have no other chat.
        If it is `supervised`, task code runs in a child process, which loads the tasks that the settings name.
        With `posts_repeats`, no card is held back and no post is left out as a repeat, so that a test can count them.
        """
        self.people = people = people_for(settings, tasks)
        self._settings = settings
        posts_to = {*settings.platforms, *(adapter.platform for adapter in adapters)}
        audiences = Audiences(
            people, settings.language, settings.public_url, settings.timezone, posts_to, posts_repeats=posts_repeats
        )
        assistant = Assistant(settings, settings.agent, tasks) if settings.agent else None
        tasks = assistant.with_tasks() if assistant else tasks
        self._is_gateway = is_gateway
        self._elects_leader = bool(settings.temporal and is_gateway and not own_chat)
        """Gateways in a cluster elect a leader, which alone answers and posts."""
        runs_schedules = self._elects_leader or (advances_runs and is_gateway)
        every_task = with_built_in(settings, tasks)
        self.runtime = Runtime(store, clock, every_task, people)
        self.refusals = RefusalLog(store, clock, people)
        self.addresses: list[tuple[str, int]] = []
        """Where its HTTP server listens."""
        self._store = store
        self._clock = clock
        self._adapters = adapters
        self._platforms = [adapter.platform for adapter in adapters]
        self.supervisor = WorkerSupervisor(store, clock, settings, every_task) if advances_runs and supervised else None
        self._dispatcher: Dispatching | None = self.supervisor
        self._runs_task_code = advances_runs and not supervised
        self._memory = assistant.memory(store, clock) if assistant and self._runs_task_code else None
        if self._runs_task_code:
            self._dispatcher = dispatcher_for(store, clock, settings, every_task, people)
        self._timers = Supervisor("The firing of timers")
        chats = ScheduleChats(settings, tasks, people, own_chat)
        self._moves = Moves(store, clock, audiences, chats.named)
        self._scheduler = Scheduler(store, clock, tasks, chats.of) if runs_schedules else None
        self._relay = Relay(store, clock, audiences)
        self._delivery_watch = DeliveryWatch(store, clock, audiences)
        self._bulk_stops = BulkStopReporter(store, clock, audiences)
        membership = Membership(clock, adapters)
        self._outbox_worker = OutboxWorker(store, clock, audiences, adapters, membership, self._moves)
        router = Router(
            store,
            clock,
            self.runtime,
            tasks,
            people,
            audiences,
            adapters,
            language=settings.language,
            messages_per_minute=settings.limits.messages_per_minute,
            platforms=list(settings.platforms),
            console_url=self.console_url,
            is_worker_prompt=self.supervisor.is_prompt if self.supervisor else lambda: True,
        )
        on_named = partial(show_names, store, clock, audiences)
        self._directory_keeper = keeper = DirectoryKeeper(store, clock, people, adapters, settings.retention, on_named)
        guests = settings.guests
        limits = GuestLimits(store, people, self.refusals, guests, settings.language) if guests else None
        self._inbox = Inbox(
            store,
            clock,
            people,
            router,
            self._relay,
            self._outbox_worker,
            membership,
            keeper,
            limits,
            MoveFinder(store, people, self._moves, adapters),
            beside_task_code=self._runs_task_code,
        )
        self._home_keeper = HomeKeeper(store, clock, people, router, adapters)
        self._member_followers = MemberFollowers(store, clock, audiences, membership)
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On exit it stops listening first, then pauses the runs, and releases the database's lock last."""
        async with AsyncExitStack() as stack:
            stack.enter_context(secrets.known(self._settings.secrets()))
            for adapter in self._adapters:
                stack.push_async_callback(adapter.close)
            if self._dispatcher:
                lock = one_of_the_workers if self._settings.temporal else sole_server
                lost = await stack.enter_async_context(lock(self._store))
                await stack.enter_async_context(self._in_background(self._exit_when_lost(lost)))
            await self._store.quick_read(self.people.load)
            await self.people.directory.load(self._store)
            self._moves.warn_of_old_ids()
            always_leads = self._is_gateway and not self._elects_leader
            if always_leads:
                await stack.enter_async_context(self._posting())
            if self._memory:
                await stack.enter_async_context(self._memory.running())
            if self._dispatcher:
                await stack.enter_async_context(self._dispatcher.running())
            if self.supervisor:
                await stack.enter_async_context(self._beside_a_worker(self.supervisor))
            await stack.enter_async_context(self._in_background(self._tick()))
            if always_leads:
                await stack.enter_async_context(self._answering())
            elif self._is_gateway:
                await stack.enter_async_context(self._in_background(self._lead_when_elected()))
            await stack.enter_async_context(self._home_keeper.running())
            await stack.enter_async_context(self._in_background(self._home_keeper.keep()))
            await stack.enter_async_context(self._listening(single_listener=False))
            yield

    @asynccontextmanager
    async def _beside_a_worker(self, supervisor: WorkerSupervisor) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(SWITCH_SECONDS)
            timers = partial(keep_firing_timers, self._store, self._clock, takeover_policy(self._settings))
            await stack.enter_async_context(self._in_background(self._timers.run(timers)))
            if inherits_orphans():
                await stack.enter_async_context(self._in_background(keep_reaping(lambda: supervisor.pids)))
            yield

    @asynccontextmanager
    async def _posting(self) -> AsyncIterator[None]:
        async with (
            self._outbox_worker.running(),
            self._in_background(self._relay_notices()),
            self._in_background(self._post_new_cards()),
        ):
            yield

    @asynccontextmanager
    async def _answering(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            if self._scheduler:
                await stack.enter_async_context(self._scheduler.running())
                pruning = keep_pruning(self._store, self._clock, self._settings.retention)
                await stack.enter_async_context(self._in_background(pruning))
            await stack.enter_async_context(self._in_background(self._directory_keeper.keep()))
            await stack.enter_async_context(self._inbox.running(self._platforms))
            await stack.enter_async_context(self._in_background(self._look_for_work()))
            await stack.enter_async_context(self._in_background(self._member_followers.keep_telling()))
            await stack.enter_async_context(self._in_background(self._report_bulk_stops()))
            await stack.enter_async_context(self._listening(single_listener=True))
            menus = set_menus(self._clock, self._adapters, self._settings.language, self.people.guest_platforms)
            await stack.enter_async_context(self._in_background(menus))
            yield

    @asynccontextmanager
    async def _listening(self, *, single_listener: bool) -> AsyncIterator[None]:
        """Only the leader listens to a platform that allows a single listener. Every gateway listens to the rest."""
        sections = self._settings.platforms
        single = {name for name, section in sections.items() if platforms()[name].single_listener(section)}
        async with AsyncExitStack() as stack:
            for adapter in self._adapters:
                if single_listener == (adapter.platform in single):
                    await stack.enter_async_context(self._in_background(adapter.listen(self._accept)))
            yield

    async def _accept(self, arrived: Message | Press | Move) -> FieldErrors | None:
        if not isinstance(arrived, Move):
            return await self._inbox.accept(arrived)
        await self._moves.follow(arrived)
        return None

    async def _lead_when_elected(self) -> None:
        while True:
            try:
                async with self._store.database.hold("speak", refusal="", retake=False) as lost:
                    log.info("This gateway now answers and posts")
                    await self._store.write(partial(after_downtime, now=self._clock.now()))
                    async with self._posting(), self._answering():
                        await lost.wait()
                        log.warning("This gateway was cut off from the database, and leaves the talking to another")
            except StorageError as error:
                if not isinstance(error, InUse):
                    log.error("This gateway is waiting for the database: %s", error)
            await asyncio.sleep(TICK_SECONDS / 2)

    async def _exit_when_lost(self, lost: asyncio.Event) -> None:
        await lost.wait()
        raise InUse(f"Another process began to serve {self._store.database} while this one was cut off from it.")

    def console_url(self) -> str:
        """Return the console's address, or an empty string. Beside a `handrail serve`, it is that process's console."""
        listening = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.addresses]
        address = next(iter(listening), self._settings.http.listen if self._settings.http else "")
        local = re.sub(r"^(0\.0\.0\.0|\[::\]):", "localhost:", address)
        return self._settings.public_url or (local and f"http://{local}")

    async def until(self, *reasons_to_stop: asyncio.Event) -> None:
        """Wait for one of the events. If the service fails first, as on a refused token, raise that error."""
        waits: list[asyncio.Future[Any]] = [asyncio.create_task(reason.wait()) for reason in reasons_to_stop]
        try:
            await asyncio.wait([self._failure, *waits], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        if self._failure.done():
            self._failure.result()

    async def catch_up(self, chat: str | None = None) -> None:
        """Returns when each message so far is handled and all there is to say is delivered, in one chat or all."""
        await self._inbox.idle(chat)
        if self._scheduler:
            await self._scheduler.catch_up()
        await self._member_followers.tell()
        await self._directory_keeper.save()
        while True:
            before = self._delivery_watch.findings, self._relay.outcomes_relayed
            await self._relay.drain(moves=True, new_cards=True)
            await self._bulk_stops.report()
            await self._outbox_worker.look_for_work(everywhere=True)
            await self._outbox_worker.idle(chat)
            await self._delivery_watch.check()
            await self._relay.drain()
            if (self._delivery_watch.findings, self._relay.outcomes_relayed) == before:  # or there is more to say
                return await self._home_keeper.catch_up()

    async def finish_posting(self) -> None:
        """Try to post what is queued before exiting. Whatever is not posted in time stays queued for the next start."""
        with suppress(TimeoutError):
            async with asyncio.timeout(SHUTDOWN_POSTING_SECONDS):
                await self.catch_up()

    async def health(self) -> tuple[list[str], int]:
        """Return the problems, and the number of unreachable chats. Those chats do not make the service unhealthy."""
        parts = [*self._adapters, self._outbox_worker, self._inbox, self._dispatcher, self._scheduler, self._timers]
        problems, unreachable = [part.problem() for part in parts if part], 0
        if self._failure.done():
            problems.append(f"The service is ending: {self._failure.exception()}")
        try:
            async with asyncio.timeout(HEALTH_SECONDS):
                problems.append(await self._store.problem())
                problems.append(await self._store.read(packages.undelivered))
                problems.append((await self.backlog()).problem())
                unreachable = await self._store.read(outbox.count_dead_chats)
        except TimeoutError:
            problems.append(f"The database has not answered in {HEALTH_SECONDS:g} s.")
        except StorageError as error:
            problems.append(str(error))
        return [secrets.blank(problem) for problem in dict.fromkeys(problems) if problem], unreachable

    async def backlog(self) -> Backlog:
        return await self._store.read(partial(backlog, self._platforms, self._clock.now()))

    async def _relay_notices(self) -> None:
        noticed = Alarm(self._clock)
        with self._store.listening(Notification.NOTICE, lambda _: noticed.ring()):
            while True:
                await noticed.wait(poll=TICK_SECONDS)
                await _logging_storage_errors(self._relay.drain())

    async def _post_new_cards(self) -> None:
        while True:
            await _logging_storage_errors(self._relay.release_new_cards())

    async def _look_for_work(self) -> None:
        while True:
            await _logging_storage_errors(self._delivery_watch.check())
            await _logging_storage_errors(self._relay.show_moves())
            await _logging_storage_errors(self._outbox_worker.look_for_work())
            await asyncio.sleep(TICK_SECONDS)
            await _logging_storage_errors(self._inbox.look_for_work(self._platforms))

    async def _report_bulk_stops(self) -> None:
        while True:
            await _logging_storage_errors(self._bulk_stops.report())
            await asyncio.sleep(TICK_SECONDS)

    async def _tick(self) -> None:
        while True:
            # Another process may have changed the roles or the names.
            await _logging_storage_errors(self._store.quick_read(self.people.load))
            await _logging_storage_errors(self.people.directory.load(self._store))
            due = time.monotonic() + TICK_SECONDS
            await asyncio.sleep(TICK_SECONDS)
            if (late := time.monotonic() - due) > STALL_WARNING_SECONDS and self._runs_task_code:
                log.warning("Nothing was answered for %.0f s. Is blocking code in an `async def` step? Use `def`", late)

    @asynccontextmanager
    async def _in_background(self, work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
        def report(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()) and not self._failure.done():
                log.error("The service must end, since %s has died of %s", name, type(error).__name__)
                self._failure.set_exception(error)

        task, name = asyncio.create_task(work), getattr(work, "__qualname__", "a task")
        task.add_done_callback(report)
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])


async def _logging_storage_errors(work: Coroutine[Any, Any, object]) -> None:
    try:
        await work
    except StorageError as error:
        log.error("Waiting for the database: %s", error)
