"""Handrail as one of pydantic-ai's durable engines. It is attached for one run, so the user's agent stays as it is."""

from __future__ import annotations  # the types of nodes exist only for the type checker

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from pydantic_ai import (
    AbstractToolset,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRequestNode,
    ModelResponse,
    RunContext,
    ToolCallPart,
    ToolDefinition,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import (
    AbstractCapability,
    AgentNode,
    NodeResult,
    ValidatedToolArgs,
    WrapModelRequestHandler,
)
from pydantic_ai.durable_exec import (
    JSON_CODEC,
    BaseDurabilityCapability,
    DurabilityEngineSpec,
    DurableOperationId,
    JournalCallableOperationBackend,
    RoleBasedOperationConfig,
)
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_graph import End

from handrail.runtime.agents.all_tools import searchable_if_many
from handrail.runtime.agents.model_wrapper import TolerantModel
from handrail.runtime.agents.toolsets import StandIns

Body = Callable[[], Awaitable[Any]]


class Recorder(Protocol):
    stand_ins: StandIns
    missing_servers: list[str]
    may_defer_tools: bool

    def require_whole_calls(self, response: ModelResponse) -> None: ...

    async def record(self, operation: DurableOperationId, body: Body, cache_key: tuple[Any, ...]) -> Any: ...

    async def use_tool(self, call: ToolCallPart, tool: ToolDefinition, *, asks: bool, use: Body) -> Any: ...

    async def new_messages(self) -> list[str]: ...

    async def final_messages(self) -> list[str]: ...


class _Backend(JournalCallableOperationBackend[None]):
    def __init__(self, recorder: Recorder) -> None:
        config = RoleBasedOperationConfig(model=None, event=None, capability=None, tool=None)
        super().__init__(agent_name="agent", config=config)
        self._recorder = recorder

    async def execute(
        self, *, operation_id: DurableOperationId, name: str, body: Body, cache_key: tuple[object, ...], config: None
    ) -> object:
        return await self._recorder.record(operation_id, body, cache_key)


class Engine(BaseDurabilityCapability[Any]):
    engine_spec = DurabilityEngineSpec(
        engine_name="Handrail",
        durable_unit_noun="call",
        durable_container_noun="run",
        codec=JSON_CODEC,
        sequential_tools_in_durable_context=True,
        steps_identified_by_start_order=True,
        toolset_lifecycles={"function": "enter-always", "mcp": "enter-never", "dynamic": "enter-never"},
    )

    def __init__(self, recorder: Recorder, *, stream: bool) -> None:
        super().__init__(name="agent")
        self._stream = stream
        self._recorder = recorder
        self._backend = _Backend(recorder)
        self._asking: set[str] = set()

    @property
    def in_durable_context(self) -> bool:
        return True

    def get_durable_operation_backend(self) -> _Backend:
        return self._backend

    def for_agent(self, agent: AbstractAgent[Any, Any]) -> AbstractCapability[Any]:
        with agent.override(toolsets=self._recorder.stand_ins.given):
            return super().for_agent(agent)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        recorded = super().get_wrapper_toolset(self._recorder.stand_ins.swap(toolset))
        return recorded.prepared(searchable_if_many) if recorded and self._recorder.may_defer_tools else recorded

    def get_wrapper_model(self, model: Model) -> Model | None:
        return TolerantModel(model, stream=self._stream, missing_servers=self._recorder.missing_servers)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        response = await super().wrap_model_request(ctx, request_context=request_context, handler=handler)
        self._recorder.require_whole_calls(response)
        return response

    async def before_node_run(self, ctx: RunContext[Any], *, node: AgentNode[Any]) -> AgentNode[Any]:
        if isinstance(node, ModelRequestNode):
            ctx.enqueue(*await self._recorder.new_messages())
        return await super().before_node_run(ctx, node=node)

    async def after_node_run(
        self, ctx: RunContext[Any], *, node: AgentNode[Any], result: NodeResult[Any]
    ) -> NodeResult[Any]:
        if isinstance(result, End):  # a message that came during the last turn earns another
            ctx.enqueue(*await self._recorder.final_messages())
        return result

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """Approves deferred calls only so that they reach `wrap_tool_execute`, where a person is asked."""
        self._asking.update(call.tool_call_id for call in requests.approvals)
        return requests.build_results(approve_all=True) if requests.approvals else None

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
        handler: Callable[[ValidatedToolArgs], Awaitable[Any]],
    ) -> Any:
        def use() -> Awaitable[Any]:
            return super(Engine, self).wrap_tool_execute(ctx, call=call, tool_def=tool_def, args=args, handler=handler)

        asks = ctx.tool_call_approved and call.tool_call_id in self._asking
        return await self._recorder.use_tool(call, tool_def, asks=asks, use=use)
