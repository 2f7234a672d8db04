"""Mends what JSON cannot hold: text that is not Unicode, and a model's bytes that are not UTF-8.

The value keeps its types, so that it still fits its annotation.
"""

import base64
import dataclasses
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from functools import partial
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

from handrail.text import REPLACEMENT, well_formed

BINARY = b"handrail.base64:"


def well_formed_value(value: Any) -> Any:
    """Returns the value itself if it needs nothing, and otherwise a copy. NULs stay, since JSON can hold them.

    It is slow, so it is for a value that has been refused. That has used up any iterator in it, so one raises.
    """
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, PurePath):
        return value if (text := well_formed(str(value))) == str(value) else type(value)(text)
    return _with_parts(value, well_formed_value)


def with_bytes_marked(value: Any, *, is_in_a_model: bool = False) -> Any:
    """A model writes its bytes as UTF-8 whatever our config says, so those that are not become marked base64."""
    if is_in_a_model and isinstance(value, bytes | bytearray):
        is_plain = value.decode(errors="replace").encode() == value and not value.startswith(BINARY)
        return value if is_plain else type(value)(BINARY + base64.urlsafe_b64encode(value))
    return _with_parts(value, partial(with_bytes_marked, is_in_a_model=is_in_a_model or isinstance(value, BaseModel)))


def with_bytes_restored(value: Any, *, is_in_a_model: bool = False) -> Any:
    if is_in_a_model and isinstance(value, bytes | bytearray) and value.startswith(BINARY):
        return type(value)(base64.urlsafe_b64decode(value.removeprefix(BINARY)))
    return _with_parts(value, partial(with_bytes_restored, is_in_a_model=is_in_a_model or isinstance(value, BaseModel)))


def _with_parts(value: Any, change: Callable[[Any], Any]) -> Any:
    """Returns a copy with each key, item and field changed, or the value itself if none changes."""
    if isinstance(value, Mapping):
        return _mapping(value, change)
    if isinstance(value, list | tuple | set | frozenset | deque):
        items = [change(item) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(value, "_make", type(value))(items)
    if isinstance(value, Iterator):
        raise ValueError("an iterator can be read only once")
    if (fields := fields_of(value)) is None or (mended := _mapping(fields, change)) is fields:
        return value
    if isinstance(value, BaseModel):
        duplicate = value.model_copy(update={name: mended[name] for name in type(value).model_fields if name in mended})
        object.__setattr__(duplicate, "__pydantic_extra__", change(value.model_extra))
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


def _mapping(value: Mapping[Any, Any], change: Callable[[Any], Any]) -> Mapping[Any, Any]:
    mended, has_changed = {}, False
    for key, item in value.items():
        new_key, new_item = change(key), change(item)
        # Two names that differ only in their undecodable bytes must stay two.
        while isinstance(new_key, str) and new_key is not key and (new_key in mended or new_key in value):
            new_key += REPLACEMENT
        mended[new_key] = new_item
        has_changed |= new_key is not key or new_item is not item
    return mended if has_changed else value
