import inspect
import re
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path
from zipfile import ZipFile

import pytest
import typer
import yaml

from handrail import Run, Runtime
from handrail.bot.cli.commands import cli
from handrail.bot.settings.load import load_settings
from handrail.testing import Chat
from tests.support import ROOT
from tests.support.processes import kill_9

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
async def test_the_readmes_task_works(here):
    (here.folder / "tasks.py").write_text(blocks("README.md", "python")[0])
    (here.folder / "notes").mkdir()
    (here.folder / "notes" / "a.txt").write_text("a")
    assert "needs an answer" in (await here.run("chat", typed="run archive\nnotes\n#1\n")).out
    assert "Verified: check" in (await here.run("chat", typed="december")).out
    with ZipFile(here.folder / "december.zip") as archive:
        assert archive.read("a.txt") == b"a"


def typed_in(transcript):
    return "".join(re.findall(r"^> (.*\n)", transcript, re.MULTILINE))


def stable_lines(output):
    """The lines of a transcript, without what differs from one try to the next: names, ids and times."""
    varying = r"terminal:[^\s+]+|kill -9 \d+|[0-9a-f]{8}[0-9a-f-]*|[\d-]{5} [\d:]{8}|(?<=Waiting).*|(?<=took )\d.*"
    return {re.sub(varying, "_", line) for line in output.splitlines()} - {"", "…"}


async def crash_while_paying(here, typed):
    chat = await here.spawn("chat")
    chat.stdin.write(typed.encode())
    shown = b""
    while not (b"The bank has paid" in shown and "👍".encode() in shown):  # they come in either order
        shown += await chat.stdout.readuntil(b"\n")
    await kill_9(chat)
    return shown.decode()


@pytest.mark.slow
async def test_the_tutorial_pays_once_and_shows_what_it_says(here):
    bank, tasks = blocks("docs/tutorial.md", "python")
    start, ask, approve, restart, history, blocked, resolve = blocks("docs/tutorial.md", "text")
    (here.folder / "bank.py").write_text(bank)
    (here.folder / "tasks.py").write_text(tasks)
    ledger = here.folder / "ledger.txt"

    shown = await crash_while_paying(here, typed_in(start + ask + approve))
    assert stable_lines(start + ask + approve) <= stable_lines(shown)
    shown = (await here.run("chat")).out + (await here.run("chat", typed=typed_in(history))).out
    assert stable_lines(restart + history) <= stable_lines(shown)
    assert re.fullmatch(r"PAY-1 1001 40 \S+\n", ledger.read_text())

    (here.folder / "tasks.py").write_text(tasks.replace(", check=find_payment", ""))
    await crash_while_paying(here, "run refund order=1002 amount=25\nas finance\n#1\n")
    shown = (await here.run("chat")).out + (await here.run("chat", typed=typed_in(resolve))).out
    assert stable_lines(blocked + resolve) <= stable_lines(shown)
    assert re.fullmatch(r"PAY-1 1001 40 \S+\nPAY-2 1002 25 \S+\n", ledger.read_text())


@pytest.mark.slow
def test_the_manuals_program_prints_what_it_says(tmp_path):
    [program] = blocks("docs/embedding.md", "python")
    (tmp_path / "program.py").write_text(program)
    printed = subprocess.check_output([sys.executable, "program.py"], cwd=tmp_path, text=True)
    assert printed.splitlines() == re.findall(r"print\(.*  # (.*)", program) != []


def example(page):
    names = {}
    exec(blocks(page, "python")[0], names)
    return names


async def test_the_manuals_first_task_asks_and_verifies():
    async with Chat(example("docs/tasks.md")["app"]) as chat:
        await chat.say("run warm_cache 2")
        *_, result = await chat.press("shop")
    assert "Warmed shop" in result.text and "Verified: warm" in result.text


async def test_the_references_task_works():
    async with Chat(example("docs/api.md")["app"]) as chat:
        *_, result = await chat.say("run write name=a.txt")
    assert "Wrote 5 bytes" in result.text and "Verified: saved" in result.text


@pytest.mark.parametrize("documented", [Run, Runtime, Chat])
def test_the_reference_has_every_public_method_with_its_parameters(documented):
    reference = (ROOT / "docs/api.md").read_text()
    section = "handrail.testing" if documented is Chat else documented.__name__
    text = reference.partition(f"\n## {section}\n")[2].partition("\n## ")[0]
    for name, method in inspect.getmembers(documented, inspect.isfunction):
        if not name.startswith("_"):
            listed = re.search(rf"`(?:await )?{name}\(([^`]*)\)`", text)
            assert listed, f"docs/api.md does not list {documented.__name__}.{name}"
            assert set(re.findall(r"(\w+)=", listed[1])) <= set(inspect.signature(method).parameters), name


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
        assert (await chat.status()).result == "Hello"


