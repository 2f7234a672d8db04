"""The task that `guests.py` gives its service, whose worker process loads it."""

import asyncio

from handrail import App, Run

app = App()


@app.task("Support request", default=True, guests=True)
async def support(run: Run, text: str) -> str:
    order = await run.ask("order", "Which order is it?", int)
    await run.step("look up", asyncio.sleep, 0.05)
    return f"Order {order} is on its way."
