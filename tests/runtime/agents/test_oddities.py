"""Odd tools, servers and replies, through the real clients, against stand-ins that refuse what real ones do."""

import asyncio
import base64
import json

import pytest
from fastmcp.client.transports import StdioTransport
from pydantic import BaseModel
from pydantic_ai import Agent, BinaryImage, Tool, ToolReturn
from pydantic_ai.capabilities import ProcessEventStream
from pydantic_ai.mcp import MCPToolset

from handrail.bot.assistant.models import open_model
from handrail.bot.settings.schema import Agent as Section
from handrail.runtime.values.cut_off import MARKS
from tests.support.agents import approved, look, pay, task_of
from tests.support.fakes.models import Call, Reply
from tests.support.fakes.odd_mcp_server import described, said

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_backoff")]

both = pytest.mark.parametrize("dialect", ["openai", "anthropic"])


@pytest.fixture
def dialect():
    return "openai"


@pytest.fixture
def agent(provider, dialect):
    async def handler(_, stream):
        async for _ in stream:
            pass

    def agent(*, has_handler=False, settings=None, **options):
        model = open_model(Section(**provider.settings(dialect) | (settings or {})))
        return Agent(model, capabilities=[ProcessEventStream(handler)] * has_handler, **options)

    return agent


@pytest.fixture
def server(tmp_path):
    def server(name, results, **rest):
        program, *arguments = described(tmp_path, name, results, **rest)
        return MCPToolset(StdioTransport(program, arguments), id=name, tool_error_behavior="failed", init_timeout=60)

    return server


def calls(*each):
    return Reply(calls=list(each), reason="tool_calls")


async def events(runtime, kind):
    return {event.name: event.detail async for event in runtime.history("R1") if event.kind == kind}


@both
@pytest.mark.parametrize("has_handler", [False, True])
async def test_the_model_gets_names_that_it_takes_and_all_else_keeps_the_real_ones(
    app, runtime, finish, provider, agent, server, tmp_path, has_handler
):
    reads = ["orders.look", "orders_look", "orders/look", "look up", "查询", "搜索", "x" * 65, "x" * 66]
    refund = {"name": "退款", "inputSchema": {"type": "object", "properties": {"订单": {}}, "required": ["订单"]}}
    shop = server("shop", {name: said(name) for name in [*reads, "退款"]}, tools=[refund])

    def script(asked):
        *names, (last, schema) = asked.tools.items()
        replies = calls(*(Call(name) for name, _ in names)), Call(last, {schema["required"][0]: "7"}), "Done."
        return replies[asked.turn - 1]

    provider.script = script
    waiting = await finish(task_of(app, agent(toolsets=[shop], has_handler=has_handler), reads=reads))
    assert [wait.name for wait in waiting.waiting_for] == ["ops/退款"]
    status = await approved(runtime, waiting)
    assert (status.result, provider.asked[-1].results, provider.refused) == ("Done.", [*reads, "退款"], [])
    assert [*await events(runtime, "step_done")] == [f"ops/{name}" for name in reads]
    assert (tmp_path / "shop.calls").read_text().endswith('退款 {"订单": "7"}\n')
    assert provider.asked[0].tools == provider.asked[-1].tools


async def test_tools_that_share_a_name_are_told_apart(app, runtime, finish, provider, agent, server, till):
    eu, us = (server(name, {"find": said(name), "pay": said(f"paid in {name}")}) for name in ("eu", "us"))
    provider.script = [calls(Call("us_find"), Call("eu_find"), pay(), Call("us_pay")), "Done."]
    waiting = await finish(task_of(app, agent(tools=[till.pay], toolsets=[eu, us]), reads="find", unreviewed="pay"))
    assert ([wait.name for wait in waiting.waiting_for], till.paid) == (["ops/us.pay"], [("1", 40)])
    await approved(runtime, waiting)
    assert provider.asked[-1].results == ["us", "eu", '{"id":"P1"}', "paid in us"]


