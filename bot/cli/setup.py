"""The commands that set a service up and look after it."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from handrail.bot.cli.options import AsJson, Config, carry_out, settings_of

commands = typer.Typer()


def _token(variable: str) -> Any:
    return typer.Option(envvar=f"HANDRAIL_{variable}", metavar="TOKEN", help="Asked for if it is not given.")


@commands.command()
def init(
    platform: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as telegram or slack; or both, or none.")
    ] = None,
    language: Annotated[str | None, typer.Option(metavar="CODE", help="For cards and notices, such as en.")] = None,
    telegram_token: Annotated[str | None, _token("TELEGRAM__TOKEN")] = None,
    slack_bot_token: Annotated[str | None, _token("SLACK__BOT_TOKEN")] = None,
    slack_app_token: Annotated[str | None, _token("SLACK__APP_TOKEN")] = None,
    telegram_api_url: Annotated[str | None, typer.Option(envvar="HANDRAIL_TELEGRAM__API_URL", metavar="URL")] = None,
    slack_api_url: Annotated[str | None, typer.Option(envvar="HANDRAIL_SLACK__API_URL", metavar="URL")] = None,
    check: Annotated[bool, typer.Option(help="Try each token as it is given.")] = True,
    config: Config = None,
) -> None:
    """Write the settings and a first task, after a few questions. It overwrites nothing."""
    from handrail.bot.cli.init import Answers, init

    # Other platforms have no flags, since --help would have to import them. They take HANDRAIL_NAME__KEY instead.
    flags = {
        "telegram": {"token": telegram_token, "api_url": telegram_api_url},
        "slack": {"bot_token": slack_bot_token, "app_token": slack_app_token, "api_url": slack_api_url},
    }
    init(config or Path("handrail.toml"), Answers(platform, language, flags, check))


@commands.command()
def pair(config: Config = None) -> None:
    """Print a code that makes whoever sends it to the bot an operator."""
    from handrail.adapters.registry import section_names
    from handrail.bot.access.pairing import invitation
    from handrail.bot.cli.context import opened
    from handrail.bot.settings.errors import SetupError

    async def invite() -> str:
        async with opened(settings, create=True) as database:
            return await invitation(database.store)

    settings = settings_of(config)
    if not settings.platforms:
        raise SetupError(f"No platform is set up, so nobody could send the code. Add {section_names()}.")
    print(f"This code makes an operator. {carry_out(invite())}")


@commands.command()
def doctor(
    replay: Annotated[
        bool, typer.Option("--replay", help="Also try unfinished runs against the code as it is.")
    ] = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Check the settings, tasks, database, platforms, roles and model. Exits with 1 if it finds an error."""
    import logging
    from dataclasses import asdict

    from handrail.adapters.shared.findings import Finding
    from handrail.bot.cli.context import print_json
    from handrail.bot.cli.doctor.checks import examine
    from handrail.bot.cli.findings import show

    async def collect() -> list[Finding]:
        found = []
        async for finding in examine(config, replay=replay):
            found.append(finding)
            show([] if as_json else [finding])
        return found

    logging.disable()  # a library's own line may quote a token, and each finding says it better
    found = carry_out(collect())
    errors, warnings = (sum(finding.level == level for finding in found) for level in ("error", "warning"))
    if as_json:
        print_json([asdict(finding) for finding in found])
    else:
        print(f"\nErrors: {errors}. Warnings: {warnings}.")
    raise typer.Exit(1 if errors else 0)


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, or a folder to put one in.")] = Path(),
    config: Config = None,
) -> None:
    """Copy the database and its files into one zip, while the service goes on."""
    from handrail.bot.maintenance.backups import back_up
    from handrail.bot.settings.errors import SetupError

    written, count, faults = back_up(settings_of(config).records, file)
    print(f"Wrote {written}: the database and {count} stored files. The settings and tasks are not in it.")
    if faults:
        raise SetupError("\n".join(["These were left out. Put them back from an earlier backup:", *faults]))


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(help="As `handrail backup` wrote it.")],
    is_latest: Annotated[
        bool, typer.Option("--nothing-ran-since", help="No service has run since, so unfinished runs just go on.")
    ] = False,
    config: Config = None,
) -> None:
    """Make the database from a backup. Unfinished runs go to the operators, since they may have acted after it."""
    from handrail.bot.maintenance.backups import restore

    held = restore(file, database := settings_of(config).records, is_latest=is_latest)
    print(f"Restored {database}." + f" At the next start, {held} unfinished runs go to the operators." * bool(held))
    if not is_latest:
        print("Any schedule is paused. Check what it did after the backup, then send the bot: unpause NAME")


@commands.command()
def copy(
    to: Annotated[str, typer.Option(metavar="URL", envvar="HANDRAIL_COPY_TO", help="An empty PostgreSQL database.")],
    config: Config = None,
) -> None:
    """Copy a SQLite installation, with its unfinished runs and its files, to PostgreSQL. Stop the service first."""
    from handrail.bot.maintenance.copy import move

    source = settings_of(config).records
    target, rows, files = carry_out(move(source, to.strip()))
    print(
        f"Copied {rows:,} rows and {files:,} stored files to {target}, and read them all back. {source} is as it was."
    )
    print("Now set `database` to that URL. Never serve the old file again: both would carry on the same runs.")


@commands.command()
def approvals(
    since: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="From this day, in UTC.")] = None,
    config: Config = None,
) -> None:
    """Print who approved or refused what, as CSV."""
    import sys
    from functools import partial

    from handrail.bot.maintenance.review_export import export

    database, start = settings_of(config).records, since.replace(tzinfo=UTC).timestamp() if since else 0
    # The mark at the start is how Excel knows that it is UTF-8.
    with open(sys.stdout.fileno(), "w", encoding="utf-8-sig", newline="", closefd=False) as output:
        database.read(partial(export, output, start))
