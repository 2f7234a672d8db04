"""`handrail init`. It asks only what no flag has answered, and overwrites nothing."""

import asyncio
import json
import os
import sys
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import typer
from pydantic import ValidationError

from handrail.adapters.errors import Misconfigured
from handrail.adapters.shared.findings import Finding
from handrail.bot.cli.findings import show
from handrail.bot.service.platforms import adapter_for
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Slack, Telegram
from handrail.runtime.base.clock import SystemClock

SECRETS, MANIFEST, TASKS = "secrets.toml", "slack-manifest.json", "tasks.py"
PLATFORMS = {"telegram": ["telegram"], "slack": ["slack"], "both": ["telegram", "slack"], "none": []}
TRIES = 3

_WHERE_FROM = {
    "telegram_token": "Send /newbot to @BotFather in Telegram, and copy the token that it gives you.",
    "slack_bot_token": (
        f"At https://api.slack.com/apps choose Create New App, From a manifest, and paste {MANIFEST}.\n"
        "Install it to your workspace, and copy the Bot User OAuth Token (xoxb-…)."
    ),
    "slack_app_token": "Under Basic Information, make an app-level token (xapp-…) with the scope connections:write.",
}


@dataclass(frozen=True)
class Answers:
    """None for what has not been given."""

    platform: str | None
    language: str | None
    tokens: dict[str, str | None]
    api_urls: dict[str, str | None]
    check: bool


def init(config: Path, answers: Answers) -> None:
    folder = config.parent
    for taken in (path for path in (config, folder / SECRETS) if os.path.lexists(path)):
        raise SetupError(f"{taken} exists, so nothing was written. Edit it, or move it away. To check: handrail doctor")
    has_flags = bool(answers.platform or any(answers.tokens.values()))
    platforms, language = _platforms(answers), _choose("language", answers.language, ["en", "zh"], not has_flags)
    first_message = "tasks" if (folder / TASKS).exists() else "run hello"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if "slack" in platforms:
            from handrail.adapters.slack.setup import manifest

            _create(folder / MANIFEST, json.dumps(manifest(), indent=2) + "\n")
        sections = {platform: _tokens(platform, answers) for platform in platforms}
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
        urls = {platform: {"api_url": url} for platform in platforms if (url := answers.api_urls[platform])}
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


def _platforms(answers: Answers) -> list[str]:
    given = [name for name in PLATFORMS["both"] if any(v for k, v in answers.tokens.items() if k.startswith(name))]
    if given and answers.platform is None:
        return given
    return PLATFORMS[_choose("platform", answers.platform, list(PLATFORMS), True)]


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


def _tokens(platform: str, answers: Answers) -> dict[str, str]:
    accepted: dict[str, str] = {}
    for name in (name for name in _WHERE_FROM if name.startswith(platform)):
        key, flag = name.removeprefix(f"{platform}_"), f"--{name.replace('_', '-')}"
        given = answers.tokens[name]
        if not given:
            print(f"\n{_WHERE_FROM[name]}")
        for _ in range(1 if given else TRIES):
            token = "".join((given or _ask(name, flag)).split()).strip("\"'`<>")
            if token.startswith({"slack_bot_token": "xapp-", "slack_app_token": "xoxb-"}.get(name, ())):
                print("That is the other token: the bot's starts with xoxb- and the app's with xapp-.", file=sys.stderr)
            elif not answers.check or _works(platform, accepted | {key: token}, answers.api_urls[platform]):
                accepted[key] = token
                break
        else:
            raise SetupError(f"No settings were written. Correct {flag} and run this again, or pass --no-check.")
    return accepted


def _ask(name: str, flag: str) -> str:
    try:
        return str(typer.prompt(name.replace("_", " ").capitalize(), hide_input=sys.stdin.isatty()))
    except typer.Abort:
        raise SetupError(f"\nNo settings were written. Type the token when asked, or pass {flag}.") from None


def _works(platform: str, tokens: dict[str, str], api_url: str | None) -> bool:
    """Slack's bot token is checked alone first, and then with the app's."""
    values: dict[str, Any] = tokens | ({"api_url": api_url} if api_url else {})
    try:
        section = (
            Telegram(**values) if platform == "telegram" else Slack.model_validate(values | {"signing_secret": "none"})
        )
        found = asyncio.run(_check(section))
    except Misconfigured as error:
        found = [Finding("error", str(error))]
    except ValidationError:
        raise SetupError(
            f"--{platform}-api-url must start with http:// or https://. No settings were written."
        ) from None
    wanted = "app_token" in tokens
    found = [each for each in found if "signing_secret" not in each.text and ("app_token" in each.text) == wanted]
    show(found)
    return all(each.level != "error" for each in found)


async def _check(section: Slack | Telegram) -> list[Finding]:
    adapter = adapter_for(section, SystemClock())
    try:
        return [finding async for finding in adapter.check(())]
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
