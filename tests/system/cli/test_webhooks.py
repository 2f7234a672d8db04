"""The code of docs/github-actions.md, against a real service."""

import asyncio
import hmac
import json
import os

import aiohttp
import pytest
import yaml
from aiohttp.test_utils import unused_port

from tests.support.processes import kill_9, until
from tests.system.test_docs import blocks

pytestmark = pytest.mark.slow

PAGE, COMMIT = "docs/github-actions.md", "3f2a9c1" + "0" * 33
SECRET, TOKEN = "secret-0123456789abcdef", "token-0123456789abcdef"


class Releases:
    def __init__(self, session, url):
        self.session, self.url = session, url

    async def api(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        async with self.session.request(method, f"{self.url}/v1{path}", json=body, headers=headers) as response:
            return await response.json()

    async def start(self):
        await self.api("POST", "/runs", {"task": "release", "inputs": {"commit": COMMIT}})

    async def once(self, state):
        async def reached():
            return status if (status := await self.api("GET", "/runs/R1"))["state"] == state else None

        return await until(reached)

    async def deliver(self, conclusion, attempt, name="CI"):
        workflow = {"name": name, "event": "push", "head_sha": COMMIT, "conclusion": conclusion}
        body = json.dumps({"action": "completed", "workflow_run": workflow | {"html_url": f"attempts/{attempt}"}})
        headers = {"X-Hub-Signature-256": "sha256=" + hmac.digest(SECRET.encode(), body.encode(), "sha256").hex()}
        async with self.session.post(f"{self.url}/hooks/ci", data=body, headers=headers) as response:
            return (await response.json())["outcome"]


@pytest.fixture
async def releases(here, monkeypatch):
    listen = f"127.0.0.1:{unused_port()}"
    for name, value in {"GITHUB_WEBHOOK_SECRET": SECRET, "CI_TOKEN": TOKEN, "HANDRAIL_HTTP__LISTEN": listen}.items():
        monkeypatch.setenv(name, value)
    (here.folder / "tasks.py").write_text(blocks(PAGE, "python")[0])
    (here.folder / "handrail.toml").write_text(blocks(PAGE, "toml")[0])
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as session:
        yield Releases(session, f"http://{listen}")


async def test_a_release_waits_through_a_failure_and_a_kill_until_ci_passes(here, releases):
    serve = await here.serve()
    assert await releases.deliver("failure", 1) == "published"
    await releases.start()
    assert await releases.deliver("success", 1, name="Lint") == "dropped"
    assert (await releases.once("waiting"))["waiting_for"][0]["key"] == COMMIT
    assert await releases.deliver("success", 2) == "published"
    await kill_9(serve)
    await here.serve()
    assert await releases.deliver("success", 2) == "repeat"
    assert (await releases.once("completed"))["result"].endswith("attempts/2")
    events = (await releases.api("GET", "/runs/R1/events"))["events"]
    assert [event["actor"] for event in events if event["kind"] == "event_received"] == ["webhook:ci"] * 2


async def test_a_workflows_own_step_publishes_the_event(here, releases):
    await here.serve()
    await releases.start()
    [step] = yaml.safe_load(blocks(PAGE, "yaml")[0])["tell-handrail"]["steps"]
    given = dict(zip(step["env"], (releases.url, TOKEN, "success"), strict=True))
    of_github = {"SHA": COMMIT, "RUN_ID": "7", "RUN_ATTEMPT": "1", "SERVER_URL": "hub", "REPOSITORY": "our/shop"}
    environment = os.environ | given | {f"GITHUB_{name}": value for name, value in of_github.items()}
    shell = await asyncio.create_subprocess_exec("bash", "-ec", step["run"], env=environment)
    assert await shell.wait() == 0
    assert (await releases.once("completed"))["result"].endswith("hub/our/shop/actions/runs/7")


async def test_a_webhook_without_a_listener_stops_the_start(here):
    here.configure(**{"webhooks.ci": {"kind": "token", "secret": SECRET, "key": "id"}})
    finished = await here.run("serve")
    assert finished.code != 0 and "nothing listens. Add [http]" in finished.err
