"""What sort of value an annotation wants, in terms that can be put to a person."""

from typing import Any, Literal

from pydantic import BaseModel

Kind = Literal[
    "text",
    "integer",
    "number",
    "boolean",
    "choice",
    "date",
    "datetime",
    "duration",
    "path",
    "folder",
    "file",
    "attachment",
    "attachments",
    "list",
    "json",
]

_FORMATS: dict[str, Kind] = {
    "date": "date",
    "date-time": "datetime",
    "directory-path": "folder",
    "file-path": "file",
    "path": "path",
    "duration": "duration",
    "attachment": "attachment",
}
_TYPES: dict[str, Kind] = {
    "integer": "integer",
    "number": "number",
    "boolean": "boolean",
    "array": "list",
    "object": "json",
}


class Shape(BaseModel, frozen=True):
    kind: Kind
    choices: tuple[Any, ...] = ()

    @property
    def is_attached(self) -> bool:
        return self.kind in ("attachment", "attachments")


def shape_of(schema: dict[str, Any], definitions: dict[str, Any]) -> Shape:
    if "$ref" in schema:
        return shape_of(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        return shape_of(next(option for option in schema["anyOf"] if option.get("type") != "null"), definitions)
    if "enum" in schema or "const" in schema:
        return Shape(kind="choice", choices=tuple(schema.get("enum") or [schema["const"]]))
    if isinstance(items := schema.get("items"), dict) and _is_attachment(items, definitions):
        return Shape(kind="attachments")
    return Shape(kind=_FORMATS.get(schema.get("format", "")) or _TYPES.get(schema.get("type", ""), "text"))


def _is_attachment(schema: dict[str, Any], definitions: dict[str, Any]) -> bool:
    return bool(definitions.get(schema.get("$ref", "").rpartition("/")[2], {}).get("format") == "attachment")
