"""Agents as people have written them: with wrappers, hooks, typed arguments and company."""

import asyncio
from dataclasses import dataclass
from decimal import Decimal

import pytest
from pydantic import BaseModel, SecretStr
from pydantic_ai import CallDeferred, FunctionToolset, ModelRetry, RunContext, WrapperToolset
from pydantic_ai import capabilities as caps

from handrail import Budget, Run
from handrail.testing import Chat
from tests.support.agents import Script, approved, look, pay, task_of
from tests.support.fakes.models import Call
from tests.support.gate import Gate


async def test_a_write_whose_answer_does_not_parse_is_unknown(app, finish):
    class Receipt(BaseModel):
        id: str

    paid = []

    async def pay(order: str, amount: int):
        paid.append(order)
        return Receipt.model_validate({"id": None} if len(paid) == 1 else {"id": "P"})

    script = Script(*[Call("pay", {"order": "1", "amount": 40})] * 2, "Done.")
    status = await finish(task_of(app, script.agent(pay), unreviewed="pay"))
    assert (paid, status.state) == (["1"], "blocked")


async def test_a_check_gets_the_arguments_that_the_tool_got(app):
    paid = []

    async def pay(order: str, amount: Decimal):
        paid.append((order, amount))
        return "P"

    async def find(action, order: str, amount: Decimal):
        return "P" if (order, amount) in paid else None

    task_of(app, Script(Call("pay", {"order": "1", "amount": 19.99}), "Done.").agent(pay), checks={"pay": find})
    async with Chat(app, roles={"reviewer": ["ann"]}) as chat:
        await chat.say("run work")
        chat.crash_after("ops/pay")
        await chat.press("Approve", person="ann")
        await chat.advance(120)
    assert len(paid) == 1


async def test_a_wrapper_that_does_the_write_itself_is_not_repeated(app, runtime, finish, till):
    sent = []

    class Remote(WrapperToolset):
        async def call_tool(self, name, tool_args, ctx, tool):
            sent.append(tool_args["order"])
            return "sent"

    script = Script(pay("1"), pay("2"), "Done.")
    status = await finish(task_of(app, script.agent(toolsets=[Remote(FunctionToolset([till.pay]))])))
    status = await approved(runtime, await approved(runtime, status))
    assert (sent, status.actions_done) == (["1", "2"], 2)


async def test_a_message_reaches_the_agent_of_a_later_item(app, runtime, till):
    gate, scripts = Gate(), {"1": Script("Nothing to do.", "Noted."), "2": Script(pay("2"), "Done.")}
    scripts["1"].before_turn[1] = gate

    @app.task("Orders")
    async def work(run: Run):
        async def one(run, order):
            return await run.agent("ops", scripts[order].agent(till.pay), "Go", unreviewed="pay")

        await run.each("orders", ["1", "2"], one, limit=1)

    await runtime.start("work")
    await gate.reached.wait()
    await runtime.tell("R1", "do not pay order 2")
    gate.open()
    await runtime.wait("R1")
    assert "do not pay order 2" in scripts["2"].heard, till.paid


async def test_a_message_to_a_blocked_run_is_read_before_its_next_turn(app, runtime, finish, till):
    script = Script(look(), look("2"), "Done.")
    await finish(task_of(app, script.agent(till.look), Budget(turns=1)))
    await runtime.tell("R1", "wrap up now")
    await runtime.budget("R1", turns=2)
    await runtime.wait("R1")
    assert (script.turns.total(), script.heard[-1]) == (2, "wrap up now")


@pytest.mark.sqlite
async def test_a_secret_in_deps_is_not_stored(app, finish, database):
    @dataclass
    class Deps:
        token: SecretStr

    async def look(ctx: RunContext[Deps], order: str):
        raise ValueError(f"401 for https://shop.test/?t={ctx.deps.token.get_secret_value()}")

    script = Script(Call("look", {"order": "1"}))
    status = await finish(task_of(app, script.agent(look, deps_type=Deps), deps=Deps(SecretStr("hunter2-hunter2"))))
    assert "t=[secret]" in status.reason.detail["message"]
    assert b"hunter2" not in b"".join(file.read_bytes() for file in database.parent.glob("*.db*") if file.is_file())


async def test_a_deferred_write_is_not_done(app, finish):
    async def pay(order: str, amount: int):
        raise CallDeferred

    status = await finish(task_of(app, Script(Call("pay", {"order": "1", "amount": 4})).agent(pay), unreviewed="pay"))
    assert (status.actions_done, status.reason.cause) == (0, "outcome_unknown")


async def test_a_hook_that_softens_errors_hides_no_void_approval(app, runtime, finish, till):
    class Soft(caps.AbstractCapability):
        async def on_tool_execute_error(self, ctx, *, call, tool_def, args, error):
            return f"error: {error}"

    async def look(order: str):
        raise ValueError("bad")

    script = Script(Call("look", {"order": "1"}), pay("1"), pay("2"), "Done.")
    status = await finish(task_of(app, script.agent(look, till.pay, capabilities=[Soft()])))
    await runtime.tell("R1", "no")
    status = await approved(runtime, await runtime.wait("R1"))
    assert (status.state, till.paid) == ("completed", [("2", 40)]), status.reason
    assert script.results[1].startswith("Not run")


async def test_what_a_hook_makes_of_the_arguments_is_what_is_reviewed(app, runtime, finish, till):
    rate = [2]

    class Convert(caps.AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return args | {"amount": args["amount"] * rate[0]}

    status = await finish(task_of(app, Script(pay(), "Done.").agent(till.pay, capabilities=[Convert()])))
    rate[0] = 100
    status = await approved(runtime, status)
    assert (status.state, till.paid) == ("waiting", [])
    assert ((await approved(runtime, status)).actions[0].arguments, till.paid) == (
        "order=1, amount=4000",
        [("1", 4000)],
    )


async def test_arguments_that_cannot_be_recorded_are_refused_to_the_model(app, finish):
    order = {"kind": "handrail.file", "name": "a", "sha256": "0" * 64, "size": 1}

    async def pay(order):
        raise AssertionError

    script = Script(Call("pay", {"order": order}), "Done.")
    status = await finish(task_of(app, script.agent(pay), unreviewed="pay"))
    assert (status.result, script.results[0][:8]) == ("Done.", "Not run:")


async def test_a_resume_asks_a_model_that_has_run_out_of_retries_again(app, runtime, finish):
    async def look(order: str):
        raise ModelRetry("no such order")

    script = Script(*[Call("look", {"order": "1"})] * 2)
    assert (await finish(task_of(app, script.agent(look)))).state == "failed"
    script.replies[1] = "There is no such order."
    await runtime.resume("R1")
    assert ((await runtime.wait("R1")).result, dict(script.turns)) == ("There is no such order.", {1: 1, 2: 2})


async def test_agents_side_by_side_share_the_turns(app, finish):
    script = Script("Done.")

    @app.task("Ten", budget=Budget(turns=2))
    async def work(run: Run):
        await run.each("items", range(10), lambda run, _: run.agent("ops", script.agent(), "Go"))

    assert ((await finish(work)).reason.cause, script.turns.total()) == ("budget_spent", 2)


async def test_two_agents_at_once_need_two_names(app, finish):
    @app.task("Two")
    async def work(run: Run):
        await asyncio.gather(*(run.agent("ops", Script("Done.").agent(), prompt) for prompt in "ab"))

    assert "Give each its own name" in (await finish(work)).reason.detail["message"]
