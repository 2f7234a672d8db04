"""What a script can say, and what it is told in return. These are the bodies of the HTTP API too."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    ValidationError,
)
from pydantic_core import to_json

from handrail.runtime.base.terminal import MAX_OUTPUT_CHARACTERS, as_shown
from handrail.runtime.values.files import files_in
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import State
from handrail.text import scrub

MOST_PLANNED = 100
MAX_TEXT_CHARACTERS = 4000
MAX_EVIDENCE_BYTES = 16_000
MAX_CONTENT_BYTES = 200_000
QUIET_AFTER = 900.0
A_YEAR = 366 * 86_400.0


def _data_of_at_most(limit: int) -> AfterValidator:
    def check(value: JsonValue) -> JsonValue:
        if len(to_json(value)) > limit:
            raise ValueError(f"it is over the limit of {limit:,} bytes. Send less, or a link to it")
        if files_in(value):
            raise ValueError("it names one of Handrail's stored files, which a script cannot attach")
        return value

    return AfterValidator(check)


def _stating(limit: int) -> Any:
    """JSON Schema has no keyword for the size of a value, so the OpenAPI document gives it in words."""
    return Field(description=f"At most {limit:,} bytes, as JSON.")


def _as_shown(text: object) -> object:
    """A script passes on what its commands printed. Text far over every limit is left to be refused."""
    return scrub(as_shown(text)) if isinstance(text, str) and len(text) <= 10 * MAX_TEXT_CHARACTERS else text


_AS_SHOWN = BeforeValidator(_as_shown)

Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=r"^[^\r\n]*$"), _AS_SHOWN
]
Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_TEXT_CHARACTERS), _AS_SHOWN]
Output = Annotated[
    str, Field(max_length=MAX_OUTPUT_CHARACTERS, description="The last lines that it printed."), _AS_SHOWN
]
Seconds = Annotated[float, Field(gt=0, le=A_YEAR)]


class Body(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, validate_by_name=True, defer_build=True
    )


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """Describes a validation error without quoting the values, which may be large or secret."""
    known, problems = ", ".join(field.alias or name for name, field in model.model_fields.items()), []
    for problem in error.errors(include_input=False)[:5]:
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            cause = f"there is no such field. It takes: {known or 'none'}"
        elif problem["type"] == "string_pattern_mismatch":
            cause = "it must be on one line"
        problems.append(f"{'.'.join(map(str, problem['loc']))[:100] or 'body'}: {cause}.")
    return " ".join(problems)


class Start(Body):
    """Begin a run for a script, or find the one that it began with this key."""

    goal: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500), _AS_SHOWN]
    person: str | None = Field(default=None, alias="for")
    """The requester, such as `telegram:1001`."""
    chat: str | None = None
    """Where its card goes. By default, to the requester in private."""
    key: Name | None = None
    plan: Annotated[list[Name], Field(max_length=MOST_PLANNED)] = []
    quiet_after: Seconds = QUIET_AFTER
    """The run blocks if nothing is reported for this many seconds."""
    # The default is not sent, so that a service of an earlier release still takes the report.
    notify: Literal["always", "failures"] = Field(default="always", exclude_if=lambda value: value == "always")
    """With `failures`, nothing is posted of a run that completes and has had no other news."""
    wrapped: bool = False
    """For `handrail exec`. Only an `exit` report then ends the run."""


class Step(Body):
    """A step begins, so the one before it is done."""

    name: Name
    done: bool = False
    """This step is done, and none begins."""


class Progress(Body):
    """How far the current step has come."""

    done: Annotated[float, Field(ge=0)]
    total: Annotated[float, Field(gt=0)]
    note: Annotated[str, Field(max_length=200), _AS_SHOWN] = ""


class Evidence(Body):
    """Something that the script has found. It is shown as reported, and verifies nothing."""

    name: Name
    value: Annotated[JsonValue, _data_of_at_most(MAX_EVIDENCE_BYTES), _stating(MAX_EVIDENCE_BYTES)] = True


class AskForReview(Body):
    """Ask people to approve this content. The same again gives the decision, and asks nobody twice."""

    name: Name
    content: Annotated[JsonValue, _data_of_at_most(MAX_CONTENT_BYTES), _stating(MAX_CONTENT_BYTES)]
    by: Name = "reviewer"
    quorum: Annotated[int, Field(ge=1, le=100)] = 1
    allow_self: bool = False
    expires: Seconds | None = None
    version: Annotated[str, Field(max_length=200)] = ""
    """Whatever else the approval is for, such as a checksum. It is not shown, and another one is asked for anew."""


class Alive(Body):
    """The script is still at work, and wants to know whether to stop, or how a review stands."""

    output: Output | None = None
    review: Name | None = None
    """Its id."""


class Done(Body):
    """The script has done its work."""

    message: Text = ""


class Fail(Body):
    """The script is ending without success. This confirms a stop. After `done` it changes nothing."""

    message: Text = ""


class Exit(Body):
    """For `handrail exec`: the command has ended."""

    code: Annotated[int, Field(ge=0, le=255)]
    output: Output = ""
    stopped: bool = False
    """It was signalled for a stop, and its process group is gone."""


Report = Step | Progress | Evidence | AskForReview | Alive | Done | Fail | Exit
Verb = Literal["step", "progress", "evidence", "review", "alive", "done", "fail", "exit"]
VERBS: dict[type[Report], Verb] = {
    Step: "step",
    Progress: "progress",
    Evidence: "evidence",
    AskForReview: "review",
    Alive: "alive",
    Done: "done",
    Fail: "fail",
    Exit: "exit",
}


class Decision(BaseModel, use_attribute_docstrings=True):
    id: str
    state: ReviewState
    approved: bool
    """Whether the script may go ahead. It is false while the script must stop, whatever the state."""
    by: list[str]
    comment: str
    too_few: bool
    """Too few people hold the role for it ever to be approved."""


class Standing(BaseModel, use_attribute_docstrings=True):
    id: str
    state: State
    stop: bool
    """The script must start nothing more, and should report `fail` as it ends."""
    gave_way: bool
    """For `handrail exec`: the script inside has heard of the stop, so an exit code of 0 does not mean done."""
    review: Decision | None = None
