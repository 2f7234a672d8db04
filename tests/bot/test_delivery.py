import asyncio

import aiohttp
import pytest
from aiohttp.test_utils import unused_port

from handrail.bot.access.people import People
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.relay import Relay
from handrail.bot.wording import notices
from tests.support.chats import COLLEAGUE, OPERATOR
from tests.support.gate import Gate
from tests.support.runs import time_flying


@pytest.fixture
def gates(app):
    gates = {name: Gate() for name in "ab"}

    @app.task("Job {name}")
    async def job(run, name: str):
        await run.step("work", gates[name])
        return f"Result of {name}"

    return gates


def texts(chat, containing):
    return [post.text for post in chat.fake.posts if containing in post.text]


def squeezed(text):
    return "".join(text.split())


async def attempts_reach(chat, count, outcome):
    await chat.fake.until(lambda: sum(call.outcome == outcome for call in chat.fake.calls_to()) >= count)


async def test_ten_minutes_of_503_as_a_run_ends_while_another_chat_is_gone_for_good(chat, gates):
    card = await chat.begin("job name=a", gates["a"])
    await chat.begin("job name=b", gates["b"], chat=chat.group, mention=True)
    chat.fake.remove_chat(chat.group)
    gates["b"].open()
    await chat.settle("R2")
    chat.fake.fail(503, times=None)
    gates["a"].open()
    async with time_flying(chat.clock):
        await attempts_reach(chat, 25, 503)
    assert chat.clock.now() - chat.fake.calls_to()[-25].at >= 600
    problems, unreachable = await chat.service.health()
    assert (unreachable, any(f"Delivery to {card.chat} has been failing" in problem for problem in problems)) == (
        1,
        True,
    )
    chat.fake.heal()
    async with time_flying(chat.clock):
        await chat.fake.until(lambda: "Completed" in card.text)
    [result] = texts(chat, "Result of a")
    assert "Delayed: written" in result
    assert "repeat" not in result
    assert await chat.service.health() == ([], 1)


async def test_a_chat_that_comes_back_gets_what_was_held(chat, gates):
    await chat.begin("job name=a", gates["a"])
    chat.fake.remove_chat(chat.fake.dm(1))
    gates["a"].open()
    await chat.settle("R1")
    chat.fake.restore_chat(chat.fake.dm(1))
    result, reply = await chat.say("whoami")
    assert ("Result of a" in result.text, "You are" in reply.text) == (True, True)


async def test_a_slash_command_where_the_bot_cannot_post_is_answered_in_private(slack):
    slack.fake.remove_chat(slack.group)
    told = {post.chat: post.text for post in await slack.say("/handrail whoami", chat=slack.group)}
    assert "You are" in told[slack.fake.dm(1)] and f"I cannot post in {slack.group}" in told[slack.fake.dm(1)]
    assert "channel_not_found" in told[slack.fake.dm(OPERATOR)]


async def test_retry_after_is_honoured_in_order_and_holds_up_no_other_chat(chat):
    chat.fake.fail(429, chat=chat.fake.dm(1), retry_after=20)
    began = chat.clock.now()
    for text in ("whoami", "help", "runs"):
        await chat.send(text)
    await attempts_reach(chat, 1, 429)
    await chat.send("whoami", person=COLLEAGUE)
    await chat.fake.post_with("You are", chat=chat.fake.dm(COLLEAGUE))
    async with time_flying(chat.clock):
        await chat.fake.post_with("No runs")
    assert [post.text.split()[0] for post in chat.fake.posts[1:]] == ["You", "Handrail", "No"]
    assert min(call.at for call in chat.fake.calls_to()[2:]) >= began + 20


async def test_a_burst_is_paced_so_that_the_platform_never_throttles_it(paced_chat, app):
    @app.task("Chatter")
    async def chatter(run):
        for number in range(30):
            await run.say(f"line {number}")

    await paced_chat.send("run chatter", chat=paced_chat.group, mention=True)
    async with time_flying(paced_chat.clock):
        await paced_chat.fake.until(lambda: len(texts(paced_chat, "Completed")) == 2)
    assert [text.split()[2] for text in texts(paced_chat, "line")] == [str(number) for number in range(30)]
    assert {call.outcome for call in paced_chat.fake.calls_to()} == {"ok"}


async def test_progress_collapses_to_the_latest(chat, app):
    gate = Gate()

    @app.task("Fast")
    async def fast(run):
        await run.step("wait", gate)
        run.plan(*["step"] * 300)
        for _ in range(300):
            await run.step("step", asyncio.sleep, 0)

    card = await chat.begin("fast", gate)
    chat.fake.fail(429, retry_after=5)
    gate.open()
    await chat.runtime.wait("R1")
    async with time_flying(chat.clock):
        await chat.fake.until(lambda: "300 of 300" in card.text)
    assert len(card.versions) <= 4


@pytest.mark.parametrize("history_is_open", [True, False])
async def test_a_reply_whose_answer_was_lost_is_looked_up_or_else_resent_with_a_label(chat, history_is_open):
    chat.fake.refuse_history = not history_is_open
    chat.fake.fail("drop")
    await chat.send("whoami")
    await chat.send("runs")
    async with time_flying(chat.clock):
        await chat.fake.post_with("No runs")
    looked_up = history_is_open and chat.fake.platform == "slack"
    assert ["may be a repeat" in text for text in texts(chat, "You are")] == ([False] if looked_up else [False, True])


