"""A task that goes against an approved edit is halted, and one that follows it is not."""

import asyncio
import inspect
import json
from decimal import Decimal

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


def ask(run, amount, order="A"):
    return run.review("approve", {"order": order, "amount": amount}, editable=["amount"])


def send(action, *args):
    return None


async def drops_the_approval(run, amount):
    await run.review("approve", {"amount": amount}, editable=["amount"])  # at fault
    await run.act("pay", send, "A")


async def drops_it_in_a_gather(run, amount):
    await asyncio.gather(run.review("approve", {"amount": amount}, editable=["amount"]))  # at fault
    await run.act("pay", send, "A")


async def drops_it_in_a_batch(run, amount):
    async def item(run, _):
        await run.review("approve", {"amount": amount}, editable=["amount"])  # at fault

    await run.each("ask", [1], item)
    await run.act("pay", send, "A")


async def only_asks_who_approved(run, amount):
    approval = await run.review("approve", {"amount": amount}, editable=["amount"])  # at fault
    await run.act("pay", send, "A", approval.by)


async def reads_it_too_late(run, amount):
    approval = await run.review("approve", {"amount": amount}, editable=["amount"])  # at fault
    await run.act("pay", send, amount * Decimal("1.2"))
    return approval.content


async def pays_from_a_closure(run, amount):
    text = str(amount)
    await run.say(str((await ask(run, amount)).content))
    await run.act("pay", lambda action: send(action, text))  # at fault


async def pays_a_payload_from_a_closure(run, amount):
    payload = {"amount": amount, "currency": "usd"}
    await run.say(str((await ask(run, amount)).content))
    await run.act("pay", lambda action: send(action, payload))  # at fault


class Payment(BaseModel):
    amount: Decimal

    def send(self, action):
        return None


async def pays_by_a_method(run, amount):
    await run.say(str((await ask(run, amount)).content))
    await run.act("pay", Payment(amount=amount).send)  # at fault


async def pays_by_a_command(run, amount):
    await run.say(str((await ask(run, amount)).content))
    await run.shell("pay", ["sh", "-c", f"echo {amount} paid"])  # at fault


async def announces_the_new_and_pays_the_old(run, amount):
    await run.act("announce", send, (await ask(run, amount)).content)
    await run.act("pay", send, amount)  # at fault


async def pays_one_order_what_another_was_granted(run, amount):
    approvals = [await ask(run, amount, order) for order in "AB"]
    await run.say(str([each.content for each in approvals]))
    await run.act("pay", send, "A", amount)  # at fault


def pays(form):
    async def pays_it_in_another_form(run, amount):
        await run.retitle(f"Refund {(await ask(run, amount)).content['amount']}")
        await run.act("pay", send, form(amount))  # at fault

    return pays_it_in_another_form


async def passes_the_approval(run, amount):
    await run.act("pay", lambda action, given, was: given.content, await ask(run, amount), amount)


async def reads_it_in_the_action(run, amount):
    approval = await ask(run, amount)
    await run.act("pay", lambda action: send(action, approval.content["amount"], amount))


async def reads_it_in_a_step(run, amount):
    approval = await ask(run, amount)
    taxed = await run.step("tax", lambda: float(approval.content["amount"]) * 1.2)
    await ask(run, 1, "B")  # so that the step is replayed
    await run.act("pay", send, taxed)


async def does_something_else_first(run, amount):
    approval = await ask(run, amount)
    await run.act("lock", send, "A")
    await run.act("pay", send, approval.content)


async def pays_a_batch_afterwards(run, amount):
    outcomes = await run.each("ask", ["A", "B"], lambda run, order: ask(run, amount, order), limit=1)
    for outcome in reversed(outcomes):
        await run.act(f"pay {outcome.item}", send, outcome.item, outcome.result.content["amount"])


async def pays_each_order_in_turn(run, amount):
    for order in "AB":
        await run.act(f"pay {order}", send, (await ask(run, amount, order)).content["amount"])


