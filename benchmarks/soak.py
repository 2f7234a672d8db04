"""Does a real `handrail serve` leak under steady work on both platforms, in either process? It needs Linux.

People on the fakes of Slack and Telegram start runs, ask about them, approve them and stop them. Nothing fails.
The first third is for warming up. It exits with 1 unless the last third is flat against the middle one.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from processes import family, resident_megabytes

from tests.support.fakes.platform import FakePlatform, Post
from tests.support.fakes.slack import FakeSlack
from tests.support.fakes.telegram import FakeTelegram

HANDRAIL = str(Path(sys.executable).with_name("handrail"))
APPROVER, MEMBERS = 1, range(10, 20)
SECONDS_A_JOB = 4
"""For each member on each platform, so five runs begin a second."""
POSTS_KEPT = 1000
TOLERANCES = {"resident MB": 2.0, "open files": 4, "threads": 4, "WAL MB": 1.0}
"""How far the median of the last third may be above that of the middle third."""

Sample = dict[str, float]

TASKS = """
import asyncio, time
from dataclasses import replace
from handrail import App
from handrail.adapters.slack.adapter import SlackAdapter
from handrail.adapters.telegram.adapter import TelegramAdapter

def quickened(rates):
    return lambda *given, **named: [replace(rate, interval=rate.interval / 50) for rate in rates(*given, **named)]

for adapter in (SlackAdapter, TelegramAdapter):  # at the true rates, the posts would queue up without end
    adapter.rates = quickened(adapter.rates)

app = App()

@app.task("Job {number}")
async def job(run, number: int, endless: bool) -> str:
    for step in range(5):
        run.progress(step, 5)
        await run.step("wait", asyncio.sleep, 0.02)
        await run.step("compute", time.sleep, 0.02)
    report = await run.save("report.txt", f"A line of report {number}\\n" * 500)
    await run.review("approve", {"number": number})
    await run.act("send", lambda action: {"id": action.key})
    await run.say(f"Sent {number}.", report)
    if endless:
        await run.step("linger", asyncio.sleep, 3600)
    return f"Finished {number}."
