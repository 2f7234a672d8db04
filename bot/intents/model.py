"""A linear model over features, and its file format."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from handrail.bot.intents.reading import Intent

# Weights are whole thousandths, so that the file stays small and the scores are the same on every machine.
WEIGHT_SCALE = 1000


class _StoredWeights(Mapping[str, Sequence[int]]):
    """Parses a row when it is asked for. As numbers, all of them would take 10 MB and delay every start."""

    def __init__(self, path: Path) -> None:
        with path.open(encoding="utf-8") as lines:
            next(lines)  # the heading
            self._rows = dict(line.split("\t", 1) for line in lines)

    def __getitem__(self, feature: str) -> tuple[int, ...]:
        return tuple(map(int, self._rows[feature].split()))

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


@dataclass(frozen=True)
class LinearModel:
    weights: Mapping[str, Sequence[int]]
    """Each feature has one weight for each intent, in the order of `Intent`."""

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(_StoredWeights(path))

    def save(self, path: Path) -> None:
        rows = [("feature", *Intent), *((name, *map(str, self.weights[name])) for name in sorted(self.weights))]
        path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8", newline="\n")

    def scores(self, features: Sequence[str]) -> dict[Intent, float]:
        """Score each intent. A score is about 1 if the intent fits, and about -1 if it does not."""
        rows = list(filter(None, map(self.weights.get, features)))
        scale = WEIGHT_SCALE * math.sqrt(len(features))
        return {intent: sum(column) / scale for intent, column in zip(Intent, zip(*rows, strict=True), strict=True)}
