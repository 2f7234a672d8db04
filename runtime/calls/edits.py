"""The check that a task acts on what was approved, and not on what it asked for.

A task that forgets `approval.content` would pay the 400 that it asked about after a reviewer has approved 40. So once
an edit has been approved, an action is not sent if the task ignores the content, or gives the action the value that
the edit replaced and not the new one. Python cannot say where a number came from, so this goes by what can be seen.
"""

import dis
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType
from typing import Any

from pydantic import BaseModel

from handrail.runtime.calls.approvals import Approval, reading_of
from handrail.runtime.calls.arguments import shown
from handrail.runtime.calls.fingerprints import held_by
from handrail.runtime.replay.branches import site_of
from handrail.runtime.replay.repeats import CallSite
from handrail.runtime.values.contents import Content, Edited
from handrail.runtime.values.digests import as_plain
from handrail.runtime.values.likeness import Part, is_number, likeness, parts_of


@dataclass
class _Change:
    name: str
    attribute: str
    was: Any
    now: Any
    is_followed: bool = False
    """Whether an action has been given the new value."""

    def is_old(self, value: Any) -> bool:
        return likeness(value, self.was, self.name) > likeness(value, self.now, self.name)

    def is_new(self, value: Any) -> bool:
        return likeness(value, self.now, self.name) > likeness(value, self.was, self.name)

    def is_its_place(self, key: str) -> bool:
        """Whether a value under this key, such as `amount_cents`, or under none, could be meant for the field."""
        if key:
            return key.startswith((self.name, self.attribute))
        return is_number(self.was) or (bool(self.was) and self.was is not True)  # a bare yes or no could be anything

    def is_moved_to(self, value: Any) -> bool:
        """Whether this is the very object that the task asked about. Python shares its small integers among all."""
        return value is self.was and self.is_its_place("") and not (isinstance(value, int) and value <= 256)

    def is_carried_by(self, part: Part) -> bool:
        """Whether this part of an action's arguments stands for the old value."""
        is_in_place = self.is_its_place(part.key) and self.is_old(part.value)
        if not self.is_followed:
            return is_in_place or self.is_moved_to(part.value)
        # The task has shown that it takes the edit, so an equal value from elsewhere is, say, the order's total.
        is_another = part.value is not self.was and type(part.value) is type(self.was) and part.value == self.was
        return is_in_place and not is_another


class _Approved:
    def __init__(self, approval: Approval, name: str, scope: str, content: Content, edited: Edited) -> None:
        here = CallSite.here()
        self.name, self.scope, self.branch, self.site = name, scope, here.branch, site_of(here.stack)
        self.approval, self.reading = weakref.ref(approval), reading_of(approval)
        self.asked = _plain(content.value)
        self.fields = {each: _plain(content.field(each, edited.content)) for each in content.names}
        self.changes = [
            _Change(each, content.attribute(each), _plain(content.field(each)), self.fields[each])
            for each in edited.changes
            if each in self.fields
        ]

    def is_ignored_at(self, action: CallSite) -> bool:
        """Whether no code is in sight that could yet read the content, which the task has not read so far."""
        if (approval := self.approval()) is None:
            return True
        frames = [entry.frame.live for entry in action.stack if entry.frame.is_authors and entry.frame.live]
        holders = [(each.f_code, name) for each in frames for name, value in each.f_locals.items() if value is approval]
        if holders:
            return not any(_may_take_content(*holder) for holder in holders)
        is_beside = self.branch and action.branch and not self.branch.done() and self.branch not in action.lineage
        return not (is_beside or any(_names_content(frame.f_code) for frame in frames))  # it may be in a list

    def is_read_by(self, fn: Callable[..., Any], args: Sequence[Any] = ()) -> bool:
        """Whether a call's function has the approval, and takes the content from it."""
        has_it = any(
            isinstance(each, Approval) and each == self.approval()
            for each in [*args, *(value for _, value in held_by(fn))]
        )
        while isinstance(fn, partial):
            fn = fn.func
        code = getattr(fn, "__code__", None)
        if not (has_it and code):
            return False
        closure = (name for name, value in held_by(fn) if value is self.approval())
        return _names_content(code) or any(_may_take_content(code, name) for name in closure)

    def parts_given(self, fn: Callable[..., Any], args: Sequence[Any]) -> list[Part]:
        """Returns what an action is given, as arguments or through its function."""
        values = [*args, *(self._what_counts_of(value) for _, value in held_by(fn))]
        if self.is_read_by(fn, args):
            values.append(self.reading.read())
        # In the task's own content, a field that happens to equal the new value does not stand for it.
        was = {change.attribute: change.was for change in self.changes}
        return list(parts_of(was if each == self.asked else each for each in map(_plain, values)))

    def without_other_fields(self, change: _Change, parts: list[Part]) -> list[Part]:
        """An equal value that is taken from another field, such as the order's total, is not the edited one."""
        others = {id(value) for value in self.fields.values()} - {id(change.was), id(change.now)}
        return [part for part in parts if id(part.value) not in others]

    def has_unseen_number(self, parts: list[Part]) -> bool:
        """Whether the action is given, where an edited number could go, a number that the reviewers did not see."""
        seen = [part.value for part in parts_of(self.fields.values())]
        edited = [change for change in self.changes if is_number(change.was)]
        numbers = (part for part in parts if is_number(part.value) and part.value not in seen)
        return any(change.is_its_place(part.key) for part in numbers for change in edited)

    def _what_counts_of(self, bound: Any) -> Any:
        """A closure holds all kinds of clients and histories, so only values and fields like the edited ones count."""
        kinds = {type(value) for change in self.changes for value in (change.was, change.now)}
        if isinstance(bound, str) or is_number(bound) or type(bound) in kinds:
            return bound
        fields = _plain(bound) if isinstance(bound, dict | BaseModel) or is_dataclass(bound) else None
        return {
            key: value
            for key, value in (fields.items() if isinstance(fields, dict) else ())
            if any(change.is_its_place(str(key)) or change.is_moved_to(value) for change in self.changes)
        }


