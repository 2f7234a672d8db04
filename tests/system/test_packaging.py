import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
from aiohttp.test_utils import unused_port

from handrail.bot import locales
from tests.support import ROOT

LAYERS = ("adapters", "bot", "runtime", "storage")


def test_every_source_and_data_file_is_shipped():
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    files = [file for layer in LAYERS for file in (ROOT / layer).rglob("*.*") if file.suffix != ".pyc"]
    in_locales = {file for glob in config["package-data"]["handrail.bot.locales"] for file in locales.FOLDER.glob(glob)}
    files = set(files) - {file.resolve() for file in in_locales}
    in_layers = {".".join(("handrail", *file.parent.relative_to(ROOT).parts)) for file in files}
    beside_them = {f"handrail.{file.parent.name}" for file in ROOT.glob("handrail/*/__init__.py")}
    assert {"handrail", *in_layers, *beside_them} == set(config["packages"])
    assert [file for file in files if not any(map(file.match, ["*.py", *config["package-data"]["*"]]))] == []


class Venv:
    """A clean virtual environment, used from a folder outside the checkout."""

    def __init__(self, tmp_path):
        self.home = tmp_path / "home"
        self.home.mkdir()
        subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
        self.environment = os.environ | {"PATH": f"{tmp_path / 'venv' / 'bin'}{os.pathsep}{os.environ['PATH']}"}

    def run(self, *command, cwd=None, typed=""):
        done = subprocess.run(
            command, cwd=cwd or self.home, env=self.environment, input=typed, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def assert_demo_works(self):
        (self.home / "bot.py").write_text("raise SystemExit('a file of the same name as one of our folders')")
        shown = self.run("handrail", "demo", typed="run checksum folder=.\n现在到哪了\n")
        assert "Hashed 1 file" in shown
        assert "已完成" in shown


@pytest.mark.install
class TestInstalling:
    """These download packages, so they are run by `make test-install`."""

    @pytest.fixture
    def venv(self, tmp_path):
        return Venv(tmp_path)

    def test_from_git(self, venv):
        venv.run("pip", "install", "-c", ROOT / "constraints.txt", f"git+{ROOT.as_uri()}")
        venv.assert_demo_works()

    def test_from_a_wheel(self, venv, tmp_path):
        venv.run("git", "clone", ROOT, tmp_path / "clone")
        venv.run("pip", "wheel", "--no-deps", "-w", tmp_path / "dist", tmp_path / "clone")
        shutil.rmtree(tmp_path / "clone")
        venv.run("pip", "install", "-c", ROOT / "constraints.txt", *(tmp_path / "dist").iterdir())
        venv.assert_demo_works()

    def test_by_the_dockerfiles_own_commands(self, venv, tmp_path):
        dockerfile, source = (ROOT / "Dockerfile").read_text(), tmp_path / "src"
        source.mkdir()
        for copied in re.findall(r"^COPY (.*) \S+$", dockerfile, re.MULTILINE):
            venv.run("cp", "-RP", *(ROOT / name for name in copied.split()), source)
        install, health, start = (
            re.search(pattern, dockerfile, re.MULTILINE)[1]
            for pattern in (r"^RUN (pip .*)", r"^HEALTHCHECK .*? CMD (.*)", r"^CMD (.*)")
        )
        venv.run(*shlex.split(install), cwd=source)
        shutil.rmtree(source)
        settings = {
            "HANDRAIL_DATABASE": str(tmp_path / "data.db"),
            "HANDRAIL_HTTP__LISTEN": f"127.0.0.1:{unused_port()}",
        }
        assert re.findall(r"^ENV (\w+)=", dockerfile, re.MULTILINE) == list(settings)
        venv.environment |= settings
        (venv.home / "tasks.py").write_text("from handrail import App\napp = App()\n")
        with subprocess.Popen(
            json.loads(start), cwd=venv.home, env=venv.environment, stderr=subprocess.PIPE, text=True
        ) as serve:
            try:
                assert "Serving" in serve.stderr.readline()
                assert json.loads(venv.run(*json.loads(health)))["ok"]
            finally:
                serve.terminate()
        assert serve.returncode == 0
        with pytest.raises(AssertionError, match="ConnectionRefusedError"):
            venv.run(*json.loads(health))
