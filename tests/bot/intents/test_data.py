"""The shipped data is consistent, and good enough on messages it was not trained on."""

from collections import Counter
from pathlib import Path

import pytest

from handrail.bot import locales
from handrail.bot.intents import Classifier, Intent
from handrail.bot.intents.files import WEIGHTS, Example, read_examples, tables, training_examples
from handrail.bot.intents.model import LinearModel
from handrail.bot.intents.training import train, unseen
from tests.support import ROOT

EXAMPLES = sorted(locales.FOLDER.glob("*/examples.tsv"))
BENCHMARK_DATA = ROOT / "benchmarks" / "data"
DEVELOPMENT = BENCHMARK_DATA / "intents-development.tsv"
HELD_OUT = BENCHMARK_DATA / "intents-held-out.tsv"


@pytest.mark.slow
def test_the_weights_are_those_of_the_examples() -> None:
    up_to_date = train(training_examples()) == LinearModel.load(WEIGHTS)
    assert up_to_date, "run: python -m handrail.bot.intents.training"


def test_no_development_message_is_a_training_example() -> None:
    development = read_examples(DEVELOPMENT)
    assert unseen(development) == development


def test_a_respelt_training_example_is_not_unseen() -> None:
    novel = Example(Intent.OTHER, "alphabetise the zebras")
    assert unseen([Example(Intent.STOP, "STOP!!"), Example(Intent.RESUME, "繼續"), novel]) == [novel]


def test_a_phrase_has_one_concept() -> None:
    phrases = Counter(phrase for table in tables("concepts") for phrase in " ".join(table.values()).split())
    assert [phrase for phrase, count in phrases.items() if count > 1] == []


@pytest.mark.parametrize("path", [DEVELOPMENT, HELD_OUT], ids=lambda path: path.stem)
def test_accuracy_floor_on_unseen_messages(classifier: Classifier, path: Path) -> None:
    labelled = read_examples(path)
    examples = unseen(labelled)
    assert len(examples) > len(labelled) / 2, "most of this set is in the training examples"
    right = [intent for intent, text in examples if classifier.read(text).intent is intent]
    assert len(right) >= 0.85 * len(examples)
    assert right.count(Intent.STATUS) >= 0.92 * sum(intent is Intent.STATUS for intent, _ in examples)


@pytest.mark.parametrize("path", [*EXAMPLES, DEVELOPMENT, HELD_OUT], ids=lambda path: f"{path.parent.name}/{path.stem}")
@pytest.mark.slow
def test_no_wrong_sure_control(classifier: Classifier, path: Path) -> None:
    results = [(intent, text, classifier.read(text)) for intent, text in read_examples(path)]
    sure_controls = [(intent, text, read) for intent, text, read in results if read.sure and read.intent.is_control]
    assert [text for intent, text, read in sure_controls if read.intent is not intent] == []


@pytest.mark.parametrize("row", ["stauts\tany news", "status"])
def test_a_bad_row_is_named(tmp_path: Path, row: str) -> None:
    path = tmp_path / "examples.tsv"
    path.write_text(f"intent\ttext\n{row}\n", encoding="utf-8")
    with pytest.raises(ValueError, match="line 2"):
        read_examples(path)
