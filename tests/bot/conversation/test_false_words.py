"""A reply is about what was asked, and promises nothing that is not stored."""

import pytest

from handrail.testing import Chat
from tests.support.chats import MEMBER, OPERATOR, STRANGER
from tests.support.teams import ROLES, texts


@pytest.fixture
async def desk(app, shop):
    @app.task("Refund order {order}")
    async def refund(run, order: int, customer: str = "", waits: bool = False):
        await run.act("pay", shop.pay, order)
        if waits:
            await run.wait_for("go")

    @app.task("Roll out")
    async def rollout(run):
        await run.act("deploy", shop.pay, "eu")
        await run.sleep("soak", 60)
        await run.act("deploy", shop.pay, "us")

    @app.task("Import")
    async def broken(run):
        raise ValueError("HTTP 503")

    async with Chat(app, roles=ROLES) as chat:
        yield chat


async def reply(chat, words, person="bob"):
    [post] = await chat.say(words, person=person)
    return post


@pytest.mark.parametrize(
    ("question", "missing"),
    [
        ("is order 1002 refunded?", "1002"),
        ("is order 100 refunded?", "100"),
        ("status of order 7?", "7"),
        ("what about 1002?", "1002"),
        ("is the refund of 1002 done?", "1002"),
        ("1002号订单退了吗", "1002"),
        ("did the refund for li@example.org go through?", "li@example.org"),
        ("订单 1002 退了吗？", "1002"),
        ("订单１００２退款完成了吗", "1002"),
    ],
)
async def test_an_identifier_that_the_run_lacks_rules_it_out(desk, question, missing):
    await desk.say("run refund order=1001 customer=wu@example.org", person="bob")
    answer = (await reply(desk, question)).text
    assert missing in answer and "R1" not in answer


@pytest.mark.parametrize(
    "question",
    [
        "is order 1001 refunded?",
        "is #1,001 done?",
        "is wu@example.org refunded?",
        "is it done after 120 seconds?",
        "is order-1001 done?",
        "is it done? it's been 1.5 hours",
        "will it be done by 12/31?",
    ],
)
async def test_one_that_it_has_does_not_nor_does_a_count(desk, question):
    await desk.say("run refund order=1001 customer=wu@example.org", person="bob")
    assert "R1 · Refund order 1001" in (await reply(desk, question)).text


async def test_a_number_in_its_error_is_one_that_it_has(desk):
    await desk.say("run broken", person="bob")
    assert "R1 · Import" in (await reply(desk, "why did it fail with 503?")).text


@pytest.mark.parametrize("words", ["please stop the deploy, we are seeing 500 errors", "停止部署，线上报 500 了"])
async def test_a_number_in_the_reason_for_a_stop_rules_nothing_out(desk, words):
    await desk.say("run rollout", person="bob")
    assert {"Stop", "停止"} & set((await reply(desk, words)).buttons)


async def test_a_question_that_begins_with_a_commands_word_is_answered(desk):
    await desk.say("run rollout", person="bob")
    assert "R1 · Roll out" in (await reply(desk, "release status")).text


async def test_another_orders_run_is_not_offered_for_stopping(desk):
    await desk.say("run refund order=1001 waits=yes", person="bob")
    answer = await reply(desk, "please stop the refund of order 1002")
    assert ("1002" in answer.text, answer.buttons, (await desk.status()).state) == (True, ["Runs"], "waiting")


@pytest.mark.parametrize("words", ["notify the customer when R1 is done", "给订单 1020 退 30 元"])
async def test_what_was_not_acted_on_comes_with_no_promise(desk, words):
    await desk.say("run refund order=1001 waits=yes", person="bob")
    answer = (await reply(desk, words, person="ann")).text
    assert not any(promise in answer for promise in ("I will", "我会", "会在", "会把"))


