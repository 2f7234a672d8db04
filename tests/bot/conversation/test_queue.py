"""Nobody is left waiting: escalation, the operators' queue, a shift's hand-over and their metrics."""

import aiohttp
import pytest
from aiohttp.test_utils import unused_port

from handrail.bot.access.people import People
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.packages import news_of_packages
from handrail.bot.settings.schema import Settings
from handrail.runtime.errors import NotAllowed
from handrail.storage.records.chats import Outgoing, Purpose
from handrail.storage.records.runs import Origin, State
from handrail.storage.store import Store
from handrail.storage.tables import events, outbox, runs
from tests.support.chats import COLLEAGUE, GUEST, MEMBER, OPERATOR, OTHER_GUEST

MANAGER, RELIEF = 5, 6
ASKED = "This is taking longer than it should; I have asked someone else too."


@pytest.fixture
def desk(chat, app):
    @app.task("Refund {order}", guests=True)
    async def refund(run, order: int):
        await run.hand_over("It needs a look")
        await run.act("pay", lambda action: None)

    chat.admit_guests()
    person = chat.fake.person
    chat.settings["roles"] |= {"operator": [person(OPERATOR), person(RELIEF)], "manager": [person(MANAGER)]}
    chat.fake.join(chat.group, RELIEF)
    return chat


def escalating(chat):
    chat.settings["takeover"] = {"escalate_after_minutes": 10, "escalate_to": "manager", "remind_minutes": 60}


async def settled(chat):
    for _ in range(2):  # What the first round posts may wake a run again.
        await chat.settle(*(run.id for run in await chat.runtime.runs(100)))


async def after(chat, minutes):
    await settled(chat)
    chat.clock.advance(minutes * 60)
    return await chat.posts_after(settled(chat))


async def hold(chat, order=1, person=GUEST):
    await chat.start()
    origin = Origin(chat=chat.fake.dm(person), private=True)
    run = await chat.runtime.start("refund", {"order": order}, actor=chat.fake.person(person), origin=origin)
    await chat.settle(run)
    return run


async def in_channel(chat, text, person=OPERATOR):
    return await chat.say(text, person=person, chat=chat.group, mention=True)


def to(chat, person, posts):
    return [post for post in posts if post.chat == chat.fake.dm(person)]


async def escalations(chat, run="R1"):
    return [event.detail["owner"] async for event in chat.runtime.history(run) if event.kind == "takeover_escalated"]


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"escalate_after_minutes": 5}, "Add escalate_to"),
        ({"escalate_to": "manager"}, "Add escalate_after_minutes"),
        ({"escalate_after_minutes": 5, "escalate_to": "member"}, "must be a second role"),
    ],
)
def test_the_two_settings_need_each_other(given, problem):
    with pytest.raises(ValueError, match=problem):
        Settings(takeover=given)


async def test_a_run_held_before_the_setting_escalates_and_the_role_may_work_on_it_alone(desk):
    await desk.say("I need a human, my mug arrived broken", person=GUEST)
    await after(desk, 9)
    await hold(desk, person=OTHER_GUEST)
    escalating(desk)
    await desk.restart()
    assert "R1" not in await desk.ask("runs waiting", person=MANAGER)
    posts = await after(desk, 1)
    package, asking = to(desk, MANAGER, posts)
    assert "Forbidden actions" in package.text
    assert "Nobody has claimed R1 in 10 min" in asking.text and "my mug arrived broken" in asking.text
    [told] = to(desk, GUEST, posts)
    assert told.text.endswith(ASKED) and posts.index(told) > posts.index(asking)
    queue = await desk.ask("runs waiting", person=MANAGER)
    assert "escalated to manager" in queue and "R2" not in queue

    manager = desk.fake.person(MANAGER)
    with pytest.raises(NotAllowed):
        await desk.runtime.claim("R2", actor=manager)
    await desk.press(asking, "Claim", person=MANAGER)
    [reply] = to(desk, GUEST, await desk.say("reply R1 A new one is on its way", person=MANAGER))
    assert "A new one is on its way" in reply.text
    assert any(
        "Which colour?" in post.text for post in to(desk, MANAGER, await desk.say("Which colour?", person=GUEST))
    )
    assert not to(desk, GUEST, await after(desk, 10)) and await escalations(desk) == ["", manager]
    await desk.say("close R1 replaced", person=MANAGER)
    assert (await desk.settle("R1")).state is State.CLOSED


