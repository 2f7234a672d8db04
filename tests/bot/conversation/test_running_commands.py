"""A command of `run.shell` while it runs: its output in the status, and what a stop does to it."""

import asyncio
import os
import signal

import pytest
from pydantic import SecretStr

from handrail.runtime.calls import processes, shell
from tests.support.chats import GUEST, OPERATOR

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(shell, "OUTPUT_RECORDED_EVERY", 0.01)
    monkeypatch.setattr(processes, "TERMINATE_WITHIN", 0.3)


@pytest.fixture
def sh(tmp_path):
    """In the script, `await NAME` waits until the test has made that file."""
    wait = 'await() { until [ -e "$1" ]; do sleep 0.01; done; }'
    return lambda script: ["sh", "-c", f'cd "$0"; {wait}; {script}', tmp_path]


async def until(chat, holds):
    while not holds(status := await chat.runtime.status("R1")):
        await asyncio.sleep(0.01)
    await chat.service.catch_up()
    return status


def printed(*texts):
    return lambda status: [each.text for each in status.output] == list(texts)


def is_running(pid):
    return os.popen(f"ps -o stat= -p {pid}").read().strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("repeatable", [False, True])
async def test_the_last_lines_are_shown_while_it_runs_and_no_longer(app, api, sh, tmp_path, repeatable):
    script = r'printf "\033[32mfetched\033[0m\n10%%\r90%%\n$API_TOKEN $1"; await rest; echo "$2"; await end'

    @app.task("Build")
    async def task(run):
        env = {"API_TOKEN": "plain-token", "WORD": SecretStr("open-sesame")}
        await run.shell("build", [*sh(script), "open-se", "same!"], env=env, repeatable=repeatable)
        await run.ask("more", "More?")

    chat = api.chat
    await chat.say("run task")
    await until(chat, printed("fetched\n90%\n[secret]"))
    (tmp_path / "rest").touch()
    await until(chat, printed(text := "fetched\n90%\n[secret] [secret]!"))
    assert f"Last output of build:\n\n{text}" in await chat.ask("status")
    assert (await api.get("/runs/R1", "admin"))["output"] == [{"name": "build", "occurrence": 0, "text": text}]
    card = next(post for post in chat.fake.posts if "R1 · Build" in post.text)
    assert text in card.text
    (tmp_path / "end").touch()
    await until(chat, lambda status: status.state == "waiting")
    assert "fetched" not in await chat.ask("status") + card.text + str((await api.get("/runs/R1", "admin"))["output"])


async def test_several_commands_share_a_few_lines_and_a_guest_sees_none(app, telegram, sh, tmp_path):
    @app.task("Deploy", guests=True)
    async def task(run):
        await asyncio.gather(*(run.shell(name, sh(f"seq -f {name}-%g 5000; await {name}")) for name in ("eu", "us")))

    telegram.admit_guests()
    await telegram.say("run task", person=GUEST)
    await until(telegram, lambda status: [each.text[-7:] for each in status.output] == ["eu-5000", "us-5000"])
    answer = await telegram.ask("status R1", person=OPERATOR)
    assert "of eu:\n\neu-4997\n" in answer and "of us:\n\nus-4997\n" in answer
    await telegram.say("status", person=GUEST)
    seen = [post.text for post in telegram.fake.posts if post.chat == telegram.fake.dm(GUEST)]
    assert seen and "5000" not in str(seen)
    (tmp_path / "eu").touch()
    await until(telegram, lambda status: [each.name for each in status.output] == ["us"])


async def test_output_does_not_outlast_a_command_that_a_restart_cut_off(app, telegram, sh):
    @app.task("Deploy")
    async def task(run):
        await run.shell("deploy", sh("echo copying; await end"))

    await telegram.say("run task")
    await until(telegram, printed("copying"))
    await telegram.restart()
    assert (await until(telegram, lambda status: status.state == "blocked")).output == []


