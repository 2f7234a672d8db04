import asyncio
from contextlib import suppress
from typing import Literal

import pytest
from playwright.async_api import expect

from handrail import ChangesRequested
from tests.support.browsers import PHONE, sign_in, signed_in
from tests.support.chats import FINANCE, MEMBER, OPERATOR
from tests.support.console import MARKUP

pytestmark = pytest.mark.browser

CUT_OFF = """[...document.querySelectorAll("html, main *")]
  .filter((each) => each.clientWidth && each.scrollWidth > each.clientWidth + 1).map((each) => each.outerHTML)"""


@pytest.mark.parametrize("scripts", [True, False])
async def test_on_a_phone_task_text_stays_text_and_a_file_is_saved(chromium, site, scripts):
    await site.run("refund", order=MARKUP + "x" * 80, note=f"{MARKUP}\n| {'wide | ' * 40}")
    page = await signed_in(chromium, site, java_script_enabled=scripts)
    await expect(page.locator("h1")).to_contain_text(MARKUP)
    async with page.expect_download() as download:
        await page.locator("#files a").click()
    assert (await download.value).suggested_filename == "退款 form.html"
    for path in ("/runs/R1", "/"):
        await page.goto(await site.url(path))
        assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    await page.get_by_role("button", name="Sign out").click()
    await expect(page.locator("h1")).to_have_text("Sign in from chat")


async def test_the_page_follows_the_run_and_keeps_the_readers_place(chromium, site):
    await site.run("count", steps=30)
    page, complaints = await signed_in(chromium, site), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    await page.reload()
    row = page.locator("#timeline li", has_text="step 15 ")
    await row.evaluate("row => row.scrollIntoView()")
    await page.locator("#progress p").first.evaluate("line => getSelection().selectAllChildren(line)")
    place, selected = await row.bounding_box(), await page.evaluate("String(getSelection())")
    await site.chat.runtime.signal("R1", "more", actor=site.chat.fake.person(MEMBER))
    await expect(page.locator(".badge")).to_contain_text("Completed")
    await expect(page.locator("#timeline")).to_contain_text("one more")
    assert (await row.bounding_box())["y"] == pytest.approx(place["y"], abs=1)
    assert await page.evaluate("String(getSelection())") == selected == "30 steps done"
    await expect(page.locator("#selected")).to_be_visible()
    await page.evaluate("getSelection().removeAllRanges()")
    await expect(page.locator("#progress")).to_contain_text("31 steps done")
    updated = await page.locator("main").inner_text()
    await page.reload()
    assert await page.locator("main").inner_text() == updated and complaints == []


async def test_the_page_says_when_the_service_is_gone_and_when_the_session_is(chromium, site):
    await site.run("count")
    page = await signed_in(chromium, site)
    [(host, port)] = site.chat.service.addresses
    site.chat.settings["http"]["listen"] = f"{host}:{port}"
    await site.chat.stop()
    await expect(page.locator("#lost")).to_be_visible()
    await site.chat.start()
    await expect(page.locator("#lost")).to_be_hidden()
    site.chat.clock.advance(86_400)
    await expect(page.locator("h1")).to_have_text("Sign in from chat")


async def test_on_a_phone_a_search_is_typed_while_the_list_updates(chromium, site):
    await site.run("refund", order="ORD-1002")
    page = await signed_in(chromium, site)
    await page.goto(await site.url("/"))
    await page.get_by_role("searchbox").fill("1002")
    await page.get_by_text("Filter by task or date").click()
    await page.get_by_label("From").fill("2001-01-01")
    await site.run("refund", order="ORD-1003")
    await expect(page.locator("#runs li")).to_have_count(2)
    await page.get_by_role("button", name="Search").click()
    await expect(page.locator("#runs li")).to_have_count(1)
    await expect(page.get_by_label("From")).to_have_value("2001-01-01")
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


