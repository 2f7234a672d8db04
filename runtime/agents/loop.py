"""One run of an agent, from its prompt to its output, as calls in the replay log."""

import json
import math
import sys
from collections.abc import Awaitable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter
from pydantic_ai import (
    ApprovalRequired,
    ModelResponse,
    ModelRetry,
    ToolCallPart,
    ToolDefinition,
    ToolFailed,
    UnexpectedModelBehavior,
    UsageLimits,
    UserContent,
)
from pydantic_ai import durable_exec as units
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.models import Model

from handrail.runtime.agents import replies, turns
from handrail.runtime.agents.engine import Body, Engine
from handrail.runtime.agents.servers import Server, ServerDown
from handrail.runtime.agents.slow_starts import SlowStarts
from handrail.runtime.agents.tool_policy import PolicyOf, ToolPolicy
from handrail.runtime.agents.tools import ATTEMPTS, ToolCall, gives_up
from handrail.runtime.agents.toolsets import StandIns, is_recorded
from handrail.runtime.base.names import turn_name
from handrail.runtime.base.threads import TrackedExecutor
from handrail.runtime.calls import steps
from handrail.runtime.calls.arguments import check_signature
from handrail.runtime.calls.caller import Caller
from handrail.runtime.calls.invoke import Invocation
from handrail.runtime.errors import ChangesRequested, Overtaken, Rejected, StepFailed
from handrail.runtime.failures import blame
from handrail.runtime.replay.live_call import LiveCall, inside_call
from handrail.runtime.values.codec import codec_for, secrets_in
from handrail.runtime.values.digests import digest_of, digest_of_answer
from handrail.runtime.values.files import files_in
from handrail.storage.records.calls import CallKind, CallRecord, CallState
from handrail.storage.records.runs import Thinking
from handrail.storage.tables import messages
from handrail.text import scrub_json

T = TypeVar("T")

_ANY: TypeAdapter[Any] = TypeAdapter(Any)
_OVERTAKEN = "Not run: the user has written since you chose this call. Read that, then decide again."
_CUT_OFF = "Your reply was cut off ({why}), so none of its tool calls was run. Try with less at a time, or say so."


async def converse(
    calls: Caller,
    prefix: str,
    agent: AbstractAgent[Any, T],
    prompt: str | Sequence[UserContent],
    policy_of: PolicyOf,
    deps: Any,
    timeout: float | None,
    *,
    stream: bool,
    slow_starts: SlowStarts | None = None,
) -> T:
    """With `slow_starts`, the agent goes on without any MCP server. Otherwise one that has only one waits for it."""
    if not isinstance(agent, AbstractAgent):
        raise TypeError(f"run.agent takes a name, a pydantic-ai Agent and a prompt, not a {type(agent).__name__}.")
    execution = calls.execution
    await execution.require_open()
    execution.require_task_code("agent")
    agent_loop = AgentLoop(calls.within(prefix), agent, digest_of(prompt), policy_of, timeout, slow_starts)
    agent_loop.stand_ins.secrets += _secrets_of(deps)
    for server in (servers := agent_loop.stand_ins.servers.values()):
        server.is_needed = slow_starts is None and len(servers) == 1
    # Threads of this executor are known to a stop, and to an action that must not be repeated while one lives.
    threads = TrackedExecutor(max_workers=sys.maxsize, thread_name_prefix="tool")
    with execution.running_agent(calls.scope.prefix + prefix), agent.using_thread_executor(threads):
        try:
            limits = UsageLimits(request_limit=None)  # the run's budget takes its place, and survives a restart
            engine = Engine(agent_loop, stream=stream)
            result = await agent.run(scrub_json(prompt), deps=deps, usage_limits=limits, capabilities=[engine])
        except BaseException as error:
            await execution.require_open()  # pydantic-ai may have turned a cancellation into another error
            if agent_loop.unanswered:  # so that a resume tries that call again
                raise agent_loop.unanswered from None
            if isinstance(error, UnexpectedModelBehavior):
                blame(error, agent_loop.last_turn, "stream" if agent_loop.has_merged_calls else "")
            raise
        finally:
            threads.shutdown(wait=False)
            for server in servers:
                await server.disconnect()
    agent_loop.end(result.output)
    return result.output


