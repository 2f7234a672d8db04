import asyncio
from collections import Counter

import pytest

from handrail import Close
from tests.support.gate import Gate


def counts(status):
    batch = status.batches[-1]
    return batch.done, batch.failed, batch.unknown, batch.begun, batch.untouched


async def test_outcomes_are_in_the_items_order_and_the_limit_holds(app, finish):
    busy, most = set(), []

    async def work(number):
        busy.add(number)
        most.append(len(busy))
        for _ in range(20 - number):
            await asyncio.sleep(0)
        busy.remove(number)
        return {n: n * 10 for n in range(6) if n != 3}[number]

    @app.task("Batch")
    async def task(run):
        run.plan("rows")
        outcomes = await run.each(
            "rows", range(6), lambda run, n: run.step("look up", work, n), limit=2, max_failures=1
        )
        return [(outcome.key, outcome.ok, outcome.result, outcome.error) for outcome in outcomes][2:5]

    status = await finish(task)
    assert status.result == [
        ["2", True, 20, None],
        ["3", False, None, "KeyError: 3"],
        ["4", True, 40, None],
    ]
    assert (max(most), counts(status), status.position.planned_done) == (2, (5, 1, 0, 0, 0), 1)


async def test_the_final_message_does_not_hide_failed_items(app, chat):
    @app.task("Batch")
    async def task(run):
        await run.each(
            "rows", ["a", "b", "c"], lambda run, row: run.step("read", {"a": 1}.__getitem__, row), max_failures=9
        )

    *_, told = await chat.say("run task")
    assert "rows (3 in all): 1 done, 2 failed (" in told.text


async def test_an_unknown_item_halts_the_batch_and_resolving_it_sends_only_the_rest(app, chat, shop):
    @app.task("Mail")
    async def task(run):
        await run.each("mail", range(50), lambda run, number: run.act("send", shop.pay, number), limit=4)

    shop.faults = [None] * 21 + ["lose the answer"]
    *_, told = await chat.say("run task")
    sent = len(shop.paid)
    assert counts(await chat.status()) == (sent - 1, 0, 1, 0, 50 - sent) and sent < 30
    assert f"mail (50 in all): {sent - 1} done, 1 unknown, {50 - sent} not begun" in told.text
    await chat.crash()
    await chat.press("It happened")
    assert sorted(shop.paid) == list(range(50)) and counts(await chat.status()) == (50, 0, 0, 0, 0)


async def test_a_crash_in_the_middle_sends_each_item_once(app, chat, shop):
    async def one(run, number):
        text = await run.step("render", str, number)
        await run.act("send", shop.pay, text, check=shop.find)

    @app.task("Mail")
    async def task(run):
        await run.each("mail", range(60), one)

    chat.crash_after("mail[17]/send")
    chat.crash_before("mail[44]/render")
    await chat.say("run task")
    await chat.advance(600)
    assert (await chat.status()).state == "completed" and Counter(shop.paid) == Counter(map(str, range(60)))


@pytest.mark.parametrize("limit", [1, 3])
async def test_too_many_failures_stop_new_items_and_one_resume_reopens_them_all(app, chat, shop, limit):
    broken = {1, 3, 4}

    async def one(run, number):
        await run.step("render", lambda: 1 / (number not in broken))
        await run.act("send", shop.pay, number)

    @app.task("Mail")
    async def task(run):
        await run.each("mail", range(20), one, limit=limit, max_failures=2)

    await chat.say("run task")
    status = await chat.status()
    assert (status.state, status.batches[0].failed) == ("failed", 3) and status.batches[0].untouched > 5
    broken.clear()
    await chat.press("Resume")
    assert (await chat.status()).state == "completed" and sorted(shop.paid) == list(range(20))


async def test_an_item_watches_its_own_object_and_is_rechecked_alone(app, chat, shop):
    versions, reads = dict.fromkeys("abc", 1), Counter()

    def read(key):
        reads[key] += 1
        return versions[key]

    async def one(run, key):
        seen = await run.observe("row", read, key)
        if key == "b":
            await run.ask("go", f"Version {seen}?")
        await run.act("send", shop.pay, key, seen)

    @app.task("Mail")
    async def task(run):
        await run.each("mail", list("abc"), one)

    await chat.say("run task")
    versions.update(a=2, b=2)
    await chat.say("answer yes")
    assert (await chat.status()).reason.name == "mail[b]/row"
    await chat.press("Recheck")
    await chat.say("answer yes")
    assert sorted(shop.paid) == [("a", 1), ("b", 2), ("c", 1)] and (reads["a"], reads["c"]) == (2, 2)


async def test_status_counts_items_while_they_run(app, chat):
    gate = Gate()

    @app.task("Batch")
    async def task(run):
        await run.each("rows", range(10), lambda run, n: run.step("work", gate if n == 4 else int), limit=1)

    await chat.say("run task", wait=False)
    await gate.reached.wait()
    while not (await chat.status()).current:
        pass
    [answer] = await chat.say("status", wait=False)
    assert "▰▰▰▰▱▱▱▱▱▱ 4 of 10\nrows (10 in all): 4 done, 1 begun, 5 not begun" in answer.text
    gate.open()


async def test_batches_nest_and_close_ends_the_run(app, finish, shop):
    async def cell(run, column):
        await run.act("send", shop.pay, column)

    async def row(run, number):
        if number == 2:
            raise Close("enough")
        await run.each("cells", ["x", "y"], cell)

    @app.task("Batch")
    async def task(run):
        await run.each("rows", range(4), row, limit=1, max_failures=9)

    status = await finish(task)
    assert status.state == "closed" and len(shop.paid) == 4
    assert "rows[1]/cells[y]/send" in status.checkpoint.actions_done


@pytest.mark.parametrize(
    ("items", "message"),
    [([1, 2, 1], "Two items of 'rows' have the key '1'"), ([object()], "Pass key="), ("abc", "not one piece of text")],
)
async def test_items_that_cannot_be_told_apart_are_refused_before_any_starts(app, finish, shop, items, message):
    @app.task("Batch")
    async def task(run):
        await run.each("rows", items, lambda run, item: run.act("send", shop.pay))

    assert message in (await finish(task)).reason.detail["message"] and shop.keys == []


async def test_long_and_odd_keys_stay_distinct(app, finish):
    @app.task("Batch")
    async def task(run):
        items = ["x" * 500 + "1", "x" * 500 + "2", "a\nb", "a]/b", ""]
        return [
            outcome.result for outcome in await run.each("rows", items, lambda run, item: run.step("len", len, item))
        ]

    assert (await finish(task)).result == [501, 501, 3, 4, 0]
