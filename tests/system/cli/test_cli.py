import hashlib
import os
import pty
import re
import subprocess

import pytest

from tests.support.processes import HANDRAIL

pytestmark = pytest.mark.slow


@pytest.fixture
def photos(here):
    files = {"a.txt": b"one", "sub folder/图.bin": bytes(range(256)), "empty": b""}
    for name, content in files.items():
        (path := here.folder / "my photos" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return files


async def test_the_demo_hashes_a_real_folder_from_piped_lines(here, photos):
    demo = await here.run("demo", typed="\ufeffRun checksum folder＝“my photos”\r\n".encode())
    assert (demo.code, demo.err) == (0, "")
    assert "run checksum ." in demo.out
    assert "Hashed 3 files" in demo.out
    assert re.search(r"✅ R1 · Checksum .*\nCompleted · .*\n\n$", demo.out)
    manifest = (here.folder / ".handrail-demo" / "manifests" / "R1.sha256").read_text()
    assert manifest == "".join(f"{hashlib.sha256(photos[name]).hexdigest()}  {name}\n" for name in sorted(photos))
    assert len(list((here.folder / "my photos").rglob("*"))) == 4


async def test_the_demo_shows_a_parked_run_and_takes_it_up_again(here, photos):
    first = await here.run("demo", typed="run watch folder=.")
    assert re.search(r"❓ R1 · Watch .*\nWaiting, .*How long shall I watch\?\n\n$", first.out)
    second = await here.run("demo", typed="现在到哪了\n#9\n#2\n")
    assert "There is no button #9. The latest buttons are #1 to #" in second.out
    assert "How long shall I watch?" in second.out.partition("> 现在")[0]
    assert "等你回答" in second.out
    assert "R1 has its answer: 1 min" in second.out
    assert "Waiting on the timer" in second.out


async def test_the_demo_serves_a_platform_whose_token_is_in_the_environment(here, fake, photos, monkeypatch):
    (here.folder / "handrail.toml").unlink()
    for key, value in fake.settings().items():
        monkeypatch.setenv(f"HANDRAIL_{fake.platform}__{key}".upper(), value)
    monkeypatch.setenv("HANDRAIL_ROLES__MEMBER", fake.person(1))
    demo = await here.spawn("demo")
    demo.stdin.close()
    await fake.say("run checksum folder='my photos'")
    await fake.post_with("Hashed 3 files")
    demo.terminate()
    assert await demo.wait() == 0


def test_the_demo_at_a_real_terminal(tmp_path):
    (tmp_path / "file").write_text("x")
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    with subprocess.Popen([HANDRAIL, "demo"], cwd=tmp_path, stdin=theirs, stdout=theirs, env=environment) as demo:
        try:
            for wanted, keys in (("\x1b[?2004h", "run checksum folder=.\r"), ("Hashed 1 file", ""), ("", "\x04")):
                screen = b""
                while wanted.encode() not in screen or (
                    not keys and b"\x1b[?2004h" not in screen.partition(b"Hashed")[2]
                ):
                    screen += os.read(ours, 65536)
                os.write(ours, keys.encode())
            assert demo.wait(60) == 0
        finally:
            demo.kill()
            os.close(ours)
            os.close(theirs)


async def test_classify_prints_a_line_for_each_line(here):
    typed = "where is it now\r\n\nstop\nstop?\n别做了\n".encode() + b"\xff\xfe\n"
    lines = [line.split("\t") for line in (await here.run("classify", typed=typed)).out.splitlines()]
    assert (len(lines), lines[0], lines[1][0]) == (6, ["status", "sure"], "other")
    assert (lines[2], lines[4]) == (["stop", "sure"], ["stop", "sure"])
    assert lines[3] != ["stop", "sure"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["start", "fourty"], "Did you mean forty?"),
        (["start", "greet"], "name is missing"),
        (["start", "greet", "Ada", "Lovelace"], "Start it like this: handrail start greet name=‹text›"),
        (["start", "forty", "--chat", "slack:C1"], "Add [slack]"),
        (["status", "R1"], "There is no database"),
        (["serve", "--config", "nowhere.toml"], "Cannot read the settings nowhere.toml"),
    ],
)
async def test_bad_input_names_the_cause_and_creates_nothing(here, arguments, complaint):
    refused = await here.run(*arguments)
    assert (refused.code, refused.out, "Traceback" in refused.err) == (1, "", False)
    assert complaint in refused.err
    assert list(here.folder.glob("*.db*")) == []


async def test_a_run_queued_with_no_service_says_so_and_is_not_lost(here):
    assert await here.json("runs") == []
    assert "No Handrail service is running" in (await here.run("start", "greet", "name=Ada")).err
    assert (await here.json("status", "r1"))["state"] == "queued"
    assert "There is no run R2" in (await here.run("history", "R2")).err
