from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from handrail import Run, Schedule
from handrail.bot.settings.errors import SetupError
from handrail.testing import Chat, ManualClock
from tests.support.chats import OPERATOR, SLOW_TELEGRAM, chat_fixture

HOUR, DAY = 3600, 86_400
chat = chat_fixture("slack", SLOW_TELEGRAM)


def at(text, zone="UTC"):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp()


def scheduled(app, results=(), *, name="nightly", cron="0 * * * *", **options):
    """Gives what `previous` was for each run. A result of `wait` waits for a signal, and one of `fail` raises."""
    seen, results = [], list(results)

    async def task(run: Run) -> str:
        previous = await run.previous()
        result = await run.step("look", lambda: seen.append(previous) or (results.pop(0) if results else "fine"))
        if result == "wait":
            await run.wait_for("go")
        if result == "fail":
            raise RuntimeError("no disk")
        return result

    task.__name__ = name
    app.task(name.title(), schedule=Schedule(cron, **options))(task)
    return seen


async def serve_at(app, database, moment):
    """Start the runtime at that time, and give the runs, oldest first."""
    async with app.open(database, clock=ManualClock(moment)) as runtime:
        return [await runtime.wait(run.id) for run in reversed(await runtime.runs())]


async def test_nine_in_shanghai_fires_once_and_never_early_across_restarts(app, database):
    scheduled(app, cron="0 9 * * *", tz="Asia/Shanghai")
    counts = []
    for moment in ("01T07:00", "01T08:00", "01T08:59:59", "01T09:05", "01T09:06", "01T17:00", "02T09:00"):
        counts.append(len(runs := await serve_at(app, database, at(f"2027-03-{moment}", "Asia/Shanghai"))))
    assert counts == [0, 0, 0, 1, 1, 1, 2]
    assert [(run.state, run.firing.at, run.firing.late) for run in runs] == [
        ("completed", at(f"2027-03-0{day}T01:00"), False) for day in (1, 2)
    ]


@pytest.mark.parametrize(
    ("start", "times"),
    [
        ("2027-03-27T00:00", ["03-27 02:30+0100", "03-28 03:00+0200", "03-29 02:30+0200"]),
        ("2027-10-30T00:00", ["10-30 02:30+0200", "10-31 02:30+0200", "11-01 02:30+0100"]),
    ],
)
async def test_half_past_two_in_berlin_comes_once_a_day_across_clock_changes(app, database, start, times):
    scheduled(app, cron="30 2 * * *", tz="Europe/Berlin")
    start = at(start, "Europe/Berlin")
    # A restart at each half hour of those nights, the repeated hour included.
    for moment in (start + day * DAY + half * 1800 for day in range(3) for half in range(9)):
        runs = await serve_at(app, database, moment)
    assert [
        f"{datetime.fromtimestamp(run.created_at, ZoneInfo('Europe/Berlin')):%m-%d %H:%M%z}" for run in runs
    ] == times


async def test_after_48_hours_down_one_skips_visibly_and_one_runs_once_late(app, chat):
    to = chat.group
    skipping, catching_up = scheduled(app, name="skips", to=to), scheduled(app, name="catches", to=to, missed="once")
    await chat.start()
    await chat.stop()
    chat.clock.advance(48 * HOUR + 1800)
    await chat.start()
    await chat.settle("R1", "R2")
    said = "\n".join(post.text for post in chat.fake.posts)
    assert (len(skipping), len(catching_up), len(await chat.runtime.runs())) == (0, 1, 2)
    assert "Skipped\nThe service was down at 48 of its times, from 2027-01-15 09:00 UTC" in said
    assert "started late, once, for 48 missed times" in said and {post.chat for post in chat.fake.posts} == {to}


async def test_only_a_change_or_trouble_is_posted(app):
    seen = scheduled(app, ["a", "a", "b", "fail", "b", "b"])
    async with Chat(app) as chat:
        posts = [[post.text for post in await chat.advance(HOUR)] for _ in range(6)]
        assert [len(texts) for texts in posts] == [1, 0, 1, 2, 1, 0]
        assert posts[2][0].endswith("b") and "no disk" in posts[3][1]
        assert seen == [None, "a", "a", "b", "b", "b"]
        await chat.say("run nightly")
        assert await chat.advance(HOUR) != [] and seen[-2:] == ["b", "b"]


