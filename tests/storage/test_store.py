import asyncio
import fcntl
import os
import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import pytest

from handrail.storage import migrations
from handrail.storage.database import database_at
from handrail.storage.errors import Fenced, InUse, StorageError
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import RunData
from handrail.storage.sqlite import connection
from handrail.storage.store import Store
from handrail.storage.tables import events, outbox, runs
from handrail.storage.tables.journal import Entry
from handrail.storage.transaction import Batched, Notification


@pytest.fixture
async def store(database):
    async with Store.open(database) as store:
        yield store


def add(name):
    return lambda tx: outbox.mark_dead(tx, name, "", len(names(tx)))


def names(tx):
    return tx.column("SELECT chat FROM dead_chats ORDER BY since")


@pytest.mark.sqlite
async def test_it_writes_ahead_and_syncs_fully(store):
    names = ("journal_mode", "synchronous", "fullfsync")
    assert await store.write(lambda tx: [tx.value(f"PRAGMA {name}") for name in names]) == ["wal", 2, 1]


@pytest.mark.sqlite
async def test_a_file_and_its_folder_are_flushed_as_macos_needs(runtime, monkeypatch):
    flushed = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda file, command: flushed.append((os.path.isdir(file), command)))
    await runtime.save("note.txt", "words")
    assert set(flushed) == {(False, 51), (True, 51)}


@pytest.mark.sqlite
async def test_the_five_kinds_of_record_have_tables_of_their_own(store):
    tables = await store.read(lambda tx: tx.column("SELECT name FROM sqlite_master WHERE type = 'table'"))
    assert {"conversations", "runs", "events", "evidence", "observations"} <= set(tables)


async def test_writes_made_together_share_one_commit_and_keep_their_order(store):
    def write(number):
        def operation(tx):
            add(str(number))(tx)
            return tx

        return store.write(operation)

    transactions = await asyncio.gather(*map(write, range(200)))
    assert len(set(map(id, transactions))) == 1
    assert await store.read(names) == [str(number) for number in range(200)]


async def test_a_write_that_fails_halfway_leaves_no_trace_and_spares_the_others(store):
    def half(tx):
        add("half")(tx)
        tx.notify(Notification.WAKE)
        raise KeyError("halfway")

    woken = []
    with store.listening(Notification.WAKE, woken.append):
        results = await asyncio.gather(*map(store.write, (add("a"), half, add("b"))), return_exceptions=True)
    assert [type(result) for result in results] == [type(None), KeyError, type(None)]
    assert (await store.read(names), woken) == (["a", "b"], [])


async def test_a_faulty_write_in_a_batch_fails_alone(store):
    batches = []

    @dataclass
    class Add(Batched):
        name: str

        @classmethod
        def apply_all(cls, tx, writes):
            batches.append([write.name for write in writes])
            return [add(write.name)(tx) or write.name[0] for write in writes]

    results = await asyncio.gather(*(store.write(Add(name)) for name in ("a", "", "b")), return_exceptions=True)
    assert (results[0], type(results[1]), results[2]) == ("a", IndexError, "b")
    assert (batches[0], await store.read(names)) == (["a", "", "b"], ["a", "b"])


@pytest.mark.parametrize("every", [1, 2, 71], ids=["with positions", "half with", "with none"])
async def test_merged_entries_are_fenced_one_by_one(store, every):
    data = RunData(input="{}", input_digest="", result=None)
    create = partial(
        runs.create, task="", goal="", requester="", origin=None, data=data, code_digest="", turn_limit=1, now=0
    )
    ids = await asyncio.gather(*(store.write(create) for _ in range(70)))

    def entry(run_id):
        event = events.as_row(run_id, EventKind.STEP_DONE, 1, {}, "step", 0)
        position = None if run_id % every else ("{}", 0, 1, None)
        return Entry((run_id, int(run_id == 40)), has_card=True, position=position, event=event)

    results = await asyncio.gather(*(store.write(entry(run_id)) for run_id in ids), return_exceptions=True)
    assert [run_id for run_id, result in zip(ids, results, strict=True) if isinstance(result, Fenced)] == [40]
    others = [run_id for run_id in ids if run_id != 40]
    assert sorted(await store.read(lambda tx: tx.column("SELECT run_id FROM events"))) == others
    for sql in ("SELECT run_id FROM notices", "SELECT id FROM runs WHERE active_at = 1"):
        moved = sorted(await store.read(lambda tx, sql=sql: tx.column(sql)))
        assert moved == [run_id for run_id in others if run_id % every == 0]


async def test_a_read_does_not_wait_for_the_writer_nor_see_what_is_uncommitted(store):
    writing, may_finish = threading.Event(), threading.Event()

    def slow(tx):
        add("slow")(tx)
        writing.set()
        may_finish.wait(30)

    write = store.write(slow)
    await asyncio.to_thread(writing.wait)
    assert await store.read(names) == await store.quick_read(names) == []
    assert not write.done()
    may_finish.set()
    await write
    assert await store.read(names) == ["slow"]


async def test_the_reading_connections_cannot_write(store):
    for read in (store.read, store.quick_read):
        with pytest.raises(StorageError, match="read-?only"):
            await read(add("a"))


