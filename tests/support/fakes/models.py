"""A model's provider on loopback. It streams in OpenAI's chat format and in Anthropic's, and in nothing else."""

import asyncio
import json
from dataclasses import dataclass, field

from aiohttp import web

KEY = "sk-test-0123456789"


@dataclass
class Call:
    tool: str
    arguments: dict = field(default_factory=dict)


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


DROP, CUT_SHORT, HANG = "drop the connection", "end the stream early", "never finish"


class FakeProvider:
    """`script` lists a reply a turn, or is a function of `Asked`. `faults` are used first, one a request."""

    def __init__(self, *script):
        self.script = list(script)
        self.faults = []
        self.summary = "They asked for things."
        self.asked = []
        self.summarised = asyncio.Queue()
        self.hanging = asyncio.Event()
        self.hung_up = asyncio.Event()

    async def __aenter__(self):
        app = web.Application()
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
        assert body["stream"]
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
            error = {"type": fault.kind, "code": fault.kind, "message": fault.message}
            return web.json_response({"type": "error", "error": error}, status=fault.status, headers=fault.headers)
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


def _texts(content):
    return [content] if isinstance(content, str) else [part["text"] for part in content or [] if "text" in part]


def _read_openai(body, key):
    def by(*roles):
        return [text for each in body["messages"] if each["role"] in roles for text in _texts(each["content"])]

    turn = 1 + sum(each["role"] == "assistant" for each in body["messages"])
    tools = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", [])}
    return Asked("\n".join(by("system", "developer")), by("user"), by("tool"), turn, tools, key)


def _read_anthropic(body, key):
    blocks = [block for each in body["messages"] if each["role"] == "user" for block in each["content"]]
    results = ["".join(_texts(block["content"])) for block in blocks if block["type"] == "tool_result"]
    turn = 1 + sum(each["role"] == "assistant" for each in body["messages"])
    tools = {tool["name"]: tool["input_schema"] for tool in body.get("tools", [])}
    return Asked("\n".join(_texts(body.get("system"))), _texts(blocks), results, turn, tools, key)


def _halves(reply):
    text = json.dumps(reply.arguments) if isinstance(reply, Call) else reply
    return text[: len(text) // 2], text[len(text) // 2 :]


def _as_openai(reply, model, turn):
    def chunk(choices, **rest):
        head = {"id": f"c{turn}", "object": "chat.completion.chunk", "created": 1_800_000_000, "model": model}
        return f"data: {json.dumps(head | {'choices': choices} | rest)}\n\n"

    def delta(finish=None, **values):
        return chunk([{"index": 0, "delta": values, "finish_reason": finish}])

    if isinstance(reply, Call):
        function = {"name": reply.tool, "arguments": ""}
        yield delta(role="assistant", tool_calls=[{"index": 0, "id": f"t{turn}", "function": function}])
        yield from (delta(tool_calls=[{"index": 0, "function": {"arguments": half}}]) for half in _halves(reply))
    else:
        yield delta(role="assistant", content="")
        yield from (delta(content=half) for half in _halves(reply))
    yield delta("tool_calls" if isinstance(reply, Call) else "stop")
    yield chunk([], usage={"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110})
    yield "data: [DONE]\n\n"


def _as_anthropic(reply, model, turn):
    def event(kind, **values):
        return f"event: {kind}\ndata: {json.dumps({'type': kind} | values)}\n\n"

    message = {"id": f"m{turn}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield event("message_start", message=message | {"usage": {"input_tokens": 100, "output_tokens": 1}})
    if isinstance(reply, Call):
        block = {"type": "tool_use", "id": f"t{turn}", "name": reply.tool, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(reply)]
    else:
        block, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": half} for half in _halves(reply)]
    yield event("content_block_start", index=0, content_block=block)
    yield from (event("content_block_delta", index=0, delta=delta) for delta in deltas)
    yield event("content_block_stop", index=0)
    reason = "tool_use" if isinstance(reply, Call) else "end_turn"
    yield event("message_delta", delta={"stop_reason": reason, "stop_sequence": None}, usage={"output_tokens": 10})
    yield event("message_stop")
