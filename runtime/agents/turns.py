"""One call of a model: its attempts, what it used, and whether an error is temporary."""

import json
import logging
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ModelResponse, UnexpectedModelBehavior
from pydantic_ai import exceptions as errors
from pydantic_ai.durable_exec import JSON_CODEC, model_error_retry_after
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel

from handrail.network.errors import network_error_behind
from handrail.runtime import failures
from handrail.runtime.agents import replies
from handrail.runtime.calls.invoke import Invocation
from handrail.runtime.calls.retries import back_off, begin_attempt
from handrail.runtime.calls.steps import fail
from handrail.runtime.errors import Retry, StepFailed
from handrail.runtime.replay.live_call import LiveCall
from handrail.storage.records.calls import CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause, Thinking
from handrail.storage.secrets import for_people, secrets_among
from handrail.storage.tables.usage import Usage
from handrail.text import scrub, scrub_json

log = logging.getLogger(__name__)

ATTEMPTS = 5
TIMEOUT = 600.0
LONGEST_RETRY_AFTER = 3600.0
SAID_CHARACTERS = 300

_ABOUT_STREAMS = re.compile(r"\bstream", re.IGNORECASE)

_REFUSALS: dict[str, type[Exception]] = {
    "key": errors.ModelAuthenticationError,
    "context": errors.ModelContextWindowExceededError,
    "quota": errors.ModelQuotaExceededError,
    "model": errors.ModelNotFoundError,
    "request": errors.ModelRequestRejectedError,
}


def secrets_of(model: Model) -> Iterator[str]:
    """Yields the model's keys so that they can be blanked, since a provider may quote a key that it refuses."""
    if isinstance(model, FallbackModel):
        yield from (secret for each in model.models for secret in secrets_of(each))
    elif isinstance(key := getattr(getattr(model, "client", None), "api_key", None), str):
        yield from secrets_among({"key": key, "url": model.base_url or ""})


@dataclass(frozen=True, kw_only=True)
class ModelTurn:
    thinking: Thinking
    """Where the agent is. What the model said last stands until it says something else."""
    request: Callable[[], Awaitable[Any]]
    secrets: list[str]
    has_fallback: bool
    """True if the agent has another model to turn to, and so deals with a provider's errors itself."""

    async def __call__(self, call: LiveCall) -> None:
        try:
            await self._take(Invocation(self.request, (), TIMEOUT, also_secret=self.secrets), call)
        finally:
            call.context.model_calls.discard(call.key)

    async def _take(self, invocation: Invocation, call: LiveCall) -> None:
        while call.record.sequence is None:
            await begin_attempt(call, ATTEMPTS)
            began = call.clock.now()
            try:
                payload = scrub_json(await invocation.attempt(call, is_own=True))
                response = replies.require_complete(JSON_CODEC.load(ModelResponse, payload.get("response", payload)))
            except Exception as error:
                await self._after_failure(error, invocation, call)
            else:
                await self._finish(payload, response, call.clock.now() - began, call)

    async def _finish(self, payload: dict[str, Any], response: ModelResponse, seconds: float, call: LiveCall) -> None:
        usage, cost = response.usage, _cost_of(response)
        measured = not usage.unmeasured_requests and usage.total_tokens > 0
        call.context.model_calls.discard(call.key)
        used = _use(
            call,
            turns_used=1,
            tokens_used=usage.total_tokens,
            cost_used=cost or 0,
            unmeasured=int(not measured),
            unpriced=int(cost is None),
        )
        event = call.event(
            EventKind.TURN_DONE,
            turn=self.thinking.turn,
            model=response.model_name,
            input_tokens=usage.input_tokens if measured else None,
            output_tokens=usage.output_tokens if measured else None,
            cost=cost,
            seconds=seconds,
            **({"cut_off": why} if (why := replies.cut_off(response)) else {}),
        )
        if replies.shows_its_thinking(response):
            log.warning(
                "R%d: the answer has </think> with no opening tag. %s", call.record.run_id, replies.THINKING_FIX
            )
        said = said_in(payload) or self.thinking.said
        call.record.detail = self.thinking.model_dump(exclude_defaults=True) | {"said": said}
        # The payload is stored as a JSON string, so that nothing a model writes can pass for one of our files.
        await call.finish(json.dumps(json.dumps(payload)), event=event, regardless=used)

    async def _after_failure(self, error: Exception, invocation: Invocation, call: LiveCall) -> None:
        """Retries, falls back or blocks. A refusal blocks, or the task could catch it and go on with no answer."""
        if isinstance(error, errors.FallbackExceptionGroup):
            error = min(error.exceptions, key=lambda each: refusal(each) is not None)
        described = invocation.describe(error)
        if obstacle := network_error_behind(error):  # the provider's SDK says only "Connection error"
            described["message"] = str(obstacle)
        described.pop("sort", None)
        if may_be_the_stream(error):
            described["sort"] = "stream"
        if isinstance(error, errors.ModelHTTPError) and not self.has_fallback and (said := _explanation(error.body)):
            described["message"] = invocation.describe(Exception(f"{error.status_code} {said}"))["message"]
        was_turned_away = isinstance(error, errors.ModelHTTPError) or getattr(error, "phase", None) == "connect"
        unknown = [] if was_turned_away else [_use(call, unmeasured=1, unpriced=1)]
        if self.has_fallback and isinstance(error, errors.ModelAPIError):
            return await fail(call, described, "", *unknown)
        if why := refusal(error):
            call.record.state = CallState.PENDING
            event = call.event(EventKind.ATTEMPT_FAILED, attempt=call.record.attempts, **described)
            await call.save(*unknown, event=event)
            raise call.blocked(Cause.MODEL_REFUSED, why=why, **described)
        after = model_error_retry_after(error, maximum=LONGEST_RETRY_AFTER)
        await back_off(call, ATTEMPTS, Retry(after=after), described, *unknown)