ODD_SCHEMAS = [
    {},
    {"type": "object", "properties": {"ids": {"type": "array"}, "pair": {"type": "array", "items": [{}, {}]}}},
    {"type": "object", "oneOf": [{"properties": {"a": {"type": "string"}}}, {"properties": {"b": {"type": "int"}}}]},
    {"type": "object", "properties": {"a": {"type": "string", "required": True, "description": None}, "b": True}},
    {"type": "object", "properties": {"a": {"$ref": "#/$defs/Gone"}, "b": {"minimum": 0, "exclusiveMinimum": True}}},
    {"type": "object", "properties": {"$filter": {"type": "any"}, "ids[]": {"type": ["array", "null"]}}},
    {"$ref": "#/$defs/A", "$defs": {"A": {"type": "object", "properties": {"next": {"$ref": "#/$defs/A"}}}}},
    {"type": "object", "properties": None, "required": None},
    None,
]


@both
async def test_odd_schemas_and_descriptions_spoil_no_request(app, finish, provider, agent, server):
    tools = [{"name": f"t{number}", "inputSchema": schema} for number, schema in enumerate(ODD_SCHEMAS)]
    tools += [{"name": "wordy", "description": "word \ud83d" * 50_000}, {"name": "mute", "description": None}]
    tools += [{"name": "untyped", "outputSchema": {"description": "Anything"}}]
    provider.script = [Call("t2", {"b": 1}), "Done."]
    shop = server("shop", {tool["name"]: said("ok") for tool in tools}, tools=tools)
    status = await finish(task_of(app, agent(toolsets=[shop]), reads="t2"))
    assert (status.reason, status.result) == (None, "Done.")
    asked = provider.asked[-1]
    assert (asked.results, len(asked.tools)) == (["ok"], len(tools))
    assert asked.tools["t2"]["properties"] == {"a": {"type": "string"}, "b": {"type": "integer"}}
    assert len(json.dumps(asked.body)) < 30_000


async def test_of_too_many_tools_the_model_can_search_for_the_rest(app, runtime, finish, provider, agent, server, till):
    many = server("many", {f"api.get{number}": said("ok") for number in range(200)} | {"zoo.feed": said("fed")})
    provider.script = [Call("search_tools", {"queries": ["feed"]}), Call("zoo_feed"), "Done."]
    waiting = await finish(task_of(app, agent(tools=[till.look], toolsets=[many])))
    assert (await approved(runtime, waiting)).result == "Done."
    first, second, last = provider.asked
    assert "look" in first.tools and "zoo_feed" in second.tools.keys() - first.tools.keys()
    assert "zoo_feed" in last.results[0] and (last.results[1], provider.refused) == ("fed", [])


@both
async def test_servers_that_fail_leave_the_rest_serving(app, runtime, finish, provider, agent, server, tmp_path):
    noisy = server("noisy", {"look": said("paid")}, junk='Listening…\n{"level": "info"}\n\n')
    frail, dead = server("frail", {"peek": "die"}), server("dead", {"count": said("1")}, start="die")
    absent = MCPToolset(StdioTransport(str(tmp_path / "absent"), []), id="absent", include_instructions=True)
    provider.script = [Call("peek"), look(), pay(), "Done."]
    paid = Tool(lambda order, amount: "ok", name="pay")
    ops = agent(tools=[paid], toolsets=[dead, noisy, frail, absent], instructions="Be brief.")
    status = await approved(runtime, await finish(task_of(app, ops, reads=["look", "peek"])))
    asked = provider.asked[-1]
    assert (status.result, status.position.agent.missing_servers) == ("Done.", ["absent", "dead"])
    assert "Be brief." in asked.instructions and "are missing: absent, dead." in asked.instructions
    assert "“frail” did not answer. It last printed: the database is gone" in asked.results[0]
    assert (asked.results[1], len(provider.asked)) == ("paid", 4)
    assert (await events(runtime, "step_failed")).keys() == {
        "ops/absent: list tools",
        "ops/dead: list tools",
        "ops/peek",
    }


async def test_a_write_for_a_server_that_has_gone_is_not_sent_and_the_model_is_told(
    app, runtime, finish, provider, agent, server, tmp_path
):
    servers = [server("shop", {"pay": said("paid")}), server("mail", {"look": said("open")})]
    provider.script = [Call("pay"), Call("look"), "Done."]
    waiting = await finish(task_of(app, agent(toolsets=servers)))
    described(tmp_path, "shop", {}, start="die")
    status = await approved(runtime, waiting)
    assert (status.result, status.actions_done, status.unsettled) == ("Done.", 0, [])
    refusal, result = provider.asked[-1].results
    assert "“shop” cannot be reached" in refusal and result == "open"


