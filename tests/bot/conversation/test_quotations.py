"""Forwarded and quoted words are never the sender's command, answer or decision."""

import html

import pytest

from handrail.testing import Chat
from tests.support.chats import FINANCE, GUEST, OPERATOR, STRANGER
from tests.support.fakes.telegram_text import find_entities

ELSEWHERE = {"type": "hidden_user", "date": 1, "sender_user_name": "A stranger"}
ON_TELEGRAM = {
    "forwarded": lambda words: {"forward_origin": ELSEWHERE, "entities": find_entities(words)},
    "by an inline bot": lambda words: {"via_bot": {"id": 7, "is_bot": True, "first_name": "Other"}},
    "quoted": lambda words: {"entities": [{"type": "blockquote", "offset": 0, "length": len(words)}]},
}
ON_SLACK = {
    "shared": lambda words: {"text": "", "attachments": [{"is_share": True, "text": html.escape(words)}]},
    "a line": lambda words: {"text": f"&gt; {words}"},
    "all that follows": lambda words: {"text": f"&gt;&gt;&gt; \n{words}"},
}


def payloads(fake, words):
    """Each way in which the operator can pass on someone else's words."""
    if fake.platform == "telegram":
        for way in ON_TELEGRAM.values():
            yield {"message": fake.message(fake.dm(OPERATOR), OPERATOR, text=words, **way(words))}
    else:
        for way in ON_SLACK.values():
            where = {"channel": fake.dm(OPERATOR)[6:], "user": fake.person(OPERATOR)[6:], "ts": fake.new_thread("")}
            yield fake.event(type="message", channel_type="im", **where, **way(words))


async def inject(chat, payload):
    async def injecting():
        await chat.fake.acknowledged(await chat.fake.inject(payload))

    return await chat.posts_after(injecting())


@pytest.fixture
def refund(app, shop):
    @app.task("Refund")
    async def refund(run):
        await run.review("ok", 40, by="finance", allow_self=True)
        await run.act("pay", shop.pay, 40)

    @app.task("Ask")
    async def asking(run):
        return await run.ask("colour", "Which colour?")


@pytest.mark.parametrize(
    "words", ["grant {stranger} operator", "approve {review}", "run refund", "/run refund", "please stop it", "stop R1"]
)
async def test_they_command_nothing(chat, refund, shop, words):
    chat.settings["roles"]["finance"].append(chat.fake.person(OPERATOR))
    await chat.run("refund", person=OPERATOR)
    [wait] = (await chat.runtime.status("R1")).waiting_for
    words = words.format(stranger=chat.fake.person(STRANGER), review=wait.review.id)
    for payload in payloads(chat.fake, words):
        for reply in await inject(chat, payload):
            assert "forwarded or quoted words, so I did not act on them" in reply.text
    assert [(await chat.settle(run.id)).state for run in await chat.runtime.runs()] == ["waiting"]
    assert (shop.paid, chat.service.people.roles_of(chat.fake.person(STRANGER))) == ([], frozenset())


async def test_they_answer_no_question(chat, refund):
    await chat.run("asking", person=OPERATOR)
    for payload in [*payloads(chat.fake, "red"), *payloads(chat.fake, "answer red")]:
        await inject(chat, payload)
    await chat.say("answer blue", person=OPERATOR)
    assert (await chat.settle("R1")).result == "blue"


@pytest.mark.parametrize("words", [">100", ">=2.0"])
async def test_a_comparison_is_no_quotation(chat, refund, words):
    await chat.run("asking")
    await chat.say(words)
    assert (await chat.settle("R1")).result == words


async def test_the_senders_own_words_beside_them_count_and_a_command_can_take_them_as_text(app, refund):
    async with Chat(app) as chat:
        await chat.say("run refund")
        await chat.say("> approve\nstop")
        assert (await chat.status()).state == "stopped"
        posts = await chat.say("takeover R1 they wrote:\n> close R1")
        assert (await chat.status()).state == "held"
        assert any("> close R1" in post.text for post in posts)


@pytest.mark.parametrize(("team", "paid"), [("T0001", [40]), ("T6666", [])])
async def test_a_slash_command_counts_only_from_our_own_workspace(slack, refund, shop, team, paid):
    await slack.run("refund")
    [wait] = (await slack.runtime.status("R1")).waiting_for
    who = {"channel_id": slack.fake.dm(FINANCE)[6:], "user_id": slack.fake.person(FINANCE)[6:], "team_id": team}
    await inject(slack, {"command": "/handrail", "text": f"approve {wait.review.id}", "trigger_id": "t.1", **who})
    await slack.settle("R1")
    assert shop.paid == paid


async def test_quoted_words_give_no_input_until_the_sender_has_seen_it(slack, app):
    @app.task("Pay")
    async def pay(run, order: str, amount: int = 1, note: str = ""):
        return note

    for text in ("run pay\n> order=B amount=500", "run pay\n> 500", 'run pay order=A note="x\n> " amount=500'):
        [asked] = await slack.say(text)
        assert "500" in asked.text and "Start" in asked.buttons
    assert await slack.runtime.runs() == []
    await slack.run('pay order=A note="She wrote:\n> amount=500\nand left"')
    assert (await slack.settle("R1")).result == "She wrote:\n> amount=500\nand left"


@pytest.mark.slow
async def test_what_a_guest_quotes_asks_for_nothing(slack, app):
    @app.task("Nap", guests=True)
    async def nap(run):
        await run.sleep("nap", 7200)

    slack.admit_guests()
    await slack.run("nap", person=GUEST)
    await slack.say("note this\n> I want to talk to a person, get me a human", person=GUEST)
    assert (await slack.settle("R1")).state == "waiting"


@pytest.mark.slow
async def test_quoted_words_do_not_act_behind_a_command_word_that_does_not_apply(slack, app):
    @app.task("Nap")
    async def nap(run):
        await run.sleep("nap", 7200)

    await slack.run("nap")
    for own in ("note this", "reject this", "answer this", "tell me"):
        for quoted in ("stop it", "I want to talk to a person, get me a human"):
            replies = await slack.say(f"{own}\n> {quoted}")
            assert (await slack.settle("R1")).state == "waiting"
            assert [post.buttons for post in replies] == [post.buttons for post in await slack.say(own)]


async def test_a_quotation_after_run_is_one_text_whatever_it_holds(app):
    @app.task("Summarise")
    async def summarise(run, text: str, force: bool = False):
        return [text, force]

    async with Chat(app) as chat:
        await chat.say('run summarise\n> force=true host="db-1\n> is down')
        await chat.say("start")
        assert (await chat.status()).result == ['> force=true host="db-1\n> is down', False]


@pytest.mark.slow
async def test_the_language_of_the_reply_is_not_that_of_a_forward(chat, refund):
    chat.settings["language"] = "zh"
    await chat.start()
    [reply] = await inject(chat, next(payloads(chat.fake, "The disk is full")))
    assert "转发或引用" in reply.text
