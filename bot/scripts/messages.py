"""The messages that `exec` and `report` print, and the secrets that they keep out of their reports."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, TypeVar

from pydantic import ValidationError

from handrail.adapters.shared.plain_text import printable
from handrail.runtime.errors import RequestRefused
from handrail.runtime.scripts.messages import Body, explain
from handrail.storage.secrets import secrets_among
from handrail.text import scrub_json

B = TypeVar("B", bound=Body)

WRAPPED_BY = "HANDRAIL_EXEC"
"""This variable holds the run's `Start`, by which `handrail report` finds the run from inside the command."""


def say(text: str) -> None:
    if text:
        with suppress(OSError):  # its reader has gone, and the work goes on
            print(f"handrail: {printable(text)}", file=sys.stderr, flush=True)


def secrets_to_redact(known: Iterable[str], argv: Sequence[str] = ()) -> list[str]:
    """Return the known secrets, plus those in the environment and the command's arguments, longest first."""
    options = [(name, value) for name, value in pairwise(argv) if name.startswith("--") and "=" not in name]
    named = [*os.environ.items(), *options, *(word.split("=", 1) for word in argv if "=" in word)]
    named += [("", word) for word in argv]
    found = {secret for name, value in named for secret in secrets_among({name: value})}
    # A key of several lines is printed a line at a time.
    lines = {line for name, value in named if "\n" in value for line in _secret_lines(name, value)}
    return sorted({*known, *found, *lines}, key=len, reverse=True)


def checked(model: type[B], **fields: Any) -> B:
    try:
        return model(**{name: scrub_json(value) for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise RequestRefused(f"Nothing was reported. {explain(error, model)}") from None


def _secret_lines(name: str, value: str) -> list[str]:
    return [secret for line in value.splitlines() if " " not in line.strip() for secret in secrets_among({name: line})]
