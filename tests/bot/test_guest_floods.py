"""Guests get only what staff leave of the workers and of the platform's rates, and leave nothing behind for ever."""

import asyncio

import pytest

from handrail.adapters.adapter import Rate
from handrail.bot.delivery.rate_limit import RateLimiter
from handrail.bot.delivery.slots import Lane, SlotQueue
from handrail.bot.maintenance.retention import DAY, prune
from handrail.bot.settings.schema import Retention
from handrail.runtime.state.takeovers import TakeoverPolicy
from handrail.runtime.task import CASE_TASK
from handrail.runtime.worker.temporal import claims
from handrail.storage.records.chats import Urgency
from handrail.storage.records.runs import Origin, State
from handrail.storage.tables import runs, waits
from tests.bot.test_backlog import queued
from tests.support.chats import FINANCE, GUEST, MEMBER, OPERATOR, OTHER_GUEST, chat_fixture

busy = chat_fixture("telegram", paced=True)
chat = chat_fixture("telegram")


@pytest.fixture
def going(app):
    """The numbers of the runs that are inside their step, each with the event that lets it finish."""
    going = asyncio.Queue()

    @app.task("Job {number}", guests=True)
    async def job(run, number: int):
        async def work():
            going.put_nowait((number, finish := asyncio.Event()))
            await finish.wait()

        await run.step("work", work)

    @app.task("Refund", guests=True)
    async def refund(run):
        await run.ask("order", "Which order is it?", int)

    @app.task("Voucher", guests=True)
    async def voucher(run):
        await run.ask("worth", "How much?", int, by="finance")

    @app.task("Deploy")
    async def deploy(run):
        await run.review("ship", {"version": 3}, by="finance")

    return going


async def take_slots(chat, seconds):
    """Lets that time pass, a slot of the channel at a time."""
    for _ in range(seconds // 5):
        chat.clock.advance(5)
        await queued(chat)


async def test_behind_many_cases_staffs_posts_take_the_channels_next_slots(busy, going):
    busy.admit_guests()
    await busy.start()
    member, operator, guests = busy.fake.person(MEMBER), busy.fake.person(OPERATOR), range(20, 44)
    cases = [await busy.runtime.start(CASE_TASK, {"text": "help"}, actor=busy.fake.person(each)) for each in guests]
    await queued(busy, *cases)
    for line in range(4):
        for case, guest in zip(cases[-2:], guests[-2:], strict=True):
            await busy.runtime.tell(case, f"line {line} of {case}", actor=busy.fake.person(guest))
    await busy.runtime.claim(cases[-1], actor=operator)
    await queued(busy, await busy.runtime.start("deploy", actor=member, origin=Origin(chat=busy.group)))

    def in_the_channel():
        return [post for post in busy.fake.posts if post.chat == busy.group]

    # The clock has not moved, so the review has taken what the packages had to leave of the burst.
    assert "Approve" in in_the_channel()[-1].buttons and len(in_the_channel()) < 6
    for _ in range(4):  # over a minute, for which the other packages are not given up on
        await take_slots(busy, 20)
    await busy.service._delivery_watch.check()
    assert (await busy.service.health())[0] == []
    while not any(f"line 3 of {cases[-2]}" in post.text for post in in_the_channel()):
        await take_slots(busy, 20)
    texts = [post.text for post in in_the_channel()]

    def place(words):
        return next(index for index, text in enumerate(texts) if words in text)

    claimed, unclaimed = (
        [place(f"{case} ·"), *(place(f"line {n} of {case}") for n in range(4))] for case in cases[:-3:-1]
    )
    assert claimed + unclaimed == sorted(claimed + unclaimed)
    assert claimed[-1] < place(f"{cases[-3]} ·")
    assert not [post for post in busy.fake.posts if post.chat == operator and "R23" in post.text]


async def test_staffs_edits_go_before_guests_posts_on_a_shared_rate(clock):
    given, rates = [], [Rate("all", interval=1, burst=1)]
    slots = SlotQueue(clock, RateLimiter(clock), lambda _: rates, given.append)
    asked = [Urgency.ANSWER, Urgency.GUEST_EDIT, Urgency.GUEST, Urgency.CARD_EDIT, Urgency.GUEST_ATTENDED]
    for urgency in asked:
        slots.request(Lane(urgency.name, urgency.is_edit), urgency)
    for index in range(len(asked)):
        slots.release(given[index], was_used=False)
    assert [slot.lane.chat for slot in given] == ["ANSWER", "GUEST_ATTENDED", "CARD_EDIT", "GUEST", "GUEST_EDIT"]


async def test_guests_runs_take_only_their_share_of_the_workers(chat, going):
    chat.admit_guests(runs_at_once=1)
    chat.settings["limits"] = {"runs_at_once": 2}
    await chat.start()
    for number, person in enumerate([GUEST, GUEST, OTHER_GUEST, MEMBER], start=1):
        await chat.runtime.start("job", {"number": number}, actor=chat.fake.person(person))
    finish = dict([await going.get(), await going.get()])
    assert set(finish) == {1, 4}
    finish[4].set()
    await chat.runtime.wait("R4")
    assert (await chat.runtime.status("R2")).state is State.QUEUED

    def with_temporal(tx):
        now, policy = chat.clock.now(), TakeoverPolicy()
        assert claims.next_wake(1, now, tx) is None and not claims.is_claimable(tx, runs.get(tx, 2), 1, now)
        sent = [[run.id for run in claims.take_due(policy, share, now, tx)] for share in (1, 2, 2)]
        claims.put_back([2], now, tx)
        return sent

    assert await chat.store.write(with_temporal) == [[], [2], []]
    for number in (1, 2):
        finish[number].set()
        finish |= [await going.get()]
    finish[3].set()
    assert (await chat.runtime.wait("R3")).state is State.COMPLETED


async def test_a_guests_run_waits_for_staff_only_when_it_asks_them(chat, going):
    chat.admit_guests()
    await chat.run("refund", person=GUEST)
    await chat.run("voucher", person=OTHER_GUEST)
    assert [run.id for run in (await chat.store.read(lambda tx: waits.longest(tx, None, 10))).runs] == [2]
    assert "R2" in await chat.ask("runs waiting", person=FINANCE)


async def test_what_a_guest_leaves_behind_is_closed_and_then_deleted(chat, going):
    chat.admit_guests()
    await chat.run("refund", person=GUEST)
    await chat.run("refund")
    await chat.runtime.close("R2", actor=chat.fake.person(MEMBER))
    await chat.run("refund")
    states = []
    for _ in range(3):
        chat.clock.advance(20 * DAY)
        await prune(chat.store, chat.clock.now(), Retention(guest_runs_days=7))
        await chat.service.catch_up()
        states.append({run.id: run.state for run in await chat.runtime.runs()})
    of_staff = {"R2": State.CLOSED, "R3": State.WAITING}
    assert states == [of_staff | {"R1": State.WAITING}, of_staff | {"R1": State.CLOSED}, of_staff]
    assert await chat.store.read(lambda tx: tx.rows("SELECT chat FROM guest_chats")) == []
