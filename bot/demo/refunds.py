from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AliasGenerator, BaseModel, Field

from handrail.bot.demo.language import demo_task, message, words
from handrail.bot.demo.shop import ORDERS, Shop
from handrail.runtime.app import App, tasks_of
from handrail.runtime.calls.actions.spec import Action
from handrail.runtime.calls.evidence import Evidence
from handrail.runtime.errors import Close
from handrail.runtime.run import Run

Money = Annotated[Decimal, Field(gt=0, decimal_places=2)]


def _request(order: str, total: Decimal, refunded: Decimal, amount: Decimal) -> BaseModel:
    """Returns what finance is shown, in the run's language. They may edit the refund, up to what is left."""
    labels = AliasGenerator(serialization_alias=lambda name: message(f"demo.{name}"))

    class Request(BaseModel, alias_generator=labels, serialize_by_alias=True):
        order: str
        order_total: Decimal
        refunded_so_far: Decimal
        refund: Money = Field(le=total - refunded)

    return Request(order=order, order_total=total, refunded_so_far=refunded, refund=amount)


def add_refund_tasks(app: App, books: Shop) -> None:
    def is_refunded(order: str, expected: Decimal) -> Evidence:
        """Check the total refunded, which reveals both a missing payment and a duplicate one."""
        if (refunded := Decimal(books.order(order)["refunded"])) != expected:
            raise ValueError(message("demo.wrong_total", refunded=refunded, expected=expected))
        return Evidence(message("demo.total", refunded=refunded))

    @demo_task(app, unique="{order}")
    async def refund(run: Run, order: str, amount: Money, timeout: bool = False, lookup: bool = True) -> str:
        def pay(action: Action, order: str, amount: Decimal) -> dict[str, str]:
            return books.pay(order, amount, action.key, time_out=timeout)

        def find_payment(action: Action, order: str, amount: Decimal) -> dict[str, str] | None:
            if not lookup:
                raise ConnectionError(message("demo.look_up_down"))
            return books.payment_with(action.key)

        run.plan("order", "approve", "pay", "confirm")
        seen = await run.observe("order", books.order, order, version_of=lambda found: found["version"])
        total, refunded = Decimal(seen["total"]), Decimal(seen["refunded"])
        if refunded + amount > total:
            raise Close(message("demo.too_much", left=total - refunded, order=order))
        approval = await run.review(
            "approve", _request(order, total, refunded, amount), by="finance", editable=["refund"]
        )
        if approval.content.refund != amount:
            amount = approval.content.refund
            await run.retitle(message("demo_goal.refund", amount=amount, order=order))
        receipt = await run.act("pay", pay, order, amount, check=find_payment, changes=["order"])
        # A payment made before a rewind or a fork is already part of `refunded`.
        is_kept = receipt and receipt["id"] in seen["receipts"]
        await run.verify("confirm", is_refunded, order, refunded + (0 if is_kept else amount))
        return message("demo.refunded_with", receipt=receipt["id"]) if receipt else message("demo.refunded")

    @demo_task(app, guests=True)
    async def support(run: Run, text: str) -> str:
        def pay(action: Action, order: str, amount: Decimal) -> dict[str, str]:
            return books.pay(order, amount, action.key)

        def find_payment(action: Action, order: str, amount: Decimal) -> dict[str, str] | None:
            return books.payment_with(action.key)

        run.plan("which order", "order", "pay", "confirm")
        orders: Any = Literal[*ORDERS]
        order = await run.ask("which order", message("demo_support.which_order"), orders)
        seen = await run.observe("order", books.order, order, version_of=lambda found: found["version"])
        total = Decimal(seen["total"])
        if not (amount := total - Decimal(seen["refunded"])):
            return message("demo_support.refunded_before", order=order)
        await run.hand_over(message("demo_support.needs_a_person", amount=amount, order=order))
        await run.act("pay", pay, order, amount, check=find_payment, changes=["order"])
        await run.verify("confirm", is_refunded, order, total)
        return message("demo_support.refunded", amount=amount, order=order)

    # As a default task it would take the staff's stray words too, which the demo reads as questions about its runs.
    tasks_of(app)["support"].guests_free_text = "text"

    @demo_task(app)
    async def shop(run: Run) -> str:
        payments = await run.step("read", books.payments)
        lines = []
        for order, total in ORDERS.items():
            paid = [f"{payment['amount']} ({payment['id']})" for payment in payments if payment["order_id"] == order]
            key = "demo.order_paid_back" if paid else "demo.order_untouched"
            lines.append(message(key, order=order, total=total, payments=words().names(paid)))
        return "\n".join(lines)
