"""kill -9, in real processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def crash_everywhere(tmp_path, command):
    driver = [sys.executable, Path(__file__).with_name("crashing_refund.py"), tmp_path, command]
    return [json.loads(line) for line in subprocess.check_output(driver, text=True).splitlines()]


@pytest.mark.parametrize("switches", ["", "timeout=yes", "lookup=no"])
def test_wherever_the_refund_is_killed_it_pays_once_or_asks_a_person(tmp_path, switches):
    outcomes = crash_everywhere(tmp_path, f"run refund order=1001 amount=40 {switches}")
    points = [outcome["point"] for outcome in outcomes]
    assert {"before order", "after order", "before pay", "after pay"} <= set(points) and points.count("commit") >= 10
    assert ("after payment_with" in points) == (switches == "timeout=yes")
    asking = [outcome for outcome in outcomes if outcome["state"] == "blocked"]
    for outcome in outcomes:
        if outcome in asking:
            assert outcome["payments"] <= 1 and "It happened" in outcome["buttons"], outcome
        else:
            assert (outcome["state"], outcome["verified"], outcome["payments"]) == ("completed", True, 1), outcome
    assert {outcome["payments"] for outcome in asking} == ({0, 1} if switches == "lookup=no" else set())


def test_the_same_trial_catches_a_payment_made_in_a_step(tmp_path):
    outcomes = crash_everywhere(tmp_path, "run careless")
    assert [outcome["payments"] for outcome in outcomes if outcome["point"] == "after pay"] == [2]


SERVICE = """
import asyncio, sys
from handrail import App
app = App()

@app.task("Deploy")
async def deploy(run):
    script = 'exec 3>"$0"; (trap "" TERM HUP; echo child >&3; sleep 600) & echo parent >&3; sleep 600'
    await run.shell("deploy", ["sh", "-c", script, sys.argv[2]])

async def main():
    async with app.open(sys.argv[1]) as runtime:
        status = await runtime.wait(await runtime.start("deploy", request_id="once"))
        print(status.state, status.reason.cause)

asyncio.run(main())
"""


def test_no_process_of_a_command_is_left_after_a_kill_and_it_is_not_run_again(tmp_path):
    os.mkfifo(fifo := tmp_path / "alive")
    command = [sys.executable, "-c", SERVICE, tmp_path / "runs.db", fifo]
    with subprocess.Popen(command) as service, open(fifo) as alive:
        assert {alive.readline(), alive.readline()} == {"parent\n", "child\n"}
        service.send_signal(signal.SIGKILL)
        assert alive.read() == ""  # it ends only when no process holds it open
    assert subprocess.check_output(command, text=True) == "blocked outcome_unknown\n"


POISON = """
import asyncio, os, sys
from handrail import App

app = App()

@app.task("Poison")
async def poison(run, where: str):
    await run.step("first", int)
    await run.step("die", os._exit, 9) if where == "step" else os._exit(9)

async def main():
    async with app.open(sys.argv[1]) as runtime:
        run = await runtime.start("poison", {"where": sys.argv[2]}, request_id="once")
        print((await runtime.wait(run)).reason.cause)

asyncio.run(main())
"""


@pytest.mark.parametrize(("where", "cause", "deaths"), [("step", "attempts_spent", 3), ("task", "crash_loop", 6)])
def test_code_that_kills_the_process_every_time_ends_blocked(tmp_path, where, cause, deaths):
    command = [sys.executable, "-c", POISON, tmp_path / "runs.db", where]
    assert [subprocess.run(command).returncode for _ in range(deaths)] == [9] * deaths
    assert subprocess.check_output(command, text=True) == f"{cause}\n"
