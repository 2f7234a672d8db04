"""Reviews through the real SDKs."""

import pytest

from handrail import ChangesRequested
from handrail.adapters.errors import Refused
from handrail.adapters.telegram.adapter import TelegramAdapter
from handrail.bot.delivery.rate_limit import RateLimiter
from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, OPERATOR, STRANGER, Chat
from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram
from tests.support.gate import Gate

DECIDE = ["Approve", "Reject", "Request changes"]
SECOND_IN_FINANCE = 5


@pytest.fixture(autouse=True)
def refund(app, shop):
    @app.task("Refund order {order}")
    async def refund(run, order: str = "A", quorum: int = 1, note: str = ""):
        amount = 40
        while True:
            try:
                await run.review("approve", {"amount": amount, "note": note}, by="finance", quorum=quorum)
                break
            except ChangesRequested as changes:
                amount = int(changes.comment.split()[-1])
        await run.act("pay", shop.pay, amount, check=shop.find)


async def ask_for_review(chat, inputs="", /, **how):
    return [post for post in await chat.run(f"refund {inputs}", **how) if post.buttons == DECIDE][-1]


async def decide(chat, doing):
    async def settling():
        await doing
        await chat.settle(*(run.id for run in await chat.runtime.runs()))

    return await chat.posts_after(settling())


async def test_the_old_button_pressed_twice_after_a_restart_writes_once(chat, shop):
    card = await ask_for_review(chat)
    assert (card.chat, "amount: 40" in card.text) == (chat.fake.dm(FINANCE), True)
    assert f"Waiting for {chat.fake.person(FINANCE)} (finance) to approve" in card.text
    await chat.restart()
    await decide(chat, chat.press(card, "Approve", person=FINANCE))
    [second] = await chat.press(card, "Approve", person=FINANCE, stale=True)
    assert "Approved by you" in second.text and "nothing changed" in second.text
    assert (shop.paid, card.buttons, f"Approved by {chat.fake.person(FINANCE)}" in card.text) == ([40], [], True)


async def test_the_old_button_of_a_revised_refund_runs_nothing_and_shows_the_current_one(chat, shop):
    old = await ask_for_review(chat)
    await chat.press(old, "Request changes", person=FINANCE)
    modal, comment = chat.modal(FINANCE), "make it 400"
    posts = await decide(chat, chat.submit(modal, {"comment": comment}) if modal else chat.say(comment, person=FINANCE))
    [new] = [post for post in posts if post.buttons == DECIDE]
    assert "amount: 40 → 400" in new.text and "make it 400" in old.text and not old.buttons
    assert any(post.chat == chat.fake.dm(MEMBER) and "make it 400" in post.text for post in posts)
    why, current = await chat.press(old, "Approve", person=FINANCE, stale=True)
    assert "can no longer be decided" in why.text and "amount: 400" in current.text and shop.paid == []
    await decide(chat, chat.press(current, "Approve", person=FINANCE))
    assert (shop.paid, new.buttons, current.buttons) == ([400], [], [])


async def test_a_bare_approve_approves_nothing(chat, shop):
    first = await ask_for_review(chat)
    _, again = await chat.say("approve", person=FINANCE)
    assert again.buttons == DECIDE
    await ask_for_review(chat, "order=B")
    [which] = await chat.say("Approve", person=FINANCE)
    assert "Which review?" in which.text and "order A" in which.text and "order B" in which.text
    assert (await chat.say("approve R1", person=FINANCE))[-1].buttons == DECIDE
    assert shop.paid == [] and first.buttons == DECIDE


@pytest.mark.parametrize(
    ("typed", "replying", "approves"),
    [
        ("Approve.", True, True),
        ("批准", True, True),
        ("approve it, thanks", True, True),
        ("/approve {id}", False, True),
        ("Approve R1 {ID}", False, True),
        ("批准 {id}。", False, True),
        ("approve?", True, False),
        ("approve {id}?", False, False),
        ("approve if the customer confirms", True, False),
        ("approve {id} but only 20", False, False),
        ("don't approve", True, False),
        ("ok", True, False),
        ("同意", True, False),
        ("同意 {id}", False, True),
        ("批准了吧", True, False),
        ("lgtm", True, False),
        ("rejected by the bank last time, so let me check", True, False),
        ("reject it if the order was refunded", True, False),
        ("reject R1 if it was refunded", False, False),
        ("拒绝的话客户会投诉的", True, False),
        ("changes since yesterday?", True, False),
        ("changes look good", True, False),
    ],
)
async def test_typed_approvals(telegram, shop, typed, replying, approves):
    card = await ask_for_review(telegram)
    [review] = (await telegram.runtime.status("R1")).reviews
    version = review.id
    typed = typed.format(id=version, ID=version.upper())
    assert await decide(telegram, telegram.say(typed, person=FINANCE, reply_to=card if replying else None))
    assert (shop.paid, bool(card.buttons)) == ([40] * approves, not approves)


