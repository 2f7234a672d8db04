"""A reviewer's edit of one version of a review."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from handrail.runtime.controls.request import Request
from handrail.runtime.controls.reviews import open_to_them, their_role
from handrail.runtime.errors import InvalidEdit, Problem
from handrail.runtime.ids import run_name
from handrail.runtime.state import reviews as review_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.reviews import Revision
from handrail.runtime.values.codec import Unstorable
from handrail.runtime.values.contents import Content, Unfit
from handrail.runtime.values.field_types import are_equal, as_typed, codec_of, read
from handrail.runtime.values.shapes import Shape
from handrail.storage.records.reviews import Review


@dataclass(frozen=True)
class CheckedEdit:
    problems: dict[str, Problem] = field(default_factory=dict)
    """What is wrong, by field."""
    revision: Revision | None = None
    """It is None if there are problems, or if nothing would change."""


def shapes_of(review: Review) -> dict[str, Shape]:
    """Returns what sort of value each editable field wants."""
    return {name: codec_of(kind).shape for name, kind in review.editable.items()}


def check(review: Review, content_json: str, given: Mapping[str, Any]) -> CheckedEdit:
    """Works out what these values, or this typed text, would make of a version. It reads and writes nothing.

    A model's validators are run if this process has its class. The run's worker always runs them again.
    """
    current, shapes = json.loads(content_json), shapes_of(review)
    values, was = (dict(review.edit.values), review.edit.was) if review.edit else ({}, {})
    problems, changed = {}, []
    for name, value in given.items():
        if name not in review.editable:
            problems[name] = Problem("unknown", str(name))
            continue
        kind = review.editable[name]
        try:
            # A form sends every field back as it was shown, and the task's own value need not pass the checks.
            if value != as_typed(current[name]) and not are_equal(kind, new := read(kind, value), current[name]):
                values[name] = new
                changed.append(name)
        except Unstorable as error:
            problems[name] = Problem("invalid", name, shapes[name], str(value)[:200], str(error))
    if problems or not changed:
        return CheckedEdit(problems)
    original = current | was
    values = {
        name: value for name, value in values.items() if not are_equal(review.editable[name], value, original[name])
    }
    try:
        content = Content.rebuilt(original, review.editable)
        changes = content.edited(values).changes if content else values
    except Unfit as error:
        name = error.field if error.field in changed else changed[0]
        return CheckedEdit({name: Problem("invalid", name, shapes[name], str(given[name])[:200], str(error))})
    return CheckedEdit(revision=None if original | changes == current else Revision(original, values, changes))


def edit(version: str, checked: CheckedEdit, request: Request) -> None:
    """`checked` was made outside the transaction, which is safe because a version's content never changes."""
    review = open_to_them(version, request)
    if not review.editable:
        raise request.refusal("not_editable")
    if checked.problems:
        raise InvalidEdit(run_name(review.run_id), list(checked.problems.values()), list(review.editable))
    if checked.revision:
        role = their_role(review, request)
        review_state.edit(request.tx, request.run, review, checked.revision, request.actor, role, request.now)
        run_state.wake(request.tx, request.run, request.now)  # so that the task's own types judge it at once
