"""Only what a model wrote is read as Markdown."""

import pytest

from handrail import Run
from tests.bot.assistant.test_assistant import request
from tests.support.agents import Script

ANSWER, SHOWN = "**Paid.** See [the order](https://shop.test/7).", "Paid. See the order (https://shop.test/7)."


@pytest.mark.slow
async def test_the_assistants_answer_is_formatted(chat, provider):
    chat.settings["agent"], provider.script = provider.settings() | {"summaries": False}, [ANSWER]
    [answer] = await request(chat, "is order 7 paid?")
    assert answer.text.startswith(f"{SHOWN}\n\nR1")


async def test_an_agents_answer_is_formatted_unless_it_is_under_review_or_has_others_words_in_it(slack, app):
    @app.task("Check")
    async def check(run: Run):
        answer = await run.agent("first", Script(ANSWER).agent(), "Is it paid?")
        other = await run.agent("second", Script("*Yes*").agent(), "Sure?")
        await run.review("send", answer, by="requester", allow_self=True)
        await run.say(answer)
        await run.say(f"{other} *Ann* says")
        return other

    review = (await slack.run("check"))[-1]
    assert ANSWER in review.text
    await slack.press(review, "Approve")
    await slack.settle("R1")
    said, mixed, result = (post.text for post in slack.fake.posts[-3:])
    assert (said, mixed) == (f"R1\n\n{SHOWN}", "R1\n\n*Yes* *Ann* says")
    assert "\n\nYes\n\n" in result
