"""The arguments of `handrail exec` and `handrail report`."""

import asyncio
import hashlib
import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from handrail.bot.cli.options import Config, seconds
from handrail.bot.scripts.direct import Direct
from handrail.bot.scripts.lines import Line
from handrail.bot.scripts.reporting import Code, Script
from handrail.bot.scripts.telling import checked, say
from handrail.bot.scripts.wrapping import Wrapper
from handrail.bot.service.errors import SetupError
from handrail.bot.service.settings import load_settings
from handrail.runtime.errors import RequestRefused
from handrail.runtime.reporting import reports

RETRY_FOR = 20.0
NOT_RUN = 125
"""As `timeout` and `docker run` have it."""

report = typer.Typer(no_args_is_help=True)


def _time(means: str) -> Any:
    return typer.Option(parser=seconds, metavar="TIME", help=means)


Url = Annotated[str | None, typer.Option(envvar="HANDRAIL_URL", help="The service, if it is on another machine.")]
Token = Annotated[str | None, typer.Option(envvar="HANDRAIL_TOKEN", help="For --url, from the service's http.tokens.")]
RunId = Annotated[str | None, typer.Option(envvar="HANDRAIL_RUN", help="As `report start` printed it.")]
RetryFor = Annotated[float, _time("How long to go on trying a service that is out of reach.")]
For = Annotated[str | None, typer.Option("--for", metavar="PERSON", help="The requester, such as telegram:1001.")]
Chat = Annotated[str | None, typer.Option(help="Where its card goes; by default to the requester in private.")]
Message = Annotated[str, typer.Argument()]


def wrap(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND [ARGUMENT]...")],
    person: For = None,
    chat: Chat = None,
    goal: Annotated[str | None, typer.Option(help="What to call it; by default the command.")] = None,
    kill_after: Annotated[float, _time("From a stop's SIGTERM to its SIGKILL.")] = 10,
    retry_for: RetryFor = RETRY_FOR,
    url: Url = None,
    token: Token = None,
    config: Config = None,
) -> None:
    """Run any command as a run that can be asked about and stopped from chat. Output and exit code pass through."""

    async def run() -> int:
        async with AsyncExitStack() as stack:
            try:
                line = await stack.enter_async_context(_open_line(config, url, token))
                await (wrapper := Wrapper(line, command, goal, person, chat)).begin()
            except (RequestRefused, SetupError) as error:
                say(f"{error} The command was not run.")
                return NOT_RUN
            return await wrapper.run(kill_after=kill_after, retry_for=retry_for)

    raise typer.Exit(asyncio.run(run()))


@report.callback()
def _before_the_verb(run: RunId = None, url: Url = None, token: Token = None, config: Config = None) -> None:
    """Tell Handrail, from a script or a CI job, how the work is going. Exit code 20 means that it must stop."""
    for name, value in {"RUN": run, "URL": url, "TOKEN": token, "CONFIG": config}.items():
        if value:  # where the verb's own options will find it
            os.environ[f"HANDRAIL_{name}"] = str(value)


def _verb(work: Callable[..., Awaitable[Code]]) -> None:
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
        async def carry_out() -> Code:
            async with _open_line(config, url, token) as line:
                return await work(Script(line, run, retry_for), **arguments)

        raise typer.Exit(asyncio.run(carry_out()))

    (_, *own), (*shared, _) = (inspect.signature(each).parameters.values() for each in (work, command))
    command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    command.__annotations__ = work.__annotations__ | command.__annotations__
    report.command(work.__name__, help=work.__doc__)(command)


@_verb
async def start(
    script: Script,
    goal: Annotated[str, typer.Argument(help="Such as “Deploy 1.4 to production”.")],
    person: For = None,
    chat: Chat = None,
    key: Annotated[str | None, typer.Option(help="Such as the job's id. A retry with it finds the same run.")] = None,
    plan: Annotated[str, typer.Option(metavar="A,B,C", help="The steps ahead.")] = "",
    quiet_after: Annotated[float, _time("The run blocks if it reports nothing for this long.")] = reports.QUIET_AFTER,
) -> Code:
    """Begin a run, and print its id."""
    steps = [name for name in script.public(plan).replace("，", ",").split(",") if name.strip()]
    fields = {"person": person, "chat": chat, "key": key, "plan": steps, "quiet_after": quiet_after}
    return await script.start(checked(reports.Start, goal=script.public(goal), **fields))


