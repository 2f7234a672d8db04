"""What asyncio programmers do around an action: time it out, shield it, cancel it and retry it."""

import asyncio
import inspect
from contextlib import suppress

import pytest

from handrail import Expired, StepFailed
from tests.support.gate import Gate
from tests.support.runs import answered


class SlowShop:
    """Its answers wait until the task has given up a number of times, with a payment in flight."""

    def __init__(self, shop):
        self.shop = shop
        self.gate = Gate()
        self.patience = 2

    async def pay(self, action, *what):
        await self.gate()
        return await self.shop.pay(action, *what)

    def timeouts(self):
        """They are too short until the shop is ready to answer, and never after that, however slow the machine."""
        for number in range(16):
            yield 60 if self.gate.opened.is_set() else 0.001 * 2**number

    def timed_out(self):
        self.patience -= self.gate.reached.is_set()
        if not self.patience:
            self.gate.open()


@pytest.fixture
def slow(shop):
    return SlowShop(shop)


async def by_wait_for(call, seconds):
    return await asyncio.wait_for(call, seconds)


async def by_timeout(call, seconds):
    async with asyncio.timeout(seconds):
        return await call


async def by_shield(call, seconds):
    return await asyncio.wait_for(asyncio.shield(call), seconds)


async def by_wait(call, seconds):
    done, _ = await asyncio.wait([asyncio.ensure_future(call)], timeout=seconds)
    if not done:
        raise TimeoutError
    return done.pop().result()


async def by_as_completed(call, seconds):
    for future in asyncio.as_completed([call], timeout=seconds):
        return await future


async def by_a_task_group(call, seconds):
    async with asyncio.timeout(seconds), asyncio.TaskGroup() as group:
        task = group.create_task(call)
    return task.result()


async def by_a_shielded_helper(call, seconds):
    async def helper():
        return await call

    return await by_shield(helper(), seconds)


TIMEOUTS = [by_wait_for, by_timeout, by_shield, by_wait, by_as_completed, by_a_task_group, by_a_shielded_helper]


@pytest.mark.parametrize("limited", TIMEOUTS)
async def test_an_action_that_timed_out_is_joined_also_on_replay(app, runtime, finish, shop, slow, limited):
    @app.task("Refund")
    async def refund(run):
        for seconds in slow.timeouts():
            try:
                first = await limited(run.act("pay", slow.pay, "order-1"), seconds)
                break
            except TimeoutError:
                slow.timed_out()
        await run.ask("again", "Pay once more?")
        return [first, await run.act("pay", slow.pay, "order-1")]

    assert ((await finish(refund)).state, shop.paid) == ("waiting", ["order-1"])
    assert (await answered(runtime, "R1")).result == [{"id": "RF-1"}, {"id": "RF-2"}]
    assert len(set(shop.keys)) == len(shop.keys) == 2


async def test_what_the_task_said_between_its_tries_does_not_upset_the_replay(app, chat, shop, slow):
    @app.task("Refund")
    async def refund(run):
        for seconds in slow.timeouts():
            try:
                await by_wait_for(run.act("pay", slow.pay, "order-1"), seconds)
                break
            except TimeoutError:
                if slow.gate.reached.is_set():
                    await run.step("log", str, "retrying")
                    await run.say("Still trying")
                slow.timed_out()
        await run.step("log", str, "paid")
        await run.say("Paid")
        await run.ask("mail", "Tell the customer?")
        await run.say("Told")

    await chat.say("run refund")
    await chat.say("answer yes")
    said = [post.text.removeprefix("R1\n\n") for post in chat.posts if post.text.startswith("R1\n")]
    assert ((await chat.status()).state, shop.paid, said[-2:]) == ("completed", ["order-1"], ["Paid", "Told"])
    assert said.count("Paid") == 1


@pytest.mark.parametrize("fault", ["lose the answer", "refuse"])
async def test_an_action_that_went_wrong_after_it_was_given_up_is_settled_when_joined(app, chat, shop, slow, fault):
    shop.faults = [fault]

    @app.task("Refund")
    async def refund(run):
        paying = asyncio.create_task(run.act("pay", slow.pay, "order-1", check=shop.find))
        await slow.gate.reached.wait()
        paying.cancel()
        slow.gate.open()
        await asyncio.wait([paying])
        return await run.act("pay", slow.pay, "order-1", check=shop.find)

    await chat.say("run refund")
    await chat.advance(60)
    assert ((await chat.status()).result, shop.paid, len(set(shop.keys))) == ({"id": "RF-1"}, ["order-1"], 1)


