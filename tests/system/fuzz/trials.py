"""Each documented limit: at it, just past it and far past it. `test_limits` runs this in a process of its own."""

import asyncio
import faulthandler
import gzip
import io
import json
import logging
import resource
import signal
import sys
import time
from pathlib import Path

import pytest

from handrail import App, File, Run
from handrail.adapters.errors import Refused
from handrail.adapters.shared.downloads import read_capped
from handrail.bot.demo.reports import documents
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import task_text
from handrail.runtime.errors import InvalidInput
from handrail.testing import Chat
from tests.support.api import TOKENS
from tests.system.fuzz.serving import served

CPU_SECONDS = 5
"""For each trial: several times what any needs."""
MB = 1_000_000
app = App()


def text_of(size):
    """Its JSON has that many bytes."""
    return "x" * (size - 2)


CALLS = {
    "result": (MB, lambda run, size: run.step("make", text_of, size)),
    "review": (MB, lambda run, size: run.review("look", text_of(size), by="requester")),
    "say": (100_000, lambda run, size: run.say("x" * size)),
    "question": (2000, lambda run, size: run.ask("what", "x" * size)),
    "name": (200, lambda run, size: run.step("x" * size, int)),
}


@app.task("Call")
async def call(run: Run, what: str, size: int) -> None:
    await CALLS[what][1](run, size)


@app.task("Save")
async def save(run: Run, path: Path) -> int:
    return (await run.save("big", path)).size


@app.task("Take")
async def take(run: Run, text: str = "") -> int:
    return len(text)


@app.task("Weigh")
async def weigh(run: Run, doc: File) -> int:
    return doc.size


def cap(trial, megabytes=80):
    """From here on, on top of what the process has used so far."""
    print(trial, flush=True)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    for kind, most in (
        (resource.RLIMIT_AS, mapped + megabytes * MB),
        (resource.RLIMIT_CPU, int(time.process_time()) + 1 + CPU_SECONDS),
    ):
        resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


def past(limit, at_most=10**12):
    return limit + 1, min(limit * 100, at_most)


