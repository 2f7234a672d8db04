"""The built-in assistant, through the real chat SDKs, model clients and MCP client."""

import asyncio
import os
import signal

import pytest

from handrail import Run
from tests.support.chats import COLLEAGUE, FINANCE, chat_fixture
from tests.support.fakes.models import DROP, HANG, KEY, Call, Refusal, Reply
from tests.support.fakes.odd_mcp_server import described, said
from tests.support.gate import Gate
from tests.support.refusals import refused

pytestmark = pytest.mark.slow

only_slack = chat_fixture("slack")


@pytest.fixture
async def chat(provider, url, chat):
    chat.settings["agent"] = provider.settings() | {"approver": "finance", "mcp": {"shop": {"url": url}}}
    chat.fake.join(chat.group, FINANCE)
    return chat


@pytest.fixture
async def plain(provider, only_slack):
    only_slack.settings["agent"] = provider.settings() | {"summaries": False}
    return only_slack


async def request(chat, text, /, **how):
    """All that is posted by the time that the newest run has ended or parked."""

    async def requesting():
        await chat.say(text, **how)
        await chat.settle((await chat.runtime.runs())[0].id)

    return await chat.posts_after(requesting())


async def test_a_trivial_answer_is_one_message_and_no_card(chat, provider):
    provider.script = [Call("look", {"order": "7"}), "Order 7 is paid <!channel>."]
    [answer] = await request(chat, "is order 7 paid?", chat=chat.group, mention=True)
    assert answer.text == "Order 7 is paid <!channel>.\n\nR1 · a model's answer. It took no action."
    assert (answer.buttons, answer.pings, provider.asked[-1].results) == ([], [], ["order 7 is paid"])
    assert answer.thread or answer.reply_to
    chat.clock.advance(10)
    assert await chat.posts_after(chat.settle("R1")) == []


async def test_a_slow_answer_gets_a_card_and_can_be_asked_about_and_stopped(chat, provider):
    provider.script, provider.faults = ["Never said."], [HANG]
    assert await chat.say("tidy the release branch and tag it") == []
    await provider.hanging.wait()
    chat.clock.advance(5)
    await chat.service.catch_up()
    [card] = chat.fake.posts
    assert "R1 · tidy the release branch and tag it" in card.text and "Stop" in card.buttons
    assert "Now: the model is answering (5 s)\nTurn 1" in await chat.ask("where is it now?")
    await chat.say("stop")
    await chat.settle("R1")
    await provider.hung_up.wait()
    assert "Begun, not finished: turn 1" in chat.fake.posts[-1].text and len(provider.asked) == 1


async def test_a_write_waits_for_the_approver_and_the_result_sets_the_claim_beside_the_receipt(chat, provider, ledger):
    provider.script = [Call("pay", {"order": "7"}), "I paid order 7."]
    card, review = await request(chat, "pay order 7", chat=chat.group, mention=True)
    assert "needs your approval of “pay”" in review.text and "order: 7" in review.text and ledger.read_text() == ""
    await chat.press(review, "Approve", person=FINANCE)
    await chat.settle("R1")
    result = chat.fake.posts[-1].text
    assert "Completed, unverified" in result and "its claim, not evidence):\n\nI paid order 7." in result
    assert "• pay (order=7): done → paid 7" in result and "Verified: nothing" in result
    assert ledger.read_text() == "pay 7\n"


async def test_the_requesters_reply_in_the_thread_steers_it_and_a_colleagues_does_not(chat, provider, ledger):
    provider.script = [Call("pay", {"order": "US"}), Call("pay", {"order": "EU"})]
    card, review = await request(chat, "pay the list", chat=chat.group, mention=True)
    if chat.fake.platform == "slack":  # on Telegram a reply to the bot addresses it
        assert await chat.say("use the UK list instead", reply_to=card, person=COLLEAGUE) == []
    posts = await request(chat, "use the EU list instead", reply_to=card)
    [reply] = [post.text for post in posts if post.text.startswith("Passed")]
    assert "The model reads it before its next turn or action.\nThe pending approval of pay is void" in reply
    assert "is void, and was not run" in review.text and review.buttons == []
    assert any("order: US → EU" in post.text for post in posts)
    refusal, *_ = await chat.press(review, "Approve", person=FINANCE, stale=True)
    assert "can no longer be decided" in refusal.text
    assert (provider.asked[-1].said, ledger.read_text()) == (["pay the list", "use the EU list instead"], "")


