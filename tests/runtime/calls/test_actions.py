"""A write is made once, or a person is asked."""

import asyncio
import threading
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr

from handrail import Close, NotApplied, RequestRefused, StepFailed
from handrail.storage.sqlite import connection
from tests.support.gate import Gate
from tests.support.runs import kinds


@pytest.fixture
def refund(app, shop):
    def define(**options):
        @app.task("Refund {order}")
        async def refund(run, order: str = "A1"):
            return await run.act("pay", shop.pay, order, **{"check": shop.find} | options)

        return refund

    return define


async def outcome(chat):
    status = await chat.status()
    return status.state, status.reason.cause if status.reason else status.result


async def test_the_intent_is_durable_before_the_write_and_the_receipt_after(app, runtime, finish):
    seen = []

    async def pay(action, amount):
        seen.append((action, (await runtime.status("R1")).actions))
        return "RF-1"

    @app.task("Pay")
    async def task(run):
        return await run.act("pay", pay, Decimal("40.00"))

    status = await finish(task)
    [(action, [during])], [after] = seen, status.actions
    assert (during.state, during.key, during.arguments, action.attempt) == ("sending", action.key, "40.00", 1)
    assert (after.state, after.receipt, after.settled_by, status.result) == ("done", "RF-1", "receipt", "RF-1")


@pytest.mark.sqlite
async def test_an_action_costs_two_commits(app, finish, shop, monkeypatch):
    commits, write = [], connection.Connection.write

    def counting(self, operations):
        commits.append(operations)
        return write(self, operations)

    monkeypatch.setattr(connection.Connection, "write", counting)

    @app.task("Pay")
    async def task(run):
        await run.observe("constant", lambda: 1)
        before = len(commits)
        for number in range(10):
            await run.act("pay", shop.pay, number, check=shop.find, needed=lambda _: True)
        return len(commits) - before

    assert (await finish(task)).result == 20


class TestAfterACrash:
    async def test_a_receipt_that_is_found_is_adopted(self, chat, shop, refund):
        refund()
        chat.crash_after("pay")
        await chat.say("run refund")
        assert await outcome(chat) == ("completed", {"id": "RF-1"})
        assert shop.paid == ["A1"]
        assert "pay (A1): done, found by looking it up" in chat.posts[-1].text

    async def test_absence_is_believed_only_after_the_timeout_and_settle(self, chat, shop, refund):
        refund(timeout=60, settle=10)
        chat.crash_before("pay")
        await chat.say("run refund")
        key = (await chat.status()).unsettled[0].key
        await chat.advance(69)
        [answer] = await chat.say("status")
        assert shop.keys == [] and "The outcome of “pay” is unknown. Waiting to look again (1 s left)" in answer.text
        await chat.advance(1)
        assert (await outcome(chat), shop.keys) == (("completed", {"id": "RF-1"}), [key])

    async def test_a_write_that_lands_late_is_not_made_again(self, chat, shop, refund):
        refund()
        shop.look_up_lags = True
        chat.crash_after("pay")
        await chat.say("run refund")
        await chat.advance(65)
        shop.look_up_lags = False
        await chat.advance(3600)
        assert (await outcome(chat), shop.paid) == (("completed", {"id": "RF-1"}), ["A1"])

    @pytest.mark.parametrize(
        ("options", "why"),
        [
            ({"check": None}, "I have no way to look it up"),
            ({"check": lambda *_: 1 / 0}, "Looking it up failed (division by zero"),
            ({"check": lambda *_: []}, "it returned [], which could mean either"),
            ({"check": lambda *_: None, "settle": None}, "it could take effect late"),
            ({"check": lambda *_: None, "timeout": None}, "it could take effect late"),
        ],
    )
    async def test_a_person_is_asked_when_code_cannot_tell(self, chat, shop, refund, options, why):
        refund(**options)
        chat.crash_after("pay")
        *_, asked = await chat.say("run refund")
        assert "It is not known whether pay (A1) took effect: cut off by a crash" in asked.text
        assert why in asked.text and shop.keys[0] in asked.text
        await chat.say("resume")
        await chat.restart()
        await chat.advance(86_400)
        assert (await outcome(chat), shop.paid) == (("blocked", "outcome_unknown"), ["A1"])

    async def test_an_idempotent_action_is_sent_again_with_the_same_key(self, chat, shop, refund):
        refund(check=None, idempotent=True)
        chat.crash_after("pay")
        await chat.say("run refund")
        assert (await chat.status()).state == "completed" and shop.keys == [shop.keys[0]] * 2

    async def test_an_action_that_kills_the_process_every_time_ends_blocked(self, chat, shop, refund):
        refund()
        for _ in range(3):
            chat.crash_before("pay")
        await chat.say("run refund")
        await chat.advance(3600)
        assert (await outcome(chat), shop.paid) == (("blocked", "attempts_spent"), [])

    async def test_so_does_a_look_up_that_kills_it(self, chat, shop, refund):
        async def deadly(*_):
            chat._simulate_crash()

        refund(check=deadly)
        shop.faults = ["lose the answer"]
        *_, told = await chat.say("run refund")
        assert await outcome(chat) == ("blocked", "crash_loop")
        assert "The service went down 6 times in a row" in told.text and "pay (A1): outcome unknown" in told.text


