"""Asking in private about the runs of a shared chat."""

import pytest
from telegram import ChatPermissions

from handrail.bot.access import membership
from handrail.bot.access.membership import MOST_CHATS, RETRY_AFTER, TRUSTED_FOR
from handrail.bot.conversation.registry import COMMANDS
from handrail.bot.delivery import member_followers
from handrail.bot.testing.adapter import ListAdapter
from handrail.storage.tables import shared_chats
from handrail.testing import Chat
from tests.support.chats import COLLEAGUE, FINANCE, OPERATOR, STRANGER

GOAL = "Import the customers"
CAVEAT = "could not check"


@pytest.fixture(autouse=True)
def tasks(app, monkeypatch):
    monkeypatch.setattr(membership, "LONGEST_WAIT", 30)  # A busy machine must not pass for a slow platform.

    @app.task("Import the customers")
    async def load(run):
        await run.wait_for("go")
        return "42 rows"

    @app.task("Pay the invoice")
    async def pay(run):
        def send(action):
            raise TimeoutError("no answer")

        await run.act("pay", send)


async def in_the_group(chat, task="load"):
    """Starts a run there. The colleague is in the group, and has never written in it."""
    await chat.run(task, chat=chat.group, mention=True)
    chat.fake.join(chat.group, COLLEAGUE)


def lookups(chat):
    return len(chat.fake.calls_to(chat.fake.member_lookup))


async def finish(chat):
    """What the colleague is then told in private."""
    await chat.runtime.signal("R1", "go")
    return await told(chat, chat.settle("R1"))


async def told(chat, doing):
    before = len(chat.fake.posts)
    await doing
    await chat.service.catch_up()
    return [post.text for post in chat.fake.posts[before:] if post.chat == chat.fake.dm(COLLEAGUE)]


async def test_only_someone_with_a_role_who_is_in_the_chat_sees_its_runs(chat):
    await in_the_group(chat)
    chat.fake.join(chat.group, STRANGER)
    for question in ("status R1", "how is the import going?", "runs", "history R1"):
        answers = [await chat.ask(question, person=person) for person in (COLLEAGUE, FINANCE, STRANGER)]
        assert [GOAL in answer for answer in answers] == [True, False, False], question
    assert lookups(chat) == 2


async def test_it_is_not_shown_in_another_shared_chat(chat):
    await in_the_group(chat)
    assert GOAL in await chat.ask("status R1", person=COLLEAGUE)
    assert GOAL not in await chat.ask("status R1", person=COLLEAGUE, chat=chat.fake.group(2), mention=True)


async def test_it_ends_when_they_leave(chat):
    await in_the_group(chat)
    [answer] = await chat.say("status R1", person=COLLEAGUE)
    chat.fake.leave(chat.group, COLLEAGUE)
    chat.clock.advance(TRUSTED_FOR)
    replies = [await chat.ask(text, person=COLLEAGUE, reply_to=answer) for text in ("status R1", "status", "recap")]
    pressed = await chat.press(answer, answer.buttons[0], person=COLLEAGUE)
    assert not any(GOAL in reply for reply in replies + [post.text for post in pressed])


@pytest.mark.slow
async def test_it_gives_no_control(app):
    async with Chat(app, roles={"member": ["max", "cy"], "operator": ["olga"]}) as chat:
        await chat.say("run pay", person="max")
        await chat.say("run load", person="max")
        before = [await chat.status(run) for run in ("R1", "R2")]
        arguments = {"resolve": "pay skip", "budget": "steps=9", "rewind": "start", "assign": "me", "fork": "start"}
        for verb in ["remind", *(verb for verb, spec in COMMANDS.items() if spec.is_control)]:
            for run in ("R1", "R2"):
                text = f"/{verb} {run} {arguments.get(verb, 'hello' * (verb in ('tell', 'note')))}"
                [reply] = await chat.say(text, person="cy", private=True)
                for label in reply.buttons:
                    await chat.press(label, reply, person="cy", private=True)
        assert [await chat.status(run) for run in ("R1", "R2")] == before and len(await chat.runtime.runs()) == 2
        assert not any(post.mentions for post in chat.posts if "reminder from" in post.text)


@pytest.mark.parametrize("fault", [500, 429, "hang"])
async def test_a_platform_that_does_not_say_confirms_nothing_and_the_reply_admits_it(chat, monkeypatch, fault):
    await in_the_group(chat)
    chat.fake.fail(fault, None, methods=[chat.fake.member_lookup])
    with monkeypatch.context() as patch:
        patch.setattr(membership, "LONGEST_WAIT", 0.01 if fault == "hang" else 30)
        for _ in range(2):
            answer = await chat.ask("status R1", person=COLLEAGUE)
            assert GOAL not in answer and CAVEAT in answer
    await chat.fake.until(lambda: lookups(chat))
    assert lookups(chat) == 1
    chat.fake.heal()
    chat.clock.advance(TRUSTED_FOR if fault == "hang" else RETRY_AFTER)
    assert GOAL in await chat.ask("status R1", person=COLLEAGUE)


