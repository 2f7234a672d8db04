"""`run.retitle`."""

from tests.support.teams import texts


async def test_a_new_title_is_everywhere_once_and_the_old_ones_still_find_the_run(app, chat):
    @app.task("Import apples")
    async def load(run):
        await run.retitle("Import  pears\n")
        await run.wait_for("go")
        await run.retitle("Import plums " + "x" * 300)
        await run.wait_for("end")

    [card] = await chat.say("run load")
    assert "Import pears" in card.text
    await chat.runtime.signal("R1", "go")
    await chat.settle()
    await chat.crash()
    await chat.runtime.signal("R1", "end")
    await chat.settle()
    goal = (await chat.status()).goal
    assert (goal[:13], len(goal), goal[-1]) == ("Import plums ", 200, "…") and "Import plums" in card.text
    renamed = [event.detail["was"] async for event in chat.runtime.history("R1") if event.kind == "retitled"]
    assert renamed == ["Import apples", "Import pears"]
    assert "renamed from “Import apples” to “Import pears”" in texts(await chat.say("history R1"))
    for word in ("apples", "pears", "plums"):
        assert "R1 · Import plums" in texts(await chat.say(f"find {word}"))


async def test_a_new_round_starts_from_its_own_goal(app, runtime):
    @app.task("Page {page}")
    async def crawl(run, page: int = 1):
        if page == 1:
            await run.retitle("The first page")
            await run.next_round(page=2)
        await run.wait_for("more")

    assert (await runtime.wait(await runtime.start("crawl"))).goal == "Page 2"
