"""A loop whose order changes between executions pays nobody twice, even if its calls do not show whom they pay."""

# ruff: noqa: B023

import asyncio
import inspect
import os
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from uuid import uuid4

import pytest
from pydantic import SecretStr

from handrail.runtime.calls.fingerprints import Fingerprinter
from tests.support.runs import answered
from tests.support.teams import texts

current = None


class Bank:
    """A client whose attributes change as it is used."""

    def __init__(self):
        self.paid, self.last, self.state = [], "", "new"
        self.order = ["ann", "bob", "cy"]

    async def pay(self, who, token=None):
        self.paid.append(who)
        self.last, self.state = who, "connected"
        return who

    async def pay_for(self, someone, action):
        return await self.pay(someone)


class Payee:
    def __init__(self, bank, name):
        self.bank, self.name = bank, name

    async def pay(self, action):
        return await self.bank.pay(self.name)

    __call__ = pay


@dataclass(frozen=True, slots=True)
class Invoice:
    currency: str
    to: str


async def closure(run, bank, pause):
    for who in bank.order:
        await run.act("pay", lambda a: bank.pay(who))
        await pause()


async def default_argument(run, bank, pause):
    for who in bank.order:
        await run.act("pay", lambda a, to=who: bank.pay(to))
        await pause()


async def with_partial(run, bank, pause):
    for who in bank.order:
        await run.act("pay", partial(bank.pay_for, who))
        await pause()


async def nested_function(run, bank, pause):
    async def send():
        return await bank.pay(who)

    for who in bank.order:  # noqa: B007
        await run.act("pay", lambda a: send())
        await pause()


async def bound_method(run, bank, pause):
    for payee in [Payee(bank, who) for who in bank.order]:
        await run.act("pay", payee.pay)
        await pause()


async def global_variable(run, bank, pause):
    global current
    people = iter(bank.order)
    while current := next(people, None):
        await run.act("pay", lambda a: bank.pay(current))
        await pause()


async def shared_object(run, bank, pause):
    payee = Payee(bank, "")
    for who in bank.order:
        payee.name = who
        await run.act("pay", payee)
        await pause()


async def dict_items(run, bank, pause):
    for who, _amount in dict.fromkeys(bank.order, 5).items():
        await run.act("pay", lambda a: bank.pay(who))
        await pause()


async def numbered_names(run, bank, pause):
    for number, who in enumerate(bank.order):
        await run.act(f"pay {number}", lambda a: bank.pay(who))
        await pause()


async def numbers(run, bank, pause):
    for code in [ord(who[0]) for who in bank.order]:
        await run.act("pay", lambda a: bank.pay({97: "ann", 98: "bob", 99: "cy"}[code]))
        await pause()


async def by_index(run, bank, pause):
    people = bank.order
    for index in range(len(people)):
        await run.act("pay", lambda a: bank.pay(people[index]))
        await pause()


async def popped(run, bank, pause):
    left = bank.order[::-1]
    while left:
        who = left.pop()
        await run.act("pay", lambda a: bank.pay(who))
        await pause()


async def records_that_begin_alike(run, bank, pause):
    for invoice in [Invoice("EUR", who) for who in bank.order]:
        await run.act("pay", lambda a: bank.pay(invoice.to))
        await pause()


async def frozensets(run, bank, pause):
    for group in [frozenset([who]) for who in bank.order]:
        await run.act("pay", lambda a: bank.pay(min(group)))
        await pause()


async def paths(run, bank, pause):
    for path in [Path("inbox", who) for who in bank.order]:
        await run.act("pay", lambda a: bank.pay(path.name))
        await pause()


async def helper(run, bank, pause):
    async def pay_one(someone):
        await run.act("pay", lambda a: bank.pay(someone))
        await pause()

    [await pay_one(who) for who in bank.order]


