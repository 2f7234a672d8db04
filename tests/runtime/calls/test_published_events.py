import asyncio
from uuid import UUID

import pytest

from handrail import Expired, RequestRefused
from handrail.bot.maintenance.retention import prune
from handrail.bot.settings.schema import Retention
from handrail.testing import Chat
from tests.support.gate import Gate

WEEK = 7 * 86_400


@pytest.fixture
def waits(app):
    @app.task("Wait")
    async def waits(run, key: str = "abc", times: int = 1):
        return [await run.wait_for("ci", key=key) for _ in range(times)]

    return waits


async def result(runtime, run="R1"):
    return (await runtime.wait(run)).result


async def test_every_run_that_waits_for_the_name_and_key_gets_it_and_no_other(runtime, finish, waits):
    for key in ("abc", "abc", "ABC"):
        [wait] = (await finish(waits, key=key)).waiting_for
        assert (wait.kind, wait.name, wait.key) == ("event", "ci", key)
    assert await runtime.publish("lint", "abc") == 0
    assert await runtime.publish("CI", "abc", {"passed": True}) == 2
    assert [await result(runtime, run) for run in ("R1", "R2", "R3")] == [[{"passed": True}]] * 2 + [None]
    [received] = [event async for event in runtime.history("R1") if event.kind == "event_received"]
    assert (received.actor, received.detail["event_key"]) == ("local", "abc")


@pytest.mark.parametrize(
    ("awaited", "published"), [("1001", 1001), ("1001", 1001.0), (" 7 ", "7"), (str(UUID(int=5)), UUID(int=5))]
)
async def test_a_key_is_compared_as_text(runtime, finish, waits, awaited, published):
    await finish(waits, key=awaited)
    assert await runtime.publish("ci", published) == 1


@pytest.mark.parametrize("key", ["", " ", "a\nb", "k" * 201, True, 1.5, None, ["a"]])
async def test_what_is_no_key_is_refused(runtime, key):
    with pytest.raises(RequestRefused, match="Cannot publish that event: An event's key must"):
        await runtime.publish("ci", key)


async def test_a_task_whose_key_is_empty_fails_and_says_why(finish, waits):
    status = await finish(waits, key="")
    assert status.state == "failed" and "key must have 1 to 200" in status.reason.detail["message"]


async def test_a_run_gets_each_event_once_and_in_order_and_a_repeat_changes_nothing(runtime, finish, waits):
    await runtime.publish("ci", "abc", "failed", request_id="one")
    await finish(waits, times=3)
    assert await runtime.publish("ci", "abc", "failed", request_id="one") == 0
    assert (await runtime.wait("R1")).state == "waiting"
    await asyncio.gather(runtime.publish("ci", "abc", "failed"), runtime.publish("ci", "abc", "passed"))
    assert await result(runtime) == ["failed", "failed", "passed"]


async def test_an_early_event_is_kept_for_seven_days(runtime, finish, waits, clock):
    await runtime.publish("ci", "abc", "early")
    clock.advance(WEEK - 1)
    assert (await finish(waits)).result == ["early"]
    clock.advance(2)
    assert (await finish(waits)).state == "waiting"


async def test_retention_removes_old_events_except_one_that_a_stopped_run_waits_for(runtime, finish, waits, clock):
    await finish(waits, key="taken")
    await finish(waits)
    await runtime.stop("R2")
    await runtime.wait("R2")
    for key in ("abc", "taken", "unwanted"):
        await runtime.publish("ci", key, key)
    await runtime.wait("R1")
    assert (await runtime.wait("R2")).state == "stopped"
    clock.advance(WEEK + 1)
    await runtime.publish("ci", "new", "new")
    await prune(runtime._store, clock.now(), Retention(runs_days=1))
    kept = await runtime._store.read(lambda tx: tx.column("SELECT value FROM published_events ORDER BY id"))
    assert kept == ['"abc"', '"new"']
    await runtime.resume("R2")
    assert await result(runtime, "R2") == ["abc"]


async def test_signals_and_events_do_not_end_each_others_waits(app, runtime, finish):
    @app.task("Wait")
    async def task(run):
        return await asyncio.gather(run.wait_for("ci", key="abc"), run.wait_for("go"))

    await finish(task)
    await runtime.signal("R1", "ci", "signal")
    await runtime.publish("go", "abc", "event")
    status = await runtime.wait("R1")
    assert (len(status.waiting_for), status.kept_signals) == (2, ["ci"])
    await runtime.publish("ci", "abc", "event")
    await runtime.signal("R1", "go", "signal")
    assert await result(runtime) == ["event", "signal"]


async def test_each_item_of_a_batch_gets_the_event(app, runtime, finish):
    @app.task("Wait")
    async def task(run):
        async def region(run, name):
            return [await run.wait_for("ci", key="abc"), await run.wait_for("up", key=name)]

        return [each.result for each in await run.each("regions", ["us", "eu"], region)]

    await finish(task)
    for name, key in ("up", "eu"), ("ci", "abc"), ("up", "us"):
        await runtime.publish(name, key, key)
    assert await result(runtime) == [["abc", "us"], ["abc", "eu"]]


