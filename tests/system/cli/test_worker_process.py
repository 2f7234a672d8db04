"""`handrail serve` and the process in which it runs task code."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from asyncio.subprocess import PIPE

import aiohttp
import pytest
from aiohttp.test_utils import unused_port

from handrail.bot.service.worker import process as worker_process
from handrail.bot.service.worker.assignment import Assignment
from handrail.bot.service.worker.process import ExitCause, WorkerProcess
from handrail.bot.settings.load import load_settings
from handrail.bot.settings.task_files import load_tasks
from handrail.runtime.base.clock import SystemClock
from handrail.runtime.roles import Unrestricted
from handrail.runtime.runtime import Runtime
from handrail.runtime.worker.locks import WORK_LOCK, sole_server
from handrail.storage.database import database_at
from handrail.storage.store import Store
from tests.support.fakes.slack import FakeSlack
from tests.support.processes import HANDRAIL, children_of, is_alive, kill_9, logged, signal_with_worker, until

pytestmark = pytest.mark.slow

TASKS = """
import asyncio, ctypes, logging, multiprocessing, os, subprocess, sys, threading, time
from pathlib import Path
from handrail import App, Run

if Path("refuse").exists() and "handrail.bot.service.worker.main" in sys.modules:
    raise RuntimeError("no licence for " + Path("refuse").read_text())
if Path("hang").exists() and "handrail.bot.service.worker.main" in sys.modules:
    print("importing", file=sys.stderr)
    time.sleep(600)

app = App()
seen = []

def note(line):
    with open("calls.log", "a") as calls:
        print(line, file=calls)

def hold_the_interpreter():
    note("frozen")
    sum(range(10**15))

@app.task("Where")
async def where(run: Run) -> str:
    seen.append(run.id)
    return f"{os.getpid()} {len(seen)} {sys.stdin.read()!r}"

@app.task("Freeze")
async def freeze(run: Run, threads: int = 0) -> None:
    for _ in range(threads):
        threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
    hold_the_interpreter()

@app.task("Freeze in a thread")
async def seize(run: Run) -> None:
    await run.step("seize", hold_the_interpreter)

@app.task("Busy")
async def busy(run: Run) -> None:
    while True:
        await run.step("tick", asyncio.sleep, 0)

async def dawdle():
    time.sleep(0.1)

@app.task("Slow")
async def slow(run: Run) -> None:
    await asyncio.gather(*(dawdle() for _ in range(40)))

@app.task("Crash")
async def crash(run: Run) -> None:
    await run.step("read", ctypes.string_at, 0)

@app.task("Quit")
async def leave(run: Run) -> None:
    await run.step("leave", os._exit, 0)

async def wait():
    note("waiting")
    while not Path("go").exists():
        await asyncio.sleep(0.02)

@app.task("Wait")
async def waits(run: Run) -> str:
    await run.step("wait", wait, attempts=1)
    return "waited"

@app.task("Commands")
async def commands(run: Run) -> None:
    script = ["sh", "-c", "echo $$ >> calls.log; exec sleep 600"]
    await asyncio.gather(run.shell("deploy", script), run.step("plain", subprocess.run, script))

def in_a_fork(fn, *args, terminate=False):
    (child := multiprocessing.get_context("fork").Process(target=fn, args=args)).start()
    if terminate:
        child.terminate()
    child.join(10)
    return child.exitcode

async def crash_in_a_loop():
    ctypes.string_at(0)

@app.task("Forks")
async def forks(run: Run) -> list[int | None]:
    terminated = await run.step("terminate", lambda: in_a_fork(time.sleep, 600, terminate=True))
    return [terminated, await run.step("crash", lambda: in_a_fork(lambda: asyncio.run(crash_in_a_loop())))]

@app.task("Tidy up")
async def tidy(run: Run) -> None:
    await run.step("script", os.system, "trap 'kill 0' EXIT")

@app.task("Pay", started_by="finance")
async def pay(run: Run) -> None:
    await run.act("pay", lambda action: note("paid"))
