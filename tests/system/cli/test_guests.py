"""Playing a guest in `handrail demo` and `handrail chat`."""

import re
import shutil

import pytest

from handrail.bot.access.people import local_person
from tests.bot.demo.test_languages import NOT_PROSE

pytestmark = pytest.mark.slow

TASKS = """
from handrail import App

app = App()

@app.task("Track {order}", guests=%s)
async def track(run, order: int):
    await run.review("look", "Fine?", by=%r)
    return "On its way."
"""


def last_hints(printed):
    return re.sub("(?m)^  ", "", re.findall(r"(?m)(?:^  \S.*\n)+", printed)[-1])


def customers_messages(printed):
    return re.findall(r"(?m)^┃ (.*)\n((?:┃.*\n)+)", printed)


@pytest.mark.parametrize(
    ("language", "switch", "new", "result"),
    [("en", "as guest", "Customer sees", "refunded 120.00"), ("zh", "扮演顾客", "顾客看到的", "已退款 120.00")],
)
async def test_the_demos_hints_lead_through_a_whole_case(here, monkeypatch, language, switch, new, result):
    monkeypatch.setenv("HANDRAIL_LANGUAGE", language)
    typed = f"{switch}\n"
    for _ in ("the customer's hints", "the operator's"):
        typed += last_hints((await here.run("demo", typed=typed)).out)
        shutil.rmtree(here.folder / ".handrail-demo")
    printed = (await here.run("demo", typed=typed)).out.partition(f"> {switch}")[2]

    note, reply = (line.split(maxsplit=2)[2] for line in typed.splitlines()[-3:-1])
    seen = customers_messages(printed)
    from_the_bot = [text for heading, text in seen if heading == new and reply not in text]
    assert len(from_the_bot) == 3 and result in from_the_bot[-1]
    assert str(seen).count(reply) == 1 and note not in str(seen) and "terminal:" not in str(seen)
    assert re.search(r"──\n(.*\n)?📎 .*\.svg", printed), "the photo reaches the staff"
    if language == "zh":
        prose = re.sub(rf"terminal:\S+|{NOT_PROSE}|\S+\.svg", "", printed)
        assert set(re.findall("[A-Za-z]{2,}", prose)) <= {"support", "text"}  # The names of the task and its input.

    [run] = await here.json("runs", "--config", write_demo_settings(here))
    assert (run["by_guest"], run["state"]) == (True, "completed")


def write_demo_settings(here):
    (here.folder / "demo.toml").write_text('database = ".handrail-demo/handrail.db"')
    return "demo.toml"


async def test_a_task_for_guests_can_be_tried_with_no_settings_and_each_side_has_its_own_buttons(here):
    (here.folder / "tasks.py").write_text(TASKS % (True, "finance"))
    typed = "as guest\nrun track 7\nattach no/such.png\nas guest 2\n#1\nstatus R1\nas finance\n#1\n"
    typed += f"as operator\nblock R1\nunblock {local_person()}+guest\n"
    printed = (await here.run("chat", typed=typed)).out
    seen = customers_messages(printed)
    assert "There is no file no/such.png" in printed and "There is no button to press yet" in printed
    assert ["no request with that number" in text for heading, text in seen if "2" in heading] == [True]
    assert "On its way." in str(seen) and "Fine?" in printed and "Fine?" not in str(seen)
    assert "Unblocked" in printed
    assert "Started by a guest" in (await here.run("status")).out and "a guest's" in (await here.run("runs")).out


async def test_a_role_named_guest_is_still_a_role(here):
    (here.folder / "tasks.py").write_text(TASKS % (False, "guest"))
    printed = (await here.run("chat", typed="run track 7\nas guest\n#1\n")).out
    assert "+guest, who holds that role alone" in printed and "On its way." in printed and "┃" not in printed
