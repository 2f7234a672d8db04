"""`handrail init`. It asks only what no flag has answered, and overwrites nothing."""

import asyncio
import json
import os
import sys
import time
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template

import typer
from pydantic import ValidationError

from handrail.adapters import registry
from handrail.adapters.adapter import InitPrompt, Platform
from handrail.adapters.errors import Misconfigured
from handrail.adapters.shared.findings import Finding
from handrail.bot.cli.context import print_findings
from handrail.bot.locales import DEFAULT, LANGUAGES
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.load import variable_for

SECRETS, TASKS = "secrets.toml", "tasks.py"
TRIES = 3


@dataclass(frozen=True)
class Answers:
    """What the command line gave. A value is None if it was not given."""

    platform: str | None
    language: str | None
    flags: dict[str, dict[str, str | None]]
    """By platform, and then by setting."""
    check: bool

    def value(self, platform: Platform, key: str) -> str | None:
        return self.flags.get(platform.name, {}).get(key) or os.environ.get(variable_for(f"{platform.name}.{key}"))

    def source(self, platform: Platform, key: str) -> str:
        """The flag that gives this setting or, if it has none, the environment variable."""
        if key in self.flags.get(platform.name, {}):
            return f"--{platform.name}-{key}".replace("_", "-")
        return variable_for(f"{platform.name}.{key}")


def init(config: Path, answers: Answers) -> None:
    folder = config.parent
    for taken in (path for path in (config, folder / SECRETS) if os.path.lexists(path)):
        raise SetupError(f"{taken} exists, so nothing was written. Edit it, or move it away. To check: handrail doctor")
    platforms = [each for each in registry.platforms().values() if _has_answers(each, answers)]
    has_flags = bool(answers.platform or platforms)
    if answers.platform is not None or not platforms:
        platforms = _choose_platforms(answers)
    language = _choose("language", answers.language, list(dict.fromkeys([DEFAULT, *LANGUAGES])), not has_flags)
    first_message = "tasks" if (folder / TASKS).exists() else "run hello"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for platform in platforms:
            for name, text in platform.init_files.items():
                _create(folder / name, text)
        sections = {platform.name: _credentials(platform, answers) for platform in platforms}
        _create(folder / TASKS, _text("starter.txt"))
        _create(
            folder / ".gitignore",
            f"{SECRETS}\nhandrail.db*\nhandrail-files/\n",
            f"Add {SECRETS} and handrail.db* to it.",
        )
        _create(
            folder / SECRETS,
            "# Keep this file to yourself, and out of version control.\n" + _toml(sections),
            mode=0o600,
        )
        urls = {each.name: {"api_url": url} for each in platforms if (url := answers.value(each, "api_url"))}
        _create(
            config,
            Template(_text("settings.txt")).substitute(language=language, secrets=SECRETS, platforms=_toml(urls)),
        )
    except OSError as error:
        raise SetupError(
            f"Cannot write {error.filename}: {error.strerror}. Run this in a folder of your own."
        ) from None
    option = "" if config == Path("handrail.toml") else f" --config {config}"
    print(f"\nNext: handrail serve{option}" if platforms else f"\nNext: handrail chat{option}")
    print("It prints a line for you to send to the bot. " * bool(platforms) + f"Then send: {first_message}")


def _has_answers(platform: Platform, answers: Answers) -> bool:
    return any(answers.value(platform, prompt.key) for prompt in platform.init_prompts)


def _choose_platforms(answers: Answers) -> list[Platform]:
    """`both` means the two platforms that have flags, however many are registered."""
    choices = {name: [name] for name in registry.MODULES} | {"both": list(answers.flags), "none": []}
    return [registry.platforms()[name] for name in choices[_choose("platform", answers.platform, list(choices), True)]]


def _choose(what: str, given: str | None, choices: list[str], may_ask: bool) -> str:
    """The first choice is the default."""
    for _ in range(TRIES if given is None and may_ask else 1):
        typed = given
        if given is None and may_ask:
            try:
                typed = typer.prompt(f"Which {what}? ({', '.join(choices)})", default=choices[0])
            except typer.Abort:
                raise SetupError(f"\nNothing was written. Answer when asked, or pass --{what}.") from None
        if (answer := (typed or choices[0]).strip().lower()) in choices:
            return answer
        print(f"The {what} is one of: {', '.join(choices)}.", file=sys.stderr)
    raise SetupError("Nothing was written.")


def _credentials(platform: Platform, answers: Answers) -> dict[str, str]:
    """Check each answer as it is given, so that a wrong one can be typed again at once."""
    accepted: dict[str, str] = {}
    shown: list[Finding] = []
    for prompt in platform.init_prompts:
        given, source = answers.value(platform, prompt.key), answers.source(platform, prompt.key)
        if not given:
            print(f"\n{prompt.instructions}")
        for _ in range(1 if given else TRIES):
            typed = "".join((given or _ask(f"{platform.name} {prompt.key}", source)).split()).strip("\"'`<>")
            if mistakes := [text for prefix, text in prompt.wrong_prefixes.items() if typed.startswith(prefix)]:
                print(mistakes[0], file=sys.stderr)
                continue
            values = accepted | {prompt.key: typed}
            found = asyncio.run(_check(platform, prompt, values, answers)) if answers.check else []
            print_findings(each for each in found if each not in shown)
            if all(each.level != "error" for each in found):
                accepted, shown = values, found
                break
        else:
            raise SetupError(
                f"No settings were written. Correct {source} or the fault above and try again, or pass --no-check."
            )
    return accepted


def _ask(name: str, source: str) -> str:
    try:
        return str(typer.prompt(name.replace("_", " ").capitalize(), hide_input=sys.stdin.isatty()))
    except typer.Abort:
        raise SetupError(f"\nNo settings were written. Type the token when asked, or pass {source}.") from None


async def _check(platform: Platform, prompt: InitPrompt, values: dict[str, str], answers: Answers) -> list[Finding]:
    """Finds nothing while a required setting has yet to be asked for, since no adapter can be made."""
    url = {"api_url": given} if (given := answers.value(platform, "api_url")) else {}
    try:
        section = platform.settings.model_validate({**prompt.placeholders, **values, **url})
        adapter = platform.open(section, time.time, asyncio.sleep)
    except Misconfigured as error:
        return [Finding("error", str(error))]
    except ValidationError as error:
        if any(each["loc"] == ("api_url",) for each in error.errors()):
            source = answers.source(platform, "api_url")
            raise SetupError(f"{source} must start with http:// or https://. No settings were written.") from None
        return [Finding("error", each["msg"]) for each in error.errors() if each["type"] != "missing"]
    try:
        return [each async for each in adapter.check(()) if not any(key in each.text for key in prompt.placeholders)]
    finally:
        await adapter.close()


def _create(path: Path, text: str, if_kept: str = "", mode: int = 0o666) -> None:
    try:
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(text)
        print(f"Wrote {path}")
    except FileExistsError:
        print(f"Kept {path} as it is. {if_kept}".strip())


def _text(name: str) -> str:
    return files("handrail.bot.cli").joinpath(name).read_text(encoding="utf-8")


def _toml(sections: dict[str, dict[str, str]]) -> str:
    def lines(values: dict[str, str]) -> str:
        return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())

    return "".join(f"\n[{name}]\n{lines(values)}" for name, values in sections.items())