@pytest.mark.slow
async def test_the_second_role_may_be_assigned_the_run_hand_it_back_and_release_its_actions(desk):
    escalating(desk)
    await hold(desk)
    await after(desk, 10)
    assert to(desk, MANAGER, await in_channel(desk, f"assign R1 {desk.fake.person(MANAGER)}"))
    await desk.say("handback R1", person=MANAGER)
    await settled(desk)
    await desk.press(to(desk, MANAGER, desk.fake.posts)[-1], "Not done: let the run send it", person=MANAGER)
    assert (await desk.settle("R1")).state is State.COMPLETED


@pytest.mark.slow
async def test_only_a_reply_stops_the_wait_and_each_wait_escalates_once(desk):
    escalating(desk)
    managers = desk.settings["channels"]["manager"] = desk.fake.group(2)
    desk.fake.join(managers, MANAGER)
    operator, relief, member = map(desk.fake.person, (OPERATOR, RELIEF, MEMBER))
    await hold(desk, person=MEMBER)
    await desk.runtime.claim("R1", actor=operator)
    assert not await after(desk, 30)
    await desk.runtime.tell("R1", "Hello?", actor=member)
    await after(desk, 6)
    await desk.runtime.tell("R1", "Anyone?", actor=member)
    await desk.runtime.note("R1", "looking", actor=operator)
    await desk.runtime.assign("R1", relief, actor=operator)
    posts = await after(desk, 4)
    assert sorted(post.chat for post in posts if post.pings) == sorted([desk.group, managers])
    [told] = to(desk, MEMBER, posts)
    assert "still waiting for a reply" in told.text and "I have asked manager too" in told.text
    assert not await after(desk, 600)

    await desk.runtime.reply("R1", "Sorry", actor=relief)
    await desk.runtime.tell("R1", "So?", actor=member)
    await after(desk, 9)
    await desk.runtime.release("R1", actor=relief)
    await after(desk, 9)
    assert await escalations(desk) == [relief]
    await after(desk, 1)
    await desk.runtime.claim("R1", actor=operator)
    await after(desk, 9)
    assert await escalations(desk) == [relief, ""]
    await after(desk, 1)
    assert await escalations(desk) == [relief, "", operator]


async def test_a_reply_that_was_not_delivered_is_no_reply(desk):
    escalating(desk)
    await desk.say("I need a human, my mug arrived broken", person=GUEST)
    await settled(desk)
    desk.fake.remove_chat(desk.fake.dm(GUEST))
    await in_channel(desk, "reply R1 Sorry")
    await after(desk, 10)
    assert await escalations(desk) == [desk.fake.person(OPERATOR)]


@pytest.mark.parametrize(
    "why",
    [
        pytest.param("not set", marks=pytest.mark.slow),
        "nobody has the role",
        pytest.param("unreachable", marks=pytest.mark.slow),
    ],
)
async def test_a_requester_is_not_told_that_someone_was_asked_unless_they_were(desk, why):
    if why != "not set":
        escalating(desk)
    if why == "nobody has the role":
        del desk.settings["roles"]["manager"]
    desk.fake.remove_chat(desk.fake.dm(MANAGER))
    await hold(desk)
    await hold(desk, person=MEMBER)
    posts = await after(desk, 15) + await after(desk, 600)
    for requester in (GUEST, MEMBER):
        [told] = to(desk, requester, posts)
        assert "Nobody has taken it yet" in told.text and "asked" not in told.text
    assert any("nobody else has that role" in post.text and post.pings for post in posts) == ("nobody" in why)