async def test_a_stop_waits_for_a_command_that_is_not_stoppable(app, telegram, sh, tmp_path):
    @app.task("Deploy")
    async def task(run):
        await run.shell("deploy", sh("echo one; await two; echo two; await end"))

    await telegram.say("run task")
    await until(telegram, printed("one"))
    await telegram.say("stop")
    await telegram.fake.post_with("Cannot be cancelled, so I am waiting for: deploy")
    (tmp_path / "two").touch()
    assert (await until(telegram, printed("one\ntwo"))).state == "stopping"
    (tmp_path / "end").touch()
    status = await until(telegram, lambda status: status.state == "stopped")
    assert (status.actions_done, status.output) == (1, [])


@pytest.mark.parametrize(("order", "state"), [("stop", "stopped"), ("takeover R1 it hangs", "held")])
async def test_a_stop_ends_the_whole_group_and_the_outcome_is_unknown(app, telegram, sh, tmp_path, order, state):
    tidy = "(trap 'sleep 0.05; touch tidied; exit' TERM; touch ready; await end) &"
    script = f"trap 'exit 0' TERM; {tidy} await ready; sh -c 'trap \"\" TERM; echo $$; exec sleep 600' & wait"

    @app.task("Deploy")
    async def task(run):
        await run.shell("deploy", sh(script), stoppable=True)

    await telegram.say("run task")
    deaf = (await until(telegram, lambda status: status.output)).output[0].text
    assert is_running(deaf)
    await telegram.say(order)
    status = await until(telegram, lambda status: status.state == state)
    assert not is_running(deaf) and (tmp_path / "tidied").exists()
    assert (status.in_doubt, status.evidence, status.output) == (1, [], [])
    said = "\n".join(post.text for post in telegram.fake.posts)
    assert "Cancelled: deploy" in said and "Cannot be cancelled" not in said and "May have happened" in said


@pytest.mark.parametrize("has_landed", [True, False])
async def test_a_stopped_command_is_looked_up_and_sent_again_only_if_absent(app, telegram, sh, tmp_path, has_landed):
    @app.task("Deploy")
    async def task(run):
        script = "echo ran >>log; echo up; await end"
        await run.shell("deploy", sh(script), stoppable=True, check=lambda action: has_landed, settle=0)

    await telegram.say("run task")
    await until(telegram, printed("up"))
    await telegram.say("stop")
    status = await until(telegram, lambda status: status.state == "stopped")
    assert (status.in_doubt, status.actions_done) == (0, has_landed)
    (tmp_path / "end").touch()
    await telegram.say("resume R1")
    assert (await telegram.settle("R1")).state == "completed"
    assert (tmp_path / "log").read_text() == "ran\n" * (2 - has_landed)


@pytest.mark.parametrize("how", [{"stoppable": True}, {"repeatable": True}])
async def test_a_run_is_not_stopped_while_a_process_outlives_the_signals(app, telegram, sh, monkeypatch, how):
    """The process is spared every signal, as one that belongs to another user is."""

    @app.task("Deploy")
    async def task(run):
        await run.shell("deploy", sh("sleep 600 >/dev/null 2>&1 & echo $!; wait"), **how)

    killpg = os.killpg
    monkeypatch.setattr(processes, "_WARDEN", "echo; read line")
    monkeypatch.setattr(processes, "DRAIN_WITHIN", 0.01)
    monkeypatch.setattr(os, "killpg", lambda group, number: killpg(group, 0))
    await telegram.say("run task")
    survivor = int((await until(telegram, lambda status: status.output)).output[0].text)
    try:
        await telegram.say("stop")
        await until(telegram, printed())
        telegram.clock.advance(30)
        await telegram.fake.post_with("deploy (its processes have not all ended)")
    finally:
        os.kill(survivor, signal.SIGKILL)
    await until(telegram, lambda status: status.state == "stopped")


async def test_a_command_that_reverses_another_shows_its_output_too(app, api, sh, tmp_path):
    @app.task("Deploy")
    async def task(run):
        await run.shell("deploy", sh("true"), undo=sh("echo going back; await end"))
        await run.undo("no good")

    await api.chat.say("run task")
    await until(api.chat, printed("going back"))
    assert "Last output of undo of deploy:\n\ngoing back" in await api.chat.ask("status")
    (tmp_path / "end").touch()
    assert (await until(api.chat, lambda status: status.state == "closed")).output == []
