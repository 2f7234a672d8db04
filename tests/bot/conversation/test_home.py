"""Slack's App Home, through the real SDK."""

import pytest

from handrail.bot.conversation.home import keeper
from tests.support.chats import COLLEAGUE, FINANCE, GUEST, MEMBER, OPERATOR, OTHER_GUEST, STRANGER, chat_fixture

paced_slack = chat_fixture("slack", paced=True)

RELEASED_SCOPES = [
    *("app_mentions:read", "channels:history", "chat:write", "chat:write.public", "commands", "files:read"),
    *("files:write", "groups:history", "im:history", "im:write", "mpim:history"),
]


@pytest.fixture(autouse=True)
def tasks(app):
    @app.task("Refund order {order}")
    async def refund(run, order: str):
        """Gives the money back."""
        await run.review("approve", {"amount": 40}, by="finance")

    @app.task("Close the books", started_by="finance")
    async def books(run, year: int):
        await run.wait_for("go")


async def visit(chat, person=MEMBER, **how):
    await chat.start()
    await chat.fake.acknowledged(await chat.fake.open_home(person, **how))
    await chat.service.catch_up()
    return chat.fake.homes.get(chat.fake.person(person))


def published(chat):
    return [call.outcome for call in chat.fake.calls_to("views.publish")]


async def test_each_person_sees_their_own_waits_and_runs_and_a_button_for_each_task_they_may_start(slack):
    await slack.run("refund order='<!channel> *7*'")
    mine, theirs, reviewers = [await visit(slack, person) for person in (MEMBER, COLLEAGUE, FINANCE)]
    waiting, _, own = mine.text.partition("Your runs")
    assert "Nothing is waiting for you." in waiting and "R1 · Refund order <!channel> *7*" in own
    assert ("R1" in theirs.text, theirs.buttons, "Only for finance." in theirs.text) == (False, ["refund"], True)
    assert "R1 · Refund order" in reviewers.text.partition("Your runs")[0] and "Gives the money back." in mine.text
    assert (reviewers.buttons, mine.pings) == (["Review R1", "refund", "books"], [])
    assert await visit(slack, OPERATOR, tab="messages") is None


async def test_a_guest_sees_their_own_requests_and_nothing_of_the_staffs(slack):
    slack.admit_guests()
    await slack.run("refund order=7")
    await slack.say("I need a human", person=GUEST)
    await slack.settle("R2")
    home, others = await visit(slack, GUEST), await visit(slack, OTHER_GUEST)
    assert (home.buttons, others.buttons) == (["Show R2"], [])
    assert "waiting for a person" in home.text and "R2" not in others.text
    assert not any(word in (home.text + others.text).lower() for word in ("refund", "books", "access", "operator"))
    [shown] = await slack.press(home, "Show R2", person=GUEST)
    assert "waiting for a person" in shown.text


async def test_a_tasks_button_opens_its_form_and_the_run_is_in_the_private_chat_and_the_home(slack):
    home = await visit(slack)
    assert await slack.press(home, "refund") == []
    await slack.submit(slack.modal(), {"order": "7"})
    status = await slack.settle("R1")
    assert status.chat == slack.fake.dm(MEMBER) and "R1 · Refund order 7" in home.text


async def test_a_submission_that_follows_its_modal_at_once_is_still_checked(slack):
    await slack.fake.press(await visit(slack, FINANCE), "books", person=FINANCE)
    modal = await slack.fake.until(lambda: slack.modal(FINANCE))
    await slack.submit(modal, {"year": "last"})
    assert (modal.is_open, list(modal.errors)) == (True, ["year"])


async def test_a_review_is_shown_in_private_before_it_is_approved_and_then_leaves_every_home(slack):
    await slack.run("refund order=7", chat=slack.group, mention=True)
    requesters, home = await visit(slack), await visit(slack, FINANCE)
    [card] = await slack.press(home, "Review R1", person=FINANCE)
    assert (card.chat, "amount: 40" in card.text) == (slack.fake.dm(FINANCE), True)
    await slack.press(card, "Approve", person=FINANCE)
    await slack.settle("R1")
    assert "Nothing is waiting for you." in home.text and "Review R1" not in home.buttons
    assert "Completed" in requesters.text


