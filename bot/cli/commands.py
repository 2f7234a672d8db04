"""The subcommands and their flags. Each imports what it needs when it is called, so that the others start quickly."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from handrail.bot.cli import scripts, setup
from handrail.bot.cli.options import AsJson, Config, carry_out, settings_of, tasks_with_a_log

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
    carry_out(run_demo(settings, data))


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
    tasks = tasks_with_a_log(settings, "INFO")
    carry_out(process.serve(settings, tasks, role))


@cli.command()
def chat(config: Config = None) -> None:
    """Chat with your tasks in this terminal. If no service is running, they run here."""
    from handrail.bot.cli.terminal import TerminalChat

    settings = settings_of(config)
    tasks = tasks_with_a_log(settings, "WARNING")
    carry_out(TerminalChat(settings, tasks).run())


@cli.command()
def start(
    task: str,
    inputs: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None,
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
    carry_out(start_run(settings, tasks, task, inputs or [], chat))


@cli.command()
def runs(
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many.")] = 100,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """List runs, newest first."""
    from handrail.bot.cli import records

    carry_out(records.list_runs(settings_of(config), limit, as_json))


@cli.command()
def status(run: RunId = None, as_json: AsJson = False, config: Config = None) -> None:
    """Say where a run is."""
    from handrail.bot.cli import records

    carry_out(records.show_status(settings_of(config), run, as_json))


@cli.command()
def history(run: RunId = None, as_json: AsJson = False, config: Config = None) -> None:
    """Print every event of a run."""
    from handrail.bot.cli import records

    carry_out(records.show_history(settings_of(config), run, as_json))


@cli.command()
def stop(
    run: Annotated[str | None, typer.Argument(help="Such as R42; by default the only one that is going.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Stop every run, after confirming.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Confirm --all.")] = False,
    as_json: AsJson = False,
    config: Config = None,
) -> None:
    """Stop a run, wait until it has stopped, and print what it had done."""
    from handrail.bot.cli.stop import stop_all, stop_run
    from handrail.runtime.errors import RequestRefused

    if run and everything:
        raise RequestRefused(f"Name {run} or pass --all, not both. Nothing was stopped.")
    settings = settings_of(config)
    carry_out(stop_all(settings, yes, as_json) if everything else stop_run(settings, run, as_json))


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
    if not carry_out(run_drill(settings, chat, minutes, as_json)):
        raise typer.Exit(1)


@cli.command()
def classify(as_json: AsJson = False, config: Config = None) -> None:
    """Read messages from standard input, one a line, and print each one's intent and `sure` or `guess`."""
    import json

    from handrail.bot.intents import Classifier

    if config:
        settings_of(config)
    classifier = Classifier()
    with open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False) as lines:
        for line in lines:
            reading = classifier.read(line.strip())
            confidence = "sure" if reading.sure else "guess"
            fields = {"intent": reading.intent, "confidence": confidence}
            print(json.dumps(fields) if as_json else "\t".join(fields.values()), flush=True)


cli.command("exec", context_settings={"allow_interspersed_args": False})(scripts.wrap)
cli.add_typer(scripts.report, name="report")
cli.add_typer(setup.commands)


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
