"""What someone with no role can do and see. tests/system/properties/test_guests.py searches for leaks."""

from typing import Literal

import pytest

from handrail.bot.conversation.guests.values import value_in
from handrail.runtime.errors import ControlRefused, NotAllowed
from handrail.runtime.values.shapes import Shape
from handrail.storage.records.runs import State
from tests.support.chats import FINANCE, GUEST, MEMBER, OPERATOR, OTHER_GUEST


@pytest.fixture
def paid(app):
    paid = []

    @app.task("Support request", default=True, guests=True)
    async def support(run, text: str):
        order = await run.ask("order", "Which order is it?", int)
        await run.retitle(f"Refund on order {order}")
        if order == 13:
            raise ValueError("INTERNAL: no such ledger")
        if order == 2:
            await run.act("voucher", lambda action: paid.append("voucher"))
        await run.review("approve", {"note": "INTERNAL: serial refunder"}, by="finance")
        await run.act("pay", lambda action: paid.append(order))
        return "We have refunded 40."

    @app.task("Return {order}", guests=True, unique="{order}")
    async def send_back(run, order: int):
        how = await run.ask("how", "By post or in the shop?", Literal["post", "shop"])
        await run.review("confirm", {"how": how}, by="requester")

    @app.task("Deploy")
    async def deploy(run): ...

    return paid


async def heard(chat, doing, guest=GUEST):
    """What is posted in the guest's chat, by the time that every run has come to rest."""

    async def settled():
        await doing
        for run in await chat.runtime.runs():
            await chat.settle(run.id)

    await chat.start()
    return [post for post in await chat.posts_after(settled()) if post.chat == chat.fake.dm(guest)]


async def write(chat, text, guest=GUEST, **how):
    return await heard(chat, chat.say(text, person=guest, **how), guest)


async def reply_to(chat, text, guest=GUEST):
    [post] = await write(chat, text, guest)
    return post.text


async def ask_for_a_refund(chat, order):
    chat.admit_guests()
    assert "Which order is it?" in await reply_to(chat, "My mug arrived broken")
    [card] = await write(chat, str(order))
    return card


async def test_a_guest_is_refunded_and_sees_only_the_title_the_state_and_the_result(chat, paid):
    card = await ask_for_a_refund(chat, 1001)
    assert card.text.split("\n\n") == ["R1 · Refund on order 1001", "We are checking."]
    assert await reply_to(chat, "where is it?") == card.text
    [added] = await write(chat, "", files={"mug.jpg": b"shards"})
    assert "No person has read it yet" in added.text
    assert await write(chat, "It was a gift") == []
    review = await chat.fake.post_with("serial refunder")
    assert f"guest {chat.fake.person(GUEST)}" in review.text.replace("guest, ", "guest ")
    [result] = await heard(chat, chat.press(review, "Approve", person=FINANCE))
    _, refunded, left_over, _ = result.text.split("\n\n")
    assert (refunded, paid) == ("We have refunded 40.", [1001])
    assert left_over.endswith("not passed to a person:\n• It was a gift") and "Talk to a person" in result.buttons
    assert "This is finished." in card.text


async def test_another_task_or_run_looks_like_one_that_does_not_exist(chat, paid):
    await ask_for_a_refund(chat, 1001)
    for real, unreal in [("run deploy", "run nothing"), ("status R1", "status R9"), ("stop R1", "stop R9")]:
        assert await reply_to(chat, real, OTHER_GUEST) == await reply_to(chat, unreal, OTHER_GUEST)
    for command in ("approve R1", "history R1", "console", "resolve R1 pay done", "rewind R1"):
        assert "I cannot do that here" in await reply_to(chat, command)
    guest = chat.fake.person(GUEST)
    for control in ("resume", "rewind", "close", "fork", "recheck", "claim"):
        with pytest.raises(NotAllowed):
            await getattr(chat.runtime, control)("R1", actor=guest)
    with pytest.raises(NotAllowed):
        await chat.runtime.start("deploy", actor=guest)
    assert [run.state for run in await chat.runtime.runs()] == [State.WAITING]