async def test_the_manuals_refund_is_paid_and_listed_as_it_was_edited():
    exec(blocks("docs/reviews.md", "python")[1], names := {})
    async with Chat(names["app"], roles={"finance": ["fay"]}) as chat:
        await chat.say("run refund order=7 amount=400")
        await chat.say("edit R1 amount to 40", person="fay")
        await chat.press("Approve", person="fay")
        status = await chat.status()
    assert (status.goal, status.result) == ("Refund 40 on order 7", "Paid 40 on order 7")


async def test_the_manuals_order_is_shipped_once_it_is_paid():
    async with Chat(example("docs/events.md")["app"]) as chat:
        await chat.say("run ship order=1001")
        await chat.runtime.publish("paid", 1001, {"data": {"object": {"amount_total": 4000}}})
        assert "Order 1001 is paid: 4000 cents" in (await chat.settle())[-1].text


async def test_the_manuals_test_passes():
    names = example("docs/testing.md")
    await names["test_a_crash_never_sends_it_twice"]()
    assert len(names["sent"]) == 1


async def test_the_manuals_test_of_a_guests_side_passes():
    exec(blocks("docs/testing.md", "python")[1], names := {})
    await names["test_the_customer_never_reads_the_risk"]()


@pytest.mark.slow
async def test_the_support_desks_transcript_is_what_each_side_is_shown_in_that_order(here):
    (here.folder / "tasks.py").write_text(blocks("docs/guests.md", "python")[0])
    [transcript] = blocks("docs/guests.md", "text")
    printed = (await here.run("chat", typed=typed_in(transcript))).out
    for side in (r"^┃.*", r"^[^┃…\n].*"):  # The two chats' posts may come in either order.
        lines = iter(re.findall(side, re.sub(r"terminal:[^\s+]+", "terminal:you", printed), re.MULTILINE))
        for line in re.findall(side, transcript, re.MULTILINE):
            assert line in lines, line
    assert printed.count("┃ Customer sees\n┃ R1") == 3


def test_every_example_of_settings_loads(tmp_path, monkeypatch):
    for name in ("CI_TOKEN", "DASHBOARD_TOKEN", "DATABASE_PASSWORD", "GITHUB_WEBHOOK_SECRET", "STRIPE_WEBHOOK_SECRET"):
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
    assert "found by looking it up → RF-1" in result.text and "Verified: refunded" in result.text


async def test_the_manuals_schedule_posts_its_first_result_and_no_more():
    async with Chat(example("docs/schedules.md")["app"]) as chat:
        [result] = await chat.advance(7 * 86_400)
        assert "Check the disk" in result.text and len(await chat.runtime.runs()) == 5


def links_in(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    explicit = re.findall(r'<a id="([\w-]+)">', page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings] + explicit


def test_every_link_leads_to_a_page_and_a_heading():
    for page in PAGES:
        for link in links_in(page):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors_in(target), f"{page.name}: {link}"


def test_every_source_file_that_the_manual_names_exists():
    pattern = r"`((?:adapters|bot|runtime|storage|tests)/[\w/.]*)`"
    named = {path for page in PAGES for path in re.findall(pattern, page.read_text())}
    assert len(named) > 50 and not {path for path in named if not (ROOT / path).exists()}


@pytest.mark.parametrize("index", ["README.md", "docs/README.md"])
def test_the_readme_and_the_index_link_to_every_page(index):
    linked = {Path(link).name for link in links_in(ROOT / index)}
    assert {page.name for page in PAGES} - {"README.md"} <= linked


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/forms.md"])
async def test_the_first_transcript_is_what_the_demo_prints_in_that_order(here, page):
    transcript = blocks(page, "text")[0]
    printed = iter((await here.run("demo", typed=typed_in(transcript))).out.splitlines())
    for line in transcript.splitlines():
        assert line in ("", "…") or line in printed, line


async def test_the_manuals_field_has_a_label():
    async with Chat(example("docs/forms.md")["app"]) as chat:
        assert "Tip?\nIn euros." in (await chat.say("run tip"))[0].text


async def test_the_manuals_release_rolls_back_and_shows_what_it_says():
    names = example("docs/rollback.md")
    async with Chat(names["app"], roles={"member": ["bob"], "reviewer": ["fay"]}) as chat:
        await chat.say("run release version=v2-broken", person="bob")
        await chat.press("Approve", person="fay")
        assert set(names["serving"].values()) == {"v2-broken"}
        *_, ending = await chat.advance(30)
    assert ending.text.startswith(blocks("docs/rollback.md", "text")[0])
    assert set(names["serving"].values()) == {"v1"}
