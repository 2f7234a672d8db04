"""What OpenAI and Anthropic answer 400 to. The messages are our own. None of this was tried on a hosted model."""

import json
import re
from itertools import chain

from jsonschema import Draft202012Validator

# OpenAI's SDK, types/shared_params/function_definition.py.
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
# The other rules are inferred. Users quote the errors for arrays and for a schema's top level in public bug reports.
ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
MOST_TOOLS = 128
LONGEST_DESCRIPTION = 1024  # on Azure
IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def broken(body, is_openai, *, streams, reads_images):
    """Returns the first rule that the request breaks, or None."""
    if body.get("stream") and not streams:
        return "Unsupported value: 'stream' cannot be true with this model."
    return next(chain(_in_tools(body.get("tools", []), is_openai), _in_messages(body, reads_images)), None)


def _in_tools(tools, is_openai):
    tools = [each["function"] if is_openai else each for each in tools]
    if is_openai and len(tools) > MOST_TOOLS:
        yield f"There are {len(tools)} tools, which is too many."
    if len({tool["name"] for tool in tools}) < len(tools):
        yield "Two tools have one name."
    for tool in tools:
        name, schema = tool["name"], tool.get("parameters" if is_openai else "input_schema")
        if not NAME.fullmatch(name):
            yield f"The tool name {name!r} does not match the pattern."
        if schema is None:  # one of the provider's own
            continue
        if is_openai and len(tool.get("description") or "") > LONGEST_DESCRIPTION:
            yield f"The description of {name} is too long."
        if schema.get("type") != "object" or schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
            yield f"The schema of {name} is not a plain object."
        for error in Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(schema):
            yield f"The schema of {name} is invalid: {error.message}"
        if is_openai and any(each.get("type") == "array" and "items" not in each for each in _dicts(schema)):
            yield f"An array in {name} has no items."
        if not (is_openai or all(map(ARGUMENT_NAME.fullmatch, schema.get("properties", {})))):
            yield f"An argument of {name} does not match the pattern."


def _in_messages(body, reads_images):
    if re.search("[\ud800-\udfff]", json.dumps(body, ensure_ascii=False)):
        yield "The body has half of a surrogate pair."
    called, answered = [], []
    for each in _dicts(body["messages"]):
        kind = each.get("type")
        if kind in ("function", "tool_use"):
            called.append(each["id"])
            if not (each["id"] and NAME.fullmatch(each.get("function", each)["name"])):
                yield "An earlier call has no id, or a name that does not match the pattern."
        if kind == "tool_result" or each.get("role") == "tool":
            answered.append(each.get("tool_use_id") or each["tool_call_id"])
        if kind == "input_audio":
            yield "This model takes no audio."
        if kind in ("image", "image_url"):
            media_type = each["source"]["media_type"] if kind == "image" else each[kind]["url"][5:].partition(";")[0]
            if not reads_images or media_type not in IMAGES:
                yield "This model cannot take that image."
    if sorted(called) != sorted(answered):
        yield "Each call needs exactly one result."


def _dicts(value):
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _dicts(each)