async def test_12000_awkward_characters_arrive_whole_and_no_confirmed_part_repeats(chat, app):
    text = ("进度 <ok> & 😀 fine\n" * 500)[:7000] + "\n```\n" + ("if(a<b&&c>d){😀}" * 400)[:5000] + "\n```\nTHE END"

    @app.task("Long")
    async def long(run):
        await run.say(text)

    chat.fake.fail(503, containing="THE END")
    await chat.send("run long")
    await attempts_reach(chat, 1, 503)
    await chat.restart()
    await chat.settle("R1")
    _, *parts, _ = chat.fake.posts
    assert len(parts) > 2
    assert squeezed("".join(part.text for part in parts)) == squeezed("R1" + text)


async def test_a_very_long_result_comes_as_a_file(chat, app):
    @app.task("Long")
    async def long(run):
        return "row\n" * 100_000

    _, preview, file = await chat.run("long")
    assert "The whole text is in the file." in preview.text
    assert file.files == {"R1-result.txt": b"row\n" * 100_000}


async def test_a_table_a_link_and_a_channel_wide_mention_are_readable_and_ping_nobody(chat, app):
    table = "| item | cost |\n|------|------|\n| tea  | *5*  |"
    loud = "<!channel> @here @person2 https://example.test/?a=1&b=2"

    @app.task("Tell {whom}")
    async def tell(run, whom: str):
        run.progress(1, 2, loud)
        await run.ask("go", loud)
        return f"{loud}\n{table}"

    card, _ = await chat.run("tell whom=@everyone")
    assert loud in card.text
    await chat.say("answer <!here>")
    await chat.settle("R1")
    assert table in chat.fake.posts[-1].text
    assert loud in chat.fake.posts[-1].text
    for command in ("status", "history", "runs", "run <!channel>"):
        await chat.say(command)
    assert [(post.pings, post.previews) for post in chat.fake.posts if post.pings or post.previews] == []


async def test_runs_in_two_threads_finish_in_reverse_order_after_a_restart(chat, gates):
    threads = {name: chat.fake.new_thread(chat.group) for name in "ab"}
    for name, thread in threads.items():
        await chat.begin(f"job name={name}", gates[name], chat=chat.group, thread=thread, mention=True)
    await chat.restart()
    for name, run in (("b", "R2"), ("a", "R1")):
        gates[name].open()
        await chat.settle(run)
        assert (await chat.fake.post_with(f"Result of {name}")).thread == threads[name]
        assert (await chat.fake.post_with(f"restarted. {run} carries on at work")).thread == threads[name]


async def test_a_notice_that_cannot_be_worded_is_owned_up_to_and_blocks_nothing(telegram, gates, monkeypatch):
    monkeypatch.setattr(notices, "completed", lambda *_: int("odd"))
    gates["a"].open()
    _, apology = await telegram.run("job name=a")
    assert "R1 has news that I could not put into a message" in apology.text
    assert "Result of a" in await telegram.ask("status")


async def test_two_relays_on_one_database_post_each_notice_once(telegram, app):
    @app.task("Chatter")
    async def chatter(run):
        for number in range(50):
            await run.say(f"line {number}")

    await telegram.send("run chatter")
    second = Relay(telegram.store, telegram.clock, Audiences(People({}), "en", ""))
    while not texts(telegram, "line 49"):
        await second.drain()
    assert [text.split()[-1] for text in texts(telegram, "line")] == [str(number) for number in range(50)]


async def test_a_deleted_card_is_posted_again(chat, gates):
    chat.fake.delete(await chat.begin("job name=a", gates["a"]))
    gates["a"].open()
    await chat.settle("R1")
    [card] = [post for post in chat.fake.posts if "History" in post.buttons and not post.deleted]
    assert "Completed" in card.text


async def test_a_group_that_becomes_a_supergroup_keeps_its_runs(telegram, gates):
    new = telegram.fake.group(2)
    await telegram.begin("job name=a", gates["a"], chat=telegram.group, mention=True)
    telegram.fake.migrate(telegram.group, new)
    gates["a"].open()
    await telegram.settle("R1")
    assert (await telegram.fake.post_with("Result of a")).chat == new
    assert "R1" in await telegram.ask("status", chat=new, mention=True, person=COLLEAGUE)


async def test_the_health_check_forgives_a_short_409_and_a_quiet_day_but_names_a_lasting_409(telegram):
    listen = f"127.0.0.1:{unused_port()}"
    telegram.settings["http"] = {"listen": listen}

    async def health():
        async with aiohttp.ClientSession() as session, session.get(f"http://{listen}/healthz") as response:
            return response.status, (await response.json())["problems"]

    async def conflict_for(seconds):
        telegram.fake.conflict(True)
        for _ in range(seconds):
            await telegram.clock.sleeping()
            telegram.clock.advance(1)
        await telegram.clock.sleeping()

    await telegram.ask("whoami")
    telegram.clock.advance(86_400)
    assert await health() == (200, [])
    await conflict_for(30)
    telegram.fake.conflict(False)
    telegram.clock.advance(60)
    assert "You are" in await telegram.ask("whoami")
    assert await health() == (200, [])
    await conflict_for(90)
    status, [problem] = await health()
    assert (status, "409" in problem) == (503, True)
