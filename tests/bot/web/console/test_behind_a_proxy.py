import asyncio

import pytest
from playwright.async_api import expect

from tests.support.browsers import click, new_page, shows, sign_in
from tests.support.chats import COLLEAGUE, MEMBER

pytestmark = pytest.mark.browser

SIGNED_OUT = "Sign in from chat"


async def test_over_tls_someone_signs_in_watches_a_run_and_signs_out(proxy, any_page, site):
    await site.run("count")
    await any_page.goto(await site.url("/runs/R1/"))
    await sign_in(any_page, site, MEMBER)
    assert await any_page.evaluate("location.href") == f"{site.origin}/console/runs/R1"
    cookies = {cookie["name"]: cookie for cookie in await any_page.cookies()}
    assert "handrail_session" in cookies and all(each["secure"] and each["httpOnly"] for each in cookies.values())
    await site.chat.runtime.signal("R1", "more", actor=site.chat.fake.person(MEMBER))
    await shows(any_page, "one more done")
    await click(any_page, "header button")
    await shows(any_page, SIGNED_OUT)
    assert "handrail_session" not in [cookie["name"] for cookie in await any_page.cookies()]


async def test_a_double_click_on_a_slow_connection_signs_in_that_browser_alone(proxy, chromium, site):
    clicks, spent, clicked_again = [], asyncio.Event(), asyncio.Event()

    async def hold_the_first_answer(request):
        if request.method == "POST":
            clicks.append(request)
            (clicked_again if spent.is_set() else spent).set()
            await clicked_again.wait()

    await site.run("count")
    page, other, link = await new_page(chromium), await new_page(chromium), await site.url(await site.link(MEMBER))
    await page.goto(await site.url("/runs/R1"))
    for each in (page, other):
        await each.goto(link)
    proxy.before_answering, button = hold_the_first_answer, await page.locator("button").bounding_box()
    await page.mouse.click(button["x"] + 9, button["y"] + 9)
    await spent.wait()
    await page.mouse.click(button["x"] + 9, button["y"] + 9)
    await expect(page.locator("h1")).to_have_text("Count to 0")
    assert len(clicks) == 2
    await other.locator("button").click()
    await expect(other.locator("h1")).to_have_text("This link has expired or been used")


@pytest.mark.parametrize("dropped", [set(), {"Cache-Control"}], ids=["no-store", "cached"])
async def test_back_after_signing_out_shows_no_run_and_the_next_person_gets_the_list(proxy, any_page, site, dropped):
    """A browser may keep a page in memory in spite of `no-store`. Without that header, these two always do."""
    proxy.dropped_headers = dropped
    await site.run("refund")
    await sign_in(any_page, site, MEMBER)
    await any_page.goto(await site.url("/runs/R1"))
    await any_page.evaluate("addEventListener('pageshow', () => sessionStorage.restored = document.body.innerText)")
    await click(any_page, "header button")
    await shows(any_page, SIGNED_OUT)
    await any_page.evaluate("history.back()")
    await shows(any_page, "it brings you to this run")
    # The listener is there to record anything only if the page has come back from the page cache.
    assert await any_page.evaluate("sessionStorage.restored") in ([""] if dropped else ["", None])
    await sign_in(any_page, site, COLLEAGUE)
    assert await any_page.evaluate("document.querySelector('h1').innerText") == "Runs"