async def timed_out_in_flight(call, slow):
    """Times out once it is on its way, and only if it has to wait for the shop."""
    async with asyncio.timeout(None) as limit:
        if not slow.gate.opened.is_set():
            reached = asyncio.create_task(slow.gate.reached.wait())
            reached.add_done_callback(lambda _: limit.reschedule(0))
        return await call


@pytest.mark.parametrize("wrap", [lambda call: call, asyncio.shield])
async def test_no_fallback_follows_an_action_that_timed_out_and_then_landed(app, finish, shop, slow, wrap):
    @app.task("Refund")
    async def refund(run):
        try:
            return await timed_out_in_flight(wrap(run.act("card", slow.pay, "card")), slow)
        except TimeoutError:
            slow.gate.open()
            return await run.act("transfer", shop.pay, "transfer")

    assert ((await finish(refund)).result, shop.paid) == ({"id": "RF-1"}, ["card"])


async def test_nor_does_one_that_follows_a_cancellation_at_once_or_comes_in_the_next_round(app, runtime, shop, slow):
    @app.task("Refund")
    async def refund(run, then: str):
        paying = asyncio.create_task(run.act("card", slow.pay, then))
        if not slow.gate.opened.is_set():
            await slow.gate.reached.wait()
            paying.cancel()
            slow.gate.open()
            await (run.next_round(then=then) if then == "round" else run.act("transfer", shop.pay, "transfer"))
        await paying

    for then in ("fallback", "round"):
        slow.gate = Gate()
        assert (await runtime.wait(await runtime.start("refund", {"then": then}))).state == "completed"
    assert shop.paid == ["fallback", "round"]


async def test_a_crash_while_a_joined_action_is_in_flight_pays_once(app, chat, shop, slow):
    @app.task("Refund")
    async def refund(run):
        for seconds in slow.timeouts():
            try:
                return await by_wait_for(run.act("pay", slow.pay, "order-1", check=shop.find), seconds)
            except TimeoutError:
                slow.timed_out()

    chat.crash_after("pay")
    await chat.say("run refund")
    await chat.advance(600)
    assert ((await chat.status()).result, shop.paid) == ({"id": "RF-1"}, ["order-1"])


async def test_a_slow_action_that_is_still_awaited_can_be_escalated(app, finish, shop, slow):
    @app.task("Refund")
    async def refund(run):
        paying = asyncio.create_task(run.act("pay", slow.pay, "order-1"))
        with suppress(TimeoutError):
            await timed_out_in_flight(asyncio.shield(paying), slow)
        await run.act("page", shop.pay, "page")
        slow.gate.open()
        await paying

    assert ((await finish(refund)).state, shop.paid) == ("completed", ["page", "order-1"])


async def test_a_second_action_that_was_meant_is_not_left_for_a_later_waking(app, finish, shop, slow):
    @app.task("Flush")
    async def flush(run):
        for _ in range(2):
            with suppress(TimeoutError):
                await timed_out_in_flight(run.act("flush", slow.pay), slow)
            slow.gate.open()
        await run.wait_for("go")

    assert ((await finish(flush)).state, len(shop.payments)) == ("waiting", 2)


async def test_another_action_still_follows_one_that_was_given_up(app, finish, shop, slow):
    @app.task("Refund")
    async def refund(run):
        with suppress(TimeoutError):
            await timed_out_in_flight(run.act("pay", slow.pay, "order-1"), slow)
        slow.gate.open()
        await run.act("pay", slow.pay, "order-2")

    assert ((await finish(refund)).state, shop.paid) == ("completed", ["order-1", "order-2"])


async def in_a_task_group(*calls):
    try:
        async with asyncio.TaskGroup() as group:
            for call in calls:
                group.create_task(call)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def as_they_complete(*calls):
    for future in asyncio.as_completed(calls):
        await future


@pytest.mark.parametrize("together", [asyncio.gather, in_a_task_group, as_they_complete])
async def test_an_action_in_flight_beside_a_failure_is_joined(app, runtime, finish, shop, slow, together):
    async def check(attempt):
        await slow.gate.reached.wait()
        if not attempt:
            raise ValueError("not yet")
        slow.gate.open()

    @app.task("Refund")
    async def refund(run):
        for attempt in range(2):
            with suppress(StepFailed):
                await together(run.act("pay", slow.pay, "order-1"), run.step("check", check, attempt))
        await run.ask("pause", "Go on?")

    await finish(refund)
    assert ((await answered(runtime, "R1")).state, shop.paid) == ("completed", ["order-1"])