async def test_a_review_that_was_decided_elsewhere_a_day_later_leaves_the_home(slack):
    await slack.start()
    await slack.settle(run := await slack.runtime.start("refund", {"order": "7"}, actor=slack.fake.person(MEMBER)))
    home = await visit(slack, FINANCE)
    slack.clock.advance(86_400)
    [wait] = (await slack.settle(run)).waiting_for
    assert len(home.versions) == 1, "the passing of time is no reason to publish"
    await slack.runtime.reject(run, "no", version=wait.review.id, actor=slack.fake.person(FINANCE))
    await slack.settle(run)
    assert "R1" not in home.text


async def test_a_stranger_can_ask_for_access_and_the_home_follows_their_roles(slack):
    home = await visit(slack, STRANGER)
    assert slack.fake.person(STRANGER) in home.text and "refund" not in home.text
    posts = await slack.press(home, "Ask for access", person=STRANGER)
    assert {post.chat for post in posts} == {slack.fake.dm(STRANGER), slack.fake.dm(OPERATOR)}
    await slack.say(f"grant {slack.fake.person(STRANGER)} member", person=OPERATOR)
    assert home.buttons == ["refund"]
    await slack.say(f"revoke {slack.fake.person(STRANGER)}", person=OPERATOR)
    assert home.buttons == ["Ask for access"]


async def test_it_is_in_the_language_of_the_private_chat(slack):
    await slack.say("任务")
    home = await visit(slack)
    assert "没有等你处理的事。" in home.text and "仅限 finance。" in home.text


async def test_a_crowded_home_fits_and_says_what_it_leaves_out(slack, app):
    async def chore(run): ...

    for number in range(120):
        chore.__name__ = f"chore{number}"
        app.task(f"Chore {number}")(chore)
    await slack.start()
    for person, task, inputs in [(MEMBER, "refund", {"order": "7"}), (FINANCE, "books", {"year": 2026})] * 12:
        await slack.runtime.wait(await slack.runtime.start(task, inputs, actor=slack.fake.person(person)))
    home = await visit(slack, FINANCE)
    assert all(text in home.text for text in ("12 need you", "And 2 more.", "Older ones are not", "And 62 more."))


async def test_a_failing_home_holds_up_no_answer_and_is_shown_later(slack):
    slack.fake.fail("hang", methods=["views.publish"])
    await slack.start()
    await slack.fake.acknowledged(await slack.fake.open_home())
    await slack.fake.until(lambda: published(slack) == ["hang"])
    await slack.send("whoami")
    await slack.fake.post_with("You are")
    slack.fake.heal()
    await slack.service.catch_up()
    assert await visit(slack, FINANCE) is None
    slack.clock.advance(keeper.PAUSE_AFTER_A_FAILURE)
    await slack.service.catch_up()
    assert published(slack) == ["hang", "ok", "ok"]


async def test_a_crowd_of_visitors_is_served_within_the_rate(paced_slack):
    for person in range(100, 130):
        await visit(paced_slack, person)
    assert len(published(paced_slack)) == 20
    for _ in range(10):
        paced_slack.clock.advance(1)
        await paced_slack.service.catch_up()
    assert published(paced_slack) == ["ok"] * 30


async def test_an_app_made_from_the_released_manifest_still_works(slack, caplog):
    slack.fake.scopes, slack.fake.has_home_tab = RELEASED_SCOPES, False
    slack.fake.set_profile(FINANCE, "Fay")
    [card] = [post for post in await slack.run("refund order=7") if "Approve" in post.buttons]
    await slack.press(card, "Approve", person=FINANCE)
    assert (await slack.settle("R1")).state == "completed" and slack.fake.person(FINANCE) in card.text
    lookups = await slack.fake.until(
        lambda: [call.outcome for call in slack.fake.calls_to("users.info") if call.outcome]
    )
    assert (lookups, published(slack)) == (["missing_scope"], [])
    assert [record.message for record in caplog.records if record.levelname in ("WARNING", "ERROR")] == []
