from decimal import Decimal
from typing import Literal

import pytest

from handrail.bot.conversation import inbox
from handrail.storage.errors import StorageError
from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, OPERATOR
from tests.support.runs import time_flying


@pytest.fixture
def got(app):
    got = []

    @app.task("Refund {amount} on order {order}")
    async def refund(run, order: str, amount: Decimal, note: str = ""):
        got.append((order, amount, note))

    @app.task("Paint")
    async def paint(run):
        colour = await run.ask("colour", "Which colour?", Literal["red", "blue"])
        coats = await run.ask("coats", "How many coats?", int)
        got.append((colour, coats, await run.ask("label", "What goes on the label?")))

    @app.task("Buy a boat")
    async def buy(run):
        got.append(await run.ask("allowed", "May they?", bool, by="finance", expires=3600))

    return got


class TestStarting:
    async def test_arguments_typed_on_a_phone(self, chat, got):
        await chat.run("Refund   Order＝Ａ１２  amount = ４０．５０ note=“it’s late，抱歉”")
        assert got == [("A12", Decimal("40.50"), "it’s late，抱歉")]

    @pytest.mark.parametrize(
        ("command", "cause"),
        [
            ("run refnd order=1", "There is no task named “refnd”. Did you mean refund?"),
            ("run zzz", "The tasks are: buy, paint, refund."),
            ("run buy 1 2", "I cannot place “1 2”: that is more values than the task takes"),
            ("run refund ‹text› 4", "order has no value"),
            ("run refund order=1 amuont=4", "no input named “amuont”. Did you mean amount?"),
            ("run refund order=1 amount=4 please", "I cannot place “please”"),
            ("run refund order=1 amount=4 amount=400", "amount is given twice"),
            ("run refund order=‹text› amount=4", "order has no value"),
        ],
    )
    async def test_bad_input_names_the_cause_and_starts_nothing(self, telegram, got, command, cause):
        reply = await telegram.ask(command)
        assert cause in reply
        assert "Nothing was started" in reply
        assert await telegram.runtime.runs() == []

    async def test_a_message_delivered_again_acts_once_even_after_a_restart(self, chat, got):
        said = await chat.send("run refund order=1 amount=4", chat=chat.group, mention=True)
        await chat.settle("R1")
        for _ in range(2):
            await chat.fake.redeliver(said)
            assert await chat.posts_after(chat.fake.acknowledged(said)) == []
            await chat.restart()
        assert (len(await chat.runtime.runs()), len(got)) == (1, 1)

    async def test_a_message_cut_off_between_its_effect_and_its_reply_acts_once(self, chat, got, monkeypatch):
        await chat.run("paint")
        await chat.say("red")
        await chat.settle("R1")

        def full_disk(*_):
            raise StorageError("full")

        with monkeypatch.context() as patch:
            patch.setattr(inbox, "_conclude", full_disk)
            await chat.send("2")
            await chat.fake.post_with("What goes on the label?")
            await chat.stop()
        await chat.start()
        assert [wait.name for wait in (await chat.settle("R1")).waiting_for] == ["label"]

    async def test_a_message_over_the_limit_is_refused(self, chat, got):
        assert "over the limit of 4,000 characters" in await chat.ask("run refund order=1 amount=4 note=" + "x" * 4000)
        assert await chat.runtime.runs() == []

    async def test_one_persons_flood_is_refused_once_and_holds_up_nobody_else(self, chat, got):
        chat.settings["limits"] = {"messages_per_minute": 3}
        replies = [await chat.say("whoami") for _ in range(4)] + [await chat.say("run paint")]
        assert list(map(len, replies)) == [1, 1, 1, 1, 0]
        assert "more than 3 messages in a minute" in replies[3][0].text
        assert "You are" in await chat.ask("whoami", person=COLLEAGUE)
        chat.clock.advance(60)
        assert "No runs" in await chat.ask("runs")


