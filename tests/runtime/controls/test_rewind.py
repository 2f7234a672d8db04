"""Checkpoints, going back, rounds and deploys: none of them may do an action twice."""

import asyncio

import pytest

from handrail import App, NotApplied, RequestRefused, StepFailed
from tests.support.runs import kinds
from tests.support.shop import version


@pytest.fixture
def prices():
    return [40]


@pytest.fixture
def refund(app, shop, prices):
    @app.task("Refund {order}", unique="{order}")
    async def refund(run, order: str = "A1"):
        run.plan("price", "pay", "check", "ok", "mail")
        amount = await run.step("price", lambda: prices[-1])
        await run.act("pay", shop.pay, order, amount)
        await run.verify("check", lambda: True)
        await run.ask("ok", "Send the mail?")
        await run.act("mail", shop.pay, "mail")


async def test_a_checkpoint_has_its_six_parts(app, chat, shop):
    @app.task("Refund A1")
    async def task(run):
        run.plan("pay", "order", "mail", "confirm")
        await run.act("pay", shop.pay, "A1")
        await run.observe("order", shop.get_order, version_of=version)
        shop.faults = ["lose the request"]
        await run.act("mail", shop.pay)

    await chat.say("run task", person="ann")
    checkpoint = (await chat.status()).model_dump(mode="json")["checkpoint"]
    assert checkpoint == {
        "goal": "Refund A1",
        "phase": {"state": "blocked", "round": 1, "at": "mail", "steps_done": 1},
        "actions_done": ["pay"],
        "earlier_actions": 0,
        "receipts": [{"action": "pay", "key": shop.keys[0], "receipt": {"id": "RF-1"}, "attested_by": ""}],
        "open_items": [
            {"kind": "unknown", "name": "mail", "count": 1},
            {"kind": "planned", "name": "confirm", "count": 1},
        ],
        "resume_conditions": [
            {"kind": "settled", "name": "mail", "version": None},
            {"kind": "unchanged", "name": "order", "version": 2},
            {"kind": "role", "name": "test:ann", "version": None},
        ],
    }
    assert [event.detail async for event in chat.runtime.history("R1") if event.kind == "checkpoint"] == [checkpoint]
    [history] = await chat.say("history")
    assert history.text.endswith(
        "Goal: Refund A1\nPhase: Blocked, at mail\nActions done: pay\nReceipts: pay → id: RF-1\n"
        "Open: mail (unknown), confirm\n"
        "To resume: mail is settled; order is still at version 2; the requester (test:ann) still has their role"
    )


