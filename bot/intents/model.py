"""A linear model over features, and its file format."""

import json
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
        rows = dict(line.split("\t", 1) for line in path.read_text(encoding="utf-8").splitlines()[1:])
        # Every start of the service waits for this, and one JSON parse is faster than a call of int() for each number.
        numbers = json.loads("[[" + "],[".join(rows.values()).replace("\t", ",") + "]]")
        return cls(dict(zip(rows, map(tuple, numbers), strict=True)))

    def save(self, path: Path) -> None:
        rows = [("feature", *Intent), *((name, *map(str, self.weights[name])) for name in sorted(self.weights))]
        path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8", newline="\n")

    def scores(self, features: Sequence[str]) -> dict[Intent, float]:
        """Score each intent. A score is about 1 if the intent fits, and about -1 if it does not."""
        rows = [self.weights[feature] for feature in features if feature in self.weights]
        scale = WEIGHT_SCALE * math.sqrt(len(features))
        return {intent: sum(column) / scale for intent, column in zip(Intent, zip(*rows, strict=True), strict=True)}