async def pays_cents_on_a_charge_of_the_old_amount(run, amount):
    cents = int((await ask(run, amount)).content["amount"] * 100)
    await run.act("pay", send, {"amount": Decimal(400)}, cents)


async def goes_on_to_mention_the_old_amount(run, amount):
    order = await run.step("order", lambda: {"total": "400"})
    approved = (await ask(run, amount)).content["amount"]
    await run.act("pay", send, approved)
    await run.act("log", send, amount, approved)
    await run.act("mail", send, f"Your request for {amount} is settled", {"requested": amount})
    await run.act("close", send, Decimal(order["total"]))


async def cut_and_approved(app, runtime, body, to=40):
    """The first review is cut from 400, and any other is approved as it is."""

    @app.task("Refund")
    async def refund(run, amount: Decimal):
        await body(run, amount)

    wait = (await runtime.wait(await runtime.start("refund", {"amount": 400}))).waiting_for[0]
    await runtime.edit("R1", wait.review.id, {"amount": to}, actor="fay")
    while (status := await runtime.wait("R1")).state == "waiting":
        await runtime.approve("R1", status.waiting_for[0].review.id, actor="fay")
    return status


@pytest.mark.parametrize(
    "body",
    [
        drops_the_approval,
        drops_it_in_a_gather,
        drops_it_in_a_batch,
        only_asks_who_approved,
        reads_it_too_late,
        pays_from_a_closure,
        pays_a_payload_from_a_closure,
        pays_by_a_method,
        pays_by_a_command,
        announces_the_new_and_pays_the_old,
        pays_one_order_what_another_was_granted,
        pays(lambda amount: amount),
        pays(lambda amount: int(amount * 100)),
        pays(lambda amount: f"${amount:.2f}"),
        pays(lambda amount: {"lines": [{"value": amount}]}),
        pays(lambda amount: json.dumps({"amount_cents": int(amount * 100)})),
    ],
)
async def test_a_task_that_goes_against_an_edit_is_halted_at_the_line(app, runtime, body):
    reason = (await cut_and_approved(app, runtime, body)).reason
    assert reason and (reason.cause, reason.name) == ("edit_ignored", "pay")
    assert inspect.findsource(body)[0][reason.detail["line"] - 1].endswith("# at fault\n")


async def test_the_old_amount_does_not_pass_for_the_new_one_in_cents(app, runtime):
    assert (await cut_and_approved(app, runtime, pays(int), to=4)).reason.cause == "edit_ignored"


@pytest.mark.parametrize(
    "body",
    [
        passes_the_approval,
        reads_it_in_the_action,
        reads_it_in_a_step,
        does_something_else_first,
        pays_a_batch_afterwards,
        pays_each_order_in_turn,
        pays_cents_on_a_charge_of_the_old_amount,
        goes_on_to_mention_the_old_amount,
    ],
)
async def test_a_task_that_follows_an_edit_is_not_halted(app, runtime, body):
    assert (await cut_and_approved(app, runtime, body)).state == "completed"


async def test_a_small_number_under_another_name_is_not_the_old_value(app, runtime):
    async def ships(run, _):
        approval = await ask(run, 1)
        await run.act("label", send, {"copies": 1})
        await run.act("ship", send, approval.content)

    assert (await cut_and_approved(app, runtime, ships, to=2)).state == "completed"


@pytest.mark.parametrize(("chosen", "paid"), [(400, []), (40, [40])])
async def test_an_agents_tool_is_held_to_the_edit(app, runtime, chosen, paid):
    def model(messages, _):
        return ModelResponse([TextPart("Done") if messages[1:] else ToolCallPart("pay", {"value": chosen})])

    agent, payments = Agent(FunctionModel(model)), []

    @agent.tool_plain
    def pay(value: int):
        payments.append(value)

    async def has_an_agent_pay(run, amount):
        await run.agent("clerk", agent, f"Pay {(await ask(run, amount)).content}", unreviewed="pay")

    status = await cut_and_approved(app, runtime, has_an_agent_pay)
    assert (status.state, payments) == ("completed" if paid else "blocked", paid)
