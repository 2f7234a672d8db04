"""Takes the fingerprints of a call: of the items of the loops around it, and of the values that its function holds.

`replay/fingerprints.py` says what they are for. No value is stored, and a secret is not even hashed.
"""

import inspect
import os
import re
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from hashlib import blake2b
from itertools import islice
from pathlib import PurePath
from types import CodeType, FrameType, FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel

from handrail.runtime.replay import loops
from handrail.runtime.replay.branches import current_branch
from handrail.runtime.replay.fingerprints import NAME_LENGTH, CallDigest
from handrail.runtime.replay.live_call import LiveCall, Work
from handrail.runtime.replay.stacks import is_plumbing, origin_of, running_frames
from handrail.runtime.replay.task_source import Site, source_of
from handrail.runtime.values.codec import SECRET_TYPES
from handrail.storage.secrets import for_tasks

MOST_CAPTURED, MOST_PARTS, DEEPEST, MOST_CHARACTERS = 16, 8, 4, 1000

_NAMES_A_CREDENTIAL = re.compile(
    r"secret|passw|passphrase|pwd|credential|cookie|auth(?!or(?!iz))|bearer|(?:api|access|private)_?key|^pin$|^pw$",
    re.IGNORECASE,
)
_NAMES_A_FRESH_VALUE = re.compile(r"token|nonce|signature|headers", re.IGNORECASE)
_NAMES_A_LABEL = re.compile(r"_(?:name|id|path)$", re.IGNORECASE)
_NAMES_AN_ID = re.compile(r"(?:^|[_.])(?:id|pk|number)$")
_WRITTEN_AS_TEXT = (str, bytes, UUID, Enum, date)

Named = tuple[str, Any]
Reference = Callable[[], Any]


class Scalar(NamedTuple):
    name: str
    text: str
    is_number: bool
    is_data: bool
    """False if it is an attribute of an ordinary object, which may be a client."""

    @property
    def field(self) -> tuple[str, str]:
        """It leaves out the name of the object, which each function may call something else."""
        return self.name.partition(".")[2], self.text


class Fingerprinter:
    def __init__(self) -> None:
        self._objects: dict[str, list[Reference]] = {}
        """The objects that each function held at its last call. One that it holds again is shared, and so no item."""
        self._set_by_calls: set[tuple[str, str]] = set()
        """The fields, each with its text, that a call's work has set. A replay skips that work, and so lacks them."""

    def add_to(self, digest: str, fn: Callable[..., Any]) -> str:
        """Returns the digest of a call's arguments with its fingerprints. Call it from the task's branch."""
        held, function = list(_candidates_in(fn)), _label_of(fn)
        items: list[str] = []
        captured: list[Scalar] = []
        for variables in _loop_variables(held):
            scalars = [scalar for name, value in variables for scalar in _scalars_of_item(name, value)]
            if item := _item_among(scalars):
                items.append(_fingerprint(item.text))
            captured += scalars
        shared, self._objects[function] = self._objects.get(function, []), []
        for name, value in held:
            captured += filter(_may_be_an_item, _scalars_in(name, value, shared, self._objects[function]))
        if not captured:
            return digest
        values = {f"{function} {each.name} {each.text}": each for each in captured}
        fingerprints = [
            _of_name(each.name) + _fingerprint(value)
            for value, each in islice(values.items(), MOST_CAPTURED)
            if each.field not in self._set_by_calls
        ]
        return str(CallDigest(digest, items, fingerprints))

    async def noting_changes(self, fn: Callable[..., Any], work: Work, call: LiveCall) -> None:
        """Does a call's work. What that sets in the objects that its function holds is left out of later digests."""
        held = list(_candidates_in(fn))
        before = _fields_in(held)
        try:
            await work(call)
        finally:
            self._set_by_calls |= _fields_in(held) - before


def may_hide_an_item(fn: Callable[..., Any], arguments: tuple[Any, ...]) -> bool:
    """Whether a step needs fingerprints. A plain function, or a method that is given arguments, is spared the cost."""
    if type(fn) is FunctionType:
        return bool(fn.__closure__ or fn.__defaults__ or fn.__kwdefaults__)
    return not arguments or isinstance(fn, partial)


