"""Reads the classifier's data from the locale folders, and labelled messages from any file."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from handrail.bot import locales
from handrail.bot.intents.reading import Intent

WEIGHTS = Path(__file__).with_name("weights.tsv")

_TERM = re.compile(r"\{([a-z_]+)\}")
_NEVER = "(?!)"


class Example(NamedTuple):
    intent: Intent
    text: str


@cache
def tables(name: str) -> list[dict[str, Any]]:
    """Read the TOML file of that name from every language that has one."""
    return [locales.load(path.parent.name, name) for path in sorted(locales.FOLDER.glob(f"*/{name}.toml"))]


def pattern(*keys: str) -> str:
    """Join what every `intents.toml` lists under these keys into one regular expression."""
    found = [_expand(each, table) for table in tables("intents") for key in keys for each in table.get(key, ())]
    return "|".join(found) or _NEVER


@cache
def inquiry_patterns(section: str) -> dict[str, re.Pattern[str]]:
    """Compile each entry in that section of `inquiries.toml`, for all languages at once. Line breaks are left out."""
    found: dict[str, list[str]] = {}
    for table in tables("inquiries"):
        for name, text in table[section].items():
            found.setdefault(name, []).append(_expand(text.replace("\n", ""), table))
    # With ASCII, a word ends where a script without spaces begins.
    return {name: re.compile("|".join(texts), re.ASCII) for name, texts in found.items()}


def _expand(text: str, table: dict[str, Any]) -> str:
    return _TERM.sub(lambda name: f"(?:{_expand(table['terms'][name[1]], table)})", text)


def training_examples() -> list[Example]:
    return [example for path in sorted(locales.FOLDER.glob("*/examples.tsv")) for example in read_examples(path)]


def read_examples(path: Path) -> list[Example]:
    """Read a TSV with the columns `intent` and `text`. The header is optional and further columns are ignored."""
    examples = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), start=1):
        label, *columns = line.split("\t")
        if not line.strip() or (number == 1 and label == "intent"):
            continue
        if not columns or label not in tuple(Intent):
            raise ValueError(f"{path}, line {number}: expected one of {', '.join(Intent)}, a tab, and the text")
        examples.append(Example(Intent(label), columns[0]))
    return examples
