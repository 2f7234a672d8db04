"""A worker's writes, which go through its parent's connection. Both stores are in this process."""

import asyncio
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial

import pytest

from handrail.storage.errors import Fenced, StorageError
from handrail.storage.records.runs import RunData, State
from handrail.storage.sqlite import write_server
from handrail.storage.sqlite.database import SqliteFile
from handrail.storage.store import Store
from handrail.storage.tables import runs
from handrail.storage.tables.journal import Entry
from handrail.storage.transaction import Notification

pytestmark = pytest.mark.sqlite


@pytest.fixture
async def parent(database):
    async with Store.open(database) as store:
        await store.write(lambda tx: tx.execute("CREATE TABLE notes (text UNIQUE)"))
        yield store


@asynccontextmanager
async def worker_of(parent, serving=None):
    async with AsyncExitStack() as stack:
        sockets = await (serving or stack).enter_async_context(parent.database.write_server.serving_a_worker())
        inherited = write_server.WorkerSockets(*map(os.dup, sockets))
        yield await stack.enter_async_context(Store.open(SqliteFile(parent.database.path, inherited)))


@pytest.fixture
async def worker(parent):
    async with worker_of(parent) as store:
        yield store


def add(*texts):
    return lambda tx: [tx.value("INSERT INTO notes VALUES (?) RETURNING text", text) for text in texts]


def notes(tx):
    return tx.column("SELECT text FROM notes ORDER BY rowid")


class Stalling:
    """A write that stops in the middle of its transaction, as it would if task code froze the worker."""

    def __init__(self):
        self.has_stalled, self.may_go_on = threading.Event(), threading.Event()

    def __call__(self, tx):
        add("first half")(tx)
        self.has_stalled.set()
        assert self.may_go_on.wait(30)
        return add("second half")(tx)

    async def begun_in(self, worker):
        self.written = worker.write(self)
        await asyncio.to_thread(self.has_stalled.wait)
        return self


async def test_values_and_counts_come_back_as_from_a_connection_of_its_own(parent, worker):
    values = [State.HELD, 7, 1.5, None, b"\x00\xff", "订单" * 200_000, True]
    assert await worker.write(add(*values)) == values == await parent.read(notes)
    rows = [(number,) for number in range(100, 177)]
    assert await worker.write(lambda tx: tx.execute_rows("INSERT INTO notes VALUES {rows}", rows)) == 77


@pytest.mark.parametrize(
    "bad, error", [("a", sqlite3.IntegrityError), (2**70, OverflowError), (object(), sqlite3.ProgrammingError)]
)
async def test_a_write_that_fails_halfway_leaves_no_trace_and_spares_its_neighbours(parent, worker, bad, error):
    writes = [worker.write(add("a")), worker.write(add("b", bad)), worker.write(add("c"))]
    outcomes = await asyncio.gather(*writes, return_exceptions=True)
    assert (type(outcomes[1]), await parent.read(notes)) == (error, ["a", "c"])


async def test_a_failure_of_the_database_fails_the_commit_and_frees_the_lock(parent, worker):
    writes = [worker.write(add("a")), worker.write(lambda tx: tx.execute("DELETE FROM nowhere"))]
    assert [type(each) for each in await asyncio.gather(*writes, return_exceptions=True)] == [StorageError] * 2
    await parent.write(add("b"))
    await worker.write(add("c"))
    assert await parent.read(notes) == ["b", "c"]


async def test_the_parent_writes_while_a_worker_is_stalled_in_a_transaction(parent, worker, monkeypatch):
    monkeypatch.setattr(write_server, "LONGEST_SILENCE", 600)
    stalled = await Stalling().begun_in(worker)
    await parent.write(add("answer"))
    assert await parent.read(notes) == ["answer"]
    stalled.may_go_on.set()
    await stalled.written
    assert await parent.read(notes) == ["answer", "first half", "second half"]


async def test_so_does_another_process(parent, worker, database, monkeypatch):
    monkeypatch.setattr(write_server, "LONGEST_SILENCE", 0.02)
    stalled = await Stalling().begun_in(worker)
    with closing(sqlite3.connect(database, isolation_level=None)) as other:
        other.execute("INSERT INTO notes VALUES ('other')")
    stalled.may_go_on.set()
    await stalled.written
    assert await parent.read(notes) == ["other", "first half", "second half"]


@pytest.mark.slow
async def test_a_long_transaction_gets_through_a_parent_that_never_stops_writing(parent, worker):
    long = worker.write(add(*range(1000)))
    while not long.done():
        await parent.write(parent.database.probe)
    assert await parent.read(notes) == list(range(1000))


async def test_a_worker_that_is_cut_off_stores_nothing_more(parent):
    async with AsyncExitStack() as serving, worker_of(parent, serving) as worker:
        stalled = await Stalling().begun_in(worker)
        await serving.aclose()
        stalled.may_go_on.set()
        with pytest.raises(StorageError, match="has ended"):
            await stalled.written
    await parent.write(add("later"))
    assert await parent.read(notes) == ["later"]


async def test_a_worker_stores_nothing_in_a_file_that_has_been_deleted(parent, worker, database):
    database.unlink()
    with pytest.raises(StorageError, match="deleted or replaced"):
        await worker.write(add("intent"))


async def test_each_process_hears_each_notification_once_and_only_its_own_changes_of_state(parent, worker):
    def announce(name):
        return lambda tx: [tx.notify(kind, name) for kind in (Notification.MOVED, Notification.WAKE)]

    async with worker_of(parent) as sibling, AsyncExitStack() as stack:
        stores = {"parent": parent, "worker": worker, "sibling": sibling}
        woken, moved = {name: asyncio.Queue() for name in stores}, {name: [] for name in stores}
        for name, store in stores.items():
            stack.enter_context(store.listening(Notification.WAKE, woken[name].put_nowait))
            stack.enter_context(store.listening(Notification.MOVED, moved[name].append))
        for name in [*stores, "parent"]:
            await stores[name].write(announce(name))
            assert [await queue.get() for queue in woken.values()] == [name] * 3
    assert moved == {"parent": ["parent"] * 2, "worker": ["worker"], "sibling": ["sibling"]}


async def test_many_workers_write_at_once(parent):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    async with AsyncExitStack() as stack:
        workers = [await stack.enter_async_context(worker_of(parent)) for _ in range(4)]
        await asyncio.gather(*(worker.write(add(number, -number)) for number, worker in enumerate(workers, 1)))
    assert sorted(await parent.read(notes)) == [-4, -3, -2, -1, 1, 2, 3, 4]


async def test_steps_are_sent_whole_and_each_is_fenced(parent, worker):
    data = RunData(input="{}", input_digest="")
    values = {"task": "", "goal": "", "requester": "", "code_digest": "", "turn_limit": 1}
    run_id = await parent.write(partial(runs.create, origin=None, data=data, now=0, **values))
    entries = [Entry((run_id, token), False, ("{}", 7 + token, 1.0, None)) for token in (0, 1)]
    ours, stale = await asyncio.gather(*map(worker.write, entries), return_exceptions=True)
    assert (ours, type(stale)) == (None, Fenced)
    assert (await parent.read(partial(runs.get, run_id=run_id))).steps_used == 7