async def test_under_a_two_person_rule_each_is_told_why(chat, shop):
    chat.settings["roles"]["finance"] += [chat.fake.person(MEMBER), chat.fake.person(SECOND_IN_FINANCE)]
    card = await ask_for_review(chat, "quorum=2", chat=chat.group, mention=True)
    await chat.press(card, "Approve", person=FINANCE)
    told = [
        (await chat.press(card, "Approve", person=person))[0].text for person in (COLLEAGUE, MEMBER, FINANCE, STRANGER)
    ]
    for text, why in zip(
        told,
        ["(finance). Nothing changed.", "someone else must", "already counted", "not on this bot's list"],
        strict=True,
    ):
        assert why in text
    assert f"Approved so far by {chat.fake.person(FINANCE)}" in card.text and shop.paid == []
    await decide(chat, chat.press(card, "Approve", person=SECOND_IN_FINANCE))
    assert shop.paid == [40]


@pytest.mark.parametrize("size", [370, 790, 3900])
async def test_a_card_full_of_markup_near_the_limit_still_takes_its_update(chat, size):
    note = ("&<" * size)[:size]
    posts = await chat.run(f"refund order={'&' * 60} note={note}")
    theirs = [post for post in posts if post.chat == chat.fake.dm(FINANCE)]
    assert note in "".join(post.text for post in theirs).replace("\n", "")
    assert [bool(post.buttons) for post in theirs] == [False] * (len(theirs) - 1) + [True]
    await decide(chat, chat.press(theirs[-1], "Approve", person=FINANCE))
    assert f"Approved by {chat.fake.person(FINANCE)}" in theirs[-1].text and not theirs[-1].buttons


async def test_reject_takes_a_comment_or_none_or_a_change_of_mind(chat):
    chat.fake.fail(503, times=None, methods=["views.open"])
    chat.settings["channels"] = {"finance": chat.group}
    cards = [await ask_for_review(chat, f"order={order}") for order in "AB"]
    [prompt] = await chat.press(cards[0], "Reject", person=FINANCE)
    assert "not stopped" in await chat.ask("cancel", person=FINANCE, reply_to=prompt)
    [prompt] = await chat.press(cards[0], "Reject", person=FINANCE)
    await chat.say("I agree", person=COLLEAGUE, reply_to=prompt)
    assert (await chat.runtime.status("R1")).state == "waiting"
    await decide(chat, chat.say("Why twice? It was refunded in May", person=FINANCE, reply_to=prompt))
    assert (await chat.runtime.status("R1")).reason.detail["message"] == "Why twice? It was refunded in May"
    [prompt] = await chat.press(cards[1], "Reject", person=FINANCE)
    await decide(chat, chat.press(prompt, "Reject without a comment", person=FINANCE))
    assert (await chat.runtime.status("R2")).state == "closed"
    assert [("Rejected by" in card.text, card.buttons) for card in cards] == [(True, [])] * 2


async def test_a_forged_button_changes_nothing(chat, shop):
    first, second = [await ask_for_review(chat, f"order={order}") for order in "AB"]
    for data in (
        "en approve 0123abcd",
        "en approve R1",
        "en approve",
        first.button_data["Approve"] + " x",
        second.button_data["Approve"],
    ):
        first.button_data["Forged"] = data
        [told] = await chat.press(first, "Forged", person=FINANCE)
        assert "I do not know that button" in told.text
    assert shop.paid == []


async def test_a_press_from_another_workspace_changes_nothing_even_under_a_listed_id(slack, shop):
    card = await ask_for_review(slack)
    press = slack.fake._press(card, card.button_data["Approve"], FINANCE)
    press["user"]["team_id"] = "T9999"
    await slack.fake.acknowledged(await slack.fake.inject(press))
    assert "another Slack workspace" in (await slack.fake.post_with("Nothing changed")).text
    assert (shop.paid, card.buttons) == ([], DECIDE)


@pytest.mark.parametrize("stand_in", [1087968824, 136817688, 777000])
async def test_telegrams_stand_in_ids_approve_nothing_even_if_listed(telegram, shop, stand_in):
    telegram.settings["roles"]["finance"].append(f"telegram:{stand_in}")
    card = await ask_for_review(telegram, chat=telegram.group, mention=True)
    press = telegram.fake._press(card, card.button_data["Approve"], FINANCE)
    press["callback_query"]["from"]["id"] = stand_in
    await telegram.fake.acknowledged(await telegram.fake.inject(press))
    await telegram.fake.post_with("acting anonymously")
    assert (shop.paid, card.buttons) == ([], DECIDE)