@pytest.mark.parametrize(
    ("overrides", "asked_about"),
    [
        ({"trust_hints": False}, "look"),
        ({"writes": ["look"]}, "look"),
        ({"reads": ["pay"]}, None),
        ({"unreviewed": "pay"}, None),
        ({"prefix": "eu", "writes": ["look"]}, "eu_look"),
    ],
)
async def test_the_settings_override_a_servers_hints(plain, provider, url, overrides, asked_about):
    plain.settings["agent"]["mcp"] = {"shop": {"url": url} | overrides}
    prefix = "eu_" if "prefix" in overrides else ""
    provider.script = [Call(f"{prefix}look", {"order": "7"}), Call(f"{prefix}pay", {"order": "7"}), "Done."]
    await request(plain, "pay order 7")
    status = await plain.runtime.status("R1")
    assert [wait.name for wait in status.waiting_for] == [asked_about] * bool(asked_about)
    assert status.actions_done == ("unreviewed" in overrides)


async def test_it_starts_a_task_in_the_requesters_name_once_they_confirm_its_inputs(app, plain, provider):
    @app.task("Refund {amount} on order {order}")
    async def refund(run: Run, order: str, amount: int) -> str:
        return "Refunded"

    @app.task("Deploy", started_by="operator")
    async def deploy(run: Run) -> None: ...

    starts = [Call("start_deploy"), *(Call("start_refund", {"order": "7", "amount": each}) for each in ("all", 40))]
    provider.script = [*starts, "I started it."]
    *_, review = await request(plain, "ship it, then refund order 7 in full")
    assert provider.asked[0].tools["start_refund"]["required"] == ["order", "amount"]
    assert "needs the role 'operator'" in provider.asked[1].results[0] and "amount" in provider.asked[2].results[1]
    assert "amount: 40" in review.text and len(await plain.runtime.runs()) == 1
    plain.clock.advance(86_400)  # The replay on another day must not record the refusal again.
    await plain.press(review, "Approve")
    await plain.settle("R1")
    started = await plain.settle("R2")
    assert await refused(plain.store, "way place tried task role attempts") == ["assistant R1 run deploy operator 1"]
    assert (started.goal, started.requester, started.result) == (
        "Refund 40 on order 7",
        plain.fake.person(1),
        "Refunded",
    )
    assert any("R2 · Refund 40 on order 7" in post.text for post in plain.fake.posts)


@pytest.mark.parametrize(
    "text",
    [
        "what's the latest commit on main?",
        "show the git log",
        "hello",
        "仓库现在是什么状态",
        "run assistant status of x=1",
    ],
)
async def test_a_question_that_is_about_no_run_is_a_request(plain, provider, text):
    provider.script = ["Here."]
    await request(plain, text)
    assert provider.asked[0].said == [text.removeprefix("run assistant ")]


async def test_a_question_that_may_be_about_a_run_calls_no_model(app, plain, provider):
    gate = Gate()

    @app.task("Install the database")
    async def install(run: Run) -> None:
        await run.step("copy", gate)

    assert "No runs here yet" in await plain.ask("where is it now?")
    await plain.begin("install", gate)
    for question in ("any news?", "现在到哪了", "is the repo clean?"):
        assert "R1" in (answer := await plain.ask(question))
    assert answer.endswith("If that was for assistant, send it again with “run assistant” in front.")
    gate.open()
    await plain.settle("R1")
    for question in ("did it work?", "is it done?", "how did the install go?", "what happened in R1 with git?"):
        assert "R1 · Install" in await plain.ask(question)
    assert "put “run” in front" in await plain.ask("install version=2")
    assert provider.asked == []


async def test_a_reply_to_an_answer_needs_no_mention_and_brings_that_answer_along(plain, provider):
    provider.script = ["Which branch?"]
    [answer] = await request(plain, "tag it", chat=plain.group, mention=True)
    assert await plain.say("no idea", reply_to=answer, person=COLLEAGUE) == []
    await request(plain, "main, please", reply_to=answer)
    background, text = provider.asked[-1].said
    assert "tag it It said: Which branch?" in background and text.startswith("main, please")


async def test_the_model_writes_the_summary_and_status_never_reads_it(chat, provider):
    provider.script, provider.summary = ["Hello."], "They prefer the EU list. R2 is publishing."
    await request(chat, "remember that I prefer the EU list")
    assert "remember that I prefer the EU list" in (await provider.summarised.get()).said[0]
    while "R2 is publishing" not in await chat.ask("recap"):
        chat.clock.advance(1)
    provider.faults = [Refusal(401, "authentication_error", f"Bad key {KEY}")]
    blocked = (await request(chat, "publish the list"))[-1].text
    assert "Summary: They prefer the EU list." in provider.asked[-1].said[0]
    assert "provider refused the key" in blocked and "No turn is lost" in blocked and KEY not in blocked
    answer = await chat.ask("where is it now?")
    assert "Blocked" in answer and "publishing" not in answer and provider.summarised.empty()


