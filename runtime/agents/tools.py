"""Makes one call of a tool, as a step or an action, and words its result for the model."""

import json
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_ai import ApprovalRequired, ModelRetry, ToolFailed

from handrail.runtime.agents import tool_results
from handrail.runtime.agents.engine import Body
from handrail.runtime.agents.servers import Server, ServerDown
from handrail.runtime.agents.tool_policy import ToolPolicy
from handrail.runtime.agents.tool_results import MOST_CHARACTERS, as_text
from handrail.runtime.base.threads import in_thread
from handrail.runtime.calls import arguments, steps
from handrail.runtime.calls.actions.spec import Action
from handrail.runtime.calls.caller import Caller
from handrail.runtime.calls.invoke import Invocation
from handrail.runtime.calls.output import keep
from handrail.runtime.errors import NotApplied, Overtaken, ReportedFailure, StepFailed
from handrail.runtime.replay.live_call import inside_call
from handrail.runtime.state import receipts
from handrail.runtime.values.codec import Codec, codec_for
from handrail.runtime.values.digests import digest_of
from handrail.runtime.values.files import MAX_FILE_BYTES, plain_file_name, put_blob
from handrail.runtime.values.payloads import ToolOutput
from handrail.storage.records.actions import SettledBy
from handrail.storage.records.calls import CallKind
from handrail.storage.secrets import blank_json
from handrail.text import scrub_json, shortened

ATTEMPTS = 3
SETTLE = 10
BRIEF_CHARACTERS = 200

current_action: ContextVar[Action] = ContextVar("current_action")


class ToolError(ReportedFailure):
    """The tool's own error, for which the model may not simply try again."""


class ToolRefused(ReportedFailure):
    """The tool asks the model to try again."""


class ApprovalWanted(NotApplied):
    pass


@dataclass(frozen=True)
class ToolCall:
    calls: Caller
    name: str
    arguments: dict[str, Any]
    check: Callable[[Action], Any] | None
    policy: ToolPolicy
    timeout: float | None
    secrets: list[str]
    heard: int

    async def make(self, body: Body, server: Server | None) -> Any:
        """Returns pydantic-ai's record of the result. Raises `Overtaken`."""
        output = await (self._read(body, server) if self.policy.reads else self._write(body, server))
        if output.progress:
            self.calls.context.tracker.report(output.progress, None)
        if file := output.whole:
            await self.calls.call(CallKind.SAVE, file.name, file.sha256, json.loads, partial(keep, file))
        return json.loads(output.payload)

    async def _read(self, body: Body, server: Server | None) -> ToolOutput:
        async def read() -> ToolOutput:
            if server:
                await server.connect()
            return await self._output_of(await body(), server)

        codec, invocation = codec_for(ToolOutput), Invocation(read, (), self.timeout, also_secret=self.secrets)
        work = partial(steps.step, invocation, codec, ATTEMPTS, gives_up=partial(gives_up, server))
        digest = digest_of(self.arguments)
        try:
            output: ToolOutput = await self.calls.call(CallKind.STEP, self.name, digest, codec.decode, work)
        except StepFailed as failure:
            if failure.type not in (ServerDown.__name__, TimeoutError.__name__):
                raise
            if server:  # it may be stuck in that call, so the next one gets a new connection
                await server.disconnect()
            raise ToolFailed(f"The tool gave no answer: {failure.message}") from None
        return output

    async def _write(self, body: Body, server: Server | None) -> ToolOutput:
        async def write(action: Action) -> ToolOutput:
            current_action.set(action)
            try:
                if server:
                    await server.connect()
            except ServerDown as error:
                raise NotApplied(str(error), retry=not gives_up(server, error, action.attempt)) from None
            return await self._output_of(_unless_failed(self.name, scrub_json(await body())), server)

        invocation = Invocation(write, (), self.timeout, also_secret=self.secrets)
        shown = arguments.shown(f"{key}={as_text(value)}" for key, value in self.arguments.items())
        digest, check, idempotent = digest_of(self.arguments), self.check, self.policy.idempotent
        try:
            output: ToolOutput = await self.calls.act(
                self.name, digest, invocation, lambda: shown, check, idempotent, None, (), ATTEMPTS, SETTLE,
                given=list(self.arguments.values()), heard=self.heard, decode=_decode_receipt,
            )  # fmt: skip
        except StepFailed as failure:
            if failure.type == ApprovalWanted.__name__:
                raise ApprovalRequired from None
            if failure.type == ToolRefused.__name__:
                raise ModelRetry(failure.message) from None
            raise ToolFailed(failure.message) from None
        return output

    async def _output_of(self, payload: dict[str, Any], server: Server | None) -> ToolOutput:
        payload = json.loads(blank_json(json.dumps(scrub_json(payload)), self.secrets))
        fitted, whole = tool_results.fit(payload, is_from_a_server=server is not None), None
        if fitted.whole:
            ending, content = fitted.whole
            name = plain_file_name(f"{self.name[:60].replace('/', '_')}-output{ending}")
            whole = await in_thread(put_blob, self.calls.context.store.files, name, content[:MAX_FILE_BYTES])
        progress = self.calls.context.tracker.progress_of(call.key) if (call := inside_call.get()) else None
        text = json.dumps(fitted.payload, ensure_ascii=False)
        return ToolOutput(payload=text, brief=shortened(fitted.text, BRIEF_CHARACTERS), whole=whole, progress=progress)


def gives_up(server: Server | None, error: Exception, attempts: int) -> bool:
    """Whether to tell the model that no answer came, where a step would be tried again or block the run."""
    if not isinstance(error, ServerDown):
        return isinstance(error, TimeoutError) and str(error).startswith("no result within")
    return not (server and server.is_needed) and (error.timed_out or attempts >= ATTEMPTS)


def _unless_failed(tool: str, payload: dict[str, Any]) -> dict[str, Any]:
    """Raises if the payload is a failure. pydantic-ai gives one as a result, and the action must not count as done."""
    match payload:
        case {"kind": "approval_required"}:
            raise ApprovalWanted("it asks for an approval first", retry=False)
        case {"kind": "model_retry", "message": str(message)} if message.startswith("Timed out after"):
            raise TimeoutError(message)  # the tool's own `timeout` passed, so the outcome is unknown
        case {"kind": "model_retry", "message": message}:
            raise ToolRefused(message)
        case {"kind": "validation_error", "title": title, "errors": errors}:
            message = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in errors)
            # If the error is not about the tool's arguments, the tool has run and then failed to parse something.
            raise ToolRefused(message) if title == tool else ValueError(f"{title}: {message}")
        case {"kind": "call_deferred"}:
            raise RuntimeError("it has left its work to something else, which has not reported")
        case {"kind": "tool_failed" | "run_cancelled", "message": message}:
            raise ToolError(message)
    return payload


def _decode_receipt(codec: Codec, outcome: str) -> ToolOutput:
    if (skipped := receipts.skipped_by(outcome)) is SettledBy.MESSAGE:
        raise Overtaken
    if skipped:
        return _made_up_output(
            {"kind": "tool_failed", "message": "A person had this call skipped. Do not make it again."}
        )
    if isinstance(receipt := receipts.decode(codec, outcome), ToolOutput):
        return receipt
    found = "" if receipt is None else f" Its receipt: {as_text(receipt)[:MOST_CHARACTERS]}"
    return _made_up_output(
        {"kind": "tool_return", "result": f"This call's answer was lost, but it did take effect.{found}"}
    )


def _made_up_output(payload: dict[str, str]) -> ToolOutput:
    return ToolOutput(payload=json.dumps(payload), brief="")