@pytest.mark.slow
async def test_a_run_that_fails_goes_to_the_operators_and_the_guest_is_told_where_they_stand(chat, paid):
    card = await ask_for_a_refund(chat, 13)
    assert "This is waiting for a person. You are next." in card.text
    assert "no such ledger" in (await chat.fake.post_with("no such ledger", chat.group)).text
    chat.clock.advance(1)
    [second] = await write(chat, "转人工，杯子碎了", OTHER_GUEST)
    assert "你前面还有 1 个请求" in second.text
    assert await write(chat, "Did you get it?") == []
    await chat.fake.post_with("Did you get it?", chat.group)
    assert "is passed on, and there is no reply yet" in card.text
    assert "Nothing is cancelled until a person does it" in await reply_to(chat, "cancel")
    assert await heard(chat, chat.say("claim R1", person=OPERATOR, chat=chat.group, mention=True)) == []
    assert "A person is looking at it." in card.text
    [ending] = await heard(chat, chat.say("close R1 fraud", person=OPERATOR, chat=chat.group, mention=True))
    assert (ending.text.split("\n\n")[1:], list(ending.buttons)) == (["This request is closed."], ["Talk to a person"])


@pytest.mark.parametrize(
    ("order", "state", "words"), [(1, State.CLOSED, "Cancelled, as you asked."), (2, State.HELD, "not cancelled")]
)
async def test_a_cancellation_needs_an_operator_once_an_action_has_been_sent(chat, paid, order, state, words):
    card = await ask_for_a_refund(chat, order)
    assert "I have not cancelled it yet" in await reply_to(chat, "please cancel my order")
    [told] = await heard(chat, chat.press(card, "Cancel request", person=GUEST))
    assert (words in told.text, (await chat.runtime.status("R1")).state) == (True, state)


async def test_a_form_a_choice_a_repeat_and_a_review_that_was_meant_for_the_requester(telegram, paid):
    chat = telegram
    chat.admit_guests()
    [menu] = await write(chat, "/start")
    assert list(menu.buttons) == ["Return …", "Talk to a person"]
    await chat.press(menu, "Return …", person=GUEST)
    [question] = await write(chat, "7")
    repeat = await reply_to(chat, "run send_back 7", OTHER_GUEST)
    assert "already a request" in repeat and "R1" not in repeat
    await heard(chat, chat.press(question, "post", person=GUEST))
    [wait] = (await chat.runtime.status("R1")).waiting_for
    assert (wait.review.role, list(question.buttons)) == ("operator", [])
    with pytest.raises(ControlRefused):
        await chat.runtime.approve("R1", wait.review.id, actor=chat.fake.person(GUEST))


async def test_nobody_is_a_guest_without_the_setting_or_outside_a_private_chat(chat, paid):
    refusal = await chat.ask("My mug arrived broken", person=GUEST)
    await chat.stop()
    chat.admit_guests()
    in_a_group = await chat.ask("My mug arrived broken", person=OTHER_GUEST, chat=chat.group, mention=True)
    assert refusal.replace(chat.fake.person(GUEST), chat.fake.person(OTHER_GUEST)) == in_a_group
    assert await chat.runtime.runs() == []
    await chat.run("support text=hello", person=MEMBER)
    assert (await chat.runtime.status("R1")).chat == chat.fake.dm(MEMBER)


def test_a_number_is_taken_from_a_sentence_only_if_the_sentence_says_no_more():
    def read(text):
        return value_in(Shape(kind="integer"), "Which order is it? 是哪个订单？", text)

    for text in ("order #1001", "It's 1001.", "1001 I think", "order no. 1001, thanks", "订单号是1001", "＃１００１"):
        assert read(text) == "1001"
    for text in ("I paid 40", "my other order 1005 never came", "not 1001", "no, 1001", "1001 or 1002", "A-1001", "-5"):
        assert read(text) == text
    assert value_in(Shape(kind="choice", choices=(1001, 1002)), "Which order?", "order #1002") == "1002"