class TestRewind:
    @pytest.mark.parametrize("to", [None, "price", "pay", "price#1"])
    async def test_a_finished_action_matches_again_and_history_is_kept(self, chat, shop, refund, to):
        await chat.say("run refund")
        before = await kinds(chat.runtime, "R1")
        await chat.runtime.rewind("R1", to)
        await chat.settle()
        await chat.say("answer yes")
        after = await kinds(chat.runtime, "R1")
        assert shop.paid == [("A1", 40), "mail"] and after[: len(before)] == before
        assert (after.count("action_kept"), after.count("verified"), after.count("withdrawn")) == (1, 2, 1)
        assert len((await chat.status()).evidence) == 1

    @pytest.mark.parametrize(("label", "paid"), [("Send this too", [40, 50]), ("Skip it", [40])])
    async def test_another_action_under_a_kept_name_needs_a_person(self, chat, shop, prices, refund, label, paid):
        await chat.say("run refund")
        prices.append(50)
        *_, told = await chat.say("rewind R1 to price")
        assert "pay (A1, 50) has not been sent: it may repeat an earlier action. That was pay (A1, 40)." in told.text
        [refusal] = await chat.say("resume")
        assert "a person must say" in refusal.text and len(shop.paid) == 1
        await chat.press(label)
        assert [amount for _, amount in shop.paid] == paid and (await chat.status()).state == "waiting"

    async def test_each_kept_action_matches_once(self, app, chat, shop):
        counts = [2]

        @app.task("Send")
        async def task(run):
            for _ in range(await run.step("count", counts.pop)):
                await run.act("send", shop.pay, "same")
            await run.ask("more", "More?")

        await chat.say("run task")
        counts.append(5)
        await chat.say("rewind R1 start")
        assert ((await chat.status()).reason.cause, len(shop.keys)) == ("unconfirmed", 2)
        await chat.press("Send this too")
        assert len(set(shop.keys)) == len(shop.keys) == 5

    async def test_one_that_was_never_applied_gets_no_pass(self, chat, shop, prices, refund):
        shop.faults = ["refuse"]
        await chat.say("run refund")
        for price in (50, 40):
            prices.append(price)
            await chat.say("rewind R1 price")
        assert ((await chat.status()).reason.cause, shop.paid) == ("unconfirmed", [("A1", 50)])

    async def test_it_is_refused_while_an_outcome_is_unknown(self, chat, shop, refund):
        shop.faults = ["lose the answer"]
        await chat.say("run refund")
        for control in (chat.runtime.rewind, chat.runtime.fork):
            with pytest.raises(RequestRefused, match="The outcome of pay of R1 is unknown"):
                await control("R1")

    async def test_an_unknown_step_is_refused_with_the_known_ones(self, chat, refund):
        await chat.say("run refund")
        [refusal] = await chat.say("rewind R1 prize")
        assert refusal.text == "R1 has no step named “prize”. The latest are: price, pay, check. Nothing changed."

    async def test_buttons_offer_the_steps_and_work_once(self, chat, refund):
        await chat.say("run refund")
        [offer] = await chat.say("rewind")
        assert offer.buttons == ["The start", "price", "pay", "check"]
        told, *_ = await chat.press("pay", offer)
        assert "rewound it to pay.\nThe action already done is kept" in told.text
        assert "out of date" in (await chat.press("pay", offer))[0].text


class TestFork:
    async def test_it_carries_on_from_the_checkpoint_and_closes_its_parent(self, chat, shop, prices, refund):
        await chat.say("run refund")
        prices.append(50)
        await chat.say("fork R1")
        await chat.say("answer yes")
        parent, fork = await chat.status("R1"), await chat.status("R2")
        assert (parent.state, parent.reason.cause, fork.state, fork.forked_from) == (
            "closed",
            "forked",
            "completed",
            "R1",
        )
        assert shop.paid == [("A1", 40), "mail"] and fork.checkpoint.actions_done == ["pay", "mail"]

    async def test_new_inputs_start_it_from_the_top_and_a_changed_action_is_confirmed(self, chat, shop, refund):
        await chat.say("run refund")
        await chat.say("fork R1 order=A2")
        fork = await chat.status()
        assert (fork.goal, fork.reason.cause, len(shop.keys)) == ("Refund A2", "unconfirmed", 1)

    async def test_both_act_only_on_a_persons_word(self, chat, shop, refund):
        await chat.say("run refund")
        posts = await chat.say("fork R1 both")
        assert any("R2 and R1 may both act" in post.text for post in posts)
        assert [run.state for run in await chat.runtime.runs()] == ["waiting", "waiting"]

    async def test_a_second_fork_would_not_know_what_the_first_did(self, chat, shop, refund):
        await chat.say("run refund")
        await chat.say("fork R1")
        await chat.say("answer yes")
        [refusal] = await chat.say("fork R1")
        assert "R1 already carries on as R2" in refusal.text and len(await chat.runtime.runs()) == 2

    async def test_it_respects_unique_and_validates_inputs(self, chat, refund):
        await chat.say("run refund order=A1")
        await chat.say("run refund order=A2")
        assert "R2 is for the same thing" in (await chat.say("fork R1 order=A2"))[0].text
        assert "no input named “ordr”. Did you mean order?" in (await chat.say("fork R1 ordr=A3"))[0].text
        assert (await chat.status("R1")).state == "waiting"

    async def test_a_failed_call_is_reopened_in_the_fork(self, chat, shop, prices, refund):
        prices.clear()
        await chat.say("run refund")
        prices.append(7)
        await chat.say("fork R1")
        assert shop.paid == [("A1", 7)]


