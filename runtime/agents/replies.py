"""Tidies a model's reply before it is recorded, and tells what is odd about it.

A reply that is already on record is never tidied again, so a stored run replays as it ran.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic_ai import ModelResponse, ModelResponsePart, TextPart, ThinkingPart, ToolCallPart
from pydantic_ai import exceptions as errors
from pydantic_ai.messages import FinishReason

from handrail.runtime.values.cut_off import MARKS
from handrail.text import scrub, scrub_json

THINKING_FIX = 'Set thinking_tags = ["", "</think>"] in the profile of the model, and turn streaming off.'

_NOTES = "handrail"

# pydantic-ai knows only OpenAI's reasons in OpenAI's format. Compatible servers and gateways send these too.
_OTHER_REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "sensitive", "safety", "recitation", "refusal"), "content_filter"),
    **dict.fromkeys(("error", "abort", "network_error", "insufficient_system_resource"), "error"),
}


class StreamEndedEarly(errors.ModelConnectionError):
    pass


def tidied(
    response: ModelResponse, restore: Callable[[ToolCallPart], ToolCallPart], *, streamed: bool
) -> ModelResponse:
    details = scrub_json(response.provider_details)
    reason = response.finish_reason or _OTHER_REASONS.get(str((details or {}).get("finish_reason")).lower())
    parts: list[ModelResponsePart] = []
    ids: set[str] = set()
    for part in response.parts:
        if isinstance(part, ToolCallPart):
            call_id = scrub(part.tool_call_id)
            while call_id in ids:  # some servers give every call of a reply the same id
                call_id += f"_{len(ids)}"
            ids.add(call_id)
            # Arguments that were cut off may still parse, and some servers refuse those that do not in a later request.
            arguments = {} if reason in MARKS else _scrubbed(part.args)
            call: ToolCallPart[Any] = part
            parts.append(restore(replace(call, tool_name=scrub(part.tool_name), args=arguments, tool_call_id=call_id)))
        elif isinstance(part, TextPart | ThinkingPart):
            parts.append(replace(part, content=scrub(part.content)))
        else:
            parts.append(part)
    if not (response.text or "").strip():  # without its blank text, pydantic-ai asks the model again
        parts = [part for part in parts if not isinstance(part, TextPart)]
    elif reason in MARKS:
        last = [part for part in parts if isinstance(part, TextPart)][-1]
        last.content += MARKS[reason]
    notes = {"streamed": streamed, "cut_off": reason if reason in MARKS else ""}
    metadata = (response.metadata or {}) | {_NOTES: notes}
    return replace(response, parts=parts, finish_reason=reason, provider_details=details, metadata=metadata)


def cut_off(response: ModelResponse) -> str:
    """Returns "length" or "content_filter" if the reply was cut off, and otherwise ""."""
    return str(_notes(response).get("cut_off", ""))


def require_complete(response: ModelResponse) -> ModelResponse:
    """Raises if the server gave up or a proxy cut the stream short, which the clients take for a complete answer."""
    name = response.model_name or ""
    if response.finish_reason == "error" and (response.text or response.tool_calls):
        raise errors.ModelConnectionError(name, "The provider broke off the answer.")
    has_reason = "finish_reason" in (response.provider_details or {}) or cut_off(response)
    has_counts = response.provider_name != "anthropic" and response.usage.total_tokens  # others send them last
    if response.provider_url and _notes(response).get("streamed") and not (has_reason or has_counts):
        raise StreamEndedEarly(name, "The stream ended before the answer did.")
    return response


def has_merged_calls(response: ModelResponse) -> bool:
    """Whether the server streamed several calls under one index, so that their arguments ran together."""
    for call in response.tool_calls if _notes(response).get("streamed") else ():
        try:
            json.loads(call.args if isinstance(call.args, str) else "{}")
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" and error.doc[error.pos] == "{":
                return True
    return False


def shows_its_thinking(response: ModelResponse) -> bool:
    """Whether the answer begins with reasoning whose opening tag was in the server's prompt template."""
    before, tag, _ = (response.text or "").partition("</think>")
    return bool(tag) and "<think>" not in before


def _notes(response: ModelResponse) -> dict[str, Any]:
    notes: dict[str, Any] = (response.metadata or {}).get(_NOTES, {})
    return notes


def _scrubbed(arguments: Any) -> Any:
    """In arguments that are still JSON text, a lone surrogate may also be spelt as an escape."""
    if not isinstance(arguments, str):
        return scrub_json(arguments)
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        return scrub(arguments)
    clean = scrub_json(parsed)
    return arguments if clean == parsed else json.dumps(clean, ensure_ascii=False)
