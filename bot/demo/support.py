"""The demo's support case, and what to type next on each side of it."""

from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from handrail.bot.access.people import GUEST
from handrail.bot.demo.language import demo_task, message
from handrail.bot.demo.shop import ORDERS, Shop
from handrail.bot.wording.catalogue import Words
from handrail.runtime.app import App, tasks_of
from handrail.runtime.calls.actions.spec import Action
from handrail.runtime.roles import OPERATOR
from handrail.runtime.run import Run

_PHOTO = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100" fill="none" stroke="black" stroke-width="3">
<path d="M20 20h50v60H20zM70 35c22 0 22 30 0 30M45 20l-8 18 14 12-10 14 5 16"/></svg>
"""


def add_support_task(app: App, books: Shop) -> None:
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
        await run.verify("confirm", books.is_refunded, order, total)
        return message("demo_support.refunded", amount=amount, order=order)

    # As a default task it would take the staff's stray words too, which the demo reads as questions about its runs.
    tasks_of(app)["support"].guests_free_text = "text"


def support_hint(data: Path, words: Words, role: str, held: str) -> str:
    """`held` names the run of a guest that is with the operators, if there is one."""
    if role == OPERATOR and held:
        return words("demo_support.for_operator", run=held)
    if role != GUEST or held:
        return ""
    photo = data / f"{words('demo_support.photo')}.svg"
    with suppress(OSError):  # Attaching it then says that it is missing.
        photo.expanduser().write_text(_PHOTO)
    return words("demo_support.for_guest", photo=f'"{photo}"' if " " in str(photo) else photo)
