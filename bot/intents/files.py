"""Where the classifier's data lives, and how labelled messages are read."""

import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from handrail.bot.intents.reading import Intent

DATA = Path(__file__).parent / "data"
EXAMPLES = DATA / "examples.tsv"
WEIGHTS = DATA / "weights.tsv"


class Example(NamedTuple):
    intent: Intent
    text: str


def read_toml(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / name).read_text(encoding="utf-8"))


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