@both
async def test_a_function_may_return_an_image_beside_its_result(app, finish, provider, agent):
    def look(size: int):
        return ToolReturn("taken", content=["The screen:", BinaryImage(b"\xff" * size, media_type="image/png")])

    provider.script = [calls(Call("look", {"size": 600_000}), Call("look", {"size": 900_000})), "Done."]
    status = await finish(task_of(app, agent(tools=[look], settings={"max_tokens": 99})))
    sent = json.dumps(provider.asked[-1].body)
    assert status.result == "Done." and "900,000 bytes" in sent and 800_000 < len(sent) < 810_000


async def test_what_never_answers_times_out_and_only_a_write_halts_the_run(
    app, runtime, clock, provider, agent, server, tmp_path
):
    listed, made = [], (tmp_path / "shop.calls").read_text
    shop, stuck = server("shop", {"look": "hang", "pay": "hang"}), server("stuck", {}, start="hang")
    shop = shop.prepared(lambda _, tools: listed.append(1) or tools)
    provider.script = [Call("look"), Call("pay"), Call("pay")]
    await runtime.start(task_of(app, agent(toolsets=[stuck, shop]), unreviewed="pay").__name__)
    for has_hung in (lambda: listed, lambda: "look" in made(), lambda: "pay" in made()):
        while not has_hung():
            await asyncio.sleep(0.01)
        clock.advance(61)
    status = await runtime.wait("R1")
    assert (status.reason.cause, made()) == ("outcome_unknown", "look {}\npay {}\n")
    assert (
        "no result within 60 s" in provider.asked[-1].results[0] and "missing: stuck" in provider.asked[0].instructions
    )


def file(kind, media_type, size):
    return {"type": kind, "mimeType": media_type, "data": base64.b64encode(b"\xff" * size).decode()}


def embedded(**resource):
    return {"content": [{"type": "resource", "resource": {"uri": "file:///a"} | resource}]}


RESULTS = {
    "photo": ({"content": [file("image", "image/png", 600 * 1024), *said("long " * 9000)["content"]]}, "Cut after"),
    "poster": ({"content": [file("image", "image/png", 3_000_000)]}, "image/png, 3,000,000 bytes"),
    "drawing": ({"content": [file("image", "image/svg+xml", 10)]}, "image/svg+xml, 10 bytes"),
    "sound": ({"content": [file("audio", "audio/wav", 10)]}, "audio/wav, 10 bytes"),
    "notes": (embedded(text="the notes"), "the notes"),
    "table": (embedded(blob="YSxi", mimeType="text/csv"), "a,b"),
    "archive": (embedded(blob="YSxi"), "application/octet-stream, 3 bytes"),
    "link": ({"content": [{"type": "resource_link", "uri": "file:///b", "name": "b"}]}, "file:///b"),
    "structured": ({"content": [], "structuredContent": {"total": 4}}, '{"total":4}'),
    "strays": (said("no structure"), "no structure"),
    "empty": ({"content": []}, "The result is empty"),
    "error": (said("No such order") | {"isError": True}, "No such order"),
    "halved": (said("a\ud83d b\0"), "a\ufffd b\ufffd"),
    "unknown": ({"content": [{"type": "video"}]}, "in an unknown form"),
}


@both
@pytest.mark.parametrize("reads_images", [True, False])
async def test_each_kind_of_result_is_an_image_or_a_short_text(
    app, runtime, finish, provider, agent, server, reads_images
):
    strays = {"name": "strays", "outputSchema": {"type": "object"}}
    shop = server("shop", {name: result for name, (result, _) in RESULTS.items()}, tools=[strays])
    provider.script, provider.reads_images = [calls(*map(Call, RESULTS)), "Done."], reads_images
    ops = agent(toolsets=[shop, server("other", {})])
    status = await finish(task_of(app, ops, reads=[*RESULTS][1:], unreviewed="photo"))
    assert (status.reason, status.result) == (None, "Done.")
    asked = provider.asked[-1]
    for result, (_, expected) in zip(asked.results, RESULTS.values(), strict=True):
        assert expected in result and len(result) < 31_000
    assert (file("", "", 600 * 1024)["data"] in json.dumps(asked.body)) == reads_images
    assert reads_images or "that the provider refused" in asked.results[0]
    assert {"ops/poster-output.png", "ops/archive-output.bin"} <= (await events(runtime, "saved")).keys()


