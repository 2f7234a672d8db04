"""How much memory does an idle `handrail serve` hold, with each part of the settings? It needs Linux.

The platforms and the model are the tests' local imitations. On each platform that it has, the service first finishes a
run and answers a question in everyday words. `parked.py` measures what waiting runs add.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from processes import family, resident_megabytes

sys.path.append(str(Path(__file__).resolve().parents[1]))

from tests.support.fakes.models import FakeProvider
from tests.support.fakes.platform import FakePlatform
from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram

HANDRAIL = str(Path(sys.executable).with_name("handrail"))
PERSON = 1
SETTLING_SECONDS = 2

TASKS = """
from handrail import App

app = App()

@app.task("Greet {name}")
async def greet(run, name: str) -> str:
    await run.step("look", len, name)
    await run.act("send", lambda action: {"id": action.key})
    return f"Greeted {name}."
"""
CASES = ("", "slack http", "telegram http", "slack telegram http", "slack telegram http agent")


async def measure(folder: Path, sections: dict[str, Any], used: list[FakePlatform]) -> tuple[float, float]:
    """Returns the resident megabytes in all, and those of the worker."""
    sections["roles"] = {"operator": [fake.person(PERSON) for fake in used]}
    lines = [f"{name}.{key} = {json.dumps(value)}" for name, keys in sections.items() for key, value in keys.items()]
    (folder / "handrail.toml").write_text("\n".join(lines))
    (folder / "tasks.py").write_text(TASKS)
    with (log := folder / "serve.log").open("w") as errors:
        service = await asyncio.create_subprocess_exec(HANDRAIL, "serve", cwd=folder, stderr=errors)
    try:
        while "Serving" not in log.read_text():
            assert service.returncode is None, log.read_text()
            await asyncio.sleep(0.1)
        for fake in used:
            await ask(fake, "run greet name=Ann", "Greeted Ann.")
            await ask(fake, "what did the last one do?", "Greet")
        await asyncio.sleep(SETTLING_SECONDS)
        return resident_megabytes(service.pid), resident_megabytes(int(family(service.pid)[1].name))
    finally:
        if service.returncode is None:
            service.terminate()
        await service.wait()


async def ask(fake: FakePlatform, text: str, expected: str) -> None:
    earlier = set(fake.posts)
    await fake.say(text, PERSON)
    async with asyncio.timeout(60):
        while not any(expected in post.text for post in fake.posts if post not in earlier):
            await asyncio.sleep(0.1)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help='the sections of each start, such as "slack http"')
    cases = parser.parse_args().cases
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled once
    for name in [name for name in os.environ if name.upper().startswith("HANDRAIL_")]:
        del os.environ[name]  # a developer's own tokens would win over the imitations'
    print("Target: under 170 MB in all")
    for case in cases:
        async with FakeSlack() as slack, FakeTelegram() as telegram, FakeProvider() as provider:
            known = {"slack": slack.settings(), "telegram": telegram.settings(), "http": {"listen": "127.0.0.1:0"}}
            known["agent"] = provider.settings() | {"summaries": False}
            sections = {name: known[name] for name in case.split()}
            used = [fake for fake in (slack, telegram) if fake.platform in sections]
            with tempfile.TemporaryDirectory() as scratch:
                total, worker = await measure(Path(scratch), sections, used)
        print(
            f"{case or 'no section':<27} {total:.1f} MB: service {total - worker:.1f}, worker {worker:.1f}", flush=True
        )


if __name__ == "__main__":
    asyncio.run(main())
