"""What is posted first when the platform's rates leave no room for everything, and what is folded."""

import asyncio
import re

import aiohttp
import pytest
from aiohttp.test_utils import unused_port

from handrail.bot.delivery import digests
from handrail.storage.errors import InUse
from handrail.storage.records.chats import Purpose
from handrail.storage.records.runs import Origin
from handrail.storage.tables import outbox
from tests.support.chats import COLLEAGUE, FINANCE, OPERATOR, STRANGER, chat_fixture
from tests.support.fleet import Fleet
from tests.support.gate import Gate
from tests.support.runs import time_flying

busy = chat_fixture("telegram", paced=True)
SLOT = 5.1
"""After this many seconds a Telegram group has room for at least one more post."""


@pytest.fixture(autouse=True)
def tasks(app):
    @app.task("Job {number}")
    async def quick(run, number: int):
        if number % 20 == 19:
            raise ValueError(f"no stock for {number}")
        return f"Result {number}."

    @app.task("Wait {number}")
    async def wait(run, number: int, lines: int = 0):
        for line in range(lines):
            await run.say(f"line {line}.")
        await run.wait_for("go")

    @app.task("Refund {number}")
    async def refund(run, number: int, lines: int = 0):
        for line in range(lines):
            await run.say(f"line {line}.")
        await run.review("approve", {"amount": number}, by="finance")

    @app.task("Export {number}")
    async def export(run, number: int):
        return await run.save(f"export-{number}.csv", f"row {number}")


async def start(chat, task, count=1, *, where=None, **inputs):
    """Returns once the runs have ended or parked and their messages are queued. The clock stands still."""
    await chat.start()
    origin = lambda number: Origin(chat=where(number) if where else chat.group)  # noqa: E731
    actor = chat.fake.person(1)
    starts = (chat.runtime.start(task, {"number": n, **inputs}, actor=actor, origin=origin(n)) for n in range(count))
    names = [await each for each in starts]
    await queued(chat, *names)
    return names


async def queued(chat, *runs):
    """Waits until all that there is to say is in the outbox, and all that the rates allow has been posted."""
    service = chat.service
    await service._inbox.idle(None)
    for run in runs:
        await chat.runtime.wait(run)
    await service._relay.drain(new_cards=True)
    await service._bulk_stops.report()
    while turns := list(service._outbox_worker._turns.values()):
        await asyncio.wait(turns)


async def use_up_the_rate(chat):
    """Leaves a Telegram group with no room, not even for an answer, and with nothing queued."""
    for number in range(9):
        chat.clock.advance(1.1 * (number == 5) * 4)
        await chat.say("whoami", chat=chat.group, mention=True, person=COLLEAGUE)


async def next_post(chat):
    before = len(chat.fake.posts)
    chat.clock.advance(SLOT)
    await chat.fake.until(lambda: len(chat.fake.posts) > before)
    await queued(chat)
    return chat.fake.posts[before]


async def the_rest(chat):
    before = len(chat.fake.posts)
    async with time_flying(chat.clock):
        await chat.service.catch_up()
    return chat.fake.posts[before:]


def everything(posts):
    return "\n".join(text for post in posts for text in (post.text, *map(bytes.decode, post.files.values())))


def was_never_throttled(chat):
    return {call.outcome for call in chat.fake.calls_to()} == {"ok"}


