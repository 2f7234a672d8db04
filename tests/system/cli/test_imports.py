"""Each process of `handrail serve` loads only its own side, which keeps it small and the worker quick to replace."""

import pytest

from tests.support.fakes.models import FakeProvider
from tests.support.processes import logged

pytestmark = pytest.mark.slow

TASKS = """
import os, signal, sys
from handrail import App

app = App()

def write_modules(*_):
    with open(f"modules-{'worker' if sys.argv[0].endswith('__main__.py') else 'service'}", "w") as file:
        print(*sys.modules, file=file)
    print("Modules written", file=sys.stderr, flush=True)

signal.signal(signal.SIGUSR1, write_modules)

@app.task("List the modules")
async def modules(run) -> str:
    await run.act("write", write_modules)
    await run.step("ask the service", os.kill, os.getppid(), signal.SIGUSR1)
    return "Listed."
"""
CHAT_SIDE = (
    *("aiohttp", "httpx", "telegram", "slack_sdk", "slack_bolt", "jinja2", "markdown_it", "rich", "typer"),
    *("prometheus_client", "handrail.adapters.slack.adapter", "handrail.adapters.telegram.adapter"),
    *(f"handrail.bot.{name}" for name in ("cli", "web", "conversation", "delivery", "intents", "service.service")),
)
MODEL_SIDE = ("pydantic_ai", "openai", "anthropic", "mcp", "fastmcp")


async def modules_after_a_run(here, fake, **sections):
    (here.folder / "tasks.py").write_text(TASKS)
    roles, http = {"member": [fake.person(1)]}, {"listen": "127.0.0.1:0"}
    here.configure(**{fake.platform: fake.settings()}, roles=roles, http=http, **sections)
    serve = await here.serve()
    await fake.say("run modules")
    for _ in range(2):
        await logged(serve, "Modules written")
    await fake.post_with("Listed.")
    return [set((here.folder / f"modules-{name}").read_text().split()) for name in ("service", "worker")]


async def test_the_worker_imports_nothing_of_the_chat_side(here, fake):
    service, worker = await modules_after_a_run(here, fake)
    assert {"aiohttp", "handrail.bot.conversation"} <= service and "handrail.runtime.replay" in worker
    assert worker.isdisjoint([*CHAT_SIDE, *MODEL_SIDE]), worker & {*CHAT_SIDE, *MODEL_SIDE}
    assert not service & {"cryptography", "httpx._main", "slack_bolt", *MODEL_SIDE}


async def test_only_the_worker_loads_the_assistants_model_and_writes_its_summaries(here, fake):
    async with FakeProvider() as provider:
        service, worker = await modules_after_a_run(here, fake, agent=provider.settings())
        assert "List the modules" in (await provider.summarised.get()).said[0]
    assert "pydantic_ai" in worker and not service.intersection(MODEL_SIDE)


async def test_a_model_that_cannot_be_used_still_keeps_the_service_from_starting(here):
    here.configure(agent={"model": "nonsense"})
    finished = await here.run("serve")
    assert finished.code != 0 and "Cannot use agent.model = 'nonsense'" in finished.err
    assert "Traceback" not in finished.err
