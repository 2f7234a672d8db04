"""Digests of values and of code, which are the same in every process."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from handrail.runtime.values.codec import SECRET_TYPES
from handrail.storage.secrets import for_people

_ANY: TypeAdapter[Any] = TypeAdapter(Any)
_to_json = json.JSONEncoder(check_circular=False).encode


def digest_of(value: Any) -> str:
    """Raises ValueError if the value cannot be JSON. A secret's content does not count, so it can be rotated."""
    return digest_of_plain(as_plain(value))


def digest_of_plain(plain: Any) -> str:
    return digest_of_json(_canonical(plain))


def digest_of_json(canonical: Any) -> str:
    return hashlib.sha256(_to_json(canonical).encode()).hexdigest()[:32]


def digest_of_answer(text: str) -> str:
    """Returns a digest by which a model's answer is known again, even after it has been trimmed or stored."""
    return digest_of(for_people(text).strip())


def as_plain(value: Any) -> Any:
    """Returns the value with its models and dataclasses turned into dicts."""
    return _ANY.dump_python(value)


def code_digest(fn: Callable[..., Any]) -> str:
    """Returns a digest of the function and its whole file, where the helpers that name its calls most likely are."""
    try:
        return digest_of([inspect.getsource(fn), inspect.findsource(inspect.unwrap(fn))[0]])
    except OSError:  # the function was typed at a prompt
        return digest_of(fn.__code__.co_code.hex())


def _canonical(value: Any) -> Any:
    """Returns the value with its sets and dicts sorted, so that their order cannot change the digest."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, dict | set | frozenset):
        items = value.items() if isinstance(value, dict) else value
        return {"unordered": sorted(json.dumps(_canonical(item)) for item in items)}
    if isinstance(value, SECRET_TYPES):
        return {"secret": True}
    if isinstance(value, Iterator):
        raise ValueError("an iterator can be read only once")
    if isinstance(value, PurePath):  # pydantic refuses one whose name is not UTF-8
        return str(value)
    return to_jsonable_python(value, bytes_mode="base64")
