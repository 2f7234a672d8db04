import asyncio

import pytest

from handrail import Evidence
from handrail.runtime.worker.dispatcher import Dispatcher
from handrail.storage.records.chats import Conversation, Topic
from handrail.storage.records.runs import Origin
from handrail.storage.tables import conversations
from tests.support.chats import COLLEAGUE, FINANCE, OPERATOR, STRANGER
from tests.support.gate import Gate
from tests.support.runs import kinds


@pytest.fixture
def gate(app):
    gate = Gate()

    @app.task("Install {package}")
    async def install(run, package: str = "nginx"):
        """Install a package."""
        run.plan("download", "unpack", "check")
        await run.step("download", int)

        async def unpack():
            run.progress(40, 100, "lib/ssl.so")
            await gate()

        await run.step("unpack", unpack)
        await run.verify("check", lambda: Evidence({"version": "1.2"}))
        return "Installed"

    @app.task("备份数据库 backup")
    async def backup(run):
        await run.step("dump", int)
        return "All done!"

    @app.task("Deploy the site")
    async def deploy(run):
        await run.sleep("window", 3600)

    @app.task("Publish the report")
    async def publish(run):
        await run.step("publishing", lambda: 1 / 0)

    return gate


async def test_questions_during_a_long_step_read_the_records_and_disturb_nothing(chat, gate):
    await chat.begin("install", gate)
    chat.clock.advance(95)
    before = await kinds(chat.runtime, "R1")
    for question in (
        "any news?",
        "Status",
        "/status R1" if chat.fake.platform == "telegram" else "/handrail status",
    ):
        assert [line for line in (await chat.ask(question)).splitlines() if line] == [
            "⏳ R1 · Install nginx",
            "Running for 1 min 35 s",
            "Now: unpack (1 min 35 s)",
            "▰▰▰▰▱▱▱▱▱▱ 40 of 100",
            "lib/ssl.so",
            "1 of 3 steps done",
            "Last progress: 1 min 35 s ago",
            "Latest:",
            "• 1 min 35 s ago: started by you",
            "• 1 min 35 s ago: planned 3 steps",
            "• 1 min 35 s ago: download done",
            "Verified: nothing yet",
            "Done, not verified: download",
            "Left (planned): unpack, check",
        ]
    assert "No. It is running. Now: unpack · 40 of 100" in await chat.ask("is it stuck?")
    chinese = await chat.ask("现在到哪了")
    assert "当前步骤：unpack" in chinese
    assert "1 分钟 35 秒前：download 已完成" in chinese
    assert await kinds(chat.runtime, "R1") == before
    gate.open()
    assert ((await chat.settle("R1")).state, gate.calls) == ("completed", 1)


async def test_one_card_is_edited_as_the_run_moves(chat, gate):
    card = await chat.begin("install", gate)
    await chat.ask("whoami")
    assert "▰▰▰▰▱▱▱▱▱▱ 40 of 100" in card.text
    [answer] = await chat.press(card, "Status")
    assert "Now: unpack" in answer.text
    gate.open()
    await chat.settle("R1")
    assert "✅ R1" in card.text
    assert "▰▰▰▰▰▰▰▰▰▰ 3 of 3 steps done" in card.text
    assert "Verified: check" in chat.fake.posts[-1].text
    [evidence] = await chat.press(card, "Evidence")
    assert "✓ check" in evidence.text


async def test_the_summary_says_publishing_but_the_run_failed_an_hour_ago(chat, gate):
    await chat.run("publish")
    chat.clock.advance(3600)
    topic = Topic(at=chat.clock.now(), person=chat.fake.person(1), command="run", run_id=1)
    stale = Conversation(chat=chat.fake.dm(1), thread="", language="en", topics=[topic])
    await chat.store.write(lambda tx: conversations.save(tx, stale))
    for question in ("how is the publishing going?", "recap"):
        answer = await chat.ask(question)
        assert "Failed · 1 h ago" in answer
        assert "publishing failed: division by zero" in answer


