"""Actions, their controls and files, through the real SDKs."""

from decimal import Decimal
from typing import Literal

import pytest

from handrail import Budget, File
from handrail.bot.conversation.commands.base import Unreadable
from handrail.bot.conversation.commands.budget import Raise, read_raise
from handrail.bot.conversation.commands.resolve import Resolution, read_resolution
from handrail.bot.conversation.parser import CommandReader, read_press
from handrail.bot.intents import Classifier
from tests.support.chats import COLLEAGUE, OPERATOR


@pytest.fixture
def refund(app, shop):
    @app.task("Refund {amount} on order {order}", unique="{order}")
    async def refund(run, order: str, amount: Decimal):
        return await run.act("pay", shop.pay, order, check=shop.find)

    shop.faults, shop.look_up_is_down = ["lose the answer"], True


async def test_an_unknown_outcome_is_put_to_a_person_and_settled_by_a_button_after_a_restart(chat, shop, refund):
    card, asked = await chat.run("refund order=A1 amount=40")
    assert (
        asked.buttons
        == card.buttons
        == ["Look again", "It happened", "It did not: send again", "Skip it", "Get an operator", "Details"]
    )
    await chat.restart()
    [refusal] = await chat.press(asked, "It did not: send again", person=COLLEAGUE)
    await chat.press(asked, "It happened")
    status = await chat.settle("R1")
    [again] = await chat.press(asked, "It did not: send again", stale=True)
    assert "Only the requester or an operator" in refusal.text and again.text.startswith(
        "pay of R1 is not unknown: it is done"
    )
    assert (status.state, len(shop.keys)) == ("completed", 1) and "Completed, unverified" in card.text


async def test_the_same_in_chinese(chat, shop, refund):
    await chat.say("运行 refund order=A1 amount=40")
    await chat.settle("R1")
    asked = chat.fake.posts[-1]
    assert "还不知道 pay（A1）是否已生效" in asked.text and "“核定 R1 pay 已生效”" in asked.text
    await chat.say("核定Ｒ１ pay 已生效 ＲＦ－７")
    assert (await chat.settle("R1")).result == {"id": "RF-7"}
    assert "人工确认（未经验证）" in chat.fake.posts[-1].text


async def test_two_people_ask_for_the_same_refund_and_the_second_is_shown_the_first(chat, shop, refund):
    await chat.run("refund order=A1 amount=40")
    [shown] = await chat.say("run refund order=A1 amount=40", person=COLLEAGUE)
    assert shown.chat == chat.fake.dm(COLLEAGUE) and shown.text.startswith("🚧 R1 · Refund 40 on order A1")
    assert f"Nothing new was started: {chat.fake.person(1)} asked for this just now" in shown.text
    assert "inputs differ" not in shown.text and "R1" in await chat.ask("where is it now?", person=COLLEAGUE)
    assert "Only the requester or an operator" in await chat.ask("resolve R1 pay not-done", person=COLLEAGUE)
    assert "Your inputs differ (Refund 50 on order A1)" in await chat.ask("run refund order=A1 amount=50")
    assert len(await chat.runtime.runs()) == len(shop.keys) == 1


async def test_an_operator_elsewhere_must_name_the_run_and_both_chats_are_told(telegram, shop, refund):
    await telegram.run("refund order=A1 amount=40")
    assert "After “resolve R1”, put the action's name" in await telegram.ask("resolve pay skip", person=OPERATOR)
    await telegram.say("Resolve r1 Pay skip.", person=OPERATOR)
    await telegram.settle("R1")
    texts = {(post.chat, post.text) for post in telegram.fake.posts}
    assert (telegram.fake.dm(1), f"R1: {telegram.fake.person(OPERATOR)} had pay skipped.") in texts
    assert (telegram.fake.dm(OPERATOR), "That is on the record of R1.") in texts


async def test_pressing_a_budget_button_twice_raises_it_once(app, chat):
    @app.task("Count", budget=Budget(steps=2))
    async def count(run):
        for _ in range(5):
            await run.step("one", int)

    _, told = await chat.run("count")
    await chat.press(told, "Allow 4 steps")
    await chat.settle("R1")
    [again] = await chat.press(told, "Allow 4 steps", stale=True)
    assert "no more than R1 has already" in again.text and "4 of 4 steps used" in await chat.ask("budget")


async def test_a_control_word_that_is_one_of_the_choices_is_an_answer(app, telegram):
    @app.task("Ticket")
    async def ticket(run):
        return await run.ask("what", "What now?", Literal["close", "keep"])

    await telegram.run("ticket")
    await telegram.say("Close")
    assert (await telegram.settle("R1")).result == "close"


