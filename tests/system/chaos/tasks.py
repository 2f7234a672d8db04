import asyncio
import os
import time
from functools import partial

import aiohttp
import httpx2
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from handrail import App, Run
from tests.system.chaos.guests import INTERNAL
from tests.system.chaos.shipments import SCANS
from tests.system.chaos.shop import TIMEOUT

SETTLE = float(os.environ["CHAOS_SETTLE"])
app = App()
client = httpx2.AsyncClient(verify=False)  # the model is plain HTTP, and loading certificates would slow every start
provider = OpenAIProvider(base_url=os.environ["CHAOS_MODEL"], api_key="none", http_client=client)
agent = Agent(OpenAIChatModel("fake", provider=provider))


async def shop(call, job, item=0, **query):
    url, sender = f"{os.environ['CHAOS_SHOP']}/{call}/{job}/{item}", os.environ["CHAOS_SERVICE"]
    async with aiohttp.request("POST", url, params=query | {"service": sender, "at": time.monotonic()}) as response:
        if response.status != 200:
            raise ConnectionError(f"the shop answered {response.status}")
        return await response.json()


async def send(action, job, item, amount):
    return await shop("pay", job, item, amount=amount)


async def find(action, job, item, amount):
    return await shop("find", job, item)


async def is_needed(job, item, amount):
    return await shop("needed", job, item)


async def take_back(action, receipt, job, item, amount):
    return await shop("pay", job, item, amount=amount, reversal=1)


async def find_reversal(action, job, item, amount):
    return await shop("find", job, item, reversal=1)


def pay(run, job, item, amount, **undo):
    return run.act("pay", send, job, item, amount, check=find, needed=is_needed, timeout=TIMEOUT, settle=SETTLE, **undo)


@app.task("Job {job}")
async def refund(run: Run, job: int) -> str:
    order = await run.observe("order", shop, "order", job)
    await run.review("approve", order, by="finance")
    await pay(run, job, 0, order["amount"])
    await run.step("tidy", asyncio.sleep, 0.1)
    return f"Result of job {job}"


@app.task("Job {job}", guests=True, risks=INTERNAL)
async def guest_refund(run: Run, job: int) -> str:
    await run.verify(f"{INTERNAL} check", shop, "cleared", job)
    await run.review("approve", {"amount": 40, "note": INTERNAL}, by="finance")
    await pay(run, job, 0, 40)
    return f"Result of job {job}"


@app.task("Job {job}")
async def batch(run: Run, job: int, items: int) -> str:
    await run.save("items.txt", f"{items} items of job {job}")
    await run.review("approve", {"amount": 40}, by="finance")
    await run.each("items", range(items), lambda run, item: pay(run, job, item, 40), limit=3)
    return f"Result of job {job}"


@app.task("Job {job}")
async def shipment(run: Run, job: int, items: int, otherwise: str) -> str:
    await run.review("approve", {"amount": 40}, by="finance")
    for item in range(items):
        await pay(run, job, item, 40, undo=take_back, undo_check=find_reversal)
    for turn in range(SCANS):
        scan = await run.wait_for("scan", key=job)
        await run.step("report", partial(shop, "scanned", job, turn, scan=scan["number"]))
    await run.verify("arrived", shop, "cleared", job, otherwise=otherwise)
    return f"Result of job {job}"


@agent.tool_plain
async def get_order(job: int) -> dict:
    return await shop("order", job)


@agent.tool_plain
async def pay_back(job: int, amount: int) -> dict:
    return await shop("pay", job, amount=amount)


@app.task("Job {job}")
async def ask_agent(run: Run, job: int) -> str:
    checks = {"pay_back": lambda action, job, amount: shop("find", job)}
    await run.agent("clerk", agent, str(job), reads=["get_order"], checks=checks, by="finance", timeout=TIMEOUT)
    return f"Result of job {job}"
