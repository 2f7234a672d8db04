"""Telegram's menu of commands, and the links that open a chat with the bot."""

import logging
import re
import time

import pytest

from handrail import Run
from handrail.bot.access.pairing import invitation
from handrail.bot.service.menus import RETRY_SECONDS
from handrail.bot.settings.schema import Settings
from handrail.testing import ManualClock
from tests.support.chats import GUEST, OTHER_GUEST, STRANGER


@pytest.fixture
def clock():
    """A pairing code is issued at the real time."""
    return ManualClock(time.time())


@pytest.fixture(autouse=True)
def tasks(app):
    @app.task("Publish")
    async def publish(run: Run) -> None:
        await run.review("read", "Hello", by="finance")


async def menus_of(chat):
    await chat.start()
    return await chat.fake.until(lambda: len(chat.fake.menus) == 3 and chat.fake.menus)


@pytest.mark.parametrize("in_a_group", [False, True])
@pytest.mark.slow
async def test_every_entry_of_the_menu_works_when_it_is_tapped(telegram, in_a_group):
    where = {"chat": telegram.group, "mention": True} if in_a_group else {}
    menu = (await menus_of(telegram))["en"]
    await telegram.run("publish", **where)
    answers = {}
    for command in menu:
        posts = await telegram.say(f"/{command}", **where) + await telegram.posts_after(telegram.settle("R1"))
        answers[command] = "\n".join(post.text for post in posts)
    assert all(answers.values()) and not re.search("not understand|did not act", str(answers))
    assert all("R1" in answers[command] for command in ("status", "runs", "follow", "remind", "stop", "takeover"))
    assert (await telegram.runtime.status("R1")).state == "held"


@pytest.mark.slow
async def test_with_guests_the_staffs_menu_is_only_in_groups_and_a_colleague_can_still_pair(telegram):
    telegram.admit_guests()
    menus = await menus_of(telegram)
    groups = await telegram.fake.until(lambda: len(telegram.fake.group_menus) == 3 and telegram.fake.group_menus)
    assert list(menus["zh"]) == ["status", "takeover", "stop", "help"] and "todo" in groups["zh"]
    answers = {}
    for command in menus["en"]:
        answers[command] = await telegram.say(f"/{command}", person=GUEST)
        for run in await telegram.runtime.runs():
            await telegram.settle(run.id)
    assert "no request" in answers["status"][0].text and "passed that on" in str(answers["stop"])
    assert (await telegram.runtime.status("R1")).by_guest

    printed = await invitation(telegram.store, Settings(**telegram.settings))
    await telegram.fake.open_link(re.search(r"https:\S+", printed)[0], OTHER_GUEST)
    await telegram.fake.post_with("You are now an operator", telegram.fake.dm(OTHER_GUEST))
    assert "roles" not in (await telegram.say("/whoami", person=GUEST))[0].text
    assert "operator" in (await telegram.say("/whoami", person=OTHER_GUEST))[0].text


async def test_the_menu_is_in_each_language_and_is_set_after_an_outage(telegram):
    telegram.settings["language"] = "zh"
    telegram.fake.fail(500, methods=["setMyCommands"])
    assert "publish" in await telegram.ask("tasks")
    await telegram.fake.until(lambda: telegram.fake.calls_to("setMyCommands"))
    assert (await telegram.service.health())[0] == [] and not telegram.fake.menus
    telegram.clock.advance(RETRY_SECONDS)
    menus = await menus_of(telegram)
    assert [menus[language]["stop"] for language in ("", "en", "zh")] == ["停止运行", "Stop a run", "停止运行"]


async def test_the_pairing_link_makes_an_operator_once_and_is_never_logged(telegram, caplog):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "handrail")
    await telegram.start()
    printed = await invitation(telegram.store, Settings(**telegram.settings))
    code, link = re.search(r"pair (\S+)\n.*(https:\S+)", printed, re.DOTALL).groups()
    for person, answer in ((STRANGER, "You are now an operator"), (STRANGER + 1, "wrong, used or expired")):
        await telegram.fake.open_link(link, person)
        await telegram.fake.post_with(answer, telegram.fake.dm(person))
    assert code not in caplog.text


async def test_the_code_is_printed_even_if_telegram_does_not_answer(telegram):
    await telegram.start()
    telegram.fake.fail(500, times=None, methods=["getMe"])
    assert re.search(r"pair \S+\n$", await invitation(telegram.store, Settings(**telegram.settings)))


async def test_a_link_that_anyone_could_write_starts_nothing(telegram, app):
    @app.task("{request}", default=True)
    async def anything(run: Run, request: str) -> None:
        pass

    assert "Start" in (await telegram.say("/start publish"))[0].buttons
    for payload in ("publish", "PUBLISH", "anything", "run_publish", "publish-now", "yes", "ABCD-EFGH"):
        assert await telegram.ask(f"/start {payload}")
        assert await telegram.ask(f"/start {payload}", chat=telegram.group, mention=True)
    assert await telegram.runtime.runs() == []
