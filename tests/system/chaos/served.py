"""`handrail serve` in a process of its own. It is forked with its imports done, or a restart would take seconds."""

import asyncio
import gc
import os
import sys
import time

import pydantic_ai.models.openai  # noqa: F401

import handrail.bot.service.process
import handrail.runtime.agents.loop  # noqa: F401
from handrail.adapters.slack.adapter import SlackAdapter
from handrail.adapters.telegram.adapter import TelegramAdapter
from handrail.bot.cli import main
from handrail.bot.conversation.inbox import Inbox
from handrail.runtime.calls.actions.execute import ActionExecutor

SPEED_UP = 50
"""Of the platforms' rates. The fakes throttle at random instead."""

gc.freeze()


def serve(folder, arguments, environment, log, clock_offset, sabotage):
    os.chdir(folder)
    os.environ.update(environment)
    os.dup2(log.fileno(), 2)  # a pipe, which a full disk does not affect
    true_time = time.time
    time.time = lambda: true_time() + clock_offset.value
    for adapter in (SlackAdapter, TelegramAdapter):
        adapter.rates = _quickened(adapter.rates)
    if sabotage:
        SABOTAGE[sabotage]()
    sys.argv = ["handrail", "serve", *arguments]
    main()


def _quickened(rates):
    def quick(*arguments, **options):
        return [type(rate)(rate.key, rate.interval / SPEED_UP, rate.burst) for rate in rates(*arguments, **options)]

    return quick


def _never_find_a_payment():
    async def nothing(_):
        return None

    ActionExecutor._look_up = nothing


def _acknowledge_before_storing():
    accept = Inbox.accept

    async def later(inbox, incoming):
        asyncio.get_running_loop().call_later(0.5, asyncio.ensure_future, accept(inbox, incoming))

    Inbox.accept = later


SABOTAGE = {"look-up": _never_find_a_payment, "store-before-acknowledge": _acknowledge_before_storing}
