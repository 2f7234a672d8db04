"""Messages name the people whom they are about, say each thing once, and cannot be misread."""

from decimal import Decimal

import pytest

from handrail.bot.access import directory_keeper
from handrail.bot.delivery import relay
from handrail.bot.delivery.attention import LATELY, LONG_RUN
from handrail.bot.wording.actions import finding
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.names import call_name
from handrail.runtime.calls.arguments import shown
from handrail.testing import Chat
from tests.bot.conversation.test_names import TEAM, known
from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, OPERATOR, chat_fixture
from tests.support.gate import Gate

paced = chat_fixture("slack", paced=True)
ROLES = {"member": ["max"], "finance": ["fay", "finn"], "operator": ["olga"]}


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture(autouse=True)
def tasks(app, monkeypatch, gate):
    monkeypatch.setattr(directory_keeper, "POLL_SECONDS", 0.01)

    @app.task("Refund {amount}")
    async def refund(run, amount: Decimal = Decimal(400), pause: float = 0):
        if pause:
            await run.sleep("pause", pause)
        approval = await run.review("approve", {"amount": amount}, by="finance", editable=["amount"], expires=7200)
        await run.retitle(f"Refund {approval.content['amount']}")

    @app.task("Paint")
    async def paint(run, by: str = "requester"):
        await run.ask("blue", "Blue?", bool, by=by)
        await run.sleep("dry", 3600)

    @app.task("Migrate")
    async def migrate(run):
        await run.hand_over("the schema differs")

    @app.task("Work")
    async def work(run):
        await run.step("work", gate)


def in_group(chat):
    for person in TEAM:
        chat.fake.join(chat.group, person)
    return {"chat": chat.group, "mention": True}


async def until_settled(chat, doing):
    async def settling():
        await doing
        await chat.settle("R1")

    return await chat.posts_after(settling())


async def test_a_question_names_who_is_asked_and_then_says_once_who_answered(slack):
    here = in_group(slack)
    await known(slack, TEAM)
    card, question = await slack.run("paint by=finance", **here)
    assert "Waiting for an answer from José García (finance): Blue?" in card.text
    assert "It is for José García (finance) to answer." in question.text
    [refusal] = await slack.press(question, "Yes", person=COLLEAGUE)
    assert "That question is for José García (finance)" in refusal.text
    _, second = await slack.run("paint", **here)
    assert await slack.press(second, "No") == []
    await slack.settle("R2")
    assert [post.text for post in slack.fake.posts if "has its" in post.text] == [
        "Blue?\n\nR2 has its answer: No (from Alice Chen)"
    ]


async def test_an_answer_to_a_question_that_is_out_of_view_is_confirmed(slack):
    await slack.run("paint")
    await slack.say("status R1")
    [confirmation] = await until_settled(slack, slack.say("answer R1 yes"))
    assert confirmation.text == "R1 has its answer: yes (from you)"


async def test_a_question_gets_a_name_that_came_late(telegram):
    _, question = await telegram.run("paint", **in_group(telegram))
    telegram.clock.advance(1)
    telegram.fake.set_profile(MEMBER, "Alice Fox")
    await telegram.say("whoami")
    assert ("Alice Fox, this needs your answer." in question.text, question.buttons) == (True, ["Yes", "No"])


async def test_a_message_in_the_requesters_thread_mentions_them_only_if_they_have_looked_away(slack):
    card, *_ = await slack.run("migrate", **in_group(slack))
    await slack.say("claim", person=OPERATOR, reply_to=card)
    slack.clock.advance(LATELY)
    [first] = await slack.say("tell R1 which schema?", person=OPERATOR, reply_to=card)
    [second] = await slack.say("tell R1 old or new?", person=OPERATOR, reply_to=card)
    assert (slack.fake.person(MEMBER) in first.notified, "which schema?" in first.text) == (True, True)
    assert (bool(second.notified), "can read that here" in second.text) == (False, True)
    elsewhere = await slack.say("tell R1 or both?", person=OPERATOR, **in_group(slack))
    assert ["or both?" in post.text for post in elsewhere if post.thread == card.thread] == [True]


async def test_a_line_of_messages_mentions_its_reader_again_after_a_while(app):
    async with Chat(app, roles=ROLES) as chat:
        await chat.say("run migrate", person="max")
        await chat.say("claim R1", person="olga")
        mentioned = []
        for _ in range(4):
            await chat.advance(LATELY * 0.6)
            [post] = await chat.say("tell R1 any luck?", person="max")
            mentioned.append(post.mentions)
    assert mentioned == [[], ["olga"], [], ["olga"]]


