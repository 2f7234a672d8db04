"""The type of an editable field in a form that can be stored, since whoever takes an edit does not run the task."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Literal, NoReturn
from uuid import UUID

from pydantic import AwareDatetime, Field, NaiveDatetime, PydanticUserError, TypeAdapter
from pydantic_core import to_jsonable_python

from handrail.runtime.values.codec import Codec, Unstorable, codec_for
from handrail.runtime.values.files import MARK
from handrail.runtime.values.typed import encode_given
from handrail.storage.records.reviews import FieldType

MAX_VALUE_CHARACTERS = 10_000
COLLECTIONS = (list, tuple, set, frozenset)

_TYPES: dict[str, Any] = {
    "str": str,
    "int": int,
    "float": float,
    "decimal": Decimal,
    "bool": bool,
    "date": date,
    "datetime": datetime,
    "aware-datetime": AwareDatetime,
    "naive-datetime": NaiveDatetime,
    "time": time,
    "timedelta": timedelta,
    "uuid": UUID,
    "dict": dict[str, Any],
}
_LIMITS = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "max_digits", "decimal_places")
_WRAPPERS = ("function-after", "function-before", "function-wrap", "default", "definitions")
_NUMBERS = ("decimal", "float", "int")
"""Each of these can hold the values of those after it."""


def type_of(annotation: Any, value: Any) -> FieldType:
    """Describes a field by its annotation or, where that says too little, by its value."""
    if found := _of_annotation(annotation):
        return found
    if value is None:
        return FieldType(kind="str", optional=True)
    if isinstance(value, datetime):
        return FieldType(kind="aware-datetime" if value.tzinfo else "naive-datetime")
    if isinstance(value, COLLECTIONS):
        example = example_item(value) if value else ""
        return FieldType(kind="list", items=None if example is None else type_of(Any, example))
    return _of_annotation(type(value)) or FieldType(kind="dict" if isinstance(as_json(value), dict) else "str")


def example_item(items: Any) -> Any:
    """Returns an item whose type stands for all of them, or None if there is none."""
    by_type = {type(item): item for item in items}
    if by_type.keys() == {int, float}:
        return by_type[float]
    return next(iter(by_type.values())) if len(by_type) == 1 else None


def codec_of(field: FieldType) -> Codec:
    return _codec_of(field.model_dump_json(exclude={"owner"}))


def read(field: FieldType, given: Any) -> Any:
    """Returns the JSON for a value, or for text as a person types it. Raises `Unstorable` if it does not fit."""
    if isinstance(given, str):
        if field.optional and given.strip() in ("", "null"):
            return None
        if field.kind == "list" and field.items is None and not given.lstrip().startswith("["):
            raise Unstorable("Input should be a valid list in JSON")
    elif isinstance(given, bool) and field.kind in _NUMBERS:
        raise Unstorable("Input should be a valid number")
    elif field.kind in ("literal", "str", "dict"):  # the stored type does not know the task's own classes
        given = as_json(given)
    stored, _ = encode_given(codec_of(field), given)
    if len(stored) > MAX_VALUE_CHARACTERS:
        raise Unstorable(f"Value should have at most {MAX_VALUE_CHARACTERS} characters")
    if MARK in stored:
        raise Unstorable("it cannot name a stored file")
    return json.loads(stored, parse_constant=_not_finite)


def _not_finite(name: str) -> NoReturn:
    raise Unstorable("Input should be a finite number")


def are_equal(field: FieldType, one: Any, other: Any) -> bool:
    """Whether two values in JSON are the same to the task, as the amounts 40 and 40.00 are."""
    with suppress(Unstorable):
        return bool(codec_of(field).decode(json.dumps(one)) == codec_of(field).decode(json.dumps(other)))
    return bool(one == other)


def as_typed(value: Any) -> str:
    """Returns a value in JSON as the text that a person would type for it."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_json(value: Any) -> Any:
    return json.loads(codec_for(Any).encode(value))


def _of_annotation(annotation: Any) -> FieldType | None:
    try:
        return _of_schema(TypeAdapter(annotation).core_schema)
    except PydanticUserError:
        return None


def _of_schema(schema: Mapping[str, Any]) -> FieldType | None:
    kind = schema["type"]
    limits = to_jsonable_python({name: schema[name] for name in _LIMITS if name in schema})
    if kind in _WRAPPERS:
        return _of_schema(schema["schema"])
    if kind == "nullable":
        inner = _of_schema(schema["schema"])
        return inner and inner.model_copy(update={"optional": True})
    if kind in ("literal", "enum"):
        return FieldType(kind="literal", choices=as_json(schema.get("expected") or schema["members"]))
    if kind in ("list", "set", "frozenset") and (items := _of_schema(schema.get("items_schema", {"type": "any"}))):
        return FieldType(kind="list", items=items, limits=limits)
    if kind == "union":
        kinds = {choice["type"] if isinstance(choice, dict) else "" for choice in schema["choices"]}
        return FieldType(kind=min(kinds, key=_NUMBERS.index)) if kinds.issubset(_NUMBERS) else None
    if kind == "datetime" and schema.get("tz_constraint") in ("aware", "naive"):
        kind = f"{schema['tz_constraint']}-datetime"
    return FieldType(kind=kind, limits=limits) if kind in _TYPES else None


@lru_cache(maxsize=256)
def _codec_of(field: str) -> Codec:
    return Codec(_annotation(FieldType.model_validate_json(field)))


def _annotation(field: FieldType) -> Any:
    annotation: Any
    if field.kind == "literal":
        annotation = Literal[tuple(field.choices)]
    elif field.kind == "list":
        annotation = list[_annotation(field.items) if field.items else Any]  # type: ignore[misc]
    else:
        annotation = _TYPES[field.kind]
    if field.limits:
        annotation = Annotated[annotation, Field(**field.limits)]
    return annotation | None if field.optional else annotation
