"""The health check tells the truth about the disk, the database file and the background work."""

import shutil

import pytest

from handrail.storage import store
from handrail.storage.errors import StorageError
from tests.support.gate import Gate


async def health(api):
    async with api.session.get(await api.url("/healthz")) as response:
        return response.status, " ".join((await response.json())["problems"])


def delete(database):
    for file in database.parent.glob(f"{database.name}*"):
        shutil.rmtree(file) if file.is_dir() else file.unlink()


def replace(database):
    shutil.copy(database, copy := database.with_name("copy"))
    copy.replace(database)


@pytest.mark.sqlite
@pytest.mark.parametrize("lose", [delete, replace])
async def test_nothing_is_paid_once_the_database_file_has_gone(app, api, shop, database, caplog, lose):
    gate, chat = Gate(), api.chat

    @app.task("Refund")
    async def refund(run):
        await run.step("prepare", gate)
        await run.act("pay", shop.pay, 40)

    await chat.begin("refund", gate)
    lose(database)
    gate.open()
    while not (shop.keys or "R1 was cut off" in caplog.text):
        await chat.runtime.status("R1")
    status, problems = await health(api)
    assert (shop.keys, status) == ([], 503)
    assert "was deleted or replaced while it was in use, so nothing more is stored or sent" in problems
    with pytest.raises(StorageError, match="deleted or replaced"):
        await chat.runtime.start("refund", actor=chat.fake.person(1))


@pytest.mark.sqlite
async def test_an_idle_service_knows_when_every_write_fails_and_when_that_is_over(api, monkeypatch):
    await api.chat.start()
    writer = api.chat.store._writer
    await writer.execute("PRAGMA query_only = ON")
    status, problems = await health(api)
    assert (status, problems.partition(":")[0]) == (503, "Writes are failing")
    await writer.execute("PRAGMA query_only = OFF")
    monkeypatch.setattr(store, "FAILURE_COUNTS_FOR", 0)
    assert await health(api) == (200, "")


@pytest.mark.slow
async def test_it_fails_when_the_dispatcher_has_died_and_runs_go_on(app, api, monkeypatch, caplog):
    @app.task("Add")
    async def add(run):
        return await run.step("add", sum, [1, 2])

    def fail_once(*_):
        monkeypatch.undo()
        raise ValueError("a fault")

    assert await health(api) == (200, "")
    monkeypatch.setattr("handrail.runtime.worker.dispatcher.Dispatcher._claim_due", fail_once)
    assert (await api.chat.settle((await api.post("/runs", {"task": "add"}, token="admin"))["id"])).result == 3
    status, problems = await health(api)
    assert (status, "The dispatcher died" in problems, "ValueError: a fault" in caplog.text) == (503, True, True)