@pytest.mark.parametrize("fault", [HANG, DROP])
async def test_a_summary_that_hangs_or_fails_holds_up_no_answer(plain, provider, fault):
    plain.settings["agent"]["summaries"] = True
    provider.script, provider.summary = ["Hello."], fault
    await request(plain, "hello")
    await provider.summarised.get()
    assert (await request(plain, "hello again"))[0].text.startswith("Hello.")


async def test_a_spent_cost_budget_offers_more_in_chinese(plain, provider):
    plain.settings["agent"] |= provider.settings("anthropic") | {"cost": 0.0001}
    provider.script = [Call("nothing"), "好了。"]
    *_, blocked = await request(plain, "帮我整理一下发布说明")
    assert "模型已花掉 $0.000100，工作还没做完" in blocked.text
    await plain.press(blocked, "增加到 $0.000200")
    await plain.settle("R1")
    await plain.say("预算 R1 cost=+1")
    assert (await plain.settle("R1")).result == "好了。"


async def test_with_no_model_free_text_gets_a_pointer_to_tasks(only_slack):
    [reply] = await only_slack.say("tidy the release branch and tag it")
    assert reply.buttons == ["Tasks"] and "tasks" in reply.text


async def test_a_default_task_of_ones_own_takes_free_text_and_reads_its_thread(app, only_slack):
    gate = Gate()

    @app.task("Ticket: {text}", default=True)
    async def ticket(run: Run, text: str) -> list[str]:
        heard = await run.step("wait", gate) or await run.messages()
        await run.ask("ok", "Fine?", bool)
        return [text, *heard]

    await only_slack.say("the printer is on fire")
    await gate.reached.wait()
    assert "It reads it when it next looks for messages" in await only_slack.ask("the one upstairs")
    gate.open()
    await only_slack.settle("R1")
    await only_slack.say("tell R1 hurry")
    await only_slack.say("yes")
    assert (await only_slack.settle("R1")).result == ["the printer is on fire", "the one upstairs"]
    assert "It ended without reading this:\n• hurry" in only_slack.fake.posts[-1].text


async def test_yes_and_thanks_void_no_approval_and_a_rejection_is_in_the_result(plain, provider, url):
    plain.settings["agent"] |= {"approver": "requester", "mcp": {"shop": {"url": url}}}
    provider.script = [Call("pay", {"order": "7"}), "I did not pay."]
    await request(plain, "pay order 7")
    for agreeing in ("yes", "好的"):
        *_, review = await plain.say(agreeing)
        assert "order: 7" in review.text.replace("：", ": ") and review.buttons
    assert await plain.ask("thank you!") == "You are welcome."
    await plain.say("reject R1 not today")
    await plain.settle("R1")
    assert "Not run: “pay”. Rejected by you: not today" in plain.fake.posts[-1].text and len(provider.asked) == 2


async def test_a_request_beside_a_blocked_one_says_that_it_is_new_and_a_turn_needs_no_run_id(plain, provider):
    plain.settings["agent"]["turns"] = 1
    provider.script = [Call("nothing")]
    await request(plain, "tidy the branch")
    assert "rewound it to turn 1" in (await plain.say("rewind turn 1"))[0].text
    await plain.settle("R1")
    posts = await request(plain, "use the EU list instead")
    assert any("new request, and was not passed to R1.\nTo pass something on" in post.text for post in posts)


async def test_a_short_follow_up_to_an_answer_is_a_request_and_a_doubtful_command_points_the_way(plain, provider):
    provider.script = ["It is not."]
    for text in ("is the repo clean?", "why?", "continue"):
        await request(plain, text)
        assert provider.asked[-1].said[-1] == text
    for text in ("history of a.txt", "answer in French: is it clean"):
        assert (await plain.ask(text)).endswith("“run assistant” in front.")
    assert len(provider.asked) == 3


