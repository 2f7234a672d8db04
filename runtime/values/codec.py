"""Encodes values as JSON by their annotation, so that a first execution and a replay see the same value."""

import inspect
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from types import FunctionType, GeneratorType, MethodType, SimpleNamespace
from typing import Any, get_type_hints
from weakref import WeakKeyDictionary

from pydantic import ConfigDict, PydanticUserError, Secret, SecretBytes, SecretStr, TypeAdapter, ValidationError
from pydantic_core import to_json

from handrail.runtime.values.changes import Change, changes_in
from handrail.runtime.values.files import MARK, with_files
from handrail.runtime.values.shapes import Shape, shape_of
from handrail.runtime.values.unicode import BINARY, well_formed_value, with_bytes_marked, with_bytes_restored
from handrail.storage.secrets import for_tasks

log = logging.getLogger(__name__)

MAX_VALUE_BYTES = 1_000_000
SECRET_TYPES = (SecretStr, SecretBytes, Secret)

_CONFIG = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
_PATH_COMPLAINTS = {"path_not_file", "path_not_directory", "path_exists", "parent_does_not_exist"}
_GENERATORS = (GeneratorType, map, filter)
_MASK = b"**********"

OnChange = Callable[[list[Change]], None]


class Unstorable(ValueError):
    """A value does not fit its annotation, cannot be JSON, or is too large."""


