"""How long do an answer, a stop's report and a review wait behind a backlog of other messages?

The whole service runs on a real database file and the real clock. It talks through the real adapters and SDKs to the
fake platforms on loopback, which answer 429 to any call beyond the platforms' limits. The fakes share this process, so
their work is in the figures for CPU. A wait runs from when the platform has the message until it has the post.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from handrail import App, Run
from handrail.bot.service.interpreter import exempt_start_up_from_collection
from handrail.runtime.base.clock import SystemClock
from handrail.storage.records.runs import Origin
from tests.support.chats import FAKES, FINANCE, MEMBER, OPERATOR, Chat
from tests.support.fakes.platform import Post

QUESTIONS = 5
STARTED_AT_ONCE = 50
LONGEST_WAIT = 600

app = App()


@app.task("Job {number}")
async def quick(run: Run, number: int) -> str:
    await run.step("work", asyncio.sleep, 0)
    return f"Result {number}."


@app.task("Wait {number}")
async def parked(run: Run, number: int) -> None:
    await run.wait_for("go")


@app.task("Refund {number}")
async def refund(run: Run, number: int) -> None:
    await run.review("approve", {"amount": number}, by="finance")


@asynccontextmanager
async def service(platform: str) -> AsyncIterator[Chat]:
    with tempfile.TemporaryDirectory() as folder:
        async with FAKES[platform](rate_limits=True) as fake:
            chat = Chat(fake, app, Path(folder) / "bench.db", SystemClock())
            fake.join(chat.group, FINANCE)
            try:
                await chat.say("whoami")
                exempt_start_up_from_collection()
                yield chat
            finally:
                await chat.stop()


async def start(chat: Chat, task: str, chats: list[str]) -> list[str]:
    """Starts a run in each of the chats, and returns once every run has ended or parked."""
    names: list[str] = []
    for first in range(0, len(chats), STARTED_AT_ONCE):
        names += await asyncio.gather(
            *(
                chat.runtime.start(task, {"number": number}, actor=chat.fake.person(MEMBER), origin=Origin(chat=where))
                for number, where in enumerate(chats[first : first + STARTED_AT_ONCE], first)
            )
        )
    for name in names:
        await chat.runtime.wait(name)
    return names


async def seconds_until(chat: Chat, doing: Awaitable[object], is_it: Callable[[Post], object]) -> float:
    before, began = len(chat.fake.posts), time.monotonic()
    await doing
    await chat.fake.until(lambda: any(map(is_it, chat.fake.posts[before:])), timeout=LONGEST_WAIT)
    return time.monotonic() - began


async def answer(chat: Chat, where: str, text: str) -> float:
    began = time.monotonic()
    said = await chat.fake.say(text, chat=where, mention=True)

    def replies(post: Post) -> bool:
        return post.chat == where and said.ref in (post.reply_to, post.thread)

    await chat.fake.until(lambda: any(map(replies, chat.fake.posts)), timeout=LONGEST_WAIT)
    return time.monotonic() - began


def spread(waits: list[float]) -> str:
    return f"median {statistics.median(waits):.2f} s, worst {max(waits):.2f} s of {len(waits)}"


def throttled(chat: Chat) -> str:
    return f"{sum(call.outcome == 429 for call in chat.fake.calls)} calls throttled"


def everything(chat: Chat) -> str:
    return "\n".join(text for post in chat.fake.posts for text in (post.text, *map(bytes.decode, post.files.values())))


async def quick_runs_in_a_group(runs: int) -> None:
    async with service("telegram") as chat:
        [waiting] = await start(chat, "parked", [chat.group])
        began = time.monotonic()
        await start(chat, "quick", [chat.group] * runs)
        questions = ("status", f"status R{runs // 2}", "runs", "where is it now?", "whoami")
        waits = [await answer(chat, chat.group, text) for text in questions]
        stop = chat.fake.say(f"stop {waiting}", chat=chat.group, mention=True)
        stopped = await seconds_until(chat, stop, lambda post: "Resume" in post.buttons)
        review = await seconds_until(chat, start(chat, "refund", [chat.group]), lambda post: "Approve" in post.buttons)
        await chat.service.catch_up()
        whole = everything(chat)
        missing = sum(f"Result {number}." not in whole for number in range(runs))
        print(f"{runs:,} quick runs in one Telegram group")
        print(f"  answers: {spread(waits)}; a stop's report {stopped:.2f} s; a review {review:.2f} s")
        posts = sum(post.chat == chat.group for post in chat.fake.posts)
        print(f"  all was posted after {time.monotonic() - began:.0f} s, in {posts} messages")
        print(f"  {missing} results missing, {throttled(chat)}")


async def reviews_in_a_group(runs: int) -> None:
    """No review can go into a digest, so the group's rate stays used up."""
    async with service("telegram") as chat:
        await start(chat, "refund", [chat.group] * runs)
        waits = [await answer(chat, chat.group, "status") for _ in range(QUESTIONS)]
        print(f"{runs:,} reviews in one Telegram group\n  answers: {spread(waits)}; {throttled(chat)}")


