"""Reads the settings. An error gives the line and the fix, but never the value, which may be a secret."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from handrail.adapters.shared.settings import Section
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import ENV_PREFIX, Agent, McpServer, Settings
from handrail.bot.settings.webhooks import Webhook

DEFAULT_FILE = Path("handrail.toml")

Location = tuple[str, ...]

_SECTION = re.compile(r"\s*\[([^\]=]+)\]")
_KEY = re.compile(r"\s*([^=#\[]+)=")


@dataclass(frozen=True)
class _File:
    path: Path
    text: str
    values: dict[str, Any]

    def line_of(self, location: Location) -> tuple[int, int]:
        """Return how many leading parts of the key the file has, and the number of the line that has them."""
        section: list[str] = []
        best = (0, 0)
        for number, line in enumerate(self.text.split("\n"), 1):
            if not (match := _SECTION.match(line) or _KEY.match(line)):
                continue
            names = [name.strip(" \t\"'") for name in match[1].split(".")]
            section, key = (names, names) if match.re is _SECTION else (section, section + names)
            if (shared := min(len(key), len(location))) > best[0] and tuple(key[:shared]) == location[:shared]:
                best = (shared, number)
        return best


def load_settings(file: Path | None, *, search: bool = True) -> Settings:
    """Without a `file`, `search` reads handrail.toml in the current folder if there is one."""
    path = file or DEFAULT_FILE
    files = [_read(path, "Check the path after --config.")] if file or (search and path.exists()) else []
    secrets = os.environ.get("HANDRAIL_SECRETS_FILE") or (files and files[0].values.get("secrets_file"))
    if isinstance(secrets, str):
        files.append(_read(path.parent / Path(secrets).expanduser(), "Run as its owner, or correct secrets_file."))
    values: dict[str, Any] = {}
    for each in files:
        _merge(values, each.values)
    # Checked here because BaseSettings takes keys such as `_env_file` as instructions.
    problems: list[tuple[Location, str]] = [
        ((key,), _unknown_key((key,))) for key in values if key not in Settings.model_fields
    ]
    try:
        settings = Settings(**{key: value for key, value in values.items() if key in Settings.model_fields})
    except ValidationError as error:
        problems += [(_location(each), _explain(each)) for each in error.errors(include_input=False)]
    if lines := [*_misspelt_variables(), *(_where(files, location) + text for location, text in problems)]:
        raise SetupError("\n".join(["Fix the settings:", *(f"  {line}" for line in lines)]))
    settings._folder, settings._file = path.absolute().parent, path.absolute() if files else None
    return settings


def _read(path: Path, if_unreadable: str) -> _File:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return _File(path, text, tomllib.loads(text))
    except OSError as error:
        raise SetupError(f"Cannot read the settings {path}: {error.strerror}. {if_unreadable}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        fix = 'Write that line as key = "value", with plain spaces and quotes.'
        if pasted := _pasted_at(text, str(error)):
            fix = pasted
        elif re.search("Unescaped|hex value", str(error)):
            fix = "Write a path with / in place of \\, or put it in 'single quotes'."
        elif re.search("twice|overwrite", str(error)):
            fix = "That section or key is there twice. Keep one."
        raise SetupError(f"{path} is not valid TOML: {error}. {fix}") from None


def _pasted_at(text: str, error: str) -> str | None:
    """Names what came along from a web page or an input method, since it is invisible or looks right."""
    if not (where := re.search(r"line (\d+), column (\d+)", error)):
        return None
    rest = text.split("\n")[int(where[1]) - 1][int(where[2]) - 1 :]
    if rest.startswith("```"):
        return "Remove the lines that start with ```."
    if rest and unicodedata.category(rest[0])[0] in "PSZC" and not rest[0].isascii():
        return f"There is a {unicodedata.name(rest[0], 'stray character').lower()} there. Type it again in plain ASCII."
    return None


def _merge(into: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(into.setdefault(key, {}), dict):
            _merge(into[key], value)
        else:
            into[key] = value


def _where(files: list[_File], location: Location) -> str:
    if (variable := variable_for(".".join(location))) in os.environ:
        return f"{variable}: "
    found = [(*each.line_of(location), each.path) for each in files]
    shared, line, path = max(found, key=lambda each: each[0], default=(0, 0, None))
    return f"{path}, line {line}: " if shared else ""


def _location(error: ErrorDetails) -> Location:
    return tuple(part for part in error["loc"] if isinstance(part, str) and part != "[key]")


def _explain(error: ErrorDetails) -> str:
    location = _location(error)
    key = ".".join(location)
    if error["type"] == "extra_forbidden":
        return _unknown_key(location)
    if location[0] == "webhooks" and len(location) == 2 and error["type"] == "model_type":
        return f"{key} needs a webhook's name. Put it under a heading such as [webhooks.ci]."
    if error["type"] == "missing":
        return f"{key} is missing. Add it under [{'.'.join(location[:-1])}], or set {variable_for(key)}."
    if location[0] in ("roles", "channels") and location[-1] in ("tasks", "database", "language", "secrets_file"):
        return _unknown_key(location)
    return f"{key}: {error['msg'].removeprefix('Value error, ')}."


def _unknown_key(location: tuple[str, ...]) -> str:
    key, known = ".".join(location), list(_keys())
    if location[:2] == ("agent", "mcp"):
        known += [".".join([*location[:3], name]) for name in McpServer.model_fields]
    if location[0] == "webhooks":
        known += [".".join([*location[:2], name]) for name in Webhook.model_fields]
    misplaced = [name for name in known if name.rpartition(".")[2] == location[-1]]
    siblings = [name for name in known if name.split(".")[:-1] == list(location[:-1])]
    if location[-1] in misplaced:
        return f"{location[-1]} is under [{location[0]}]. Move it above the first [section]."
    if location[:2] == ("agent", "mcp") and location[-1] in Agent.model_fields:
        return f"{location[-1]} is under [{'.'.join(location[:-1])}]. Move it up, to just below [agent]."
    if location[0] == "webhooks":
        misplaced = []
    if close := get_close_matches(key, siblings, n=1, cutoff=0.9 if len(location) > 2 else 0.75) or misplaced:
        return f"{key} is not a setting. Did you mean {close[0]}?"
    return f"{key} is not a setting. The settings there are: {', '.join(siblings)}."


def _misspelt_variables() -> Iterator[str]:
    """Report only near misses, which would otherwise be ignored. Other names with the prefix may be the user's own."""
    known = [variable_for(key).removeprefix(ENV_PREFIX) for key in _keys()]
    for name in os.environ:
        suffix = name.upper().removeprefix(ENV_PREFIX)
        if name.upper().startswith(ENV_PREFIX) and suffix.partition("__")[0] not in known:
            nested = suffix.replace("_", "__", 1)
            close = (
                [nested] if nested.startswith(("ROLES__", "CHANNELS__")) else get_close_matches(suffix, known, 1, 0.88)
            )
            if close:
                yield f"{name} is not a setting. Did you mean {ENV_PREFIX}{close[0]}?"


def _keys() -> Iterator[str]:
    for name, field in Settings.model_fields.items():
        yield name
        for section in (field.annotation, *get_args(field.annotation)):
            if isinstance(section, type) and issubclass(section, Section):
                yield from (f"{name}.{key}" for key in section.model_fields)


def variable_for(key: str) -> str:
    return ENV_PREFIX + key.upper().replace(".", "__")
