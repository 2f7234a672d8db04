"""The shipped data is consistent, and good enough on messages it was not trained on."""

import re
from collections import Counter
from pathlib import Path

import pytest

from handrail.bot.intents import Classifier, Intent
from handrail.bot.intents.files import EXAMPLES, WEIGHTS, read_examples, read_toml
from handrail.bot.intents.model import LinearModel
from handrail.bot.intents.normaliser import Normaliser
from handrail.bot.intents.training import train

BENCHMARK_DATA = Path(__file__).parents[2] / "benchmarks" / "data"
DEVELOPMENT = BENCHMARK_DATA / "intents-development.tsv"
HELD_OUT = BENCHMARK_DATA / "intents-held-out.tsv"


def test_the_weights_are_those_of_the_examples() -> None:
    up_to_date = train(read_examples(EXAMPLES)) == LinearModel.load(WEIGHTS)
    assert up_to_date, "run: python -m handrail.bot.intents.training"


def test_no_message_is_in_two_sets() -> None:
    normaliser = Normaliser()
    seen: Counter[str] = Counter()
    for path in (EXAMPLES, DEVELOPMENT, HELD_OUT):
        seen.update({re.sub(r"[\W_]", "", normaliser.normalise(text)) or text for _, text in read_examples(path)})
    assert [text for text, count in seen.items() if count > 1] == []


def test_a_phrase_has_one_concept() -> None:
    phrases = Counter(phrase for listed in read_toml("concepts.toml").values() for phrase in listed.split())
    assert [phrase for phrase, count in phrases.items() if count > 1] == []


@pytest.mark.parametrize("path", [EXAMPLES, DEVELOPMENT, HELD_OUT], ids=lambda path: path.stem)
def test_accuracy_floor_and_no_wrong_sure_control(classifier: Classifier, path: Path) -> None:
    results = [(intent, text, classifier.read(text)) for intent, text in read_examples(path)]
    mistakes = [(intent, text, reading) for intent, text, reading in results if reading.intent is not intent]
    questions = sum(intent is Intent.STATUS for intent, _, _ in results)
    assert len(mistakes) <= 0.10 * len(results)
    assert sum(intent is Intent.STATUS for intent, _, _ in mistakes) <= 0.08 * questions
    assert [text for _, text, reading in mistakes if reading.sure and reading.intent.is_control] == []


@pytest.mark.parametrize("row", ["stauts\tany news", "status"])
def test_a_bad_row_is_named(tmp_path: Path, row: str) -> None:
    path = tmp_path / "examples.tsv"
    path.write_text(f"intent\ttext\n{row}\n", encoding="utf-8")
    with pytest.raises(ValueError, match="line 2"):
        read_examples(path)
