"""One module and one line in the registry are all that a new platform needs."""

import sys

import aiohttp
import pytest
from aiohttp.test_utils import unused_port

from tests.support import ROOT
from tests.support.fakes.pigeon import SECRET

pytestmark = pytest.mark.slow

HANDRAIL_WITH_PIGEON = f"""
import sys
sys.path.append({str(ROOT)!r})
from handrail.adapters import registry
registry.MODULES["pigeon"] = "tests.support.fakes.pigeon"
from handrail.bot.cli import main
main()
"""
PIGEON = {"app_id": "cli_1", "app_secret": SECRET}


@pytest.fixture(autouse=True)
def registered(here):
    here.command = [sys.executable, "-c", HANDRAIL_WITH_PIGEON]


async def test_init_asks_for_its_credentials_and_checks_them_together(here):
    done = await here.run("init", "--platform", "pigeon", typed=f"cli_1\nwrong\n{SECRET}\n")
    assert done.code == 0 and "app_secret is refused" in done.out and "Signed in as cli_1" in done.out
    assert f'[pigeon]\napp_id = "cli_1"\napp_secret = "{SECRET}"' in (here.folder / "secrets.toml").read_text()


async def test_init_takes_its_credentials_from_the_environment(here, monkeypatch):
    monkeypatch.setenv("HANDRAIL_PIGEON__APP_ID", "cli_1")
    monkeypatch.setenv("HANDRAIL_PIGEON__APP_SECRET", "wrong")
    done = await here.run("init")
    assert done.code == 1 and "Correct HANDRAIL_PIGEON__APP_SECRET" in done.err


async def test_mistakes_in_its_settings_and_ids_are_explained(here):
    here.configure(pigeon={"app_id": "cli_1", "app_secrt": SECRET}, roles={"member": ["pigeon:oc_room"]})
    error = (await here.run("runs")).err
    assert "Did you mean pigeon.app_secret?" in error and 'or "pigeon:ou_aB1"' in error and SECRET not in error


async def test_doctor_checks_it_and_the_service_answers_on_it(here):
    address = f"127.0.0.1:{unused_port()}"
    here.configure(
        pigeon=PIGEON,
        http={"listen": address},
        roles={"operator": ["Pigeon:ou_aB1"]},
        channels={"operator": "pigeon:oc_xY=="},
    )
    findings = await here.json("doctor")
    assert {
        "level": "ok",
        "text": "Signed in as cli_1, with the chats ['pigeon:oc_xY==', 'pigeon:ou_aB1'].",
    } in findings
    assert {finding["level"] for finding in findings} == {"ok"}

    await here.serve()
    async with aiohttp.ClientSession(f"http://{address}") as session:

        async def say(text):
            async with session.post("/pigeon/ou_aB1", data=text) as response:
                return await response.text()

        whoami = await say("whoami")
        assert "pigeon:ou_aB1" in whoami and "operator" in whoami
        assert "Greet Ada" in await say("run greet name=Ada")