class TestErrors:
    async def test_any_error_leaves_the_outcome_unknown_and_cannot_be_caught(self, app, chat, shop):
        async def pay(action):
            await shop.pay(action, "A1")
            raise KeyError("id")

        @app.task("Pay")
        async def task(run):
            try:
                await run.act("pay", pay)
            except Exception:
                await run.act("pay another way", shop.pay, "A1")

        await chat.say("run task")
        assert (await outcome(chat), shop.paid) == (("blocked", "outcome_unknown"), ["A1"])

    @pytest.mark.parametrize("absent", [None, False])
    async def test_a_lost_request_is_sent_again_after_settle(self, chat, shop, refund, absent):
        refund(check=lambda *_: absent)
        shop.faults = ["lose the request"]
        await chat.say("run refund")
        await chat.advance(9.9)
        assert len(shop.keys) == 1
        await chat.advance(0.2)
        assert (await chat.status()).state == "completed" and shop.keys == [shop.keys[0]] * 2

    async def test_not_applied_is_retried_with_no_look_up_until_the_attempts_are_spent(self, chat, shop, refund):
        refund(attempts=2)
        shop.faults = ["refuse"] * 2
        await chat.say("run refund")
        [told] = await chat.advance(5)
        assert "pay has failed 2 times: try later" in told.text
        await chat.press("Resume")
        assert ((await chat.status()).state, shop.look_ups, len(set(shop.keys))) == ("completed", 0, 1)

    async def test_a_refusal_for_good_reaches_the_task_as_what_it_is(self, app, chat):
        def pay(action):
            raise NotApplied("declined", retry=False) from PermissionError()

        @app.task("Pay")
        async def task(run):
            with pytest.raises(StepFailed, match="NotApplied: declined"):
                await run.act("first", pay)
            await run.act("second", pay)

        *_, told = await chat.say("run task")
        assert "Missing permission: second failed: declined" in told.text

    async def test_a_refusal_does_not_settle_an_earlier_unknown_attempt(self, chat, shop, refund):
        refund(check=None, idempotent=True, attempts=2)
        shop.faults = ["lose the answer", "refuse"]
        await chat.say("run refund")
        await chat.advance(60)
        assert await outcome(chat) == ("blocked", "outcome_unknown")

    async def test_a_timeout_cancels_an_async_write_and_looks_it_up(self, app, runtime, clock, shop):
        gate = Gate()

        async def pay(action):
            await shop.pay(action)
            await gate()

        @app.task("Pay")
        async def task(run):
            return await run.act("pay", pay, check=shop.find, timeout=30)

        await runtime.start("task")
        await gate.reached.wait()
        clock.advance(30)
        assert ((await runtime.wait("R1")).result, len(shop.payments)) == ({"id": "RF-1"}, 1)

    @pytest.mark.parametrize("option", [{"check": lambda action: None}, {"needed": lambda action, order: True}])
    async def test_a_wrong_signature_is_found_before_anything_is_sent(self, finish, shop, refund, option):
        status = await finish(refund(**option))
        assert status.state == "failed" and shop.keys == []
        assert f"{next(iter(option))} of 'pay' is called as" in status.reason.detail["message"]

    async def test_a_receipt_type_that_cannot_be_stored_is_found_before_anything_is_sent(self, app, finish, shop):
        async def pay(action) -> threading.Thread:
            await shop.pay(action)

        @app.task("Pay")
        async def task(run):
            await run.act("pay", pay)

        assert "cannot be stored as JSON" in (await finish(task)).reason.detail["message"] and shop.keys == []

    async def test_a_write_is_not_forgotten_because_its_receipt_will_not_serialise(self, app, chat, shop):
        async def pay(action):
            return {**await shop.pay(action), "socket": threading.Lock()}

        @app.task("Pay")
        async def task(run):
            try:
                return (await run.act("pay", pay))["id"]
            except Exception:
                await run.act("pay again", pay)

        *_, told = await chat.say("run task")
        assert "pay was done, but its receipt cannot be stored" in told.text and "RF-1" in told.text
        await chat.crash()
        await chat.press("Resume")
        assert (await outcome(chat), len(shop.payments)) == (("completed", "RF-1"), 1)

    @pytest.mark.sqlite
    async def test_a_secret_argument_reaches_no_record(self, app, runtime, finish, database):
        def pay(action, token):
            raise ConnectionError(f"bad {token.get_secret_value()}")

        @app.task("Pay")
        async def task(run):
            await run.act("pay", pay, SecretStr("hunter2"), check=pay)

        assert (await finish(task)).state == "blocked"
        assert not any(b"hunter2" in path.read_bytes() for path in database.parent.glob("handrail.db*"))