@pytest.mark.slow
async def test_the_queue_is_oldest_first_and_only_operators_see_it_in_their_channel(desk):
    for order, person in enumerate([GUEST, OTHER_GUEST, MEMBER, 20, 21], start=1001):
        await hold(desk, order, person)
        desk.clock.advance(60)
    await desk.runtime.claim("R2", actor=desk.fake.person(OPERATOR))
    await desk.runtime.claim("R4", actor=desk.fake.person(RELIEF))
    await desk.say("Hello?", person=OTHER_GUEST)
    await desk.say("Hello?", person=20)
    assert "1 run is ahead of it in the queue" in await desk.ask("status R3")
    [queue] = await in_channel(desk, "runs waiting")
    assert "4 are waiting for an operator: 3 unclaimed, 1 with no reply" in queue.text and "guest" in queue.text
    assert list(queue.buttons) == ["Claim R1", "Claim R3", "Claim R5", "Status R2"]
    assert (await in_channel(desk, "claim"))[0].buttons == queue.buttons
    for asking in ("runs", "find 1001", "status R1", "runs held", "runs waiting"):
        assert "Refund 1001" in (await in_channel(desk, asking))[0].text
        assert "Refund 1001" not in (await in_channel(desk, asking, COLLEAGUE))[0].text
    await desk.press(queue, "Claim R1", person=OPERATOR)
    assert list(queue.buttons) == ["Claim R3", "Claim R5", "Status R2"]
    assert "next in the queue" in await desk.ask("status R3")


@pytest.mark.slow
async def test_many_open_cases_bury_no_chat_and_the_oldest_is_still_found(desk):
    escalating(desk)
    desk.settings["takeover"]["remind_minutes"] = 15
    for number in range(60):
        await hold(desk, number, 100 + number)
    asked = [post for post in to(desk, MANAGER, await after(desk, 10)) if "Claim" in post.buttons]
    assert len(asked) == 10 and "only be listed in your queue" in asked[-1].text
    reminders = [post for post in await after(desk, 5) if post.chat == desk.group]
    assert len(reminders) == 5 and "60 runs are unclaimed in all" in reminders[-1].text
    assert sum(post.text.endswith(ASKED) for post in desk.fake.posts) == 10
    assert sum("taking longer" in post.text for post in desk.fake.posts) == 60
    assert "60 are waiting" in await desk.ask("runs waiting", person=MANAGER)
    assert "60 runs" in (await in_channel(desk, "runs held"))[0].text
    for number in range(2, 61):
        await desk.runtime.claim(f"R{number}", actor=desk.fake.person(RELIEF))
    await in_channel(desk, "claim")
    assert (await desk.runtime.status("R1")).owner == desk.fake.person(OPERATOR)
    posts = await in_channel(desk, f"assign all from {desk.fake.person(RELIEF)} to me")
    [summary] = [post for post in posts if post.files]
    assert summary.files["handover.txt"].decode().count("· Refund") == 59


async def test_a_queued_package_is_undelivered_only_once_the_channel_stops_getting_posts(desk, database):
    await hold(desk, 1)
    await desk.stop()
    queued_at = desk.clock.now() - 1000

    def news(tx):
        run, unposted = runs.get(tx, 1), events.latest(tx, 1, 1)[0].id
        runs.update(tx, 1, hold=run.hold.model_copy(update={"id": unposted, "delivery": ""}))
        about = {"chat": desk.group, "purpose": Purpose.NOTICE, "language": "en", "created_at": queued_at}
        outbox.add(tx, Outgoing(question_id=unposted, **about))
        audiences = Audiences(People.of(Settings(**desk.settings)), "en", "")
        return [
            [sent for _, sent in news_of_packages(tx, audiences, desk.clock.now() + quiet, 0)] for quiet in (59, 60)
        ]

    async with Store.open(database) as store:
        assert await store.write(news) == [[], [False]]


