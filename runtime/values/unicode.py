"""Makes all the text in a value valid Unicode, and keeps the value's types so that it still fits its annotation."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping
from copy import copy
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

from handrail.text import REPLACEMENT, well_formed


def well_formed_value(value: Any) -> Any:
    """Returns the value itself if it needs nothing, and otherwise a copy. NULs stay, since JSON can hold them.

    It is slow, so it is for a value that has been refused. That has used up any iterator in it, so one raises.
    """
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, PurePath):
        return value if (text := well_formed(str(value))) == str(value) else type(value)(text)
    if isinstance(value, Mapping):
        return _mapping(value)
    if isinstance(value, list | tuple | set | frozenset | deque):
        items = [well_formed_value(item) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(value, "_make", type(value))(items)
    if isinstance(value, Iterator):
        raise ValueError("an iterator can be read only once")
    if (fields := fields_of(value)) is None or (mended := _mapping(fields)) is fields:
        return value
    if isinstance(value, BaseModel):
        duplicate = value.model_copy(update={name: mended[name] for name in type(value).model_fields if name in mended})
        object.__setattr__(duplicate, "__pydantic_extra__", well_formed_value(value.model_extra))
        return duplicate
    value = copy(value)
    for name, item in mended.items():
        object.__setattr__(value, name, item)  # it may be frozen
    return value


def fields_of(value: Any) -> dict[str, Any] | None:
    """Returns the fields of a model or a dataclass, and None for anything else."""
    if isinstance(value, BaseModel):
        held = vars(value)
        return {name: held[name] for name in type(value).model_fields if name in held} | (value.model_extra or {})
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def _mapping(value: Mapping[Any, Any]) -> Mapping[Any, Any]:
    mended, has_changed = {}, False
    for key, item in value.items():
        new_key, new_item = well_formed_value(key), well_formed_value(item)
        # Two names that differ only in their undecodable bytes must stay two.
        while isinstance(new_key, str) and new_key is not key and (new_key in mended or new_key in value):
            new_key += REPLACEMENT
        mended[new_key] = new_item
        has_changed |= new_key is not key or new_item is not item
    return mended if has_changed else value
