from decimal import Decimal
from typing import Annotated

from pydantic import AliasGenerator, BaseModel, Field

from handrail.bot.demo.language import demo_task, message, words
from handrail.bot.demo.shop import ORDERS, Shop
from handrail.runtime.app import App
from handrail.runtime.calls.actions.spec import Action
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
        await run.verify("confirm", books.is_refunded, order, refunded + (0 if is_kept else amount))
        return message("demo.refunded_with", receipt=receipt["id"]) if receipt else message("demo.refunded")

    @demo_task(app)
    async def shop(run: Run) -> str:
        payments = await run.step("read", books.payments)
        lines = []
        for order, total in ORDERS.items():
            paid = [f"{payment['amount']} ({payment['id']})" for payment in payments if payment["order_id"] == order]
            key = "demo.order_paid_back" if paid else "demo.order_untouched"
            lines.append(message(key, order=order, total=total, payments=words().names(paid)))
        return "\n".join(lines)
