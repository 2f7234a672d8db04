import asyncio

import pytest

from handrail import File, Run, Schedule
from handrail.bot.web.console import run_list
from handrail.bot.web.console.language import preferred
from tests.support.agents import Script
from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, OPERATOR
from tests.support.console import MARKUP
from tests.support.fleet import Fleet


async def test_people_see_only_their_runs_in_lists_pages_and_files(site):
    await site.run("refund")
    await site.run("count", by=COLLEAGUE)
    [file, *_] = (await (await site.signed_in(MEMBER)).get("/runs/R1")).links("/files/")
    for person, visible in {MEMBER: ["R1"], FINANCE: ["R1"], COLLEAGUE: ["R2"], OPERATOR: ["R2", "R1"]}.items():
        browser = await site.signed_in(person)
        assert (await browser.get("/")).runs == (await browser.get("/?show=waiting")).runs == visible
        assert (await browser.get("/?show=person")).runs == [run for run in visible if run == "R1"]
        assert f"Waiting <b>{len(visible)}</b>" in " ".join((await browser.get("/")).html.split())
        for path, run in (("/runs/R1", "R1"), ("/runs/R2", "R2"), (file, "R1")):
            assert (await browser.get(path)).status == (200 if run in visible else 404)
        for path in (file.replace("R1", "R2"), file + "x", "/runs/R3", "/runs/x", "/?show=x", "/runs/R" + "9" * 30):
            assert (await browser.get(path)).status == 404
    assert (await site.browser().get(file)).status == 401


async def test_a_review_is_shown_whole_as_text_and_evidence_only_once_there_is_some(site):
    note = MARKUP + "word " * 4000 + "the end"
    status = await site.run("refund", order=MARKUP, note=note)
    browser = await site.signed_in(FINANCE)
    page = await browser.get("/runs/R1")
    assert note in page.section("open") and "order is at version 7" in page.section("open")
    assert MARKUP not in page.html + (await browser.get("/")).html
    assert "script-src 'self';" in page.headers["Content-Security-Policy"]
    assert (page.headers["Cache-Control"], page.headers["Referrer-Policy"]) == ("no-store", "no-referrer")
    assert page.section("evidence") == "Evidence Verified: nothing yet"
    assert "Left (planned): approve, pay, confirm" in page.section("progress")
    await site.chat.runtime.approve("R1", status.reviews[0].id, actor=site.chat.fake.person(FINANCE))
    await site.chat.settle("R1")
    page = await browser.get("/runs/R1")
    assert page.section("open") is None and "Approved by you" in page.section("reviews")
    assert "✓ confirm" in page.section("evidence") and "pay: done → id: re_81" in page.section("outside")
    assert "The task says: Refunded" in page.section("said")
    assert (await browser.get("/?show=completed")).runs == ["R1"] and not (await browser.get("/?show=person")).runs


@pytest.mark.sqlite
async def test_files_are_downloads_and_an_altered_one_is_refused(app, site):
    @app.task("Read")
    async def read(run: Run, document: File) -> None: ...

    [saved] = (await site.run("refund")).files
    await site.run("read", document=await site.chat.runtime.save("a&b #1.svg", "<svg/>"))
    browser = await site.signed_in(MEMBER)
    [given] = (await browser.get("/runs/R2")).links("/files/")
    assert (await browser.get(given)).body == b"<svg/>"
    [link, *_] = (await browser.get("/runs/R1")).links("/files/")
    file = await browser.get(link)
    assert file.body == b"<h1>A-17</h1>" and file.headers["X-Content-Type-Options"] == "nosniff"
    assert file.headers["Content-Disposition"] == "attachment; filename*=UTF-8''%E9%80%80%E6%AC%BE%20form.html"
    stored = site.chat.store.files.path(saved.sha256, saved.name)
    stored.unlink()
    stored.write_text("something else")
    refused = await browser.get(link)
    assert refused.status == 409 and "not as it was saved" in refused.html


async def test_the_takeover_package_is_for_operators(site):
    await site.run("refund")
    await site.chat.say("takeover R1", person=OPERATOR)
    await site.chat.settle("R1")
    operator = await site.signed_in(OPERATOR)
    package = (await operator.get("/runs/R1")).section("package")
    assert all(part in package for part in ("Goal Refund A-17", "Risks", "Remaining options", "Forbidden actions"))
    assert (await operator.get("/?show=person")).runs == ["R1"]
    assert (await (await site.signed_in(MEMBER)).get("/runs/R1")).section("package") is None


@pytest.mark.slow
async def test_a_running_commands_output_is_shown_as_text(app, site):
    @app.task("Build")
    async def build(run: Run) -> None:
        await run.shell("make", ["sh", "-c", "echo '<b>linking'; exec sleep 600"], repeatable=True)

    await site.chat.say("run build")
    while not (await site.chat.runtime.status("R1")).output:
        await asyncio.sleep(0.05)
    page = await (await site.signed_in(MEMBER)).get("/runs/R1")
    assert "Last output of make:" in page.section("said") and "&lt;b&gt;linking" in page.html