async def test_what_a_task_did_about_a_failure_is_kept_when_it_is_resumed(app, chat, shop):
    results = [1, None, None]

    @app.task("Ship")
    async def task(run):
        try:
            await run.step("ship", lambda: 1 / results.pop())
        except StepFailed:
            await run.act("alert", shop.pay, "alert")
            raise
        await run.act("invoice", shop.pay, "invoice")

    await chat.say("run task")
    await chat.say("resume")
    await chat.say("resume")
    assert ((await chat.status()).state, shop.paid) == ("completed", ["alert", "invoice"])


class TestRounds:
    @pytest.mark.parametrize("how", ["loop", "next_round"])
    async def test_one_ticket_through_three_rounds_of_changes_and_restarts(self, app, chat, shop, how):
        @app.task("Draft, round {number}")
        async def draft(run, ticket: str = "", number: int = 1):
            ticket = ticket or (await run.act("ticket", shop.pay))["id"]
            while await run.ask("review", "Any changes?") != "none":
                if how == "next_round":
                    await run.next_round(ticket=ticket, number=number + 1)
            return ticket

        await chat.say("run draft")
        for answer in ("shorter", "longer", "bluer", "none"):
            await (chat.crash() if answer == "longer" else chat.restart())
            await chat.say(f"answer {answer}")
        status = await chat.status()
        assert (status.result, len(shop.keys), status.round) == ("RF-1", 1, 1 if how == "loop" else 4)

    async def test_calls_are_new_and_the_record_carries_on(self, app, finish, runtime, shop):
        @app.task("Poll {left}")
        async def poll(run, left: int):
            await run.act("post", shop.pay, "hello")
            await run.verify("posted", lambda: True)
            if left:
                try:
                    await run.next_round(left=left - 1)
                finally:
                    await run.act("never", shop.pay, "never")

        status = await finish(poll, left=2)
        assert (status.goal, status.budget.steps_used, status.position.verified) == ("Poll 0", 3, 3)
        assert (shop.paid, status.actions_done) == (["hello"] * 3, 3)
        assert (await kinds(runtime, "R1")).count("checkpoint") == 2

    async def test_bad_inputs_fail_the_run_and_lose_nothing(self, app, finish):
        @app.task("Poll")
        async def poll(run, left: int):
            await run.step("look", int)
            await run.next_round(left="many")

        status = await finish(poll, left=1)
        assert "left is invalid" in status.reason.detail["message"] and status.round == 1


