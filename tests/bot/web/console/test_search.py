from datetime import UTC, datetime
from urllib.parse import quote

from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, OPERATOR
from tests.support.console import MARKUP


async def test_the_console_searches_only_the_runs_that_the_visitor_may_see(site):
    site.chat.settings["timezone"] = "Pacific/Kiritimati"
    await site.run("refund", order="ORD-1002")
    await site.run("refund", by=COLLEAGUE, order="ORD-1003", note="杯子破损")
    await site.run("count", by=COLLEAGUE)
    for person, visible in {MEMBER: ["R1"], COLLEAGUE: ["R2"], FINANCE: ["R2", "R1"]}.items():
        page = await (await site.signed_in(person)).get("/?q=refunds")
        assert page.runs == visible and f"Waiting <b>{len(visible)}</b>" in " ".join(page.html.split())
    browser = await site.signed_in(OPERATOR)
    today = datetime.fromtimestamp(site.chat.clock.now() + 14 * 3600, UTC).date()
    searches = {"q=破损": ["R2"], "q=ord-1002&show=person": ["R1"], "q=refund&show=failed": [], "q=&task=count": ["R3"]}
    searches |= {f"task=count&since={today}&until={today}": ["R3"], "until=yesterday": []}
    assert {query: (await browser.get(f"/?{query}")).runs for query in searches} == searches
    page = await browser.get(f"/?q={quote(MARKUP)}&task={quote(MARKUP)}", headers={"Accept-Language": "zh"})
    assert MARKUP not in page.html and "没有符合条件的运行" in page.section("runs") and "+14" in page.html
    assert all("q=" in link for link in page.links("show="))
    page = await browser.get("/?since=today&until=2001-01-01")
    assert page.status == 400 and "ends before it begins" in page.section("problem")