async def gathered(run, bank, pause):
    one_at_a_time = asyncio.Lock()

    async def pay_one(someone):
        async with one_at_a_time:
            await run.act("pay", lambda a: bank.pay(someone))
            await pause()

    await asyncio.gather(*(pay_one(who) for who in bank.order))


async def mapped(run, bank, pause):
    async def pay_one(someone):
        await run.act("pay", lambda a: bank.pay(someone))
        await pause()

    for payment in map(lambda who: partial(pay_one, who), bank.order):
        await payment()


async def with_a_timeout(run, bank, pause):
    for who in bank.order:
        await asyncio.wait_for(run.act("pay", lambda a: bank.pay(who)), 60)
        await pause()


async def unpacked(run, bank, pause):
    first, second, third = (Payee(bank, who) for who in bank.order)
    await run.act("pay", first.pay)
    await pause()
    await run.act("pay", second.pay)
    await run.act("pay", third.pay)


async def step_then_action(run, bank, pause):
    for who in bank.order:
        account = await run.step("look up", lambda: who)
        await run.act("pay", lambda a, account: bank.pay(account), account)
        await pause()


async def steps_then_actions(run, bank, pause):
    accounts = []
    for who in bank.order:
        accounts.append(await run.step("look up", lambda: who))
        await pause()
    for account in accounts:
        await run.act("pay", lambda a, account: bank.pay(account), account)


HIDE_THE_ITEM = [
    *(closure, default_argument, with_partial, nested_function, bound_method, global_variable, shared_object),
    *(dict_items, numbered_names, numbers, by_index, popped, records_that_begin_alike, frozensets, paths, helper),
    *(gathered, mapped, with_a_timeout, unpacked, step_then_action, steps_then_actions),
]


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def paused(app, finish, bank):
    """Runs the loop until it parks after its first item."""

    async def paused(loop):
        @app.task("Pay everyone")
        async def task(run):
            passes = count()

            async def pause():
                if not next(passes):
                    await run.ask("pause", "Go on?")

            await loop(run, bank, pause)

        assert (await finish(task)).state == "waiting"

    return paused


@pytest.mark.parametrize("loop", HIDE_THE_ITEM)
async def test_a_loop_in_another_order_halts_before_anyone_is_paid_twice(runtime, bank, paused, loop):
    await paused(loop)
    bank.order = ["bob", "ann", "cy"]
    status = await answered(runtime, "R1")
    assert (status.state, status.reason.cause, status.reason.detail["change"]) == ("blocked", "diverged", "item")
    assert bank.paid == ([] if loop is steps_then_actions else ["ann"])
    lines, first = inspect.getsourcelines(loop)
    assert status.reason.detail["file"] == Path(__file__).name
    assert "run." in lines[status.reason.detail["line"] - first]


@pytest.mark.parametrize("loop", HIDE_THE_ITEM)
async def test_a_loop_in_the_same_order_goes_on(runtime, bank, paused, loop):
    await paused(loop)
    assert ((await answered(runtime, "R1")).state, bank.paid) == ("completed", ["ann", "bob", "cy"])


@pytest.mark.parametrize("loop", [closure, by_index, popped, paths, gathered, with_a_timeout])
async def test_a_listing_that_has_lost_its_done_item_halts_before_the_next_is_left_out(runtime, bank, paused, loop):
    await paused(loop)
    bank.order = ["bob", "cy"]
    assert ((await answered(runtime, "R1")).state, bank.paid) == ("blocked", ["ann"])


async def one_fresh_value(run, bank, pause):
    t = uuid4().hex
    for who in bank.order:
        await run.act("pay", lambda a: bank.pay(who, t))
        await pause()


async def fresh_values(run, bank, pause):
    for who in bank.order:
        t, options = uuid4().hex, {"trace": uuid4().hex}
        await run.step("warm up", lambda: bool(t))
        await run.act("pay", lambda a: bank.pay(who, [t, options]))
        await pause()


async def fresh_values_beside_the_items(run, bank, pause):
    for who, t in zip(bank.order, [uuid4().hex for _ in range(3)], strict=True):
        await run.act("pay", lambda a: bank.pay(who, t))
        await pause()