def held_by(fn: Callable[..., Any]) -> Iterator[Named]:
    """Yields the values that a function brings with it, as a lambda, a partial or a method does, with their names."""
    if isinstance(fn, partial):
        names = _parameters_of(fn.func)
        yield from ((names[index] if index < len(names) else "", value) for index, value in enumerate(fn.args))
        yield from (*fn.keywords.items(), *held_by(fn.func))
    elif isinstance(fn, FunctionType):
        code = fn.__code__
        yield from zip(code.co_varnames[: code.co_argcount][::-1], (fn.__defaults__ or ())[::-1], strict=False)
        yield from (fn.__kwdefaults__ or {}).items()
        for name, cell in zip(code.co_freevars, fn.__closure__ or (), strict=True):
            with suppress(ValueError):  # the variable has no value yet
                yield name, cell.cell_contents
    elif inspect.ismethod(fn):
        yield "self", fn.__self__


def _candidates_in(fn: Callable[..., Any]) -> Iterator[Named]:
    """Leaves out a variable that is declared `nonlocal`, since a step may set it, and a replay skips the step."""
    if isinstance(fn, FunctionType):
        changing = _nonlocal_names(fn.__code__)
        return (each for each in held_by(fn) if each[0] not in changing)
    return held_by(fn) if isinstance(fn, partial | MethodType) else iter([("self", fn)])


def _fields_in(held: list[Named]) -> set[tuple[str, str]]:
    return {each.field for name, value in held for each in _scalars_in(name, value, [], []) if "." in each.name}


def _loop_variables(held: list[Named]) -> Iterator[list[Named]]:
    """Yields the variables of each loop around the call, outermost first. Adds other candidates to `held`."""
    if not (branch := current_branch()) or not inspect.iscoroutine(coroutine := branch.get_coro()):
        return
    frames = running_frames(top := coroutine.cr_frame)
    if branch.parent and top:  # the loop that started this branch has moved on, and has left its item in the arguments
        code, origin = coroutine.cr_code, origin_of(coroutine)
        if is_plumbing(top):
            values = dict(held)
            yield [(name, values.get(name)) for loop in loops.items_at(origin)[-1:] for name, _ in loop.certain]
        else:
            yield _read(top, loops.parameters_given_items(origin, code.co_name, _positional(code)))
    for frame in frames:
        if not is_plumbing(frame):
            for loop in _loops_at(frame.f_code.co_filename, frame.f_lineno):
                yield _read(frame, loop.certain)
                held += _read(frame, loop.possible)


@lru_cache(maxsize=1024)
def _loops_at(path: str, line: int) -> tuple[loops.LoopItem, ...]:
    site = Site(path, line)
    return tuple(filter(any, [*loops.items_at(site), loops.LoopItem((), loops.globals_set_at(site))]))


def _read(frame: FrameType, variables: tuple[loops.Variable, ...]) -> list[Named]:
    found, known = [], frame.f_locals if variables else {}
    for name, index in variables:
        value = known.get(name, frame.f_globals.get(name))
        if not index:
            found.append((name, value))
        elif isinstance(value, list | tuple) and isinstance(at := known.get(index), int):
            found += [(name, each) for each in value[at : at + 1]]
    return found


def _item_among(scalars: list[Scalar]) -> Scalar | None:
    """Picks what identifies a loop's item, which comes first. What comes with it may be a setting or a token."""
    data = [each for each in scalars if each.is_data and not _NAMES_A_FRESH_VALUE.search(each.name)]
    return next(filter(_may_be_an_item, data), None) or next((each for each in data if "." not in each.name), None)


def _may_be_an_item(scalar: Scalar) -> bool:
    """A number is more likely a count, unless its name says otherwise."""
    return bool(_NAMES_AN_ID.search(scalar.name)) if scalar.is_number else not _NAMES_A_FRESH_VALUE.search(scalar.name)


def _scalars_of_item(name: str, item: Any) -> Iterator[Scalar]:
    """A list that a loop gives is a row or a chunk. Any other list is left alone, since it is often a history."""
    return _scalars_in(name, tuple(item[:MOST_PARTS]) if type(item) is list else item, [], [])


