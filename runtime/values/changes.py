"""Finds where a value comes back from its JSON as something else, and tells the task's author once."""

import logging
import marshal
import re
from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, time
from itertools import chain, compress, count, islice
from operator import ne
from typing import Any, NamedTuple

from handrail.runtime.base.names import without_items
from handrail.runtime.values.files import File
from handrail.runtime.values.unicode import fields_of
from handrail.storage.secrets import BLANK, for_people
from handrail.text import well_formed

log = logging.getLogger(__name__)

MOST_PARTS = 1000
"""How many parts of one value are compared one by one. Plain parts that are equal count as one, whatever their size."""
MOST_IN_A_CONTAINER = 100
MOST_FIELDS_NAMED = 8
MOST_CALLS_NAMED = 3

_SCALARS = (str, int, float, bool, type(None))
_SEQUENCES = (list, tuple, deque)
_FIELD_NAME = re.compile(r"[^\W\d][\w -]{0,39}")

ANNOTATE = "Annotate it with its own type, and not Any or a union with str. For fields, use a dataclass or a model."
CONVERT = "It has no annotation to go by, so give plain JSON values, and convert them where they are read."
_SUBCLASS = "Annotate it with the subclass, or with a union of the subclasses."
_ZONE = "Only the offset is stored, so call .astimezone(ZoneInfo(name)) on what comes back."
_DECLARE = "Declare it in the annotation."
_LIST = "Return a list."
_FIELD = "Check that the field is not private or excluded, has one alias for both ways, and can be validated twice."
_BYTES = "If it is a file's name, keep it exactly with os.fsencode(name), annotated as bytes."


class Change(NamedTuple):
    field: str
    what: str
    """It names types, and never quotes the value."""
    fix: str


def changes_in(given: Any, valid: Any, back: Any) -> list[Change]:
    """`valid` is what the annotation made of `given`. The author asked for that, so only its losses count."""
    found: list[Change] = []
    with suppress(Exception):  # from a type's own `==`, which must not fail the call
        if given is not valid and not _is_plainly_equal(given, valid):
            found += (each for each in _Comparison().of(given, valid, "") if each.fix in (_DECLARE, _BYTES))
        if not _is_plainly_equal(valid, back):
            found += _Comparison().of(valid, back, "")
    return list(dict.fromkeys(found))


def _is_plainly_equal(one: Any, other: Any) -> bool:
    """`==` alone takes an Enum for its value. marshal refuses all but the exact built-in types, at the speed of C."""
    if type(one) is not type(other):
        return False
    try:
        return bool((type(one) in _SCALARS or marshal.dumps(one)) and one == other)
    except ValueError:
        return False


class _Comparison:
    def __init__(self) -> None:
        self._parts_left = MOST_PARTS

    def of(self, one: Any, other: Any, path: str) -> Iterator[Change]:
        if type(one) is not type(other):
            yield _change_of_type(one, other, path)
            if not any(isinstance(one, kind) and isinstance(other, kind) for kind in (Mapping, _SEQUENCES)):
                return
        if isinstance(one, Mapping):
            yield from self._of_mappings(one, other, path)
        elif isinstance(one, _SEQUENCES) and len(one) == len(other):
            yield from self._of_parts(one, other, path)
        elif isinstance(one, File | Iterator):
            return
        elif (fields := fields_of(one)) is not None:
            yield from self._of_mappings(fields | _private(one), (fields_of(other) or {}) | _private(other), path)
        elif isinstance(one, datetime | time) and one.tzinfo and one.tzinfo.utcoffset(None) is None:
            if other.tzinfo != one.tzinfo:
                yield Change(path, "loses its time zone", _ZONE)
        elif isinstance(one, set | frozenset) and len(one) == len(other):
            equals, items = {item: item for item in other}, list(islice(one, MOST_IN_A_CONTAINER))
            theirs = [equals.get(item, next(iter(other))) for item in items]
            yield from self._of_parts(items, theirs, path)
        elif isinstance(one, str) and well_formed(one) != one:
            yield Change(path, "is not valid Unicode, and comes back with U+FFFD in it", _BYTES)
        elif one != other and one == one and not (isinstance(other, str) and BLANK in other):  # NaN equals nothing
            yield Change(path, "comes back with another value", _FIELD)

    def _of_mappings(self, one: Mapping[Any, Any], other: Mapping[Any, Any], path: str) -> Iterator[Change]:
        keys = list(one)
        if len(one) == len(other):  # JSON keeps the order, so a key that has become text still finds its value
            is_reordered = one.keys() == other.keys() and keys != list(other)
            theirs = keys if is_reordered else list(other)
            yield from self._of_parts(keys, theirs, f"a key of {path or 'it'}", suffix="")
            yield from self._of_parts(list(one.values()), list(map(other.__getitem__, theirs)), path, keys)
            return
        for key in islice((key for key in keys if key not in other), MOST_FIELDS_NAMED):
            if isinstance(key, str):
                yield Change(_within(path, key), "is dropped", _DECLARE)
            else:
                yield _change_of_type(key, "", f"a key of {path or 'it'}")
        keys = [key for key in keys if key in other]
        yield from self._of_parts([one[key] for key in keys], [other[key] for key in keys], path, keys)

    def _of_parts(
        self, ones: Sequence[Any], others: Sequence[Any], path: str, keys: Sequence[Any] = (), suffix: str = "[]"
    ) -> Iterator[Change]:
        """Of a long container it takes the first parts that are unequal, wherever they are, and then both its ends."""
        indexes: Any = range(len(ones))
        if len(ones) > MOST_IN_A_CONTAINER:
            unequal = islice(compress(count(), map(ne, ones, others)), MOST_FIELDS_NAMED)
            indexes = dict.fromkeys(chain(unequal, indexes[-1:], indexes[:MOST_IN_A_CONTAINER]))
        for index in indexes:
            if self._parts_left <= 0:
                return
            self._parts_left -= 1
            if (one := ones[index]) is not (other := others[index]) and not _is_plainly_equal(one, other):
                yield from self.of(one, other, _within(path, keys[index]) if keys else path + suffix)