async def test_a_deferred_write_is_built_once_as_the_next_commit_begins(store):
    wanted = ["old"]

    def latest():
        return add(wanted.pop())

    for make in (latest, latest, lambda: None):
        store.defer(make, within=3600)
    wanted.append("new")
    await store.write(add("urgent"))
    assert await store.read(names) == ["urgent", "new"]


async def test_a_deferred_write_commits_by_itself_in_the_end(store):
    committed = asyncio.Event()
    with store.listening(Notification.WAKE, lambda _: committed.set()):
        store.defer(lambda: lambda tx: (add("alone")(tx), tx.notify(Notification.WAKE)), within=0)
        await committed.wait()
    assert await store.read(names) == ["alone"]


@pytest.mark.sqlite
async def test_a_locked_database_fails_the_write_and_then_recovers(database, monkeypatch):
    monkeypatch.setattr(connection, "BUSY_SECONDS", 0)
    async with Store.open(database) as store:
        with closing(sqlite3.connect(database, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(StorageError, match="locked"):
                await store.write(add("lost"))
        await store.write(add("kept"))
        assert await store.read(names) == ["kept"]


async def test_a_new_migration_is_applied_once_and_keeps_the_data(database, monkeypatch):
    async with Store.open(database) as store:
        await store.write(add("before"))
    later = [*migrations.scripts(), "INSERT INTO dead_chats VALUES ('migrated', '', 9);\n"]
    monkeypatch.setattr(migrations, "scripts", lambda: later)
    for _ in range(2):
        async with Store.open(database) as store:
            assert await store.read(names) == ["before", "migrated"]


async def test_a_migration_that_fails_changes_nothing(database, monkeypatch):
    async with Store.open(database):
        pass
    broken = [*migrations.scripts(), "INSERT INTO dead_chats VALUES ('half', '', 0);\nnot sql;\n"]
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="syntax"):
        patch.setattr(migrations, "scripts", lambda: broken)
        async with Store.open(database):
            pass
    async with Store.open(database) as store:
        assert await store.read(names) == []


async def test_several_can_create_the_same_database_at_once(database):
    async def create(name):
        async with Store.open(database) as store:
            await store.write(add(name))

    await asyncio.gather(*map(create, "abcd"))
    async with Store.open(database) as store:
        assert sorted(await store.read(names)) == list("abcd")


@pytest.mark.parametrize(
    ("sql", "complaint"),
    [
        ("CREATE TABLE customers (name)", "another program"),
        (f"PRAGMA application_id = {migrations.APPLICATION_ID}; PRAGMA user_version = 99", "Upgrade Handrail"),
    ],
)
@pytest.mark.sqlite
async def test_a_database_that_is_not_ours_to_write_is_refused_untouched(database, sql, complaint):
    with closing(sqlite3.connect(database)) as other:
        other.executescript(sql)
    before = database.read_bytes()
    with pytest.raises(StorageError, match=complaint):
        async with Store.open(database):
            pass
    assert database.read_bytes() == before


async def test_a_file_that_is_no_database_and_a_missing_folder_are_named(tmp_path):
    (tmp_path / "notes.txt").write_text("dear diary " * 100)
    for path, complaint in (
        (tmp_path / "notes.txt", "not a database"),
        (tmp_path / "no" / "x.db", "Create the folder"),
    ):
        with pytest.raises(StorageError, match=f"{path.name}.*{complaint}"):
            async with Store.open(path):
                pass


@pytest.mark.sqlite
async def test_the_lock_is_one_a_file_whatever_its_name(database, tmp_path):
    (alias := tmp_path / "alias.db").symlink_to(database)
    async with database_at(database).hold("serve", refusal=""):
        assert database_at(alias).is_held("serve")


async def test_a_lock_has_one_holder_until_it_lets_go(database):
    async with (records := database_at(database)).hold("serve", refusal=""):
        assert records.is_held("serve") and not records.is_held("chat")
        with pytest.raises(InUse, match="taken"):
            async with database_at(database).hold("serve", refusal="taken"):
                pass
    async with records.hold("serve", refusal=""):
        pass


async def test_text_and_numbers_come_back_as_they_went(store):
    cause = "'); ? %s $1 \\ 订单 🙂"
    await store.write(lambda tx: outbox.mark_dead(tx, "b", cause, 1798281087.1830182))
    [dead] = await store.read(outbox.dead_chats)
    assert (dead.cause, dead.since) == (cause, 1798281087.1830182)


async def test_a_statement_that_is_refused_fails_only_its_own_write(store):
    def orphan(tx):
        events.append(tx, 404, EventKind.STEP_DONE, 0)

    results = await asyncio.gather(*map(store.write, (add("a"), orphan, add("b"))), return_exceptions=True)
    assert "foreign key" in str(results[1]).lower() and await store.read(names) == ["a", "b"]


async def test_two_processes_never_interleave_a_read_and_its_write(store, database):
    def count_up(tx):
        add(f"{len(names(tx)):03}")(tx)

    async def keep_counting(store):
        for _ in range(50):
            await store.write(count_up)

    async with Store.open(database) as other:
        await asyncio.gather(keep_counting(store), keep_counting(other))
    assert len(await store.read(names)) == 100