class Codec:
    def __init__(self, annotation: Any) -> None:
        self._unannotated = annotation is Any
        self._is_text = annotation in (str, str | None)
        self._as_is = {kind for kind in (bool, int, float, type(None)) if annotation is Any or annotation is kind}
        """The types of result that need neither validating nor reading back."""
        try:
            # Wrapped in a tuple because pydantic refuses a config for a bare model or dataclass.
            self._adapter: TypeAdapter[tuple[Any]] = TypeAdapter(tuple[annotation], config=_CONFIG)
        except PydanticUserError as error:
            raise TypeError(
                f"{annotation!r} cannot be stored as JSON. "
                'Use plain types, a dataclass, a pydantic model or, for a choice, Literal["a", "b"].'
            ) from error

    def encode(self, value: Any) -> str:
        return self._encode(value)[0]

    def _encode(self, value: Any) -> tuple[str, Any]:
        """Returns the JSON, and what the annotation made of the value. Text is searched only if pydantic refuses it."""
        if isinstance(value, _GENERATORS):  # it cannot be read a second time
            value = (item if isinstance(item, Iterator) else well_formed_value(item) for item in value)
        elif self._is_text and isinstance(value, bytes):  # pydantic decodes them too, but refuses a stray one
            value = value.decode(errors="replace")
        try:
            return self._encode_as_it_is(value)
        except Unstorable:
            mended = value
            with suppress(Exception):  # it refers to itself, or cannot be copied
                mended = well_formed_value(value)
            if mended is value:
                raise
        return self._encode_as_it_is(mended)

    def _encode_as_it_is(self, value: Any) -> tuple[str, Any]:
        if self._unannotated and isinstance(value, bytes):
            raise Unstorable("bytes would come back as text. Annotate the function with `-> bytes`")
        try:
            valid = self._adapter.validator.validate_python((value,))
            wrapped = self._as_json(valid)
        except ValidationError as error:
            raise Unstorable(first_complaint(error)) from None
        except ValueError as error:
            raise Unstorable(f"{error}. Use plain types, a dataclass or a pydantic model") from None
        except Exception as error:  # from a validator, or the file system
            raise Unstorable(f"{type(error).__name__}: {error}") from None
        if len(wrapped) - 2 > MAX_VALUE_BYTES:
            raise Unstorable(
                f"it is {len(wrapped) - 2:,} bytes of JSON and the limit is {MAX_VALUE_BYTES:,}. "
                "Write it to a file and pass the path, or use run.save"
            )
        if _MASK in wrapped and any(secrets_in(self._adapter.dump_python(valid))):
            raise Unstorable("it holds a secret, and secrets are never stored. Read it in the step that uses it")
        # Secrets are blanked here as well as at the database, so that the task gets the same value on a replay.
        if (blanked := for_tasks(text := wrapped[1:-1].decode())) != text:
            log.warning("A value holds a secret from the settings, which is blanked. Read it in the step that uses it")
        return blanked, valid[0]

    def _as_json(self, valid: tuple[Any]) -> bytes:
        options: dict[str, Any] = {"round_trip": True, "by_alias": True, "warnings": "error"}
        try:
            if BINARY not in (wrapped := self._adapter.serializer.to_json(valid, **options)):
                return wrapped
        except ValueError as error:
            if "utf-8" not in str(error):
                raise
        return self._adapter.serializer.to_json(with_bytes_marked(valid), **options)

    def decode(self, text: str) -> Any:
        try:
            value = self._adapter.validator.validate_json(f"[{text}]")[0]
            value = with_bytes_restored(value) if BINARY.decode() in text else value
            return with_files(value) if MARK in text else value
        except ValidationError as error:
            # The path was checked when it was stored. The run itself may well have moved or made the file since.
            if all(complaint["type"] in _PATH_COMPLAINTS and complaint["loc"] == (0,) for complaint in error.errors()):
                return Path(json.loads(text))
            raise Unstorable(first_complaint(error)) from None
        except Exception as error:
            raise Unstorable(f"{type(error).__name__}: {error}") from None

    def round_trip(self, value: Any, on_change: OnChange | None = None) -> tuple[str, Any]:
        """Returns the JSON and the value that it reads back as. `on_change` is told where that is not the same."""
        if type(value) in self._as_is and abs(value or 0) < 2**63:
            return to_json(value).decode(), value
        text, valid = self._encode(value)
        back = self.decode(text)
        if on_change and (changes := changes_in(value, valid, back)):
            on_change(changes)
        return text, back

    @cached_property
    def shape(self) -> Shape:
        return shape_of(self.schema["prefixItems"][0], self.schema.get("$defs", {}))

    @property
    def takes_secret(self) -> bool:
        return '"writeOnly": true' in json.dumps(self.schema)

    @cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON schema of a tuple whose only item is the value."""
        return self._adapter.json_schema()


def codec_for(annotation: Any) -> Codec:
    try:
        hash(annotation)
    except TypeError:
        return Codec(annotation)
    return _shared_codec(annotation)


_shared_codec = lru_cache(maxsize=1024)(Codec)
_result_codecs: WeakKeyDictionary[FunctionType, Codec] = WeakKeyDictionary()


def result_codec(fn: Callable[..., Any]) -> Codec:
    while isinstance(fn, (partial, MethodType)):
        fn = fn.func if isinstance(fn, partial) else fn.__func__
    if type(fn) is FunctionType:  # resolving an annotation takes longer than the rest of a step
        return _result_codecs.get(fn) or _result_codecs.setdefault(fn, codec_for(annotation_of(fn, "return")))
    if inspect.isclass(fn):
        return codec_for(Any)
    return codec_for(annotation_of(fn if inspect.isroutine(fn) else type(fn).__call__, "return"))


def annotation_of(fn: Callable[..., Any], name: str) -> Any:
    """Resolves this one annotation only: the others may name types that exist just for the type checker."""
    annotation = getattr(fn, "__annotations__", {}).get(name, Any)
    if isinstance(annotation, type):
        return annotation
    holder = SimpleNamespace(__annotations__={name: annotation})
    try:
        return get_type_hints(holder, getattr(inspect.unwrap(fn), "__globals__", {}), include_extras=True)[name]
    except NameError as error:
        raise TypeError(
            f"Cannot resolve the annotation {annotation!r} of {fn.__qualname__}: {error}. "
            "Define or import that type at the top of the module."
        ) from None


def secrets_in(value: Any) -> Iterator[SecretStr | SecretBytes | Secret[Any]]:
    if isinstance(value, SECRET_TYPES):
        yield value
    elif isinstance(value, Mapping | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from secrets_in(item)


def first_complaint(error: ValidationError) -> str:
    complaint = error.errors(include_input=False)[0]
    path = ".".join(str(part) for part in complaint["loc"][1:] if "[" not in str(part))
    return f"{path}: {complaint['msg']}" if path else complaint["msg"]