async def test_a_requester_in_private_is_spoken_to_and_offered_no_claim(app):
    async with Chat(app, roles=ROLES) as chat:
        posts = await chat.say("run migrate", person="max", private=True)
        assert [post.private_to for post in posts if "Claim" in post.buttons] == ["olga"]
        [told] = [post for post in await chat.say("claim R1", person="olga", private=True) if post.private_to == "max"]
    assert "What you write here is passed to test:olga." in told.text


@pytest.mark.parametrize(("pause", "notes"), [(0, 0), (LONG_RUN, 1)])
async def test_a_review_that_went_elsewhere_is_announced_unless_the_card_has_just_said_so(app, pause, notes):
    async with Chat(app, roles=ROLES) as chat:
        await chat.say(f"run refund pause={pause}", person="max", private=True)
        await chat.advance(pause)
    card, *rest = [post for post in chat.posts if post.private_to == "max"]
    assert ("Waiting for test:fay or test:finn" in card.text, len(rest)) == (True, notes)


async def test_a_rejection_mentions_the_requester_once_and_the_ending_follows(slack):
    card, review = await slack.run("refund", **in_group(slack))
    rejection, ending = await until_settled(slack, slack.say("reject R1 a duplicate", person=FINANCE, reply_to=review))
    assert "a duplicate" in rejection.text and rejection.text.endswith("this was not approved.")
    assert "Closed" in card.text and "Closed" in ending.text and not ending.pings


async def test_the_test_chat_keeps_the_posts_that_tests_count(app):
    async with Chat(app, roles=ROLES) as chat:
        await chat.say("run paint")
        assert len(await chat.press("Yes")) == 1


async def test_a_new_card_is_held_back_but_an_answer_is_not(paced, gate, monkeypatch):
    monkeypatch.setattr(relay, "NEW_CARD_SECONDS", 4)
    await paced.send("run work")
    await gate.reached.wait()
    await paced.send("whoami")
    assert [await paced.fake.post_with("You are")] == paced.fake.posts
    gate.open()
    await paced.runtime.wait("R1")
    await paced.service.catch_up()
    assert sum("Completed" in post.text for post in paced.fake.posts) == 1


async def test_the_card_of_a_quiet_run_comes_though_the_clock_stands_still(paced, gate):
    await paced.send("run work")
    assert "Stop" in (await paced.fake.post_with("R1 · Work")).buttons
    gate.open()


async def test_an_edited_amount_heads_the_review_until_the_run_is_retitled(app):
    async with Chat(app, roles=ROLES) as chat:
        card, _ = await chat.say("run refund", person="max")
        [version] = await chat.say("edit R1 amount=40", person="fay")
        assert version.text.startswith("📝 R1 · Edited: amount is now 40\n")
        edit = "In the review, test:fay changed amount from 400 to 40."
        assert edit in card.text
        [package] = [post for post in await chat.say("takeover R1 it is urgent", person="max") if "Inputs" in post.text]
        assert edit in package.text
        await chat.say("handback R1", person="olga")
        await chat.press("Approve", version, person="finn")
    assert version.text.startswith("👍 R1 · Refund 40\n")


async def test_an_expired_review_says_so_and_asks_nothing_of_the_requester(app):
    async with Chat(app, roles=ROLES) as chat:
        await chat.say("run refund", person="max")
        [closed] = await chat.advance(7200)
    assert closed.text.endswith("The review expired before it was approved.\n\ntest:max, this has ended.")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([{"order": "1002", "amount": "40", "note": ""}], "pay (order: 1002, amount: 40)"),
        (["eu", {"to": {"name": "Ann"}}, 3], "pay (eu, to: [name: Ann], 3)"),
        ([{"order": 7, "note": "x" * 300}], "pay (order: 7…)"),
        (['{"not json'], 'pay ({"not json)'),
    ],
)
def test_an_actions_arguments_are_not_shown_as_json(arguments, expected):
    assert call_name(Words("en", 0), "pay", shown(arguments)) == expected


def test_a_receipt_is_not_shown_as_json():
    receipts = [{"id": "RF-1"}, {"id": "RF-1", "card": {"last": 42}}, {"rows": 3}]
    assert [finding(Words("en", 0), each, 80) for each in receipts] == ["RF-1", "id: RF-1, card: [last: 42]", "rows: 3"]
