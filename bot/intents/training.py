"""Fits the weights to the examples. After changing either the data or the features, run:

python -m handrail.bot.intents.training
"""

import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence

from handrail.bot.intents.features import Features
from handrail.bot.intents.files import WEIGHTS, Example, training_examples
from handrail.bot.intents.model import WEIGHT_SCALE, LinearModel
from handrail.bot.intents.normaliser import Normaliser
from handrail.bot.intents.reading import Intent

_PASSES = 8
_ERROR_COST = 2.0
# A feature seen once only memorises its example.
_FEWEST_OCCURRENCES = 2


def train(examples: Sequence[Example]) -> LinearModel:
    """Train one linear support-vector machine for each intent, to tell it from all the others."""
    normaliser, features = Normaliser(), Features()
    # A checksum shuffles the same way on every version of Python.
    shuffled = sorted(examples, key=lambda example: (zlib.crc32(example.text.encode()), example))
    extracted = [features.extract(normaliser.normalise(example.text)) for example in shuffled]
    counts = Counter(name for names in extracted for name in names)
    kept = [name for name, count in counts.items() if count >= _FEWEST_OCCURRENCES]
    index = {name: position for position, name in enumerate(kept)}
    vectors = [([index[name] for name in names if name in index], 1 / math.sqrt(len(names))) for names in extracted]
    columns = [
        _fit(vectors, [1 if example.intent is intent else -1 for example in shuffled], len(kept)) for intent in Intent
    ]
    return LinearModel(
        {name: tuple(round(column[at] * WEIGHT_SCALE) for column in columns) for name, at in index.items()}
    )


def wording(text: str, normaliser: Normaliser) -> str:
    """Return a form that is equal for two messages that differ only in spelling, script or punctuation."""
    return re.sub(r"[\W_]", "", normaliser.normalise(text)) or text


def unseen(examples: Sequence[Example]) -> list[Example]:
    """Leave out the training examples. Any two sets share a few short messages, such as "stop"."""
    normaliser = Normaliser()
    trained = {wording(text, normaliser) for _, text in training_examples()}
    return [example for example in examples if wording(example.text, normaliser) not in trained]


def _fit(vectors: Sequence[tuple[list[int], float]], signs: Sequence[int], size: int) -> list[float]:
    """Run dual coordinate descent on the squared hinge loss. A vector is its non-zero positions and their value."""
    weights = [0.0] * size
    multipliers = [0.0] * len(vectors)
    ridge = 1 / (2 * _ERROR_COST)
    for _ in range(_PASSES):
        for row, ((positions, value), sign) in enumerate(zip(vectors, signs, strict=True)):
            score = value * math.fsum(map(weights.__getitem__, positions))
            gradient = sign * score - 1 + ridge * multipliers[row]
            step = max(-multipliers[row], -gradient / (len(positions) * value * value + ridge))
            if step:
                multipliers[row] += step
                for position in positions:
                    weights[position] += step * sign * value
    return weights


if __name__ == "__main__":
    train(training_examples()).save(WEIGHTS)