async def test_two_equal_waits_at_once_get_one_event_each(app, runtime, finish):
    @app.task("Wait")
    async def task(run):
        return sorted(await asyncio.gather(run.wait_for("ci", key="abc"), run.wait_for("ci", key="abc")))

    await finish(task)
    await runtime.publish("ci", "abc", 1)
    assert len((await runtime.wait("R1")).waiting_for) == 1
    await runtime.publish("ci", "abc", 2)
    assert await result(runtime) == [1, 2]


async def test_it_reaches_a_run_that_is_busy_in_another_branch(app, runtime):
    gate, waiting = Gate(), asyncio.Event()

    @app.task("Wait")
    async def task(run):
        async def wait():
            waiting.set()
            value = await run.wait_for("ci", key="abc")
            gate.open()
            return value

        return (await asyncio.gather(wait(), run.step("slow", gate)))[0]

    await runtime.start("task")
    await waiting.wait()
    while not (await runtime.status("R1")).waiting_for:
        pass
    assert await runtime.publish("ci", "abc", "passed") == 1
    assert await result(runtime) == "passed"


@pytest.mark.parametrize("in_rounds", [False, True])
async def test_an_event_whose_wait_loses_a_race_is_kept_for_the_next(app, runtime, finish, in_rounds):
    @app.task("Race")
    async def task(run, got: list[str]):
        while len(got) < 4:
            waits = [asyncio.ensure_future(run.wait_for(name, key=1)) for name in "ab"]
            done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            for loser in pending:
                loser.cancel()
            got = got + [wait.result() for wait in waits if wait in done]
            if in_rounds:
                await run.next_round(got=got)
        return sorted(got)

    await finish(task, got=[])
    for number in "12":
        await asyncio.gather(*(runtime.publish(name, 1, name + number) for name in "ab"))
        await runtime.wait("R1")
    assert await result(runtime) == ["a1", "a2", "b1", "b2"]


@pytest.mark.parametrize(("sent_at", "first"), [(59, "it"), (61, "expired")])
async def test_what_counts_is_when_it_came_and_not_when_the_run_went_on(app, runtime, finish, clock, sent_at, first):
    @app.task("Wait")
    async def task(run):
        try:
            return [await run.wait_for("ci", key="abc", expires=60)]
        except Expired:
            return ["expired", await run.wait_for("ci", key="abc")]

    await finish(task)
    await runtime.stop("R1")
    await runtime.wait("R1")
    clock.advance(sent_at)
    await runtime.publish("ci", "abc", "it")
    clock.advance(100)
    await runtime.resume("R1")
    assert await result(runtime) == list(dict.fromkeys([first, "it"]))


async def test_an_event_that_came_before_a_timer_wins_though_both_are_due(app, runtime, finish, clock):
    @app.task("Race")
    async def task(run):
        calls = [run.sleep("enough", 60), run.wait_for("ci", key="abc")]
        return await next(asyncio.as_completed(calls))

    await finish(task)
    await runtime.stop("R1")
    await runtime.wait("R1")
    await runtime.publish("ci", "abc", "event")
    clock.advance(100)
    await runtime.resume("R1")
    assert await result(runtime) == "event"


async def test_a_rewind_or_a_fork_gets_again_only_what_it_has_gone_back_past(runtime, finish, waits):
    await finish(waits, times=3)
    for value in (1, 2):
        await runtime.publish("ci", "abc", value)
    await runtime.wait("R1")
    await runtime.rewind("R1", "ci#2")
    await runtime.wait("R1")
    forks = [await runtime.fork("R1", to, both_may_act=True) for to in (None, "")]
    assert [(await runtime.wait(run)).state for run in ("R1", *forks)] == ["waiting"] * 3
    assert await runtime.publish("ci", "abc", 3) == 3
    assert [await result(runtime, run) for run in ("R1", *forks)] == [[1, 2, 3]] * 3


async def test_a_key_that_differs_on_a_replay_blocks_the_run(app, runtime, finish):
    keys = iter("ab")

    @app.task("Wait")
    async def task(run):
        await run.wait_for("ci", key=next(keys))

    await finish(task)
    await runtime.publish("ci", "a")
    assert (await runtime.wait("R1")).reason.cause == "diverged"


SAID = {
    "en": (
        ("status R1", "Waiting, 12 min so far\nWaiting for the event “ci” for 3f2a9c1 (48 min left)"),
        ("what is R1 waiting for?", "Waiting 12 min for the event “ci” for 3f2a9c1."),
        "The event “ci” did not come in time.",
    ),
    "zh": (
        ("状态 R1", "在等 3f2a9c1 的“ci”事件（还剩 48 分钟）"),
        ("R1 在等什么？", "在等 3f2a9c1 的“ci”事件，已经等了 12 分钟。"),
        "“ci”事件到期了还没有来。",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("language", SAID)
async def test_the_status_says_what_is_awaited_and_for_how_long(app, language):
    @app.task("Release")
    async def release(run):
        await run.wait_for("ci", key="3f2a9c1", expires=3600)

    *answers, expired = SAID[language]
    async with Chat(app, language=language) as chat:
        await chat.say("run release")
        await chat.advance(720)
        for question, answer in answers:
            assert answer in (await chat.say(question))[0].text
        assert expired in (await chat.advance(2880))[-1].text
