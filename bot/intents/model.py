"""A linear model over features, and its file format."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from handrail.bot.intents.reading import Intent

# Weights are whole thousandths, so that the file stays small and the scores are the same on every machine.
WEIGHT_SCALE = 1000


@dataclass(frozen=True)
class LinearModel:
    weights: Mapping[str, Sequence[int]]
    """Each feature has one weight for each intent, in the order of `Intent`."""

    @classmethod
    def load(cls, path: Path) -> Self:
        # Converting a column at a time is faster than a row at a time, and every start of the service waits for it.
        width = 1 + len(Intent)
        cells = path.read_text(encoding="utf-8").replace("\n", "\t").split("\t")[width:-1]
        columns = (map(int, cells[at::width]) for at in range(1, width))
        return cls(dict(zip(cells[::width], zip(*columns, strict=True), strict=True)))

    def save(self, path: Path) -> None:
        rows = [("feature", *Intent), *((name, *map(str, self.weights[name])) for name in sorted(self.weights))]
        path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8", newline="\n")

    def scores(self, features: Sequence[str]) -> dict[Intent, float]:
        """Score each intent. A score is about 1 if the intent fits, and about -1 if it does not."""
        rows = [self.weights[feature] for feature in features if feature in self.weights]
        scale = WEIGHT_SCALE * math.sqrt(len(features))
        return {intent: sum(column) / scale for intent, column in zip(Intent, zip(*rows, strict=True), strict=True)}
