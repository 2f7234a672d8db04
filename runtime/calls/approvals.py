"""What `run.review` gives the task, and the check that a task acts on what was approved and not on what it asked for.

A task that forgets `approval.content` would pay the 400 that it asked about after a reviewer has approved 40. So once
an edit has been approved, no action is sent if the task has not read the content, or if the action is given a value
that the edit replaced and not the value that took its place.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from numbers import Number
from typing import Any, NamedTuple, Self

from handrail.runtime.calls.arguments import shown
from handrail.runtime.replay.branches import Branch, site_of
from handrail.runtime.replay.live_call import inside_call
from handrail.runtime.replay.repeats import CallSite
from handrail.runtime.replay.task_source import Site
from handrail.runtime.values.contents import Content, Edited, copy_of
from handrail.runtime.values.digests import as_plain


@dataclass
class Reading:
    """Approved content, and whether the task has looked at it."""

    content: Any
    is_read: bool = False

    def read(self) -> Any:
        # A replay skips steps, so a reading inside one would count on the first execution only.
        self.is_read |= inside_call.get() is None
        return self.content

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A step or an action that is given the approval gets a copy, on a replay too, and so is given the content."""
        return type(self)(copy_of(self.read()))


@dataclass(frozen=True)
class Approval:
    """What `run.review` returns."""

    id: str
    digest: str
    by: list[str]

    # The content is no field, so that it is not in an approval's JSON, nor in the digest of a call that is given one.
    def __init__(self, id: str, digest: str, by: list[str], *, content: Any = None) -> None:
        vars(self).update(id=id, digest=digest, by=by, _reading=Reading(content))

    @property
    def content(self) -> Any:
        """What was approved, with any edits, as the type that the task gave. It is None in one read back from JSON."""
        return vars(self)["_reading"].read() if "_reading" in vars(self) else None


class _Change(NamedTuple):
    name: str
    attribute: str
    was: Any
    now: Any


@dataclass
class _Approved:
    id: str
    name: str
    scope: str
    branch: Branch | None
    site: Site
    reading: Reading
    asked: Any
    """The content as the task gave it, in plain values."""
    fields: dict[str, Any]
    """The values that were approved."""
    changes: list[_Change]


@dataclass
class ApprovedContents:
    """The approvals of one execution's editable reviews, in the order in which the task got them."""

    _all: list[_Approved] = field(default_factory=list)
    _edited: list[_Approved] = field(default_factory=list)

    def add(self, approval: Approval, name: str, scope: str, site: CallSite, content: Content, edited: Edited) -> None:
        fields = {each: _plain(content.field(each, edited.content)) for each in content.names}
        changes = [
            _Change(each, content.attribute(each), _plain(content.field(each)), fields[each])
            for each in edited.changes
            if each in fields
        ]
        where, reading = (scope, site.branch, site_of(site.stack)), vars(approval)["_reading"]
        self._all.append(_Approved(approval.id, name, *where, reading, _plain(content.value), fields, changes))
        self._edited += self._all[-1:] if changes else []

    def ignored_by(self, scope: str, fn: Callable[..., Any], args: Sequence[Any]) -> dict[str, Any] | None:
        """Returns the details of an edit that this action would go against, or None. Call it from the task's branch."""
        if not self._edited:
            return None
        site, bound = CallSite.here(), list(_bound_to(fn))
        for approved in self._edited:
            given = [*args, *(each for each in bound if _may_be_from(approved, each))]
            if _reads_content(fn, [*args, *bound], approved):
                approved.reading.is_read = True
                given.append(approved.reading.content)
            is_related = scope.startswith(approved.scope) or approved.scope.startswith(scope)
            stale = [each for each in approved.changes if is_related and self._is_stale(each, approved, given)]
            is_unread = not approved.reading.is_read and not _may_yet_read(approved.branch, site)
            if stale or is_unread:
                # An agent's tool call has no line of its own.
                at = approved.site if is_unread or not site.stack else site_of(site.stack)
                change = (stale or approved.changes)[0]
                values = {"field": change.name, "was": shown([change.was]), "now": shown([change.now])}
                return {"unread": is_unread, **values, **at.detail()}
        return None

    def _is_stale(self, change: _Change, approved: _Approved, given: list[Any]) -> bool:
        # An equal value that is taken from another field, such as the order's total, is not the one that was edited.
        others = [value for value in approved.fields.values() if value is not change.was]
        values = [_plain(each) for each in given if not any(each is other for other in others) or _is(each, change.now)]
        has_old = any(_is(part, change.was) for part in _in_its_place(values, change))
        has_new = any(_is(part, change.now) for part in _parts([each for each in values if each != approved.asked]))
        return has_old and not has_new and not self._is_approved_elsewhere(change, approved)

    def _is_approved_elsewhere(self, change: _Change, approved: _Approved) -> bool:
        """Whether the old value has an approval of its own: for another thing, in a later pass, or as a later edit."""
        is_later = False
        for other in self._all:
            if other is approved:
                is_later = True
            elif change.name in other.fields and _is(other.fields[change.name], change.was):
                is_edit = any(each.name == change.name for each in other.changes)
                if _are_for_different_things(approved, other) or (
                    is_later and (is_edit or other.name == approved.name)
                ):
                    return True
        return False