class TestDeploys:
    @pytest.fixture
    async def paid(self, app, chat, shop):
        @app.task("Refund")
        async def refund(run):
            await run.act("pay", shop.pay, 40)
            await run.ask("ok", "Go on?")

        await chat.say("run refund", person="ann")

    async def test_renaming_the_step_that_paid_blocks_until_the_code_is_restored(self, app, chat, shop, paid):
        renamed = App()

        @renamed.task("Refund")
        async def refund(run):
            await run.act("send money", shop.pay, 40)
            await run.ask("ok", "Go on?")

        await chat.restart(renamed)
        *_, told = await chat.say("answer yes", person="ann")
        assert "The action “pay” is on record, and the task no longer asks for it" in told.text
        await chat.press("Resume")
        assert (await chat.status()).reason.cause == "diverged"
        await chat.restart(app)
        await chat.press("Resume")
        assert ((await chat.status()).state, shop.paid) == ("completed", [40])

    async def test_a_rewind_is_no_way_round_it_without_a_persons_word(self, chat, shop, paid):
        renamed = App()

        @renamed.task("Refund")
        async def refund(run):
            await run.act("send money", shop.pay, 40)

        await chat.restart(renamed)
        *_, told = await chat.say("rewind R1 start")
        assert "send money (40) has not been sent" in told.text and "That was pay (40)" in told.text
        await chat.press("Skip it")
        assert ((await chat.status()).state, shop.paid) == ("completed", [40])

    @pytest.mark.parametrize("change", ["removed", "other arguments", "now a step", "new action before it"])
    async def test_other_changes_to_an_action_block_too(self, chat, shop, paid, change):
        changed = App()

        @changed.task("Refund")
        async def refund(run):
            if change == "other arguments":
                await run.act("pay", shop.pay, 41)
            elif change == "now a step":
                await run.step("pay", int, 40)
            elif change == "new action before it":
                await run.act("notify", shop.pay, 0)
                await run.act("pay", shop.pay, 40)
            await run.ask("ok", "Go on?")

        await chat.restart(changed)
        await chat.say("answer yes", person="ann")
        assert ((await chat.status()).reason.cause, shop.paid) == ("diverged", [40])

    async def test_code_that_still_replays_carries_on_and_says_so(self, chat, shop, paid):
        extended = App()

        @extended.task("Refund")
        async def refund(run):
            await run.step("log", int)
            await asyncio.gather(run.act("pay", shop.pay, 40), run.ask("ok", "Go on?"))
            await run.act("mail", shop.pay, "mail")

        await chat.restart(extended)
        await chat.say("answer yes", person="ann")
        assert shop.paid == [40, "mail"] and "code_changed" in await kinds(chat.runtime, "R1")

    async def test_a_new_version_blocks_until_an_operator_accepts_it(self, chat, shop, paid):
        second = App()

        @second.task("Refund", version=2)
        async def refund(run):
            await run.act("pay", shop.pay, 40)
            await run.ask("ok", "Go on?")
            await run.act("mail", shop.pay, "mail")

        await chat.restart(second)
        *_, told = await chat.say("answer yes", person="ann")
        assert "The task's version has changed from none to 2" in told.text
        [refusal] = await chat.press("Accept the new version", person="ann")
        assert "Only an operator" in refusal.text
        await chat.say("fork R1", person="ann")
        assert ((await chat.status()).reason.cause, shop.paid) == ("version_changed", [40])
        await chat.press("Accept the new version", person="olga")
        assert "version_accepted" in await kinds(chat.runtime, "R2") and (await chat.status()).state == "waiting"


class TestClose:
    async def test_it_is_final_and_lists_what_remains(self, chat, shop, refund):
        await chat.say("run refund", person="ann")
        assert "Only the requester or an operator" in (await chat.say("close R1", person="bob"))[0].text
        [told] = await chat.say("close R1 the customer withdrew", person="ann")
        assert "Closed by test:ann: the customer withdrew" in told.text and "pay (A1, 40): done" in told.text
        assert any("no longer needs this answer" in post.text for post in chat.posts)
        assert "has ended for good" in (await chat.say("resume R1"))[0].text

    @pytest.mark.parametrize("words", ["close", "close R1?", "close R1 when it is done", "关闭 R1 吗"])
    async def test_anything_but_a_plain_order_is_confirmed_first(self, chat, refund, words):
        await chat.say("run refund")
        [question] = await chat.say(words)
        assert (await chat.status()).state == "waiting"
        await chat.press(question.buttons[0])
        assert (await chat.status()).state == "closed"

    async def test_an_unknown_outcome_is_shown_first_and_can_be_resolved_after(self, chat, shop, refund):
        shop.faults = ["lose the answer"]
        await chat.say("run refund")
        [question] = await chat.say("close R1")
        [closed] = await chat.press("Close for good")
        assert "outcome unknown" in question.text and "outcome unknown" in closed.text
        await chat.say("resolve R1 pay done")
        status = await chat.status()
        assert (status.state, status.unsettled) == ("closed", [])


