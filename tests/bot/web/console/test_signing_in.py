import asyncio

from handrail.bot.access.tokens import Purpose
from handrail.bot.web.console.sessions import REPEAT_SECONDS
from handrail.storage.tables import access
from tests.support.chats import MEMBER, OPERATOR, STRANGER


async def test_a_link_survives_a_preview_works_once_and_leads_to_the_run_that_was_wanted(site):
    await site.run("refund")
    browser, link = site.browser(), await site.link(MEMBER)
    refused = await browser.get("/runs/R1")
    assert refused.status == 401 and "private chat" in refused.html and "Refund" not in refused.html
    assert (await site.browser().get(link)).status == 200
    assert (await site.browser().post(link, headers={"Sec-Fetch-Site": "cross-site"})).status == 403
    landed = await browser.post(link)
    assert (landed.status, landed.path) == (200, "/console/runs/R1")
    again = await site.browser().post(link)
    assert again.status == 401 and "expired or been used" in again.html
    assert (await browser.get(link)).path == "/console/"


async def test_only_the_same_browser_can_press_sign_in_again_and_only_for_a_moment(site):
    link = await site.link(MEMBER)
    browser, other = site.browser(), site.browser()
    for each in (browser, other):
        await each.get(link)
    assert [answer.status for answer in await asyncio.gather(browser.post(link), browser.post(link))] == [200, 200]
    assert (await other.post(link)).status == (await site.browser().post(link)).status == 401
    site.chat.clock.advance(REPEAT_SECONDS)
    assert (await browser.post(link)).status == 401 and (await browser.get("/runs/")).path == "/console/"
    await browser.get(link := await site.link(MEMBER))
    assert (await browser.post(link)).status == 200
    await browser.post("/sign-out")
    assert (await browser.post(link)).status == (await browser.get("/")).status == 401


async def test_links_and_sessions_expire_and_neither_stands_for_the_other(site):
    browser, link = await site.signed_in(OPERATOR), await site.link(MEMBER)
    as_a_session = {"handrail_session": link.partition("=")[2]}
    assert (await site.browser().get("/", cookies=as_a_session)).status == 401
    for wrong in ("/sign-in", "/sign-in?pass=%ff%00", "/sign-in?pass=" + "0" * 48):
        assert (await site.browser().post(wrong)).status == 401
    site.chat.clock.advance(Purpose.SIGN_IN.lifetime)
    assert (await site.browser().post(link)).status == 401
    assert (await browser.get("")).status == 200
    site.chat.clock.advance(Purpose.SESSION.lifetime)
    assert (await browser.get("/")).status == 401


async def test_the_cookie_is_guarded_and_is_worthless_after_signing_out(site):
    site.chat.settings["http"]["public_url"] = "https://handrail.example.com"
    cookie = (await site.browser().post(await site.link(MEMBER), allow_redirects=False)).headers["Set-Cookie"]
    session, *attributes = cookie.split("; ")
    assert {"HttpOnly", "SameSite=Lax", "Secure", "Path=/console"} <= set(attributes)
    assert (await site.browser().get("/", headers={"Cookie": session})).status == 200
    await site.browser().post("/sign-out", headers={"Cookie": session})
    assert (await site.browser().get("/", headers={"Cookie": session})).status == 401


async def test_someone_whose_role_is_revoked_is_out_at_once(site):
    async def record(kind):
        change = access.Change(at=0, actor="local", kind=kind, subject=site.chat.fake.person(STRANGER), object="member")
        await site.chat.store.write(lambda tx: access.apply(tx, change))

    await site.chat.start()
    await record("grant")
    browser = await site.signed_in(STRANGER)
    assert (await browser.get("/")).status == 200
    await record("revoke")
    assert (await browser.get("/")).status == 401
