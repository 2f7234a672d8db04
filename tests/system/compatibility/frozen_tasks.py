"""The tasks whose runs are in the stored databases. Never edit this file: it stands for code that users have."""

import asyncio
from dataclasses import dataclass, field
from decimal import Decimal

from handrail import App, File, Retry, Run, Schedule


@dataclass
class World:
    """What is outside Handrail."""

    is_mended: bool
    reads: list = field(default_factory=list)
    """The case of each step that was run."""
    payments: list = field(default_factory=list)
    """The case and key of each that was made."""
    hung: asyncio.Queue = field(default_factory=asyncio.Queue)
    released: asyncio.Event = field(default_factory=asyncio.Event)


def app_in(world):
    app = App()

    async def read(case: str) -> Decimal:
        world.reads.append(case)
        return Decimal("40.50")

    async def order(case: str) -> dict:
        return {"case": case, "version": 1}

    async def pay(action, case: str, amount: Decimal) -> dict:
        world.payments.append([case, action.key])
        if not world.is_mended and case == "blocked":
            raise TimeoutError("the answer is lost")
        if not world.is_mended and case in ("running", "stopping"):
            world.hung.put_nowait(case)
            await world.released.wait()
        return {"id": f"paid-{case}"}

    async def find(action, case: str, amount: Decimal) -> dict | None:
        return {"id": f"paid-{case}"} if [case, action.key] in world.payments else None

    async def flaky(case: str) -> None:
        if not world.is_mended:
            raise Retry("not yet", after=600) if case == "retry" else RuntimeError("it is broken")

    async def interlude(run, case):
        match case:
            case "review":
                await run.review("approve", {"amount": Decimal("40.50")}, by="finance")
            case "question":
                return await run.ask("count", "How many?", type=int)
            case "signal" | "stopped" | "closed":
                return await run.wait_for("go")
            case "timer":
                await run.sleep("pause", 3600)
            case "holder":
                async with run.resource("till"):
                    return await run.wait_for("go")
            case "resource":
                async with run.resource("till"):
                    await run.step("count", asyncio.sleep, 0)
            case "retry" | "failed":
                await run.step("flaky", flaky, case)
            case "held":
                return await run.hand_over("It needs a person")

    @app.task("Case {case}", unique="{case}")
    async def job(run: Run, case: str) -> str:
        """One payment comes before whatever holds the run up, and one after."""
        amount = await run.step("read", read, case)
        await run.observe("order", order, case)
        note: File = await run.save("note.txt", f"note of {case}")
        receipt = await run.act("pay", pay, case, amount, check=None if case == "blocked" else find)
        given = await interlude(run, case)
        await run.act("pay again", pay, f"{case} again", amount, check=find)
        await run.verify("paid", lambda: True)
        return f"{amount!r}, {receipt['id']}, {note.read().decode()}, {given!r}"

    @app.task("Count the days", schedule=Schedule("0 9 * * *", tz="UTC"))
    async def daily(run: Run) -> int:
        return (await run.previous() or 0) + 1

    return app
