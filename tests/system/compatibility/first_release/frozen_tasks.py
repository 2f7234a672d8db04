"""The tasks whose runs are in this folder's database. Never edit this file: it stands for code that users have."""

import asyncio
from dataclasses import dataclass, field

from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart, ToolCallPart, UserPromptPart
from pydantic_ai.models.function import FunctionModel

from handrail import App, Budget, Run


@dataclass
class World:
    """What is outside Handrail."""

    is_mended: bool
    calls: list = field(default_factory=list)
    """Each turn, read and payment that has been seen to its end, in words."""
    hung: asyncio.Queue = field(default_factory=asyncio.Queue)
    released: asyncio.Event = field(default_factory=asyncio.Event)

    async def hang(self):
        if not self.is_mended:
            self.hung.put_nowait(None)
            await self.released.wait()


def app_in(world):
    app = App()

    async def send(action, what: str) -> str:
        world.calls.append(f"{what}: pay")
        return f"paid {what}"

    def agent_for(case):
        """It looks twice, pays, and ends by repeating all that it was told."""

        async def look(page: int) -> str:
            world.calls.append(f"{case}: look {page}")
            return f"page {page}"

        async def pay(amount: int) -> str:
            world.calls.append(f"{case}: pay")
            if case == "in a tool":
                await world.hang()
            return f"paid {amount}"

        async def reply(messages, info):
            turn = 1 + sum(isinstance(message, ModelResponse) for message in messages)
            if (case, turn) == ("in a turn", 3):
                await world.hang()
            world.calls.append(f"{case}: turn {turn}")
            told = [part.content for each in messages for part in each.parts if isinstance(part, UserPromptPart)]
            calls = [("look", {"page": 1}), ("look", {"page": 2}), ("pay", {"amount": 40})]
            part = ToolCallPart(*calls[turn - 1]) if turn <= len(calls) else TextPart(" / ".join(told))
            return ModelResponse([part], usage=RequestUsage(input_tokens=100, output_tokens=10))

        return Agent(FunctionModel(reply), tools=[look, pay])

    @app.task("An agent {case}", budget=Budget(turns=4))
    async def agent(run: Run, case: str) -> str:
        def find(action, amount):
            return "found" if f"{case}: pay" in world.calls else None

        unreviewed = [] if case == "at a review" else ["pay"]
        return await run.agent("ops", agent_for(case), "Go", ["look"], unreviewed, {"pay": find})

    @app.task("An agent with few turns", budget=Budget(turns=2))
    async def frugal(run: Run) -> str:
        return await run.agent("ops", agent_for("out of turns"), "Go", ["look"], ["pay"])

    @app.task("A batch")
    async def batch(run: Run) -> list[str]:
        async def item(run: Run, number: int) -> str:
            if number == 3:
                await run.review("approve", {"number": number})
            return await run.act("pay", send, f"item {number}")

        return [outcome.result for outcome in await run.each("items", [1, 2, 3, 4], item, limit=1)]

    @app.task("Two must agree")
    async def quorum(run: Run) -> str:
        await run.review("approve", {"amount": 40}, quorum=2)
        return await run.act("pay", send, "quorum")

    @app.task("Pay and wait, {case}")
    async def pay_and_wait(run: Run, case: str) -> str:
        await run.step("begin", asyncio.sleep, 0)
        receipt = await run.act("pay", send, case)
        return f"{receipt}, {await run.wait_for('go')}"

    @app.task("Round {number}")
    async def rounds(run: Run, number: int = 1) -> str:
        receipt = await run.act("pay", send, f"round {number}")
        if number == 1:
            await run.next_round(number=2)
        return f"{receipt}, {await run.wait_for('go')}"

    return app
