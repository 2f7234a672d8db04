"""Checks a candidate's structure and source references, and says what to fix. It checks no facts."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from handrail.bot.demo.reports.candidate import MAX_CANDIDATE_BYTES, MAX_RECORDS, Candidate, Record, SourcedValue
from handrail.bot.demo.reports.documents import Document
from handrail.bot.demo.reports.references import Sources
from handrail.bot.demo.reports.text import BadInput, comparable, quoted, read_text
from handrail.runtime.values.files import File

KEPT_PROBLEMS = 20

_WHOLE_NUMBER = "must be a whole number, counted from 1"
_COMPLAINTS = {
    "missing": "is absent. Add it",
    "extra_forbidden": "is not a known key. Use only {keys}",
    "model_type": "must be an object, in braces, with the keys {keys}",
    "list_type": "must be a list, in square brackets",
    "string_type": "must be text, in double quotes",
    "string_unicode": "has half of a \\u pair. Type the character itself",
    "string_too_long": "is over the limit of {max_length:,} characters. Shorten it",
    "too_short": "is empty. Add at least one",
    "too_long": "has {actual_length:,} entries, and the limit is {max_length:,}. Remove some",
    "literal_error": 'must be "known", "missing" or "conflict"',
    "int_type": _WHOLE_NUMBER,
    "finite_number": _WHOLE_NUMBER,
    "int_parsing": _WHOLE_NUMBER,
    "greater_than_equal": _WHOLE_NUMBER,
    "less_than_equal": "is past the end of any document. Give the line that has the value",
    "value_error": "{error}",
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
        return Refusal(1, [f"{quoted(source.name)} cannot be read: {error.strerror}."])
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
            return f"The candidate: {self.text}"
        record = data["records"][self.record - 1]
        name = record.get("name") if isinstance(record, dict) else None
        named = f" ({quoted(name)})" if isinstance(name, str) else ""
        return f"Record {self.record}{named}{f', value {self.value}' if self.value else ''}: {self.text}"


def _parse(path: Path) -> Any:
    text = read_text(path, MAX_CANDIDATE_BYTES)
    try:
        # A number keeps its spelling: version 1.10 is not version 1.1.
        return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise BadInput(
            f"It is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg.removesuffix(' at')}. "
            "Use straight double quotes, and no code fence, comment or comma before a closing bracket."
        ) from None
    except RecursionError:
        raise BadInput('It is nested too deeply. Give one object with a list of "records".') from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON readers keep the last of two equal keys, which would drop a value unseen."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            where = f"The object that starts with {quoted(pairs[0][0])}: {quoted(str(pairs[0][1]))}"
            raise BadInput(f"{where} has the key {quoted(key)} twice. Keep one.")
        found[key] = value
    return found


def _shape_problem(error: ErrorDetails) -> _Problem:
    path = error["loc"]
    numbers = [part + 1 for part in path if isinstance(part, int)]
    models: list[type[BaseModel]] = [Candidate, Record, SourcedValue]
    keys = ", ".join(map(quoted, models[len(numbers)].model_fields))
    template = _COMPLAINTS.get(error["type"], "is not valid: {message}")
    complaint = template.format(keys=keys, message=error["msg"], **error.get("ctx", {}))
    subject = quoted(path[-1]) if path and isinstance(path[-1], str) else "it"
    return _Problem(f"{subject} {complaint}.", *numbers)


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
                yield _Problem(f"record {first} has the same name. Merge the two, or rename one.", number)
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
    needs = {
        "missing": "a missing record has no values",
        "known": "a known record needs one value, with its source",
        "conflict": "a conflict needs at least two differing values, each with its source",
    }[record.state]
    return f'{needs}, and this has {differing}. Correct "values", or set "state" to "{fitting}".'