class EditGuard:
    """The approvals of one execution's editable reviews, in the order in which the task got them."""

    def __init__(self) -> None:
        self._all: list[_Approved] = []
        self._edited: list[_Approved] = []

    def add(self, approval: Approval, name: str, scope: str, content: Content, edited: Edited) -> None:
        self._all.append(approved := _Approved(approval, name, scope, content, edited))
        if approved.changes:
            self._edited.append(approved)

    def note_step(self, fn: Callable[..., Any]) -> None:
        """A replay skips a step, so what its function would read must count as read already."""
        for approved in self._edited:
            approved.reading.is_read = approved.reading.is_read or approved.is_read_by(fn)

    def objection(self, scope: str, fn: Callable[..., Any], args: Sequence[Any]) -> dict[str, Any] | None:
        """Returns the details of an edit that this action would go against, or None. Call it from the task's branch."""
        if not self._edited:
            return None
        here = CallSite.here()
        for approved in self._edited:
            is_related = scope.startswith(approved.scope) or approved.scope.startswith(scope)
            parts = approved.parts_given(fn, args) if is_related else []
            stale = [change for change in approved.changes if self._is_stale(change, approved, parts)]
            is_unread = not approved.reading.is_read and (
                approved.is_ignored_at(here)
                or (approved.has_unseen_number(parts) and not any(each.reading.is_read for each in self._all))
            )
            if stale or is_unread:
                # An agent's tool call has no line of its own.
                at = approved.site if is_unread or not here.stack else site_of(here.stack)
                change = (stale or approved.changes)[0]
                values = {"field": change.name, "was": shown([change.was]), "now": shown([change.now])}
                return {"unread": is_unread, **values, **at.detail()}
        return None

    def _is_stale(self, change: _Change, approved: _Approved, parts: list[Part]) -> bool:
        own = approved.without_other_fields(change, parts)
        if any(change.is_new(part.value) for part in own):
            change.is_followed = True
            return False
        return any(map(change.is_carried_by, own)) and not self._is_approved_elsewhere(change, approved, parts)

    def _is_approved_elsewhere(self, change: _Change, approved: _Approved, parts: list[Part]) -> bool:
        """Whether the old value has an approval of its own: for another thing, in a later pass, or as a later edit."""
        is_later = False
        for other in self._all:
            is_later |= other is approved
            if other is approved or other.fields.get(change.name) != change.was:
                continue
            edited = {each.name for each in approved.changes + other.changes}
            shared = approved.fields.keys() & other.fields.keys() - edited
            if differing := [name for name in shared if approved.fields[name] != other.fields[name]]:
                # They are for different things, such as two orders, and the action may show which it is for.
                is_for_this = any(part.value == approved.fields[name] for part in parts for name in differing)
                if not is_for_this or any(part.value == other.fields[name] for part in parts for name in differing):
                    return True
            elif is_later and (other.name == approved.name or any(each.name == change.name for each in other.changes)):
                return True
        return False


def _names_content(code: CodeType) -> bool:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return "content" in code.co_names or any(map(_names_content, inner))


@lru_cache(maxsize=256)
def _may_take_content(code: CodeType, variable: str) -> bool:
    """Whether the code does anything with the approval in this variable, besides reading its three fields."""
    for step, following in pairwise(dis.get_instructions(code)):
        loaded = step.argval[-1] if step.opname.count("_FAST") == 2 else step.argval  # newer Pythons join two steps
        is_loaded = loaded == variable and "LOAD" in step.opname and step.opcode in dis.haslocal + dis.hasfree
        if is_loaded and following.argval not in ("id", "digest", "by"):
            return True
    return False


def _plain(value: Any) -> Any:
    with suppress(ValueError):  # a closure may hold something that refers to itself
        return as_plain(value)
    return None