@pytest.mark.parametrize(
    "words", ["please roll back", "roll it back now", "revert the rollout", "请回滚", "恢复到上一个版本"]
)
async def test_a_roll_back_is_never_read_as_a_resume(desk, shop, words):
    await desk.say("run rollout", person="bob")
    await desk.say("stop", person="bob")
    answer = await reply(desk, words)
    await desk.advance(60)
    assert (answer.buttons, shop.paid) == ([], ["eu"])
    assert "cannot roll anything back" in answer.text or "回滚" in answer.text


async def test_each_run_is_listed_once(desk):
    await desk.say("run broken", person="bob")
    await desk.say("run rollout", person="bob")
    await desk.say("stop R2", person="bob")
    answer = texts(await desk.say("why did it fail?", person="bob"))
    assert (answer.count("R1 ·"), answer.count("R2 ·") <= 1) == (1, True)


@pytest.mark.parametrize(
    ("words", "usage"),
    [
        ("grant token:ci operator", "After “grant”, name one person"),
        ("revoke ann finance", "After “revoke”, name one person"),
        ("resolve R1 pay", "resolve"),
    ],
)
async def test_a_malformed_command_gets_its_usage(desk, words, usage):
    await desk.say("run refund order=1001 waits=yes", person="olga")
    answer = (await reply(desk, words, person="olga")).text
    assert usage in answer and "Refund order" not in answer


async def test_membership_that_is_granted_outlasts_the_role_that_implied_it(chat):
    person = chat.fake.person(STRANGER)
    for command in (f"grant {person} finance", f"grant {person} member", f"revoke {person} finance"):
        await chat.say(command, person=OPERATOR)
    await chat.restart()
    assert chat.service.people.roles_of(person) == {"member"}


@pytest.fixture
def desk_channel(app, chat):
    @app.task("Refund")
    async def refund(run):
        await run.wait_for("go")

    chat.settings["channels"] = {"operator": chat.group}
    return chat.group


def shown_in(chat, place):
    return [version for post in chat.fake.posts if post.chat == place for version in post.versions]


async def test_the_operators_are_said_to_be_told_only_once_they_are(chat, desk_channel):
    await chat.run("refund")
    chat.fake.fail("hang", times=None, chat=desk_channel)
    await chat.send("takeover")
    told = await chat.fake.post_with("I am passing it to the operators", chat.fake.dm(MEMBER))
    assert "have been told" not in told.text
    chat.fake.heal()
    while "The operators have been told" not in told.text:
        chat.clock.advance(1)
        await chat.service.catch_up(chat.fake.dm(MEMBER))
    assert any("R1 needs an operator" in text for text in shown_in(chat, desk_channel))
    assert await chat.service.health() == ([], 0)


async def test_a_package_that_cannot_be_delivered_goes_to_each_operator_and_fails_the_health_check(chat, desk_channel):
    await chat.run("refund")
    await chat.say("whoami", person=OPERATOR)
    chat.fake.remove_chat(desk_channel)
    await chat.say("takeover")
    await chat.settle("R1")
    requester, operator = ("\n".join(shown_in(chat, chat.fake.dm(who))) for who in (MEMBER, OPERATOR))
    assert "have been told" not in requester and "I could not reach the operators" in requester
    assert "R1 needs an operator" in operator and "Forbidden actions" in operator
    [problem], _ = await chat.service.health()
    assert "The takeover package of R1 could not be delivered" in problem
    await chat.say("It is urgent")
    assert "Passed to the operators" in shown_in(chat, chat.fake.dm(MEMBER))[-1]
    assert "It is urgent" in "\n".join(shown_in(chat, chat.fake.dm(OPERATOR)))
    await chat.say("claim R1", person=OPERATOR)
    assert (await chat.service.health())[0] == []


@pytest.mark.parametrize("words", ["please roll back", "revert the rollout"])
async def test_a_roll_back_of_a_run_that_is_going_offers_to_stop_it(desk, words):
    await desk.say("run rollout", person="bob")
    assert "I cannot roll anything back" in (await reply(desk, words)).text
    await desk.press("Stop", person="bob")
    assert (await desk.status()).state == "stopped"
