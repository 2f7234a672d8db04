import re
from typing import Literal

import pytest
from playwright.async_api import expect

from handrail.bot.web.console import conversation
from handrail.storage.tables import runs
from tests.support.browsers import PHONE, signed_in
from tests.support.chats import GUEST, MEMBER, OPERATOR
from tests.support.console import MARKUP

MANAGER = 6
STORY = "It leaks. " * 50 + "That is all."


@pytest.fixture
async def case(app, site):
    """A guest's run, which has asked its questions and is now held."""

    @app.task("Support request", default=True, guests=True)
    async def support(run, text: str):
        await run.say("Sorry to hear that.")
        await run.ask("how", "By post or in the shop?", Literal["post", "shop"])
        await run.ask("what", "What is wrong with it?")
        await run.hand_over("Over the limit", forbidden=["Do not promise a date"])

    site.chat.admit_guests()
    for text in ("My mug is broken", "post", STORY):
        await site.chat.say(text, person=GUEST)
        await site.chat.settle("R1")
    return site.chat


async def test_a_guests_run_has_its_conversation_in_order_as_text_and_no_guest_sees_it(site, case, monkeypatch):
    runtime, guest, operator = case.runtime, case.fake.person(GUEST), case.fake.person(OPERATOR)
    await runtime.tell("R1", MARKUP, files=[await runtime.save("mug.svg", "<svg/>")], actor=guest)
    await runtime.note("R1", "Third claim this year", actor=operator)
    await runtime.reply("R1", "Here is a label", files=[await runtime.save("label.txt", "A-17")], actor=operator)
    await case.settle("R1")
    case.fake.remove_chat(case.fake.dm(GUEST))
    await runtime.reply("R1", "Are you there?", actor=operator)
    await case.settle("R1")
    browser = await site.signed_in(OPERATOR)
    page = await browser.get("/runs/R1")
    rest = page.section("conversation")
    for part in [
        *("My mug is broken", "The task said", "Sorry to hear that.", "in the shop? post shop", "Answer from", STORY),
        *("Over the limit", "to the operators", MARKUP, "mug.svg", "Third claim this year A note, not sent"),
        *("From you to the requester", "label.txt", "Delivered", "Are you there? Not delivered. They have blocked"),
    ]:
        assert part in rest
        rest = rest.partition(part)[2]
    assert MARKUP not in page.html
    files = [await browser.get(link) for link in page.links("/files/")]
    assert [file.body for file in files] == [b"<svg/>", b"A-17"]
    assert all(file.headers["Content-Disposition"].startswith("attachment") for file in files)
    assert "R1 Guest" in page.section("heading") and "Guest" in (await browser.get("/")).section("runs")

    monkeypatch.setattr(conversation, "MESSAGES_A_PAGE", 6)
    newest = await browser.get("/runs/R1")
    older = await browser.get(*newest.links("conversation="))
    assert "My mug" in older.section("conversation") and "My mug" not in newest.section("conversation")
    assert sum(each.html.count('<li id="message-') for each in (older, newest)) == page.html.count('<li id="message-')

    assert "sign-in" not in "".join(post.text for post in await case.say("console", person=GUEST))
    for person, status in {GUEST: 401, MEMBER: 404}.items():
        outsider = await site.signed_in(person)
        for path in ("/runs/R1", *page.links("/files/")):
            assert (await outsider.get(path)).status == status


@pytest.mark.slow
async def test_the_second_role_gets_an_escalated_takeover_and_only_its_owner_is_told_to_move_it(site, case):
    case.settings["takeover"] = {"escalate_after_minutes": 5, "escalate_to": "manager"}
    case.settings["roles"]["manager"] = [case.fake.person(MANAGER)]
    await case.restart()
    manager = await site.signed_in(MANAGER)
    assert (await manager.get("/runs/R1")).status == 404
    case.clock.advance(900)
    while not (await case.store.read(lambda tx: runs.get(tx, 1))).hold.escalated_to:
        await case.service.catch_up()
    assert (await manager.get("/?show=me")).runs == ["R1"]
    package = (await manager.get("/runs/R1")).section("package")
    assert "Do not promise a date" in package and "claim R1" in package and "tell R1" not in package
    await case.runtime.claim("R1", actor=case.fake.person(OPERATOR))
    package = (await manager.get("/runs/R1")).section("package")
    assert "assign R1 me" in package and "reply R1" in package and "handback R1" not in package


@pytest.mark.slow
async def test_a_members_case_begins_with_what_they_wrote(site):
    await site.chat.say("I need a human, my invoice is wrong")
    await site.chat.settle("R1")
    for person, writer in {MEMBER: "you", OPERATOR: site.chat.fake.person(MEMBER)}.items():
        page = await (await site.signed_in(person)).get("/runs/R1")
        assert re.search(f"From {writer}, asking for an operator .*my invoice is wrong$", page.section("conversation"))
        assert "Guest" not in page.section("heading")


@pytest.mark.browser
async def test_a_new_message_appears_below_the_others_without_a_reload(chromium, site, case):
    page = await signed_in(chromium, site, OPERATOR)
    await case.say("Did you get it? " + "x" * 100, person=GUEST)
    await expect(page.locator("#conversation li").last).to_contain_text("Did you get it?")
    await case.runtime.reply("R1", "We did", actor=case.fake.person(OPERATOR))
    await expect(page.locator("#conversation li").last).to_contain_text(re.compile(r"We did\s*Delivered"))
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
