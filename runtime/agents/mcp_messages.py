"""Mends two faults for which the MCP SDK discards a server's whole answer. It has no setting for either.

One is a lone surrogate, which a server in JavaScript sends whenever it cuts a text inside an emoji. The other is a list
of tools in which one has a schema that is not plainly an object.
"""

import json
from functools import cache
from typing import Any

from mcp.types import jsonrpc_message_adapter

from handrail.runtime.agents.tool_schemas import acceptable
from handrail.text import scrub_json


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
        tools = getattr(message, "result", {}).get("tools")
        for tool in tools if isinstance(tools, list) else ():
            if isinstance(tool, dict):
                _mend(tool)
        return message

    jsonrpc_message_adapter.validate_json = leniently  # type: ignore[method-assign,assignment]


def _mend(tool: dict[str, Any]) -> None:
    if not _is_plainly_an_object(schema := tool.get("inputSchema")):
        tool["inputSchema"] = acceptable(schema if isinstance(schema, dict) else {})
    if not _is_plainly_an_object(tool.get("outputSchema")):
        tool.pop("outputSchema", None)


def _is_plainly_an_object(schema: Any) -> bool:
    if not (isinstance(schema, dict) and schema.get("type") == "object"):
        return False
    properties, required = schema.get("properties", {}), schema.get("required", [])
    is_well_typed = isinstance(properties, dict) and isinstance(required, list)
    return is_well_typed and all(isinstance(each, dict) for each in properties.values())
