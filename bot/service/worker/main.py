"""What a worker process does: it loads the tasks, and advances runs until its parent asks it to pause them."""

import asyncio
import gc
import importlib
import io
import logging
import pickle
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial

from handrail.bot.access.people import People
from handrail.bot.assistant.task import Assistant
from handrail.bot.service.dispatch import clock_for, dispatcher_for, people_for, with_built_in
from handrail.bot.service.interpreter import GC_THRESHOLD, exempt_start_up_from_collection, on_stop_signals
from handrail.bot.service.logs import log_state_change, start_logging
from handrail.bot.service.worker.assignment import Assignment
from handrail.bot.service.worker.heartbeat import Heartbeat
from handrail.bot.service.worker.stack_dumps import dump_when_asked_or_crashing
from handrail.bot.settings import task_sources
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.bot.settings.task_files import load_tasks
from handrail.runtime.base.clock import Alarm, SystemClock
from handrail.runtime.base.supervisor import Supervisor
from handrail.runtime.base.thread_marks import start_marking
from handrail.runtime.task import Task
from handrail.runtime.worker.locks import worker_process
from handrail.storage import secrets
from handrail.storage.database import Database
from handrail.storage.errors import StorageError
from handrail.storage.frames import FrameSocket
from handrail.storage.sqlite.database import SqliteFile
from handrail.storage.sqlite.write_server import WorkerSockets
from handrail.storage.store import Store
from handrail.storage.transaction import Notification

log = logging.getLogger(__name__)

SWITCH_SECONDS = 0.0001
"""How long a thread that computes may keep the others waiting. They wait this long after every system call."""
ROLES_POLL_SECONDS = 1.0


def work(
    parent: FrameSocket, pickled: bytes, dump_file: int, marks_file: int, pause_file: int, sockets: Sequence[int]
) -> None:
    gc.set_threshold(GC_THRESHOLD)
    gc.enable()
    sys.setswitchinterval(SWITCH_SECONDS)
    dump_when_asked_or_crashing(dump_file)
    start_marking(marks_file)
    if isinstance(sys.stdout, io.TextIOWrapper):  # or what a task had printed would be lost if it then froze
        sys.stdout.reconfigure(line_buffering=True)
    assignment: Assignment = pickle.loads(pickled)
    settings, heartbeat = assignment.settings, Heartbeat(parent)
    with secrets.known(settings.secrets()):
        try:
            task_sources.pin(assignment.sources)
            tasks = _load_again(settings)
            if "pydantic_ai" in sys.modules:  # on a slow machine, doing this in a run's first turn could look frozen
                importlib.import_module("handrail.runtime.agents.loop")
            start_logging(settings, assignment.log_level)
            dump_when_asked_or_crashing(dump_file)  # a task file may have pointed faulthandler elsewhere
            database = settings.records
            if isinstance(database, SqliteFile):
                database = SqliteFile(database.path, WorkerSockets(*sockets))
            asyncio.run(_advance_runs(assignment, database, tasks, heartbeat, pause_file))
        except (SetupError, StorageError) as error:
            heartbeat.send(error=secrets.blank(str(error)))
            sys.exit(1)
        except BaseException as error:  # Python's own report would have secrets in it, and would not be JSON
            log.exception("The worker must end")
            heartbeat.send(error=secrets.blank(f"{type(error).__name__}: {error}"))
            sys.exit(1)


def _load_again(settings: Settings) -> dict[str, Task]:
    try:
        return load_tasks(settings)
    except SetupError as error:  # the parent has loaded the same source, so the author would not guess why
        raise SetupError(
            f"{error}\nThe service imported this file once, and its worker imports it again. "
            "Move whatever can be done only once, such as opening a port or taking a lock, into a step."
        ) from error


async def _advance_runs(
    assignment: Assignment, database: Database, tasks: dict[str, Task], heartbeat: Heartbeat, pause_file: int
) -> None:
    settings, stop = assignment.settings, _when_asked_to_pause(pause_file)
    heartbeat.start()
    people = people_for(settings, tasks)
    assistant = Assistant(settings, settings.agent, tasks) if settings.agent else None
    tasks = assistant.with_tasks() if assistant else tasks
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(Store.open(database))
        if not settings.temporal:
            await stack.enter_async_context(worker_process(store))
        stack.enter_context(store.listening(Notification.MOVED, log_state_change))
        if assistant:
            await stack.enter_async_context(assistant.memory(store, clock_for(settings)).running())
        await store.quick_read(people.load)
        roles = Supervisor("The reading of roles")
        stack.callback(roles.start(partial(_follow_roles, store, people)).cancel)
        every_task = with_built_in(settings, tasks)
        dispatcher = dispatcher_for(store, clock_for(settings), settings, every_task, people, assignment.worker)
        exempt_start_up_from_collection()
        async with dispatcher.running():
            heartbeat.say_ready(lambda: dispatcher.problem() or roles.problem() or store.recent_failure())
            await stop.wait()
    heartbeat.send(paused=True)


def _when_asked_to_pause(pause_file: int) -> asyncio.Event:
    """A signal cannot be the request. A task's script that ends with `kill 0` would restart the worker for ever."""
    asked, loop = asyncio.Event(), asyncio.get_running_loop()

    def on_request() -> None:
        loop.remove_reader(pause_file)
        asked.set()

    loop.add_reader(pause_file, on_request)
    on_stop_signals(lambda: log.info("The worker process ignores SIGTERM and SIGINT. Only its parent stops it"))
    return asked


async def _follow_roles(store: Store, people: People) -> None:
    changed = Alarm(SystemClock())
    with store.listening(Notification.ACCESS, lambda _: changed.ring()):
        while True:
            await store.quick_read(people.load)
            await changed.wait(poll=ROLES_POLL_SECONDS)