@pytest.mark.parametrize("runs", [40, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.slow
async def test_behind_many_runs_an_answer_a_stop_and_a_review_each_take_the_next_slot(busy, runs):
    await use_up_the_rate(busy)
    [waiting] = await start(busy, "wait")
    await start(busy, "quick", runs)
    await start(busy, "refund")
    await busy.send(f"stop {waiting}", chat=busy.group, mention=True)
    await queued(busy)
    await busy.send("status R7", chat=busy.group, mention=True)
    await queued(busy, waiting)
    await busy.send("whoami", chat=busy.group, mention=True)
    await queued(busy)
    result, status, whoami, stopped, review = [await next_post(busy) for _ in range(5)]
    assert ("Result 5." in result.text, "R7" in status.text, "You are" in whoami.text) == (True, True, True)
    assert (waiting in stopped.text, "Resume" in stopped.buttons, "Approve" in review.buttons) == (True, True, True)
    rest = await the_rest(busy)
    assert len(rest) <= 3
    assert [post.text for post in rest if "Stopping" in post.text] == []
    assert was_never_throttled(busy)


@pytest.mark.slow
async def test_behind_many_runs_a_takeover_takes_the_next_slots(busy):
    await use_up_the_rate(busy)
    await start(busy, "quick", 40)
    [run] = await start(busy, "wait")
    await busy.send(f"takeover {run}", chat=busy.group, mention=True)
    await queued(busy)
    await queued(busy, run)
    posts = [await next_post(busy) for _ in range(3)]
    assert [post.text for post in posts if run not in post.text] == []
    assert "Claim" in posts[-2].buttons and "Forbidden actions" in posts[-1].text


async def test_what_each_run_said_keeps_its_order_in_the_chat_and_in_a_digest(busy):
    await start(busy, "wait", lines=6)
    await the_rest(busy)
    await start(busy, "wait", 12, lines=6)
    await the_rest(busy)
    whole = everything(busy.fake.posts)
    for number in range(1, 14):
        shown = [post.text for post in busy.fake.posts if re.match(rf"R{number}\s", post.text)]
        in_file = re.findall(rf"## R{number} [^#]*", whole)
        assert re.findall(r"line (\d)", "\n".join(shown + in_file)) == list("012345")


async def test_an_answer_does_not_wait_for_the_whole_of_its_runs_long_result(busy, app):
    @app.task("Report")
    async def report(run, number: int):
        return [await run.save(f"part-{part}.csv", "row") for part in range(6)]

    await use_up_the_rate(busy)
    [run] = await start(busy, "report")
    asked = await busy.send(f"status {run}", chat=busy.group, mention=True)
    await queued(busy)
    assert (await next_post(busy)).reply_to == asked.ref
    assert [name for post in await the_rest(busy) for name in post.files] == [f"part-{n}.csv" for n in range(6)]


async def test_a_backlog_becomes_one_digest_with_its_failures_first_and_every_result_in_its_file(paced_chat):
    chat = paced_chat
    await start(chat, "quick", 60)
    await the_rest(chat)
    posts = chat.fake.posts
    [digest], [file] = [post for post in posts if "📋" in post.text], [post for post in posts if post.files]
    assert len(posts) <= 8
    assert re.findall(r"R\d+", digest.text)[:3] == ["R20", "R40", "R60"]
    assert digest.notified == [chat.fake.person(1)]
    assert ("3 failed" in digest.text, "no stock for 39" in digest.text) == (True, True)
    whole = everything(post for post in chat.fake.posts if post is not digest)
    assert [n for n in range(60) if n % 20 != 19 and whole.count(f"Result {n}.") != 1] == []
    assert all(f"no stock for {n}".encode() in file.files["updates.txt"] for n in (19, 39, 59))
    async with time_flying(chat.clock):
        [status] = await chat.press(digest, "About R40")
        [reply] = await chat.say("status of job 19", reply_to=digest, mention=True)
    assert ("R40" in status.text, "R20" in reply.text, "R40" in reply.text) == (True, True, False)
    assert was_never_throttled(chat)


@pytest.mark.slow
async def test_a_digest_stops_short_of_too_many_mentions_and_the_next_has_the_rest(busy, monkeypatch):
    monkeypatch.setattr(digests, "MOST_MENTIONED", 8)
    people = [busy.fake.person(number) for number in range(100, 120)]
    busy.settings["roles"]["member"] += people
    await use_up_the_rate(busy)
    for person in people:
        await queued(
            busy, await busy.runtime.start("quick", {"number": 19}, actor=person, origin=Origin(chat=busy.group))
        )
    posts = await the_rest(busy)
    assert [len(post.notified) for post in posts if "📋" in post.text][0] == 8
    assert sorted(person for post in posts for person in post.notified) == people


@pytest.mark.slow
async def test_a_digest_counts_rolled_back_runs_apart_from_closed_ones(app, busy):
    @app.task("Release {number}")
    async def release(run, number: int):
        await Fleet().release(run, "us")
        await run.undo("no good")

    await use_up_the_rate(busy)
    await start(busy, "release", 12)
    posts = await the_rest(busy)
    [digest], [file] = [post for post in posts if "📋" in post.text], [post for post in posts if post.files]
    assert "12 rolled back" in digest.text and "R1 · Release 0 · Rolled back" in digest.text
    assert "R12 · Release 11 · Rolled back" in file.files["updates.txt"].decode()


async def test_a_digest_is_in_the_language_of_its_runs(busy):
    busy.settings["language"] = "zh"
    await use_up_the_rate(busy)
    await start(busy, "quick", 30)
    digest, file = await the_rest(busy)
    assert ("30 个运行的消息汇总" in digest.text, "1 个失败、29 个已完成" in digest.text) == (True, True)
    assert "R20 · Job 19 · 已失败" in file.files["updates.txt"].decode()


@pytest.mark.slow
async def test_a_file_that_follows_a_digest_names_its_run(paced_chat):
    await start(paced_chat, "export", 40)
    files = [post for post in await the_rest(paced_chat) if any(name.endswith(".csv") for name in post.files)]
    assert len(files) > 30
    for post in files[1:]:  # the first may be of a result that was begun before the digest
        [number] = re.findall(r"\d+", *post.files)
        assert f"R{int(number) + 1} · Export {number}" in post.text


async def test_a_short_digest_needs_no_file_and_the_files_of_its_runs_follow(busy):
    await use_up_the_rate(busy)
    await start(busy, "export", 8)
    digest, *files = await the_rest(busy)
    assert all(f"Export {number}" in digest.text for number in range(8))
    assert sorted(each for post in files for each in post.files.items()) == [
        (f"export-{n}.csv", f"row {n}".encode()) for n in range(8)
    ]


async def test_a_run_that_ends_before_its_card_is_posted_makes_one_message(busy):
    await use_up_the_rate(busy)
    asked = await busy.send("run quick number=1", chat=busy.group, mention=True)
    await queued(busy, "R1")
    [only] = await the_rest(busy)
    assert ("Result 1." in only.text, only.reply_to) == (True, asked.ref)


async def test_it_makes_one_message_in_a_quiet_chat_too(paced_chat):
    await paced_chat.start()
    async with paced_chat.service._relay._one_at_a_time:
        origin = Origin(chat=paced_chat.group)
        await paced_chat.runtime.wait(await paced_chat.runtime.start("quick", {"number": 1}, origin=origin))
    [only] = await the_rest(paced_chat)
    assert "Result 1." in only.text


async def test_what_a_run_said_comes_in_one_message_just_before_its_review(busy):
    await use_up_the_rate(busy)
    await start(busy, "quick", 10)
    await start(busy, "refund", lines=20)
    earlier, review = await next_post(busy), await next_post(busy)
    assert re.findall(r"line (\d+)", earlier.text) == [str(line) for line in range(20)]
    assert "Approve" in review.buttons
    assert "line" not in everything(await the_rest(busy))


@pytest.mark.slow
async def test_a_few_live_runs_keep_their_cards_and_one_of_many_gets_its_card_with_its_next_news(busy):
    await use_up_the_rate(busy)
    await start(busy, "wait", 3)
    await start(busy, "quick", 20)
    assert sum("Stop" in post.buttons for post in await the_rest(busy)) == 3
    first, *_ = await start(busy, "wait", 60)
    posts = await the_rest(busy)
    assert all(f"Wait {number}" in everything(busy.fake.posts) for number in range(60))
    [digest] = [post for post in posts if "📋" in post.text]
    async with time_flying(busy.clock):
        await busy.say("stop", reply_to=digest, mention=True)
    assert {run.state for run in await busy.runtime.runs(limit=60)} == {"waiting"}
    before = len(busy.fake.posts)  # Whether its card has to wait depends on how much of the rate has come back.
    await busy.runtime.stop("R83")
    await queued(busy, "R83")
    await busy.runtime.resume("R83")
    await queued(busy, "R83")
    await the_rest(busy)
    assert any("R83" in post.text and "Stop" in post.buttons for post in busy.fake.posts[before:])


async def test_a_digest_that_a_restart_interrupts_loses_and_repeats_nothing(busy):
    await use_up_the_rate(busy)
    await start(busy, "quick", 30)
    busy.fake.fail(503, times=None, methods=["sendDocument"])
    busy.clock.advance(2 * SLOT)
    await busy.fake.post_with("📋")
    await busy.restart()
    busy.fake.heal()
    await the_rest(busy)
    digest, file = busy.fake.posts[9:]
    assert "30 runs" in digest.text
    assert [n for n in range(30) if n != 19 and f"Result {n}.".encode() not in file.files["updates.txt"]] == []


async def test_posts_that_another_process_has_begun_are_not_folded_as_well(busy):
    await use_up_the_rate(busy)
    await start(busy, "quick", 5)
    store, now = busy.store, busy.clock.now()
    items = await store.read(lambda tx: digests.foldable(tx, busy.group, 100, 10**6))
    audiences = busy.service._relay._audiences
    digest = await store.read(lambda tx: digests.worded(items, audiences, now, False, tx))
    theirs = next(item for item in items if item.purpose is Purpose.NOTICE)
    assert await store.write(lambda tx: outbox.begin_attempt(tx, theirs, now))
    with pytest.raises(InUse):
        await store.write(lambda tx: digests.queue(items, digest, tx))
    assert len(await store.read(lambda tx: outbox.routine(tx, busy.group, 100, 10**6))) == len(items)
    await store.write(lambda tx: outbox.update(tx, theirs, attempted_at=None))
    await store.write(lambda tx: digests.queue(items, digest, tx))
    assert not await store.write(lambda tx: outbox.begin_attempt(tx, items[0], now))


@pytest.mark.slow
async def test_an_answer_and_a_review_go_ahead_of_other_chats_and_a_waiting_chat_has_no_task(paced_chat):
    chat = paced_chat
    await chat.say("whoami")
    tasks = len(asyncio.all_tasks())
    await start(chat, "quick", 120, where=lambda number: chat.fake.group(100 + number))
    assert len(chat.service._outbox_worker._slots.waiting) > 60
    assert len(asyncio.all_tasks()) < tasks + 30
    before = len(chat.fake.posts)
    await start(chat, "refund", where=lambda _: chat.fake.group(2))
    await chat.send("whoami", person=COLLEAGUE)
    await queued(chat)
    chat.clock.advance(0.25)
    await chat.fake.post_with("You are", chat=chat.fake.dm(COLLEAGUE))
    await chat.fake.until(lambda: any("Approve" in post.buttons for post in chat.fake.posts))
    assert len(chat.fake.posts) - before <= 8
    await the_rest(chat)
    assert len({post.chat for post in chat.fake.posts if "Job" in post.text}) == 120
    assert was_never_throttled(chat)


@pytest.mark.parametrize(("command", "button"), [("stop", "Resume"), ("takeover", "Claim")])
@pytest.mark.slow
async def test_a_stop_and_a_takeover_go_ahead_of_other_chats(paced_chat, command, button):
    chat = paced_chat
    [run] = await start(chat, "wait")
    await start(chat, "quick", 120, where=lambda number: chat.fake.group(100 + number))
    before = len(chat.fake.posts)
    await chat.send(f"{command} {run}", chat=chat.group, mention=True)
    await queued(chat)
    await queued(chat, run)
    # The package is as urgent as the reply, and may have had a slot too.
    assert {post.chat for post in chat.fake.posts[before:]} - {chat.fake.dm(OPERATOR)} == {chat.group}
    chat.clock.advance(1.1)
    await chat.fake.until(lambda: any(button in post.buttons for post in chat.fake.posts))
    assert len(chat.service._outbox_worker._slots.waiting) > 60


@pytest.mark.slow
async def test_a_strangers_200_commands_put_one_refusal_ahead_of_a_stops_report(busy):
    await use_up_the_rate(busy)
    [run] = await start(busy, "wait")
    sent = [await busy.fake.say("runs", chat=busy.group, mention=True, person=STRANGER) for _ in range(200)]
    await busy.fake.until(lambda: all(said.acknowledged for said in sent))
    await busy.send(f"stop {run}", chat=busy.group, mention=True)
    await queued(busy)
    await queued(busy, run)
    refusal, report = await the_rest(busy)
    assert ("Ask for access" in refusal.buttons, "Resume" in report.buttons) == (True, True)


async def test_a_flood_of_commands_does_not_bury_a_stops_report(busy):
    [run] = await start(busy, "wait")
    for person in (STRANGER, COLLEAGUE):
        for _ in range(25):
            await busy.send("runs", chat=busy.group, mention=True, person=person)
    await busy.send(f"stop {run}", chat=busy.group, mention=True)
    await queued(busy)
    await queued(busy, run)
    before = len(busy.fake.posts)
    await next_post(busy), await next_post(busy)
    assert any("Resume" in post.buttons for post in busy.fake.posts[before : before + 2])


@pytest.mark.slow
async def test_of_300_open_reviews_the_oldest_are_listed_with_the_true_count(telegram):
    await start(telegram, "refund", 300)
    await telegram.service.catch_up()
    for where in (telegram.fake.dm(FINANCE), telegram.group):
        listed = await telegram.ask("runs waiting", person=FINANCE, chat=where, mention=True)
        assert (re.findall(r"R\d+", listed)[:3], "300" in listed) == (["R1", "R2", "R3"], True)


async def test_a_review_that_was_decided_elsewhere_while_it_waited_is_not_posted(busy):
    await use_up_the_rate(busy)
    [run] = await start(busy, "refund")
    [wait] = (await busy.runtime.status(run)).waiting_for
    await busy.runtime.approve(run, wait.review.id, actor=busy.fake.person(FINANCE))
    await queued(busy, run)
    assert [post.text for post in await the_rest(busy) if "Approve" in post.past_button_data] == []


@pytest.mark.parametrize("fault", [429, 503, "hang"])
async def test_an_edit_that_is_throttled_fails_or_hangs_holds_up_no_answer(slack, app, fault):
    gate = Gate()

    @app.task("Slow")
    async def slow(run):
        await run.step("work", gate)

    await slack.begin("slow", gate)
    slack.fake.fail(fault, times=None, methods=["chat.update"], retry_after=600)
    gate.open()
    await slack.fake.until(lambda: any(call.outcome == fault for call in slack.fake.calls))
    await slack.send("whoami")
    assert await slack.fake.post_with("You are")
    slack.fake.heal()


async def test_when_every_chat_is_throttled_the_whole_platform_waits(busy):
    busy.fake.fail(429, times=None, retry_after=20)
    began = busy.clock.now()
    await start(busy, "wait", 30, where=lambda number: busy.fake.group(100 + number))
    busy.fake.heal()
    tried = len(busy.fake.calls_to())
    assert len(await the_rest(busy)) == 30
    assert min(call.at for call in busy.fake.calls_to()[tried:]) >= began + 20


async def stop_all(chat, names):
    chat.clock.advance(61)  # for the rates; with time flying, the offer might expire
    [offer] = await chat.say("stop all", person=OPERATOR, chat=chat.group, mention=True)
    before = len(chat.fake.posts)
    await chat.fake.acknowledged(await chat.fake.press(offer, "Stop them all", person=OPERATOR))
    await queued(chat)
    await queued(chat, *names)
    await the_rest(chat)
    return chat.fake.posts[before:]


@pytest.mark.slow
async def test_stop_all_makes_one_report_with_a_file_and_keeps_other_chats_runs_private(paced_chat, app, shop):
    chat = paced_chat

    @app.task("Pay {number}")
    async def pay(run, number: int):
        await run.act("pay", shop.pay, 40)
        await run.wait_for("go")

    names = await start(chat, "wait", 30) + await start(chat, "pay")
    [private] = await start(chat, "refund", where=lambda _: chat.fake.dm(1))
    await the_rest(chat)
    posts = await stop_all(chat, [*names, private])
    begun, report, file = [post for post in posts if post.chat == chat.group]
    assert ("Stopping 32 runs" in begun.text, "All 32 runs have stopped" in report.text) == (True, True)
    assert "not undone: R31." in report.text
    text = file.files["stopped-runs.txt"].decode()
    assert [name for name in [*names, private] if f"{name} · " not in text] == []
    assert ("Pay 0" in text, "Refund" in text) == (True, False)
    assert any("Resume" in post.buttons for post in posts if post.chat == chat.fake.dm(1))
    await chat.runtime.resume("R1")
    await chat.runtime.stop("R1")
    await queued(chat, "R1")
    await the_rest(chat)
    assert "Resume" in chat.fake.posts[-1].buttons


@pytest.mark.slow
async def test_stop_all_on_two_thousand_runs_makes_one_report(busy):
    names = await start(busy, "wait", 2000)
    await the_rest(busy)
    begun, report, file = await stop_all(busy, names)
    assert ("Stopping 2,000 runs" in begun.text, "All 2,000 runs have stopped" in report.text) == (True, True)
    assert set(re.findall(r"R\d+", file.files["stopped-runs.txt"].decode())) == set(names)


@pytest.mark.slow
async def test_stop_all_does_not_call_a_run_stopped_while_its_payment_is_in_flight(telegram, app):
    chat, gate = telegram, Gate()

    async def send(action):
        return await gate("paid")

    @app.task("Pay")
    async def pay(run):
        await run.act("pay", send)

    await chat.begin("pay", gate, chat=chat.group, mention=True)
    names = await start(chat, "wait", 5)
    before = len(chat.fake.posts)
    await chat.runtime.stop_all()
    await chat.settle(*names)
    assert chat.fake.posts[before:] == []
    chat.clock.advance(31)
    await chat.settle("R1")
    report, _ = chat.fake.posts[before:]
    assert ("5 of 6 runs have stopped" in report.text, "Not stopped yet: R1." in report.text) == (True, True)
    gate.open()
    later = await chat.fake.post_with("not undone: R1.")
    assert "Not stopped yet" not in later.text


async def test_the_report_of_stop_all_survives_a_restart(telegram):
    names = await start(telegram, "wait", 6)
    await telegram.runtime.stop_all()
    await telegram.restart()
    await telegram.settle(*names)
    await telegram.restart()
    await telegram.settle(*names)
    assert sum("All 6 runs have stopped" in post.text for post in telegram.fake.posts) == 1


async def test_health_and_metrics_show_a_growing_backlog(busy):
    listen = f"127.0.0.1:{unused_port()}"
    busy.settings["http"] = {"listen": listen}

    async def get(path):
        async with aiohttp.ClientSession() as session, session.get(f"http://{listen}{path}") as response:
            return await (response.json() if path == "/healthz" else response.text())

    busy.fake.fail(429, chat=busy.group, retry_after=1000)
    await start(busy, "refund", 3)
    busy.clock.advance(100)
    health, metrics = await get("/healthz"), await get("/metrics")
    ages = {"oldest_seconds": 100, "oldest_urgent_seconds": 100}
    assert (health["ok"], health["backlog"]) == (True, {"messages": 6, "urgent": 3, "chats": 1, **ages})
    for line in (
        "messages_unsent 6",
        "urgent_messages_unsent 3",
        "oldest_urgent_unsent_seconds 100",
        "chats_waiting 1",
    ):
        assert f"handrail_{line}.0" in metrics
    busy.clock.advance(201)
    [problem] = (await get("/healthz"))["problems"]
    assert "backlog of messages: 6 waiting, the oldest for 301 s" in problem
    await the_rest(busy)
    health = await get("/healthz")
    assert (health["ok"], health["backlog"]["messages"]) == (True, 0)