async def many_chats(platform: str, task: str, chats: int, seconds: float) -> None:
    async with service(platform) as chat:
        await start(chat, task, [chat.fake.group(100 + number) for number in range(chats)])
        waits = [await answer(chat, chat.fake.group(10 + number), "status") for number in range(QUESTIONS)]
        [waiting] = await start(chat, "parked", [chat.group])
        stop = chat.fake.say(f"stop {waiting}", chat=chat.group, mention=True)
        stopped = await seconds_until(chat, stop, lambda post: "Resume" in post.buttons)
        await asyncio.sleep(2)  # for the last notices to be relayed, which is not the cost of waiting
        posts, cpu = len(chat.fake.posts), time.process_time()
        await asyncio.sleep(seconds)
        posts, cpu = len(chat.fake.posts) - posts, time.process_time() - cpu
        left = (await chat.service.backlog()).chats
        print(f"One run of `{task}` in each of {chats:,} {platform} chats, {left:,} still waiting")
        print(f"  answers in fresh chats: {spread(waits)}; a stop's report {stopped:.2f} s")
        print(f"  {posts / seconds:.1f} posts a second on {cpu / seconds:.0%} of a core; {throttled(chat)}")


async def stop_all(runs: int) -> None:
    async with service("slack") as chat:
        names = await start(chat, "parked", [chat.group] * runs)
        await chat.fake.say("stop all", person=OPERATOR, chat=chat.group, mention=True)
        offer = await chat.fake.until(lambda: next((p for p in chat.fake.posts if "Stop them all" in p.buttons), None))
        await chat.service.catch_up()
        before = len(chat.fake.posts)
        pressing = chat.fake.press(offer, "Stop them all", person=OPERATOR)
        took = await seconds_until(chat, pressing, lambda post: "stopped-runs.txt" in post.files)
        await asyncio.sleep(3)
        posts = chat.fake.posts[before:]
        [file] = [post.files["stopped-runs.txt"].decode() for post in posts if "stopped-runs.txt" in post.files]
        missing = sum(f" {name} · " not in file for name in names)
        print(f"`stop all` on {runs:,} runs in one Slack channel")
        print(f"  reported after {took:.1f} s, in {len(posts)} posts; {missing} runs missing from the file")
        print(f"  {(await chat.service.backlog()).messages} messages left, {throttled(chat)}")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("group", "chats", "stop"))
    parser.add_argument("--runs", type=int, default=500, help="runs in the one group")
    parser.add_argument("--chats", type=int, nargs="+", default=[1000, 5000])
    parser.add_argument("--stopped", type=int, default=2000, help="runs for `stop all`")
    parser.add_argument("--seconds", type=float, default=10, help="how long the rate and the CPU are measured for")
    options = parser.parse_args()
    if options.only in (None, "group"):
        await quick_runs_in_a_group(options.runs)
        await reviews_in_a_group(options.runs)
    if options.only in (None, "chats"):
        for platform in FAKES:
            for chats in options.chats:
                await many_chats(platform, "quick", chats, options.seconds)
            # Reviews are urgent too, so they use up the part of the rate that routine posts leave free.
            await many_chats(platform, "refund", max(options.chats), options.seconds)
    if options.only in (None, "stop"):
        await stop_all(options.stopped)


if __name__ == "__main__":
    asyncio.run(main())
