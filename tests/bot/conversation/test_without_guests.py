"""What a team that has no guests relied on, and which the takeover desk must leave as it was."""

from typing import Literal

from handrail.runtime.state.notices import record_notice
from handrail.storage.records.events import EventKind
from handrail.storage.tables import runs
from tests.support.chats import MEMBER, OPERATOR, chat_fixture

slack, telegram = chat_fixture("slack"), chat_fixture("telegram")


async def test_the_new_command_words_still_reach_a_question_and_the_default_task(slack, app):
    @app.task("Anything", default=True)
    async def anything(run, text: str):
        return text

    @app.task("Triage")
    async def triage(run):
        return [await run.ask("what", "What now?", Literal["block", "reply"]) for _ in range(2)]

    slack.admit_guests()
    await slack.say("assign all open tickets to me", person=OPERATOR)
    assert (await slack.settle("R1")).result == "assign all open tickets to me"
    await slack.run("triage", person=OPERATOR)
    for choice in ("reply", "block"):
        await slack.say(choice, person=OPERATOR)
        status = await slack.settle("R2")
    assert status.result == ["reply", "block"]


async def test_a_place_gets_one_line_unless_an_operator_is_there_to_read_it(telegram, app):
    @app.task("Anything", default=True)
    async def anything(run, text: str): ...

    async def send_a_place(number):
        fake = telegram.fake
        place = fake.message(fake.dm(MEMBER), message_id=number, location={"latitude": 1.5, "longitude": 2.5})
        await fake.acknowledged(await fake.inject({"message": place}))

    await telegram.start()
    [reply] = await telegram.posts_after(send_a_place(901))
    assert "I can only read text and files" in reply.text and await telegram.runtime.runs() == []
    await telegram.say("I need a human")
    await telegram.settle("R1")
    posts = await telegram.posts_after(send_a_place(902))
    assert any("📍 1.5, 2.5" in post.text for post in posts if post.chat == telegram.fake.dm(OPERATOR))


async def test_a_message_that_the_first_release_stored_is_passed_on_once_and_a_release_waits_for_the_owner(slack, app):
    @app.task("Pay")
    async def pay(run):
        await run.hand_over("Is it due?")
        await run.act("pay", lambda action: None)

    def pass_on_as_the_first_release_did(tx):
        run, detail = runs.get(tx, 1), {"text": "It is urgent", "to": "operators", "origin": None}
        record_notice(tx, run, EventKind.PASSED_ON, slack.clock.now(), detail, actor=run.requester)

    await slack.run("pay")
    await slack.store.write(pass_on_as_the_first_release_did)
    await slack.say("claim R1", person=OPERATOR)
    assert [post.chat for post in slack.fake.posts if "It is urgent" in post.text] == [slack.fake.dm(OPERATOR)]
    await slack.say("handback R1", person=OPERATOR)
    await slack.settle("R1")
    assert "1 needs you" in await slack.ask("runs waiting", person=OPERATOR)
    assert "Nothing is waiting for you" in await slack.ask("runs waiting", person=MEMBER)