class _Chosen(NamedTuple):
    call: ToolCallPart
    name: str
    policy: ToolPolicy
    asks: bool
    """True if the agent's own code asks for an approval, whatever the task's policy says."""


class AgentLoop:
    def __init__(
        self,
        calls: Caller,
        agent: AbstractAgent[Any, Any],
        digest: str,
        policy_of: PolicyOf,
        timeout: float | None,
        slow_starts: SlowStarts | None,
    ) -> None:
        self.stand_ins = StandIns(agent)
        self.unanswered: StepFailed | None = None
        """The failure of the latest turn, if it was left to a fallback model and no model has answered since."""
        self.last_turn = ("", 0)
        self.missing_servers: list[str] = []
        self.has_merged_calls = False
        first = calls.context.log.upcoming(calls.scope.prefix + turn_name(1))
        self.may_defer_tools = not (first and first.state is CallState.DONE) or "prefix" in (first.detail or {})
        """False for turns that the first release recorded, in which the model called any tool without searching."""
        self._was_cut_off = False
        capabilities: list[object] = []
        agent.root_capability.apply(capabilities.append)
        self._falls_back = any(isinstance(each, ModelFallback) for each in capabilities)
        self._calls = calls
        self._tracker = calls.context.tracker
        self._digest = digest
        """A digest of the conversation so far, so that a recorded turn never answers another conversation."""
        self._policy_of = policy_of
        self._timeout = timeout
        self._slow_starts = slow_starts
        self._turn = 0
        self._said = ""
        self._heard = calls.scope.heard_before()
        self._chosen: _Chosen | None = None
        self._approved: dict[str, Caller] = {}
        """The scopes of this turn's approved tool calls, since a tool may ask again for an approval that it has."""

    async def new_messages(self) -> list[str]:
        """Returns the messages for the next turn. It looks again if the run paused before that turn was answered."""
        name, context, prefix = f"(messages for {self._turn + 1})", self._calls.context, self._calls.scope.prefix
        texts: list[str] = []
        while (recorded := context.log.upcoming(prefix + name)) and recorded.sequence and not recorded.provisional:
            texts += await self._listen(name)
        turn = context.log.upcoming(prefix + turn_name(self._turn + 1))
        if turn and turn.sequence and not turn.provisional:
            return texts
        # Finding none needs no record, except the first time, which shows people that this run reads messages.
        told = partial(messages.count, run_id=context.run.id)
        if self._turn and await context.store.quick_read(told) <= self._heard:
            return texts
        return texts + await self._listen(name)

    async def final_messages(self) -> list[str]:
        return await self._listen("(messages)")

    async def record(self, operation: units.DurableOperationId, body: Body, cache_key: tuple[Any, ...]) -> Any:
        if (outer := inside_call.get()) and outer.context is self._calls.context:
            return await body()  # an agent that a tool runs, for example, is part of that tool's call
        server = self.stand_ins.servers.get(getattr(operation, "toolset_id", ""))
        if isinstance(operation, units.ModelRequestId):
            return await self._take_turn(body, cache_key[-1].model)
        if isinstance(operation, units.ToolsetCallToolId):
            assert self._chosen, "every call of a tool comes through use_tool"
            return await self._call_tool(self._chosen, cache_key[1], body, server)
        return await (
            self._ask(server, operation, body) if server else self._set_up(_name_of(operation), body, self._timeout)
        )

    def require_whole_calls(self, response: ModelResponse) -> None:
        """Keeps the calls of a reply that was cut off from being run. The model gets one more try."""
        self.has_merged_calls = replies.has_merged_calls(response)
        why = replies.cut_off(response) if response.tool_calls else ""
        was_cut_off, self._was_cut_off = self._was_cut_off, bool(why)
        if why and was_cut_off:
            raise UnexpectedModelBehavior(f"The model's tool call was cut off twice ({why}), and was not run.")
        if why:
            raise ModelRetry(_CUT_OFF.format(why=why))

    async def use_tool(self, call: ToolCallPart, tool: ToolDefinition, *, asks: bool, use: Body) -> Any:
        if not is_recorded(tool) and tool.tool_kind:  # pydantic-ai's own, such as its search for tools
            return await use()
        chosen = _Chosen(call, tool.name, self._policy_of(tool), asks)
        if not (is_recorded(tool) or chosen.policy.reads):
            raise TypeError(
                f"The tool {tool.name} cannot be recorded, so every replay would call it again. Give it to the Agent "
                "in tools= or toolsets=, without durable=False. If it only reads, name it in reads=."
            )
        outer, self._chosen = self._chosen, chosen
        try:
            return await use()
        finally:
            self._chosen = outer

    def end(self, output: object) -> None:
        digest = digest_of_answer(output) if isinstance(output, str) else ""
        self._tracker.answers |= {digest} - {""}
        self._tracker.agent = self._thinking(self._turn, ended=True, answer_digest=digest)

    def _thinking(self, turn: int, **rest: Any) -> Thinking:
        prefix = self._calls.scope.prefix.rpartition("]/")[2]
        return Thinking(turn=turn, said=self._said, prefix=prefix, missing_servers=self.missing_servers, **rest)

    async def _call_tool(self, chosen: _Chosen, given: dict[str, Any], body: Body, server: Server | None) -> Any:
        """Has a tool call approved and makes it. People review `given`, the arguments after the agent's hooks."""
        name, policy = chosen.name, chosen.policy
        arguments, check = _as_json(chosen.call.args_as_dict() if policy.reads else given), None
        if policy.check:
            check = partial(policy.check, **given)
            check_signature(name, "check", check, ["action"], 0)
        identity = digest_of([chosen.call.tool_call_id, name, arguments])
        calls = self._approved.pop(identity, None)
        try:
            if calls is None and (policy.reviewed or chosen.asks):
                calls = await self._reviewed(name, arguments, policy)
            secrets = self.stand_ins.secrets
            tool = ToolCall(calls or self._calls, name, arguments, check, policy, self._timeout, secrets, self._heard)
            return await self._calling(tool.make(body, server))
        except ApprovalRequired:
            if calls:
                self._approved[identity] = calls
            raise
        except Overtaken:
            raise ToolFailed(_OVERTAKEN) from None
        except Rejected as refusal:
            self._digest = digest_of([self._digest, refusal.comment])
            raise ToolFailed(_refused(refusal)) from None

    async def _listen(self, name: str) -> list[str]:
        found = await self._calling(self._calls.messages(self._heard, name))
        self._heard = found.count
        if found.texts:
            self._digest = digest_of([self._digest, found.texts])
        return found.texts

    async def _reviewed(self, tool: str, arguments: dict[str, Any], policy: ToolPolicy) -> Caller:
        """Returns a caller that has the approval. After a rewind or a fork, nobody is asked about what is done."""
        calls, digest = self._calls.within(""), digest_of(arguments)
        context, name = calls.context, calls.scope.prefix + tool
        first, second = context.log.upcoming(name), context.log.upcoming(name, 1)
        if _is_made(first, digest) or (first is None and context.action_index.has_kept(name, digest)):
            return calls
        if first and first.kind is CallKind.REVIEW and first.state is CallState.DONE and _is_made(second, digest):
            await self._calling(calls.call(CallKind.REVIEW, tool, first.digest, json.loads, _never))
        else:
            by, allow_self = policy.by, policy.allow_self
            await self._calling(calls.review(tool, arguments, by, allow_self=allow_self, heard=self._heard))
        return calls

    async def _take_turn(self, request: Body, model: Model) -> Any:
        number, secrets = self._turn + 1, [*turns.secrets_of(model), *self.stand_ins.secrets]
        self._approved.clear()
        self._tracker.agent = thinking = self._thinking(number)
        turn = turns.ModelTurn(thinking=thinking, request=request, secrets=secrets, has_fallback=self._falls_back)
        name = turn_name(number)
        self.last_turn = self._calls.next_key(name)
        try:
            text = await self._calling(self._calls.call(CallKind.TURN, name, self._digest, json.loads, turn))
        except StepFailed as failure:
            self.unanswered = failure
            raise turns.as_providers_error(failure, model.model_name) from None
        payload, self._turn, self.unanswered = json.loads(text), number, None
        self._digest, self._said = digest_of([self._digest, text]), turns.said_in(payload) or self._said
        return payload

    async def _ask(self, server: Server, operation: units.DurableOperationId, body: Body) -> Any:
        """Gets a server's tools or its instructions. One that does not give them is left out from then on."""
        if server.name not in self.missing_servers:
            try:
                return await self._set_up_server(server, _name_of(operation), body)
            except StepFailed:
                if server.is_needed:
                    raise
                if not isinstance(operation, units.ToolsetGetToolsId):
                    return None
                self.missing_servers.append(server.name)
                self.missing_servers.sort()  # the servers are asked at the same time
        return {} if isinstance(operation, units.ToolsetGetToolsId) else None

    async def _set_up_server(self, server: Server, name: str, body: Body) -> Any:
        if self._slow_starts is None or self._turn:  # a run that has the server's tools already waits for it in full
            rule = None if server.is_needed else partial(gives_up, server)
            return await self._set_up(name, partial(server.ask, body), self._timeout, rule)
        starts = self._slow_starts

        def gives_up_and_notes(error: Exception, attempts: int) -> bool:
            if isinstance(error, TimeoutError) or (isinstance(error, ServerDown) and error.timed_out):
                starts.note_timeout(server, self._calls.context.clock)
            return gives_up(server, error, attempts)

        timeout = min(starts.wait_for(server), self._timeout or math.inf)
        return await self._set_up(name, partial(starts.ask, server, body), timeout, gives_up_and_notes)

    async def _set_up(self, name: str, body: Body, timeout: float | None, rule: steps.GivesUp | None = None) -> Any:
        async def as_text() -> str:
            return json.dumps(scrub_json(await body()))

        invocation = Invocation(as_text, (), timeout, also_secret=self.stand_ins.secrets)
        work = partial(steps.step, invocation, codec_for(str), ATTEMPTS, gives_up=rule)
        return json.loads(await self._calling(self._calls.call(CallKind.SETUP, name, "", json.loads, work)))

    async def _calling(self, call: Awaitable[T]) -> T:
        with self._calls.execution.counting_busy(-1):
            return await call


