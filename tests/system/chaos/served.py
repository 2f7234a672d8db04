"""`handrail serve` in a process of its own. It is forked with its imports done, or a restart would take seconds."""

import asyncio
import ctypes
import gc
import importlib
import os
import pickle
import sys
import time
from functools import partial

from handrail.adapters.slack.adapter import SlackAdapter
from handrail.adapters.telegram.adapter import TelegramAdapter
from handrail.bot.cli import main
from handrail.bot.conversation.inbox import Inbox
from handrail.bot.intents.classifier import Classifier
from handrail.bot.intents.inquiry import InquiryReader
from handrail.bot.service.worker import __main__ as worker_entry_point
from handrail.bot.service.worker import main as worker_main
from handrail.bot.service.worker.heartbeat import Heartbeat
from handrail.runtime.calls.actions.execute import ActionExecutor
from tests.system.chaos import workers
from tests.system.chaos.forked_workers import fork_workers

SPEED_UP = 50
"""Of the platforms' rates. The fakes throttle at random instead."""
PR_SET_NAME = 15
IMPORTED_LATE = (
    "anyio._backends._asyncio",
    "genai_prices.data",
    "openai.resources.chat.chat",
    "pydantic_ai.models.openai",
    "handrail.bot.service.process",
    "handrail.bot.settings.load",
    "handrail.runtime.agents.loop",
    "tests.system.chaos.guests",
    "tests.system.chaos.shipments",
)

for module in IMPORTED_LATE:
    importlib.import_module(module)
Classifier().read("How is it going?")  # their patterns and words stay loaded, which halves a start
InquiryReader().read("How is it going?")
gc.freeze()


def serve(folder, arguments, environment, log, clock_offset, disk_is_full, sabotage):
    """What is patched here is patched in the workers too, which are forked afterwards."""
    os.chdir(folder)
    os.environ.update(environment)
    os.dup2(log.fileno(), 2)  # a pipe, which a full disk does not affect
    true_time = time.time
    time.time = lambda: true_time() + clock_offset.value
    for adapter in (SlackAdapter, TelegramAdapter):
        adapter.rates = _quickened(adapter.rates)
    if sabotage:
        SABOTAGE[sabotage]()
    fork_workers(partial(_prepare_worker, disk_is_full))
    sys.argv = ["handrail", "serve", *arguments]
    main()


def _prepare_worker(disk_is_full):
    applied, work = False, worker_main.work
    while applied != disk_is_full.value:  # the trial may change it meanwhile
        workers.set_disk(0, applied := disk_is_full.value)

    def work_under_a_name(parent, assignment, *files):
        name = f"{workers.NAME}{pickle.loads(assignment).worker.group_id}"
        say_ready = Heartbeat.say_ready

        def take_the_name(*arguments):
            say_ready(*arguments)
            ctypes.CDLL(None).prctl(PR_SET_NAME, name.encode())

        Heartbeat.say_ready = take_the_name
        work(parent, assignment, *files)

    worker_main.work = work_under_a_name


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


def _leave_workers_behind():
    worker_entry_point._WARDEN, worker_entry_point._die_with_parent = "", lambda: None
    worker_main._when_asked_to_pause = lambda _: asyncio.Event()  # the end of its parent counts as that request too


SABOTAGE = {
    "look-up": _never_find_a_payment,
    "store-before-acknowledge": _acknowledge_before_storing,
    "die-with-parent": _leave_workers_behind,
}