@_verb
async def step(
    script: Script,
    name: str,
    done: Annotated[bool, typer.Option("--done", help="This step is done, and none begins.")] = False,
) -> Code:
    """A step begins, so the one before it is done."""
    return await script.send(checked(reports.Step, name=script.public(name), done=done))


@_verb
async def progress(script: Script, done: float, total: float, note: Message = "") -> Code:
    """How far the current step has come."""
    return await script.send(checked(reports.Progress, done=done, total=total, note=script.public(note)))


@_verb
async def evidence(script: Script, name: str, value: Message = "") -> Code:
    """Something that the script has found. It is shown as reported, not verified."""
    return await script.send(checked(reports.Evidence, name=script.public(name), value=script.public(value) or None))


@_verb
async def review(
    script: Script,
    name: str,
    content: Annotated[str, typer.Argument(help="What is to be approved; by default the name alone.")] = "",
    file: Annotated[typer.FileBinaryRead | None, typer.Option(help="Text to add to it; - is standard input.")] = None,
    by: Annotated[str, typer.Option(help="The role that decides.")] = "reviewer",
    quorum: Annotated[int, typer.Option(help="How many must approve.")] = 1,
    allow_self: Annotated[bool, typer.Option("--allow-self", help="The requester counts.")] = False,
    expires: Annotated[float | None, _time("When the review lapses.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the decision, through any outage.")] = False,
    timeout: Annotated[float | None, _time("When to give up waiting. The review stays open.")] = None,
) -> Code:
    """Ask for an approval. Exits with 0 only if approved; 10 rejected, 11 changes asked, 12 lapsed, 13 undecided."""
    text = "\n\n".join(filter(None, [content, _text_of(file) if file else ""])) or name
    version = hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()  # blanking may make two texts alike
    terms = {"by": by, "quorum": quorum, "allow_self": allow_self, "expires": expires, "version": version}
    asked = checked(reports.AskForReview, name=script.public(name), content=script.public(text), **terms)
    return await script.review(asked, wait=wait or timeout is not None, timeout=timeout)


@_verb
async def done(script: Script, message: Message = "") -> Code:
    """The work is done."""
    return await script.send(reports.Done(message=script.public(message)[: reports.MAX_TEXT_CHARACTERS]))


@_verb
async def fail(script: Script, message: Message = "") -> Code:
    """The script is ending unfinished. This confirms a stop. After `done` it does nothing, so it suits an exit trap."""
    return await script.send(reports.Fail(message=script.public(message)[-reports.MAX_TEXT_CHARACTERS :]))


@_verb
async def flush(script: Script) -> Code:
    """Send the results that `handrail exec` kept while the service was out of reach."""
    return await script.flush()


@asynccontextmanager
async def _open_line(config: Path | None, url: str | None, token: str | None) -> AsyncIterator[Line]:
    async with AsyncExitStack() as stack:
        if url:
            from handrail.bot.scripts.remote import Remote

            await stack.enter_async_context((remote := Remote(url, token)).session)
            yield remote
        else:
            yield Direct(load_settings(config), stack)


def _text_of(file: typer.FileBinaryRead) -> str:
    if len(content := file.read(reports.MAX_CONTENT_BYTES + 1)) > reports.MAX_CONTENT_BYTES:
        raise RequestRefused(f"--file is over the limit of {reports.MAX_CONTENT_BYTES:,} bytes. Nobody was asked.")
    try:
        text = content.decode("utf-8-sig").replace("\r\n", "\n").rstrip()
    except UnicodeDecodeError:
        raise RequestRefused("--file is not UTF-8 text. Save it again as UTF-8. Nobody was asked.") from None
    if not text:
        raise RequestRefused("--file is empty, so there is nothing to approve. Nobody was asked.")
    return text
