"""Checks a candidate's structure and source references, and says what to fix. It checks no facts."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from handrail.bot.demo.language import message
from handrail.bot.demo.reports.candidate import MAX_CANDIDATE_BYTES, MAX_RECORDS, Candidate, Record, SourcedValue
from handrail.bot.demo.reports.documents import Document
from handrail.bot.demo.reports.references import Sources
from handrail.bot.demo.reports.text import BadInput, comparable, quoted, read_text
from handrail.runtime.values.files import File

KEPT_PROBLEMS = 20

_COMPLAINTS = {
    "missing": "absent",
    "extra_forbidden": "unknown_key",
    "model_type": "not_an_object",
    "list_type": "not_a_list",
    "string_type": "not_text",
    "string_unicode": "half_a_pair",
    "string_too_long": "long_text",
    "too_short": "empty",
    "too_long": "long_list",
    "literal_error": "not_a_state",
    **dict.fromkeys(("int_type", "finite_number", "int_parsing", "greater_than_equal"), "not_whole"),
    "less_than_equal": "past_the_end",
    "value_error": "own",
}


@dataclass(frozen=True)
class Refusal:
    count: int
    problems: list[str]
    """Only the first few problems are listed."""


def check_candidate(source: File | Path, documents: list[Document]) -> Candidate | Refusal:
    try:
        data = _parse(source.path if isinstance(source, File) else source)
    except BadInput as error:
        return Refusal(1, [str(error)])
    except OSError as error:
        return Refusal(1, [message("demo_report.unreadable", file=quoted(source.name), cause=error.strerror)])
    found = list(_meaning_problems(data, Sources(documents)))
    try:
        candidate = Candidate.model_validate(data)
    except ValidationError as error:
        found += map(_shape_problem, error.errors())
    else:
        if not found:
            return candidate
    found.sort(key=lambda problem: problem.record or 0)
    return Refusal(len(found), [problem.worded(data) for problem in found[:KEPT_PROBLEMS]])


@dataclass(frozen=True)
class _Problem:
    text: str
    record: int | None = None
    value: int | None = None

    def worded(self, data: Any) -> str:
        if self.record is None:
            return message("demo_problem.of_candidate", text=self.text)
        record = data["records"][self.record - 1]
        name = record.get("name") if isinstance(record, dict) else None
        named = quoted(name) if isinstance(name, str) else ""
        key = f"demo_problem.of_{'named_' if named else ''}{'value' if self.value else 'record'}"
        return message(key, record=self.record, name=named, value=self.value, text=self.text)


def _parse(path: Path) -> Any:
    text = read_text(path, MAX_CANDIDATE_BYTES)
    try:
        # A number keeps its spelling: version 1.10 is not version 1.1.
        return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise BadInput(message("demo_problem.not_json", line=error.lineno, column=error.colno)) from None
    except RecursionError:
        raise BadInput(message("demo_problem.too_deep")) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON readers keep the last of two equal keys, which would drop a value unseen."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            where = {"first": quoted(pairs[0][0]), "value": quoted(str(pairs[0][1]))}
            raise BadInput(message("demo_problem.repeated_key", key=quoted(key), **where))
        found[key] = value
    return found


def _shape_problem(error: ErrorDetails) -> _Problem:
    path = error["loc"]
    numbers = [part + 1 for part in path if isinstance(part, int)]
    models: list[type[BaseModel]] = [Candidate, Record, SourcedValue]
    keys = ", ".join(map(quoted, models[len(numbers)].model_fields))
    limits = {name: f"{value:,}" if isinstance(value, int) else value for name, value in error.get("ctx", {}).items()}
    key = f"demo_problem.{_COMPLAINTS.get(error['type'], 'other')}"
    complaint = message(key, keys=keys, message=error["msg"], **limits)
    subject = quoted(path[-1]) if path and isinstance(path[-1], str) else message("demo_problem.it")
    return _Problem(message("demo_problem.sentence", subject=subject, complaint=complaint), *numbers)


def _meaning_problems(data: Any, sources: Sources) -> Iterator[_Problem]:
    """Check each well-formed record, so that a malformed one does not hide the problems of the others."""
    entries = data.get("records") if isinstance(data, dict) else None
    if not isinstance(entries, list) or len(entries) > MAX_RECORDS:
        return
    first_with_name: dict[str, int] = {}
    for number, entry in enumerate(entries, 1):
        with suppress(ValidationError):
            record = Record.model_validate(entry)
            if (first := first_with_name.setdefault(comparable(record.name), number)) != number:
                yield _Problem(message("demo_problem.same_name", record=first), number)
            if problem := _state_problem(record):
                yield _Problem(problem, number)
            for position, value in enumerate(record.values, 1):
                if problem := sources.problem_with(value):
                    yield _Problem(problem, number, position)


def _state_problem(record: Record) -> str | None:
    differing = len({comparable(value.value) for value in record.values})
    fitting = ("missing", "known", "conflict")[min(differing, 2)]
    if record.state == fitting:
        return None
    return message(f"demo_problem.state_{record.state}", count=differing, state=fitting)