async def test_a_resume_after_a_fallback_asks_before_paying_the_first_way_too(app, chat, shop):
    declined = [NotApplied("declined", retry=False)]

    async def by_card(action):
        if declined:
            raise declined.pop()
        return await shop.pay(action, "card")

    @app.task("Refund")
    async def refund(run):
        try:
            await run.act("card", by_card)
        except StepFailed:
            return (await run.act("bank", shop.pay, "bank"))["misspelt"]

    assert "After card failed, so did the task: 'misspelt' was not found" in (await chat.say("run refund"))[-1].text
    assert "That was bank" in (await chat.say("resume"))[-1].text
    assert shop.paid == ["bank"]


@pytest.mark.parametrize(("word", "paid"), [("Skip it", []), ("Send this too", ["mail"])])
async def test_a_word_on_one_renamed_action_releases_no_other(app, chat, shop, word, paid):
    @app.task("Refund")
    async def refund(run):
        for name in names:
            await run.act(name, shop.pay, name.removeprefix("send "))
        await run.wait_for("go")

    names = ["mail", "pay"]
    await chat.say("run refund")
    names, app._tasks["refund"].code_digest = ["send mail", "send pay"], "deployed"
    await chat.say("rewind R1 start")
    assert "send pay (pay) has not been sent" in (await chat.press(word))[-1].text
    assert shop.paid == ["mail", "pay", *paid]


async def test_a_round_takes_its_new_unique_value_and_waits_if_another_run_has_it(app, chat):
    @app.task("Invoice {number}", unique="{number}")
    async def invoice(run, number: int):
        await run.wait_for("go")
        await run.next_round(number=number + 1)

    await chat.say("run invoice number=1")
    await chat.runtime.signal("R1", "go")
    await chat.settle()
    assert "Nothing new was started" in (await chat.say("run invoice number=2"))[-1].text
    await chat.say("run invoice number=1")
    await chat.runtime.signal("R2", "go")
    assert "for the same thing as R1" in (await chat.settle())[-1].text


async def test_closing_a_run_does_not_forget_its_unknown_payment(app, chat, shop):
    @app.task("Refund", unique="{order}")
    async def refund(run, order: str):
        await run.act("pay", shop.pay, order)

    shop.faults = ["lose the request"]
    await chat.say("run refund order=A")
    await chat.runtime.close("R1")
    await chat.settle()
    [refusal] = await chat.say("run refund order=A")
    assert len(shop.keys) == 1
    await chat.say(refusal.text.splitlines()[-2])
    await chat.say("run refund order=A")
    assert shop.paid == ["A"]


async def test_a_fork_for_another_unique_value_takes_no_kept_action_for_its_own(app, chat, shop):
    @app.task("Refund", unique="{order}")
    async def refund(run, order: str):
        await run.act("pay", shop.pay)

    await chat.say("run refund order=A")
    await chat.say("fork R1 order=B")
    assert (await chat.status()).reason.cause == "unconfirmed"


async def test_a_check_from_before_an_action_that_a_rewind_left_behind_verifies_nothing(app, chat, shop):
    @app.task("Deploy")
    async def deploy(run):
        await run.verify("healthy", lambda: True)
        if await run.ask("go", "Migrate?", bool):
            await run.act("migrate", shop.pay)
            await run.verify("after", lambda: False)

    for message in ("run deploy", "answer yes", "rewind R1 go", "answer no"):
        await chat.say(message)
    assert ((await chat.status()).state, (await chat.status()).verified) == ("completed", False)


async def test_two_runs_that_may_both_act_never_share_a_key(app, chat, shop):
    @app.task("Refund")
    async def refund(run):
        await run.act("pay", shop.pay)

    shop.faults = ["refuse"]
    await chat.say("run refund")
    await chat.say("fork R1 both")
    await chat.advance(60)
    assert len({payment[0] for payment in shop.payments}) == 2
