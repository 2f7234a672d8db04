"""Tasks that freeze or kill their worker, or ignore a stop. Files in the service's folder tell them what to do."""

import asyncio
import ctypes
import os
import re
import time
from pathlib import Path

from handrail import App, Run

app = App()


def note(line):
    with open("calls.log", "a") as calls:
        print(line, os.getpid(), file=calls)


async def until_there_is(name):
    while not Path(name).exists():
        await asyncio.sleep(0.05)


def spin():
    while True:  # spin
        pass


async def sleep():
    time.sleep(600)  # sleep


def match():
    re.fullmatch("(a+)+b", "a" * 64)  # match


def segfault():
    ctypes.string_at(0)  # segfault


def leave():
    os._exit(3)


def linger(*_):
    note("linger")
    time.sleep(600)


async def wait(number, how):
    note(f"wait-{number}")
    await until_there_is("finish" if how == "nothing" else "fail")


@app.task("Work {number}")
async def work(run: Run, number: int, how: str = "nothing", attempts: int = 3):
    """The culprit and the innocent are runs of one task."""
    await run.step("wait", wait, number, how, attempts=attempts)
    if how != "nothing" and not Path("fixed").exists():
        spin() if how == "spin" else await run.step("fail", globals()[how])


async def pay(action):
    note("pay")
    await until_there_is("land")
    return "paid"


@app.task("Pay")
async def payment(run: Run, is_stuck: bool = False):
    await run.act("pay", linger if is_stuck else pay)


@app.task("Ask")
async def asking(run: Run):
    return await run.ask("colour", "Which colour?")
