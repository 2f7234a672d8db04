"""A folder with settings and tasks, in which `handrail` runs as a real process."""

import asyncio
import json
import os
import subprocess
import sys
from asyncio.subprocess import PIPE
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram

HANDRAIL = str(Path(sys.executable).with_name("handrail"))

TASKS = """
import asyncio, logging, os, signal
from pathlib import Path
from handrail import App, Run

app = App()

def note(line):
    with open("calls.log", "a") as calls:
        print(line, file=calls)

async def work(number: int) -> int:
    note(number)
    if number == 23 and Path("hold").exists():
        logging.warning("holding at 23")
        await asyncio.Event().wait()
    return number

async def die() -> None:
    note("die")
    os.kill(os.getpid(), signal.SIGKILL)

@app.task("Forty steps")
async def forty(run: Run) -> str:
    run.plan(*(f"step-{number}" for number in range(1, 41)))
    return f"Total {sum([await run.step(f'step-{number}', work, number) for number in range(1, 41)])}"

@app.task("Stage {number}")
async def stage(run: Run, number: int) -> None:
    async with run.resource("staging"):
        await run.step("work", work, number, attempts=5)

@app.task("Fatal")
async def fatal(run: Run) -> None:
    await run.step("die", die)

@app.task("Greet {name}")
async def greet(run: Run, name: str) -> str:
    return f"{await run.ask('word', 'Which greeting?')}, {name}"

@app.task("Leak")
async def leak(run: Run) -> None:
    logging.getLogger().setLevel(logging.DEBUG)
    logging.warning("settings: %s", Path("handrail.toml").read_text())
"""


@dataclass
class Finished:
    code: int
    out: str
    err: str


class Installation:
    def __init__(self, folder):
        self.folder = folder
        self.command = [HANDRAIL]
        self.processes = []
        (folder / "tasks.py").write_text(TASKS)

    def configure(self, **sections):
        lines = []
        for name, section in sections.items():
            lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in section.items())]
        (self.folder / "handrail.toml").write_text("\n".join(lines))

    def hold_at_23(self, hold=True):
        (self.folder / "hold").touch() if hold else (self.folder / "hold").unlink()

    def calls(self):
        return (self.folder / "calls.log").read_text().split()

    async def spawn(self, *arguments, stdout=PIPE):
        process = await asyncio.create_subprocess_exec(
            *self.command, *arguments, cwd=self.folder, stdin=PIPE, stdout=stdout, stderr=PIPE
        )
        self.processes.append(process)
        return process

    async def serve(self):
        process = await self.spawn("serve")
        # The worker is a process of its own, so a run may log something just before the service does.
        process.logged_early = (await logged(process, "Serving")).removesuffix(b"Serving")
        return process

    async def run(self, *arguments, typed=""):
        process = await self.spawn(*arguments)
        out, err = await process.communicate(typed.encode() if isinstance(typed, str) else typed)
        return Finished(process.returncode, out.decode(), err.decode())

    async def json(self, *arguments):
        return json.loads((await self.run(*arguments, "--json")).out)


async def logged(process, text):
    before, found, after = getattr(process, "logged_early", b"").partition(text.encode())
    process.logged_early = after
    return before + found if found else await process.stderr.readuntil(text.encode())


def children_of(pid):
    """Zombies are included."""
    listed = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True).stdout.splitlines()
    return [int(child) for child, parent in map(str.split, listed) if int(parent) == pid]


def signal_with_worker(process, number):
    """As when the whole machine freezes or thaws."""
    for pid in (process.pid, *children_of(process.pid)):
        os.kill(pid, number)


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


async def until(predicate):
    """For what another process does, which gives no event here."""
    while not (result := await found if asyncio.iscoroutine(found := predicate()) else found):
        await asyncio.sleep(0.02)
    return result


async def kill_9(process):
    process.kill()
    await process.communicate()


@pytest.fixture(autouse=True)
def compiled_once(monkeypatch):
    """Where this is set, each of some hundred processes would compile the package again."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture
async def here(tmp_path):
    installation = Installation(tmp_path)
    yield installation
    for process in installation.processes:
        if process.returncode is None:
            await kill_9(process)


@pytest.fixture(params=[FakeSlack, FakeTelegram], ids=["slack", "telegram"])
async def fake(request, here):
    async with request.param() as fake:
        here.configure(**{fake.platform: fake.settings()}, roles={"member": [fake.person(1)]})
        yield fake
