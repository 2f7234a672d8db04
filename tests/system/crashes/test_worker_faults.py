"""Task code that freezes or kills a real worker process, or ignores a stop."""

import asyncio
import os
import signal
import sys
from pathlib import Path

import aiohttp
import pytest
from aiohttp.test_utils import unused_port

from tests.support.fakes.slack import FakeSlack
from tests.support.processes import is_alive, kill_9, logged, until

pytestmark = pytest.mark.slow

TASKS = Path(__file__).with_name("faulty_tasks.py").read_text()
TOKEN = "admin-0123456789abcdef"


def line_of(how):
    return next(number for number, line in enumerate(TASKS.splitlines(), 1) if line.endswith(f"# {how}"))


class Service:
    def __init__(self, here, session, slack):
        self.here, self.session, self.slack, self.listen = here, session, slack, f"127.0.0.1:{unused_port()}"
        (here.folder / "tasks.py").write_text(TASKS)
        (here.folder / "calls.log").touch()

    async def serve(self, frozen_after=20):
        self.here.configure(
            slack=self.slack.settings(),
            http={"listen": self.listen},
            limits={"frozen_after_seconds": frozen_after},
            roles={"operator": ["token:admin", self.slack.person(1)]},
            **{"http.tokens": {"admin": TOKEN}},
        )
        self.process = await self.here.serve()

    async def call(self, method, path, body=None):
        url, headers = f"http://{self.listen}/v1/runs{path}", {"Authorization": f"Bearer {TOKEN}"}
        async with self.session.request(method, url, json=body, headers=headers) as response:
            return await response.json()

    async def start(self, task="work", **inputs):
        """Returns once the run's first call has begun."""
        before = len(self.calls())
        run = (await self.call("POST", "", {"task": task, "inputs": inputs}))["id"]
        await until(lambda: len(self.calls()) > before)
        return run

    async def innocents(self, count):
        return [await self.start(number=number) for number in range(1, count + 1)]

    async def reaches(self, run, state):
        while (status := await self.call("GET", f"/{run}"))["state"] != state:
            await asyncio.sleep(0.05)
        return status

    def calls(self, name=None):
        """The process in which each call was made."""
        lines = map(str.split, (self.here.folder / "calls.log").read_text().splitlines())
        return [int(pid) for called, pid in lines if name in (None, called)]

    def let(self, what):
        (self.here.folder / what).touch()

    async def finish_uncharged(self, runs):
        self.let("finish")
        for run in runs:
            await self.reaches(run, "completed")
            events = (await self.call("GET", f"/{run}/events"))["events"]
            assert [each["detail"]["attempt"] for each in events if each["kind"] == "step_done"] == [1]
            assert not {"blocked", "attempt_cut_off"} & {each["kind"] for each in events}


@pytest.fixture
async def service(here, database, monkeypatch):
    monkeypatch.setenv("HANDRAIL_DATABASE", str(database))
    async with aiohttp.ClientSession() as session, FakeSlack() as slack:
        yield Service(here, session, slack)


@pytest.mark.parametrize("how", ["spin", "sleep", "match"])
async def test_the_run_that_freezes_the_worker_is_named_with_its_line_and_can_be_resumed(service, how):
    await service.serve(frozen_after=2)
    others, culprit = await service.innocents(2), await service.start(number=3, how=how)
    service.let("fail")
    reason = (await service.reaches(culprit, "blocked"))["reason"]
    assert (reason["cause"], reason["detail"]["file"]) == ("froze_worker", "tasks.py")
    assert reason["detail"]["line"] in (line_of(how), line_of(how) + (how == "spin"))
    place = f"tasks.py, line {reason['detail']['line']}"
    await logged(service.process, f"R3 froze the worker, in {place}")
    assert place in (await service.here.run("status", culprit)).out
    await service.finish_uncharged(others)
    service.let("fixed")
    await service.slack.say(f"resume {culprit}")
    await service.reaches(culprit, "completed")


@pytest.mark.parametrize("how", ["segfault", "leave"])
async def test_only_the_run_that_kills_the_worker_blocks(service, how):
    await service.serve()
    others, culprit = await service.innocents(5), await service.start(number=6, how=how)
    service.let("fail")
    await logged(service.process, "The worker process died")
    newcomer = await service.start(number=7)
    reason = (await service.reaches(culprit, "blocked"))["reason"]
    expected = {"signal": "SIGSEGV", "line": line_of(how)} if how == "segfault" else {"exit_code": 3}
    assert reason["cause"] == "crashed_worker" and expected.items() <= reason["detail"].items()
    for run in (*others, newcomer):  # all at once, and none behind another's step
        while not (await service.reaches(run, "running"))["current"]:
            await asyncio.sleep(0.05)
    await service.finish_uncharged([*others, newcomer])
    [shared] = service.calls("wait-7")
    await until(lambda: set(filter(is_alive, set(service.calls()))) == {shared})


