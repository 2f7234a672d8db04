import pytest

from handrail.adapters.messages import Move
from handrail.adapters.slack.manifest import SCOPES
from handrail.bot.access.people import People
from handrail.bot.cli.doctor.command import examine
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.moves import Moves
from handrail.bot.settings.load import load_settings
from handrail.bot.settings.task_files import load_tasks
from handrail.runtime.app import App
from handrail.runtime.base.clock import SystemClock
from handrail.storage.store import Store
from tests.support.agents import over_http
from tests.support.fakes import mcp_server
from tests.support.fakes.models import KEY, Call, FakeProvider, Refusal, Reply
from tests.support.fakes.odd_mcp_server import described
from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram
from tests.support.processes import Installation

REFUND = """
from pathlib import Path
from handrail import App

app = App()

def note(*words):
    with open(Path(__file__).with_name("calls.log"), "a") as calls:
        print(words[-1], file=calls)

@app.task("Refund")
async def refund(run):
    await run.observe("order", note, "read")
    await run.act("pay", note, "paid")
    await run.review("tell", "We paid", by="finance")
    await run.act("mail", note, "mailed")

@app.task("Broken")
async def broken(run):
    await run.step("divide", lambda: 1 / 0)
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "unused")  # so that sys.path is restored
    here = Installation(tmp_path)
    deploy(here, REFUND)
    return here


def deploy(here, source, **sections):
    """Under a name that cannot be imported, so that it is read afresh."""
    (here.folder / "my-tasks.py").write_text(source)
    here.configure(**sections)
    (settings := here.folder / "handrail.toml").write_text('tasks = ["my-tasks.py"]\n' + settings.read_text())


async def found(here, *levels, replay=False):
    findings = [each async for each in examine(here.folder / "handrail.toml", replay=replay)]
    return [each.text for each in findings if each.level in (levels or ("error", "warning"))]


def sections(fake, **more):
    roles = {"operator": [fake.person(1)], "finance": [fake.person(2), fake.person(3)]}
    return {fake.platform: fake.settings(), "roles": roles, "channels": {"operator": fake.group(1)}} | more


@pytest.mark.slow
async def test_slack(here):
    async with FakeSlack() as fake:
        deploy(here, REFUND, **sections(fake))
        assert await found(here) == await found(here, "warning") != []  # it has not said which scopes it has
        fake.scopes = list(SCOPES)
        assert await found(here) == []
        fake.scopes.remove("groups:read")
        [warning] = await found(here, "warning")
        assert "lacks groups:read" in warning and await found(here, "error") == []
        fake.scopes.remove("users:read")
        _, names, home = await found(here, "warning")
        assert "lacks users:read" in names and "display names" in names and "app_home_opened" in home
        assert await found(here, "error") == []
        fake.scopes.remove("files:read")
        fake.remove_chat(fake.group(1))
        deploy(here, REFUND, **sections(fake, slack=fake.settings() | {"app_token": "xapp-wrong"}))
        scope, token, channel = await found(here, "error")
        assert "lacks files:read" in scope and "refuses slack.app_token" in token and "/invite @handrail" in channel
        assert (fake.posts, fake.sockets) == ([], [])


@pytest.mark.slow
async def test_telegram(here):
    async with FakeTelegram() as fake:
        deploy(here, REFUND, **sections(fake))
        assert await found(here) == []
        fake.webhook, fake.says_privacy_is_on = {"url": "https://old.example.com/s3cret"}, True
        fake.remove_chat(fake.group(1))
        fake.remove_chat(fake.dm(2))
        webhook, group = await found(here, "error")
        assert "webhook at old.example.com, which" in webhook and "add the bot to that group" in group
        privacy, person = await found(here, "warning")
        assert "/setprivacy" in privacy and "press Start" in person
        assert fake.webhook and not fake.calls_to("getUpdates", "deleteWebhook", "sendMessage")
        fake.revoke_token()
        assert await found(here) == ["Telegram refuses telegram.token. Copy the bot's current token from @BotFather."]
        fake.fail(503, times=9, methods=["getMe"])
        assert await found(here, "error") == [] and "Could not check" in (await found(here))[0]


@pytest.mark.slow
async def test_a_support_desk_that_is_half_set_up(here):
    for_guests = REFUND.replace('"Broken"', '"Broken", guests=True')
    async with FakeTelegram() as fake:
        desk = sections(fake, guests={"platforms": ["telegram"]})
        for source, settings, expected in [
            (for_guests, desk, []),
            (REFUND, desk, ["guests can only ask for a person"]),
            (for_guests, sections(fake), ["No guest is let in to start broken"]),
            (for_guests.replace("True", 'True, started_by="finance"'), desk, ["Any guest may start broken"]),
            (for_guests, desk | {"guests": {"platforms": ["slack"]}}, ["names slack, which is not set up"]),
            (
                for_guests,
                desk | {"roles": {"finance": desk["roles"]["finance"]}, "channels": {}},
                ["no operator to answer a guest", "The operators have no channel"],
            ),
        ]:
            deploy(here, source, **settings)
            warnings = await found(here)
            assert len(warnings) == len(expected) and all(map(str.__contains__, warnings, expected)), warnings


@pytest.mark.parametrize(
    ("review", "finance", "level", "words"),
    [
        ('by="finance"', 0, "error", "needs 1 in finance to answer or approve, and there are 0"),
        ('"finance", 2', 1, "error", "needs 2 in finance"),
        ('by="finance"', 1, "warning", "if someone in finance starts it"),
        ('by="operator"', 0, "error", "if someone in operator starts it"),
        ("by=role()", 1, "warning", "its role is computed"),
    ],
)
async def test_a_review_that_nobody_could_approve(here, review, finance, level, words):
    async with FakeTelegram() as fake:
        roles = {"operator": [fake.person(1)], "finance": [fake.person(2)] * finance}
        deploy(here, REFUND.replace('by="finance"', review), **sections(fake, roles=roles))
        [finding] = await found(here, level)
        assert words in finding


async def test_a_broken_task_file_and_database_are_both_named(here):
    deploy(here, "1 / 0")
    (here.folder / "handrail.db").write_text("not a database" * 100)
    tasks, database = await found(here, "error")
    assert "line 1: ZeroDivisionError" in tasks and "not a database" in database


async def test_the_model_and_its_servers(here, tmp_path):
    async with FakeProvider("ok") as provider, over_http(mcp_server.shop_server(tmp_path / "ledger")) as url:
        servers = {"agent.mcp.shop": {"url": url, "writes": ["loook"]}, "agent.mcp.git": {"command": "./absent"}}
        deploy(here, REFUND, agent=provider.settings(), **servers)
        assert any("answers" in text for text in await found(here, "ok"))
        provider.faults = [Refusal(401, "authentication_error", f"Bad key {KEY}")]
        key, name, server = await found(here, "error")
    assert "Correct agent.api_key" in key and KEY not in key
    assert "Did you mean look?" in name and "under [agent.mcp.git]" in server


@pytest.mark.slow
async def test_the_model_is_sent_the_real_tools_and_what_it_needs_is_named(here, tmp_path):
    async def finding(level):
        return next(text for text in await found(here, level) if text.startswith("local:8b"))

    async with FakeProvider("ok") as provider:
        servers = {f"agent.mcp.{name}": {"command": described(tmp_path, name, {"orders.look": {}})} for name in "ab"}
        deploy(here, REFUND, agent=provider.settings(), **servers)
        assert "The model local:8b answers, and takes all 4 tools." in await found(here, "ok")
        assert provider.asked[0].tools.keys() > {"start_refund", "a_orders_look", "b_orders_look"}
        provider.faults = [Refusal(400, "invalid_request_error", "It does not support tools")] * 2
        assert "refuses the tools" in await finding("error")
        provider.script = ["Hm.</think>ok"]
        assert 'thinking_tags = ["", "</think>"]' in await finding("warning")
        merged = Reply(calls=[Call("start_refund", index=0)] * 2, reason="tool_calls")
        for reply, provider.streams in (merged, True), (Reply("ok", reason=None, has_usage=False), True), ("ok", False):
            provider.script = [reply]
            assert "Set stream = false" in await finding("error")


@pytest.mark.parametrize(
    ("was", "now", "level", "words"),
    [
        ('"mailed"', '"mailed again"', "ok", "2 of 2 unfinished runs replay"),
        ('act("pay"', 'act("pay back"', "error", "The action “pay” is on record, and the task no longer asks for it"),
        ('"paid"', '"paid twice"', "error", "“pay” was recorded with other arguments"),
        ("def refund", "def repay", "error", "The task refund is not in this service's code"),
        ("    await run.review", "    {}['x']\n    await run.review", "error", "R1 (refund, waiting): KeyError"),
        (
            '    await run.act("pay"',
            '    await run.now()\n    await run.act("pay"',
            "warning",
            "still comes to its action",
        ),
        ("We paid", "We have paid", "warning", "the review tell has changed, so it will be asked again"),
        ('"Refund")', '"Refund", version=2)', "warning", "until an operator accepts"),
    ],
)
async def test_a_replay_beside_a_service_finds_what_a_deploy_would_break_and_does_nothing(here, was, now, level, words):
    settings, app = load_settings(here.folder / "handrail.toml"), App()
    app._tasks = load_tasks(settings)
    async with app.open(settings.records.path) as runtime:
        before = [await runtime.wait(await runtime.start(task)) for task in ("refund", "broken")]
        deploy(here, REFUND.replace(was, now))
        assert words in " ".join(await found(here, level, replay=True))
        assert [await runtime.status(run) for run in ("R1", "R2")] == before
    assert here.calls() == ["read", "read", "paid"]


@pytest.mark.parametrize(
    ("saved", "advice"),
    [
        ('database = "data\\new.db"', "Write a path with /"),
        ('[slack]\nbot_token = "xapp-1"\napp_token = "xoxb-1"', "Swap them"),
        ('[roles]\noperater = ["telegram:1"]', "and not operator"),
        ("[retention]\nruns_days = true", "a number of days"),
    ],
)
async def test_a_slip_that_is_valid_toml_is_named(here, saved, advice):
    (here.folder / "handrail.toml").write_text(saved)
    assert advice in " ".join(await found(here))


@pytest.mark.parametrize(
    ("line", "finding"),
    [
        ('run.review("ok", 40)', "run.review() is never awaited"),
        ('receipt = run.act("pay", note, "paid")', "run.act() is never awaited"),
        ('asyncio.create_task(run.ask("ok", "Pay?"))', "run.ask() is never awaited"),
        ("helper(run)", "helper() is never awaited"),
        ('run.resource("till")', "Write `async with` before it"),
        ('await asyncio.wait_for(run.wait_for("ci"), 60)', "Use expires= instead"),
        ('await asyncio.gather(run.step("a", note), helper(run))', ""),
        ('asyncio.create_task(run.step("a", note))', ""),
    ],
)
async def test_a_missing_await_is_found_with_its_line(here, line, finding):
    task = f'async def helper(run):\n    pass\n@app.task("Hurried")\nasync def hurried(run):\n    {line}'
    deploy(here, source := f"import asyncio\n{REFUND}\n{task}")
    about_it = [text for text in await found(here) if "my-tasks.py" in text]
    assert [finding in text and f"line {len(source.splitlines())}:" in text for text in about_it] == [True] * bool(
        finding
    )


async def test_a_channel_that_has_moved_is_checked_under_its_new_id(here):
    async with FakeTelegram() as fake:
        deploy(here, REFUND, **sections(fake, channels={"operator": fake.group(1), "finance": f"{fake.group(3)}/45"}))
        fake.migrate(fake.group(1), new := fake.group(2))
        assert await found(here) == [f"{fake.group(1)} has a new id. Change it to {new}."]
        async with Store.open(load_settings(here.folder / "handrail.toml").records) as store:
            moves = Moves(store, SystemClock(), Audiences(People({}), "en", ""), {})
            await moves.follow(Move(fake.group(1), new, keeps_messages=False))
        [warning] = await found(here)
        assert warning.endswith(f'its posts go there. Change channels.operator in the settings to "{new}".')
