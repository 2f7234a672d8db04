"""A linear model over features, and its file format."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from handrail.bot.intents.reading import Intent

# Weights are whole thousandths: the file stays small and scores are the same on every machine.
WEIGHT_SCALE = 1000


@dataclass(frozen=True)
class LinearModel:
    weights: Mapping[str, Sequence[int]]
    """For each feature, one weight an intent, in the order of `Intent`."""

    @classmethod
    def load(cls, path: Path) -> Self:
        rows = (line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()[1:])
        return cls({row[0]: tuple(map(int, row[1:])) for row in rows})

    def save(self, path: Path) -> None:
        rows = [("feature", *Intent), *((name, *map(str, self.weights[name])) for name in sorted(self.weights))]
        path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8", newline="\n")

    def scores(self, features: Sequence[str]) -> dict[Intent, float]:
        """About 1 for an intent that fits and -1 for one that does not."""
        rows = [self.weights[feature] for feature in features if feature in self.weights]
        scale = WEIGHT_SCALE * math.sqrt(len(features))
        return {intent: sum(column) / scale for intent, column in zip(Intent, zip(*rows, strict=True), strict=True)}
