"""The adapters' rates use nearly all that each platform allows, never more, and leave no long gap."""

from itertools import pairwise

import pytest

from handrail.adapters.messages import Place
from handrail.adapters.slack.adapter import SlackAdapter
from handrail.adapters.telegram.adapter import TelegramAdapter
from handrail.bot.delivery.rate_limit import RateLimiter
from handrail.storage.records.chats import Urgency


@pytest.fixture
async def rates():
    slack, telegram = SlackAdapter(bot_token="xoxb-1", signing_secret="s"), TelegramAdapter(token="1:a")
    yield lambda chat, editing=False: (slack if "slack" in chat else telegram).rates(Place(chat), editing=editing)
    await slack.close()
    await telegram.close()


def call(limiter, clock, rates, urgency):
    clock.advance(limiter.delay(rates, urgency))
    limiter.end(rates, limiter.begin(rates))
    return clock.now()


@pytest.mark.parametrize(
    ("chat", "editing", "calls", "seconds", "longest_gap"),
    [
        ("telegram:-1", False, 20, 60, 5.1),
        ("telegram:1", False, 60, 60, 1.1),
        ("telegram:{}", False, 30, 1, 0.05),
        ("slack:C1", False, 60, 60, 1.1),
        ("slack:C{}", False, 300, 60, 0.25),
        ("slack:C{}", True, 50, 60, 1.5),
    ],
)
async def test_the_whole_rate_is_used_and_no_more(clock, rates, chat, editing, calls, seconds, longest_gap):
    limiter = RateLimiter(clock)
    times = [call(limiter, clock, rates(chat.format(n), editing), Urgency.ANSWER) for n in range(4 * calls)]
    periods = [later - earlier for earlier, later in zip(times, times[calls:], strict=False)]
    assert seconds <= min(periods) <= max(periods) < seconds * 1.01
    assert max(later - earlier for earlier, later in pairwise(times)) < longest_gap


@pytest.mark.parametrize("chat", ["telegram:-1", "telegram:{}", "slack:C1", "slack:C{}"])
@pytest.mark.parametrize(("flood", "next_up"), [(Urgency.ROUTINE, Urgency.REQUEST), (Urgency.CARD_EDIT, Urgency.CARD)])
async def test_a_flood_leaves_room_for_what_is_more_urgent(clock, rates, chat, flood, next_up):
    limiter = RateLimiter(clock)
    for number in range(320):
        call(limiter, clock, rates(chat.format(number)), flood)
        assert limiter.delay(rates(chat.format("0")), next_up) == 0
