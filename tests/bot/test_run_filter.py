"""Searching from the command line and through the API."""

import asyncio
import json
from datetime import datetime

import pytest
from typer.testing import CliRunner

from handrail import Run
from handrail.bot.cli.commands import cli
from handrail.bot.run_filter import BadFilter, read_filter
from handrail.bot.settings.errors import SetupError
from handrail.testing import ManualClock
from tests.support.chats import MEMBER

DAY = 86_400


def at(text):
    return datetime.fromisoformat(text).timestamp()


def span(since="", until="", zone="Asia/Shanghai"):
    wanted = read_filter("", [], [], since, until, now=at("2026-03-01T20:00Z"), zone=zone)
    return wanted.since, wanted.until


def test_days_and_times_are_those_of_the_time_zone_and_the_last_day_is_included():
    assert span("today", "Today") == (at("2026-03-01T16:00Z"), at("2026-03-02T16:00Z"))
    assert span("yesterday") == span("２０２６/3/1") == span("20260301") == (at("2026-02-28T16:00Z"), None)
    assert span("2026-03-08", "2026-03-08", "America/New_York") == (at("2026-03-08T05:00Z"), at("2026-03-09T04:00Z"))
    same = ["2h", "120 min", "2026-03-02 02:00", "2026-03-01T18:00z", "2026-03-01T19:00:00 01:00", "1772388000"]
    assert {span(until=text) for text in same} == {(None, at("2026-03-01T18:00Z"))}


@pytest.mark.parametrize("until", ["soon", "7", "2026-02-30", "9999-12-31", "-2h", "nan", "2026-02-28"])
def test_a_time_that_cannot_be_meant_is_refused(until):
    with pytest.raises(BadFilter, match="Give a") as refused:
        span("2026-03-01", until)
    assert refused.value.part == "until"


async def test_the_command_line_searches_and_filters(app, database, tmp_path):
    @app.task("Refund {order}")
    async def refund(run: Run, order: str) -> None:
        assert order != "ORD-3"
        await run.act("pay", lambda _: {"id": f"re_88{order[-1]}"})

    async def runs(*arguments):
        invoked = ["runs", "--config", str(config), *arguments]
        return (await asyncio.to_thread(CliRunner().invoke, cli, invoked, catch_exceptions=False)).stdout

    async def ids(*arguments):
        return [run["id"] for run in json.loads(await runs("--json", *arguments))]

    (config := tmp_path / "handrail.toml").write_text(f'database = "{database}"\ntimezone = "Asia/Shanghai"')
    async with app.open(database, clock=(clock := ManualClock(at("2025-03-01T20:00Z")))) as runtime:
        for number in (1, 2, 3):
            await runtime.wait(await runtime.start("refund", {"order": f"ORD-{number}"}))
            clock.advance(DAY)
    assert await ids("--search", "refunds re_882") == ["R2"]
    assert await ids("--state", "failed,held", "--task", "refund", "--task", "deploy") == ["R3"]
    assert await ids("--since", "2025-03-03") == ["R3", "R2"]
    assert await ids("--until", "2025-03-03", "--limit", "1") == ["R2"]
    assert "No run matches" in await runs("--task", "deploy")
    with pytest.raises(SetupError, match="--state: there is no such state. Give one of: queued"):
        await runs("--state", "broken")


async def test_the_api_searches_only_the_runs_that_the_token_may_see(app, api):
    async def ids(query, token="ci"):
        return [run["id"] for run in (await api.get(f"/runs?{query}", token))["runs"]]

    await api.start(goal="部署 v2.3.1")
    await api.report("evidence", name="release", value={"tag": "rel_77"})
    await api.report("done")
    api.chat.clock.advance(60)
    await api.start(goal="部署 v2.4.0")
    await api.post("/reports", {"goal": "部署 v2.3.1"} | {"for": api.chat.fake.person(MEMBER)}, token="other")
    assert (await ids("q=部署"), await ids("q=2.3.1", "admin")) == (["R2", "R1"], ["R3", "R1"])
    assert await ids("q=rel_77&state=completed") == await ids("until=30s") == await ids("q=部署&before=2") == ["R1"]
    assert (await ids("since=30s"), await ids("q=rel_77", "other"), await ids("task=ship")) == (["R2"], [], [])
    for query, cause in {"since=soon": "since: it is no date", f"q={'x' * 201}": "at most 200"}.items():
        refusal = await api.get(f"/runs?{query}")
        assert refusal["http"] == 422 and cause in refusal["message"]
    described = (await api.get("/openapi.json"))["paths"]["/v1/runs"]["get"]["parameters"]
    assert {"q", "state", "task", "since", "until"} < {parameter["name"] for parameter in described}
