"""The arguments of `handrail exec` and `handrail report`."""

import inspect
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from handrail.bot.cli.options import Config, run_async, seconds

if TYPE_CHECKING:
    from handrail.bot.scripts.report import Script

RETRY_FOR = 20.0

report = typer.Typer(no_args_is_help=True)


def _time(means: str) -> Any:
    return typer.Option(parser=seconds, metavar="TIME", help=means)


Url = Annotated[str | None, typer.Option(envvar="HANDRAIL_URL", help="The service, if it is on another machine.")]
Token = Annotated[str | None, typer.Option(envvar="HANDRAIL_TOKEN", help="For --url, from the service's http.tokens.")]
RunId = Annotated[str | None, typer.Option(envvar="HANDRAIL_RUN", help="As `report start` printed it.")]
RetryFor = Annotated[float, _time("How long to go on trying a service that is out of reach.")]
For = Annotated[str | None, typer.Option("--for", metavar="PERSON", help="The requester, such as telegram:1001.")]
Chat = Annotated[str | None, typer.Option(help="Where its card goes; by default to the requester in private.")]
Notify = Annotated[Literal["always", "failures"], typer.Option(help="With failures, a success posts nothing.")]
Message = Annotated[str, typer.Argument()]


def wrap(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND [ARGUMENT]...")],
    person: For = None,
    chat: Chat = None,
    goal: Annotated[str | None, typer.Option(help="What to call it; by default the command.")] = None,
    notify: Notify = "always",
    kill_after: Annotated[float, _time("From a stop's SIGTERM to its SIGKILL.")] = 10,
    retry_for: RetryFor = RETRY_FOR,
    url: Url = None,
    token: Token = None,
    config: Config = None,
) -> None:
    """Run any command as a run that can be asked about and stopped from chat. Output and exit code pass through."""
    from handrail.bot.scripts import commands

    options = {"goal": goal, "person": person, "chat": chat, "notify": notify}
    raise typer.Exit(run_async(commands.wrap((config, url, token), command, options, kill_after, retry_for)))


@report.callback()
def _before_the_verb(run: RunId = None, url: Url = None, token: Token = None, config: Config = None) -> None:
    """Tell Handrail, from a script or a CI job, how the work is going. Exit code 20 means that it must stop."""
    for name, value in {"RUN": run, "URL": url, "TOKEN": token, "CONFIG": config}.items():
        if value:  # where the verb's own options will find it
            os.environ[f"HANDRAIL_{name}"] = str(value)


def _verb(work: Callable[..., Awaitable[int]]) -> None:
    """Adds a command that takes what `work` does after its `Script`, and the options that find the run."""

    def command(
        *,
        run: RunId = None,
        retry_for: RetryFor = RETRY_FOR,
        url: Url = None,
        token: Token = None,
        config: Config = None,
        **arguments: Any,
    ) -> None:
        from handrail.bot.scripts import commands

        raise typer.Exit(run_async(commands.report((config, url, token), run, retry_for, work, arguments)))

    (_, *own), (*shared, _) = (inspect.signature(each).parameters.values() for each in (work, command))
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    command.__annotations__ |= {each.name: each.annotation for each in own}
    report.command(work.__name__, help=work.__doc__)(command)


@_verb
async def start(
    script: "Script",
    goal: Annotated[str, typer.Argument(help="Such as “Deploy 1.4 to production”.")],
    person: For = None,
    chat: Chat = None,
    key: Annotated[str | None, typer.Option(help="Such as the job's id. A retry with it finds the same run.")] = None,
    plan: Annotated[str, typer.Option(metavar="A,B,C", help="The steps ahead.")] = "",
    quiet_after: Annotated[float | None, _time("The run blocks if it reports nothing for this long; 15m.")] = None,
) -> int:
    """Begin a run, and print its id."""
    return await script.start(goal, plan, person=person, chat=chat, key=key, quiet_after=quiet_after)


@_verb
async def step(
    script: "Script",
    name: str,
    done: Annotated[bool, typer.Option("--done", help="This step is done, and none begins.")] = False,
) -> int:
    """A step begins, so the one before it is done."""
    return await script.send("step", name=name, done=done)


@_verb
async def progress(script: "Script", done: float, total: float, note: Message = "") -> int:
    """How far the current step has come."""
    return await script.send("progress", done=done, total=total, note=note)


@_verb
async def evidence(script: "Script", name: str, value: Message = "") -> int:
    """Something that the script has found. It is shown as reported, not verified."""
    return await script.send("evidence", name=name, value=value or None)


@_verb
async def review(
    script: "Script",
    name: str,
    content: Annotated[str, typer.Argument(help="What is to be approved; by default the name alone.")] = "",
    file: Annotated[typer.FileBinaryRead | None, typer.Option(help="Text to add to it; - is standard input.")] = None,
    by: Annotated[str, typer.Option(help="The role that decides.")] = "reviewer",
    quorum: Annotated[int, typer.Option(help="How many must approve.")] = 1,
    allow_self: Annotated[bool, typer.Option("--allow-self", help="The requester counts.")] = False,
    expires: Annotated[float | None, _time("When the review lapses.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the decision, through any outage.")] = False,
    timeout: Annotated[float | None, _time("When to give up waiting. The review stays open.")] = None,
) -> int:
    """Ask for an approval. Exits with 0 only if approved; 10 rejected, 11 changes asked, 12 lapsed, 13 undecided."""
    terms = {"name": name, "by": by, "quorum": quorum, "allow_self": allow_self, "expires": expires}
    return await script.review(content, file, terms, wait=wait or timeout is not None, timeout=timeout)


@_verb
async def done(script: "Script", message: Message = "") -> int:
    """The work is done."""
    return await script.end("done", message)


@_verb
async def fail(script: "Script", message: Message = "") -> int:
    """The script is ending unfinished. This confirms a stop. After `done` it does nothing, so it suits an exit trap."""
    return await script.end("fail", message)


@_verb
async def flush(script: "Script") -> int:
    """Send the results that `handrail exec` kept while the service was out of reach."""
    return await script.flush()
