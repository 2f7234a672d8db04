import subprocess
import sys

import pytest

from handrail import App, Run
from handrail.bot.assistant.models import open_model
from handrail.bot.assistant.task import Assistant
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.load import load_settings
from handrail.bot.settings.schema import Agent
from handrail.runtime.app import tasks_of


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "handrail.toml").write_text(f'[agent]\nmodel = "openai:gpt-5"\n{text}')
        return load_settings(tmp_path / "handrail.toml")

    return load


@pytest.mark.parametrize(
    "command",
    [
        """command = 'uvx server --root "my repo"'""",
        'command = ["uvx", "server", "--root", "my repo"]',
        'command = "uvx"\nargs = ["server", "--root", "my repo"]',
    ],
)
def test_a_servers_command_as_people_write_it(load, command):
    server = load(f"[agent.mcp.git]\n{command}").agent.mcp["git"]
    assert [*server.command, *server.args] == ["uvx", "server", "--root", "my repo"]


def test_secrets_may_come_from_the_environment_and_are_kept_from_the_log(load, monkeypatch):
    monkeypatch.setenv("GH", "ghp_0123456789")
    monkeypatch.setenv("HANDRAIL_AGENT__API_KEY", "sk-9876543210")
    headers = 'headers = { Authorization = "Bearer ${GH}", Accept = "application/json" }'
    settings = load(f'[agent.mcp.hub]\nurl = "https://me:hunter22@example.com/mcp"\n{headers}')
    assert sorted(settings.secrets()) == ["ghp_0123456789", "hunter22", "sk-9876543210"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("turns = 0", "agent.turns"),
        ("modle = 1", "Did you mean agent.model?"),
        ("[agent.mcp.git]", "give either the command that starts the server, or its url"),
        ('[agent.mcp.git]\ncomand = "x"', "Did you mean agent.mcp.git.command?"),
        ('[agent.mcp.git]\ncommand = "x"\nturns = 5', "Move it up, to just below [agent]"),
        ('[agent.mcp.git]\ncommand = "x"\nreads = "a"\nwrites = "a"', "a is in both reads and writes"),
        ('[agent.mcp.git]\ncommand = "x"\nenv = { A = "${NOT_SET_HERE}" }', "the environment has no NOT_SET_HERE"),
    ],
)
def test_a_mistake_in_the_section_is_named(load, text, complaint):
    with pytest.raises(SetupError) as raised:
        load(text)
    assert complaint in str(raised.value)


@pytest.mark.parametrize(("model", "complaint"), [("gpt-5", "provider:model"), ("anthropic:x", "ANTHROPIC_API_KEY")])
@pytest.mark.slow
def test_a_model_that_cannot_be_used_is_refused_with_the_fix(monkeypatch, model, complaint):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    with pytest.raises(SetupError, match=complaint):
        open_model(Agent(model=model))


@pytest.mark.parametrize(
    ("profile", "complaint"),
    [({"thinking_tag": []}, "Did you mean thinking_tags?"), ({"thinking_tags": "</think>"}, "thinking_tags cannot be")],
)
def test_a_mistake_in_the_profile_is_named(profile, complaint):
    with pytest.raises(SetupError, match=complaint):
        open_model(Agent(model="qwen3", base_url="http://127.0.0.1:11434/v1", profile=profile))


@pytest.mark.parametrize("name", ["mistral:7b", "openai:mistral:7b"])
def test_openais_key_is_not_sent_to_another_server(monkeypatch, name):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-only")
    model = open_model(Agent(model=name, base_url="http://127.0.0.1:11434/v1"))
    assert (type(model).__name__, model.model_name, model.client.api_key) == ("OpenAIChatModel", "mistral:7b", "none")


def test_only_one_task_can_take_free_text(load):
    app = App()

    async def first(run: Run, text: str): ...
    async def second(run: Run, text: str): ...
    async def numeric(run: Run, count: int): ...

    with pytest.raises(TypeError, match="given only the message"):
        app.task("N", default=True)(numeric)
    app.task("1", default=True)(first)
    with pytest.raises(ValueError, match="first and second"):
        app.task("2", default=True)(second)
    with pytest.raises(SetupError, match=r"Both \[agent\] and the task first"):
        Assistant(settings := load(""), settings.agent, tasks_of(app))


@pytest.mark.slow
def test_the_core_imports_none_of_the_extra():
    program = (
        "import sys, handrail, handrail.testing, handrail.bot.cli, handrail.bot.service.process\n"
        "print(*{'pydantic_ai', 'mcp', 'fastmcp', 'openai', 'anthropic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"


def test_the_libraries_version_checks_are_off():
    import fastmcp
    from pydantic_ai import _version_check

    import handrail.runtime.agents.servers  # noqa: F401

    assert (_version_check.version_check_enabled(), fastmcp.settings.check_for_updates) == (False, "off")
