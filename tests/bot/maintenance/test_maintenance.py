"""Backups, retention, the export, the log and spans."""

import asyncio
import csv
import io
import json
import logging
import os
import sqlite3
from contextlib import closing
from functools import partial
from zipfile import ZipFile

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from handrail import File, Run
from handrail.bot.maintenance import backups, retention, review_export
from handrail.bot.service.logs import start_logging
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Retention, Settings
from handrail.storage.database import database_at
from tests.support.chats import FINANCE, chat_fixture

DAY = 86_400
chat = chat_fixture("telegram")


@pytest.fixture
def paid(app):
    paid = []

    @app.task("Pay {order}")
    async def pay(run: Run, order: str) -> File:
        invoice = await run.save("发票.txt", f"Invoice {order}")
        await run.review("sure", {"order": order, "invoice": invoice}, by="finance")
        await run.act("pay", lambda action: paid.append(order) or 1 / len(order.strip("?")))
        return invoice

    return paid


async def approve(runtime, run):
    await runtime.approve(run, (await runtime.wait(run)).reviews[0].id, actor="test:fay")
    return await runtime.wait(run)


@pytest.fixture
async def backup(app, runtime, database, tmp_path, paid):
    """Made while the service runs, with R1 completed and R2 waiting."""
    await approve(runtime, await runtime.start("pay", {"order": "1"}))
    await runtime.wait(await runtime.start("pay", {"order": "2"}))
    written, count, faults = await asyncio.to_thread(backups.back_up, database_at(database), tmp_path)
    assert (count, faults, written.stat().st_mode & 0o777) == (2, [], 0o600)
    return written


async def test_a_restore_on_another_machine_carries_on_with_its_files(app, backup, tmp_path, clock, paid):
    await asyncio.to_thread(backups.restore, backup, new := database_at(tmp_path / "new.db"), is_latest=True)
    async with app.open(new, clock=clock) as restored:
        assert (await restored.status("R1")).result.read() == b"Invoice 1"
        assert ((await approve(restored, "R2")).result.read(), paid) == (b"Invoice 2", ["1", "2"])


async def test_a_payment_made_after_the_backup_is_not_made_again(app, runtime, backup, tmp_path, paid):
    await approve(runtime, "R2")
    assert (
        await asyncio.to_thread(backups.restore, backup, new := database_at(tmp_path / "new.db"), is_latest=False) == 1
    )
    async with app.open(new) as restored:
        assert (await restored.wait("R2")).state == "held"
        await restored.handback("R2")
        assert ((await approve(restored, "R2")).reason.cause, paid) == ("unconfirmed", ["1", "2"])


@pytest.mark.sqlite
async def test_nothing_is_overwritten_and_a_damaged_backup_writes_no_database(backup, database, tmp_path):
    with pytest.raises(SetupError, match="exists, and was left"):
        backups.back_up(database_at(database), backup)
    with pytest.raises(SetupError, match="exists, and was left"):
        backups.restore(backup, database_at(database), is_latest=True)
    (tmp_path / "cut.zip").write_bytes(backup.read_bytes()[:-100])
    with ZipFile(backup, "a") as archive:
        archive.writestr(f"files/{'0' * 64}/a.txt", "other")
    for damaged in (tmp_path / "cut.zip", backup):
        with pytest.raises(SetupError, match="no whole Handrail backup"):
            backups.restore(damaged, database_at(tmp_path / "new.db"), is_latest=True)
    assert not (tmp_path / "new.db").exists()


@pytest.mark.sqlite
@pytest.mark.slow
async def test_retention_removes_only_what_has_ended_and_only_if_asked(chat, paid, database):
    for order in ("1", "2", "3", "?"):
        *_, review = [post for post in await chat.run(f"pay order={order}") if "Approve" in post.buttons]
        if order != "2":
            await chat.press(review, "Approve", person=FINANCE)
            await chat.settle((await chat.runtime.runs())[0].id)
    await chat.runtime.close("R4")  # with its payment unknown
    await chat.settle(await chat.runtime.fork("R3", ""))
    await chat.runtime.stop("R5")
    await chat.settle("R5")
    for folder in chat.store.files.folder.iterdir():
        os.utime(folder, (0, 0))

    async def left_after(days, **settings):
        await retention.prune(chat.store, chat.clock.now() + days * DAY, Retention(**settings))
        messages = await chat.store.read(lambda tx: tx.value("SELECT count(*) FROM inbox"))
        return [run.id for run in reversed(await chat.runtime.runs())], messages > 0

    everything = ["R1", "R2", "R3", "R4", "R5"]
    assert await left_after(29, runs_days=30) == (everything, True)
    assert await left_after(9999) == (everything, False)
    assert await left_after(31, runs_days=30) == (everything[1:], False)
    kept = sorted(path.read_text() for path in chat.store.files.folder.glob("*/*"))
    assert kept == ["Invoice 2", "Invoice 3", "Invoice ?"] and "no run R1" in await chat.ask("status R1")
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == []


async def test_the_export_says_who_decided_what_and_holds_no_formula(app, runtime, database):
    @app.task("{text}")
    async def post(run: Run, text: str) -> None:
        await run.review("read", text)

    await approve(runtime, await runtime.start("post", {"text": '=HYPERLINK("x");-2+3'}))
    await runtime.wait(await runtime.start("post", {"text": '你好, "world"\nagain'}))
    await runtime.reject("R2", "@SUM(A1)", actor="test:ed")
    database_at(database).read(partial(review_export.export, text := io.StringIO(newline=""), 0))
    rows = list(csv.DictReader(io.StringIO(text.getvalue(), newline="")))
    assert [(row["decision"], row["person"], row["content"], row["comment"]) for row in rows] == [
        ("approved", "test:fay", "'=HYPERLINK(\"x\");'-2+3", ""),
        ("rejected", "test:ed", '你好, "world"\nagain', "'@SUM(A1)"),
    ]


async def test_the_log_is_json_with_the_run_of_each_line_and_no_secret(app, chat, capsys, monkeypatch):
    @app.task("Talk")
    async def talk(run: Run) -> None:
        await run.step("say", lambda: logging.getLogger("mine").warning("with %s\nmore", chat.fake.token))

    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    start_logging(Settings(**chat.settings, log={"format": "json"}), "INFO")
    try:
        await chat.run("talk")
    finally:
        logging.getLogger("handrail").setLevel(logging.NOTSET)
    lines = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    assert [(line["run"], line["message"]) for line in lines] == [
        ("R1", "R1 is running"),
        ("R1", "with [redacted]\nmore"),
        ("R1", "R1 is completed"),
    ]


async def test_each_call_is_a_span_under_its_run_and_holds_no_value(app, finish, monkeypatch):
    @app.task("Work on {secret}")
    async def work(run: Run, secret: str) -> None:
        await run.step("own", lambda: trace.get_tracer("mine").start_span("inner").end())
        await run.step("parse", int, secret)

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    await finish(work, secret="hunter2")
    while len(spans := exporter.get_finished_spans()) < 4:
        await asyncio.sleep(0)
    inner, own, parse, advance = spans
    assert (inner.parent.span_id, own.parent.span_id) == (own.context.span_id, advance.context.span_id)
    assert (parse.attributes["handrail.call"], parse.attributes["handrail.run"]) == ("parse", "R1")
    assert not parse.status.is_ok and not any("hunter2" in span.to_json() for span in spans)