async def test_a_kill_from_outside_charges_nobody_and_repeats_nothing_that_must_not_be(service):
    await service.serve()
    others, once = await service.innocents(2), await service.start(number=3, attempts=1)
    paying = await service.start("payment")
    await service.reaches(others[-1], "running")
    os.kill(service.calls()[0], signal.SIGKILL)
    assert (await service.reaches(once, "blocked"))["reason"]["cause"] == "attempts_spent"
    assert (await service.reaches(paying, "blocked"))["reason"]["cause"] == "outcome_unknown"
    await service.finish_uncharged(others)
    assert (len(service.calls("wait-3")), len(service.calls("pay"))) == (1, 1)


async def test_suspects_stay_apart_when_the_service_is_restarted(service):
    await service.serve()
    await service.innocents(2)
    os.kill(service.calls()[0], signal.SIGKILL)
    await until(lambda: len(service.calls()) == 4)
    await kill_9(service.process)
    await service.serve()
    await until(lambda: len(service.calls()) == 6)
    assert len(set(service.calls()[4:])) == 2


async def test_a_stop_of_the_run_that_is_freezing_the_worker_ends(service):
    await service.serve(frozen_after=3)
    run = await service.start(number=1, how="spin")
    service.let("fail")
    while not any(each["kind"] == "step_done" for each in (await service.call("GET", f"/{run}"))["events"]):
        await asyncio.sleep(0.02)
    await service.slack.say(f"stop {run}")
    report = await service.slack.post_with("Stopped, as")
    assert "tasks.py, line" in report.text and not is_alive(service.calls()[0])


async def test_an_answer_is_acknowledged_and_kept_while_the_worker_is_frozen(service):
    await service.serve(frozen_after=8)
    await service.slack.say("run asking")
    await service.slack.post_with("Which colour?")
    await service.start(number=1, how="spin")
    service.let("fail")
    while "no progress" not in await (await service.session.get(f"http://{service.listen}/healthz")).text():
        await asyncio.sleep(0.1)
    await service.slack.say("answer R1 teal")
    await service.slack.post_with("Passed to R1")
    assert (await service.reaches("R1", "completed"))["result"] == "teal"


async def test_a_forced_stop_lets_the_others_actions_land_and_is_reported_once_the_worker_is_dead(service):
    await service.serve()
    others, paying = await service.innocents(1), await service.start("payment")
    stuck = await service.start("payment", is_stuck=True)
    [worker] = set(service.calls())
    await service.slack.say(f"stop {stuck}")
    await service.slack.post_with("Cannot be cancelled")
    await service.slack.say(f"force stop {stuck}")
    await service.slack.post_with("2 other runs are in that worker")
    await service.slack.say(f"force stop {stuck} confirm")
    await service.reaches(others[0], "queued")
    service.let("land")
    report = await service.slack.post_with("Stopped, as")
    assert not is_alive(worker)
    assert "It was forced by" in report.text and "May have happened" in report.text
    assert (await service.reaches(paying, "completed"))["actions_done"] == 1
    await service.finish_uncharged(others)
    assert (len(service.calls("pay")), len(service.calls("linger"))) == (1, 1)


async def test_a_stop_is_forced_from_the_command_line(service):
    await service.serve()
    run = await service.start("payment", is_stuck=True)
    asked = await service.here.run("stop", run, "--force")
    assert asked.code and "unknown outcome" in asked.err and "--yes" in asked.err
    done = await service.here.run("stop", run, "--force", "--yes")
    assert (done.code, "which ended its worker" in done.out) == (0, True)


WITH_ONE_ISOLATED_WORKER = """
from handrail.bot.service.worker import supervisor
supervisor.MOST_ISOLATED, supervisor.ISOLATED_AT_LEAST = 1, 2
from handrail.bot.cli import main
main()
"""


async def test_a_group_that_has_lasted_makes_room_for_one_that_waits(service):
    service.here.command = [sys.executable, "-c", WITH_ONE_ISOLATED_WORKER]
    await service.serve()
    runs = await service.innocents(2)
    os.kill(service.calls()[0], signal.SIGKILL)
    await until(lambda: len(service.calls("wait-2")) == 2)
    await service.start(number=3)
    await until(lambda: service.calls("wait-3") and service.calls("wait-1")[-1] == service.calls("wait-3")[0])
    assert service.calls("wait-2")[-1] != service.calls("wait-3")[0]
    await service.finish_uncharged(runs)