class TestAThreadThatOutlivesItsTimeout:
    @pytest.fixture
    async def release(self, app, runtime, clock, shop):
        started, release, loop = asyncio.Event(), threading.Event(), asyncio.get_running_loop()

        def pay(action):
            shop.keys.append(action.key)
            loop.call_soon_threadsafe(started.set)
            release.wait()
            return "late"

        @app.task("Pay")
        async def task(run):
            return await run.act("pay", pay, check=shop.find, timeout=5, settle=1)

        await runtime.start("task")
        await started.wait()
        clock.advance(5)
        while not shop.look_ups:
            await runtime.status("R1")
        yield release
        release.set()

    async def test_is_waited_for(self, runtime, clock, shop, release):
        clock.advance(30)
        release.set()
        assert ((await runtime.wait("R1")).result, len(shop.keys)) == ("late", 1)

    async def test_blocks_the_run_until_it_ends(self, runtime, clock, shop, release):
        while (await runtime.status("R1")).state == "running":
            clock.advance(60)
        for refused in (runtime.resolve("R1", "pay", "not-done"), runtime.close("R1")):
            with pytest.raises(RequestRefused, match="still running"):
                await refused
        release.set()
        while (await runtime.wait("R1")).state == "blocked":
            pass
        assert ((await runtime.status("R1")).result, len(shop.keys)) == ("late", 1)


