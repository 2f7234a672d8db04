import hashlib

import pytest
from pydantic import BaseModel

from handrail import File, RequestRefused
from handrail.runtime.values import files
from tests.support.runs import answered


class Bundle(BaseModel):
    parts: list[File]


def spoil(path, how):
    content = path.read_bytes()
    path.unlink()
    if how != "missing":
        path.write_bytes(content[:-1] if how == "half written" else content.upper())
    return content


async def test_the_same_name_again_is_a_new_version_and_the_first_stays(app, finish, tmp_path):
    (tmp_path / "made").write_bytes(b"third")

    @app.task("Report")
    async def task(run):
        return [await run.save("report.txt", data) for data in ("第一", b"", tmp_path / "made")]

    status = await finish(task)
    assert [file.read() for file in status.result] == ["第一".encode(), b"", b"third"]
    assert [(file.name, file.version) for file in status.files] == [("report.txt", number) for number in (1, 2, 3)]
    assert status.result[2].sha256 == hashlib.sha256(b"third").hexdigest() and not status.verified


async def test_a_file_may_be_an_input_an_argument_a_result_an_answer_and_a_signal(app, runtime):
    def bundle(file) -> Bundle:
        return Bundle(parts=[file])

    @app.task("Merge {first}")
    async def task(run, first: File):
        bundled = await run.step("bundle", bundle, first)
        plain = await run.step("unannotated", lambda bundled: {"file": bundled.parts[0]}, bundled)
        second = await run.ask("second", "Another?", File)
        third = await run.wait_for("third")
        joined = await run.shell("cat", ["cat", plain["file"], second, third], repeatable=True)
        return await run.save("all.txt", joined.stdout)

    one, two, three = [await runtime.save(f"{text}.txt", text) for text in "abc"]
    await runtime.wait(await runtime.start("task", {"first": one}))
    await runtime.signal("R1", "third", three)
    status = await answered(runtime, "R1", two)
    assert (status.goal, status.result.read(), status.result.path.name) == ("Merge a.txt", b"abc", "all.txt")


@pytest.mark.parametrize("how", ["altered", "half written", "missing"])
async def test_a_spoilt_file_blocks_the_run_and_is_left_in_place(app, chat, shop, how):
    @app.task("Report")
    async def task(run):
        report = await run.save("report.txt", "total 40")
        await run.ask("go", "Send it?")
        await run.act("send", shop.pay, report)

    await chat.say("run task")
    [path] = chat._store.files.folder.glob("*/report.txt")
    content = spoil(path, how)
    spoilt = path.exists() and path.read_bytes()
    *_, told = await chat.say("answer yes")
    assert "The stored file report.txt" in told.text and str(path) in told.text
    await chat.press("Resume")
    assert shop.keys == [] and (path.exists() and path.read_bytes()) == spoilt
    path.write_bytes(content)
    await chat.press("Resume")
    assert len(shop.keys) == 1


@pytest.mark.parametrize("use", ["step", "action", "read in a step", "read", "say", "result", "save"])
@pytest.mark.sqlite
async def test_every_reuse_is_checked(app, finish, shop, use):
    @app.task("Report")
    async def task(run):
        report = await run.save("report.txt", "total 40")
        await run.step("spoil", lambda: spoil(report.path, "altered").decode())
        match use:
            case "step":
                await run.step("use", str, report)
            case "action":
                await run.act("use", shop.pay, [report])
            case "read in a step":
                await run.step("use", lambda: len(report.read()))
            case "read":
                report.read()
            case "say":
                await run.say("Here", [report])
            case "save":
                await run.save("report.txt", "total 40")
        return report if use == "result" else None

    assert ((await finish(task)).reason.cause, shop.keys) == ("artifact_altered", [])


async def test_a_spoilt_file_can_be_moved_away_and_made_again(app, chat):
    @app.task("Report")
    async def task(run):
        report = await run.save("report.txt", "total 40")
        await run.ask("go", "Send it?")
        return report

    await chat.say("run task")
    spoil(next(chat._store.files.folder.glob("*/report.txt")), "missing")
    await chat.say("answer yes")
    await chat.press("Rewind")
    await chat.press("report.txt")
    await chat.say("answer yes")
    assert chat.posts[-1].files == {"report.txt": b"total 40"}


@pytest.mark.sqlite
async def test_a_write_that_fails_halfway_leaves_nothing_under_the_name(app, finish, runtime, database, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    @app.task("Report")
    async def task(run):
        return await run.save("report.txt", "total 40")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        assert "No space left" in (await finish(task)).reason.detail["message"]
    assert [path for path in database.parent.glob("handrail.db.files/**/*") if path.is_file()] == []
    await runtime.resume("R1")
    assert (await runtime.wait("R1")).result.read() == b"total 40"


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("../up.txt", "x", "must have no folder"),
        ("..", "x", "must have no folder"),
        ("a.json", {"a": 1}, "must be bytes, a str or a Path, not dict"),
        ("big.bin", b"x" * 11, "over the limit of 10 bytes"),
    ],
)
async def test_what_cannot_be_saved_is_named(app, finish, monkeypatch, name, data, message):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10)

    @app.task("Report")
    async def task(run):
        await run.save(name, data)

    assert message in (await finish(task)).reason.detail["message"]


async def test_a_path_or_a_made_up_file_is_no_input(app, runtime):
    @app.task("Read")
    async def task(run, doc: File): ...

    for given in (__file__, {"name": "../../x", "sha256": "0" * 64, "size": 1}):
        with pytest.raises(RequestRefused, match="doc is invalid"):
            await runtime.start("task", {"doc": given})
