"""Gateways and workers as real processes, on PostgreSQL and Temporal."""

import asyncio
import json
import os
from asyncio.subprocess import PIPE

import pytest

from handrail import Runtime
from handrail.bot.settings.load import load_settings
from handrail.bot.settings.task_files import load_tasks
from handrail.runtime.base.clock import SharedClock
from handrail.runtime.roles import Unrestricted
from handrail.storage.store import Store
from tests.support.processes import HANDRAIL, Installation, kill_9, logged, until
from tests.support.servers import Temporal

TASKS = """
import asyncio, os, signal, time
from pathlib import Path
from handrail import App, Run, Schedule

app = App()

def note(what):
    with open("calls.log", "a") as calls:
        print(f"{what}@{os.getppid()}", file=calls)

async def work(name):
    note(name)
    try:
        while Path(f"hold-{name}").exists():
            await asyncio.sleep(0.02)
    except asyncio.CancelledError:
        note("cancelled")
        raise

@app.task("Work {name}", unique="{name}", guests=True)
async def job(run: Run, name: str = "a", attempts: int = 3) -> str:
    saved = await run.save("made.txt", f"by {name}")
    await run.step("first", work, "first")
    await run.step("work", work, name, attempts=attempts)
    return saved.read().decode()

@app.task("Stage {name}")
async def stage(run: Run, name: str) -> None:
    async with run.resource("staging"):
        await run.step("work", work, name)

@app.task("Pay")
async def pay(run: Run, quorum: int = 1) -> str:
    await run.review("sure", "Pay 40", quorum=quorum)
    await run.act("pay", lambda action: note("paid"))
    return "Paid in full"

@app.task("Deploy")
async def deploy(run: Run) -> None:
    script = "echo deploy@$(($(ps -o ppid= -p $PPID))) >> calls.log; sleep 600"
    await run.shell("deploy", ["sh", "-c", script], check=lambda action: None, timeout=2, settle=0)

@app.task("Rounds")
async def rounds(run: Run, left: int) -> str:
    await run.sleep("nap", 0.1)
    return await run.next_round(left=left - 1) if left else "over"

@app.task("Lines")
async def lines(run: Run, count: int) -> None:
    for number in range(count):
        await run.say(f"line {number}")

@app.task("Watch")
async def watch(run: Run) -> None:
    await run.observe("look", work, "look")
    await run.wait_for("go")

@app.task("Release")
async def release(run: Run) -> str:
    return await run.wait_for("ci", key="abc")

def send_in_a_thread(action):
    note("sending")
    time.sleep(600)

@app.task("Slow")
async def slow(run: Run) -> None:
    await run.act("pay", send_in_a_thread, check=lambda action: None, timeout=60, settle=0)

async def lose_the_answer(action):
    note("paid")
    raise TimeoutError

def look_up(action):
    if action.attempt > 1:
        raise ConnectionError

@app.task("Lossy")
async def lossy(run: Run) -> None:
    await run.act("pay", lose_the_answer, check=look_up, timeout=1, settle=0)

if os.environ.get("FREEZE_AFTER_INTENT"):
    from handrail.runtime.replay.live_call import LiveCall

    async def save_and_freeze(call, *arguments, save=LiveCall.save, **options):
        await save(call, *arguments, **options)
        LiveCall.save = save
        note("intent")
        os.kill(os.getppid(), signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGSTOP)

    LiveCall.save = save_and_freeze

if os.environ.get("WITH_A_SCHEDULE"):
    @app.task("Tick", schedule=Schedule("0 0 1 1 *"))
    async def tick(run: Run) -> None:
        note("tick")
"""


class Machines(Installation):
    def __init__(self, folder, url, temporal):
        super().__init__(folder)
        (folder / "tasks.py").write_text(TASKS)
        self.url = url
        self._temporal = {"address": temporal.address, "task_queue": folder.name, "heartbeat_seconds": 3}
        self.configure()

    def configure(self, temporal=True, **sections):
        sections = {"roles": {"reviewer": ["slack:U1", "slack:U2"]}} | sections
        super().configure(**sections, **{"temporal": self._temporal} if temporal else {})
        settings = self.folder / "handrail.toml"
        settings.write_text(f"database = {json.dumps(self.url)}\n{settings.read_text()}")

    async def start(self, role=None, **variables):
        """Each has a cache of its own, as on another machine."""
        environment = os.environ | variables | {"XDG_CACHE_HOME": str(self.folder / f"cache-{len(self.processes)}")}
        arguments = ["--role", role] if role else []
        self.processes.append(
            process := await asyncio.create_subprocess_exec(
                HANDRAIL, "serve", *arguments, cwd=self.folder, stderr=PIPE, env=environment
            )
        )
        await logged(process, "Serving")
        return process

    def hold(self, name):
        """Gives what lets that step end."""
        (file := self.folder / f"hold-{name}").touch()
        return file.unlink

    def made(self, name):
        """The services whose workers have made that call, in order."""
        by_pid = {str(process.pid): process for process in self.processes}
        calls = (call.split("@") for call in (self.calls() if (self.folder / "calls.log").exists() else ()))
        return [by_pid[pid] for called, pid in calls if called == name]

    async def maker(self, name, count=1):
        return (await until(lambda: self.made(name)[count - 1 :]))[0]


@pytest.fixture(scope="session")
def temporal():
    with Temporal() as server:
        yield server


@pytest.fixture
async def machines(tmp_path, postgres, temporal, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield (machines := Machines(tmp_path, postgres.new_database(), temporal))
    for process in machines.processes:
        if process.returncode is None:
            await kill_9(process)


@pytest.fixture
async def desk(machines):
    """Starts and controls runs, and advances none."""
    tasks = load_tasks(load_settings(machines.folder / "handrail.toml"))
    async with Store.open(machines.url) as store:
        yield Runtime(store, SharedClock(), tasks, Unrestricted())