async def fresh_values_in_branches(run, bank, pause):
    async def pay_one(who, t):
        await run.act("pay", lambda a: bank.pay(who, t))
        await pause()

    await asyncio.gather(*(pay_one(who, uuid4().hex) for who in bank.order))


async def fresh_values_in_a_count(run, bank, pause):
    for _ in range(3):
        t = uuid4().hex
        await run.act("pay", lambda a: bank.pay(bank.order[len(bank.paid)], t))
        await pause()


async def a_new_client_that_changes_as_it_is_used(run, bank, pause):
    client = Bank()
    client.paid = bank.paid
    for who in bank.order:
        await run.act("pay", lambda a: client.pay(who))
        await run.act("check in", lambda a: client.state)
        await pause()


async def a_loop_over_clients(run, bank, pause):
    clients = [Payee(bank, uuid4().hex) for _ in range(3)]
    for client in clients:
        await run.act("pay", lambda a: client.bank.pay(bank.order[len(bank.paid)]))
        await pause()


class LazyClient:
    """A proxy that is not connected, and that passes on even these two attributes, as some libraries' proxies do."""

    @property
    def __dict__(self):
        raise RuntimeError("working outside of a request")


class LazyModule:
    __module__ = property(lambda self: "shop")


async def proxies(run, bank, pause):
    client, module = LazyClient(), LazyModule()
    for who in bank.order:
        await run.act("pay", lambda a: bank.pay(who, (client, module)))
        await pause()


async def an_item_that_its_action_marks(run, bank, pause):
    async def send(action):
        order["status"] = "paid"
        await bank.pay(order["who"])

    for order in [{"who": who, "status": "new"} for who in bank.order]:
        await run.act("pay", send)
        await run.step("report", lambda: order["who"])
        await pause()


async def an_item_that_its_step_marks(run, bank, pause):
    for payee in [Payee(bank, who) for who in bank.order]:
        await run.step("check", lambda: setattr(payee, "status", "checked"))
        await run.act("pay", payee.pay)
        await pause()


async def a_variable_that_the_action_sets(run, bank, pause):
    state = "new"

    async def send(action):
        nonlocal state
        state = "connected"
        await bank.pay(who)

    for who in bank.order:  # noqa: B007
        await run.act("pay", send)
        await run.step("report", lambda: state)
        await pause()


@pytest.mark.parametrize(
    "loop",
    [
        *(one_fresh_value, fresh_values, fresh_values_beside_the_items, fresh_values_in_branches),
        *(fresh_values_in_a_count, a_new_client_that_changes_as_it_is_used, a_loop_over_clients),
        *(a_variable_that_the_action_sets, an_item_that_its_action_marks, an_item_that_its_step_marks, proxies),
    ],
)
async def test_clients_and_fresh_values_still_replay(app, runtime, finish, clock, bank, loop):
    @app.task("Pay everyone")
    async def task(run):
        await loop(run, bank, partial(run.sleep, "pause", 60))

    status = await finish(task)
    while status.state == "waiting":
        clock.advance(60)
        status = await runtime.wait("R1")
    assert (status.state, sorted(bank.paid)) == ("completed", ["ann", "bob", "cy"])


async def test_a_record_without_fingerprints_replays(runtime, bank, paused, monkeypatch):
    with monkeypatch.context() as format_1:
        format_1.setattr(Fingerprinter, "add_to", lambda self, digest, fn: digest)
        await paused(step_then_action)
    assert ((await answered(runtime, "R1")).state, bank.paid) == ("completed", ["ann", "bob", "cy"])


