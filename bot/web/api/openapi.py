"""The OpenAPI document, made from the same models that check the requests and write the answers."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from handrail.bot.web.api.bodies import Refusal
from handrail.bot.web.api.calls import KEY_HEADER, Operation

Schemas = dict[tuple[Any, JsonSchemaMode], dict[str, Any]]

_RUN = {"name": "run", "in": "path", "required": True, "schema": {"type": "string"}, "example": "R42"}
_KEY = {"name": KEY_HEADER, "in": "header", "schema": {"type": "string"}, "description": "A repeat has no effect."}
_STREAM = {"text/event-stream": {"schema": {"type": "string"}}}


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(Refusal, "serialization")]
    models += [(each.takes, "validation") for each in operations]
    models += [(each.gives, "serialization") for each in operations if each.gives]
    references, definitions = models_json_schema(models, ref_template="#/components/schemas/{model}")
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        described = _describe(operation, references, definitions["$defs"])
        paths.setdefault(f"/v1{operation.path}", {})[operation.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Handrail", "version": version("handrail")},
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}],
    }


def _describe(operation: Operation, references: Schemas, definitions: dict[str, Any]) -> dict[str, Any]:
    takes = references[operation.takes, "validation"]
    parameters: list[dict[str, Any]] = [_RUN] if "{run}" in operation.path else []
    gives = _as_json(references[operation.gives, "serialization"]) if operation.gives else _STREAM
    described: dict[str, Any] = {
        "operationId": operation.name,
        "summary": operation.summary,
        "parameters": parameters,
        "responses": {
            str(operation.status): {"description": "Accepted.", "content": gives},
            "default": {"description": "Refused.", "content": _as_json(references[Refusal, "serialization"])},
        },
    }
    schema = definitions[takes["$ref"].rpartition("/")[2]]
    if operation.method == "GET":
        parameters += [{"name": name, "in": "query", "schema": each} for name, each in schema["properties"].items()]
    else:
        parameters.append(_KEY)
        described["requestBody"] = {"required": "required" in schema, "content": _as_json(takes)}
    return described


def _as_json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