async def test_a_crash_in_an_unchanged_run_neither_fires_again_nor_posts(app):
    scheduled(app)
    async with Chat(app) as chat:
        await chat.advance(HOUR)
        chat.crash_before("look")
        assert await chat.advance(HOUR) == []
        assert [run.state for run in await chat.runtime.runs()] == ["completed"] * 2


async def test_with_notify_always_each_run_has_a_card_and_a_result(app):
    scheduled(app, notify="always")
    async with Chat(app) as chat:
        assert len(await chat.advance(2 * HOUR)) == 4


@pytest.mark.parametrize(("overlap", "during", "after"), [("skip", 1, 1), ("queue", 1, 2), ("allow", 4, 4)])
async def test_overlap(app, overlap, during, after):
    seen = scheduled(app, ["wait"], overlap=overlap)
    async with Chat(app) as chat:
        skips = [post for post in await chat.advance(4 * HOUR) if "Skipped\nR1 is not finished" in post.text]
        assert (len(seen), len(skips)) == (during, overlap != "allow")
        await chat.runtime.signal("R1", "go")
        await chat.settle()
        assert len(seen) == after


async def test_a_pause_lasts_and_leaves_the_current_run_alone(app, chat):
    seen = scheduled(app, ["wait"], tz="Asia/Shanghai")
    await chat.start()
    chat.clock.advance(HOUR)
    await chat.settle("R1")
    [listed] = await chat.say("schedules", person=OPERATOR)
    assert (
        "nightly · 0 * * * *\nNightly\nNext: 2027-01-15 18:00 Asia/Shanghai, in 1 h\nLast: R1, Waiting" in listed.text
    )
    assert "Only an operator" in await chat.ask("pause nightly")
    [paused] = await chat.press(listed, "Pause nightly", person=OPERATOR)
    assert "R1 has already started, and is left alone" in paused.text
    assert (await chat.runtime.status("R1")).state == "waiting"
    await chat.say("stop R1", person=OPERATOR)
    await chat.settle("R1")
    await chat.stop()
    chat.clock.advance(5 * HOUR)
    assert "暂停" in await chat.ask("定时") and len(await chat.runtime.runs()) == 1
    assert "No schedule is called “nighty”" in await chat.ask("pause nighty", person=OPERATOR)
    assert "Paused by you" in await chat.ask("resume nightly", person=OPERATOR)
    assert "nightly is on" in await chat.ask("resume the nightly schedule", person=OPERATOR)
    chat.clock.advance(HOUR)
    assert (await chat.settle("R2")).state == "completed" and len(seen) == 2


async def test_with_no_chat_named_the_operators_hear_and_answer_for_the_requester(app, chat):
    @app.task("Tidy", schedule=Schedule("@hourly"))
    async def tidy(run: Run) -> None:
        await run.review("sure", "Delete old files", by="requester")

    await chat.start()
    chat.clock.advance(HOUR)
    await chat.settle("R1")
    review = chat.fake.posts[-1]
    assert review.chat == chat.fake.dm(OPERATOR) and "(operator) to approve" in review.text
    await chat.press(review, "Approve", person=OPERATOR)
    assert (await chat.settle("R1")).state == "completed"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"cron": "0 25 * * *"}, "bad hour"),
        ({"cron": "0 9 * *"}, "five fields"),
        ({"cron": "0 0 30 2 *"}, "bad day-of-month"),
        ({"tz": "Asia/Shangai"}, "such as 'Asia/Shanghai'"),
        ({"tz": "UTC+8"}, "such as 'Asia/Shanghai' or"),
        ({"overlap": "wait"}, "skip, queue, allow"),
        ({"inputs": {"day": 1}}, "day is unknown"),
    ],
)
def test_a_bad_schedule_is_refused_when_the_task_is_defined(app, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        scheduled(app, **options)


async def test_a_bad_chat_stops_the_start(app):
    scheduled(app, to="#ops")
    with pytest.raises(SetupError, match="`to` in the schedule of nightly: '#ops' is not a chat"):
        async with Chat(app):
            pass


async def test_a_short_restart_misses_nothing_and_makes_no_burst(app, database):
    scheduled(app, cron="* * * * *")
    await serve_at(app, database, at("2027-03-01T09:00:50"))
    assert [run.state for run in await serve_at(app, database, at("2027-03-01T09:03:05"))] == ["completed"]