async def test_what_is_waiting_for_me(chat):
    await ask_for_review(chat)
    await ask_for_review(chat, "order=B quorum=2")
    assert await chat.ask("runs waiting") == "Nothing is waiting for you."
    [listed] = await chat.say("待办", person=FINANCE)
    assert "R1" in listed.text and "R2" in listed.text
    [card] = await chat.press(listed, "查看审核 R2", person=FINANCE)
    await chat.press(card, "批准", person=FINANCE)
    assert "R2" not in await chat.ask("what's waiting for me?", person=FINANCE)
    assert "in other chats: 1" in await chat.ask("runs me", person=FINANCE, chat=chat.group, mention=True)


async def test_the_roles_channel_may_be_on_the_other_platform(app, database, clock, shop, monkeypatch):
    monkeypatch.setattr(RateLimiter, "delay", lambda *_, **__: 0)
    async with FakeSlack(now=clock.now) as slack, FakeTelegram(now=clock.now) as telegram:
        chat = Chat(telegram, app, database, clock)
        chat.settings |= {"slack": slack.settings(), "channels": {"finance": slack.group(7)}}
        chat.settings["roles"]["finance"] = [slack.person(FINANCE)]
        slack.join(slack.group(7), FINANCE)
        try:
            *_, waiting = await chat.run("refund")
            [card] = slack.posts
            assert card.chat == slack.group(7) and slack.person(FINANCE) in waiting.text
            await slack.say("approve", person=FINANCE, reply_to=card)
            await telegram.post_with("Completed")
            assert shop.paid == [40]
        finally:
            await chat.stop()


@pytest.mark.parametrize(
    "afterthought",
    [
        "sorry, wrong button",
        "oops, I meant approve",
        "don't reject it",
        "点错了，不好意思",
        "what does this do?",
        "lgtm",
    ],
)
async def test_a_mispressed_reject_is_not_completed_by_an_afterthought(telegram, afterthought):
    card = await ask_for_review(telegram)
    await telegram.press(card, "Reject", person=FINANCE)
    assert await telegram.say(afterthought, person=FINANCE)
    assert card.buttons == DECIDE


async def test_nor_by_an_answer_to_another_runs_question(app, chat):
    @app.task("Paint")
    async def paint(run):
        return await run.ask("colour", "Which colour?", by="finance")

    card = await ask_for_review(chat)
    [question] = [post for post in await chat.run("paint") if "needs an answer" in post.text]
    await chat.press(card, "Reject", person=FINANCE)
    await decide(chat, chat.say("blue", person=FINANCE, reply_to=question))
    assert ((await chat.runtime.status("R2")).result, card.buttons) == ("blue", DECIDE)


async def test_an_id_approves_nothing_until_the_content_has_arrived_whole(app, telegram, shop, monkeypatch):
    @app.task("Send")
    async def send(run):
        files = [await run.save("terms.txt", "4000"), await run.save("empty.txt", "")]
        await run.review("terms", files, by="finance")
        await run.act("pay", shop.pay, 4000)

    async def refusing_files(self, place, part, send=TelegramAdapter.send, **how):
        if part.files:
            raise Refused("no")
        return await send(self, place, part, **how)

    with monkeypatch.context() as patch:
        patch.setattr(TelegramAdapter, "send", refusing_files)
        posts = await telegram.run("send")
        version = (await telegram.runtime.status("R1")).waiting_for[0].review.id
        posts += await decide(telegram, telegram.say(f"approve {version}", person=FINANCE))
    assert shop.paid == [] and not any(post.buttons == DECIDE for post in posts)
    assert (await telegram.say("review R1", person=FINANCE))[-1].buttons == DECIDE


@pytest.mark.parametrize("role", ["finance", "member"])
async def test_a_role_that_is_lost_while_the_world_is_being_read_stops_the_payment(app, chat, shop, role):
    gate, person = Gate(), chat.fake.person(STRANGER)

    @app.task("Pay")
    async def guarded(run):
        await run.review("ok", 40, by="finance")
        await run.act("pay", shop.pay, 40, needed=lambda _: gate(True))

    requester, approver = (MEMBER, STRANGER) if role == "finance" else (STRANGER, FINANCE)
    await chat.say(f"grant {person} {role}", person=OPERATOR)
    await chat.run("guarded", person=requester)
    [wait] = (await chat.runtime.status("R1")).waiting_for
    await chat.say(f"approve {wait.review.id}", person=approver)
    await gate.reached.wait()
    await chat.say(f"revoke {person} {role}", person=OPERATOR)
    gate.open()
    status = await chat.settle("R1")
    assert (shop.keys, status.state, status.in_doubt) == ([], "blocked", 0)
    assert (status.reason.detail["person"], status.reason.detail["role"]) == (person, role)