async def test_a_timeout_that_a_retry_fixed_is_not_presented_as_current(chat, app):
    errors, gate = [TimeoutError("the shop is slow")], Gate()

    async def read():
        if errors:
            raise errors.pop()

    @app.task("Sync")
    async def sync(run):
        await run.step("read", read)
        await run.step("write", gate)

    await chat.say("run sync")
    while "Waiting to retry “read”" not in (answer := await chat.ask("status")):
        pass
    assert "fixed" not in answer
    chat.clock.advance(1)
    await gate.reached.wait()
    answer = await chat.ask("status")
    assert "Now: write" in answer
    assert "the shop is slow (fixed since, by a retry)" in answer
    assert "Waiting" not in answer


async def test_the_right_run_among_one_going_one_finished_and_one_queued(chat, gate, monkeypatch):
    await chat.run("backup")
    install = await chat.begin("install", gate)

    async def busy(dispatcher):
        await dispatcher._alarm.wait()

    monkeypatch.setattr(Dispatcher, "_claim_due", busy)
    await chat.say("run deploy")

    assert (await chat.ask("how is the install doing?")).startswith("⏳ R2 · Install")
    assert (await chat.ask("how's the deployment going")).startswith("🕓 R3 · Deploy")
    assert (await chat.ask("备份怎么样了")).startswith("🏁 R1")
    assert (await chat.ask("is the install done? R1")).startswith("🏁 R1")
    assert (await chat.ask("any news?", reply_to=install)).startswith("⏳ R2")
    assert "History of R1" in await chat.ask("what did you do last time")
    [listing] = await chat.say("status")
    for state in ("R3 · Deploy the site\nQueued", "R2 · Install nginx\nRunning", "backup\nCompleted, unverified"):
        assert state in listing.text
    [picked] = await chat.press(listing, "Status R2")
    assert picked.text.startswith("⏳ R2")


async def test_why_did_it_fail_and_resume_mean_the_run_that_failed(chat, gate):
    await chat.begin("install", gate)
    await chat.run("publish")
    for question in ("why did it fail?", "为什么失败了"):
        assert (await chat.ask(question)).startswith("❌ R2")
    assert (await chat.ask("where is the install now?")).startswith("⏳ R1")
    assert (await chat.say("resume"))[0].text == "R2 is going again."


async def test_a_planned_step_that_loops_is_not_done_until_the_task_moves_on(telegram, app):
    gates = [Gate(), Gate()]

    @app.task("Crawl")
    async def crawl(run):
        run.plan("fetch", "upload")
        for _ in range(200):
            await run.step("fetch", asyncio.sleep, 0)
        await asyncio.gather(*(run.step("fetch", gates[0]) for _ in range(3)))
        await run.step("upload", gates[1])

    await telegram.begin("crawl", gates[0])
    answer = await telegram.ask("status")
    for part in ("Now: fetch (1 s) ×3", "0 of 2 steps done", "not verified: fetch ×200", "(planned): fetch, upload"):
        assert part in answer
    gates[0].open()
    await gates[1].reached.wait()
    assert "1 of 2 steps done" in await telegram.ask("status")


async def test_without_a_live_run_it_is_the_latest_or_the_one_being_discussed(chat, gate):
    assert "No runs here yet" in await chat.ask("where is it now?")
    await chat.run("publish")
    chat.clock.advance(1)
    await chat.run("backup")
    chat.clock.advance(1)
    assert "R2" in await chat.ask("status")
    await chat.ask("status r1")
    assert "History of R1" in await chat.ask("history")
    chat.clock.advance(3600)
    assert "History of R2" in await chat.ask("history")


@pytest.mark.parametrize("message", ["Don't stop, whatever happens", "use the EU list instead"])
async def test_a_message_that_is_no_command_changes_nothing_and_says_so(chat, gate, message):
    await chat.begin("install", gate)
    assert "I did not act on that, or pass it on. Nothing has changed for R1" in await chat.ask(message)
    gate.open()
    assert (await chat.settle("R1")).state == "completed"


