"""Runs are numbered in the database, and called R42 everywhere else."""

import re
import unicodedata

from handrail.runtime.errors import UnknownRun

SHORT_KEY = 8
"""This many characters of an action's idempotency key are enough to name it."""


def run_name(number: int) -> str:
    return f"R{number}"


def run_number(name: str) -> int:
    match = re.fullmatch(r"#?[Rr]?([0-9]{1,18})", unicodedata.normalize("NFKC", str(name)).strip())
    if not match:
        raise UnknownRun(str(name)[:40])
    return int(match[1])
