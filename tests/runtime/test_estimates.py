"""How long a run has left, through the real runtime on the test clock."""

import asyncio
import json
import random

import pytest
from pytest import approx

from handrail import Retry, Run
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.estimates import card_lines, estimate_lines, usual_line
from handrail.runtime.estimates.history import usual_time
from tests.support.gate import Gate


class Work:
    """A step that does what the test hands it, one thing at a time."""

    def __init__(self, clock):
        self.clock = clock
        self.orders = asyncio.Queue()
        self.idle = asyncio.Event()

    async def __call__(self, run):
        while True:
            self.idle.set()
            if (order := await self.orders.get()) is None:
                return
            order(run)

    async def do(self, order):
        await self.idle.wait()
        self.idle.clear()
        self.orders.put_nowait(order)
        if order:
            await self.idle.wait()

    async def count(self, counts, total, every):
        for done in counts:
            await self.do(lambda run, done=done: (self.clock.advance(every), run.progress(done, total)))

    async def end(self, after=0):
        await self.idle.wait()
        self.clock.advance(after)
        await self.do(None)


async def stored(runtime, run):
    """The run's status, once its latest progress is on record."""
    for _ in range(3):
        await runtime._store.write(lambda tx: None)
    return await runtime.status(run)


@pytest.fixture
def work(clock):
    return Work(clock)


@pytest.fixture
def importing(app, work):
    @app.task("Import")
    async def importing(run: Run, source: str = "") -> None:
        run.plan("import", "index")
        await run.step("import", work, run)
        await run.step("index", work, run)


@pytest.fixture
def ask(runtime, clock):
    async def ask(run, lines=estimate_lines, language="en"):
        return lines(await stored(runtime, run), Words(language, clock.now()))

    return ask


@pytest.fixture
def start(runtime, work):
    async def start(task="importing", **inputs):
        run = await runtime.start(task, inputs)
        await work.idle.wait()
        return run

    return start


@pytest.fixture
def earlier(runtime, work, start):
    async def earlier(*seconds, index=120, total=0):
        for each in seconds:
            run = await start()
            await work.count([0], total, 0)
            await work.end(each)
            await work.end(index)
            await runtime.wait(run)

    return earlier


@pytest.fixture
def stopped_halfway(runtime, work, start):
    async def stopped_halfway():
        run = await start()
        await work.end(600)
        await work.idle.wait()
        await runtime.stop(run)
        await runtime.wait(run)
        return run

    return stopped_halfway


async def slept(runtime, clock, run, times=1):
    for _ in range(times):
        clock.advance((await runtime.wait(run)).waiting_for[0].until - clock.now())
    return await runtime.wait(run)


async def test_the_pace_so_far_and_what_it_leaves_out(importing, start, work, ask):
    run = await start()
    assert await ask(run) == ["No estimate: it reports no progress, and no earlier run of it has been timed."]
    assert await ask(run, card_lines) == []
    await work.count(range(600, 4201, 600), 10_000, every=60)
    assert await ask(run) == [
        "About 10 min more, at its pace so far: 4,200 of 10,000 in 7 min.",
        "Then one more step, which has never been timed.",
    ]
    assert (await ask(run, language="zh"))[0] == "大约还要 10 分钟。按目前的速度估算：7 分钟完成了 4,200/10,000。"
    assert (await ask(run, card_lines))[0].startswith("About 10 min more, at its pace so far. Then one more step")


async def test_a_few_items_in_an_instant_are_no_pace(importing, start, work, ask):
    run = await start()
    await work.count(range(4), 1_000_000, every=0.1)
    assert await ask(run) == ["Too early to say: it is at 3 of 1,000,000, and has no pace to go by yet."]


async def test_a_stall_withdraws_the_estimate_until_progress_comes(importing, start, work, ask, clock):
    run = await start()
    await work.count(range(11), 100, every=5)
    clock.advance(600)
    assert await ask(run) == ["No estimate: it has been at 10 of 100 for 10 min."]
    assert await ask(run, card_lines) == ["No progress since 08:00 UTC."]
    await work.count(range(11, 41), 100, every=5)
    assert (await ask(run))[0].startswith("About 5 min more, at its pace: ")


@pytest.mark.parametrize(
    ("counts", "left"),
    [
        ([*range(0, 91, 10), *range(21)], 800),  # it starts again from zero, more slowly
        (range(60, 71), 300),  # it carries on from a checkpoint of its own
    ],
)
async def test_only_work_that_was_seen_counts_towards_the_pace(importing, start, work, runtime, counts, left):
    run = await start()
    await work.count(counts, 100, every=10)
    assert (await stored(runtime, run)).estimate.seconds == approx(left)


