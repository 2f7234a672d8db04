"""A model's provider on loopback. It speaks OpenAI's chat format and Anthropic's, and refuses what they refuse."""

import asyncio
import json
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.fakes import model_rules

KEY = "sk-test-0123456789"


@dataclass
class Call:
    tool: str
    arguments: dict | str = field(default_factory=dict)
    """A str is sent as it is."""
    id: str | None = None
    index: int | None = None


@dataclass
class Reply:
    """A reply that is more than a text or one call. `reason` is in OpenAI's words, and None leaves it out."""

    text: str = ""
    calls: list = field(default_factory=list)
    reason: str | None = "stop"
    has_usage: bool = True
    refusal: str = ""


@dataclass
class Refusal:
    status: int
    kind: str
    message: str
    headers: dict = field(default_factory=dict)


@dataclass
class Asked:
    """A request, in either format."""

    instructions: str
    said: list
    """By the user."""
    results: list
    turn: int
    tools: dict
    key: str
    body: dict


DROP, CUT_SHORT, HANG = "drop the connection", "end the stream early", "never finish"


class FakeProvider:
    """`script` lists a reply a turn, or is a function of `Asked`. `faults` are used first, one a request."""

    def __init__(self, *script):
        self.script = list(script)
        self.faults = []
        self.streams = self.reads_images = True
        self.refused = []
        self.summary = "They asked for things."
        self.asked = []
        self.summarised = asyncio.Queue()
        self.hanging = asyncio.Event()
        self.hung_up = asyncio.Event()

    async def __aenter__(self):
        app = web.Application(client_max_size=32 * 2**20)
        app.router.add_post("/v1/chat/completions", self._serve)
        app.router.add_post("/v1/messages", self._serve)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def settings(self, dialect="openai"):
        if dialect == "openai":
            return {"model": "local:8b", "base_url": f"{self._url}/v1", "api_key": KEY}
        return {"model": "anthropic:claude-sonnet-5-5", "base_url": self._url, "api_key": KEY}

    async def _serve(self, request):
        body, is_openai = await request.json(), request.path.endswith("completions")
        if broken := model_rules.broken(body, is_openai, streams=self.streams, reads_images=self.reads_images):
            self.refused.append(broken)
            return _refuse(Refusal(400, "invalid_request_error", broken))
        key = request.headers.get("x-api-key") or request.headers["Authorization"].removeprefix("Bearer ")
        asked = (_read_openai if is_openai else _read_anthropic)(body, key)
        if asked.instructions.startswith("You keep the summary"):
            self.summarised.put_nowait(asked)
            fault, reply = (self.summary, "") if self.summary in (DROP, HANG) else (None, self.summary)
        else:
            self.asked.append(asked)
            fault = self.faults.pop(0) if self.faults else None
            reply = self.script(asked) if callable(self.script) else self.script[asked.turn - 1]
        if isinstance(fault, Refusal):
            return _refuse(fault)
        if not isinstance(reply, Reply):
            reply = Reply(calls=[reply], reason="tool_calls") if isinstance(reply, Call) else Reply(reply)
        if not body.get("stream"):
            return web.json_response(
                (_whole_openai if is_openai else _whole_anthropic)(reply, body["model"], asked.turn)
            )
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        events = list((_as_openai if is_openai else _as_anthropic)(reply, body["model"], asked.turn))
        for event in events[: 2 if is_openai else 3] if fault else events:
            await response.write(event.encode())
        if fault == DROP:
            request.transport.close()
        if fault == HANG:
            self.hanging.set()
            try:
                await asyncio.Event().wait()
            finally:
                self.hung_up.set()
        return response


def _refuse(refusal):
    error = {"type": refusal.kind, "code": refusal.kind, "message": refusal.message}
    return web.json_response({"type": "error", "error": error}, status=refusal.status, headers=refusal.headers)


def _texts(content):
    return [content] if isinstance(content, str) else [part["text"] for part in content or [] if "text" in part]