def _as_json(arguments: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments as JSON values, without a model's defaults, which may differ on every replay."""
    try:
        plain: dict[str, Any] = _ANY.dump_python(arguments, mode="json", exclude_unset=True, fallback=str)
        codec_for(Any).encode(plain)
    except ValueError as error:
        raise ToolFailed(f"Not run: its arguments cannot be recorded: {ascii(str(error))}") from None
    if files_in(plain):
        raise ToolFailed("Not run: its arguments name one of Handrail's stored files.")
    return plain


def _secrets_of(deps: Any) -> list[str]:
    fields = deps if isinstance(deps, Mapping) else getattr(deps, "__dict__", {})
    return [str(secret.get_secret_value()) for secret in secrets_in([deps, fields])]


def _is_made(call: CallRecord | None, digest: str) -> bool:
    return bool(call and call.sequence and call.kind is not CallKind.REVIEW and call.digest == digest)


async def _never(call: LiveCall) -> None:
    raise AssertionError("a finished call is only replayed")


def _name_of(operation: units.DurableOperationId) -> str:
    match operation:
        case units.ToolsetGetToolsId(toolset_id=toolset):
            return f"{toolset}: list tools"
        case units.ToolsetGetInstructionsId(toolset_id=toolset):
            return f"{toolset}: instructions"
        case units.ToolsetValidateToolArgumentsId():
            return "(check arguments)"
        case units.CapabilityOperationId(capability_id=capability, operation=name):
            return f"{capability}: {name}"
    return f"({type(operation).__name__.removesuffix('Id')})"


def _refused(refusal: Rejected) -> str:
    comment = f" Their comment: {refusal.comment}" if refusal.comment else ""
    if isinstance(refusal, ChangesRequested):
        return f"Not run: the person who reviews this call asked for changes.{comment}"
    return f"Not run: the person who reviews this call rejected it. Do not look for another way to do it.{comment}"
