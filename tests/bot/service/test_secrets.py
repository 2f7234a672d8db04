"""No secret from the settings, and no credential in an address, reaches a chat, the API, the records or the log."""

import json
import logging
import sqlite3
from contextlib import closing

import pytest

from handrail import Evidence
from tests.support.api import TOKENS

KEY = "abc123xyz"


def fail_with(text):
    def fail(*_):
        raise RuntimeError(text)

    return fail


async def raise_it(run, text):
    raise ValueError(text)


async def report_it(run, text):
    run.progress(1, 2, text)
    await run.wait_for("go")


WAYS = {
    "a step's error": lambda run, text: run.step("send", fail_with(text)),
    "an action's error": lambda run, text: run.act("send", fail_with(text)),
    "the task's error": raise_it,
    "a message": lambda run, text: run.say(text),
    "progress": report_it,
    "a failed check": lambda run, text: run.verify("sent", lambda: text),
}


async def everything(script, caplog):
    chat = script.chat
    await chat.run("leak")
    await chat.say("status R1")
    await chat.say("history R1")
    await chat.say("takeover R1")
    await chat.settle("R1")
    answers = [await script.get(path, "admin") for path in ("/runs/R1", "/runs/R1/events")]
    assert [answer["http"] for answer in answers] == [200, 200]
    with closing(sqlite3.connect(chat.store.database.path)) as database:
        records = "\n".join(database.iterdump())
    posts = [version for post in chat.fake.posts for version in post.versions]
    own_log = [logging.Formatter().format(record) for record in caplog.records if record.name.startswith("handrail")]
    return {"chat": "\n".join(posts), "api": json.dumps(answers), "records": records, "log": "\n".join(own_log)}


def holding(secrets, places):
    return [name for name, text in places.items() if any(secret in text for secret in secrets)]


@pytest.mark.sqlite
@pytest.mark.parametrize("way", WAYS)
async def test_none_is_shown_or_stored(app, script, caplog, way):
    fake = script.chat.fake
    token = fake.token if fake.platform == "telegram" else fake.bot_token
    text = f"404 for https://example.org/bot{token}/sendPhoto?api_key={KEY} as {TOKENS['other']}"

    @app.task("Leak")
    async def leak(run):
        await WAYS[way](run, text)

    places = await everything(script, caplog)
    assert "sendPhoto" in places["chat"]
    assert holding([token.rpartition(":")[2], TOKENS["other"], KEY], places) == []


@pytest.mark.sqlite
async def test_nor_is_one_in_a_result_a_receipt_or_evidence(app, api, caplog):
    secret = api.chat.fake.token

    @app.task("Leak")
    async def leak(run):
        await run.step("read", lambda: {"token": secret})
        await run.act("send", lambda _: f"sent with {secret}")
        await run.verify("sent", lambda: Evidence(secret))
        await run.review("ok", {"using": secret}, by="finance")

    places = await everything(api, caplog)
    assert "sent with [secret]" in places["chat"]
    assert holding([secret], places) == []


async def test_a_task_still_gets_its_own_addresses_back_and_can_post_a_signed_link(app, api):
    link, address = "https://files.example.org/a.pdf?signature=f00d", f"https://example.org/?api_key={KEY}"

    @app.task("Share")
    async def share(run):
        found = await run.step("find", lambda: address)
        await run.say(link)
        await run.wait_for("replay")
        return found == address

    assert any(link in post.text for post in await api.chat.run("share"))
    await api.chat.runtime.signal("R1", "replay", actor=api.chat.fake.person(1))
    assert (await api.chat.settle("R1")).result is True