async def test_a_changed_pace_outweighs_the_old_one(importing, start, work, runtime):
    run = await start()
    await work.count(range(41), 100, every=1)
    await work.count(range(41, 61), 100, every=10)
    estimate = (await stored(runtime, run)).estimate
    assert (estimate.basis, estimate.seconds) == ("recent_pace", approx(400))


async def test_a_total_that_keeps_growing_gives_only_a_least_time(importing, start, work, ask):
    run = await start()
    for done in range(10):
        await work.count([done], 10 + 2 * done, every=60)
    answer, caveat = await ask(run)
    assert answer.startswith("At least 19 min more") and caveat.startswith("Its total is still growing.")


async def test_the_end_of_a_count_is_not_the_end_of_its_step(importing, start, work, ask):
    run = await start()
    await work.count(range(11), 10, every=10)
    assert await ask(run) == ["No estimate: it has reached 10 of 10, and has not finished yet."]


async def test_earlier_runs_without_their_outliers_and_failures(importing, earlier, start, work, ask, runtime, clock):
    await earlier(590, 600, 610, 36_000)
    failing = await start()
    work.orders.put_nowait(lambda run: 1 / 0)
    assert (await runtime.wait(failing)).state == "failed"
    assert await ask(failing) == ["It will not finish by itself: it has failed."]
    work.idle.clear()
    run = await start()
    clock.advance(240)
    assert await ask(run) == ["About 8 min more, going by 3 earlier runs."]
    usual = await runtime._store.read(lambda tx: usual_time(tx, "importing"))
    assert usual_line(usual, Words("en", 0)) == "It usually takes about 12 min, going by 3 earlier runs."
    await work.end(360)
    await work.idle.wait()
    assert await ask(run) == ["About 2 min more, going by 4 earlier runs."]


async def test_a_run_past_its_estimate_says_so_and_then_that_it_is_far_slower(importing, earlier, start, ask, clock):
    await earlier(590, 600, 610)
    run = await start()
    clock.advance(900)
    assert await ask(run) == [
        "No estimate: it is taking longer than expected, at 15 min so far.",
        "It usually takes about 12 min, going by 3 earlier runs.",
    ]
    clock.advance(1500)
    assert (await ask(run))[1] == "Far slower than usual: 40 min so far, and the whole run usually takes 12 min."


async def test_a_slow_pace_is_noticed_before_the_usual_time_is_up(importing, earlier, start, work, runtime):
    await earlier(590, 600, 610, total=100)
    run = await start()
    await work.count(range(11), 100, every=40)
    estimate = (await stored(runtime, run)).estimate
    assert estimate.slow and estimate.seconds == approx(3600 + 120)


async def test_a_larger_run_takes_longer_and_is_not_slow(importing, earlier, start, work, ask, runtime):
    await earlier(590, 600, 610, total=100, index=10)
    run = await start()
    await work.count([0], 1000, every=0)
    assert await ask(run) == ["About 1 h 40 min more, going by 3 earlier runs, adjusted for size."]
    await work.count(range(100, 901, 100), 1000, every=600)
    estimate = (await stored(runtime, run)).estimate
    assert not estimate.slow and estimate.seconds == approx(610)


async def test_unlike_earlier_runs_give_a_range(importing, earlier, start, ask):
    await earlier(60, 120, 600, 1200, 1500, index=0)
    assert await ask(await start()) == ["Between 2 min and 20 min more, going by 5 earlier runs."]


async def test_runs_with_the_same_inputs_count_for_more(importing, earlier, start, work, runtime):
    for _ in range(3):
        run = await start(source="archive")
        await work.end(6000)
        await work.end()
        await runtime.wait(run)
    await earlier(*[60] * 5)
    assert (await stored(runtime, await start(source="archive"))).estimate.seconds == approx(6000)


async def test_waiting_for_a_person_is_no_work(app, runtime, start, work, ask, clock):
    @app.task("Publish")
    async def publish(run: Run) -> None:
        await run.step("draft", work, run)
        await run.ask("sure", "Sure?")
        await run.step("send", work, run)

    first = await start("publish")
    await work.end(300)
    await runtime.wait(first)
    assert await ask(first) == ["No estimate while it waits for someone's answer."]
    clock.advance(86_400)
    await runtime.answer(first, "yes")
    await work.end(60)
    assert (await runtime.wait(first)).estimate is None
    second = await start("publish")
    assert await ask(second) == [
        "About 6 min more, going by just 1 earlier run.",
        "It will also wait for someone's answer, which is not counted.",
    ]
    assert (await stored(runtime, second)).estimate.finish_at is None