class TestFiles:
    @pytest.fixture(autouse=True)
    def tasks(self, app):
        @app.task("Shout {doc}")
        async def shout(run, doc: File):
            loud = await run.save("loud.txt", doc.read().upper())
            await run.say("The original", [doc])
            return loud

        @app.task("Collect")
        async def collect(run):
            return (await run.ask("doc", "Send the invoice", File)).read().decode()

    @staticmethod
    def posted(chat):
        return {name: content for post in chat.fake.posts for name, content in post.files.items()}

    async def test_in_as_an_input_and_out_as_a_message_and_a_result(self, chat):
        card, *_ = await chat.run("shout", files={"合同.txt": b"quiet"})
        assert "Shout 合同.txt" in card.text and self.posted(chat) == {"合同.txt": b"quiet", "loud.txt": b"QUIET"}
        assert "📎 loud.txt, version 1: 5 bytes, SHA-256" in await chat.ask("evidence")

    @pytest.mark.parametrize("caption", ["", "here it is", "answer R1"])
    async def test_in_as_an_answer(self, chat, caption):
        _, asked = await chat.run("collect")
        assert "Reply with an attached file" in asked.text
        await chat.say(caption, files={"../invoice.txt": b"40"})
        assert (await chat.settle("R1")).result == "40"

    async def test_a_path_typed_in_a_chat_is_never_read(self, chat):
        assert "Doc needs an attached file" in await chat.ask(f"run shout doc={__file__}")
        await chat.say("cancel")
        await chat.run("collect")
        await chat.say(f"answer {__file__}")
        assert (await chat.settle("R1")).state == "waiting" and "cannot use" in chat.fake.posts[-1].text

    async def test_a_file_that_nothing_wants_or_that_cannot_be_fetched_is_accounted_for(self, chat):
        file = {"a.txt": b"x"}
        assert "No run here is waiting for a file" in await chat.ask("", files=file)
        assert "collect has no input for the file a.txt" in await chat.ask("run collect", files=file)
        assert "Reply with an attached file" in await chat.ask("run shout")
        chat.fake.fail(503, methods=["download"])
        assert "I could not fetch a.txt" in await chat.ask("run shout", files=file)
        assert await chat.runtime.runs() == []

    async def test_a_file_over_the_limit_is_refused_without_being_fetched(self, slack):
        assert "big.bin is over the limit of 20 MB" in await slack.ask(
            "run shout", files={"big.bin": bytes(20_000_001)}
        )
        assert slack.fake.calls_to("download") == []

    async def test_several_files_are_placed_by_name(self, app, slack):
        @app.task("Compare")
        async def compare(run, old: File, new: list[File]):
            return [old.name, len(new)]

        files = {"a": b"1", "b": b"2", "c": b"3"}
        assert "Say which file is for which input" in await slack.ask("run compare", files=files)
        await slack.run("compare old=b", files=files)
        assert (await slack.settle("R1")).result == ["b", 2]

    @pytest.mark.sqlite
    async def test_a_file_altered_before_its_delivery_is_not_posted(self, telegram, clock):
        await telegram.start()
        telegram.fake.fail(503)
        await telegram.send("run shout", files={"a.txt": b"quiet"})
        await telegram.fake.until(lambda: telegram.fake.calls_to("sendMessage"))
        await telegram.runtime.wait("R1")
        next(telegram.store.files.folder.glob("*/loud.txt")).unlink()
        await telegram.restart()
        await telegram.settle("R1")
        assert list(self.posted(telegram)) == ["a.txt"]
        assert "I have not posted loud.txt: the stored copy is missing." in telegram.fake.posts[-1].text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pay done", ("pay", None, "done", None)),
        ("pay Done: RF-1.", ("pay", None, "done", "RF-1")),
        ("pay as not done", ("pay", None, "not-done", None)),
        ("pay not–done", ("pay", None, "not-done", None)),
        ("“send mail” skip", ("send mail", None, "skip", None)),
        ("pay done {“id”: 7}", ("pay", None, "done", {"id": 7})),
        ("done done", ("done", None, "done", None)),
        ("mark-done skip", ("mark-done", None, "skip", None)),
        ("pay未生效", ("pay", None, "not-done", None)),
        ("0a1b2c3d@2 not-done", ("0a1b2c3d", 2, "not-done", None)),
    ],
)
def test_a_resolution_as_people_type_it(text, expected):
    assert read_resolution(text) == Resolution(*expected)


@pytest.mark.parametrize(
    "text",
    ["pay", "pay undone", "pay done?", "pay done I think", "pay not-done yet", "pay done RECEIPT", "pay done or skip"],
)
def test_a_resolution_in_doubt_is_not_read(text):
    with pytest.raises(Unreadable):
        read_resolution(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("steps=200", {"steps": Raise(200, False)}),
        ("Steps ＝ ＋１,０００", {"steps": Raise(1000, True)}),
        ("deadline=1h30m, steps 5", {"steps": Raise(5, False), "deadline": Raise(5400, False)}),
        ("时限=+2小时", {"deadline": Raise(7200, True)}),
        ("deadline: 1.5 days", {"deadline": Raise(129_600, False)}),
        ("turns=80 tokens=+50k", {"turns": Raise(80, False), "tokens": Raise(50_000, True)}),
        ("cost=$2.50", {"cost": Raise(2.5, False)}),
        ("费用 +1 美元", {"cost": Raise(1, True)}),
    ],
)
def test_a_budget_as_people_type_it(text, expected):
    assert read_raise(text) == expected


@pytest.mark.parametrize(
    "text",
    ["200", "deadline=30", "steps=-5", "steps=1 steps=2", "steps=1.5", "deadline=2 months", "cost=2,50", "cost=5€"],
)
def test_a_budget_in_doubt_is_not_read(text):
    with pytest.raises(Unreadable):
        read_raise(text)


@pytest.mark.parametrize(
    "text",
    [
        "close the ticket when you can",
        "fork the repo first",
        "budget is tight",
        "resolve the merge conflict",
        "关闭窗口",
    ],
)
def test_a_sentence_that_starts_with_a_control_word_is_no_control(text):
    assert CommandReader(Classifier(), []).read(text, addressed=True).verb not in ("close", "fork", "budget", "resolve")


@pytest.mark.parametrize("data", ["en resolve R1 pay not-done", "en close R1 now", "en rewind R1 @1", "en recheck"])
def test_a_button_that_the_bot_would_not_write_is_not_read(data):
    assert read_press(data) is None