@pytest.mark.parametrize("again", ["rewind", "fork"])
@pytest.mark.parametrize("loop", [closure, gathered, bound_method, records_that_begin_alike, unpacked])
async def test_going_back_after_the_halt_pays_each_once(runtime, bank, paused, loop, again):
    await paused(loop)
    bank.order = ["bob", "ann", "cy"]
    await answered(runtime, "R1")
    run = await runtime.fork("R1", to="") if again == "fork" else await runtime.rewind("R1") or "R1"
    while (status := await runtime.wait(run)).state != "completed":
        if status.state == "waiting":
            await runtime.answer(run, "ok")
        else:
            assert status.reason.cause == "unconfirmed"
            await runtime.resolve(run, "pay", "not-done")
    assert bank.paid == ["ann", "bob", "cy"]


async def test_after_a_rewind_a_done_item_that_now_has_another_name_waits_for_a_person(runtime, bank, paused):
    await paused(numbered_names)
    bank.order = ["bob", "ann", "cy"]
    await answered(runtime, "R1")
    await runtime.rewind("R1")
    await runtime.wait("R1")
    await runtime.resolve("R1", "pay 0", "not-done")
    await runtime.wait("R1")
    status = await answered(runtime, "R1")
    assert (bank.paid, status.state) == (["ann", "bob"], "blocked")
    assert (status.reason.cause, status.reason.name) == ("unconfirmed", "pay 1")


async def test_the_chat_names_the_line_and_the_fix(app, bank, chat):
    @app.task("Pay everyone")
    async def task(run):
        await closure(run, bank, partial(run.sleep, "pause", 60))

    await chat.say("run task")
    bank.order.reverse()
    reply = texts(await chat.advance(60))
    assert f"in test_fingerprints.py, line {closure.__code__.co_firstlineno + 2}." in reply
    assert "sort its items" in reply


@pytest.mark.sqlite
async def test_a_secret_leaves_no_trace_in_a_digest(app, finish, database):
    @app.task("Sign in")
    async def task(run):
        password, token, wrapped = (os.urandom(8).hex(), os.urandom(8).hex(), SecretStr(os.urandom(8).hex()))
        settings = {"api_key": os.urandom(8).hex()}
        await run.act("sign in", lambda a: bool([password, token, wrapped, settings]))

    for _ in range(2):
        assert (await finish(task)).state == "completed"
    with closing(sqlite3.connect(database)) as connection:
        assert len(connection.execute("SELECT digest FROM calls UNION SELECT digest FROM actions").fetchall()) == 1


PROGRAM = """
import asyncio, os, sys
from handrail import App

app = App()

def pay(who):
    print(who, flush=True)

@app.task("Pay everyone")
async def everyone(run):
    for number, who in enumerate({"ann", "bob", "cy", "dee", "eve"}):
        if number == 2 and sys.argv[1] == "first":
            os._exit(0)
        await run.act("pay", lambda a: pay(who))

async def main():
    async with app.open("handrail.db") as runtime:
        if sys.argv[1] == "first":
            await runtime.start("everyone")
        print((await runtime.wait("R1")).reason.detail["line"])

asyncio.run(main())
"""


@pytest.mark.slow
def test_a_real_set_across_two_processes(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def output(turn, seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        command = [sys.executable, "program.py", turn]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True, timeout=60).split()

    assert list(Counter(output("first", "1")).values()) == [1, 1]
    assert output("second", "2") == ["15"]


@pytest.mark.parametrize(
    "payments",
    [
        lambda run, bank: [run.act("pay", lambda a, who=who: bank.pay(who)) for who in bank.order],
        lambda run, bank: [run.act("pay", partial(bank.pay_for, who)) for who in bank.order],
        lambda run, bank: [run.act("pay", Payee(bank, who).pay) for who in bank.order],
    ],
)
async def test_actions_sent_together_do_not_take_each_others_receipts(runtime, bank, paused, payments):
    async def together(run, bank, pause):
        await asyncio.gather(*payments(run, bank))
        await pause()

    await paused(together)
    bank.order = ["bob", "dee", "ann"]
    status = await answered(runtime, "R1")
    assert (status.reason.detail["change"], sorted(bank.paid)) == ("item", ["ann", "bob", "cy"])
