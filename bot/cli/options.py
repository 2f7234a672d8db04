"""Options that several commands take."""

import re
from pathlib import Path
from typing import Annotated

import typer

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}

Config = Annotated[
    Path | None,
    typer.Option("--config", envvar="HANDRAIL_CONFIG", metavar="FILE", help="The settings; by default handrail.toml."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def seconds(typed: str | float) -> float:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([a-z]*)", str(typed).strip().lower())
    if not match or match[2] not in _UNITS:
        raise typer.BadParameter("give seconds, or a time such as 30s, 15m, 2h or 1d")
    return float(match[1]) * _UNITS[match[2]]
