"""The types that settings are declared with, for a platform's section and for the bot's own."""

import json
import os
import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, SecretStr


def expand_variables(value: Any) -> Any:
    """Replace `${NAME}` with that environment variable, so that a secret can stay out of the file."""

    def variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ValueError(f"the environment has no {match[1]}. Set it, or write its value here")
        return os.environ[match[1]]

    text = json.dumps(value) if isinstance(value, bool | int | float) else value
    return re.sub(r"\$\{(\w+)\}", variable, text) if isinstance(text, str) else text


def _without_spaces(value: Any) -> Any:
    """A pasted token may contain line breaks or invisible spaces."""
    return re.sub(r"[\s\u200b\ufeff]", "", value) if isinstance(value := expand_variables(value), str) else value


Url = Annotated[str, Field(pattern=r"^https?://")]
Secret = Annotated[SecretStr, BeforeValidator(_without_spaces)]


class Section(BaseModel, extra="forbid", defer_build=True):
    """One `[section]` of handrail.toml."""
