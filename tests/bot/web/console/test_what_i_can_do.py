import re
from typing import Literal

import pytest

from handrail.bot.web.console import run_list
from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, OPERATOR

SECOND, MANAGER = 5, 6


@pytest.fixture
def site(app, site):
    @app.task("Wire")
    async def wire(run):
        how = {"quorum": 2, "editable": ["amount"], "escalate_after": 600, "escalate_to": "manager"}
        await run.review("wire", {"amount": 40}, by="finance", **how)

    @app.task("Pick")
    async def pick(run):
        await run.ask("size", "Which size?", Literal["small", "large"], by="finance")

    roles, person = site.chat.settings["roles"], site.chat.fake.person
    roles["finance"] += [person(SECOND), person(COLLEAGUE)]
    roles["manager"] = [person(MANAGER)]
    return site


async def offered(site, person, run="R1", language="en"):
    """The sentence under the open review, and its commands."""
    page = await (await site.signed_in(person)).get(f"/runs/{run}", headers={"Accept-Language": language})
    return page.section("open"), re.findall("<code>(.*?)</code>", page.html)


async def check(site, person, sentence, verbs, run="R1"):
    text, commands = await offered(site, person, run)
    assert sentence in text and [command.split()[0] for command in commands] == verbs.split()
    assert ("edit R1 amount=" in text) == ("reject" in verbs)


async def test_an_open_review_says_what_each_person_can_do_now(site):
    chat, person = site.chat, site.chat.fake.person
    [review] = (await site.run("wire", by=COLLEAGUE)).reviews
    await check(site, COLLEAGUE, "someone else must decide. To withdraw", "close")
    await check(site, OPERATOR, "You cannot decide this. It is for finance.", "")
    await check(site, FINANCE, "You can decide this.", "approve reject changes")
    await chat.runtime.approve("R1", review.id, actor=person(FINANCE))
    await check(site, FINANCE, "You have approved this", "reject changes")
    chat.clock.advance(600)
    while not (await chat.settle("R1")).reviews[0].escalated:
        pass
    await check(site, MANAGER, "You can decide this.", "approve reject changes")
    assert (await (await site.signed_in(MANAGER)).get("/?show=me")).runs == ["R1"]
    await chat.runtime.stop("R1", actor=person(COLLEAGUE))
    await chat.settle("R1")
    await check(site, SECOND, "while the run is stopped", "")
    for reader, may_resume in {SECOND: False, COLLEAGUE: True}.items():
        standing = (await (await site.signed_in(reader)).get("/runs/R1")).section("standing")
        assert ("resume R1" in (standing or "")) == may_resume
    await chat.say("takeover R1", person=OPERATOR)
    await chat.settle("R1")
    await check(site, SECOND, "while the run is with the operators", "")
    await check(site, COLLEAGUE, "someone else must decide.", "")


@pytest.mark.slow
@pytest.mark.parametrize("language", ["en", "zh"])
async def test_the_chat_takes_each_command_that_the_page_gives(site, language):
    for number, state in enumerate(["approved", "rejected", "changes"]):
        run = (await site.run("refund", order=state)).id
        await site.chat.say(f"review {run}", person=FINANCE)
        _, commands = await offered(site, FINANCE, run, language)
        await site.chat.say(re.sub("‹.*›", "too much", commands[number]), person=FINANCE)
        assert (await site.chat.settle(run)).reviews[0].state == state


async def test_waiting_for_me_has_what_i_can_act_on_oldest_first_with_the_true_count(site, monkeypatch):
    monkeypatch.setattr(run_list, "PAGE_SIZE", 2)
    monkeypatch.setattr(run_list, "MINE_ON_TOP", 1)
    for task, by in [("wire", MEMBER), ("pick", MEMBER), ("refund", FINANCE), ("refund", MEMBER), ("refund", MEMBER)]:
        await site.run(task, by=by)
        site.chat.clock.advance(1)
    await site.chat.say("takeover R4", person=OPERATOR)
    await site.chat.settle("R4")
    reviewer, requester, operator = [await site.signed_in(person) for person in (FINANCE, MEMBER, OPERATOR)]
    first = await reviewer.get("/?show=me")
    assert first.runs == ["R1", "R2"] and "Waiting for me <b>3</b>" in " ".join(first.html.split())
    assert (await reviewer.get(*first.links(r"runs=\d"))).runs == ["R5"]
    assert re.fullmatch("Waiting for me R1 .* See all 3 →", (await reviewer.get("/")).section("mine"))
    assert (await operator.get("/?show=me")).runs == ["R4"]
    assert "Nothing is waiting for you" in (await requester.get("/?show=me")).section("runs")
    asked, watching = [(await each.get("/runs/R2")).section("standing") for each in (reviewer, requester)]
    assert "small large" in watching and "answer R2" in asked and "answer R2" not in watching
