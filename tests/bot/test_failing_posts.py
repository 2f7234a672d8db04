"""A post that the platform neither takes nor refuses."""

import pytest

from handrail.bot.delivery.outbox_worker import LONGEST_BACKOFF, REPORTED_AFTER
from tests.support.chats import COLLEAGUE, MEMBER
from tests.support.runs import time_flying


@pytest.mark.slow
async def test_operators_hear_of_a_post_that_keeps_failing_only_while_the_platform_takes_others(telegram, app):
    chat, fake = telegram, telegram.fake
    chat.settings["channels"] = {"operator": chat.group}
    await chat.start()
    fake.fail(500, None, chat=fake.dm(MEMBER))

    def tried_after(moment):
        return [call for call in fake.calls_to() if call.outcome == 500 and call.at >= moment]

    async def failing_for(seconds):
        end = chat.clock.now() + seconds
        async with time_flying(chat.clock):
            await fake.until(lambda: tried_after(end))

    await chat.send("whoami")
    await failing_for(REPORTED_AFTER + 3 * LONGEST_BACKOFF)
    assert fake.posts == []
    await chat.send("whoami", person=COLLEAGUE)
    await fake.post_with(fake.person(COLLEAGUE))
    await failing_for(3 * LONGEST_BACKOFF)
    alert = (await fake.post_with("failed for over 10 minutes", chat.group)).text
    assert "HTTP 500" in alert and "I keep trying" in alert