def _change_of_type(one: Any, other: Any, path: str) -> Change:
    was, now = type(one).__name__, type(other).__name__
    if isinstance(one, type(other)) and (fields := fields_of(one)) is not None:
        lost = ", ".join(name for name in fields if name not in (fields_of(other) or {}))
        return Change(path, f"goes from {was} to {now}" + f", without {lost}" * bool(lost), _SUBCLASS)
    if isinstance(one, Iterator):
        return Change(path, f"goes from an iterator to {now}", _LIST)
    if other is None:
        return Change(path, f"goes from {was} to None", _FIELD)
    return Change(path, f"goes from {was} to {'base64 text' if isinstance(one, bytes | bytearray) else now}", ANNOTATE)


def _private(model: Any) -> dict[str, Any]:
    """A private lock or client is made anew, as its author expects, so only plain data counts."""
    private = getattr(model, "__pydantic_private__", None) or {}
    return {name: value for name, value in private.items() if type(value) in _SCALARS}


def _within(path: str, key: Any) -> str:
    """A key that does not look like a field's name may be data, such as an address, and so stays out of the log."""
    is_a_name = isinstance(key, str) and _FIELD_NAME.fullmatch(key) and not re.search(r"\d{3}", key)
    return f"{path}.{key}".removeprefix(".") if is_a_name else f"{path}[]"


class ChangeLog:
    """The warnings about one task. Each is given once, however many runs, items or turns of a loop have the change."""

    def __init__(self, task: str) -> None:
        self._task = task
        self._named: dict[Hashable, set[str]] = {}

    def warn(
        self, kind: str, name: str, changes: list[Change], *, source: Hashable = None, can_annotate: bool = True
    ) -> None:
        """`source` is the code that made the value, by which calls with ever new names are known to be alike."""
        named = self._named.setdefault((kind, source, frozenset(change.what for change in changes)), set())
        name = without_items(name)  # an item's key is data
        if (alike := re.sub(r"\d+", "", name)) in named or len(named) >= MOST_CALLS_NAMED:
            return
        named.add(alike)
        # One of each sort comes first, so that many fields with one change cannot hide another.
        sorts = [change.what for change in changes]
        firsts = [changes[sorts.index(sort)] for sort in dict.fromkeys(sorts)]
        shown = list(dict.fromkeys(firsts + changes))[:MOST_FIELDS_NAMED]
        fields = "; ".join(f"{change.field or 'it'} {change.what}" for change in shown)
        fixes = dict.fromkeys(CONVERT if each.fix == ANNOTATE and not can_annotate else each.fix for each in shown)
        subject = f"{kind} {name!r}" if name else kind
        said = f"In the task {self._task}, the value of {subject} comes back changed: {fields}. {' '.join(fixes)}"
        log.warning("%s", for_people(said))