def _are_for_different_things(one: _Approved, other: _Approved) -> bool:
    """Whether they differ in a field that both have and that was not edited, such as the order's number."""
    edited = {change.name for change in one.changes + other.changes}
    return any(one.fields[name] != other.fields[name] for name in one.fields.keys() & other.fields.keys() - edited)


def _may_yet_read(reviewer: Branch | None, action: CallSite) -> bool:
    """Whether the approval went to a branch that runs beside the action's, and has actions of its own to come."""
    return bool(reviewer and action.branch and not reviewer.done() and reviewer not in action.lineage)


def _bound_to(fn: Callable[..., Any]) -> Iterator[Any]:
    """Yields the values that a function brings with it, as a lambda or a partial does."""
    if isinstance(fn, partial):
        yield from (*fn.args, *fn.keywords.values(), *_bound_to(fn.func))
    elif inspect.isfunction(fn):
        yield from (*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).values())
        for cell in fn.__closure__ or ():
            with suppress(ValueError):  # the variable has no value yet
                yield cell.cell_contents


def _may_be_from(approved: _Approved, value: Any) -> bool:
    """A closure holds all kinds of records and clients, so only the content and values like its fields count."""
    if type(value) is type(approved.reading.content):
        return _plain(value) in (approved.asked, _plain(approved.reading.content))
    return any(type(value) in (type(change.was), type(change.now)) for change in approved.changes)


def _reads_content(fn: Callable[..., Any], given: Iterable[Any], approved: _Approved) -> bool:
    """Whether the action's function has the approval, and takes the content from it."""
    while isinstance(fn, partial):
        fn = fn.func
    has_it = any(isinstance(each, Approval) and each.id == approved.id for each in given)
    return has_it and "content" in getattr(getattr(fn, "__code__", None), "co_names", ())


def _in_its_place(values: Iterable[Any], change: _Change, *, is_bare: bool = True) -> Iterator[Any]:
    """Yields the values that may stand for the field: those under its name, and those that have no name."""
    # A bare yes, no or empty value could be any argument.
    is_telling = not isinstance(change.was, bool) and (change.was or isinstance(change.was, Number))
    for value in values:
        if is_bare and is_telling:
            yield value
        if isinstance(value, dict):
            yield from (value[key] for key in (change.name, change.attribute) if key in value)
            yield from _in_its_place(value.values(), change, is_bare=False)
        elif isinstance(value, list | tuple):
            yield from _in_its_place(value, change, is_bare=is_bare)


def _parts(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield value
        if isinstance(value, dict | list | tuple):
            yield from _parts(value.values() if isinstance(value, dict) else value)


def _is(value: Any, wanted: Any) -> bool:
    """Whether it is that value, or that value as text, as in a command's `--amount=400`."""
    if isinstance(value, bool) != isinstance(wanted, bool):
        return False
    return bool(value == wanted) or (isinstance(value, str) and str(wanted) in (value, value.rpartition("=")[2]))


def _plain(value: Any) -> Any:
    with suppress(ValueError):  # a closure may hold something that refers to itself
        return as_plain(value)
    return None