def _scalars_in(
    name: str, value: Any, shared: list[Reference], entered: list[Reference], depth: int = 0, is_data: bool = True
) -> Iterator[Scalar]:
    """Yields the first few texts and numbers in a value. It runs none of the value's own code."""
    kind = type(value)
    if value is None or kind is bool or _names_a_credential(name):
        return
    if issubclass(kind, PurePath | os.DirEntry):  # its name comes first, since the folder may be a temporary one
        yield from (Scalar(name, os.fsdecode(text), False, is_data) for text in (value.name, value))
    elif issubclass(kind, _WRITTEN_AS_TEXT):
        if (text := _text_of(value)) == for_tasks(text):
            yield Scalar(name, text, False, is_data)
    elif issubclass(kind, int | Decimal):
        yield Scalar(name, hex(value) if isinstance(value, int) else str(value), True, is_data)
    elif depth < DEEPEST:
        if kind in (FunctionType, MethodType, partial):
            parts: Iterator[Named] = _candidates_in(value)
        elif issubclass(kind, tuple):
            parts = ((name, each) for each in value)
        elif kind is frozenset:
            parts = ((name, each) for each in sorted(each for each in value if type(each) is str))
        else:
            if (fields := _fields_of(value)) or kind is dict:
                entered.append(_reference_to(value))
            fields = {} if any(each() is value for each in shared) else fields
            parts = ((f"{name}.{key}", each) for key, each in fields.items() if type(key) is str)
            is_data &= issubclass(kind, dict | BaseModel) or is_dataclass(kind)
        for part_name, part in islice(parts, MOST_PARTS):
            yield from _scalars_in(part_name, part, shared, entered, depth + 1, is_data)


@lru_cache(maxsize=1024)
def _names_a_credential(name: str) -> bool:
    return bool(_NAMES_A_CREDENTIAL.search(name) and not _NAMES_A_LABEL.search(name))


def _reference_to(value: Any) -> Reference:
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value


def _text_of(value: Any) -> str:
    if isinstance(value, Enum):
        return str(value.name)
    return str(value[:MOST_CHARACTERS] if isinstance(value, str | bytes) else value)


def _fields_of(value: Any) -> Mapping[Any, Any]:
    kind = type(value)
    if issubclass(kind, dict):
        return dict(islice(dict.items(value), MOST_PARTS))
    if issubclass(kind, (type, ModuleType, *SECRET_TYPES)) or str(kind.__module__).startswith("handrail.runtime."):
        return {}
    owner = next((base for base in kind.__mro__ if "__dict__" in vars(base)), None)
    if owner and isinstance(vars(owner)["__dict__"], GetSetDescriptorType | MemberDescriptorType):  # a proxy's is code
        with suppress(Exception):  # so is that of a proxy which is written in C
            return _fields_of(object.__getattribute__(value, "__dict__"))
    fields = {}
    for name, slot in vars(kind).items():
        with suppress(AttributeError):  # the slot has no value yet
            if isinstance(slot, MemberDescriptorType):
                fields[name] = slot.__get__(value)
    return fields


def _label_of(fn: Callable[..., Any]) -> str:
    """Returns a name for the function that tells most lambdas apart, and that lasts when its line moves."""
    while isinstance(fn, partial):
        fn = fn.func
    code = getattr(fn, "__code__", None)
    return f"{code.co_qualname}{code.co_freevars}{code.co_names}" if isinstance(code, CodeType) else type(fn).__name__


def _parameters_of(fn: Callable[..., Any]) -> tuple[str, ...]:
    return _positional(code) if isinstance(code := getattr(fn, "__code__", None), CodeType) else ()


def _positional(code: CodeType) -> tuple[str, ...]:
    names = code.co_varnames[: code.co_argcount]
    return names[1:] if names[:1] in (("self",), ("cls",)) else names


@lru_cache(maxsize=256)
def _nonlocal_names(code: CodeType) -> frozenset[str]:
    return source_of(code.co_filename).nonlocal_names(code.co_firstlineno) if code.co_freevars else frozenset()


@lru_cache(maxsize=1024)
def _of_name(name: str) -> str:
    return _fingerprint(name)[:NAME_LENGTH]


def _fingerprint(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=6).hexdigest()
