"""A tool for each of the app's tasks. It starts a run in the requester's name, and does nothing else to it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from pydantic_ai import FunctionToolset, ModelRetry, RunContext, Tool, ToolDefinition, ToolFailed

from handrail.runtime.agents.tools import current_action
from handrail.runtime.errors import InvalidInput, NotAllowed, NotApplied, RequestRefused
from handrail.runtime.ids import run_name
from handrail.runtime.refusals import RefusalLog
from handrail.runtime.replay.context import ExecutionContext
from handrail.runtime.roles import require
from handrail.runtime.runtime import Runtime
from handrail.runtime.task import Task
from handrail.storage.records.refusals import Way

ID = "tasks"


def toolset(context: ExecutionContext, tasks: Mapping[str, Task]) -> FunctionToolset[object]:
    runtime = Runtime(context.store, context.clock, tasks, context.roles)
    return FunctionToolset([_tool(task, runtime, context) for task in _startable(tasks)], id=ID)


def definitions(tasks: Mapping[str, Task]) -> list[ToolDefinition]:
    return [_definition(task) for task in _startable(tasks)]


def _tool(task: Task, runtime: Runtime, context: ExecutionContext) -> Tool[object]:
    run, refusals = context.run, RefusalLog(context.store, context.clock, context.roles)
    attempt = partial(refusals.attempt, run.requester, "run", task=task.name, way=Way.ASSISTANT, place=run_name(run.id))

    async def check(call: RunContext[object], /, **inputs: Any) -> None:
        """Check the role and the inputs before anyone is asked to confirm the call."""
        try:
            async with attempt(f"{call.run_step} {call.tool_call_id}"):
                require(context.roles.holds(run.requester, task.started_by), run.requester, task.started_by)
            task.prepare(inputs)
        except NotAllowed as error:
            raise ToolFailed(f"Not started: {error}") from None
        except InvalidInput as error:
            raise ModelRetry(str(error)) from None

    async def start(**inputs: Any) -> str:
        key = current_action.get().key
        try:
            async with attempt(key):
                name = await runtime.start(task.name, inputs, actor=run.requester, request_id=key, origin=run.origin)
        except RequestRefused as error:
            raise NotApplied(str(error), retry=False) from None
        return f"{name} is under way for this, and reports for itself."

    tool = _definition(task)
    return Tool.from_schema(start, tool.name, tool.description, tool.parameters_json_schema, args_validator=check)


def _definition(task: Task) -> ToolDefinition:
    description = f"Start the task “{task.goal}”, without waiting for its result. {task.summary}"
    return ToolDefinition(name=f"start_{task.name}", description=description, parameters_json_schema=_schema_of(task))


def _startable(tasks: Mapping[str, Task]) -> list[Task]:
    return [task for task in tasks.values() if not _needs_a_file(task)]


def _needs_a_file(task: Task) -> bool:
    return any(item.required and item.codec.shape.is_attached for item in task.inputs.values())


def _schema_of(task: Task) -> dict[str, Any]:
    inputs = {name: item for name, item in task.inputs.items() if not item.codec.shape.is_attached}
    return {
        "type": "object",
        "properties": {name: item.codec.schema["prefixItems"][0] for name, item in inputs.items()},
        "required": [name for name, item in inputs.items() if item.required],
        "$defs": {name: each for item in inputs.values() for name, each in item.codec.schema.get("$defs", {}).items()},
    }
