import asyncio
import signal

import aiohttp
import pytest

from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram
from tests.support.processes import logged, until
from tests.support.servers import free_port

pytestmark = pytest.mark.cluster
SPEAKS = "now answers and posts"


@pytest.fixture
async def platforms(machines):
    async with FakeSlack() as slack, FakeTelegram() as telegram:
        roles = {"member": [slack.person(1), telegram.person(1)], "reviewer": [slack.person(2)]}
        machines.configure(slack=slack.settings(), telegram=telegram.settings(), roles=roles)
        yield slack, telegram


def texts(fake, containing):
    return [post.text for post in fake.posts if containing in post.text]


async def health(port):
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}/healthz") as response:
        return " ".join((await response.json())["problems"])


async def test_a_message_acts_once_and_notices_keep_their_order(machines, desk, platforms):
    slack, telegram = platforms
    await machines.start("gateway")
    await slack.until(lambda: len(slack.sockets) == 1)
    await slack.acknowledged(said := await slack.say("run lines count=6"))
    await machines.start("gateway")  # the fake gives its messages to the newest socket
    await slack.until(lambda: len(slack.sockets) == 2)
    await slack.redeliver(said)
    await slack.acknowledged(said)
    await machines.start("worker")
    await slack.post_with("line 5")
    assert [text.split()[-1] for text in texts(slack, "line ")] == list("012345")
    await slack.say("status R7")
    await slack.post_with("no run R7")
    assert len(await desk.runs()) == 1 and len(texts(slack, "no run R7")) == 1
    assert not [call for call in telegram.calls if "Conflict" in str(call.outcome)]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_another_gateway_takes_over_polling_and_posting(machines, platforms, how):
    _, telegram = platforms
    first = await machines.start("gateway")
    await telegram.say("status R1")
    await telegram.post_with("no run R1")
    second = await machines.start("gateway")
    first.send_signal(how)
    await logged(second, SPEAKS)
    if how == signal.SIGSTOP:
        first.send_signal(signal.SIGCONT)
        await logged(first, "leaves the talking to another")
    await telegram.say("status R2")
    await telegram.post_with("no run R2")
    assert len(texts(telegram, "no run R2")) == 1


async def test_a_move_that_one_gateway_stores_holds_for_the_one_that_answers(machines, desk, platforms):
    (slack, _), old, new = platforms, "slack:G0OLD", "slack:C0NEW"
    await machines.start("gateway")
    await slack.until(lambda: len(slack.sockets) == 1)
    await slack.say("run pay", chat=old, mention=True)
    await slack.post_with("R1", old)
    await machines.start("gateway")
    await slack.until(lambda: len(slack.sockets) == 2)
    await slack.acknowledged(await slack.change_id(old, new))
    await slack.say("stop", chat=new, mention=True)
    await slack.post_with("Stopping", new)
    assert [(run.state, run.chat) for run in await desk.runs()] == [("stopping", new)]


async def test_a_schedule_fires_once(machines, desk, postgres):
    for role in (None, None):
        await machines.start(role, WITH_A_SCHEDULE="1")
    await until(lambda: postgres.run("SELECT 1 FROM schedules", machines.url))
    postgres.run("UPDATE schedules SET next_at = extract(epoch FROM now())", machines.url)
    postgres.run("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'", machines.url)
    await machines.maker("tick")
    assert (await desk.wait("R1")).state == "completed" and len(await desk.runs()) == 1


async def test_with_temporal_down_people_are_heard_and_runs_go_on_once_it_is_back(machines, platforms, temporal):
    slack, _ = platforms
    await machines.start(HANDRAIL_HTTP__LISTEN=f"127.0.0.1:{(port := free_port())}")
    await slack.say("run pay")
    card = await slack.post_with("Pay 40")
    await asyncio.to_thread(temporal.stop)
    try:
        await slack.press(card, "Approve", person=2)
        await slack.post_with("is recorded")
        await slack.say("where is it now?")
        assert "Queued" in (await slack.post_with("Latest:")).text
        assert "Cannot use Temporal" in await until(lambda: health(port)) and not machines.made("paid")
    finally:
        await asyncio.to_thread(temporal.start)
    await slack.post_with("Paid in full")


async def test_with_postgres_down_nothing_is_acknowledged_and_health_says_why(machines, platforms, postgres):
    slack, _ = platforms
    process = await machines.start(HANDRAIL_HTTP__LISTEN=f"127.0.0.1:{(port := free_port())}")
    await slack.until(lambda: slack.sockets)
    await asyncio.to_thread(postgres.stop)
    try:
        said = await slack.say("run job")
        await slack.until(lambda: said.attempts > 1)
        assert not said.acknowledged and "PostgreSQL does not answer" in await health(port)
    finally:
        await asyncio.to_thread(postgres.start)
    await slack.post_with("by a")
    process.kill()
    assert b"not-for-the-log" not in await process.stderr.read()
    await process.wait()