def fails_once(attempts):
    def send():
        attempts.append(1)
        if len(attempts) == 1:
            raise ValueError("the mail server is down")

    return send


def retried(block):
    async def wrapper(*args):
        for attempt in range(3):
            try:
                return await block(*args)
            except Exception:
                if attempt == 2:
                    raise

    return wrapper


@retried
async def under_a_decorator(run, pay, mail):
    receipt = await run.act("pay", pay, "order-1")  # here
    await run.step("mail", mail)
    return receipt


async def under_a_decorator_with_its_own_error(run, pay, mail):
    @retried
    async def block():
        receipt = await run.act("pay", pay, "order-1")  # here
        if not await mailed(run, mail):
            raise RuntimeError("try again")
        return receipt

    return await block()


async def mailed(run, mail):
    try:
        await run.step("mail", mail)
    except StepFailed:
        return False
    return True


async def in_a_loop(run, pay, mail):
    for _ in range(3):
        try:
            receipt = await run.act("pay", pay, "order-1")  # here
            await run.step("mail", mail)
            return receipt
        except StepFailed:
            continue


async def in_a_loop_with_a_flag(run, pay, mail):
    is_sent = False
    while not is_sent:
        with suppress(StepFailed):
            receipt = await run.act("pay", pay, "order-1")  # here
            await run.step("mail", mail)
            is_sent = True
    return receipt


async def in_a_loop_that_ends_on_a_condition(run, pay, mail):
    for _ in range(3):
        try:
            async with asyncio.timeout(60):
                for order in ["order-1"]:
                    receipt = await run.act("pay", lambda *args: pay(*args), order)  # here
                await run.step("mail", mail)
            if receipt:
                return receipt
        except StepFailed:
            await run.say("Retrying")


async def by_calling_itself(run, pay, mail):
    try:
        receipt = await run.act("pay", pay, "order-1")  # here
        await run.step("mail", mail)
        return receipt
    except StepFailed:
        return await by_calling_itself(run, pay, mail)


async def in_a_batch_that_is_run_again(run, pay, mail):
    async def item(run, order):
        receipt = await run.act("pay", pay, order)  # here
        await run.step("mail", mail)
        return receipt

    await run.each("orders", ["order-1"], item, max_failures=1)
    return (await run.each("orders", ["order-1"], item))[0].result


def marked_line(fn):
    lines, first = inspect.getsourcelines(inspect.getclosurevars(fn).nonlocals.get("block", fn))
    return first + next(number for number, line in enumerate(lines) if "# here" in line)


@pytest.mark.parametrize(
    "block",
    [
        under_a_decorator,
        under_a_decorator_with_its_own_error,
        in_a_loop,
        in_a_loop_with_a_flag,
        in_a_loop_that_ends_on_a_condition,
        by_calling_itself,
        in_a_batch_that_is_run_again,
    ],
)
@pytest.mark.parametrize(("label", "payments"), [("Skip it", 1), ("Send this too", 2)])
async def test_a_retried_block_repeats_an_action_only_on_a_persons_word(app, chat, shop, block, label, payments):
    mail = fails_once([])

    @app.task("Refund")
    async def refund(run):
        return await block(run, shop.pay, mail)

    [*_, halt] = await chat.say("run refund")
    assert shop.paid == ["order-1"]
    assert f"retrying the block around it, in test_repeats.py, line {marked_line(block)}." in halt.text
    await chat.press(label)
    assert ((await chat.status()).result, len(shop.paid)) == ({"id": f"RF-{payments}"}, payments)


async def in_turn(run, pay):
    await run.act("pay", pay)
    await run.act("pay", pay)


async def in_a_gather(run, pay):
    await asyncio.gather(run.act("pay", pay), run.act("pay", pay))


async def as_they_finish(run, pay):
    await as_they_complete(run.act("pay", pay), run.act("pay", pay))


async def in_two_task_groups(run, pay):
    for _ in range(2):
        await in_a_task_group(run.act("pay", pay))


async def beside_one_in_a_task(run, pay):
    first = asyncio.create_task(run.act("pay", pay))
    await run.step("meanwhile", int)
    await run.act("pay", pay)
    await first


async def under_timeouts_that_do_not_fire(run, pay):
    for _ in range(2):
        await asyncio.wait_for(asyncio.shield(run.act("pay", pay)), 60)


async def through_wait(run, pay):
    for _ in range(2):
        await asyncio.wait([asyncio.create_task(run.act("pay", pay))])


