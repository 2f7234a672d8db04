"""Starting a task, giving a reason and editing a review, through a dialog or one question at a time."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import Field

from handrail import File, Rejected
from handrail.bot.conversation import inbox
from handrail.bot.maintenance.retention import prune
from handrail.bot.settings.schema import Retention
from handrail.storage.errors import StorageError
from handrail.testing import Chat
from tests.support.chats import COLLEAGUE, FINANCE
from tests.support.runs import time_flying
from tests.support.teams import texts

Amount = Annotated[Decimal, Field(gt=0, description="In euros.")]


@pytest.fixture(autouse=True)
def got(app):
    got = []

    @app.task("Refund {amount} on order {order}")
    async def refund(run, order: str, amount: Amount, note: str = "none given", urgent: bool = False):
        got.append((order, amount, note, urgent))

    @app.task("Deploy {version} to {env}")
    async def deploy(run, version: str, env: Literal["staging", "production"], day: date):
        got.append((version, env, day))

    @app.task("Announce {message}")
    async def announce(run, message: str):
        got.append(message)

    @app.task("Load {doc}")
    async def load(run, sheet: str, doc: File):
        got.append((sheet, doc.read()))

    @app.task("Pay")
    async def pay(run):
        try:
            content = {"amount": Decimal(400), "memo": "late", "to": "Acme"}
            got.append((await run.review("approve", content, by="finance", editable=["amount", "memo"])).content)
        except Rejected as error:
            got.append(error.comment)

    @app.task("Paint")
    async def paint(run):
        got.append(await run.ask("colour", "Which colour?"))

    return got


@pytest.fixture
async def typed(app):
    async with Chat(app) as chat:
        yield chat


async def task_button(chat, task, **how):
    [tasks] = await chat.say("tasks", **how)
    return await chat.press(tasks, task)


class TestValuesInOrder:
    async def test_a_whole_and_clear_command_starts_at_once(self, typed, got):
        for values in ("1002 40", "1002, 40", "１００２，４０", "1002 amount=40"):
            await typed.say(f"run refund {values}")
            assert got.pop() == ("1002", 40, "none given", False)
        await typed.say("run refund 1002 40 “came late” yes")
        assert got == [("1002", 40, "came late", True)]

    async def test_a_second_word_is_not_silently_given_to_an_optional_input(self, app):
        @app.task("Thank {vendor}")
        async def thank(run, vendor: str, note: str = ""): ...

        async with Chat(app) as chat:
            assert "Start" in (await chat.say("run thank Acme Corp"))[0].buttons

    async def test_anything_less_clear_is_shown_first(self, typed, got):
        for words, shown in {
            "run refund 1002 40 please": "“Refund 40 on order 1002”?\nNote: none given",
            "run refund 1002 $40": "“Refund 40 on order 1002”",
            "run refund order=1002 40": "“Refund 40 on order 1002”",
            "run refund for order 1002 of 40 dollars": "“Refund 40 on order 1002”",
            "refund 1002 40": "“Refund 40 on order 1002”",
            "run refund 1002 40 damaged in transit": "Note: damaged in transit",
            "run refnd 1002 40": "“Refund 40 on order 1002”",
            "/refund 1002 40": "“Refund 40 on order 1002”",
            "run refund Acme Corp 900": "“Refund 900 on order Acme Corp”",
            "run deploy v2 staging tomorrow": "Day: 20",
            "run announce Lunch is here": "“Announce Lunch is here”",
            "run announce what failed today": "“Announce what failed today”",
            "run announce again": "“Announce again”",
        }.items():
            [offer] = await typed.say(words)
            assert shown in offer.text and offer.buttons == ["Start", "Change", "Cancel"], words
        assert got == []


class TestOneAtATime:
    async def test_each_input_is_asked_for_and_the_whole_is_shown_across_a_restart(self, chat, got):
        assert "Version?" in await chat.ask("run deploy")
        [asked] = await chat.say("v2")
        assert asked.buttons == ["staging", "production", "Cancel"]
        await chat.restart()
        assert "Day?" in (await chat.press(asked, "production"))[-1].text
        assert "Day needs a date, such as 2026-03-31, not “soon”." in await chat.ask("soon")
        [whole] = await chat.say("2027/3/1")
        assert whole.text == "Start “Deploy v2 to production”?\nDay: 2027-03-01" and not got
        await chat.press(whole, "Start")
        await chat.settle("R1")
        assert "started already, as R1" in (await chat.press(whole, "Start", stale=True))[-1].text
        assert got == [("v2", "production", date(2027, 3, 1))]
        assert whole.text.endswith("Started as R1.") and not any("Cancel" in post.buttons for post in chat.fake.posts)

    async def test_typed_words_alone_are_enough_in_either_language(self, typed, got):
        for words in ("run refund", "order 1002", "-5", "$40", "change", "urgent", "yes", "ok"):
            [last] = await typed.say(words)
        assert "Urgent: Yes" in last.text and "Press Start" in last.text and not got
        await typed.say("start")
        for words in ("运行 refund", "A7", "40元", "修改", "note：Acme asked for it"):
            [last] = await typed.say(words)
        assert "要启动“Refund 40 on order A7”吗？" in last.text
        await typed.say("启动")
        assert got == [("1002", 40, "none given", True), ("A7", 40, "Acme asked for it", False)]

    async def test_a_command_is_still_a_command_and_other_words_are_the_value(self, typed):
        await typed.say("run paint", private=True)
        await typed.advance(1)
        await typed.say("run announce", private=True)
        [status] = await typed.say("where is it now?", private=True)
        assert "R1" in status.text and "I am still waiting for this: Message." in status.text
        for words in ("the deploy failed and we are on it", "refund was promised on 12 May", "“stop”"):
            assert f"“Announce {words.strip('“”')}”" in texts(await typed.say(words, private=True))
            await typed.press("Change", private=True)
        await typed.say("stop", private=True)
        assert (await typed.status("R1")).state == "stopped"

    async def test_a_question_that_a_run_has_asked_since_gets_the_reply(self, typed, got):
        await typed.say("run announce")
        await typed.advance(1)
        await typed.say("run paint")
        await typed.say("blue")
        assert got == ["blue"]

    async def test_cancel_drops_the_form_and_stops_no_run(self, typed):
        await typed.say("run paint")
        await typed.advance(1)
        await typed.say("run refund")
        assert "Nothing was started" in texts(await typed.say("cancel"))
        assert (await typed.status("R1")).state == "waiting"

    async def test_an_expired_form_says_so_and_offers_to_begin_again(self, typed, got):
        await typed.say("run refund 1002")
        await typed.advance(3601)
        assert "expired after 1 h" in texts(await typed.say("40"))
        assert "Order?" in texts(await typed.press("Start again")) and not got

    async def test_a_form_that_is_left_loses_its_buttons(self, telegram):
        [asked] = await telegram.say("run refund")
        await telegram.posts_after(prune(telegram.store, telegram.clock.now() + 3601, Retention()))
        assert asked.text.endswith("This form has expired.") and not asked.buttons

    async def test_in_a_shared_chat_only_its_owner_fills_it_in(self, chat, got):
        [asked] = await chat.say("run refund 1002", chat=chat.group, mention=True)
        await chat.say("400", person=COLLEAGUE, reply_to=asked)
        assert "That form is for" in (await chat.press(asked, "Cancel", person=COLLEAGUE))[-1].text
        [whole] = await chat.say("40", reply_to=asked)
        [card, *_] = await chat.press(whole, "Start")
        await chat.settle("R1")
        assert got == [("1002", 40, "none given", False)]
        assert "R1" in await chat.ask("status", reply_to=card)

    async def test_a_reply_reaches_the_form_that_it_is_under(self, chat):
        [first] = await chat.say("run refund", chat=chat.group, mention=True)
        [second] = await chat.say("run announce", chat=chat.group, mention=True)
        assert "Refund … on order 1005" in await chat.ask("1005", reply_to=first)
        assert "Start “Announce ask " in await chat.ask(f"ask {chat.fake.handle(COLLEAGUE)}", reply_to=second)

    async def test_a_reply_that_is_cut_off_by_a_crash_fills_only_one_field(self, telegram, monkeypatch):
        await telegram.say("run refund")
        failures, conclude = [StorageError("full")], inbox._conclude

        def failing_once(*arguments):
            conclude(*arguments)
            if failures:
                raise failures.pop()

        monkeypatch.setattr(inbox, "_conclude", failing_once)
        async with time_flying(telegram.clock):
            assert "Refund … on order 1002" in await telegram.ask("1002")

    async def test_a_repeat_is_flagged_after_the_first_run_was_retitled(self, app):
        @app.task("Credit {amount} on order {order}")
        async def credit(run, order: str, amount: int):
            await run.retitle(f"Credit 40 on order {order}")

        async with Chat(app) as chat:
            await chat.say("run credit 1002 400")
            for words in ("again R1", "run credit 1002 400 please"):
                assert "R1 is the same request" in texts(await chat.say(words)), words

    async def test_a_repeat_is_flagged_however_old_the_first_run_is(self, typed):
        for order in range(1000, 1030):
            await typed.runtime.start("refund", {"order": str(order), "amount": 40}, actor="terminal:you")
        await typed.settle()
        assert "R1 is the same request" in texts(await typed.say("refund 40 on order 1000", private=True))


async def test_an_answer_that_names_someone_is_not_dropped_in_silence(slack, got):
    *_, asked = await slack.run("paint", chat=slack.group, mention=True)
    assert await slack.say(f"{slack.fake.handle(COLLEAGUE)} any idea?", reply_to=asked) == []
    assert "did not take that as your answer" in await slack.ask(f"ask {slack.fake.handle(COLLEAGUE)}", reply_to=asked)


class TestDialog:
    async def test_a_button_opens_the_inputs_and_a_submission_starts_one_run(self, slack, got):
        assert await task_button(slack, "refund") == []
        modal = slack.modal()
        assert modal.values == {"order": "", "amount": "", "note": "none given", "urgent": "No"}
        assert modal["Amount"].hint.startswith("In euros.") and modal["Urgent"].choices == ["Yes", "No"]
        await slack.submit(modal, {"order": "1002", "amount": "-4"})
        assert modal.errors == {"amount": "Amount cannot be “-4”: it must be more than 0."}
        await slack.restart()
        await slack.submit(modal, {"amount": "40", "note": "", "urgent": "Yes"})
        await slack.settle("R1")
        await slack.restart()
        assert await slack.redeliver(modal.submitted) == [] and not modal.is_open
        assert got == [("1002", 40, "", True)]

    async def test_a_slash_command_fills_in_what_it_was_given(self, slack, got):
        assert await slack.say("/handrail run deploy env=Staging day=2027/3/1", chat=slack.group) == []
        shown = [(field.kind, field.value) for field in slack.modal().fields]
        assert shown == [("line", ""), ("choice", "staging"), ("date", "2027-03-01")]
        [card, *_] = await slack.submit(slack.modal(), {"version": "v2"})
        await slack.settle("R1")
        assert (card.chat, got) == (slack.group, [("v2", "staging", date(2027, 3, 1))])

    async def test_cancel_after_a_closed_dialog_is_still_about_the_summary(self, slack):
        [whole] = await slack.say("refund 40 on order 1002")
        assert await slack.press(whole, "Change") == [] and slack.modal()["Amount"].value == "40"
        assert "Nothing was started" in await slack.ask("cancel")

    async def test_a_file_is_asked_for_after_the_dialog(self, slack, got):
        await task_button(slack, "load")
        assert "Reply with an attached file" in (await slack.submit(slack.modal(), {"sheet": "Q1"}))[-1].text
        [whole] = await slack.say("", files={"a.csv": b"1,2"})
        await slack.press(whole, "Start")
        await slack.settle("R1")
        assert got == [("Q1", b"1,2")]

    async def test_a_dialog_that_does_not_open_is_asked_in_the_chat(self, slack):
        await slack.start()
        slack.fake.answer_once("views.open", "expired_trigger_id")
        [asked] = await slack.say("/handrail run refund", chat=slack.group)
        assert "Amount?" in await slack.ask("1002", reply_to=asked)

    async def test_a_dialog_that_was_closed_takes_no_message_and_an_expired_one_starts_nothing(self, slack, got):
        await task_button(slack, "announce")
        assert "did not understand" in await slack.ask("bananas")
        slack.clock.advance(3601)
        late, kept = await slack.submit(slack.modal(), {"message": "hello"})
        assert "expired" in late.text and kept.text == "Start “Announce hello”?"
        assert await slack.runtime.runs() == []


class TestReviews:
    @pytest.mark.parametrize("reason", ["", "It was <!here> refunded in May"])
    async def test_a_reason_for_a_rejection_is_optional_in_its_dialog(self, slack, got, reason):
        [card] = [post for post in await slack.run("pay") if "Reject" in post.buttons]
        await slack.press(card, "Reject", person=FINANCE)
        await slack.submit(slack.modal(FINANCE), {"Reason": reason})
        await slack.settle("R1")
        assert got == [reason] and not card.buttons

    async def test_a_reply_to_the_question_is_the_reason_whatever_it_sounds_like(self, telegram, got):
        reasons = ["already refunded", "还没收到货", "too much, stop doing these"]
        cards = [post for _ in reasons for post in await telegram.run("pay") if "Reject" in post.buttons]
        prompts = [(await telegram.press(card, "Reject", person=FINANCE))[-1] for card in cards]
        assert "not take that as your comment" in await telegram.ask("where is R1 now?", person=FINANCE)
        telegram.clock.advance(1000)
        for number, (prompt, reason) in enumerate(zip(prompts, reasons, strict=True), 1):
            await telegram.say(reason, person=FINANCE, reply_to=prompt)
            await telegram.settle(f"R{number}")
        assert got == reasons

    async def test_the_edit_button_leads_to_a_new_version(self, chat, got):
        [old] = [post for post in await chat.run("pay") if "Edit" in post.buttons]
        asked = await chat.press(old, "Edit", person=FINANCE)
        if modal := chat.modal(FINANCE):
            assert modal.values == {"amount": "400", "memo": "late"}
            await chat.submit(modal, {"amount": "forty"})
            assert list(modal.errors) == ["amount"]
            await chat.submit(modal, {"amount": "40"})
        else:
            assert "It is now: 400" in (await chat.press(asked[-1], "Amount", person=FINANCE))[-1].text
            assert "needs a number" in await chat.ask("forty", person=FINANCE)
            await chat.say("40元", person=FINANCE)
        await chat.settle("R1")
        [new] = [post for post in chat.fake.posts if "Approve" in post.buttons]
        assert "amount: 400 → 40" in new.text and new is not old and not got
        await chat.press(new, "Approve", person=FINANCE)
        await chat.settle("R1")
        assert got == [{"amount": 40, "memo": "late", "to": "Acme"}]

    async def test_a_dialog_for_a_version_that_has_been_decided_edits_nothing(self, slack, got):
        [card] = [post for post in await slack.run("pay") if "Edit" in post.buttons]
        await slack.press(card, "Edit", person=FINANCE)
        await slack.press(card, "Approve", person=FINANCE)
        await slack.settle("R1")
        assert "has ended" in (await slack.submit(slack.modal(FINANCE), {"amount": "4"}))[-1].text
        assert got[0]["amount"] == 400
