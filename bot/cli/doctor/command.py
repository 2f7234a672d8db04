"""`handrail doctor` makes each check in turn, and prints the findings."""

import logging
from collections.abc import AsyncIterator, Callable
from dataclasses import asdict
from pathlib import Path

from handrail.adapters.errors import Misconfigured
from handrail.adapters.shared.findings import Finding
from handrail.bot.cli.context import print_findings, print_json
from handrail.bot.cli.doctor.checks import Checks
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.load import load_settings
from handrail.bot.settings.warnings import warnings_about
from handrail.storage.errors import StorageError
from handrail.storage.secrets import blank


async def run_doctor(config: Path | None, replay: bool, as_json: bool) -> bool:
    """Return True if no error was found."""
    logging.disable()  # A library's log line may quote a token, and the findings already say what went wrong.
    found = []
    async for finding in examine(config, replay=replay):
        found.append(finding)
        print_findings([] if as_json else [finding])
    errors, warnings = (sum(finding.level == level for finding in found) for level in ("error", "warning"))
    if as_json:
        print_json([asdict(finding) for finding in found])
    else:
        print(f"\nErrors: {errors}. Warnings: {warnings}.")
    return not errors


async def examine(config: Path | None, *, replay: bool) -> AsyncIterator[Finding]:
    """A check that fails does not stop the others, unless the settings themselves cannot be read."""
    try:
        settings = load_settings(config)
    except SetupError as error:
        yield Finding("error", str(error))
        return
    yield Finding("ok", f"The settings in {settings.file or 'the environment'} are valid.")
    doctor = Checks(settings)
    for warning in warnings_about(settings):
        yield Finding("warning", warning)
    checks: list[Callable[[], AsyncIterator[Finding]]] = [
        doctor.tasks,
        doctor.database,
        doctor.files,
        doctor.listening,
        doctor.webhooks,
        doctor.temporal,
    ]
    errors: set[str] = set()
    for check in (*checks, doctor.platforms, doctor.people, doctor.assistant, *[doctor.replay] * replay):
        try:
            async for finding in check():
                yield finding
        except (SetupError, Misconfigured, StorageError) as error:
            if str(error) not in errors:  # several checks may meet the same one
                errors.add(str(error))
                yield Finding("error", str(error))
        except Exception as error:  # `serve` would most likely meet it too
            cause = blank(f"{type(error).__name__}: {error}", settings.secrets())
            yield Finding("error", f"The check of the {check.__name__} broke off with {cause}")
