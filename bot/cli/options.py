"""What several commands share. Each imports what it needs when it is called, so that the others start quickly."""

import re
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from handrail.bot.settings.schema import Settings
    from handrail.runtime.task import Task

T = TypeVar("T")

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


def run_async(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    return asyncio.run(work)


def settings_of(config: Path | None, *, search: bool = True) -> "Settings":
    from handrail.bot.settings.load import load_settings

    return load_settings(config, search=search)


def load_tasks_and_start_logging(settings: "Settings", level: str) -> "dict[str, Task]":
    """The log is set up last, since a task file may add handlers that must keep secrets too."""
    from handrail.bot.service.logs import start_logging
    from handrail.bot.settings.task_files import load_tasks

    tasks = load_tasks(settings)
    start_logging(settings, level)
    return tasks
