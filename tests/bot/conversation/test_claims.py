"""An operator says in their own words that they will take a run."""

import pytest

from handrail.testing import Chat
from tests.support.chats import COLLEAGUE, MEMBER, OPERATOR

OFFERS = [
    "I’ll take this one, thanks",
    "ok, I'll take over",
    "let me handle it",
    "I can pick this up",
    "taking this",
    "I'm on it!",
    "leave it to me",
    "I'll take R1",
    "I've got this",
    "I will take it from here",
    "looking into it",
    "这个我来处理",
    "好的，我来接手吧",
    "交给我",
    "我接了",
    "让我来看一下",
    "我來負責",
]
OTHER_TALK = ["I won't take this", "who will take this?", "I'll take this tomorrow", "我不接", "谁来接手"]


@pytest.fixture(autouse=True)
def tasks(app):
    @app.task("Reindex")
    async def reindex(run):
        await run.wait_for("never")


async def hand_over(chat, person=MEMBER):
    """Returns the package, in the operators' channel."""
    chat.settings["channels"] = {"operator": chat.group}
    await chat.run("reindex", person=person)
    await chat.say("takeover R1 it is stuck", person=person)
    await chat.settle("R1")
    return next(post for post in chat.fake.posts if post.chat == chat.group)


@pytest.mark.parametrize(
    ("text", "label", "requester"), [("我来接手", "认领", MEMBER), ("I'll take this", "Claim", OPERATOR)]
)
async def test_an_offer_in_the_takeovers_thread_gets_the_claim_button(chat, text, label, requester):
    package = await hand_over(chat, requester)
    [offer] = await chat.say(text, reply_to=package, person=OPERATOR)
    assert offer.buttons == [label] and (await chat.runtime.status("R1")).owner is None
    await chat.press(offer, label, person=OPERATOR)
    assert (await chat.runtime.status("R1")).owner == chat.fake.person(OPERATOR)


async def test_a_second_operator_hears_who_has_it(chat):
    chat.settings["roles"]["operator"].append(chat.fake.person(COLLEAGUE))
    package = await hand_over(chat)
    await chat.say("claim R1", person=OPERATOR)
    [reply] = await chat.say("I'll take this", reply_to=package, person=COLLEAGUE)
    assert chat.fake.person(OPERATOR) in reply.text
    assert (await chat.runtime.status("R1")).owner == chat.fake.person(OPERATOR)


async def test_the_ways_of_offering_and_what_is_no_offer(app):
    async with Chat(app, roles={"operator": ["olga"], "member": ["max"]}) as chat:
        await chat.say("run reindex")
        await chat.say("takeover R1 it is stuck")
        said = [(text, "olga") for text in OFFERS + OTHER_TALK] + [("I'll take this", "max")]
        replies = {text: (await chat.say(text, person=person))[-1] for text, person in said}
        assert [text for text, reply in replies.items() if reply.buttons in (["Claim"], ["认领"])] == OFFERS
        assert (await chat.status()).owner is None
