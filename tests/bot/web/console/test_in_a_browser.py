import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.chats import MEMBER
from tests.support.console import MARKUP

pytestmark = pytest.mark.browser

NO_BACKGROUND_NETWORKING = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PHONE = {"width": 360, "height": 640}
PATIENCE_MS = 20_000


@pytest.fixture
async def chromium():
    program = shutil.which("chromium")
    assert program, "These tests need chromium on PATH"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=NO_BACKGROUND_NETWORKING)
        yield browser
        await browser.close()


async def signed_in(chromium, site, person=MEMBER, **options):
    page = await chromium.new_page(**{"viewport": PHONE, "locale": "en"} | options)
    await page.goto(await site.url("/runs/R1"))
    await page.goto(await site.url(await site.link(person)))
    await page.locator("button.primary").click()
    await page.wait_for_url("**/runs/R1")
    return page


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
    await expect(page.locator(".badge")).to_contain_text("Completed", timeout=PATIENCE_MS)
    await expect(page.locator("#timeline")).to_contain_text("one more")
    assert (await row.bounding_box())["y"] == pytest.approx(place["y"], abs=1)
    assert await page.evaluate("String(getSelection())") == selected == "30 steps done"
    await expect(page.locator("#selected")).to_be_visible()
    await page.evaluate("getSelection().removeAllRanges()")
    await expect(page.locator("#progress")).to_contain_text("31 steps done", timeout=PATIENCE_MS)
    updated = await page.locator("main").inner_text()
    await page.reload()
    assert await page.locator("main").inner_text() == updated and complaints == []


async def test_the_page_says_when_the_service_is_gone_and_when_the_session_is(chromium, site):
    await site.run("count")
    page = await signed_in(chromium, site)
    [(host, port)] = site.chat.service.addresses
    site.chat.settings["http"]["listen"] = f"{host}:{port}"
    await site.chat.stop()
    await expect(page.locator("#lost")).to_be_visible(timeout=PATIENCE_MS)
    await site.chat.start()
    await expect(page.locator("#lost")).to_be_hidden(timeout=PATIENCE_MS)
    site.chat.clock.advance(86_400)
    await expect(page.locator("h1")).to_have_text("Sign in from chat", timeout=PATIENCE_MS)


async def test_on_a_phone_a_search_is_typed_while_the_list_updates(chromium, site):
    await site.run("refund", order="ORD-1002")
    page = await signed_in(chromium, site)
    await page.goto(await site.url("/"))
    await page.get_by_role("searchbox").fill("1002")
    await page.get_by_text("Filter by task or date").click()
    await page.get_by_label("From").fill("2001-01-01")
    await site.run("refund", order="ORD-1003")
    await expect(page.locator("#runs li")).to_have_count(2, timeout=PATIENCE_MS)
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
    await expect(page.locator("#as-of time")).to_have_text("2027-01-15 17:01:00 GMT+9", timeout=PATIENCE_MS)
    await expect(page.locator("#timeline time").last).to_have_text("01-15 17:00:00")
