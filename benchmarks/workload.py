"""The tasks that `answers.py`, `controls.py` and `modals.py` give their service, whose worker process loads them."""

import asyncio
import os
import random
import socket
import time
from itertools import count

from handrail import App, Run

STEPS_A_SECOND = 10
CLOCK_PORT = "BENCHMARK_CLOCK_PORT"
"""The variable that names the loopback port to which `reviewed` sends its times."""

app = App()


async def tick(due: float) -> float:
    await asyncio.sleep(due - time.monotonic())
    return due + 1 / STEPS_A_SECOND


def tick_in_thread(due: float) -> float:
    time.sleep(max(due - time.monotonic(), 0))
    return due + 1 / STEPS_A_SECOND


@app.task("Job {number}")
async def busy(run: Run, number: int, threaded: bool) -> None:
    due = time.monotonic() + random.random() / STEPS_A_SECOND
    for step in count():
        run.progress(step, 100_000)
        due = await run.step("tick", tick_in_thread if threaded else tick, due)


@app.task("Job {number}")
async def asleep(run: Run, number: int) -> None:
    await run.step("tick", asyncio.sleep, 3600)


def compute_in_python() -> None:
    until = time.monotonic() + 2
    while time.monotonic() < until:
        pass


def compute_in_c() -> None:
    """No other thread of the worker runs until it returns, which takes about a second."""
    sum(range(50_000_000))


@app.task("Hog the CPU")
async def hog(run: Run, in_c: bool) -> None:
    while True:
        await run.step("compute", compute_in_c if in_c else compute_in_python)


@app.task("Job of {steps} steps")
async def parked(run: Run, steps: int) -> None:
    run.plan(*(f"step {step}" for step in range(steps)), "go")
    for step in range(steps):
        await run.step(f"step {step}", asyncio.sleep, 0)
    await run.ask("go", "Go on?")


@app.task("Old job")
async def old(run: Run) -> None:
    await run.step("work", asyncio.sleep, 0)


def send_the_time() -> None:
    now = time.perf_counter()
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(repr(now).encode(), ("127.0.0.1", int(os.environ[CLOCK_PORT])))


async def until_cancelled() -> None:
    send_the_time()
    try:
        await asyncio.Event().wait()
    finally:
        send_the_time()


@app.task("Reviewed, then stopped")
async def reviewed(run: Run) -> None:
    await run.review("approve", {"amount": 40})
    await run.step("work", until_cancelled)


@app.task("Refund {amount} on order {order}")
async def refund(run: Run, order: str, amount: float, notify: bool = True) -> None: ...