async def test_mistakes_in_the_servers_settings_are_named(plain, provider, url, caplog):
    plain.settings["agent"]["mcp"] = {"a": {"url": url, "writes": "loook"}, "b": {"url": url}}
    provider.script = [Call("b_look", {"order": "7"}), Call("b_pay", {"order": "7"})]
    assert "“b.pay”" in (await request(plain, "pay order 7"))[-1].text
    assert "agent.mcp.a.writes names loook, and the server has no such tool. Did you mean look?" in caplog.text


@pytest.mark.usefixtures("no_backoff")
async def test_people_see_the_real_names_of_tools_and_which_server_was_missing(app, plain, provider, tmp_path):
    @app.task("退款 {订单}")
    async def 退款(run: Run, 订单: str): ...

    results = {"orders.look": said("open"), "orders/pay": said("paid")}
    servers = {
        "shop": {"command": described(tmp_path, "shop", results), "reads": "orders.look"},
        "mail": {"command": described(tmp_path, "mail", {}, start="die")},
    }
    plain.settings["agent"] |= {"approver": "requester", "confirm_tasks": False, "mcp": servers}

    def script(asked):
        start = Call(next(iter(asked.tools)), {"订单": "7"})
        return [Call("orders_look"), Call("orders_pay"), start, "Paid."][asked.turn - 1]

    provider.script = script
    *_, review = await request(plain, "pay order 7")
    assert all("confirm “orders/pay”" in each for each in (review.text, await plain.ask("status R1")))
    await plain.press(review, "Approve")
    await plain.settle("R1")
    result = (await plain.fake.post_with("Paid.")).text
    assert "• orders/pay: done → paid" in result and "• start_退款 (订单=7): done" in result
    assert "without the tools of mail" in result and "missing: mail" in provider.asked[-1].instructions
    history = await plain.ask("history R1")
    assert "orders.look" in history and "the database is gone" in history
    assert 'start with "> " are someone else' in provider.asked[0].instructions


@pytest.mark.usefixtures("no_backoff")
@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(
    ("reply", "english", "chinese"),
    [
        (Reply("```\nIt is", reason="length"), "It is\n\n⚠️ This answer was cut off", "It is\n\n⚠️ 回答不完整"),
        (Reply("It is", reason="content_filter"), "by the provider's content filter", "内容过滤"),
        (Reply(reason="length"), "cut off at its output limit before", "还没给出可用的回答"),
        (Reply(reason="content_filter"), "cut off by the provider's content filter", "内容过滤"),
        (Reply(refusal="I won't.", has_usage=False), "The model refused: I won't.", "模型拒绝回答：I won't."),
        (Reply(calls=[Call("pay", "{")], reason="length"), "so it was not run", "所以没有执行"),
        (Reply("It is", reason=None, has_usage=False), "agent.stream = false", "agent.stream = false"),
        (Reply(), "no usable answer", "没有给出可用的回答"),
    ],
)
async def test_an_odd_reply_is_explained_in_the_readers_language(plain, provider, language, reply, english, chinese):
    plain.settings["language"], provider.script = language, lambda _: reply
    posts = await request(plain, {"en": "write me a poem", "zh": "给我写一首诗"}[language])
    assert {"en": english, "zh": chinese}[language] in posts[-1].text and "[Cut off" not in posts[-1].text


async def test_with_streaming_off_the_summary_is_not_streamed_either(plain, provider):
    plain.settings["agent"] |= {"stream": False, "summaries": True}
    provider.script, provider.streams = ["A poem."], False
    [answer] = await request(plain, "write me a poem")
    await provider.summarised.get()
    assert answer.text.startswith("A poem.") and provider.refused == []


async def test_a_server_that_hangs_as_it_starts_delays_one_request_and_is_used_once_it_answers(
    plain, provider, tmp_path
):
    plain.settings["agent"]["mcp"] = {"shop": {"command": described(tmp_path, "shop", {}, start="hang")}}
    provider.script, starts = ["Done."], lambda: (tmp_path / "shop.starts").read_text().split()
    await plain.send("run assistant the first")
    await until(starts)
    plain.clock.advance(11)
    await plain.settle("R1")
    await until(lambda: len(starts()) == 2)
    await request(plain, "run assistant the second")
    assert ["missing: shop" in asked.instructions for asked in provider.asked] == [True, True]
    assert len(starts()) == 2

    described(tmp_path, "shop", {"look": said("open")})
    os.kill(int(starts()[-1]), signal.SIGTERM)
    while "look" not in provider.asked[-1].tools:
        plain.clock.advance(61)
        await request(plain, "run assistant another")
    assert "missing" not in provider.asked[-1].instructions


async def until(is_so):
    while not is_so():
        await asyncio.sleep(0.01)