async def test_a_sleep_is_known_exactly_and_never_slow(app, runtime, clock, ask):
    @app.task("Remind")
    async def remind(run: Run, seconds: int) -> None:
        await run.sleep("until then", seconds)
        await run.step("send", clock.advance, 60)

    first = await runtime.start("remind", {"seconds": 300})
    await runtime.wait(first)
    assert (await ask(first))[0] == "At least 5 min more: it is waiting on a timer."
    await slept(runtime, clock, first)
    for _ in range(2):
        await slept(runtime, clock, await runtime.start("remind", {"seconds": 300}))
    await runtime.wait(run := await runtime.start("remind", {"seconds": 36_000}))
    clock.advance(30_000)
    estimate = (await runtime.status(run)).estimate
    assert (estimate.seconds, estimate.slow) == (approx(6060), False)


async def test_a_retry_adds_its_delay_and_starts_the_step_again(importing, earlier, start, work, runtime, clock):
    def refuse(run):
        raise Retry("busy", after=900)

    await earlier(600)
    run = await start()
    clock.advance(500)
    work.idle.clear()
    work.orders.put_nowait(refuse)
    assert (await runtime.wait(run)).estimate.seconds == approx(900 + 600 + 120)
    clock.advance(900)
    await work.idle.wait()
    clock.advance(100)
    assert (await stored(runtime, run)).estimate.seconds == approx(500 + 120)


@pytest.mark.parametrize("counted_by", ["progress", "plan", "batch"])
async def test_a_loop_keeps_its_pace_across_parking_and_downtime(app, database, clock, counted_by):
    async def item(run, number):
        await run.step("fetch", clock.advance, 20)
        await run.sleep("pause", 40)

    @app.task("Crawl")
    async def crawl(run: Run) -> None:
        if counted_by == "batch":
            await run.each("pages", range(20), item, limit=1)
            return
        if counted_by == "plan":
            run.plan(*(f"page {number}" for number in range(20)))
        for number in range(20):
            if counted_by == "progress":
                run.progress(number, 20)
            await item(run, number)
            await run.step(f"page {number}", str)

    async with app.open(database, clock=clock) as runtime:
        await slept(runtime, clock, run := await runtime.start("crawl"), times=5)
    clock.advance(86_400)
    async with app.open(database, clock=clock) as runtime:
        estimate = (await slept(runtime, clock, run, times=0)).estimate
    assert estimate.basis == "pace" and estimate.seconds == approx(14 * 60 - 20, rel=0.02)
    assert estimate.untimed_steps == 0


async def test_progress_resumes_after_a_restart(app, importing, database, clock, work):
    async with app.open(database, clock=clock) as runtime:
        run = await runtime.start("importing")
        await work.count(range(51), 100, every=10)
        await stored(runtime, run)
    clock.advance(3600)
    work.idle.clear()
    async with app.open(database, clock=clock) as runtime:
        await work.count([50], 100, every=5)
        assert (await stored(runtime, run)).estimate.why_none == "early"
        await work.count(range(51, 61), 100, every=10)
        assert (await stored(runtime, run)).estimate.seconds == approx(400)


async def test_one_turn_of_a_loop_is_not_taken_for_the_run(app, start, work, ask):
    @app.task("Copy")
    async def copy(run: Run) -> None:
        run.plan("copy")
        for _ in range(5):
            await run.step("copy", work, run)

    run = await start("copy")
    await work.end(100)
    await work.count(range(6), 10, every=10)
    assert (await ask(run))[1] == "More steps may follow, which are not counted."


async def test_a_loop_that_ended_early_says_nothing_of_the_next_step(app, start, work, clock, runtime):
    @app.task("Search")
    async def search(run: Run) -> None:
        for number in range(10):
            await run.step("look", clock.advance, 10)
            run.progress(number + 1, 100)
        await run.step("report", work, run)

    assert (await stored(runtime, await start("search"))).estimate.why_none == "untimed"


async def test_time_spent_stopped_is_no_work(importing, stopped_halfway, start, work, runtime, clock, ask):
    run = await stopped_halfway()
    assert await ask(run) == ["It will not finish by itself: it is stopped."]
    clock.advance(86_400)
    work.idle.clear()
    await runtime.resume(run)
    await work.end(120)
    await runtime.wait(run)
    assert (await stored(runtime, await start())).estimate.seconds == approx(720)