async def test_a_task_saying_done_is_not_evidence(chat, gate):
    _, result = await chat.run("backup")
    assert "Completed, unverified" in result.text
    [answer] = await chat.say("is it done?")
    assert "It completed just now, unverified.\nThe task says: All done!" in answer.text
    [details] = await chat.press(answer, "Details")
    assert "The task says: All done!\nVerified: nothing\nDone, not verified: dump" in details.text


async def test_a_run_that_blocks_at_40_of_100_says_so_after_a_restart(chat, app):
    @app.task("Import")
    async def rows(run):
        run.plan("rows", "file")
        run.progress(40, 100)
        await run.say("done")
        await run.verify("file", lambda: False)

    await chat.run("rows")
    await chat.restart()
    answer = await chat.ask("is it done?")
    for part in ("Blocked for", "“file” failed", "40 of 100"):
        assert part in answer


async def test_a_long_history_comes_as_a_file(chat, app):
    @app.task("Many")
    async def many(run):
        for number in range(520):
            await run.step(f"step-{number}", asyncio.sleep, 0)

    await chat.run("many")
    summary, file = await chat.say("history")
    assert "The file has all 522 events" in summary.text
    lines = file.files["R1-history.txt"].decode().splitlines()
    assert [line.split()[2] for line in lines if line.endswith(" done")] == [f"step-{number}" for number in range(520)]


@pytest.mark.sqlite
@pytest.mark.slow
async def test_the_work_of_an_answer_does_not_grow_with_the_run_or_the_database(telegram, app):
    """Counts SQLite's own instructions, which do not depend on the machine."""
    telegram.settings["limits"] = {"messages_per_minute": 1000}

    @app.task("Steps {count}")
    async def steps(run, count: int):
        run.plan(*["step"] * count, "go")
        await asyncio.gather(*(run.step("step", asyncio.sleep, 0) for _ in range(count)))
        await run.ask("go", "Go on?")

    async def instructions(runs, count):
        [card, _] = await telegram.run(f"steps count={count}")
        origin = {"origin": Origin(chat=telegram.fake.dm(1), private=True), "actor": telegram.fake.person(1)}
        started = await asyncio.gather(*(telegram.runtime.start("steps", {"count": 0}, **origin) for _ in range(runs)))
        await telegram.settle(*started)
        counted = []
        glancer = await telegram.store.quick_read(lambda tx: tx._connection)
        glancer.set_progress_handler(lambda: counted.append(1), 1)
        await telegram.ask("status", reply_to=card)
        await telegram.ask("how is the install going?")
        await telegram.ask(f"how is steps {count} doing?")
        glancer.set_progress_handler(None, 1)
        return len(counted)

    small = await instructions(55, 250)
    assert small / 2 < await instructions(150, 1000) < small * 1.2


class TestWhoMay:
    async def test_an_unlisted_person_learns_only_their_id(self, chat, gate):
        card = await chat.begin("install", gate, chat=chat.group, mention=True)
        expected = f"You are not on this bot's list. Your id is {chat.fake.person(STRANGER)}."
        for text in ("status R1", "tasks", "help", "run backup", "whoami"):
            assert await chat.ask(text, person=STRANGER) == expected
        assert [post.text for post in await chat.press(card, "Status", person=STRANGER)] == [expected]
        assert len(await chat.runtime.runs()) == 1

    async def test_with_no_roles_nobody_may(self, chat, gate):
        del chat.settings["roles"]
        assert "not on this bot's list" in await chat.ask("run backup")

    async def test_a_private_run_is_seen_by_its_requester_and_operators_only(self, chat, gate):
        await chat.begin("install", gate)
        hidden = await chat.ask("status R1", person=COLLEAGUE)
        assert hidden == (await chat.ask("status R77", person=COLLEAGUE)).replace("R77", "R1")
        for text in ("runs", "how is the install going?", "history R1", "evidence R1", "resume R1", "stop R1", "recap"):
            assert "nginx" not in await chat.ask(text, person=COLLEAGUE)
        assert "nginx" in await chat.ask("status", person=OPERATOR)
        assert "nginx" in await chat.ask("status R1", chat=chat.group, mention=True)
        assert "nginx" not in await chat.ask("runs", person=OPERATOR, chat=chat.group, mention=True)

    async def test_a_task_can_be_kept_for_a_role(self, chat, app):
        @app.task("Pay", started_by="finance")
        async def pay(run):
            """Pay a bill."""

        assert "pay\nPay a bill.\nOnly for finance." in await chat.ask("tasks")
        assert "Only someone in finance may start pay" in await chat.ask("run pay")
        await chat.run("pay", person=FINANCE)
        assert await chat.ask("whoami", person=FINANCE) == (
            f"You are {chat.fake.person(FINANCE)}.\nYour roles: finance, member.\nThis chat is {chat.fake.dm(FINANCE)}."
        )