class TestOtherBranches:
    async def test_an_action_in_flight_is_awaited_when_another_branch_fails(self, app, runtime):
        gate = Gate()

        async def breaks():
            await gate.reached.wait()
            raise KeyError

        @app.task("Both")
        async def task(run):
            await asyncio.gather(run.act("pay", lambda action: gate("RF-1")), run.step("other", breaks))

        await runtime.start("task")
        while "step_failed" not in await kinds(runtime, "R1"):
            pass
        assert (await runtime.status("R1")).state == "running"
        gate.open()
        status = await runtime.wait("R1")
        assert (status.state, status.actions[0].receipt) == ("failed", "RF-1")

    @pytest.mark.parametrize("ending", ["return", "close", "next round"])
    async def test_a_run_does_not_end_over_an_action_that_it_gave_up_on(self, app, finish, ending):
        gate = Gate()

        async def pay(action):
            await gate()
            raise TimeoutError

        @app.task("Race")
        async def task(run):
            paying = asyncio.create_task(run.act("pay", pay))
            await gate.reached.wait()
            paying.cancel()
            gate.open()
            if ending == "close":
                raise Close("enough")
            if ending == "next round":
                await run.next_round()

        status = await finish(task)
        assert (status.state, status.reason.cause, status.round) == ("blocked", "outcome_unknown", 1)

    async def test_no_other_action_starts_while_one_is_unknown(self, app, chat, shop):
        @app.task("Both")
        async def task(run):
            async def later():
                await run.sleep("a moment", 1)
                await run.act("mail", shop.pay, "mail")

            await asyncio.gather(run.act("pay", shop.pay, "pay", check=shop.find), later())

        shop.faults = ["lose the request"]
        await chat.say("run task")
        await chat.advance(9)
        assert shop.paid == []
        await chat.advance(1)
        assert sorted(shop.paid) == ["mail", "pay"]

    async def test_an_action_in_finally_does_not_fire_on_parking(self, app, chat, shop):
        @app.task("Careful")
        async def task(run):
            try:
                await asyncio.gather(run.ask("go", "Go?"), run.step("other", int), return_exceptions=True)
                await run.act("pay", shop.pay, "pay")
            finally:
                await run.act("clean up", shop.pay, "clean up")

        await chat.say("run task")
        await chat.restart()
        assert shop.paid == []
        await chat.say("answer yes")
        assert shop.paid == ["pay", "clean up"]

    async def test_a_clean_shutdown_waits_for_the_receipt(self, app, database, clock):
        gate = Gate()

        @app.task("Pay")
        async def task(run):
            return await run.act("pay", lambda action: gate("RF-1"))

        async with app.open(database, clock=clock) as runtime:
            await runtime.start("task")
            await gate.reached.wait()
            asyncio.get_running_loop().call_soon(gate.open)
        async with app.open(database, clock=clock) as runtime:
            assert ((await runtime.wait("R1")).result, gate.calls) == ("RF-1", 1)