async def test_a_batch_has_no_pace_until_its_first_wave_is_through(app, runtime, clock):
    gates = [Gate() for _ in range(12)]

    @app.task("Send")
    async def send(run: Run) -> None:
        await run.each("mail", range(12), lambda run, number: run.step("send", gates[number]), limit=4)

    async def end(*numbers):
        for number in numbers:
            gates[number].open()
            await gates[number + 4].reached.wait()
        return (await stored(runtime, run)).estimate

    run = await runtime.start("send")
    await gates[3].reached.wait()
    clock.advance(60)
    assert (await end(0, 1)).why_none == "early"
    assert (await end(2, 3)).seconds == approx(120)


async def test_of_two_counted_steps_side_by_side_the_slower_decides(app, runtime, clock):
    quick, slow = Work(clock), Work(clock)

    @app.task("Mirror")
    async def mirror(run: Run) -> None:
        await asyncio.gather(run.step("slow", slow, run), run.step("quick", quick, run))

    run = await runtime.start("mirror")
    for done in range(5):
        await quick.count([done], 10, every=10)
        await slow.count([done], 50, every=0)
    assert (await stored(runtime, run)).estimate.seconds == approx(460)


async def test_a_count_is_shown_as_it_was_last_reported(importing, start, work, ask):
    run = await start()
    await work.count([0, 2000, 4000], 10_000, every=60)
    await work.count([4001, 4002], 10_000, every=0)
    assert (await ask(run))[0] == "About 3 min more, at its pace so far: 4,002 of 10,000 in 2 min."


async def test_a_fork_has_an_estimate_and_is_no_earlier_run(importing, earlier, stopped_halfway, work, runtime):
    await earlier(600)
    run = await stopped_halfway()
    work.idle.clear()
    fork = await runtime.fork(run)
    await work.idle.wait()
    assert (await stored(runtime, fork)).estimate.seconds == approx(120)
    await work.end(120)
    await runtime.wait(fork)
    assert (await runtime._store.read(lambda tx: usual_time(tx, "importing"))).runs == 1


async def test_a_rewound_run_is_timed_afresh(importing, earlier, stopped_halfway, work, runtime):
    await earlier(600)
    run = await stopped_halfway()
    work.idle.clear()
    await runtime.rewind(run)
    await work.idle.wait()
    assert (await stored(runtime, run)).estimate.seconds == approx(720)


async def test_rounds_are_timed_as_one_run(app, runtime, clock):
    @app.task("Drain")
    async def drain(run: Run, left: int = 5) -> None:
        await run.sleep("pause", 60)
        if left > 1:
            await run.next_round(left=left - 1)

    await slept(runtime, clock, await runtime.start("drain"), times=5)
    assert (await slept(runtime, clock, await runtime.start("drain"), times=2)).estimate.seconds == approx(180)


async def test_one_long_sleep_is_no_stall_but_polling_a_stuck_job_is(app, runtime, clock):
    @app.task("Watch")
    async def watch(run: Run, long_pause: int = 3600) -> None:
        for look in range(100):
            run.progress(min(look * 10, 90), 100)
            await run.sleep("pause", long_pause if look == 5 else 60)

    run = await runtime.start("watch")
    await slept(runtime, clock, run, times=5)
    clock.advance(3000)
    assert (await runtime.status(run)).estimate.seconds == approx(600 + 4 * 60)
    stuck = await runtime.start("watch", {"long_pause": 60})
    assert (await slept(runtime, clock, stuck, times=9)).estimate.seconds == approx(60)
    assert (await slept(runtime, clock, stuck, times=5)).estimate.why_none == "stalled"


@pytest.mark.parametrize("seed", range(3))
async def test_no_count_however_odd_breaks_a_run_or_its_status(importing, earlier, start, work, runtime, clock, seed):
    rng, numbers = random.Random(seed), [0, 5e-324, 1e-9, 0.5, 1, 2, 3, 100, 1e15, 1e308]
    await earlier(590, 600, 610, total=100)
    run = await start()
    for _ in range(15):
        total = rng.choice(numbers)
        for done in sorted(rng.sample(numbers, 5)):
            await work.count([done], total, every=rng.choice([0, 0.001, 40, 1e6]))
            status = await stored(runtime, run)
            left = json.loads(status.model_dump_json())["estimate"]["seconds"]
            assert status.state == "running" and (left > 0 if left is not None else status.estimate.why_none)
            words = Words("en", clock.now())
            assert 1 <= len(estimate_lines(status, words)) <= 2 and len(card_lines(status, words)) <= 2
