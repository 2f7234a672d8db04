"""The schema of a candidate, which is the JSON file of records proposed for the report."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from handrail.bot.demo.language import message
from handrail.bot.demo.reports.text import CONTROL

MAX_CANDIDATE_BYTES = 200_000
MAX_RECORDS = 500
MAX_VALUES = 20
MAX_TEXT_CHARACTERS = 1000


def _readable(text: str) -> str:
    if not text.strip():
        raise ValueError(message("demo_problem.blank"))
    if found := CONTROL.search(text):
        raise ValueError(message("demo_problem.control", code=f"U+{ord(found[0]):04X}"))
    return text


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):  # pydantic would read true as line 1
        raise ValueError(message("demo_problem.not_whole"))
    return value


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS), AfterValidator(_readable)]
Line = Annotated[int, Field(ge=1, le=1_000_000), BeforeValidator(_not_boolean)]
State = Literal["known", "missing", "conflict"]


class SourcedValue(BaseModel, extra="forbid"):
    value: Text
    document: Text
    line: Line | None = None
    quote: Text | None = None


class Record(BaseModel, extra="forbid"):
    name: Text
    state: Annotated[State, BeforeValidator(_folded)]
    values: list[SourcedValue] = Field(default=[], max_length=MAX_VALUES)
    note: Text | None = None


class Candidate(BaseModel, extra="forbid"):
    title: Text = "Report"
    records: list[Record] = Field(min_length=1, max_length=MAX_RECORDS)