class TestResolve:
    @pytest.fixture
    async def blocked(self, chat, shop, refund):
        refund()
        shop.faults, shop.look_up_is_down = ["lose the answer"], True
        await chat.say("run refund", person="ann")

    @pytest.mark.parametrize(
        ("receipt", "given"), [(None, None), ("RF-9", {"id": "RF-9"}), ({"ref": "x"}, {"ref": "x"}), ([1], [1])]
    )
    async def test_done_is_attested_and_never_verified(self, chat, shop, blocked, receipt, given):
        await chat.runtime.resolve("R1", "pay", "done", receipt, actor="test:olga")
        await chat.settle()
        status = await chat.status()
        assert (status.result, status.verified, len(shop.keys)) == (given, False, 1)
        assert status.checkpoint.receipts[0].attested_by == "test:olga"
        assert "On a person's word, not verified:\n• pay (A1): done, according to test:olga" in chat.posts[-1].text

    async def test_skip_goes_on_without_it(self, chat, shop, blocked):
        await chat.press("Skip it")
        assert (await outcome(chat), len(shop.keys)) == (("completed", None), 1)

    async def test_not_done_sends_it_again_with_the_same_key(self, chat, shop, blocked):
        await chat.press("It did not: send again")
        assert (await chat.status()).state == "completed" and shop.keys == [shop.keys[0]] * 2

    async def test_a_look_up_that_works_again_overrules_not_done(self, chat, shop, blocked):
        shop.look_up_is_down = False
        await chat.press("It did not: send again")
        assert (await outcome(chat), len(shop.keys)) == (("completed", {"id": "RF-1"}), 1)

    async def test_an_old_button_cannot_send_a_later_attempt_again(self, chat, shop, blocked):
        first_card, shop.faults = chat.posts[-1], ["lose the answer"]
        await chat.press("It did not: send again", first_card)
        [refusal] = await chat.press("It did not: send again", first_card)
        assert "That button is out of date" in refusal.text and len(shop.keys) == 2
        assert "It is not known whether pay" in refusal.text

    async def test_looking_again_settles_it_by_code(self, chat, shop, blocked):
        shop.look_up_is_down = False
        await chat.press("Look again")
        assert (await chat.status()).actions[0].settled_by == "check" and len(shop.keys) == 1

    @pytest.mark.parametrize(
        ("arguments", "actor", "message"),
        [
            (("ship", "done"), "test:ann", "no action named 'ship'. The unknown ones are: pay"),
            (("pay", "maybe"), "test:ann", "done, not-done or skip"),
            (("pay", "done"), "test:bob", "needs the role 'operator'"),
        ],
    )
    async def test_refusals(self, chat, blocked, arguments, actor, message):
        with pytest.raises(RequestRefused, match=message):
            await chat.runtime.resolve("R1", *arguments, actor=actor)
        assert await outcome(chat) == ("blocked", "outcome_unknown")

    async def test_an_action_that_is_not_unknown_is_refused(self, chat, shop, refund):
        refund()
        await chat.say("run refund")
        with pytest.raises(RequestRefused, match="pay of R1 is done, not unknown"):
            await chat.runtime.resolve("R1", "pay", "not-done")

    async def test_a_typed_receipt_fits_the_annotation_and_can_be_supplied_late(self, app, chat):
        def pay(action) -> Receipt:
            raise TimeoutError

        @app.task("Pay")
        async def task(run):
            return (await run.act("pay", pay)).id + 1

        await chat.say("run task")
        *_, failed = await chat.press("It happened")
        assert "If it needs the receipt, put that after “resolve R1 pay done”" in failed.text
        await chat.say("resolve pay done 41")
        assert await outcome(chat) == ("completed", 42)

    async def test_several_are_resolved_one_by_one(self, app, chat, shop):
        @app.task("Pay")
        async def task(run):
            await asyncio.gather(*(run.act("pay", shop.pay, order) for order in "AB"))

        shop.faults = ["lose the answer"] * 2
        await chat.say("run task")
        [which] = await chat.say("resolve R1 pay done")
        assert shop.keys[0][:8] in which.text and shop.keys[1][:8] in which.text
        [one_left] = await chat.say(f"resolve R1 {shop.keys[0][:8]} done")
        assert "It is not known whether pay (B) took effect" in one_left.text
        await chat.press("It happened", one_left)
        assert ((await chat.status()).state, len(shop.keys)) == ("completed", 2)


class Receipt(BaseModel):
    id: int


class TestNeeded:
    async def test_an_action_that_is_not_needed_is_skipped_on_the_record(self, chat, shop, refund):
        refund(needed=lambda order: False)
        *_, told = await chat.say("run refund")
        assert shop.keys == [] and "pay (A1): skipped, not needed" in told.text

    async def test_an_answer_that_is_not_yes_or_no_blocks(self, chat, shop, refund):
        refund(needed=lambda order: None)
        *_, told = await chat.say("run refund")
        assert shop.keys == [] and "must return True or False, not NoneType" in told.text


class TestVerified:
    @pytest.mark.parametrize(("calls", "verified"), [("act verify", True), ("verify act", False), ("act", False)])
    async def test_only_if_evidence_followed_the_last_action(self, app, chat, shop, calls, verified):
        @app.task("Pay")
        async def task(run):
            for call in calls.split():
                await (run.act("pay", shop.pay) if call == "act" else run.verify("check", lambda: True))

        *_, told = await chat.say("run task")
        assert ((await chat.status()).verified, "Completed, unverified" in told.text) == (verified, not verified)

    async def test_a_check_that_began_before_the_action_ended_does_not_count(self, app, finish, shop):
        paid = asyncio.Event()

        async def holds():
            return await paid.wait()

        @app.task("Pay")
        async def task(run):
            checking = asyncio.create_task(run.verify("check", holds))
            await run.act("pay", shop.pay)
            paid.set()
            await checking

        assert not (await finish(task)).verified