async def around_a_failure_that_is_handled(run, pay):
    for _ in range(2):
        await run.act("pay", pay)
        with suppress(StepFailed):
            await run.step("mail", int, "x")


async def in_a_loop_that_survives_failures(run, pay):
    for _ in range(2):
        try:
            await run.act("pay", pay)
        except StepFailed:
            await run.say("Not this time")


async def until_somebody_answers(run, pay):
    async def remind():
        await run.act("pay", pay)
        await run.wait_for("answer", expires=0)

    for _ in range(2):
        try:
            return await remind()
        except Expired:
            continue


async def until_somebody_answers_whatever_fails(run, pay):
    for _ in range(2):
        try:
            await run.act("pay", pay)
            return await run.wait_for("answer", expires=0)
        except (Expired, StepFailed):
            continue


async def in_two_rounds_of_as_completed(run, pay):
    for _ in range(2):
        await as_they_complete(run.act("pay", pay))


async def in_a_pool(run, pay):
    gate, pending = Gate(), set()

    async def held(action):
        await gate()
        return await pay(action)

    for number in range(2):
        pending.add(asyncio.create_task(run.act("pay", held)))
        await run.step("log", str, number)
        pending.add(asyncio.create_task(run.step("other work", int)))
        _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
    gate.open()
    await asyncio.gather(*pending)


async def paid_and_failed(run, pay):
    await run.act("pay", pay)
    await run.step("check", int, "x")


async def once_more_to_roll_back(run, pay):
    try:
        await paid_and_failed(run, pay)
    except StepFailed:
        await run.act("pay", pay)


async def once_for_each_item_though_one_fails(run, pay):
    for _ in ("eu", "us"):
        with suppress(StepFailed):
            await paid_and_failed(run, pay)


async def as_a_reminder_that_is_cancelled(run, pay):
    async def remind(sent):
        await run.act("pay", pay)
        sent.set()
        await run.wait_for("paid")

    for _ in range(2):
        tasks = [asyncio.create_task(remind(sent := asyncio.Event())), asyncio.create_task(sent.wait())]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        tasks[0].cancel()


async def as_each_cancelled_worker_cleans_up(run, pay):
    async def worker():
        try:
            await run.sleep("hold", 3600)
        finally:
            await run.act("pay", pay)

    workers = [asyncio.create_task(worker()) for _ in range(2)]
    await run.step("work", int)
    for each in workers:
        each.cancel()
    await asyncio.gather(*workers, return_exceptions=True)


async def expire_after_a_payment(run):
    for _ in range(5):
        await run.step("meanwhile", int)
    await run.wait_for("answer", expires=0)


async def beside_a_wait_that_expires(run, pay):
    for _ in range(2):
        with suppress(Expired):
            return await asyncio.gather(run.act("pay", pay), expire_after_a_payment(run))


async def while_there_is_more(run, pay):
    has_more = True
    while has_more:
        with suppress(StepFailed):
            has_more = await run.act("pay", pay) == {"id": "RF-1"}


async def beside_one_that_is_awaited_later(run, pay):
    first = asyncio.create_task(run.act("pay", pay))
    await asyncio.wait([first, asyncio.create_task(asyncio.sleep(0))], return_when=asyncio.FIRST_COMPLETED)
    await run.act("pay", pay)
    await first


@pytest.mark.parametrize("wrap", [lambda habit: habit, retried])
@pytest.mark.parametrize(
    "habit",
    [
        in_turn,
        in_a_gather,
        as_they_finish,
        in_two_task_groups,
        beside_one_in_a_task,
        under_timeouts_that_do_not_fire,
        through_wait,
        around_a_failure_that_is_handled,
        in_a_loop_that_survives_failures,
        until_somebody_answers,
        until_somebody_answers_whatever_fails,
        in_two_rounds_of_as_completed,
        in_a_pool,
        once_more_to_roll_back,
        once_for_each_item_though_one_fails,
        as_a_reminder_that_is_cancelled,
        as_each_cancelled_worker_cleans_up,
        beside_a_wait_that_expires,
        while_there_is_more,
        beside_one_that_is_awaited_later,
    ],
)
async def test_two_deliberate_equal_actions_are_two(app, runtime, finish, shop, habit, wrap):
    @app.task("Twice")
    async def twice(run):
        await wrap(habit)(run, shop.pay)
        await run.ask("pause", "Go on?")

    await finish(twice)
    assert ((await answered(runtime, "R1")).state, len(set(shop.keys)), len(shop.payments)) == ("completed", 2, 2)
