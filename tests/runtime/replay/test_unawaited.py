"""A forgotten `await`. Each task marks the line that must be named."""

import asyncio
import gc
import inspect
from contextlib import suppress

import pytest

from handrail import App, Expired, StepFailed
from tests.support.gate import Gate

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")


@pytest.fixture(autouse=True, scope="module")
def freed_here():
    """Or Python's warnings about them would come in other modules' tests."""
    yield
    gc.collect()


async def ask_finance(run):
    await run.review("ok", 40)


class Refunds:
    def __init__(self, run):
        self.run = run

    async def approve(self):
        await self.run.review("ok", 40)


async def a_review(run, pay):
    run.review("ok", 40)  # here
    await run.act("pay", pay)


async def a_review_in_a_variable(run, pay):
    approval = run.review("ok", 40)  # here
    if approval:
        await run.act("pay", pay)


async def a_review_awaited_too_late(run, pay):
    approval = run.review("ok", 40)  # here
    await run.act("pay", pay)
    await approval


async def a_question_as_a_condition(run, pay):
    if run.ask("sure", "Pay?", bool):  # here
        await run.act("pay", pay)


async def a_review_in_a_task_that_is_dropped(run, pay):
    asyncio.create_task(run.review("ok", 40))  # here  # noqa: RUF006
    await run.act("pay", pay)


async def a_gather(run, pay):
    asyncio.gather(run.review("ok", 40), run.ask("sure", "Pay?"))  # here
    await run.act("pay", pay)


async def a_wait_for(run, pay):
    asyncio.wait_for(run.review("ok", 40), 5)  # here
    await run.act("pay", pay)


async def a_helper(run, pay):
    ask_finance(run)  # here
    await run.act("pay", pay)


async def a_helper_in_a_variable(run, pay):
    approval = ask_finance(run)  # here
    print(approval)
    await asyncio.gather(run.act("pay", pay))


async def a_method(run, pay):
    Refunds(run).approve()  # here
    await run.act("pay", pay)


async def a_check_in_a_batch(run, pay):
    async def item(run, _):
        run.verify("in stock", bool)  # here
        await run.act("pay", pay)

    await run.each("orders", [1, 2], item)


async def a_review_in_a_helper_that_has_returned(run, pay):
    async def checks():
        await asyncio.gather(run.step("one", int), run.step("two", int))
        approval = run.review("ok", 40)  # here  # noqa: F841

    await checks()
    await run.act("pay", pay)


async def a_list_of_reviews(run, pay):
    approvals = [run.review(role, 40, by=role) for role in ("finance", "legal")]  # here
    if all(approvals):
        await run.act("pay", pay)


async def a_review_in_an_attribute(run, pay):
    refunds = Refunds(run)
    refunds.approval = run.review("ok", 40)  # here
    await run.act("pay", pay)


async def a_pair_of_questions(run, pay):
    sure, really = run.ask("sure", "Pay?", bool), run.ask("really", "Really?", bool)  # here
    if sure and really:
        await run.act("pay", pay)


async def a_question_whose_answer_is_tested(run, pay):
    if answer := run.ask("sure", "Pay?"):  # here
        is_sure = answer != "no"
        if is_sure:
            await run.act("pay", pay)


async def a_gather_of_helpers(run, pay):
    approvals = asyncio.gather(ask_finance(run), ask_finance(run))  # here
    if approvals:
        await run.act("pay", pay)


async def a_decorated_helper(run, pay):
    async def wrapper(*args):
        await ask_finance(*args)

    wrapper(run)  # here
    await run.act("pay", pay)


async def an_item_that_returns_its_action(run, pay):
    async def item(run, order):
        return run.act("pay", pay, order)  # here

    await run.each("orders", [1, 2], item)
    await run.say("Refunded")


async def an_action(run, pay):
    run.act("pay", pay)  # here


async def an_action_in_a_variable(run, pay):
    receipt = run.act("pay", pay)  # here  # noqa: F841
    return "paid"


async def an_action_that_is_returned(run, pay):
    return run.act("pay", pay)  # here


async def an_action_whose_receipt_is_read(run, pay):
    receipt = run.act("pay", pay)  # here
    return receipt["id"]


async def an_action_that_is_announced(run, pay):
    receipt = run.act("pay", pay)  # here
    await run.say(f"Refunded: {receipt}")


async def a_list_of_actions(run, pay):
    payments = [run.act("pay", pay, order) for order in (1, 2)]  # here
    return len(payments)


async def an_action_before_the_next_round(run, pay):
    receipt = run.act("pay", pay)  # here  # noqa: F841
    await run.next_round()


MISTAKES = [fn for name, fn in list(globals().items()) if name.startswith(("a_", "an_"))]


def marked_line(fn):
    lines, first = inspect.getsourcelines(fn)
    return first + next(number for number, line in enumerate(lines) if "# here" in line)


