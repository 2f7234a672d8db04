import shlex
import subprocess
import sys
import tomllib
from importlib.metadata import PackageNotFoundError

import pytest
from packaging.requirements import Requirement

from handrail.bot.assistant.task import Assistant
from handrail.bot.service.temporal import temporal_client
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Agent, Settings, Temporal
from handrail.runtime.base import extras
from handrail.runtime.base.extras import install_command
from handrail.storage.database import database_at
from handrail.storage.errors import StorageError
from tests.support import ROOT

DECLARED = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.fixture(autouse=True)
def has_pip(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: True)


@pytest.mark.parametrize("extra", ["agent", "cluster"])
def test_it_installs_what_pyproject_declares_for_this_interpreter(extra, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my apps/bin/python")
    words = shlex.split(install_command(extra))
    assert words[:4] == ["/my apps/bin/python", "-m", "pip", "install"]
    assert set(map(Requirement, words[4:])) == set(map(Requirement, DECLARED[extra]))


def test_a_checkout_that_was_never_installed_is_named_by_its_path(monkeypatch):
    def not_installed(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr(extras, "requires", not_installed)
    assert shlex.split(install_command("agent"))[-2:] == ["-e", f"{ROOT.resolve()}[agent]"]


@pytest.mark.parametrize(
    ("uv", "start"), [("/bin/uv", "uv pip install --python py '"), (None, "py -m ensurepip && py -m pip install '")]
)
def test_an_environment_without_pip(monkeypatch, uv, start):
    monkeypatch.setattr(sys, "executable", "py")
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    monkeypatch.setattr(extras, "which", lambda name: uv)
    assert install_command("agent").startswith(start)


def test_the_settings_that_need_an_extra_quote_the_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "handrail.runtime.agents", None)
    monkeypatch.setitem(sys.modules, "temporalio.client", None)
    with pytest.raises(SetupError) as agent:
        Assistant(Settings(), Agent(model="test"), {}).require_model()
    with pytest.raises(SetupError) as cluster:
        temporal_client(Temporal(), tmp_path)
    assert str(agent.value).endswith(install_command("agent"))
    assert str(cluster.value).endswith(install_command("cluster"))


def test_running_an_agent_without_the_extra_quotes_the_command():
    program = "import sys; sys.modules['pydantic_ai'] = None; import handrail.runtime.agents"
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "Agents need an extra" in error and "pydantic-ai-slim[" in error


def test_the_driver_that_storage_names_is_the_one_that_pyproject_declares(monkeypatch):
    """Storage is below the runtime, so it cannot call `install_command`."""
    monkeypatch.setitem(sys.modules, "handrail.storage.postgres.database", None)
    with pytest.raises(StorageError) as error:
        database_at("postgresql:///unused")
    assert shlex.split(str(error.value).partition("pip install")[2])[0] in DECLARED["cluster"]
