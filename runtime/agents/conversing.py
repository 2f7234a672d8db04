"""One run of an agent, from its prompt to its output, as calls in the replay log."""

import json
import sys
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import Any, TypeVar

from pydantic_ai import ApprovalRequired, ToolCallPart, ToolDefinition, ToolFailed, UsageLimits, UserContent
from pydantic_ai import durable_exec as units
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ModelFallback
from pydantic_ai.models import Model

from handrail.runtime.agents import turns
from handrail.runtime.agents.engine import Body, Engine
from handrail.runtime.agents.tools import ATTEMPTS, ToolCall
from handrail.runtime.agents.toolsets import StandIns, is_recorded
from handrail.runtime.agents.treatments import Treat, Treatment
from handrail.runtime.calls import steps
from handrail.runtime.calls.caller import Caller
from handrail.runtime.calls.invoke import Invocation
from handrail.runtime.errors import ChangesRequested, Overtaken, Rejected, StepFailed
from handrail.runtime.names import turn_name
from handrail.runtime.replay.live_call import LiveCall, inside_call
from handrail.runtime.threads import NotingExecutor
from handrail.runtime.values.codec import codec_for
from handrail.runtime.values.digests import digest_of
from handrail.storage.records import CallKind, CallRecord, CallState, Thinking

T = TypeVar("T")

_OVERTAKEN = "Not run: the user has written since you chose this call. Read that, then decide again."


async def converse(
    calls: Caller,
    prefix: str,
    agent: AbstractAgent[Any, T],
    prompt: str | Sequence[UserContent],
    treat: Treat,
    deps: Any,
    timeout: float | None,
) -> T:
    if not isinstance(agent, AbstractAgent):
        raise TypeError(f"run.agent takes a name, a pydantic-ai Agent and a prompt, not a {type(agent).__name__}.")
    execution = calls.execution
    await execution.require_open()
    execution.require_task_code("agent")
    conversation = Conversation(calls.within(prefix), agent, digest_of(prompt), treat, timeout)
    # Threads of this executor are known to a stop, and to an action that must not be repeated while one lives.
    threads = NotingExecutor(max_workers=sys.maxsize, thread_name_prefix="tool")
    with execution.running_agent(), agent.using_thread_executor(threads):
        try:
            limits = UsageLimits(request_limit=None)  # the run's budget takes its place, and survives a restart
            result = await agent.run(prompt, deps=deps, usage_limits=limits, capabilities=[Engine(conversation)])
        except BaseException:
            await execution.require_open()  # whatever pydantic-ai has made of being cancelled
            if conversation.unanswered:  # so that a resume tries that call again
                raise conversation.unanswered from None
            raise
        finally:
            threads.shutdown(wait=False)
            for server in conversation.stand_ins.servers.values():
                await server.disconnect()
    conversation.end()
    return result.output