@pytest.mark.slow
async def test_a_shift_is_handed_over_once_with_one_summary(desk):
    operator, relief = desk.fake.person(OPERATOR), desk.fake.person(RELIEF)
    for order, person in enumerate([GUEST, MEMBER, OTHER_GUEST]):
        run = await hold(desk, order, person)
        await desk.runtime.claim(run, actor=operator)
    await desk.runtime.handback("R3", actor=operator)
    await desk.runtime.note("R1", "promised a voucher", actor=operator)
    await desk.say("Did you get it?", person=GUEST)
    await settled(desk)
    for text, person, answer in [
        (f"assign all {relief}", COLLEAGUE, "Only an operator"),
        (f"assign all from {operator} to me", MANAGER, "Only an operator"),
        (f"assign all {operator}", RELIEF, "You have no held run"),
        ("assign all to me", OPERATOR, "with you already"),
        (f"assign all {desk.fake.person(MEMBER)}", OPERATOR, "is not an operator"),
        ("assign all Otto", OPERATOR, f"assign all to {relief}"),
        ("assign all", OPERATOR, "Who is to take"),
        (f"把 {relief} 的任务全部指派给我", OPERATOR, "不用交班"),
    ]:
        assert answer in await desk.ask(text, person=person)

    before = len(desk.fake.posts)
    said = await desk.send(f"assign all {relief}", person=OPERATOR)
    await settled(desk)
    posts = desk.fake.posts[before:]
    [summary] = [post for post in posts if post.pings]
    for part in ("3 runs have passed", "1 has a message with no reply", "Did you get it?", "voucher", "Handed back."):
        assert part in summary.text
    assert len(to(desk, MEMBER, posts)) == 1 and not to(desk, GUEST, posts) + to(desk, OTHER_GUEST, posts)
    statuses = [await desk.runtime.status(run) for run in ("R1", "R2", "R3")]
    assert [each.owner or each.releaser for each in statuses] == [relief] * 3
    await desk.runtime.assign("R1", operator, actor=operator)
    await settled(desk)
    assert not await desk.redeliver(said)
    assert await desk.runtime.assign_all(relief, actor=operator, request_id="once") == ["R1"]
    await desk.runtime.assign("R1", operator, actor=operator)
    assert await desk.runtime.assign_all(relief, actor=operator, request_id="once") == []
    await desk.runtime.resolve("R3", "pay", "not-done", actor=relief)
    assert (await desk.settle("R3")).state is State.COMPLETED
    await desk.runtime.close("R2", actor=relief)
    fork = await desk.runtime.fork("R2", actor=relief)
    assert await desk.runtime.assign_all(operator, actor=relief) == [fork]


async def test_metrics_give_the_times_to_claim_and_to_resolve_across_a_restart(desk):
    listen, operator = f"127.0.0.1:{unused_port()}", desk.fake.person(OPERATOR)
    desk.settings["http"] = {"listen": listen}
    await hold(desk)
    await hold(desk, person=OTHER_GUEST)
    desk.clock.advance(100)
    for control in (desk.runtime.claim, desk.runtime.release, desk.runtime.claim):
        await control("R1", actor=operator)
    desk.clock.advance(400)
    await desk.runtime.close("R1", actor=operator)
    await desk.restart()
    async with aiohttp.ClientSession() as session, session.get(f"http://{listen}/metrics") as response:
        lines = (await response.text()).splitlines()
    assert {
        'handrail_takeover_claim_seconds_bucket{le="60.0"} 0.0',
        'handrail_takeover_claim_seconds_bucket{le="120.0"} 1.0',
        "handrail_takeover_claim_seconds_count 1.0",
        "handrail_takeover_claim_seconds_sum 100.0",
        "handrail_takeover_resolve_seconds_sum 500.0",
        "handrail_takeovers_unclaimed 1.0",
        "handrail_oldest_unclaimed_seconds 500.0",
    } <= set(lines)