def as_providers_error(failure: StepFailed, model: str) -> errors.ModelAPIError:
    """Rebuilds the provider's error from a recorded failure, for the agent's `ModelFallback` to judge."""
    kind: type[errors.ModelAPIError] = getattr(errors, failure.type, errors.ModelAPIError)
    if status := re.match("status_code: ([0-9]+)", failure.message):
        bases: list[type] = [errors.ModelHTTPError, kind]  # the error keeps its category too
        error: errors.ModelAPIError = type(failure.type, tuple(dict.fromkeys(bases)), {})(int(status[1]), model)
        return error
    return (kind if issubclass(kind, errors.ModelConnectionError) else errors.ModelAPIError)(model, failure.message)


def said_in(payload: dict[str, Any]) -> str:
    texts = (part["content"] for part in payload.get("response", payload)["parts"] if part["part_kind"] == "text")
    return scrub(for_people(" ".join(texts).strip())[:SAID_CHARACTERS])


def _explanation(body: object) -> str:
    """Returns the sentence in a provider's error, without the JSON around it."""
    if isinstance(body, dict):
        return _explanation(body.get("error") or body.get("message"))
    return body if isinstance(body, str) else ""


def may_be_the_stream(error: Exception) -> bool:
    """Whether asking without a stream may help: the server refuses streams, or ends one as if it were cut short."""
    if isinstance(error, errors.ModelHTTPError):
        is_a_refusal = error.status_code in (400, 404, 405, 422, 501)
        return is_a_refusal and bool(_ABOUT_STREAMS.search(str(error.body)))
    return isinstance(error, replies.StreamEndedEarly) or "Streamed response ended without" in str(error)


def refusal(error: Exception) -> str | None:
    """Returns why trying again would not help, or None if it might."""
    if why := next((why for why, kind in _REFUSALS.items() if isinstance(error, kind)), None):
        return why
    if isinstance(error, errors.ModelHTTPError):
        return None if error.status_code in (408, 409, 429) or error.status_code >= 500 else "request"
    may_pass = isinstance(error, errors.ModelAPIError) or type(error) is UnexpectedModelBehavior
    return None if may_pass or failures.is_temporary(error) else "request"


def _cost_of(response: ModelResponse) -> float | None:
    """Returns the cost as the provider reports it, or else from the price list that pydantic-ai ships."""
    if response.usage.cost is not None:
        return float(response.usage.cost)
    with suppress(LookupError, ValueError):
        return float(response.cost().total_price) if response.usage.total_tokens else None
    return None


def _use(call: LiveCall, **amounts: float) -> Usage:
    run = call.context.run
    for column, amount in amounts.items():
        setattr(run, column, getattr(run, column) + amount)
    return Usage(run.id, run.claim, amounts)
