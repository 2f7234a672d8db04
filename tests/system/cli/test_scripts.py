"""`handrail exec` and `handrail report` as real processes, beside a real service or with none."""

import asyncio
import os
import pty
import signal
import socket
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

import pytest

from tests.support.fakes.telegram import FakeTelegram
from tests.support.processes import HANDRAIL, kill_9, logged
from tests.system.test_docs import blocks

pytestmark = pytest.mark.slow

TOKEN = "ci-0123456789abcdef"


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{Path(HANDRAIL).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def url():
    """Held for the test and not listened on, so that it is down until the service shares it."""
    with socket.socket() as ours:
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        ours.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{ours.getsockname()[1]}"


@pytest.fixture
async def fake(here, url):
    async with FakeTelegram() as fake:
        roles = {"member": [fake.person(1)], "reviewer": [fake.person(2)]}
        http = {"listen": url.removeprefix("http://"), "tokens.ci": TOKEN}
        here.configure(telegram=fake.settings(), roles=roles, http=http)
        yield fake


@pytest.fixture
def remote(url):
    return "--url", url, "--token", TOKEN


async def test_the_manuals_script_waits_across_a_restart_and_is_stopped_in_a_second_run(here, fake, url):
    (job := here.folder / "job").mkdir()
    (job / "release.sh").write_text(blocks("docs/scripts.md", "bash")[0])
    for step in ("build", "test", "deploy"):
        (job / f"{step}.sh").write_text(f"#!/bin/sh\necho {step} $VERSION >>done; echo {step} >&2; read go\n")
        (job / f"{step}.sh").chmod(0o755)

    async def release(version, **service):
        variables = os.environ | service | {"VERSION": version, "REQUESTER": fake.person(1), "JOB_ID": version}
        script = await asyncio.create_subprocess_exec(
            "bash", "release.sh", cwd=job, env=variables, stdin=PIPE, stderr=PIPE
        )
        here.processes.append(script)
        return script

    serve, first = await here.serve(), await release("1.4", HANDRAIL_URL=url, HANDRAIL_TOKEN=TOKEN)
    first.stdin.write(b"\n\n\n")
    card = await fake.post_with("Deploy 1.4 to production")
    await logged(first, "is waiting for the review")
    await kill_9(serve)
    await here.serve()
    assert (job / "done").read_text() == "build 1.4\ntest 1.4\n"
    await fake.press(card, "Approve", person=2)
    result = (await fake.post_with("1.4 is live")).text
    assert await first.wait() == 0 and "Reported done, not verified: build, test, deploy" in result

    second = await release("1.5", HANDRAIL_CONFIG=str(here.folder / "handrail.toml"))
    await logged(second, "build")
    await fake.say("stop")
    await fake.post_with("Stopping R2")
    assert (await here.json("status"))["state"] == "stopping"
    second.stdin.write(b"\n\n\n")
    assert "Its script says that it has ended" in (await fake.post_with("Stopped, as you asked")).text
    assert await second.wait() == 20 and (job / "done").read_text().endswith("deploy 1.4\nbuild 1.5\n")


async def test_exec_passes_everything_through_and_keeps_secrets_out_of_the_records(here, fake, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2 and more")
    program = r"""cat; printf '\033[31m10%%\r90%%\033[0m\n'; echo "$DEPLOY_TOKEN $1" >&2;"""
    program += " cd /; handrail report step up; exit 3"
    command = "--for", fake.person(1), "--", "sh", "-c", program, "sh", "--password=opensesame's"
    done = await here.run("exec", *command, typed="in\n")
    assert (done.code, done.out) == (3, "in\n\033[31m10%\r90%\033[0m\n")
    assert done.err.endswith("hunter2 and more --password=opensesame's\n") and "No service is running" in done.err
    await here.serve()
    failed = (await fake.post_with("Last output")).text
    assert "exited with code 3, in up" in failed and "\n90%" in failed and "[secret] --password=[secret]" in failed
    stored = b"".join(path.read_bytes() for path in here.folder.glob("handrail.db*") if path.is_file())
    assert b"hunter2" not in stored and b"opensesame" not in stored


async def test_a_python_scripts_print_is_seen_before_it_ends_and_any_bytes_may_be_reported(here, fake, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    await here.serve()
    program = "import os, sys; print('copying'); sys.stdin.buffer.read(); print('1%\\r99%', end=''); sys.exit(1)"
    steps = 'handrail report step "$0"; exec "$@"'
    command = "sh", "-c", steps, b"\x1b[1mcaf\xe9", sys.executable, "-c", program
    process = await here.spawn("exec", "--for", fake.person(1), "--goal", b"Copy \xff", "--", *command)
    assert await process.stdout.readline() == b"copying\n"
    process.stdin.close()
    failed = (await fake.post_with("exited with code 1, in caf\ufffd")).text
    assert "Copy \ufffd" in failed and "copying\n99%" in failed


@pytest.mark.parametrize("is_remote", [False, True])
async def test_exec_can_post_only_its_failures(here, fake, remote, is_remote):
    await here.serve()
    options = "exec", *remote * is_remote, "--for", fake.person(1), "--notify", "failures"
    done = await here.run(*options, "--goal", "Fine", "sleep", "0.6")
    assert (done.code, done.out, done.err) == (0, "", "")
    assert (await here.run(*options, "sh", "-c", "echo disk full; exit 3")).code == 3
    assert "disk full" in (await fake.post_with("exited with code 3")).text
    assert all("R2" in post.text for post in fake.posts)


async def test_a_stop_is_reported_only_when_the_whole_group_is_gone(here, fake, remote):
    await here.serve()
    program = "(trap '' TERM; echo deaf >&2; exec sleep 600) & echo $$; trap 'exit 0' TERM; wait"
    process = await here.spawn("exec", *remote, "--for", fake.person(1), "--kill-after", "1", "sh", "-c", program)
    group = int(await process.stdout.readline())
    await logged(process, "deaf")
    await fake.say("stop")
    report = (await fake.post_with("Stopped, as you asked")).text
    with pytest.raises(ProcessLookupError):
        os.killpg(group, 0)
    assert "Its processes have all ended" in report and "deaf" in report and await process.wait() == 143


async def test_with_the_service_down_exec_keeps_its_result_and_no_review_passes(here, fake, remote):
    program = "handrail report review go --wait --timeout 0.1 && echo passed; echo $?"
    done = await here.run("exec", *remote, "--for", fake.person(1), "--retry-for", "0", "sh", "-c", program)
    assert (done.code, done.out) == (0, "1\n") and "It is kept in" in done.err
    await here.serve()
    assert (await here.run("report", *remote, "flush")).out == "R1\n"
    assert "Completed" in (await fake.post_with("Exit code: 0")).text
    assert list((here.folder / "state").rglob("*.json")) == []


async def test_a_refusal_runs_nothing(here, fake, url):
    await here.serve()
    mistakes = {
        ("--for", "telegram:999"): "telegram:999 is not listed",
        ("--url", url, "--token", "wrong"): "not among http.tokens",
        ("--url", f"{url}/elsewhere", "--token", TOKEN): "not as Handrail does",
    }
    for options, complaint in mistakes.items():
        done = await here.run("exec", *options, "echo", "ran")
        assert (done.code, done.out) == (125, "") and complaint in done.err


async def test_what_is_left_in_the_background_lives_on_and_a_signal_reaches_the_command(here, fake):
    # The child says that it is ready, since until its exec it has its parent's trap, and would lose the signal.
    program = "trap 'exit 7' TERM; sh -c 'echo ready; exec sleep 600' & wait"
    process = await here.spawn("exec", "sh", "-c", program)
    await process.stdout.readline()
    os.kill(process.pid, signal.SIGTERM)
    assert await process.wait() == 7
    program = "exec 3<fifo; (read go <&3; echo still here) &"
    os.mkfifo(here.folder / "fifo")
    process = await here.spawn("exec", "sh", "-c", program)
    with await asyncio.to_thread(open, here.folder / "fifo", "w"):
        while process.returncode is None:
            await here.json("runs")
    assert (process.returncode, await process.stdout.read()) == (0, b"still here\n")


def test_on_a_terminal_the_command_sees_one_and_can_ask(tmp_path):
    (tmp_path / "handrail.toml").write_text('language = "en"')
    program = "test -t 1 && echo name? && read name </dev/tty && echo hello $name"
    ours, theirs = pty.openpty()
    arguments = [HANDRAIL, "exec", "--config", str(tmp_path / "handrail.toml"), "sh", "-c", program]
    terminal = [(os.POSIX_SPAWN_OPEN, stream, os.ttyname(theirs), os.O_RDWR, 0) for stream in range(3)]
    process = os.posix_spawn(HANDRAIL, arguments, os.environ, file_actions=terminal, setsid=True)
    with open(ours, "r+b", buffering=0) as screen, open(theirs):
        screen.write(b"Ada\n")
        assert any(line == b"hello Ada\r\n" for line in screen)
        assert os.waitpid(process, 0)[1] == 0


async def test_kill_9_while_one_run_holds_staging_and_another_waits(here):
    here.hold_at_23()
    serve = await here.serve()
    await here.run("start", "stage", "number=23")
    await logged(serve, "holding at 23")
    await here.run("start", "stage", "number=24")
    while (await here.json("status"))["state"] != "waiting":
        pass
    await kill_9(serve)
    serve = await here.serve()
    await logged(serve, "holding at 23")
    assert "Waiting for “staging”, held by R1" in (await here.run("status", "R2")).out
    await kill_9(serve)
    here.hold_at_23(False)
    await here.serve()
    while (await here.json("status"))["state"] != "completed":
        pass
    assert here.calls() == ["23", "23", "23", "24"]


async def test_the_command_gets_the_whole_environment_or_a_shells_refusal(here, fake, monkeypatch):
    monkeypatch.setenv("INPUT_DRY-RUN", "true")
    assert (await here.run("exec", "printenv", "INPUT_DRY-RUN")).out == "true\n"
    assert (await here.run("exec", "./missing.sh")).code == 127
