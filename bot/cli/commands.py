"""Declares the commands and their flags. Each imports its module only when it is called, so that start-up is quick."""

import atexit
import gc
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from handrail.bot.cli import scripts
from handrail.bot.cli.options import AsJson, Config, load_tasks_and_start_logging, run_async, settings_of

cli = typer.Typer(
    help="A chat-bot service for long-running work. To try it: handrail demo. To set it up: handrail init",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # drawing boxes would double the time that --help takes
    pretty_exceptions_enable=False,  # they can print local variables, tokens among them
)

RunId = Annotated[str | None, typer.Argument(help="Such as R42; by default the newest.")]


@cli.command()
def demo(
    config: Config = None,
    data: Annotated[Path, typer.Option(help="The demo's own folder.")] = Path(".handrail-demo"),
) -> None:
    """Chat with built-in tasks in this terminal. Needs no token; with one, it serves that platform too."""
    from handrail.bot.cli.demo import run_demo
    from handrail.bot.service.logs import start_logging

    settings = settings_of(config, search=False)
    start_logging(settings, "WARNING" if settings.platforms else "ERROR")
    run_async(run_demo(settings, data))


@cli.command()
def serve(
    role: Annotated[
        Literal["gateway", "worker"] | None, typer.Option(help="With [temporal]: only talk, or only run the tasks.")
    ] = None,
    config: Config = None,
) -> None:
    """Run the tasks, and the bot on each configured platform."""
    from handrail.bot.service import process
    from handrail.bot.settings.errors import SetupError

    settings = settings_of(config)
    if role and not settings.temporal:
        raise SetupError("--role is for several machines. Add [temporal] and a PostgreSQL database, or leave it out.")
    tasks = load_tasks_and_start_logging(settings, "INFO")
    run_async(process.serve(settings, tasks, role))


@cli.command()
def chat(config: Config = None) -> None:
    """Chat with your tasks in this terminal. If no service is running, they run here."""
    from handrail.bot.cli.chat import TerminalChat

    settings = settings_of(config)
    tasks = load_tasks_and_start_logging(settings, "WARNING")
    run_async(TerminalChat(settings, tasks).run())


@cli.command()
def start(
    task: str,
    inputs: Annotated[list[str] | None, typer.Argument(metavar="[VALUE]... [NAME=VALUE]...")] = None,
    chat: Annotated[str | None, typer.Option(help="Where to post its card, such as slack:C0OPS.")] = None,
    config: Config = None,
) -> None:
    """Queue a run for the service, and print its id."""
    from handrail.bot.assistant.task import Assistant
    from handrail.bot.cli.start import start_run
    from handrail.bot.settings.task_files import load_tasks

    settings = settings_of(config)
    tasks = load_tasks(settings)
    if settings.agent:
        tasks = Assistant(settings, settings.agent, tasks).with_tasks()
    run_async(start_run(settings, tasks, task, inputs or [], chat))


@cli.command()
def runs(
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many.")] = 100,
    as_json: AsJson = False,
    config: Config = None,
    search: Annotated[str, typer.Option(metavar="WORDS", help="Words of the goal, inputs, receipts or result.")] = "",
    state: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Such as failed; may be repeated.")] = None,
    task: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A task; may be repeated.")] = None,
    since: Annotated[str, typer.Option(metavar="WHEN", help="Last changed state since 2026-03-01, today or 2h.")] = "",
    until: Annotated[str, typer.Option(metavar="WHEN", help="Last changed state by then. A day is included.")] = "",
) -> None:
    """List or search runs, newest first."""
    from handrail.bot.cli.runs import filter_of, list_runs

    settings = settings_of(config)
    run_async(list_runs(settings, filter_of(settings, search, state or [], task or [], since, until), limit, as_json))


@cli.command()
def status(run: RunId = None, as_json: AsJson = False, config: Config = None) -> None:
    """Say where a run is."""
    from handrail.bot.cli.status import show_status

    run_async(show_status(settings_of(config), run, as_json))


@cli.command()
def history(run: RunId = None, as_json: AsJson = False, config: Config = None) -> None:
    """Print every event of a run."""
    from handrail.bot.cli.history import show_history

    run_async(show_history(settings_of(config), run, as_json))