@pytest.mark.parametrize("mistake", MISTAKES)
async def test_no_action_starts_and_the_line_is_named(app, chat, shop, mistake):
    @app.task("Refund")
    async def refund(run):
        return await mistake(run, shop.pay)

    posts = await chat.say("run refund")
    assert ((await chat.status()).state, shop.payments) == ("blocked", [])
    assert f"test_unawaited.py, line {marked_line(mistake)}." in posts[-1].text
    assert not any("Refunded" in post.text for post in posts)


async def test_the_run_goes_on_once_the_await_is_added(app, chat, shop):
    @app.task("Refund")
    async def refund(run):
        await a_review(run, shop.pay)

    [*_, halt] = await chat.say("run refund", person="ann")
    assert "The task never awaits run.review('ok')" in halt.text
    mended = App()

    @mended.task("Refund")
    async def refund(run):  # noqa: F811
        await run.review("ok", 40, by="operator")
        await run.act("pay", shop.pay)

    await chat.restart(mended)
    await chat.press("Resume")
    assert shop.payments == []
    await chat.press("Approve", person="olga")
    assert ((await chat.status()).state, len(shop.payments)) == ("completed", 1)


async def made_first_and_awaited_in_turn(run, pay):
    for payment in [run.act("pay", pay, order) for order in (1, 2)]:
        await payment


async def awaited_in_another_order(run, pay):
    later = run.act("pay", pay, 2)
    await run.act("pay", pay, 1)
    await later


async def awaited_on_another_path(run, pay):
    report = run.step("report", int)
    if await run.act("pay", pay, 1) and await run.act("pay", pay, 2):
        return
    await report


async def awaited_after_a_lambda(run, pay):
    later = run.act("pay", pay, 2)
    await run.act("pay", lambda action, order: pay(action, order), 1)
    await later


async def left_by_a_failure(run, pay):
    with suppress(StepFailed):
        for check in [run.step("one", int, "x"), run.step("two", int)]:
            await check
    await made_first_and_awaited_in_turn(run, pay)


async def announced_and_then_awaited(run, pay):
    review = run.review("ok", 40, expires=0)
    await run.say("Asking")
    with suppress(Expired):
        await review
    await made_first_and_awaited_in_turn(run, pay)


async def built_by_a_helper(run, pay):
    async def build():
        return {order: run.act("pay", pay, order) for order in (1, 2)}

    payments = await build()
    await run.say("Starting")
    for _, payment in payments.items():
        await payment


async def closed_on_purpose(run, pay):
    spare = run.act("pay", pay, 3)
    await run.act("pay", pay, 1)
    spare.close()
    await run.act("pay", pay, 2)


async def behind_a_semaphore(run, pay):
    one_at_a_time = asyncio.Semaphore()

    async def limited(call):
        async with one_at_a_time:
            await call

    await asyncio.gather(*(limited(run.act("pay", pay, order)) for order in (1, 2)))


async def cancelled_before_it_began(run, pay):
    asyncio.create_task(run.step("spare", int)).cancel()
    await run.act("pay", pay, 1)
    await run.act("pay", pay, 2)


async def beside_a_step_that_is_left_to_itself(run, pay):
    asyncio.create_task(run.step("notify", Gate()))  # noqa: RUF006
    await run.act("pay", pay, 1)
    await run.act("pay", pay, 2)


async def with_an_action_that_is_left_to_itself(run, pay):
    await run.act("pay", pay, 1)
    asyncio.create_task(run.act("pay", pay, 2))  # noqa: RUF006


@pytest.mark.parametrize(
    "habit",
    [
        made_first_and_awaited_in_turn,
        awaited_in_another_order,
        awaited_on_another_path,
        awaited_after_a_lambda,
        left_by_a_failure,
        announced_and_then_awaited,
        built_by_a_helper,
        closed_on_purpose,
        behind_a_semaphore,
        cancelled_before_it_began,
        beside_a_step_that_is_left_to_itself,
        with_an_action_that_is_left_to_itself,
    ],
)
async def test_what_only_looks_like_one_completes(app, finish, shop, habit):
    @app.task("Refund")
    async def refund(run):
        await habit(run, shop.pay)

    assert ((await finish(refund)).state, shop.paid) == ("completed", [1, 2])


async def test_a_message_that_was_never_awaited_does_not_block_a_run_that_is_past_it(app, chat, shop):
    def refund_task(app, says):
        @app.task("Refund")
        async def refund(run):
            if says:
                run.say("Starting")
            await run.wait_for("go")
            await run.act("pay", shop.pay, 40)

        return app

    refund_task(app, says=False)
    await chat.say("run refund")
    await chat.restart(refund_task(App(), says=True))
    await chat.runtime.signal("R1", "go", actor="test:olga")
    await chat.settle()
    assert ((await chat.status()).state, shop.paid) == ("completed", [40])
