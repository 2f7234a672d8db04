"""Text that is not Unicode, wherever it enters a run."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest
from pydantic import BaseModel, Field, SecretStr

from handrail import Close, Evidence, NotApplied, Rejected, StepFailed
from handrail.runtime.values.codec import Unstorable, codec_for
from handrail.text import scrub, well_formed_json

BAD = "a\ud83d\ude00\0\udce9\ud83d"
SHOWN = "a😀\ufffd\ufffd\ufffd"
KEPT = "a😀\0\ufffd\ufffd"
"""In a value that a task gets back, a NUL is data, as in the output of `find -print0`."""


class Pair(NamedTuple):
    name: str
    path: Path


@dataclass(frozen=True)
class Line:
    pair: Pair
    tags: set[str]


class Receipt(BaseModel, frozen=True, extra="allow"):
    note: str = Field(max_length=20)
    lines: list[Line] = []


def test_halves_are_joined_or_replaced():
    assert scrub(BAD) == SHOWN
    assert well_formed_json(r'"\uD83D\uDE00 \\ud83d \ud83d \ude00"') == r'"\uD83D\uDE00 \\ud83d' + ' \ufffd \ufffd"'


def test_a_value_keeps_its_types_and_all_its_items():
    def receipt(text):
        return Receipt.model_construct(note=text, lines=[Line(Pair(text, Path(text)), {text})], extra={text: 1})

    assert codec_for(Receipt).round_trip(given := receipt(BAD))[1] == receipt(KEPT) and given.note == BAD
    assert codec_for(list[str]).round_trip(text for text in ("a", BAD, "z"))[1] == ["a", KEPT, "z"]
    assert codec_for(dict).round_trip(dict.fromkeys("\udce8\udce9", 1))[1] == {"\ufffd": 1, "\ufffd\ufffd": 1}
    assert codec_for(str).round_trip(b"caf\xe9")[1] == "caf\ufffd"
    with pytest.raises(Unstorable):  # rather than lose the items that the first try has read
        codec_for(dict).encode({"items": iter(["a", BAD, "z"]), "more": BAD})


async def test_a_run_takes_it_in_every_call_and_replays(app, runtime):
    seen, sent = [], []

    class Odd:
        def __repr__(self):
            return BAD

    def pay(action, *given):
        sent.append(given)
        return {BAD: BAD}

    def typed(action) -> Receipt:
        return Receipt.model_construct(note=BAD)

    def fail(*_, error=ValueError):
        raise error(BAD)

    def refuse(action):
        raise NotApplied(BAD, retry=False)

    async def item(run, name):
        return await run.step(name, lambda: run.progress(1, 2, BAD))

    @app.task("Pay {who}")
    async def task(run, who: str):
        run.plan(BAD)
        await run.retitle(f"Paying {BAD}")
        got = [who, await run.step(BAD, lambda: [BAD]), await run.observe(BAD, lambda: BAD, version_of=lambda _: BAD)]
        got += [await run.act(BAD, pay, BAD, {BAD: Path(BAD)}, SecretStr(BAD * 2), changes=BAD)]
        got += [(await run.act("typed", typed)).note, await run.verify(BAD, lambda: Evidence(BAD))]
        got += [await run.act("found", fail, check=lambda action: {BAD: Odd()}, settle=0)]
        for call, fn in ((run.step, fail), (run.act, refuse)):
            with pytest.raises(StepFailed) as failure:
                await call("fail", fn)
            got += [failure.value.message]
        await run.each(BAD, [BAD], item)
        async with run.resource(BAD):
            file = await run.save(BAD, BAD)
        await run.say(BAD, file)
        got += [file.name, file.read().decode(), await run.wait_for(BAD), await run.ask(BAD, BAD)]
        with pytest.raises(Rejected) as rejection:
            await run.review(BAD, {BAD: Path(BAD), "note": BAD}, by="requester", editable="note")
        seen.append([*got, rejection.value.comment, *await run.messages(), await run.hand_over(BAD, risks=BAD)])
        return {BAD: BAD}

    await runtime.signal(run := await runtime.start("task", {"who": BAD}), BAD, BAD)
    await runtime.wait(run)
    await runtime.tell(run, BAD, files=[await runtime.save(BAD, BAD)])
    for control in (runtime.answer, runtime.reject):
        await control(run, BAD)
        await runtime.wait(run)
    await runtime.claim(run)
    await runtime.note(run, BAD)
    await runtime.handback(run, BAD)
    status = await runtime.wait(run)
    assert (status.state, status.goal, status.result) == ("completed", f"Paying {SHOWN}", {KEPT: KEPT})
    assert status.model_dump_json() and all([event.model_dump_json() async for event in runtime.history(run)])
    assert len(sent) == 1 and sent[0][0] == BAD
    assert seen == [
        [KEPT, [KEPT], KEPT, {KEPT: KEPT}, KEPT, KEPT, {KEPT: SHOWN}, SHOWN, SHOWN, SHOWN, KEPT, KEPT, KEPT]
        + [SHOWN, f"{SHOWN}\n📎 {SHOWN}", KEPT]
    ]


@pytest.mark.parametrize("error", [ValueError, Close])
async def test_an_error_that_ends_a_run_is_recorded(app, finish, error):
    @app.task("Fail")
    async def task(run):
        raise error(f"\x1b[31m{BAD}\x1b[0m")

    assert (await finish(task)).reason.detail["message"] == SHOWN


async def test_a_command_gets_the_very_bytes_and_its_output_is_text(app, finish, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    name = os.fsdecode(b"caf\xe9")
    code = r"import os, sys; print('1%\r\x1b[1m99%', ascii(sys.argv[1])); os.write(2, b'\xff\0' + os.environb[b'KEY'])"

    @app.task("List")
    async def task(run):
        argv = [sys.executable, "-S", "-c", code + "; os._exit(0)", Path(name)]
        result = await run.shell(name, argv, env={"KEY": SecretStr(name * 2)})
        return [result.stdout, result.last_words, result.stderr]

    assert (await finish(task)).result == ["1%\r\x1b[1m99% 'caf\\udce9'\n", "99% 'caf\\udce9'", "\ufffd\0[secret]"]