async def test_times_are_in_the_browsers_zone_and_a_name_stays_text(chromium, site):
    site.chat.fake.set_profile(MEMBER, "<b>Ann</b>")
    await site.run("count")
    page = await signed_in(chromium, site, timezone_id="Asia/Tokyo")
    await expect(page.locator("header")).to_contain_text(f"<b>Ann</b> ({site.chat.fake.person(MEMBER)})")
    await expect(page.locator("#heading time")).to_have_text("2027-01-15 17:00:00 GMT+9")
    await expect(page.locator("#timeline h2")).to_contain_text("Asia/Tokyo")
    site.chat.clock.advance(60)
    await expect(page.locator("#as-of time")).to_have_text("2027-01-15 17:01:00 GMT+9")
    await expect(page.locator("#timeline time").last).to_have_text("01-15 17:00:00")


async def test_only_the_selected_line_stands_still(chromium, site):
    [review] = (await site.run("refund")).reviews
    page = await signed_in(chromium, site, FINANCE)
    # A triple click selects up to the start of the next block, which is in the next card.
    await page.locator("#open code").last.click(click_count=3)
    selected = await page.evaluate("String(getSelection()).trim()")
    await site.chat.runtime.approve("R1", review.id, actor=site.chat.fake.person(FINANCE))
    await expect(page.locator(".badge")).to_contain_text("Completed")
    await expect(page.locator("#progress")).to_contain_text("4 of 4")
    assert review.id in selected and await page.evaluate("String(getSelection()).trim()") == selected
    await expect(page.locator("#open")).to_have_text(selected)
    await page.evaluate("getSelection().removeAllRanges()")
    await expect(page.locator("#open")).to_have_count(0)


async def test_an_open_page_does_not_mix_two_peoples_sessions(chromium, site):
    await site.run("refund")
    page = await signed_in(chromium, site)
    await sign_in(await page.context.new_page(), site, FINANCE)
    await page.bring_to_front()
    await expect(page.locator("header")).to_contain_text(site.chat.fake.person(FINANCE))


async def test_on_a_phone_a_takeover_begins_with_what_is_forbidden_and_the_owners_note(chromium, site):
    await site.run("refund", note="A long story. " * 60)
    await site.chat.say("takeover R1", person=OPERATOR)
    await site.chat.settle("R1")
    for command in ("claim R1", "note R1 The bank calls back at three"):
        await site.chat.say(command, person=OPERATOR)
    page = await signed_in(chromium, site, OPERATOR)
    for text in ("Do not start refund again", "The bank calls back at three"):
        await expect(page.get_by_text(text).first).to_be_in_viewport(ratio=1)


async def test_on_a_phone_a_wide_table_a_long_comment_and_a_questions_choices_are_whole(app, chromium, site):
    columns = [f"column {number}" for number in range(9)]
    table = "\n".join(f"| {' | '.join(row)} |" for row in (columns, ["---"] * 9, [f"{n}00.00" for n in range(9)]))
    comment, choices = "Not yet. " * 400 + "The end.", tuple(f"warehouse {number}" for number in range(30))

    @app.task("Ship")
    async def ship(run):
        with suppress(ChangesRequested):
            await run.review("prices", {"prices": table, "script": f"```\n{'x' * 200}\n```"}, by="finance")
        await asyncio.gather(run.ask("from", "From where?", Literal[choices]), run.review("again", table, by="finance"))

    await site.run("ship")
    await site.chat.runtime.request_changes("R1", comment, actor=site.chat.fake.person(FINANCE))
    await site.chat.settle("R1")
    page = await signed_in(chromium, site)
    assert comment in await page.locator("#reviews").inner_text()
    standing = await page.locator("#standing").inner_text()
    assert all(choice in standing for choice in choices)
    await page.locator("#reviews summary").click()
    assert await page.evaluate(CUT_OFF) == []
    for section in ("#open", "#reviews"):
        label = (
            page.locator(section).get_by_text("800.00").evaluate("cell => getComputedStyle(cell, ':before').content")
        )
        assert "column 8" in await label
