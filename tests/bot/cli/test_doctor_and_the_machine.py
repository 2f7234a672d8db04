"""What on this machine would keep `serve` from starting."""

import os
import resource
import socket

from handrail.bot.cli.doctor.command import examine
from handrail.bot.service.interpreter import allow_more_open_files
from handrail.storage import migrations


async def errors(folder, settings=""):
    (folder / "handrail.toml").write_text(f"tasks = []\n{settings}")
    return [each.text async for each in examine(folder / "handrail.toml", replay=False) if each.level == "error"]


async def test_a_port_in_use_is_found_beside_a_missing_folder(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        folder, port = await errors(tmp_path, f'database = "absent/a.db"\n[http]\nlisten = "{listen}"')
    assert "Create its folder" in folder and "already in use" in port


async def test_files_that_are_in_the_way(tmp_path, monkeypatch):
    assert "is a folder" in (await errors(tmp_path, 'database = "."'))[0]
    (tmp_path / "handrail.db.files").touch()
    (tmp_path / "handrail.db.serve.lock").touch()
    monkeypatch.setattr(os, "access", lambda path, _: not str(path).endswith(".lock"))  # root may write anything
    lock, files = await errors(tmp_path)
    assert "serve.lock. Run as the user who owns it" in lock and "no run could save a file" in files


async def test_a_sqlite_that_lacks_a_feature(tmp_path, monkeypatch):
    monkeypatch.setattr(migrations, "scripts", lambda: ["CREATE VIRTUAL TABLE a USING fts99 (b);"])
    [error] = await errors(tmp_path)
    assert "no such module: fts99. Use a Python" in error


def test_a_macs_limit_on_open_files_is_raised():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
        allow_more_open_files()
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] >= 1024
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