@cli.command()
def stop(
    run: Annotated[str | None, typer.Argument(help="Such as R42; by default the only one that is going.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Stop every run, after confirming.")] = False,
    force: Annotated[bool, typer.Option("--force", help="End its worker if need be, after confirming.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm --all or --force.")] = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Stop a run, wait until it has stopped, and print what it had done."""
    from handrail.bot.cli.stop import stop_all, stop_run
    from handrail.runtime.errors import RequestRefused

    if run and everything:
        raise RequestRefused(f"Name {run} or pass --all, not both. Nothing was stopped.")
    if force and not run:
        raise RequestRefused("Name the one run whose stop is to be forced. Nothing was stopped.")
    settings = settings_of(config)
    run_async(stop_all(settings, yes, as_json) if everything else stop_run(settings, run, as_json, force, yes))


@cli.command()
def drill(
    chat: Annotated[str | None, typer.Option(help="The requester's chat; by default the operators'.")] = None,
    minutes: Annotated[float, typer.Option(min=0.01, max=1440, help="How long to wait for the operators.")] = 15,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Rehearse a stop and a takeover with a task that changes nothing, and report how long each stage took."""
    from handrail.bot.cli.drill import run_drill
    from handrail.bot.service.logs import start_logging

    settings = settings_of(config)
    start_logging(settings, "ERROR")
    if not run_async(run_drill(settings, chat, minutes, as_json)):
        raise typer.Exit(1)


@cli.command()
def classify(as_json: AsJson = False, config: Config = None) -> None:
    """Read messages from standard input, one a line, and print each one's intent and `sure` or `guess`."""
    from handrail.bot.cli.classify import classify_lines

    if config:
        settings_of(config)
    classify_lines(as_json)


cli.command("exec", context_settings={"allow_interspersed_args": False})(scripts.wrap)
cli.add_typer(scripts.report, name="report")


def _token(variable: str) -> Any:
    return typer.Option(envvar=f"HANDRAIL_{variable}", metavar="TOKEN", help="Asked for if it is not given.")


@cli.command()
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


@cli.command()
def pair(config: Config = None) -> None:
    """Print a code that makes whoever sends it to the bot an operator."""
    from handrail.bot.cli.pair import print_pairing_code

    run_async(print_pairing_code(settings_of(config)))


@cli.command()
def doctor(
    replay: Annotated[
        bool, typer.Option("--replay", help="Also try unfinished runs against the code as it is.")
    ] = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Check the settings, tasks, database, platforms, roles and model. Exits with 1 if it finds an error."""
    from handrail.bot.cli.doctor.command import run_doctor

    if not run_async(run_doctor(config, replay, as_json)):
        raise typer.Exit(1)


@cli.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A new file, or a folder to put one in.")] = Path(),
    config: Config = None,
) -> None:
    """Copy the database and its files into one zip, while the service goes on."""
    from handrail.bot.cli.backup import run_backup

    run_backup(settings_of(config), file)


@cli.command()
def restore(
    file: Annotated[Path, typer.Argument(help="As `handrail backup` wrote it.")],
    is_latest: Annotated[
        bool, typer.Option("--nothing-ran-since", help="No service has run since, so unfinished runs just go on.")
    ] = False,
    config: Config = None,
) -> None:
    """Make the database from a backup. Unfinished runs go to the operators, since they may have acted after it."""
    from handrail.bot.cli.restore import run_restore

    run_restore(settings_of(config), file, is_latest)


@cli.command()
def copy(
    to: Annotated[str, typer.Option(metavar="URL", envvar="HANDRAIL_COPY_TO", help="An empty PostgreSQL database.")],
    config: Config = None,
) -> None:
    """Copy a SQLite installation, with its unfinished runs and its files, to PostgreSQL. Stop the service first."""
    from handrail.bot.cli.copy import run_copy

    run_async(run_copy(settings_of(config), to.strip()))


_Since = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="From this day, in UTC.")]


@cli.command()
def approvals(since: _Since = None, config: Config = None) -> None:
    """Print who approved or rejected what, as CSV."""
    from handrail.bot.cli.exports import print_approvals

    run_async(print_approvals(settings_of(config), since))


@cli.command()
def refusals(since: _Since = None, config: Config = None) -> None:
    """Print who tried what they may not do, as CSV."""
    from handrail.bot.cli.exports import print_refusals

    run_async(print_refusals(settings_of(config), since))


def main() -> None:
    # Imports make many objects and no garbage. Searching them, and again at exit, is a fifth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        cli()
    except Exception as error:
        from handrail.adapters.errors import Misconfigured
        from handrail.bot.settings.errors import SetupError
        from handrail.runtime.errors import RequestRefused
        from handrail.storage.errors import StorageError

        if not isinstance(error, SetupError | Misconfigured | StorageError | RequestRefused):
            raise
        sys.exit(str(error))
