import asyncio
import json
import pty
import re
import subprocess
import sys

import pytest

from handrail.adapters.slack.manifest import SCOPES
from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram
from tests.support.processes import logged

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("platform", [FakeSlack, FakeTelegram], ids=["slack", "telegram"])
async def test_from_an_empty_folder_to_a_first_answer_with_no_file_edited(here, platform):
    (here.folder / "tasks.py").unlink()
    async with platform() as fake:
        fake.scopes = SCOPES
        tokens = [fake.token] if platform is FakeTelegram else [fake.bot_token, fake.app_token]
        typed = "\n".join([fake.platform.title(), "", "1:wrong", *(f" {token} " for token in tokens), ""])
        done = await here.run("init", f"--{fake.platform}-api-url", fake.settings()["api_url"], typed=typed)
        assert done.code == 0 and "refuses" in done.out and "Next: handrail serve" in done.out
        assert not any(token in done.out + done.err + (here.folder / "handrail.toml").read_text() for token in tokens)
        assert (here.folder / "secrets.toml").stat().st_mode & 0o777 == 0o600
        if platform is FakeSlack:
            assert json.loads((here.folder / "slack-manifest.json").read_text())["settings"]["socket_mode_enabled"]

        if platform is FakeSlack:  # under a process manager, where the output is a log
            await logged(await here.serve(), "run: handrail pair")
            await fake.say((await here.run("pair")).out.split("\n\n")[1])
        else:
            screen, terminal = pty.openpty()
            await here.spawn("serve", stdout=terminal)
            with open(screen) as lines, open(terminal):
                link = await asyncio.to_thread(next, (line for line in lines if "?start=" in line))
                await fake.open_link(link.strip())
                # Closing the terminal while the service is still printing would end the service.
                await fake.post_with("You are now an operator")
        await fake.post_with("You are now an operator")
        await fake.say("run hello")
        await fake.post_with("Waiting on the timer")
        await fake.say("where is it now?")
        assert "1 of 4 steps done" in (await fake.post_with("Latest:")).text

        doctor = await here.run("doctor", "--replay")
        assert doctor.code == 0 and "1 of 1 unfinished runs" in doctor.out and "Warnings: 0" in doctor.out
        await fake.say("stop")
        await fake.post_with("Stopped, as you asked")


async def test_init_overwrites_nothing_and_keeps_no_token_that_is_refused(here):
    theirs = (here.folder / "tasks.py").read_text()
    async with FakeTelegram() as fake:
        options = "init", "--telegram-api-url", fake.url, "--language", "zh", "--telegram-token"
        refused = await here.run(*options, "1:wrong")
        assert refused.code == 1 and [path.name for path in here.folder.iterdir()] == ["tasks.py"]
        assert "Kept tasks.py" in (await here.run(*options, fake.token)).out
        settings = (here.folder / "handrail.toml").read_text()
        assert "exists, so nothing was written" in (await here.run("init", "--platform", "none")).err
        assert ((here.folder / "tasks.py").read_text(), (here.folder / "handrail.toml").read_text()) == (
            theirs,
            settings,
        )
        assert re.search("pair [-A-Z0-9]{9}", (await here.run("pair")).out) and 'language = "zh"' in settings
        fake.revoke_token()
        doctor = await here.run("doctor", "--json")
    assert doctor.code == 1 and "error" in {finding["level"] for finding in json.loads(doctor.out)}
    assert (await here.run("approvals")).out.startswith('\ufeff"time_utc"')
    assert (await here.run("report", "start", "Deploy", "--for", "telegram:999")).code != 0
    assert (await here.run("backup", "b.zip")).code == 0
    (here.folder / "handrail.db").unlink()
    assert "Restored" in (await here.run("restore", "b.zip")).out
    _, refusal = (await here.run("refusals", "--since", "2020-01-31")).out.splitlines()
    assert refusal.endswith('"command_line","","report","","","for_a_stranger","member","telegram:999"')


@pytest.mark.parametrize(
    ("arguments", "heavy"), [(["--help"], {"pydantic", "asyncio"}), (["status"], {"handrail.runtime.run"})]
)
def test_the_quick_commands_import_nothing_heavy(tmp_path, arguments, heavy):
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from handrail.bot.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path, capture_output=True, text=True)
    imported = set(done.stdout.split())
    assert "typer" in imported and imported & {*heavy, "aiohttp", "rich", "telegram", "slack_sdk"} == set()
