"""Today's code must finish the runs in every database that an earlier version left."""

import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from handrail.adapters.messages import Card
from handrail.bot.cli.exports import print_approvals
from handrail.bot.settings.schema import Settings
from handrail.bot.testing.adapter import Post
from handrail.runtime.estimates.history import usual_time
from handrail.storage.store import Store
from handrail.storage.tables import search, search_index
from handrail.testing import ManualClock
from tests.system.compatibility.frozen_tasks import World, app_in
from tests.system.compatibility.stored import DATABASE, GRANTED, STATES, WORLD, ChatOn, at_rest, restore, standing

FORMATS = sorted({"format-1", *(folder.name for folder in Path(__file__).parent.glob("format-*"))})
OPERATOR = "terminal:you"
GIVEN = {"question": 7, "signal": "now", "holder": "now", "stopped": "now", "held": "all yours"}


class Old:
    def __init__(self, folder, database=None):
        outside = json.loads((folder / WORLD).read_text())
        self.database, self.now, self.runs = database or folder / DATABASE, outside["now"], outside["runs"]
        self.world = World(is_mended=True, reads=outside["reads"], payments=outside["payments"])
        self.app = app_in(self.world)

    def chat(self):
        return ChatOn(self.database, self.app, self.now + 60)


@pytest.fixture(params=FORMATS)
def old(request, tmp_path, database):
    folder = Path(__file__).with_name(request.param)
    return Old(folder, restore(folder, tmp_path, database))


async def test_each_run_reads_as_it_was_left(old):
    async with at_rest(old.database, old.app, ManualClock(old.now)) as runtime:
        assert await standing(runtime, old.runs) == STATES
        for run in old.runs.values():
            assert [event async for event in runtime.history(run)]


async def test_each_run_finishes_and_nothing_is_done_twice(old):
    runs = old.runs
    async with old.chat() as chat:
        await chat.settle()
        runtime = chat.runtime
        [wait] = (await runtime.status(runs["review"])).waiting_for
        await runtime.approve(runs["review"], wait.review.id, actor=GRANTED)
        await runtime.answer(runs["question"], GIVEN["question"], actor=OPERATOR)
        await runtime.resolve(runs["blocked"], "pay", "done", {"id": "paid-blocked"}, actor=OPERATOR)
        await runtime.handback(runs["held"], GIVEN["held"], send_all=True, actor=OPERATOR)
        for case in ("failed", "stopped", "stopping"):
            await runtime.resume(runs[case], actor=OPERATOR)
        for case in ("signal", "holder", "stopped"):
            await runtime.signal(runs[case], "go", GIVEN[case], actor=OPERATOR)
        await chat.advance(3600)
        ended = {case: await runtime.status(run) for case, run in runs.items()}

    assert ended.pop("closed").state == "closed"
    assert {case: (status.state, status.result) for case, status in ended.items()} == {
        case: ("completed", f"Decimal('40.50'), paid-{case}, note of {case}, {GIVEN.get(case)!r}") for case in ended
    }
    assert Counter(old.world.reads) == Counter(list(runs))
    assert Counter(case for case, _ in old.world.payments) == Counter([*runs, *(f"{case} again" for case in ended)])


async def test_the_schedule_goes_on_from_its_last_result(old):
    async with old.chat() as chat:
        await chat.advance(86_400)
        newest = await chat.status()
    assert (newest.task, newest.result) == ("daily", 2)


async def test_an_unfinished_run_still_holds_its_unique_value(old):
    async with old.chat() as chat:
        assert await chat.runtime.start("job", {"case": "review"}, actor=OPERATOR) == old.runs["review"]


async def test_a_member_of_the_chat_finds_its_old_runs_in_private_and_follows_one(old):
    run, chat = old.runs["signal"], old.chat()
    chat._settings.roles["member"] = ["test:cy"]
    async with chat:
        await chat.settle()
        [listing] = await chat.say("runs", person="cy", private=True)
        assert any(f"{each} " in listing.text for each in old.runs.values())
        await chat.say(f"follow {run}", person="cy", private=True)
        await chat.runtime.signal(run, "go", GIVEN["signal"], actor=OPERATOR)
        [outcome] = [post for post in await chat.settle() if post.private_to == "cy"]
        assert "paid-signal" in outcome.text


