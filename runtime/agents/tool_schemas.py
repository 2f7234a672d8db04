"""Mends a tool's input schema, since a provider refuses a whole request for one schema that it dislikes.

Only the model sees the mended schema. The tool still checks its arguments against its own.
"""

import json
import re
from functools import lru_cache
from typing import Any

from pydantic_core import to_jsonable_python

from handrail.text import scrub_json

Schema = dict[str, Any]

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_OTHER_SPELLINGS = {"dict": "object", "list": "array", "str": "string", "float": "number", "int": "integer"}
_ALTERNATIVES = ("anyOf", "oneOf", "allOf")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_ONE_SCHEMA = ("items", "additionalProperties", "not")
_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_VALUE_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("required", "enum", "examples", "prefixItems", *_ALTERNATIVES), (list,)),
    **dict.fromkeys(("description", "title", "format", "pattern", "$ref"), (str,)),
    **dict.fromkeys(_NAMED_SCHEMAS, (dict,)),
    **dict.fromkeys(_ONE_SCHEMA, (dict, bool)),
    **dict.fromkeys(_NUMBERS, (int, float)),
    **dict.fromkeys(_COUNTS, (int,)),
}


def acceptable(schema: Schema) -> Schema:
    """Returns the schema as valid JSON Schema, with one plain object at the top, as OpenAI and Anthropic require."""
    return _acceptable(json.dumps(schema, default=to_jsonable_python))


@lru_cache(maxsize=1024)  # every turn offers the same tools again
def _acceptable(schema_as_json: str) -> Schema:
    schema = scrub_json(json.loads(schema_as_json))
    top = _valid(schema, schema)
    if "$ref" in top:
        top["allOf"] = [*top.get("allOf", []), {"$ref": top.pop("$ref")}]
    properties, required = dict(top.get("properties", {})), list(top.get("required", []))
    for keyword in _ALTERNATIVES:
        for each in top.pop(keyword, []):
            branch = (_target(each["$ref"], top) or {}) if "$ref" in each else each
            for name, value in branch.get("properties", {}).items():
                known = properties.get(name, value)
                properties[name] = value if known == value else {"anyOf": [known, value]}
            required += branch.get("required", []) if keyword == "allOf" else []
    top = {keyword: value for keyword, value in top.items() if keyword not in ("enum", "const", "not")}
    if required:
        top["required"] = list(dict.fromkeys(required))
    return top | {"type": "object", "properties": properties}


def _valid(schema: Any, root: Schema) -> Schema:
    """Drops each keyword whose value is of the wrong type, as with the `"required": true` of older drafts."""
    if not isinstance(schema, dict):
        return {}
    kept = {key: value for key, value in schema.items() if type(value) in _VALUE_TYPES.get(key, (type(value),))}
    for keyword, value in list(kept.items()):
        if keyword in _NAMED_SCHEMAS:
            kept[keyword] = {name: _valid(each, root) for name, each in value.items()}
        elif keyword in (*_ALTERNATIVES, "prefixItems"):
            kept[keyword] = [_valid(each, root) for each in value] or [{}]
        elif keyword in _ONE_SCHEMA and isinstance(value, dict):
            kept[keyword] = _valid(value, root)
    if "$ref" in kept and _target(kept["$ref"], root) is None:
        del kept["$ref"]
    if "required" in kept:
        kept["required"] = list(dict.fromkeys(name for name in kept["required"] if isinstance(name, str)))
    if "pattern" in kept and not _compiles(kept["pattern"]):
        del kept["pattern"]
    if types := _types(kept.pop("type", [])):
        kept["type"] = types if len(types) > 1 else types[0]
    if "array" in types and not isinstance(kept.get("items"), dict):
        kept["items"] = {}
    return kept


def _types(given: Any) -> list[str]:
    names = [str(name).lower() for name in (given if isinstance(given, list) else [given])]
    spelt = dict.fromkeys("boolean" if name == "bool" else _OTHER_SPELLINGS.get(name, name) for name in names)
    return list(spelt) if all(name in _TYPES for name in spelt) else []


def _target(reference: str, root: Schema) -> Schema | None:
    start, *path = reference.split("/")
    found: Any = root if start == "#" else None
    for step in path:
        within = {str(index): each for index, each in enumerate(found)} if isinstance(found, list) else found
        found = within.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(within, dict) else None
    return found if isinstance(found, dict) else None


def _compiles(pattern: str) -> bool:
    try:
        re.compile(pattern)
    except re.error:
        return False
    return True
