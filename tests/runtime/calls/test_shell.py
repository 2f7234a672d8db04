import asyncio
import os
import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic import SecretStr

from handrail import StepFailed, checks
from handrail.runtime.calls.processes import KEPT_CHARACTERS


def sh(script, *arguments):
    return ["sh", "-c", script, *arguments]


async def test_a_command_is_an_action_with_its_key_and_its_exit_is_evidence(app, chat, tmp_path, monkeypatch):
    monkeypatch.setenv("HANDRAIL_SLACK__BOT_TOKEN", "xoxb-secret")

    @app.task("Deploy")
    async def task(run):
        script = 'echo "$HANDRAIL_KEY $STAGE $HANDRAIL_SLACK__BOT_TOKEN$0 $(pwd -P)"; echo warning >&2'
        result = await run.shell("deploy", sh(script, "$(a; b)"), cwd=tmp_path, env={"STAGE": "eu"})
        await run.ask("more", "More?")
        return [result.exit_code, result.stdout, result.stderr]

    await chat.say("run task")
    await chat.say("answer no")
    status = await chat.status()
    assert status.result == [0, f"{status.actions[0].key} eu $(a; b) {tmp_path.resolve()}\n", "warning\n"]
    assert status.verified and "done → exited with 0\n\nVerified: deploy exited with 0" in chat.posts[-1].text


async def test_a_failed_command_raises_and_is_not_run_again_by_a_mere_resume(app, chat, tmp_path):
    log = tmp_path / "log"

    @app.task("Deploy")
    async def task(run):
        await run.shell("deploy", sh('echo ran >> "$0"; echo "no space" >&2; test $(wc -l < "$0") = 2', log))

    *_, told = await chat.say("run task")
    assert "deploy failed: it exited with 1: no space" in told.text and "perhaps part done" in told.text
    await chat.press("Resume")
    assert ((await chat.status()).reason.cause, log.read_text()) == ("outcome_unknown", "ran\n")
    await chat.press("It did not: send again")
    assert (await chat.status()).state == "completed"


async def test_a_repeatable_command_is_a_step(app, chat, tmp_path):
    @app.task("Build")
    async def task(run):
        with pytest.raises(StepFailed, match="exit code 3"):
            await run.shell("lint", sh("exit 3"), repeatable=True)
        await run.shell("build", sh('echo "ran$HANDRAIL_KEY" >> "$0"', tmp_path / "log"), repeatable=True)

    chat.crash_after("build")
    await chat.say("run task")
    status = await chat.status()
    assert (status.state, status.actions, (tmp_path / "log").read_text()) == ("completed", [], "ran\nran\n")
    assert [record.holds for record in status.evidence] == [False, True]


async def test_evidence_gives_the_exit_code_and_only_a_failures_output(app, chat):
    @app.task("Build")
    async def task(run):
        await run.shell("checkout", sh("echo detached HEAD >&2"), repeatable=True)
        await run.shell("lint", sh("echo bad indent; exit 3"), repeatable=True)

    await chat.say("run task")
    [status], [evidence] = await chat.say("status"), await chat.say("evidence")
    assert "Verified: checkout exited with 0\nCheck failed: lint exited with 3" in status.text
    assert "✓ checkout exited with 0, just now\n✗ lint exited with 3, just now\nbad indent" in evidence.text
    assert "detached" not in status.text + evidence.text
    assert (await chat.status()).evidence[0].value == {"exit_code": 0, "output": "detached HEAD"}


async def test_after_a_crash_its_look_up_supplies_the_receipt(app, chat, tmp_path):
    @app.task("Deploy")
    async def task(run):
        def find(action):
            return "found" if (tmp_path / action.key).exists() else None

        result = await run.shell("deploy", sh('touch "$HANDRAIL_KEY"'), cwd=tmp_path, check=find)
        return [result.exit_code, result.receipt]

    chat.crash_after("deploy")
    await chat.say("run task")
    status = await chat.status()
    assert (status.result, status.verified) == ([None, "found"], False)


@pytest.mark.sqlite
async def test_only_the_end_of_the_output_is_kept_and_secrets_are_blanked(app, finish, database):
    @app.task("Noise")
    async def task(run):
        code = "import os, sys; sys.stdout.buffer.write(b'\\1\\xff' * 5_000_000); print(sys.argv[1], os.environ['KEY'])"
        result = await run.shell(
            "noise", [sys.executable, "-c", code, SecretStr("hunter2")], env={"KEY": SecretStr("sesame")}
        )
        return [len(result.stdout), result.stdout[-18:], result.truncated]

    assert (await finish(task)).result == [KEPT_CHARACTERS + 3, "[secret] [secret]\n", True]
    stored = b"".join(path.read_bytes() for path in database.parent.glob("handrail.db*"))
    assert b"hunter2" not in stored and b"sesame" not in stored