class TestAnswering:
    async def test_by_button_by_command_and_by_plain_reply(self, chat, got):
        _, question = await chat.run("paint")
        await chat.press(question, "blue")
        await chat.settle("R1")
        assert (question.buttons, "R1 has its answer: blue" in question.text) == ([], True)
        await chat.say("answer lots")
        await chat.settle("R1")
        assert "cannot use “lots”\nHow many coats?" in chat.fake.posts[-1].text.replace("\n\n", "\n")
        await chat.say("Answer r1 ２")
        await chat.settle("R1")
        await chat.say("Fragile, this way up")
        await chat.settle("R1")
        assert got == [("blue", 2, "Fragile, this way up")]

    async def test_an_old_button_or_a_reply_to_an_old_question_does_not_answer_the_next(self, chat, got):
        _, question = await chat.run("paint")
        await chat.press(question, "blue")
        await chat.settle("R1")
        [refusal] = await chat.press(question, "red", stale=True)
        assert "not waiting for that answer" in refusal.text
        assert "did not act" in await chat.ask("3", reply_to=question)
        assert [wait.name for wait in (await chat.settle("R1")).waiting_for] == ["coats"]

    @pytest.fixture
    async def label(self, chat, got):
        """A question that any text would answer."""
        await chat.run("paint")
        for text in ("red", "R1 2"):
            await chat.say(text)
            await chat.settle("R1")
        return chat.fake.posts[-1]

    @pytest.mark.parametrize("text", ["thanks", "谢谢！", "what do you mean", "which label?", "Don't stop now", "继续"])
    async def test_small_talk_and_questions_are_not_taken_for_an_answer(self, chat, label, got, text):
        assert "“answer R1”" in (reply := await chat.ask(text)) or "“回答 R1”" in reply
        assert ((await chat.settle("R1")).state, got) == ("waiting", [])

    async def test_free_text_is_an_answer_only_straight_after_the_question_or_in_reply_to_it(self, chat, label, got):
        assert "for you to answer: What goes on the label?" in await chat.ask("what are you waiting for")
        assert "I did not take that as your answer" in await chat.ask("use the EU list instead")
        assert "I did not take that as your answer" in await chat.ask("where is it now", reply_to=label)
        await chat.say("Fragile", reply_to=label)
        await chat.settle("R1")
        assert got == [("red", 2, "Fragile")]

    async def test_a_plain_reply_cannot_answer_a_question_that_has_not_been_shown(self, chat, got):
        await chat.run("paint")
        chat.fake.fail(429, containing="How many coats", retry_after=60)
        await chat.send("red")
        await chat.clock.sleeping(2 if chat.fake.platform == "slack" else 1)
        await chat.send("2")
        async with time_flying(chat.clock):
            await chat.fake.post_with("I did not act on that")
        assert [wait.name for wait in (await chat.settle("R1")).waiting_for] == ["coats"]

    async def test_ok_in_the_runs_thread_does_not_answer_a_question_put_in_another_channel(self, slack, got):
        slack.settings["channels"] = {"finance": slack.fake.group(2)}
        slack.fake.join(slack.fake.group(2), FINANCE)
        card, _ = sorted(await slack.run("buy", chat=slack.group, mention=True), key=lambda post: post.chat)
        assert await slack.say("ok", reply_to=card, person=FINANCE) == []
        assert (await slack.settle("R1")).state == "waiting"

    async def test_an_answer_in_a_thread_that_is_over_the_limit_is_refused(self, slack, got):
        _, question = await slack.run("paint", chat=slack.group, mention=True)
        assert "over the limit" in await slack.ask("x" * 4000 + " y", reply_to=question)

    async def test_with_two_runs_asking_it_asks_which(self, chat, got):
        _, first = await chat.run("paint")
        _, second = await chat.run("paint")
        assert "R1 · Paint\nWhich colour?\nPut your answer after “answer R1”." in await chat.ask("red")
        await chat.say("red", reply_to=second)
        await chat.say("answer R1 colour=blue")
        await chat.settle("R1", "R2")
        assert ("R1 has its answer: blue" in first.text, "R2 has its answer: red" in second.text) == (True, True)

    async def test_in_a_shared_chat_only_the_person_asked_can_answer(self, chat, got):
        _, question = await chat.run("paint", chat=chat.group, mention=True)
        [refusal] = await chat.press(question, "red", person=COLLEAGUE)
        assert f"That question is for {chat.fake.person(MEMBER)}," in refusal.text
        await chat.say("red", reply_to=question, person=COLLEAGUE)
        assert (await chat.settle("R1")).waiting_for[0].name == "colour"
        await chat.say("Blue", reply_to=question)
        assert (await chat.settle("R1")).waiting_for[0].name == "coats"

    @pytest.mark.parametrize("has_channel", [False, True])
    async def test_a_role_is_asked_in_its_channel_or_else_in_private(self, chat, got, has_channel):
        if has_channel:
            chat.settings["channels"] = {"finance": chat.group}
        await chat.run("buy")
        question = await chat.fake.post_with("May they?", chat=chat.group if has_channel else chat.fake.dm(FINANCE))
        assert f"That question is for {chat.fake.person(FINANCE)} (finance)" in await chat.ask("answer yes")
        assert "Buy a boat" in await chat.ask("status R1", person=FINANCE)
        await chat.say("answer no", person=FINANCE, chat=question.chat, mention=has_channel)
        await chat.settle("R1")
        assert (got, question.buttons) == ([False], [])

    async def test_an_expired_question_loses_its_buttons_and_closes_the_run(self, chat, got):
        chat.fake.join(chat.group, FINANCE)
        _, question = await chat.run("buy", chat=chat.group, mention=True)
        chat.clock.advance(3600)
        await chat.settle("R1")
        assert (question.buttons, "expired unanswered" in question.text) == ([], True)
        assert "Closed\nThe question “allowed” was not answered in time." in chat.fake.posts[-1].text

    @pytest.mark.parametrize("data", ["nonsense", "en choose R1 1 0", "en choose R1 2 7", "en run R1", "fr status R1"])
    async def test_a_button_that_the_bot_never_made_changes_nothing(self, telegram, got, data):
        _, question = await telegram.run("paint")
        question.button_data["odd"] = data
        [reply] = await telegram.press(question, "odd")
        assert reply.text == "I do not know that button. Nothing changed."