def hollow(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def said(posts):
    return "\n".join(post.text for post in posts)


async def messages(chat):
    cap("a message")
    await chat.say("run take text=".ljust(4000, "x"), person="ann")
    for size in past(4000):
        assert "4,000" in said(await chat.say("run take text=".ljust(size, "x"), person="ann"))
    assert [run.id for run in await chat.runtime.runs()] == ["R1"] and (await chat.status()).result == 3986

    # The last of these grows 18 times when it is folded.
    for start in ("", "run take ", "resolve R1 a", "budget R1 ", "approve ", "grant "):
        cap(f"a full message that starts {start!r}")
        for unit in (" ", "1", ",a", "[", "ﷺ"):
            reply = said(await chat.say((start + unit * 4000)[:3994] + "x done", person="ann"))
            assert 0 < len(reply) < 2000 and reply != Words("en", 0)("message.broke"), (unit, reply)


async def calls(chat):
    for what, (limit, _) in CALLS.items():
        cap(f"a task's {what}", 150)
        await chat.say(f"run call what={what} size={limit}")
        assert (await chat.status()).state in ("completed", "waiting")
        for size in past(limit, at_most=20 * MB):  # the task itself holds the value, whatever becomes of it
            assert f"{limit:,}" in said(await chat.say(f"run call what={what} size={size}"))
            assert (await chat.status()).state in ("failed", "blocked")

    cap("an input", 150)
    await chat.runtime.start("take", {"text": text_of(MB)})
    for size in past(MB, at_most=20 * MB):
        with pytest.raises(InvalidInput, match="1,000,000"):
            await chat.runtime.start("take", {"text": text_of(size)})
    await chat.settle()

    cap("text that is posted as a file")
    for size, files in ((16_000, 0), (16_001, 1)):
        assert sum(len(post.files) for post in await chat.say(f"run call what=say size={size}")) == files

    cap("a line that is nearly a table's")
    for _ in range(50):
        assert not task_text(Words("en", 0), "|".ljust(15_999) + "x", "said.txt")[0][0].monospace


async def files(chat, folder):
    cap("a saved file", 250)
    await chat.say(f'run save path="{hollow(folder / "big", 50 * MB)}"')
    assert (await chat.status()).result == 50 * MB
    for size in past(50 * MB):
        assert "50,000,000" in said(await chat.say(f'run save path="{hollow(folder / "big", size)}"'))
    assert "50,000,000" in said(await chat.say(f'run weigh doc="{folder / "big"}"'))

    cap("an attached file", 150)
    await chat.say("run weigh", person="ann", files={"a": bytes(20 * MB)})
    assert "20 MB" in said(await chat.say("run weigh", person="ann", files={"a": bytes(20 * MB + 1)}))
    assert (await chat.status()).result == 20 * MB
    with pytest.raises(Refused, match="20 MB"):
        await read_capped(chunks(2000))

    cap("a document of the report demo")
    (folder / "a.txt").write_text("x" * 100_000)
    assert len(documents.read_document(folder / "a.txt").text) == 100_000
    for size in (100_001, 1000 * MB):
        with pytest.raises(documents.BadInput, match="100,000"):
            documents.read_document(hollow(folder / "a.txt", size))


async def chunks(megabytes):
    for _ in range(megabytes):
        yield b" " * MB


async def bodies(api):
    def padded(size):
        return b'{"task": "keep"}'.ljust(size)

    await api.start()
    cap("a body")
    assert (await api.call("POST", "/runs", data=padded(MB)))["http"] == 201
    for request in (padded(MB + 1), chunks(100)):
        refusal = await api.call("POST", "/runs", data=request)
        assert refusal["http"] == 413 and "1,000,000 bytes" in refusal["message"]

    cap("a body that is small until it is unpacked")
    with gzip.open(packed := io.BytesIO(), "wb", compresslevel=1) as file:
        async for chunk in chunks(100):
            file.write(chunk)
    headers = {"Authorization": f"Bearer {TOKENS['ci']}", "Content-Encoding": "gzip"}
    async with api.session.post(await api.url("/v1/runs"), data=packed.getvalue(), headers=headers) as response:
        assert response.status == 413

    for path, field, limit, make, rest in (
        ("/reports", "plan", 100, lambda size: list(map(str, range(size))), {"goal": "Go"}),
        ("/reports/R1/step", "name", 200, "x".__mul__, {}),
        ("/reports/R1/evidence", "value", 16_000, text_of, {"name": "a"}),
        ("/reports/R1/review", "content", 200_000, text_of, {"name": "a", "by": "finance"}),
    ):
        cap(f"a script's {field}")
        assert (await api.post(path, rest | {field: make(limit)}))["http"] < 300
        for size in past(limit, at_most=MB - 100):
            refusal = await api.post(path, rest | {field: make(size)})
            assert refusal["http"] == 422 and field in refusal["message"] and f"{limit:,}" in refusal["message"]

    cap("a review of many items under a long key")
    await api.start()
    content = {"k" * 100_000: [0] * 40_000}
    assert (await api.report("review", "R4", name="a", by="finance", content=content))["http"] == 200
    assert any(post.files for post in api.chat.fake.posts[-3:])

    cap("a field that fills the body")
    for path, body in (
        ("/runs", {"task": "keep", "chat": "?"}),
        ("/runs", {"task": "keep", "chat": "telegram:?"}),
        ("/runs", {"task": "keep", "inputs": {"?": 1}}),
        ("/runs", {"task": "keep", "inputs": {"count": "?"}}),
        ("/reports", {"goal": "Go", "for": "?"}),
        ("/reports", {"goal": "Go", "for": "telegram:?"}),
        ("/reports/R1/alive", {"?": 1}),
    ):
        for filler in "x1":
            answer = await api.call("POST", path, data=json.dumps(body).replace("?", filler * (MB - 100)))
            assert answer["http"] == 422 and len(answer["message"]) < 2000, (body, filler, answer["http"])


async def main(folder):
    async with Chat(app, roles={"member": ["ann"]}) as chat:
        await messages(chat)
        await calls(chat)
        await files(chat, folder)
    cap("starting the API", 250)
    async with served(folder / "handrail.db") as api:
        await bodies(api)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    logging.disable(logging.ERROR)  # runs are meant to fail here
    faulthandler.register(signal.SIGXCPU, chain=True)
    asyncio.run(main(Path(sys.argv[1])))