@pytest.mark.parametrize("ending", ["exit", "timeout"])
async def test_its_whole_group_ends_with_it(app, runtime, clock, tmp_path, ending):
    os.mkfifo(fifo := tmp_path / "alive")
    script = 'exec 3>"$0"; (trap "" TERM; sleep 600) & echo up >&3; ' + ("wait" if ending == "timeout" else "")

    @app.task("Deploy")
    async def task(run):
        await run.shell("deploy", sh(script, fifo), timeout=30)

    await runtime.start("task")
    with await asyncio.to_thread(open, fifo) as alive:
        await asyncio.to_thread(alive.readline)
        clock.advance(30 * (ending == "timeout"))
        status = await runtime.wait("R1")
        assert await asyncio.to_thread(alive.read) == ""
    assert status.state == ("completed" if ending == "exit" else "blocked")


@pytest.mark.parametrize("repeatable", [False, True])
async def test_a_missing_program_is_a_missing_source_and_no_unknown_outcome(app, finish, repeatable):
    @app.task("Deploy")
    async def task(run):
        await run.shell("deploy", ["./no-such-program"], repeatable=repeatable)

    status = await finish(task)
    assert (status.state, status.reason.detail["sort"], status.unsettled) == ("failed", "missing_source", [])


async def test_a_command_line_in_one_string_is_refused_with_the_fix(app, finish):
    @app.task("Deploy")
    async def task(run):
        await run.shell("deploy", "git push")

    assert '["sh", "-c", "…"]' in (await finish(task)).reason.detail["message"]


class TestReadyMadeChecks:
    @pytest.fixture
    def verdict(self, app, finish):
        """The evidence, or why there is none."""
        calls = []

        @app.task("Check")
        async def task(run):
            return await run.verify("check", *calls[-1])

        async def verdict(*call):
            calls.append(call)
            status = await finish(task)
            return status.result if status.verified else status.reason.detail["message"]

        return verdict

    async def test_file(self, verdict, tmp_path):
        path = tmp_path / "report.txt"
        assert "there is no file" in await verdict(checks.file, path)
        path.touch()
        assert "is empty" in await verdict(checks.file, path)
        path.write_text("总计 40", encoding="utf-8")
        found = await verdict(checks.file, path, "总计")
        assert found["size"] == 9 and await verdict(checks.file, path, None, found["sha256"].upper()) == found
        assert "does not contain '41'" in await verdict(checks.file, path, "41")
        assert "has the SHA-256" in await verdict(checks.file, path, None, "0" * 64)

    async def test_url(self, verdict):
        async def page(request):
            if request.path == "/private":
                raise web.HTTPFound("/")
            return web.Response(text="release 1.2")

        site = web.Application()
        site.router.add_get("/{name:.*}", page)
        async with TestServer(site, host="127.0.0.1") as server:
            home = str(server.make_url("/"))
            assert await verdict(checks.url, home + "?token=x", "1.2") == {
                "url": home,
                "status": 200,
                "contains": "1.2",
            }
            assert "does not contain '1.3'" in await verdict(checks.url, home, "1.3")
            assert "answered 302, not 200" in await verdict(checks.url, home + "private")
        assert "must start with http" in await verdict(checks.url, "/index.html")

    async def test_git_commit(self, verdict, tmp_path):
        def git(*words):
            identity = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
            return subprocess.check_output(["git", *identity, *words], cwd=tmp_path, text=True).strip()

        git("init", "-q", "-b", "main")
        git("commit", "-q", "--allow-empty", "-m", "one")
        git("checkout", "-q", "-b", "topic")
        git("commit", "-q", "--allow-empty", "-m", "two")
        commit = git("rev-parse", "HEAD")
        assert await verdict(checks.git_commit, tmp_path, commit[:8]) == {"commit": commit, "on": "HEAD"}
        assert "is not on main" in await verdict(checks.git_commit, tmp_path, commit, "main")
        for absent in ("0" * 40, "--all"):
            assert f"has no {absent}" in await verdict(checks.git_commit, tmp_path, absent)

    async def test_exit_code(self, verdict):
        assert await verdict(checks.exit_code, sh("echo active")) == {"exit_code": 0, "output": "active"}
        assert await verdict(checks.exit_code, sh("echo down; exit 3")) == "it exited with 3, not 0: down"
        assert (await verdict(checks.exit_code, sh("exit 3"), 3))["exit_code"] == 3
