import re
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path
from zipfile import ZipFile

import typer
import yaml

from handrail.bot.cli.commands import cli
from handrail.bot.settings.load import load_settings
from handrail.testing import Chat
from tests.support import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


async def test_the_readmes_task_works(here):
    (here.folder / "tasks.py").write_text(blocks("README.md", "python")[0])
    (here.folder / "notes").mkdir()
    (here.folder / "notes" / "a.txt").write_text("a")
    assert "needs an answer" in (await here.run("chat", typed="run archive folder=notes")).out
    assert "Verified: check" in (await here.run("chat", typed="december")).out
    with ZipFile(here.folder / "december.zip") as archive:
        assert archive.read("a.txt") == b"a"


def test_the_manuals_program_prints_what_it_says(tmp_path):
    [program] = blocks("docs/tasks.md", "python")
    (tmp_path / "program.py").write_text(program)
    printed = subprocess.check_output([sys.executable, "program.py"], cwd=tmp_path, text=True)
    assert printed.splitlines() == re.findall(r"print\(.*  # (.*)", program) != []


def example(page):
    names = {}
    exec(blocks(page, "python")[0], names)
    return names


async def test_the_manuals_refund_is_paid_once_though_its_answer_is_lost():
    async with Chat(example("docs/actions.md")["app"]) as chat:
        *_, result = await chat.say("run refund number=7 amount=40")
    assert "Refunded, receipt RF-1" in result.text and "Verified: confirm" in result.text


async def test_the_manuals_review_takes_a_round_of_changes():
    async with Chat(example("docs/reviews.md")["app"], roles={"editor": ["ed"]}) as chat:
        await chat.say("run announce text=Hi")
        await chat.say("changes R1 longer", person="ed")
        await chat.say("answer Hello")
        await chat.press("Approve", person="ed")
        assert (await chat.status()).result == "Hello (approved by test:ed)"


async def test_the_manuals_test_passes():
    names = example("docs/testing.md")
    await names["test_a_crash_never_sends_it_twice"]()
    assert len(names["sent"]) == 1


def test_every_example_of_settings_loads(tmp_path, monkeypatch):
    for name in ("CI_TOKEN", "DASHBOARD_TOKEN", "DATABASE_PASSWORD"):
        monkeypatch.setenv(name, name.lower())
    examples = [block for page in PAGES for block in blocks(page, "toml")]
    for example in examples:
        (tmp_path / "handrail.toml").write_text(example)
        assert load_settings(tmp_path / "handrail.toml").model_fields_set
    assert len(examples) >= 6


async def test_the_manuals_agent_refunds_once_though_it_crashes():
    names = example("docs/agents.md")
    async with Chat(names["app"], roles={"finance": ["fay"]}) as chat:
        await chat.say("run handle complaint=broken")
        chat.crash_after("support/refund")
        *_, result = await chat.press("Approve", person="fay")
    assert "found by its look-up → RF-1" in result.text and "Verified: refunded" in result.text


async def test_the_manuals_schedule_posts_its_first_result_and_no_more():
    async with Chat(example("docs/schedules.md")["app"]) as chat:
        [result] = await chat.advance(7 * 86_400)
        assert "Check the disk" in result.text and len(await chat.runtime.runs()) == 5


def test_every_link_leads_to_a_page_and_a_heading():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())]
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), f"{page.name}: {link}"
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (page, link)
    assert {page.name for page in PAGES[1:]} <= {Path(link).name for page, link in links if page == PAGES[0]}


def test_every_command_and_flag_that_the_manual_names_exists():
    named = [line for page in PAGES for line in re.findall(r"(?:^|`)handrail ([a-z][^`#\n]*)", page.read_text(), re.M)]
    for line in named:
        command, words = typer.main.get_command(cli), line.partition(" -- ")[0].rstrip("…").split()
        while hasattr(command, "commands") and words:
            command = command.commands[words.pop(0)]
        flags = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        assert set(re.findall(r"--[a-z-]+", " ".join(words))) <= flags | {"--help"}, line
    assert len(named) > 30


def test_the_unit_and_the_compose_file_start_the_service_as_it_is(monkeypatch, tmp_path):
    unit = ConfigParser()
    unit.read_string(blocks("docs/operating.md", "ini")[0])
    assert unit["Service"]["ExecStart"].endswith("/handrail serve")
    service = yaml.safe_load(blocks("docs/operating.md", "yaml")[0])["services"]["handrail"]
    image = (ROOT / "Dockerfile").read_text()
    assert all(re.search(f"(WORKDIR|VOLUME) {volume.split(':')[1]}\n", image) for volume in service["volumes"])
    assert f"EXPOSE {service['ports'][0].rpartition(':')[2]}" in image
    monkeypatch.chdir(tmp_path)
    for name, value in service["environment"].items():
        monkeypatch.setenv(name, value)
    assert load_settings(None).log.format == "json"


def test_the_clusters_compose_file_gives_each_role_settings_that_load(monkeypatch, tmp_path):
    services = yaml.safe_load(blocks("docs/cluster.md", "yaml")[0])["services"]
    monkeypatch.chdir(tmp_path)
    for role in ("gateway", "worker"):
        for name, value in (services[role]["environment"] | {"DATABASE_PASSWORD": "s3cret"}).items():
            monkeypatch.setenv(name, value)
        settings = load_settings(None)
        assert services[role]["command"] == f"handrail serve --role {role}" and "s3cret" in settings.secrets()
        assert (str(settings.records), settings.temporal.address) == ("postgresql://postgres/handrail", "temporal:7233")