async def test_thousands_of_chats_take_few_calls_and_a_quiet_one_is_still_found(chat):
    await in_the_group(chat)
    await chat.say("status", chat=chat.group, mention=True, person=FINANCE)
    chat.clock.advance(1)
    busy = [chat.fake.group(number) for number in range(2, 2002)]
    await chat.store.write(lambda tx: [shared_chats.note_run(tx, each, chat.clock.now()) for each in busy])
    assert GOAL in await chat.ask("runs", person=FINANCE)
    assert lookups(chat) <= MOST_CHATS
    assert GOAL in await chat.ask("status R1", person=COLLEAGUE)
    assert GOAL in await chat.ask("runs", person=COLLEAGUE)


async def test_nothing_is_asked_of_the_platform_without_need(chat):
    await in_the_group(chat)
    await chat.say("runs", person=OPERATOR)
    await chat.say("status", chat=chat.group, mention=True, person=COLLEAGUE)
    for text in ("status R1", "run load", "stop"):
        await chat.say(text)
    assert lookups(chat) == 0


async def test_a_follower_who_is_still_in_the_chat_is_told_once_the_platform_says_so(chat):
    await in_the_group(chat)
    await chat.say("follow the import", person=COLLEAGUE)
    chat.fake.fail(503, None, methods=[chat.fake.member_lookup])
    assert await finish(chat) == []
    chat.fake.heal()
    await chat.stop()
    chat.clock.advance(member_followers.RETRY_AFTER)
    [outcome] = await told(chat, chat.start())
    assert "42 rows" in outcome and await told(chat, chat.restart()) == []


async def test_a_follower_who_has_just_left_is_not_told(chat):
    await in_the_group(chat)
    assert GOAL in await chat.ask("follow R1", person=COLLEAGUE)
    chat.fake.leave(chat.group, COLLEAGUE)
    assert await finish(chat) == []


async def test_slack_is_read_page_by_page_and_an_app_without_the_scopes_goes_on_as_before(slack):
    slack.group, slack.fake.page_size = slack.fake.group(5), 2
    await in_the_group(slack)
    for number in range(1, 5):
        slack.fake.join(slack.fake.group(number), COLLEAGUE)
    assert GOAL in await slack.ask("runs", person=COLLEAGUE)
    slack.fake.scopes = ["chat:write"]
    slack.clock.advance(TRUSTED_FOR)
    answer = await slack.ask("runs", person=COLLEAGUE)
    assert GOAL not in answer and CAVEAT not in answer


async def test_which_of_telegrams_standings_count(telegram):
    await in_the_group(telegram)
    rights = dict.fromkeys(ChatPermissions.__slots__, False)
    restricted = {"status": "restricted", "until_date": 0, **rights}
    for standing, sees in [
        ({"status": "creator", "is_anonymous": False}, True),
        ({"status": "kicked", "until_date": 0}, False),
        (restricted | {"is_member": True}, True),
        (restricted | {"is_member": False}, False),
    ]:
        telegram.fake.standing[telegram.group, telegram.fake.person(COLLEAGUE)] = standing
        telegram.clock.advance(TRUSTED_FOR)
        answer = await telegram.ask("status R1", person=COLLEAGUE)
        assert (GOAL in answer, CAVEAT in answer) == (sees, False), standing


async def test_the_test_chat_has_private_chats_and_people_who_leave(app):
    async with Chat(app, roles={"member": ["max", "cy"]}) as chat:
        [card] = await chat.say("run load", person="max")
        for change, sees in [(chat.leave, False), (chat.join, True)]:
            change("cy")
            await chat.advance(60)
            [answer] = await chat.say("status R1", person="cy", private=True)
            assert (GOAL in answer.text, answer.private_to, card.private_to) == (sees, "cy", None)


async def test_an_adapter_without_the_capability_confirms_nothing(app, monkeypatch):
    class Older(ListAdapter):
        is_member = None

    monkeypatch.setattr("handrail.bot.testing.chat.ListAdapter", Older)
    async with Chat(app, roles={"member": ["max", "cy"]}) as chat:
        await chat.say("run load", person="max")
        [answer] = await chat.say("status R1", person="cy", private=True)
        assert GOAL not in answer.text and CAVEAT not in answer.text
