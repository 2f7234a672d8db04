"""The messages that `exec` and `report` print, and the check of those that they send."""

import sys
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import ValidationError

from handrail.runtime.errors import RequestRefused
from handrail.runtime.scripts.messages import Body, explain
from handrail.text import printable, scrub_json

B = TypeVar("B", bound=Body)

WRAPPED_BY = "HANDRAIL_EXEC"
"""This variable holds the run's `Start`, by which `handrail report` finds the run from inside the command."""


def say(text: str) -> None:
    if text:
        with suppress(OSError):  # its reader has gone, and the work goes on
            print(f"handrail: {printable(text)}", file=sys.stderr, flush=True)


def checked(model: type[B], **fields: Any) -> B:
    try:
        return model(**{name: scrub_json(value) for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise RequestRefused(f"Nothing was reported. {explain(error, model)}") from None