"""


class Site:
    def __init__(self, here, database):
        self.here, self.database, self.port = here, database, unused_port()
        (here.folder / "tasks.py").write_text(TASKS)
        self.configure()

    def configure(self, **sections):
        self.here.configure(http={"listen": f"127.0.0.1:{self.port}"}, **sections)
        file = self.here.folder / "handrail.toml"
        file.write_text(f"database = {json.dumps(str(self.database))}\n{file.read_text()}")

    async def get(self, path):
        async with aiohttp.request("GET", f"http://127.0.0.1:{self.port}{path}") as response:
            return await response.text()

    async def problem_with(self, words):
        async def found():
            return [each for each in json.loads(await self.get("/healthz"))["problems"] if words in each]

        return (await until(found))[0]

    async def noted(self, count=1):
        await until(lambda: (self.here.folder / "calls.log").exists() and len(self.here.calls()) >= count)
        return self.here.calls()


@pytest.fixture
def site(here, database):
    return Site(here, database)


@pytest.fixture
async def store(site):
    async with Store.open(site.database) as store:
        yield store


@pytest.fixture
def desk(site, store, monkeypatch):
    """Starts runs, and advances none."""
    monkeypatch.chdir(site.here.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Runtime(store, SystemClock(), load_tasks(load_settings(None)), Unrestricted())
    sys.modules.pop("tasks", None)


def worker_of(service):
    [worker] = children_of(service.pid)
    return worker


class TestOneWorker:
    @pytest.fixture
    async def worker(self, site, store, desk):
        site.configure(limits={"frozen_after_seconds": 2})
        worker = WorkerProcess(store, Assignment(load_settings(None), sources={}))
        worker.ended = asyncio.create_task(worker.run())
        await worker.ready.wait()
        yield worker
        worker.kill()
        await worker.ended

    async def test_c_code_that_keeps_the_interpreters_lock_is_named_among_150_threads(self, desk, worker):
        pid = worker.pid
        await desk.start("freeze", {"threads": 150})
        ended = await worker.ended
        assert (ended.cause, ended.how, is_alive(pid)) == (ExitCause.FROZEN, "signal SIGKILL", False)
        assert f"line {TASKS.splitlines().index('    sum(range(10**15))') + 1} in hold_the_interpreter" in ended.dump

    async def test_one_that_is_stopped_by_a_signal_is_frozen_too(self, worker):
        os.kill(worker.pid, signal.SIGSTOP)
        assert ((await worker.ended).cause, (await worker.ended).dump) == (ExitCause.FROZEN, "")

    async def test_a_long_turn_of_many_slow_branches_is_no_freeze(self, desk, worker):
        assert (await desk.wait(await desk.start("slow"))).state == "completed"
        worker.stop()
        assert ((await worker.ended).cause, (await worker.ended).code) == (ExitCause.STOPPED, 0)

    @pytest.mark.parametrize(
        "task, how, dumped", [("crash", "signal SIGSEGV", "string_at"), ("leave", "exit code 0", "")]
    )
    async def test_a_death_is_reported_with_its_cause(self, desk, worker, task, how, dumped):
        await desk.start(task)
        ended = await worker.ended
        assert (ended.cause, ended.how, dumped in ended.dump) == (ExitCause.DIED, how, True)

    async def test_a_fork_keeps_its_signals_and_its_crash_to_itself(self, desk, worker):
        assert (await desk.wait(await desk.start("forks"))).result == [-signal.SIGTERM, -signal.SIGSEGV]
        os.kill(worker.pid, signal.SIGKILL)
        ended = await worker.ended
        assert (ended.cause, ended.dump, ended.marks.loop) == (ExitCause.DIED, "", None)

    async def test_a_kill_ends_its_commands_and_frees_its_lock(self, site, desk, worker):
        await desk.start("commands")
        commands = await site.noted(2)
        worker.kill()
        assert (await worker.ended).cause is ExitCause.KILLED
        await until(lambda: not any(map(is_alive, commands)) and not database_at(site.database).is_held(WORK_LOCK))

    async def test_the_next_service_waits_until_it_is_dead(self, store, worker):
        async def take_over():
            async with sole_server(store):
                return "serving"

        taking_over = asyncio.create_task(take_over())
        assert not (await asyncio.wait([taking_over], timeout=0.5))[0]
        worker.kill()
        assert await taking_over == "serving"

    async def test_an_import_that_hangs_is_given_up(self, site, store, desk, monkeypatch):
        monkeypatch.setattr(worker_process, "STARTS_WITHIN", 1)
        site.configure(limits={"frozen_after_seconds": 1})
        (site.here.folder / "hang").touch()
        ended = await WorkerProcess(store, Assignment(load_settings(None), sources={})).run()
        assert (ended.cause, "when it is imported" in ended.how) == (ExitCause.NOT_STARTED, True)


async def test_tasks_share_one_child_which_has_no_input_and_logs_each_change_once(site, desk):
    (site.here.folder / "socket.py").write_text("raise SystemExit('a file of the user has stood in for a module')")
    site.configure(log={"format": "json"})
    service = await site.here.serve()
    await service.stderr.readline()
    results = [(await desk.wait(await desk.start("where"))).result for _ in range(2)]
    assert results == [f"{worker_of(service)} {count} ''" for count in (1, 2)]
    service.terminate()
    lines = [json.loads(line)["message"] for line in (await service.communicate())[1].splitlines()]
    assert lines[:-1] == ["R1 is running", "R1 is completed", "R2 is running", "R2 is completed"]


@pytest.mark.parametrize(
    "at_import",
    ["import socket; socket.setdefaulttimeout(30)", "KEY = os.environ.pop('SHOP_KEY')", "os.chdir('data')"],
    ids=["a timeout for all sockets", "a secret taken out of the environment", "another folder"],
)
async def test_what_a_task_file_does_to_the_parent_does_not_reach_the_worker(site, desk, monkeypatch, at_import):
    monkeypatch.setenv("SHOP_KEY", "k")
    (site.here.folder / "data").mkdir()
    (site.here.folder / "tasks.py").write_text(f"{TASKS}\n{at_import}\n")
    await site.here.serve()
    assert (await desk.wait(await desk.start("where"))).state == "completed"


async def test_the_chat_is_answered_while_the_worker_is_frozen_and_sigterm_still_ends_it(site, desk):
    async with FakeSlack() as fake:
        site.configure(
            slack=fake.settings(), roles={"operator": [fake.person(1)]}, limits={"frozen_after_seconds": 600}
        )
        service = await site.here.serve()
        worker = worker_of(service)
        for task in ("busy", "busy", "seize"):
            await desk.start(task)
        await site.noted()
        await fake.say("status R3")
        await fake.post_with("Freeze in a thread")
        await site.problem_with("no progress")
        assert "handrail_healthy 0.0" in await site.get("/metrics")
        service.terminate()
        await service.communicate()
    assert (service.returncode, is_alive(worker)) == (0, False)


@pytest.mark.parametrize("warden_lives", [True, False][: 1 + (sys.platform == "linux")])
async def test_a_frozen_worker_dies_with_its_parent(site, desk, warden_lives):
    service = await site.here.serve()
    doomed = [worker := worker_of(service)]
    if warden_lives:
        await desk.start("commands")
        doomed += await site.noted(2)
    else:
        os.kill(children_of(worker)[0], signal.SIGKILL)
    await desk.start("freeze")
    await site.noted(len(doomed))
    await kill_9(service)
    await until(lambda: not any(map(is_alive, doomed)))


async def test_a_dead_worker_is_replaced_and_its_action_is_not_sent_again(site, desk):
    service = await site.here.serve()
    await desk.start("commands")
    await site.noted(2)
    os.kill(worker_of(service), signal.SIGKILL)

    async def unsettled():
        return [action.name for action in (await desk.status("R1")).unsettled if action.state == "unknown"]

    assert await until(unsettled) == ["deploy"]
    assert (await desk.wait(await desk.start("where"))).state == "completed"
    metrics = await site.get("/metrics")
    assert "handrail_worker_restarts_total 0" not in metrics and "handrail_worker_restarts_total " in metrics
    assert sys.platform != "linux" or "\nhandrail_worker_resident_memory_bytes " in metrics


async def test_a_script_that_signals_its_whole_group_does_not_end_the_worker(site, desk):
    service = await site.here.serve()
    worker = worker_of(service)
    assert (await desk.wait(await desk.start("tidy"))).state == "completed"
    await logged(service, "ignores SIGTERM")
    assert (await desk.wait(await desk.start("where"))).result.startswith(f"{worker} ")


async def test_a_pause_of_the_whole_machine_is_no_freeze(site, desk):
    site.configure(limits={"frozen_after_seconds": 2})
    service = await site.here.serve()
    worker = worker_of(service)
    signal_with_worker(service, signal.SIGSTOP)
    await asyncio.sleep(3)
    signal_with_worker(service, signal.SIGCONT)
    assert (await desk.wait(await desk.start("where"))).result.startswith(f"{worker} ")


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM to both"])
async def test_a_signal_to_all_its_processes_pauses_the_runs_cleanly(site, desk, how):
    service = await asyncio.create_subprocess_exec(HANDRAIL, "serve", stderr=PIPE, start_new_session=True)
    site.here.processes.append(service)
    await desk.start("waits")
    await site.noted()
    os.killpg(service.pid, signal.SIGINT) if how == "Ctrl-C" else signal_with_worker(service, signal.SIGTERM)
    assert (b"ERROR" in (await service.communicate())[1], service.returncode) == (False, 0)
    (site.here.folder / "go").touch()
    await site.here.serve()
    assert (await desk.wait("R1")).result == "waited"


async def test_sigterm_ends_a_service_whose_worker_is_still_importing(site):
    (site.here.folder / "hang").touch()
    await logged(service := await site.here.spawn("serve"), "importing")
    service.terminate()
    assert (b"Shut down cleanly" in (await service.communicate())[1], service.returncode) == (True, 0)


async def test_a_new_worker_runs_the_code_that_the_service_began_with(site, store):
    folder = site.here.folder
    (folder / "prices.py").write_text("PRICE = 40\n")
    task = "app = App()\n@app.task('Price')\nasync def price(run) -> int:\n    return prices.PRICE\n"
    (folder / "tasks.py").write_text(source := f"import prices\nfrom handrail import App\n{task}")
    service = await site.here.serve()
    await site.here.run("start", "price")
    await logged(service, "R1 is completed")
    os.kill(worker := worker_of(service), signal.SIGSTOP)
    await site.here.run("start", "price")
    (folder / "tasks.py").write_text(source + "half an edit (")
    (folder / "prices.py").unlink()
    (folder / "handrail.toml").write_text("half an edit (")
    os.kill(worker, signal.SIGKILL)
    runtime = Runtime(store, SystemClock(), {}, Unrestricted())
    assert (await runtime.wait("R2")).result == 40
    assert [event.kind async for event in runtime.history("R2") if "code" in event.kind] == []


async def test_a_worker_that_cannot_start_says_why_and_is_tried_again(site, desk):
    (refuse := site.here.folder / "refuse").write_text("https://x.example/?token=not-for-the-log")
    first = await site.here.run("serve")
    assert (first.code, "no licence" in first.err, "Traceback" in first.err) == (1, True, False)
    assert "its worker imports it again" in first.err
    refuse.rename(aside := refuse.with_name("aside"))
    service = await site.here.serve()
    aside.rename(refuse)
    os.kill(worker_of(service), signal.SIGKILL)
    problem, log = await site.problem_with("no licence"), await logged(service, "no licence")
    assert "not-for-the-log" not in first.err + problem + (log + await service.stderr.readline()).decode()
    refuse.unlink()
    assert (await desk.wait(await desk.start("where"))).state == "completed"


async def test_operators_are_reminded_while_the_worker_is_frozen(site, desk):
    site.configure(takeover={"remind_minutes": 0.03}, limits={"frozen_after_seconds": 600})
    service = await site.here.serve()
    await desk.takeover(await desk.start("waits"))
    assert (await desk.wait("R1")).state == "held"
    os.kill(worker_of(service), signal.SIGSTOP)
    frozen_at = time.time()

    async def reminders():
        return [event async for event in desk.history("R1") if event.kind == "unclaimed" and event.at > frozen_at]

    await until(reminders)


async def test_a_role_that_is_granted_in_chat_counts_in_the_worker_at_once(site):
    async with FakeSlack() as fake:
        site.configure(slack=fake.settings(), roles={"operator": [fake.person(1)]})
        no_polling = "import sys\nif main := sys.modules.get('handrail.bot.service.worker.main'):\n"
        (site.here.folder / "tasks.py").write_text(f"{no_polling}    main.ROLES_POLL_SECONDS = 600\n{TASKS}")
        await site.here.serve()
        await fake.say(f"grant {fake.person(1)} finance")
        await fake.say("run pay")
        assert await site.noted() == ["paid"]


@pytest.mark.sqlite
async def test_as_the_first_process_of_a_container_it_leaves_no_zombies(site, desk):
    contained = ["unshare", "--pid", "--fork", "--kill-child"]
    if sys.platform != "linux" or subprocess.run([*contained, "true"], capture_output=True).returncode:
        pytest.skip("it needs the right to make a PID namespace")
    site.here.command = [*contained, HANDRAIL]
    [first] = children_of((await site.here.serve()).pid)
    [worker] = children_of(first)
    [warden] = children_of(worker)
    os.kill(worker, signal.SIGKILL)
    await until(lambda: not os.path.exists(f"/proc/{warden}"))
    assert (await desk.wait(await desk.start("where"))).state == "completed"