async def test_a_run_of_the_first_format_counts_as_an_earlier_run_unless_it_waited_for_someone(tmp_path):
    old = Old(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "copy"))
    with closing(sqlite3.connect(old.database)) as database, database:
        database.execute("UPDATE runs SET created_at = state_since - 90")
        asked = "SELECT id, state_since, 'asked', 'sure', 0, '', '{}' FROM runs WHERE task = 'daily'"
        database.execute(f"INSERT INTO events (run_id, at, kind, name, occurrence, actor, detail) {asked}")
    async with at_rest(old.database, old.app, ManualClock(old.now)) as runtime:
        job, daily = await runtime._store.read(lambda tx: (usual_time(tx, "job"), usual_time(tx, "daily")))
    assert (job.seconds, job.runs, daily) == (90, 1, None)


async def test_a_message_that_the_first_format_queued_keeps_its_buttons_until_the_run_moves_on(tmp_path):
    old = Old(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "copy"))
    run = old.runs["failed"]
    payload = json.dumps([{"title": "It failed", "buttons": [{"label": "Resume", "data": f"en resume {run}"}]}])
    with closing(sqlite3.connect(old.database)) as database, database:
        database.execute("UPDATE outbox SET chat = 'test:chat', run_id = ?, payload = ?", (run[1:], payload))
    async with old.chat() as chat:
        await chat.settle()
        [post] = [post for post in chat.posts if post.text.startswith("It failed")]
        assert post.buttons == ["Resume"]
        await chat.press("Resume", post)
        assert post.buttons == []


async def test_a_comment_that_the_first_format_was_waiting_for_is_still_taken(tmp_path):
    old = Old(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "copy"))
    with closing(sqlite3.connect(old.database)) as database, database:
        draft = "SELECT 'test:chat', 'test:cy', id, 'reject', ? FROM reviews WHERE state = 'open'"
        assert database.execute(f"INSERT INTO drafts {draft}", (old.now,)).rowcount == 1
    chat = old.chat()
    chat._settings.roles |= {"member": ["test:cy"], "finance": ["test:cy"]}
    async with chat:
        await chat.settle()
        await chat.say("Too much money", person="cy")
        status = await chat.runtime.status(old.runs["review"])
    assert (status.state, status.reason.cause) == ("closed", "rejected") and "Too much money" in str(status.reason)


async def test_the_card_of_a_takeover_of_the_first_format_does_not_claim_to_have_a_thread(tmp_path):
    old = Old(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "copy"))
    with closing(sqlite3.connect(old.database)) as database:
        [(ref,)] = database.execute(
            "SELECT ref FROM links WHERE question_id IN (SELECT id FROM events WHERE kind = 'held')"
        )
    async with old.chat() as chat:
        chat.posts.append(card := Post(Card(), ref))
        await chat.say(f"claim {old.runs['held']}")
    assert "It needs a person" in card.text and "replies" not in card.text


@pytest.mark.sqlite
async def test_its_approvals_are_exported_before_anything_else_has_opened_it(old, capfd):
    with closing(sqlite3.connect(old.database)) as database, database:
        detail = "json_object('review', id, 'role', role)"
        approved = f"SELECT run_id, asked_at, 'approved', name, 0, '{GRANTED}', {detail} FROM reviews LIMIT 1"
        database.execute(f"INSERT INTO events (run_id, at, kind, name, occurrence, actor, detail) {approved}")
    await print_approvals(Settings(database=str(old.database)), None)
    assert f'"approved","{GRANTED}"' in capfd.readouterr().out


async def test_its_runs_are_found_by_their_inputs_and_receipts(old):
    def found(tx):
        searches = ("case=review", "paid-completed", "job")
        return [[f"R{run.id}" for run in search.find(tx, None, search.Filter(words), 99)] for words in searches]

    async with Store.open(old.database) as store:
        before = await store.read(found)
        await store.write(search_index.catch_up)
        assert await store.read(found) == before
    assert before[:2] == [[old.runs["review"]], [old.runs["completed"]]] and set(before[2]) == {*old.runs.values()}


@pytest.mark.slow
async def test_what_the_first_format_kept_for_a_dead_chat_is_copied_once_and_posted_when_it_is_back(tmp_path):
    old = Old(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "copy"))
    with closing(sqlite3.connect(old.database)) as database, database:
        kept = "chat = 'test:chat', purpose = 'reply', person = 'test:cy', run_id = NULL, payload = ?"
        assert database.execute(f"UPDATE outbox SET {kept}", (json.dumps([{"title": "Kept"}]),)).rowcount == 1
        database.execute("INSERT INTO dead_chats (chat, cause, since) VALUES ('test:chat', 'kicked', ?)", (old.now,))
    copies = []
    for is_back in (False, True):
        async with old.chat() as chat:
            await chat.settle()
            assert all(post.private_to for post in chat.posts)
            if is_back:
                await chat.say("whoami")
            copies += [post.private_to or "chat" for post in chat.posts if post.text.startswith("Kept")]
    assert copies == ["cy", "chat"]