class TestUnique:
    @pytest.fixture(autouse=True)
    def task(self, app, shop):
        @app.task("Refund {amount} on {order}", unique="{order} {amount}")
        async def refund(run, order: str, amount: Decimal):
            await run.ask("go", "Go?")
            await run.act("pay", shop.pay, order)

    async def test_starts_at_the_same_moment_give_one_run(self, runtime):
        starts = [runtime.start("refund", {"order": "A1", "amount": amount}) for amount in ("40", "40.00", 40)]
        assert await asyncio.gather(*starts) == ["R1"] * 3
        assert await runtime.start("refund", {"order": "A2", "amount": 40}) == "R2"

    async def test_the_value_is_free_once_the_run_has_ended_but_not_for_a_redelivered_request(self, runtime):
        inputs = {"order": "A1", "amount": 40}
        await runtime.start("refund", inputs)
        await runtime.start("refund", inputs, request_id="second")
        await runtime.wait("R1")
        await runtime.close("R1")
        assert await runtime.start("refund", inputs, request_id="second") == "R1"
        assert await runtime.start("refund", inputs) == "R2"

    def test_it_must_name_inputs(self, app):
        with pytest.raises(TypeError, match=r"`unique` of other names \{id\}"):

            @app.task("Other", unique="{id}")
            async def other(run): ...


async def test_a_secret_that_comes_back_in_a_receipt_or_a_quoted_error_is_not_stored(app, chat):
    def fail(action, key):
        raise RuntimeError([key.get_secret_value()])

    @app.task("Pay")
    async def pay(run):
        key = SecretStr("sk-live-123\n")
        await run.act("pay", lambda action, key: {"url": f"/r?key={key.get_secret_value().strip()}", "n": 123}, key)
        await run.act("mail", fail, key)

    await chat.say("run pay")
    assert (await chat.status()).actions[0].receipt == {"url": "/r?key=[secret]", "n": 123}
    assert not any(b"sk-live" in path.read_bytes() for path in chat._database.parent.glob("*.db*"))


@pytest.mark.parametrize("empty", [b"", 0.0, Decimal(0)])
async def test_no_empty_look_up_passes_for_a_receipt(app, chat, shop, empty):
    @app.task("Pay")
    async def pay(run):
        await run.act("pay", shop.pay, check=lambda action: empty)

    shop.faults = ["lose the request"]
    await chat.say("run pay")
    assert (await chat.status()).reason.detail["why"] == "check_failed"


@pytest.mark.parametrize("doubt", ["if RF-1 shows up", ", maybe, will check at 5", "? RF-1", "不确定"])
async def test_a_doubtful_word_attests_nothing(app, chat, shop, doubt):
    @app.task("Pay")
    async def pay(run):
        await run.act("付款（一）", shop.pay)

    shop.faults = ["lose the answer"]
    await chat.say("run pay")
    await chat.say(f"resolve R1 付款（一） done {doubt}")
    assert (await chat.status()).state == "blocked"
    await chat.say("resolve R1 付款（一） done RF-1")
    assert (await chat.status()).state == "completed"


class TestAClockThatIsSet:
    @pytest.fixture
    def set_clock(self, clock):
        def set_clock(by):
            origin = clock.origin() + by
            clock._now, clock.origin = clock.now() + by, lambda: origin

        return set_clock

    @pytest.fixture
    async def in_doubt(self, app, shop, finish):
        @app.task("Pay")
        async def task(run):
            return await run.act("pay", shop.pay, check=shop.find, timeout=5, settle=30)

        shop.faults, shop.look_up_lags = ["lose the answer"], True
        assert (await finish(task)).state == "waiting"

    async def test_forward_lets_no_time_pass_for_a_write_on_its_way(self, runtime, clock, shop, in_doubt, set_clock):
        set_clock(7200)
        assert (await runtime.wait("R1")).state == "waiting"
        shop.look_up_lags = False
        clock.advance(35)
        assert ((await runtime.wait("R1")).state, len(shop.payments)) == ("completed", 1)

    async def test_back_does_not_hold_the_run_for_as_long(self, runtime, clock, shop, in_doubt, set_clock):
        set_clock(-7200)
        while (await runtime.wait("R1")).waiting_for[0].until > clock.now() + 60:
            pass
        shop.look_up_lags = False
        clock.advance(60)
        assert ((await runtime.wait("R1")).state, len(shop.payments)) == ("completed", 1)
