import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from handrail.bot.service.settings_file import load_settings
from handrail.testing import Chat

ROOT = Path(__file__).parents[2]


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
    for name in ("CI_TOKEN", "DASHBOARD_TOKEN"):
        monkeypatch.setenv(name, name.lower())
    examples = [block for page in ["README.md", *ROOT.glob("docs/*.md")] for block in blocks(page, "toml")]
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