@pytest.mark.slow
async def test_words_that_are_no_answer_are_kept_and_each_reaches_an_operator_once(slack, paid):
    chat = slack
    chat.admit_guests()
    del chat.settings["channels"]
    await write(chat, "", files={"mug.jpg": b"shards"})
    assert "I still need this" in await reply_to(chat, "My mug arrived broken")
    assert await write(chat, "It was a gift") == await write(chat, "ok, thank you so much!") == []
    assert "I still need this" in await reply_to(chat, "I paid 40")
    assert "waiting for a person" in await reply_to(chat, "it's order #13")
    await write(chat, "Did you get it?")
    theirs = [post for post in chat.fake.posts if post.chat == chat.fake.dm(OPERATOR)]
    for words in ("📎 mug.jpg", "My mug arrived broken", "It was a gift", "I paid 40", "Did you get it?"):
        assert sum(post.text.startswith("💬") and words in post.text for post in theirs) == 1
    await heard(chat, chat.say("close R1", person=OPERATOR))
    assert await write(chat, "ok 👍") == []
    assert "R2 · Support request" in await reply_to(chat, "still not arrived")


@pytest.mark.slow
async def test_a_case_from_a_form_takes_four_messages_and_a_form_gives_way_to_a_person(telegram, app, paid):
    @app.task("Exchange {order}", guests=True)
    async def exchange(run, order: int, reason: str):
        await run.review("approve", {}, by="finance")
        await run.hand_over("Send a label")
        return "Your label is on its way."

    chat = telegram
    chat.admit_guests()
    for text in ("run exchange", "order #7", "too small"):
        await write(chat, text)
    await heard(chat, chat.press(await chat.fake.post_with("needs your approval"), "Approve", person=FINANCE))
    for text in ("claim R1", "handback R1"):
        await heard(chat, chat.say(text, person=OPERATOR, chat=chat.group, mention=True))
    *_, ending = posts = [post for post in chat.fake.posts if post.chat == chat.fake.dm(GUEST)]
    assert (len(posts), ending.text) == (4, "R1 · Exchange 7\n\nYour label is on its way.")

    [form] = await write(chat, "run exchange 8")
    assert "answer the question above first" in await reply_to(chat, "where is my parcel?")
    await write(chat, "I need a human")
    assert await write(chat, "it never came") == []
    await chat.fake.post_with("it never came", chat.group)
    assert not form.buttons and "Started" not in form.text


async def test_a_guest_is_not_told_that_anything_was_passed_on_while_no_operator_can_be_reached(slack, paid):
    slack.admit_guests()
    for gone in (slack.settings["channels"]["operator"], slack.fake.dm(OPERATOR)):
        slack.fake.remove_chat(gone)
    await write(slack, "I need a human")
    await write(slack, "It was a gift")
    for words in ("cancel", "status"):
        said = await reply_to(slack, words)
        assert "not been able to reach one yet" in said and "passed" not in said


@pytest.mark.slow
@pytest.mark.parametrize("how", ["remove_chat", "close_top_level"])
async def test_a_package_that_reached_an_operator_in_private_has_reached_one(chat, paid, how):
    chat.admit_guests()
    getattr(chat.fake, how)(chat.group)
    await write(chat, "I need a human")
    await chat.fake.post_with("each operator gets it in private", chat.fake.dm(OPERATOR))
    await chat.service.catch_up()
    [card] = [post for post in chat.fake.posts if post.chat == chat.fake.dm(GUEST)]
    assert "waiting for a person" in card.text
    assert "I have passed that on" in await reply_to(chat, "cancel")

    await chat.run("support text=mine")
    await chat.say("takeover R2")
    await chat.settle("R2")
    assert any("Passed to the operators" in post.text for post in await chat.say("tell R2 it is urgent"))
