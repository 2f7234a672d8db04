"""The OpenAPI document, made from the same models that check the requests and write the answers."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from handrail.bot.web import limits
from handrail.bot.web.api.bodies import Refusal
from handrail.bot.web.api.calls import KEY_HEADER, RESUME_HEADER, Operation
from handrail.bot.web.api.statuses import ENCODINGS, STATUSES, Meaning, statuses_of

Schemas = dict[tuple[Any, JsonSchemaMode], dict[str, Any]]

_RUN = {"name": "run", "in": "path", "required": True, "schema": {"type": "string"}, "example": "R42"}
_KEY = {
    "name": KEY_HEADER,
    "in": "header",
    "schema": {"type": "string", "minLength": 1, "maxLength": limits.MAX_KEY_CHARACTERS},
    "description": f"A repeat has no effect. It has 1 to {limits.MAX_KEY_CHARACTERS} characters, and fits one request.",
}
_RESUME = {"name": RESUME_HEADER, "in": "header", "schema": {"type": "string"}, "description": "It overrides `after`."}
_BODY = (
    f"JSON of at most {limits.MAX_BODY_BYTES:,} bytes, both as sent and once unpacked. Its Content-Encoding may be "
    f"{' or '.join(ENCODINGS)}. An empty body counts as {{}}."
)
_ABOUT = (
    "Every GET also answers HEAD, and every path answers OPTIONS and may end in a slash. Any other method gets 405, "
    f"with an Allow header. A request may have {limits.MAX_HEADERS} headers. Each of them, and its first line, may "
    f"have {limits.MAX_LINE_BYTES:,} bytes. Past those limits it gets 400, in plain text. A connection is dropped if "
    f"the headers or the body take over {limits.REQUEST_TIMEOUT:g} seconds to arrive, or if it is idle for that long. "
    f"The server holds at most {limits.MAX_CONNECTIONS:,} connections."
)
_ITSELF = {
    "operationId": "openapi",
    "summary": "This document. It needs no token.",
    "security": [],
    "responses": {"200": {"description": "Accepted.", "content": {"application/json": {"schema": {"type": "object"}}}}},
}
_STREAM = {"text/event-stream": {"schema": {"type": "string"}}}


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(Refusal, "serialization")]
    models += [(each.takes, "validation") for each in operations]
    models += [(each.gives, "serialization") for each in operations if each.gives]
    references, definitions = models_json_schema(models, ref_template="#/components/schemas/{model}")
    paths: dict[str, dict[str, Any]] = {"/v1/openapi.json": {"get": _ITSELF}}
    for operation in operations:
        described = _describe(operation, references, definitions["$defs"])
        paths.setdefault(f"/v1{operation.path}", {})[operation.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Handrail", "version": version("handrail"), "description": _ABOUT},
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "responses": {str(status): _refused(meaning, references) for status, meaning in STATUSES.items()},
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
            **{str(status): {"$ref": f"#/components/responses/{status}"} for status in statuses_of(operation)},
            "default": {"description": "Refused.", "content": _as_json(references[Refusal, "serialization"])},
        },
    }
    if not operation.gives:
        parameters.append(_RESUME)
        described["responses"]["204"] = {"description": "The run has ended, and there are no later events."}
    schema = definitions[takes["$ref"].rpartition("/")[2]]
    if operation.method == "GET":
        parameters += [{"name": name, "in": "query", "schema": each} for name, each in schema["properties"].items()]
    else:
        parameters.append(_KEY)
        described["requestBody"] = {"required": "required" in schema, "description": _BODY, "content": _as_json(takes)}
    return described


def _refused(meaning: Meaning, references: Schemas) -> dict[str, Any]:
    content = _as_json(references[Refusal, "serialization"])
    headers = {name: {"schema": {"type": "string", "const": value}} for name, value in meaning.headers.items()}
    return {"description": meaning.meaning, "headers": headers, "content": content}


def _as_json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
