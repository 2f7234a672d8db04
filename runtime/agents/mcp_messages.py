"""Mends the faults for which the MCP SDK discards a server's whole answer. It has no setting or hook for them.

They are a lone surrogate, which a server in JavaScript sends whenever it cuts a text inside an emoji, one malformed
tool in a list, and a result whose content is missing or of an unknown type.
"""

import json
from functools import cache
from typing import Any

from mcp.types import ContentBlock, Tool, jsonrpc_message_adapter
from pydantic import TypeAdapter, ValidationError

from handrail.runtime.agents.tool_schemas import acceptable
from handrail.text import scrub_json

_TOOL = TypeAdapter(Tool)
_BLOCK: TypeAdapter[ContentBlock] = TypeAdapter(ContentBlock)


@cache
def be_lenient() -> None:
    """Every transport parses with this one object, so this holds for the whole process."""
    strictly = jsonrpc_message_adapter.validate_json

    def leniently(data: str | bytes, **options: Any) -> Any:
        try:
            message = strictly(data, **options)
        except ValueError as error:
            try:
                parsed = json.loads(data if isinstance(data, str) else data.decode(errors="replace"))
            except ValueError:
                raise error from None
            message = strictly(json.dumps(scrub_json(parsed)), **options)
        _mend(getattr(message, "result", {}))
        return message

    jsonrpc_message_adapter.validate_json = leniently  # type: ignore[method-assign,assignment]


def _mend(result: dict[str, Any]) -> None:
    """A server in Go sends null for an empty list."""
    if isinstance(tools := result.get("tools", False), list | None):
        result["tools"] = [_mended_tool(tool) for tool in tools or () if _has_a_name(tool)]
    is_from_a_client = result.keys() & {"action", "role"}  # to a server in this process, which parses the same way
    if result.keys() & {"content", "structuredContent", "isError"} and not is_from_a_client:
        content = result.get("content") or []
        blocks = content if isinstance(content, list) else [content]
        result["content"] = [_mended_block(block) for block in blocks]


def _has_a_name(tool: Any) -> bool:
    return isinstance(tool, dict) and isinstance(tool.get("name"), str)


def _mended_tool(tool: dict[str, Any]) -> dict[str, Any]:
    if not _is_plainly_an_object(schema := tool.get("inputSchema")):
        tool["inputSchema"] = acceptable(schema if isinstance(schema, dict) else {})
    if not _is_plainly_an_object(tool.get("outputSchema")):
        tool.pop("outputSchema", None)
    faults = _faults(_TOOL, tool)
    return {field: value for field, value in tool.items() if field not in faults}


def _mended_block(block: Any) -> Any:
    if not _faults(_BLOCK, block) and "type" in block:  # these models have a default for it, but the protocol has none
        return block
    text = block.get("text") if isinstance(block, dict) else block
    return {"type": "text", "text": text if isinstance(text, str) else "[Content in an unknown form, not shown here.]"}


def _faults(adapter: TypeAdapter[Any], value: Any) -> list[object]:
    try:
        adapter.validate_python(value, by_name=False)
    except ValidationError as error:
        return [each["loc"][0] for each in error.errors()]
    return []


def _is_plainly_an_object(schema: Any) -> bool:
    if not (isinstance(schema, dict) and schema.get("type") == "object"):
        return False
    properties, required = schema.get("properties", {}), schema.get("required", [])
    is_well_typed = isinstance(properties, dict) and isinstance(required, list)
    return is_well_typed and all(isinstance(each, dict) for each in properties.values())
