"""Reviews, stops and the drill, in real processes."""

import json

import pytest

from tests.support.processes import kill_9, logged

pytestmark = pytest.mark.slow

TASKS = """
import asyncio, logging
from pathlib import Path
from handrail import App

app = App()

def note(line):
    with open("calls.log", "a") as calls:
        print(line, file=calls)

async def hold(point):
    if Path(point).exists():
        logging.warning("holding %s", point)
        await asyncio.Event().wait()

async def needed():
    await hold("before")
    return True

async def pay(action):
    note("pay")
    await hold("after")
    return "RF-1"

@app.task("Refund")
async def refund(run):
    run.plan("approve", "pay", "mail")
    await run.review("approve", {"amount": 40}, by="operator")
    found = lambda action: "RF-1" if Path("calls.log").exists() else None
    await run.act("pay", pay, check=found, needed=needed)
    await run.act("mail", lambda action: note("mail"))
"""


@pytest.fixture
def staffed(here, fake):
    roles = {"member": [fake.person(1)], "operator": [fake.person(2)]}
    fake.join(fake.group(1), 2)
    here.configure(**{fake.platform: fake.settings()}, roles=roles, channels={"operator": fake.group(1)})


async def test_kill_9_after_the_card_after_the_decision_and_while_stopping(here, fake, staffed):
    (here.folder / "tasks.py").write_text(TASKS)
    (here.folder / "before").touch()
    serve = await here.serve()
    await fake.say("run refund")
    card = await fake.post_with("amount: 40")
    await fake.say("whoami", person=2, chat=card.chat, mention=True)
    await fake.post_with("You are")  # so the card is confirmed
    await kill_9(serve)

    serve = await here.serve()
    for _ in range(2):
        await fake.press(card, "Approve", person=2, stale=True)
    await logged(serve, "holding before")
    await fake.post_with("Approved by you")
    await kill_9(serve)

    (here.folder / "before").rename(here.folder / "after")
    serve = await here.serve()
    await logged(serve, "holding after")
    await fake.say("stop")
    await fake.post_with("Cannot be cancelled")
    await kill_9(serve)

    await here.serve()
    report = (await fake.post_with("Stopped, as you asked")).text
    assert "pay: done, found by looking it up → RF-1" in report and "Never started: mail" in report
    assert here.calls() == ["pay"]
    assert sum("amount: 40" in post.text for post in fake.posts) == 1


async def test_stop_from_the_command_line(here):
    here.hold_at_23()
    await here.run("start", "greet", "name=Ada")
    unserved = await here.run("stop")
    assert unserved.code == 1 and "No service is running to finish it" in unserved.err
    serve = await here.serve()
    await here.run("start", "forty")
    await logged(serve, "holding at 23")
    await here.run("start", "greet", "name=Ada")
    assert "Name the run to stop, or pass --all: R2, R3" in (await here.run("stop")).err
    stopped = await here.run("stop", "R2")
    assert stopped.code == 0 and "Begun, not finished: step-23\nNever started: step-24" in stopped.out
    assert "add --yes" in (await here.run("stop", "--all")).err
    assert [(run["id"], run["state"]) for run in await here.json("stop", "--all", "--yes")] == [("R3", "stopped")]


@pytest.mark.parametrize("beside_serve", [False, True])
async def test_the_drill_reports_who_did_each_stage(here, fake, staffed, beside_serve):
    if beside_serve:
        await here.serve()
    drill = await here.spawn("drill", "--json")
    await fake.press(await fake.post_with("to claim it decides"), "Claim", person=2)
    await fake.press(await fake.post_with("To decide"), "It happened", person=2)
    if beside_serve:
        assert (await here.json("status"))["owner"] == fake.person(2)
    await fake.press(await fake.post_with("When you are done, hand it back"), "Hand back", person=2)
    stages = json.loads((await drill.communicate())[0])["stages"]
    assert drill.returncode == 0 and all(stage["seconds"] >= 0 for stage in stages)
    assert [stage["name"] for stage in stages if stage["by"] == fake.person(2)] == ["claim", "resolve", "handback"]


async def test_a_drill_that_nobody_joins_says_so_and_fails(here):
    drill = await here.run("drill", typed="#1\n")
    assert drill.code == 1 and "✓ The claim" in drill.out and "✗ The hand-back: not completed" in drill.out


async def test_one_person_tries_a_review_in_the_demo(here):
    typed = "run refund order=1001 amount=40\n#1\nas finance\napprove\n#1\nas me\nrun shop\n"
    out = (await here.run("demo", typed=typed)).out
    assert "someone else must decide" in out and "Order 1001, 40.00: paid back 40 (RF-1)\n" in out


async def test_roles_cannot_be_switched_where_a_platform_is_set_up(here, fake):
    assert "You are still yourself" in (await here.run("chat", typed="as finance\n")).out