"""


class People:
    def __init__(self, slack: FakeSlack) -> None:
        self.done: Counter[str] = Counter()
        self._slack = slack
        self._numbers = count(1)

    async def keep_working(self, fake: FakePlatform, person: int) -> None:
        await asyncio.sleep(MEMBERS.index(person) / len(MEMBERS) * SECONDS_A_JOB)
        while True:
            await asyncio.gather(self._do_a_job(fake, person), asyncio.sleep(SECONDS_A_JOB))

    async def _do_a_job(self, fake: FakePlatform, person: int) -> None:
        number, chat = next(self._numbers), fake.dm(person)
        is_stopped, earlier = number % 4 == 0, set(fake.posts)

        async def told(pattern: str) -> Post:
            fits = re.compile(pattern).search
            post = await shown(fake, lambda post: post.chat == chat and post not in earlier and bool(fits(post.text)))
            earlier.add(post)
            return post

        await fake.say(f"run job number={number} endless={is_stopped}", person)
        [run, *_] = re.findall(r"\bR\d+\b", (await told(rf"Job {number}\b")).text)
        names_it = re.compile(rf"\b{run}\b").search
        await fake.say(f"where is {run} now?", person)
        review = await shown(self._slack, lambda post: "Approve" in post.buttons and bool(names_it(post.text)))
        await told(rf"(?s)\b{run}\b.*Verified")
        await self._slack.press(review, "Approve", APPROVER)
        await told(rf"Sent {number}\.")
        await fake.say(f"stop {run}" if is_stopped else f"status {run}", person)
        await told("Stopped, as" if is_stopped else rf"Finished {number}\.")
        self.done["stopped" if is_stopped else "completed"] += 1


async def shown(fake: FakePlatform, fits: Callable[[Post], bool]) -> Post:
    """It polls, since `fake.until` would have every person search the posts at every call."""
    for _ in range(600):
        if post := next(filter(fits, reversed(fake.posts)), None):
            return post
        await asyncio.sleep(0.1)
    raise TimeoutError(f"A post did not come within a minute. The latest: {fake.posts[-3:]}")


@asynccontextmanager
async def serving(folder: Path, slack: FakeSlack, telegram: FakeTelegram) -> AsyncIterator[int]:
    """Gives its process id."""
    members = [fake.person(number) for fake in (slack, telegram) for number in MEMBERS]
    slack.join(slack.group(1), APPROVER)
    sections = {
        "slack": slack.settings(),
        "telegram": telegram.settings(),
        "roles": {"member": members, "reviewer": [slack.person(APPROVER)], "operator": [slack.person(APPROVER)]},
        "channels": {"reviewer": slack.group(1)},
        "limits": {"messages_per_minute": 100_000},
    }
    lines = [f"{name}.{key} = {json.dumps(value)}" for name, keys in sections.items() for key, value in keys.items()]
    (folder / "handrail.toml").write_text("\n".join(lines))
    (folder / "tasks.py").write_text(TASKS)
    # A developer's own tokens would win over the fakes'.
    environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("HANDRAIL_")}
    with (log := folder / "serve.log").open("w") as errors:
        process = await asyncio.create_subprocess_exec(HANDRAIL, "serve", cwd=folder, env=environment, stderr=errors)
    try:
        while "Serving" not in log.read_text():
            assert process.returncode is None, log.read_text()
            await asyncio.sleep(0.1)
        yield process.pid
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()
        for line in re.findall(r"^.*\b(?:WARNING|ERROR)\b.*$", log.read_text(), re.MULTILINE)[:10]:
            print(line)


def sample(pid: int, folder: Path) -> Sample:
    processes = family(pid)
    return {
        "resident MB": resident_megabytes(pid),
        "open files": sum(len(os.listdir(process / "fd")) for process in processes),
        "threads": sum(len(os.listdir(process / "task")) for process in processes),
        "WAL MB": (folder / "handrail.db-wal").stat().st_size / 1e6,
    }


def medians(samples: list[Sample]) -> Sample:
    return {name: statistics.median(each[name] for each in samples) for name in TOLERANCES}


async def soak(folder: Path, seconds: int) -> list[Sample]:
    """A sample a second."""
    samples = []
    async with (
        FakeSlack() as slack,
        FakeTelegram() as telegram,
        serving(folder, slack, telegram) as pid,
        asyncio.TaskGroup() as group,
    ):
        people, fakes, began = People(slack), (slack, telegram), time.monotonic()
        working = [group.create_task(people.keep_working(fake, person)) for fake in fakes for person in MEMBERS]
        print("minute", *(f"{name:>12}" for name in (*TOLERANCES, "completed", "stopped")))
        for second in range(1, seconds + 1):
            await asyncio.sleep(began + second - time.monotonic())
            samples.append(sample(pid, folder))
            for fake in fakes:  # they search their posts, and would slow the work down as it goes
                del fake.posts[:-POSTS_KEPT], fake.calls[:-POSTS_KEPT]
            if second % 60 == 0:
                figures = (f"{value:>12.1f}" for value in medians(samples[-60:]).values())
                runs = (f"{people.done[ending]:>12,}" for ending in ("completed", "stopped"))
                print(f"{second // 60:>6}", *figures, *runs, flush=True)
        for task in working:
            task.cancel()
    return samples


def is_flat(samples: list[Sample]) -> bool:
    third = len(samples) // 3
    middle, last = medians(samples[-2 * third : -third]), medians(samples[-third:])
    grown = [name for name, tolerance in TOLERANCES.items() if last[name] - middle[name] > tolerance]
    print("Medians of the middle third and the last:")
    for name, tolerance in TOLERANCES.items():
        verdict = "GROWS" if name in grown else "flat"
        print(f"{name:<12} {middle[name]:6.1f} to {last[name]:6.1f}   {verdict} (may rise by {tolerance:g})")
    return not grown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk")
    options = parser.parse_args()
    if options.minutes < 1:
        parser.error("--minutes must be 1 or more")
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        samples = asyncio.run(soak(Path(scratch), options.minutes * 60))
    sys.exit(0 if is_flat(samples) else 1)


if __name__ == "__main__":
    main()