@both
@pytest.mark.parametrize("reason", ["length", "content_filter"])
async def test_a_call_that_was_cut_off_is_not_run_and_an_answer_is_marked(
    app, runtime, finish, provider, agent, till, reason
):
    cut_off = Reply(calls=[pay("1"), Call("pay", '{"order": "2", "amount": 4')], reason=reason)
    provider.script = [cut_off, look(), Reply("It is", reason=reason)]
    status = await finish(task_of(app, agent(tools=[till.look, till.pay]), unreviewed="pay"))
    assert (status.reason, status.result, till.paid) == (None, "It is" + MARKS[reason], [])
    assert "none of its tool calls was run" in json.dumps(provider.asked[1].body)
    assert [turn.get("cut_off") for turn in (await events(runtime, "turn_done")).values()] == [reason, None, reason]


async def test_an_output_that_is_cut_off_twice_fails_the_run_and_a_resume_asks_again(
    app, runtime, finish, provider, agent
):
    class Verdict(BaseModel):
        reasons: list[str] = []

    whole = Call("final_result", {"reasons": ["late"]})
    provider.script = [Reply(calls=[whole], reason="max_tokens")] * 2
    status = await finish(task_of(app, agent(output_type=Verdict)))
    assert status.state == "failed" and "cut off twice" in status.reason.detail["message"]
    provider.script[1] = whole
    await runtime.resume("R1")
    assert (await runtime.wait("R1")).result == {"reasons": ["late"]}


@pytest.mark.parametrize("stream", [True, False])
async def test_a_sloppy_model_is_put_right(app, finish, provider, agent, till, stream):
    same_id, no_id = ([Call("look", {"order": order}, id=given) for order in "12"] for given in ("same", ""))
    replies = [
        Reply(),
        Reply(" \n"),
        Call("look", "{'order': 1"),
        Call("functions.look up"),
        calls(*same_id),
        calls(*no_id),
    ]
    replies = iter([*replies, Reply("Half", reason="insufficient_system_resource"), Reply("Done.", has_usage=False)])
    provider.script = lambda _: next(replies)
    status = await finish(task_of(app, agent(tools=[till.look], retries=3), stream=stream))
    assert (status.reason, status.result, till.looked, provider.refused) == (None, "Done.", [*"1212"], [])


@pytest.mark.parametrize("fault", ["refused", "no reason", "one index"])
@pytest.mark.parametrize("stream", [True, False])
async def test_a_server_that_streams_badly_is_named_as_such_and_works_without(
    app, finish, provider, agent, till, fault, stream
):
    two = calls(*(Call("look", {"order": order}, index=0 if fault == "one index" else None) for order in "12"))
    done = Reply("Done.", reason=None, has_usage=False) if fault == "no reason" else "Done."
    provider.script, provider.streams = lambda _: done if till.looked else two, fault != "refused"
    status = await finish(task_of(app, agent(tools=[till.look]), stream=stream))
    assert status.reason.detail["sort"] == "stream" if stream else (status.result, till.looked) == ("Done.", [*"12"])


async def test_a_profile_takes_the_reasoning_out_of_an_answer(app, finish, provider, agent):
    provider.script = ["Let me see.</think>Done."]
    settings = {"profile": {"thinking_tags": ["", "</think>"]}, "max_tokens": 99}
    assert (await finish(task_of(app, agent(settings=settings), stream=False))).result == "Done."
    assert provider.asked[0].body["max_completion_tokens"] == 99


@both
@pytest.mark.parametrize("how", ["streamed", "whole", "with a handler"])
async def test_text_that_is_not_unicode_is_replaced_wherever_it_enters(app, runtime, finish, provider, agent, how):
    def echo(note: str):
        return {"got\0": [note, "\ud83d\0"]}

    odd, clean = "a\ud83d\0", "a\ufffd\ufffd"
    provider.script = [Reply(odd, [Call("echo", {"note": odd})], "tool_calls"), "x\ud83d\ude00\ud83d"]
    ops = agent(tools=[echo], has_handler=how == "with a handler")

    @app.task("Echo")
    async def work(run):
        return await run.agent("ops", ops, odd, stream=how != "whole")

    waiting = await finish(work)
    assert (waiting.reason, waiting.position.agent.said) == (None, clean)
    status = await approved(runtime, waiting)
    assert (status.reason, status.result, provider.refused, provider.asked[-1].said) == (None, "x😀\ufffd", [], [clean])
    assert json.loads(provider.asked[-1].results[0]) == {"got\ufffd": [clean, "\ufffd\ufffd"]}