class TestSharedChats:
    async def test_it_stays_quiet_unless_addressed_or_asked_in_a_runs_thread(self, chat, gate):
        card = await chat.begin("install", gate, chat=chat.group, mention=True)
        for text in ("status", "any news?", "run backup", "lunch anyone?"):
            assert await chat.say(text, chat=chat.group, person=COLLEAGUE) == []
        [answer] = await chat.say("any news?", reply_to=card, person=COLLEAGUE)
        assert (answer.chat, answer.thread, "Now: unpack" in answer.text) == (chat.group, card.thread, True)

    async def test_people_can_talk_among_themselves_in_a_runs_thread(self, slack, gate):
        card = await slack.begin("install", gate, chat=slack.group, mention=True)
        for text in ("lunch anyone?", "help me move this desk", "run for it", f"{slack.fake.handle(1)} any news?"):
            assert await slack.say(text, reply_to=card, person=COLLEAGUE) == []
        assert await slack.say("thanks", reply_to=card) == []
        assert await slack.say("status", reply_to=card, person=STRANGER) == []

    async def test_chatter_is_not_stored_and_a_handled_message_keeps_no_text(self, chat, gate):
        await chat.say("salary talk", chat=chat.group)
        await chat.ask("whoami")
        assert await chat.store.read(lambda tx: tx.rows("SELECT payload FROM inbox")) == [(None,)]

    async def test_each_forum_topic_asks_about_its_own_run(self, telegram, gate):
        topics = [telegram.fake.new_thread(telegram.group) for _ in range(2)]
        await telegram.begin("install", gate, chat=telegram.group, thread=topics[0], mention=True)
        await telegram.run("deploy", chat=telegram.group, thread=topics[1], mention=True)
        for topic, run in zip(topics, ("R1", "R2"), strict=True):
            [answer] = await telegram.say("where is it now?", chat=telegram.group, thread=topic)
            assert (answer.thread, answer.text.split()[1]) == (topic, run)

    async def test_a_slash_command_gives_a_card_whose_thread_is_the_runs(self, slack, gate):
        [card] = await slack.say("/handrail run install", chat=slack.group)
        await gate.reached.wait()
        assert "Now: unpack" in await slack.ask("status", reply_to=card)
        gate.open()
        await slack.settle("R1")
        assert (card.thread, slack.fake.posts[-1].thread) == ("", card.ref)


class TestLanguage:
    async def test_notices_are_in_the_configured_language_and_replies_in_the_questions(self, chat, gate):
        chat.settings["language"] = "zh"
        card, result = await chat.run("backup")
        assert (card.buttons, "已完成，未经验证" in result.text) == (["证据", "历史"], True)
        assert "completed just now, unverified" in await chat.ask("is it done?")
        assert "已完成" in await chat.ask("狀態")
        [history] = await chat.press(card, "历史")
        assert "R1 的历史" in history.text

    async def test_a_run_started_in_chinese_reports_in_chinese(self, chat, gate):
        await chat.say("运行backup")
        await chat.settle("R1")
        assert "已完成" in chat.fake.posts[-1].text
