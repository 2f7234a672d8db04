"""The real OpenAI and Anthropic clients, against a loopback server."""

import pytest
from pydantic_ai import Agent
from pydantic_ai.capabilities import ModelFallback, ResolveModelId
from pydantic_ai.exceptions import ModelRateLimitError

from handrail.bot.assistant.models import open_model
from handrail.bot.settings.schema import Agent as Section
from tests.support.agents import look, task_of
from tests.support.fakes.models import CUT_SHORT, DROP, HANG, KEY, Refusal

pytestmark = pytest.mark.slow

OVERFLOWS = {
    "openai": Refusal(400, "context_length_exceeded", "This model's maximum context length is 8192 tokens."),
    "anthropic": Refusal(400, "invalid_request_error", "prompt is too long: 200001 tokens > 200000 maximum"),
}


@pytest.fixture(params=["openai", "anthropic"])
def dialect(request):
    return request.param


@pytest.fixture
def work(app, provider, dialect, till):
    provider.script = [look(), "All is well."]
    return task_of(app, Agent(open_model(Section(**provider.settings(dialect))), tools=[till.look]))


async def turns_of(runtime):
    return [event.detail async for event in runtime.history("R1") if event.kind == "turn_done"]


async def test_history_holds_each_call_with_its_usage_and_a_cost_only_if_it_is_known(runtime, finish, work, dialect):
    status = await finish(work)
    turns = await turns_of(runtime)
    assert (status.result, status.budget.tokens_used) == ("All is well.", 220)
    assert [(turn["turn"], turn["input_tokens"], turn["output_tokens"]) for turn in turns] == [
        (1, 100, 10),
        (2, 100, 10),
    ]
    if dialect == "openai":
        assert ([turn["cost"] for turn in turns], status.budget.unpriced) == ([None, None], 2)
    else:
        assert 0 < turns[0]["cost"] + turns[1]["cost"] == status.budget.cost_used < 0.01


@pytest.mark.parametrize(
    "fault",
    [Refusal(429, "rate_limit_error", "Slow down"), Refusal(500, "api_error", "Oops"), DROP, CUT_SHORT],
    ids=["429", "500", "dropped", "cut short"],
)
@pytest.mark.usefixtures("no_backoff")
async def test_an_error_that_may_pass_is_retried_and_each_request_is_counted(runtime, finish, provider, work, fault):
    provider.script = ["All is well."]
    provider.faults = [fault] * 6
    status = await finish(work)
    assert (status.reason.cause, status.reason.detail["attempts"], len(provider.asked)) == ("attempts_spent", 5, 5)
    provider.faults.clear()
    await runtime.resume("R1")
    status = await runtime.wait("R1")
    assert (status.result, status.budget.turns_used) == ("All is well.", 1)
    assert status.budget.unmeasured == (0 if isinstance(fault, Refusal) else 5)


async def test_a_retry_waits_as_long_as_the_provider_asks(runtime, clock, finish, provider, work):
    provider.faults = [Refusal(429, "rate_limit_error", "Slow down", {"retry-after": "90"})]
    [wait] = (await finish(work)).waiting_for
    assert (wait.kind, wait.until - clock.now()) == ("retry", 90)


@pytest.mark.parametrize("why", ["key", "context"])
async def test_a_refusal_blocks_with_its_cause_and_loses_no_turn(runtime, finish, provider, work, dialect, till, why):
    refusal = OVERFLOWS[dialect] if why == "context" else Refusal(401, "authentication_error", f"Bad key: {KEY}")
    provider.faults = [None, refusal]
    reason = (await finish(work)).reason
    assert (reason.cause, reason.name, reason.detail["why"]) == ("model_refused", "ops/turn 2", why)
    assert KEY not in str([event async for event in runtime.history("R1")])
    await runtime.resume("R1")
    assert (await runtime.wait("R1")).result == "All is well."
    assert ([asked.turn for asked in provider.asked], till.looked) == ([1, 2, 2], ["1"])


async def test_a_stop_closes_the_stream_and_the_usage_of_that_call_stays_unknown(runtime, provider, work):
    provider.faults = [None, HANG]
    await runtime.start("work")
    await provider.hanging.wait()
    await runtime.stop("R1")
    status = await runtime.wait("R1")
    await provider.hung_up.wait()
    assert (status.state, status.budget.turns_used, status.budget.unmeasured) == ("stopped", 1, 1)
    await runtime.resume("R1")
    assert (await runtime.wait("R1")).result == "All is well."


async def test_an_agents_own_fallback_takes_over_and_if_that_fails_too_a_resume_asks_again(
    app, runtime, finish, provider
):
    first, second = (open_model(Section(**provider.settings(dialect))) for dialect in ("openai", "anthropic"))
    capabilities = [ModelFallback("second", fallback_on=ModelRateLimitError), ResolveModelId(lambda *_: second)]
    provider.script, provider.faults = ["From the second."], [Refusal(429, "rate_limit_error", "Slow down")] * 2
    status = await finish(task_of(app, Agent(first, capabilities=capabilities)))
    assert (status.state, status.reason.name) == ("failed", "ops/turn 1")
    await runtime.resume("R1")
    assert ((await runtime.wait("R1")).result, len(provider.asked)) == ("From the second.", 3)
    assert [turn["model"] for turn in await turns_of(runtime)] == [second.model_name]
