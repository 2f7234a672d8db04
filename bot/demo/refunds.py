from decimal import Decimal
from typing import Annotated

from pydantic import Field

from handrail.bot.demo.shop import ORDERS, Shop
from handrail.runtime.app import App
from handrail.runtime.calls.actions.spec import Action
from handrail.runtime.calls.evidence import Evidence
from handrail.runtime.errors import Close
from handrail.runtime.run import Run

Money = Annotated[Decimal, Field(gt=0, decimal_places=2)]


def add_refund_tasks(app: App, books: Shop) -> None:
    def is_refunded(order: str, expected: Decimal) -> Evidence:
        """Check the total refunded, which reveals both a missing payment and a duplicate one."""
        if (refunded := Decimal(books.order(order)["refunded"])) != expected:
            raise ValueError(f"the shop has paid back {refunded} on this order, not {expected}")
        return Evidence(f"the shop has paid back {refunded} in all")

    @app.task("Refund {amount} on order {order}", unique="{order}")
    async def refund(run: Run, order: str, amount: Money, timeout: bool = False, lookup: bool = True) -> str:
        """Pay once, if finance agrees. timeout=yes loses the shop's answer; lookup=no takes its look-up down too."""

        def pay(action: Action, order: str, amount: Decimal) -> dict[str, str]:
            return books.pay(order, amount, action.key, time_out=timeout)

        def find_payment(action: Action, order: str, amount: Decimal) -> dict[str, str] | None:
            if not lookup:
                raise ConnectionError("the shop's look-up is down. To see its books: run shop")
            return books.payment_with(action.key)

        run.plan("order", "approve", "pay", "confirm")
        seen = await run.observe("order", books.order, order, version_of=lambda found: found["version"])
        total, refunded = Decimal(seen["total"]), Decimal(seen["refunded"])
        if refunded + amount > total:
            raise Close(f"only {total - refunded} of order {order} is left to refund")
        content = {"order": order, "order total": total, "refunded so far": refunded, "refund": amount}
        await run.review("approve", content, by="finance")
        receipt = await run.act("pay", pay, order, amount, check=find_payment, changes=["order"])
        # A payment made before a rewind or a fork is already part of `refunded`.
        is_kept = receipt and receipt["id"] in seen["receipts"]
        await run.verify("confirm", is_refunded, order, refunded + (0 if is_kept else amount))
        return f"Refunded, receipt {receipt['id']}" if receipt else "Refunded"

    @app.task("Read the shop's books")
    async def shop(run: Run) -> str:
        """List the demo shop's orders, and every payment that it has made."""
        payments = await run.step("read", books.payments)
        lines = []
        for order, total in ORDERS.items():
            paid = [f"{payment['amount']} ({payment['id']})" for payment in payments if payment["order_id"] == order]
            lines.append(f"Order {order}, {total}: " + (f"paid back {', '.join(paid)}" if paid else "no refund"))
        return "\n".join(lines)
