"""What only a database on a server can do to us, and moving into one."""

import asyncio
import hashlib
import shutil
import time
from zipfile import ZipFile

import pytest

from handrail.storage.blobs import Altered
from handrail.storage.errors import StorageError, Unreachable
from handrail.storage.postgres.session import Session
from handrail.storage.store import Store
from handrail.storage.tables import outbox

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("has_landed", [True, False])
async def test_a_commit_whose_answer_is_lost_is_reported_as_what_it_was(postgres, monkeypatch, has_landed):
    def losing(session, statements, script=Session.script):
        if not statements.endswith(b"COMMIT"):
            return script(session, statements)
        has_landed and script(session, statements)
        session.close()
        raise Unreachable("lost")

    async with Store.open(postgres.new_database()) as store:
        monkeypatch.setattr(Session, "script", losing)
        [outcome] = await asyncio.gather(
            store.write(lambda tx: outbox.mark_dead(tx, "a", "", 0)), return_exceptions=True
        )
        assert (outcome is None, await store.read(outbox.count_dead_chats)) == (has_landed, has_landed)


async def test_a_single_process_outlasts_a_restart_of_the_server(machines, desk, postgres):
    machines.configure(temporal=False)
    release = machines.hold("a")
    await machines.start()
    await desk.start("job")
    await machines.maker("a")
    await asyncio.to_thread(postgres.stop)
    release()
    await asyncio.to_thread(postgres.start)
    assert (await desk.wait("R1")).result == "by a"


@pytest.mark.parametrize(
    ("sql", "complaint"),
    [
        ("CREATE TABLE customers (name text)", "another program's tables"),
        ("CREATE TABLE handrail_format AS SELECT 99 AS migrations", "Upgrade Handrail"),
    ],
)
async def test_a_database_that_is_not_ours_to_write_is_refused(postgres, sql, complaint):
    postgres.run(sql, url := postgres.new_database())
    with pytest.raises(StorageError, match=complaint):
        async with Store.open(url):
            pass


@pytest.mark.parametrize(
    "url", [f"postgresql://me:{each}@127.0.0.1:1/x" for each in ("s3cret", "s3cret%zz", "a/s3cret", "a@s3cret")]
)
async def test_a_url_that_does_not_work_is_explained_without_its_password(url):
    with pytest.raises(StorageError, match="URL") as refusal:
        async with Store.open(url):
            pass
    assert "s3cret" not in str(refusal.value)


async def test_copy_moves_parked_runs_and_files_and_leaves_the_source_alone(machines, desk, postgres):
    settings, source = machines.folder / "handrail.toml", machines.folder / "handrail.db"
    for_postgres, release = settings.read_text(), machines.hold("a")
    settings.write_text("")
    service = await machines.start()
    for task in ("job", "pay"):
        await machines.run("start", task)
    await machines.maker("a")
    assert "Stop it first" in (await machines.run("copy", "--to", machines.url)).err
    service.terminate()
    await service.communicate()
    before, history = hashlib.sha256(source.read_bytes()).digest(), await machines.json("history", "R2")
    copied = await machines.run("copy", "--to", machines.url)
    assert "1 stored files" in copied.out and "not-for-the-log" not in copied.out
    assert "not empty" in (await machines.run("copy", "--to", machines.url)).err
    assert hashlib.sha256(source.read_bytes()).digest() == before

    settings.write_text(for_postgres)
    assert await machines.json("history", "R2") == history
    assert "2 of 2 unfinished runs replay" in (await machines.run("doctor", "--replay")).out
    release()
    await machines.start("worker")
    await desk.approve("R2", (await desk.wait("R2")).waiting_for[0].review.id, actor="slack:U1")
    assert [(await desk.wait(run)).result for run in ("R1", "R2")] == ["by a", "Paid in full"]
    assert await desk.start("job") == "R3"

    assert (await machines.run("backup", "b.zip")).code == 0
    with ZipFile(machines.folder / "b.zip") as backup:
        assert [name.rpartition("/")[2] for name in backup.namelist()] == ["handrail.db", "made.txt"]
    await machines.run("start", "pay")
    assert "Stop it first" in (await machines.run("restore", "b.zip")).err
    settings.write_text(for_postgres.replace(machines.url, postgres.new_database()))
    assert (await machines.run("restore", "b.zip", "--nothing-ran-since")).code == 0
    assert "not empty" in (await machines.run("restore", "b.zip")).err
    assert [run["id"] for run in await machines.json("runs")] == ["R3", "R2", "R1"]


async def test_a_cached_file_is_fetched_again_and_one_altered_in_the_database_is_refused(
    postgres, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    async with Store.open(url := postgres.new_database()) as store:
        shelf = store.files
        kept, unused = shelf.put("a.txt", b"kept"), shelf.put("b.txt", b"unused")
        shelf.path(kept, "a.txt").unlink()
        shelf.path(kept, "a.txt").write_text("tampered")
        assert shelf.read(kept, "a.txt") == shelf.path(kept, "a.txt").read_bytes() == b"kept"
        shelf.sweep({kept}, time.time())
        postgres.run("UPDATE files SET content = 'other'", url)
        shutil.rmtree(shelf.folder)
        for sha256, name, found in ((kept, "a.txt", "altered"), (unused, "b.txt", "missing")):
            with pytest.raises(Altered, match=found):
                shelf.read(sha256, name)