class TestResuming:
    @pytest.fixture
    def errors(self, app):
        errors = [PermissionError("no access")]

        def upload():
            if errors:
                raise errors.pop()

        @app.task("Upload the report")
        async def report(run):
            await run.step("upload", upload)

        return errors

    async def test_a_failure_names_its_cause_and_offers_the_way_on(self, chat, errors):
        _, failure = await chat.run("report", chat=chat.group, mention=True)
        assert "upload failed: no access" in failure.text
        [refusal] = await chat.press(failure, "Resume", person=COLLEAGUE)
        assert "Only the requester or an operator" in refusal.text
        await chat.press(failure, "Resume", person=OPERATOR)
        assert (await chat.settle("R1")).state == "completed"
        [again] = await chat.press(failure, "Resume", stale=True)
        assert "R1 has ended for good" in again.text

    async def test_only_a_sure_reading_acts(self, chat, errors):
        await chat.run("report")
        [confirmation] = await chat.say("could you maybe resume the upload?")
        assert "Resume R1? Nothing has changed yet." in confirmation.text
        assert "Resume R1? Nothing has changed yet." in await chat.ask("continue", person=OPERATOR)
        await chat.say("don't resume")
        assert (await chat.settle("R1")).state == "failed"
        await chat.say("继续")
        assert (await chat.settle("R1")).state == "completed"
