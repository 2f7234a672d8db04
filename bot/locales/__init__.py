"""Everything that depends on a language, in one folder for each. Adding a folder adds the language."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

_FOLDER = files(__name__)

LANGUAGES = tuple(sorted(each.name for each in _FOLDER.iterdir() if each.joinpath("messages.toml").is_file()))


@cache
def load(language: str, name: str) -> dict[str, Any]:
    """One of a language's files, such as `messages`."""
    return tomllib.loads(_FOLDER.joinpath(language, f"{name}.toml").read_text(encoding="utf-8"))