def _read_openai(body, key):
    def by(*roles):
        return [text for each in body["messages"] if each["role"] in roles for text in _texts(each["content"])]

    turn = 1 + sum(each["role"] == "assistant" for each in body["messages"])
    tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", [])}
    return Asked("\n".join(by("system", "developer")), by("user"), by("tool"), turn, tools, key, body)


def _read_anthropic(body, key):
    blocks = [block for each in body["messages"] if each["role"] == "user" for block in each["content"]]
    results = ["".join(_texts(block["content"])) for block in blocks if block["type"] == "tool_result"]
    turn = 1 + sum(each["role"] == "assistant" for each in body["messages"])
    tools = {tool["name"]: tool["input_schema"] for tool in body.get("tools", [])}
    return Asked("\n".join(_texts(body.get("system"))), _texts(blocks), results, turn, tools, key, body)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _calls(reply, turn):
    for number, call in enumerate(reply.calls):
        arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
        call_id = f"t{turn}{'x' * number}" if call.id is None else call.id
        yield number if call.index is None else call.index, call_id, call.tool, arguments


_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
# Anthropic's SDK, types/stop_reason.py.
_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}


def _whole_openai(reply, model, turn):
    calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for _, call_id, name, arguments in _calls(reply, turn)
    ]
    message = {
        "role": "assistant",
        "content": reply.text,
        "tool_calls": calls or None,
        "refusal": reply.refusal or None,
    }
    head = {"id": f"c{turn}", "object": "chat.completion", "created": 1_800_000_000, "model": model}
    choice = {"index": 0, "message": message, "finish_reason": reply.reason}
    return head | {"choices": [choice], "usage": _USAGE if reply.has_usage else None}


def _as_openai(reply, model, turn):
    def chunk(choices, **rest):
        head = {"id": f"c{turn}", "object": "chat.completion.chunk", "created": 1_800_000_000, "model": model}
        return f"data: {json.dumps(head | {'choices': choices} | rest)}\n\n"

    def delta(finish=None, **values):
        return chunk([{"index": 0, "delta": values, "finish_reason": finish}])

    yield delta(role="assistant", content="", refusal=reply.refusal or None)
    yield from (delta(content=half) for half in _halves(reply.text) if half)
    for index, call_id, name, arguments in _calls(reply, turn):
        yield delta(tool_calls=[{"index": index, "id": call_id, "function": {"name": name, "arguments": ""}}])
        yield from (
            delta(tool_calls=[{"index": index, "function": {"arguments": half}}]) for half in _halves(arguments)
        )
    yield delta(reply.reason)
    if reply.has_usage:
        yield chunk([], usage=_USAGE)
    yield "data: [DONE]\n\n"


def _anthropics_message(model, turn):
    usage = {"input_tokens": 100, "output_tokens": 10}
    return {"id": f"m{turn}", "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage}


def _whole_anthropic(reply, model, turn):
    content = [{"type": "text", "text": reply.text}] * bool(reply.text) + [
        {"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)}
        for _, call_id, name, arguments in _calls(reply, turn)
    ]
    return _anthropics_message(model, turn) | {"content": content, "stop_reason": _STOP_REASONS[reply.reason]}


def _as_anthropic(reply, model, turn):
    def event(kind, **values):
        return f"event: {kind}\ndata: {json.dumps({'type': kind} | values)}\n\n"

    yield event("message_start", message=_anthropics_message(model, turn))
    blocks = [({"type": "text", "text": ""}, "text_delta", "text", reply.text)] * bool(reply.text) + [
        ({"type": "tool_use", "id": call_id, "name": name, "input": {}}, "input_json_delta", "partial_json", arguments)
        for _, call_id, name, arguments in _calls(reply, turn)
    ]
    for index, (block, kind, key, text) in enumerate(blocks):
        yield event("content_block_start", index=index, content_block=block)
        yield from (
            event("content_block_delta", index=index, delta={"type": kind, key: half}) for half in _halves(text)
        )
        yield event("content_block_stop", index=index)
    delta = {"stop_reason": _STOP_REASONS.get(reply.reason, reply.reason), "stop_sequence": None}
    yield event("message_delta", delta=delta, usage={"output_tokens": 10})
    yield event("message_stop")