class Conversation:
    def __init__(
        self, calls: Caller, agent: AbstractAgent[Any, Any], digest: str, treat: Treat, timeout: float | None
    ) -> None:
        self.stand_ins = stand_ins = StandIns(agent)
        self.unanswered: StepFailed | None = None
        """The latest turn, if it was left to a fallback."""
        capabilities: list[object] = []
        agent.root_capability.apply(capabilities.append)
        self._falls_back = any(isinstance(each, ModelFallback) for each in capabilities)
        self._calls = calls
        self._tracker = calls.journal.tracker
        self._digest = digest
        """Of all that has been said, so that a recorded turn never answers another conversation."""
        self._treat = treat
        self._timeout = timeout
        self._secrets = [secret for server in stand_ins.servers.values() for secret in server.secrets]
        self._turn = 0
        self._said = ""
        self._heard = self._tracker.heard or 0
        self._tool: ToolCall | None = None
        self._approved: dict[str, Caller] = {}
        """This turn's calls. A tool may come back to ask for an approval that it has had."""

    async def news(self) -> list[str]:
        found = await self._calling(self._calls.messages(self._heard))
        self._heard = found.count
        if found.texts:
            self._digest = digest_of([self._digest, found.texts])
        return found.texts

    async def record(self, operation: units.DurableOperationId, body: Body, cache_key: tuple[Any, ...]) -> Any:
        if (outer := inside_call.get()) and outer.journal is self._calls.journal:
            return await body()  # such as an agent that a tool runs: it is part of that call
        server = self.stand_ins.servers.get(getattr(operation, "toolset_id", ""))
        if isinstance(operation, units.ModelRequestId):
            return await self._take_turn(body, cache_key[-1].model)
        if isinstance(operation, units.ToolsetCallToolId):
            assert self._tool, "every tool is called through use_tool"
            return await self._calling(self._tool.make(body, server))
        return await self._set_up(_name_of(operation), partial(server.ask, body) if server else body)

    async def use_tool(self, call: ToolCallPart, tool: ToolDefinition, *, asks: bool, use: Body) -> Any:
        """`asks` says that the agent's own code wants an approval, whatever the task says."""
        if not is_recorded(tool) and tool.tool_kind:  # pydantic-ai's own, such as its search for tools
            return await use()
        treatment, arguments, outer = self._treat(tool), call.args_as_dict(), self._tool
        if not (is_recorded(tool) or treatment.reads):
            raise TypeError(
                f"The tool {tool.name} cannot be recorded, so every replay would call it again. Give it to the Agent "
                "in tools= or toolsets=, without durable=False. If it only reads, name it in reads=."
            )
        identity = digest_of([call.tool_call_id, tool.name, arguments])
        calls = self._approved.pop(identity, None)
        try:
            if calls is None and (treatment.reviewed or asks):
                calls = await self._reviewed(tool.name, arguments, treatment)
            self._tool = ToolCall(
                calls or self._calls, tool.name, arguments, treatment, self._timeout, self._secrets, self._heard
            )
            return await use()
        except ApprovalRequired:
            if calls:
                self._approved[identity] = calls
            raise
        except Overtaken:
            raise ToolFailed(_OVERTAKEN) from None
        except Rejected as refusal:
            self._digest = digest_of([self._digest, refusal.comment])
            raise ToolFailed(_refused(refusal)) from None
        finally:
            self._tool = outer

    def end(self) -> None:
        self._tracker.agent = Thinking(turn=self._turn, said=self._said, ended=True)

    async def _reviewed(self, tool: str, arguments: dict[str, Any], treatment: Treatment) -> Caller:
        """Returns the scope that holds the approval. After a rewind or a fork, nobody is asked about what is done."""
        calls, digest = self._calls.within(""), digest_of(arguments)
        journal, name = calls.journal, calls.scope.prefix + tool
        first, second = journal.upcoming(name), journal.upcoming(name, 1)
        if _is_made(first, digest) or (first is None and journal.ledger.has_kept(name, digest)):
            return calls
        if first and first.kind is CallKind.REVIEW and first.state is CallState.DONE and _is_made(second, digest):
            await self._calling(calls.call(CallKind.REVIEW, tool, first.digest, json.loads, _never))
        else:
            by, allow_self = treatment.by, treatment.allow_self
            await self._calling(calls.review(tool, arguments, by, allow_self=allow_self, heard=self._heard))
        return calls

    async def _take_turn(self, request: Body, model: Model) -> Any:
        number, secrets = self._turn + 1, [*turns.secrets_of(model), *self._secrets]
        self._approved.clear()
        self._tracker.agent = Thinking(turn=number, said=self._said)
        turn = turns.Turn(
            number=number, said=self._said, request=request, secrets=secrets, has_fallback=self._falls_back
        )
        try:
            text = await self._calling(
                self._calls.call(CallKind.TURN, turn_name(number), self._digest, json.loads, turn)
            )
        except StepFailed as failure:
            self.unanswered = failure
            raise turns.as_providers_error(failure, model.model_name) from None
        payload, self._turn, self.unanswered = json.loads(text), number, None
        self._digest, self._said = digest_of([self._digest, text]), turns.said_in(payload) or self._said
        return payload

    async def _set_up(self, name: str, body: Body) -> Any:
        async def as_text() -> str:
            return json.dumps(await body())

        invocation = Invocation(as_text, (), self._timeout, also_secret=self._secrets)
        work = partial(steps.step, invocation, codec_for(str), ATTEMPTS)
        return json.loads(await self._calling(self._calls.call(CallKind.SETUP, name, "", json.loads, work)))

    async def _calling(self, call: Awaitable[T]) -> T:
        with self._calls.execution.counting_busy(-1):
            return await call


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