async def test_what_a_script_or_a_model_says_is_not_shown_as_verified(app, site):
    @app.task("Ask")
    async def ask(run: Run) -> str:
        return await run.agent("helper", Script("All paid.").agent(), "Is it paid?")

    await site.run("ask")
    await site.report(goal="Deploy", **{"for": site.chat.fake.person(MEMBER)})
    await site.report("/R2/evidence", name="image", value="app:1.4")
    await site.report("/R2/progress", done=3, total=10)
    await site.report("/R2/alive", output="pushing layer 3")
    browser = await site.signed_in(MEMBER)
    agent, script = await browser.get("/runs/R1"), await browser.get("/runs/R2")
    assert "(its claim, not evidence): All paid." in agent.section("said")
    assert agent.section("evidence") == "Evidence Verified: nothing" and "110 tokens" in agent.section("budget")
    assert "Verified: nothing yet image: reported just now, not verified app:1.4" in script.section("evidence")
    assert "Last output: pushing layer 3" in script.section("said") and "3 of 10" in script.section("progress")
    await site.chat.say("takeover R2", person=OPERATOR)
    await site.report("/R2/fail")
    held = await (await site.signed_in(OPERATOR)).get("/runs/R2")
    assert "Reported, not verified: image" in held.section("package")
    assert held.html.count("pushing layer 3") == 1


async def test_a_scheduled_run_and_a_queue_for_a_resource(app, site):
    @app.task("Tidy", schedule=Schedule("@hourly"))
    async def tidy(run: Run) -> None:
        async with run.resource("desktop"):
            await run.ask("sure", "Delete old files?")

    await site.chat.start()
    site.chat.clock.advance(3600)
    while not await site.chat.runtime.runs():
        await site.chat.service.catch_up()
    await site.chat.settle("R1")
    await site.run("tidy")
    browser = await site.signed_in(OPERATOR)
    first, second = await browser.get("/runs/R1"), await browser.get("/runs/R2")
    assert "its schedule" in first.section("heading") and "Scheduled for" in first.section("heading")
    assert "desktop" in first.section("progress") and "Delete old files?" in first.section("standing")
    assert "desktop" in second.section("standing") and "R1" in second.section("standing")
    assert (await browser.get("/?show=person")).runs == ["R1"]


async def test_long_lists_and_timelines_are_paged_with_nothing_lost(site, monkeypatch):
    monkeypatch.setattr(run_list, "PAGE_SIZE", 2)
    for steps in (60, 0, 0):
        await site.run("count", steps=steps)
    browser = await site.signed_in(MEMBER)
    first = await browser.get("/?runs=nonsense")
    second = await browser.get(*first.links(r"runs=\d"))
    assert (first.runs, second.runs) == (["R3", "R2"], ["R1"]) and not second.links("runs=.*#")
    newest = await browser.get("/runs/R1")
    older = await browser.get(*newest.links("timeline="))
    both = newest.section("timeline") + older.section("timeline")
    assert all(both.count(f"step {number} ") == 1 for number in range(60))


async def test_the_language_is_the_browsers_or_else_the_settings(site):
    site.chat.settings["language"] = "zh"
    await site.run("refund")
    browser = await site.signed_in(MEMBER)
    assert "等待中" in (await browser.get("/runs/R1", headers={"Accept-Language": "fr"})).section("heading")
    assert "Waiting" in (await browser.get("/runs/R1", headers={"Accept-Language": "en-GB"})).section("heading")


@pytest.mark.parametrize(
    ("header", "language"),
    [("zh-CN,zh;q=0.9,en;q=0.8", "zh"), ("fr, en;q=0.2, ZH;q=0.5", "zh"), ("zh;q=0", "en"), ("zh;q=x,,;", "en")],
)
def test_preferences_are_weighed(header, language):
    assert preferred(header, "en") == language


async def test_a_run_closed_with_a_payment_in_doubt_is_flagged(app, site, shop):
    @app.task("Pay")
    async def pay(run):
        await run.act("pay", shop.pay, 40)

    shop.faults = ["lose the answer"]
    await site.run("pay")
    await site.chat.runtime.close("R1", "given up", actor=site.chat.fake.person(MEMBER))
    browser = await site.signed_in(MEMBER)
    for path in ("/", "/runs/R1"):
        assert "Closed, with an outcome unknown" in (await browser.get(path)).html


@pytest.mark.slow
async def test_a_partly_rolled_back_run_is_named_so_and_flagged(app, site):
    @app.task("Release")
    async def release(run: Run) -> None:
        await Fleet().release(run, "db", name="migrate", undo=None, undo_check=None)
        await Fleet().release(run, "us")
        await run.undo("no good")

    await site.run("release")
    browser = await site.signed_in(MEMBER)
    page = await browser.get("/runs/R1")
    assert "<title>R1 · Partly rolled back" in page.html and "Reversed:" in page.section("outside")
    assert 'class="badge trouble">Partly rolled back' in (await browser.get("/")).html
